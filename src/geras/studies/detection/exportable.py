"""What a detection study offers for export."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from geras.report.exportable import HOLDERS, IS_WORD, Estimates, Exportable, Piece
from geras.studies.detection import predictors as kinds
from geras.studies.detection.predictors import in_words, kind_of
from geras.studies.shared import exportable as shared

if TYPE_CHECKING:
    from geras.studies.detection.write_up import Detected


def exportable(found: "Detected") -> Exportable:
    study, judged, rows = found.study, found.evaluation, found.rows
    cells = [line | shared.IS_CASE for line in found.comparison.frame.to_dict("records")]
    people = judged.rows[["person_id"]].assign(is_case=judged.labelled.is_case)
    title, shown = "AUC of each learner in each approach", {"": "approach", "AUC": "auc:3"}
    terms = [{"term": term} for term in found.detector.coding.terms]
    sections: dict[str, list[Piece]] = {
        "Cohort": shared.cohort(found.cohort, rows, {"Cases": rows.label, "Controls": ~rows.label}, found.described()),
        "Discrimination": [
            *shared.discrimination(judged, found.elsewhere, "AUC of the whole procedure"),
            Estimates("learners", title, cells, shown, "The best is optimistic.", "learner", True, people=people),
        ],
        "Calibration and thresholds": [shared.predictions(judged, study.thresholds)],
        "The model": [_model(found), Estimates("codes", "The experts' terms", terms, {"Term": "term"}, folded=True)],
    }
    return Exportable(found.title, shared.cautions(study), sections, found.methods())


def _model(found: "Detected") -> Estimates:
    """Only a linear model leaves. An SVM is made of people's own rows, and a tree's leaf may hold a handful."""
    detector, predictors = found.detector, found.approaches.predictors
    names, arrays, reading = detector.features, detector.model.arrays, detector.reading
    held = pd.DataFrame(predictors.matrix(names) != 0).groupby(found.rows.person_id.to_numpy()).any().sum()
    rows: list[dict[str, Any]] = [
        {"feature": in_words(name), "kind": kind_of(name), IS_WORD: kind_of(name) == kinds.WORDS}
        | ({} if kind_of(name) == kinds.TERM else {HOLDERS: people})
        for name, people in zip(names, held, strict=True)
    ]
    shown = {"Kind": "kind", "Feature": "feature"}
    if detector.model.kind != "linear":
        for row, name in zip(rows, names, strict=True):
            row["influence"] = found.baseline.features.get(name, (0, None))[1]
        rows = sorted((row for row in rows if row["influence"]), key=lambda row: -row["influence"])
        note = "This model has no coefficients, and its parts describe few people each, so it stays in the enclave."
        shown |= {"Mean size of its SHAP value": "influence:4"}
        return Estimates("coefficients", "The features of the model", rows, shown, note, folded=True)
    _, _, centre, width = arrays["scale"]
    weights = reading.slope * arrays["weights"] / width
    intercept = reading.slope * arrays["intercept"] + reading.intercept - weights @ centre
    rows = [row | {"coefficient": weight} for row, weight in zip(rows, weights, strict=True)]
    note = (
        "In log-odds, after Platt's scaling. A level is -1, 0 or 1 for low, normal or high. The model holds each "
        "measurement within the middle 99% of those it saw, and takes the median for one that is missing."
    )
    rows = [{"kind": "", "feature": "Intercept", "coefficient": intercept}, *rows]
    return Estimates(
        "coefficients",
        "The coefficients of the model",
        rows,
        shown | {"Coefficient": "coefficient:5"},
        note,
        folded=True,
    )
