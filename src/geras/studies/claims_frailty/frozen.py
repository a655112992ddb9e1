"""The index of a claims-frailty study, derived or published, applied to new people."""

import tomllib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

import pandas as pd
from scipy import sparse

from geras.cohorts.cohort import Cohort
from geras.features.claims import conditions
from geras.features.readings import Said
from geras.instruments.definition import Definition, built_in, definition_of
from geras.instruments.explanation import explain
from geras.records import catalogue
from geras.report.findings import capital
from geras.settings import Section
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.shared.frozen import POINTS, PROBABILITY, Baseline, Frozen, Profile, Scored, save_frozen, youngest

_SCORE, _KIND = "score: screened", "condition: "


@dataclass(frozen=True)
class Index(Frozen):
    """The profile has the text of a definition file as `index`, or else the name of an `instrument`."""

    AT_ONCE: ClassVar[int] = 2_000_000
    profile: Profile

    @cached_property
    def _definition(self) -> Definition:
        return replace(_defined(**self.profile.own), name="screened")

    def with_enough(self, cohort: Cohort) -> Cohort:
        """Someone who is covered and has no claims has a true zero."""
        cohort = cohort.scored([self._definition]).without_missing(f"{_SCORE}_status")
        adapted = f'SELECT "{_SCORE}_status", count(*) FROM {cohort.relation} GROUP BY 1 ORDER BY 2 DESC, 1'
        for status, people in cohort.records.engine.rows(adapted):
            cohort.records.remarks += [f"For {people:,} people the index is {status}."] * (status != "published")
        return cohort

    def scored(self, cohort: Cohort, said: Said | None) -> Scored:
        rows, definition = cohort.frame(), self._definition
        held = conditions(cohort, definition, rows.index)
        weight_of = {condition.name: condition.weight for condition in definition.conditions}
        weights = sparse.diags_array([float(weight_of[name]) for name in held.names])
        return Scored(
            rows[_SCORE].to_numpy(float),
            replace(held, names=[_KIND + name for name in held.names]),
            lambda some: held.matrix[some] @ weights,
            partial(self._records, cohort, rows),
        )

    def _records(self, cohort: Cohort, rows: pd.DataFrame) -> pd.DataFrame:
        eves, row_of = cohort.eves(), dict(zip(rows.person_id, rows.index, strict=True))
        name_of = {condition.label: _KIND + condition.name for condition in self._definition.conditions}
        found = [
            (row_of[person.person_id], name_of[line.label], pd.Timestamp(latest.days[-1]), words)
            for person in explain(cohort.records, [self._definition], eves, f"SELECT * FROM {eves.table}")
            for line in person.lines
            if line.evidence
            for latest in [max(line.evidence, key=lambda evidence: evidence.days[-1])]
            for code in [latest.code.replace(".", "")]
            for words in [catalogue.in_words(latest.system, code) if code else " and ".join(latest.settings) + " care"]
        ]
        return pd.DataFrame(found, columns=["row", "name", "date", "evidence"])

    def in_words(self, name: str) -> str:
        return capital(next(c.label for c in self._definition.conditions if _KIND + c.name == name))


def _defined(index: str = "", instrument: str = "") -> Definition:
    return definition_of(Section(tomllib.loads(index), "the index")) if index else built_in(instrument)


def freeze(results: Path, study: ClaimsFrailty, cohort: Cohort, threshold: float, **own: str) -> None:
    definition = _defined(**own)
    profile = Profile(
        study=study.NAME,
        condition="frailty",
        window_days=definition.window.days,
        feature_days=definition.window.days,
        min_age=youngest(cohort.frame(), study.min_age),
        threshold=threshold,
        scale=PROBABILITY if definition.logistic else POINTS,
        systems=sorted(definition.diagnosis_systems),
        own=own,
    )
    index = Index(profile)
    scored = index.with_enough(replace(cohort, records=replace(cohort.records, remarks=[])))
    save_frozen(results, profile, Baseline.of(index.scored(scored, None), scored.frame()))
