"""Drawing controls for cases, without replacement."""

import numpy as np
import pandas as pd

_TRIES = 64


def matched(
    cases: pd.DataFrame, pool: pd.DataFrame, ratio: int, years: float, days: float, seed: int
) -> "pd.Series[int]":
    """The index of the case for which each of some rows of the pool was drawn.

    Both tables have `stratum`, `age` and `day`, and the pool has `person`, each of whom is drawn once at most. Every
    case gets a first control before any gets a second, so that a shortage is shared.
    """
    random, pool = np.random.default_rng(seed), pool.sort_values(["stratum", "day"], kind="stable")
    person, strata, ages, dates = (
        pool.person.factorize()[0],
        *(pool[name].to_numpy() for name in ("stratum", "age", "day")),
    )
    is_free, drawn, waiting = np.ones(len(pool), bool), {}, []
    for case in cases.iloc[random.permutation(len(cases))].itertuples():
        first, last = (np.searchsorted(strata, case.stratum, side) for side in ("left", "right"))
        near = (
            np.searchsorted(dates[first:last], case.day - days),
            np.searchsorted(dates[first:last], case.day + days, "right"),
        )
        waiting.append((case, first + near[0], first + near[1]))
    for _ in range(ratio):
        served = []
        for case, first, last in waiting:
            # A few draws at random nearly always find someone, and spare a look at the whole stretch.
            for places in (random.integers(first, last, _TRIES) if last > first else np.arange(0), None):
                places = random.permutation(np.arange(first, last)) if places is None else places
                if len(fitting := places[is_free[person[places]] & (np.abs(ages[places] - case.age) <= years)]):
                    is_free[person[fitting[0]]], drawn[pool.index[fitting[0]]] = False, case.Index
                    served.append((case, first, last))
                    break
        waiting = served
    return pd.Series(drawn, dtype=int)
