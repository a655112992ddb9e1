"""An undiagnosed study in words, tables and figures."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from scipy import stats

from geras.cohorts.cohort import Cohort
from geras.cohorts.conditions import Condition
from geras.errors import counted
from geras.features.classes import block_of
from geras.features.matrix import Features
from geras.features.topics import TOPIC
from geras.models.screened import associations, passes
from geras.records import catalogue
from geras.report import figures
from geras.report.findings import (
    Figure,
    Findings,
    Section,
    Table,
    cell,
    headline,
    in_a_list,
)
from geras.studies.shared.cohort_section import PEOPLE_TO_SHOW_A_WORD, characteristics, flow_of, flow_rows, usual_traits
from geras.studies.shared.evaluation import WITH_CARE, Evaluation
from geras.studies.shared.frozen import Baseline, save_frozen
from geras.studies.undiagnosed import predictors as kinds
from geras.studies.undiagnosed.exportable import NOT_DETECTION, exportable
from geras.studies.undiagnosed.frozen import Ranker
from geras.studies.undiagnosed.methods import paragraphs
from geras.studies.undiagnosed.people import CHARLSON_BANDS, Matched, People
from geras.studies.undiagnosed.review_section import Review
from geras.studies.undiagnosed.settings import Undiagnosed
from geras.topics.model import TopicModel

MODEL_TITLE, NO_GAP = "The model", "The model, without the gap"
_SHOWN = 25


def first_finding(evaluation: Evaluation, condition: Condition) -> str:
    return evaluation.in_words(
        f"A model of earlier records told those about to be diagnosed with {condition.name} from the undiagnosed"
    )


@dataclass(frozen=True)
class Ranked:
    study: Undiagnosed
    people: People
    matched: Matched
    today: Cohort | None
    features: Features
    ranker: Ranker
    baseline: Baseline
    evaluation: Evaluation
    elsewhere: Table | None
    scored: pd.DataFrame
    review: Review
    people_with_word: Mapping[str, int]

    @property
    def topics(self) -> TopicModel | None:
        return self.ranker.predictors.topics

    @property
    def title(self) -> str:
        return self.study.title or f"Undiagnosed {self.people.condition.name}"

    def findings(self) -> Findings:
        study, evaluation, review, condition = self.study, self.evaluation, self.review, self.people.condition
        rows, first = evaluation.rows, first_finding(evaluation, condition)
        finding = [review.in_words(), first] if review.estimates else [first, review.in_words()]
        finding.append(f"That model was {evaluation.against(WITH_CARE)} age, sex and the amount of care.")
        if study.gap_days:
            finding.append(
                f"With the last {study.gap_days} days too, its AUC was "
                f"{cell(evaluation.comparison[NO_GAP], 'auc', '2')}."
            )
        headlines = evaluation.headlines("AUC, diagnosed against undiagnosed")
        for line in review.estimates[:1]:
            headlines += headline(
                line, "number", "count", f"of {len(review.sample.scores):,} undiagnosed people have it"
            )
            headlines += headline(line, "auc", "2", "AUC against the charts")
        if not review.estimates:
            when = "" if study.is_published else f"as of {self.people.as_of}"
            headlines.append((f"{len(self.scored):,}", when, "undiagnosed people scored"))
        as_of = self.scored.index_date - pd.Timedelta(days=0 if study.is_published else 1)
        return Findings(
            title=self.title,
            exportable=exportable(self),
            finding=finding,
            headlines=headlines,
            cautions=[*self._cautions(), *review.cautions()],
            sections=[
                self._cohort(),
                self._scores(),
                self._features(),
                review.section(),
                evaluation.in_use(study.thresholds),
                evaluation.by_subgroup(None),
            ],
            methods=self.methods(),
            results=evaluation.results(self.elsewhere)
            | {
                "auc_without_gap": evaluation.comparison.get(NO_GAP, {}).get("auc"),
                "cases": int(rows.is_case.sum()),
                "controls": int((~rows.is_case).sum()),
                "undiagnosed": len(self.scored),
                "as_of": None if study.is_published else self.people.as_of,
                "features": dict(Counter(self.weights.kind)),
                "review": review.results(),
                "cohort": flow_rows(self.matched.cases),
            },
            scores=self.scored[["person_id", "score"]].assign(index_date=as_of),
            excluded=pd.concat(
                cohort.excluded().assign(reason=lambda rows, part=part: f"{part}: " + rows.reason)
                for part, cohort in (("as a case", self.matched.cases), ("from the scores", self.today))
                if cohort
            ),
            save=self._save,
        )

    def _cautions(self) -> list[str]:
        found = []
        if self.study.is_published:
            found.append(
                "This follows the published protocol: the model is unpenalised and scores the people that it was "
                "fitted on, so its AUC is far too good, and hidden cases are pushed down. Only the matched controls "
                "have a score."
            )
        if not self.review.describes(self.scored.score):
            found.append(
                f"The scores have changed since the charts were drawn from {self.review.sample.whom}. The chart review "
                "describes those people and their scores as they were then. To draw charts for these, raise "
                '"review_round".'
            )
        if not self.people.has_notes:
            found.append(
                "There are no notes, so the model has only codes and drugs, and a visit is a day with a record."
            )
        if self.people.condition.drugs_are_absent(self.people.records):
            found.append(
                "None of the condition's drugs is in the data, so someone who is treated without a code counts as "
                "undiagnosed."
            )
        return found

    def traits(self, rows: pd.DataFrame) -> pd.DataFrame:
        traits = usual_traits(rows).assign(
            **{
                "year of the index date": rows.index_date.dt.year,
                "Charlson index": pd.Categorical.from_codes(rows.charlson_band.astype(int), list(CHARLSON_BANDS)),
            }
        )
        records = self.people.records
        stated = f"SELECT person_id, ethnicity FROM {records.relations['people']} WHERE ethnicity IS NOT NULL"
        if ethnicity := dict(records.engine.rows(stated)):
            traits["ethnicity"] = rows.person_id.map(ethnicity)
        return traits

    def _cohort(self) -> Section:
        rows, matched = self.evaluation.rows, self.matched
        sets = rows[~rows.is_case].groupby("matched_set").size()
        everyone = pd.concat([rows, matched.pool.assign(is_case=None)], ignore_index=True)
        groups = {
            "Cases": everyone.is_case.isin([True]),
            "Controls": everyone.is_case.isin([False]),
            "Eligible visits": everyone.is_case.isna(),
        }
        figure, counts = flow_of(matched.cases, "cohort_flow", "the cases", "matched")
        parts: list[str | Table | Figure] = [
            f"{counted(len(sets), 'case')} had {sets.sum():,} controls: {(sets == self.study.controls).sum():,} had "
            f"all {self.study.controls}, and {(sets < self.study.controls).sum():,} had fewer. The controls were drawn "
            f"from {len(matched.pool):,} eligible visits of {matched.pool.person_id.nunique():,} people.",
            figure,
            characteristics("balance", "Balance of cases and controls", self.traits(everyone), groups),
            counts,
        ]
        if self.today:
            parts += flow_of(self.today, "undiagnosed_flow", "those to score", "undiagnosed, and scored")
        return Section("Cohort", parts)

    def _scores(self) -> Section:
        evaluation, is_case = self.evaluation, self.evaluation.labelled.is_case
        groups = {"Cases": evaluation.fitted.chances[is_case], "Controls": evaluation.fitted.chances[~is_case]}
        groups |= {"Undiagnosed now": self.scored.score} if self.today else {}
        weighted = " Controls are weighted to resemble all eligible visits." * (not self.study.is_published)
        table, roc = evaluation.discrimination(NOT_DETECTION + weighted)
        scale = (
            "A score ranks people. It is on the scale of the matched sample, and is not a probability; nor are the "
            "predictive values for it, below, those of a population."
        )
        return Section(
            "Scores",
            [
                scale,
                Figure("scores", "Scores by group", partial(figures.histograms, scores=groups)),
                roc,
                table,
                *filter(None, [self.elsewhere]),
            ],
        )

    @cached_property
    def weights(self) -> pd.DataFrame:
        """The features that pass the rule of selection in everyone, with the strongest association first."""
        labelled, names = self.evaluation.labelled, pd.Series(self.features.names, dtype=object)
        found = associations(self.features.matrix, labelled.is_case, labelled.weights)
        frame = pd.DataFrame(found).assign(
            kind=names.str.partition(": ")[0],
            feature=names.str.partition(": ")[2],
            coefficient=names.map(dict(zip(self.ranker.names, self.ranker.coefficients, strict=True))).fillna(0),
        )
        worth = labelled.weights.sum() ** 2 / (labelled.weights**2).sum()
        frame["p"] = stats.chi2.sf(worth * frame.correlation**2, 1)
        is_shown_word = (frame.coefficient != 0) & (self.features.holders().to_numpy() >= PEOPLE_TO_SHOW_A_WORD)
        frame = frame[(frame.feature != "") & passes(found) & ((frame.kind != kinds.WORD) | is_shown_word)]
        return frame.sort_values("correlation", key=abs, ascending=False, kind="stable")

    def meaning(self, kind: str, thing: str) -> str:
        if kind == TOPIC:
            return " ".join(self.ranker.top_words[int(thing)][:10])
        if kind != kinds.DIAGNOSIS or thing.startswith("SNOMED"):
            return ""
        system, code = "icd9cm" if thing.startswith("ICD-9") else "icd10cm", thing.split()[-1].replace(".", "")
        return catalogue.title(system, code) or catalogue.shared_words(system, code) or f"in {block_of(system, code)}"

    def _features(self) -> Section:
        frame = self.weights
        frame = frame.assign(
            meaning=[self.meaning(kind, thing) for kind, thing in zip(frame.kind, frame.feature, strict=True)]
        )
        frame = frame[
            ["kind", "feature", "meaning", "cases", "controls", "odds_ratio", "correlation", "p", "coefficient"]
        ]
        shown = {
            "In cases": "cases:percent",
            "In controls": "controls:percent",
            "Odds ratio": "odds_ratio:2",
            "p": "p:p",
            "Coefficient": "coefficient:2",
        }
        note, is_topic = (
            "Unadjusted, and by the strength of the correlation with being a case. p is Pearson's chi-squared test's.",
            frame.kind == TOPIC,
        )
        kept = in_a_list(
            [
                counted(n, kind, "diagnoses" if kind == kinds.DIAGNOSIS else "")
                for kind, n in Counter(frame.kind).most_common()
            ]
        )
        parts: list[str | Table | Figure] = [
            f"The rule of selection kept {kept or 'nothing'}."
            + " The penalty may set a coefficient to zero." * (not self.study.is_published)
        ]
        if is_topic.any():
            parts.append(
                Table(
                    "topics",
                    "The strongest topics",
                    frame[is_topic][:12],
                    {"Topic": "feature", "Top words": "meaning", **shown},
                    note,
                )
            )
        if not is_topic.all():
            named = {"Kind": "kind", "Feature": "feature", "": "meaning", **shown}
            parts.append(
                Table(
                    "features",
                    "The strongest other features",
                    frame[~is_topic][:_SHOWN],
                    named,
                    f"{note} Only words of {PEOPLE_TO_SHOW_A_WORD} or more people are shown.",
                )
            )
            parts.append(Table("all_features", "Every feature kept", frame, named, folded=True))
        return Section("Features", parts)

    def methods(self) -> list[str]:
        return paragraphs(self.people, self.topics, self.review)

    def _save(self, results: Path) -> None:
        self.ranker.save(results)
        save_frozen(results, self.ranker.profile, self.baseline)
