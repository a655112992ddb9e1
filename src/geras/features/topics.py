"""Stable topics fitted on a cohort's notes, and which of them each person's notes hold."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from geras.cohorts.cohort import Cohort
from geras.errors import GerasError, counted
from geras.features.matrix import Features
from geras.parallel import in_parallel
from geras.sources.cleaning import MAX_UNUSABLE
from geras.sources.notes import Notes
from geras.store.steps import Steps, fingerprint
from geras.text.lexicon import built_in
from geras.text.reader import Reader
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


def topics_present(
    model: TopicModel, notes: Notes, rows: pd.Index, threads: int, steps: Steps
) -> tuple[Features, Features]:
    """The topics that are present in any of each person's notes; and those that still are without negated evidence.

    A topic is struck from a note if some of its top words there are negated or about someone else, and it is no
    longer present once all such words are blanked.
    """
    engine, topics, reader = notes.records.engine, len(model.sizes), Reader(built_in())
    parts = math.ceil(engine.count(notes.relation) / _NOTES_IN_A_STEP)
    top_words = model.top_word_counter()

    def pairs_in(batch: Any) -> list[Any]:
        present, affirmed = model.present(batch["text"]), reader.affirmed_text(batch["text"])
        doubted = present.multiply(top_words(batch["text"]) > top_words(affirmed)) > 0
        again = np.flatnonzero(np.diff(doubted.indptr))
        kept = sparse.eye_array(len(batch), format="csc")[:, again] @ model.present(affirmed.take(again))
        found = ((present > 0).tocoo(), ((present > 0) > (doubted > (kept > 0))).tocoo())
        return [np.unique(batch["row"].to_numpy()[some.row] * topics + some.col) for some in found]

    def compute(batches: Iterable[Any]) -> dict[str, Any]:
        pairs = zip([np.zeros(0, int)] * 2, *in_parallel(pairs_in, batches, threads), strict=True)
        return {name: np.unique(np.concatenate(some)) for name, some in zip(("any", "affirmed"), pairs, strict=True)}

    found = []
    for number in range(parts):
        part = replace(notes, relation=engine.view(f'SELECT * FROM {notes.relation} WHERE "row" % {parts} = {number}'))
        batches = part.batches(f"Finding topics in the notes, part {number + 1} of {parts},", key='"row"')
        key = fingerprint(
            model.identity, model.options.present_from, reader.lexicon.identity, _content(part, '"row", text')
        )
        found.append(steps.arrays("presence", key, partial(compute, batches)))
    names = [str(number) for number in range(topics)]
    anywhere, affirmed = (
        Features.present(rows, names, *np.divmod(np.concatenate([part[kind] for part in found]), topics))
        for kind in ("any", "affirmed")
    )
    return anywhere, affirmed


def _content(notes: Notes, columns: str) -> tuple[int, int]:
    """A fingerprint of rows in any order."""
    with notes.records.engine.step("Checking the notes"):
        return notes.records.engine.rows(f"SELECT count(*), sum(hash({columns})) FROM {notes.relation}")[0]
