"""The proportion of each topic in a note. It depends on the note's words and the run, and on nothing else.

A few passes of EM find which of each word's topics are worth considering in this note. Then sixteen Gibbs chains
run over those at once, one in each vector lane. Many short chains agree with the posterior better than one long
one, which tends to stay with the first topics that it finds.

The part of a word's chance that comes from beta is much the same in every topic. A token drawn from that part says
nothing about the note's topics, so it is left out of the counts, as integrating it out would do.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy import uint64 as index

from geras.topics import lanes
from geras.topics.arrays import Floats, Int32s, Int64s, UInt16s
from geras.topics.lanes import WIDTH
from geras.topics.lda import Run
from geras.topics.randomness import mixed, uniform

_WORTH_KEEPING = (0.0, 0.002, 0.006, 0.015)  # In each pass of EM, the least share of a word that a topic must have.
_SWEEPS, _BURN_IN = 14, 5
_DRAW_BITS = 13


class Chances(NamedTuple):
    """The chance of word w in topic k is `floor[k]`, plus its entry in `above_floor` if it has one."""

    starts: Int64s
    topics: UInt16s
    above_floor: Floats
    floor: Floats
    alpha: np.float32
    draws: Floats  # Each note reads the same random numbers.


class _Words(NamedTuple):
    """A note's distinct words, with the topics still considered for each."""

    times: Floats
    starts: Int64s
    topics: UInt16s
    chances: Floats
    dropped: Floats  # The chance of the word in the topics no longer considered.


def chances_of(run: Run, topics: int, alpha_sum: float, beta: float) -> Chances:
    inverse = 1 / (np.bincount(run.topics, run.counts, topics) + beta * (len(run.starts) - 1))
    above_floor, floor = (run.counts * inverse[run.topics]).astype(np.float32), (beta * inverse).astype(np.float32)
    return Chances(run.starts, run.topics, above_floor, floor, np.float32(alpha_sum / topics), _draws())


@njit(cache=True)
def _draws() -> Floats:
    return np.array([uniform(2, place) for place in range((1 << _DRAW_BITS) + WIDTH)], np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def proportions(words: Int32s, starts: Int64s, chances: Chances) -> Floats:
    """Notes by topics. A topic has none of a note unless it has at least half a word of it."""
    size = len(chances.floor)
    found = np.zeros((len(starts) - 1, size), np.float32)
    counts = np.empty(size * WIDTH, np.float32)
    for note in range(len(found)):
        if starts[note] < starts[note + 1]:
            own = _distinct(np.sort(words[starts[note] : starts[note + 1]]), chances)
            shares, background, elsewhere = _narrow(own, chances)
            expected = _sample(own, shares, background, chances, counts)
            whole = expected.sum() + elsewhere + chances.alpha * size
            for topic in range(size):
                if expected[topic] >= 0.5:
                    found[note, topic] = (expected[topic] + chances.alpha) / whole
    return found


@njit(cache=True)
def _distinct(words: Int32s, chances: Chances) -> _Words:
    firsts = np.flatnonzero(np.append(True, words[1:] != words[:-1]))
    starts = np.zeros(len(firsts) + 1, np.int64)
    for n, word in enumerate(words[firsts]):
        starts[n + 1] = starts[n] + chances.starts[word + 1] - chances.starts[word]
    topics, values = np.empty(starts[-1], np.uint16), np.empty(starts[-1], np.float32)
    for n, word in enumerate(words[firsts]):
        shift = chances.starts[word] - starts[n]
        for at in range(starts[n], starts[n + 1]):
            topics[index(at)] = chances.topics[index(at + shift)]
            values[index(at)] = chances.above_floor[index(at + shift)]
    times = np.diff(np.append(firsts, len(words))).astype(np.float32)
    return _Words(times, starts, topics, values, np.zeros(len(firsts), np.float32))


@njit(cache=True, error_model="numpy")
def _narrow(own: _Words, chances: Chances) -> tuple[Floats, float, float]:
    """Shorten the words' lists in place, by EM.

    Returns the tokens in each topic, the weight of a token's being background, and the tokens in dropped topics.
    """
    times, starts, topics, values, dropped = own
    alpha, floor, length = chances.alpha, chances.floor, times.sum()
    shares = np.full(len(floor), length / len(floor), np.float32)
    background = elsewhere = np.float32(0)
    for least in _WORTH_KEEPING:
        background = _dot(shares, floor) * (length - np.float32(1) + alpha * np.float32(len(floor))) / length
        gains, kept, first, elsewhere = np.zeros_like(shares), 0, 0, np.float32(0)
        for n in range(len(times)):
            total, last = background, starts[n + 1]
            for at in range(index(first), index(last)):
                total += shares[topics[at]] * values[at]
            scale, bar, lost = times[n] / total, np.float32(least) * total, dropped[n]
            for at in range(index(first), index(last)):
                topic, value = topics[at], values[at]
                gains[topic] += value * scale
                topics[index(kept)], values[index(kept)] = topic, value
                stays = (shares[topic] + alpha) * value > bar
                lost += value * np.float32(not stays)
                kept += stays
            first, starts[n + 1], dropped[n] = last, kept, lost
            elsewhere += times[n] * alpha * lost / (total + alpha * lost)
        shares *= gains
        shares *= length / max(_dot(shares, np.ones_like(shares)), np.float32(1e-30))
    return shares, background, elsewhere


@njit(cache=True)
def _dot(first: Floats, second: Floats) -> float:
    whole = len(first) // WIDTH * WIDTH
    sums = lanes.filled(0)
    for at in range(0, whole, WIDTH):
        sums = lanes.add(sums, lanes.multiply(lanes.load(first, at), lanes.load(second, at)))
    total = lanes.total(sums)
    for at in range(whole, len(first)):
        total += first[at] * second[at]
    return total


@njit(cache=True, error_model="numpy")
def _sample(own: _Words, shares: Floats, background: float, chances: Chances, counts: Floats) -> Floats:
    """The mean tokens in each topic. `counts` is room for every chain's count of every topic."""
    times, starts, topics, values, dropped = own
    is_held = np.zeros(len(shares), np.bool_)
    is_held[topics[: starts[-1]]] = True
    held = np.flatnonzero(is_held)
    for topic in held:
        lanes.store(counts, topic * WIDTH, lanes.filled(0))
    alpha, expected = lanes.filled(chances.alpha), np.zeros_like(shares)
    choices = np.full(int(times.sum()) * WIDTH, -1, np.float32)  # Each token's place in its word's list.
    running = np.empty(np.diff(starts).max() * WIDTH, np.float32)
    for sweep in range(_SWEEPS):
        token = 0
        for n in range(len(times)):
            first, size = starts[n], starts[n + 1] - starts[n]
            neither = lanes.filled(background + chances.alpha * dropped[n])
            for _ in range(int(times[n])):
                choice, sums = lanes.load(choices, token * WIDTH), lanes.filled(0)
                for place in range(size):
                    topic = np.int64(topics[index(first + place)])
                    others = lanes.subtract(
                        lanes.load(counts, topic * WIDTH), lanes.is_equal(choice, lanes.filled(place))
                    )
                    lanes.store(counts, topic * WIDTH, others)
                    if sweep == 0:  # The chains begin as draws from EM's answer.
                        others = lanes.filled(shares[index(topic)])
                    weight = lanes.multiply(lanes.add(others, alpha), lanes.filled(values[index(first + place)]))
                    sums = lanes.add(sums, weight)
                    lanes.store(running, place * WIDTH, sums)
                draws = lanes.load(chances.draws, np.int64(mixed(mixed(3, sweep), token) >> index(64 - _DRAW_BITS)))
                target = lanes.multiply(lanes.add(sums, neither), draws)
                choice, before = lanes.filled(size), lanes.filled(0)
                for place in range(size):
                    at = np.int64(topics[index(first + place)]) * WIDTH
                    passed = lanes.is_above(lanes.load(running, place * WIDTH), target)
                    lanes.store(counts, at, lanes.add(lanes.load(counts, at), lanes.subtract(passed, before)))
                    choice, before = lanes.subtract(choice, passed), passed
                lanes.store(choices, token * WIDTH, choice)
                token += 1
        if sweep >= _BURN_IN:
            for topic in held:
                expected[topic] += lanes.total(lanes.load(counts, topic * WIDTH))
    return expected / np.float32(WIDTH * (_SWEEPS - _BURN_IN))
