"""The OMOP Common Data Model, 5.3 and 5.4, which agree on every column that is read here."""

from collections.abc import Sequence

from geras.errors import GerasError
from geras.records.sql import is_in
from geras.records.windows import are_shifted
from geras.sources.assembly import Assembly
from geras.sources.files.file import File
from geras.sources.layouts.omop.events import read_events
from geras.sources.layouts.omop.people import read_people
from geras.sources.layouts.omop.tables import CONDITIONS, DOMAINS, Cdm, is_expected, is_unused_table, recognises, whole
from geras.sources.mapping import Mapping

__all__ = ["is_expected", "read", "recognises"]

# "Period covering healthcare encounters", "EHR encounter record" and "EHR episode record".
_FROM_VISITS = (44814724, 32827, 32828)


def read(files: Sequence[File], assembly: Assembly) -> list[File]:
    cdm, records = Cdm(files, assembly), assembly.records
    records.layout = "OMOP"
    if assembly.wants("events"):
        for name in ("person", CONDITIONS):
            if not cdm.files[name]:
                raise GerasError(
                    f"These OMOP data have no table {name}. Give the folder or schema with all the tables."
                )
        if absent := [name for name in DOMAINS if not cdm.files[name]]:
            records.remarks.append(
                f"The data lack these OMOP tables: {', '.join(absent)}. OMOP files some diagnoses and procedures "
                "in each, such as most Z codes in observation, so scores may be too low."
            )
        read_events(cdm)
        read_people(cdm)
        _read_periods(cdm)
        records.dates_shifted = are_shifted(records.days)
    if assembly.wants("notes"):
        ours = {"note_id": "note_id", "person_id": "person_id", "date": "note_date", "type": "note_title"}
        ours["text"] = "note_text"
        for notes in assembly.dated_tables("notes", cdm.files["note"], cdm.wanted(ours), ours):
            if notes.engine.any(assembly.list_as("notes", notes).relation):
                assembly.add("notes", notes, Mapping(cdm.present(notes, ours)))
    # `check` lists the CDM's other tables as not read. A score need not warn of them.
    others = [] if assembly.wants_everything else list(filter(is_unused_table, files))
    return [file for parts in cdm.files.values() for file in parts] + others


def _read_periods(cdm: Cdm) -> None:
    records = cdm.assembly.records
    ours = {"person_id": "person_id", "start": "observation_period_start_date", "end": "observation_period_end_date"}
    inferred = []
    for periods in cdm.tables("observation_period", "coverage", ours, "period_type_concept_id"):
        if periods.engine.any(periods.relation):
            cdm.assembly.add("coverage", periods, Mapping(ours))
            kind = whole(periods, "period_type_concept_id")
            inferred.append(not periods.engine.any(f"{periods.relation} WHERE NOT {is_in(kind, _FROM_VISITS)}"))
    records.cover_means = "in an observation period"
    records.cover_is_inferred = bool(inferred) and all(inferred)
