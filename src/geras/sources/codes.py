"""The system and code of each event, however the source states them."""

from collections import defaultdict
from dataclasses import dataclass, replace

from geras.records import catalogue
from geras.records.sql import any_of, first_that_holds, literal, quoted, select_list
from geras.records.systems import BY_VERSION, DIAGNOSES, SHAPES, TITLES, has_shape, normal_code
from geras.sources.cleaning import FOLDED_CODE, Cleaning, Fault, Outcome
from geras.sources.files.table import BLANKS, Table
from geras.sources.mapping import Mapping, Slot
from geras.sources.values import read_coded

_ZEROS_MATTER = ("", "icd9cm", "icd9proc", "icd10pcs", "ndc")
_BLANK, _MALFORMED, _NO_SYSTEM, _AMBIGUOUS = range(4)
_Pair = tuple[str, str]  # A system and a code.


@dataclass(frozen=True)
class Codes:
    system: str
    code: str
    met: dict[str, set[str]]


def fold(table: Table, mapping: Mapping) -> tuple[Table, Mapping]:
    """A wide table as a long one, with a row for each filled slot."""
    first, *others = mapping.codes
    if not others:
        if mapping.codes_optional:
            table = table.where(f"{table.filled(first.column)} IS NOT NULL")
        version = {"version": first.version} if first.version else {}
        return table, replace(mapping, columns=mapping.columns | {"code": first.column} | version)
    lists = {
        FOLDED_CODE: [table.text(slot.column) for slot in mapping.codes],
        "_slot": [str(place) for place in range(len(mapping.codes))],
    }
    columns = {"code": FOLDED_CODE}
    if "position" not in mapping.columns:
        lists["folded_position"] = [literal(slot.position) for slot in mapping.codes]
        columns["position"] = "folded_position"
    if len(versions := {slot.version for slot in mapping.codes}) > 1:
        lists["folded_version"] = [table.text(s.version) if s.version else "NULL" for s in mapping.codes]
        columns["version"] = "folded_version"
    elif version_column := versions.pop():
        columns["version"] = version_column
    kept = {*mapping.columns.values(), columns.get("version"), "_at", "_joined_at" if table.borrowed else None}
    selected = {name: quoted(name) for name in sorted(filter(None, kept))}
    selected |= {name: f"unnest([{', '.join(items)}])" for name, items in lists.items()}
    long = table.over(f"SELECT {select_list(selected)} FROM {table.relation}")
    # The first slot stays even when empty, so that a person with no codes at all keeps a row.
    long = long.where(
        f"({FOLDED_CODE} IS NOT NULL AND {long.filled(FOLDED_CODE)} IS NOT NULL)"
        + ("" if mapping.codes_optional else " OR _slot = 0")
    )
    return long.stored(), replace(mapping, columns=mapping.columns | columns)


def stored_as_numbers(table: Table, slots: tuple[Slot, ...]) -> str | None:
    """The first column of codes that holds numbers rather than text."""
    for slot in slots:
        if slot.column in table.held_numbers:
            return slot.column
        is_numeric = table.is_float(slot.column) or table.is_whole(slot.column)
        if is_numeric and table.engine.any(f"{table.relation} WHERE {table.text(slot.column)} IS NOT NULL"):
            return slot.column
    return None


def clean_codes(cleaning: Cleaning, day: str | None, numeric_column: str | None) -> Codes:
    column = cleaning.mapping.columns["code"]
    text = cleaning.table.text(column)
    stated, only_system = _stated_system(cleaning, day)
    if only_system is None:
        pairs = [(system, code) for system, code, _ in cleaning.distinct(column, stated, text, rows=cleaning.rows)]
    else:
        pairs = [(only_system, code) for code, _ in cleaning.distinct(column, text)]
    if numeric_column and any(s in _ZEROS_MATTER and code and code[0].isdigit() for s, code in pairs):
        cleaning.stop_for_column(
            numeric_column,
            "the codes are stored as numbers, so 042 cannot be told from 0042, or 290.10 from 290.1",
            "Export the column again as text, or read it as text.",
        )

    met: dict[str, set[str]] = defaultdict(set)
    readings: dict[_Pair, _Pair | int] = {}
    own_values = cleaning.mapping.values.get("code", {})
    for system, written in pairs:
        if written and system in SHAPES and not own_values and SHAPES[system].fullmatch(written):
            met[system].add(written)
            continue
        meant = own_values.get((written or "").strip().casefold(), written or "")
        reading = readings[system, written or ""] = _read(system, meant, cleaning.mapping.kind)
        if not isinstance(reading, int):
            met[reading[0]].add(reading[1])
    # Dropping the dot in SQL is quicker than looking a code up, so that is left for the codes it would get wrong.
    changed, as_written = (
        {pair: reading for pair, reading in readings.items() if reading != (pair[0], pair[1].replace(dot, ""))}
        for dot in (".", "")
    )
    usual = f"replace({text}, '.', '')"
    if len(as_written) <= len(changed):
        changed, usual = as_written, text
    if not changed:
        return Codes(stated, usual, dict(met))

    keys = {f"coalesce({text}, '')" if any(w is None for _, w in pairs) else text: [w for _, w in changed]}
    if only_system is None:
        keys[stated] = [system for system, _ in changed]
    system, code, fault = cleaning.look_up(
        keys,
        system=("VARCHAR", [None if isinstance(r, int) else r[0] for r in changed.values()]),
        code=("VARCHAR", [None if isinstance(r, int) else r[1] for r in changed.values()]),
        fault=("INTEGER", [r if isinstance(r, int) else None for r in changed.values()]),
    )
    _add_faults(cleaning, fault, changed)
    system = literal(*met) if len(met) == 1 else f"coalesce({system}, {stated})"
    return Codes(system, f"CASE WHEN {fault} IS NULL THEN coalesce({code}, {usual}) END", dict(met))


def _stated_system(cleaning: Cleaning, day: str | None) -> tuple[str, str | None]:
    """The SQL of each row's system, empty where nothing states it; and its value, if all rows share one."""
    by_version = BY_VERSION[cleaning.mapping.kind]
    named = read_coded(cleaning, "system", Outcome.SET_ASIDE)
    sources = [named.sql] if any(named.met) else []
    possible = set(named.met)
    if None in possible:
        flag = read_coded(cleaning, "version", Outcome.SET_ASIDE)
        possible = (possible - {None}) | {by_version[int(v)] if v else None for v in flag.met}
        if any(flag.met):
            sources.append(first_that_holds((f"{flag.sql} = '{v}'", literal(s)) for v, s in by_version.items()))
    if None in possible and day and (change_over := cleaning.mapping.change_over):
        possible |= set(by_version.values())
        eras = ((f"{day} {side} {literal(change_over)}", literal(by_version[v])) for side, v in (("<", 9), (">=", 10)))
        sources.append(first_that_holds(eras))
    if len(possible) <= 1:
        only = next(iter(possible), None) or ""
        return literal(only), only
    return (f"coalesce({', '.join(sources)}, '')" if None in possible or len(sources) > 1 else sources[0]), None


def _read(system: str, written: str, kind: str) -> _Pair | int:
    """A code's system and normal form, or its fault."""
    if written.strip().lower() in BLANKS or not normal_code("icd10", written):
        return _BLANK
    if not system:
        systems = catalogue.possible_systems(written, kind)
        if len(systems) != 1:
            return _AMBIGUOUS if systems else _NO_SYSTEM
        system = systems[0]
    code = normal_code(system, written)
    # Only a diagnosis is set aside: DE-SynPUF, for one, fills its spare procedure columns with diagnoses.
    return _MALFORMED if system in DIAGNOSES and not has_shape(system, code) else (system, code)


def _add_faults(cleaning: Cleaning, fault: str, changed: dict[_Pair, _Pair | int]) -> None:
    column = cleaning.mapping.columns["code"]
    state_it = "State the system: add a `system` column, or give system, version or change_over in a source.toml."
    if _AMBIGUOUS in changed.values():
        # A row that is set aside anyway, such as for a misspelt system, raises no question.
        other_fault = any_of(f.condition for f in cleaning.faults)
        where = f"{fault} = {_AMBIGUOUS} AND NOT coalesce({other_fault}, FALSE)"
        text = cleaning.table.text(column)
        if code := cleaning.engine.value(f"SELECT min_by({text}, _at) FROM {cleaning.rows} WHERE {where}"):
            problem = f"{code.strip()} is a code in both ICD-9 and ICD-10, and nothing says which is meant"
            cleaning.stop(where, column, problem, state_it)
    one_each = "Give each cell one code."
    titles = " or ".join(sorted({TITLES[s] for (s, _), r in changed.items() if r == _MALFORMED}))
    faults = {
        _MALFORMED: (f"not an {titles} code", f"{one_each} Check the system that it states."),
        _NO_SYSTEM: (f"not an ICD {cleaning.mapping.kind} code, and of no stated system", f"{one_each} {state_it}"),
    }
    for number, (reason, remedy) in faults.items():
        if number in changed.values():
            cleaning.faults.append(Fault(f"{fault} = {number}", column, reason, remedy))
    if _BLANK in changed.values():
        outcome = Outcome.SKIPPED if cleaning.mapping.codes_optional else Outcome.EMPTY
        cleaning.faults.append(Fault(f"{fault} = {_BLANK}", column, "a blank code", outcome=outcome))
