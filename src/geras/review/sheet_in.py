"""A sheet that has come back. Each row says what it is about, so rows may be in any order. All are taken, or none."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.review import wording
from geras.review.desk import Desk, reviewer_name
from geras.sources.files.file import Hints
from geras.sources.files.reader import Reader
from geras.sources.spellings import spelling_key
from geras.store.reviews import ADJUDICATED, CHOICES, Reviews

_COLUMNS = ("item", "code", "answer", "comment")
_SPELLINGS = {"yes": "yes y keep true 1", "no": "no n drop false 0", "unclear": "unclear u"}
_MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}


def read_sheet(reviews: Reviews, path: Path, name: str | None) -> Counter[str]:
    """Counts the rows that were `new`, the `same` as before, `blank`, or an `unanswered` comment."""
    rows = list(_rows(path, reviews.file.path.parent))
    tally: Counter[str] = Counter()
    taken: dict[str, tuple[str, str]] = {}

    @cache
    def desk_for(serial: str, kind: str) -> Desk:
        return Desk(reviews, kind, _owner(reviews, path, reviews.kept(f"sheet {serial}")["reviewer"], name))

    with reviews.together():
        for place, item, written_code, written, comment in rows:
            serial, _, code = written_code.upper().partition("-")
            if not (sheet := reviews.kept(f"sheet {serial}")) or not (kind := reviews.kind_of(code)):
                raise GerasError(
                    f"{place}: the code is not one of this study's. The sheet is from another study, or the code was "
                    "changed.\nNo answer was taken. Give the right folder, or copy the code from the sheet as it "
                    "went out."
                )
            if spelling_key(item) != spelling_key(wording.label(kind, code)):
                raise GerasError(
                    f"{place}: the item and its code do not belong together. One was changed, or only some columns "
                    "were sorted.\nNo answer was taken. Put the rows back as they were."
                )
            desk, answer = desk_for(serial, kind), _MEANINGS.get(written.casefold().removesuffix("."), "")
            if written and answer not in CHOICES[kind]:
                choices = " or ".join(wording.CHOICE_WORDS[kind].values()).lower()
                raise GerasError(f'{place}, column "answer": write {choices}, or leave it blank. No answer was taken.')
            if not (answer or comment):
                tally["blank"] += 1
                continue
            if taken.setdefault(code, (answer, comment)) != (answer, comment):
                raise GerasError(f"{place}: an earlier row answers the same item otherwise. No answer was taken.")
            if not sheet["adjudicate"]:
                desk.refuse_an_adjudicator()
            reviewer = ADJUDICATED if sheet["adjudicate"] else desk.name
            if not answer and code not in (desk.adjudications() if sheet["adjudicate"] else desk.own):
                tally["unanswered"] += 1
                continue
            is_new = reviews.record(kind, code, reviewer, answer, comment, who=desk.name, sheet=serial)
            tally["new" if is_new else "same"] += 1
            tally["withdrawn"] += is_new and code not in desk.titles
    return tally


def _owner(reviews: Reviews, path: Path, made_for: str | None, given: str | None) -> str:
    if not (name := given or made_for):
        raise GerasError(f"{path.name} was made for no one in particular. Say whose answers it has, with --reviewer.")
    if made_for and reviewer_name(reviews, name).casefold() != made_for.casefold():
        raise GerasError(f"{path.name} was made for another reviewer. Leave out --reviewer, or give their name.")
    return name


def _rows(path: Path, scratch_in: Path) -> Iterator[tuple[str, ...]]:
    """The place and cells of each filled row, on every tab of answers."""
    with closing(Engine(scratch_in)) as engine:
        reader = Reader(engine)
        files = reader.open(path, path.name, Hints(_COLUMNS.__contains__))
        if not (tabs := [file for file in files if sum(map(file.has, _COLUMNS)) > 1]):
            raise GerasError(f"{path.name} has no table of answers. Give a sheet that --to-sheet made.")
        for tab in tabs:
            for column in _COLUMNS:
                if not tab.has(column):
                    raise GerasError(f'{tab.name} has no column "{column}". Put it back. No answer was taken.')
            table = reader.table([tab], _COLUMNS.__contains__)
            query = f"SELECT _at, {', '.join(map(table.text, _COLUMNS))} FROM {table.relation} ORDER BY _at"
            for at, *cells in engine.rows(query):
                if any(cells := [(cell or "").strip() for cell in cells]):
                    yield reader.locate(at), *cells
