"""CSV and its relatives, with any usual separator and the header anywhere near the top."""

import csv
import io
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path
from typing import TYPE_CHECKING

from charset_normalizer import from_bytes

from geras.errors import GerasError
from geras.records.engine import Engine, QueryError, exact_path
from geras.records.sql import literal, select_list
from geras.sources.files.file import HEADER_WITHIN_ROWS, Hints, SlowFile, damaged, is_gzipped, opened

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = ",\t;|"
MAX_ROW_BYTES = 8_000_000
_SAMPLE_BYTES, _PROBE_BYTES = 1 << 20, 1 << 16
_LINE_END = re.compile(rb"[\r\n]")
_TOO_LONG = "LINE SIZE OVER MAXIMUM"
_RECOUNTED_ROWS = 50_000
_FAULTS = {
    "TOO MANY COLUMNS": "has more values than the header has names. Put quotes around any value that "
    "contains the separator",
    "MISSING COLUMNS": "has fewer values than the header has names. The file may be cut short, or may end "
    "with a footnote. Complete or remove the row",
    "UNQUOTED VALUE": "has a quotation mark that is not closed. Close it, or double it to keep it as text. "
    f"No row may be longer than {MAX_ROW_BYTES // 10**6} MB",
    "INVALID ENCODING": "is not UTF-8, as the start of the file is. Save the file as UTF-8, or give "
    'encoding = "cp1252" in a source.toml',
    _TOO_LONG: f"is longer than {MAX_ROW_BYTES // 10**6} MB. Split or remove a very long value, or look for a "
    "quotation mark that is not closed",
}


class DelimitedFile(SlowFile):
    def __init__(self, path: Path, name: str, hints: Hints) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        with opened(path, name) as stream:
            sample = stream.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = sample.rpartition(b"\n")[0] or sample
        match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if not (encoding := hints.encoding or (match and match.encoding)):
            raise GerasError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
        self.encoding = "utf-8-sig" if encoding == "utf_8" else encoding
        lines = io.StringIO(sample.decode(self.encoding, "replace"), newline="").readlines()
        if not any(map(str.strip, lines)):
            raise GerasError(f"{name} is empty. Export it again, or remove it.")

        heads = {separator: list(islice(_rows(lines, separator), HEADER_WITHIN_ROWS)) for separator in SEPARATORS}
        found = {separator: hints.find_header(rows) for separator, rows in heads.items()}
        self._separator = max(SEPARATORS, key=lambda s: (found[s][1], len(heads[s][found[s][0]])))
        self._header_row = found[self._separator][0] + 1
        self._width = len(header := heads[self._separator][self._header_row - 1])
        rows = _rows(lines, self._separator)
        self._header_lines = max(rows.line_num for _ in islice(rows, self._header_row))
        line_ends = {line[len(line.rstrip("\r\n")) :] for line in _last_lines(lines, self._separator)} - {""}
        self._is_plain = self.encoding == "utf-8-sig" and len(line_ends) <= 1
        self._quote, self._is_bare = '"', '"' not in lines[self._header_lines - 1]
        super().__init__(path, name, header)

    def take_quotes_as_text(self) -> None:
        if self._separator == "\t" and self._is_bare:
            self._quote = ""

    def convert(self, engine: Engine, columns: Sequence[str], target: Path) -> set[str]:
        source = self.path if self._is_plain else self._as_plain_utf8(engine.scratch / engine.new_name("text"))
        rejects = engine.new_name("rejects")
        names = ", ".join(f"'c{place}': 'VARCHAR'" for place in range(self._width))
        wanted = select_list({column: f"c{self.places[column]}" for column in columns})
        try:
            self._refuse_endless_line(source)
            engine.write(
                f"""SELECT {wanted} FROM read_csv({literal(exact_path(source))}, columns = {{{names}}},
                    auto_detect = false, header = false, skip = {self._header_lines}, hive_partitioning = false,
                    delim = {literal(self._separator)}, quote = '{self._quote}', escape = '{self._quote}',
                    compression = '{"gzip" if is_gzipped(source) else "none"}',
                    max_line_size = {MAX_ROW_BYTES}, buffer_size = {2 * MAX_ROW_BYTES}, store_rejects = true,
                    rejects_table = '{rejects}', rejects_scan = '{rejects}_scans', rejects_limit = 100000)""",
                target,
            )
        except QueryError as error:
            if "state machine" not in error.detail:
                raise damaged(self.name, "CSV") from None
            raise GerasError(
                f"{self.name} changes its line endings part-way, or has a stray quotation mark.\n"
                "If it was joined from several files, give geras the folder of parts instead."
            ) from None
        finally:
            if source != self.path:
                source.unlink()
        self._refuse_broken_rows(engine, rejects)
        return set()

    def _refuse_endless_line(self, source: Path) -> None:
        """DuckDB passes in silence over a line that is longer than its buffer. These probes cannot miss one."""
        with opened(source, self.name) as stream:
            while start := stream.read(_PROBE_BYTES):
                place = stream.tell() - len(start)
                line = start if _LINE_END.search(start) else start + stream.read(MAX_ROW_BYTES)
                if len(line) > MAX_ROW_BYTES and not _LINE_END.search(line):
                    with opened(source, self.name) as before:
                        number = next(n for n, end in enumerate(accumulate(map(len, before)), 1) if end > place)
                    raise GerasError(f"{self.name}, line {number}: the row {_FAULTS[_TOO_LONG]}.")
                stream.seek(place + MAX_ROW_BYTES // 2)

    def _refuse_broken_rows(self, engine: Engine, rejects: str) -> None:
        rows = engine.rows(f"SELECT line, error_type, csv_line FROM {rejects} ORDER BY line")
        for line, kind, text in rows:
            if not _is_filler(text) or len(rows) >= 100_000:
                raise GerasError(f"{self.name}, row {line}: the row {_FAULTS.get(kind, 'cannot be read')}.")

    def _as_plain_utf8(self, copy: Path) -> Path:
        try:
            with self._text(newline=None) as text, copy.open("w", encoding="utf-8", newline="\n") as plain:
                shutil.copyfileobj(text, plain)
        except UnicodeError:
            raise GerasError(f"{self.name} is not {self.encoding} text throughout. Save it as UTF-8.") from None
        return copy

    @contextmanager
    def _text(self, newline: str | None, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        with opened(self.path, self.name) as stream:
            yield io.TextIOWrapper(stream, self.encoding, errors, newline)  # type: ignore[arg-type]

    def row_number(self, index: int) -> int:
        """Counts the blank lines that the reader passed over, so that the row is the spreadsheet's."""
        with self._text(newline="", errors="replace") as text:
            rows = enumerate(islice(_rows(text, self._separator), self._header_row, None), self._header_row + 1)
            numbers = (number for number, row in rows if len(row) >= self._width)
            recounted = min(index, _RECOUNTED_ROWS)
            return next(islice(numbers, recounted, None), self._header_row + recounted + 1) + index - recounted


def _rows(lines: Sequence[str] | io.TextIOWrapper, separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _last_lines(lines: Sequence[str], separator: str) -> list[str]:
    """The line on which each of the first rows ends. Line breaks inside quotes do not end a row."""
    rows = _rows(lines, separator)
    return [lines[rows.line_num - 1] for _ in islice(rows, 2000)]


def _is_filler(line: str) -> bool:
    """A line that does not fit the header and holds no data: blank, a comment, or a DOS end-of-file mark."""
    return re.fullmatch(r"""[\s,;|"\x1a]*|\s*(#|```)[^\n]*\s*""", line) is not None
