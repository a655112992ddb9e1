"""Shorten two scales of daily activities to four items each.

    python examples/questionnaires/daily_activities.py DATA_FOLDER RESULTS_FOLDER

The folder holds two data sets of R packages, saved as CSV. In both, 1 is the healthy answer.

- nursing_home_ADL.csv: `ADL` in exhaustiveRasch, 588 German nursing-home residents (Grebe, 2013).
- ADLtired.csv: the recoded `ADLtired` in RDigram, 734 Danes aged 70 (Avlund, Schultz-Larsen and Kreiner, 1993).
"""

import sys
from pathlib import Path

import pandas as pd

import geras

# The number of items, the total sought, and its name.
SCALES = {"nursing_home_ADL": (15, 8, "dependent"), "ADLtired": (16, 5, "tired")}


def shorten(name, folder, output, **changes):
    (count, cutoff, band), data = SCALES[name], Path(folder, f"{name}.csv")
    study = {"study": "short-form", "data": data, "columns": list(pd.read_csv(data).columns[:count]), "reverse": "all"}
    return geras.run(study, Path(output, name), cutoffs=[cutoff], bands=[f"not {band}", band], **changes)


if __name__ == "__main__":
    for scale in SCALES:
        print(shorten(scale, *sys.argv[1:]), end="\n\n")
