"""Tables of what models found, less the rows that name something rare."""

from collections.abc import Iterator
from typing import Any

from geras.errors import counted
from geras.release.drafts import DETAIL, Draft
from geras.release.ledger import Ledger, innermost
from geras.report.exportable import BASIS, HOLDERS, IS_WORD, WORDS, Estimates

MANY = 50  # The people who must have a word before it cannot be a name that points to one of them.
_WORDS_SHOWN = 10


def estimates(piece: Estimates, ledger: Ledger) -> Iterator[Draft]:
    many, rows = max(MANY, ledger.floor), []
    numeric = [column for column, _, style in (how.partition(":") for how in piece.shown.values()) if style]
    for given in piece.rows:
        if given.get(HOLDERS, many) < (many if given.get(IS_WORD) else ledger.floor):
            continue
        rows.append(row := dict(given))
        if WORDS in row:
            row["words"] = " ".join([word for word, people in row[WORDS] if people >= many][:_WORDS_SHOWN])
        if len(people := piece.people):
            cells = innermost(ledger.cross(people.person_id, *(people[column] for column in row.get(BASIS, ()))))
            for column in numeric:
                values: dict[str, Any] = {c: row[c] for c in (column, f"{column}_low", f"{column}_high") if c in row}
                row |= (
                    ledger.reveal(values, *cells, worth=DETAIL)
                    if column in piece.counts
                    else ledger.estimate(values, *cells)
                )
    withheld = len(piece.rows) - len(rows)
    note = piece.note + f" This lacks {counted(withheld, 'row')} about something that few people have." * bool(withheld)
    if rows:
        yield Draft(piece.name, piece.title, rows, piece.shown, note.strip(), piece.group, piece.folded)
