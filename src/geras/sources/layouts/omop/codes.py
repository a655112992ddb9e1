"""The code that the source wrote, from what an OMOP row keeps of it: its two concepts and its source value."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from geras.records import catalogue
from geras.sources.layouts.omop.tables import Concept
from geras.sources.layouts.standards import VOCABULARIES

_LOCAL_CONCEPTS = 2_000_000_000  # From here on, a site's own.
_ICD9CM_CONCEPTS = range(44_819_000, 44_838_000)  # Where Athena's ICD-9-CM lies, as the MIMIC demo shows.
_DOTTED = re.compile(r"(\d{3}|[A-Z]\d[0-9AB]|E\d{3})\.[0-9A-Z]{1,4}")
_UNDOTTED = re.compile(r"(?=.*\d)[0-9A-Z]{3,7}")
_SHAPES = {
    "hcpcs": re.compile(r"[A-V]\d{4}"),
    "cpt": re.compile(r"\d{4}[0-9FTU]"),
    "ndc": re.compile(r"\d{11}"),
    "loinc": re.compile(r"\d{1,6}-\d"),
    "snomed": re.compile(r"[1-9]\d{2,14}[01]0\d"),  # The two digits before the last say that it is a concept.
}


class Written(NamedTuple):
    source_concept: int
    value: str
    concept: int


class Code(NamedTuple):
    system: str  # Empty for a code of both ICD-9 and ICD-10.
    code: str


def codes_of(
    stem: str, rows: Collection[Written], concepts: Mapping[int, Concept], is_text: bool
) -> dict[Written, Code | None]:
    """The source's concept is surest. Then comes a value that has the form of a code, and last the standard concept."""
    bare = {row.value.strip().upper() for row in rows if not row.source_concept}
    # A site's own numbers are sometimes ICD-9 codes by chance, and Britain's Read codes ICD-10 codes.
    undotted = [bool(_by_form(stem, value, True)) for value in bare if _UNDOTTED.fullmatch(value)]
    are_codes = is_text and 2 * sum(undotted) >= len(undotted)

    def code_of(row: Written) -> Code | None:
        source, standard = concepts.get(row.source_concept), concepts.get(row.concept)
        found, value = _of_concept(source), row.value.strip().upper()
        is_local = row.source_concept >= _LOCAL_CONCEPTS
        if not found and (is_local or not source):
            found = _by_form(stem, value, not is_local and (is_text if row.source_concept else are_codes))
            if found and not found.system and row.source_concept and not is_local:
                found = Code("icd9cm" if row.source_concept in _ICD9CM_CONCEPTS else "icd10cm", value)
        found = found or _of_concept(standard)
        if not (found or source or is_local) and stem in ("condition", "procedure") and _is("snomed", value):
            found = Code("snomed", value)
        if stem == "measurement" and (not found or found.system == "snomed") and (name := name_of(row, concepts)):
            return Code("lab", name)  # As SNOMED, a test would pass for a diagnosis.
        return found

    return {row: code_of(row) for row in rows}


def name_of(row: Written, concepts: Mapping[int, Concept]) -> str | None:
    """Of a drug or a test."""
    named = concepts.get(row.concept) or concepts.get(row.source_concept)
    return named.name if named else row.value.strip() if re.search(r"[^\W\d]{2}", row.value) else None


def _of_concept(concept: Concept | None) -> Code | None:
    system = VOCABULARIES.get(concept.vocabulary) if concept else None
    return Code(system, concept.code) if concept and system else None


def _by_form(stem: str, value: str, may_be_undotted: bool) -> Code | None:
    if _DOTTED.fullmatch(value):
        return _icd(value, "diagnosis")
    if stem == "procedure" and re.fullmatch(r"\d\d\.\d\d?", value):
        return _icd(value, "procedure")
    if stem in ("measurement", "observation") and _is("loinc", value):
        return Code("loinc", value)
    if stem == "drug" and _is("ndc", value):
        return Code("ndc", value)
    if not (may_be_undotted and _UNDOTTED.fullmatch(value)):
        return None
    if stem == "condition":
        return _icd(value, "diagnosis")
    if stem == "procedure" and (found := Code("hcpcs", value) if _is("cpt", value) else _icd(value, "procedure")):
        return found
    # Outside the conditions, digits alone are more often a site's own number than a diagnosis.
    diagnosis = _icd(value, "diagnosis") if value[0].isalpha() else None
    is_diagnosis = stem in ("observation", "measurement") or (stem == "procedure" and value[0] in "VZ")
    if _is("hcpcs", value) and not (diagnosis and is_diagnosis):
        return Code("hcpcs", value)
    return diagnosis if stem != "drug" else None


def _icd(value: str, kind: str) -> Code | None:
    systems = catalogue.possible_systems(value, kind)
    return Code(systems[0] if len(systems) == 1 else "", value) if systems else None


def _is(shape: str, value: str) -> bool:
    return _SHAPES[shape].fullmatch(value) is not None
