"""TOML files that people write, read with errors that name the key at fault.

Definitions are read on every run, and importing pydantic takes as long as scoring a million rows.
"""

import math
import tomllib
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from geras.errors import GerasError, not_one_of

T = TypeVar("T")
MAX_BYTES = 20_000_000
STUDY_MARK = ".geras-study"  # A folder that holds this file is a study's output, and never data.
_KINDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    date: "a date without quotes, like 2015-10-01",
    dict: "a table",
}


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise GerasError(f"{path}: there is no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise GerasError(f"{path.name}: a settings file may be at most {MAX_BYTES // 10**6} MB.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise GerasError(f"{path.name}: the text is not UTF-8. Save the file as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise GerasError(
            f"{path.name} is not valid TOML: {error}.\n"
            "Write text in straight quotes, and a Windows path with forward slashes."
        ) from None


class Section:
    """One table of a settings file. Giving `keys` makes any other key an error."""

    def __init__(self, content: dict[str, Any], file: str, path: str = "", keys: Iterable[str] = ()) -> None:
        self.content, self.file, self.path = content, file, path
        allowed = list(keys)
        for key in content:
            if allowed and key not in allowed:
                raise self.error(not_one_of("a setting here", key, allowed))

    def error(self, problem: str) -> GerasError:
        return GerasError(f"{self.file}{f', [{self.path}]' if self.path else ''}: {problem}")

    def get(self, key: str, kind: type[T]) -> T | None:
        return None if key not in self.content else self._checked(key, self.content[key], kind)

    def require(self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None or value == "":
            raise self.error(f'"{key}" is missing. Give it as {_KINDS[kind]}.')
        return value

    def several(self, key: str, kind: type[T]) -> list[T]:
        """A list, which may also be written as its single item."""
        value = self.content.get(key, [])
        return [self._checked(key, item, kind) for item in (value if isinstance(value, list) else [value])]

    def choices(self, key: str, allowed: Iterable[str]) -> list[str]:
        allowed = list(allowed)
        chosen = self.several(key, str)
        for word in chosen:
            if word not in allowed:
                raise self.error(not_one_of(f'a value of "{key}"', word, allowed))
        return chosen

    def choice(self, key: str, allowed: Iterable[str]) -> str | None:
        return self.choices(key, allowed)[0] if self.get(key, str) is not None else None

    def section(self, key: str, keys: Iterable[str] = ()) -> "Section":
        return self._child(key, self.get(key, dict) or {}, keys)

    def sections(self, key: str, keys: Iterable[str] = ()) -> list["Section"]:
        return [self._child(key, content, keys) for content in self.several(key, dict)]

    def _child(self, key: str, content: dict[str, Any], keys: Iterable[str]) -> "Section":
        return Section(content, self.file, f"{self.path}.{key}".lstrip("."), keys)

    def _checked(self, key: str, value: Any, kind: type[T]) -> T:
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
            raise self.error(f'"{key}" must be {_KINDS[kind]}.')
        return value
