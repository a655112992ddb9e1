"""All that a study offers for export, each piece with the people whom it counts. Nothing else can leave.

Every `people` table has `person_id`, and a row for each person or assessment.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from io import BytesIO
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from geras.report.findings import as_plain
from geras.store import saved
from geras.store.study_folder import FOR_EXPORT

KIND, FORMAT = "study's results for export", 1
# What a row of `Estimates` may say of itself.
BASIS = "_basis"  # The columns of `people` by which those behind it are divided. Whoever lacks one is not behind it.
HOLDERS = "_holders"  # How many people have the thing that it names, if that name comes from the data.
IS_WORD = "_is_word"  # Whether that name is free text, as a note's words are.
WORDS = "_words"  # Words from the notes for its column `words`, each with how many people have it.


def _no_one() -> pd.DataFrame:
    return pd.DataFrame({"person_id": []})


@dataclass(frozen=True)
class Flow:
    """`people` has the `reason` of each who was left out."""

    name: str
    whose: str
    start: str
    ending: str
    reasons: Sequence[str]
    people: pd.DataFrame


@dataclass(frozen=True)
class Traits:
    """`people` has a `group`, and a column for each trait."""

    name: str
    title: str
    groups: Sequence[str]
    people: pd.DataFrame


@dataclass(frozen=True)
class Spread:
    """`people` has a `group` and a whole `number`."""

    name: str
    title: str
    label: str
    groups: Sequence[str]
    people: pd.DataFrame


@dataclass(frozen=True)
class Predictions:
    """`people` has `is_case`, `weight`, `score`, `flagged`, `age`, `sex` and `race`."""

    rule: str  # By which they are flagged.
    thresholds: Sequence[float]
    prevalence: float | None
    people: pd.DataFrame


@dataclass(frozen=True)
class Risks:
    """`people` has a `group`, `days`, `happened` and `died_first`."""

    name: str
    title: str
    horizon: int
    groups: Sequence[str]
    people: pd.DataFrame


@dataclass(frozen=True)
class Rows:
    """What will be a `Table`, of only the columns that are `shown`."""

    name: str
    title: str
    rows: Sequence[Mapping[str, Any]]
    shown: Mapping[str, str]
    note: str = ""
    group: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Estimates(Rows):
    """Without `people`, its numbers are not about any."""

    counts: Sequence[str] = ()  # The columns from which the numbers of people behind a row could be worked out.
    headline: Sequence[str] = ()  # A column of the first row, and what it is.
    people: pd.DataFrame = field(default_factory=_no_one)


@dataclass(frozen=True)
class Definition:
    """A model as a file, which leaves whole or not at all."""

    name: str
    text: str
    holders: int  # Of the rarest thing that it names.
    people: pd.DataFrame = field(default_factory=_no_one)


Piece = Flow | Traits | Spread | Predictions | Risks | Estimates | Definition
_PIECES = {kind.__name__: kind for kind in get_args(Piece)}


@dataclass(frozen=True)
class Exportable:
    """Its words hold no count of people."""

    title: str
    cautions: Sequence[str]
    sections: Mapping[str, Sequence[Piece]]
    methods: Sequence[str]

    def save(self, results: Path, record: Mapping[str, Any]) -> None:
        """People are numbered, so that not even an identifier is there to be exported. `record` is of the run."""
        pieces = [(title, piece) for title, some in self.sections.items() for piece in some]
        everyone = pd.Index(pd.concat([piece.people.person_id for _, piece in pieces if len(piece.people)]).unique())
        described, arrays = [], {}
        for number, (title, piece) in enumerate(pieces):
            people = piece.people.assign(person_id=everyone.get_indexer(piece.people.person_id))
            arrays[f"people_{number}"] = np.frombuffer(people.to_parquet(index=False), np.uint8)
            content = {f.name: getattr(piece, f.name) for f in fields(piece) if f.name != "people"}
            described.append([title, type(piece).__name__, content])
        facts: dict[str, Any] = {
            "title": self.title,
            "cautions": self.cautions,
            "pieces": described,
            "methods": self.methods,
        }
        facts["record"] = {name: record[name] for name in ("settings", "versions")}
        saved.save_model(
            results / FOR_EXPORT, KIND, FORMAT, json.loads(json.dumps(facts, default=as_plain)), arrays, {}
        )


def load_exportable(results: Path) -> tuple[Exportable, dict[str, Any]]:
    """With the `settings` and `versions` of the run."""
    facts, arrays = saved.load_model(results / FOR_EXPORT, KIND, FORMAT)
    sections: dict[str, list[Piece]] = {}
    for number, (title, kind, content) in enumerate(facts["pieces"]):
        people = pd.read_parquet(BytesIO(arrays[f"people_{number}"].tobytes()))
        sections.setdefault(title, []).append(_PIECES[kind](**content, people=people))
    return Exportable(facts["title"], facts["cautions"], sections, facts["methods"]), facts["record"]
