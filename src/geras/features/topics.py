"""Stable topics fitted on a cohort's notes, and which of them each person's notes hold."""

from collections.abc import Sequence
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
from geras.features.notes import NoteReader
from geras.features.passages import Cue
from geras.parallel import in_parallel
from geras.sources.notes import Notes
from geras.store.steps import Steps, fingerprint
from geras.text.lexicon import built_in
from geras.text.reader import Reader
from geras.topics.model import TopicModel, fit_model, load_model
from geras.topics.options import Options
from geras.topics.sampling import drawn
from geras.topics.tokens import word_counts

TOPIC, AFFIRMED_TOPIC = "topic", "affirmed topic"
_NOTES_REMEMBERED, _NOTES_FOR_WORDS = 4_000_000, 20_000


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


def topic_reader(model: TopicModel) -> NoteReader:
    """The topics that are present in a note; and then those that still are without negated evidence.

    A topic is struck from a note if some of its top words there are negated or about someone else, and it is no
    longer present once all such words are blanked.
    """
    reader, top_words = Reader(built_in()), model.top_word_counter()

    def read(texts: pa.Array) -> Any:
        present, affirmed = model.present(texts) > 0, reader.affirmed_text(texts)
        doubted = present.multiply(top_words(texts) > top_words(affirmed)) > 0
        again = np.flatnonzero(np.diff(doubted.indptr))
        kept = sparse.eye_array(len(texts), format="csc")[:, again] @ model.present(affirmed.take(again))
        return sparse.hstack([present, present > (doubted > (kept > 0))])

    names = [f"{kind}: {number}" for kind in (TOPIC, AFFIRMED_TOPIC) for number in range(len(model.sizes))]
    return NoteReader(names, read, (model.identity, model.options.present_from, reader.lexicon.identity))


def topic_cue(name: str, top_words: Sequence[str]) -> Cue:
    return Cue(name, phrases=tuple(top_words[:10]), least=2)


def topic_in_words(top_words: Sequence[str]) -> str:
    return f"Topic ({', '.join(top_words[:4])})"


def people_with_top_words(model: TopicModel, notes: Notes, threads: int) -> dict[str, int]:
    """How many people have each of the topics' top words, at the least: it counts in a sample of the notes."""
    words = pa.array(sorted({word for top in model.top_words() for word in top}), pa.large_string())
    batches = drawn(notes, model.options.seed, _NOTES_FOR_WORDS).batches("Counting words", key="person_id")
    people, counts = zip(
        *in_parallel(lambda batch: (batch["person_id"], word_counts(batch["text"], words)), batches, threads),
        strict=True,
    )
    person, (note, word) = pd.factorize(pa.chunked_array(people).to_pandas())[0], sparse.vstack(counts).nonzero()
    held = Features.present(pd.RangeIndex(person.max() + 1), words.to_pylist(), person[note], word)
    return dict(held.holders().items())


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
