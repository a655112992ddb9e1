"""What a person needs to judge each topic: its words, how common it is, and passages that show it."""

import csv
import heapq
import io
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from geras import progress
from geras.parallel import in_parallel
from geras.sources.notes import Notes
from geras.topics.arrays import Doubles
from geras.topics.model import TopicModel
from geras.topics.sampling import drawn
from geras.topics.tokens import A_WORD

SURVEYED_NOTES = 5000
EXAMPLES = 3
_PASSAGE_CHARACTERS = 320


@dataclass(frozen=True)
class Example:
    note_id: Any
    proportion: float
    passage: list[str]  # Plain text and topic words by turns.


@dataclass(frozen=True)
class Survey:
    notes: int
    is_sample: bool
    prevalence: Doubles
    examples: list[list[Example]]


def topics_table(model: TopicModel, survey: Survey | None = None) -> dict[str, list[Any]]:
    table = {
        "topic": list(range(len(model.sizes))),
        "size": model.sizes.round(6).tolist(),
        "words": [" ".join(words) for words in model.top_words()],
        "share": (model.word_counts.sum(axis=1) / model.about["tokens"]).round(6).tolist(),
    }
    return table | ({"prevalence": survey.prevalence.round(6).tolist()} if survey else {})


def topics_csv(model: TopicModel, survey: Survey | None = None) -> str:
    table = topics_table(model, survey)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([table.keys(), *zip(*table.values(), strict=True)])
    return text.getvalue()


def survey(model: TopicModel, notes: Notes, threads: int) -> Survey:
    """Apply the model to a sample of notes."""
    held, seen = np.zeros(len(model.sizes)), 0
    best: list[list[tuple[float, Any, str]]] = [[] for _ in model.sizes]
    with progress.step("Choosing passages"):
        batches = drawn(notes, model.options.seed, SURVEYED_NOTES).batches("Finding examples of each topic")
        for batch, present in in_parallel(lambda b: (b, model.present(b["text"]).tocoo()), batches, threads):
            ids, texts = batch["note_id"].to_pylist(), batch["text"].to_pylist()
            held, seen = held + np.bincount(present.col, minlength=len(held)), seen + len(ids)
            for note, topic, proportion in zip(
                present.row.tolist(), present.col.tolist(), present.data.tolist(), strict=True
            ):
                keep = heapq.heappush if len(best[topic]) < EXAMPLES else heapq.heappushpop
                keep(best[topic], (proportion, ids[note], texts[note]))
        examples = [
            [
                Example(note_id, proportion, _passage(text, words))
                for proportion, note_id, text in sorted(kept, reverse=True)
            ]
            for kept, words in zip(best, model.top_words(), strict=True)
        ]
    return Survey(seen, seen < notes.records.engine.count(notes.relation), held / seen, examples)


def _passage(text: str, words: list[str]) -> list[str]:
    """The stretch of a note with the most of a topic's words."""
    wanted = set(words)
    text = " ".join(text.split())
    hits = [found.span() for found in A_WORD.finditer(text) if found[0].lower() in wanted]
    starts = np.array([start for start, _ in hits] or [0])
    densest = starts[(np.searchsorted(starts, starts + _PASSAGE_CHARACTERS - 60) - np.arange(len(starts))).argmax()]
    begin = (text.find(" ", densest - 40, densest) + 1 or densest) if densest > 40 else 0
    end = begin + _PASSAGE_CHARACTERS
    if end < len(text):
        end = max(text.rfind(" ", begin, end), end - 40)
    edges = [begin, *(edge for start, stop in hits if begin <= start and stop <= end for edge in (start, stop)), end]
    parts = [text[start:stop] for start, stop in itertools.pairwise(edges)]
    parts[0] = ("… " if begin else "") + parts[0]
    parts[-1] += " …" if end < len(text) else ""
    return parts
