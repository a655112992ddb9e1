"""Runs of LDA, side by side, with progress and checkpoints."""

import hashlib
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numba
import numpy as np
import psutil

from geras import progress
from geras.errors import GerasError
from geras.store.saved import DamagedError, read_arrays, write_arrays
from geras.topics.arrays import Int64s, UInt16s
from geras.topics.chains import TOPIC, TOPIC_BITS, Chains, log_likelihoods, random_chains, recount
from geras.topics.corpus import Corpus
from geras.topics.gibbs import sweep
from geras.topics.grid import Grid, list_starts
from geras.topics.options import Options
from geras.version import VERSION

# A draw depends on the order of the lists. They are rebuilt this often, so a run can resume from its topics alone.
ROUND = 50
SECONDS_BETWEEN_CHECKPOINTS = 3.0
_SECONDS_BETWEEN_LIKELIHOODS = 60.0
_one_fit_at_a_time = threading.Lock()  # Numba's portable thread pool cannot serve two callers.


@dataclass(frozen=True)
class Run:
    """How often each word is in each topic. Word `w` has the entries from `starts[w]` to `starts[w + 1]`."""

    starts: Int64s
    topics: UInt16s
    counts: Int64s
    log_likelihood_per_token: float


def bytes_needed(corpus: Corpus, topics: int, runs: int) -> int:
    of_notes, of_words = (int(starts[-1]) for starts in list_starts(corpus, topics))
    return 4 * len(corpus.words) + runs * (2 * len(corpus.words) + 4 * of_notes + 8 * of_words)


def check_memory(needed: int) -> None:
    if needed > (free := psutil.virtual_memory().available):
        raise GerasError(
            f"Fitting needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free.\n"
            "Fit on fewer notes, with --sample or --one-per-day. The model can still be applied to them all."
        )


def checkpoint_path(folder: Path, corpus: Corpus, options: Options) -> Path:
    """Named for all that the draws depend on, so that only the very same fit takes it up."""
    draws = (options.topics, options.runs, options.seed, options.alpha_sum, options.beta)
    identity = repr((VERSION, corpus.fingerprint, len(corpus.words), len(corpus.vocabulary), draws))
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.checkpoint"


def fit_runs(grid: Grid, topics: int, options: Options, threads: int, checkpoint: Path | None = None) -> list[Run]:
    alpha, beta, last = options.alpha_sum / topics, options.beta, options.iterations
    chains = random_chains(grid, topics, options.runs, options.seed)
    done = first = _resume(checkpoint, chains, last) if checkpoint else 0
    with _threads(threads), progress.step("Starting the sampler", lambda: done / last) as step:
        saved = started = time.monotonic()
        weighed = -math.inf
        while done < last:
            recount(grid, chains)
            for iteration in range(done, min(done + ROUND, last)):
                sweep(grid, chains, alpha, beta, options.seed, iteration)
                done += 1
                if time.monotonic() - weighed > _SECONDS_BETWEEN_LIKELIHOODS or done % ROUND == 0:
                    fit, weighed = log_likelihoods(grid, chains, alpha, beta).mean(), time.monotonic()
                step.text = f"Iteration {done:,} of {last:,}, log-likelihood per token {fit:.3f}"
                if done == first + 1:
                    started = time.monotonic()  # The first may have had to compile, so it says nothing of the rest.
                else:
                    each = (time.monotonic() - started) / (done - first - 1)
                    step.text += f", {timedelta(seconds=round(each * (last - done)))} left,"
            if checkpoint and time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                write_arrays(checkpoint, {"done": np.array(done), "topics": chains.topics})
                saved = time.monotonic()
        recount(grid, chains)
    likelihoods, of_words = log_likelihoods(grid, chains, alpha, beta), chains.of_words
    del chains  # The notes' lists are most of the memory.
    return [_run(grid, lists, float(fit)) for lists, fit in zip(of_words, likelihoods, strict=True)]


def _resume(checkpoint: Path, chains: Chains, last: int) -> int:
    """The iterations already done. A checkpoint that is damaged, or from a longer fit, is passed over."""
    try:
        arrays = read_arrays(checkpoint)
    except DamagedError:
        return 0
    done = int(arrays["done"])
    if done > last or (done % ROUND and done != last):
        return 0
    chains.topics[:] = arrays["topics"]
    progress.say(f"Resuming after iteration {done:,}.")
    return done


def _run(grid: Grid, lists: Int64s, log_likelihood: float) -> Run:
    # Beyond the end of a list lie entries left from when it was longer.
    empty = np.flatnonzero(lists == 0)
    firsts = grid.word_lists[:-1]
    lengths = empty[np.searchsorted(empty, firsts)] - firsts
    starts = np.append(0, np.cumsum(lengths))
    entries = lists[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])]
    return Run(starts, (entries & TOPIC).astype(np.uint16), entries >> TOPIC_BITS, log_likelihood)


@contextmanager
def _threads(threads: int) -> Iterator[None]:
    with _one_fit_at_a_time:
        before = numba.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        try:
            yield
        finally:
            numba.set_num_threads(before)
