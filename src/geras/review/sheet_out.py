"""A review as a workbook: a tab of answers for each kind, and a tab for each chart. No cell is ever a formula."""

import re
import secrets
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from geras.errors import GerasError
from geras.review import wording
from geras.review.desk import Desk
from geras.store.outputs import new_workbook, staged
from geras.store.reviews import Answer, Reviews

_ROWS, _CELL = 1_048_576, 16_000  # Excel counts to 32,767, and some characters count twice.
_WIDTH, _LINES = 110, 24  # A row grows no taller than about 27 lines, and hides the rest.
_HEADER_ROW = 3
_STYLES: dict[str, dict[str, Any]] = {
    "text": {"text_wrap": True, "valign": "top", "num_format": "@"},
    "long": {"text_wrap": True, "valign": "top"},  # As "@", Excel shows a long text as ####.
    "blank": {"text_wrap": True, "valign": "top", "num_format": "@", "bg_color": "#fdf7ec", "border": 4},
    "header": {"bold": True, "font_color": "#ffffff", "bg_color": "#1f5f6b"},
    "title": {"font_name": "Georgia", "font_size": 15},
    "soft": {"font_color": "#56666d", "valign": "top"},
    "link": {"font_color": "#1f5f6b", "underline": 1, "valign": "top"},
    "hit": {"bold": True, "font_color": "#9a4718"},
}


def write_sheet(reviews: Reviews, path: Path, name: str | None, adjudicate: bool) -> Counter[str]:
    """Returns the number of items of each kind."""
    serial = f"S{secrets.token_hex(4).upper()}"
    with reviews.together():
        if not (work := {kind: items for kind, items in _work(reviews, name, adjudicate) if items}):
            raise GerasError(f"That reviewer has {'no disagreement to settle' if adjudicate else 'nothing to review'}.")
        reviews.keep(f"sheet {serial}", {"reviewer": name, "adjudicate": adjudicate})
    with (
        staged(path) as partial,
        tempfile.TemporaryDirectory(dir=reviews.file.path.parent) as scratch,
        new_workbook(partial, tmpdir=scratch) as workbook,
    ):
        book = _Book(workbook, reviews, serial)
        for kind, items in work.items():
            book.add_answers(kind, items)
    return Counter({kind: len(items) for kind, items in work.items()})


def _work(reviews: Reviews, name: str | None, adjudicate: bool) -> Iterator[tuple[str, dict[str, list[Answer]]]]:
    """Each kind's items, with the answers to show beside them."""
    desks = {kind: Desk(reviews, kind, name) if name else None for kind in reviews.offers()}
    is_reviewer = any(desk and desk.own for desk in desks.values())
    for kind, desk in desks.items():
        if desk and adjudicate:
            if not is_reviewer:
                desk.take_up_adjudication()
            agreed = desk.adjudications()
            yield kind, {code: given for code, given in desk.disputes().items() if code not in agreed}
        elif not (desk and desk.only_adjudicates):
            yield kind, {code: [desk.own[code]] if desk and code in desk.own else [] for code in reviews.titles(kind)}


class _Book:
    def __init__(self, workbook: Any, reviews: Reviews, serial: str) -> None:
        self._workbook, self._reviews, self._serial = workbook, reviews, serial
        self._styles = {name: workbook.add_format(style) for name, style in _STYLES.items()}

    def add_answers(self, kind: str, items: dict[str, list[Answer]]) -> None:
        offer, titles = self._reviews.offers()[kind], self._reviews.titles(kind)
        choices = [word.lower() for word in wording.CHOICE_WORDS[kind].values()]
        contents = {code: self._content(code) if kind != "charts" else {"passages": []} for code in items}
        passages = {code: [*chain(*map(parts, content["passages"]))] for code, content in contents.items()}
        columns = {"item": 16, "about": 40, "answer": 10, "comment": 28, "answers so far": 28, "code": 29}
        columns |= {f"passage {n + 1}": 70 for n in range(max(map(len, passages.values())))}
        advice = f"Under answer, write {' or '.join(choices)}. A blank changes nothing. Sort and filter as you like. "
        advice += {"topics": "Name a topic under comment.", "charts": "Click an item to read it."}.get(kind, "")
        tab = self._tab(kind, offer.question, advice, columns)
        for row, (code, given) in enumerate(items.items(), _HEADER_ROW + 1):
            label, words = wording.label(kind, code), contents[code].get("words", [])
            about = titles[code] + ("\n" + " ".join(words) if kind == "topics" else "")
            so_far = "\n".join(_said(kind, one) for one in given)
            for column, cell in enumerate([label, about, "", "", so_far, f"{self._serial}-{code}"]):
                self._write(tab, row, column, [cell], ("text", "long", "blank", "blank", "long", "soft")[column])
            pattern = wording.keyword_pattern(kind, [*offer.keywords, *words] or [titles[code]])
            for column, passage in enumerate(passages[code], 6):
                self._write(tab, row, column, wording.pieces(passage, pattern), "long")
            if kind == "charts":
                self._add_chart(name := f"{row - _HEADER_ROW} {label}", titles[code], code, offer.keywords)
                tab.write_url(row, 0, f"internal:'{name}'!A1", self._styles["link"], label)
        last = _HEADER_ROW + len(items)
        tab.data_validation(_HEADER_ROW + 1, 2, last, 2, {"validate": "list", "source": choices})
        tab.autofilter(_HEADER_ROW, 0, last, len(columns) - 1)

    def _add_chart(self, name: str, title: str, code: str, keywords: Sequence[str]) -> None:
        content, row = self._content(code), _HEADER_ROW
        pattern = wording.keyword_pattern("charts", [*keywords, *content["words"]])
        columns = {"date": 11, "kind": 22, "part": 8, "keywords": 20, "text": _WIDTH + 10}
        tab = self._tab(
            name, f"{wording.label('charts', code)}  {title}", "A long note goes on in the next row.", columns
        )
        tab.write_url(2, 0, "internal:'charts'!A1", self._styles["link"], "Back to the answers")
        for date, kind, text, _ in content["entries"]:
            for number, part in enumerate(cut := list(parts(text)), 1):
                if (row := row + 1) >= _ROWS:
                    raise GerasError("A chart has more rows than Excel allows. Review it in the browser.")
                pieces = wording.pieces(part, pattern)
                found = ", ".join(dict.fromkeys(" ".join(hit.lower().split()) for hit in pieces[1::2]))
                for column, cell in enumerate([date, kind, f"{number} of {len(cut)}" if cut[1:] else "", found]):
                    self._write(tab, row, column, [cell], "long")
                self._write(tab, row, 4, pieces, "long")
        tab.autofilter(_HEADER_ROW, 0, row, len(columns) - 1)

    def _content(self, code: str) -> dict[str, Any]:
        if (content := self._reviews.content(code)) is None:
            raise GerasError("The study was run again while the sheet was written. Ask for the sheet again.")
        return content

    def _tab(self, name: str, title: str, advice: str, columns: dict[str, int]) -> Any:
        tab = self._workbook.add_worksheet(name)
        self._write(tab, 0, 0, [title], "title")
        self._write(tab, 1, 0, [advice], "soft")
        tab.write_row(_HEADER_ROW, 0, columns, self._styles["header"])
        tab.freeze_panes(_HEADER_ROW + 1, 0)
        for column, width in enumerate(columns.values()):
            tab.set_column(column, column, width)
        return tab

    def _write(self, tab: Any, row: int, column: int, pieces: list[str], style: str) -> None:
        """Every second piece stands out."""
        pieces = list(map(_printable, pieces))
        if len(text := "".join(pieces)) > _CELL:
            pieces = [text := f"{text[:_CELL]} [cut short: see the rest in the browser]"]
        runs = [[self._styles["hit"], piece] if place % 2 else [piece] for place, piece in enumerate(pieces) if piece]
        if len(runs) == 1 and text.startswith("<r>"):  # XlsxWriter would take this for its own markup.
            runs = [[text[:1]], [text[1:2]], [text[2:]]]
        if len(fragments := [*chain(*runs)]) > 2:
            tab.write_rich_string(row, column, *fragments, self._styles[style])
        elif text:
            tab.write_string(row, column, text, self._styles[style])
        else:
            tab.write_blank(row, column, None, self._styles[style])


def parts(text: str) -> Iterator[str]:
    """The whole of a text, in parts that each fit the height of a row."""
    lines = re.findall(rf"[^\n]{{0,{_WIDTH}}}\n|[^\n]{{1,{_WIDTH}}}(?:[^\S\n]|\Z)|[^\n]{{1,{_WIDTH}}}", text) or [""]
    return ("".join(lines[start : start + _LINES]) for start in range(0, len(lines), _LINES))


def _printable(text: str) -> str:
    """Beside a keyword, XlsxWriter escapes a control character twice, and Excel would show "_x000D_"."""
    return re.sub(r"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]", " ", re.sub(r"\r\n?|[\v\f]", "\n", text))


def _said(kind: str, given: Answer) -> str:
    who = f"{given.reviewer} (simulated)" if given.simulated else given.reviewer
    return f"{who}: {wording.CHOICE_WORDS[kind][given.answer].lower()}. {given.comment}".strip()
