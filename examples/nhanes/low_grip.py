"""Detect low grip strength in NHANES 2011-2014 (age 50 and over) from conditions, drugs, blood tests and body size.

    python examples/nhanes/low_grip.py NHANES_FOLDER RESULTS_FOLDER

The label is the best of six trials, by EWGSOP2's cut-offs. Nothing else from the grip examination is used. Tests and
body size are from the same visit, and are dated a month before it. The files give no reference ranges, so the middle
95% of each sex stands in for them. The folder also needs `RXQ_DRUG.xpt.gz`. Survey weights are not used.
"""

import sys

import pandas as pd
from survey import Survey

import geras

BODY = {"BMXHT": "height", "BMXWT": "weight", "BMXBMI": "bmi"}
LABORATORY = ("CBC", "BIOPRO", "GHB")


def results(survey):
    tests = [survey.table(name).filter(regex="^LBX") for name in LABORATORY]
    sex = survey.demographics.RIAGENDR
    for name, values in pd.concat([survey.table("BMX")[list(BODY)].rename(columns=BODY), *tests], axis=1).items():
        low, high = (values.groupby(sex).transform("quantile", share) for share in (0.025, 0.975))
        ranges = {} if name in BODY.values() else {"low": low, "high": high}
        yield survey.events(values.notna(), system="lab", code=name, value=values, **ranges)


def drugs(survey):
    classes = pd.read_sas(survey.folder / "RXQ_DRUG.xpt.gz", format="xport", encoding="latin-1").set_index("RXDDRGID")
    taken = survey.rows("RXQ_RX")
    group = taken.RXDDRGID.map(classes.RXDDCN1B.replace("", None).fillna(classes.RXDDCN1A))
    return survey.events(group.notna(), system="drug", code=taken.RXDDRUG.to_numpy(), group=group.to_numpy())


def detect(nhanes, output, **changes):
    survey = Survey(nhanes, min_age=50)
    study = {
        "study": "detection",
        "title": "Low grip strength in NHANES 2011-2014",
        "remark": (
            "Reported conditions stand in for diagnoses. The data are the National Center for Health Statistics'."
        ),
        "data": survey.records(drugs(survey), *results(survey)),
        "labels": pd.DataFrame({"date": survey.examined, "grip_kg": survey.best_grip()}),
        "definition": "ewgsop2",
        "stage": "probable",
        "pages": 100,
    }
    return geras.run(study, output, **changes)


if __name__ == "__main__":
    print(detect(*sys.argv[1:]))
