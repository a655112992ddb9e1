"""A questionnaire as its file states it, and its scores in SQL. docs/questionnaires.md describes the format.

A missing answer is never a zero: everything is worked out with it at its least and at its most.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from geras.errors import not_one_of
from geras.instruments import measurements
from geras.instruments.definition import COLUMN_NAME, FORMAT, QUESTIONNAIRES
from geras.instruments.measured import TESTS
from geras.records.sql import all_of, first_that_holds, literal
from geras.settings import Section, read_toml
from geras.sources.files.file import column_key

CODINGS = ("points", "yes-no", "one-two")
FLAGS = ("not_flagged", "flagged")
MAX_POINTS, MAX_ITEMS = 20, 200
_KEYS = ("format", "name", "title", "citation", "adapted", "answers", "missing", "items")
_SCORING_KEYS = ("bands", "other_bands", "domains", "look_up")
Bands = Sequence[tuple[str, int]]  # Each with the total at which it begins.


@dataclass(frozen=True)
class Item:
    name: str
    topic: str
    least: int = 0
    most: int = 1
    reversed: bool = False  # Whether "no", or the lowest number, scores the most.
    words: tuple[tuple[str, ...], ...] = ()  # For each number of points.
    measure: tuple[str, str, tuple[float, ...]] | None = None  # Which, a test, and a bound for each point.

    @property
    def column(self) -> str:
        return column_key(self.name)

    @property
    def is_yes_or_no(self) -> bool:
        return (self.least, self.most) == (0, 1)

    def turned(self, number: int) -> int:
        """The points for an answer, or the answer for some points."""
        return self.least + self.most - number if self.reversed else number

    def answer(self, points: int) -> str:
        if self.words:
            return self.words[points - self.least][0]
        return ("no", "yes")[self.turned(points)] if self.is_yes_or_no else str(self.turned(points))

    def content(self) -> dict[str, Any]:
        """As a file has it."""
        content = {"topic": self.topic, "scale": [self.least, self.most], "reversed": self.reversed}
        content |= {"words": self.words} if self.words else {}
        return content | ({"from": {self.measure[0]: {self.measure[1]: self.measure[2]}}} if self.measure else {})


@dataclass(frozen=True)
class Domain:
    items: Sequence[Item]
    at_risk_from: int | None
    risk_ignores: Sequence[str]


@dataclass(frozen=True)
class Cell:
    """A row of a short form's look-up table, for a pattern of points or else for a total."""

    points: Sequence[int]
    total: int | None
    probability: float
    flagged: bool


@dataclass(frozen=True)
class Questionnaire:
    name: str
    title: str
    items: Sequence[Item]
    bands: Bands
    citation: str = ""
    adapted: str = ""
    answers: str | None = None  # What its numbers mean, where the file settles that.
    missing: Sequence[str] = ()
    other_bands: Mapping[str, Bands] = field(default_factory=dict)
    domains: Mapping[str, Domain] = field(default_factory=dict)
    look_up: Sequence[Cell] = ()

    @property
    def band_names(self) -> Sequence[str]:
        return FLAGS if self.look_up else [name for name, _ in self.bands]

    def scored(self, points: Mapping[Item, str]) -> dict[str, str]:
        """The SQL of the output columns, given that of each item's points."""

        def total(items: Sequence[Item]) -> list[str]:
            ends = ([f"coalesce({points[i]}, {getattr(i, end)})" for i in items] for end in ("least", "most"))
            return [f"({' + '.join(terms)})" for terms in ends]

        whole = total(self.items)
        if self.look_up:
            score = _settled(self._looked_up(points, whole, lambda cell: literal(cell.probability)))
            flags = self._looked_up(points, whole, lambda cell: str(int(cell.flagged)))
            score, band = f"CAST({score} AS DOUBLE)", _band(flags, list(zip(FLAGS, (0, 1), strict=True)))
        else:
            score, band = _settled(whole), _band(whole, self.bands)
        unknown = ", ".join(f"CASE WHEN {points[item]} IS NULL THEN {literal(item.name)} END" for item in self.items)
        status = [(" = ".join(whole), literal(f"adapted: {self.adapted}" if self.adapted else "published"))]
        columns = {
            "": f"CASE WHEN {status[0][0]} THEN {score} END",
            "_band": band,
            "_status": first_that_holds(status, f"'missing: ' || concat_ws(', ', {unknown}) || ' unknown'"),
        }
        columns |= {f"_band_{name}": _band(whole, bands) for name, bands in self.other_bands.items()}
        for name, domain in self.domains.items():
            columns[f"_{name}"] = _settled(total(domain.items))
            if domain.at_risk_from is not None:
                ends = total([item for item in domain.items if item.name not in domain.risk_ignores])
                columns[f"_{name}_at_risk"] = _settled(f"CAST({e} >= {domain.at_risk_from} AS INTEGER)" for e in ends)
        return {self.name + suffix: sql for suffix, sql in columns.items()}

    def _looked_up(self, points: Mapping[Item, str], total: Sequence[str], value: Callable[[Cell], str]) -> list[str]:
        """The least and the greatest value among the rows that a person's answers allow."""

        def allows(cell: Cell) -> str:
            if cell.total is not None:
                return f"{cell.total} BETWEEN {total[0]} AND {total[1]}"
            return all_of(f"coalesce({points[i]}, {n}) = {n}" for i, n in zip(self.items, cell.points, strict=True))

        values = ", ".join(f"CASE WHEN {allows(cell)} THEN {value(cell)} END" for cell in self.look_up)
        return [f"least({values})", f"greatest({values})"]


def _settled(ends: Iterable[str]) -> str:
    least, most = ends
    return f"CASE WHEN ({least}) = ({most}) THEN {least} END"


def _band(totals: Sequence[str], bands: Bands) -> str:
    upper = [(literal(name), begins) for name, begins in reversed(bands[1:])]
    return _settled(
        first_that_holds(((f"{total} >= {begins}", name) for name, begins in upper), literal(bands[0][0]))
        for total in totals
    )


def find_questionnaire(name: str) -> Questionnaire:
    """A published one, or one in a file."""
    is_ours = not name.lower().endswith(".toml")
    path = QUESTIONNAIRES / f"{name.lower().replace('-', '_')}.toml" if is_ours else Path(name)
    top = Section(read_toml(path), path.name, keys=(*_KEYS, *_SCORING_KEYS))
    if (top.get("format", int) or FORMAT) > FORMAT:
        raise top.error("this definition was written for a later version of geras. Upgrade geras.")
    if not re.fullmatch(COLUMN_NAME, top.require("name", str)):
        raise top.error('"name" must be up to 22 lower-case letters, digits and underscores.')
    listed, others, domains = map(top.section, ("items", "other_bands", "domains"))
    items = [_item(key, listed.section(key, ("topic", "scale", "reversed", "words", "from"))) for key in listed.content]
    if not 1 <= len({item.column for item in items}) == len(items) <= MAX_ITEMS:
        raise top.error(f"[items] must list from 1 to {MAX_ITEMS} items, each with a column of its own.")
    if top.content["name"] in ("person_id", *(item.column for item in items)):
        raise top.error('"name" cannot be that of a column of answers.')
    cells = [_cell(row, items) for row in top.sections("look_up", ("points", "total", "probability", "flagged"))]
    _require_every_cell(top, cells, items)
    return Questionnaire(
        name=top.content["name"],
        title=top.get("title", str) or top.content["name"],
        items=items,
        bands=[] if cells else _bands(top, "bands"),
        citation=top.get("citation", str) or "",
        adapted=top.get("adapted", str) or "",
        answers=top.choice("answers", CODINGS),
        missing=top.several("missing", str),
        other_bands={key: _bands(others, key) for key in others.content},
        domains={key: _domain(domains, key, items) for key in domains.content},
        look_up=cells,
    )


def _item(name: str, section: Section) -> Item:
    levels = section.content.get("words", [])
    if not isinstance(levels, list) or not all(levels):
        raise section.error('"words" must be a list, with the words for each number of points.')
    words = tuple(
        tuple(Section({"words": level}, section.file, section.path).several("words", str)) for level in levels
    )
    scale = section.several("scale", int) or [0, max(1, len(words) - 1)]
    if len(scale) != 2 or not 0 <= scale[0] < scale[1] <= MAX_POINTS or len(words) not in (0, scale[1] - scale[0] + 1):
        raise section.error(
            f'"scale" must be the least and most points, within 0 to {MAX_POINTS}, and fit any "words".'
        )
    measure, measures = None, section.section("from")
    for key in measures.content:
        test = measures.section(key, TESTS)
        bounds = tuple(bound for kind in test.content for bound in test.several(kind, float))
        if measure or not measurements.readers([key]) or len(test.content) != 1 or len(bounds) != scale[1] - scale[0]:
            raise section.error('"from" must be one measure with a bound for each point, like { bmi.below = [18.5] }.')
        measure = (key, next(iter(test.content)), bounds)
    is_reversed = bool(section.get("reversed", bool))
    return Item(name, section.get("topic", str) or name, scale[0], scale[1], is_reversed, words, measure)


def _bands(top: Section, key: str) -> Bands:
    bands = [(b.require("name", str), b.get("at_least", int) or 0) for b in top.sections(key, ("name", "at_least"))]
    if len(dict(bands)) < max(2, len(bands)) or any(lower[1] >= higher[1] for lower, higher in pairwise(bands)):
        raise top.error(f'"{key}" must list two or more bands with different names, in rising order of at_least.')
    return bands


def _domain(domains: Section, key: str, items: Sequence[Item]) -> Domain:
    section, names = domains.section(key, ("first", "last", "at_risk_from", "risk_ignores")), [i.name for i in items]
    for end in ("first", "last"):
        if section.require(end, str) not in names:
            raise section.error(not_one_of("an item", section.content[end], names))
    members = items[names.index(section.content["first"]) : names.index(section.content["last"]) + 1]
    ignored = section.choices("risk_ignores", names)
    if all(item.name in ignored for item in members):
        raise section.error("this domain has no items. Is its first item after its last?")
    return Domain(members, section.get("at_risk_from", int), ignored)


def _cell(row: Section, items: Sequence[Item]) -> Cell:
    points, total = tuple(row.several("points", int)), row.get("total", int)
    if len(points) != (len(items) if total is None else 0):
        raise row.error('each row needs "points", with a number for each item, or else a "total".')
    return Cell(points, total, row.require("probability", float), row.require("flagged", bool))


def _require_every_cell(top: Section, cells: Sequence[Cell], items: Sequence[Item]) -> None:
    """A gap would pass off a neighbouring row as certain."""
    if not cells:
        return
    totals = range(sum(item.least for item in items), sum(item.most for item in items) + 1)
    patterns: list[tuple[int, ...]] = [()]
    for item in items:
        patterns = [(*p, n) for p in patterns[: len(cells) + 1] for n in range(item.least, item.most + 1)]
    by_total = sorted(-1 if cell.total is None else cell.total for cell in cells) == list(totals)
    if not by_total and sorted(tuple(cell.points) for cell in cells) != patterns:
        raise top.error('"look_up" must have one row for each pattern of points, or one for each total.')
