"""How the number of frailty topics goes with the outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.features.people import age_and_sex, amount_of_care, own_terms
from geras.models.cross_fitting import Fitter
from geras.models.folds import Split, fold_numbers, leaving_out
from geras.models.linear import Logistic
from geras.report.findings import Table, in_a_list
from geras.stats.discrimination import youden
from geras.stats.estimates import INTERCEPT, Estimate, Fit, NotEstimableError, attempt
from geras.stats.labelled import Labelled
from geras.stats.regression import logistic
from geras.studies.note_frailty.settings import NoteFrailty
from geras.studies.shared import evaluation
from geras.studies.shared.evaluation import Evaluation
from geras.studies.shared.validity import weights_of
from geras.studies.study import Run

TOPICS, WITH_TOPICS, WITHOUT_TOPICS = "frailty topics", "With frailty topics", "Without frailty topics"
RANGES = {"0": 0, "1 to 3": 1, "4 to 10": 4, "11 to 24": 11, "25 or more": 25}
TERMS = {"Term": "term", "Coefficient": "coefficient:3", "Odds ratio": "odds_ratio:2", "p": "coefficient_p:p"}
ANALYSES = {"": "analysis", "Odds ratio": "odds_ratio:2", "p": "odds_ratio_p:p"}
_POOLED_FROM, _CONTROLS_IN_A_POOL = 25, 10


@dataclass(frozen=True)
class Association:
    study: NoteFrailty
    cohort: Cohort
    rows: pd.DataFrame
    outcome: pd.DataFrame
    run: Run
    counts: "pd.Series[int]"
    other_counts: "pd.Series[int]"  # With negated evidence if `counts` is without it, and the reverse.
    held_out: Mapping[str, list[Split]]

    @cached_property
    def known(self) -> pd.Index:
        """Those who were followed until their outcome was known."""
        return self.rows.index[~self.outcome.left]

    @cached_property
    def _as_in_the_paper(self) -> pd.DataFrame:
        return age_and_sex(self.rows).assign(Charlson=self.rows.charlson)

    @cached_property
    def adjusters(self) -> pd.DataFrame:
        notes = amount_of_care(self.rows[[] if self.study.is_published else ["notes"]])
        return pd.concat([self._as_in_the_paper, notes, own_terms(self.rows)], axis=1)

    @property
    def adjusted_for(self) -> str:
        more = ["the number of notes"] * (not self.study.is_published) + ["your covariates"] * (
            self.study.covariates is not None
        )
        return in_a_list(["age", "sex", "the Charlson index", *more])

    @cached_property
    def labelled(self) -> Labelled:
        try:
            weights = weights_of(self.outcome, self.adjusters.assign(**{TOPICS: self.counts}))
        except NotEstimableError:
            raise self.cohort.error(
                f"Too few were followed to the end: {self.outcome.left.sum():,} left first.",
                'Give a shorter "horizon_days".',
            ) from None
        return Labelled.of(self.outcome.happened[self.known], weights=weights[self.known])

    @cached_property
    def _splits(self) -> list[Split]:
        return leaving_out(fold_numbers(self.labelled, self.study.folds, self.study.seed))

    def _fit(self, frailty: Any, adjusters: pd.DataFrame, weighted: bool = True, some: Any = slice(None)) -> Fit:
        terms = adjusters.assign(**{TOPICS: frailty}).loc[self.known].astype(float)[some]
        return logistic(self.labelled.is_case[some], terms, self.labelled.weights[some] if weighted else None)

    def _ratio(self, *how: Any) -> Estimate:
        return self._fit(*how).ratio(TOPICS)

    @cached_property
    def odds_ratios(self) -> dict[str, Any]:
        """For each topic, and for reaching the cut-off."""
        for_each = attempt("odds_ratio", self._ratio, self.counts, self.adjusters)
        return for_each | attempt("frail_odds_ratio", self._ratio, self.counts >= self.study.cut_off, self.adjusters)

    def regression(self, frailty: "pd.Series[Any]", called: str) -> pd.DataFrame:
        """Every term of the adjusted model."""
        try:
            fit = self._fit(frailty, self.adjusters)
            if TOPICS not in fit.coefficients:
                raise NotEstimableError("the same for everyone")
        except NotEstimableError as problem:
            return pd.DataFrame([{"term": called, "coefficient": np.nan, "coefficient_problem": str(problem)}])
        return pd.DataFrame(
            {"term": called if term == TOPICS else term}
            | attempt("coefficient", fit.coefficient, term)
            | ({} if term == INTERCEPT else fit.ratio(term).named("odds_ratio"))
            for term in fit.coefficients.index
        )

    def shares(self, starts: Sequence[int]) -> pd.DataFrame:
        """Cases and controls whose count is from each start to the next. Shares are weighted, and counts are not."""
        place, labelled = np.searchsorted(starts, self.counts[self.known], side="right") - 1, self.labelled
        table = pd.DataFrame({"topics": starts})
        for name, group in (("cases", labelled.is_case), ("controls", ~labelled.is_case)):
            table[name] = np.bincount(place[group], minlength=len(starts))
            table[f"{name}_share"] = np.bincount(place, labelled.weights * group, len(starts)) / (
                labelled.weights @ group
            )
        return table.assign(ratio=table.cases_share / table.controls_share.where(table.controls > 0))

    @cached_property
    def by_count(self) -> pd.DataFrame:
        """The paper pools from 25. A ratio of a few people says little, so by default the pool has ten controls."""
        of_controls = np.sort(self.counts[self.known][~self.labelled.is_case])
        highest = self.counts.max() if self.study.is_published else max(1, of_controls[-_CONTROLS_IN_A_POOL])
        table = self.shares(range(min(_POOLED_FROM, highest) + 1))
        is_pool = (table.topics == table.topics.max()) & (table.topics < self.counts.max())
        return table.assign(label=table.topics.astype(str) + is_pool.map({True: "+", False: ""}))

    @property
    def correlation(self) -> float:
        table = self.by_count.dropna(subset="ratio")
        return float(table.topics.corr(table.ratio)) if len(table) > 2 and table.ratio.nunique() > 1 else np.nan

    def crossing(self, rows: Any = slice(None)) -> int | None:
        """The count from which cases most outweigh controls, which is where the ratio of their shares passes 1."""
        threshold = youden(self.labelled[rows], self.counts[self.known].to_numpy()[rows])
        return int(np.ceil(threshold)) if np.isfinite(threshold) else None

    def other_analyses(self) -> list[dict[str, Any]]:
        counts, nothing = self.counts, self.rows[[]]
        in_folds = pd.Series(False, self.known)
        for train, test in self._splits:
            in_folds[test] = counts[self.known][test] >= (self.crossing(train) or np.inf)
        for_each: dict[str, tuple[Any, ...]] = {
            "Main analysis": (counts, self.adjusters),
            "Unadjusted": (counts, nothing),
            f"{'Ignoring' if self.study.count_negated else 'Counting'} negated evidence, and other people's": (
                self.other_counts,
                self.adjusters,
            ),
        }
        if not self.study.is_published:
            for_each["Without weights for those who left"] = (counts, self.adjusters, False)
            for_each["Adjusted as in the paper, without the number of notes"] = (counts, self._as_in_the_paper)
        crossing = self.crossing()
        frail = {f"{self.study.cut_off} or more, as set beforehand": (counts >= self.study.cut_off, self.adjusters)}
        if crossing:
            frail[f"{crossing} or more, the crossing: chosen on these same data, so optimistic"] = (
                counts >= crossing,
                self.adjusters,
            )
        frail["The crossing, chosen anew in each set of training folds"] = (in_folds, self.adjusters)
        return [
            {"exposure": exposure, "analysis": analysis} | attempt("odds_ratio", self._ratio, *how)
            for exposure, analyses in (("For each frailty topic", for_each), ("Frail against not frail", frail))
            for analysis, how in analyses.items()
        ]

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.labelled, self.run.steps, self.run.threads)

    @cached_property
    def _features(self) -> Features:
        return Features.of(self.adjusters.assign(**{TOPICS: self.counts}).loc[self.known])

    def evaluation(self) -> Evaluation | None:
        rows, fitter, splits = self.rows.loc[self.known], self._fitter, self._splits
        try:
            fitted = fitter.cross_fit(WITH_TOPICS, Logistic(), self._features, splits)
        except NotEstimableError:
            return None
        without = evaluation.rival(
            fitter, WITHOUT_TOPICS, Logistic(), self._features.only(list(self.adjusters)), splits
        )
        rivals = [*evaluation.baselines(fitter, rows, splits), without]
        return Evaluation(self.labelled, rows, WITH_TOPICS, fitted, rivals, self.study.prevalence)

    def elsewhere(self) -> Table:
        """Each held-out period or site: how well the model predicts it, and its own odds ratio."""
        table = evaluation.elsewhere(
            self._fitter, self._fitter.predictor(Logistic(), self._features), self.rows.loc[self.known], self.held_out
        )
        ratios = pd.DataFrame(
            attempt(
                "odds_ratio",
                self._ratio,
                self.counts,
                self.adjusters,
                True,
                np.any([test for _, test in splits], axis=0),
            )
            for splits in self.held_out.values()
        )
        shown = {**table.shown, "Odds ratio for each topic": "odds_ratio:2"}
        note = (
            "The model was trained without the rows tested on, and the odds ratio is of those rows alone. The topics "
            "are the same throughout."
        )
        return Table(table.name, table.title, table.frame.join(ratios), shown, note)
