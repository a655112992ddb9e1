"""What the user asks of a list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Integral, Real
from typing import Any

from geras.errors import GerasError


@dataclass(frozen=True)
class Choices:
    """Each table is a path, or a pandas, Polars or Arrow table. docs/screening.md explains them."""

    as_of: date | None = None
    top: int | None = None
    per_site: Any = None  # A number, or a table of `site` and `capacity`.
    threshold: float | None = None
    sample: int = 0
    seed: int = 0
    previous: Any = None
    previous_others: Any = None  # The table of everyone else that was written beside it.
    leave_out: Sequence[Any] = ()
    only: Any = None
    results: Any = None
    labels: Any = None
    covariates: Any = None
    condition: Any = None
    assessment: str | None = None
    carry: Sequence[str] | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        numbers: dict[str, tuple[Any, int]] = {"top": (self.top, 1), "sample": (self.sample, 0), "seed": (self.seed, 0)}
        numbers |= {"per-site": (self.per_site, 1)} if isinstance(self.per_site, Real) else {}
        for name, (value, least) in numbers.items():
            if value is not None and not (isinstance(value, Integral) and least <= int(value) <= 10**12):
                raise GerasError(f"--{name} must be a whole number, from {least}.")
        if self.threshold is not None and not (isinstance(self.threshold, Real) and math.isfinite(self.threshold)):
            raise GerasError("--threshold must be a number.")
