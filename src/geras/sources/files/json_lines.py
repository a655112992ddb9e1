"""JSON Lines: one object a line, whose keys are the columns."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from geras.errors import GerasError
from geras.records.engine import Engine, QueryError, exact_path
from geras.records.sql import literal, select_list
from geras.sources.files.file import SlowFile, is_gzipped

_NUMBERS = ("UBIGINT", "BIGINT", "HUGEINT", "DOUBLE")


class JsonLinesFile(SlowFile):
    def __init__(self, path: Path, name: str, engine: Engine) -> None:
        compression = "gzip" if is_gzipped(path) else "uncompressed"
        self._objects = (
            f"read_ndjson_objects({literal(exact_path(path))}, compression = '{compression}', "
            "hive_partitioning = false)"
        )
        # Every line is looked at, since writers leave out empty keys and the first death may come late.
        with _readable(name), engine.step(f"Reading {name}"):
            found = engine.rows(f"SELECT DISTINCT json_structure(json) FROM {self._objects}")
            shapes = [json.loads(shape) for (shape,) in found]
        if not shapes or not all(isinstance(shape, dict) for shape in shapes):
            raise GerasError(f"{name} does not hold one JSON object on each line. Export it as JSON Lines.")
        self._numeric = {key for shape in shapes for key, kind in shape.items() if kind in _NUMBERS}
        super().__init__(path, name, sorted({key for shape in shapes for key in shape}))

    def convert(self, engine: Engine, columns: Sequence[str], target: Path) -> set[str]:
        pointers = ("/" + self.headers[key].replace("~", "~0").replace("/", "~1") for key in columns)
        cells = f"SELECT json_extract_string(json, [{', '.join(map(literal, pointers))}]) AS cells"
        wanted = select_list({column: f"cells[{place + 1}]" for place, column in enumerate(columns)})
        with _readable(self.name):
            engine.write(f"SELECT {wanted} FROM ({cells} FROM {self._objects})", target)
        return {column for column in columns if self.headers[column] in self._numeric}


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (QueryError, RecursionError) as error:
        line = re.search(r"in line (\d+)", getattr(error, "detail", ""))
        raise GerasError(
            f"{name}{f', near row {line[1]}' if line else ''}: this is not JSON Lines that geras can read.\n"
            "Each line must be one whole, flat JSON object, in UTF-8 and under 16 MB."
        ) from None
