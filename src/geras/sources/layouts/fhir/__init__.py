"""FHIR R4, as a bulk export or as Bundles."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from geras.errors import GerasError
from geras.records.sql import is_in, literal, select_list
from geras.records.systems import CARE_CODES
from geras.records.windows import are_shifted
from geras.sources.assembly import Assembly
from geras.sources.files.file import File, opened
from geras.sources.files.reader import is_json_file, suffix_of
from geras.sources.files.table import Table
from geras.sources.layouts.standards import NO_DIAGNOSIS_CODE
from geras.sources.mapping import Mapping, Slot

_MARK = re.compile(rb'"resourceType"\s*:\s*"')
_SAMPLE_BYTES = 1 << 20
_SCORED = ("Condition", "Procedure")
_DRUGS_AND_TESTS = ("MedicationRequest", "Observation")
_CLAIMS = ("Claim", "ExplanationOfBenefit")  # Not read, though they hold diagnoses, so a score says so.
_WHO_AND_WHEN = {"person_id": "person", "date": "day"}
_REPEAT = "an earlier or repeated copy of a resource"


def recognises(paths: Iterable[Path]) -> bool:
    for path in filter(is_json_file, paths):
        with suppress(GerasError), opened(path, "") as stream:  # Whichever reader it falls to reports any damage.
            if _MARK.search(stream.read(_SAMPLE_BYTES)):
                return True
    return False


def read(found: dict[Path, str], assembly: Assembly) -> list[File]:
    """Bundles are often named for their patients, so no file's name is shown but a bulk export's."""
    from geras.sources.layouts.fhir.documents import files_of, flatten

    records = assembly.records
    records.layout, records.is_all_in_paths = "FHIR R4", False
    for suffix, number in Counter(suffix_of(path) for path in found if not is_json_file(path)).items():
        records.not_read[f"*{suffix}"] = f"not FHIR in JSON ({number:,} of them)"
    kinds = ["DocumentReference"] * assembly.wants("notes")
    if assembly.wants("events"):
        kinds += ["Patient", "Coverage", "Encounter", *_SCORED]
        kinds += ["Medication", *_DRUGS_AND_TESTS] * assembly.wants_drugs_and_tests
    files = files_of({path: name for path, name in found.items() if is_json_file(path)})
    rows = assembly.reader.flattened(files, kinds, lambda target: flatten(files, kinds, target))
    with assembly.engine.step("Finding repeated resources"):
        resources = _Resources(rows, assembly)
    if assembly.wants("events"):
        _add_events(resources, assembly)
        _add_people(resources, assembly)
        records.dates_shifted = are_shifted(records.days)
    if assembly.wants("notes") and (notes := resources.of("DocumentReference", "notes")):
        assembly.add("notes", notes, Mapping(_WHO_AND_WHEN | {"note_id": "id", "type": "type", "text": "text"}))
    for kind, number in resources.counts.items():
        if kind not in kinds and (assembly.wants_everything or (kind in _CLAIMS and "Condition" in kinds)):
            records.not_read[kind] = f"not used ({number:,} of them)"
    return []


class _Resources:
    def __init__(self, rows: Table, assembly: Assembly) -> None:
        self._rows, self._assembly = _across_bundles(rows), assembly
        found = f"SELECT kind, sum(resources) FROM {rows.relation} GROUP BY 1 ORDER BY 1"
        self.counts: dict[str, int] = dict(assembly.engine.rows(found))

    def of(self, kind: str, role: str) -> Table | None:
        """Those that count. Of several copies that is the last updated, which may be the one that withdraws it."""
        if kind not in self.counts:
            return None
        engine, table = self._assembly.engine, replace(self._rows, name=kind).where(f"kind = {literal(kind)}")
        self._assembly.list_as(role, table.where("resources = 1"))
        # An id that no server has stamped may be unique only within its Bundle. So two such Patients both stay,
        # and any disagreement between them is counted.
        owner = "CASE WHEN updated = '' THEN coalesce(person, '') ELSE '' END"
        copies = f"{table.relation} WHERE resources = 1 AND id IS NOT NULL"
        if kind != "Patient" and engine.repeats(copies, "hash(id)"):
            when = "coalesce(epoch_us(TRY_CAST(updated AS TIMESTAMPTZ)), 0)"
            version = "coalesce(TRY_CAST(version AS BIGINT), 0)"
            latest = engine.table(
                f"SELECT id AS r_id, {owner} AS r_owner, max_by(serial, ({when}, {version}, serial)) AS r_serial "
                f"FROM {copies} GROUP BY 1, 2 HAVING count(*) > 1"
            )
            skip = f"CASE WHEN serial <> r_serial THEN {literal(_REPEAT)} ELSE skip END"
            table = table.derive({"skip": skip}, f"LEFT JOIN {latest} ON r_id = id AND r_owner = {owner}")
        return self._assembly.without_marked(table)


def _across_bundles(rows: Table) -> Table:
    """A reference may be the UUID of an entry in another Bundle, whose resource has an id of its own."""
    for column, kind in (("person", "Patient"), ("encounter", "Encounter"), ("medication", "Medication")):
        if rows.engine.any(named := f"{rows.relation} WHERE kind = {literal(kind)} AND uuid IS NOT NULL"):
            ids = rows.engine.table(f"SELECT uuid AS u_uuid, min(id) AS u_id FROM {named} GROUP BY 1")
            rows = rows.derive({column: f"coalesce(u_id, {column})"}, f"LEFT JOIN {ids} ON u_uuid = {column}")
    return rows


def _add_events(resources: _Resources, assembly: Assembly) -> None:
    encounters = resources.of("Encounter", "visits")
    for kind in _SCORED + _DRUGS_AND_TESTS * assembly.wants_drugs_and_tests:
        if not (table := resources.of(kind, "events")):
            continue
        if kind == "MedicationRequest" and (drugs := resources.of("Medication", "drugs")):
            table = _with_medications(table, drugs)
        with assembly.engine.step(f"Joining {kind} to Encounter"):
            table = _with_encounters(table, encounters or table.where("FALSE"))
        if kind == "Condition":
            assembly.set_aside(table.where("system IS NULL"), _WHO_AND_WHEN, NO_DIAGNOSIS_CODE)
            table = table.where("system IS NOT NULL")
        fields = ("system", "setting", "stay_id", "admitted", "value", "unit", "low", "high")
        mapping = Mapping(
            _WHO_AND_WHEN | {field: field for field in fields},
            leave_out={f"a {kind} with no code that geras reads": "system IS NULL"},
            codes=(Slot("code"),),
            undated_reason=f"a {kind} with no whole date",
            marks_last_day=kind in _SCORED,
        )
        assembly.add("events", table, mapping)


def _with_medications(requests: Table, drugs: Table) -> Table:
    """A request may name a Medication in place of a code."""
    theirs = f"(SELECT id AS m_id, system AS m_system, code AS m_code FROM {drugs.relation})"
    columns = {"system": "coalesce(m_system, system)", "code": "coalesce(m_code, code)"}
    return requests.derive(columns, f"LEFT JOIN {theirs} ON m_id = medication")


def _with_encounters(table: Table, encounters: Table) -> Table:
    theirs = {"e_id": "id", "e_person": "person", "setting": "type", "e_start": "day", "e_end": "last_day"}
    discharged = f"CASE WHEN setting = 'inpatient' AND {is_in('system', CARE_CODES)} THEN e_end END"
    columns = {name: name for name in ("person", "system", "code", "setting", "value", "unit", "low", "high", "_at")}
    columns["day"] = f"coalesce({discharged}, day, e_start, last_day)"
    columns["stay_id"] = "encounter"
    columns["admitted"] = f"CASE WHEN {is_in('setting', ['inpatient', 'nursing'])} THEN e_start END"
    visits = f"(SELECT {select_list(theirs)} FROM {encounters.relation})"
    query = f"SELECT {select_list(columns)} FROM {table.relation} LEFT JOIN {visits} ON e_id = encounter"
    return table.over(f"{query} AND e_person = person").stored()


def _add_people(resources: _Resources, assembly: Assembly) -> None:
    if people := resources.of("Patient", "people"):
        columns = {"person_id": "id", "birth_date": "day", "death_date": "last_day"}
        columns |= {field: field for field in ("sex", "race", "ethnicity")}
        assembly.add("people", people, Mapping(columns, recency="nullif(updated, '')"))
        if undated := assembly.engine.count(f"{people.relation} WHERE type = 'deceased'"):
            assembly.records.remarks.append(
                f"Patients marked as deceased with no date ({undated:,} of them) are taken to be alive."
            )
    if cover := resources.of("Coverage", "coverage"):
        assembly.records.cover_means = "by a Coverage"
        cover = assembly.without(cover, {"a Coverage with no start": "day IS NULL"})
        if assembly.engine.any(cover.relation):
            assembly.add("coverage", cover, Mapping({"person_id": "person", "start": "day", "end": "last_day"}))
