"""Code systems, and how their codes are written.

geras holds codes in upper case without the dot, and only ever compares them within one system:
E8809 is a fall in ICD-9 and a metabolic disease in ICD-10.
"""

import re
import unicodedata
from datetime import date

DIAGNOSES = ("icd9cm", "icd10cm", "icd10")
PROCEDURES = ("icd9proc", "icd10pcs", "hcpcs")
ANY_DIAGNOSES = (*DIAGNOSES, "snomed")
DRUGS = ("ndc", "rxnorm", "drug")
CLAIM_CODES = DIAGNOSES + PROCEDURES
CARE_CODES = (*CLAIM_CODES, "snomed")  # Those that record a diagnosis or a procedure.
TITLES = {
    "icd9cm": "ICD-9",
    "icd10cm": "ICD-10-CM",
    "icd10": "WHO ICD-10",
    "icd9proc": "ICD-9 procedure",
    "icd10pcs": "ICD-10-PCS",
    "hcpcs": "CPT or HCPCS",
    "ndc": "NDC",
    "rxnorm": "RxNorm",
    "drug": "drug name",
    "loinc": "LOINC",
    "lab": "local test name",
    "snomed": "SNOMED",
}
SYSTEMS = tuple(TITLES)
BY_VERSION = {"diagnosis": {9: "icd9cm", 10: "icd10cm"}, "procedure": {9: "icd9proc", 10: "icd10pcs"}}
US_CHANGE_OVER = date(2015, 10, 1)

_ICD10 = re.compile(r"(?:[A-Z][0-9]|QA)[0-9AB][0-9A-NP-Z]{0,4}")  # Never an O, which looks like a zero.
SHAPES = {
    "icd9cm": re.compile(r"[0-9]{3,5}|V[0-9]{2,4}|E[0-9]{3,4}"),
    "icd10cm": _ICD10,
    "icd10": _ICD10,
    "icd9proc": re.compile(r"[0-9]{2,4}"),
    "icd10pcs": re.compile(r"[0-9A-Z]{7}"),
    "hcpcs": re.compile(r"[0-9A-Z][0-9]{3}[0-9A-Z]"),
}
# Dagger and asterisk marks, fillers, and what keeps a code as text in a spreadsheet: '042 and ="042".
_PADDING = " \t\r\n\0*†+-_.='\""
_HCPCS_WITH_TAIL = re.compile(r"([0-9A-Z]{3,5})(?:\.0|(?:[- ][0-9A-Z]{2})+)?")


def normal_code(system: str, written: str) -> str:
    """The code as geras holds it. It may still lack the shape of its system, and is empty for a filler."""
    text = " ".join(unicodedata.normalize("NFKC", written).split())
    if system in ("drug", "lab"):
        return text.casefold()
    code = text.strip(_PADDING).upper()
    if system == "ndc" and code.count("-") == 2:
        return "".join(part.zfill(width) for part, width in zip(code.split("-"), (5, 4, 2), strict=True))
    if system == "hcpcs" and (found := _HCPCS_WITH_TAIL.fullmatch(code)):
        return found[1].zfill(5) if found[1].isdigit() else found[1]
    head, dot, tail = code.replace(",", ".").partition(".")
    if system not in SHAPES or not dot:
        return code
    width = 2 if system == "icd9proc" else 4 if system == "icd9cm" and head.startswith("E") else 3
    if head.isdigit():
        head = head.zfill(width)  # A spreadsheet turns 016.2 into 16.2, which is not the cancer 162.
    return head + tail if len(head) == width else code


def has_shape(system: str, code: str) -> bool:
    return system not in SHAPES or SHAPES[system].fullmatch(code) is not None


def dotted(system: str, code: str) -> str:
    """The code as clinicians write it."""
    width = {"icd9cm": 4 if code.startswith("E") else 3, "icd10cm": 3, "icd10": 3, "icd9proc": 2}.get(system)
    return f"{code[:width]}.{code[width:]}" if width and len(code) > width else code
