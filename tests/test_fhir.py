"""FHIR: made-up resources that show each rule, then public exports against counts made with json alone."""

import base64
import gzip
import json
import zipfile
from collections import Counter

import pytest

import geras

from helpers import error_of, rows, scores, shared, statuses

ICD, SNOMED = "http://hl7.org/fhir/sid/icd-10-cm", "http://snomed.info/sct"


def concept(*codings, **more):
    return {"coding": [{"system": system, "code": code} for system, code in codings], **more}


def resource(kind, id, person="Patient/a", **elements):
    return {"resourceType": kind, "id": id, "subject": {"reference": person}, **elements}


def condition(id, code, person="Patient/a", **elements):
    return resource("Condition", id, person, **{"code": concept((ICD, code)), "recordedDate": "2020-01-05"} | elements)


def note(id, media, data, **elements):
    content = [{"attachment": {"contentType": media, "data": base64.b64encode(data).decode()}}]
    return resource("DocumentReference", id, content=content, date="2020-01-05T10:00:00Z", **elements)


def export(folder, *resources):
    for kind in {resource["resourceType"] for resource in resources}:
        lines = (json.dumps(resource) for resource in resources if resource["resourceType"] == kind)
        (folder / f"{kind}.000.ndjson").write_text("\n".join(lines), "utf-8")
    return folder


def test_what_did_not_happen_does_not_count(tmp_path):
    export(
        tmp_path,
        condition("1", "I50.9", verificationStatus=concept(("x", "confirmed"))),
        condition("2", "C78.0", verificationStatus=concept(("x", "refuted"))),
        condition(
            "3",
            "B20",
            verificationStatus=concept(("x", "entered-in-error")),
            meta={"lastUpdated": "2021-01-01T08:00:00-05:00"},
        ),
        condition("3", "B20", "Patient/b", meta={"lastUpdated": "2021-01-01T09:00:00Z"}),
        condition("4", "G30.9", modifierExtension=[{"url": "x"}]),
        resource("Procedure", "1", status="not-done", code=concept((SNOMED, "1")), performedDateTime="2020-01-05"),
        resource("MedicationRequest", "1", doNotPerform=True, medicationCodeableConcept={"text": "Donepezil"}),
        resource("Observation", "1", status="entered-in-error", code={"text": "Weight"}, issued="2020-01-05"),
        note("1", "text/plain", b"Wrong chart.", docStatus="entered-in-error"),
    )
    found = geras.check(tmp_path)
    assert found.rows == {"events": 1, "notes": 0}
    assert [(p.outcome, p.rows) for p in found.problems] == [("skipped", 1)] * 8
    assert (found.problems[0].reason, found.problems[0].first) == (
        "Condition marked refuted",
        "Condition.000.ndjson, row 2",
    )
    assert scores(tmp_path) == {"a": 1}


def test_references_across_bundles_and_by_identifier_and_versions_without_a_time(tmp_path):
    urn = "urn:uuid:0c3151bd-1cbf-4d64-b04d-cd9187a4c6e0"
    patient = {"resourceType": "Patient", "id": "a", "identifier": [{"system": "http://mrn", "value": "77"}]}
    refuted = {"verificationStatus": concept(("", "refuted")), "meta": {"versionId": "10"}}
    others = [
        condition("2", "I10", urn),
        condition("3", "J44", **refuted),
        condition("3", "J44", meta={"versionId": "9"}),
    ]
    bundles = {
        "a": [{"resource": one} for one in others],
        "b": [
            {"fullUrl": urn, "resource": patient},
            {"resource": condition("1", "I50", "Patient?identifier=http://mrn|77")},
        ],
    }
    for name, entries in bundles.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}), "utf-8")
    with geras.load(tmp_path) as records:
        assert rows(records, "events", "person_id", "code") == ["a I10", "a I50"]


def test_each_resource(tmp_path):
    race = {"url": "x/us-core-race", "extension": [{"url": "ombCategory", "valueCoding": {"code": "2054-5"}}]}
    stay, loinc = {"reference": "https://example.org/fhir/Encounter/e/_history/2"}, "http://loinc.org"
    export(
        tmp_path,
        {"resourceType": "Patient", "id": "a", "gender": "female", "birthDate": "1940", "extension": [race]},
        {
            "resourceType": "Patient",
            "id": "b",
            "birthDate": "1941-02-03",
            "deceasedDateTime": "2021-01-01T23:30:00-08:00",
        },
        {"resourceType": "Coverage", "beneficiary": {"reference": "Patient/a"}, "period": {"start": "2019-01-01"}},
        resource("Encounter", "e", period={"start": "2020-01-01", "end": "2020-01-09"}, **{"class": {"code": "IMP"}}),
        condition("1", "", encounter=stay) | {"code": concept((SNOMED, "84114007"), (ICD, "E11.22"), (ICD, "N18.3"))},
        condition("2", "I10", onsetDateTime="1999-01-01"),
        resource(
            "Procedure",
            "1",
            code=concept(("http://hl7.org/fhir/sid/icd-9-cm", "39.95")),
            performedPeriod={"start": "2014-01-02"},
        ),
        {
            "resourceType": "Medication",
            "id": "m",
            "code": concept(("http://www.nlm.nih.gov/research/umls/rxnorm", "997223"), text="Donepezil"),
        },
        resource("MedicationRequest", "1", medicationReference={"reference": "Medication/m"}, authoredOn="2020-01-02"),
        resource(
            "MedicationRequest",
            "2",
            medicationReference={"reference": "#m"},
            authoredOn="2020-01-02",
            contained=[{"id": "m", "code": {"text": "Memantine"}}],
        ),
        resource(
            "Observation",
            "1",
            code=concept((loinc, "718-7")),
            effectiveDateTime="2020-01-02",
            encounter=stay,
            valueQuantity={"value": 9.5, "unit": "g/dL"},
            referenceRange=[{"low": {"value": 12}}],
        ),
        note("1", "text/plain; charset=windows-1252", "Très frêle.".encode("cp1252")),
        note("2", "text/html", b"<style>p{}</style><p>MMSE &lt; 24</p>"),
        note("3", "application/pdf", b"%PDF"),
    )
    with geras.load(tmp_path) as records:
        assert rows(records, "events", "date", "system", "code", "setting", "admitted") == [
            "2014-01-02 icd9proc 3995 - -",
            "2020-01-02 drug donepezil - -",
            "2020-01-02 drug memantine - -",
            "2020-01-02 loinc 718-7 inpatient 2020-01-01",
            "2020-01-02 rxnorm 997223 - -",
            "2020-01-05 icd10cm I10 - -",
            "2020-01-09 icd10cm E1122 inpatient 2020-01-01",
            "2020-01-09 icd10cm N183 inpatient 2020-01-01",
        ]
        assert rows(records, "events", "value", "unit", "low", "high")[-1] == "9.5 g/dL 12.0 -"
        assert rows(records, "people", "birth_date", "sex", "race", "death_date") == [
            "1940-07-01 female black -",
            "1941-02-03 - - 2021-01-01",
        ]
        assert rows(records, "notes", "note_id", "text") == ["1 Très frêle.", "2 \nMMSE < 24\n"]
        assert [p.reason for p in records.problems] == ["DocumentReference with no plain text or HTML inside it"]
        assert statuses(records)["b"] == "missing: not covered for the window (by a Coverage)"


def test_a_condition_in_words_alone_casts_doubt(tmp_path):
    export(tmp_path, condition("1", "I10"), condition("2", "") | {"code": {"text": "Heart failure"}})
    assert statuses(tmp_path) == {"a": "adapted: a row that could change the score was set aside"}


def test_a_bundles_urls_stand_for_its_resources(tmp_path):
    entries = [
        {"resource": condition("1", "I50.9", "urn:uuid:77")},
        {"fullUrl": "urn:uuid:77", "resource": {"resourceType": "Patient", "id": "a"}},
    ]
    text = json.dumps({"entry": entries, "resourceType": "Bundle"}, indent=2)
    (tmp_path / "bundle.json").write_text(text, "utf-8-sig")
    assert scores(tmp_path / "bundle.json") == {"a": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(condition("1", "I10"))[:-9], "may be cut short"),
        ('{"resourceType": "Condition", "note": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested at most 1,024 deep"),
        (json.dumps(condition("1", "I10", note="x" * 300_000)), "MB of JSON at once"),
        (json.dumps(condition("1", "I10", verificationStatus="refuted")), "row 1: this Condition is not valid FHIR R4"),
        (json.dumps(condition("1", 428.0)), "a number where text belongs"),
        (json.dumps(condition("1", "I10", resourceType="condition")), "a resourceType is not valid"),
    ],
    ids=["cut", "deep", "huge", "stu3", "number", "case"],
)
def test_a_faulty_file_is_refused_without_its_patients_name(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("geras.sources.layouts.fhir.documents.MAX_BYTES", 250_000)
    (tmp_path / "Ann_Smith.json").write_text(text)
    found = error_of(geras.score, tmp_path)
    assert found.startswith("JSON file 1 of 1 (in order of name)")
    assert message in found
    assert "Smith" not in found


def agrees(folder, resources, counts):
    with geras.load(folder) as records:
        found, events, result = geras.check(records), records.to_pandas("events"), geras.score(records, "charlson")
        notes = records.to_pandas("notes") if "notes" in found.rows else None
    assert {read.name: read.rows for read in found.read} == counts
    coded = (r for r in resources if r["resourceType"] in ("Condition", "Procedure"))
    theirs = Counter((r["subject"]["reference"][-36:], r["code"]["coding"][0]["code"]) for r in coded)
    assert Counter(map(tuple, events[events.system == "snomed"][["person_id", "code"]].to_numpy())) == theirs
    assert found.people["with a date of death"] == sum("deceasedDateTime" in r for r in resources)
    assert len(result) == counts["Patient"]
    assert set(result.charlson_status) == {
        "missing: died by the index date",
        "missing: needs ICD-9 or ICD-10 codes, and the data hold SNOMED",
    }
    return events, notes


def test_a_bulk_export():
    folder = shared("data/fhir_bulk_synthea")
    lines = (line for path in folder.glob("[A-Z]*.gz") for line in gzip.decompress(path.read_bytes()).splitlines())
    resources = list(map(json.loads, lines))
    counts = {"Patient": 13, "Encounter": 1215, "Condition": 555, "MedicationRequest": 1745, "Procedure": 2056}
    _, notes = agrees(folder, resources, counts | {"DocumentReference": 1215})
    texts = {r["id"]: base64.b64decode(r["content"][0]["attachment"]["data"]) for r in resources if "content" in r}
    assert dict(zip(notes.note_id, notes.text.str.encode("utf-8"), strict=True)) == texts


def test_bundles_in_a_zip():
    (path,) = shared("data/fhir_bundles_synthea").glob("*.zip")
    with zipfile.ZipFile(path) as packed:
        entries = (entry for name in packed.namelist() for entry in json.loads(packed.read(name))["entry"])
        resources = [
            e["resource"] for e in entries if e["resource"]["resourceType"] in ("Patient", "Condition", "Procedure")
        ]
    counts = {"Patient": 60, "Encounter": 2509, "Condition": 601, "MedicationRequest": 985, "Procedure": 1208}
    events, _ = agrees(path.parent, resources, counts | {"Observation": 14_285})
    assert events[events.code.isin(["26929004", "230265002"])].person_id.nunique() == 12  # Alzheimer's disease.
