"""SAS, Stata and SPSS files, converted in chunks."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyreadstat

from geras import progress
from geras.errors import GerasError
from geras.records.engine import Engine
from geras.sources.files.file import SlowFile, damaged, is_gzipped, opened, write_batches

CHUNK_CELLS = 3_000_000
_FORMATS: dict[str, tuple[str, Callable[..., Any]]] = {
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS transport", pyreadstat.read_xport),
    ".dta": ("Stata", pyreadstat.read_dta),
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
}
# What a number counts, by the column's display format. SAS has one epoch, so any number there can be a date.
_DATE_UNITS = {
    "SAS": {".*": "sas"},
    "SAS transport": {".*": "sas"},
    "Stata": {"%-?t?d.*": "stata", "%-?t[cC].*": "stata-clock"},
    "SPSS": {"([AEJS]?DATE|YMDHMS).*": "spss"},
}


class StatisticalFile(SlowFile):
    def __init__(self, path: Path, name: str, suffix: str, engine: Engine, encoding: str | None) -> None:
        self._kind, self._reader = _FORMATS[suffix]
        self.encoding, self._source = encoding, path
        self.name = name
        if is_gzipped(path):  # These formats are read by seeking.
            self._source = engine.scratch / engine.new_name("unzipped")
            with opened(path, name) as stream, self._source.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        if suffix == ".xpt" and self._source.stat().st_size % 80:  # It states no row count, but has whole cards.
            raise damaged(name, self._kind)
        self._meta = self._read(metadataonly=True)[1]
        super().__init__(path, name, self._meta.column_names)
        for key, written in self.headers.items():
            for pattern, unit in _DATE_UNITS[self._kind].items():
                if re.fullmatch(pattern, self._meta.original_variable_types.get(written) or ""):
                    self.date_units[key] = unit

    def convert(self, engine: Engine, columns: Sequence[str], target: Path) -> set[str]:
        names = [self.headers[column] for column in columns]
        chunks = self._sas_chunks(names) if self._kind == "SAS" else self._chunks(names)
        done, total = 0, self._meta.number_rows

        def batches() -> Iterator[pa.Table]:
            nonlocal done
            for chunk in chunks:
                batch = pa.table({c: self._array(n, chunk[n]) for c, n in zip(columns, names, strict=True)})
                done += batch.num_rows
                yield batch

        with progress.step(f"Converting {self.name}", lambda: done / total if total else None):
            write_batches(batches(), target)
        if total is not None and done < total:
            raise damaged(self.name, self._kind)
        return set()

    def _chunks(self, names: list[str]) -> Iterator[Any]:
        size, offset = max(1, CHUNK_CELLS // len(names)), 0
        while True:
            chunk = self._read(usecols=names, row_offset=offset, row_limit=size)[0]
            yield chunk
            if len(chunk[names[0]]) < size:
                return
            offset += size

    def _sas_chunks(self, names: list[str]) -> Iterator[Any]:
        """pandas reads these in one pass. pyreadstat would read the file from the top for every chunk."""
        import pandas as pd

        if not self._meta.number_rows:
            yield dict.fromkeys(names, ())
            return
        encoding = self.encoding or self._meta.file_encoding or "cp1252"
        size = max(1, CHUNK_CELLS // 3 // len(self.headers))
        with self._readable(), pd.read_sas(self._source, format="sas7bdat", chunksize=size, encoding=None) as reader:
            for chunk in reader:
                yield {n: chunk[n].str.decode(encoding) if _has_bytes(chunk[n]) else chunk[n] for n in names}

    def _array(self, name: str, values: Any) -> pa.Array:
        kind = self._meta.readstat_variable_types[name]
        if getattr(values, "dtype", None) is not None and values.dtype.kind == "M":  # pandas has read the dates.
            return pa.array(values, pa.timestamp("ms"))
        if kind == "string":
            return pa.array(values, pa.string(), from_pandas=True)
        if labels := self._meta.variable_value_labels.get(name):
            words = (None if v is None or v != v else labels.get(v, f"{v:.17g}") for v in values)
            return pa.array(words, pa.string())
        return pa.array(values, pa.float32() if kind == "float" else pa.float64(), from_pandas=True)

    def _read(self, **options: Any) -> Any:
        with self._readable():
            return self._reader(
                self._source, output_format="dict", disable_datetime_conversion=True, encoding=self.encoding, **options
            )

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise GerasError(
                f'{self.name}: its text is not in the encoding that it declares.\nGive encoding = "cp1252", '
                "or the right one, in a source.toml."
            ) from None
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError):
            raise damaged(self.name, self._kind) from None


def _has_bytes(column: Any) -> bool:
    return bool(column.dtype == object and column.notna().any())
