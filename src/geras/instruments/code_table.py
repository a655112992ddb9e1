"""A user's table of codes: `system`, `code`, and perhaps a `category` for each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from geras.errors import GerasError
from geras.instruments.patterns import for_both_forms, is_pattern
from geras.records.systems import DIAGNOSES, SHAPES, has_shape, normal_code
from geras.records.tables import Records
from geras.sources.cleaning import Cleaning
from geras.sources.codes import stored_as_numbers
from geras.sources.keyed import coded, read_table, text
from geras.sources.mapping import Slot


def read_code_table(given: Any, records: Records) -> dict[str, dict[str, list[str]]]:
    """Patterns by category and system. A diagnosis, or a product's NDC, stands for every code below it too."""
    columns = {"system": coded, "code": code_as_text, "category": text}
    table = read_table(given, "codes", records.engine, columns, ["system", "code"])
    records.paths += table.paths
    category = "category" if "category" in table.columns else "'listed'"
    lists: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, system, written in records.engine.rows(f"SELECT {category}, system, code FROM {table.relation}"):
        if not (name and system and written):
            raise GerasError(f"{table.name}: a row lacks its {' or '.join(table.columns)}. Fill in every cell.")
        if not (pattern := _pattern(system, written)):
            raise GerasError(
                f'{table.name}: "{written[:16]}" is not a code of {system}. Write one code in each row, or a range of '
                "diagnoses whose ends are of one length, as in C00-C96."
            )
        lists[name]["icd10cm" if system == "icd10" else system].append(pattern)
    return {name: for_both_forms(by_system) for name, by_system in lists.items()}


def _pattern(system: str, written: str) -> str | None:
    ends = re.split(r"\s*[-\N{EN DASH}]\s*(?=\w)", written) if system in DIAGNOSES else [written]
    codes = [normal_code(system, re.sub(r"(?<=[0-9.])x+$|(?<=\.)X+$", "", end)) for end in ends]
    if system in SHAPES and not all(has_shape(system, code) for code in codes):
        return None
    if system in DIAGNOSES:
        return pattern if is_pattern(pattern := "-".join(f"{code}*" for code in codes)) else None
    (code,) = codes
    if system == "ndc" and code.count("-") == 1:
        code = "".join(part.zfill(width) for part, width in zip(code.split("-"), (5, 4), strict=True))
    return code + "*" * ((system != "drug" and written.endswith("*")) or (system == "ndc" and len(code) == 9))


def united(lists: Iterable[Mapping[str, Sequence[str]]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for codes in lists:
        for system, patterns in codes.items():
            found.setdefault(system, []).extend(patterns)
    return found


def code_as_text(cleaning: Cleaning, name: str) -> str:
    if stored_as_numbers(cleaning.table, (Slot(name),)):
        cleaning.stop_for_column(name, "codes stored as numbers, which lose their zeros", "Save the column as text.")
    return text(cleaning, name)
