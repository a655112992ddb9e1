"""The frailty topics of a note-frailty study, counted in new people's notes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.features.notes import NoteReader
from geras.features.passages import Cue
from geras.features.readings import Said
from geras.features.topics import topic_cue, topic_in_words, topic_reader
from geras.store.study_folder import MODEL
from geras.studies.shared.frozen import Frozen, Profile, Scored
from geras.topics.model import TopicModel, load_model


@dataclass(frozen=True)
class TopicCounter(Frozen):
    """The profile has the `topics` that count, as the reader names them, each with any name that a reviewer gave it."""

    AT_ONCE: ClassVar[int] = 250_000
    profile: Profile
    model: TopicModel

    @cached_property
    def reader(self) -> NoteReader:
        return topic_reader(self.model).only(self.profile.own["topics"])

    def with_enough(self, cohort: Cohort) -> Cohort:
        return cohort.without(f"no notes in the last {self.profile.feature_days:,} days", "notes = 0")

    def scored(self, cohort: Cohort, said: Said | None) -> Scored:
        assert said
        return counted_topics(said.present(cohort, cohort.frame().index))

    @cached_property
    def _top_words(self) -> list[list[str]]:
        return self.model.top_words()

    def _words(self, name: str) -> list[str]:
        return self._top_words[int(name.partition(": ")[2])]

    def cue(self, name: str) -> Cue:
        return topic_cue(name, self._words(name))

    def in_words(self, name: str) -> str:
        return self.profile.own["topics"][name] or topic_in_words(self._words(name))


def counted_topics(present: Features) -> Scored:
    return Scored(present.held().to_numpy(float), present, present.matrix.__getitem__)


def load_counter(results: Path, profile: Profile) -> TopicCounter:
    return TopicCounter(profile, load_model(results / MODEL, profile.own["model"]))
