"""The ROC curve and its area.

Variances are DeLong's, in Obuchowski's form (Biometrics 1997;53:567-78), which lets a person have several rows
and is DeLong's own when no one does.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geras.stats.estimates import Estimate, Floats, NotEstimableError, by_person, wald
from geras.stats.labelled import Labelled


def area(labelled: Labelled, scores: ArrayLike) -> float:
    """The AUC alone."""
    return _placements(labelled, scores)[0]


def auc(labelled: Labelled, scores: ArrayLike) -> Estimate:
    value, deviations = _placements(labelled, scores)
    found = wald(value, _variance(labelled, deviations))
    return Estimate(found.value, found.low, found.high).within(0, 1)


def auc_difference(labelled: Labelled, first: ArrayLike, second: ArrayLike) -> Estimate:
    """The first AUC less the second, on the same rows, with the paired test."""
    (one, of_one), (other, of_other) = _placements(labelled, first), _placements(labelled, second)
    return wald(one - other, _variance(labelled, of_one - of_other))


def roc(labelled: Labelled, scores: ArrayLike) -> pd.DataFrame:
    """`sensitivity` and `specificity` for scores at or above each `threshold`, which lies midway between two."""
    values, _, cases, controls = _tallies(labelled, scores)
    return pd.DataFrame(
        {
            "threshold": np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]]),
            "sensitivity": np.append(np.cumsum(cases[::-1])[::-1], 0),
            "specificity": np.append(0, np.cumsum(controls)),
        }
    )


def youden(labelled: Labelled, scores: ArrayLike) -> float:
    """The threshold at which sensitivity and specificity add up to the most."""
    curve = roc(labelled, scores)
    return float(curve.threshold[(curve.sensitivity + curve.specificity).round(12).idxmax()])


def _tallies(labelled: Labelled, scores: ArrayLike) -> tuple[Floats, Floats, Floats, Floats]:
    """The distinct scores, each row's place among them, and the share of cases and of controls at each."""
    values, places = np.unique(np.asarray(scores, float), return_inverse=True)
    cases, controls = (
        np.bincount(places, labelled.weights * group, len(values)) for group in (labelled.is_case, ~labelled.is_case)
    )
    if not (cases.any() and controls.any()):
        raise NotEstimableError("only one class")
    return values, places, cases / cases.sum(), controls / controls.sum()  # type: ignore[return-value]


def _placements(labelled: Labelled, scores: ArrayLike) -> tuple[float, Floats]:
    """The AUC, and by how much each row's share of rightly ordered pairs departs from it."""
    _, places, cases, controls = _tallies(labelled, scores)
    beaten, beaten_by = np.cumsum(controls) - controls / 2, 1 - np.cumsum(cases) + cases / 2
    value = min(1.0, float(cases @ beaten))
    return value, np.where(labelled.is_case, beaten[places], beaten_by[places]) - value  # type: ignore[index]


def _variance(labelled: Labelled, deviations: Floats) -> float:
    shares = np.column_stack([labelled.weights * labelled.is_case, labelled.weights * ~labelled.is_case])
    shares /= shares.sum(axis=0)
    with_cases, with_controls = (by_person(shares, labelled.people) > 0).sum(axis=0)
    if min(with_cases, with_controls) < 2:
        raise NotEstimableError("only one person in a class")
    cases, controls = by_person(shares * deviations[:, None], labelled.people).T
    return float(
        cases @ cases * with_cases / (with_cases - 1)
        + controls @ controls * with_controls / (with_controls - 1)
        + 2 * cases @ controls * len(cases) / (len(cases) - 1)
    )
