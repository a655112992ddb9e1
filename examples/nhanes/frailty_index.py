"""Derive a frailty index on NHANES 2011-2014 (age 65 and over), and test it against the linked deaths.

    python examples/nhanes/frailty_index.py NHANES_FOLDER RESULTS_FOLDER

Grip is measured. **No walk was timed, so slowness is a stand-in**: much difficulty in walking a quarter of a mile,
being unable to, or needing an aid to walk. Exhaustion is tiredness on more than half of the last 14 days, and weight
and activity are as reported. None of those questions is a predictor. Survey weights are not used.
"""

import sys

import pandas as pd
from survey import Survey

import geras

# Whether someone does it, its days a week, its minutes a day, and the METs that the survey suggests.
ACTIVITIES = [
    ("PAQ605", "PAQ610", "PAD615", 8),
    ("PAQ620", "PAQ625", "PAD630", 4),
    ("PAQ635", "PAQ640", "PAD645", 4),
    ("PAQ650", "PAQ655", "PAD660", 8),
    ("PAQ665", "PAQ670", "PAD675", 4),
]


def fried_measurements(survey):
    body, active, weight, walking = map(survey.table, ("BMX", "PAQ", "WHQ", "PFQ"))
    met_minutes = sum(
        (active[days].where(active[days] <= 7) * active[minutes].where(active[minutes] < 7777) * mets).mask(
            active[does] == 2, 0
        )
        for does, days, minutes, mets in ACTIVITIES
    )
    now, last_year = (weight[column].where(weight[column] < 7777) for column in ("WHD020", "WHD050"))
    meant_to = (weight.WHQ060 == 1) | (weight.WHQ070 == 1)
    return pd.DataFrame(
        {
            "date": survey.examined,
            "height_cm": body.BMXHT,
            "weight_kg": body.BMXWT,
            "grip_kg": survey.best_grip(),
            "slowness": walking.PFQ061B.map({1: 0, 2: 0, 3: 1, 4: 1}).mask(walking.PFQ054 == 1, 1),
            "kcal_per_week": met_minutes * body.BMXWT / 60,
            "weight_loss_lb": (last_year - now).mask(meant_to, 0),
            "exhaustion": survey.table("DPQ").DPQ040.map({0: 0, 1: 0, 2: 1, 3: 1}),
        }
    )


def derive(nhanes, output):
    survey = Survey(nhanes, min_age=65)
    study = {
        "study": "claims-frailty",
        "title": "A frailty index from reported conditions, in NHANES 2011-2014",
        "remark": (
            "No walk was timed: reported difficulty in walking stands in for slowness, and reported conditions for "
            "claims. The data are the National Center for Health Statistics'."
        ),
        "data": survey.records(),
        "labels": fried_measurements(survey),
        "window_days": 365,
        "outcomes": ["death"],
        "horizon_days": 1826,
        "validate_from": "2013-01-01",
    }
    return geras.run(study, output)


if __name__ == "__main__":
    print(derive(*sys.argv[1:]))
