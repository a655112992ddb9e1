"""Answers many questions of the form "has this person a record with one of these codes?" in one pass.

Each question is a bit. The distinct codes are given their bits in Python, the events are joined to them
on equality, and the bits are ORed by person.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from geras.instruments.patterns import CodeIndex, Codes
from geras.records.engine import Engine
from geras.records.sql import is_in, literal
from geras.records.windows import IndexDates, Window

_WORD_BITS = 63


@dataclass(frozen=True)
class Scope:
    """Which of a person's records a question looks at. Among the settings, None is "not stated"."""

    window: Window
    settings: frozenset[str | None]

    def has_setting(self, setting: str, met: set[str | None]) -> str:
        if self.settings >= met:
            return "TRUE"
        if self.settings == {None}:
            return f"{setting} IS NULL"
        stated = is_in(setting, sorted(filter(None, self.settings)))
        return f"coalesce({stated}, {None in self.settings})" if None in met else stated


@dataclass(frozen=True)
class Bit:
    word: str
    mask: int

    @property
    def is_set(self) -> str:
        return f"({self.word} & {self.mask}) <> 0"


class Signals:
    def __init__(self, index: CodeIndex, settings: set[str | None], prefix: str) -> None:
        """`settings` are those that the records hold. Columns are named with the prefix."""
        self.index, self.settings, self._prefix = index, settings, prefix
        self._bits: dict[tuple[Scope, Codes], Bit] = {}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(bit.word for bit in self._bits.values()))

    def scope(self, window: Window, settings: Iterable[str | None] | None = None) -> Scope:
        held = self.settings if settings is None else self.settings.intersection(settings)
        return Scope(window, frozenset(held))

    def bit(self, codes: Codes, scope: Scope) -> Bit | None:
        """The bit that answers a question, or None if no record could set it."""
        if not codes or not scope.settings:
            return None
        word, position = divmod(len(self._bits), _WORD_BITS)
        return self._bits.setdefault((scope, codes), Bit(f"{self._prefix}{word}", 1 << position))

    def any(self, codes: Codes, scope: Scope) -> str:
        bit = self.bit(codes, scope)
        return bit.is_set if bit else "FALSE"

    def query(self, engine: Engine, events: str, index_dates: IndexDates, day: str = "e.date") -> str:
        """One row for each person in `events`, whatever their codes, with a column for each word."""
        of_codes = {word: [0] * len(self.index.codes) for word in self.columns}
        of_scopes: dict[str, Counter[Scope]] = {word: Counter() for word in self.columns}
        for (scope, codes), bit in self._bits.items():
            of_scopes[bit.word][scope] += bit.mask
            masks, mask = of_codes[bit.word], bit.mask
            for place in codes:
                masks[place] |= mask

        # Each test of a date or a setting is made once a row, and gives all ones or all zeros.
        tests: dict[str, str] = {}

        def where_in_scope(scope: Scope, mask: int) -> str:
            needed = (index_dates.holds(scope.window, day), scope.has_setting("e.setting", self.settings))
            names = [tests.setdefault(test, f"test{len(tests)}") for test in needed if test != "TRUE"]
            return f"({' & '.join([str(mask), *names])})"

        answers = [
            f"bit_or({word} & ({' | '.join(where_in_scope(*pair) for pair in scopes.items())})) AS {word}"
            for word, scopes in of_scopes.items()
        ]
        columns = [index_dates.keys("e"), *(f"m.{word}" for word in of_codes)]
        columns += [f"-CAST({test} AS BIGINT) AS {name}" for test, name in tests.items()]
        every_code = range(len(self.index.codes))
        join = f"LEFT {join_codes(engine, self.index, every_code, of_codes)}" if of_codes else ""
        rows = f"SELECT {', '.join(columns)} FROM {events} e {join} {index_dates.join_to('e')}"
        return f"SELECT {', '.join([index_dates.key_names, *answers])} FROM ({rows}) GROUP BY {index_dates.key_names}"


def join_codes(engine: Engine, index: CodeIndex, places: Iterable[int], values: Mapping[str, list[int]]) -> str:
    """A join from events `e` to a table `m` of these codes, with a value of each kind for each."""
    places = list(places)
    columns = {"code": ("VARCHAR", [index.codes[place] for place in places])}
    if several_systems := index.systems[0] != index.systems[-1]:
        columns["system"] = ("VARCHAR", [index.systems[place] for place in places])
    table = engine.put({**columns, **{name: ("BIGINT", numbers) for name, numbers in values.items()}})
    return f"JOIN {table} m ON m.code = e.code" + (" AND m.system = e.system" if several_systems else "")


def weighted_sum(weights: Iterable[tuple[Bit, int]]) -> list[str]:
    """Terms that add up the weights of the bits that are set.

    They count bits once for each binary digit of the weights, rather than testing every bit.
    """
    by_bit: dict[Bit, int] = {}
    for bit, weight in weights:
        by_bit[bit] = by_bit.get(bit, 0) + weight
    by_digit: dict[tuple[str, int], int] = {}
    digits = max((abs(weight).bit_length() for weight in by_bit.values()), default=0)
    for bit, weight in by_bit.items():
        # In two's complement the top digit is negative.
        for worth in (*(1 << digit for digit in range(digits)), -(1 << digits)):
            if weight & abs(worth):
                by_digit[bit.word, worth] = by_digit.get((bit.word, worth), 0) | bit.mask
    return [
        f"CAST(bit_count({word} & {mask}) AS BIGINT) * {literal(worth)}" for (word, worth), mask in by_digit.items()
    ]
