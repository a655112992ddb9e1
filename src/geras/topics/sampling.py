"""The papers' two ways of choosing notes to fit on. Notes are drawn by a hash of their id, so order plays no part."""

from dataclasses import replace

from geras.errors import GerasError
from geras.records.sql import literal
from geras.sources.keyed import Keyed
from geras.sources.notes import Notes


def drawn(notes: Notes, seed: int, size: int | None, one_per_day: bool = False, labels: Keyed | None = None) -> Notes:
    """At most `size` notes; after keeping one for each person and day; with as many for each `label` of people."""
    if not (size or one_per_day or labels):
        return notes
    engine = notes.records.engine
    draw = f"md5({literal(f'{seed} ')} || CAST(note_id AS VARCHAR))"
    rows = engine.table(f"SELECT _at, person_id, date, {draw} AS draw FROM {notes.relation}")
    for column in ["person_id"] * bool(one_per_day or labels) + ["date"] * one_per_day:
        if (at := engine.value(f"SELECT min(_at) FROM {rows} WHERE {column} IS NULL")) is not None:
            raise GerasError(f"{notes.records.locate(at)}: this way of sampling needs each note's {column}. Add it.")

    def first(relation: str, number: int, within: str = "") -> str:
        return engine.table(f"SELECT * FROM {relation} QUALIFY row_number() OVER ({within} ORDER BY draw) <= {number}")

    if one_per_day:
        rows = first(rows, 1, "PARTITION BY person_id, date")
    if labels:
        if engine.repeats(labels.relation, "person_id"):
            raise GerasError(f"{labels.name} gives someone two labels. Give each person one.")
        rows = engine.table(f"SELECT * FROM {rows} JOIN {labels.relation} USING (person_id) WHERE label IS NOT NULL")
        groups = [count for (count,) in engine.rows(f"SELECT count(*) FROM {rows} GROUP BY label")]
        if not 2 <= len(groups) <= 10:
            raise GerasError(f"{labels.name} sorts the notes into {len(groups)} groups. Balancing needs from 2 to 10.")
        each = min(*groups, max(1, (size or sum(groups)) // len(groups)))
        held = " and ".join(f"{count:,}" for count in sorted(groups))
        notes.records.remarks.append(f"{len(groups)} labels have {held} notes, and {each:,} were drawn from each.")
        rows = first(rows, each, "PARTITION BY label")
    elif size:
        rows = first(rows, size)
    return replace(notes, relation=engine.view(f"SELECT * FROM {notes.relation} WHERE _at IN (SELECT _at FROM {rows})"))
