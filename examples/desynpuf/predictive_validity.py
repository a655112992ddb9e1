"""What the published indices predict in one year, on CMS's synthetic Medicare claims (DE-SynPUF).

    python examples/desynpuf/predictive_validity.py DESYNPUF_FOLDER RESULTS_FOLDER

CMS weakened the relations between variables on purpose, so this shows the analysis and says nothing about patients.
"""

import sys

import geras


def validate(desynpuf, output):
    study = {
        "study": "claims-frailty",
        "title": "What frailty indices predict, in synthetic Medicare claims",
        "remark": "These claims are synthetic, and say nothing about patients.",
        "data": desynpuf,
        "index_date": "2008-12-31",
        "horizon_days": 365,
    }
    return geras.run(study, output)


if __name__ == "__main__":
    print(validate(*sys.argv[1:]))
