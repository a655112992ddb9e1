"""How well the list does here: by the assessments that it led to, or by labels that owe nothing to it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from geras.errors import counted
from geras.report.findings import Table, cell
from geras.screening.selection import SAMPLED, SELECTED
from geras.stats import prediction
from geras.stats.chart_review import Reviewed
from geras.stats.discrimination import auc
from geras.stats.estimates import attempt
from geras.stats.labelled import Labelled
from geras.stats.prediction import performance

_WITHOUT_END = 10**4  # Strata this many times their size make the intervals describe the model, and not these people.
_MEASURES = {
    "Yield: the share of the selected who have it": "ppv:percent",
    "Assessments for each case found": "needed:1",
    "The share who have it below the cut-off": "below:percent",
    "Sensitivity": "sensitivity:percent",
    "Specificity": "specificity:percent",
    "Prevalence": "prevalence:percent",
    "AUC": "auc:2",
    "Calibration slope, where 1 is ideal": "slope:2",
    "Calibration intercept, where 0 is ideal": "intercept:2",
}


@dataclass(frozen=True)
class Accuracy:
    name: str
    title: str
    words: str
    found: dict[str, Any]
    note: str
    cautions: list[str] = field(default_factory=list)

    def table(self) -> Table:
        measures = {title: how.split(":") for title, how in _MEASURES.items()}
        lines = [(title, cell(self.found, *how)) for title, how in measures.items() if how[0] in self.found]
        shown: dict[str, Any] = {"": "measure", "Estimate (95% interval)": lambda row: row["estimate"]}
        return Table(self.name, self.title, pd.DataFrame(lines, columns=["measure", "estimate"]), shown, self.note)


def of_results(listed: pd.DataFrame, results: "pd.Series[bool]", whose: str) -> Accuracy:
    """`listed` has `person_id`, `status`, `score` and `stands_for`, and `results` is by person."""
    selected, sampled = (listed[listed.status == status] for status in (SELECTED, SAMPLED))
    above, below = (rows[rows.person_id.isin(results.index)] for rows in (selected, sampled))
    found: dict[str, Any] = {"selected": len(selected), "assessed": len(above), "sample_assessed": len(below)}
    found |= _share("ppv", above.person_id.map(results))
    words = f"Of the {len(selected):,} selected {whose}, {len(above):,} {'was' if len(above) == 1 else 'were'} assessed"
    words += f", and {cell(found, 'ppv', 'percent')} of them had it." if len(above) else "."
    if len(above) and len(below):
        both = pd.concat([below, above])
        sizes = np.array([round(sampled.stands_for.sum()), len(selected)]) * _WITHOUT_END
        has_it, scores = both.person_id.map(results).to_numpy(bool), both.score.to_numpy(float)
        # A small sample often has no case at all, and a uniform prior keeps the interval wide enough then.
        review = Reviewed(sizes, (both.status == SELECTED).to_numpy(int), has_it, scores, prior=1)
        found |= _share("below", below.person_id.map(results)) | attempt("prevalence", review.prevalence)
        found |= attempt("sensitivity", review.sensitivity, 1) | attempt("specificity", review.specificity, 1)
        if pd.notna(found["sensitivity"]):
            words += (
                f" By {len(below):,} drawn from below, its sensitivity was {cell(found, 'sensitivity', 'percent')}."
            )
    else:
        words += " Sensitivity cannot be known until a random sample from below the cut-off is assessed: see --sample."
    unused = len(results) - len(above) - len(below)
    cautions = [f"{counted(unused, 'result')} of people who were not listed {whose} went unused."] * bool(unused)
    note = "These hold if those who were assessed are like the others who were listed."
    return Accuracy("results", "What the assessments found", words, found, note, cautions)


def of_labels(rows: pd.DataFrame, given: int, cut_off: float, share_listed: float) -> Accuracy:
    """`rows` has `person_id`, `label`, `score`, and a `probability` if there is one."""
    labelled, flagged = Labelled.of(rows.label, rows.person_id), (rows.score >= cut_off).to_numpy()
    found = {"rows": len(rows), "cases": int(labelled.is_case.sum())} | _share("ppv", rows.label[flagged])
    if "probability" in rows:
        found |= performance(labelled, rows.probability.to_numpy()) | {"auc_problem": None}
    found |= attempt("auc", auc, labelled, rows.score) | attempt("prevalence", labelled.share, labelled.is_case)
    if 0 < found["cases"] < len(rows):
        found = prediction.accuracy(labelled, flagged) | found
    words = f"Of {counted(given, 'label')}, {len(rows):,} were new to the model, and of people who could be listed."
    words += f" Against those, the AUC was {cell(found, 'auc', '2')}."
    chosen = (
        f"{flagged.mean():.0%} of the labelled are above the cut-off, and {share_listed:.0%} of everyone. If they were "
        "assessed because they were listed, the sensitivity is too good: give them with --results instead."
    )
    note = f"Each is scored as of the day before their label, and selected from {cut_off:.3g}."
    is_chosen = flagged.mean() > share_listed + 0.25
    return Accuracy("labels", "Accuracy against your labels", words, found, note, [chosen] * bool(is_chosen))


def _share(name: str, has_it: "pd.Series[bool]") -> dict[str, Any]:
    found = attempt(name, Labelled.of(has_it).share, has_it.to_numpy(bool))
    return found | ({"needed": 1 / found[name]} if name == "ppv" and found[name] > 0 else {})
