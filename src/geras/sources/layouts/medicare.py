"""Medicare claims: DE-SynPUF, and the Research Identifiable Files under their long or short names."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from geras.errors import GerasError
from geras.records.sql import all_of, first_that_holds, is_in, literal, quoted
from geras.records.systems import US_CHANGE_OVER
from geras.sources.assembly import Assembly
from geras.sources.cleaning import Cleaning, Outcome
from geras.sources.files.file import File, column_key
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping, Slot

_NAMES = {
    "person_id": "desynpuf_id|bene_id",
    "birth_date": "bene_birth_dt|bene_dob",
    "death_date": "bene_death_dt|death_dt",
    "sex": "bene_sex_ident_cd|sex_ident_cd|sex",
    "race": "bene_race_cd|race",
    "year": "bene_enrollmt_ref_yr|rfrnc_yr",
    "months_a": "bene_hi_cvrage_tot_mons|a_mo_cnt",
    "months_b": "bene_smi_cvrage_tot_mons|b_mo_cnt",
    "months_managed": "bene_hmo_cvrage_tot_mons|hmo_mo_cnt|hmo_mo",
    "claim": "clm_id",
    "claim_type": "nch_clm_type_cd|clm_type",
    "final_action": "final_action",
    "through": "clm_thru_dt|thru_dt",
    "discharged": "nch_bene_dschrg_dt|dschrgdt",
    "admitted": "clm_admsn_dt|admsn_dt",
    "specialty": "prvdr_spclty|hcfaspcl",
    "filled": "srvc_dt",
    "ndc": "prod_srvc_id|prdsrvid",
}
_ENTITLED = re.compile(r"(?:(?:bene_)?mdcr_entlmt_buyin_(?:ind_)?|buyin)(\d\d?)(?:_ind)?")
_MANAGED = re.compile(r"(?:(?:bene_)?hmo_(?:ind_)?|hmoind)(\d\d?)(?:_ind)?")
_CLAIM_DIAGNOSIS = re.compile(r"icd9?_dgns_cd_?(\d+)")
_DIAGNOSIS = re.compile(r"(?:(?:line_)?icd9?|admtng_icd9|admtg|prncpal|fst)_dgns_(?:e_)?cd_?(\d*)")
_PROCEDURE = re.compile(r"icd9?_prcdr_cd_?(\d+)")
_HCPCS = re.compile(r"hcpcs_cd_?(\d*)")
_EXPECTED = re.compile(
    "|".join([*_NAMES.values(), r"\w+_(dgns|prcdr)_(e_)?vrsn_cd\d*"])
    + "".join(f"|{p.pattern}" for p in (_ENTITLED, _MANAGED, _DIAGNOSIS, _PROCEDURE, _HCPCS))
)
_SETTING_BY_CLAIM_TYPE = {
    "10": "home",
    "20": "nursing",
    "30": "nursing",
    "40": "outpatient",
    "50": "hospice",
    **dict.fromkeys(("60", "61", "62", "63", "64"), "inpatient"),
    **dict.fromkeys(("71", "72"), "outpatient"),
    **dict.fromkeys(("81", "82"), "equipment"),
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
_VALUES = {
    "sex": {"0": "", "1": "male", "2": "female"},
    "race": {
        "0": "",
        "1": "white",
        "2": "black",
        "3": "other",
        "4": "asian",
        "5": "hispanic",
        "6": "native_american",
    },
    "setting": _SETTING_BY_CLAIM_TYPE,
    "code": {"other": "", "xx000": ""},  # What CMS writes for a withheld or absent diagnosis.
}


def is_expected(column: str) -> bool:
    return bool(_EXPECTED.fullmatch(column))


def recognises(files: Sequence[File]) -> bool:
    return any(map(_role, files))


def read(files: Sequence[File], assembly: Assembly) -> list[File]:
    records, reader = assembly.records, assembly.reader
    roles = {file: role for file in files if (role := _role(file))}
    records.layout = f"Medicare {'DE-SynPUF' if any(f.has('desynpuf_id') for f in roles) else 'RIF'}"
    records.cover_means = "Parts A and B without managed care"
    by_setting: dict[str | None, list[File]] = {}
    for file in (file for file in roles if roles[file] == "claims"):
        by_setting.setdefault(_setting_of(file), []).append(file)
    for setting, parts in by_setting.items():
        for table in reader.tables(parts, is_expected):
            _read_claims(table, setting, assembly)
    if assembly.reads_everything:
        for table in reader.tables((file for file in roles if roles[file] == "drugs"), is_expected):
            names = _names(table.types)
            mapping = Mapping(
                {"person_id": names["person_id"], "date": names["filled"]},
                {"system": "ndc", "setting": "outpatient"},
                codes=(Slot(names["ndc"]),),
                leave_out=_not_final(table, names),
                marks_last_day=False,
            )
            assembly.add("events", table, mapping)
    for file in (file for file in roles if roles[file] == "beneficiaries"):
        _read_beneficiaries(file, reader.table([file], is_expected), assembly)
    return list(roles)


def _names(columns: Collection[str]) -> dict[str, str]:
    """The source's name for each column that this layout knows."""
    return {
        ours: name for ours, names in _NAMES.items() for name in reversed(names.split("|")) if name in columns
    }


def _role(file: File) -> str | None:
    names = _names(file.headers)
    if "person_id" not in names:
        return None
    if any(
        pattern.fullmatch(column) for column in file.headers for pattern in (_DIAGNOSIS, _PROCEDURE, _HCPCS)
    ):
        return "claims"
    if {"filled", "ndc"} <= names.keys():
        return "drugs"
    return "beneficiaries" if "months_a" in names or _by_month(file.headers, _ENTITLED) else None


def _setting_of(file: File) -> str | None:
    """The setting of all of a file's claims, or None where each claim states its own type."""
    if "claim_type" in _names(file.headers):
        return None
    for part in reversed(PurePosixPath(file.name).parts):
        found = {
            s for word, s in _SETTING_BY_FILE_NAME.items() if re.search(f"(?<![a-z]){word}", column_key(part))
        }
        if len(found) == 1:
            return found.pop()
    if file.has("desynpuf_id"):
        return "inpatient" if file.has("clm_admsn_dt") else "outpatient"
    raise GerasError(
        f"{file.name}: nothing says what kind of claims these are.\nKeep the column NCH_CLM_TYPE_CD, or put "
        "inpatient, outpatient, carrier, snf, hha, hospice or dme in the file's name."
    )


def _not_final(table: Table, names: dict[str, str]) -> dict[str, str]:
    if "final_action" not in names:
        return {}
    return {"a claim that a later one replaced": f"upper({table.filled('final_action')}) = 'N'"}


def _read_claims(table: Table, setting: str | None, assembly: Assembly) -> None:
    names = _names(table.types)
    if "through" not in names:
        raise GerasError(f'{table.name} has no column "CLM_THRU_DT", which dates each claim. Export it too.')
    table = _dated(table, names, setting)
    ours = {"person_id": "person_id", "date": "through", "setting": "claim_type", "stay_id": "claim"}
    ours |= {"admitted": "admitted", "specialty": "specialty"}
    columns = {field: names[name] for field, name in ours.items() if name in names}
    table = assembly.without(table, _not_final(table, names))
    for kind, pattern, system in (
        ("diagnosis", _DIAGNOSIS, None),
        ("procedure", _PROCEDURE, None),
        ("procedure", _HCPCS, "hcpcs"),
    ):
        if slots := _slots(table, pattern):
            if "desynpuf_id" in table.types and not system:
                system = "icd9cm" if kind == "diagnosis" else "icd9proc"
            mapping = Mapping(
                columns,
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
        numbered = _CLAIM_DIAGNOSIS.fullmatch(column) or _PROCEDURE.fullmatch(column)
        position = int(numbered[1]) if numbered else 1 if column == "prncpal_dgns_cd" else None
        slots.append(Slot(column, flag if flag != column and flag in table.types else None, position))
    return tuple(sorted(slots, key=lambda slot: slot.position or len(slots) + 1))


def _dated(table: Table, names: dict[str, str], setting: str | None) -> Table:
    """Date a stay at discharge and any other claim at its end. A segment with no date takes its claim's."""
    day = table.filled(through := names["through"])
    if "discharged" in names:
        inpatient_types = [code for code, meaning in _SETTING_BY_CLAIM_TYPE.items() if meaning == "inpatient"]
        is_stay = is_in(table.filled(names["claim_type"]), inpatient_types) if setting is None else "FALSE"
        discharged = first_that_holds(
            [("TRUE" if setting == "inpatient" else is_stay, table.filled(names["discharged"]))]
        )
        day = f"coalesce({discharged}, {day})"
    table = table.derive({through: day})
    if "claim" not in names:
        return table
    claim = f"{quoted(names['person_id'])}, {quoted(names['claim'])}"
    siblings = table.engine.table(
        f"SELECT {claim}, max_by({through}, _at) AS claim_day FROM {table.relation} "
        f"SEMI JOIN (SELECT {claim} FROM {table.relation} WHERE {through} IS NULL) USING ({claim}) GROUP BY {claim}"
    )
    if not table.engine.count(siblings):
        return table
    return table.derive({through: f"coalesce({through}, claim_day)"}, f"LEFT JOIN {siblings} USING ({claim})")


def _read_beneficiaries(file: File, table: Table, assembly: Assembly) -> None:
    names = _names(table.types)
    year = _year(file, table, names, assembly)
    columns = {f: names[f] for f in ("person_id", "birth_date", "death_date", "sex", "race") if f in names}
    people = Mapping(
        columns, values=_VALUES, recency=f"CAST({year} AS VARCHAR)", date_format=assembly.date_format
    )
    assembly.add("people", table, people)

    entitled, managed = _by_month(table.types, _ENTITLED), _by_month(table.types, _MANAGED)
    person = quoted(names["person_id"])
    if len(entitled) == len(managed) == 12:
        # 3 and C are Parts A and B. 4 is fee-for-service in a demonstration, and anything else but 0 is a plan.
        flags = [
            f"CASE WHEN upper({table.filled(entitled[month])}) IN ('3', 'C') "
            f"AND coalesce({table.filled(managed[month])}, '0') IN ('0', '4') THEN '1' ELSE '0' END"
            for month in range(1, 13)
        ]
        rows = f"(SELECT {person}, _at, {year} AS year, concat({', '.join(flags)}) AS months FROM {table.relation})"
        run_starts = "list_filter(range(1, 13), lambda m: substr('0' || months, m, 2) = '01')"
        spans = f"""
            SELECT {person}, _at, make_date(year, first, 1) AS start,
                last_day(make_date(year, first + strpos(substr(months, first) || '0', '0') - 2, 1)) AS "end"
            FROM (SELECT *, unnest({run_starts}) AS first FROM {rows})"""
    elif {"months_a", "months_b", "months_managed"} <= names.keys():
        spans = _spans_from_counts(Cleaning(assembly.reader, table, people), names, year)
    else:
        raise GerasError(
            f"{file.name} does not say who had Parts A and B without managed care.\nKeep the twelve monthly "
            "entitlement and HMO columns, or else the counts of months of Part A, Part B and HMO."
        )
    assembly.add(
        "coverage",
        table.over(spans),
        Mapping({"person_id": names["person_id"], "start": "start", "end": "end"}),
    )


def _spans_from_counts(cleaning: Cleaning, names: dict[str, str], year: str) -> str:
    """Counts do not say which months they are, so a part year is cover only when a death explains it."""
    a, b, managed = (
        f"TRY_CAST({cleaning.table.filled(names[count])} AS DOUBLE)"
        for count in ("months_a", "months_b", "months_managed")
    )
    death = (
        cleaning.days("death_date", Outcome.UNKNOWN).sql if "death_date" in names else "CAST(NULL AS DATE)"
    )
    end = f"CASE WHEN year({death}) = {year} THEN {death} ELSE make_date({year}, 12, 31) END"
    person = names["person_id"]
    return cleaning.select(
        {person: quoted(person), "_at": "_at", "start": f"make_date({year}, 1, 1)", "end": end},
        all_of([f"{a} >= month({end})", f"{b} >= month({end})", f"{managed} = 0"]),
    )


def _year(file: File, table: Table, names: dict[str, str], assembly: Assembly) -> str:
    """The SQL of each row's year. DE-SynPUF has it only in the file's name."""
    named = {int(year) for year in re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", PurePosixPath(file.name).name)}
    if "year" not in names:
        if len(named) != 1:
            raise GerasError(
                f"{file.name}: nothing says which year this is. Put the one year in the file's name."
            )
        return literal(named.pop())
    cleaning = Cleaning(assembly.reader, table, Mapping({"year": names["year"]}))
    year = f"TRY_CAST(TRY_CAST({table.filled(names['year'])} AS DOUBLE) AS INTEGER)"
    if cleaning.any_row(
        no_year := f"NOT coalesce({year} BETWEEN 1966 AND 2200, {table.filled(names['person_id'])} IS NULL)"
    ):
        cleaning.stop(no_year, names["year"], "not a year", "Write the year of each row with four digits.")
    if len(named) == 1 and cleaning.any_row(f"{year} <> {min(named)}"):
        assembly.records.remarks.append(
            f"{file.name} has rows for a year other than the one in its name. Cover follows the column "
            f"{file.headers[names['year']]}."
        )
    return year


def _by_month(columns: Collection[str], pattern: re.Pattern[str]) -> dict[int, str]:
    return {int(found[1]): found[0] for found in map(pattern.fullmatch, columns) if found}
