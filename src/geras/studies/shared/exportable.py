"""The pieces for export that several studies share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.instruments.patterns import CodeLists
from geras.records.systems import TITLES
from geras.report.exportable import BASIS, HOLDERS, WORDS, Estimates, Flow, Piece, Predictions, Traits
from geras.report.findings import Table
from geras.studies.shared.cohort_section import usual_traits
from geras.studies.shared.evaluation import Evaluation
from geras.studies.study import AnyStudy

IS_CASE = {BASIS: ["is_case"]}
_CODES_IN_A_ROW = 500  # A spreadsheet's cell holds only so many.


def cautions(study: AnyStudy) -> list[str]:
    published = "This follows the published protocol, which flatters its figures."
    return [*filter(None, [study.remark]), *[published] * study.is_published]


def flow(cohort: Cohort, name: str, whose: str, ending: str) -> Flow:
    people = pd.concat([cohort.frame()[["person_id"]], cohort.excluded()[["person_id", "reason"]]], ignore_index=True)
    return Flow(name, whose, cohort.flow[0].words, ending, [stage.words for stage in cohort.flow[1:]], people)


def traits(rows: pd.DataFrame, groups: Mapping[str, Any], described: pd.DataFrame) -> Traits:
    group = np.select([np.asarray(members, bool) for members in groups.values()], list(groups), "")
    people = described.assign(person_id=rows.person_id, group=group)
    return Traits("characteristics", "Characteristics", list(groups), people[group != ""])


def cohort(studied: Cohort, rows: pd.DataFrame, groups: Mapping[str, Any], more: pd.DataFrame) -> list[Piece]:
    described = pd.concat([usual_traits(rows), more], axis=1)
    return [flow(studied, "cohort_flow", "the cohort", "studied"), traits(rows, groups, described)]


def predictions(judged: Evaluation, thresholds: Sequence[float], threshold: float | None = None) -> Predictions:
    """They are flagged at the threshold, or without one at that which the training folds chose."""
    chances, labelled = judged.fitted.chances, judged.labelled
    people = judged.rows[["person_id", "age", "sex", "race"]].assign(
        is_case=labelled.is_case,
        weight=labelled.weights,
        score=chances,
        flagged=judged.fitted.flagged if threshold is None else chances >= threshold,
    )
    rule = judged.own_threshold if threshold is None else f"the cut-off of {threshold:g}"
    return Predictions(rule, [t for t in thresholds if t != threshold], judged.prevalence, people)


def discrimination(judged: Evaluation, elsewhere: Table | None, meaning: str, note: str = "") -> list[Piece]:
    people = judged.rows[["person_id"]].assign(is_case=judged.labelled.is_case)
    rows = [line | IS_CASE for line in judged.comparison.values()]
    for row, rival in zip(rows[1:], judged.rivals, strict=True):
        if rival.scores is not None and np.isnan(rival.scores).any():
            people[rival.title], row[BASIS] = (
                people.is_case.astype("boolean").mask(np.isnan(rival.scores)),
                [rival.title],
            )
    shown = {"Model": "model", "AUC": "auc:3", "First row less this": "difference:+3", "p": "difference_p:p"}
    title = "Discrimination, beside the baselines"
    models = Estimates("models", title, rows, shown, note, headline=("auc", meaning), people=people)
    return [models, *([validation(elsewhere)] if elsewhere else [])]


def validation(elsewhere: Table) -> Estimates:
    """Without the numbers of people, which are in no other table, and only where neither class is small."""
    rows = [row | {HOLDERS: row.get("fewest_people", 0)} for row in elsewhere.frame.to_dict("records")]
    shown = {heading: str(how) for heading, how in elsewhere.shown.items() if not str(how).endswith(":count")}
    return Estimates(elsewhere.name, elsewhere.title, rows, shown, elsewhere.note)


def codes(lists: Mapping[str, CodeLists], title: str, holders: Mapping[str, int] | None = None) -> Estimates:
    rows = [
        {"list": name, "system": TITLES[system], "codes": " ".join(patterns[first : first + _CODES_IN_A_ROW])}
        | ({HOLDERS: holders[name]} if holders else {})
        for name, by_system in lists.items()
        for system, patterns in by_system.items()
        if patterns and not (system == "icd10" and patterns == by_system.get("icd10cm"))
        for first in range(0, len(patterns), _CODES_IN_A_ROW)
    ]
    note = "Codes have no dots. A star stands for any ending, and a hyphen for a range."
    return Estimates("codes", title, rows, {"System": "system", "Codes": "codes"}, note, "list", folded=True)


def topic_words(top_words: Sequence[str], people_with_word: Mapping[str, int]) -> dict[str, Any]:
    return {WORDS: [(word, people_with_word.get(word, 0)) for word in top_words]}


def agreement(lines: Iterable[Mapping[str, Any]], decimals: int = 2) -> list[Piece]:
    """Reviewers get letters. With two decimals, a kappa would count the items on which they differ."""
    names: dict[str, int] = {}
    rows = [
        {
            "pair": "Reviewers "
            + " and ".join(chr(65 + names.setdefault(line[k], len(names))) for k in ("first", "second"))
        }
        | {name: value for name, value in line.items() if name.startswith("kappa")}
        for line in lines
    ]
    shown = {"": "pair", "Kappa": f"kappa:{decimals}"}
    return [Estimates("agreement", "Agreement between reviewers, before adjudication", rows, shown)] * bool(rows)
