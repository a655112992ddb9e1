"""The report of a short-form study."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from geras.models.cross_fitting import CrossFitted
from geras.models.items import embedding, search
from geras.models.items.choice import Sample
from geras.models.items.learners import SVM_PATTERNS
from geras.models.items.look_up import PRIOR_PEOPLE
from geras.report import item_figures
from geras.report.findings import (
    Figure,
    Findings,
    Row,
    Section,
    Table,
    capital,
    cell,
    headline,
    in_a_list,
    interval,
    styled,
)
from geras.stats import prediction
from geras.stats.agreement import mcc, mcc_difference
from geras.stats.discrimination import auc
from geras.stats.estimates import attempt
from geras.stats.labelled import Labelled
from geras.stats.prediction import is_large
from geras.studies.shared.evaluation import AGE_AND_SEX, Evaluation, Rival
from geras.studies.short_form.exportable import MEASURES, exportable
from geras.studies.short_form.form import DEFINITION, PAGE, Form
from geras.studies.short_form.respondents import Respondents
from geras.studies.short_form.settings import ShortForm

NESTED, SEARCH, SHAP = "Search or SHAP, as inner folds chose", "Search over subsets", "SHAP ranking"
PAPERS, FIXED, WHOLE = "The paper's protocol", "The fixed items, with our table", "The whole scale's total"
_METHODS = {"search": "the search", "shap": "SHAP"}


def _bare(column: str, style: str, row: Row) -> str:
    """Without its interval, for want of room."""
    return styled(row[column], style)


def _performance(labelled: Labelled, found: CrossFitted) -> dict[str, Any]:
    tested = ~np.isnan(found.chances)
    some, flagged = labelled[tested], found.flagged[tested]
    line: dict[str, Any] = {"rows": len(some), "cases": int(some.is_case.sum())}
    if not is_large(some):
        return line | {"mcc": np.nan, "mcc_problem": "too few"}
    line |= mcc(some, flagged).named("mcc") | prediction.accuracy(some, flagged)
    return line | attempt("auc", auc, some, found.chances[tested])


@dataclass(frozen=True)
class Shortened:
    """`judged` begins with the study's own way, and ends with the baselines."""

    study: ShortForm
    people: Respondents
    sample: Sample
    labelled: Labelled
    form: Form
    method: str
    judged: Mapping[str, CrossFitted]
    papers_mcc: float
    elsewhere: Mapping[str, CrossFitted]
    rankings: pd.DataFrame
    curves: pd.DataFrame
    structure: tuple[Section, float]

    @property
    def own(self) -> CrossFitted:
        return next(iter(self.judged.values()))

    @cached_property
    def lines(self) -> dict[str, dict[str, Any]]:
        lines, extreme = {}, self.sample.is_extreme
        for name, found in self.judged.items():
            lines[name] = {"method": name} | _performance(self.labelled, found)
            lines[name] |= mcc(self.labelled[extreme], found.flagged[extreme]).named("mcc_extreme_bands")
            if found is not self.own:
                lines[name] |= mcc_difference(self.labelled, self.own.flagged, found.flagged).named("difference")
        return lines

    @cached_property
    def chosen(self) -> pd.DataFrame:
        """The folds in which each item was chosen."""
        items = self.people.questionnaire.items
        table = pd.DataFrame({"item": [item.name for item in items], "topic": [item.topic for item in items]})
        table["in_form"] = np.where(table.index.isin(self.form.table.items), "yes", "")
        for column, way in {"folds": NESTED, "by_search": SEARCH, "by_shap": SHAP}.items():
            table[column] = np.bincount(
                np.ravel([fold["items_"] for fold in self.judged[way].folds]), minlength=len(items)
            )
        return table.sort_values(["in_form", "folds", "by_search", "by_shap"], ascending=False, kind="stable")

    @property
    def title(self) -> str:
        return self.study.title or f"A short form of the {self.people.questionnaire.title}"

    def findings(self) -> Findings:
        study, form, (own, *_) = self.study, self.form, self.lines.values()
        names, sought = [item.name for item in form.items], f"\u201c{form.sought}\u201d"
        accuracy = (
            f"Out of fold, it flagged {own['sensitivity']:.0%} of those who were {sought} and "
            f"{1 - own['specificity']:.0%} of the others."
        )
        if any(set(fold["items_"]) != set(form.table.items) for fold in self.own.folds):
            accuracy += " That is the accuracy of this way of choosing items: some folds chose others."
        finding = [
            f"A form with {len(names)} of the {self.sample.x.shape[1]} items ({in_a_list(names)}) told {sought} from "
            f"everyone else with an MCC of {cell(own, 'mcc', '2')}.",
            accuracy,
        ]
        headlines = headline(own, "mcc", "2", f"MCC, {form.sought} against everyone else")
        headlines += [
            (f"{own[key]:.0%}", interval(own, key, "percent"), capital(key)) for key in ("sensitivity", "specificity")
        ]
        if study.is_published and len(bands := self.people.band_names) > 2:
            words = f"{bands[-1]} against {bands[0]}"
            finding.append(
                f"Measured the paper's way, for {words} with the rest left out, the MCC here was {self.papers_mcc:.3f}."
            )
            headlines.insert(0, (styled(self.papers_mcc, "2"), "measured the paper's way", f"MCC, {words} only"))
        baselines = [Rival(name, found.chances) for name, found in self.judged.items() if not found.folds]
        rows = self.people.rows
        used = Evaluation(
            self.labelled, rows, "The form", self.own, baselines, study.prevalence, "the form's own threshold"
        )
        sections = [self._form(), self._accuracy(), self.people.section(), used.in_use(study.thresholds)]
        sections += [used.by_subgroup(None)] if rows[["age", "sex", "race"]].notna().any(axis=None) else []
        scores = pd.DataFrame({"person_id": rows.person_id, "score": self.own.chances, "flagged": self.own.flagged * 1})
        return Findings(
            title=self.title,
            exportable=exportable(self, used),
            finding=finding,
            headlines=headlines,
            cautions=self._cautions(),
            sections=[*sections, self._ranking(), self.structure[0]],
            methods=self.methods(),
            results=self._results(own),
            scores=scores.assign(label=self.sample.is_case * 1, fold=self.sample.fold_of + 1).reset_index(drop=True),
            excluded=self.people.excluded,
            save=partial(form.save, accuracy),
        )

    def _results(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "items": [item.name for item in self.form.items],
            "mcc": own["mcc"],
            "mcc_interval": [own["mcc_low"], own["mcc_high"]],
            **{key: own[key] for key in ("sensitivity", "specificity", "auc")},
            "baseline_mcc": self.lines.get(AGE_AND_SEX, {}).get("mcc"),
            "chosen_by": self.method,
            "mcc_by_search": self.lines[SEARCH]["mcc"],
            "mcc_by_shap": self.lines[SHAP]["mcc"],
            "mcc_by_paper": self.lines[PAPERS]["mcc"],
            "mcc_extreme_bands_by_paper": self.papers_mcc,
            "two_cluster_mcc": self.structure[1],
            "folds_chosen": dict(zip(self.chosen.item, self.chosen.folds, strict=True)),
            "people": len(self.people.rows),
            "left_out": self.people.excluded.reason.value_counts().to_dict(),
            "bands": dict(zip(self.people.band_names, np.bincount(self.sample.bands), strict=True)),
        }

    def _cautions(self) -> list[str]:
        found, first = self.people.cautions(), self.people.questionnaire.items[0]
        if self.study.columns and not (self.study.scale or first.is_yes_or_no):
            found.append(
                f"Every number from {first.least} to {first.most} was taken as points. If one means something else, "
                'list it under "missing"; if not, set "scale".'
            )
        if not self.study.has_label:
            found.append(
                "The bands are sums of these same items, so this shows how well the form stands in for the whole "
                'scale, and not how well it finds a condition. For that, give an outside "label".'
            )
        if self.study.is_published:
            found.append(
                "The published protocol flatters its figures: "
                + "items are ranked on all rows before the folds, and " * (self.method != "fixed")
                + "the probabilities ignore anyone between the lowest band and the highest."
            )
        elif self.method != "fixed" and len(
            rare := self.chosen.query(f"in_form == 'yes' and 2 * folds <= {self.study.folds}")
        ):
            found.append(
                f"Half of the folds or more did without {in_a_list(list(rare.item))}. Other items may do as well."
            )
        return found

    def _form(self) -> Section:
        shown = {"Item": "item"} | ({"Topic": "topic"} if (self.chosen.item != self.chosen.topic).any() else {})
        shown |= {"In the form": "in_form", "Chosen": "folds:count"}
        shown |= {"By search": "by_search:count", "By SHAP": "by_shap:count"}
        ever = self.chosen.query("in_form == 'yes' or by_search + by_shap > 0")
        title = f"How many of the {self.study.folds} folds chose each item"
        words = f"{PAGE} is the page to print, and {DEFINITION} is an instrument that geras score runs."
        note = "No fold chose any other."
        if self.method == "fixed" or self.study.is_published:
            note += " These choices are the default method's, for comparison: they did not make this form."
        return Section("The form", [words, Table("items", title, ever, shown, note), *self.form.tables()])

    def _accuracy(self) -> Section:
        shown: dict[str, Any] = {"Method": "method", "MCC": "mcc:3", "First row less this": "difference:+3"}
        shown |= {capital(key): partial(_bare, key, "percent") for key in ("sensitivity", "specificity")}
        note = "All are out of fold, though the paper's protocol chose its items on all rows."
        if len(bands := self.people.band_names) > 2:
            shown["MCC, extreme bands only"] = partial(_bare, "mcc_extreme_bands", "3")
            note += f" The last column keeps only {bands[0]} and {bands[-1]}, which a clinic cannot do."
        parts = [
            Table(
                "methods", "Ways of choosing the items, and baselines", pd.DataFrame(self.lines.values()), shown, note
            )
        ]
        if self.elsewhere:
            frame = pd.DataFrame({"tested_on": n} | _performance(self.labelled, f) for n, f in self.elsewhere.items())
            shown = {"Tested on": "tested_on", "Rows": "rows:count", "Cases": "cases:count", **MEASURES}
            note = "The items and the table were chosen anew without the rows tested on, and without those people."
            parts.append(Table("validation", "Accuracy in a period or site that was held out", frame, shown, note))
        return Section("Accuracy", parts)

    def _ranking(self) -> Section:
        panels = self.curves.contrast.nunique()
        where = "once, on all rows" if self.study.is_published else "in each training fold"
        shown = {
            "Learner": "learner",
            "Item": "item",
            "Rank": "rank:count",
            "Mean absolute SHAP": "mean_absolute_shap:4",
        }
        of_curves = {
            "Learner": "learner",
            "Items": "items:count",
            "MCC": "mcc:3",
            "SD between folds": "sd_between_folds:3",
        }
        return Section(
            "Rankings and curves",
            [
                Figure(
                    "mcc_curves",
                    "MCC as items are added in order of SHAP",
                    partial(item_figures.mcc_curves, curves=self.curves),
                    f"The mean of {self.study.folds} folds. Each learner ranked the items {where}.",
                    item_figures.inches(panels),
                ),
                Figure(
                    "shap",
                    "Mean absolute SHAP value of each item",
                    partial(item_figures.importances, rankings=self.rankings, numbered=len(self.form.items)),
                    "On all rows, as a share of each learner's largest. The numbers are its first ranks.",
                    (8.6, 0.8 + 1.45 * panels),
                ),
                Table("rankings", "Each learner's ranking", self.rankings, shown, group="contrast", folded=True),
                Table("mcc_curves", "The points of the curves", self.curves, of_curves, group="contrast", folded=True),
            ],
        )

    def methods(self) -> list[str]:
        study, whole, names = self.study, self.people.questionnaire, self.people.band_names
        count, size = len(whole.items), len(self.form.items)
        least, most = min(item.least for item in whole.items), max(item.most for item in whole.items)
        turned = [item.name for item in whole.items if item.reversed]
        scale = f"Each of the {count} items scored from {least} to {most}"
        scale += f", with {'all' if len(turned) == count else in_a_list(turned)} reversed." if turned else "."
        cuts = in_a_list([f"\u201c{name}\u201d at {begins}" for name, begins in whole.bands[1:]])
        target = (
            "The form was fitted to an outside label." if study.has_label else f"Bands of the total began with {cuts}."
        )
        searched = (
            f"all {comb(count, size):,} subsets"
            if search.is_exhaustive(count, size)
            else f"subsets grown an item at a time, keeping the best {search.BEAM}"
        )
        choice = (
            f"Items were chosen in two ways. One took those that a decision tree, gradient boosting and logistic "
            f"regression most often ranked in their first {size} by mean absolute SHAP value, for {names[-1]} against "
            f"{names[0]} (Mohsen et al., 2023). The other searched {searched} for the look-up table with the highest "
            "Matthews correlation coefficient (MCC). "
        )
        if self.method == "fixed":
            choice += "Both were only for comparison: the form's items were fixed beforehand."
        elif study.is_published:
            choice += "The form is the first, ranked once on all rows."
        else:
            choice += f"Inner folds chose between them, and on all rows they chose {_METHODS[self.method]}."
        row = "total" if self.form.table.layout.by_total else "pattern of answers"
        table = (
            f"A random forest trained on {names[0]} and {names[-1]} gave each {row} a probability, flagged "
            "above a half."
            if study.is_published
            else f"The probability for each {row} was its share of cases, with a logistic model's estimate counted "
            f"as {PRIOR_PEOPLE} more people, and the threshold was that with the highest MCC in the training rows."
        )
        return [
            f"We studied complete sets of answers. {scale} {target}",
            choice,
            f"{table} Accuracy is that of the pooled predictions of {study.folds} folds, stratified by band and "
            "grouped by person. Intervals are 95%: the delta method's for the MCC, and Wilson's for shares.",
            "The six learners had scikit-learn's default settings, and the SVM trained on a random sample where there "
            f"were over {SVM_PATTERNS:,} patterns. SHAP values were of each learner's probability, or the SVM's "
            "margin, by permutation sampling. After a quantile transform, the answers were projected by principal "
            f"components, t-SNE (perplexity {embedding.PERPLEXITY}), UMAP ({embedding.NEIGHBOURS} neighbours) and "
            "factor analysis, and clustered by k-means.",
        ]
