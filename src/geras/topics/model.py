"""A fitted model: its runs, its stable topics, and which of them are present in a note."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from geras import progress
from geras.errors import GerasError, counted
from geras.store import saved
from geras.store.steps import fingerprint
from geras.topics import lda
from geras.topics.alignment import align
from geras.topics.arrays import Doubles, Int64s
from geras.topics.corpus import build_corpus
from geras.topics.grid import lay_out, side_for
from geras.topics.inference import Chances, chances_of, proportions
from geras.topics.options import Options, topics_for
from geras.topics.tokens import numbered, word_counts

KIND, FORMAT = "topic model", 1
TABLE, PAGE = "topics.csv", "topics.html"
TOP_WORDS = 20


@dataclass(frozen=True)
class TopicModel:
    options: Options
    vocabulary: list[str]
    runs: list[lda.Run]
    members: Int64s  # For each stable topic, its topic in each run.
    sizes: Doubles
    about: dict[str, Any]  # What it was fitted on.

    @property
    def topics_per_run(self) -> int:
        assert self.options.topics is not None
        return self.options.topics

    @cached_property
    def identity(self) -> str:
        """Equal for models that number the same topics in the same way."""
        counts = (part for run in self.runs for part in (run.starts, run.topics, run.counts))
        return fingerprint(self.vocabulary, self.members, self.options.alpha_sum, self.options.beta, *counts)

    def with_cut_offs(self, stable_below: float, present_from: float) -> "TopicModel":
        """The same runs, read with other cut-offs."""
        options = replace(self.options, stable_below=stable_below, present_from=present_from)
        if stable_below == self.options.stable_below:
            return replace(self, options=options)
        return _aligned(options, self.vocabulary, self.runs, self.about)

    @cached_property
    def word_counts(self) -> Any:
        """Stable topics by words: the mean of the runs' counts."""
        own = (_matrix(run, self.topics_per_run).T.tocsr()[m] for run, m in zip(self.runs, self.members.T, strict=True))
        return sum(own) / len(self.runs)

    def top_words(self) -> list[list[str]]:
        counts = self.word_counts
        rows = (slice(*counts.indptr[topic : topic + 2]) for topic in range(len(self.sizes)))
        ranked = (counts.indices[row][np.lexsort((counts.indices[row], -counts.data[row]))] for row in rows)
        return [[self.vocabulary[word] for word in words[:TOP_WORDS]] for words in ranked]

    def top_word_counter(self) -> Callable[[pa.Array], Any]:
        """A function from texts to how many of each topic's top words each holds, as a sparse matrix."""
        top = self.top_words()
        words = pa.array([word for some in top for word in some], pa.large_string()).dictionary_encode()
        places = (words.indices.to_numpy(), np.repeat(np.arange(len(top)), list(map(len, top))))
        of_words = sparse.csr_array((np.ones(len(words)), places), (len(words.dictionary), len(top)))
        return lambda texts: word_counts(texts, words.dictionary) @ of_words

    @cached_property
    def _for_inference(self) -> tuple[pa.Array, list[Chances]]:
        priors = (self.topics_per_run, self.options.alpha_sum, self.options.beta)
        return pa.array(self.vocabulary, pa.large_string()), [chances_of(run, *priors) for run in self.runs]

    def present(self, texts: pa.Array) -> Any:
        """Sparse, notes by stable topics: the proportion that two runs reach, where that makes a topic present."""
        vocabulary, runs = self._for_inference
        words, starts = numbered(texts, vocabulary)
        highest, *others = (proportions(words, starts, run)[:, m] for run, m in zip(runs, self.members.T, strict=True))
        second = np.zeros_like(highest) if others else highest
        for other in others:
            second, highest = np.maximum(second, np.minimum(highest, other)), np.maximum(highest, other)
        notes, topics = np.nonzero(second >= np.float32(self.options.present_from))
        return sparse.csr_array((second[notes, topics].astype(float).round(5), (notes, topics)), shape=second.shape)

    def save(self, folder: Path, beside: Mapping[str, str] | None = None) -> None:
        """`beside` holds other files, by name, that appear along with the model."""
        arrays: dict[str, Any] = {"vocabulary": np.frombuffer("\n".join(self.vocabulary).encode(), np.uint8)}
        arrays |= {"members": self.members, "sizes": self.sizes}
        for number, run in enumerate(self.runs):
            arrays |= {f"{name}_{number}": getattr(run, name) for name in ("starts", "topics", "counts")}
        facts = {
            **asdict(self.options),
            "stable_topics": len(self.sizes),
            "log_likelihood_per_token": [run.log_likelihood_per_token for run in self.runs],
            "fitted_on": self.about,
        }
        saved.save_model(folder, KIND, FORMAT, facts, arrays, beside or {})
        for name in {TABLE, PAGE} - set(beside or ()):  # An earlier model's would number its topics otherwise.
            (folder / name).unlink(missing_ok=True)


def load_model(folder: Path, identity: str = "") -> TopicModel:
    """`identity` is that of the model that is expected there."""
    facts, arrays = saved.load_model(folder, KIND, FORMAT)
    runs = [
        lda.Run(arrays[f"starts_{number}"], arrays[f"topics_{number}"], arrays[f"counts_{number}"], fit)
        for number, fit in enumerate(facts["log_likelihood_per_token"])
    ]
    options = Options(**{field.name: facts[field.name] for field in fields(Options)})
    vocabulary = arrays["vocabulary"].tobytes().decode().split("\n")
    model = TopicModel(options, vocabulary, runs, arrays["members"], arrays["sizes"], facts["fitted_on"])
    if identity and model.identity != identity:
        raise GerasError(f"{folder} holds other topics than the study's. Run the study again.")
    return model


def fit_model(
    texts: Iterable[pa.Array], options: Options, stop_words: frozenset[str], threads: int, work: Path | None = None
) -> TopicModel:
    """`work` is a folder for checkpoints."""
    corpus = build_corpus(texts, stop_words, options.min_count, threads)
    notes, tokens, vocabulary = len(corpus.order), len(corpus.words), corpus.vocabulary
    topics = options.topics or topics_for(notes)
    options = replace(options, topics=topics)
    needed = lda.bytes_needed(corpus, topics, options.runs)
    progress.say(
        f"Fitting {counted(options.runs, 'run')} of {topics:,} topics to {counted(notes, 'note')}, {tokens:,} tokens "
        f"and {counted(len(vocabulary), 'word')}. The sampler needs about {max(1, needed / 1e6):,.0f} MB."
    )
    lda.check_memory(needed - corpus.words.nbytes)
    checkpoint = lda.checkpoint_path(work, corpus, options) if work else None
    with progress.step("Laying out the corpus"):
        grid = lay_out(corpus, topics, side_for(tokens))
    del corpus  # The grid replaces it.
    runs = lda.fit_runs(grid, topics, options, threads, checkpoint)
    about = {"notes": notes, "tokens": tokens, "words": len(vocabulary), "stop_words": len(stop_words)}
    return _aligned(options, vocabulary, runs, about)


def _aligned(options: Options, vocabulary: list[str], runs: list[lda.Run], about: dict[str, Any]) -> TopicModel:
    assert options.topics
    with progress.step("Aligning the runs"):
        stable = align([_matrix(run, options.topics) for run in runs], options.stable_below)
    members = np.array([members for _, members in stable], np.int64).reshape(-1, options.runs)
    return TopicModel(options, vocabulary, runs, members, np.array([size for size, _ in stable]), about)


def _matrix(run: lda.Run, topics: int) -> Any:
    """Words by topics."""
    return sparse.csr_array(
        (run.counts.astype(float), run.topics, run.starts), (len(run.starts) - 1, topics), copy=True
    )
