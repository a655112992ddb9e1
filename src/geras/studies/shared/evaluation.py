"""How good a model's out-of-fold predictions are: beside the baselines, in use, by subgroup, and elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from geras.errors import GerasError
from geras.features.matrix import Features
from geras.features.people import age_and_sex, amount_of_care, subgroups
from geras.models.cross_fitting import CrossFitted, Fitter
from geras.models.folds import Split, fold_numbers, forward_in_time, leaving_out
from geras.models.linear import Logistic
from geras.report import figures
from geras.report.findings import Figure, Headline, Section, Table, capital, cell, headline, styled
from geras.stats import prediction
from geras.stats.discrimination import area, auc, auc_difference, roc
from geras.stats.estimates import Floats, NotEstimableError, attempt
from geras.stats.labelled import Labelled
from geras.stats.prediction import MIN_IN_A_SUBGROUP, is_large, performance
from geras.studies.study import AnyStudy

AGE_AND_SEX, WITH_CARE = "Age and sex", "Age, sex and amount of care"
MAX_SITES = 50
_SLIGHT = 0.005  # A difference in AUC that rounds to nothing.
_EVERYONE = "Assess everyone"
_ACCURACY = {"Sensitivity": "sensitivity:percent", "Specificity": "specificity:percent", "PPV": "ppv:percent"}
_PERFORMANCE = {"AUC": "auc:3", "Calibration slope": "slope:2", "Calibration intercept": "intercept:2"}
_SIZE = {"Rows": "rows:count", "Cases": "cases:count"}


@dataclass(frozen=True)
class Rival:
    """Another way of scoring the same rows. A row that it cannot score is not a number."""

    title: str
    scores: Floats | None
    problem: str = ""
    variables: float = np.nan


def rival(fitter: Fitter, title: str, model: Any, features: Features, splits: Sequence[Split]) -> Rival:
    try:
        found = fitter.cross_fit(title, model, features, splits)
    except NotEstimableError as problem:
        return Rival(title, None, str(problem))
    return Rival(title, found.chances, variables=variables_in(found))


def variables_in(found: CrossFitted) -> float:
    return float(np.median([np.count_nonzero(fold["coef_"]) if "coef_" in fold else np.nan for fold in found.folds]))


def baselines(fitter: Fitter, rows: pd.DataFrame, splits: Sequence[Split]) -> list[Rival]:
    terms = {AGE_AND_SEX: age_and_sex(rows), WITH_CARE: age_and_sex(rows).join(amount_of_care(rows))}
    return [rival(fitter, title, Logistic(), Features.of(columns), splits) for title, columns in terms.items()]


@dataclass(frozen=True)
class Evaluation:
    """`rivals` begins with the baselines."""

    labelled: Labelled
    rows: pd.DataFrame
    title: str
    fitted: CrossFitted
    rivals: Sequence[Rival]
    prevalence: float | None
    own_threshold: str = "Youden's threshold"  # The kind that the training folds chose.

    @cached_property
    def comparison(self) -> dict[str, dict[str, Any]]:
        """Each model's AUC, and by how much the main one beats it."""
        own = Rival(self.title, self.fitted.chances, variables=variables_in(self.fitted))
        lines = {}
        for model in (own, *self.rivals):
            line: dict[str, Any] = {"model": model.title, "variables": model.variables}
            if model.scores is None:
                line |= {"auc": np.nan, "auc_problem": model.problem}
            else:
                scored = ~np.isnan(model.scores)
                labelled, scores = self.labelled[scored], model.scores[scored]
                line |= {"rows": len(labelled)} | attempt("auc", auc, labelled, scores)
                if model is not own:
                    line |= attempt("difference", auc_difference, labelled, self.fitted.chances[scored], scores)
            lines[model.title] = line
        return lines

    def results(self, elsewhere: Table | None) -> dict[str, Any]:
        own, baseline = self.comparison[self.title], self.comparison[AGE_AND_SEX]
        return {
            "auc": own["auc"],
            "auc_interval": [own["auc_low"], own["auc_high"]],
            "baseline_auc": baseline["auc"],
            "baseline_with_care_auc": self.comparison[WITH_CARE]["auc"],
            "models": list(self.comparison.values()),
            "calibration": performance(self.labelled, self.fitted.chances),
            "validation": [] if elsewhere is None else elsewhere.frame.to_dict("records"),
        }

    def in_words(self, told_apart: str) -> str:
        baseline = cell({"auc": self.comparison[AGE_AND_SEX]["auc"]}, "auc", "2")
        if self.comparison[self.title]["auc_low"] <= 0.5:
            return (
                f"{told_apart} with an AUC of "
                f"{cell(self.comparison[self.title], 'auc', '2')}, which is not clearly better than chance."
            )
        return (
            f"{told_apart} with an AUC of {cell(self.comparison[self.title], 'auc', '2')}, which is "
            f"{self.against(AGE_AND_SEX)} age and sex alone ({baseline})."
        )

    def headlines(self, own: str) -> list[Headline]:
        meanings = {self.title: own, AGE_AND_SEX: "AUC of age and sex"}
        return [one for name, words in meanings.items() for one in headline(self.comparison[name], "auc", "2", words)]

    @property
    def unit(self) -> str:
        return "assessments" if self.rows.person_id.duplicated().any() else "people"

    def against(self, title: str) -> str:
        """Whether the main model beats a rival, in words that the interval bears out."""
        line = self.comparison[title]
        if pd.isna(line.get("difference")):
            return "not tested against"
        # Models that are both at chance differ only by the luck of the folds, which the paired test cannot see.
        if max(line["auc_low"], self.comparison[self.title]["auc_low"]) <= 0.5 or abs(line["difference"]) < _SLIGHT:
            return "not clearly different from"
        if line["difference_low"] > 0:
            return "better than"
        return "worse than" if line["difference_high"] < 0 else "not clearly different from"

    def discrimination(self, note: str) -> list[Table | Figure]:
        shown = {"Model": "model", "Variables": "variables:count", "Rows": "rows:count", "AUC": "auc:3"}
        shown |= {"First row less this": "difference:+3", "p": "difference_p:p"}
        drawn = {self.title: self.fitted.chances} | {r.title: r.scores for r in self.rivals[:2] if r.scores is not None}
        curves = {f"{t} ({area(self.labelled, s):.2f})": roc(self.labelled, s) for t, s in drawn.items()}
        return [
            Table(
                "models", "Discrimination, beside the baselines", pd.DataFrame(self.comparison.values()), shown, note
            ),
            Figure("roc", "ROC curves, with their areas", partial(figures.roc_curves, curves=curves)),
        ]

    def in_use(self, thresholds: Sequence[float]) -> Section:
        labelled, chances = self.labelled, self.fitted.chances
        rules = {f"{threshold:g}": chances >= threshold for threshold in sorted(set(thresholds))}
        chosen = [fold["threshold_"] for fold in self.fitted.folds]
        how = ", chosen in the training folds (about " if np.ptp(chosen) else " ("
        rules[f"{capital(self.own_threshold)}{how}{np.median(chosen):.2f})"] = self.fitted.flagged
        lines = [
            {"threshold": t} | prediction.accuracy(labelled, flagged, self.prevalence) for t, flagged in rules.items()
        ]
        curve, found = prediction.calibration_curve(labelled, chances), performance(labelled, chances)
        models = {self.title: chances} | {r.title: r.scores for r in self.rivals[:2] if r.scores is not None}
        benefits = self._benefits({title: (labelled, scores) for title, scores in models.items()})
        benefits[_EVERYONE] = prediction.net_benefit(labelled, np.ones(len(labelled)), benefits.index)
        prevalence = styled(self.prevalence or labelled.prevalence, "percent")
        return Section(
            "Calibration and thresholds",
            [
                f"Calibration slope, where 1 is ideal: {cell(found, 'slope', '2')}. Intercept, where 0 is ideal: "
                f"{cell(found, 'intercept', '2')}. Brier score: {cell(found, 'brier', '3')}.",
                Figure(
                    "calibration",
                    "Calibration",
                    lambda figure: figures.calibration(figure.subplots(), {self.title: curve}),
                    "Groups of equal size, with 95% intervals.",
                ),
                Figure(
                    "decision_curve",
                    "Decision curves",
                    lambda figure: figures.decision_curves(figure.subplots(), benefits, _EVERYONE),
                    "Cases found for each person, less the needless assessments weighed at the threshold's odds.",
                ),
                Table(
                    "thresholds",
                    "Accuracy at each threshold",
                    pd.DataFrame(lines),
                    {"Flag from": "threshold", "Flagged": "flagged:percent", **_ACCURACY, "NPV": "npv:percent"},
                    f"Predictive values are for a prevalence of {prevalence}.",
                ),
                Table(
                    "calibration",
                    "The points of the calibration curve",
                    curve,
                    {"Rows": "rows:count", "Predicted": "predicted:percent", "Observed": "observed:percent"},
                    folded=True,
                ),
                Table(
                    "net_benefit",
                    "The points of the decision curves",
                    benefits.reset_index(),
                    {"Threshold": "threshold:2"} | {title: f"{title}:4" for title in benefits},
                    folded=True,
                ),
            ],
        )

    def by_subgroup(self, threshold: float | None) -> Section:
        """Accuracy is at the threshold, or without one at that which the training folds chose."""
        chances = self.fitted.chances
        flagged = self.fitted.flagged if threshold is None else chances >= threshold
        lines, drawn = [], {}
        for factor, levels in subgroups(self.rows):
            large = {}
            for level, members in levels.items():
                some = self.labelled[members]
                lines.append({"factor": factor, "level": level} | performance(some, chances[members]))
                if is_large(some):
                    lines[-1] |= prediction.accuracy(some, flagged[members])
                    large[level] = (some, chances[members])
            if large:
                curves = {level: prediction.calibration_curve(*pair, bins=5) for level, pair in large.items()}
                drawn[factor] = (curves, self._benefits(large))
        frame, at = pd.DataFrame(lines), self.own_threshold if threshold is None else f"a threshold of {threshold:g}"
        parts: list[Table | Figure] = [
            Table(
                "subgroups",
                "Discrimination and calibration by subgroup",
                frame,
                {"": "level", **_SIZE, **_PERFORMANCE, "Brier score": "brier:3"},
                f"A subgroup needs {MIN_IN_A_SUBGROUP} cases and {MIN_IN_A_SUBGROUP} others.",
                group="factor",
            ),
            Table(
                "subgroup_thresholds",
                f"Accuracy by subgroup, at {at}",
                frame.filter(regex="^(factor|level|flagged|sens|spec|ppv|npv)"),
                {"": "level", "Flagged": "flagged:percent", **_ACCURACY},
                "Predictive values are for each subgroup's own prevalence.",
                group="factor",
            ),
        ]
        if drawn:
            title, draw = "Calibration and decision curves by subgroup", partial(figures.by_subgroup, groups=drawn)
            parts.append(Figure("subgroups", title, draw, inches=(max(6.1, 3.1 * len(drawn)), 5.6)))
        return Section("Subgroups", parts)

    def _benefits(self, series: Mapping[str, tuple[Labelled, Floats]]) -> pd.DataFrame:
        highest = np.clip(np.quantile(self.fitted.chances, 0.995), 0.1, 0.9)
        thresholds = pd.Index(np.arange(1, round(100 * highest) + 1) / 100, name="threshold")
        return pd.DataFrame(
            {name: prediction.net_benefit(*pair, thresholds) for name, pair in series.items()}, thresholds
        )


def agreement_table(lines: Sequence[Mapping[str, Any]], items: str, group: str = "") -> Table:
    shown = {"First": "first", "Second": "second", items: "items:count", "Agreed": "agreed:count", "Kappa": "kappa:2"}
    return Table(
        "agreement", "Agreement between reviewers, before adjudication", pd.DataFrame(lines), shown, group=group
    )


class Studied(Protocol):
    def error(self, problem: str) -> GerasError: ...


def held_out_settings(
    study: AnyStudy, cohort: Studied, rows: pd.DataFrame, labelled: Labelled
) -> dict[str, list[Split]]:
    """The later period and the sites that the study asks to test on, each with the splits that predict it."""
    settings = {}
    if study.validate_from:
        is_later = (rows.index_date >= pd.Timestamp(study.validate_from)).to_numpy()
        if is_later.all() or not is_later.any():
            raise cohort.error(
                f'"validate_from" leaves {is_later.sum():,} index dates on or after it, and {(~is_later).sum():,} '
                "before. It needs some of both."
            )
        folds = fold_numbers(labelled, study.folds, study.seed)
        settings[f"From {study.validate_from}"] = forward_in_time(is_later, rows.person_id.to_numpy(), folds)
    if study.validate_by_site:
        if not 2 <= (count := rows.site.nunique()) <= MAX_SITES:
            raise cohort.error(
                f'"validate_by_site" needs from 2 to {MAX_SITES} values of site, and there are {count:,}.'
            )
        sites = rows.site.fillna("unknown").to_numpy(str)
        settings |= {f"Site {sites[test][0]}": [(train, test)] for train, test in leaving_out(sites)}
    return settings


def elsewhere(
    fitter: Fitter,
    predict: Callable[[str, Sequence[Split]], Floats],
    rows: pd.DataFrame,
    settings: Mapping[str, list[Split]],
) -> Table:
    """The whole procedure again, for each setting that it has not seen."""
    lines = []
    for name, splits in settings.items():
        tested = np.any([test for _, test in splits], axis=0)
        of_classes = (rows.person_id[tested & (fitter.labelled.is_case == side)].nunique() for side in (True, False))
        line: dict[str, Any] = {"tested_on": name, "fewest_people": min(of_classes)}
        try:
            line |= performance(fitter.labelled[tested], predict(name, splits)[tested])
        except NotEstimableError as problem:
            line |= {"auc": np.nan, "auc_problem": str(problem)}
        baseline = baselines(fitter, rows, splits)[0]
        if baseline.scores is not None and pd.notna(line["auc"]):
            line |= attempt("baseline_auc", auc, fitter.labelled[tested], baseline.scores[tested])
        lines.append(line)
    shown = {"Tested on": "tested_on", **_SIZE, **_PERFORMANCE, "AUC of age and sex": "baseline_auc:3"}
    note = "Every choice that learns from labels was made anew without the rows tested on, and without those people."
    return Table("validation", "Performance in a period or site that was held out", pd.DataFrame(lines), shown, note)
