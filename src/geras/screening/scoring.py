"""Scores for everyone eligible, a share of them at a time, and the evidence for those who are listed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from geras import progress
from geras.cohorts.cohort import Cohort
from geras.features.passages import passages
from geras.features.readings import Said
from geras.studies.shared.frozen import Frozen, Scored

REASONS = 5
_TRIED = 12


@dataclass(frozen=True)
class Scoring:
    frozen: Frozen
    said: Said | None
    threads: int

    def scores(self, cohort: Cohort) -> "tuple[pd.Series[float], pd.Series[int]]":
        """By `row`; and how many people have each feature."""
        scores, holders = [], []
        for _, scored in self._in_parts(cohort, "Scoring"):
            scores.append(pd.Series(scored.scores, scored.held.rows).round(10))
            holders.append(scored.held.holders())
        return pd.concat(scores), sum(holders)

    def reasons(self, cohort: Cohort) -> pd.DataFrame:
        """`row`, `date`, `what` and `evidence`, for the records that raised each score most, the strongest first."""
        return pd.concat([self._reasons(*part) for part in self._in_parts(cohort, "Gathering the evidence")])

    def _in_parts(self, cohort: Cohort, doing: str) -> Iterator[tuple[Cohort, Scored]]:
        engine, done = cohort.records.engine, 0
        rows = engine.arrow(f'SELECT "row" FROM {cohort.relation} ORDER BY 1')["row"].to_numpy()
        with progress.step(doing, lambda: done / len(rows)):
            for done in range(0, len(rows), self.frozen.AT_ONCE):
                some = rows[done : done + self.frozen.AT_ONCE]
                with engine.transient():
                    part = cohort.only(f'"row" BETWEEN {some[0]} AND {some[-1]}')
                    yield part, self.frozen.scored(part, self.said)

    def _reasons(self, cohort: Cohort, scored: Scored) -> pd.DataFrame:
        wanted = _strongest(scored)
        cues = {name: cue for name in wanted.name.unique() if (cue := self.frozen.cue(name))}
        found = [passages(cohort, self.said, wanted, cues, self.threads)] if self.said else []
        if scored.records:
            records = scored.records()[["row", "name", "date", "evidence"]]
            found.append(records[~records.name.isin(list(cues))].astype({"row": int}))
        rows = wanted.merge(pd.concat(found)).dropna(subset="date")
        # Where one sentence shows several things, it stands under the one that says most.
        is_bare = rows.name.map({name: len(cue.phrases) == 1 for name, cue in cues.items()}).isin([True])
        vagueness = is_bare * 2 + rows.name.map({name: bool(cue.phrases) for name, cue in cues.items()}).isin([True])
        repeats = rows.loc[vagueness.sort_values(kind="stable").index].duplicated(["row", "evidence"])
        kept = ~repeats.sort_index() | (rows.evidence == "")
        # A word alone says little, so it is shown only where it is a main reason, and there are few others.
        is_main = 2 * rows.push >= rows.groupby("row").push.transform("max")
        kept &= ~is_bare | is_main & ((kept & ~is_bare).groupby(rows.row).transform("sum") < 2)
        rows = rows[kept].groupby("row").head(REASONS)
        return rows.assign(what=rows.name.map({name: self.frozen.heading(name) for name in rows.name.unique()}))


def _strongest(scored: Scored) -> pd.DataFrame:
    """`row`, `name` and `push`, in the order of how far each feature raises that row's score."""
    pushes = sparse.csr_array(scored.pushes(np.arange(len(scored.scores))))
    pushes = pushes.multiply(pushes > 0).tocoo()
    order = np.lexsort((pushes.col, -pushes.data.round(8), pushes.row))
    order = order[pushes.data[order] > 0]
    row, column = pushes.row[order], pushes.col[order]
    first = np.arange(len(row)) - np.searchsorted(row, row) < _TRIED
    rows, names = scored.held.rows.to_numpy(int)[row[first]], pd.Index(scored.held.names, dtype=str)[column[first]]
    return pd.DataFrame({"row": rows, "name": names, "push": pushes.data[order][first]})
