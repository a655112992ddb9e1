"""Instruments that count criteria in a table of measurements, such as the Fried phenotype.

A test that was not done is never a normal one: SQL's unknown carries through every rule.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from geras.errors import GerasError
from geras.instruments.definition import MEASURES, Band, bands_of
from geras.instruments.formula import band_of
from geras.records.sql import all_of, any_of, first_that_holds, literal, quoted
from geras.settings import Section, read_toml
from geras.sources import keyed

_TESTS = {"below": "<", "at_most": "<=", "at_least": ">=", "above": ">"}
_METRES_IN_15_FEET, _KG_IN_A_POUND = 4.572, 0.45359237
# Measures that follow from others, each with the ones that it needs.
_DERIVED = (
    ("bmi", "{weight_kg} / pow({height_cm} / 100, 2)"),
    ("walk_15ft_s", f"{_METRES_IN_15_FEET} / CASE WHEN {{gait_speed}} = 0 THEN 1e-3 ELSE {{gait_speed}} END"),
    ("weight_loss_lb", f"{{weight_loss_kg}} / {_KG_IN_A_POUND}"),
    (
        "weight_loss_percent",
        f"100 * {{weight_loss_lb}} / nullif({{weight_loss_lb}} + {{weight_kg}} / {_KG_IN_A_POUND}, 0)",
    ),
)


@dataclass(frozen=True)
class Measured:
    name: str
    title: str
    bands: tuple[Band, ...]
    frail_from: str
    measures: Mapping[str, tuple[float, float]]
    criteria: Mapping[str, list[dict[str, Any]]]

    @property
    def columns(self) -> dict[str, keyed.Column]:
        """How to read what it can use. A criterion may be given as yes or no, in place of its measurements."""
        numbers = {name: keyed.number(*limits) for name, limits in self.measures.items()}
        return {"sex": keyed.coded, **numbers} | dict.fromkeys(self.criteria, keyed.yes_or_no)

    def scored(self, given: Collection[str], table_name: str) -> tuple[dict[str, str], str]:
        """The SQL of the output columns for a table with the `given` ones, and of whether a row is frail.

        There is no total while a criterion is unknown, but there is a band if that cannot change it.
        """
        values = {name: quoted(name) for name in ("sex", *self.measures) if name in given}
        for name, formula in _DERIVED:
            if all(needed in values for needed in self.measures if f"{{{needed}}}" in formula):
                values[name] = f"coalesce({values.get(name, 'NULL')}, round({formula.format(**values)}, 9))"
        met = {name: self._met(name, values, name in given, table_name) for name in self.criteria}
        least, most = (
            "(" + " + ".join(f"CAST(coalesce({sql}, {unknown}) AS INTEGER)" for sql in met.values()) + ")"
            for unknown in ("FALSE", "TRUE")
        )
        lowest, highest = band_of(self.bands, least), band_of(self.bands, most)
        unknown = ", ".join(f"CASE WHEN {sql} IS NULL THEN {literal(name)} END" for name, sql in met.items())
        columns = {
            self.name: f"CASE WHEN {least} = {most} THEN {least} END",
            f"{self.name}_band": f"CASE WHEN {lowest} = {highest} THEN {lowest} END",
            f"{self.name}_status": f"CASE WHEN {least} = {most} THEN 'published' "
            f"ELSE 'missing: ' || concat_ws(', ', {unknown}) || ' unknown' END",
        }
        columns |= {f"{self.name}_{name}": f"CAST({sql} AS INTEGER)" for name, sql in met.items()}
        bound = next(band.lowest for band in self.bands if band.name == self.frail_from)
        return columns, first_that_holds([(f"{least} >= {bound}", "TRUE"), (f"{most} < {bound}", "FALSE")])

    def _met(self, criterion: str, values: Mapping[str, str], is_given: bool, table_name: str) -> str:
        """Of measures that are alternatives, those that were recorded decide."""
        by_measure: dict[str, list[str]] = {}
        lacking = []
        for rule in self.criteria[criterion]:
            tests = {name: test for name, test in rule.items() if name != "when"} | rule.get("when", {})
            if missing := [name for name in tests if name not in values]:
                lacking += missing
            else:
                holds = all_of(_holds(values[name], test) for name, test in tests.items())
                by_measure.setdefault(next(iter(tests)), []).append(holds)
        if not by_measure and not is_given:
            raise GerasError(
                f"{table_name} has too little to tell {criterion}: it has no column "
                f"{' or '.join(dict.fromkeys(lacking))}.\n"
                f'Add the measurements, or a column "{criterion}" of yes or no.'
            )
        measured = f"greatest({', '.join(map(any_of, by_measure.values()))})" if by_measure else "NULL"
        return f"coalesce({quoted(criterion)}, {measured})" if is_given else measured


def _holds(value: str, test: str | Mapping[str, float]) -> str:
    if isinstance(test, str):
        return f"{value} = {literal(test)}"
    return all_of(f"{value} {_TESTS[kind]} {literal(bound)}" for kind, bound in test.items())


@cache
def find_measured(name: str) -> Measured:
    top = Section(content := read_toml(MEASURES / f"{name}.toml"), f"{name}.toml")
    return Measured(
        name, content["title"], bands_of(top), content["frail_from"], content["measures"], content["criteria"]
    )
