"""Output files. Each appears whole or not at all."""

import glob
import os
import re
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.records.sql import quoted, select_list

if TYPE_CHECKING:
    import pandas as pd

TABLE_FORMATS = (".csv", ".parquet", ".xlsx", ".dta")
_EXCEL_ROWS = 1_048_575
_LOCK = "lock"
_FORMULA = re.compile(r"(?!-[\d.]+\Z)[-=+@\t\r]")


def checked_target(given: str | os.PathLike[str], suffixes: Collection[str]) -> Path:
    """Refuse a bad name before the work begins, not after it."""
    path = Path(given)
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise GerasError(f"{path}: give the name of a file, not a folder, that ends in {' or '.join(suffixes)}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def checked_folder(given: str | os.PathLike[str]) -> Path:
    path = Path(given).resolve()
    if path.is_file() or not path.name:
        raise GerasError(f"{given}: give the name of a folder for the output.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def refuse_to_overwrite(targets: Iterable[Path | None], sources: Collection[Path]) -> None:
    for target in targets:
        if target and target.exists() and any(target.samefile(source) for source in sources):
            raise GerasError(f"{target} is one of the inputs, and geras never writes to those. Choose another name.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to write, which takes the path's place only if all goes well."""
    for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.partial"):
        left_by_a_kill.unlink(missing_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        try:
            partial.replace(path)
        except PermissionError:
            raise GerasError(f"{path} cannot be replaced. Close it if it is open in another program.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def work_folder(output: Path) -> Iterator[Path]:
    """A private folder beside the output. It serves one run at a time, and outlives one that is stopped."""
    folder = output.with_name(f".{output.name}.geras-work")
    folder.mkdir(mode=0o700, exist_ok=True)
    lock = sqlite3.connect(folder / _LOCK, timeout=0)  # The system lifts such a lock however a process ends.
    try:
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise GerasError(f"Another run of geras is writing {output}. Wait for it, or give another name.") from None
        raise GerasError(f"Nothing can be written in {folder.parent}. Check that it has room.") from None
    may_resume = True
    try:
        _clear(folder, may_resume)
        yield folder
        may_resume = False
    except Exception:
        may_resume = any(folder.glob("*.checkpoint"))  # Hours of work are not lost to a full disk at the end.
        raise
    finally:
        with closing(lock):
            _clear(folder, may_resume)
        if not may_resume:
            with suppress(OSError):  # The next run may have begun.
                (folder / _LOCK).unlink()
                folder.rmdir()


def _clear(work: Path, may_resume: bool) -> None:
    """A run resumes only from the finished files at the top of the folder."""
    for path in work.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif not path.name.startswith(_LOCK) and (path.suffix == ".partial" or not may_resume):
            with suppress(OSError):
                path.unlink()


def write_table(engine: Engine, relation: str, path: Path, suffix: str) -> None:
    with engine.step("Writing the table"):
        if engine.local is not engine:  # The rows come to this machine a part at a time.
            engine.write(
                f"SELECT * FROM {relation}", fetched := engine.scratch / f"{engine.new_name('result')}.parquet"
            )
            engine, relation = engine.local, engine.local.parquet([fetched])
        if (suffix := suffix.lower()) == ".xlsx":
            _write_workbook(engine, relation, path)
        elif suffix == ".dta":
            _write_stata(engine, relation, path)
        else:
            engine.write(f"SELECT * FROM {relation}", path, suffix[1:])


def write_frame(engine: Engine, table: "pd.DataFrame", path: Path, suffix: str) -> None:
    """A table of people that will be opened in a spreadsheet."""
    import pyarrow as pa

    if suffix.lower() == ".csv":
        path.write_bytes(spreadsheet_csv(table))
        return
    rows = engine.attach(pa.Table.from_pandas(table, preserve_index=False))
    columns = {name: f"CAST({quoted(name)} AS {_plain(kind)})" for name, kind in engine.types(rows).items()}
    write_table(engine, engine.view(f"SELECT {select_list(columns)} FROM {rows}"), path, suffix)


def _plain(kind: str) -> str:
    """The nearest type that every format has."""
    nearest = {"TIMESTAMP": "DATE", "BOOLEAN": "VARCHAR", '"NULL"': "VARCHAR", "DECIMAL": "DOUBLE"}
    return next((plain for family, plain in nearest.items() if kind.startswith(family)), kind)


def spreadsheet_csv(table: "pd.DataFrame") -> bytes:
    """CSV that Excel opens with its accents, and in which no text is taken for a formula. A number stays as it is."""
    safe = table.copy()
    for place in (place for place, kind in enumerate(table.dtypes) if kind.kind == "O"):
        cells = table.iloc[:, place].astype(object)
        safe.isetitem(place, [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells])
    text: str = safe.to_csv(index=False, lineterminator="\n")
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def write_once(path: Path, sheet: "pd.DataFrame") -> Path:
    """A sheet for someone to fill in. It is never replaced, since they may have begun."""
    if not path.exists():
        with staged(path) as partial:
            partial.write_bytes(spreadsheet_csv(sheet))
    return path


def _with_exact_ids(engine: Engine, relation: str, largest: int) -> str:
    """The table, with identifiers and record numbers as text if the format's numbers would round them."""
    columns = {}
    for name, kind in engine.types(relation).items():
        is_long = kind.endswith(("BIGINT", "HUGEINT"))
        rounds = is_long and engine.any(f"{relation} WHERE {quoted(name)} NOT BETWEEN -{largest} AND {largest}")
        columns[name] = f"CAST({quoted(name)} AS VARCHAR)" if rounds else quoted(name)
    return f"SELECT {select_list(columns)} FROM {relation}"


@contextmanager
def new_workbook(path: Path, **options: Any) -> Iterator[Any]:
    """It is zipped in memory, since XlsxWriter leaves a file open if the disk fills."""
    from traceback import clear_frames

    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    try:
        with Workbook(packed := BytesIO(), {"use_zip64": True, **options}) as workbook:
            yield workbook
    except FileCreateError as error:
        clear_frames(error.args[0].__traceback__)  # Its half-written zip must go before the memory under it.
        raise error.args[0] from None
    path.write_bytes(packed.getbuffer())


def _write_workbook(engine: Engine, relation: str, path: Path) -> None:
    if engine.count(relation) > _EXCEL_ROWS:
        raise GerasError(f"An Excel sheet holds {_EXCEL_ROWS:,} rows, and this table has more. Use .csv or .parquet.")
    table = engine.arrow(_with_exact_ids(engine, relation, 10**11 - 1))
    with new_workbook(path, constant_memory=True, tmpdir=engine.scratch, default_date_format="yyyy-mm-dd") as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 1)
        sheet.set_column(0, table.num_columns - 1, 16)
        sheet.write_row(0, 0, table.column_names, workbook.add_format({"bold": True}))
        rows = (row.values() for batch in table.to_batches(10_000) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row):
                if isinstance(value, str):
                    sheet.write_string(number, column, value)  # Never a formula or a link.
                elif isinstance(value, date):
                    sheet.write_datetime(number, column, value)
                elif value is not None:
                    sheet.write_number(number, column, value)


def _write_stata(engine: Engine, relation: str, path: Path) -> None:
    table = engine.pandas(_with_exact_ids(engine, relation, 2_000_000_000))
    types = engine.types(relation)
    table = table.fillna({name: "" for name, kind in types.items() if kind == "VARCHAR"})
    days = {name: "td" for name, kind in types.items() if kind == "DATE"}
    table.to_stata(path, version=118, write_index=False, convert_dates=days)
