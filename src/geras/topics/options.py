"""The settings of a fit. The defaults are MALLET's and the papers'."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real

from geras.errors import GerasError
from geras.records.engine import usable_cores

MAX_TOPICS = 4096
RANGES = {
    "topics": (2, MAX_TOPICS),
    "runs": (1, 3),
    "iterations": (1, 10**6),
    "seed": (0, 2**63 - 1),
    "min_count": (1, 10**9),
    "alpha_sum": (0.001, 10_000.0),
    "beta": (0.00001, 100.0),
    "stable_below": (0.001, 1.0),
    "present_from": (0.001, 1.0),
}


@dataclass(frozen=True)
class Options:
    topics: int | None = None
    runs: int = 3
    iterations: int = 1000
    seed: int = 0
    min_count: int = 5
    alpha_sum: float = 5.0
    beta: float = 0.01
    stable_below: float = 0.7
    present_from: float = 0.02

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if name != "topics" or self.topics is not None:
                object.__setattr__(self, name, in_range(name, getattr(self, name), *RANGES[name]))


def in_range(name: str, value: object, low: float, high: float) -> float:
    """The value as a plain number, which must be whole if its bounds are."""
    is_whole = isinstance(low, int)
    if not isinstance(value, Integral if is_whole else Real) or not low <= value <= high:  # type: ignore[operator]
        kind = "a whole number" if is_whole else "a number"
        raise GerasError(f"--{name.replace('_', '-')} must be {kind} from {low:,} to {high:,}.")
    return int(value) if is_whole else float(value)  # type: ignore[call-overload]


def thread_count(threads: int | None) -> int:
    return usable_cores() if threads is None else int(in_range("threads", threads, 1, 4096))


def topics_for(notes: int) -> int:
    """It grows with the root of the corpus, through the papers' 700 for 100,000 notes, up to their 1,000."""
    wanted = min(1000, max(5, 2.2 * math.sqrt(notes)))
    step = 5 if wanted < 50 else 10 if wanted < 200 else 50
    return step * round(wanted / step)
