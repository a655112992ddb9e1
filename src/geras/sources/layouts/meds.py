"""The Medical Event Data Standard: one long table of subject, time and code, in any number of shards."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from geras.records.sql import is_in, quoted
from geras.records.systems import BY_VERSION, CARE_CODES
from geras.records.windows import are_shifted
from geras.sources.assembly import Assembly
from geras.sources.cleaning import Cleaning
from geras.sources.files.file import File
from geras.sources.files.table import Table
from geras.sources.layouts.standards import (
    LOCAL_CODE,
    NO_DIAGNOSIS_CODE,
    VOCABULARIES,
    in_best_system,
)
from geras.sources.mapping import Mapping, Slot

_DATA = ("subject_id", "time", "code")
_VALUES = ("numeric_value", "value")  # The standard's name, and one that copies use.
_METADATA = ("code", "description", "parent_codes")
# The standard fixes the codes of birth and death. The others are the habits of its MIMIC-IV and OMOP conversions.
_FACTS = {
    "MEDS_BIRTH": "birth_date",
    "MEDS_DEATH": "death_date",
    "GENDER": "sex",
    "SEX": "sex",
    "RACE": "race",
    "ETHNICITY": "ethnicity",
    "HOSPITAL_ADMISSION": "admission",
    "HOSPITAL_DISCHARGE": "discharge",
}
_PEOPLE = ("birth_date", "death_date", "sex", "race", "ethnicity")
_RACES = {"1": "native_american", "2": "asian", "3": "black", "4": "pacific_islander", "5": "white", "*": ""}  # OMOP's.
_NOT_GIVEN = re.compile(r"(?i)not |hold dose|stop")
_Described = dict[str, tuple[str | None, Sequence[str]]]  # Each code's description and parents.
_AN_END = "the end of something, or a dose not given"


@dataclass(frozen=True)
class _Meaning:
    kind: str  # A system; one of `_FACTS`; or why the row is no event.
    word: str | None = None
    unit: str | None = None
    more: Sequence[str] = ()  # Other codes of the same system.


def is_expected(column: str) -> bool:
    return column in (*_DATA, _VALUES[0])


def recognises(files: Sequence[File]) -> bool:
    return any(file.has(*_DATA) for file in files)


def read(files: Sequence[File], assembly: Assembly) -> list[File]:
    assembly.records.layout = "MEDS"
    shards = [file for file in files if file.has(*_DATA)]
    metadata = [file for file in files if file not in shards and any(file.has("code", c) for c in _METADATA[1:])]
    if not assembly.wants("events"):
        return []
    described = _described(metadata, assembly)
    wanted = {*_DATA, *_VALUES * assembly.wants_drugs_and_tests}
    tables = [assembly.list_as("events", table) for table in assembly.reader.tables(shards, wanted.__contains__)]
    for table in tables:
        with assembly.engine.step(f"Finding the codes of {table.name}"):
            rows = _with_meanings(table, described, assembly)
            facts = rows.where(is_in("kind", _FACTS.values())).stored()
        _add_events(rows, facts, assembly)
        _add_people(rows, facts, assembly)
    assembly.records.dates_shifted = are_shifted(assembly.records.days)
    # The splits are part of every MEDS dataset, and no oversight.
    return shards + metadata + [file for file in files if file.has("subject_id", "split")]


def _described(metadata: Sequence[File], assembly: Assembly) -> _Described:
    found: _Described = {}
    for table in assembly.reader.tables(metadata, _METADATA.__contains__):
        columns = ", ".join(column if column in table.types else "NULL" for column in _METADATA)
        for code, description, parents in assembly.engine.rows(f"SELECT {columns} FROM {table.relation}"):
            found[code] = description, list(filter(None, parents)) if isinstance(parents, list) else []
    return found


def _meaning(code: str, description: str | None, parents: Sequence[str]) -> _Meaning:
    first, *rest = parts = code.strip().split("//" if "//" in code else "/")
    head = first.upper()
    if head in _FACTS:
        return _Meaning(_FACTS[head], rest[0] if rest else None)
    if head.endswith("_END") or any(part.upper() in ("END", "STOP") for part in rest):
        return _Meaning(_AN_END)
    if coding := _coding(parts):
        return _Meaning(*coding)
    if head == "MEDICATION" and rest:
        if rest[0] == "START":
            return _Meaning("drug", rest[-1])
        return _Meaning(_AN_END) if rest[1:] and _NOT_GIVEN.match(rest[1]) else _Meaning("drug", rest[0])
    unit = rest[1] if head == "LAB" and rest[1:] and rest[1] != "UNK" else None
    if codings := in_best_system(filter(None, (_coding(parent.split("/")) for parent in parents))):
        system, codes = codings[0][0], sorted((code for _, code in codings), key=len, reverse=True)
        # A heading above another of them says no more.
        nearest, *more = (code for n, code in enumerate(codes) if not any(c.startswith(code) for c in codes[:n]))
        if (head, system) != ("LAB", "snomed"):
            return _Meaning(system, nearest, unit, more)
    if head == "LAB" and rest:
        return _Meaning("lab", description or rest[0], unit)
    return _Meaning(NO_DIAGNOSIS_CODE) if head in ("DIAGNOSIS", "CONDITION") else _Meaning(LOCAL_CODE, code)


def _coding(parts: Sequence[str]) -> tuple[str, str] | None:
    """From ICD10CM/I50.9, DIAGNOSIS//ICD10CM//I509, or MIMIC's DIAGNOSIS//ICD//10//I509."""
    words = [re.sub("[-_ ]", "", part).lower() for part in parts]
    if found := re.fullmatch("(diagnosis|procedure)icd(9|10)", "".join(words[:-1])):
        return BY_VERSION[found[1]][int(found[2])], parts[-1]
    for word, code in zip(words[:2], parts[1:], strict=False):
        # MIMIC's conversion writes a description after HCPCS, in place of the code.
        if word in VOCABULARIES and re.fullmatch(r"[\w.-]*\d[\w.-]*", code.strip()):
            return VOCABULARIES[word], code
    return None


def _with_meanings(table: Table, described: _Described, assembly: Assembly) -> Table:
    cleaning, code = Cleaning(assembly.reader, table, Mapping({})), f"coalesce({table.text('code')}, '')"
    written = [value for value, _ in cleaning.distinct("code", code)]
    meanings = [_meaning(value, *described.get(value, (None, ()))) for value in written]
    answers = {name: ("VARCHAR", [getattr(m, name) for m in meanings]) for name in ("kind", "word", "unit")}
    most = max((len(m.more) for m in meanings if m.kind in CARE_CODES), default=0)
    answers |= {f"more_{n}": ("VARCHAR", [next(iter(m.more[n:]), None) for m in meanings]) for n in range(most)}
    kind, word, unit, *more = cleaning.look_up({code: written}, **answers)
    columns = {"subject_id": "subject_id", "time": quoted("time"), "kind": kind, "code": word, "unit": unit}
    columns |= {f"code_{n}": other for n, other in enumerate(more)}
    for value in [column for column in _VALUES if column in table.types][:1]:
        is_test = f"{is_in(kind, [LOCAL_CODE])} AND {quoted(value)} IS NOT NULL AND {quoted('time')} IS NOT NULL"
        columns |= {"kind": f"CASE WHEN {is_test} THEN 'lab' ELSE {kind} END", "numeric_value": quoted(value)}
    return table.over(cleaning.select(columns | {"_at": "_at"}))


def _add_events(rows: Table, facts: Table, assembly: Assembly) -> None:
    who_and_when = {"person_id": "subject_id", "date": "time"}
    assembly.set_aside(rows.where(is_in("kind", [NO_DIAGNOSIS_CODE])), who_and_when, NO_DIAGNOSIS_CODE)
    # MEDS has no visits. Its MIMIC conversion gives a stay's diagnoses the very time of its discharge.
    admitted = """max(CASE WHEN kind = 'admission' THEN "time" END) OVER (PARTITION BY subject_id ORDER BY "time")"""
    stays = f"""
        SELECT subject_id AS s_id, "time" AS s_left, max(admitted) AS admitted, 'inpatient' AS setting
        FROM (SELECT subject_id, "time", kind, {admitted} AS admitted FROM {facts.relation})
        WHERE kind = 'discharge' GROUP BY subject_id, "time" """
    coded = rows.over(
        f"""SELECT * FROM {rows.where(is_in("kind", CARE_CODES)).relation}
            LEFT JOIN ({stays}) ON s_id = subject_id AND s_left = "time" """
    )
    mapping = Mapping(
        who_and_when | {"system": "kind", "setting": "setting", "admitted": "admitted"},
        codes=tuple(Slot(column) for column in rows.types if column.startswith("code")),
        undated_reason="a code with no time",
    )
    with assembly.engine.step(f"Finding the codes of {rows.name}"):
        assembly.add("events", coded.stored(), mapping)
    if assembly.wants_drugs_and_tests:
        others = rows.where(f"NOT {is_in('kind', [*CARE_CODES, *_FACTS.values(), NO_DIAGNOSIS_CODE])}")
        others = others.derive({"skip": f"CASE WHEN {is_in('kind', [LOCAL_CODE, _AN_END])} THEN kind END"})
        columns = who_and_when | {"system": "kind", "unit": "unit"}
        columns |= {"value": "numeric_value"} if "numeric_value" in rows.types else {}
        others = assembly.without_marked(others.stored())
        assembly.add("events", others, replace(mapping, columns=columns, codes=(Slot("code"),), marks_last_day=False))


def _add_people(rows: Table, facts: Table, assembly: Assembly) -> None:
    everyone = rows.over(f"SELECT subject_id, min(_at) AS _at FROM {rows.relation} GROUP BY subject_id").stored()
    assembly.set_aside(everyone, {"person_id": "subject_id"})
    for field in filter(assembly.is_read, _PEOPLE):
        stated = facts.where(is_in("kind", [field]))
        if assembly.engine.any(stated.relation):
            columns = {"person_id": "subject_id", field: "time" if field.endswith("_date") else "code"}
            recency = None if field.endswith("_date") else stated.text("time")
            assembly.add("people", stated, Mapping(columns, values={"sex": {"*": ""}, "race": _RACES}, recency=recency))
