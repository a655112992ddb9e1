"""Every approach with every learner: the paper's tables of AUC, sensitivity and specificity, in either protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from geras.models.contest import Contest, Rows, Verdict, winner
from geras.models.folds import Split
from geras.models.learners import LEARNERS
from geras.report import figures
from geras.report.findings import Figure, Row, Table, cell
from geras.stats import prediction
from geras.stats.discrimination import area, auc, auc_difference
from geras.stats.estimates import Floats, attempt
from geras.stats.settings_spread import differs, means_differ, spread
from geras.studies.detection.settings import APPROACHES, AUGMENTED, STRUCTURED
from geras.studies.shared.evaluation import Rival

BEST_SETTINGS = 10
_MEASURES = {"auc": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity"}


@dataclass(frozen=True)
class Comparison:
    contest: Contest
    splits: Sequence[Split]
    inner: Sequence[Sequence[Split]]  # For each split.
    judged: Rows

    @cached_property
    def verdicts(self) -> list[list[Verdict]]:
        return [self.contest.verdicts(train, inner) for (train, _), inner in zip(self.splits, self.inner, strict=True)]

    @cached_property
    def winners(self) -> list[Verdict]:
        return list(map(winner, self.verdicts))

    def out_of_fold(self, chosen: Sequence[Verdict]) -> tuple[Floats, Rows]:
        """Each row's probability, and whether it is flagged, by the verdict of the split that held it out."""
        chances, flagged = np.full(len(self.judged), np.nan), np.zeros(len(self.judged), bool)
        for (_, test), verdict in zip(self.splits, chosen, strict=True):
            chances[test], flagged[test] = verdict.chances[test], verdict.chances[test] >= verdict.reading.threshold
        return chances, flagged

    def _best(self, approaches: Sequence[str], learner: str | None = None) -> tuple[Floats, Rows]:
        chosen = [
            winner([v for v in some if v.approach in approaches and learner in (None, v.learner)])
            for some in self.verdicts
        ]
        chances, flagged = self.out_of_fold(chosen)
        return chances[self.judged], flagged[self.judged]

    def rivals(self) -> list[Rival]:
        """Each approach, with its learner chosen in the training folds."""
        contest = self.contest
        return [
            Rival(
                APPROACHES[a],
                self._best([a])[0],
                variables=float(np.median([contest.feature_count(a, train) for train, _ in self.splits])),
            )
            for a in contest.approaches
        ]

    @cached_property
    def frame(self) -> pd.DataFrame:
        contest = self.contest
        measured = self._by_ten_settings if contest.published else self._by_people
        return pd.DataFrame(
            {"learner": LEARNERS[learner].title, "approach": APPROACHES[approach]}
            | measured(approach, learner)
            | {"folds_chosen": sum((v.approach, v.learner) == (approach, learner) for v in self.winners)}
            for learner in contest.learners
            for approach in contest.approaches
        )

    def _by_people(self, approach: str, learner: str) -> dict[str, Any]:
        labelled, (chances, flagged) = self.contest.labelled[self.judged], self._best([approach], learner)
        line = attempt("auc", auc, labelled, chances) | prediction.accuracy(labelled, flagged)
        if approach != STRUCTURED and STRUCTURED in self.contest.approaches:
            line |= attempt("gain", auc_difference, labelled, chances, self._best([STRUCTURED], learner)[0])
        return line | {"brier": prediction.brier(labelled, chances).value}

    def _by_ten_settings(self, approach: str, learner: str) -> dict[str, Any]:
        own, line = self._ten_settings(approach, learner), dict[str, Any]()
        for measure in _MEASURES:
            line |= spread(own[measure], self.contest.seed).named(measure)
            if approach != STRUCTURED and STRUCTURED in self.contest.approaches:
                line[f"{measure}_p"] = differs(own[measure], self._ten_settings(STRUCTURED, learner)[measure])
        return line

    def _ten_settings(self, approach: str, learner: str) -> pd.DataFrame:
        labelled, rows = self.contest.labelled[self.judged], self.judged
        return pd.DataFrame(
            {"auc": area(labelled, v.chances[rows])}
            | prediction.accuracy(labelled, v.chances[rows] >= v.reading.threshold)
            for v in self.contest.ranked(approach, learner, self.splits[0][0], self.inner[0], BEST_SETTINGS)
        )

    def tables(self) -> list[Table]:
        if self.contest.published:
            note = (
                "Means over the ten settings that did best in validation. The intervals and the stars (Mann-Whitney "
                "against "
                "structured only: * p < 0.05, ** p < 0.01) describe those settings, and say nothing about new patients."
            )
        else:
            note = (
                "Out of fold, with settings and thresholds chosen in the training folds. The best cell is optimistic."
            )
        tables = []
        for measure, title in _MEASURES.items():
            columns = [name for name in self.frame if name.startswith(measure)]
            wide = self.frame.pivot(index="learner", columns="approach", values=columns).loc[
                self.frame.learner.unique()
            ]
            keys = {APPROACHES[approach]: approach for approach in self.contest.approaches}
            wide = pd.DataFrame(
                {name.replace(measure, key): wide[name, words] for words, key in keys.items() for name in columns}
            )
            shown: dict[str, Any] = {"Learner": "learner"} | {
                words: partial(_stacked, key) for words, key in keys.items()
            }
            tables.append(Table(measure, f"{title} of each learner in each approach", wide.reset_index(), shown, note))
        if "gain" in self.frame:
            shown = {"": "approach", "AUC": "auc:3", "Gain over structured only": "gain:+3", "p": "gain_p:p"}
            shown |= {"Brier score": "brier:3", "Folds that chose it": "folds_chosen:count"}
            tables.append(
                Table(
                    "gains",
                    "Paired gains and Brier scores",
                    self.frame,
                    shown,
                    "DeLong's paired test.",
                    "learner",
                    True,
                )
            )
        return tables + ([self._against_the_best()] if self.contest.published and len(self.frame) > 1 else [])

    def _against_the_best(self) -> Table:
        contest = self.contest
        aucs = [self._ten_settings(a, learner).auc for learner in contest.learners for a in contest.approaches]
        best = int(self.frame.auc.argmax())
        frame = self.frame[["learner", "approach", "auc"]].assign(
            p=[np.nan if place == best else means_differ(own, aucs[best]) for place, own in enumerate(aucs)]
        )
        return Table(
            "against_best",
            "Each learner and approach against the first",
            frame.sort_values("auc", ascending=False, kind="stable"),
            {"Learner": "learner", "Approach": "approach", "AUC": "auc:3", "p": "p:p"},
            "Student's t test over the ten best settings of each, which says nothing about new patients.",
            folded=True,
        )

    def calibration_of_learners(self) -> Figure:
        """The paper's figure, of augmented prediction if that was run."""
        contest, (train, _) = self.contest, self.splits[0]
        approach = AUGMENTED if AUGMENTED in contest.approaches else self.winners[0].approach
        trained = {v.learner: v.chances[train] for v in self.verdicts[0] if v.approach == approach}
        held_out = {learner: self._best([approach], learner)[0] for learner in contest.learners}
        panels = {
            title: {
                f"{LEARNERS[learner].title} "
                f"({prediction.brier(labelled, chances).value:.3f})": prediction.calibration_curve(labelled, chances, 6)
                for learner, chances in by_learner.items()
            }
            for title, labelled, by_learner in (
                ("Rows trained on", contest.labelled[train], trained),
                ("Rows held out", contest.labelled[self.judged], held_out),
            )
        }
        title = f"Calibration and Brier score of each learner: {APPROACHES[approach].lower()}"
        return Figure(
            "learner_calibration", title, partial(figures.calibration_panels, panels=panels), inches=(9.2, 4.0)
        )


def _stacked(column: str, row: Row) -> str:
    p = row.get(f"{column}_p", np.nan)
    return cell(row, column, "3").replace(" (", "*" * (int(p < 0.05) + int(p < 0.01)) + "\n(")
