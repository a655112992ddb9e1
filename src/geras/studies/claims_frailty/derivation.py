"""Derive an index against measured frailty, compare it with other models, and follow those whom it flags."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from geras import progress
from geras.cohorts.tables import labelled_cohort, with_covariates, with_own_outcomes
from geras.errors import GerasError
from geras.features.claims import conditions, with_visits
from geras.features.matrix import Features
from geras.features.people import age_and_sex
from geras.models.cross_fitting import CrossFitted, Fitter
from geras.models.folds import Split, fold_numbers, leaving_out
from geras.models.linear import AdaptiveLasso, Logistic, Stepwise
from geras.models.trees import BoostedTrees, random_forest
from geras.report.findings import Findings
from geras.stats.labelled import Labelled
from geras.studies.claims_frailty.index_file import Candidates
from geras.studies.claims_frailty.others import followed, with_others
from geras.studies.claims_frailty.published import horizon_of
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.claims_frailty.write_up import LASSO, Derived, first_finding
from geras.studies.shared import evaluation
from geras.studies.shared.cohort_section import require_both_classes
from geras.studies.shared.evaluation import Evaluation, Rival
from geras.studies.shared.frozen import systems_seen
from geras.studies.shared.validity import Validity
from geras.studies.study import Run

_USUAL = ("segal_race_free", "charlson")


def run(study: ClaimsFrailty, run: Run) -> Findings:
    candidates = Candidates.of(study, run.records)
    definition = candidates.definition()
    records, own = with_own_outcomes(run.records, study.outcome_dates, study.date_format)
    if study.race and not records.engine.any(f"{records.relations['people']} WHERE race IS NOT NULL"):
        raise GerasError("Race is a candidate, and the data give no one's. Set race = false.")
    cohort, is_fried = labelled_cohort(study.labels, records, study.date_format)
    cohort = cohort.alive_and_seen(study.window_days, study.min_age or 65 * study.is_published)
    cohort = cohort.scored([definition]).without_missing(f"score: {study.name}_status")
    cohort = with_covariates(with_visits(cohort, study.window_days), study.covariates, study.date_format)
    cohort, others = with_others(cohort, study, _USUAL)
    rows = cohort.frame().astype({"label": bool})
    require_both_classes(cohort, rows, rows.label, "frail")

    # The paper treats two visits of one person as two people.
    labelled = Labelled.of(rows.label, None if study.is_published else rows.person_id)
    held_out = evaluation.held_out_settings(study, cohort, rows, labelled)
    firsts = rows.drop_duplicates("person_id")
    horizon = study.horizon_days or horizon_of(run.records, firsts)
    outcomes, cautions = followed(cohort, study, horizon, own) if horizon else ({}, [])
    outcomes = {name: found[found.index.isin(firsts.index)] for name, found in outcomes.items()}

    # Like the claims, age is as of the day before.
    terms = age_and_sex(rows).assign(age_years=rows.exact_age - 1 / 365.25, white=rows.race == "white")
    present = conditions(cohort, definition, rows.index).informative(study.min_holders)
    features = Features.of(terms[candidates.terms]).beside(present)

    fitter = Fitter(labelled, run.steps, run.threads)
    splits = leaving_out(fold_numbers(labelled, study.folds, study.seed))
    lasso = AdaptiveLasso(study.folds, () if study.is_published else (0, 1), not study.is_published, study.seed)
    final = fitter.fit("the index", lasso, features)

    def judge(title: str, candidates: Features) -> CrossFitted:
        if not study.is_published:
            return fitter.cross_fit(f"{title}, out of fold", lasso, candidates, splits)
        fit = final if candidates is features else fitter.fit(title, lasso, candidates)
        return CrossFitted(fit["held_out_"], fit["held_out_"] >= fit["threshold_"], [fit])

    fitted = judge("the adaptive lasso", features)
    judged = Evaluation(labelled, rows, LASSO, fitted, evaluation.baselines(fitter, rows, splits), study.prevalence)
    progress.say(first_finding(judged))

    rivals = [*judged.rivals, *_rivals(study, fitter, features, present, rows, splits)]
    if "interaction" in study.compare:  # Judged as the index is, or the paper's optimism would count against it.
        found = judge("the lasso with age by sex", features.beside(age_by_sex(rows)))
        rivals.append(Rival(f"{LASSO}, with age by sex", found.chances, variables=evaluation.variables_in(found)))
    rivals += [
        Rival(other.title, other.scores(rows).to_numpy()) for other in others if other.scores(rows).notna().any()
    ]
    scores = pd.Series(final["chances"] if study.is_published else fitted.chances, rows.index)
    frail = {f"this index \u2265 {study.cut_off:g}": scores >= study.cut_off}
    frail["Fried phenotype" if is_fried else "Measured frailty"] = rows.label
    frail |= {other.rule: other.is_frail(rows) for other in others if other.scores(rows).notna().any()}
    is_frail = pd.DataFrame(frail).astype("boolean").loc[firsts.index]

    return Derived(
        study=study,
        cohort=cohort,
        is_fried=is_fried,
        candidates=candidates,
        features=features,
        final=final,
        systems={*systems_seen(cohort, study.window_days, any_icd=False)} - {"snomed"},
        evaluation=replace(judged, rivals=rivals),
        elsewhere=evaluation.elsewhere(fitter, fitter.predictor(lasso, features), rows, held_out) if held_out else None,
        others=others,
        validity=Validity(firsts, is_frail, outcomes, horizon, study.is_published, run) if outcomes else None,
        cautions=cautions,
    ).findings()


def age_by_sex(rows: pd.DataFrame) -> Features:
    """Age is centred, or the product would be little more than sex again."""
    terms = age_and_sex(rows)
    return Features.of(pd.DataFrame({"age by sex": (terms.age - terms.age.mean()) * terms.male}))


def _rivals(
    study: ClaimsFrailty,
    fitter: Fitter,
    features: Features,
    present: Features,
    rows: pd.DataFrame,
    splits: Sequence[Split],
) -> Iterator[Rival]:
    counted = Features.of(age_and_sex(rows).assign(conditions=present.held()))
    models: dict[str, list[tuple[str, Any, Features]]] = {
        "count": [("Age, sex and a count of conditions", Logistic(), counted)],
        "unpenalised": [("Unpenalised, all candidates", Logistic(), features)],
        "forward": [("Forward stepwise", Stepwise("forward"), features)],
        "backward": [("Backward stepwise", Stepwise("backward"), features)],
        "forest": [
            ("Random forest", random_forest(len(rows) * (study.folds - 1) // study.folds, study.seed), features)
        ],
        "boosting": [(f"Gradient boosting, depth {d}", BoostedTrees(d, study.seed), features) for d in (1, 2, 3)],
    }
    for name in filter(study.compare.__contains__, models):
        yield from (evaluation.rival(fitter, *model, splits) for model in models[name])
