"""What predicted probabilities are worth in use: calibration, thresholds and net benefit."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit

from geras.stats.discrimination import auc
from geras.stats.estimates import INTERCEPT, Estimate, Floats, NotEstimableError, attempt
from geras.stats.labelled import Labelled
from geras.stats.regression import logistic

MIN_IN_A_SUBGROUP = 10
_CASES_PER_BIN = 10


def calibration_slope(labelled: Labelled, chances: Floats) -> Estimate:
    """1 when the chances are neither too extreme (below 1) nor too timid."""
    terms = pd.DataFrame({"the prediction": log_odds(chances)})
    return logistic(labelled.is_case, terms, labelled.weights, labelled.people).coefficient("the prediction")


def calibration_intercept(labelled: Labelled, chances: Floats) -> Estimate:
    """With the slope held at 1: above 0 when the chances are too low on the whole."""
    nothing = pd.DataFrame(index=range(len(chances)))
    fit = logistic(labelled.is_case, nothing, labelled.weights, labelled.people, offset=log_odds(chances))
    return fit.coefficient(INTERCEPT)


def brier(labelled: Labelled, chances: Floats) -> Estimate:
    return labelled.mean(np.square(chances - labelled.is_case)).within(0, 1)


def performance(labelled: Labelled, chances: Floats) -> dict[str, Any]:
    size = {"rows": len(labelled), "cases": int(labelled.is_case.sum())}
    if not is_large(labelled):
        return size | {"auc": np.nan, "auc_problem": "too few"}
    measures = {
        "auc": auc,
        "slope": calibration_slope,
        "intercept": calibration_intercept,
        "brier": brier,
    }
    found = {key: value for name, f in measures.items() for key, value in attempt(name, f, labelled, chances).items()}
    return size | {key: value for key, value in found.items() if not key.endswith("_p")}


def is_large(labelled: Labelled) -> bool:
    return bool(min(labelled.is_case.sum(), (~labelled.is_case).sum()) >= MIN_IN_A_SUBGROUP)


def calibration_curve(labelled: Labelled, chances: Floats, bins: int = 10) -> pd.DataFrame:
    """The `predicted` and `observed` shares in groups of equal size, fewer of them where cases are few."""
    bins = min(bins, max(2, int(labelled.is_case.sum()) // _CASES_PER_BIN))
    group = np.searchsorted(np.quantile(chances, np.arange(1, bins) / bins), chances)
    return pd.DataFrame(
        {"rows": len(some), "predicted": some.mean(chances[rows]).value} | some.share(some.is_case).named("observed")
        for rows in (group == number for number in np.unique(group))
        for some in [labelled[rows]]
    )


def predictive_values(sensitivity: float, specificity: float, prevalence: float) -> tuple[float, float]:
    """Positive and negative, where the condition is this common."""
    found, false = sensitivity * prevalence, (1 - specificity) * (1 - prevalence)
    cleared, missed = 1 - prevalence - false, prevalence - found
    return _ratio(found, found + false), _ratio(cleared, cleared + missed)


def accuracy(labelled: Labelled, flagged: ArrayLike, prevalence: float | None = None) -> dict[str, float]:
    """Of a yes-or-no rule. The predictive values are for `prevalence`, or for that of the rows."""
    flagged, cases = np.asarray(flagged, bool), labelled.is_case
    if cases.all() or not cases.any():
        raise NotEstimableError("only one class")
    sensitivity, specificity = labelled[cases].share(flagged[cases]), labelled[~cases].share(~flagged[~cases])
    ppv, npv = predictive_values(sensitivity.value, specificity.value, prevalence or labelled.prevalence)
    found = {"flagged": labelled.mean(flagged).value} | sensitivity.named("sensitivity")
    return found | specificity.named("specificity") | {"ppv": ppv, "npv": npv}


def net_benefit(labelled: Labelled, chances: Floats, thresholds: ArrayLike) -> Floats:
    """Cases found for each person, less the false alarms weighed at each threshold's odds (Vickers and Elkin, 2006)."""
    shares = labelled.weights / labelled.weights.sum()
    return np.array(
        [shares @ ((chances >= t) * np.where(labelled.is_case, 1, -t / (1 - t))) for t in np.asarray(thresholds)]
    )


def log_odds(chances: Floats) -> Floats:
    return np.asarray(logit(np.clip(chances, 1e-6, 1 - 1e-6)))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 1e-12 else np.nan
