"""The public verbs. The command line calls these and nothing else."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from geras.errors import GerasError, not_one_of
from geras.instruments.definition import Definition, find_definitions, with_window
from geras.instruments.scorer import Scorer, Scores
from geras.records.engine import Engine
from geras.records.sql import literal
from geras.records.tables import Records
from geras.records.windows import IndexDates, at_last_diagnosis, beside_events, default_index_dates
from geras.report import text
from geras.sources.dates import read_dates
from geras.sources.keyed import read_keyed
from geras.sources.loading import read_records
from geras.store import outputs

if TYPE_CHECKING:
    import pandas as pd

    from geras.instruments.comparison import Comparison
    from geras.instruments.explanation import Explanation
    from geras.report.check import Check

__all__ = ["GerasError", "Records", "check", "explain", "explain_as_text", "load", "score", "score_to_file"]

FilePath = str | os.PathLike[str]
Instruments = FilePath | Iterable[FilePath] | None
_REPORT_FIELDS = {"birth_date", "age", "sex", "race", "setting"}


class ReadOptions(TypedDict, total=False):
    date_format: str | None
    cache: FilePath | None
    memory: str | None
    engine: str


class ExplainOptions(ReadOptions, total=False):
    as_of: str | date | None
    index_dates: Any
    window: int | None
    kim_tables: FilePath | None


class ScoreOptions(ExplainOptions, total=False):
    report: FilePath | None
    compare: Any


def load(
    data: Any = None,
    *,
    people: Any = None,
    events: Any = None,
    notes: Any = None,
    coverage: Any = None,
    **options: Unpack[ReadOptions],
) -> Records:
    """Read and check a source once, to use it many times.

    `data` is a file, a folder, a source.toml, a pandas, Polars or Arrow table, or a dict of the four tables.
    The tables can also be given by name, each as a path or a table.
    """
    _refuse_unknown(options, ReadOptions)
    named = {"people": people, "events": events, "notes": notes, "coverage": coverage}
    tables = {name: table for name, table in named.items() if table is not None}
    if (data is None) == (not tables):
        raise GerasError("Give either the data, or its tables by name: geras.load(events=..., people=...).")
    with _plain_errors():
        return _read(tables or data, None, None, options)


def check(data: Any, **options: Unpack[ReadOptions]) -> "Check":
    """What was recognised, read and set aside, and why. Print the result, or read its fields."""
    from geras.report.check import check

    _refuse_unknown(options, ReadOptions)
    with _opened(data, None, None, options) as records:
        return check(records)


def score(data: Any, instrument: Instruments = None, **options: Unpack[ScoreOptions]) -> "pd.DataFrame":
    """Score everyone: one row per person and index date, with each instrument's score, band and status.

    The options are those of `geras score`: `as_of`, `index_dates`, `window`, `report`, `compare`, `kim_tables`,
    `date_format`, `cache` and `memory`. The command's summary is in `attrs["summary"]` of the result.

    >>> import pandas as pd
    >>> events = pd.DataFrame({"person_id": [1, 1, 2], "code": ["I21.9", "E11.22", "I10"]})
    >>> score(events, "charlson")["charlson"].tolist()
    [3, 0]
    """
    with _scored(data, instrument, None, options) as (records, relation, summary):
        table = records.engine.pandas(f"SELECT * FROM {relation}")
    table.attrs["summary"] = summary
    return table


def score_to_file(data: Any, output: FilePath, instrument: Instruments = None, **options: Unpack[ScoreOptions]) -> str:
    """Score as `score` does, but write the table without holding it in memory. Returns the summary."""
    with _plain_errors():
        target = outputs.checked_target(output, outputs.TABLE_FORMATS)
        with (
            outputs.work_folder(target) as work,
            _scored(data, instrument, (target, work), options) as (records, relation, summary),
            outputs.staged(target) as partial,
        ):
            outputs.write_table(records.engine, relation, partial, target.suffix)
    return summary


def explain(
    data: Any, person_id: str | int, instrument: Instruments = None, **options: Unpack[ExplainOptions]
) -> "pd.DataFrame":
    """Each point of one person's scores, with the records behind it.

    An instrument's `points` add up to its `score`, or to the log-odds of it for Segal's indicator.
    """
    import pandas as pd

    from geras.instruments.explanation import Line

    rows = [
        {
            "person_id": e.person_id,
            "index_date": pd.Timestamp(e.index_date),
            "instrument": e.definition.name,
            "score": e.score,
            "band": e.band,
            "status": e.status,
            "item": line.label,
            "points": None if e.score is None else line.points,
            "note": line.note,
            "evidence": "; ".join(map(text.evidence_text, line.evidence)),
        }
        for e in _explanations(data, person_id, instrument, options)
        for line in e.lines or [Line("", 0.0)]
    ]
    return pd.DataFrame(rows).astype({"score": float, "points": float})


def explain_as_text(
    data: Any, person_id: str | int, instrument: Instruments = None, **options: Unpack[ExplainOptions]
) -> str:
    return text.explanation_text(_explanations(data, person_id, instrument, options))


def _explanations(
    data: Any, person_id: str | int, instrument: Instruments, options: ExplainOptions
) -> list["Explanation"]:
    from geras.instruments.explanation import explain

    _refuse_unknown(options, ExplainOptions)
    with _prepared(data, instrument, {"setting"}, None, options) as (records, definitions, index_dates):
        is_them = f"CAST(person_id AS VARCHAR) = {literal(str(person_id).strip())}"
        places = [index_dates.table] if index_dates.table else [*beside_events(records), records.relations["events"]]
        day = "index_date" if index_dates.table else index_dates.index_date
        for place in places:
            rows = f"SELECT DISTINCT person_id, {day} AS index_date FROM {place} WHERE {is_them}"
            if records.engine.rows(rows):
                return explain(records, definitions, index_dates, rows)
    where = "the index dates" if options.get("index_dates") is not None else "the data"
    raise GerasError(f"That person is not in {where}. Write the identifier as the scores table has it.")


@contextmanager
def _scored(
    data: Any, instrument: Instruments, output: tuple[Path, Path] | None, options: ScoreOptions
) -> Iterator[tuple[Records, str, str]]:
    """The records, the relation of the result, and the summary. The report appears once the caller is done."""
    _refuse_unknown(options, ScoreOptions)
    target, work = output or (None, None)
    with _plain_errors(), ExitStack() as stack:
        report = outputs.checked_target(given, (".html", ".htm")) if (given := options.get("report")) else None
        compared = options.get("compare") is not None
        fields = _REPORT_FIELDS if report or compared else set()
        records, definitions, index_dates = stack.enter_context(_prepared(data, instrument, fields, work, options))
        if compared:
            names = ["score", *(definition.name for definition in definitions)]
            theirs = read_keyed(
                options["compare"], "scores", records, numbers=names, date_format=options.get("date_format")
            )
        outputs.refuse_to_overwrite([target, report], records.paths)
        scores = Scorer(records, definitions, index_dates).scores()
        comparison = None
        if compared:
            from geras.instruments.comparison import compare

            comparison = compare(scores, theirs)
        if report:
            _write_report(scores, comparison, stack.enter_context(outputs.staged(report)))
        yield records, (comparison or scores).relation, text.score_summary(scores, comparison)


def _write_report(scores: Scores, comparison: "Comparison | None", path: Path) -> None:
    from geras.report.score_page import render

    with scores.records.engine.step("Writing the report"):
        path.write_text(render(scores, comparison), encoding="utf-8")


@contextmanager
def _prepared(
    data: Any, instrument: Instruments, fields: set[str], work: Path | None, options: ExplainOptions
) -> Iterator[tuple[Records, Sequence[Definition], IndexDates]]:
    """What scoring and explaining share. Options are checked before any data are read."""
    as_of = _as_of(options)
    with _plain_errors():
        definitions = [with_window(d, options.get("window")) for d in find_definitions(instrument)]
    kim_tables = options.get("kim_tables")
    if kim_tables and "kim" not in [definition.name for definition in definitions]:
        raise GerasError("The authors' Kim tables are given, but kim is not among the instruments.")
    with _opened(data, fields.union(*(d.fields for d in definitions)), work, options) as records:
        if "events" not in records.relations:
            raise GerasError("The data hold no diagnoses or procedures. `geras check` shows what was recognised.")
        if kim_tables:
            from geras.instruments.kim_tables import with_authors_tables

            definitions = [
                with_authors_tables(d, Path(kim_tables), records.engine) if d.name == "kim" else d for d in definitions
            ]
        yield records, definitions, _index_dates(records, as_of, options)


def _as_of(options: ExplainOptions) -> date | str | None:
    given = options.get("as_of")
    if given is not None and options.get("index_dates") is not None:
        raise GerasError("Give either an as-of date or index dates, not both.")
    if given is None or isinstance(given, date):
        return given.date() if isinstance(given, datetime) else given
    if (written := str(given)).lower().replace("_", "-") == "last-diagnosis":
        return "last-diagnosis"
    if not isinstance(day := read_dates([written])[written], date):
        raise GerasError(f'The as-of date "{given}" is not clear. Write it like 2020-12-31, or give last-diagnosis.')
    return day


def _index_dates(records: Records, as_of: date | str | None, options: ExplainOptions) -> IndexDates:
    given = options.get("index_dates")
    if given is not None:
        keyed = read_keyed(
            given, "index dates", records, required=["index_date"], date_format=options.get("date_format")
        )
        several = records.engine.rows(f"SELECT 1 FROM {keyed.relation} GROUP BY person_id HAVING count(*) > 1 LIMIT 1")
        return IndexDates(
            f"as of the dates in {keyed.name}",
            table=keyed.relation,
            dated=records.dated,
            one_each=not several,
        )
    if isinstance(as_of, date):
        return IndexDates(f"as of {as_of}", as_of, dated=records.dated)
    return at_last_diagnosis(records) if as_of and records.dated else default_index_dates(records)


@contextmanager
def _opened(data: Any, fields: set[str] | None, work: Path | None, options: ReadOptions) -> Iterator[Records]:
    with _plain_errors():
        if isinstance(data, Records):
            with data.engine.transient():
                yield replace(data, paths=list(data.paths))
        else:
            with _read(data, fields, work, options) as records:
                yield records


def _read(data: Any, fields: set[str] | None, work: Path | None, options: ReadOptions) -> Records:
    if options.get("engine", "duckdb") != "duckdb":
        raise GerasError(not_one_of("an engine", options["engine"], ["duckdb"]))
    if cache := Path(given) if (given := options.get("cache")) else work:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = Engine(work or cache, options.get("memory"))
    try:
        return read_records(data, engine, fields=fields, date_format=options.get("date_format"), cache=cache)
    except BaseException:
        engine.close()
        raise


def _refuse_unknown(options: Iterable[str], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(not_one_of("an option", name, known.__annotations__))


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise GerasError(f"{where}{error.strerror or 'a file could not be read or written'}.") from None
