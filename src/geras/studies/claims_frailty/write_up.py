"""A derived index in words, tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.errors import counted
from geras.features.matrix import Features
from geras.report import figures
from geras.report.findings import Figure, Findings, Section, Table, capital, in_a_list, period, styled
from geras.stats import prediction
from geras.store.study_folder import MODEL
from geras.studies.claims_frailty.exportable import of_derived
from geras.studies.claims_frailty.frozen import freeze
from geras.studies.claims_frailty.index_file import INDEX_FILE, SHRUNK, Candidates
from geras.studies.claims_frailty.others import Other, others_table
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.shared.cohort_section import cohort_section, flow_rows, size_in_words
from geras.studies.shared.evaluation import WITH_CARE, Evaluation
from geras.studies.shared.validity import Validity

LASSO = "Adaptive lasso"
_RIVALS_IN_WORDS = {
    "count": "age and sex with a count of the candidate conditions",
    "unpenalised": "the unpenalised model, less any candidate that separated the classes",
    "forward": "forward selection by AIC",
    "backward": "backward selection by AIC",
    "forest": "a random forest of 300 trees",
    "boosting": "gradient boosting at depths 1 to 3",
    "interaction": "the same lasso with the product of age and sex as a candidate",
}


def first_finding(evaluation: Evaluation) -> str:
    return evaluation.in_words("An index made from claims told frail people from the rest")


@dataclass(frozen=True)
class Derived:
    study: ClaimsFrailty
    cohort: Cohort
    is_fried: bool
    candidates: Candidates
    features: Features
    final: Mapping[str, Any]  # What the lasso learned from everyone.
    systems: set[str]
    evaluation: Evaluation
    elsewhere: Table | None
    others: Sequence[Other]
    validity: Validity | None
    cautions: Sequence[str]

    @cached_property
    def weights(self) -> "pd.Series[float]":
        weights = pd.Series(self.final["coef_"], self.features.names)
        return weights[weights != 0].sort_values(key=abs, ascending=False, kind="stable")

    @property
    def title(self) -> str:
        return self.study.title or "A frailty index from claims"

    def described(self) -> pd.DataFrame:
        return pd.DataFrame({o.title: o.scores(self.evaluation.rows) for o in self.others}).dropna(axis=1, how="all")

    def findings(self) -> Findings:
        study, evaluation, validity, rows = self.study, self.evaluation, self.validity, self.evaluation.rows
        chances = evaluation.fitted.chances
        at_cut_off = prediction.accuracy(evaluation.labelled, chances >= study.cut_off, study.prevalence)
        headlines = evaluation.headlines("AUC of the index")
        headlines.append(
            (f"{len(self.weights)}", f"of {len(self.features.names):,} candidates", "variables in the index")
        )
        finding = [first_finding(evaluation), self._accuracy_in_words(at_cut_off)]
        finding.append(f"It was {evaluation.against(WITH_CARE)} age, sex and the amount of care.")
        if validity:
            finding.append(validity.in_words("those it flagged at their first assessment"))
            headlines += validity.headlines()
        return Findings(
            title=self.title,
            exportable=of_derived(self),
            finding=finding,
            headlines=headlines,
            cautions=[*self._cautions(), *self.cautions],
            sections=self._sections(),
            methods=self.methods(),
            results=evaluation.results(self.elsewhere)
            | {
                "people": rows.person_id.nunique(),
                "rows": len(rows),
                "frail": int(rows.label.sum()),
                "candidates": len(self.features.names),
                "intercept": float(self.final["intercept_"]),
                "coefficients": self.weights.to_dict(),
                "at_cut_off": at_cut_off,
                "horizon_days": validity.horizon if validity else None,
                "validity": validity.ratios.to_dict("records") if validity else [],
                "cohort": flow_rows(self.cohort),
            },
            scores=rows[["person_id"]].assign(
                score=chances.round(10), index_date=rows.index_date, label=rows.label.astype(int)
            ),
            excluded=self.cohort.excluded(),
            save=self._save,
        )

    def _accuracy_in_words(self, found: Mapping[str, float]) -> str:
        if not found["flagged"]:
            return f"No one reached its cut-off of {self.study.cut_off:g}."
        where = f", at a prevalence of {self.study.prevalence:.0%}" if self.study.prevalence else ""
        return (
            f"At a cut-off of {self.study.cut_off:g} it flagged {found['flagged']:.0%} of {self.evaluation.unit} "
            f"and found {found['sensitivity']:.0%} of the frail, and {found['ppv']:.0%} of those it flagged were "
            f"frail{where}."
        )

    def _cautions(self) -> list[str]:
        found = []
        if self.study.is_published:
            found.append(
                "This follows the published protocol, which flatters the index: the AUC is the best that the folds "
                "gave while choosing the penalty, two visits of one person count as two people, and predictive "
                "validity uses scores from the people that the index was fitted on."
            )
        if not self.validity:
            found.append(
                "There is no predictive validity: the data show no outcome for a year after most index dates. Give "
                '"horizon_days" for less.'
            )
        if not self.systems:
            found.append("The windows hold no ICD diagnoses, so the index can use little but age and sex.")
        return found

    def _sections(self) -> list[Section]:
        evaluation, rows = self.evaluation, self.evaluation.rows
        note = (
            "Every model fitted here predicts rows that it was not trained on, with the same candidates. Variables is "
            "the median over the folds. Intervals and tests are DeLong's"
            + ("." if self.study.is_published else ", allowing for people seen more than once.")
        )
        table, roc = evaluation.discrimination(note)
        path = pd.DataFrame({name: self.final[f"path_{name}"] for name in ("penalty", "auc", "terms")})
        path["chosen"] = path.penalty == self.final["penalty_"]
        draw = partial(figures.penalty_path, path=path)
        choice = Figure(
            "penalty_path", "Choosing the penalty", draw, "The top of this curve is optimistic, since it was chosen."
        )
        sections = [
            cohort_section(
                self.cohort,
                rows,
                {"Frail": rows.label, "Not frail": ~rows.label},
                self.described(),
                self.study.is_published,
            ),
            Section("The index", [self._index_in_words(), self._variables()]),
            Section("Discrimination", [roc, choice, table, *filter(None, [self.elsewhere])]),
            evaluation.in_use([*self.study.thresholds, self.study.cut_off]),
            evaluation.by_subgroup(self.study.cut_off),
        ]
        if validity := self.validity:
            section = validity.section(
                f"Each of {len(validity.rows):,} people was followed for up to {period(validity.horizon)} from their "
                "first assessment, with the score of "
                f"{'the index' if self.study.is_published else 'a model that had not seen them'}."
            )
            sections.append(Section(section.title, [*section.parts, others_table(self.others, validity.rows)]))
        return sections

    def _index_in_words(self) -> str:
        return (
            f"The log-odds of frailty is {styled(self.final['intercept_'], '3')} plus the coefficient of each "
            f"variable. The index is saved as model/{INDEX_FILE}, and geras score runs it on any data."
        )

    def _variables(self) -> Table:
        names = self.weights.index
        shares = self.features.holders() / len(self.features.rows)
        chosen = pd.Series(
            np.mean([fold["coef_"] != 0 for fold in self.evaluation.fitted.folds], axis=0), self.features.names
        )
        frame = pd.DataFrame(
            {
                "name": names,
                "variable": [capital(self.candidates.label(name)) for name in names],
                "coefficient": self.weights,
                "odds_ratio": np.exp(self.weights),
                "present": shares.drop("age_years").reindex(names),
                "folds_chosen": chosen[names],
            }
        )
        shown = {
            "Variable": "variable",
            "Coefficient": "coefficient:3",
            "Odds ratio": "odds_ratio:2",
            "Present in": "present:percent",
        }
        if self.study.is_published:
            return Table("index", "Variables of the index", frame.drop(columns="folds_chosen"), shown, SHRUNK)
        note = f"{SHRUNK} A variable that few folds chose may well be absent from an index derived on other people."
        return Table(
            "index", "Variables of the index", frame, shown | {"Folds that chose it": "folds_chosen:percent"}, note
        )

    def methods(self) -> list[str]:
        study, folds = self.study, self.study.folds
        standard = "the Fried phenotype (three or more of five criteria)" if self.is_fried else "the frailty assessment"
        records = self.cohort.records
        seen = "were covered" if "coverage" in records.relations else "had a diagnosis recorded"
        claims = f"{in_a_list(study.settings)} claims" if any(records.settings) else "claims"
        cohort = (
            "We derived a claims-based frailty index by the method of Segal et al. (Med Care 2017;55:716-22), "
            f"against {standard}. People were included if they {seen} during the {study.window_days:,} days that "
            f"ended the day before the assessment. The {len(self.features.names):,} candidates were "
            f"{in_a_list(['age', 'sex', *['white race'] * study.race])}, and those of Segal's conditions and of "
            f"{self.candidates.kind} that appeared in the {claims} of that window for at least "
            f"{counted(study.min_holders, 'assessment')}."
        )
        if study.candidates is None and self.systems - {"icd9cm"}:
            cohort += " ICD-10 codes took the category of their ICD-9 equivalent in the General Equivalence Mappings."
        model = (
            "We fitted a logistic regression with an adaptive lasso penalty, with weights from a ridge regression, and "
            f"chose the penalty by the AUC in {folds}-fold cross-validation. "
        )
        if study.is_published:
            model += "As in the source paper, performance is that of those same folds. "
        else:
            model += (
                f"Age and sex were not penalised. The whole procedure was repeated within each of {folds} outer folds, "
                "grouped by person, and all performance is from their held-out predictions. "
            )
        compared = ["age and sex", "age, sex and the number of days with a claim"]
        compared += [words for name, words in _RIVALS_IN_WORDS.items() if name in study.compare]
        model += f"We compared it with: {'; '.join(compared)}. AUCs were compared by DeLong's method"
        model += "." if study.is_published else ", with Obuchowski's allowance for repeated people."
        return [cohort, model, *([self.validity.methods()] if self.validity else [])]

    def _save(self, folder: Path) -> None:
        derived_on = size_in_words(self.cohort.flow[-1])
        text = self.candidates.index(float(self.final["intercept_"]), self.weights.to_dict(), derived_on, self.systems)
        (folder / MODEL).mkdir()
        (folder / MODEL / INDEX_FILE).write_text(text, encoding="utf-8", newline="\n")
        freeze(folder, self.study, self.cohort, self.study.cut_off, index=text)
