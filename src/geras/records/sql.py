"""Pieces of SQL. Every value that comes from a user passes through `literal` or `quoted`."""

from collections.abc import Iterable, Mapping
from datetime import date

Value = str | int | float | date | None


def literal(value: Value) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, float):
        return f"CAST('{value!r}' AS DOUBLE)"
    if isinstance(value, int):
        return f"({value})" if value < 0 else str(value)
    text = "'" + value.replace("'", "''") + "'"
    return "(" + text.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else text


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(values: Iterable[Value]) -> str:
    return ", ".join(map(literal, values))


def is_in(expression: str, values: Iterable[Value]) -> str:
    choices = listed(values)
    return f"{expression} IN ({choices})" if choices else "FALSE"


def among(relation: str, key: str = "person_id") -> str:
    """Whether a row's person, or other key, is in a relation. That may have a WHERE."""
    return f"{quoted(key)} IN (SELECT {quoted(key)} FROM {relation})"


def any_of(conditions: Iterable[str]) -> str:
    """The conditions joined by OR. A caller can compare the result with "FALSE" to skip work."""
    possible = [condition for condition in conditions if condition != "FALSE"]
    if "TRUE" in possible:
        return "TRUE"
    return f"({' OR '.join(possible)})" if possible else "FALSE"


def all_of(conditions: Iterable[str]) -> str:
    needed = [condition for condition in conditions if condition != "TRUE"]
    if "FALSE" in needed:
        return "FALSE"
    return f"({' AND '.join(needed)})" if needed else "TRUE"


def negated(condition: str) -> str:
    return {"TRUE": "FALSE", "FALSE": "TRUE"}.get(condition, f"NOT ({condition})")


def first_that_holds(cases: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """A CASE over (condition, result) pairs."""
    branches = ""
    for condition, result in cases:
        if condition == "TRUE":
            otherwise = result
            break
        if condition != "FALSE":
            branches += f" WHEN {condition} THEN {result}"
    return f"CASE{branches} ELSE {otherwise} END" if branches else otherwise


def days_from(first: str, last: str) -> str:
    """One date less another is an interval on Spark, and not a number."""
    return f"date_diff('day', {first}, {last})"


def select_list(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{expression} AS {quoted(name)}" for name, expression in columns.items())
