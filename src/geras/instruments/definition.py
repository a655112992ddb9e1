"""An instrument as its definition file states it. docs/definitions.md describes the format."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any

from geras.errors import GerasError, not_one_of
from geras.instruments.patterns import CodeIndex, CodeLists, for_both_forms, is_pattern, split_patterns
from geras.records import catalogue
from geras.records.systems import ANY_DIAGNOSES, CLAIM_CODES
from geras.records.tables import SETTINGS
from geras.records.windows import MAX_WINDOW_DAYS, Window
from geras.settings import Section, read_toml

Instruments = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
FORMAT = 1
DEFAULT = ("segal", "segal_race_free", "kim", "hfrs", "va_fi", "charlson", "elixhauser")
TERMS = {"age_years": "birth_date", "male": "sex", "white": "race"}  # Each with the column that it needs.
MAX_CONDITIONS = 2000
MAX_WEIGHT = 10_000
COLUMN_NAME = "[a-z][a-z0-9_]{0,21}"
MEASURES = Path(__file__).parent / "measures"
QUESTIONNAIRES = Path(__file__).parent / "questionnaires"
_FOLDER = Path(__file__).parent / "definitions"
LISTS = (*CLAIM_CODES, "ndc", "rxnorm", "snomed")
_KEYS = (
    *("format", "name", "extends", "title", "citation", "window_days", "settings", "min_age", "expects"),
    *("intercept", "terms", "link", "divisor", "bands", "frail_from", "adapted", "conditions", "not_in_use"),
)
_CONDITION_KEYS = ("label", "weight", "superseded_by", "settings", "confirm", "added", *LISTS)


@dataclass(frozen=True)
class Confirmation:
    """A diagnosis outside hospital counts only if its code is also on a stay, or recurs later than this."""

    recurs_after_days: int
    long_stay_codes: CodeLists  # On a stay, these count only if it lasted `stay_days`, counting both ends.
    stay_days: int


@dataclass(frozen=True)
class Condition:
    name: str
    label: str
    weight: float
    codes: CodeLists
    added: CodeLists  # Beyond the authors' list. Counting one makes a score adapted.
    settings: frozenset[str] | None
    superseded_by: str | None
    confirmation: Confirmation | None


@dataclass(frozen=True)
class Band:
    name: str
    lowest: float | None  # None for the first band.
    includes_lowest: bool


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    citation: str
    window: Window
    settings: frozenset[str] | None  # None for all.
    min_age: int | None
    expects: tuple[str, ...]  # Settings and code systems without which data are unlike the authors'.
    intercept: float
    terms: Mapping[str, float]
    logistic: bool
    divisor: float
    bands: tuple[Band, ...]
    frail_from: str | None  # The first band that counts as frail.
    adapted: Mapping[str, str]  # Why a score is adapted: "always", or for a window that holds a code system.
    conditions: tuple[Condition, ...]
    not_in_use: Mapping[str, list[str]]  # Why some listed codes match no real code.

    @property
    def frail_bands(self) -> list[str]:
        names = [band.name for band in self.bands]
        return names[names.index(self.frail_from) :] if self.frail_from else []

    @property
    def diagnosis_systems(self) -> set[str]:
        """The kinds of diagnosis that it can read."""
        listed = {system for condition in self.conditions for system in condition.codes}
        return listed & set(ANY_DIAGNOSES)

    @property
    def fields(self) -> set[str]:
        """The optional columns that bear on the score or its status."""
        needed = {TERMS[term] for term in self.terms}
        if self.min_age or "birth_date" in needed:
            needed |= {"birth_date", "age"}
        if any(c.settings or c.confirmation for c in self.conditions) or set(self.expects) & set(SETTINGS):
            needed.add("setting")
        if any(c.confirmation and c.confirmation.long_stay_codes for c in self.conditions):
            needed.add("admitted")
        return needed


def built_in_names() -> list[str]:
    return [*DEFAULT, *sorted({path.stem for path in _FOLDER.glob("*.toml")} - set(DEFAULT))]


def questionnaire_names() -> list[str]:
    return sorted(path.stem for path in QUESTIONNAIRES.glob("*.toml"))


def is_questionnaire(name: str) -> bool:
    if _is_path(name):
        return "items" in read_toml(Path(name))
    return name.lower().replace("-", "_") in questionnaire_names()


def measured_names() -> list[str]:
    """The instruments that score a table of measurements, and not records."""
    return sorted(path.stem for path in MEASURES.glob("*.toml"))


def instrument_names(wanted: Instruments) -> list[str]:
    """Instruments by name or by the path of a definition file, in a list or separated by commas."""
    if isinstance(wanted, str | os.PathLike):
        wanted = [wanted] if Path(wanted).is_file() else str(wanted).split(",")
    return list(dict.fromkeys(filter(None, (str(name).strip() for name in wanted or DEFAULT))))


def find_definitions(wanted: Instruments) -> list[Definition]:
    definitions = [_parse(Path(name)) if _is_path(name) else built_in(name) for name in _for_claims(wanted)]
    if not definitions:
        raise GerasError(f"No instrument is named. The choices are: {', '.join(built_in_names())}.")
    columns = [d.name + suffix for d in definitions for suffix in ("", "_band", "_status")]
    if clashes := sorted({name for name in columns if columns.count(name) > 1 or name in ("person_id", "index_date")}):
        raise GerasError(f'Two columns would be called "{clashes[0]}". Give each instrument a name of its own.')
    return definitions


def _for_claims(wanted: Instruments) -> list[str]:
    for name in filter(is_questionnaire, names := instrument_names(wanted)):
        raise GerasError(f"{name} scores a table of answers. Score it apart from the instruments for claims.")
    return names


def with_window(definition: Definition, days: int | None) -> Definition:
    if days is None or days == definition.window.days:
        return definition
    if not isinstance(days, Integral) or not 1 <= days <= MAX_WINDOW_DAYS:
        raise GerasError(f"A window is a whole number of days from 1 to {MAX_WINDOW_DAYS}.")
    reasons = [definition.adapted.get("always"), f"window of {days} days, not {definition.window.days}"]
    adapted = {**definition.adapted, "always": "; ".join(filter(None, reasons))}
    return replace(definition, window=Window(int(days)), adapted=adapted)


@cache
def built_in(name: str) -> Definition:
    return _parse(_built_in_path(name))


def _is_path(name: str) -> bool:
    return name.lower().endswith(".toml")


def _built_in_path(name: str) -> Path:
    if (key := name.lower().replace("-", "_")) not in built_in_names():
        if key in measured_names():
            raise GerasError(f"{key} scores a table of measurements. Score it apart from the instruments for claims.")
        choices = built_in_names() + measured_names() + questionnaire_names()
        raise GerasError(not_one_of("an instrument", name, choices) + " Or give a .toml definition file.")
    return _FOLDER / f"{key}.toml"


def built_in_content(name: str) -> dict[str, Any]:
    return _content(_built_in_path(name))


def _content(path: Path, depth: int = 0) -> dict[str, Any]:
    """A file's settings, laid over those of the definition that it extends."""
    content = read_toml(path)
    top = Section(content, path.name, keys=_KEYS)
    if (top.get("format", int) or FORMAT) > FORMAT:
        raise top.error("this definition was written for a later version of geras. Upgrade geras.")
    top.require("name", str)
    if not (is_ours := path.parent == _FOLDER):
        _refuse_bare_headings(top)
    if not (parent := top.get("extends", str)):
        return content
    if depth > 10:
        raise top.error('"extends" goes round in a circle.')
    base = _content(path.parent / parent if _is_path(parent) else _built_in_path(parent), depth + 1)
    changed = {"title": content["name"], "adapted": {"always": f"a variant of {base['name']}"}}
    return _overlaid(base if is_ours else _overlaid(base, changed), content)


def _refuse_bare_headings(top: Section) -> None:
    """I50 matches that code alone, which no claim carries. It is nearly always meant as I50*."""
    unused, listed = top.section("not_in_use"), top.section("conditions")
    excused = {pattern for reason in unused.content for pattern in split_patterns(unused.require(reason, str))}
    for section in map(listed.section, listed.content):
        for system in section.content.keys() & {"icd9cm", "icd10cm", "icd10"}:
            patterns, known_as = code_lists(section).get(system, ()), "icd9cm" if system == "icd9cm" else "icd10cm"
            for pattern in (p for p in patterns if "*" not in p and p not in excused):
                # WHO's codes have four characters, so most of them are headings in ICD-10-CM.
                first = pattern.partition("-")[0]
                below = catalogue.codes_below(known_as, first) if system != "icd10" or len(first) == 3 else []
                if below and not CodeIndex({system: below}).matching({system: patterns}):
                    meant = pattern.replace("-", "*-") + "*"
                    raise section.error(
                        f'"{pattern}" is a heading, and matches no code below it. Write "{meant}", '
                        "or list it under [not_in_use] if you mean the heading alone."
                    )


def _overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _overlaid(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def _parse(path: Path) -> Definition:
    return definition_of(Section(_content(path), path.name))


def definition_of(top: Section) -> Definition:
    if not re.fullmatch(COLUMN_NAME, name := top.require("name", str)):
        raise top.error('"name" heads a column, so use up to 22 lower-case letters, digits and underscores.')
    if not 1 <= (days := top.require("window_days", int)) <= MAX_WINDOW_DAYS:
        raise top.error(f'"window_days" must be from 1 to {MAX_WINDOW_DAYS}.')
    if (divisor := top.get("divisor", float)) is not None and divisor <= 0:
        raise top.error('"divisor" must be above zero.')
    settings = frozenset(top.choices("settings", SETTINGS)) or None
    listed = top.section("conditions")
    if not 0 < len(listed.content) <= MAX_CONDITIONS:
        raise top.error(f"give from 1 to {MAX_CONDITIONS} conditions, each under [conditions.its_name].")
    conditions = tuple(_condition(listed, key, settings) for key in listed.content)
    bands = _bands(top)
    terms, adapted = top.section("terms", TERMS), top.section("adapted", ("always", *LISTS))
    reasons = {key: reason for key in adapted.content if (reason := adapted.get(key, str))}
    if any("icd10cm" in lists and "icd10" not in lists for lists in listed.content.values()):
        reasons.setdefault("icd10", "WHO ICD-10 codes read with ICD-10-CM lists")
    unused = top.section("not_in_use")
    return Definition(
        name=name,
        title=top.get("title", str) or name,
        citation=" ".join((top.get("citation", str) or "").split()),
        window=Window(days),
        settings=settings,
        min_age=top.get("min_age", int),
        expects=tuple(top.choices("expects", (*SETTINGS, *LISTS))),
        intercept=top.get("intercept", float) or 0.0,
        terms={term: weight for term in terms.content if (weight := terms.require(term, float))},
        logistic=top.choice("link", ("identity", "logistic")) == "logistic",
        divisor=divisor or 1.0,
        bands=bands,
        frail_from=top.choice("frail_from", [band.name for band in bands]),
        adapted=reasons,
        conditions=conditions,
        not_in_use={reason: split_patterns(unused.require(reason, str)) for reason in unused.content},
    )


def _condition(listed: Section, name: str, settings: frozenset[str] | None) -> Condition:
    section = listed.section(name, _CONDITION_KEYS)
    if abs(weight := section.require("weight", float)) > MAX_WEIGHT:
        raise section.error(f'"weight" must be within {MAX_WEIGHT} of zero.')
    codes = code_lists(section)
    if not codes:
        raise section.error(f"no codes are listed. Give them under one of: {', '.join(LISTS)}.")
    confirmation = None
    if rule := section.section("confirm", ("recurs_after_days", "long_stay_codes", "stay_days")).content:
        confirm = section.section("confirm")
        confirmation = Confirmation(
            confirm.require("recurs_after_days", int),
            code_lists(confirm.section("long_stay_codes", LISTS)),
            confirm.require("stay_days", int) if "long_stay_codes" in rule else 0,
        )
    return Condition(
        name=name,
        label=section.get("label", str) or name.replace("_", " "),
        weight=weight,
        codes=codes,
        added=code_lists(section.section("added", LISTS)),
        settings=frozenset(section.choices("settings", SETTINGS)) or settings,
        superseded_by=section.choice("superseded_by", (other for other in listed.content if other != name)),
        confirmation=confirmation,
    )


def code_lists(section: Section) -> CodeLists:
    lists = {}
    for system in LISTS:
        if patterns := split_patterns("\n".join(section.several(system, str))):
            for pattern in patterns:
                if not is_pattern(pattern):
                    raise section.error(f'"{pattern}" is not a code (4280), a prefix (I50*) or a range (E1050-E1093).')
            lists[system] = patterns
    return for_both_forms(lists)


def _bands(top: Section) -> tuple[Band, ...]:
    bands = []
    for place, section in enumerate(top.sections("bands", ("name", "at_least", "above"))):
        bounds = [section.require(key, float) for key in ("at_least", "above") if key in section.content]
        if len(bounds) != min(place, 1):
            raise section.error('the first band has no bound, and each later one has "at_least" or "above".')
        bands.append(Band(section.require("name", str), next(iter(bounds), None), "at_least" in section.content))
    if any(low.lowest is not None and (high.lowest or 0) <= low.lowest for low, high in pairwise(bands)):
        raise top.error("list the bands from the lowest to the highest.")
    return tuple(bands)
