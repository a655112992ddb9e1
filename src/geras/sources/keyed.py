"""The small tables that a user gives beside the data: index dates, labels, covariates, marks and codes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geras.errors import GerasError, did_you_mean
from geras.records.engine import Engine
from geras.records.sql import is_in, quoted
from geras.records.tables import Records
from geras.sources import mapping, spellings
from geras.sources.cleaning import Cleaning, Fault, Outcome
from geras.sources.files.file import File, Hints
from geras.sources.files.reader import Reader
from geras.sources.files.table import trimmed
from geras.sources.values import read_coded, read_days, read_identifier, read_number, read_required_days

Column = Callable[[Cleaning, str], str]  # The SQL of a column, given its name.
WRITTEN = "_written_"  # Where other columns are kept as given, each column is also here as it was written.
_OTHER_NAMES = {
    "person_id": ("bene_id", "desynpuf_id", "subject_id"),
    "date": ("index_date",),
    "sex": ("gender",),
    "gait_speed": ("gait_speed_m_s", "gait_speed_ms", "gait_speed_mps"),
    "frailty": ("mark", "label", "frail"),
    "category": ("ccs", "name", "condition"),
}


@dataclass(frozen=True)
class Keyed:
    """`relation` has those of the columns asked for that were there."""

    name: str
    relation: str
    columns: list[str]
    paths: list[Path]


def read_keyed(
    given: Any,
    role: str,
    records: Records,
    columns: Mapping[str, Column],
    required: Collection[str] = (),
    *,
    others: Column | None = None,
    date_format: str | None = None,
    may_be_empty: bool = False,
) -> Keyed:
    """A table with `person_id`, written as the records have it. Rows that repeat another count once."""
    columns = {"person_id": person(records.id_type), **columns}
    table = read_table(
        given, role, records.engine, columns, ["person_id", *required], others, date_format, may_be_empty=may_be_empty
    )
    records.paths += table.paths
    distinct = records.engine.view(f"SELECT DISTINCT * FROM {table.relation}")
    return Keyed(table.name, distinct, table.columns, table.paths)


def read_table(
    given: Any,
    role: str,
    engine: Engine,
    columns: Mapping[str, Column],
    required: Sequence[str],
    others: Column | None = None,
    date_format: str | None = None,
    *,
    of_answers: bool = False,
    may_be_empty: bool = False,
) -> Keyed:
    """These tables say what the user expects, so a single unusable row is an error. `others` reads all the rest.

    In a table `of_answers`, "none" is an answer, and a data frame's empty row is someone who gave none.
    """
    reader = Reader(local := engine.local)
    known = {name for column in columns for name in (column, *_OTHER_NAMES.get(column, ()))}
    files = reader.open_given(given, role, Hints(known.__contains__))
    names = _names(files, columns, required, role)
    if others:
        ours = {theirs: name for name, theirs in names.items()}
        names = dict.fromkeys(required[:1], "") | {
            ours.get(key, key): key for key, header in files[0].headers.items() if header.strip()
        }
    if not names:
        raise GerasError(f"{files[0].name} has none of the columns of a table of {role}: {', '.join(columns)}.")
    table = reader.table(files, set(names.values()).__contains__)
    cleaning = Cleaning(reader, table, mapping.Mapping(names, date_format=date_format))
    read = {name: columns.get(name, others or text)(cleaning, name) for name in names}
    outcome, _ = cleaning.account(tolerated=0)
    cells = (f"nullif({trimmed(table.text(c))}, '')" if of_answers else table.filled(c) for c in table.types)
    filled = "TRUE" if of_answers and not files[0].path else f"coalesce({', '.join(cells)}) IS NOT NULL"
    written = {f"{WRITTEN}{name}": as_given(cleaning, name) for name in names} if others is as_given else {}
    relation = local.table(cleaning.select(read | written, f"{outcome} IS NULL AND {filled}") + " ORDER BY _at")
    if not (may_be_empty or local.any(relation)):
        raise GerasError(f"{table.name} has no rows. Export it again.")
    return Keyed(table.name, engine.taken(relation), list(read), [file.path for file in files if file.path])


def _names(files: Sequence[File], columns: Collection[str], required: Sequence[str], role: str) -> dict[str, str]:
    """The table's own name for each of the columns that it has."""
    names = {c: name for c in columns for name in reversed((c, *_OTHER_NAMES.get(c, ()))) if files[0].has(name)}
    for file in files:
        for column in required:
            if not file.has(names.get(column, column)):
                raise GerasError(
                    f'{file.name} has no column "{column}".{did_you_mean(column, file.headers)}\n'
                    f"A table of {role} needs {' and '.join(required)}."
                )
    return names


def person(id_type: str) -> Column:
    def read(cleaning: Cleaning, name: str) -> str:
        identifier = read_identifier(cleaning)
        value = f"TRY_CAST({identifier} AS {id_type})"
        is_total = rf"regexp_full_match(CAST({identifier} AS VARCHAR), '(?i)(grand )?totals?:?')"
        cleaning.faults.append(Fault(is_total, None, "a row of totals", outcome=Outcome.SKIPPED))
        if id_type != "VARCHAR":
            whole = rf"regexp_full_match(CAST({identifier} AS VARCHAR), '-?\d+(\.0*)?') AND {value} IS NOT NULL"
            reason = "an identifier that is not a whole number, as those in the data are"
            _refuse(cleaning, name, f"NOT ({whole})", reason, "Write them as the data have them.")
        return value

    return read


def day(cleaning: Cleaning, name: str) -> str:
    return read_required_days(cleaning, name).sql


def day_if_any(cleaning: Cleaning, name: str) -> str:
    return read_days(cleaning, name, Outcome.SET_ASIDE).sql


def number(low: float = -(10**9), high: float = 10**9) -> Column:
    return lambda cleaning, name: read_number(cleaning, name, (low, high))


def count(cleaning: Cleaning, name: str) -> str:
    """In much of the world 1.200 is twelve hundred, and 1.000 a thousand."""
    has_fraction = rf"regexp_full_match({text(cleaning, name)}, '\d*[.,](\d{{3}}|\d*[1-9]\d*)')"
    _refuse(cleaning, name, has_fraction, "not a plain whole number", "Write it in digits alone, like 1200.")
    return number(0)(cleaning, name)


def text(cleaning: Cleaning, name: str) -> str:
    return cleaning.table.filled(cleaning.mapping.columns[name])


def as_given(cleaning: Cleaning, name: str) -> str:
    return quoted(cleaning.mapping.columns[name])


def word(cleaning: Cleaning, name: str) -> str:
    """Text whatever its case."""
    return rf"regexp_replace(lower({text(cleaning, name)}), '\.0+$', '')"


def coded(cleaning: Cleaning, name: str) -> str:
    """A sex or a code system, by its usual spellings."""
    return f"CAST({read_coded(cleaning, name).sql} AS VARCHAR)"


def yes_or_no(cleaning: Cleaning, name: str) -> str:
    value = text(cleaning, name)
    meant: dict[str | None, list[str]] = {"yes": [], "no": [], "": [], None: []}
    for written, _ in cleaning.distinct(cleaning.mapping.columns[name], value):
        meant[spellings.meaning("answer", written or "", {})].append(written)
    _refuse(cleaning, name, is_in(value, meant[None]), "neither yes nor no", "Write yes or no, or 1 or 0.")
    return f"CASE WHEN {is_in(value, meant['yes'])} THEN TRUE WHEN {is_in(value, meant['no'])} THEN FALSE END"


def number_or_word(cleaning: Cleaning, name: str) -> str:
    """Numbers if most of the column is, so that one slip of the hand does not turn it into categories."""
    value = text(cleaning, name)
    numbers, filled = cleaning.engine.rows(
        f"SELECT count_if(regexp_full_match({value}, '[-+]?[0-9.,]+([eE][-+]?[0-9]+)?')), count({value}) "
        f"FROM {cleaning.table.relation}"
    )[0]
    return (number() if (numbers or 0) > 0.9 * filled else word)(cleaning, name)


def _refuse(cleaning: Cleaning, name: str, rows: str, reason: str, remedy: str) -> None:
    cleaning.faults.append(Fault(rows, cleaning.mapping.columns[name], reason, remedy))
