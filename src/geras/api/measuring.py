"""Scoring a table of measurements or answers, which has a row for each person or visit and needs no records."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from geras.errors import GerasError, counted
from geras.instruments.answers import Answers
from geras.instruments.definition import is_questionnaire
from geras.instruments.measured import Measured, find_measured
from geras.instruments.measurements import checked_columns
from geras.instruments.questionnaire import Questionnaire, find_questionnaire
from geras.records.engine import Engine
from geras.records.sql import quoted, select_list
from geras.report.text import aligned
from geras.sources import keyed
from geras.sources.values import read_identifier
from geras.store import outputs


@contextmanager
def measured(
    data: Any, names: Sequence[str], output: tuple[Path, Path] | None, options: Mapping[str, Any]
) -> Iterator[tuple[Engine, str, str]]:
    """The engine, the relation of the table with its scores, and the summary."""
    for option in ("as_of", "index_dates", "window", "kim_tables", "report", "compare"):
        if options.get(option) is not None:
            raise GerasError(
                f"--{option.replace('_', '-')} is for claims, and {names[0]} scores a table of measurements or answers."
            )
    tests = [find_measured(name.lower()) for name in names if not is_questionnaire(name)]
    asked = [find_questionnaire(name) for name in names if is_questionnaire(name)]
    if len({questionnaire.name for questionnaire in asked}) < len(asked):
        raise GerasError("Two of the questionnaires have the same name. Give each a name of its own.")
    columns = {name: read for test in tests for name, read in test.columns.items()}
    answers, (target, work) = Answers(asked, options.get("answers"), options.get("missing")), output or (None, None)
    with closing(Engine(work, options.get("memory"))) as engine:
        if asked:
            table = answers.read(data, engine, columns)
        else:
            columns = {"person_id": read_identifier, **columns, **answers.measurements(columns)}
            table = keyed.read_table(data, "measurements", engine, columns, ["person_id"], keyed.as_given)
            checked_columns(engine, table, columns)
        outputs.refuse_to_overwrite([target], table.paths)
        added: dict[str, str] = {}
        for test in tests:
            added |= test.scored(table.columns, table.name)
        for questionnaire in asked:
            added |= questionnaire.scored(answers.points_of(questionnaire))
        selected = {"person_id": "person_id"} if "person_id" in table.columns else {}
        for name in (name for name in table.columns if name != "person_id"):
            free = name
            while free in added or (free != name and free in table.columns):
                free += "_as_given"
            selected[free] = quoted(keyed.WRITTEN + name)
        relation = engine.table(f"SELECT {select_list(selected | added)} FROM {table.relation}")
        lines = [f"Scored {counted(engine.count(relation), 'row')}."]
        instruments: list[Measured | Questionnaire] = [*tests, *asked]
        for instrument in instruments:
            bands = dict(engine.rows(f"SELECT {instrument.name}_band, count(*) FROM {relation} GROUP BY 1"))
            tallies = [(name, bands.get(name, 0)) for name in instrument.band_names]
            unknown = f"too little {'measured' if instrument in tests else 'answered'} to tell"
            lines += ["", instrument.title, *aligned([*tallies, (unknown, bands.get(None, 0))])]
        yield engine, relation, "\n".join(lines)
