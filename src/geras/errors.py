"""The one error that users see, and the wording that messages share."""

import sys
from collections.abc import Iterable, Sequence


class GerasError(ValueError):
    """Input that geras cannot use. The message says where, what, and what to do.

    It never quotes an identifier, a date or free text from the data, so it is safe to log.
    """


def print_fault(error: BaseException) -> None:
    """Where geras itself failed. The error's own message could quote patient data, and is left out."""
    from traceback import print_tb

    print_tb(error.__traceback__)
    print(f"{type(error).__name__}: this is a fault in geras. Please report the lines above.", file=sys.stderr)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing when none is near."""
    from difflib import get_close_matches

    near = get_close_matches(word.lower(), list(choices), n=1, cutoff=0.7)
    return f' Did you mean "{near[0]}"?' if near else ""


def not_one_of(what: str, word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    return f'"{word}" is not {what}.{did_you_mean(word, choices)} The choices are: {", ".join(choices)}.'


def counted(number: int, one: str, many: str = "") -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def abridged(names: Sequence[str], most: int) -> str:
    """The first few names: "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
