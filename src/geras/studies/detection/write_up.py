"""A detection study in words, tables and figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.cohorts.tables import UNTOLD
from geras.errors import counted
from geras.instruments.measured import find_measured
from geras.models.learners import LEARNERS
from geras.records.systems import DIAGNOSES
from geras.records.windows import ALLOWED_GAP_DAYS
from geras.report import person_pages
from geras.report.findings import Findings, Section, Table, cell, headline, in_a_list
from geras.report.person_pages import Explained
from geras.stats import prediction
from geras.stats.estimates import Floats
from geras.store.study_folder import PEOPLE
from geras.studies.detection import predictors as kinds
from geras.studies.detection.approaches import Approaches
from geras.studies.detection.comparison import Comparison
from geras.studies.detection.detector import Detector
from geras.studies.detection.diseases import chronic_diseases
from geras.studies.detection.exportable import exportable
from geras.studies.detection.predictors import in_words
from geras.studies.detection.settings import ALL, APPROACHES, FULLER, STRUCTURED, Detection
from geras.studies.detection.terms import Ranking
from geras.studies.shared.cohort_section import PEOPLE_TO_SHOW_A_WORD, characteristics, cohort_section, flow_rows
from geras.studies.shared.evaluation import AGE_AND_SEX, WITH_CARE, Evaluation
from geras.studies.shared.frozen import Baseline, save_frozen

CHOSEN = "The chosen model"
_COMMON_DIAGNOSES = 10


def first_finding(evaluation: Evaluation) -> str:
    return evaluation.in_words("A model of the records told cases from the rest")


@dataclass(frozen=True)
class Detected:
    study: Detection
    cohort: Cohort
    rows: pd.DataFrame
    is_measured: bool
    approaches: Approaches
    comparison: Comparison
    evaluation: Evaluation
    chances: Floats
    ranking: Ranking | None
    set_apart: int  # The rows whose labels the experts may have learned from.
    detector: Detector
    baseline: Baseline
    elsewhere: Table | None
    explained: Sequence[Explained]

    @property
    def title(self) -> str:
        return self.study.title or "Detection from health records"

    def findings(self) -> Findings:
        study, evaluation, detector, rows = self.study, self.evaluation, self.detector, self.rows
        found = prediction.accuracy(evaluation.labelled, evaluation.fitted.flagged, study.prevalence)
        finding = [
            first_finding(evaluation),
            f"At its threshold it flagged {found['flagged']:.0%} of {evaluation.unit}, with a sensitivity of "
            f"{found['sensitivity']:.0%} and a specificity of {found['specificity']:.0%}.",
            f"It was {evaluation.against(WITH_CARE)} age, sex and the amount of care.",
        ]
        if APPROACHES[STRUCTURED] in evaluation.comparison:
            structured = cell({"auc": evaluation.comparison[APPROACHES[STRUCTURED]]["auc"]}, "auc", "2")
            finding.append(
                f"It was {evaluation.against(APPROACHES[STRUCTURED])} the paper's structured data alone ({structured})."
            )
        finding.append(f"The model that was saved is: {self._chosen(detector.learner, detector.approach)}.")
        accuracy = [one for name in ("sensitivity", "specificity") for one in headline(found, name, "percent", name)]
        scores = rows[["person_id"]].assign(
            score=self.chances.round(10), index_date=rows.index_date, label=rows.label.astype(int)
        )
        return Findings(
            title=self.title,
            exportable=exportable(self),
            finding=finding,
            headlines=[*evaluation.headlines("AUC of the whole procedure"), *accuracy],
            cautions=self._cautions(),
            sections=self._sections(),
            methods=self.methods(),
            results=evaluation.results(self.elsewhere)
            | {
                "people": rows.person_id.nunique(),
                "rows": len(rows),
                "cases": int(rows.label.sum()),
                "rows_judged": len(evaluation.rows),
                "approach": detector.approach,
                "learner": detector.learner,
                "threshold": detector.reading.threshold,
                "at_threshold": found,
                "terms": list(detector.coding.terms),
                "features": self._feature_counts(),
                "learners": self.comparison.frame.to_dict("records"),
                "cohort": flow_rows(self.cohort),
            },
            scores=scores.assign(judged=self.comparison.judged.astype(int)).dropna(subset="score"),
            excluded=self.cohort.excluded(),
            save=self._save,
        )

    def _save(self, folder: Path) -> None:
        self.detector.save(folder)
        save_frozen(folder, self.detector.profile, self.baseline)
        person_pages.write_pages(self.title, self.explained, int(np.isfinite(self.chances).sum()), folder)

    @staticmethod
    def _chosen(learner: str, approach: str) -> str:
        return f"{LEARNERS[learner].title}, {APPROACHES[approach].lower()}"

    def _feature_counts(self) -> dict[str, int]:
        predictors, named = (
            self.approaches.predictors,
            (kinds.DIAGNOSIS, kinds.DRUG, kinds.LEVEL, kinds.FINDING, kinds.TERM),
        )
        counts = {kind: len(predictors.names([kind], self.study.min_holders)) for kind in named}
        return counts | {kinds.WORDS: len(predictors.ngrams.keys) if predictors.ngrams else 0}

    def _cautions(self) -> list[str]:
        study, records, found = self.study, self.cohort.records, []
        if study.is_published:
            found.append(
                "This follows the published protocol: every figure rests on one test set, with "
                f"{self.evaluation.labelled.is_case.sum():,} cases. A term counts even where it is negated, and BMI "
                "may be the test day's. Only those tested on have a score."
            )
        if self.set_apart:
            found.append(
                f"The experts may have seen a ranking made on {self.set_apart:,} of the rows, so every figure is from "
                'the others. If they chose without it, set "terms_chosen_blind".'
            )
        if self.ranking and (unmet := self.ranking.unmet):
            found.append(
                f"No note in a window affirms {len(unmet):,} of the experts' terms: those at 0% in tables/terms.csv."
            )
        first, second, *_ = *self.cohort.flow, self.cohort.flow[0]
        if second.words == UNTOLD and first.rows - second.rows > 0.1 * first.rows:
            found.append(
                f"{first.rows - second.rows:,} of {first.rows:,} assessments lacked a test that could have changed the "
                "label, and were left out. "
                "One abnormal test can be enough for a case, so cases may be commoner here than among everyone tested."
            )
        if lacking := [APPROACHES[a].lower() for a in study.approaches if a not in self.comparison.contest.approaches]:
            why = "The data give them no features of their own" if "notes" in self.rows else "There are no notes"
            found.append(f"Some approaches were not run: {'; '.join(lacking)}. {why}.")
        assert records.reach
        opens = self.rows.index_date - pd.Timedelta(days=study.window_days - ALLOWED_GAP_DAYS)
        if short := int((opens < pd.Timestamp(records.reach[0])).sum()):
            found.append(f"The data begin on {records.reach[0]}, inside the window of {counted(short, 'row')}.")
        return found

    def _sections(self) -> list[Section]:
        study, evaluation = self.study, self.evaluation
        note = (
            "Each approach has its learner, and the first row its approach too, chosen without the rows tested on. "
            "Intervals and tests are DeLong's."
        )
        table, roc = evaluation.discrimination(note)
        times = Counter(self._chosen(v.learner, v.approach) for v in self.comparison.winners).most_common()
        choices = "The training rows chose: " + "; ".join(f"{words} ({counted(n, 'time')})" for words, n in times) + "."
        in_use = evaluation.in_use(study.thresholds)
        sections = [
            self._cohort(),
            Section("Discrimination", [choices, table, roc, *filter(None, [self.elsewhere])]),
            Section("Approaches and learners", [*self.comparison.tables(), self.comparison.calibration_of_learners()]),
            *([self.ranking.section] if self.ranking else []),
            in_use,
            evaluation.by_subgroup(None),
        ]
        return sections + [self._people()] * bool(self.explained)

    def _cohort(self) -> Section:
        study, groups = self.study, {"Cases": self.rows.label, "Controls": ~self.rows.label}
        section = cohort_section(self.cohort, self.rows, groups, self.described(), study.is_published)
        if not (study.is_published and self.cohort.records.codes.keys() & set(DIAGNOSES)):
            return section
        held = chronic_diseases(self.cohort, self.rows.index, study.window_days)
        table = characteristics("diseases", "Chronic diseases", held, groups, tested=True)
        return Section(section.title, [*section.parts, replace(table, frame=table.frame.drop(columns=table.group))])

    def described(self) -> pd.DataFrame:
        predictors = self.approaches.predictors
        structured = predictors.matrix(names := predictors.names([kinds.DIAGNOSIS, kinds.DRUG, kinds.LEVEL]))
        held = pd.DataFrame(structured != 0, self.rows.index, names)
        common = (
            held[predictors.names([kinds.DIAGNOSIS])]
            .sum()
            .sort_values(ascending=False, kind="stable")
            .index[:_COMMON_DIAGNOSES]
        )
        described = {"structured variables present": held.sum(axis=1), "BMI on the day": self.rows.measured_bmi}
        return pd.DataFrame(described).dropna(axis=1, how="all").join(held[common].rename(columns=in_words))

    def _people(self) -> Section:
        moved = pd.DataFrame(
            [
                (bar.label, abs(bar.log_odds), person.person_id)
                for person in self.explained
                for bar in person.bars[:10]
                if bar.detail != "no" or not bar.label.startswith('"')
            ],
            columns=["feature", "size", "person"],
        )
        is_rare = moved.groupby("feature").person.transform("nunique") < PEOPLE_TO_SHOW_A_WORD
        moved = moved[~(is_rare & moved.feature.str.startswith('"'))]
        totals = moved[moved.feature != "Everything else"].groupby("feature")["size"].agg(["sum", "size"]) / len(
            self.explained
        )
        frame = (
            totals.set_axis(["mean_size", "in_top_ten"], axis=1)
            .sort_values("mean_size", ascending=False, kind="stable")[:20]
            .reset_index()
        )
        shown: dict[str, Any] = {
            "Feature": "feature",
            "Mean size, in log-odds": "mean_size:3",
            "Among a person's first ten": "in_top_ten:percent",
        }
        return Section(
            "People",
            [
                f"{PEOPLE}/{person_pages.INDEX} lists {counted(len(self.explained), 'score')}, each with a page of its "
                "SHAP waterfall and passages from the notes. Those pages name patients.",
                Table(
                    "features",
                    "The features that moved those scores most",
                    frame,
                    shown,
                    "Counted where they were among a person's first ten.",
                ),
            ],
        )

    def methods(self) -> list[str]:
        study, contest, counts = self.study, self.comparison.contest, self._feature_counts()
        definition = find_measured(study.definition)
        label = (
            f"by this rule: {definition.title}{f', from the stage {study.stage}' if study.stage else ''}"
            if self.is_measured
            else "by the labels given"
        )
        cohort = (
            "We followed the method of Luo et al. (Health Informatics Journal, 2024), and "
            f"defined cases {label}. From the "
            f"{study.window_days:,} days that ended the day before each assessment we took {counts[kinds.DIAGNOSIS]:,} "
            f"ICD-10 blocks, {counts[kinds.DRUG]:,} drug classes, and the latest result of "
            f"{len(self.detector.coding.tests or ()):,} tests that a tenth of people had, as low, normal or high, with "
            "a missing one taken as normal."
        )
        if counts[kinds.WORDS]:
            sentences = (
                "all sentences"
                if isinstance(study.sentences, str) and study.sentences == ALL
                else "sentences that held a term of a lexicon"
            )
            cohort += (
                f" From {sentences} we took {counts[kinds.WORDS]:,} n-grams of one to three words, ranked them by "
                "ANOVA F, and cut at the elbow."
            )
        if FULLER in contest.approaches:
            cohort += (
                " Our added approach used age, sex, the amount of care and the tests' values"
                + (
                    f", with {counts[kinds.FINDING]:,} geriatric findings that a model-written reader found affirmed "
                    "in the notes"
                )
                * bool(counts[kinds.FINDING])
                + ", and our own covariates" * (study.covariates is not None)
                + "."
            )
        models = (
            f"We compared {counted(len(contest.approaches), 'approach', 'approaches')} with "
            f"{in_a_list([LEARNERS[name].title for name in contest.learners])}. "
        )
        if study.is_published:
            models += (
                "As in the source paper, one stratified split gave 70% for training, 10% for choosing settings and "
                "thresholds, and 20% for testing."
            )
        else:
            models += (
                f"In nested {study.folds}-fold cross-validation, grouped by person, the training folds chose any "
                "selected features, the settings, learner and approach, and gave Platt's scaling and Youden's "
                "threshold. Performance is that of the whole procedure in the held-out folds."
            )
        return [cohort, models + f" The baselines were {AGE_AND_SEX.lower()}, and those with the amount of care."]
