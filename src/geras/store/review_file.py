"""The SQLite file behind a study's reviews: its layout, its transactions, and what is said when it cannot be used."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geras.errors import GerasError

FILE, FORMAT = "review.sqlite", 1
_APPLICATION = int.from_bytes(b"GRAS")
_WAIT_SECONDS = 30
_LAYOUT = (
    "CREATE TABLE secret (value BLOB NOT NULL)",
    "CREATE TABLE kept (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE offers (kind TEXT PRIMARY KEY, question TEXT NOT NULL, keywords TEXT NOT NULL)",
    # An item that is no longer offered has no place and no content.
    "CREATE TABLE items (code TEXT PRIMARY KEY, kind TEXT NOT NULL, question TEXT NOT NULL, key TEXT NOT NULL, "
    "title TEXT NOT NULL, place INTEGER)",
    "CREATE TABLE contents (code TEXT PRIMARY KEY REFERENCES items, packed BLOB NOT NULL)",
    "CREATE TABLE answers (number INTEGER PRIMARY KEY, code TEXT NOT NULL REFERENCES items, reviewer TEXT NOT NULL, "
    "answer TEXT NOT NULL, comment TEXT NOT NULL, at TEXT NOT NULL, simulated INTEGER NOT NULL, who TEXT NOT NULL, "
    "sheet TEXT NOT NULL)",
    "CREATE INDEX answers_of_items ON answers (code, reviewer)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class ReviewFile:
    """One connection, for one thread. Reading never makes the file."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._explained():
            if not self.path.exists() or not self._is_laid_out():
                return []
            return self._connected().execute(query, values).fetchall()

    def check(self) -> None:
        """Reads every page, so it is for the start of a job."""
        if self.rows("PRAGMA quick_check(1)") not in ([], [("ok",)]):
            raise self.damaged()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """What is written is on disk when the outermost one ends."""
        with self._explained():
            connection = self._connected()
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if not self._is_laid_out():
                    for statement in _LAYOUT:
                        connection.execute(statement)
                    connection.execute("INSERT INTO secret VALUES (?)", [secrets.token_bytes(32)])
                yield connection

    def damaged(self) -> GerasError:
        return GerasError(
            f"{self.path} is damaged, or is not a file of reviews. It has been left as it is. "
            "Put back a copy of it, or move it away to begin the reviews again."
        )

    def _connected(self) -> sqlite3.Connection:
        if not self._connection:
            if not self.path.exists():
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
            self._connection = sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None)
            # The journal is SQLite's default. A write-ahead log needs shared memory, which network shares lack.
            self._connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
        return self._connection

    def _is_laid_out(self) -> bool:
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application, version, tables = self._connected().execute(query).fetchone()
        if tables and application != _APPLICATION:
            raise self.damaged()
        if version > FORMAT:
            raise GerasError(f"{self.path} has format {version}, from a later version of geras. Upgrade geras.")
        return bool(tables)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise GerasError(f"{self.path} is held by another program. Close that, and try again.") from None
            if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
                raise GerasError(
                    f"{self.path} cannot be used: {error}. Check that its disk is there, has room, and lets you write."
                ) from None
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise self.damaged() from None
            raise
