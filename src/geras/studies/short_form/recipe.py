"""Choose a form's items, judge the whole choice out of fold, and set the paper's method and the baselines beside it."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from geras.models.cross_fitting import CrossFitted
from geras.models.folds import Split, dealt
from geras.models.items.choice import Choice, LeftOut, Sample
from geras.models.items.learners import fitted
from geras.models.items.look_up import LookUp, best_cut
from geras.models.items.patterns import Patterns, Points, Whole
from geras.models.items.ranking import held_out_mcc
from geras.report.findings import Findings
from geras.stats.labelled import Labelled
from geras.studies.shared.evaluation import AGE_AND_SEX, held_out_settings
from geras.studies.short_form import write_up
from geras.studies.short_form.curves import Contrast, pairs_of, rankings_and_curves
from geras.studies.short_form.form import Form
from geras.studies.short_form.respondents import Respondents, read_respondents
from geras.studies.short_form.scale import fixed_items, own_wording, questionnaire_of
from geras.studies.short_form.settings import ShortForm
from geras.studies.short_form.structure import structure
from geras.studies.study import TableRun

Way = Callable[[LeftOut], LookUp]  # Makes a form without some folds.


def run(study: ShortForm, run: TableRun) -> Findings:
    questionnaire = questionnaire_of(study, run)
    fixed, wording = fixed_items(study, questionnaire), own_wording(study, questionnaire, run)
    people = read_respondents(study, questionnaire, run)
    sample = _sample(study, people, slice(None))
    labelled = Labelled.of(sample.is_case, people.rows.person_id)
    held_out = held_out_settings(study, people, people.rows, labelled)

    choice = Choice(sample, study.items if fixed is None else len(fixed), study.seed, run.threads, run.steps)
    ways = _ways(study, choice, fixed)
    final = next(iter(ways.values()))(())
    judged = {name: sample.cross_fit(way) for name, way in ways.items()}
    judged |= {name: _logistic(sample, x) for name, x in _baselines(study, people)}

    pairs = pairs_of(sample, people.band_names)
    everyone = Contrast(f"{people.band_names[-1]} against everyone else", sample.bands >= 0, sample.is_case)
    rankings, curves = rankings_and_curves(
        sample,
        [everyone] * (len(pairs) > 1) + pairs,
        [item.name for item in questionnaire.items],
        up_to=study.curves_up_to,
        rank_once=study.is_published,
        seed=study.seed,
        steps=run.steps,
        threads=run.threads,
    )
    return write_up.Shortened(
        study=study,
        people=people,
        sample=sample,
        labelled=labelled,
        form=Form(study, people, final, wording),
        method="fixed" if fixed is not None else "shap" if study.is_published else choice.method(),
        judged=judged,
        papers_mcc=_papers_mcc(study, sample, pairs[0], ways[write_up.PAPERS](()).items),
        elsewhere=dict(_elsewhere(study, run, people, fixed, held_out)),
        rankings=rankings,
        curves=curves,
        structure=structure(study, run, sample, pairs, people.band_names),
    ).findings()


def _sample(study: ShortForm, people: Respondents, rows: "slice | np.ndarray") -> Sample:
    bands, ids = people.bands[rows], people.rows.person_id.factorize()[0][rows]
    return Sample(people.x[rows], bands, dealt(bands, ids, study.folds, study.seed), people.levels)


def _ways(study: ShortForm, choice: Choice, fixed: Whole | None) -> dict[str, Way]:
    """The study's own comes first."""
    sample = choice.sample

    def papers(left_out: LeftOut) -> LookUp:
        items = fixed if fixed is not None and study.is_published else choice.by("shap")(()).items
        train = sample.without(left_out) & sample.is_extreme
        return LookUp.by_forest(sample.x[train], sample.is_case[train], items, sample.levels, study.seed)

    own: dict[str, Way] = {write_up.PAPERS: papers} if study.is_published else {}
    if fixed is not None:
        own[write_up.FIXED] = lambda left_out: sample.look_up(fixed, left_out)
    rest = {write_up.NESTED: choice.form, write_up.SEARCH: choice.by("search"), write_up.SHAP: choice.by("shap")}
    return own | rest | {write_up.PAPERS: papers}


def _papers_mcc(study: ShortForm, sample: Sample, extremes: Contrast, items: Whole) -> float:
    """Its headline: the mean over folds, with boosting, between the two extreme bands."""
    halves = (
        [extremes.patterns(sample, (sample.fold_of == n) == held) for held in (False, True)] for n in sample.folds
    )
    return float(np.mean([held_out_mcc("boosting", train, test, items, study.seed) for train, test in halves]))


def _baselines(study: ShortForm, people: Respondents) -> Iterator[tuple[str, Points]]:
    rows = people.rows
    groups = [name for name in ("sex", "age_group") if 1 < rows[name].nunique() <= 20]
    terms = [pd.get_dummies(rows[name]) for name in groups]
    terms += [rows.age.fillna(rows.age.median()).round()] if rows.age.nunique() > 1 else []
    if terms:
        has_age, has_sex = groups != ["sex"] or len(terms) > 1, "sex" in groups
        yield (
            AGE_AND_SEX if has_age and has_sex else "Age" if has_age else "Sex",
            np.column_stack(terms).astype(np.uint8),
        )
    if study.has_label:
        totals = people.x.sum(axis=1, keepdims=True)
        yield write_up.WHOLE, (totals * min(1, 255 / max(1, totals.max()))).astype(np.uint8)


def _logistic(sample: Sample, x: Points) -> CrossFitted:
    chances, flagged = np.empty(len(x)), np.empty(len(x), bool)
    for test in (sample.fold_of == fold for fold in sample.folds):
        predict = fitted("logistic", train := Patterns.of(x[~test], sample.is_case[~test]), 0)
        chances[test] = predict(x[test])
        flagged[test] = chances[test] > best_cut(predict(train.x), train)
    return CrossFitted(chances, flagged, [])


def _elsewhere(
    study: ShortForm, run: TableRun, people: Respondents, fixed: Whole | None, held_out: Mapping[str, Sequence[Split]]
) -> Iterator[tuple[str, CrossFitted]]:
    """The whole procedure again, for each period or site that it has not seen."""
    size = study.items if fixed is None else len(fixed)
    for name, splits in held_out.items():
        chances, flagged = np.full(len(people.x), np.nan), np.zeros(len(people.x), bool)
        for train, test in splits:
            sizes = [
                people.rows.person_id[train & (people.bands == n)].nunique() for n in range(len(people.band_names))
            ]
            if min(sizes) < study.folds:
                raise people.error(
                    f'Without "{name}", a band has {min(sizes)} people, too few for {study.folds} folds.'
                )
            choice = Choice(_sample(study, people, train), size, study.seed, run.threads, run.steps, nested=False)
            chances[test], flagged[test] = next(iter(_ways(study, choice, fixed).values()))(()).predict(people.x[test])
        yield name, CrossFitted(chances, flagged, [])
