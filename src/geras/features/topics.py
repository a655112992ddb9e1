"""Stable topics fitted on a cohort's notes, and which of them each person's notes hold."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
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

_NOTES_IN_A_STEP, _NOTES_REMEMBERED = 200_000, 4_000_000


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
    reader, top_words = Reader(built_in()), model.top_word_counter()

    def in_notes(texts: pa.Array) -> Any:
        present, affirmed = model.present(texts) > 0, reader.affirmed_text(texts)
        doubted = present.multiply(top_words(texts) > top_words(affirmed)) > 0
        again = np.flatnonzero(np.diff(doubted.indptr))
        kept = sparse.eye_array(len(texts), format="csc")[:, again] @ model.present(affirmed.take(again))
        return sparse.hstack([present, present > (doubted > (kept > 0))])

    names = [str(number) for number in range(len(model.sizes))]
    key = (model.identity, model.options.present_from, reader.lexicon.identity)
    both = in_any_note(notes, rows, names * 2, in_notes, key, threads, steps).matrix
    return Features(both[:, : len(names)], rows, names), Features(both[:, len(names) :], rows, names)


class PresentOnce:
    """The topics in each text, which are not inferred twice where windows overlap or a note was copied."""

    def __init__(self, model: TopicModel) -> None:
        self._model = model
        self._known: dict[int, bytes] = {}

    def __call__(self, texts: pa.Array) -> Any:
        keys = list(map(hash, texts.to_pylist()))
        topics = [self._known.get(key) for key in keys]
        new = [place for place, found in enumerate(topics) if found is None]
        present = self._model.present(texts.take(pa.array(new, pa.int64())))
        for place, found in zip(new, np.split(present.indices.astype(np.uint16), present.indptr[1:-1]), strict=False):
            topics[place] = found.tobytes()
            if len(self._known) < _NOTES_REMEMBERED:
                self._known[keys[place]] = found.tobytes()
        columns = np.frombuffer(b"".join(filter(None, topics)), np.uint16)
        starts = np.cumsum([0, *(len(found or b"") // 2 for found in topics)])
        return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(texts), len(self._model.sizes)))


def in_any_note(
    notes: Notes,
    rows: pd.Index,
    names: list[str],
    read: Callable[[pa.Array], Any],
    key: Any,
    threads: int,
    steps: Steps,
) -> Features:
    """What any of each row's notes hold. `read` gives sparse notes by names, and `key` changes when it does."""
    engine = notes.records.engine
    parts = math.ceil(engine.count(notes.relation) / _NOTES_IN_A_STEP)

    def pairs_in(batch: Any) -> Any:
        note, column = read(batch["text"]).nonzero()
        return np.unique(batch["row"].to_numpy()[note] * len(names) + column)

    def compute(batches: Iterable[Any]) -> dict[str, Any]:
        return {"pairs": np.unique(np.concatenate([np.zeros(0, int), *in_parallel(pairs_in, batches, threads)]))}

    found = Features.present(rows, names, *np.zeros((2, 0), int))
    for number in range(parts):
        part = replace(notes, relation=engine.view(f'SELECT * FROM {notes.relation} WHERE "row" % {parts} = {number}'))
        batches = part.batches(f"Reading the notes, part {number + 1} of {parts},", key='"row"')
        pairs = steps.arrays(
            "presence", fingerprint(key, names, _content(part, '"row", text')), partial(compute, batches)
        )
        found = found.either(Features.present(rows, names, *np.divmod(pairs["pairs"], len(names))))
    return found


def _content(notes: Notes, columns: str) -> tuple[int, int]:
    """A fingerprint of rows in any order."""
    with notes.records.engine.step("Checking the notes"):
        return notes.records.engine.rows(f"SELECT count(*), sum(hash({columns})) FROM {notes.relation}")[0]
