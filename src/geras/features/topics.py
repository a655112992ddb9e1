"""Stable topics fitted on a cohort's notes, and which of them each person's notes hold."""

import math
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.errors import GerasError, counted
from geras.features.matrix import Features
from geras.parallel import in_parallel
from geras.sources.cleaning import MAX_UNUSABLE
from geras.sources.notes import Notes
from geras.store.steps import Steps, fingerprint
from geras.topics.model import TopicModel, fit_model, load_model
from geras.topics.options import Options

_NOTES_IN_A_STEP = 200_000


def with_notes(cohort: Cohort, days: int) -> tuple[Cohort, Notes]:
    """The cohort with its number of `notes` in the days before the index date, and those notes with their `row`."""
    records, engine = cohort.records, cohort.records.engine
    if not (everything := records.relations.get("notes")):
        raise GerasError("The data hold no notes. Give a table of them, with note_id, person_id, date and text.")
    total, unplaced, at = engine.rows(
        f"SELECT count(*), count(*) FILTER (WHERE {(lacks := 'person_id IS NULL OR date IS NULL')}), "
        f"min(_at) FILTER (WHERE {lacks}) FROM {everything}"
    )[0]
    if unplaced > MAX_UNUSABLE * total:
        raise GerasError(
            f"{records.locate(at)}: a note with no person_id or no date ({unplaced:,} of {total:,} notes).\n"
            "A study uses only notes from before each person's index date, so it needs both."
        )
    if unplaced:
        records.remarks.append(f"{counted(unplaced, 'note')} had no date, and went unused.")
    has_words = r"regexp_matches(e.text, '\pL')"
    notes = engine.view(f'SELECT e.*, c."row" FROM {cohort.before_index(everything, days)} WHERE {has_words}')
    counts = f'(SELECT "row", count(*) AS notes FROM {notes} GROUP BY "row")'
    return cohort.joined(counts, {"notes": "coalesce(o.notes, 0)"}), Notes(records, notes)


def fitted_topics(
    sample: Notes, options: Options, stop_words: frozenset[str], threads: int, steps: Steps, work: Path
) -> TopicModel:
    """The runs depend on the notes and the sampler's settings, and on neither cut-off."""
    sampling = replace(options, stable_below=Options.stable_below, present_from=Options.present_from)
    place = steps.place("topics", fingerprint(_content(sample, "text"), asdict(sampling), sorted(stop_words)))
    with suppress(GerasError):
        model = load_model(place)
        steps.reused.append("topics")
        return model.with_cut_offs(options.stable_below, options.present_from)
    texts = (batch["text"] for batch in sample.batches("Reading the notes"))
    (model := fit_model(texts, sampling, stop_words, threads, work)).save(place)
    steps.done.append("topics")
    return model.with_cut_offs(options.stable_below, options.present_from)


def topics_present(model: TopicModel, notes: Notes, rows: pd.Index, threads: int, steps: Steps) -> Features:
    """A topic is present in a person when it is present in any of their notes."""
    engine, topics = notes.records.engine, len(model.sizes)
    parts = math.ceil(engine.count(notes.relation) / _NOTES_IN_A_STEP)

    def pairs_in(batch: Any) -> Any:
        present = model.present(batch["text"]).tocoo()
        return np.unique(batch["row"].to_numpy()[present.row] * topics + present.col)

    found = []
    for number in range(parts):
        part = replace(notes, relation=engine.view(f'SELECT * FROM {notes.relation} WHERE "row" % {parts} = {number}'))
        batches = part.batches(f"Finding topics in the notes, part {number + 1} of {parts},", key='"row"')

        def compute(batches: Any = batches) -> dict[str, Any]:
            return {"pairs": np.unique(np.concatenate([np.zeros(0, int), *in_parallel(pairs_in, batches, threads)]))}

        key = fingerprint(model.identity, model.options.present_from, _content(part, '"row", text'))
        found.append(steps.arrays("presence", key, compute)["pairs"])
    row, topic = np.divmod(np.concatenate(found), topics)
    return Features.present(rows, [str(number) for number in range(topics)], row, topic)


def _content(notes: Notes, columns: str) -> tuple[int, int]:
    """A fingerprint of rows in any order."""
    with notes.records.engine.step("Checking the notes"):
        return notes.records.engine.rows(f"SELECT count(*), sum(hash({columns})) FROM {notes.relation}")[0]
