"""The collapsed Gibbs sampler's sweep.

A token of word w in note d takes topic k with a chance proportional to

    (n_dk + alpha) * q_k,  where  q_k = (n_wk + beta) / (n_k + V * beta)

and the counts leave that token out. Tokens are taken word by word, so that q is one small array that stays in
the cache. A note keeps a short list of its topics, and the sum over it takes one or two vector steps. Most
tokens keep their topic, so that is tested first, and then nothing is written at all.

The hot loop is one function because Numba counts references to arrays at every call. Indices are made
unsigned with `index`, which spares Numba's test for negative ones.
"""

import numpy as np
from numba import njit, prange
from numpy import uint64 as index

from geras.topics import lanes
from geras.topics.arrays import Floats, Int32s, Int64s, UInt16s
from geras.topics.chains import ONE, TOPIC, TOPIC_BITS, Chains, merge_totals
from geras.topics.grid import LOOK_AHEAD, Grid
from geras.topics.lanes import WIDTH
from geras.topics.randomness import mixed, uniform


@njit(cache=True, parallel=True, nogil=True)
def sweep(grid: Grid, chains: Chains, alpha: float, beta: float, seed: int, iteration: int) -> None:
    """One iteration of every run. A cell has its own copy of the totals, and they merge after each diagonal."""
    side, runs = grid.side, len(chains.totals)
    totals = np.empty((runs * side, chains.totals.shape[1]), np.int64)
    for diagonal in range(side):
        for task in prange(runs * side):
            run, row = task // side, task % side
            cell, key = row * side + (row + diagonal) % side, mixed(mixed(mixed(0, seed), run), iteration)
            totals[task] = chains.totals[run]
            state = chains.topics[run], chains.of_notes[run], chains.of_words[run], totals[task]
            _sample_cell(grid, cell, state, np.float32(alpha), np.float32(beta), key)
        merge_totals(chains.totals, totals)


@njit(cache=True, error_model="numpy")
def _sample_cell(
    grid: Grid, cell: int, state: tuple[UInt16s, Int32s, Int64s, Int64s], alpha: float, beta: float, key: int
) -> None:
    topics, of_notes, of_words, totals = state
    size, one, lists = len(totals), np.float32(1), grid.lists
    smoothing = np.float32(len(grid.word_lists) - 1) * beta
    inverse = one / (totals.astype(np.float32) + smoothing)
    q = np.zeros((size // WIDTH + 1) * WIDTH, np.float32)
    q[:size] = beta * inverse
    bare_sum = q.astype(np.float64).sum()  # Of q for a word in no topic.
    weights = np.zeros_like(q)
    counts = np.full(size, -1, np.int32)  # Of the word, or -1 where a topic is not among those `held`.
    held = np.empty(size, np.uint16)

    for stretch in range(grid.cell_starts[cell], grid.cell_starts[cell + 1]):
        first, n_held, q_sum = grid.word_lists[grid.stretch_words[stretch]], 0, bare_sum
        while of_words[index(first + n_held)]:
            entry = of_words[index(first + n_held)]
            k = entry & TOPIC
            counts[k], held[index(n_held)] = entry >> TOPIC_BITS, k
            n_held += 1
            weight = (np.float32(counts[k]) + beta) * inverse[k]
            q_sum += np.float64(weight) - q[k]
            q[k] = weight

        for token in range(index(grid.stretch_starts[stretch]), index(grid.stretch_starts[stretch + 1])):
            ahead = np.int64(lists[token + index(LOOK_AHEAD)]) * WIDTH
            lanes.prefetch(of_notes, ahead)
            lanes.prefetch(of_notes, ahead + WIDTH)

            # Weigh the note's other topics, and find the token's own among them.
            old, start = topics[token], np.int64(lists[token]) * WIDTH
            at, own, sums = start, len(of_notes), lanes.filled(0)
            while True:
                entries = lanes.load_ints(of_notes, at)
                listed = lanes.masked(entries, TOPIC)
                terms = lanes.multiply(lanes.shifted(entries, TOPIC_BITS), lanes.gather(q, of_notes, at, TOPIC))
                terms = lanes.zero_where(terms, listed, old)
                lanes.store(weights, at - start, terms)
                sums = lanes.add(sums, terms)
                own = _earlier(own, at, lanes.first_equal(listed, old))
                if not of_notes[index(at + WIDTH - 1)]:
                    break
                at += WIDTH
            in_note = lanes.total(sums)
            inverse_old = one / (np.float32(totals[old] - 1) + smoothing)
            q_old = (np.float32(counts[old] - 1) + beta) * inverse_old
            stay = (np.float32((of_notes[index(own)] >> TOPIC_BITS) - 1) + alpha) * q_old
            mass = uniform(key, token) * (stay + in_note + alpha * np.float32(q_sum - q[old])) - stay
            if mass < 0:
                continue

            # Draw the new topic, from the note's list or else from the prior, and find its place in the list.
            end = at + lanes.first_equal(entries, 0)
            if mass < in_note:
                place = start + _pick(weights, at - start, mass)
                if place < start:
                    continue
                new = of_notes[index(place)] & TOPIC
            else:
                kept, q[old] = q[old], 0
                drawn = _pick(q, len(q) - WIDTH, (mass - in_note) / alpha)
                q[old] = kept
                if drawn < 0:
                    continue
                new, place = drawn & TOPIC, end
                for step in range(start, at + 1, WIDTH):
                    listed = lanes.masked(lanes.load_ints(of_notes, step), TOPIC)
                    place = _earlier(place, step, lanes.first_equal(listed, new))
                end += place == end

            topics[token] = new
            of_notes[index(place)] = (of_notes[index(place)] | new) + ONE
            of_notes[index(own)] -= ONE
            if of_notes[index(own)] < ONE:
                of_notes[index(own)] = of_notes[index(end - 1)]
                of_notes[index(end - 1)] = 0
            if counts[new] < 0:
                counts[new], held[index(n_held)] = 0, new
                n_held += 1
            counts[old] -= 1
            counts[new] += 1
            totals[old] -= 1
            totals[new] += 1
            inverse_new = one / (np.float32(totals[new]) + smoothing)
            q_new = (np.float32(counts[new]) + beta) * inverse_new
            q_sum += (np.float64(q_old) - q[old]) + (np.float64(q_new) - q[new])
            bare_sum += beta * ((inverse_old - inverse[old]) + (inverse_new - inverse[new]))
            inverse[old], inverse[new], q[old], q[new] = inverse_old, inverse_new, q_old, q_new

        for n in range(index(n_held)):
            topic = held[n]
            of_words[index(first)] = np.int64(counts[topic]) << TOPIC_BITS | topic
            first += counts[topic] > 0
            counts[topic], q[topic] = -1, beta * inverse[topic]
        of_words[index(first)] = 0


@njit(inline="always")
def _earlier(place: int, start: int, lane: int) -> int:
    """The earlier of a place and a lane that was found. It has no branch, which would be guessed wrong."""
    return min(place, start + lane + ((lane >> 6) << 40))


@njit(inline="always")
def _pick(weights: Floats, last: int, target: float) -> int:
    """Where the running total of weights passes the target, or -1 if rounding has carried it past the end."""
    at, mass = 0, target
    while at < last:
        rest = mass - lanes.total(lanes.load(weights, at))
        if rest < 0:
            break
        at, mass = at + WIDTH, rest
    lane = lanes.pick(lanes.load(weights, at), mass)
    return at + lane if lane < WIDTH else -1
