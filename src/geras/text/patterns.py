"""The shorthand in which the shipped rules and terms are written."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any

from geras.text.tokens import ANY_NUMBER

_PATTERN = re.compile(r"(?:\{[^}]*\}|[^|{]+)+")
_CHOICE = re.compile(r"\{([^}]*)\}")
_NAME = re.compile(r"@(\w+)")


@cache
def source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads(source(name))


def expanded(patterns: Iterable[str]) -> list[str]:
    """Each phrase that the patterns stand for. The top of rules.toml gives the notation."""
    phrases: list[str] = []
    for line in patterns:
        for pattern in _PATTERN.findall(_NAME.sub(lambda found: _shorthand(found[1]), line).replace("#", ANY_NUMBER)):
            phrases += map("".join, product(*(part.split("|") for part in _CHOICE.split(pattern))))
    return phrases


@cache
def _shorthand(name: str) -> str:
    return "|".join(expanded(data("rules.toml")["shorthand"][name]))
