"""A reference for inference: the mean of several long Gibbs chains, sampled in the plainest way."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, cache=True)
def proportions(words, starts, phi, alpha, chains=8, sweeps=1000, burn_in=200):
    """`phi` is words by topics. Returns notes by topics."""
    topics = phi.shape[1]
    result = np.zeros((len(starts) - 1, topics))
    of_word = phi.sum(axis=1)
    for note in prange(len(result)):
        np.random.seed(note)
        own = words[starts[note] : starts[note + 1]]
        for _ in range(chains):
            assigned, counts = np.full(len(own), -1), np.zeros(topics)
            held, size = np.empty(topics, np.int64), 0
            for sweep in range(sweeps):
                for token, word in enumerate(own):
                    old = assigned[token]
                    if old >= 0:
                        counts[old] -= 1
                        if counts[old] == 0:
                            size -= 1
                            for place in range(size):
                                if held[place] == old:
                                    held[place] = held[size]
                    in_note = 0.0
                    for topic in held[:size]:
                        in_note += counts[topic] * phi[word, topic]
                    mass, new = np.random.random() * (in_note + alpha * of_word[word]), 0
                    if mass < in_note:
                        for new in held[:size]:
                            mass -= counts[new] * phi[word, new]
                            if mass < 0:
                                break
                    else:
                        mass = (mass - in_note) / alpha
                        for new in range(topics):
                            mass -= phi[word, new]
                            if mass < 0:
                                break
                    if counts[new] == 0:
                        held[size] = new
                        size += 1
                    assigned[token] = new
                    counts[new] += 1
                if sweep >= burn_in:
                    for topic in held[:size]:
                        result[note, topic] += counts[topic]
        result[note] = (result[note] / (chains * (sweeps - burn_in)) + alpha) / (len(own) + alpha * topics)
    return result
