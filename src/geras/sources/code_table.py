"""A user's table of codes: `system`, `code`, and perhaps a `category` for each."""

import re
from collections import defaultdict
from typing import Any

from geras.errors import GerasError
from geras.records.systems import DIAGNOSES, SHAPES, has_shape, normal_code
from geras.records.tables import Records
from geras.sources.cleaning import Cleaning
from geras.sources.codes import stored_as_numbers
from geras.sources.keyed import coded, read_table, text
from geras.sources.mapping import Slot


def read_code_table(given: Any, records: Records) -> dict[str, dict[str, list[str]]]:
    """Patterns by category and system. A diagnosis stands for every code below it too."""
    columns = {"system": coded, "code": code_as_text, "category": text}
    table = read_table(given, "codes", records.engine, columns, ["system", "code"])
    records.paths += table.paths
    category = "category" if "category" in table.columns else "'listed'"
    lists: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, system, written in records.engine.rows(f"SELECT {category}, system, code FROM {table.relation}"):
        if not (name and system and written):
            raise GerasError(f"{table.name}: a row lacks its {' or '.join(table.columns)}. Fill in every cell.")
        code = normal_code(system, re.sub(r"(?<=[0-9.])x+$|(?<=\.)X+$", "", written))
        if system in SHAPES and not has_shape(system, code):
            raise GerasError(f'{table.name}: "{written[:12]}" is not a code of {system}. Write one code in each row.')
        lists[name][system].append(code + "*" * (system in DIAGNOSES or written.endswith("*")))
    return {name: dict(by_system) for name, by_system in lists.items()}


def code_as_text(cleaning: Cleaning, name: str) -> str:
    if stored_as_numbers(cleaning.table, (Slot(name),)):
        cleaning.stop_for_column(name, "codes stored as numbers, which lose their zeros", "Save the column as text.")
    return text(cleaning, name)
