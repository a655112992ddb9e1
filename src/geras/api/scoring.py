"""The verbs that score people and explain their scores."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from geras.api.reading import FilePath, ReadOptions, opened, plain_errors, refuse_unknown
from geras.errors import GerasError
from geras.instruments.definition import (
    Definition,
    Instruments,
    find_definitions,
    instrument_names,
    is_questionnaire,
    measured_names,
    with_window,
)
from geras.instruments.scorer import Scorer, Scores
from geras.records.engine import Engine
from geras.records.sql import literal
from geras.records.systems import CARE_CODES
from geras.records.tables import Records
from geras.records.windows import IndexDates, beside_events
from geras.report import text
from geras.sources.index_dates import LAST_DIAGNOSIS, read_as_of, read_index_dates
from geras.sources.keyed import day_if_any, number, read_keyed
from geras.sources.mapping import LookBack, Needs
from geras.store import outputs

if TYPE_CHECKING:
    import pandas as pd

    from geras.instruments.comparison import Comparison
    from geras.instruments.explanation import Explanation

_REPORT_FIELDS = {"birth_date", "age", "sex", "race", "setting"}


class ExplainOptions(ReadOptions, total=False):
    as_of: str | date | None
    index_dates: Any
    window: int | None
    kim_tables: FilePath | None


class ScoreOptions(ExplainOptions, total=False):
    report: FilePath | None
    compare: Any
    answers: str | None
    missing: str | Sequence[str | int] | None


def score(data: Any, instrument: Instruments = None, **options: Unpack[ScoreOptions]) -> "pd.DataFrame":
    """Score everyone: one row per person and index date, with each instrument's score, band and status.

    The options are those of `geras score`: `as_of`, `index_dates`, `window`, `report`, `compare`, `kim_tables`,
    `answers`, `missing`, `date_format`, `cache` and `memory`. The command's
    summary is in `attrs["summary"]` of the result.

    >>> import pandas as pd
    >>> events = pd.DataFrame({"person_id": [1, 1, 2], "code": ["I21.9", "E11.22", "I10"]})
    >>> score(events, "charlson")["charlson"].tolist()
    [3, 0]
    """
    with _scored(data, instrument, None, options) as (engine, relation, summary):
        table = engine.pandas(f"SELECT * FROM {relation}")
    table.attrs["summary"] = summary
    return table


def score_to_file(data: Any, output: FilePath, instrument: Instruments = None, **options: Unpack[ScoreOptions]) -> str:
    """Score as `score` does, but write the table without holding it in memory. Returns the summary."""
    with plain_errors():
        target = outputs.checked_target(output, outputs.TABLE_FORMATS)
        with (
            outputs.work_folder(target) as work,
            _scored(data, instrument, (target, work), options) as (engine, relation, summary),
            outputs.staged(target) as partial,
        ):
            outputs.write_table(engine, relation, partial, target.suffix)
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

    refuse_unknown(options, ExplainOptions)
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
) -> Iterator[tuple[Engine, str, str]]:
    """The engine, the relation of the result, and the summary. The report appears once the caller is done."""
    refuse_unknown(options, ScoreOptions)
    target, work = output or (None, None)
    with plain_errors(), ExitStack() as stack:
        instrument = instrument_names(instrument) or [""]
        asked = list(filter(is_questionnaire, instrument))
        if not asked and (options.get("answers") or options.get("missing")):
            raise GerasError("--answers and --missing are for a questionnaire. Name one, such as --instrument kihon.")
        if all(name in asked or name.lower() in measured_names() for name in instrument):
            from geras.api.measuring import measured

            yield stack.enter_context(measured(data, instrument, output, options))
            return
        report = outputs.checked_target(given, (".html", ".htm")) if (given := options.get("report")) else None
        compared = options.get("compare") is not None
        fields = _REPORT_FIELDS if report or compared else set()
        records, definitions, index_dates = stack.enter_context(_prepared(data, instrument, fields, work, options))
        if compared:
            names = ["score", *(definition.name for definition in definitions)]
            columns = {"index_date": day_if_any} | dict.fromkeys(names, number())
            theirs = read_keyed(options["compare"], "scores", records, columns, date_format=options.get("date_format"))
        outputs.refuse_to_overwrite([target, report], records.paths)
        scores = Scorer(records, definitions, index_dates).scores()
        comparison = None
        if compared:
            from geras.instruments.comparison import compare

            comparison = compare(scores, theirs)
        if report:
            _write_report(scores, comparison, stack.enter_context(outputs.staged(report)))
        yield records.engine, (comparison or scores).relation, text.score_summary(scores, comparison)


def _write_report(scores: Scores, comparison: "Comparison | None", path: Path) -> None:
    from geras.report.score_page import render

    with scores.records.engine.step("Writing the report"):
        path.write_text(render(scores, comparison), encoding="utf-8")


@contextmanager
def _prepared(
    data: Any, instrument: Instruments, fields: set[str], work: Path | None, options: ExplainOptions
) -> Iterator[tuple[Records, Sequence[Definition], IndexDates]]:
    """What scoring and explaining share. Options are checked before any data are read."""
    as_of, given_dates = read_as_of(options.get("as_of")), options.get("index_dates")
    if as_of and given_dates is not None:
        raise GerasError("Give either an as-of date or index dates, not both.")
    with plain_errors():
        definitions = [with_window(d, options.get("window")) for d in find_definitions(instrument)]
    kim_tables = options.get("kim_tables")
    if kim_tables and "kim" not in [definition.name for definition in definitions]:
        raise GerasError("The authors' Kim tables are given, but kim is not among the instruments.")
    needs = _needs(definitions, fields)
    if as_of != LAST_DIAGNOSIS and options.get("compare") is None:  # A comparison tries other windows.
        longest = max(d.window.days + d.window.lag for d in definitions)
        needs = replace(needs, look_back=LookBack("events", longest, as_of or given_dates))
    with opened(data, needs, work, options) as records:
        if "events" not in records.relations:
            raise GerasError(
                "The data hold no diagnoses or procedures. `geras check` shows what was recognised.\nFor answers or "
                "measurements, name an instrument, as in --instrument kihon."
            )
        if kim_tables:
            from geras.instruments.kim_tables import with_authors_tables

            definitions = [
                with_authors_tables(d, Path(kim_tables), records) if d.name == "kim" else d for d in definitions
            ]
        yield records, definitions, read_index_dates(records, as_of, given_dates, options.get("date_format"))


def _needs(definitions: Sequence[Definition], fields: set[str]) -> Needs:
    systems = {system for d in definitions for condition in d.conditions for system in condition.codes}
    needs = Needs.of_scores(fields.union(*(d.fields for d in definitions)))
    return needs.plus(drugs_and_tests=bool(systems - {*CARE_CODES}))
