"""The hidden truth: who people are, how they decline, when they are covered and when they die."""

import math
from collections.abc import Mapping
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geras.settings import read_toml

Array = NDArray[Any]
Spec = Mapping[str, Any]

FIRST_DAY = date(2011, 1, 1)
DAYS, MONTHS, YEAR = 4018, 132, 365.25  # To the end of 2021. Days count from FIRST_DAY, and months are of one length.
NEVER = 1_000_000
_MONTH_STARTS = -(-np.arange(MONTHS + 1) * DAYS // MONTHS)


@cache
def settings(name: str) -> Spec:
    return read_toml(Path(__file__).with_name(f"{name}.toml"))


def day_of(when: date) -> int:
    return (when - FIRST_DAY).days


def dates(days: Array) -> pa.Array:
    return pa.array((days - day_of(date(1970, 1, 1))).astype(np.int32), pa.date32(), mask=days >= NEVER)


class Lives:
    """A chunk of people. Each of `traits` has a row for each person and a column for each month."""

    def __init__(self, first_number: int, count: int, rng: np.random.Generator) -> None:
        self.count, self.rng = count, rng
        self.ids = pa.array([f"P{number:07}" for number in range(first_number, first_number + count)])
        self.traits: dict[str, Array] = {}
        self.onsets: dict[str, Array] = {}
        self._enrol(settings("population")["people"])
        self._decline(settings("population")["decline"])
        for name, condition in settings("conditions")["lasting"].items():
            self._begin(name, self.first(condition))
        self._end(settings("population"))

    def score(self, spec: Spec, person: Array, day: Array) -> Array:
        """The sum of each trait times its weight in `by`, or minus infinity without the trait that it `needs`."""
        return self._score(spec, (person, np.clip(day, 0, DAYS - 1) * MONTHS // DAYS), person.shape)

    def trait(self, name: str, person: Array, day: Array) -> Array:
        return self.score({"by": {name: 1}}, person, day)

    def first(self, spec: Spec, since: Array | None = None) -> Array:
        """The day on which something first happens to each person, or NEVER."""
        hazard = self._monthly(spec)
        if since is not None:
            hazard *= since[:, None] <= _MONTH_STARTS[:-1]
        luck = self.rng.exponential(size=self.count) - hazard[:, 0] * 12 * spec.get("years_before", 0)
        return np.where(luck < 0, 0, self._first_day(hazard.cumsum(axis=1) > luck[:, None].astype(np.float32)))

    def occurrences(self, spec: Spec) -> tuple[Array, Array]:
        """The people and days of something that recurs, under cover."""
        total = self._monthly(spec).cumsum(dtype=np.float64)
        moments = np.sort(self.rng.uniform(0, total[-1], self.rng.poisson(total[-1])))
        person, month = np.divmod(np.searchsorted(total, moments), MONTHS)
        day = self.rng.integers(_MONTH_STARTS[month], _MONTH_STARTS[month + 1])
        covered = self.is_covered(person, day)
        return person[covered], day[covered]

    def happens(self, spec: Spec, person: Array, day: Array) -> Array:
        log_odds = math.log(spec["odds"]) + self.score(spec, person, day)
        return self.rng.logistic(size=len(person)) < log_odds

    def is_covered(self, person: Array, day: Array) -> Array:
        in_gap = (day >= self.gap_start[person]) & (day < self.gap_end[person])
        covered: Array = (day >= self.entry[person]) & (day <= self.exit[person]) & ~in_gap
        return covered

    def covered_until(self, person: Array, day: Array) -> Array:
        return np.where(day < self.gap_start[person], self.last_before_gap[person], self.exit[person])

    def _enrol(self, spec: Spec) -> None:
        rng, count = self.rng, self.count
        self.male = rng.random(count) < spec["male"]
        self.race = rng.choice(len(spec["races"]), count, p=list(spec["races"].values()))
        self.site = rng.integers(len(spec["sites"]), size=count)
        self.coding = np.array(list(spec["sites"].values()))[self.site]
        self.entry = np.where(rng.random(count) < spec["late"], rng.integers(day_of(spec["last_entry"]), size=count), 0)
        young, old = spec["age_shape"]
        age = spec["least_age"] + rng.beta(young, old, count) * spec["age_range"]
        self.birth = self.entry - np.ceil(age * YEAR).astype(int) - 1
        self._set("male", self.male[:, None])
        self._set("female", ~self.male[:, None])
        self._set("age", ((_MONTH_STARTS[:-1] - self.birth[:, None]) / YEAR - 75) / 10)
        for name in spec["fixed_traits"]:
            self._set(name, rng.normal(size=(count, 1)))

    def _decline(self, spec: Spec) -> None:
        years = (_MONTH_STARTS[:-1] - self.entry[:, None]) / YEAR
        self._set("drift", self.rng.normal(size=(self.count, 1)) * years)
        self._set("frailty", self._level(spec["frailty"]))
        self._begin("dementia", self.first(spec["dementia"]))
        before, after = spec["cognitive_decline_years"]
        since_onset = (_MONTH_STARTS[:-1] - self.onsets["dementia"][:, None]) / YEAR
        self._set("cognitive_decline", np.clip((since_onset + before) / (before + after), 0, 1))
        self._set("frailty", self.traits["frailty"] + spec["frailty_from_dementia"] * self.traits["cognitive_decline"])
        self._set("muscle_loss", self._level(spec["muscle_loss"]))
        self._begin("frail", self._first_day(self.traits["frailty"] > spec["frail_above"]))
        self._begin("sarcopenia", self._first_day(self.traits["muscle_loss"] > spec["sarcopenia_above"]))

    def _end(self, spec: Spec) -> None:
        cover = spec["cover"]
        new = _MONTH_STARTS[:-1] < self.onsets["heart_failure"][:, None] + YEAR
        self._set("new_heart_failure", self.traits["heart_failure"] * new)
        self.death = self.first(spec["death"], since=self.entry)
        self._set("dying", self.death[:, None] - spec["death"]["dying_days"] < _MONTH_STARTS[1:])
        end = np.minimum(np.minimum(self.death, self.first(cover["leaving"], since=self.entry)), DAYS - 1)
        self.gap_start = self.first(cover["gap"], since=self.entry + 1)
        shortest, longest = cover["gap_days"]
        self.gap_end = self.gap_start + self.rng.integers(shortest, longest, self.count)
        self.last_before_gap = np.minimum(end, self.gap_start - 1)
        self.exit = np.where(self.gap_end <= end, end, self.last_before_gap)

    def _set(self, name: str, values: Array) -> None:
        self.traits[name] = np.broadcast_to(values.astype(np.float32), (self.count, MONTHS))

    def _begin(self, name: str, onset: Array) -> None:
        self.onsets[name] = onset
        self.traits[name] = onset[:, None] <= _MONTH_STARTS[:-1]  # From the next whole month, so never too soon.

    def _score(self, spec: Spec, where: Any, shape: tuple[int, ...]) -> Array:
        total = np.zeros(shape, np.float32)
        for name, weight in spec.get("by", {}).items():
            total += np.float32(weight) * self.traits[name][where]
        return np.where(self.traits[spec["needs"]][where], total, -np.inf) if "needs" in spec else total

    def _level(self, spec: Spec) -> Array:
        return self._score(spec, ..., (self.count, MONTHS)) + self.rng.normal(0, spec["sd"], (self.count, 1))

    def _monthly(self, spec: Spec) -> Array:
        rate: Array = np.exp(self._score(spec, ..., (self.count, MONTHS))) * (spec["per_year"] / 12)
        return rate

    def _first_day(self, reached: Array) -> Array:
        month = reached.argmax(axis=1)
        return np.where(reached.any(axis=1), self.rng.integers(_MONTH_STARTS[month], _MONTH_STARTS[month + 1]), NEVER)
