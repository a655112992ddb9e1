"""What a reader finds in each note, kept under a hash of its text, so that no text is read twice."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.features.notes import NoteReader, WindowNotes
from geras.records.engine import Engine
from geras.records.sql import among, literal
from geras.sources.notes import Notes, finished_parts
from geras.store.steps import fingerprint

_SCHEMA = pa.schema(
    {"reader": pa.string(), "content": pa.string(), "places": pa.list_(pa.int32()), "found": pa.list_(pa.float64())}
)
_COLUMNS = ", ".join(_SCHEMA.names)
_MEMBER = "readings.parquet"
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Said:
    """`relation` has each note's `_at`, `row`, `date` and `recency`, with the `places` of the names `found` in it."""

    notes: WindowNotes
    names: Sequence[str]
    relation: str

    def each(self, cohort: Cohort) -> str:
        """The query of one row for each note and name, for some of the rows."""
        return (
            f'SELECT _at, "row", date, recency, unnest(places) AS place, unnest(found) AS value FROM {self.relation} '
            f"WHERE {cohort.is_ours}"
        )

    def latest(self, cohort: Cohort) -> pd.DataFrame:
        """`row`, `name`, and the `value` in the latest note that has one."""
        query = f'SELECT "row", place, max_by(value, recency) AS value FROM ({self.each(cohort)}) GROUP BY 1, 2'
        found = cohort.records.engine.arrow(query).to_pandas()
        return found.assign(name=pd.Index(self.names).take(found.pop("place")))

    def present(self, cohort: Cohort, rows: pd.Index) -> Features:
        pairs = cohort.records.engine.arrow(f'SELECT DISTINCT "row", place FROM ({self.each(cohort)})')
        return Features.present(rows, self.names, *(column.to_numpy() for column in pairs.columns))


class Readings:
    """Each stretch that is read goes to a file in `work`, from which a run that was stopped resumes."""

    def __init__(self, reader: NoteReader, engine: Engine, work: Path, threads: int) -> None:
        self._reader, self._engine, self._work, self._threads = reader, engine, work, threads
        self._key = fingerprint(reader.key, reader.names)
        self._parts = [engine.attach(_SCHEMA.empty_table())]
        if finished := finished_parts(work / self._key):
            self._parts.append(engine.parquet(finished))
        self.fresh = 0  # The texts that had to be read.

    @property
    def _known(self) -> str:
        return f"({' UNION ALL '.join(f'SELECT {_COLUMNS} FROM {part}' for part in self._parts)})"

    @property
    def _is_known(self) -> str:
        return among(self._known, "content")

    def take_up(self, earlier: Path) -> None:
        """Adds what `save` wrote. If that file is damaged or another reader's, the notes are read again."""
        wanted = f"reader = {literal(self._key)} AND NOT {self._is_known}"
        with suppress(*_DAMAGE), self._engine.step("Taking up the notes already read"), ZipFile(earlier) as packed:
            unpacked = packed.extract(_MEMBER, self._engine.scratch / self._engine.new_name("readings"))
            saved = self._engine.parquet([Path(unpacked)])
            self._parts.append(self._engine.stored(f"SELECT {_COLUMNS} FROM {saved} WHERE {wanted}"))

    def of(self, notes: WindowNotes) -> Said:
        engine = self._engine
        unread = engine.table(
            f"SELECT min(_at) AS _at, content FROM {notes.listed} WHERE NOT {self._is_known} GROUP BY content"
        )
        if count := engine.count(unread):
            texts = f"SELECT text, _at, content FROM {notes.records.relations['notes']} JOIN {unread} USING (_at)"
            fresh, read = Notes(notes.records, engine.view(texts), count), partial(_read, self._reader, self._key)
            self._parts.append(
                fresh.mapped(read, "Reading the notes", "content", self._threads, resumed_by=self._work / self._key)
            )
            self.fresh += count
        recency = 'row_number() OVER (PARTITION BY "row" ORDER BY date, content)'
        listed = engine.table(f"SELECT *, {recency} AS recency FROM {notes.listed}")
        joined = f'SELECT _at, "row", date, recency, places, found FROM {self._known} JOIN {listed} USING (content)'
        return Said(notes, self._reader.names, engine.view(joined))

    def save(self, notes: WindowNotes, path: Path) -> None:
        """Those of these notes. The file holds no text and no identifier. It is a zip, for the sake of its checksum."""
        wanted = f"SELECT * FROM {self._known} WHERE {among(notes.listed, 'content')}"
        self._engine.write(wanted, rows := self._engine.scratch / _MEMBER)
        with ZipFile(path, "w") as packed:
            packed.write(rows, _MEMBER)


def _read(reader: NoteReader, key: str, batch: pa.RecordBatch) -> pa.Table:
    found = reader.read(batch["text"]).tocsr()
    lists = (pa.ListArray.from_arrays(found.indptr, part) for part in (found.indices, found.data))
    return pa.table([pa.repeat(key, len(batch)), batch["content"], *lists], _SCHEMA.names).cast(_SCHEMA)
