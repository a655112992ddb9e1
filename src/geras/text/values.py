"""The number that belongs to a score."""

import re
from dataclasses import dataclass, field

_NUMBER = r"(?<![\w.,/])(?:\d+(?:\.\d+|,\d\d?(?![\d/]))?|\.\d+)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NO_VALUE = "|".join(
    (
        r"\d+[/.-]\d+[/.-]\d+",
        r"\b(?:on|in|since|dated)\s+\d+[/-]\d+",
        rf"\b{_MONTH}\s+\d+(?:st|nd|rd|th)?\b(?!\s*(?:/|out))|\d+(?:st|nd|rd|th)?\s+{_MONTH}\s+\d{{4}}",
        r"(?:\d+/)?\b(?:19|20)\d\d\b",
        rf"(?:\b(?:from|version|v|age|aged|x|goal|normal|cut-?off)\W*(?:of\s+)?|[<>\u2264\u2265]=?\s*){_NUMBER}(?:/\d+)?",
        rf"{_NUMBER}[\s-]*(?:%|(?:day|week|wk|month|mo|year|yr|hour|time|trial|attempt|item|st|nd|rd|th|am|pm)s?\b)",
    )
)
_READING = rf"(?P<number>{_NUMBER})(?:\s*(?:/|out\s+of|of)\s*(?:a\s+possible\s+)?(?P<total>\d+))?"
_AFTER = re.compile(rf"{_NO_VALUE}|{_READING}[\s-]*(?P<unit>[a-z]+(?:\s*(?:/|per\b)\s*[a-z]+)?)?", re.IGNORECASE)
_BEFORE = re.compile(
    rf"{_READING}\s*(?P<unit>[a-z/]+)?\s+(?:on|in|for)\s+(?:(?:the|his|her|a|today's)\s+)?$", re.IGNORECASE
)
_WORDS = re.compile(r"[^\W\d]{2,}")
_LINKS = re.compile(r"(?i)(?:\b(?:was|is|of|at|to|score[ds]?|now|today|total|right|left|[rl])|[:=(,~-])\s*$")
_DISTANCES = {"m", "meter", "meters", "metre", "metres", "ft", "feet", "foot"}
_MOST_WORDS = 8


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    units: dict[str, float] = field(default_factory=dict)  # To the first, which a bare number is taken to be in.

    def value(self, before: str, after: str) -> float | None:
        """From the text on each side of the score's name, up to the next term or the end of the sentence."""
        if (found := _BEFORE.search(before)) and (value := self._reading(found)) is not None:
            return value
        passed = 0
        for found in _AFTER.finditer(after := after.replace("=", "= ")):
            between, passed = after[passed : found.start()], found.end()
            if len(words := _WORDS.findall(between)) > _MOST_WORDS:
                break
            if not found["number"] or (found["unit"] or "").lower() in _DISTANCES:
                continue
            # "MMSE deferred, BP 20" has a number, and nothing to tie it to the score.
            is_tied = not words or found["total"] or self._unit(found) or _LINKS.search(between)
            if is_tied and (value := self._reading(found)) is not None:
                return value
            if not found["total"]:
                break
        return None

    def _unit(self, found: re.Match[str]) -> float | None:
        return self.units.get(re.sub(r"\s*(?:/|\bper\b)\s*", "/", (found["unit"] or "").lower()))

    def _reading(self, found: re.Match[str]) -> float | None:
        value = float(found["number"].replace(",", ".")) * (self._unit(found) or 1)
        # A few items are often left out. Any other total is a date, or another scale such as 4/5 for strength.
        if found["total"] and (self.units or not 0.7 * self.high <= int(found["total"]) <= self.high):
            return None
        return round(value, 3) if self.low <= value <= self.high else None
