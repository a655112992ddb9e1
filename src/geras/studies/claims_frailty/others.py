"""The published indices and the user's own scores, and the follow-up on which any index is tested."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.cohorts.follow_up import RECORDED, FollowUp
from geras.cohorts.tables import with_own_columns
from geras.errors import GerasError, not_one_of
from geras.instruments.definition import Definition, find_definitions
from geras.report.findings import Table, in_a_list
from geras.sources import keyed
from geras.sources.keyed import Keyed
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.shared.validity import outcome_in_words

MOST_YEARS, MAX_SCORES = 5, 8
_SCORE = "score: "
_CHARLSON_FROM = 2


@dataclass(frozen=True)
class Other:
    name: str
    title: str
    cut_off: float | None  # None for an instrument's own frail bands.
    definition: Definition | None = None

    def scores(self, rows: pd.DataFrame) -> "pd.Series[float]":
        return rows[_SCORE + self.name].astype(float)

    def statuses(self, rows: pd.DataFrame) -> "pd.Series[str]":
        if self.definition:
            return rows[f"{_SCORE}{self.name}_status"]
        return self.scores(rows).isna().map({True: "missing: not in your table", False: "as given"})

    def is_frail(self, rows: pd.DataFrame) -> "pd.Series[bool]":
        if self.cut_off is None and self.definition:
            frail = rows[f"{_SCORE}{self.name}_band"].isin(self.definition.frail_bands)
        else:
            frail = self.scores(rows) >= self.cut_off
        return frail.astype("boolean").mask(self.scores(rows).isna())

    @property
    def _frail_from(self) -> tuple[float, bool]:
        """The score at which frailty begins, and whether that score is itself frail."""
        if self.cut_off is not None or not self.definition:
            return self.cut_off or 0, True
        band = next(band for band in self.definition.bands if band.name == self.definition.frail_from)
        return band.lowest or 0, band.includes_lowest

    @property
    def rule(self) -> str:
        lowest, is_included = self._frail_from
        return f"{self.title} \u2265 {lowest:g}" if is_included else f"{self.title} > {lowest:g}"

    @property
    def threshold(self) -> float:
        lowest, is_included = self._frail_from
        return lowest if is_included else lowest + 1e-9


def with_others(cohort: Cohort, study: ClaimsFrailty, usual: Sequence[str]) -> tuple[Cohort, list[Other]]:
    definitions = find_definitions(study.instruments or usual)
    cohort.records.paths += [path for path in study.instruments if not isinstance(path, str)]
    cut_offs = {d.name: _CHARLSON_FROM for d in definitions if d.name.startswith("charlson")} | study.cut_offs
    others = [Other(d.name, d.title, cut_offs.get(d.name), d) for d in definitions]
    cohort = cohort.scored(definitions)
    if study.scores is not None:
        table = keyed.read_keyed(
            study.scores,
            "scores",
            cohort.records,
            {"date": keyed.day},
            others=keyed.number(),
            date_format=study.date_format,
        )
        names = [name for name in table.columns if name not in ("person_id", "date")]
        if len(names) > MAX_SCORES:
            raise GerasError(f"{table.name} has {len(names):,} columns of scores, and the limit is {MAX_SCORES}.")
        for name in set(names) & {other.name for other in others}:
            raise GerasError(f'{table.name} has a column "{name}", as one of the instruments does. Rename it.')
        cohort = with_own_columns(cohort, table, _SCORE)
        others = [Other(name, f"Your {name}", cut_offs.get(name)) for name in names] + others
    for name in study.cut_offs.keys() - (known := [other.name for other in others]):
        raise GerasError(not_one_of('a score that "cut_offs" can name', name, known))
    for other in others:
        if other.cut_off is None and not (other.definition and other.definition.frail_from):
            raise GerasError(
                f"{other.name} has no frail band. Say where frailty begins: cut_offs = {{ {other.name} = 5 }}."
            )
    return cohort, others


def others_table(others: Sequence[Other], rows: pd.DataFrame) -> Table:
    lines = [
        {"index": other.rule, "status": status, "people": len(some), "frail": other.is_frail(some).astype(float).mean()}
        for other in others
        for status, some in sorted(rows.groupby(other.statuses(rows)), key=lambda pair: -len(pair[1]))
    ]
    shown = {"Status": "status", "People": "people:count", "Called frail": "frail:percent"}
    note = (
        "Each is scored on its own window, which ends the day before the index date, and tested on those with a score."
    )
    return Table(
        "indices", "Who has each score, and whether it is the published one", pd.DataFrame(lines), shown, note, "index"
    )


def years_in_reach(days_left: float) -> int:
    """The most whole years, up to five, that fit in these days; in days."""
    return round(365.25 * int(np.clip((days_left + 0.5) // 365.25, 0, MOST_YEARS)))


def followed(
    cohort: Cohort, study: ClaimsFrailty, horizon: int, own: Keyed | None
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each outcome's rows, and a caution about any that the data cannot show."""
    follow_up = FollowUp(cohort, horizon, own)
    names = follow_up.names()
    for name in set(study.outcomes) - set(names):
        raise GerasError(not_one_of("an outcome that these data show", name, names))
    absent = [outcome_in_words(name) for name in RECORDED if name not in names and not study.outcomes]
    cautions = [f"The data hold no record of {in_a_list(absent, 'or')}, so there is no such outcome."] * bool(absent)
    return {name: follow_up.outcome(name) for name in study.outcomes or names}, cautions
