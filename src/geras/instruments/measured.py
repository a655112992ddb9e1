"""Instruments that score a table of measurements: the Fried phenotype, the SPPB and the definitions of sarcopenia.

Each has items. An item is a criterion, which is met when one of its rules holds, or a test with steps of points.
A test that was not done is never a normal one: everything is worked out with it at its least and at its most.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from geras.errors import GerasError
from geras.instruments import measurements
from geras.instruments.definition import MEASURES
from geras.records.sql import all_of, any_of, first_that_holds, is_in, literal, quoted
from geras.settings import read_toml
from geras.sources import keyed

TESTS = {"below": "<", "at_most": "<=", "at_least": ">=", "above": ">"}
Rule = Mapping[str, Any]


@dataclass(frozen=True)
class Measured:
    """A band begins `at_least` at a total, or `when` all the items of one of its lists are met."""

    name: str
    title: str
    citation: str
    bands: Sequence[Mapping[str, Any]]
    cases: Sequence[str]  # The bands that make a label positive.
    criteria: Mapping[str, Sequence[Rule]] = field(default_factory=dict)
    points: Mapping[str, Rule] = field(default_factory=dict)
    tests_are_optional: bool = False  # Whether only the items for which a table has columns count.

    @property
    def band_names(self) -> list[str]:
        return [band["name"] for band in self.bands]

    @property
    def _is_staged(self) -> bool:
        return "when" in self.bands[-1]

    @property
    def columns(self) -> dict[str, keyed.Column]:
        """How to read what it can use. A criterion may be given as yes or no, in place of its measurements."""
        rules = [*(rule for rules in self.criteria.values() for rule in rules), *self.points.values()]
        wanted = dict.fromkeys(name for rule in rules for name in (*rule, *rule.get("when", ())))
        parts = find_measured("sppb").columns if "sppb" in wanted else {}
        return {"sex": keyed.coded, **parts, **measurements.readers(wanted)} | dict.fromkeys(
            self.criteria, keyed.yes_or_no
        )

    def scored(self, given: Collection[str], table_name: str) -> dict[str, str]:
        """The SQL of the output columns, for a table with the `given` ones."""
        items, absent = self._items(given, table_name)
        (least, lowest), (most, highest) = self._at_best_and_worst(items)
        listed = ", ".join(f"CASE WHEN {sql} IS NULL THEN {literal(name)} END" for name, sql in items.items())
        unknown = f"concat_ws(', ', {listed}) || ' unknown'"
        is_known = f"{lowest} = {highest}" + f" OR {lowest} > 0" * self._is_staged
        whole = f"adapted: no {' or '.join(absent)} in the table" if absent and self.tests_are_optional else "published"
        status = [(f"{lowest} = {highest}" if self._is_staged else f"{least} = {most}", literal(whole))]
        if self._is_staged:
            status.append((f"{lowest} > 0", f"'adapted: the stage could be higher, with ' || {unknown}"))
        names = first_that_holds((f"{lowest} = {place}", literal(name)) for place, name in enumerate(self.band_names))
        return {
            self.name: f"CASE WHEN {is_known} THEN {lowest} END"
            if self._is_staged
            else f"CASE WHEN {least} = {most} THEN {least} END",
            f"{self.name}_band": f"CASE WHEN {is_known} THEN {names} END",
            f"{self.name}_status": first_that_holds(status, f"'missing: ' || {unknown}"),
        } | {f"{self.name}_{name}": sql for name, sql in items.items()}

    def label(self, given: Collection[str], table_name: str, from_band: str | None = None) -> str:
        """The SQL of whether a row is a case, or NULL where the tests not done could change that."""
        names = self.band_names
        places = range(names.index(from_band), len(names)) if from_band else list(map(names.index, self.cases))
        at_least, at_most = (
            is_in(band, places) for _, band in self._at_best_and_worst(self._items(given, table_name)[0])
        )
        return f"CASE WHEN ({at_least}) = ({at_most}) THEN {at_least} END"

    def _at_best_and_worst(self, items: Mapping[str, str]) -> list[tuple[str, str]]:
        """The total and the band's number, with each unknown item at no points, and then at all of them."""
        found = []
        for is_most in (False, True):
            filled = {name: f"coalesce({sql}, {is_most * self._most_points(name)})" for name, sql in items.items()}
            total = f"({' + '.join(filled.values())})"

            def begins(band: Mapping[str, Any], filled: Mapping[str, str] = filled, total: str = total) -> str:
                if "when" not in band:
                    return f"{total} >= {band.get('at_least', 0)}"
                return any_of(all_of(f"{filled.get(name, '0')} = 1" for name in names) for names in band["when"])

            places = first_that_holds(
                (begins(band), str(place)) for place, band in reversed(list(enumerate(self.bands)))
            )
            found.append((total, f"({places})"))
        return found

    def _most_points(self, item: str) -> int:
        steps = [
            steps for name, test in self.points.get(item, {}).items() if name != "after" for steps in test.values()
        ]
        return max(map(len, steps), default=1)

    def _items(self, given: Collection[str], table_name: str) -> tuple[dict[str, str], list[str]]:
        """The SQL of each item's points, and the items that the table has no columns for."""
        values = measurements.values_of(given)
        if (
            self.name != "sppb"
            and {"side_by_side_s", "semi_tandem_s", "tandem_s", "chair_stands_s", "gait_speed"} <= values.keys()
        ):
            values["sppb"] = (
                f"coalesce({values.get('sppb', 'NULL')}, {find_measured('sppb').scored(given, table_name)['sppb']})"
            )
        ways = {name: [quoted(name)] * (name in given) + _met(rules, values) for name, rules in self.criteria.items()}
        for name, test in self.points.items():
            ways[name] = [_steps(values[measure], steps) for measure, steps in test.items() if measure in values]
            if ways[name] and ways.get(before := test.get("after", "")):
                ways[name].insert(0, f"CASE WHEN coalesce({', '.join(ways[before])}) = 0 THEN 0 END")
        absent = [name for name in ways if not ways[name]]
        if len(absent) == len(ways) or (absent and not self._is_staged):
            rules = self.criteria.get(absent[0]) or [self.points[absent[0]]]
            needed = dict.fromkeys(
                n for rule in rules for n in (*rule, *rule.get("when", ())) if measurements.readers([n]) or n == "sex"
            )
            raise GerasError(
                f"{table_name} has too little to tell {absent[0]}: it has no column "
                f"{' or '.join(name for name in needed if name not in values)}.\nName each column with its unit, as "
                "the docs do."
            )
        kept = {name: found for name, found in ways.items() if found or not self.tests_are_optional}
        return {
            name: f"CAST(coalesce({', '.join(found or ['NULL'])}) AS INTEGER)" for name, found in kept.items()
        }, absent


def _met(rules: Sequence[Rule], values: Mapping[str, str]) -> list[str]:
    """Of measures that are alternatives, those that were recorded decide. A `fallback` is asked only if none was."""
    usual: dict[str, list[str]] = {}
    fallbacks: dict[str, list[str]] = {}
    for rule in rules:
        tests = {name: test for name, test in rule.items() if name not in ("when", "fallback")} | rule.get("when", {})
        if tests.keys() <= values.keys():
            holds = all_of(_holds(values[name], test) for name, test in tests.items())
            (fallbacks if rule.get("fallback") else usual).setdefault(next(iter(tests)), []).append(holds)
    return [
        f"greatest({', '.join(map(any_of, by_measure.values()))})" for by_measure in (usual, fallbacks) if by_measure
    ]


def _holds(value: str, test: str | Mapping[str, Any]) -> str:
    if isinstance(test, str):
        return f"{value} = {literal(test)}"
    return all_of(f"{value} {TESTS[kind]} {literal(bound)}" for kind, bound in test.items())


def _steps(value: str, test: Mapping[str, Sequence[float]]) -> str:
    """A point for each bound that the value meets, once it is rounded to hundredths."""
    ((kind, bounds),) = test.items()
    return "(" + " + ".join(f"CAST({_holds(f'round({value}, 2)', {kind: bound})} AS INTEGER)" for bound in bounds) + ")"


@cache
def find_measured(name: str) -> Measured:
    return Measured(name, **read_toml(MEASURES / f"{name}.toml"))
