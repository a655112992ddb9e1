"""Notes as a stream of small batches, from records or from Python."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geras import progress
from geras.errors import GerasError
from geras.parallel import in_parallel
from geras.records.tables import Records
from geras.sources.files.columnar import Frame
from geras.sources.files.file import digest_of, write_batches

MAX_CHARACTERS = 1_000_000
_BATCH_NOTES, _BATCH_BYTES, _BATCHES_IN_A_PART = 1024, 1 << 20, 50


@dataclass(frozen=True)
class Notes:
    records: Records
    relation: str
    size: int | None = None  # Their number, where that is known without a pass over them.

    def count(self) -> int:
        return self.records.engine.count(self.relation) if self.size is None else self.size

    def batches(self, doing: str, key: str = "note_id") -> Generator[pa.RecordBatch, None, None]:
        """The `key` and `text`, with progress shown as `doing`."""
        engine, done = self.records.engine, 0
        total = self.count()
        with progress.step(doing, lambda: done / max(total, 1)):
            for batch in engine.stream(f"SELECT {key}, text, _at FROM {self.relation}", _BATCH_NOTES):
                for part in _parts(batch["text"], lambda row, at=batch["_at"]: self.records.locate(at[row].as_py())):  # type: ignore[misc]
                    yield batch[part]
                done += len(batch)

    def mapped(
        self,
        work: Callable[[pa.RecordBatch], pa.Table],
        doing: str,
        key: str,
        threads: int,
        in_order: bool = False,
        resumed_by: Path | None = None,
    ) -> str:
        """The relation of what `work` makes of each batch. There must be a note. On Spark, no text comes here.

        With `resumed_by`, each part that is finished is kept for `finished_parts` to find.
        """
        engine: Any = self.records.engine
        if engine.local is not engine:
            longest = f"SELECT _at, length(text) FROM {self.relation} WHERE length(text) > {MAX_CHARACTERS} LIMIT 1"
            for at, length in engine.rows(longest):
                raise _too_long(self.records.locate(at), length)
            query = f"SELECT {key}, text, _at FROM {self.relation}" + " ORDER BY _at" * in_order
            with engine.step(doing):
                return str(engine.mapped(query, lambda b: pa.concat_tables(work(b[p]) for p in _parts(b["text"], str))))
        tables = in_parallel(work, self.batches(doing, key), threads)
        paths: list[Path] = []
        stem = resumed_by or engine.scratch / engine.new_name("mapped")
        for first in tables:
            partial = stem.with_suffix(".partial")
            write_batches(chain([first], islice(tables, _BATCHES_IN_A_PART - 1)), partial)
            paths.append(partial.replace(_part_name(stem, partial) if resumed_by else f"{stem}-{len(paths)}.parquet"))
        return str(engine.parquet(paths))


def finished_parts(resumed_by: Path) -> list[Path]:
    """Those that `Notes.mapped` has kept, and that are undamaged."""
    kept = sorted(resumed_by.parent.glob(f"{resumed_by.name}-*.checkpoint"))
    return [path for path in kept if path == _part_name(resumed_by, path)]


def _part_name(stem: Path, content: Path) -> Path:
    return stem.with_name(f"{stem.name}-{digest_of(content)}.checkpoint")


def notes_in(records: Records) -> Notes:
    if not (relation := records.relations.get("notes")) or not records.engine.any(relation):
        raise GerasError("There are no notes. Give a table with the columns note_id and text, and at least one row.")
    return Notes(records, relation)


def texts_of(given: Any) -> Iterator[pa.Array]:
    """Batches of the texts in a sequence, or in the column `text` of a table."""
    if isinstance(given, str | bytes | os.PathLike | Mapping):
        raise GerasError("Give a sequence of texts, or a table with a column text. For files, see geras.fit_topics.")
    if hasattr(given, "columns"):
        if not (frame := Frame(given, "the notes")).has("text"):
            raise GerasError('The table of notes has no column "text".')
        given = frame.column("text")
    values, done = iter(given), 0
    while chunk := [text.as_py() if isinstance(text, pa.Scalar) else text for text in islice(values, _BATCH_NOTES)]:
        try:
            texts = pa.array(chunk, pa.large_string(), from_pandas=True)
        except (pa.ArrowException, UnicodeError):
            raise GerasError(f"One of notes {done + 1:,} to {done + len(chunk):,} is not text.") from None
        yield from (texts[part] for part in _parts(texts, lambda row, before=done: f"note {before + row + 1:,}"))  # type: ignore[misc]
        done += len(chunk)


def _too_long(place: str, length: int) -> GerasError:
    return GerasError(
        f"{place}: the note has {length:,} characters, and the limit is {MAX_CHARACTERS:,}.\n"
        "Split it, or remove it if it is an embedded document."
    )


def _parts(texts: pa.Array, place_of: Callable[[int], str]) -> list[slice]:
    """Slices of about a megabyte, so that long notes need no more memory than short ones."""
    lengths = pc.utf8_length(texts).fill_null(0).to_numpy()
    for row in np.flatnonzero(lengths > MAX_CHARACTERS)[:1]:
        raise _too_long(place_of(int(row)), lengths[row])
    edges = [0, *(np.flatnonzero(np.diff(np.cumsum(lengths) // _BATCH_BYTES)) + 1).tolist(), len(lengths)]
    return [slice(start, end) for start, end in pairwise(edges)]
