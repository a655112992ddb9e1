"""Code lists, and matching them against the distinct codes of a source.

4280          that code alone
I50*          every code that begins so
E1050-E1093   every code of that length from the first to the last
001*-009*     every code that begins with one of those
donepezil     every drug's name that has these words
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from geras.records.systems import SHAPES

CodeLists = Mapping[str, Sequence[str]]  # Patterns, by system.
Codes = frozenset[int]  # Places in a `CodeIndex`.

_PATTERN = re.compile(r"\*|[0-9A-Z]+\*?|([0-9A-Z]+)-([0-9A-Z]+)|([0-9A-Z]+)\*-([0-9A-Z]+)\*")
_AFTER_ALL = "\U0010ffff"


def split_patterns(text: str) -> list[str]:
    """The patterns in a list as a person writes it: dots, commas and # comments are passed over."""
    text = re.sub(r"(?<=[0-9A-Z.])x+\b|(?<=\.)X+\b", "*", text)  # Papers write I50.x for I50*.
    return re.sub(r"#.*|\.", "", text).replace(",", " ").upper().split()


def is_pattern(pattern: str) -> bool:
    if pattern.isalnum():
        return pattern.isascii()
    found = _PATTERN.fullmatch(pattern)
    first, last = (found[1] or found[3] or "", found[2] or found[4] or "") if found else ("", "")
    return found is not None and len(first) == len(last) and first <= last


def for_both_forms(lists: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The two forms of ICD-10 share their categories, so a list for one serves the other."""
    forms = {"icd10": "icd10cm", "icd10cm": "icd10"}
    return {forms[system]: lists[system] for system in forms if system in lists} | dict(lists)


class CodeIndex:
    """A source's distinct codes, sorted, so that each pattern is a slice."""

    def __init__(self, codes: Mapping[str, Iterable[str]]) -> None:
        self.systems: list[str] = []
        self.codes: list[str] = []
        self._spans: dict[str, tuple[int, int]] = {}
        for system in sorted(codes):
            start = len(self.codes)
            self.codes += sorted(codes[system])
            self.systems += [system] * (len(self.codes) - start)
            self._spans[system] = (start, len(self.codes))

    def of_systems(self, systems: Iterable[str]) -> Codes:
        return self.matching(dict.fromkeys(systems, ("*",)))

    def matching(self, lists: CodeLists) -> Codes:
        found: set[int] = set()
        for system in lists.keys() & self._spans.keys():
            for pattern in lists[system]:
                found.update(self._places(system, pattern))
        return frozenset(found)

    def _places(self, system: str, pattern: str) -> Iterable[int]:
        first, _, last = pattern.partition("-")
        start, end = self._spans[system]
        if system == "drug" and pattern != "*":
            name = re.compile(rf"(?<![^\W\d_]){re.escape(pattern)}(?![^\W\d_])")
            return (place for place in range(start, end) if name.search(self.codes[place]))
        start = bisect_left(self.codes, first.rstrip("*"), start, end)
        if first.endswith("*"):
            return range(start, bisect_left(self.codes, (last or first)[:-1] + _AFTER_ALL, start, end))
        if not last:
            return (start,) if start < end and self.codes[start] == first else ()
        # CPT's 0012F sorts between 00100 and 00223, but belongs to another series.
        ends_in_digit = system in SHAPES and first[-1].isdigit() and last[-1].isdigit()
        return (
            place
            for place in range(start, bisect_left(self.codes, last + _AFTER_ALL, start, end))
            if len(code := self.codes[place]) == len(first) and (code[-1].isdigit() or not ends_in_digit)
        )
