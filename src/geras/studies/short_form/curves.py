"""Each learner's ranking of the items, and its MCC as they are added, for each pair of bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geras import progress
from geras.models.items import ranking
from geras.models.items.choice import REFERENCES, LeftOut, Sample
from geras.models.items.learners import LEARNERS
from geras.models.items.patterns import Patterns
from geras.parallel import in_parallel
from geras.stats.estimates import Floats
from geras.store.steps import Steps, fingerprint

_REFERENCES_IN_A_FOLD = 2


@dataclass(frozen=True)
class Contrast:
    title: str
    rows: NDArray[np.bool_]
    is_case: NDArray[np.bool_]

    def patterns(self, sample: Sample, rows: NDArray[np.bool_]) -> Patterns:
        return Patterns.of(sample.x[rows & self.rows], self.is_case[rows & self.rows])


def pairs_of(sample: Sample, names: Sequence[str]) -> list[Contrast]:
    """The two extreme bands come first."""
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: pair[0] - pair[1])
    return [
        Contrast(f"{names[b]} against {names[a]}", np.isin(sample.bands, (a, b)), sample.bands == b) for a, b in pairs
    ]


def rankings_and_curves(
    sample: Sample,
    contrasts: Sequence[Contrast],
    names: Sequence[str],
    *,
    up_to: int,
    rank_once: bool,
    seed: int,
    steps: Steps,
    threads: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rankings are of all rows. The curves use those only if `rank_once`, and else rank in each training fold."""
    sizes = range(2, min(up_to, len(names)) + 1)

    def importances(contrast: Contrast, left_out: LeftOut = ()) -> Floats:
        data = contrast.patterns(sample, sample.without(left_out))
        references = _REFERENCES_IN_A_FOLD if left_out else REFERENCES[0]
        key = fingerprint(data.x, data.people, data.cases, contrast.title, left_out, references, seed)
        found = steps.arrays("shap", key, lambda: {"shap": ranking.importances(data, LEARNERS, references, seed)})
        return np.asarray(found["shap"])

    def in_a_fold(task: tuple[int, int]) -> Floats:
        contrast, fold = contrasts[task[0]], task[1]
        orders = ranking.ranked(whole[task[0]] if rank_once else importances(contrast, (fold,)))
        train, test = (contrast.patterns(sample, rows) for rows in (sample.fold_of != fold, sample.fold_of == fold))

        def curves() -> dict[str, Any]:
            ways = product(zip(LEARNERS, orders, strict=True), sizes)
            return {"mcc": [ranking.held_out_mcc(name, train, test, order[:n], seed) for (name, order), n in ways]}

        key = fingerprint(sample.key, contrast.rows, contrast.is_case, fold, orders, sizes, seed)
        return np.asarray(steps.arrays("curves", key, curves)["mcc"])

    whole: list[Floats] = []
    folds: list[Floats] = []
    tasks = list(product(range(len(contrasts)), sample.folds))
    with progress.step(
        "Ranking the items and adding them in turn", lambda: len(whole + folds) / len([*tasks, *contrasts])
    ):
        whole.extend(in_parallel(importances, contrasts, threads))
        folds.extend(in_parallel(in_a_fold, tasks, threads))

    def table(last: str, values: Sequence[Any]) -> pd.DataFrame:
        levels = [[contrast.title for contrast in contrasts], [title for title, _ in LEARNERS.values()], values]
        return pd.MultiIndex.from_product(levels, names=["contrast", "learner", last]).to_frame(index=False)

    signed, mccs = np.array(whole), np.reshape(folds, (len(contrasts), len(sample.folds), -1))
    ranks = ranking.ranked(signed).argsort(axis=-1).ravel() + 1
    return (
        table("item", names).assign(
            rank=ranks, mean_absolute_shap=np.abs(signed).ravel(), direction=np.sign(signed).ravel()
        ),
        table("items", sizes).assign(mcc=mccs.mean(axis=1).ravel(), sd_between_folds=mccs.std(axis=1, ddof=1).ravel()),
    )
