"""The notes in each person's window, and what any of them holds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from geras.cohorts.cohort import Cohort
from geras.errors import GerasError, counted
from geras.features.matrix import Features
from geras.parallel import in_parallel
from geras.sources.cleaning import MAX_UNUSABLE
from geras.sources.notes import Notes
from geras.store.steps import Steps, fingerprint

_NOTES_IN_A_STEP = 200_000


@dataclass(frozen=True)
class WindowNotes(Notes):
    listed: str = ""  # A table of `_at`, `row`, `date`, `type` and a hash of the `content`, without the text.


@dataclass(frozen=True)
class NoteReader:
    """`read` gives a sparse matrix of notes by `names`, and `key` changes when it does. Threads may share one."""

    names: list[str]
    read: Callable[[pa.Array], Any]
    key: Any

    def only(self, wanted: Collection[str]) -> "NoteReader":
        """Whether each note has each of these names."""
        places = [place for place, name in enumerate(self.names) if name in wanted]
        names = [self.names[place] for place in places]
        return NoteReader(names, lambda texts: sparse.csr_array(self.read(texts))[:, places].astype(bool), self.key)


def with_notes(cohort: Cohort, days: int) -> tuple[Cohort, WindowNotes]:
    """The cohort with its number of `notes` in the days before the index date, and those notes with their `row`."""
    records, engine = cohort.records, cohort.records.engine
    if not (everything := records.relations.get("notes")):
        raise GerasError("The data hold no notes. Give a table of them, with note_id, person_id, date and text.")
    total, unplaced, at = engine.rows(
        f"SELECT count(*), count(*) FILTER (WHERE {(lacks := 'person_id IS NULL OR date IS NULL')}), "
        f"min(_at) FILTER (WHERE {lacks}) FROM {everything}"
    )[0]
    if unplaced > MAX_UNUSABLE * total:
        raise GerasError(
            f"{records.locate(at)}: a note with no person_id or no date ({unplaced:,} of {total:,} notes).\n"
            "A study uses only notes from before each person's index date, so it needs both."
        )
    if unplaced:
        records.remarks.append(f"{counted(unplaced, 'note')} had no date, and went unused.")
    has_words = r"regexp_matches(e.text, '\pL')"
    notes = engine.view(f'SELECT e.*, c."row" FROM {cohort.before_index(everything, days)} WHERE {has_words}')
    with engine.step("Finding the notes in each window"):
        listed = engine.table(f'SELECT _at, "row", date, type, md5(text) AS content FROM {notes}')
    counts = f'(SELECT "row", count(*) AS notes FROM {listed} GROUP BY "row")'
    return cohort.joined(counts, {"notes": "coalesce(o.notes, 0)"}), WindowNotes(
        records, notes, engine.count(listed), listed
    )


def in_any_note(notes: WindowNotes, rows: pd.Index, reader: NoteReader, threads: int, steps: Steps) -> Features:
    """What any of each row's notes hold.

    Each stretch of the files is a step, and one pass over the text serves all that are not yet done.
    """
    parts = notes.records.engine.rows(
        f'SELECT min(_at), count(*), sum(hash("row", content)) FROM (SELECT *, (rank() OVER (ORDER BY _at) - 1) // '
        f"{_NOTES_IN_A_STEP} AS part FROM {notes.listed}) GROUP BY part ORDER BY 1"
    )
    matrix = sparse.csr_array((len(rows), len(reader.names)), dtype=np.float32)
    one_pass = _Pass(np.array([first for first, *_ in parts]), rows, reader)
    batches = notes.batches("Reading the notes", key='"row"')
    with closing(batches), closing(stream := in_parallel(one_pass.places_in, batches, threads)):
        for one_pass.current, (_, count, content) in enumerate(parts):
            name = fingerprint(reader.key, reader.names, rows.to_numpy(int), count, content)
            held = steps.arrays("presence", name, partial(one_pass.held, stream, count))
            ones = np.ones(len(held["columns"]), np.float32)
            matrix = matrix.maximum(sparse.csr_array((ones, held["columns"], held["starts"]), matrix.shape))
    return Features(matrix, rows, reader.names)


class _Pass:
    """Reads the stretches from the `current` one on, and holds what it found in each until that is asked for."""

    def __init__(self, firsts: Any, rows: pd.Index, reader: NoteReader) -> None:
        self._firsts, self._rows, self._reader = firsts, rows, reader
        self._seen, self._waiting = Counter[int](), defaultdict[int, list[Any]](list)
        self.current = 0

    def places_in(self, batch: pa.RecordBatch) -> list[tuple[int, int, Any]]:
        part_of, found = np.searchsorted(self._firsts, batch["_at"].to_numpy(), "right") - 1, []
        for part in np.unique(part_of[part_of >= self.current]).tolist():
            own = batch.filter(part_of == part)
            note, column = self._reader.read(own["text"]).nonzero()
            found.append((part, len(own), np.array([own["row"].to_numpy()[note], column], np.int32)))
        return found

    def held(self, stream: Iterator[list[tuple[int, int, Any]]], count: int) -> dict[str, Any]:
        while self._seen[self.current] < count:
            for part, size, places in next(stream):
                self._seen[part] += size
                self._waiting[part].append(places)
        names = self._reader.names
        held = Features.present(self._rows, names, *np.hstack(self._waiting.pop(self.current))).matrix
        return {"columns": held.indices.astype(np.min_scalar_type(len(names))), "starts": held.indptr}
