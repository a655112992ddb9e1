"""Tables that the engine reads where they lie: Parquet files, and data frames in memory."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from geras.errors import GerasError
from geras.records.engine import Engine, QueryError, read_parquet
from geras.sources.files.file import File, column_key, damaged

if TYPE_CHECKING:
    import pyarrow as pa


class ParquetFile(File):
    path: Path

    def __init__(self, path: Path, name: str, engine: Engine) -> None:
        try:
            self.types = engine.types(read_parquet([path]))
        except QueryError:
            raise damaged(name, "Parquet") from None
        super().__init__(path, name, list(self.types))
        for folder in Path(name).parent.parts:  # Spark keeps a partitioning column in the path alone.
            written, equals, value = folder.partition("=")
            if equals and (key := column_key(written)) not in self.headers:
                self.headers[key], self.constants[key] = written, unquote(value)

    def schema(self) -> "pa.Schema":
        import pyarrow.parquet as pq

        return pq.read_schema(self.path)


class Frame(File):
    """A pandas, Polars or Arrow table."""

    def __init__(self, frame: Any, name: str) -> None:
        import pyarrow as pa

        if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):
            frame = frame.collect()
        self.mixed: set[str] = set()  # Columns of both text and numbers, which are read as text.
        self._is_pandas = hasattr(frame, "reset_index")
        if self._is_pandas:
            named = [level for level in frame.index.names if level and level not in frame.columns]
            self._frame = frame.reset_index(level=named) if named else frame
            header = self._frame.columns
        elif hasattr(frame, "__arrow_c_stream__"):
            self._frame = pa.table(frame)
            header = self._frame.column_names
        else:
            raise GerasError(f"{name}: give a path, or a pandas, Polars or Arrow table, not {type(frame).__name__}.")
        super().__init__(None, name, [str(written) for written in header])

    def column(self, key: str) -> "pa.ChunkedArray | pa.Array":
        import pyarrow as pa

        place = self.places[key]
        try:
            values = pa.array(self._frame.iloc[:, place]) if self._is_pandas else self._frame.column(place)
        except (pa.ArrowException, OverflowError):
            self.mixed.add(key)
            values = pa.array(self._frame.iloc[:, place].map(str, na_action="ignore"), pa.string(), from_pandas=True)
        return values.cast(pa.string()) if pa.types.is_null(values.type) else values
