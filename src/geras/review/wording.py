"""How items, answers and keywords are shown, in pages and spreadsheets alike."""

import re
from collections.abc import Iterable

CHOICE_WORDS = {
    "topics": {"yes": "Yes", "no": "No"},
    "terms": {"yes": "Keep", "no": "Drop"},
    "charts": {"yes": "Yes", "no": "No", "unclear": "Unclear"},
}
_LONGEST_ABBREVIATION = 3


def label(kind: str, code: str) -> str:
    """A name by which reviewers can speak of an item. It is the same for all of them, and after every run."""
    return f"{kind[:-1].capitalize()} {code[:3]}-{code[3:6]}"


def keyword_pattern(kind: str, words: Iterable[str]) -> str:
    """A regular expression for both Python and JavaScript. In a chart, "fall" finds "falls"; "AD" finds only itself."""
    choices = []
    for word in sorted({word.strip(" *").lower() for word in words} - {""}, key=lambda word: (-len(word), word)):
        is_stem = kind == "charts" and len(word) > _LONGEST_ABBREVIATION
        start = r"\b" if re.match(r"\w", word, re.ASCII) else ""
        end = r"\w*" if is_stem else r"\b" if re.match(r"\w", word[-1], re.ASCII) else ""
        choices.append(start + r"[\s,;:/()-]+".join(map(re.escape, re.split(r"(?<=\w)[\s-]+(?=\w)", word))) + end)
    return "|".join(choices) or "(?!)"


def pieces(text: str, pattern: str) -> list[str]:
    """The text cut so that every second piece is a keyword."""
    return re.split(f"({pattern})", text, flags=re.IGNORECASE)
