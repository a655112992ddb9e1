"""Random numbers that depend on a key alone, so that no result depends on threads or on where a run resumed."""

import numpy as np
from numba import njit

_STEP = np.uint64(0x9E3779B97F4A7C15)


@njit(inline="always")
def mixed(key: int, value: int) -> int:
    """A new key, from a key and a number. It is the SplitMix64 generator's output at that place."""
    bits = np.uint64(key) + (np.uint64(value) + np.uint64(1)) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(inline="always")
def uniform(key: int, place: int) -> np.float32:
    """From 0 up to 1."""
    return np.float32(np.int32(mixed(key, place) >> np.uint64(40))) * np.float32(2.0**-24)
