"""Rows with a known answer, and averages over them whose intervals describe the sampling of people."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geras.stats.estimates import Estimate, Floats, NotEstimableError, Z, by_person, wald


@dataclass(frozen=True)
class Labelled:
    is_case: NDArray[np.bool_]
    people: NDArray[Any]  # Equal for the rows of one person.
    weights: Floats

    @classmethod
    def of(cls, is_case: ArrayLike, people: ArrayLike | None = None, weights: ArrayLike | None = None) -> "Labelled":
        is_case = np.asarray(is_case, bool)
        return cls(
            is_case,
            np.arange(len(is_case)) if people is None else np.unique(np.asarray(people), return_inverse=True)[1],
            np.ones(len(is_case)) if weights is None else np.asarray(weights, float),
        )

    def __getitem__(self, rows: Any) -> "Labelled":
        return Labelled(self.is_case[rows], self.people[rows], self.weights[rows])

    def __len__(self) -> int:
        return len(self.is_case)

    @property
    def prevalence(self) -> float:
        return float(np.average(self.is_case, weights=self.weights))

    def mean(self, values: ArrayLike) -> Estimate:
        return wald(*self._mean_and_variance(np.asarray(values, float)))

    def share(self, holds: ArrayLike) -> Estimate:
        """Wilson's interval, for the number of independent people that the rows are worth."""
        share, variance = self._mean_and_variance(np.asarray(holds, float))
        worth = share * (1 - share) / variance if variance > 1e-20 else len(np.unique(self.people))
        centre = (share + Z**2 / (2 * worth)) / (1 + Z**2 / worth)
        half = Z * np.sqrt(max(0, share * (1 - share)) / worth + Z**2 / (4 * worth**2)) / (1 + Z**2 / worth)
        return Estimate(share, float(centre - half), float(centre + half)).within(0, 1)

    def _mean_and_variance(self, values: Floats) -> tuple[float, float]:
        if not (total := self.weights.sum()):
            raise NotEstimableError("no one")
        mean = self.weights @ values / total
        return float(mean), float(np.square(by_person(self.weights * (values - mean) / total, self.people)).sum())
