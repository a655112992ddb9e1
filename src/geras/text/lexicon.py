"""The terms to look for, and the concept that each stands for."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.sources.cleaning import Cleaning, Fault
from geras.sources.files.table import trimmed
from geras.sources.keyed import read_table, text
from geras.text.patterns import data, expanded, source
from geras.text.umls import read_umls
from geras.text.values import Scale
from geras.version import VERSION

ROLES = ("terms", "reassuring", "aspects", "with_value", "abbreviations")  # As lexicon.toml explains them.
PLAIN, REASSURING, ASPECT_OF, WITH_VALUE, ABBREVIATION = range(len(ROLES))
_ACRONYMS = r"\b(bmi|i?adl|mmse|moca|slums|sppb|sarc f|tsh|ace|nsaid|ssri)\b"
_SCHEMA = pa.schema({"term": pa.large_string(), "concept": pa.large_string(), "role": pa.int8()})


@dataclass(frozen=True, eq=False)
class Lexicon:
    entries: pa.Table  # `term`, `concept` and `role`.
    domains: Mapping[str, str] = field(default_factory=dict)  # Of the concepts that have one.
    paths: tuple[Path, ...] = ()

    @cached_property
    def concepts(self) -> list[str]:
        return list(pc.unique(self.entries["concept"]).to_pylist())

    @cached_property
    def identity(self) -> str:
        """It changes when the terms or the rules do."""
        digest = hashlib.sha256(f"{VERSION}{source('rules.toml')}{scales()}".encode())
        for batch in self.entries.to_batches(50_000):
            rows = zip(*batch.to_pydict().values(), strict=True)
            digest.update("".join(f"{term}\0{concept}\0{role}\0" for term, concept, role in rows).encode())
        return digest.hexdigest()[:16]

    def plus(self, other: "Lexicon") -> "Lexicon":
        entries = pa.concat_tables([self.entries, other.entries]).combine_chunks()
        return Lexicon(entries, {**self.domains, **other.domains}, self.paths + other.paths)


@cache
def built_in() -> Lexicon:
    rows, domains = [], {}
    for domain, concepts in data("lexicon.toml").items():
        for concept, lists in concepts.items():
            domains[concept] = domain
            rows += [(term, concept, n) for n, role in enumerate(ROLES) for term in expanded(lists.get(role, []))]
    return Lexicon(pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA), domains)


@cache
def scales() -> dict[str, Scale]:
    """The concepts that are scores. A user's own terms for one of them get its values too."""
    return {
        concept: Scale(
            lists["range"][0],
            lists["range"][1],
            {unit: n for units, n in lists.get("units", {}).items() for unit in expanded([units])},
        )
        for concepts in data("lexicon.toml").values()
        for concept, lists in concepts.items()
        if "range" in lists
    }


def concept_in_words(concept: str) -> str:
    words = re.sub(_ACRONYMS, lambda found: found[0].upper(), concept.replace("_", " "))
    return words[:1].upper() + words[1:]


def of_terms(terms: Mapping[str, str]) -> Lexicon:
    if not terms or not all(isinstance(word, str) and word.strip() for pair in terms.items() for word in pair):
        raise GerasError("Give at least one term. Each term and its concept must be text, and not blank.")
    return _of_table(pa.table({"term": list(terms), "concept": list(terms.values())}))


def from_table(given: Any, engine: Engine) -> Lexicon:
    """From a file or table of `term`, `concept` and perhaps `domain`, or from a dict."""
    if isinstance(given, Mapping):
        return of_terms(given)
    columns = {"term": _required, "concept": _required, "domain": text}
    table = read_table(given, "terms", engine, columns, ["term", "concept"])
    return _of_table(engine.arrow(f"SELECT * FROM {table.relation}"), tuple(table.paths))


def from_umls(folder: str | os.PathLike[str], engine: Engine) -> Lexicon:
    """Concepts are CUIs, and their domains are semantic types."""
    return _of_table(*read_umls(Path(folder), engine))


def _required(cleaning: Cleaning, name: str) -> str:
    column = cleaning.mapping.columns[name]
    value = f"nullif({trimmed(cleaning.table.text(column))}, '')"
    cleaning.faults.append(Fault(f"{value} IS NULL", column, f"no {name}", "Fill it in, or remove the row."))
    return value


def _of_table(table: pa.Table, paths: tuple[Path, ...] = ()) -> Lexicon:
    terms = table["term"]
    # "ALL" is not "all", unless the whole table is written in capitals.
    in_capitals = pc.all(pc.equal(terms, pc.utf8_upper(terms))).as_py()
    is_short = pc.match_substring_regex(terms, "^[A-Z]{1,5}$")
    roles = pc.if_else(is_short, PLAIN if in_capitals else ABBREVIATION, PLAIN)
    domains = {}
    if "domain" in table.column_names:
        known = table.filter(table["domain"].is_valid())
        domains = dict(zip(known["concept"].to_pylist(), known["domain"].to_pylist(), strict=True))
    entries = pa.table([terms, table["concept"], roles], _SCHEMA.names).cast(_SCHEMA).combine_chunks()
    return Lexicon(entries, domains, paths)
