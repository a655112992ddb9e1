"""Learn what the diagnosed looked like beforehand, score the undiagnosed, and draw charts to review."""

from dataclasses import asdict, replace
from functools import partial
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
from geras.features.notes import WindowNotes, with_notes
from geras.features.topics import people_with_top_words
from geras.models.cross_fitting import CrossFitted, Fitter
from geras.models.folds import fold_numbers, leaving_out
from geras.models.screened import ScreenedLogistic, ScreenedUnpenalised
from geras.report.findings import Findings
from geras.stats.estimates import NotEstimableError
from geras.stats.labelled import Labelled
from geras.store.reviews import Reviews
from geras.studies.shared import evaluation
from geras.studies.shared.cohort_section import require_both_classes
from geras.studies.shared.evaluation import Evaluation
from geras.studies.shared.frozen import MATCHED, Baseline, Profile, systems_seen
from geras.studies.study import Run
from geras.studies.undiagnosed import charts
from geras.studies.undiagnosed.frozen import Ranker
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
    before_gap, notes = with_visits(matched.both.earlier(study.gap_days), days), None
    if people.has_notes:
        before_gap, notes = with_notes(before_gap, days)
    rows = matched.both.frame().join(before_gap.frame().filter(["visits", "notes"]))
    require_both_classes(matched.cases, rows, rows.is_case, "diagnosed, with a matched control,")
    labelled = Labelled.of(rows.is_case, rows.matched_set, rows.weight)
    held_out = evaluation.held_out_settings(study, matched.cases, rows.assign(person_id=rows.matched_set), labelled)
    topics = study.topics.fitted(notes, study.seed, run) if notes else None
    predictors = Predictors(condition.not_predictors(run.records), topics, study.is_published)
    features_of = partial(_features, predictors, run)
    features, rare = _common_and_rare(features_of(before_gap, days, notes))

    fitter, model = Fitter(labelled, run.steps, run.threads), _model(study, features)
    fold_of = fold_numbers(labelled, study.folds, study.seed)
    try:
        splits, final = leaving_out(fold_of), fitter.fit("the model", model, features)
    except NotEstimableError as problem:
        if not study.is_published:
            raise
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
        whole, _ = _common_and_rare(_together(features, _together(rare, features_of(matched.both, study.gap_days))))
        without_gap = evaluation.rival(fitter, NO_GAP, _model(study, whole), whole, splits)
        judged = replace(judged, rivals=[*judged.rivals, without_gap])
        del whole

    if today is None:
        scored = rows.assign(score=fitted.chances)[~rows.is_case]
        of_scored = Features(features.matrix[~labelled.is_case], scored.index, features.names)
    else:
        fits = [*fitted.folds, final]
        used = np.flatnonzero(np.any([fit["coef_"] for fit in fits], axis=0))
        of_scored = features_of(today, days, wanted=[features.names[place] for place in used])
        scored = _scored(today.frame(), of_scored, used, fits, pd.Series(fold_of, rows.person_id))
    with Reviews(run.folder) as reviews:
        sample = charts.frozen_sample(study, reviews, condition, scored, rows)
        load = charts.offer(sample, reviews, condition, run.records)
        review = Review(study, condition.name, sample, reviews.answers(charts.KIND), load)
    elsewhere = evaluation.elsewhere(fitter, fitter.predictor(model, features), rows, held_out) if held_out else None
    used = np.flatnonzero(final["coef_"])
    profile = _profile(study, condition, before_gap, review, scored, float(final["threshold_"]))
    names = [features.names[place] for place in used]
    ranker = Ranker(profile, predictors, names, final["coef_"][used], float(final["intercept_"]))
    return Ranked(
        study=study,
        people=people,
        matched=matched,
        today=today,
        features=features,
        ranker=ranker,
        baseline=Baseline.of(ranker.of(of_scored), scored),
        evaluation=judged,
        elsewhere=elsewhere,
        scored=scored,
        review=review,
        people_with_word=people_with_top_words(topics, notes, run.threads) if topics and notes else {},
    ).findings()


def _features(
    predictors: Predictors,
    run: Run,
    cohort: Cohort,
    days: int,
    notes: WindowNotes | None = None,
    wanted: list[str] | None = None,
) -> Features:
    """All of them, with age and sex first and words last; or those `wanted`."""
    if predictors.topics and not notes:
        _, notes = with_notes(cohort, days)
    found = predictors.of_records(cohort, days, notes)
    if notes:
        found = found.beside(run.in_any_note(cohort, notes, predictors.reader(wanted)))
    return found if wanted is None else found.only(wanted)


def _profile(
    study: Undiagnosed, condition: Condition, trained: Cohort, review: Review, scored: pd.DataFrame, threshold: float
) -> Profile:
    days, calibration = study.window_days - study.gap_days, review.calibration(scored.score)
    simulated = "The probabilities come from a review by simulated reviewers."
    return Profile(
        study=study.NAME,
        condition=study.condition if isinstance(study.condition, str) else asdict(condition),
        window_days=study.window_days,
        feature_days=days,
        min_age=study.min_age,
        threshold=threshold,
        scale=MATCHED,
        systems=systems_seen(trained, days, any_icd=not study.is_published),
        calibration=calibration,
        cautions=[simulated] * bool(calibration and review.answers.simulated.any()),
        own={"visit_days": study.visit_days},
    )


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
    rows: pd.DataFrame, features: Features, used: Any, fits: list[Any], trained_in: "pd.Series[int]"
) -> pd.DataFrame:
    """A control is scored by the fold that held them out, and anyone else by the last fit, which is to all."""
    coefficients = np.column_stack([fit["coef_"] for fit in fits])
    log_odds = features.matrix @ coefficients[used] + [float(fit["intercept_"]) for fit in fits]
    own = rows.person_id.map(trained_in).fillna(len(fits) - 1).to_numpy(int)
    return rows.assign(score=expit(log_odds[np.arange(len(rows)), own]).round(10))
