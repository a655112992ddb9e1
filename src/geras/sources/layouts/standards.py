"""What OMOP, FHIR and MEDS have in common."""

from collections.abc import Iterable

# By OMOP's name for the vocabulary, in lower case. MEDS uses these too.
VOCABULARIES = {
    "icd9cm": "icd9cm",
    "icd10cm": "icd10cm",
    "icd10": "icd10",
    "icd9proc": "icd9proc",
    "icd10pcs": "icd10pcs",
    "cpt4": "hcpcs",
    "hcpcs": "hcpcs",
    "ndc": "ndc",
    "rxnorm": "rxnorm",
    "loinc": "loinc",
    "snomed": "snomed",
}
NO_DIAGNOSIS_CODE = "a condition with no ICD or SNOMED code"
LOCAL_CODE = "a code of no system that geras reads"
_BEST_FIRST = ("icd10cm", "icd10", "icd9cm", "icd10pcs", "icd9proc", "hcpcs", "rxnorm", "ndc", "loinc", "snomed")


def in_best_system(codings: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Of one thing said in several systems, the codes in that which most indices read."""
    found = dict.fromkeys(codings)
    best = min((system for system, _ in found), key=_BEST_FIRST.index, default=None)
    return [coding for coding in found if coding[0] == best]
