"""Stable topics fitted on a cohort's notes, and which of them each person's notes hold."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from geras.errors import GerasError
from geras.features.matrix import Features
from geras.features.notes import WindowNotes, in_any_note
from geras.sources.notes import Notes
from geras.store.steps import Steps, fingerprint
from geras.text.lexicon import built_in
from geras.text.reader import Reader
from geras.topics.model import TopicModel, fit_model, load_model
from geras.topics.options import Options

_NOTES_REMEMBERED = 4_000_000


def fitted_topics(
    sample: Notes, options: Options, stop_words: frozenset[str], threads: int, steps: Steps, work: Path
) -> TopicModel:
    """The runs depend on the notes and the sampler's settings, and on neither cut-off."""
    sampling = replace(options, stable_below=Options.stable_below, present_from=Options.present_from)
    with sample.records.engine.step("Checking the notes"):
        (content,) = sample.records.engine.rows(f"SELECT count(*), sum(hash(text)) FROM {sample.relation}")
    place = steps.place("topics", fingerprint(content, asdict(sampling), sorted(stop_words)))
    with suppress(GerasError):
        model = load_model(place)
        steps.reused.append("topics")
        return model.with_cut_offs(options.stable_below, options.present_from)
    texts = (batch["text"] for batch in sample.batches("Reading the notes"))
    (model := fit_model(texts, sampling, stop_words, threads, work)).save(place)
    steps.done.append("topics")
    return model.with_cut_offs(options.stable_below, options.present_from)


def topics_present(
    model: TopicModel, notes: WindowNotes, rows: pd.Index, threads: int, steps: Steps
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
