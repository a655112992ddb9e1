"""Answers as people record them, turned into points."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from geras.errors import GerasError, abridged, not_one_of
from geras.instruments import measurements
from geras.instruments.measured import TESTS
from geras.instruments.questionnaire import CODINGS, Item, Questionnaire
from geras.records.engine import Engine
from geras.records.sql import first_that_holds, is_in, literal, select_list
from geras.sources import keyed, spellings
from geras.sources.cleaning import Cleaning, Fault
from geras.sources.files.table import trimmed
from geras.sources.values import read_identifier

_YES_AND_NO = {"yes": 1, "y": 1, "はい": 1, "ハイ": 1, "no": 0, "n": 0, "いいえ": 0, "イイエ": 0}
_TRUTH = {"true": "1", "false": "0"}  # Like 1 and 0, these could be answers or points.
_UNANSWERED = (
    "dontknow donotknow dk notsure unsure noanswer notanswered skipped refusal 不明 無回答 未回答 わからない 回答拒否"
)
OUTSIDE, _COLUMNS_NAMED = "an answer outside the scale", 5
_SAY_WHICH = (
    "Say which, with --answers or in a study with answers: points (1 is a point), yes-no (1 is yes and 0 is no) "
    "or one-two (1 is yes and 2 is no)."
)


def plain(written: str) -> str:
    """Whatever its case or width, and a whole number without its decimals."""
    text = " ".join(unicodedata.normalize("NFKC", written).casefold().replace("\u2013", "-").split())
    return re.sub(r"^0*([0-9]+)([.,]0*)?$", r"\1", text)


def _word(text: str) -> str:
    """Without the number that a printed form puts before it, as in "0. はい"."""
    return spellings.spelling_key(re.sub(r"^\d\s*[.:=)]\s*(?=\D)", "", text)) if re.search(r"[^\W\d]", text) else text


def _is_no_answer(text: str) -> bool:
    is_blank = _word(text) in _UNANSWERED.split() or spellings.meaning("answer", text, {}) == ""
    # Marks such as a circle or a tick are answers, and which is not known. "None" is one too.
    return bool(is_blank and text != "none" and re.fullmatch(r"[-.?]+|[^\d]*[^\W\d][^\d]*|\d\W+\w.*", text))


class Answers:
    """Reads one table for some questionnaires. The answers stay as they were written, with their points beside them."""

    def __init__(
        self, questionnaires: Sequence[Questionnaire], coding: str | None, missing: str | Iterable[str | int] | None
    ) -> None:
        if coding is not None and coding not in CODINGS:
            raise GerasError(not_one_of("a value of --answers", str(coding), CODINGS))
        codes = missing.split(",") if isinstance(missing, str) else [*(missing or ())]
        self._codings = {item: coding or q.answers for q in questionnaires for item in q.items}
        self._missing = {plain(str(code)) for code in (*codes, *(code for q in questionnaires for code in q.missing))}
        self._points: dict[Item, str] = {}

    def read(
        self, given: Any, engine: Engine, more: Mapping[str, keyed.Column], date_format: str | None = None
    ) -> keyed.Keyed:
        items = list(self._codings)
        for name in sorted(more.keys() & {item.column for item in items}):
            raise GerasError(f'The column "{name}" would be both an answer and something else. Use each apart.')
        columns: dict[str, keyed.Column] = {"person_id": read_identifier, **more}
        columns |= self.measurements([*more, *(item.measure[0] for item in items if item.measure)])
        columns |= {item.column: self._read_column for item in items}
        table = keyed.read_table(given, "answers", engine, columns, [], keyed.as_given, date_format, of_answers=True)
        measured = measurements.checked_columns(engine, table, columns)
        values, points = measurements.values_of(measured), {}
        for item in items:
            ways = [self._points[item]] if item in self._points else []
            if item.measure and item.measure[0] in values:
                measure, test, bounds = item.measure
                steps = (f"CAST({values[measure]} {TESTS[test]} {literal(bound)} AS INTEGER)" for bound in bounds)
                ways.append(f"{item.least} + {' + '.join(steps)}")
            if ways:
                points[self._name(item)] = f"CAST(coalesce({', '.join(ways)}) AS INTEGER)"
        if absent := [_either(item) for item in items if self._name(item) not in points]:
            raise GerasError(
                f"{table.name} has no column {abridged(list(dict.fromkeys(absent)), 5)}.\n"
                "Give each item a column of that name."
            )
        return replace(table, relation=engine.table(f"SELECT *, {select_list(points)} FROM {table.relation}"))

    def measurements(self, names: Iterable[str]) -> dict[str, keyed.Column]:
        """Readers for which a refusal, or a code for no answer, is no measurement."""
        return measurements.readers(names, lambda text: plain(text) in self._missing or _is_no_answer(plain(text)))

    def points_of(self, questionnaire: Questionnaire) -> dict[Item, str]:
        """The columns that `read` added."""
        return {item: self._name(item) for item in questionnaire.items}

    def _name(self, item: Item) -> str:
        return f"_points_{list(self._codings).index(item)}"

    def _read_column(self, cleaning: Cleaning, name: str) -> str:
        column = cleaning.mapping.columns[name]
        value = trimmed(cleaning.table.text(column))
        seen = sorted(written for written, _ in cleaning.distinct(column, value) if written)
        for item in (item for item in self._codings if item.column == name):
            meant: dict[int | str, list[str]] = {}
            for written in seen:
                meant.setdefault(self._meaning(item, plain(written)), []).append(written)
            if "either" in meant:
                problem = "numbers could be answers or points, and this item scores on its lowest answer"
                cleaning.stop(is_in(value, meant["either"]), column, problem, _SAY_WHICH)
            if "outside" in meant:
                outside = is_in(value, meant["outside"])
                if sum(fault.reason == OUTSIDE for fault in cleaning.faults) < _COLUMNS_NAMED:
                    cleaning.faults.append(Fault(outside, column, OUTSIDE, self._remedy(item)))
            cases = [(is_in(value, texts), str(n)) for n, texts in meant.items() if isinstance(n, int)]
            self._points[item] = first_that_holds(cases)
        return keyed.as_given(cleaning, name)

    def _meaning(self, item: Item, text: str) -> int | str:
        """Points, or why there are none."""
        coding, word = self._codings[item], _word(text)
        if text in self._missing:
            return "unanswered"
        for points, words in enumerate(item.words, item.least):
            if word in (_word(plain(own)) for own in words):
                return points
        if item.is_yes_or_no and word in _YES_AND_NO:
            return item.turned(_YES_AND_NO[word])
        if item.is_yes_or_no and coding == "one-two":
            text = {"1": "1", "2": "0", "0": "outside"}.get(text, text)
        if re.fullmatch("[0-9]{1,2}", number := _TRUTH.get(text, text) if item.is_yes_or_no else text):
            if not item.least <= int(number) <= item.most:
                return "outside"
            if item.reversed and coding is None:
                return "either"
            return int(number) if coding == "points" else item.turned(int(number))
        return "unanswered" if _is_no_answer(text) else "outside"

    def _remedy(self, item: Item) -> str:
        allowed = "yes or no, or 1 or 0" if item.is_yes_or_no else f"a whole number from {item.least} to {item.most}"
        if item.is_yes_or_no:
            is_one_two = self._codings[item] == "one-two"
            allowed = "yes or no, or 1 or 2" if is_one_two else f"{allowed} (for 1 and 2, give answers as one-two)"
        elif item.words:
            allowed += f", or one of: {', '.join(words[0] for words in item.words)}"
        measure = f' A measurement belongs in a column "{item.measure[0]}".' if item.measure else ""
        return (
            f"Write {allowed}. Where there was no answer, leave a blank or list your codes under missing. Save "
            f"Japanese text as UTF-8.{measure}"
        )


def _either(item: Item) -> str:
    return f'"{item.name}"' + (f' (or "{item.measure[0]}")' if item.measure else "")
