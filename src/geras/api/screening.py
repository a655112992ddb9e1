"""The verb that applies a finished study to new data."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

import pandas as pd
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before its threads can be limited.
from threadpoolctl import threadpool_limits

from geras.api.reading import FilePath, ReadOptions, opened, plain_errors, refuse_unknown
from geras.errors import GerasError
from geras.features.readings import Readings
from geras.screening.as_of import COMPARED_DAYS
from geras.screening.choices import Choices
from geras.screening.recipe import Screening
from geras.screening.write_up import WriteUp
from geras.sources.index_dates import read_as_of
from geras.sources.mapping import LookBack
from geras.store import outputs
from geras.studies.kinds import thawed
from geras.topics.options import thread_count


class _Choices(TypedDict, total=False):
    as_of: str | date | None
    top: int | None
    per_site: Any
    threshold: float | None
    sample: int | None
    seed: int | None
    previous: Any
    leave_out: Any
    only: Any
    results: Any
    labels: Any
    covariates: Any
    condition: Any
    assessment: str | None
    carry: str | Sequence[str] | None


class ScreenOptions(_Choices, ReadOptions, total=False):
    threads: int | None


def screen(
    study: FilePath,
    data: Any,
    output: FilePath | None = None,
    *,
    everyone: bool = False,
    **options: Unpack[ScreenOptions],
) -> pd.DataFrame:
    """Apply the study in a folder to new data, and list the people to assess, with their evidence.

    The options are those of `geras screen`. With `output`, the list is written too, with its page. With `everyone`,
    the people who are not listed follow those who are. `attrs` has the command's `summary` and its `results`.
    """
    refuse_unknown(options, ScreenOptions)
    choices, threads = _choices(options), thread_count(options.get("threads"))
    with plain_errors(), threadpool_limits(1, "blas"), ExitStack() as stack:
        kind, frozen, baseline = thawed(Path(study))
        target = None if output is None else outputs.checked_target(output, outputs.TABLE_FORMATS)
        private: Any = outputs.work_folder(target) if target else TemporaryDirectory(prefix="geras-")
        work = Path(stack.enter_context(private))
        needs = replace(kind().needs.plus("type", drugs_and_tests=True), own_columns=True)
        needs = needs if frozen.reader else replace(needs, tables=needs.tables - {"notes"})
        if choices.labels is None:  # Each label is scored on a day of its own.
            needs = replace(
                needs, look_back=LookBack("notes", max(frozen.profile.window_days, COMPARED_DAYS), choices.as_of)
            )
        records = stack.enter_context(opened(data, needs, work, options))
        readings = Readings(frozen.reader, records.engine, work, threads) if frozen.reader else None
        for earlier in (choices.previous, target):
            if readings and isinstance(earlier, str | os.PathLike) and (saved := _beside(Path(earlier))[2]).is_file():
                readings.take_up(saved)
        if target and isinstance(choices.previous, str | os.PathLike):
            outputs.refuse_to_overwrite([target], list(filter(Path.exists, [Path(choices.previous)])))

        listing, eligible = Screening(frozen, baseline, records, choices, readings, threads, Path(study)).run()
        write_up, table = WriteUp(listing), listing.table()
        summary = write_up.summary()
        if target:
            page, others, saved = _beside(target)
            outputs.refuse_to_overwrite([target, page, others, saved], records.paths)
            with ExitStack() as files:
                for path, rows in ((others, listing.others()), (target, table)):
                    outputs.write_frame(
                        records.engine.local, rows, files.enter_context(outputs.staged(path)), path.suffix
                    )
                files.enter_context(outputs.staged(page)).write_text(write_up.page(), encoding="utf-8")
                if readings and eligible.notes:
                    readings.save(eligible.notes, files.enter_context(outputs.staged(saved)))
            summary += f"\n\nWrote {target}, {page} and, for everyone else, {others}."
        table = pd.concat([table, listing.others()], ignore_index=True) if everyone else table
        table.attrs |= {"summary": summary, "results": write_up.results()}
    return table


def _beside(table: Path) -> tuple[Path, Path, Path]:
    """The page, the table of everyone else, and what was found in each note."""
    return table.with_suffix(".html"), table.with_stem(f"{table.stem}_others"), table.with_suffix(".readings")


def _choices(options: ScreenOptions) -> Choices:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given = {name: value for name, value in given.items() if name in Choices.__annotations__}
    if isinstance(as_of := read_as_of(given.get("as_of")), str):
        raise GerasError("A list is as of one day for everyone. Give it like 2020-12-31.")
    if isinstance(per_site := given.get("per_site"), str) and per_site.lstrip("-").isdecimal():
        given["per_site"] = int(per_site)
    if not isinstance(given.setdefault("leave_out", []), list | tuple):
        given["leave_out"] = [given["leave_out"]]
    if isinstance(carry := given.get("carry"), str):
        given["carry"] = [name for name in carry.split(",") if name.strip().lower() not in ("", "none")]
    if isinstance(last := given.get("previous"), str | os.PathLike) and (others := _beside(Path(last))[1]).is_file():
        given["previous_others"] = others
    given["as_of"] = as_of
    return Choices(**given)
