"""The final model of an undiagnosed study, applied to new people."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.features.notes import NoteReader
from geras.features.passages import Cue
from geras.features.readings import Said
from geras.features.topics import TOPIC, topic_cue, topic_in_words
from geras.report.findings import capital
from geras.stats.estimates import Floats
from geras.store import saved
from geras.store.study_folder import MODEL
from geras.studies.shared.frozen import Frozen, Profile, Scored
from geras.studies.undiagnosed.people import visit_days, with_enough_visits
from geras.studies.undiagnosed.predictors import DIAGNOSIS, DRUG, FINDING, PROCEDURE, WORD, Predictors
from geras.text.lexicon import concept_in_words
from geras.topics.model import TABLE, load_model
from geras.topics.summary import topics_csv

KIND, FORMAT = "undiagnosed model", 1


@dataclass(frozen=True)
class Ranker(Frozen):
    profile: Profile
    predictors: Predictors
    names: list[str]
    coefficients: Floats
    intercept: float

    @cached_property
    def reader(self) -> NoteReader | None:
        return self.predictors.reader(self.names).only(set(self.names)) if self.predictors.topics else None

    def with_enough(self, cohort: Cohort) -> Cohort:
        has_notes, least = bool(self.reader), self.profile.own["visit_days"]
        visits = visit_days(cohort.records, has_notes)
        return super().with_enough(with_enough_visits(cohort, visits, self.profile.window_days, least, has_notes))

    def scored(self, cohort: Cohort, said: Said | None) -> Scored:
        days, notes = self.profile.feature_days, said.notes if said else None
        found = self.predictors.of_records(cohort, days, notes)
        found = found.beside(said.present(cohort, found.rows)) if said else found
        return self.of(found, partial(self.predictors.latest_records, cohort, days, notes))

    def of(self, found: Features, records: Callable[[], pd.DataFrame] | None = None) -> Scored:
        scores = expit(found.only(self.names).matrix @ self.coefficients + self.intercept)
        is_record = [": " in name for name in self.names]
        held = found.only([name for name in self.names if ": " in name])
        weights = sparse.diags_array(self.coefficients[np.array(is_record, bool)])
        return Scored(scores, held, lambda some: held.matrix[some] @ weights, records)

    @cached_property
    def top_words(self) -> list[list[str]]:
        return self.predictors.topics.top_words() if self.predictors.topics else []

    def cue(self, name: str) -> Cue | None:
        kind, _, thing = name.partition(": ")
        if kind == TOPIC:
            return topic_cue(name, self.top_words[int(thing)])
        return {FINDING: Cue(name, concept=thing), WORD: Cue(name, phrases=(thing,))}.get(kind)

    def heading(self, name: str) -> str:
        kind = name.partition(": ")[0]
        return capital(kind) if kind in (DIAGNOSIS, PROCEDURE, DRUG) else self.in_words(name)

    def in_words(self, name: str) -> str:
        kind, _, thing = name.partition(": ")
        if kind == TOPIC:
            return topic_in_words(self.top_words[int(thing)])
        return {FINDING: concept_in_words(thing), WORD: f'The word "{thing}"'}.get(kind, capital(f"{kind} {thing}"))

    def save(self, results: Path) -> None:
        predictors, topics = self.predictors, self.predictors.topics
        facts = {
            "own_codes": predictors.own_codes,
            "published": predictors.published,
            "features": self.names,
            "intercept": self.intercept,
            "topics": topics and topics.identity,
        }
        saved.save_model(results / MODEL, KIND, FORMAT, facts, {"coefficients": self.coefficients}, {})
        if topics:
            topics.save(results / MODEL / "topics", {TABLE: topics_csv(topics)})


def load_ranker(results: Path, profile: Profile) -> Ranker:
    facts, arrays = saved.load_model(results / MODEL, KIND, FORMAT)
    topics = load_model(results / MODEL / "topics", facts["topics"]) if facts["topics"] else None
    predictors = Predictors(facts["own_codes"], topics, facts["published"], remembers=False)
    return Ranker(profile, predictors, facts["features"], arrays["coefficients"], facts["intercept"])
