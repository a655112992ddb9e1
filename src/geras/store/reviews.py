"""What a study asks its reviewers, and all that they have answered. An answer is never changed or removed."""

import base64
import datetime
import hmac
import json
import tempfile
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from geras.errors import GerasError, not_one_of
from geras.store.review_file import ReviewFile

ADJUDICATED = "agreed"
CHOICES = {"topics": ("yes", "no"), "terms": ("yes", "no"), "charts": ("yes", "no", "unclear")}
_COLUMNS = ["key", "reviewer", "answer", "comment", "at", "simulated"]


@dataclass(frozen=True)
class Entry:
    """A note or a code in a chart."""

    date: datetime.date
    kind: str
    text: str
    is_note: bool


@dataclass(frozen=True)
class Item:
    """`key` is the study's lasting name for the thing, and reviewers never see it. They do see `title`."""

    key: str
    title: str
    words: Sequence[str] = ()
    passages: Sequence[str] = ()
    entries: Sequence[Entry] = ()
    stage: int = 0


class Offer(NamedTuple):
    question: str
    keywords: list[str]


class Answer(NamedTuple):
    """`code` stands for the kind, question and key, and tells nothing of them. `who` gave the answer."""

    code: str
    key: str
    reviewer: str
    answer: str
    comment: str
    at: str
    simulated: bool
    who: str


class Reviews:
    def __init__(self, folder: Path) -> None:
        self.file = ReviewFile(Path(folder))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def together(self) -> AbstractContextManager[Any]:
        """What is written inside is saved all at once, or not at all."""
        return self.file.transaction()

    def offer(self, kind: str, question: str, items: Iterable[Item], keywords: Sequence[str] = ()) -> None:
        """Make exactly these the current items of their kind. Answers to any others are kept for their return."""
        _check_kind(kind)
        self.file.check()
        with self.together() as db:
            (secret,) = db.execute("SELECT value FROM secret").fetchone()
        listed: dict[str, tuple[tuple[int, str], str, str, int]] = {}
        # Items can be slow to come. They wait here, so that the file is not locked against reviewers meanwhile.
        with tempfile.TemporaryFile(dir=self.file.path.parent) as waiting:
            for item in items:
                if (code := _code(secret, kind, question, str(item.key))) in listed:
                    raise GerasError(f"Two of the {kind} to review have the same key.")
                order = (item.stage, code if kind == "charts" else "")
                listed[code] = (order, str(item.key), item.title, waiting.write(_packed(item)))
            places = {code: place for place, code in enumerate(sorted(listed, key=lambda code: listed[code][0]))}
            waiting.seek(0)
            with self.together() as db:
                db.execute("REPLACE INTO offers VALUES (?, ?, ?)", [kind, question, json.dumps(list(keywords))])
                db.execute("DELETE FROM contents WHERE code IN (SELECT code FROM items WHERE kind = ?)", [kind])
                db.execute("UPDATE items SET place = NULL WHERE kind = ?", [kind])
                for code, (_, key, title, size) in listed.items():
                    row = [code, kind, question, key, title, places[code]]
                    db.execute("REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?)", row)
                    db.execute("INSERT INTO contents VALUES (?, ?)", [code, waiting.read(size)])

    def offers(self) -> dict[str, Offer]:
        """The kinds that have items now."""
        query = "SELECT * FROM offers WHERE kind IN (SELECT kind FROM items WHERE place IS NOT NULL)"
        found = {kind: Offer(question, json.loads(words)) for kind, question, words in self.file.rows(query)}
        return {kind: found[kind] for kind in CHOICES if kind in found}

    def titles(self, kind: str) -> dict[str, str]:
        """Of the current items by code, in the order of review."""
        query = "SELECT code, title FROM items WHERE kind = ? AND place IS NOT NULL ORDER BY place"
        return dict(self.file.rows(query, kind))

    def kind_of(self, code: str) -> str | None:
        """Of any item that was ever offered."""
        return next((kind for (kind,) in self.file.rows("SELECT kind FROM items WHERE code = ?", code)), None)

    def keys(self, kind: str) -> list[str]:
        """Of the current items, in the order of review."""
        query = "SELECT key FROM items WHERE kind = ? AND place IS NOT NULL ORDER BY place"
        return [key for (key,) in self.file.rows(query, kind)]

    def content(self, code: str) -> dict[str, Any] | None:
        """A current item's `words`, `passages` and `entries`. An entry is a list, and they come by date."""
        for (packed,) in self.file.rows("SELECT packed FROM contents WHERE code = ?", code):
            try:
                return dict(json.loads(zlib.decompress(packed)))
            except zlib.error:
                raise self.file.damaged() from None
        return None

    def answer(
        self, kind: str, key: str, reviewer: str, answer: str, comment: str = "", simulated: bool = False, who: str = ""
    ) -> None:
        """Answer a current item. For the reviewer `ADJUDICATED`, `who` is the person who decided."""
        _check_kind(kind)
        query = "SELECT code FROM items WHERE kind = ? AND key = ? AND place IS NOT NULL"
        if not (found := self.file.rows(query, kind, str(key))):
            raise GerasError(f"That answer is not to one of the {kind} under review.")
        self.record(kind, found[0][0], reviewer, answer, comment, simulated=simulated, who=who)

    def record(
        self,
        kind: str,
        code: str,
        reviewer: str,
        answer: str,
        comment: str = "",
        *,
        simulated: bool = False,
        who: str = "",
        sheet: str = "",
    ) -> bool:
        """Answer the item that was shown under a code, current or not. False if that changes nothing.

        A sheet's blank cells leave what stands. What it has said before is not taken again, since the reviewer may
        have thought better of it since.
        """
        with self.together() as db:
            if self.kind_of(code) != kind:
                raise GerasError("That answer is not to an item of this study.")
            reviewer, comment = self.name(reviewer), _storable(comment).strip()
            query = "SELECT answer, comment, simulated, sheet FROM answers WHERE code = ? AND reviewer = ?"
            history = db.execute(f"{query} ORDER BY number DESC", [code, reviewer]).fetchall()
            if sheet and history:
                for before in [row for row in history if row[3] == sheet][:1]:
                    if answer in ("", before[0]) and comment in ("", before[1]):
                        return False
                answer, comment = answer or history[0][0], comment or history[0][1]
            if answer not in CHOICES[kind]:
                raise GerasError(f"An answer about {kind} is one of: {', '.join(CHOICES[kind])}.")
            # A sheet that repeats an answer is noted too, or taking it again could undo a later one.
            is_new = not history or history[0][:3] != (answer, comment, simulated)
            if not (is_new or sheet):
                return False
            at = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            row = [code, reviewer, answer, comment, at, bool(simulated), who or reviewer, sheet]
            db.execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return is_new

    def name(self, given: str) -> str:
        """A reviewer's name as it was first written, so that a capital letter does not make a second person."""
        name = " ".join(unicodedata.normalize("NFC", given).split())
        if not 0 < len(name) <= 60 or not name.isprintable():
            raise GerasError("Give the reviewer a name, of up to 60 characters.")
        return next((known for known in [ADJUDICATED, *self.names()] if known.casefold() == name.casefold()), name)

    def names(self) -> list[str]:
        """Of all who have answered or adjudicated anything."""
        return [name for (name,) in self.file.rows("SELECT who FROM answers GROUP BY who ORDER BY min(number)")]

    def standing(self, kind: str) -> list[Answer]:
        """Each reviewer's last answer to each current item."""
        _check_kind(kind)
        query = """
            WITH given AS (SELECT * FROM answers JOIN items USING (code) WHERE kind = ? AND place IS NOT NULL)
            SELECT code, key, reviewer, answer, comment, at, simulated, who FROM given
            JOIN (SELECT reviewer, min(number) AS began FROM given GROUP BY reviewer) USING (reviewer)
            WHERE number IN (SELECT max(number) FROM given GROUP BY code, reviewer) ORDER BY began, key
        """
        return [Answer(*row) for row in self.file.rows(query, kind)]

    def answers(self, kind: str) -> pd.DataFrame:
        """The standing answers, with reviewers in the order of their first. `at` is ISO 8601 text, in UTC."""
        return as_table(self.standing(kind))

    def keep(self, name: str, value: Any) -> Any:
        """The first value that was ever kept under this name."""
        with self.together() as db:
            db.execute("INSERT OR IGNORE INTO kept VALUES (?, ?)", [name, json.dumps(value)])
        return self.kept(name)

    def kept(self, name: str) -> Any:
        found = self.file.rows("SELECT value FROM kept WHERE name = ?", name)
        return json.loads(found[0][0]) if found else None


def as_table(answers: Sequence[Answer]) -> pd.DataFrame:
    return pd.DataFrame(answers, columns=Answer._fields)[_COLUMNS].astype({"simulated": bool})


def settled(answers: pd.DataFrame) -> "pd.Series[str]":
    """By key: the adjudication, or else the answer of all who answered. It is missing where they differ."""
    is_adjudicated = answers["reviewer"] == ADJUDICATED
    deciding = answers[is_adjudicated | ~answers["key"].isin(answers["key"][is_adjudicated])].groupby("key")["answer"]
    return deciding.first().where(deciding.nunique() == 1)


def _check_kind(kind: str) -> None:
    if kind not in CHOICES:
        raise GerasError(not_one_of("a kind of review", kind, CHOICES))


def _code(secret: bytes, *identity: str) -> str:
    return base64.b32encode(hmac.digest(secret, json.dumps(identity).encode(), "sha256")[:10]).decode()


def _packed(item: Item) -> bytes:
    entries = [[entry.date.isoformat()[:10], entry.kind, entry.text, bool(entry.is_note)] for entry in item.entries]
    entries.sort(key=lambda entry: (entry[0], entry[3]))
    content = {"words": list(item.words), "passages": list(item.passages), "entries": entries}
    return zlib.compress(json.dumps(content).encode(), 1)


def _storable(text: str) -> str:
    """A browser can send half of a character, which SQLite refuses."""
    return text.encode(errors="replace").decode()
