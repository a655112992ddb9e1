"""The columns of a table of measurements: their units, and which follow from which."""

from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from pathlib import Path
from string import Formatter
from typing import Any

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.records.sql import literal, quoted
from geras.records.tables import SEXES
from geras.settings import read_toml
from geras.sources import keyed
from geras.sources.cleaning import Cleaning
from geras.sources.values import read_number

_ROWS_TO_SHOW_A_UNIT = 10
_UNABLE = ("unable", "not able", "could not", "cannot")


@cache
def _measures() -> dict[str, dict[str, Any]]:
    return read_toml(Path(__file__).with_suffix(".toml"))


def _parts(formula: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(formula) if name]


def readers(wanted: Iterable[str], is_unanswered: Callable[[str], bool] | None = None) -> dict[str, keyed.Column]:
    """How to read these measures, and any from which they follow."""
    found: dict[str, keyed.Column] = {}
    for name in filter(_measures().__contains__, wanted):
        measure = _measures()[name]
        found |= readers((part for formula in measure.get("from", ()) for part in _parts(formula)), is_unanswered)
        found[name] = partial(_read, is_unanswered)
    return found


def _read(is_unanswered: Callable[[str], bool] | None, cleaning: Cleaning, name: str) -> str:
    measure = _measures()[name]
    words: dict[str, float | None] = dict.fromkeys(_UNABLE, measure["unable"]) if "unable" in measure else {}
    if is_unanswered:
        text = f"lower({keyed.text(cleaning, name)})"
        seen = cleaning.engine.rows(
            f"SELECT DISTINCT {text} FROM {cleaning.table.relation} WHERE NOT regexp_matches({text}, '[.,]0*[1-9]')"
        )
        words |= {written: None for (written,) in seen if is_unanswered(written)}
    return read_number(cleaning, name, measure["within"], words)


def values_of(given: Collection[str]) -> dict[str, str]:
    """The SQL of each measure that a table with these columns has or implies."""
    values = {"sex": "sex"} if "sex" in given else {}
    for name, measure in _measures().items():
        formulas = (formula for formula in measure.get("from", ()) if set(_parts(formula)) <= values.keys())
        if ways := [quoted(name)] * (name in given) + [f"round({formula.format(**values)}, 9)" for formula in formulas]:
            values[name] = f"coalesce({', '.join(ways)})"
    return values


def checked_columns(engine: Engine, table: keyed.Keyed, read: Collection[str]) -> list[str]:
    """Those of a table's columns that were `read`, once their units are checked. The rest are still as written."""
    names = [name for name in table.columns if name in read]
    refuse_other_units(engine, table.relation, names, table.name)
    return names


def refuse_other_units(engine: Engine, rows: str, given: Collection[str], table_name: str) -> None:
    """Pounds look like kilograms one at a time, and not as a whole column."""
    for name in (name for name in given if "usual_at_most" in _measures().get(name, {})):
        limits = _measures()[name]["usual_at_most"]
        groups = (
            zip((f"sex = {literal(sex)}" for sex in SEXES), limits, strict=True)
            if "sex" in given
            else [("TRUE", max(limits))]
        )
        for group, limit in groups:
            median, count = engine.rows(f"SELECT median({name}), count({name}) FROM {rows} WHERE {group}")[0]
            if count >= _ROWS_TO_SHOW_A_UNIT and median > limit:
                raise GerasError(
                    f'{table_name}, column "{name}": a median of {median:.3g} is too high for that unit.\n'
                    "Convert it, or if it is in pounds, call it grip_lb or weight_lb."
                )
