"""The tokeniser, the sampler, the alignment and inference, each against a slow and plain answer."""

import itertools
import math
import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from geras.topics import alignment, inference
from geras.topics.chains import TOPIC, TOPIC_BITS, log_likelihoods, random_chains, recount
from geras.topics.corpus import build_corpus
from geras.topics.gibbs import sweep
from geras.topics.grid import lay_out
from geras.topics.lda import Run
from geras.topics.tokens import tokenise


def tokens(*texts):
    found = tokenise(pa.array(texts, pa.string()))
    return [found.words[start:end].to_pylist() for start, end in itertools.pairwise(found.starts)]


def test_the_papers_tokeniser():
    assert tokens(
        "Follow-up in 2-3 wks: B12, non--stop -pre- COVID-19.", None, "", "MÉNIE\u0300RE's Sjögren\u2011like"
    ) == [
        ["follow-up", "in", "wks", "b", "non", "stop", "pre", "covid"],
        [],
        [],
        ["ménière", "s", "sjögren-like"],
    ]


@given(st.lists(st.text(st.sampled_from("aZ-- 1_.@[é\u0301ß転𠀀😀\0")), max_size=4))
def test_the_tokeniser_against_a_regular_expression(texts):
    letters = r"(?:[^\W\d_]|\u0301)+"
    assert tokens(*texts) == [
        re.findall(f"{letters}(?:-{letters})*", unicodedata.normalize("NFC", t.lower())) for t in texts
    ]


def started(texts, topics, side, runs=3):
    corpus = build_corpus([pa.array(texts)], (), 1, 1)
    grid = lay_out(corpus, topics, side)
    chains = random_chains(grid, topics, runs, 0)
    recount(grid, chains)
    words = np.repeat(grid.stretch_words, np.diff(grid.stretch_starts))
    return grid, chains, grid.lists[: len(words)], words


def log_joint(notes, words, topics, size, alpha, beta):
    def dirichlet_multinomial(groups, items, kinds, prior):
        cells = sum(
            math.lgamma(n + prior) - math.lgamma(prior) for n in Counter(zip(groups, items, strict=True)).values()
        )
        return cells + sum(
            math.lgamma(kinds * prior) - math.lgamma(kinds * prior + n) for n in Counter(groups).values()
        )

    return dirichlet_multinomial(notes, topics, size, alpha) + dirichlet_multinomial(
        topics, words, len(set(words)), beta
    )


def test_long_run_frequencies_match_the_enumerated_posterior():
    grid, chains, notes, words = started(["a a b", "b c"], topics=3, side=1)
    seen = Counter()
    for iteration in range(60_000):
        sweep(grid, chains, 0.3, 0.2, 0, iteration)
        seen.update(map(bytes, chains.topics))
    states = [np.array(state, np.uint16) for state in itertools.product(range(3), repeat=5)]
    exact = np.exp([log_joint(notes, words, state, 3, 0.3, 0.2) for state in states])
    observed = np.array([seen[bytes(state)] for state in states])
    assert np.abs(observed / observed.sum() - exact / exact.sum()).sum() / 2 < 0.02


def test_long_lists_of_topics_against_the_prior():
    """With one word the posterior is the prior, under which the number of topics in a note has a known mean."""
    grid, chains, _, _ = started(["a " * 70] * 20, topics=50, side=1)
    held = []
    for iteration in range(600):
        sweep(grid, chains, 1.5, 0.01, 0, iteration)
        held.append(np.count_nonzero(chains.of_notes) / 60)
    absent = math.prod(1 - 1.5 / (75 + token) for token in range(70))
    assert np.mean(held[50:]) == pytest.approx(50 * (1 - absent), abs=0.1)


def zipf_notes(notes, seed=0):
    rng = np.random.default_rng(seed)
    vocabulary = np.array(["".join(letters) for letters in itertools.product("abcdefghijklm", repeat=3)])
    shares = 1 / (np.arange(len(vocabulary)) + 8)
    return [" ".join(rng.choice(vocabulary, rng.integers(1, 300), p=shares / shares.sum())) for _ in range(notes)]


@pytest.mark.parametrize(("topics", "side"), [(16, 1), (33, 4), (1000, 16)])
def test_the_counts_and_the_likelihood_follow_the_tokens(topics, side):
    grid, chains, notes, words = started(zipf_notes(60), topics, side, runs=2)
    for iteration in range(8):
        sweep(grid, chains, 5 / topics, 0.01, 1, iteration)

    def listed(entries, starts):
        return {(n, e & TOPIC): e >> TOPIC_BITS for n, at in starts for e in itertools.takewhile(bool, entries[at:])}

    for run, assigned in enumerate(chains.topics):
        assert listed(chains.of_notes[run], ((at // 16, at) for at in grid.note_lists[:-1])) == Counter(
            zip(notes, assigned, strict=True)
        )
        assert listed(chains.of_words[run], enumerate(grid.word_lists[:-1])) == Counter(
            zip(words, assigned, strict=True)
        )
        assert chains.totals[run].tolist() == np.bincount(assigned, minlength=topics).tolist()
        plain = log_joint(notes, words, assigned, topics, 5 / topics, 0.01) / len(words)
        assert log_likelihoods(grid, chains, 5 / topics, 0.01)[run] == pytest.approx(plain)


def test_the_work_divides_evenly_among_sixteen_threads():
    grid, *_ = started(zipf_notes(2000), topics=10, side=16, runs=1)
    cells = np.diff(grid.stretch_starts[grid.cell_starts]).reshape(16, 16)
    slowest = sum(max(cells[row, (row + diagonal) % 16] for row in range(16)) for diagonal in range(16))
    assert cells.sum() / 16 / slowest > 0.9


def brute_force(ab, ac, bc, below):
    triples = sorted(
        (max(sides := (ab[a, b], ac[a, c], bc[b, c])), sides[0] + sides[1] + sides[2], a, b, c)
        for a, b, c in itertools.product(range(len(ab)), repeat=3)
    )
    taken = []
    for triple in triples:
        if triple[0] < below and not any(triple[run] == other[run] for other in taken for run in (2, 3, 4)):
            taken.append(triple)
    return taken


@given(st.integers(0, 10**6), st.integers(1, 7), st.sampled_from([0.3, 0.7, 1.1]), st.sampled_from([1, 9]))
def test_alignment_against_brute_force(seed, size, below, decimals):
    distances = np.random.default_rng(seed).random((3, size, size)).round(decimals)  # One decimal makes many ties.
    assert alignment.smallest_triples(*distances, below) == brute_force(*distances, below)


def test_a_stable_topic_is_near_in_every_run():
    first = np.array([[9, 1, 0, 0], [0, 0, 5, 0], [0, 0, 0, 0]])
    second = np.array([[0, 0, 0, 0], [0, 0, 0, 5], [9, 0, 0, 0]])
    runs = [sparse.csr_array(counts.T.astype(float)) for counts in (first, second, first[::-1])]
    assert alignment.align(runs, 0.7) == [(pytest.approx(1 - 9 / math.sqrt(82)), (0, 2, 2))]
    assert alignment.align(runs[:1], 0.7) == [(0, (0,)), (0, (1,))]


def test_inference_against_the_enumerated_posterior():
    counts = np.array([[60, 5, 0], [30, 30, 0], [0, 50, 10], [0, 0, 80]])
    rows = sparse.csr_array(counts)
    run = Run(rows.indptr.astype(np.int64), rows.indices.astype(np.uint16), rows.data, 0.0)
    phi = (counts + 0.01) / (counts + 0.01).sum(axis=0)
    note = np.array([0, 0, 1, 1, 1, 2, 2, 2, 3], np.int32)
    exact, evidence = np.zeros(3), 0
    for state in itertools.product(range(3), repeat=len(note)):
        held = np.bincount(state, minlength=3) + 0.5
        chance = phi[note, state].prod() * math.prod(map(math.gamma, held))
        exact, evidence = exact + chance * held / held.sum(), evidence + chance
    found = inference.proportions(note, np.array([0, len(note)]), inference.chances_of(run, 3, 1.5, 0.01))
    assert found[0] == pytest.approx(exact / evidence, abs=0.03)
