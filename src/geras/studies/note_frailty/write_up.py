"""A note-frailty study in words, tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geras.errors import counted
from geras.features.matrix import Features
from geras.instruments.patterns import CodeLists
from geras.report import figures, topic_page
from geras.report.findings import Figure, Findings, Section, Table, cell, headline, interval, period, styled
from geras.store import outputs
from geras.store.study_folder import MODEL
from geras.studies.note_frailty.association import ANALYSES, RANGES, TERMS, WITH_TOPICS, WITHOUT_TOPICS, Association
from geras.studies.note_frailty.exportable import exportable
from geras.studies.note_frailty.frozen import counted_topics
from geras.studies.note_frailty.marks import Marks
from geras.studies.note_frailty.methods import paragraphs
from geras.studies.note_frailty.settings import NoteFrailty
from geras.studies.shared.cohort_section import cohort_section, flow_rows
from geras.studies.shared.evaluation import Evaluation, agreement_table
from geras.studies.shared.frozen import COUNT, Baseline, Profile, save_frozen, youngest
from geras.topics.model import PAGE, TABLE, TopicModel
from geras.topics.summary import Survey, topics_csv

FRAILTY_TOPICS = "frailty_topics.csv"


@dataclass(frozen=True)
class Counted:
    study: NoteFrailty
    association: Association
    outcome: str
    model: TopicModel
    survey: Survey
    marks: Marks
    sheet: str
    everyone: pd.DataFrame  # All who have a score, whether or not they could be followed.
    present: Features
    people_with_word: Mapping[str, int]
    codes: CodeLists

    @property
    def title(self) -> str:
        return self.study.title or "Frailty in the notes, and what followed"

    def first_finding(self) -> str:
        found, what = self.association.odds_ratios, f"{self.outcome} within {period(self.study.horizon_days)}"
        if np.isnan(ratio := found["odds_ratio"]):
            return f"No odds ratio for {what} could be estimated ({found['odds_ratio_problem']})."
        figure = f"odds ratio {styled(ratio, '2')}, {interval(found, 'odds_ratio', '2')}"
        if found["odds_ratio_low"] <= 1 <= found["odds_ratio_high"]:
            return (
                f"The number of frailty topics in a person's notes showed no clear link with {what} ({figure}, for "
                "each topic)."
            )
        change = f"{abs(ratio - 1):.0%} {'higher' if ratio > 1 else 'lower'}"
        return f"Each frailty topic in a person's notes went with {change} odds of {what} ({figure})."

    def findings(self, cautions: Sequence[str]) -> Findings:
        study, association, marks = self.study, self.association, self.marks
        found, judged = association.odds_ratios, association.evaluation()
        elsewhere = association.elsewhere() if judged and association.held_out else None
        finding = [self.first_finding(), f"That is after adjusting for {association.adjusted_for}."]
        if pd.notna(found["frail_odds_ratio"]):
            share = (association.counts >= study.cut_off).mean()
            finding.append(
                f"For the {share:.0%} of people with {study.cut_off} or more, the odds ratio was "
                f"{cell(found, 'frail_odds_ratio', '2')}."
            )
        elif association.counts.max() < study.cut_off:
            finding.append(f"No one had as many as {study.cut_off}.")
        if judged:
            finding.append(
                f"In predicting the outcome, a model with the topics was {judged.against(WITHOUT_TOPICS)} one without."
            )
        headlines = headline(found, "odds_ratio", "2", "odds ratio for each frailty topic")
        headlines += headline(found, "frail_odds_ratio", "2", f"odds ratio for {study.cut_off} or more")
        state = "frailty topics" + ", unreviewed" * (not marks.reviewers)
        headlines.append((f"{len(marks.topics)}", f"of {len(self.model.sizes):,} stable topics", state))
        headlines.append(
            (f"{len(association.rows):,}", f"{association.outcome.happened.sum():,} had the outcome", "people")
        )
        agreement = marks.agreement()
        return Findings(
            title=self.title,
            exportable=exportable(self, judged, elsewhere),
            finding=finding,
            headlines=headlines,
            cautions=[*self._cautions(), *marks.cautions, *cautions],
            sections=[
                self._cohort(),
                self._topics(),
                self._counts(),
                self._odds(),
                *self._prediction(judged, elsewhere),
            ],
            methods=self.methods(),
            results={
                "odds_ratio": found["odds_ratio"],
                "odds_ratio_interval": [found["odds_ratio_low"], found["odds_ratio_high"]],
                "frail_odds_ratio": found["frail_odds_ratio"],
                "frail_odds_ratio_interval": [found["frail_odds_ratio_low"], found["frail_odds_ratio_high"]],
                "outcome": self.outcome,
                "people": len(association.rows),
                "cases": int(association.outcome.happened.sum()),
                "left_early": int(association.outcome.left.sum()),
                "stable_topics": len(self.model.sizes),
                "topic_model": self.model.identity,
                "frailty_topics": marks.topics,
                "reviewed": bool(marks.reviewers),
                "kappa": agreement[0]["kappa"] if agreement else None,
                "correlation": association.correlation,
                "crossing": association.crossing(),
                **(judged.results(elsewhere) if judged else {"auc": None, "baseline_auc": None, "validation": []}),
                "cohort": flow_rows(association.cohort),
            },
            scores=self.everyone[["person_id"]].assign(
                score=self.present.held(),
                index_date=self.everyone.index_date,
                **{"without_negated" if study.count_negated else "with_negated": association.other_counts},
                notes=self.everyone.notes,
                outcome=association.outcome.happened[association.known].astype("Int64"),
            ),
            excluded=association.cohort.excluded(),
            save=self._save,
        )

    def _cautions(self) -> list[str]:
        found = []
        if not self.marks.reviewers:
            found.append(
                "The frailty topics are unreviewed: a model-written word list suggested them, so treat every figure as "
                f"provisional. Have two clinicians mark them, with geras review or in copies of {self.sheet}, and "
                "run again."
            )
        if self.study.is_published:
            found.append(
                "This follows the published protocol: the odds ratios are not adjusted for the number of notes, and "
                "those who left early count as controls."
            )
        if self.study.topics.sampling == "balanced" and not self.study.topics.model:
            found.append("The notes to fit on were drawn by outcome, so the topics are not blind to it.")
        return found

    def groups_and_traits(self) -> tuple[dict[str, Any], pd.DataFrame]:
        rows, outcome = self.association.rows, self.association.outcome
        groups = {"Cases": outcome.happened, "Controls": ~outcome.happened & ~outcome.left}
        groups |= {"Left early": outcome.left} if outcome.left.any() else {}
        bands = pd.cut(rows.charlson, [-1, 0, 1, 2, 3, 4, 99], labels=[*"01234", "5 or more"])
        return groups, pd.DataFrame({"frailty topics": self.association.counts, "Charlson index": bands})

    def _cohort(self) -> Section:
        section = cohort_section(self.association.cohort, self.association.rows, *self.groups_and_traits())
        cases = f"Cases are those with {self.outcome} within {period(self.study.horizon_days)}."
        return Section(section.title, [f"{section.parts[0]} {cases}", *section.parts[1:]])

    def _frailty_topics(self) -> pd.DataFrame:
        words, topics = self.model.top_words(), self.marks.topics
        return pd.DataFrame(
            {
                "topic": topics,
                "name": [self.marks.names.get(topic, "") for topic in topics],
                "words": [" ".join(words[topic]) for topic in topics],
                "people": self.present.holders().to_numpy(),
                "share": self.present.holders().to_numpy() / len(self.everyone),
            }
        ).sort_values("people", ascending=False, kind="stable")

    def _topics(self) -> Section:
        model, marks = self.model, self.marks
        chosen = (
            f"marked by {counted(len(marks.reviewers), 'reviewer')}"
            if marks.reviewers
            else "suggested by a word list, and unreviewed"
        )
        shown = {
            "Topic": "topic",
            **({"Name": "name"} if marks.names else {}),
            "Top words": "words",
            "People": "share:percent",
        }
        parts: list[str | Table | Figure] = [
            f"Of {model.topics_per_run:,} topics, {len(model.sizes):,} were stable, and {len(marks.topics):,} of those "
            f"were {chosen}{'' if not marks.reviewers else ' as showing frailty'}. model/{PAGE} shows every topic with "
            "passages, and no outcomes.",
            Table(
                "frailty_topics",
                "The frailty topics",
                self._frailty_topics(),
                shown,
                "A topic says what a note is about, and not that the person has it.",
            ),
        ]
        if agreement := marks.agreement():
            parts.append(agreement_table(agreement, "Topics"))
        return Section("Topics", parts)

    def _counts(self) -> Section:
        association, crossing = self.association, self.association.crossing()
        ranges = association.shares(list(RANGES.values())).assign(topics=list(RANGES))
        shares = ranges.set_index("topics")[["cases_share", "controls_share"]].set_axis(["Cases", "Controls"], axis=1)
        shares = shares[[start <= len(self.marks.topics) for start in RANGES.values()]]
        shown = {"Cases": "cases:count", "Share of cases": "cases_share:percent", "Controls": "controls:count"}
        shown |= {"Share of controls": "controls_share:percent", "Ratio": "ratio:2"}
        weighted = "Shares are weighted for those who left early." * bool(association.outcome.left.any())
        words = "The paper's cut-off of 4 was where the share of cases passed that of controls, for its own topics. "
        words += f"Here it does so at {crossing}." if crossing else "Here it does not."
        if pd.notna(association.correlation):
            words = words + (
                f" The ratio of the shares has a correlation of {styled(association.correlation, '2')} with the count."
            )
        return Section(
            "Cases and controls",
            [
                words,
                Figure(
                    "distribution",
                    "Frailty topics in cases and in controls",
                    partial(figures.grouped_bars, shares=shares, label="Frailty topics"),
                    weighted,
                ),
                Figure(
                    "ratio",
                    "Ratio of the shares at each count",
                    partial(figures.ratio_by_count, table=association.by_count, crossing=crossing),
                ),
                Table(
                    "distribution",
                    "People in each range of topics",
                    ranges,
                    {"Topics": "topics", **shown},
                    weighted,
                    folded=True,
                ),
                Table(
                    "ratio",
                    "People at each count of topics",
                    association.by_count,
                    {"Topics": "label", **shown},
                    weighted,
                    folded=True,
                ),
            ],
        )

    def _odds(self) -> Section:
        association, cut_off = self.association, self.study.cut_off
        note = "Age is in years." + " The term for notes is for each doubling." * (not self.study.is_published)
        frail = association.regression(association.counts >= cut_off, f"{cut_off} or more frailty topics")
        return Section(
            "Odds of the outcome",
            [
                Table(
                    "regression_count",
                    "Logistic regression with the number of frailty topics",
                    association.regression(association.counts, "each frailty topic"),
                    TERMS,
                    note,
                ),
                Table(
                    "regression_cut_off",
                    f"Logistic regression with {cut_off} or more topics against fewer",
                    frail,
                    TERMS,
                    note,
                ),
                Table(
                    "other_analyses",
                    "The odds ratio under other choices",
                    pd.DataFrame(association.other_analyses()),
                    ANALYSES,
                    ""
                    if self.study.is_published
                    else "More notes give more chances for a topic to appear, and the ill have more notes.",
                    "exposure",
                ),
            ],
        )

    def _prediction(self, judged: Evaluation | None, elsewhere: Table | None) -> list[Section]:
        if not judged:
            return [Section("Prediction", ["No model could be fitted in every fold: one of them separates."])]
        table, roc = judged.discrimination("Predictions are out of fold. Intervals and tests are DeLong's.")
        words = f'"{WITH_TOPICS}" is the logistic regression on their number and {self.association.adjusted_for}.'
        return [
            Section("Prediction", [words, table, roc, *filter(None, [elsewhere])]),
            judged.in_use(self.study.thresholds),
            judged.by_subgroup(None),
        ]

    def methods(self) -> list[str]:
        return paragraphs(self.association, self.outcome, self.model, self.marks)

    def _save(self, results: Path) -> None:
        folder = results / MODEL
        self.model.save(
            folder, {TABLE: topics_csv(self.model, self.survey), PAGE: topic_page.render(self.model, self.survey)}
        )
        chosen = self._frailty_topics()[["topic", "name", "words"]].assign(
            reviewed="yes" if self.marks.reviewers else "no"
        )
        (folder / FRAILTY_TOPICS).write_bytes(outputs.spreadsheet_csv(chosen))
        save_frozen(results, self._profile(), Baseline.of(counted_topics(self.present), self.everyone))

    def _profile(self) -> Profile:
        study, marks = self.study, self.marks
        names = (marks.names.get(topic, "") for topic in marks.topics)
        whom = (
            "your own cohort" if study.cohort is not None else f"people first found to have {study.condition_in_words}"
        )
        cautions = [f"The count of topics was studied in {whom}, and is applied here to everyone."]
        cautions += marks.provenance
        return Profile(
            study=study.NAME,
            condition="frailty",
            window_days=study.window_days,
            feature_days=study.window_days,
            min_age=youngest(self.everyone, study.min_age),
            threshold=study.cut_off,
            scale=COUNT,
            cautions=cautions,
            own={"model": self.model.identity, "topics": dict(zip(self.present.names, names, strict=True))},
        )
