"""One row per person, from any number of source rows."""

from geras.records.sql import all_of, quoted, select_list
from geras.records.tables import Problem
from geras.sources.cleaning import MAX_UNUSABLE, Outcome, too_many
from geras.sources.files.reader import Reader

# Fields on which a score depends, so that rows which disagree cannot be settled by picking one.
_MUST_AGREE = ("birth_date", "age", "sex", "race", "death_date")


def one_row_each(reader: Reader, rows: str) -> tuple[str, list[Problem]]:
    """`rows` has a people table's columns, `_at`, and `_recency` where the layout lets the latest row win."""
    engine = reader.engine
    fields = [column for column in engine.types(rows) if column != "person_id" and not column.startswith("_")]
    kept = ", ".join(["person_id", *map(quoted, fields)])
    if not engine.repeats(rows, "person_id"):
        return engine.view(f"SELECT {kept} FROM {rows}"), []

    columns = {"person_id": "person_id", "_at": "max(_at)"}
    for field in fields:
        value = quoted(field)
        known = f"FILTER (WHERE {value} IS NOT NULL)"
        columns[field] = f"max_by({value}, (coalesce(_recency, ''), _at)) {known}"
        if field in _MUST_AGREE:
            columns[f"_{field}"] = all_of([f"min({value}) <> max({value})", f"count(_recency) {known} = 0"])
    merged = engine.table(f"SELECT {select_list(columns)} FROM {rows} GROUP BY person_id")

    problems, settled = [], {field: quoted(field) for field in ["person_id", *fields]}
    for field in (field for field in fields if field in _MUST_AGREE):
        people, at = engine.rows(f"SELECT count(*), min(_at) FROM {merged} WHERE _{field}")[0]
        if people:
            # Two dates of death still mean that the person has died.
            outcome = "kept, with the last row's value" if field == "death_date" else Outcome.UNKNOWN.value
            reason = f"a person whose rows disagree on {field}"
            problems.append(Problem(reason, outcome, people, reader.locate(at, field), is_a_loss=True))
            if field != "death_date":
                settled[field] = f"CASE WHEN NOT _{field} THEN {field} END"
    if sum(problem.rows for problem in problems) > MAX_UNUSABLE * (total := engine.count(merged)):
        raise too_many([(problem, "Give each person one value.") for problem in problems], total)
    return engine.view(f"SELECT {select_list(settled)} FROM {merged}"), problems
