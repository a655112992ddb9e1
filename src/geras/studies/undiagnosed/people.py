"""The cases, their matched controls, and everyone who is undiagnosed today."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from geras.cohorts.cohort import FOR_EVER, Cohort, everyone, refuse_strangers, shown_span
from geras.cohorts.conditions import Condition
from geras.cohorts.episodes import events_with, first_diagnoses
from geras.cohorts.matching import matched
from geras.records.sql import among, days_from, literal, negated
from geras.records.tables import Records
from geras.sources.keyed import read_keyed
from geras.stats.estimates import INTERCEPT, NotEstimableError
from geras.stats.regression import logistic
from geras.studies.undiagnosed.settings import Undiagnosed

CHARLSON_BANDS = {"0": 0, "1 or 2": 1, "3 or 4": 3, "5 or more": 5}
_WEIGHTS_STOP_AT = 0.99


@dataclass(frozen=True)
class Matched:
    cases: Cohort  # With its exclusions.
    both: Cohort  # With `is_case`, `matched_set`, `weight` and `charlson_band`.
    pool: pd.DataFrame  # The rows from which controls were drawn.


@dataclass(frozen=True)
class People:
    study: Undiagnosed
    records: Records
    condition: Condition

    @cached_property
    def has_notes(self) -> bool:
        return self.records.has_rows("notes")

    @cached_property
    def _visits(self) -> str:
        return visit_days(self.records, self.has_notes)

    @cached_property
    def _signs(self) -> str:
        """The days on which the condition was coded or treated."""
        signs = events_with(self.records, [self.condition.own_codes])
        return self.records.engine.table(f"SELECT DISTINCT person_id, date FROM ({signs})")

    @cached_property
    def _listed(self) -> str:
        if self.study.cohort is None:
            return "TRUE"
        refuse_strangers(table := read_keyed(self.study.cohort, "people", self.records, {}), self.records)
        return among(table.relation)

    def _eligible(self, cohort: Cohort, by_visits: bool = True) -> Cohort:
        study = self.study
        cohort = cohort.without("not in your cohort", f"NOT {self._listed}").alive_and_seen(
            study.window_days, study.min_age
        )
        return with_enough_visits(cohort, self._visits, study.window_days, study.visit_days * by_visits, self.has_notes)

    def _undiagnosed(self, cohort: Cohort, through: int) -> Cohort:
        """Those with no sign of it up to these days after the index date. The paper looks only at the window."""
        days = self.study.window_days if self.study.is_published else FOR_EVER
        known = (
            f'SELECT c."row" FROM {self._signs} e JOIN {cohort.relation} c USING (person_id) WHERE e.date '
            f"BETWEEN c.index_date - {days} AND c.index_date + {through}"
        )
        return cohort.without("already diagnosed or treated", f'"row" IN ({known})')

    def _with_charlson(self, cohort: Cohort) -> Cohort:
        cohort = cohort.with_charlson(
            self.study.window_days, "charlson_deyo" if self.study.is_published else "charlson"
        )
        band = " + ".join(f"CAST(charlson >= {start} AS INTEGER)" for start in list(CHARLSON_BANDS.values())[1:])
        return cohort.with_columns({"charlson_band": band})

    @cached_property
    def _cases(self) -> Cohort:
        """By default the index date is the first sign of any kind, so that a case too is undiagnosed until then."""
        records, condition = self.records, self.condition
        signs = condition.cases if self.study.is_published else condition.own_codes
        is_coded = among(f"({events_with(records, [condition.cases])})")
        firsts = f"SELECT person_id, date AS index_date FROM ({first_diagnoses(records, signs)}) WHERE {is_coded}"
        cohort = Cohort.of(records, firsts, f"with a diagnosis of {condition.name}")
        cohort = cohort.without(
            "never diagnosed in a specialty clinic", f"person_id NOT IN ({condition.confirmed(records)})"
        )
        return self._with_charlson(self._eligible(cohort))

    def _pool(self, cases: pd.DataFrame) -> pd.DataFrame:
        """A visit at random from each year of each person who is no case; in the paper's protocol, one in all."""
        study, records = self.study, self.records
        first, last = (literal(day.date()) for day in (cases.index_date.min(), cases.index_date.max()))
        events = records.relations["events"]
        visits = f"(SELECT person_id, date FROM {self._visits} UNION SELECT person_id, date FROM {events})"
        assert records.reach
        # A draw is not spent on a day whose window would begin before the data.
        earliest = f"least({first}, {literal(records.reach[0])} + {study.window_days})"
        near = f"date BETWEEN greatest({first} - {study.date_within}, {earliest}) AND {last} + {study.date_within}"
        draw = f"md5('{study.seed} ' || CAST(person_id AS VARCHAR) || CAST(date AS VARCHAR))"
        rows = f"""SELECT person_id, min_by(date, {draw}) AS index_date FROM {visits}
            WHERE {near} AND NOT {among(self._cases.relation)}
            GROUP BY person_id, year(date)"""
        cohort = self._undiagnosed(Cohort.of(records, rows, "with a visit that could be a control's"), through=0)
        pool = self._with_charlson(self._eligible(cohort, by_visits=not study.is_published)).frame()
        return (
            pool.sample(frac=1, random_state=study.seed).drop_duplicates("person_id").sort_index()
            if study.is_published
            else pool
        )

    def matched(self) -> Matched:
        study, cases = self.study, self._cases.frame()
        pool = self._pool(cases)

        def keys(rows: pd.DataFrame) -> pd.DataFrame:
            stratum, day = 2 * rows.charlson_band + (rows.sex == "male"), (rows.index_date - pd.Timestamp(0)).dt.days
            return pd.DataFrame({"stratum": stratum.astype(int), "age": rows.age, "day": day, "person": rows.person_id})

        drawn = matched(keys(cases), keys(pool), study.controls, study.age_within, study.date_within, study.seed)
        served = self.records.engine.put({"row": ("BIGINT", drawn.unique().tolist())})
        with_controls = self._cases.without("no control could be matched", negated(among(served, "row")))
        weights = pd.Series(1.0, drawn.index) if study.is_published else _inverse_chances(pool, drawn.index)
        rows = pd.concat(
            [
                cases.loc[drawn.unique()].assign(is_case=True, matched_set=lambda rows: rows.index, weight=1.0),
                pool.loc[drawn.index].assign(is_case=False, matched_set=drawn, weight=weights),
            ]
        )[["person_id", "index_date", "is_case", "matched_set", "weight", "charlson_band"]]
        table = self.records.engine.attach(pa.Table.from_pandas(rows, preserve_index=False))
        both = Cohort.of(
            self.records, f"SELECT * REPLACE (CAST(index_date AS DATE) AS index_date) FROM {table}", "matched"
        )
        return Matched(with_controls, both, pool)

    @cached_property
    def as_of(self) -> date:
        """The last day of records. Cover may run on beyond it."""
        records = self.records
        assert records.reach
        last_visit = records.engine.value(
            f"SELECT max(date) FROM {self._visits} WHERE date <= {literal(records.reach[1])}"
        )
        last = records.reach[1] if shown_span(records) else max(filter(None, [last_visit, max(records.days)]))
        return self.study.as_of or min(last, records.reach[1])

    def undiagnosed_today(self) -> Cohort:
        """Their index date is the day after the as-of day, so that their window ends with it."""
        rows = f"SELECT person_id, {literal(self.as_of)} + 1 AS index_date FROM ({everyone(self.records)})"
        if self.records.dates_shifted and not self.study.as_of:
            rows = f"SELECT person_id, max(date) + 1 AS index_date FROM {self.records.relations['events']} GROUP BY 1"
        return self._eligible(
            self._undiagnosed(Cohort.of(self.records, rows, f"in the data on {self.as_of}"), through=-1)
        )


def visit_days(records: Records, has_notes: bool) -> str:
    """Days with a note, or in data without notes, days with a record."""
    rows = records.relations["notes" if has_notes else "events"]
    return records.engine.table(f"SELECT DISTINCT person_id, date FROM {rows} WHERE date IS NOT NULL")


def with_enough_visits(cohort: Cohort, visits: str, days: int, least: int, has_notes: bool) -> Cohort:
    if not least:
        return cohort
    years = max(1, days // 365)
    year = f"({days_from('e.date', 'c.index_date')} - 1) * {years} // {days}"
    busy = (
        f'SELECT c."row" FROM {cohort.before_index(visits, days)} GROUP BY c."row", {year} HAVING count(*) >= {least}'
    )
    enough = cohort.records.engine.table(f'SELECT "row" FROM ({busy}) GROUP BY "row" HAVING count(*) = {years}')
    when = "a year of the window" if years > 1 else "the window"
    reason = f"fewer than {least} days with a {'note' if has_notes else 'record'} in {when}"
    return cohort.without(reason, negated(among(enough, "row")))


def _inverse_chances(pool: pd.DataFrame, drawn: pd.Index) -> "pd.Series[float]":
    """Weights, of mean one, that make the controls like the pool in age, sex, Charlson band and year."""
    age, year = (pool.age - pool.age.mean()) / 10, pool.index_date.dt.year - pool.index_date.dt.year.mean()
    terms = pd.DataFrame(
        {"age": age, "age squared": age**2, "male": pool.sex == "male", "year": year, "year squared": year**2}
    )
    terms = terms.join(pd.get_dummies(pool.charlson_band, "band", drop_first=True)).astype(float)
    weights = pd.Series(1.0, drawn)
    for columns in (["age"], ["age", "male"], [name for name in terms if name != "year squared"], list(terms)):
        with suppress(NotEstimableError):  # The fullest model that the pool can bear stands.
            fit = logistic(pool.index.isin(drawn), terms[columns]).coefficients
            weights = 1 / expit(terms.loc[drawn, fit.index[1:]] @ fit.iloc[1:] + fit[INTERCEPT])
    weights = np.minimum(weights, weights.quantile(_WEIGHTS_STOP_AT))
    return weights / weights.mean()
