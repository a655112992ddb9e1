"""MIMIC-III and MIMIC-IV, whose diagnoses have no dates of their own and whose dates are shifted per person."""

from collections.abc import Sequence

from geras.errors import GerasError
from geras.records.sql import is_in
from geras.sources.assembly import Assembly
from geras.sources.cleaning import Cleaning, Outcome
from geras.sources.files.file import File
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping, Slot
from geras.sources.values import read_days

# The columns by which each table is known, and the others that are read from it.
_TABLES = {
    "patients": ("subject_id gender dod", "anchor_age anchor_year dob"),
    "admissions": ("subject_id hadm_id admittime dischtime", "race ethnicity"),
    "icd": ("subject_id hadm_id seq_num", "icd_code icd_version icd9_code chartdate"),
    "hcpcs": ("subject_id hadm_id", "hcpcs_cd cpt_cd"),
    "prescriptions": ("subject_id drug drug_type", "hadm_id starttime startdate"),
    "labs": ("subject_id itemid charttime valuenum flag", "hadm_id valueuom ref_range_lower ref_range_upper"),
    "lab_names": ("itemid label fluid", ""),
    "measures": ("subject_id chartdate result_name result_value", ""),
    "notes": ("subject_id text", "note_id row_id charttime chartdate note_type category"),
}
_COLUMNS = {role: " ".join(columns).split() for role, columns in _TABLES.items()}
_ONE_OF = {"icd": ("icd_code", "icd9_code"), "hcpcs": ("hcpcs_cd", "cpt_cd"), "notes": ("note_type", "category")}
_OF_A_STAY = {"person_id": "subject_id", "stay_id": "hadm_id", "date": "dischtime", "admitted": "admittime"}


def is_expected(column: str) -> bool:
    return any(column in columns for columns in _COLUMNS.values())


def recognises(files: Sequence[File]) -> bool:
    return any(_role(file) in ("icd", "admissions") for file in files)


def read(files: Sequence[File], assembly: Assembly) -> list[File]:
    by_role = {role: [file for file in files if _role(file) == role] for role in _TABLES}

    def table(role: str, parts: Sequence[File] | None = None) -> Table:
        return assembly.reader.table(parts or by_role[role], _COLUMNS[role].__contains__)

    assembly.records.layout = "MIMIC-III" if any(file.has("icd9_code") for file in files) else "MIMIC-IV"
    assembly.records.dates_shifted = True
    if assembly.wants("notes"):
        for notes in assembly.reader.tables(by_role["notes"], _COLUMNS["notes"].__contains__):
            names = _present(notes, note_id="note_id row_id", date="chartdate charttime", type="note_type category")
            assembly.add("notes", notes, Mapping(names | {"person_id": "subject_id", "text": "text"}))
    if not assembly.wants("events"):
        return by_role["notes"]
    if not by_role["admissions"]:
        raise GerasError(
            f"{by_role['icd'][0].name} has no dates: in MIMIC they are in the admissions table.\nGive the folder "
            "that holds both, or map this file in a source.toml to score all of each person's rows together."
        )
    admissions = table("admissions")
    stays = admissions.over(f"SELECT hadm_id, admittime, dischtime, _at FROM {admissions.relation}")
    for kind in ("diagnosis", "procedure"):
        if parts := [file for file in by_role["icd"] if _kind(file) == kind]:
            _read_codes(table("icd", parts).joined(stays, "hadm_id"), kind, assembly)
    if by_role["hcpcs"]:
        _read_codes(table("hcpcs").joined(stays, "hadm_id"), "procedure", assembly)
    if assembly.wants_drugs_and_tests:
        if by_role["prescriptions"]:
            _read_drugs(table("prescriptions"), assembly)
        if by_role["labs"] and by_role["lab_names"]:
            _read_labs(table("labs").joined(table("lab_names"), "itemid"), assembly)
        if by_role["measures"]:
            _read_measures(table("measures"), assembly)
    if by_role["patients"]:
        _read_patients(table("patients"), admissions, assembly)
    race = _present(admissions, person_id="subject_id", race="race ethnicity")
    assembly.add("people", admissions, Mapping(race, recency=admissions.text("admittime")))
    if not by_role["lab_names"]:
        del by_role["labs"]
    return [file for parts in by_role.values() for file in parts]


def _role(file: File) -> str | None:
    for role, (needed, _) in _TABLES.items():
        if file.has(*needed.split()) and any(map(file.has, _ONE_OF.get(role, needed.split()))):
            return role
    return None


def _kind(file: File) -> str:
    """MIMIC-III's diagnoses and procedures have the very same columns, so only their names tell them apart."""
    if file.has("icd_version"):
        return "procedure" if file.has("chartdate") else "diagnosis"
    kinds = [kind for kind in ("diagnosis", "procedure") if kind[:7] in file.name.lower()]
    if len(kinds) != 1:
        raise GerasError(f"{file.name} could hold diagnoses or procedures. Call it DIAGNOSES_ICD or PROCEDURES_ICD.")
    return kinds[0]


def _present(table: Table, **choices: str) -> dict[str, str]:
    """For each of our columns, the first of its names that the table has."""
    return {ours: name for ours, names in choices.items() for name in reversed(names.split()) if name in table.types}


def _read_codes(table: Table, kind: str, assembly: Assembly) -> None:
    names = _present(table, code="icd_code icd9_code hcpcs_cd cpt_cd", version="icd_version", position="seq_num")
    code, version = names.pop("code"), names.pop("version", None)
    constants = {"setting": "inpatient"}
    if not version:
        constants |= {"version": "9"} if code == "icd9_code" else {"system": "hcpcs"}
    assembly.add("events", table, Mapping(_OF_A_STAY | names, constants, codes=(Slot(code, version),), kind=kind))


def _read_drugs(table: Table, assembly: Assembly) -> None:
    mapping = Mapping(
        _present(table, person_id="subject_id", date="starttime startdate", stay_id="hadm_id"),
        {"system": "drug", "setting": "inpatient"},
        codes=(Slot("drug"),),
        undated_reason="an order with no start",
        marks_last_day=False,
    )
    assembly.add("events", table, mapping)


def _read_labs(table: Table, assembly: Assembly) -> None:
    table = table.derive({"label": f"concat_ws(', ', {table.filled('label')}, {table.filled('fluid')})"})
    names = _present(table, stay_id="hadm_id", unit="valueuom", low="ref_range_lower", high="ref_range_upper")
    names |= {"person_id": "subject_id", "date": "charttime", "value": "valuenum"}
    assembly.add("events", table, Mapping(names, {"system": "lab"}, codes=(Slot("label"),), marks_last_day=False))


def _read_measures(table: Table, assembly: Assembly) -> None:
    body_size = is_in("lower(split_part(result_name, ' ', 1))", ["bmi", "height", "weight"])
    mapping = Mapping(
        {"person_id": "subject_id", "date": "chartdate", "value": "result_value"},
        {"system": "lab"},
        leave_out={"a measure other than height, weight or BMI": f"NOT {body_size}"},
        codes=(Slot("result_name"),),
        marks_last_day=False,
    )
    assembly.add("events", table, mapping)


def _read_patients(table: Table, admissions: Table, assembly: Assembly) -> None:
    if "anchor_year" in table.types:
        # MIMIC-IV counts age from 1 January of the anchor year.
        year, age = (f"TRY_CAST({table.filled(column)} AS INTEGER)" for column in ("anchor_year", "anchor_age"))
        table = table.derive({"dob": f"make_date({year} - {age}, 1, 1)"})
    elif "dob" in table.types:
        table = _with_true_ages(table, admissions, assembly)
    names = _present(table, person_id="subject_id", birth_date="dob", sex="gender", death_date="dod")
    assembly.add("people", table, Mapping(names))


def _with_true_ages(patients: Table, admissions: Table, assembly: Assembly) -> Table:
    """MIMIC-III makes people over 89 seem 300 at their first admission. Their median age was 91.4."""
    stays = Cleaning(assembly.reader, admissions, Mapping({"admitted": "admittime"}))
    admitted = read_days(stays, "admitted", Outcome.UNKNOWN).sql
    first = f"SELECT subject_id, min({admitted}) AS first_stay, min(_at) AS _at FROM {stays.rows} GROUP BY subject_id"
    patients = patients.joined(admissions.over(first), "subject_id")
    births = Cleaning(assembly.reader, patients, Mapping({"birth_date": "dob"}))
    born = read_days(births, "birth_date", Outcome.UNKNOWN).sql
    true_birth = f"CASE WHEN first_stay > {born} + 200 * 365 THEN first_stay - {round(91.4 * 365.25)} ELSE {born} END"
    kept = {column: column for column in ("subject_id", "gender", "dod", "_at")}
    return patients.over(births.select(kept | {"dob": true_birth}))
