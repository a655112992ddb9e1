"""The chosen model, with all that it needs to score new people, in a folder of JSON and plain arrays."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geras.cohorts.cohort import Cohort
from geras.features.claims import with_visits
from geras.features.notes import with_notes
from geras.models.contest import Reading
from geras.models.learners import Model
from geras.sources.notes import Notes
from geras.store import saved
from geras.studies.detection.predictors import WORDS, Coding, gathered, kind_of
from geras.text.lexicon import Lexicon

KIND, FORMAT = "detection model", 1


def with_care(cohort: Cohort, days: int) -> tuple[Cohort, Notes | None]:
    """The cohort with its visits and notes counted, and those notes if there are any."""
    cohort, records = with_visits(cohort, days), cohort.records
    if not ("notes" in records.relations and records.engine.any(records.relations["notes"])):
        return cohort, None
    return with_notes(cohort, days)


@dataclass(frozen=True)
class Detector:
    approach: str
    learner: str
    coding: Coding
    features: list[str]
    model: Model
    reading: Reading

    @property
    def _reads_ngrams(self) -> bool:
        return any(kind_of(name) == WORDS for name in self.features)

    def chances(self, cohort: Cohort, threads: int = 1) -> "pd.Series[float]":
        """For each `row`, from its records before its index date."""
        cohort, notes = with_care(cohort, self.coding.window_days)
        found = gathered(cohort, rows := cohort.frame(), notes, self.coding, 1 if self._reads_ngrams else None, threads)
        return pd.Series(
            self.reading.chances(self.model.scores(found.matrix(self.features)), found.has_term), rows.index
        )

    def save(self, folder: Path) -> None:
        coding, arrays = self.coding, {name: np.asarray(values) for name, values in self.model.arrays.items()}
        if self._reads_ngrams and coding.sentences:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), coding.sentences.entries.schema) as writer:
                writer.write_table(coding.sentences.entries)
            arrays["sentence_terms"] = np.frombuffer(sink.getvalue(), np.uint8)
        facts: dict[str, Any] = {name: getattr(self, name) for name in ("approach", "learner", "features")}
        facts |= {"model": [self.model.kind, self.model.setting], "reading": asdict(self.reading)}
        facts["coding"] = {name: value for name, value in vars(coding).items() if name != "sentences"}
        saved.save_model(folder, KIND, FORMAT, facts, arrays, {})


def load_detector(folder: Path) -> Detector:
    facts, arrays = saved.load_model(folder, KIND, FORMAT)
    terms = arrays.pop("sentence_terms", None)
    sentences = None if terms is None else Lexicon(pa.ipc.open_stream(terms.tobytes()).read_all())
    coding, (kind, setting) = Coding(**facts["coding"], sentences=sentences), facts["model"]
    model, reading = Model(kind, setting, arrays), Reading(**facts["reading"])
    return Detector(facts["approach"], facts["learner"], coding, facts["features"], model, reading)
