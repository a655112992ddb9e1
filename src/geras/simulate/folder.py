"""The output folder. Tables are written a chunk at a time, and replace only files that the simulator wrote."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from geras.errors import GerasError
from geras.sources.files.file import digest_of
from geras.store.outputs import staged

FILES = {
    **{name: f"data/{name}.parquet" for name in ("people", "events", "notes", "coverage")},
    **{name: f"{name}.csv" for name in ("fried", "sarcopenia", "kihon", "outcomes", "truth")},
}
_DIGESTS = ".simulated"


def write_tables(folder: Path, chunks: Iterable[Mapping[str, pa.Table]]) -> Counter[str]:
    """Write the files, and count the rows of each."""
    earlier = _earlier_files(folder)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    rows: Counter[str] = Counter()
    partial: dict[str, Path] = {}
    writers: dict[str, Any] = {}
    with ExitStack() as staging:
        with ExitStack() as writing:
            for chunk in chunks:
                for name, table in chunk.items():
                    if name not in writers:
                        partial[name] = staging.enter_context(staged(folder / FILES[name]))
                        writers[name] = _writer(partial[name], FILES[name], table.schema, writing)
                    writers[name].write_table(table)
                    rows[name] += len(table)
        # The earlier files stay listed, in case the run is stopped before all of them are replaced.
        with staged(folder / _DIGESTS) as path:
            path.write_text("\n".join(sorted({*earlier.values(), *map(digest_of, partial.values())})), encoding="ascii")
    for name in earlier.keys() - partial.keys():
        (folder / FILES[name]).unlink()
    return rows


def _earlier_files(folder: Path) -> dict[str, str]:
    listed = (folder / _DIGESTS).read_text("ascii", "replace").split() if (folder / _DIGESTS).is_file() else []
    found = {name: digest_of(folder / file) for name, file in FILES.items() if (folder / file).exists()}
    for name, digest in found.items():
        if digest not in listed:
            raise GerasError(
                f"{folder / FILES[name]} was not written by the simulator, or has been changed since. "
                "Move it, or choose another folder."
            )
    return found


def _writer(path: Path, name: str, schema: pa.Schema, stack: ExitStack) -> Any:
    stream = stack.enter_context(path.open("wb"))
    if name.endswith(".parquet"):
        # Without Arrow's own schema, a column of labels is read back as plain text.
        return stack.enter_context(pyarrow.parquet.ParquetWriter(stream, schema, store_schema=False))
    stream.write(f"{','.join(schema.names)}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    return stack.enter_context(pyarrow.csv.CSVWriter(stream, schema, write_options=options))
