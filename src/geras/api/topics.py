"""The verbs that fit stable topics and apply them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from geras.api.reading import FilePath, ReadOptions, opened, plain_errors, refuse_unknown
from geras.errors import GerasError, counted
from geras.report.text import reading_cautions
from geras.report.topic_page import render
from geras.sources.keyed import read_keyed, word
from geras.sources.mapping import Needs
from geras.sources.notes import Notes, notes_in
from geras.store import outputs, saved
from geras.topics.corpus import stop_list
from geras.topics.model import PAGE, TABLE, TopicModel, fit_model, load_model
from geras.topics.options import Options, in_range, thread_count
from geras.topics.sampling import drawn
from geras.topics.summary import survey, topics_csv

if TYPE_CHECKING:
    import pandas as pd


class ApplyOptions(ReadOptions, total=False):
    threads: int | None


class FitOptions(ApplyOptions, total=False):
    topics: int | None
    runs: int
    iterations: int
    seed: int
    stop_words: Any
    min_count: int
    alpha_sum: float
    beta: float
    stable_below: float
    present_from: float
    sample: int | None
    one_per_day: bool
    balance: Any


def fit_topics(notes: Any, output: FilePath, **options: Unpack[FitOptions]) -> str:
    """Fit stable topics and write the model's folder, as `geras topics fit` does. Returns the summary.

    A fit that was stopped resumes when it is called again in the same way.
    """
    refuse_unknown(options, FitOptions)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    chosen = Options(**{field.name: given[field.name] for field in fields(Options) if field.name in given})
    size = int(in_range("sample", given["sample"], 1, 10**12)) if "sample" in given else None
    threads, one_per_day = thread_count(options.get("threads")), bool(options.get("one_per_day"))
    columns = {"person_id", "date"} if one_per_day else {"person_id"} if "balance" in given else set()
    with plain_errors():
        stop_words, folder = stop_list(options.get("stop_words")), outputs.checked_folder(output)
        with outputs.work_folder(folder) as work, _notes(notes, columns, work, options) as everything:
            records = everything.records
            labels = None
            if "balance" in given:
                labels = read_keyed(given["balance"], "labels", records, {"label": word}, ["label"])
            outputs.refuse_to_overwrite([folder / name for name in (TABLE, PAGE)], records.paths)
            sample = drawn(everything, chosen.seed, size, one_per_day, labels)
            texts = (batch["text"] for batch in sample.batches("Reading the notes"))
            model = fit_model(texts, chosen, stop_words, threads, work)
            sampling = {"sample": size, "one_per_day": one_per_day, "balanced": labels is not None}
            model = replace(
                model, about=model.about | {"notes_given": records.engine.count(everything.relation)} | sampling
            )
            found = survey(model, everything, threads)
            model.save(folder, {TABLE: topics_csv(model, found), PAGE: render(model, found)})
    written = f"Wrote {Path(output) / saved.FACTS}, {TABLE} and {PAGE}."
    return "\n".join([*_fit_in_words(model), *reading_cautions(records), "", written])


def _fit_in_words(model: TopicModel) -> list[str]:
    stable, about = len(model.sizes), model.about
    found = f"{stable:,} of {model.topics_per_run:,} topics are stable."
    if len(model.runs) == 1:
        found = f"{counted(stable, 'topic')}. With one run, their stability is not tested."
    elif not stable:
        found += " Try fewer topics, more notes or more iterations."
    return [
        found,
        f"Of {counted(about['notes_given'], 'note')}, {about['notes']:,} were drawn and had words to fit on.",
        f"Log-likelihood per token: {', '.join(f'{run.log_likelihood_per_token:.3f}' for run in model.runs)}.",
    ]


def apply_topics(model: FilePath, notes: Any, **options: Unpack[ApplyOptions]) -> "pd.DataFrame":
    """`note_id`, `topic` and `proportion` for each topic present. A note with none keeps one row."""
    with _applied(model, notes, None, options) as (read, relation):
        return read.records.engine.pandas(f"SELECT * FROM {relation}")


def apply_topics_to_file(model: FilePath, notes: Any, output: FilePath, **options: Unpack[ApplyOptions]) -> str:
    """As `apply_topics`, in constant memory. Returns the summary."""
    with plain_errors():
        target = outputs.checked_target(output, outputs.TABLE_FORMATS)
        with outputs.work_folder(target) as work, _applied(model, notes, (target, work), options) as (read, relation):
            engine = read.records.engine
            with outputs.staged(target) as partial:
                outputs.write_table(engine, relation, partial, target.suffix)
            total, without = engine.count(read.relation), engine.count(f"{relation} WHERE topic IS NULL")
    found = f"Read {counted(total, 'note')}, of which {without:,} had no stable topic."
    return "\n".join([found, *reading_cautions(read.records), "", f"Wrote {output}."])


@contextmanager
def _applied(
    folder: FilePath, notes: Any, output: tuple[Path, Path] | None, options: ApplyOptions
) -> Iterator[tuple[Notes, str]]:
    refuse_unknown(options, ApplyOptions)
    if not isinstance(folder, str | os.PathLike):
        raise GerasError("Give the model's folder. With a StableTopics, call its `transform`, or `save` it first.")
    model, threads = load_model(Path(folder)), thread_count(options.get("threads"))
    target, work = output or (None, None)
    with _notes(notes, set(), work, options) as read:
        outputs.refuse_to_overwrite([target], [*read.records.paths, *Path(folder).glob(TABLE)])
        yield read, read.mapped(lambda batch: _rows(model, batch), "Finding topics", "note_id", threads, in_order=True)


def _rows(model: TopicModel, batch: pa.RecordBatch) -> pa.Table:
    present = model.present(batch["text"])
    held = np.diff(present.indptr)
    places, empty = present.indptr[:-1][held == 0], np.repeat(held == 0, np.maximum(held, 1))
    return pa.table(
        {
            "note_id": batch["note_id"].take(np.repeat(np.arange(len(held)), np.maximum(held, 1))),
            "topic": pa.array(np.insert(present.indices, places, 0), pa.int64(), mask=empty),
            "proportion": pa.array(np.insert(present.data, places, 0), mask=empty),
        }
    )


@contextmanager
def _notes(data: Any, columns: set[str], work: Path | None, options: ReadOptions) -> Iterator[Notes]:
    with opened(data, Needs.of_notes(columns), work, options) as records:
        yield notes_in(records)
