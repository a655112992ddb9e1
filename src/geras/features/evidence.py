"""What the records show of each row before its index date, in one long table that keeps the evidence.

Its columns are `row`, the feature's `name`, its `value`, and the `date` and words (`evidence`) of the latest record.
"""

from collections.abc import Callable, Sequence

import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.errors import counted
from geras.features.classes import DrugClasses, block_of, classes_of
from geras.records import catalogue
from geras.records.sql import is_in
from geras.records.systems import ANY_DIAGNOSES, DRUGS

COLUMNS = ["row", "name", "value", "date", "evidence"]


def diagnosis_blocks(cohort: Cohort, days: int) -> pd.DataFrame:
    """A SNOMED code has no block, and stands for itself."""

    def names(system: str, code: str, _: str | None) -> list[str]:
        return list(filter(None, [f"SNOMED {code}" if system == "snomed" else block_of(system, code)]))

    return grouped(cohort, days, ANY_DIAGNOSES, names)


def drug_classes(cohort: Cohort, days: int, table: DrugClasses) -> pd.DataFrame:
    unclassed: set[str] = set()

    def names(system: str, code: str, group: str | None) -> list[str]:
        found, is_classed = classes_of(system, code, group, table)
        unclassed.update(() if is_classed else found)
        return found

    found = grouped(cohort, days, DRUGS, names)
    if unclassed:
        cohort.records.remarks.append(
            f'{counted(len(unclassed), "drug")} had no class in the column "group" or in "drug_classes", and each '
            "stands for itself."
        )
    return found


def grouped(
    cohort: Cohort, days: int, systems: Sequence[str], names: Callable[[str, str, str | None], list[str]]
) -> pd.DataFrame:
    """`names` gives the features of a system, code and group."""
    engine, events = cohort.records.engine, cohort.before_index(cohort.records.relations["events"], days)
    codes = engine.rows(f'SELECT DISTINCT e.system, e.code, e."group" FROM {events} WHERE {is_in("e.system", systems)}')
    pairs = [
        (system, code, group, name, catalogue.in_words(system, code))
        for system, code, group in codes
        for name in names(system, code, group)
    ]
    columns = ("system", "code", "group", "name", "written")
    named = engine.put({column: ("VARCHAR", [pair[place] for pair in pairs]) for place, column in enumerate(columns)})
    return engine.pandas(f"""
        SELECT c."row", m.name, CAST(1 AS DOUBLE) AS value, max(e.date) AS date,
            max_by(m.written, (e.date, m.written)) AS evidence
        FROM {events} JOIN {named} m
            ON m.system = e.system AND m.code = e.code AND m."group" IS NOT DISTINCT FROM e."group"
        GROUP BY 1, 2""")


def latest_results(cohort: Cohort, days: int) -> pd.DataFrame:
    """The latest result of each test in each `unit`, with its `low` and `high`."""
    events = cohort.before_index(cohort.records.relations["events"], days)
    found = cohort.records.engine.pandas(f"""
        SELECT "row", name, unit, latest.* FROM (
            SELECT c."row", e.code AS name, coalesce(lower(e.unit), '') AS unit,
                max({{'date': e.date, 'value': e.value, 'low': e.low, 'high': e.high}}) AS latest
            FROM {events} WHERE e.system IN ('loinc', 'lab') AND e.value IS NOT NULL GROUP BY 1, 2, 3)
        ORDER BY latest, unit""")
    return found.assign(evidence=found.value.map("{:g}".format).astype(str) + " " + found.unit.astype(str))
