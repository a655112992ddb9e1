"""Whether a score is the published one, an adaptation, or missing, and why.

In SQL a status is one number. Only the few numbers that occur are put into words.
"""

from collections.abc import Collection, Iterable, Iterator

from geras.instruments.formula import Formula
from geras.instruments.patterns import CodeLists
from geras.records.sql import all_of, any_of, first_that_holds, negated
from geras.records.systems import ANY_DIAGNOSES, TITLES
from geras.records.tables import SETTINGS
from geras.records.windows import is_covered

Reason = tuple[str, str]  # An SQL condition, and the words for it.
_MISSING_BITS = 5
_SET_ASIDE = "a row that could change the score was set aside"
_OUTSIDE = "the window lies outside the dates of the data"
_TERM_FACTS = {"age_years": "age", "male": "sex", "white": "race"}


class Status:
    def __init__(self, formula: Formula) -> None:
        self._formula, self._definition, self._facts = formula, formula.definition, formula.facts
        self._records, self._events = formula.facts.records, formula.facts.events
        self._readable = self._definition.diagnosis_systems
        held = [system for system in ANY_DIAGNOSES if system in self._records.codes]
        self._held, self._foreign = held, [s for s in held if self._readable and s not in self._readable]
        self._missing = _possible(self._why_missing(), until_certain=True)
        self._adapted = [] if self.is_always_missing else _possible(self._why_adapted())

    @property
    def is_always_missing(self) -> bool:
        return any(condition == "TRUE" for condition, _ in self._missing)

    @property
    def code(self) -> str:
        """The first reason for having no score, or else a bit for each adaptation."""
        flags = [
            first_that_holds([(c, str(1 << (_MISSING_BITS + place)))], "0")
            for place, (c, _) in enumerate(self._adapted)
        ]
        missing = ((condition, str(place + 1)) for place, (condition, _) in enumerate(self._missing))
        return first_that_holds(missing, " + ".join(flags) or "0")

    @staticmethod
    def has_score(code: str) -> str:
        return f"({code} & {(1 << _MISSING_BITS) - 1}) = 0"

    def words(self, code: int) -> str:
        if missing := code % (1 << _MISSING_BITS):
            return f"missing: {self._missing[missing - 1][1]}"
        reasons = [words for place, (_, words) in enumerate(self._adapted) if code >> (_MISSING_BITS + place) & 1]
        return f"adapted: {'; '.join(reasons)}" if reasons else "published"

    def _why_missing(self) -> Iterator[Reason]:
        definition, dates, records = self._definition, self._facts.index_dates, self._records
        if dates.table:
            yield "NOT is_known", "not in the data"
        if "people" in records.relations and not dates.scores_the_dead:
            yield "death_date <= index_date", "died by the index date"
        if self._held and self._foreign == self._held:
            yield "TRUE", self._cannot_read("the data hold")
        listed = sorted({system for condition in definition.conditions for system in condition.codes})
        if not self._readable and records.codes:
            yield self._lack("system", listed), f"no {self._titles(listed)} codes in the data"
        if definition.settings and records.settings:
            none_there = self._lack("setting", [*definition.settings, None])
            yield none_there, f"no {' or '.join(sorted(definition.settings))} claims in the data"
        if definition.terms and "people" not in records.relations:
            yield ("TRUE", "no table of people, for " + ", ".join(_TERM_FACTS[term] for term in definition.terms))

        diagnoses = dict.fromkeys(ANY_DIAGNOSES, ("*",))
        if dates.scores_the_dead:
            yield "index_date IS NULL", "no diagnosis"
        seen_by = self._held if self._readable else records.codes
        if self._facts.has_cover:
            if (span := self._facts.span) and span.is_sure:
                yield span.misses(definition.window, "index_date"), _OUTSIDE
            unobserved = negated(is_covered(definition.window, "index_date"))
            if records.cover_is_inferred:
                unobserved = all_of([unobserved, negated(self._any(seen_by, settings=None))])
            why = "not covered for the window" + (f" ({records.cover_means})" if records.cover_means else "")
        else:
            unobserved = negated(self._any(seen_by, settings=None))
            why = "no diagnosis in the window" if self._readable else "no record in the window"
        lost = self._facts.has_set_aside([] if self._facts.has_cover else [diagnoses], definition.window, None)
        yield all_of([unobserved, lost]), f"{why}, but a row was set aside"
        yield unobserved, why
        only_foreign = [
            self._any(self._foreign, definition.settings),
            negated(self._any(self._readable, definition.settings)),
        ]
        none_readable = self._lack("system", self._readable) if self._foreign else "FALSE"
        yield any_of([all_of(only_foreign), none_readable]), self._cannot_read("the window holds")
        for term in definition.terms:
            yield f"{_TERM_FACTS[term]} IS NULL", f"{_TERM_FACTS[term]} unknown"

    def _why_adapted(self) -> Iterator[Reason]:
        definition, records, formula = self._definition, self._records, self._formula
        items = formula.items.values()
        for key, reason in definition.adapted.items():
            yield ("TRUE" if key == "always" else self._any([key], definition.settings)), reason
        beyond = frozenset().union(*(item.codes - item.listed for item in items if item.condition.added))
        yield (
            self._events.any(beyond, formula.scope(definition.settings)),
            "counts a code that the authors' list lacks",
        )
        yield (
            self._any(self._foreign, definition.settings),
            f"the window holds {self._titles(self._foreign)} codes, which do not count",
        )
        if not self._facts.index_dates.dated:
            yield "TRUE", "no dates, so no window"
        if (span := self._facts.span) and span.is_sure:
            yield span.begins_inside(definition.window, "index_date"), "the data begin inside the window"
            yield span.ends_inside("index_date"), "the data end inside the window"
            yield span.has_gap_inside(definition.window, "index_date"), "the data have a gap inside the window"
        elif span and self._facts.has_cover:
            yield span.misses(definition.window, "index_date"), _OUTSIDE
        if self._facts.has_cover and records.cover_is_inferred:
            yield negated(is_covered(definition.window, "index_date")), "observed for only part of the window"
        if self._readable:
            yield self._lack("system", ANY_DIAGNOSES), "no diagnoses in the data"
        for expected in definition.expects:
            if expected not in SETTINGS:
                yield self._lack("system", [expected]), f"no {TITLES[expected]} codes in the data"
            elif records.settings:
                yield self._lack("setting", [expected, None]), f"no {expected} claims in the data"
        if any(item.condition.settings for item in items):
            unstated = self._events.scope(definition.window, [None])
            codes = frozenset().union(*(item.codes for item in items if item.condition.settings))
            yield self._events.any(codes, unstated), "setting of care not stated"
        if definition.settings == frozenset({"inpatient"}):
            yield negated(self._any(records.codes, definition.settings)), "no admission in the window"
        yield any_of(item.rests_on_unknown_stay for item in items), "length of stay unknown"
        if definition.min_age:
            yield f"age < {definition.min_age}", f"under {definition.min_age}"
            yield "age IS NULL", "age unknown"
        by_settings: dict[frozenset[str] | None, list[CodeLists]] = {}
        for condition in definition.conditions:
            by_settings.setdefault(condition.settings, []).extend([condition.codes, condition.added])
        aside = (
            self._facts.has_set_aside(lists, definition.window, settings) for settings, lists in by_settings.items()
        )
        yield any_of(aside), _SET_ASIDE

    def _lack(self, column: str, values: Collection[str | None]) -> str:
        return self._facts.lack(column, values, self._definition.window)

    def _any(self, systems: Iterable[str], settings: frozenset[str] | None) -> str:
        return self._events.any(self._events.index.of_systems(systems), self._formula.scope(settings))

    def _cannot_read(self, where: str) -> str:
        readable = {"ICD-10" if system.startswith("icd10") else TITLES[system] for system in self._readable}
        return f"needs {' or '.join(sorted(readable, reverse=True))} codes, and {where} {self._titles(self._foreign)}"

    @staticmethod
    def _titles(systems: Iterable[str]) -> str:
        return " and ".join(TITLES[system] for system in systems)


def _possible(reasons: Iterable[Reason], until_certain: bool = False) -> list[Reason]:
    possible = []
    for reason in (reason for reason in reasons if reason[0] != "FALSE"):
        possible.append(reason)
        if until_certain and reason[0] == "TRUE":
            break
    return possible
