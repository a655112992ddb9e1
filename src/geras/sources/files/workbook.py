"""Excel and OpenDocument workbooks. Each sheet is a file of its own."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.sources.files.file import HEADER_WITHIN_ROWS, Hints, SlowFile, damaged, write_batches

_BATCH_ROWS = 100_000


class Sheet(SlowFile):
    def __init__(self, path: Path, name: str, sheet: CalamineSheet, hints: Hints) -> None:
        head = [[_text(cell) or "" for cell in row] for row in islice(sheet.iter_rows(), HEADER_WITHIN_ROWS)]
        self.title, self._sheet = sheet.name, sheet
        self._header_row = hints.find_header(head)[0] + 1
        super().__init__(path, name, head[self._header_row - 1])

    def convert(self, engine: Engine, columns: Sequence[str], target: Path) -> set[str]:
        # Cells have types one by one, so a single code that Excel took for a number is still noticed.
        numeric: set[str] = set()

        def batches() -> Iterator[pa.Table]:
            rows = islice(self._sheet.iter_rows(), self._header_row, None)
            while True:
                batch = list(islice(rows, _BATCH_ROWS))
                cells = {column: [row[self.places[column]] for row in batch] for column in columns}
                numeric.update(column for column in columns if {int, float} & set(map(type, cells[column])))
                yield pa.table({c: pa.array(map(_text, cells[c]), pa.string()) for c in columns})
                if len(batch) < _BATCH_ROWS:
                    return

        write_batches(batches(), target)
        return numeric

    def row_number(self, index: int) -> int:
        return self._header_row + index + 1


def sheets(path: Path, name: str, hints: Hints) -> list[Sheet]:
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            filled = [
                s
                for title in workbook.sheet_names
                if (s := workbook.get_sheet_by_name(title, load_merged_cells=False)).height
            ]
    except CalamineError:
        raise damaged(name, "a workbook without a password") from None
    if not filled:
        raise GerasError(f"{name} is empty. Export it again, or remove it.")
    return [Sheet(path, f"{name}, sheet {s.name}" if len(filled) > 1 else name, s, hints) for s in filled]


def _text(cell: object) -> str | None:
    # Excel keeps 15 digits. A longer number stays in exponent form, which no identifier is allowed to have.
    if isinstance(cell, float | int):
        return f"{cell:.15g}"
    return str(cell) or None
