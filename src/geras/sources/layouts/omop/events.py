"""The codes in OMOP's domain tables, each with the setting and dates of its visit."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import date

from geras.errors import GerasError
from geras.records.sql import among, first_that_holds, is_in, literal, quoted, select_list
from geras.records.systems import CARE_CODES, CLAIM_CODES, US_CHANGE_OVER
from geras.records.windows import are_shifted
from geras.sources.cleaning import Cleaning
from geras.sources.files.table import Table
from geras.sources.layouts.omop.codes import Code, Written, codes_of, name_of
from geras.sources.layouts.omop.tables import CONDITIONS, DOMAINS, Cdm, filled, whole
from geras.sources.layouts.standards import LOCAL_CODE, NO_DIAGNOSIS_CODE
from geras.sources.mapping import Mapping, Slot

_INPATIENT = (9201, 262, 8717, 8971, 32037, 32760)
_SHORT_STAYS = (9203, 8870, 581385, 8883)  # Emergency, observation and day surgery.
_SETTINGS = {
    "inpatient": _INPATIENT,
    "outpatient": (*_SHORT_STAYS, 9202, 581477, 8940, 8756, 5084, 38004207, 5083, 722455, 32036, 32693, 581479),
    "nursing": (42898160, 8863, 8676, 8827),
    "home": (581476, 38004519),
    "hospice": (8546, 38004311),
}
_LONGEST_STAY_DAYS = 366  # A longer one has a placeholder for its end.
_SLICE_ROWS, _MOST_SLICES = 1_500_000, 64
_RESULTS = {"value": "value_as_number", "low": "range_low", "high": "range_high"}
_MARK_THE_LAST_DAY = ("condition", "procedure")
_REPEAT = "a source code repeated for another of its concepts"


@dataclass(frozen=True)
class _Domain:
    stem: str
    day: str
    table: Table
    cleaning: Cleaning  # Whose rows have what has been looked up.
    days: str
    key: tuple[str, str, str]  # The SQL of each part of `Written`.
    codes: dict[Written, Code | None]
    drug_names: list[str | None]


def read_events(cdm: Cdm) -> None:
    assembly = cdm.assembly
    visits, providers = _visits(cdm), _providers(cdm)
    since = None
    if needed := assembly.fetching.days("events", cdm.files[CONDITIONS], DOMAINS[CONDITIONS][1]):
        since = cdm.engine.value(f"SELECT min(v_start) FROM {visits} WHERE v_left >= {literal(needed[0])}")
    days: Counter[date] = Counter()
    domains = [_domain(cdm, name, table, days) for name in DOMAINS for table in _tables(cdm, name, since)]
    conditions = [code for domain in domains if domain.stem == "condition" for code in domain.codes.values()]
    if not conditions and not assembly.records.days:  # Which are those left behind in a database.
        raise GerasError("The OMOP table condition_occurrence is empty, so everyone would seem well. Export it again.")
    if conditions and not any(conditions):
        raise GerasError(
            f"{domains[0].table.name}: no condition has an ICD or SNOMED code that geras can find.\n"
            "Add the concept table, or export condition_source_value as text with the source's codes."
        )
    ranks = _ranks(domains)
    tables = [_coded(cdm, domain, ranks, visits, providers) for domain in domains]
    repeats = _repeats(cdm, tables) if ranks else None
    for domain, table in zip(domains, tables, strict=True):
        _add(cdm, domain, table, repeats, None if are_shifted(days) else US_CHANGE_OVER)


def _visits(cdm: Cdm) -> str:
    """Each visit's setting and first day; and `v_left`, its last, if its diagnoses are to be dated then."""
    columns = ("visit_occurrence_id", "visit_concept_id", "visit_start_date", "visit_end_date")
    selects = []
    for table in cdm.tables("visit_occurrence", "visits", {}, *columns):
        cleaning, (start, end) = cdm.with_days(table, *columns[2:])
        cdm.assembly.records.problems += cleaning.account()[1]
        number, concept = (whole(table, column) for column in columns[:2])
        if cleaning.any_row(odd := f"TRY_CAST({columns[0]} AS BIGINT) IS NULL AND {table.filled(columns[0])} <> ''"):
            cleaning.stop(odd, columns[0], "not a whole number", "Number the visits, as OMOP requires.")
        is_stay = f"{is_in(concept, _INPATIENT + _SHORT_STAYS)} AND {end.sql} <= {start.sql} + {_LONGEST_STAY_DAYS}"
        visit = {
            "v_id": number,
            "v_setting": first_that_holds((is_in(concept, ids), literal(name)) for name, ids in _SETTINGS.items()),
            "v_start": start.sql,
            "v_left": f"CASE WHEN {is_stay} THEN {end.sql} END",
        }
        selects.append(cleaning.select(visit, f"{number} <> 0"))
    if not selects:
        cdm.assembly.records.remarks.append("The data have no table visit_occurrence, so no code has a setting.")
        nothing = {"v_id": "BIGINT", "v_setting": "VARCHAR", "v_start": "DATE", "v_left": "DATE"}
        selects = [f"SELECT {select_list({name: f'CAST(NULL AS {kind})' for name, kind in nothing.items()})}"]
    return _look_up_table(cdm, "visit_occurrence", selects, "v_id")


def _providers(cdm: Cdm) -> str | None:
    selects = []
    columns = ("provider_id", "specialty_concept_id", "specialty_source_value")
    for table in cdm.tables("provider", "providers", {}, *columns) if cdm.assembly.is_read("specialty") else ():
        cleaning, _ = cdm.with_days(table)
        named = cdm.words_for(cleaning, columns[1], lambda concept: concept.name)
        provider = {"p_id": whole(table, columns[0]), "p_specialty": f"coalesce({named}, {filled(table, columns[2])})"}
        selects.append(cleaning.select(provider, f"{provider['p_id']} <> 0"))
    return _look_up_table(cdm, "provider", selects, "p_id") if selects else None


def _look_up_table(cdm: Cdm, name: str, selects: list[str], key: str) -> str:
    rows = cdm.engine.table(" UNION ALL ".join(selects))
    if cdm.engine.repeats(rows, key):
        raise GerasError(f"{cdm.files[name][0].name}: two rows have the same {name}_id. Keep one of each.")
    return rows


def _tables(cdm: Cdm, name: str, since: date | None) -> list[Table]:
    stem, day = DOMAINS[name]
    assembly = cdm.assembly
    ours = {"person_id": "person_id", "date": day, "specialty": "provider_id"} | _RESULTS
    others = [
        "visit_occurrence_id",
        *(f"{stem}_{part}" for part in ("source_concept_id", "source_value", "concept_id")),
    ]
    others += ["unit_concept_id", "unit_source_value"] * assembly.is_read("unit")
    is_wanted = cdm.wanted(ours, *others)
    found = assembly.dated_tables(
        "events", cdm.files[name], is_wanted, {"date": day}, since, stem in _MARK_THE_LAST_DAY
    )
    return [assembly.list_as("events", table) for table in found]


def _domain(cdm: Cdm, name: str, table: Table, all_days: Counter[date]) -> _Domain:
    stem, day = DOMAINS[name]
    value = f"{stem}_source_value"
    source_concept, concept = (whole(table, f"{stem}_{part}") for part in ("source_concept_id", "concept_id"))
    key = (source_concept, f"coalesce({table.text(value)}, '')", concept)
    with cdm.engine.step(f"Finding the codes of {table.name}"):
        cleaning, (days,) = cdm.with_days(table, day)
        all_days.update(days.rows)
        rows = [Written(*row[:3]) for row in cleaning.distinct(value, *key)]
        concepts = cdm.concepts(number for row in rows for number in (row.source_concept, row.concept))
        codes = codes_of(stem, rows, concepts, table.types[value] == "VARCHAR" and value not in table.held_numbers)
    names = [name_of(row, concepts) if stem == "drug" else None for row in rows]
    return _Domain(stem, day, table, cleaning, days.sql, key, codes, names)


def _ranks(domains: list[_Domain]) -> dict[tuple[str, int, Code | None], int]:
    """OMOP gives a code a row for each of its concepts, often in different tables. These number such concepts."""
    homes: dict[Code, set[tuple[int, str, int]]] = defaultdict(set)
    stems = [stem for stem, _ in DOMAINS.values()]
    for domain in domains:
        for row, code in domain.codes.items():
            if code:
                homes[code].add((stems.index(domain.stem), domain.stem, row.concept))
    return {
        (stem, concept, code): rank
        for code, found in homes.items()
        if len(found) > 1
        for rank, (_, stem, concept) in enumerate(sorted(found))
    }


def _coded(
    cdm: Cdm, domain: _Domain, ranks: dict[tuple[str, int, Code | None], int], visits: str, providers: str | None
) -> Table:
    """The rows with their codes and visits. Columns keep the source's names, so that an error can point at one."""
    table, cleaning, codes = domain.table, domain.cleaning, domain.codes
    keys = {sql: [row[place] for row in codes] for place, sql in enumerate(domain.key)}
    system, code, rank, name = cleaning.look_up(
        keys,
        system=("VARCHAR", [found and found.system for found in codes.values()]),
        code=("VARCHAR", [found and found.code for found in codes.values()]),
        rank=("INTEGER", [ranks.get((domain.stem, row.concept, found)) for row, found in codes.items()]),
        name=("VARCHAR", domain.drug_names),
    )
    is_billed = "TRUE" if domain.stem == "condition" else is_in(system, ["", *CLAIM_CODES])
    on_stay = f"{is_billed} AND {domain.days} BETWEEN v_start AND v_left"
    is_typed = table.types[domain.day].startswith(("DATE", "TIMESTAMP"))
    left, written = ("v_left", domain.days) if is_typed else ("CAST(v_left AS VARCHAR)", table.text(domain.day))
    columns = {
        "person_id": "person_id",
        domain.day: f"CASE WHEN {on_stay} THEN {left} ELSE {written} END",
        "system": system,
        f"{domain.stem}_source_value": code,
        "drug_name": name,
        "setting": "v_setting",
        "stay_id": "v_id",
        "admitted": f"CASE WHEN v_left IS NOT NULL OR {is_in('v_setting', ['inpatient', 'nursing'])} THEN v_start END",
        "_rank": rank,
        "_day": domain.days,
        "_at": "_at",
    } | {column: quoted(column) for column in _RESULTS.values() if column in table.types}
    if table.types.keys() & {"unit_concept_id", "unit_source_value"}:
        unit = cdm.words_for(cleaning, "unit_concept_id", lambda concept: concept.code)
        columns["unit"] = f"coalesce({unit}, {filled(table, 'unit_source_value')})"
    joins = f"LEFT JOIN {visits} ON v_id = {whole(table, 'visit_occurrence_id')}"
    if providers:
        columns["specialty"] = "p_specialty"
        joins += f" LEFT JOIN {providers} ON p_id = {whole(table, 'provider_id')}"
    query = f"SELECT {select_list(columns)} FROM {cleaning.rows} {joins}"
    if not cdm.assembly.wants_drugs_and_tests:
        query += f" WHERE {is_in(system, ['', *CARE_CODES])}" + f" OR {system} IS NULL" * (domain.stem == "condition")
    with cdm.engine.step(f"Joining {table.name} to its visits"):
        return table.over(query).stored()


def _repeats(cdm: Cdm, tables: list[Table]) -> str:
    """The `_at` of each row whose person, day, visit and code another row has under an earlier concept."""
    rows = " UNION ALL ".join(
        f"SELECT {table.text('person_id')} AS person_id, _day, stay_id, system, {code} AS code, _rank, _at "
        f"FROM {table.relation} WHERE _rank IS NOT NULL"
        for table in tables
        for code in table.types
        if code.endswith("_source_value")
    )
    first = "min(_rank) OVER (PARTITION BY person_id, _day, stay_id, system, code)"
    slices = min(_MOST_SLICES, 1 + cdm.engine.count(f"({rows})") // _SLICE_ROWS)
    found = []
    for number in range(slices):  # A slice of the people at a time, so that memory does not grow with the rows.
        some = f"SELECT _at, _rank, {first} AS first FROM ({rows}) WHERE abs(hash(person_id) % {slices}) = {number}"
        with cdm.engine.step(f"Finding repeated codes, part {number + 1} of {slices}"):
            found.append(cdm.engine.table(f"SELECT _at FROM ({some}) WHERE _rank > first"))
    return cdm.engine.view(" UNION ALL ".join(f"SELECT _at FROM {table}" for table in found))


def _add(cdm: Cdm, domain: _Domain, table: Table, repeats: str | None, change_over: date | None) -> None:
    assembly, code = cdm.assembly, f"{domain.stem}_source_value"
    who_and_when = {"person_id": "person_id", "date": domain.day}
    ours = {field: field for field in ("setting", "stay_id", "admitted", "specialty", "unit")} | _RESULTS
    mapping = Mapping(
        who_and_when | cdm.present(table, ours) | {"system": "system"},
        codes=(Slot(code),),
        change_over=change_over,
        marks_last_day=domain.stem in _MARK_THE_LAST_DAY,
    )
    if any(domain.drug_names) and assembly.wants_drugs_and_tests:
        named = table.derive({"system": "'drug'"}).where("drug_name IS NOT NULL")
        assembly.add("events", named, replace(mapping, codes=(Slot("drug_name"),)))
    if domain.stem == "condition":
        assembly.set_aside(table.where("system IS NULL"), who_and_when, NO_DIAGNOSIS_CODE)
    else:
        assembly.without(table, {LOCAL_CODE: "system IS NULL AND drug_name IS NULL"})
    table = table.where("system IS NOT NULL")
    if repeats and cdm.engine.any(f"{table.relation} WHERE {(again := among(repeats, '_at'))}"):
        table = assembly.without(table, {_REPEAT: again}).stored()
    if domain.stem == "condition" or cdm.engine.any(table.relation):
        assembly.add("events", table, mapping)
