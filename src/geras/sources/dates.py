"""Dates as people and programs write them. What is ambiguous is asked about, never guessed."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from geras.errors import GerasError
from geras.sources.files.table import BLANKS

# For numbers: the day that is zero, and how many make a day.
UNITS = {
    "sas": (date(1960, 1, 1), 1),
    "sas-datetime": (date(1960, 1, 1), 86_400),
    "stata": (date(1960, 1, 1), 1),
    "stata-clock": (date(1960, 1, 1), 86_400_000),
    "spss": (date(1582, 10, 14), 86_400),
    "excel": (date(1899, 12, 30), 1),
}
_LAST_SAS_DAY = 2_936_549  # 9999-12-31. A SAS number beyond it counts seconds.
_HOW = "with --date-format, or date_format in a source.toml or study file"
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])
}
_UNAMBIGUOUS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})[-/. 年](?P<m>\d\d?|[a-z]{3,9})[-/. 月](?P<d>\d\d?)[日z]?",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(\.0+)?",
        r"(?P<d>\d\d?)(st|nd|rd|th)?[-/. ]*(?P<m>[a-z]{3,9})[-/., ]*(?P<y>\d{4})",
        r"(?P<m>[a-z]{3,9})[-/. ]*(?P<d>\d\d?)(st|nd|rd|th)?[-/, ]+(?P<y>\d{4})",
    )
]
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})", re.ASCII)
_SHORT_YEAR = re.compile(r"\d\d?[-/. ]?(\d\d?[-/.]|[a-z]{3}[-/. ]?)\d\d", re.ASCII)
_NUMBER = re.compile(r"-?\d+(\.\d*)?", re.ASCII)


@dataclass(frozen=True)
class NotADate:
    reason: str
    remedy: str
    stops: bool = False  # A doubt about the whole column, however few rows show it.


UNREADABLE = NotADate("not a date", f"Write dates like 2020-12-31, or give their format {_HOW}.")
NOT_AS_GIVEN = NotADate("not a date in the format given", "Check the format: %Y is a year of four digits, %y of two.")
BARE_NUMBER = NotADate(
    "a bare number where a date belongs",
    f'Say what it counts {_HOW}: "excel", "sas", "sas-datetime", "stata" or "spss".',
)
SHORT_YEAR = NotADate(
    "a date whose year has two digits", f'Write years in full, or give the format {_HOW}, such as "%m/%d/%y".'
)
NO_CENTURY = NotADate("a birth date without its century", "Export birth dates with four-digit years.", True)
NO_ORDER = NotADate(
    "an ambiguous date: nothing in the column shows whether the day or the month comes first",
    f'Give the format {_HOW}: "%d/%m/%Y" for the day first, or "%m/%d/%Y" for the month first.',
    True,
)
TWO_ORDERS = NotADate(
    "a column in which some dates have the day first and others the month",
    "Export the column again in one format, such as 2020-12-31.",
    True,
)


def check_format(date_format: str) -> None:
    if date_format in UNITS:
        return
    try:
        if datetime.strptime(datetime(2001, 2, 3).strftime(date_format), date_format).date() == date(2001, 2, 3):
            return
    except (ValueError, re.error):
        pass
    raise GerasError(
        f'"{date_format}" is not a date format. Give the day, month and year like "%d/%m/%Y", '
        f"or one of: {', '.join(UNITS)}."
    )


def read_dates(
    written: Iterable[str], date_format: str | None = None, unit: str | None = None, births: bool = False
) -> dict[str, date | NotADate | None]:
    """The meaning of each distinct value of one column, without its time of day. None is a blank."""
    texts = {value: unicodedata.normalize("NFKC", value).strip().lower() for value in written}
    if date_format in UNITS:
        date_format, unit = None, unit or date_format
    numbers = {text for text in texts.values() if _NUMBER.fullmatch(text)}
    if unit == "sas" and numbers:
        if 2 * sum(_unambiguous(text) is not None for text in numbers) > len(numbers):
            unit = None  # 20200131, kept as a plain number.
        elif 2 * sum(abs(float(text)) > _LAST_SAS_DAY for text in numbers) >= len(numbers):
            unit = "sas-datetime"
    order = _order([found for text in texts.values() if (found := _YEAR_LAST.fullmatch(text))])

    def read(text: str) -> date | NotADate | None:
        if text in BLANKS:
            return None
        if unit and text in numbers:
            return _counted(float(text), unit) or _unambiguous(text) or UNREADABLE
        if date_format and (day := _formatted(text, date_format)):
            return NO_CENTURY if births and "%y" in date_format else day
        if found := _YEAR_LAST.fullmatch(text):
            first, second, year = map(int, found.groups())
            if date_format and date_format[:2] in ("%d", "%m") and "%b" not in date_format.lower():
                return NOT_AS_GIVEN
            if isinstance(order, NotADate) and first != second:
                return order
            return _day(year, *((second, first) if order == "day" else (first, second))) or UNREADABLE
        fault = SHORT_YEAR if _SHORT_YEAR.fullmatch(text) else BARE_NUMBER if text in numbers else UNREADABLE
        return _unambiguous(text) or fault

    return {value: read(text) for value, text in texts.items()}


def _order(dates: list[re.Match[str]]) -> str | NotADate:
    """Whether the day or the month comes first. One slip among hundreds does not unsettle it."""
    pairs = [(int(found[1]), int(found[2])) for found in dates]
    day_first = sum(12 < first <= 31 and second <= 12 for first, second in pairs)
    month_first = sum(12 < second <= 31 and first <= 12 for first, second in pairs)
    if day_first == month_first == 0:
        return NO_ORDER
    if 100 * min(day_first, month_first) > max(day_first, month_first):
        return TWO_ORDERS
    return "day" if day_first > month_first else "month"


def _day(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day) if year >= 1750 else None
    except ValueError:
        return None


def _unambiguous(text: str) -> date | None:
    for pattern in _UNAMBIGUOUS:
        if found := pattern.fullmatch(text):
            month = int(found["m"]) if found["m"].isdigit() else _MONTHS.get(found["m"], 0)
            return _day(int(found["y"]), month, int(found["d"]))
    return None


def _counted(number: float, unit: str) -> date | None:
    zero, per_day = UNITS[unit]
    try:
        return zero + timedelta(number // per_day)
    except OverflowError:
        return None


def _day_part(date_format: str) -> str:
    """The format without its time of day, which values lose before they get here."""
    return re.sub(r"[ T:_,]+%[HI]:.*", "", date_format)


def _formatted(text: str, date_format: str) -> date | None:
    try:
        day = datetime.strptime(re.sub("[-.]", "/", text), re.sub("[-.]", "/", _day_part(date_format)))
    except ValueError:
        return None
    return _day(day.year, day.month, day.day)
