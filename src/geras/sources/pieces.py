"""Clean rows from many source tables, made into one table that agrees with the others on who is who."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.records.sql import among, quoted, select_list
from geras.records.tables import Records

_LOOSELY = r"regexp_replace(lower(CAST(person_id AS VARCHAR)), '^0+|\.0$', '', 'g')"


@dataclass(frozen=True)
class Piece:
    name: str  # Of the source table.
    relation: str
    types: dict[str, str]


def common_id_type(engine: Engine, pieces: Sequence[Piece]) -> str:
    types = {piece.types["person_id"] for piece in pieces if "person_id" in piece.types}
    if len(types) > 1:  # A table with no rows has no say.
        types = {p.types["person_id"] for p in pieces if "person_id" in p.types and engine.any(p.relation)} or types
    if len(types) == 1:
        return types.pop()
    return "VARCHAR" if types & {"VARCHAR", "UBIGINT", "HUGEINT", "UHUGEINT"} else "BIGINT"


def united(engine: Engine, pieces: Sequence[Piece], standard: Mapping[str, str]) -> str:
    """A view with the standard columns and any others, which are text where the pieces differ in type."""
    types = dict(standard)
    for piece in pieces:
        for column, kind in piece.types.items():
            if column not in standard:
                types[column] = kind if types.get(column, kind) == kind else "VARCHAR"

    def select(piece: Piece) -> str:
        columns = {c: f"CAST({quoted(c) if c in piece.types else 'NULL'} AS {kind})" for c, kind in types.items()}
        return f"SELECT {select_list(columns)} FROM {piece.relation}"

    return engine.view(" UNION ALL ".join(map(select, pieces)))


def check_that_ids_meet(records: Records, names: Mapping[str, str]) -> None:
    """An identifier spelt differently in two files would make its person look free of claims."""
    engine, events = records.engine, records.relations.get("events")
    others = {kind: records.relations[kind] for kind in ("people", "coverage") if kind in records.relations}
    if not events or not others:
        return
    is_text = records.id_type == "VARCHAR"
    # Numbers have one spelling, so a few of them tell whether the tables are about the same people.
    some = events if is_text else f"(SELECT person_id FROM {events} LIMIT 100000)"
    with_events = engine.table_by_person(some, "SELECT DISTINCT person_id FROM {}".format)

    for kind, other in others.items():
        if not (strangers := engine.count(_only_in(with_events, other))) or not engine.any(other):
            continue
        if is_text and respelt(engine, with_events, other):
            raise GerasError(
                f'{names["events"]} and {names[kind]} spell some identifiers differently, in column "person_id".\n'
                "Write them the same way in both: look for leading zeros, letter case and a final .0."
            )
        is_apart = strangers == engine.count(with_events) >= 10
        if is_apart and not engine.any(f"{events} WHERE {among(other)}"):
            raise GerasError(
                f"No person in {names['events']} is in {names[kind]}.\nCheck that both use the same identifier."
            )


def respelt(engine: Engine, first: str, second: str) -> bool:
    """Whether someone who is only in one table has a near namesake who is only in the other."""
    return engine.any(
        f"{_only_in(second, first)} WHERE {_LOOSELY} IN (SELECT {_LOOSELY} FROM {_only_in(first, second)})"
    )


def _only_in(first: str, second: str) -> str:
    return f"(SELECT * FROM {first} WHERE NOT {among(second)})"


def refuse_repeated_notes(records: Records, notes: str) -> None:
    places = f"SELECT min(_at), max(_at) FROM {notes} GROUP BY note_id HAVING count(*) > 1 ORDER BY 2 LIMIT 1"
    for first, again in records.engine.rows(places):
        raise GerasError(
            f"{records.locate(again)}: a duplicate note_id, the same as at {records.locate(first)}.\n"
            "Give each note an id of its own. If a long note is split over several rows, join them."
        )
