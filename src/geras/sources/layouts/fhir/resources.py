"""What each FHIR resource says, as flat rows. Elements and codes are those of hl7.org/fhir/R4."""

import base64
import html
import re
from collections.abc import Callable, Mapping
from typing import Any

from geras.records.systems import ANY_DIAGNOSES
from geras.sources.layouts.standards import in_best_system

Json = dict[str, Any]
Row = dict[str, Any]
# `day` and `last_day` are a resource's two dates, and `type` is its one word, such as an Encounter's setting.
TEXTS = (
    *("id", "uuid", "updated", "version", "skip", "person", "encounter", "medication", "day", "last_day", "type"),
    *("system", "code", "unit", "sex", "race", "ethnicity", "text"),
)
UUID = "_uuid"  # Where a resource is given that of its entry in a Bundle.
NUMBERS = ("value", "low", "high")

_SYSTEMS = {
    address: system
    for system, addresses in {
        "icd10cm": "hl7.org/fhir/sid/icd-10-cm 2.16.840.1.113883.6.90",
        "icd10": "hl7.org/fhir/sid/icd-10 2.16.840.1.113883.6.3",
        "icd9cm": "hl7.org/fhir/sid/icd-9-cm terminology.hl7.org/codesystem/icd9cm 2.16.840.1.113883.6.103",
        "icd9proc": "2.16.840.1.113883.6.104",
        "icd10pcs": "cms.gov/medicare/coding/icd10 2.16.840.1.113883.6.4",
        "hcpcs": "ama-assn.org/go/cpt cms.gov/medicare/coding/hcpcsreleasecodesets 2.16.840.1.113883.6.12 "
        "2.16.840.1.113883.6.285 2.16.840.1.113883.6.14 terminology.hl7.org/codesystem/hcpcs",
        "rxnorm": "nlm.nih.gov/research/umls/rxnorm 2.16.840.1.113883.6.88",
        "ndc": "hl7.org/fhir/sid/ndc 2.16.840.1.113883.6.69",
        "loinc": "loinc.org 2.16.840.1.113883.6.1",
        "snomed": "snomed.info/sct 2.16.840.1.113883.6.96",
    }.items()
    for written in addresses.split()
    for address in (f"{start}{written}" for start in ("http://", "https://", "http://www.", "https://www.", "urn:oid:"))
}
_DIAGNOSES = {system: system for system in ANY_DIAGNOSES}
# One address serves ICD-9-CM's diagnoses and its procedures.
_PROCEDURES = {system: system for system in ("icd10pcs", "icd9proc", "hcpcs", "snomed")} | {"icd9cm": "icd9proc"}
_DRUGS = {"rxnorm": "rxnorm", "ndc": "ndc"}
_SETTINGS = dict.fromkeys(("IMP", "ACUTE", "NONAC"), "inpatient") | {"HH": "home"}
_SETTINGS |= dict.fromkeys(("AMB", "EMER", "OBSENC", "SS", "VR"), "outpatient")
_RACES = {"2106-3": "white", "2054-5": "black", "2028-9": "asian", "1002-5": "native_american"}
_RACES |= {"2076-8": "pacific_islander", "2131-1": "other"}
_ETHNICITIES = {"2135-2": "Hispanic or Latino", "2186-5": "Not Hispanic or Latino"}
_DID_NOT_HAPPEN = ("entered-in-error", "refuted", "cancelled", "not-done", "draft", "planned", "preparation")
_REFERENCE = re.compile(r"(?:.*/)?(?P<kind>[A-Z][A-Za-z]+)/(?P<id>[^/?]+)(?:/_history/.*)?|urn:\w+:(?P<urn>.+)")


def rows_of(resource: Json, ids: Mapping[str, str]) -> list[Row]:
    """At least one row. A resource that does not count has its reason in `skip`."""
    kind = resource["resourceType"]
    shared = {
        "kind": kind,
        "id": resource.get("id"),
        "updated": (resource.get("meta") or {}).get("lastUpdated") or "",
        "version": (resource.get("meta") or {}).get("versionId"),
        "uuid": resource.get(UUID),
        "person": _id(resource.get("subject") or resource.get("beneficiary"), "Patient", ids),
        "encounter": _id(resource.get("encounter"), "Encounter", ids),
        "medication": _id(resource.get("medicationReference"), "Medication", ids),
    }
    if reason := _why_not(resource):
        return [shared | {"skip": f"{kind} {reason}"}]
    return [shared | row for row in READERS[kind](resource) or [{}]]


def searches_for(patient: Json) -> list[str]:
    """The conditional references by which a transaction may name this Patient."""
    listed = patient.get("identifier")
    known = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    return [f"Patient?identifier={one.get('system', '')}|{one.get('value')}" for one in known]


def _why_not(resource: Json) -> str | None:
    verification = resource.get("verificationStatus") or {}
    for status in (resource.get("status"), resource.get("docStatus"), *_codes(verification), verification.get("text")):
        if status and (status := status.lower().replace(" ", "-")) in _DID_NOT_HAPPEN:
            return f"marked {status}"
    if resource.get("doNotPerform") or resource.get("intent") in ("proposal", "option"):
        return "that forbids or only proposes"
    if resource.get("modifierExtension"):  # Which can reverse its meaning.
        return "with a modifier extension"
    if (resource.get("subject") or {}).get("reference", "").startswith(("Group/", "Device/", "Location/")):
        return "that is not about a patient"
    return None


def _id(reference: Json | None, kind: str, ids: Mapping[str, str]) -> str | None:
    if not reference or not (written := reference.get("reference")):
        return None
    if written in ids:
        return ids[written]
    found = _REFERENCE.fullmatch(written)
    return (found["id"] or found["urn"]) if found and found["kind"] in (kind, None) else None


def _codes(concept: Json) -> list[str]:
    return [coding.get("code") for coding in concept.get("coding") or ()]


def _name(concept: Json) -> str | None:
    return concept.get("text") or next((c["display"] for c in concept.get("coding") or () if c.get("display")), None)


def _coded(concept: Json | None, systems: Mapping[str, str]) -> list[Row]:
    codings = [
        (system, coding["code"])
        for coding in (concept or {}).get("coding") or ()
        if (system := systems.get(_SYSTEMS.get((coding.get("system") or "").lower(), ""))) and coding.get("code")
    ]
    return [{"system": system, "code": code} for system, code in (in_best_system(codings) if codings[1:] else codings)]


def _day(*times: str | None) -> str | None:
    """The first whole date, on the clock of the place that recorded it."""
    return next((time.partition("T")[0] for time in times if time and len(time) > len("2020-12")), None)


def _completed(time: str | None, month: str, day: str) -> str | None:
    """A date that may be only a year, or a year and a month."""
    return _day(time) or (time and time + (month if len(time) == len("2020") else day))


def _period(resource: Json, element: str, end: str = "start") -> str | None:
    time: str | None = (resource.get(element) or {}).get(end)
    return time


def _patient(patient: Json) -> list[Row]:
    def categories(name: str, meanings: Mapping[str, str]) -> set[str]:
        outer = (e for e in patient.get("extension") or () if e["url"].endswith(f"/us-core-{name}"))
        codes = (part.get("valueCoding", {}).get("code") for e in outer for part in e.get("extension") or ())
        return {meanings[code] for code in codes if code in meanings}

    races, ethnicity = categories("race", _RACES), min(categories("ethnicity", _ETHNICITIES), default=None)
    only_race = min(races, default="hispanic" if ethnicity == _ETHNICITIES["2135-2"] else None)
    row = {
        "day": _completed(patient.get("birthDate"), "-07-01", "-15"),
        "last_day": _completed(patient.get("deceasedDateTime"), "-07-01", "-15"),
        "type": "deceased" if patient.get("deceasedBoolean") else None,
        "sex": patient.get("gender"),
        "race": "other" if len(races) > 1 else only_race,
        "ethnicity": ethnicity,
    }
    return [row]


def _encounter(encounter: Json) -> list[Row]:
    start, end = (_day(_period(encounter, "period", end)) for end in ("start", "end"))
    return [{"type": _SETTINGS.get((encounter.get("class") or {}).get("code", "")), "day": start, "last_day": end}]


def _coverage(coverage: Json) -> list[Row]:
    start, end = (_period(coverage, "period", end) for end in ("start", "end"))
    return [{"day": _completed(start, "-01-01", "-01"), "last_day": _completed(end, "-12-31", "-28")}]


def _condition(condition: Json) -> list[Row]:
    """The onset can be years before anyone knew, so it serves only where there is no other date."""
    onset = _day(condition.get("onsetDateTime"), _period(condition, "onsetPeriod"))
    days = {"day": _day(condition.get("recordedDate")), "last_day": onset}
    return [days | row for row in _coded(condition.get("code"), _DIAGNOSES) or [{}]]


def _procedure(procedure: Json) -> list[Row]:
    day = _day(procedure.get("performedDateTime"), _period(procedure, "performedPeriod"))
    return [{"day": day} | row for row in _coded(procedure.get("code"), _PROCEDURES)]


def _drug(concept: Json) -> list[Row]:
    name = _name(concept)
    return _coded(concept, _DRUGS)[:1] + ([{"system": "drug", "code": name}] if name else [])


def _request(request: Json) -> list[Row]:
    concept, reference = request.get("medicationCodeableConcept"), request.get("medicationReference") or {}
    for inner in request.get("contained") or ():
        if reference.get("reference") == f"#{inner.get('id')}":
            concept = inner.get("code")
    day = _day(request.get("authoredOn"))
    return [{"day": day} | row for row in _drug(concept or {"text": reference.get("display")}) or [{}]]


def _observation(observation: Json) -> list[Row]:
    """A row for the result, and one for each component, such as the two pressures of a blood pressure."""
    times = (observation.get("effectiveDateTime"), observation.get("effectiveInstant"))
    day = _day(*times, _period(observation, "effectivePeriod"), observation.get("issued"))
    rows = []
    for result in (observation, *(observation.get("component") or ())):
        concept, quantity = result.get("code") or {}, result.get("valueQuantity") or {}
        coded, name = _coded(concept, {"loinc": "loinc"}), _name(concept)
        row = coded[0] if coded else {"system": name and "lab", "code": name}
        row["day"], row["value"] = day, quantity.get("value", result.get("valueInteger"))
        row["unit"] = quantity.get("code") or quantity.get("unit")
        for normal in (result.get("referenceRange") or ())[:1]:
            row |= {end: (normal.get(end) or {}).get("value") for end in ("low", "high")}
        rows.append(row)
    return rows


def _document(document: Json) -> list[Row]:
    """Its attachments are one document in several forms, of which plain text is the best."""
    attachments = [content["attachment"] for content in document.get("content") or ()]
    for form in ("text/plain", "text/html", "application/xhtml"):
        for attachment in attachments:
            if (media := (attachment.get("contentType") or "").lower()).startswith(form) and attachment.get("data"):
                charset = re.search(r'charset="?([\w-]+)', media)
                try:
                    text = base64.b64decode(attachment["data"]).decode(charset[1] if charset else "utf-8-sig")
                except (ValueError, LookupError):
                    return [{"skip": "DocumentReference whose text is not base64 of the charset that it states"}]
                day = _day(document.get("date"), _period(document.get("context") or {}, "period"))
                text = text if form == "text/plain" else _without_tags(text)
                return [{"day": day, "type": _name(document.get("type") or {}), "text": text}]
    return [{"skip": "DocumentReference with no plain text or HTML inside it"}]


def _without_tags(page: str) -> str:
    page = re.sub(r"(?i)<(style|script)\b[^<]*</\1>", "", page)
    page = re.sub(r"(?i)<(br|/?(p|div|li|tr|h\d))\b[^<>]*>", "\n", page)
    return html.unescape(re.sub(r"(?i)<[a-z/!?][^<>]*>", "", re.sub(r"(?i)</t[dh]>", " ", page)))


READERS: dict[str, Callable[[Json], list[Row]]] = {
    "Patient": _patient,
    "Encounter": _encounter,
    "Coverage": _coverage,
    "Condition": _condition,
    "Procedure": _procedure,
    "MedicationRequest": _request,
    "Medication": lambda medication: _drug(medication.get("code") or {}),
    "Observation": _observation,
    "DocumentReference": _document,
}
