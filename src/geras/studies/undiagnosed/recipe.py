"""Learn what the diagnosed looked like beforehand, score the undiagnosed, and draw charts to review."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from geras import progress
from geras.cohorts.cohort import Cohort
from geras.cohorts.conditions import Condition, find_condition
from geras.errors import GerasError
from geras.features.claims import with_visits
from geras.features.matrix import Features
from geras.features.notes import with_notes
from geras.models.cross_fitting import CrossFitted, Fitter
from geras.models.folds import fold_numbers, leaving_out
from geras.models.screened import ScreenedLogistic, ScreenedUnpenalised
from geras.report.findings import Findings
from geras.stats.estimates import NotEstimableError
from geras.stats.labelled import Labelled
from geras.store.reviews import Reviews
from geras.studies import evaluation
from geras.studies.cohort_section import require_both_classes
from geras.studies.evaluation import Evaluation
from geras.studies.study import Run
from geras.studies.undiagnosed import charts
from geras.studies.undiagnosed.people import People
from geras.studies.undiagnosed.predictors import WORD, Predictors
from geras.studies.undiagnosed.review_section import Review
from geras.studies.undiagnosed.settings import Undiagnosed
from geras.studies.undiagnosed.write_up import MODEL_TITLE, NO_GAP, Ranked, first_finding

_LEAST_HOLDERS = 3


def run(study: Undiagnosed, run: Run) -> Findings:
    condition = _condition(study, run)
    people = People(study, run.records, condition)
    matched, days = people.matched(), study.window_days - study.gap_days
    today = None if study.is_published else people.undiagnosed_today()

    # Training looks back from the start of the gap, so that it does not learn the referral.
    before_gap, topics = with_visits(matched.both.earlier(study.gap_days), days), None
    if people.has_notes:
        before_gap, notes = with_notes(before_gap, days)
    rows = matched.both.frame().join(before_gap.frame().filter(["visits", "notes"]))
    require_both_classes(matched.cases, rows, rows.is_case, "diagnosed, with a matched control,")
    labelled = Labelled.of(rows.is_case, rows.matched_set, rows.weight)
    held_out = evaluation.held_out_settings(study, matched.cases, rows.assign(person_id=rows.matched_set), labelled)
    if people.has_notes:
        topics = study.topics.fitted(notes, study.seed, run)
    predictors = Predictors(condition.own_codes, topics, study.is_published, run.threads, run.steps)
    features, rare = _common_and_rare(predictors.of(before_gap, days))

    fitter, model = Fitter(labelled, run.steps, run.threads), _model(study, features)
    fold_of = fold_numbers(labelled, study.folds, study.seed)
    try:
        splits, final = leaving_out(fold_of), fitter.fit("the model", model, features)
    except NotEstimableError as problem:
        raise GerasError(
            f"The model of {rows.is_case.sum():,} cases could not be fitted: it {problem}.\nWithout a penalty it needs "
            'many more cases than features. Use the default protocol, or gain cases with a shorter "window_days".'
        ) from None
    if study.is_published:
        fitted = CrossFitted(final["chances"], final["chances"] >= final["threshold_"], [final])
    else:
        fitted = fitter.cross_fit("the model, out of fold", model, features, splits)
    by_person = Labelled.of(rows.is_case, weights=rows.weight)
    judged = Evaluation(by_person, rows, MODEL_TITLE, fitted, evaluation.baselines(fitter, rows, splits), None)
    progress.say(first_finding(judged, condition))
    if study.gap_days:
        whole, _ = _common_and_rare(_together(features, _together(rare, predictors.of(matched.both, study.gap_days))))
        without_gap = evaluation.rival(fitter, NO_GAP, _model(study, whole), whole, splits)
        judged = replace(judged, rivals=[*judged.rivals, without_gap])
        del whole

    if today is None:
        scored = rows.assign(score=fitted.chances)[~rows.is_case]
    else:
        trained_in = pd.Series(fold_of, rows.person_id)
        scored = _scored(today, predictors, days, features.names, [*fitted.folds, final], trained_in)
    with Reviews(run.folder) as reviews:
        sample = charts.frozen_sample(study, reviews, condition, scored, rows)
        load = charts.offer(sample, reviews, condition, run.records)
        review = Review(study, condition.name, sample, reviews.answers(charts.KIND), load)
    elsewhere = evaluation.elsewhere(fitter, fitter.predictor(model, features), rows, held_out) if held_out else None
    return Ranked(study, people, matched, today, features, topics, final, judged, elsewhere, scored, review).findings()


def _condition(study: Undiagnosed, run: Run) -> Condition:
    condition = find_condition(study.condition, study.name, run.records)
    specialties = () if "any" in study.specialties else study.specialties or condition.specialties
    condition = replace(condition, keywords=study.keywords or condition.keywords, specialties=specialties)
    return condition.narrowed() if study.is_published else condition


def _common_and_rare(features: Features) -> tuple[Features, Features]:
    holders = features.holders()
    is_rare = (holders < _LEAST_HOLDERS) & holders.index.str.contains(": ")
    return features.only(list(holders.index[~is_rare])), features.only(list(holders.index[is_rare]))


def _together(first: Features, second: Features) -> Features:
    names = sorted(dict.fromkeys([*first.names, *second.names]), key=lambda name: name.startswith(f"{WORD}: "))
    return first.only(names).either(second.only(names))


def _model(study: Undiagnosed, features: Features) -> Any:
    if study.is_published:
        return ScreenedUnpenalised()
    words = sum(name.startswith(f"{WORD}: ") for name in features.names)
    return ScreenedLogistic(always=2, words_from=len(features.names) - words, seed=study.seed)


def _scored(
    today: Cohort, predictors: Predictors, days: int, names: list[str], fits: list[Any], trained_in: "pd.Series[int]"
) -> pd.DataFrame:
    """A control is scored by the fold that held them out, and anyone else by the last fit, which is to all."""
    coefficients = np.column_stack([fit["coef_"] for fit in fits])
    used = np.flatnonzero(coefficients.any(axis=1))
    features, rows = predictors.of(today, days, [names[place] for place in used]), today.frame()
    log_odds = features.matrix @ coefficients[used] + [float(fit["intercept_"]) for fit in fits]
    own = rows.person_id.map(trained_in).fillna(len(fits) - 1).to_numpy(int)
    return rows.assign(score=expit(log_odds[np.arange(len(rows)), own]).round(10))
