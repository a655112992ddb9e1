"""Scoring a table of measurements, which has a row for each person or visit and needs no records."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from geras.errors import GerasError, counted
from geras.instruments.measured import find_measured
from geras.instruments.measurements import refuse_other_units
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
                f"--{option.replace('_', '-')} is for claims, and {names[0]} scores a table of measurements."
            )
    instruments, (target, work) = list(map(find_measured, names)), output or (None, None)
    columns: dict[str, keyed.Column] = {"person_id": read_identifier}
    columns |= {name: read for instrument in instruments for name, read in instrument.columns.items()}
    with closing(Engine(work, options.get("memory"))) as engine:
        table = keyed.read_table(data, "measurements", engine, columns, ["person_id"], keyed.as_given)
        outputs.refuse_to_overwrite([target], table.paths)
        refuse_other_units(engine, table.relation, table.columns, table.name)
        kinds = engine.types(table.relation)
        selected = {
            name: f"CAST({quoted(name)} AS INTEGER)" if kinds[name] == "BOOLEAN" else quoted(name) for name in kinds
        }
        for instrument in instruments:
            selected |= instrument.scored(table.columns, table.name)
        relation = engine.table(f"SELECT {select_list(selected)} FROM {table.relation}")
        lines = [f"Scored {counted(engine.count(relation), 'row')}."]
        for instrument in instruments:
            bands = dict(engine.rows(f"SELECT {instrument.name}_band, count(*) FROM {relation} GROUP BY 1"))
            tallies = [(name, bands.get(name, 0)) for name in instrument.band_names]
            lines += ["", instrument.title, *aligned([*tallies, ("too little measured to tell", bands.get(None, 0))])]
        yield engine, relation, "\n".join(lines)
