"""Answers many questions of the form "has this person a record with one of these codes?" in one pass.

Each question is a bit. The distinct codes are given their bits in Python, the events are joined to them
on equality, and the bits are ORed by person.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from geras.instruments.patterns import CodeIndex, Codes
from geras.records.engine import Engine
from geras.records.sql import all_of, any_of, is_in, literal, select_list
from geras.records.windows import IndexDates, Window

_WORD_BITS = 63


@dataclass(frozen=True)
class Scope:
    """Which of a person's records a question looks at. Among the settings, None is "not stated"."""

    window: Window
    settings: frozenset[str | None]

    def has_setting(self, setting: str, met: Iterable[str | None]) -> str:
        if self.settings >= set(met):
            return "TRUE"
        stated = is_in(setting, sorted(filter(None, self.settings)))
        return any_of([stated, f"{setting} IS NULL" if None in self.settings else "FALSE"])


@dataclass(frozen=True)
class Bit:
    word: str
    mask: int

    @property
    def is_set(self) -> str:
        return f"({self.word} & {self.mask}) <> 0"


@dataclass
class _Word:
    name: str
    scope: Scope
    questions: list[Codes] = field(default_factory=list)


class Signals:
    def __init__(self, index: CodeIndex, settings: set[str | None], prefix: str) -> None:
        """`settings` are those that the records hold. Columns are named with the prefix."""
        self.index, self.settings, self._prefix = index, settings, prefix
        self._words: list[_Word] = []
        self._bits: dict[tuple[Scope, Codes], Bit] = {}

    @property
    def columns(self) -> list[str]:
        return [word.name for word in self._words]

    def scope(self, window: Window, settings: Iterable[str | None] | None = None) -> Scope:
        return Scope(
            window, frozenset(self.settings if settings is None else self.settings.intersection(settings))
        )

    def bit(self, codes: Codes, scope: Scope) -> Bit | None:
        """The bit that answers a question, or None if no record could set it."""
        if not codes or not scope.settings:
            return None
        if (scope, codes) not in self._bits:
            word = next((w for w in self._words if w.scope == scope and len(w.questions) < _WORD_BITS), None)
            if word is None:
                self._words.append(word := _Word(f"{self._prefix}{len(self._words)}", scope))
            self._bits[scope, codes] = Bit(word.name, 1 << len(word.questions))
            word.questions.append(codes)
        return self._bits[scope, codes]

    def any(self, codes: Codes, scope: Scope) -> str:
        bit = self.bit(codes, scope)
        return bit.is_set if bit else "FALSE"

    def query(self, engine: Engine, events: str, index_dates: IndexDates, day: str = "e.date") -> str:
        """One row for each person in `events`, whatever their codes, with a column for each word."""
        masks = {word.name: self._masks(word) for word in self._words}
        answers = {
            word.name: f"bit_or(CASE WHEN {self._holds(word.scope, index_dates, day)} THEN m.{word.name} ELSE 0 END)"
            for word in self._words
        }
        keys = index_dates.keys("e")
        join = join_codes(engine, self.index, range(len(self.index.codes)), masks) if masks else ""
        return (
            f"SELECT {', '.join(filter(None, [keys, select_list(answers)]))} "
            f"FROM {events} e LEFT {join or 'JOIN (SELECT 1) m ON TRUE'} {index_dates.join_to('e')} GROUP BY {keys}"
        )

    def _holds(self, scope: Scope, index_dates: IndexDates, day: str) -> str:
        return all_of([index_dates.holds(scope.window, day), scope.has_setting("e.setting", self.settings)])

    def _masks(self, word: _Word) -> list[int]:
        masks = [0] * len(self.index.codes)
        for position, codes in enumerate(word.questions):
            bit = 1 << position
            for place in codes:
                masks[place] |= bit
        return masks


def join_codes(
    engine: Engine, index: CodeIndex, places: Iterable[int], values: Mapping[str, list[int]]
) -> str:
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
        f"CAST(bit_count({word} & {mask}) AS BIGINT) * {literal(worth)}"
        for (word, worth), mask in by_digit.items()
    ]
