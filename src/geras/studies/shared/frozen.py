"""A finished study, frozen: how it scores new people, and what its own people were like."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.features.notes import NoteReader
from geras.features.passages import Cue
from geras.features.readings import Said
from geras.records.sql import is_in
from geras.records.systems import ANY_DIAGNOSES, DIAGNOSES
from geras.stats.estimates import Floats
from geras.store import saved
from geras.store.study_folder import MODEL

KIND, FORMAT, FOLDER = "screening model", 1, f"{MODEL}/screening"
PROBABILITY, MATCHED, COUNT, POINTS = "probability", "matched", "count", "points"  # What a score is.
_ROWS_WEIGHED = 300
_DECIMALS = 6  # So that equal scores fall on the same side of an edge.


@dataclass(frozen=True)
class Profile:
    study: str
    condition: str | Mapping[str, Any]  # A preset's name, or the fields of a `Condition`.
    window_days: int  # Of cover.
    feature_days: int
    min_age: int
    threshold: float
    scale: str
    systems: Sequence[str] = ()  # The kinds of diagnosis that it can read, unless it needs none.
    calibration: Sequence[float] = ()  # From a matched score's log-odds to a probability's: intercept and slope.
    cautions: Sequence[str] = ()
    measured_by: Sequence[Any] = ("fried", None)  # The instrument and band that turn measurements into a label.
    is_guess: bool = False  # Whether the study did not say what its condition is.
    own: Mapping[str, Any] = field(default_factory=dict)  # Whatever else this kind of study needs.


@dataclass(frozen=True)
class Scored:
    """What is known of some rows. `pushes` and `records` are worked out only for those who are listed."""

    scores: Floats
    held: Features  # Which of the model's features each row's records show. A name begins with its kind and a colon.
    pushes: Callable[[Any], Any]  # For some places among the rows, how far each feature raises the score.
    records: Callable[[], pd.DataFrame] | None = None  # `row`, `name`, `date` and `evidence`, but for the notes'.


class Frozen:
    AT_ONCE: ClassVar[int] = 25_000  # The people whose features are in memory together.
    WHOLE_WINDOW: ClassVar[bool] = True  # Whether the data must reach back through all of the window.
    profile: Profile

    @property
    def reader(self) -> NoteReader | None:
        return None

    def with_enough(self, cohort: Cohort) -> Cohort:
        """Those with as much on record as the study asked for. They have `notes`, if the model reads any."""
        days = self.profile.feature_days
        return cohort.with_a_record(days, bool(self.reader), f"no record in the last {days:,} days")

    def scored(self, cohort: Cohort, said: Said | None) -> Scored:
        raise NotImplementedError

    def cue(self, name: str) -> Cue | None:
        """What shows a feature in a note, if it comes from one."""
        return None

    def in_words(self, name: str) -> str:
        raise NotImplementedError

    def heading(self, name: str) -> str:
        """What a feature is called beside its evidence."""
        return self.in_words(name)


@dataclass(frozen=True)
class Baseline:
    """The study's own people, with whom new ones are compared."""

    people: int
    features: Mapping[str, tuple[float, float]]  # The share that has each, and how far it moves a score on average.
    score_edges: Sequence[float]  # Between the tenths of the scores.
    score_shares: Sequence[float]
    traits: Mapping[str, tuple[float, float]]  # The mean and standard deviation.

    @classmethod
    def of(cls, scored: Scored, rows: pd.DataFrame) -> "Baseline":
        some = np.unique(np.linspace(0, len(rows) - 1, _ROWS_WEIGHED).astype(int))
        influence = np.asarray(abs(scored.pushes(some)).mean(axis=0)).ravel().tolist()
        shares = (scored.held.holders() / len(rows)).tolist()
        edges = np.unique(np.quantile(scored.scores.round(_DECIMALS), np.arange(1, 10) / 10, method="lower"))
        described = traits_of(rows)
        return cls(
            len(rows),
            dict(zip(scored.held.names, zip(shares, influence, strict=True), strict=True)),
            edges.tolist(),
            shares_between(edges, scored.scores).tolist(),
            {name: (values.mean(), values.std(ddof=0)) for name, values in described.items()},
        )


def traits_of(rows: pd.DataFrame) -> pd.DataFrame:
    races = pd.get_dummies(rows.race.str.replace("_", " "))
    return pd.concat([pd.DataFrame({"age": rows.age, "female": rows.sex == "female"}), races], axis=1).astype(float)


def shares_between(edges: Any, scores: Floats) -> Floats:
    return np.bincount(np.searchsorted(edges, np.round(scores, _DECIMALS)), minlength=len(edges) + 1) / len(scores)


def youngest(rows: pd.DataFrame, min_age: int | None) -> int:
    """A model says nothing of people much younger than any that it saw."""
    return min_age or int(rows.age.min()) // 5 * 5


def systems_seen(cohort: Cohort, days: int, any_icd: bool) -> list[str]:
    """The kinds of diagnosis in the windows. With `any_icd`, one form of the ICD stands for them all."""
    events = cohort.before_index(cohort.records.relations["events"], days)
    query = f"SELECT DISTINCT system FROM {events} WHERE {is_in('system', ANY_DIAGNOSES)}"
    seen = {system for (system,) in cohort.records.engine.rows(query)}
    return sorted(seen | set(DIAGNOSES if any_icd and seen - {"snomed"} else ()))


def save_frozen(results: Path, profile: Profile, baseline: Baseline) -> None:
    saved.save_model(results / FOLDER, KIND, FORMAT, {"profile": asdict(profile), "baseline": asdict(baseline)}, {}, {})


def load_frozen(results: Path) -> tuple[Profile, Baseline]:
    facts, _ = saved.load_model(results / FOLDER, KIND, FORMAT)
    return Profile(**facts["profile"]), Baseline(**facts["baseline"])
