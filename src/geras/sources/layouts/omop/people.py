"""OMOP's people and their deaths."""

from geras.records.sql import first_that_holds, literal
from geras.sources.files.table import Table
from geras.sources.layouts.omop.tables import Cdm, filled, whole
from geras.sources.mapping import Mapping

_HISPANIC = 38003563
# Our column; the stem of OMOP's; and what its concepts mean. Any other concept leaves the source's own word.
_CODED = {
    "sex": ("gender", {8507: "male", 8532: "female"}),
    "race": ("race", {8527: "white", 8516: "black", 8515: "asian", 8657: "native_american", 8557: "pacific_islander"}),
    "ethnicity": ("ethnicity", {_HISPANIC: "Hispanic or Latino", 38003564: "Not Hispanic or Latino"}),
}
_BIRTH = ("year_of_birth", "month_of_birth", "day_of_birth")


def read_people(cdm: Cdm) -> None:
    assembly = cdm.assembly
    coded = {field: rule for field, rule in _CODED.items() if assembly.is_read(field)}
    sources = [f"{stem}_{part}" for stem, _ in coded.values() for part in ("concept_id", "source_value")]
    sources += [*_BIRTH * assembly.is_read("birth_date"), *["ethnicity_concept_id"] * ("race" in coded)]
    ours = {"person_id": "person_id", "site": "care_site_id"}
    own = ["person_source_value", "provider_id"] * assembly.wants_own_columns
    for table in cdm.tables("person", "people", ours, *sources, *own):
        words = {field: _word(table, stem, meanings) for field, (stem, meanings) in coded.items()}
        if "race" in words:
            hispanic = f"CASE WHEN {whole(table, 'ethnicity_concept_id')} = {_HISPANIC} THEN 'hispanic' END"
            words["race"] = f"coalesce({words['race']}, {hispanic})"
        names = cdm.present(table, ours) | {field: field for field in words} | {"birth_date": _BIRTH[0]}
        carried = tuple(column for column in own if column in table.types)
        people = table.derive(words | {_BIRTH[0]: _birth(table)})
        assembly.add("people", people, Mapping(names, values={"sex": {"*": ""}, "race": {"*": ""}}, carried=carried))
    deaths = {"person_id": "person_id", "death_date": "death_date"}
    for table in cdm.tables("death", "people", deaths):
        assembly.add("people", table, Mapping(deaths))


def _word(table: Table, stem: str, meanings: dict[int, str]) -> str:
    concept = whole(table, f"{stem}_concept_id")
    cases = ((f"{concept} = {number}", literal(word)) for number, word in meanings.items())
    return first_that_holds(cases, filled(table, f"{stem}_source_value"))


def _birth(table: Table) -> str:
    """As text, so that an impossible day is counted like any other. A part that is not given is the middle one."""
    year, month, day = (whole(table, column) for column in _BIRTH)
    rest = f"CASE WHEN {month} = 0 THEN '7-1' ELSE concat({month}, '-', coalesce(nullif({day}, 0), 15)) END"
    return f"CASE WHEN {year} = 0 THEN {filled(table, _BIRTH[0])} ELSE concat({year}, '-', {rest}) END"
