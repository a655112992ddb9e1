"""Shorten NHANES's 20 questions on physical functioning (2011-2014, age 60 and over) to four.

    python examples/nhanes/short_form.py NHANES_FOLDER RESULTS_FOLDER

An item scores for any difficulty, and "do not do this" is none. Those who need an aid to walk are not asked about
walking or steps, and count as having difficulty with both. The form looks for six or more. Survey weights are not used.
"""

import sys

import pandas as pd
from survey import RACES, Survey

import geras

ITEMS = [f"PFQ061{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]


def shorten(folder, output, **changes):
    survey = Survey(folder, min_age=60, examined_only=False)
    asked, people = survey.table("PFQ"), survey.demographics
    answers = asked[ITEMS].isin([2, 3, 4]).astype(int).where(asked[ITEMS] <= 5)
    answers.loc[asked.PFQ054 == 1, ["PFQ061B", "PFQ061C"]] = 1
    described = {
        "age": people.RIDAGEYR,
        "sex": people.RIAGENDR.map({1: "M", 2: "F"}),
        "race": people.RIDRETH3.map(RACES),
    }
    study = {"study": "short-form", "data": answers.join(pd.DataFrame(described)).reset_index(), "columns": ITEMS}
    return geras.run(study, output, cutoffs=[6], bands=["not limited", "limited"], **changes)


if __name__ == "__main__":
    print(shorten(*sys.argv[1:]))
