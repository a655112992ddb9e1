"""A finished list, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pandas as pd

from geras.cohorts.conditions import Condition
from geras.errors import GerasError, not_one_of
from geras.records.sql import quoted
from geras.records.tables import COLUMNS, Records
from geras.screening.accuracy import Accuracy
from geras.screening.choices import Choices
from geras.screening.drift import Drift
from geras.screening.selection import BELOW, SAMPLED
from geras.sources.files.file import column_key
from geras.studies.shared.frozen import Profile

INSTRUMENTS = ("segal_race_free", "kim", "hfrs", "va_fi")
_FIRST = ("rank", "person_id", "score", "probability", "status", "new", "age", "sex", "site")
_LAST = ("stands_for", "condition", "as_of", "kept_off")
_OURS = {*_FIRST, "nursing_home", "evidence", "assessment", *_LAST, "result", "assessed"}


@dataclass(frozen=True)
class Listing:
    profile: Profile
    condition: Condition
    choices: Choices
    records: Records
    day: date
    threshold: float | None
    scored: pd.DataFrame  # In order of rank.
    reasons: pd.DataFrame
    unscored: pd.DataFrame
    carried: pd.DataFrame  # The user's own columns, by person.
    drift: Drift
    accuracy: Sequence[Accuracy]
    notes_read: int | None

    @cached_property
    def listed(self) -> pd.DataFrame:
        """The selected, and then the random sample."""
        rows = self.scored[self.scored.status != BELOW]
        return rows.sort_values("status", key=lambda statuses: statuses == SAMPLED, kind="stable")

    def table(self) -> pd.DataFrame:
        rows, reasons = self.listed, self.reasons
        said = pd.to_datetime(reasons.date).dt.strftime("%Y-%m-%d ").astype(str) + reasons.what.astype(str)
        said += (": " + reasons.evidence.astype(str)).where(reasons.evidence != "", "")
        published = rows.filter(regex=f"^score: ({'|'.join(INSTRUMENTS)})").rename(
            columns=lambda c: c[len("score: ") :]
        )
        more = {
            "nursing_home": rows.nursing_home,
            "evidence": said.groupby(reasons.row.to_numpy()).agg(" | ".join).reindex(rows.index).fillna(""),
            "assessment": self.condition.assessment,
            **published,
            **({"stands_for": rows.stands_for} if self.choices.sample else {}),
        }
        which = {"condition": self.condition.name, "as_of": pd.Timestamp(self.day)}
        if kept_off := int(self.unscored.assessed.count()):  # Next month, it shows whether any of them were lost.
            which["kept_off"] = kept_off
        return self._described(rows).assign(**more, **which).reset_index(drop=True)

    def others(self) -> pd.DataFrame:
        """Those with too little data, those below the cut-off, and those who were left out."""
        is_left_out, below = self.unscored.status.str.startswith("left"), self.scored[self.scored.status == BELOW]
        parts = [self.unscored[~is_left_out], below.drop(columns="new", errors="ignore"), self.unscored[is_left_out]]
        rows = pd.concat(parts, ignore_index=True)
        assessed = {"assessed": rows.assessed} if rows.assessed.notna().any() else {}
        return self._described(rows).assign(**assessed, as_of=pd.Timestamp(self.day))

    def _described(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.filter(_FIRST).astype({"rank": "Int64", "age": "Int64"})
        if "new" in rows:
            rows["new"] = rows.new.map({True: "yes", False: "no"})
        if "probability" in rows:
            rows["probability"] = rows.probability.round(4)
        return rows.drop(columns=["site"] * bool(self.scored.site.isna().all())).join(self.carried, "person_id")


def carried_columns(records: Records, wanted: Sequence[str] | None) -> pd.DataFrame:
    """The user's own columns of the people: all, or those wanted. One with a name of ours gains "own_" before it."""
    people = records.relations["people"]
    known = [name for name in records.engine.types(people) if name != "person_id"]
    names = [name for name in known if name not in COLUMNS["people"]] if wanted is None else [*map(column_key, wanted)]
    for name in set(names) - set(known):
        raise GerasError(not_one_of("a column of the people", name, known))
    names = [name for name in dict.fromkeys(names) if name not in ("age", "sex", "site")]
    rows = records.engine.pandas(f"SELECT {', '.join(map(quoted, ['person_id', *names]))} FROM {people}")
    taken = [name for name in names if name in _OURS or name.startswith(INSTRUMENTS)]
    return rows.set_index("person_id").rename(columns={name: f"own_{name}" for name in taken})
