"""What a reader finds in each note, kept under a hash of its text, so that no text is read twice."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.features.notes import NoteReader, WindowNotes
from geras.parallel import in_parallel
from geras.records.engine import Engine, QueryError, read_parquet
from geras.records.sql import literal
from geras.sources.notes import Notes
from geras.store.outputs import staged
from geras.store.steps import fingerprint

_SCHEMA = pa.schema(
    {"reader": pa.string(), "content": pa.string(), "places": pa.list_(pa.int32()), "found": pa.list_(pa.float64())}
)
_BATCHES_IN_A_PART = 50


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
            f'WHERE "row" IN (SELECT "row" FROM {cohort.relation})'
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

    def __init__(self, reader: NoteReader, work: Path, threads: int) -> None:
        self._reader, self._work, self._threads = reader, work, threads
        self._key = fingerprint(reader.key, reader.names)
        pq.write_table(_SCHEMA.empty_table(), nothing := work / "no-readings.parquet")
        self._files = [nothing, *sorted(work.glob(f"{self._key}-*.checkpoint"))]
        self.fresh = 0  # The texts that had to be read.

    def take_up(self, earlier: Path, engine: Engine) -> None:
        """Adds what `save` wrote. If that file is damaged or another reader's, the notes are read again."""
        copy, ours = self._work / f"{engine.new_name('earlier')}.parquet", f"reader = {literal(self._key)}"
        unknown = f"content NOT IN (SELECT content FROM {self._known})"
        with suppress(QueryError), engine.step("Taking up the notes already read"):
            engine.write(
                f"SELECT {', '.join(_SCHEMA.names)} FROM {read_parquet([earlier])} WHERE {ours} AND {unknown}", copy
            )
            self._files.append(copy)

    def of(self, notes: WindowNotes) -> Said:
        engine = notes.records.engine
        unread = engine.table(
            f"SELECT min(_at) AS _at, content FROM {notes.listed} WHERE content NOT IN (SELECT content FROM "
            f"{self._known}) GROUP BY content"
        )
        if count := engine.count(unread):
            texts = f"SELECT text, _at, content FROM {notes.records.relations['notes']} JOIN {unread} USING (_at)"
            self._read(Notes(notes.records, engine.view(texts), count))
            self.fresh += count
        listed = f"(SELECT *, row_number() OVER (ORDER BY date, content) AS recency FROM {notes.listed})"
        joined = f'SELECT _at, "row", date, recency, places, found FROM {self._known} JOIN {engine.table(listed)} '
        return Said(notes, self._reader.names, engine.view(f"{joined} USING (content)"))

    def save(self, notes: WindowNotes, path: Path) -> None:
        """Those of these notes. The file holds no text and no identifier."""
        query = f"SELECT * FROM {self._known} WHERE content IN (SELECT content FROM {notes.listed})"
        notes.records.engine.write(query, path)

    @property
    def _known(self) -> str:
        return read_parquet(self._files)

    def _read(self, notes: Notes) -> None:
        def read(batch: pa.RecordBatch) -> pa.Table:
            found = self._reader.read(batch["text"]).tocsr()
            lists = (pa.ListArray.from_arrays(found.indptr, part) for part in (found.indices, found.data))
            return pa.table([pa.repeat(self._key, len(batch)), batch["content"], *lists], _SCHEMA.names).cast(_SCHEMA)

        tables = in_parallel(read, notes.batches("Reading the notes", key="content"), self._threads)
        while part := list(islice(tables, _BATCHES_IN_A_PART)):
            path = self._work / f"{self._key}-{part[0]['content'][0]}.checkpoint"
            with staged(path) as partial:
                pq.write_table(pa.concat_tables(part), partial)
            self._files.append(path)
