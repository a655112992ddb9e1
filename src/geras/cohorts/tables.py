"""The user's own cohort, labels, covariates and outcomes, read and checked against the records."""

from dataclasses import replace
from datetime import date
from typing import Any

import pandas as pd

from geras.cohorts.cohort import COVARIATE, Cohort, refuse_strangers
from geras.cohorts.follow_up import DEATH, RECORDED
from geras.errors import GerasError, counted
from geras.instruments import measurements
from geras.instruments.measured import find_measured
from geras.records.sql import first_that_holds, is_in, literal, quoted
from geras.records.tables import Records
from geras.sources import keyed
from geras.sources.cleaning import Cleaning
from geras.sources.keyed import Keyed, read_keyed

UNTOLD = "too little measured to tell"
MAX_COVARIATES, MAX_LEVELS, MAX_OUTCOMES = 100, 30, 30
_OUTCOME_NAMES = {
    "death": ("died", "dead", "deaths", "mortality"),
    "admission": ("admissions", "hospitalisation", "hospitalization", "hospital_admission"),
    "fracture": ("fractures",),
    "nursing_home": ("nursing", "nursing_home_admission"),
}


def own_cohort(given: Any, records: Records, date_format: str | None) -> Cohort:
    table = read_keyed(
        given, "index dates", records, {"index_date": keyed.day}, ["index_date"], date_format=date_format
    )
    refuse_strangers(table, records)
    return Cohort.of(records, f"SELECT * FROM {table.relation}", "in your cohort")


def labelled_cohort(
    given: Any,
    records: Records,
    date_format: str | None,
    instrument: str = "fried",
    from_band: str | None = None,
    *,
    eve: date | None = None,
) -> tuple[Cohort, bool]:
    """A cohort with `label` and `measured_bmi`, and whether the label came from the instrument's measurements.

    With an `eve`, a table with no dates is of the day after it.
    """
    definition, engine = find_measured(instrument), records.engine
    columns = {"date": keyed.day, "label": keyed.yes_or_no} | measurements.readers(["bmi"]) | definition.columns
    table = read_keyed(given, "labels", records, columns, [] if eve else ["date"], date_format=date_format)
    refuse_strangers(table, records)
    day = "date" if "date" in table.columns else f"{literal(eve)} + 1"
    rows, names, is_measured = table.relation, [*table.columns, "sex"], "label" not in table.columns
    if is_measured and not set(table.columns) & (definition.columns.keys() - {"sex"}):
        raise GerasError(f'{table.name} has no column "label", nor the measurements for: {definition.title}.')
    if "sex" not in table.columns:
        rows = f"(SELECT t.*, p.sex FROM {rows} t LEFT JOIN {records.relations['people']} p USING (person_id))"
    measurements.refuse_other_units(engine, rows, names, table.name)
    label = definition.label(names, table.name, from_band) if is_measured else "label"
    bmi = measurements.values_of(names).get("bmi", "CAST(NULL AS DOUBLE)")
    rows = engine.table(
        f"SELECT person_id, {day} AS index_date, {label} AS label, min({bmi}) AS measured_bmi FROM {rows} GROUP "
        "BY 1, 2, 3"
    )
    if twice := engine.count(f"(SELECT 1 FROM {rows} GROUP BY person_id, index_date HAVING count(*) > 1)"):
        raise GerasError(f"{table.name} gives {counted(twice, 'person', 'people')} two labels on one day. Keep one.")
    cohort = Cohort.of(records, f"SELECT * FROM {rows}", "in the table of labels")
    return cohort.without(UNTOLD if is_measured else "no label", "label IS NULL"), is_measured


def with_own_columns(cohort: Cohort, table: Keyed, prefix: str) -> Cohort:
    """The table has one row a person, or one for each of their index dates."""
    refuse_strangers(table, cohort.records)
    engine, keys = cohort.records.engine, [key for key in ("person_id", "date") if key in table.columns]
    if engine.repeats(table.relation, ", ".join(keys)):
        raise GerasError(f"{table.name} gives someone two rows. Keep one, or give each its index_date.")
    same_day = "date" in keys and (
        engine.repeats(table.relation, "person_id") or cohort.flow[-1].rows > cohort.flow[-1].people
    )
    on = "o.person_id = c.person_id" + " AND o.date = c.index_date" * same_day
    if "date" in keys and not same_day:
        on += " AND o.date <= c.index_date"
    if not (names := [name for name in table.columns if name not in keys]):
        raise GerasError(f"{table.name} has no columns besides {' and '.join(keys)}.")
    return cohort.joined(table.relation, {prefix + name: f"o.{quoted(name)}" for name in names}, on)


def with_covariates(cohort: Cohort, given: Any, date_format: str | None) -> Cohort:
    if given is None:
        return cohort
    records, engine = cohort.records, cohort.records.engine
    columns = {"date": keyed.day}
    table = read_keyed(given, "covariates", records, columns, others=keyed.number_or_word, date_format=date_format)
    kinds = {name: kind for name, kind in engine.types(table.relation).items() if name not in ("person_id", "date")}
    if len(kinds) > MAX_COVARIATES:
        raise GerasError(f"{table.name} has {len(kinds):,} covariates, and the limit is {MAX_COVARIATES}.")
    cohort = with_own_columns(cohort, table, COVARIATE)
    for name, kind in kinds.items():
        levels = engine.value(f"SELECT count(DISTINCT {quoted(name)}) FROM {table.relation}")
        if kind == "VARCHAR" and levels > MAX_LEVELS:
            raise GerasError(
                f'{table.name}, column "{name}": {levels:,} categories, and a covariate may have {MAX_LEVELS}.\n'
                "Every column of this table is adjusted for. Remove it, or group its values."
            )
        cohort = cohort.without(f"no value of {name}", f"{quoted(COVARIATE + name)} IS NULL")
    return cohort


def covariates_of(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.filter(regex=f"^{COVARIATE}").rename(columns=lambda name: name.removeprefix(COVARIATE))


def with_own_outcomes(records: Records, given: Any, date_format: str | None) -> tuple[Records, Keyed | None]:
    """The records with any deaths from the user's table in place of their own, and that table."""
    if given is None:
        return records, None
    columns = {"date": keyed.day, "outcome": _outcome_name}
    table = read_keyed(given, "outcomes", records, columns, ["date", "outcome"], date_format=date_format)
    refuse_strangers(table, records)
    if records.engine.any(f"{table.relation} WHERE outcome IS NULL"):
        raise GerasError(f"{table.name} has a row with no outcome. Name it, such as {' or '.join(RECORDED)}.")
    if records.engine.value(f"SELECT count(DISTINCT outcome) FROM {table.relation}") > MAX_OUTCOMES:
        raise GerasError(f"{table.name} names more than {MAX_OUTCOMES} outcomes. Group them.")
    table = replace(table, relation=records.engine.table(f"SELECT * FROM {table.relation}"))
    if replaced := [name for name in RECORDED if records.engine.any(f"{table.relation} WHERE outcome = '{name}'")]:
        records.remarks.append(f"Taken from {table.name}, and not from the records: {', '.join(replaced)}.")
    if DEATH in replaced:
        deaths = f"SELECT person_id, min(date) AS died FROM {table.relation} WHERE outcome = '{DEATH}' GROUP BY 1"
        people = f"SELECT p.* REPLACE (died AS death_date) FROM {records.relations['people']} p"
        people = records.engine.table(f"{people} LEFT JOIN ({deaths}) d ON d.person_id = p.person_id")
        records = replace(records, relations=records.relations | {"people": people})
    return records, table


def _outcome_name(cleaning: Cleaning, name: str) -> str:
    word = f"regexp_replace({keyed.word(cleaning, name)}, '[ -]+', '_', 'g')"
    return first_that_holds(((is_in(word, others), literal(ours)) for ours, others in _OUTCOME_NAMES.items()), word)
