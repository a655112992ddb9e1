"""Medicare: DE-SynPUF, and the Research Identifiable Files under their long or short column names."""

from collections.abc import Sequence

from geras.errors import GerasError
from geras.sources.assembly import Assembly
from geras.sources.files.file import File
from geras.sources.layouts.medicare import columns
from geras.sources.layouts.medicare.beneficiaries import read_beneficiaries
from geras.sources.layouts.medicare.claims import read_claims, read_drug_events
from geras.sources.layouts.medicare.columns import is_expected

__all__ = ["is_expected", "read", "recognises"]


def recognises(files: Sequence[File]) -> bool:
    return any(map(_role, files))


def read(files: Sequence[File], assembly: Assembly) -> list[File]:
    used = [file for file in files if _role(file)]
    for file in files:
        if file not in used and "date" in columns.names_in(file.headers) and _has_codes(file):
            raise GerasError(f'{file.name} holds claims, but has no column "BENE_ID" or "DESYNPUF_ID". Rename its own.')
    is_synthetic = any(file.has("desynpuf_id") for file in used)
    assembly.records.layout = "Medicare DE-SynPUF" if is_synthetic else "Medicare RIF"
    assembly.records.cover_means = "Parts A and B without managed care"
    if not assembly.wants("events"):
        return []
    read_claims([file for file in used if _role(file) == "claims"], assembly)
    if assembly.wants_drugs_and_tests:
        read_drug_events([file for file in used if _role(file) == "drugs"], assembly)
    read_beneficiaries([file for file in used if _role(file) == "beneficiaries"], assembly)
    return used


def _has_codes(file: File) -> bool:
    return any(pattern.fullmatch(column) for column in file.headers for pattern in columns.CODES)


def _role(file: File) -> str | None:
    names = columns.names_in(file.headers)
    if "person_id" not in names:
        return None
    if _has_codes(file):
        return "claims"
    if {"filled", "ndc"} <= names.keys():
        return "drugs"
    return "beneficiaries" if "months_a" in names or columns.by_month(file.headers, columns.ENTITLED) else None
