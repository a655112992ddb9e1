"""Each point of a score, traced to the dated records behind it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from geras.instruments.confirmation import confirmed_codes
from geras.instruments.definition import Definition
from geras.instruments.formula import TERM_VALUES, Formula, Item
from geras.instruments.scorer import Scorer, narrowed
from geras.records import catalogue
from geras.records.sql import all_of, quoted
from geras.records.systems import dotted
from geras.records.tables import Records
from geras.records.windows import IndexDates

_Key = tuple[Any, date | None]  # A person and an index date.
_TERM_LABELS = {"age_years": "age {:.2f} years", "male": "male", "white": "white"}


@dataclass(frozen=True)
class Evidence:
    """One code, with the days on which it was recorded."""

    system: str
    code: str  # As clinicians write it. Empty where any record would do.
    title: str
    settings: list[str]
    days: list[date]


@dataclass(frozen=True)
class Line:
    label: str
    points: float
    note: str = ""
    evidence: Sequence[Evidence] = ()


@dataclass(frozen=True)
class Explanation:
    """The points add up to the score, or to its log-odds if the instrument is logistic."""

    person_id: Any
    index_date: date | None
    definition: Definition
    score: float | None
    band: str | None
    status: str
    lines: list[Line]


def explain(
    records: Records, definitions: Sequence[Definition], index_dates: IndexDates, rows: str
) -> list[Explanation]:
    """Explain the people and index dates of a query, which should be few."""
    with records.engine.step("Gathering the evidence"):
        records, index_dates = narrowed(records, index_dates, rows)
    scorer = Scorer(records, definitions, index_dates)
    scores, engine = scorer.scores(), records.engine
    facts = engine.table(f"SELECT * FROM {scorer.rows}")
    explanations = []
    for name, formula in scorer.formulas.items():
        tracer = _Tracer(formula, facts) if scores.kinds(name)["missing"] < scores.rows else None
        band = quoted(f"{name}_band") if formula.definition.bands else "NULL"
        results = (
            f"SELECT person_id, index_date, {quoted(name)}, {band}, {quoted(f'{name}_status')} FROM {scores.relation}"
        )
        for person, day, score, band_name, status in engine.rows(results):
            lines = list(tracer.lines((person, day))) if tracer and score is not None else []
            explanations.append(Explanation(person, day, formula.definition, score, band_name, status, lines))
    return sorted(explanations, key=lambda e: (e.person_id, e.index_date or date.min))


class _Tracer:
    """Asks the engine the scorer's own questions, so that an explanation cannot disagree with its score."""

    def __init__(self, formula: Formula, facts: str) -> None:
        self._formula, self._definition = formula, formula.definition
        self._index = index = formula.facts.events.index
        records, dates = formula.facts.records, formula.facts.index_dates
        events = records.relations["events"]
        self._items = items = list(formula.items.values())
        terms = ", ".join(f"CAST({TERM_VALUES[term]} AS DOUBLE)" for term in self._definition.terms)
        counts = ", ".join(map(formula.counts, items))
        found = records.engine.rows(f"SELECT person_id, index_date, [{terms}], [{counts}] FROM {facts}")
        self._facts = {(person, day): answers for person, day, *answers in found}

        self._seen: dict[tuple[_Key, Any], dict[int, list[tuple[date | None, str | None]]]] = defaultdict(dict)
        places = {pair: place for place, pair in enumerate(zip(index.systems, index.codes, strict=True))}
        for scope in {item.scope for item in items}:
            in_scope = all_of([dates.holds(scope.window, "e.date"), scope.has_setting("e.setting", records.settings)])
            for person, day, system, code, seen in records.engine.rows(
                "SELECT e.person_id, i.index_date, system, code, list(DISTINCT (e.date, setting)) "
                f"FROM {events} e {dates.join_to('e')} WHERE {in_scope} GROUP BY 1, 2, 3, 4"
            ):
                self._seen[(person, day), scope][places[system, code]] = seen

        self._confirmed = {
            (item.condition.name, (person, day), place)
            for item in items
            if (rule := item.condition.confirmation) and item.present != "FALSE"
            for person, day, place, confirmed, _ in records.engine.rows(
                confirmed_codes(records.engine, events, formula.facts.events, dates, item.codes, item.scope, rule)
            )
            if confirmed
        }

    def lines(self, key: _Key) -> Iterator[Line]:
        definition = self._definition
        term_values, counted = self._facts[key]
        if definition.intercept:
            yield Line("constant", definition.intercept / definition.divisor)
        for (term, weight), value in zip(definition.terms.items(), term_values, strict=True):
            if value:
                yield Line(_TERM_LABELS[term].format(value), weight * value / definition.divisor)
        lines = [self._line(item, counts, key) for item, counts in zip(self._items, counted, strict=True)]
        yield from sorted(filter(None, lines), key=lambda line: (bool(line.note), -line.points))

    def _line(self, item: Item, counts: bool, key: _Key) -> Line | None:
        condition, seen = item.condition, self._seen[key, item.scope]
        places = sorted(item.codes & seen.keys())
        if not places:
            return None
        confirmed = [place for place in places if (condition.name, key, place) in self._confirmed]
        if all(patterns == ["*"] for patterns in condition.codes.values()):
            evidence = [_evidence("", "", [record for place in places for record in seen[place]])]
        else:
            evidence = [_evidence(self._index.systems[p], self._index.codes[p], seen[p]) for p in confirmed or places]
        if counts:
            return Line(condition.label, condition.weight / self._definition.divisor, "", evidence)
        if condition.confirmation and not confirmed:
            days = condition.confirmation.recurs_after_days
            note = f"not confirmed by a long enough stay, or by the same code more than {days} days apart"
        else:
            note = f"replaced by {self._formula.items[condition.superseded_by or ''].condition.label}"
        return Line(condition.label, 0.0, note, evidence)


def _evidence(system: str, code: str, seen: list[tuple[date | None, str | None]]) -> Evidence:
    return Evidence(
        system,
        dotted(system, code),
        catalogue.title(system, code),
        sorted({setting for _, setting in seen if setting}),
        sorted({day for day, _ in seen if day}),
    )
