"""Study files. Each setting is declared once, and that serves to check it, to explain it and to record it."""

import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, is_dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from geras.errors import GerasError, not_one_of
from geras.settings import Section
from geras.sources.database_url import DatabaseUrl, as_url, refuse_url

S = TypeVar("S")
PUBLISHED = "published"


@dataclass(frozen=True)
class Rule:
    kind: type  # `Path` is a file, or a table in Python. A dict holds numbers by name.
    meaning: str
    many: bool = False
    within: tuple[float, float] | None = None
    choices: Sequence[str] = ()
    pattern: str = ""
    words: Sequence[str] = ()  # What may stand in place of a file.
    example: Any = None
    required: bool = False
    published: Any = None  # The default under the published protocol, where that differs.


def setting(kind: type, default: Any, meaning: str, **rule: Any) -> Any:
    metadata = {"rule": Rule(kind, meaning, **rule)}
    return field(default_factory=kind if is_dataclass(kind) else lambda: default, metadata=metadata)


def _declared(kind: Any) -> Iterator[tuple[Field[Any], Rule]]:
    return (
        (declared, declared.metadata["rule"])
        for declared in fields(kind)
        if declared.name not in getattr(kind, "UNUSED", ())
    )


def read_settings(kind: type[S], section: Section, folder: Path, published: bool) -> S:
    """Paths are relative to the folder. All of a file's problems are reported together."""
    names = [declared.name for declared, _ in _declared(kind)]
    problems = [
        section.error(not_one_of("a setting here", str(key), names)) for key in section.content if key not in names
    ]
    values = {}
    for declared, rule in _declared(kind):
        try:
            if is_dataclass(rule.kind):
                values[declared.name] = read_settings(rule.kind, section.section(declared.name), folder, published)
            elif (given := section.content.get(declared.name)) is not None and not (rule.kind is str and given == ""):
                values[declared.name] = _read(section, declared.name, rule, folder)
            elif rule.required:
                raise section.error(f'"{declared.name}" is missing. {rule.meaning}')
            elif published and rule.published is not None:
                values[declared.name] = rule.published
        except GerasError as problem:
            problems.append(problem)
    if problems:
        raise GerasError("\n".join(map(str, problems)))
    return kind(**values)


def _read(section: Section, key: str, rule: Rule, folder: Path) -> Any:
    given = section.content[key]
    if rule.kind is dict:
        numbers = section.section(key)
        return {name: numbers.require(name, float) for name in numbers.content}
    items = list(given) if rule.many and isinstance(given, list | tuple) else [given]
    read = [_item(Section({key: item}, section.file, section.path), key, rule, folder) for item in items]
    if len(paths := [item.resolve() for item in read if isinstance(item, Path)]) > len(set(paths)):
        raise section.error(f'"{key}" names the same file twice.')
    return tuple(read) if rule.many else read[0]


def _item(section: Section, key: str, rule: Rule, folder: Path) -> Any:
    given = section.content[key]
    if rule.kind is Path:
        if isinstance(given, bool | int | float | date | list):
            raise section.error(f'"{key}" must be a path in quotes.')
        if key == "data" and (url := as_url(given, folder)):
            return url
        refuse_url(given, f'In {section.file}, "{key}"')
        if not isinstance(given, str | os.PathLike):
            return given
        if word := _among(str(given), rule.words):
            return word
        if not str(given).strip() or not (path := folder / str(given).replace("\\", "/")).exists():
            among = f" Nor is it one of: {', '.join(rule.words)}." if rule.words else ""
            raise section.error(f'"{key}" names "{given}", and there is no such file or folder.{among}')
        return path
    if rule.kind is date:
        with suppress(ValueError):
            given = date.fromisoformat(given) if isinstance(given, str) else given
        given = given.date() if isinstance(given, datetime) else given
    if rule.choices and isinstance(given, str):
        if not (word := _among(given, rule.choices)):
            raise section.error(not_one_of(f'a value of "{key}"', given, rule.choices))
        return word
    plain = given.item() if hasattr(given, "item") else given
    value: Any = Section({key: plain}, section.file, section.path).require(key, rule.kind)
    if rule.within and not rule.within[0] <= value <= rule.within[1]:
        raise section.error(f'"{key}" must be from {rule.within[0]:,} to {rule.within[1]:,}.')
    if rule.pattern and not re.fullmatch(rule.pattern, value):
        raise section.error(f'"{key}" cannot be "{value}". {rule.meaning}')
    return value


def _among(word: str, choices: Sequence[str]) -> str | None:
    """A choice, whatever its case, and whether its words are joined by a space, a hyphen or an underscore."""
    return {re.sub("[ _-]", "", choice): choice for choice in choices}.get(re.sub("[ _-]", "", word.lower()))


def commented(kind: Any, filled: Mapping[str, Any]) -> str:
    """A file with every setting explained. Those that are not `filled` in are commented out, at their defaults."""
    lines, tables = [], []
    for declared, rule in sorted(_declared(kind), key=lambda pair: pair[0].name not in filled):
        default = declared.default_factory()  # type: ignore[operator]
        if is_dataclass(rule.kind):
            tables.append(f"# {rule.meaning}\n[{declared.name}]\n\n{commented(rule.kind, {})}")
            continue
        meaning = rule.meaning + (f" One of: {', '.join(rule.choices)}." if rule.choices and not rule.many else "")
        if rule.published is not None:
            meaning += f" The published protocol has {_as_toml(rule.published)}."
        is_example = default in (None, (), {}) and declared.name not in filled
        value = filled.get(declared.name, rule.example if is_example else default)
        lines += textwrap.wrap(meaning + " For example:" * is_example, 110, initial_indent="# ", subsequent_indent="# ")
        lines += [f"{'' if declared.name in filled else '# '}{declared.name} = {_as_toml(value)}", ""]
    return "\n".join(lines + tables)


def _as_toml(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_toml, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{name} = {_as_toml(item)}' for name, item in value.items())} }}"
    return tomli_w.dumps({"value": value}).partition(" = ")[2].strip()


def impersonal(kind: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of what `recorded` gave, the numbers and the choices among our own words."""
    kept: dict[str, Any] = {}
    for declared, rule in _declared(kind):
        value = settings.get(declared.name)
        if is_dataclass(rule.kind):
            kept[declared.name] = impersonal(rule.kind, value or {})
        elif rule.kind in (int, float, bool) or rule.choices or value in rule.words:
            kept[declared.name] = value
    return kept


def recorded(value: Any, folder: Path) -> Any:
    """Settings as plain values, with paths as a study file would give them."""
    if is_dataclass(value) and "rule" in fields(value)[0].metadata:
        value = {declared.name: getattr(value, declared.name) for declared in fields(value)}
    if isinstance(value, dict):
        return {name: recorded(item, folder) for name, item in value.items()}
    if isinstance(value, tuple):
        return [recorded(item, folder) for item in value]
    if isinstance(value, DatabaseUrl):
        return str(value)
    if isinstance(value, os.PathLike):
        path = Path(value)
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    return value if isinstance(value, str | int | float | date | None) else "(given in Python)"
