"""geras's Charlson job done with comorbidipy: EVENTS.parquet OUT.csv lazy|eager [mixed]

Every person gets a row, in order, with their score over the last 365 days of data, or none if they have no
diagnosis then. `eager` reads the file first, as comorbidipy's own examples do. `lazy` is the fastest way that we
found to call it: Polars filters the rows and drops the columns as it reads.
"""

import sys
from datetime import timedelta

import polars as pl
from comorbidipy import comorbidity
from comorbidipy.calculators.comorbidity import _calculate_weighted_score

source, target, way, *mixed = sys.argv[1:]
events = pl.scan_parquet(source) if way == "lazy" else pl.read_parquet(source).lazy()
last_day = events.select(pl.col("date").max()).collect().item()
window = events.filter(pl.col("date") > last_day - timedelta(365))


def conditions(rows, icd):
    return comorbidity(rows.select("person_id", "code"), id_col="person_id", icd=icd, weighting="charlson")


if mixed:  # It takes one version at a time, so the two sets of conditions are merged and weighted again.
    both = [conditions(window.filter(pl.col("system") == f"{icd}cm"), icd) for icd in ("icd9", "icd10")]
    merged = pl.concat(both, how="diagonal_relaxed").drop("comorbidity_score").group_by("person_id").max()
    scores = _calculate_weighted_score(merged, "charlson_icd10_quan", True, "charlson")
else:
    scores = conditions(window, "icd10")
everyone = events.select("person_id").unique().collect(engine="streaming")
everyone.join(scores.select("person_id", charlson="comorbidity_score"), "person_id", "left").sort(
    "person_id"
).write_csv(target)
