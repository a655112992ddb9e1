"""The chosen model, with all that it needs to score new people, in a folder of JSON and plain arrays."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from geras.cohorts.cohort import Cohort
from geras.errors import GerasError, abridged
from geras.features.claims import with_visits
from geras.features.matrix import Features
from geras.features.notes import NoteReader
from geras.features.passages import Cue
from geras.features.readings import Said
from geras.models.contest import Reading
from geras.models.learners import Matrix, Model
from geras.models.shapley import shap_values
from geras.store import saved
from geras.store.study_folder import MODEL
from geras.studies.detection import predictors as kinds
from geras.studies.detection.predictors import Coding, Predictors, gathered, kind_of, note_reader, thing_of
from geras.studies.shared.frozen import Frozen, Profile, Scored
from geras.text.lexicon import Lexicon

KIND, FORMAT = "detection model", 1
_OWN = f"{kinds.PERSON}: your "


@dataclass(frozen=True)
class Detector(Frozen):
    WHOLE_WINDOW: ClassVar[bool] = False
    profile: Profile
    approach: str
    learner: str
    coding: Coding
    features: list[str]
    model: Model
    reading: Reading
    usual: Matrix  # The median of each feature.

    @cached_property
    def _words(self) -> list[str]:
        return [thing_of(name) for name in self.features if kind_of(name) == kinds.WORDS]

    @cached_property
    def reader(self) -> NoteReader | None:
        return note_reader(self.coding, self._words) if self.profile.own["has_notes"] else None

    def with_enough(self, cohort: Cohort) -> Cohort:
        needed = {name.removeprefix(_OWN).partition(": ")[0] for name in self.features if name.startswith(_OWN)}
        if lacking := sorted(needed - set(cohort.covariate_names)):
            raise GerasError(f"The model was trained on your own {abridged(lacking, 5)}. Give them with --covariates.")
        return with_visits(super().with_enough(cohort), self.coding.window_days)

    def scored(self, cohort: Cohort, said: Said | None) -> Scored:
        return self.of(gathered(cohort, cohort.frame(), said, self.coding))

    def of(self, found: Predictors) -> Scored:
        x, names = found.matrix(self.features), self.features
        is_record = np.array([kind_of(name) not in (kinds.PERSON, kinds.UNMEASURED) for name in names])
        shown = np.array(names, object)[is_record].tolist()
        held = Features.present(found.rows, shown, *found.places_of(shown))

        def pushes(some: Any) -> Any:
            values = shap_values(self.model, x[some], self.usual[None], 0, references=1)[1]
            return held.matrix[some].multiply(values[:, is_record])

        return Scored(self.reading.chances(self.model.scores(x), found.has_term), held, pushes, lambda: found.found)

    def cue(self, name: str) -> Cue | None:
        return kinds.cue_of(name)

    def in_words(self, name: str) -> str:
        return kinds.in_words(name)

    def heading(self, name: str) -> str:
        return "Diagnosis" if kind_of(name) == kinds.DIAGNOSIS else self.in_words(name)

    def save(self, results: Path) -> None:
        coding, arrays = self.coding, {name: np.asarray(values) for name, values in self.model.arrays.items()}
        if self._words and coding.sentences:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), coding.sentences.entries.schema) as writer:
                writer.write_table(coding.sentences.entries)
            arrays["sentence_terms"] = np.frombuffer(sink.getvalue(), np.uint8)
        facts: dict[str, Any] = {name: getattr(self, name) for name in ("approach", "learner", "features")}
        facts |= {"model": [self.model.kind, self.model.setting], "reading": asdict(self.reading)}
        facts["coding"] = {name: value for name, value in vars(coding).items() if name != "sentences"}
        saved.save_model(results / MODEL, KIND, FORMAT, facts, arrays | {"usual": self.usual}, {})


def load_detector(results: Path, profile: Profile) -> Detector:
    facts, arrays = saved.load_model(results / MODEL, KIND, FORMAT)
    terms, usual = arrays.pop("sentence_terms", None), arrays.pop("usual")
    sentences = None if terms is None else Lexicon(pa.ipc.open_stream(terms.tobytes()).read_all())
    coding, (kind, setting) = Coding(**facts["coding"], sentences=sentences), facts["model"]
    model, reading = Model(kind, setting, arrays), Reading(**facts["reading"])
    return Detector(profile, facts["approach"], facts["learner"], coding, facts["features"], model, reading, usual)
