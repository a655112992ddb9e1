"""Medicare's claims of every type, and its drug events."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from geras.errors import GerasError
from geras.records.sql import first_that_holds, is_in, quoted
from geras.records.systems import BY_VERSION, US_CHANGE_OVER
from geras.sources.assembly import Assembly
from geras.sources.files.file import File, column_key
from geras.sources.files.table import Table
from geras.sources.layouts.medicare.columns import DIAGNOSIS, HCPCS, PROCEDURE, is_expected, names_in
from geras.sources.mapping import Mapping, Slot

_INPATIENT_TYPES = ("60", "61", "62", "63", "64")
_VALUES = {
    "setting": {
        "10": "home",
        **dict.fromkeys(("20", "30"), "nursing"),
        **dict.fromkeys(("40", "71", "72"), "outpatient"),
        "50": "hospice",
        **dict.fromkeys(_INPATIENT_TYPES, "inpatient"),
        **dict.fromkeys(("81", "82"), "equipment"),
    },
    "code": {"other": "", "xx000": ""},  # What CMS writes for a withheld or absent diagnosis.
}
_SETTING_BY_FILE_NAME = {
    "inpatient": "inpatient",
    "outpatient": "outpatient",
    "b?carrier": "outpatient",
    "snf": "nursing",
    "hha": "home",
    "hospice": "hospice",
    "dme": "equipment",
}


def read_claims(files: Sequence[File], assembly: Assembly) -> None:
    by_setting: dict[str | None, list[File]] = defaultdict(list)
    for file in files:
        by_setting[_setting_of(file)].append(file)
    for setting, parts in by_setting.items():
        for table in assembly.reader.tables(parts, is_expected):
            _read_table(table, setting, assembly)


def read_drug_events(files: Sequence[File], assembly: Assembly) -> None:
    for table in assembly.reader.tables(files, is_expected):
        names = names_in(table.types)
        mapping = Mapping(
            {"person_id": names["person_id"], "date": names["filled"]},
            {"system": "ndc", "setting": "outpatient"},
            codes=(Slot(names["ndc"]),),
            marks_last_day=False,
        )
        assembly.add("events", _final(table, assembly), mapping)


def _setting_of(file: File) -> str | None:
    """The setting of all of a file's claims, or None where each claim states its own type."""
    if "setting" in names_in(file.headers):
        return None
    for part in map(column_key, reversed(PurePosixPath(file.name).parts)):
        found = {setting for word, setting in _SETTING_BY_FILE_NAME.items() if re.search(f"(?<![a-z]){word}", part)}
        if len(found) == 1:
            return found.pop()
    if file.has("desynpuf_id"):
        return "inpatient" if file.has("clm_admsn_dt") else "outpatient"
    raise GerasError(
        f"{file.name}: nothing says what kind of claims these are.\nKeep the column NCH_CLM_TYPE_CD, or put "
        "inpatient, outpatient, carrier, snf, hha, hospice or dme in the file's name."
    )


def _final(table: Table, assembly: Assembly) -> Table:
    if "final_action" not in table.types:
        return table
    return assembly.without(table, {"a claim that a later one replaced": f"{table.text('final_action')} = 'N'"})


def _read_table(table: Table, setting: str | None, assembly: Assembly) -> None:
    names = names_in(table.types)
    if "date" not in names:
        raise GerasError(f'{table.name} has no column "CLM_THRU_DT", which dates each claim. Export it too.')
    table = _dated(_final(table, assembly), names, setting)
    fields = ("person_id", "date", "setting", "stay_id", "admitted", "specialty")
    for kind, pattern in (("diagnosis", DIAGNOSIS), ("procedure", PROCEDURE), ("procedure", HCPCS)):
        system = "hcpcs" if pattern is HCPCS else BY_VERSION[kind][9] if "desynpuf_id" in table.types else None
        if slots := _slots(table, pattern):
            mapping = Mapping(
                {field: names[field] for field in fields if field in names},
                {field: value for field, value in (("system", system), ("setting", setting)) if value},
                _VALUES,
                codes=slots,
                kind=kind,
                change_over=US_CHANGE_OVER,
                codes_optional=kind == "procedure",
                undated_reason="a claim with no date in any of its segments",
            )
            assembly.add("events", table, mapping)


def _slots(table: Table, pattern: re.Pattern[str]) -> tuple[Slot, ...]:
    slots = []
    for column in filter(pattern.fullmatch, table.types):
        flag = re.sub(r"_cd(\d*)$", r"_vrsn_cd\1", column)
        numbered = re.fullmatch(r"icd9?_(?:dgns|prcdr)_cd_?(\d+)", column)
        position = int(numbered[1]) if numbered else 1 if column == "prncpal_dgns_cd" else None
        slots.append(Slot(column, flag if flag != column and flag in table.types else None, position))
    return tuple(sorted(slots, key=lambda slot: slot.position or len(slots) + 1))


def _dated(table: Table, names: dict[str, str], setting: str | None) -> Table:
    """Date a stay at discharge and any other claim at its end. A segment with no date takes its claim's."""
    day = table.filled(through := names["date"])
    if "discharged" in names and setting in (None, "inpatient"):
        is_stay = "TRUE" if setting else is_in(table.filled(names["setting"]), _INPATIENT_TYPES)
        day = f"coalesce({first_that_holds([(is_stay, table.filled(names['discharged']))])}, {day})"
    table = table.derive({through: day})
    if "stay_id" not in names:
        return table
    claim = f"{quoted(names['person_id'])}, {quoted(names['stay_id'])}"
    undated = table.engine.table(f"SELECT {claim} FROM {table.relation} WHERE {through} IS NULL")
    if not table.engine.count(undated):
        return table
    siblings = table.engine.table(
        f"SELECT {claim}, max_by({through}, _at) AS claim_day FROM {table.relation} "
        f"SEMI JOIN {undated} USING ({claim}) GROUP BY {claim}"
    )
    return table.derive({through: f"coalesce({through}, claim_day)"}, f"LEFT JOIN {siblings} USING ({claim})")
