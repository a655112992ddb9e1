"""From labels and two years of records to a chosen model, judged on people who had no part in choosing it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from geras import progress
from geras.cohorts.cohort import Cohort
from geras.cohorts.tables import labelled_cohort, with_covariates
from geras.features.claims import with_visits
from geras.features.classes import read_drug_classes
from geras.features.notes import WindowNotes, with_notes
from geras.features.readings import Readings
from geras.models.contest import Contest, Rows, winner, within
from geras.models.cross_fitting import CrossFitted, Fitter
from geras.models.folds import Split, fold_numbers, leaving_out
from geras.records.tables import Records
from geras.report.findings import Findings
from geras.stats.labelled import Labelled
from geras.studies.detection import people
from geras.studies.detection.approaches import Approaches
from geras.studies.detection.comparison import Comparison
from geras.studies.detection.detector import Detector
from geras.studies.detection.predictors import Coding, all_ngrams, gathered, note_reader
from geras.studies.detection.settings import AUGMENTED, GERIATRIC, NGRAMS, SELECTED, STRUCTURED, Detection
from geras.studies.detection.terms import PAPERS_TERMS, Ranking, experts_terms
from geras.studies.detection.write_up import CHOSEN, Detected, first_finding
from geras.studies.shared import evaluation
from geras.studies.shared.cohort_section import require_both_classes
from geras.studies.shared.evaluation import Evaluation
from geras.studies.shared.frozen import PROBABILITY, Baseline, Profile, systems_seen, youngest
from geras.studies.study import Run
from geras.text import lexicon

DEVELOPMENT_SHARE = 0.3


def run(study: Detection, run: Run) -> Findings:
    chosen_terms = experts_terms(study.terms, run.records, run.folder)
    coding = _coding(study, run.records, chosen_terms or PAPERS_TERMS)
    cohort, notes, is_measured = _cohort(study, run.records)
    rows = cohort.frame().astype({"label": bool})
    require_both_classes(cohort, rows, rows.label, "with the label")
    labelled = Labelled.of(rows.label, rows.person_id)
    held_out = evaluation.held_out_settings(study, cohort, rows, labelled)

    # Experts see n-grams ranked on the development people, who then cannot vouch for the experts' terms.
    fold_of, everyone = fold_numbers(labelled, study.folds, study.seed), np.ones(len(rows), bool)
    development = _for_development(rows.person_id)
    unseen = ~development if chosen_terms and not study.terms_chosen_blind else everyone
    if study.is_published:
        tenth = fold_numbers(labelled, 10, study.seed)
        judged, splits, final_split = (
            unseen & (tenth > 7),
            [(tenth < 7, tenth > 7)],
            (tenth < 7, [(tenth < 7, tenth == 7)]),
        )
    else:
        judged, splits, final_split = unseen, leaving_out(fold_of), (everyone, within(everyone, fold_of))

    selects = {NGRAMS, SELECTED} & set(study.approaches)
    said = Readings(note_reader(coding), run.records.engine, run.work, run.threads).of(notes) if notes else None
    ngrams = all_ngrams(notes, rows.index, coding, study.min_holders, run.threads) if notes and selects else None
    approaches = Approaches(
        predictors := gathered(cohort, rows, said, coding, ngrams), labelled.is_case, study.min_holders
    )
    if not (possible := list(filter(approaches.possible, dict.fromkeys(study.approaches)))):
        raise cohort.error("The records before the index dates give none of these approaches a feature.")
    contest = Contest(
        labelled,
        possible,
        approaches.features,
        {AUGMENTED: STRUCTURED},
        approaches.predictors.has_term,
        list(dict.fromkeys(study.learners)),
        study.is_published,
        study.seed,
        approaches.key,
        run.steps,
        run.threads,
    )

    def compared(some: Sequence[Split]) -> Comparison:
        inner = [
            final_split[1] if study.is_published and some is splits else within(train, fold_of) for train, _ in some
        ]
        contest.fit(
            [rows for (train, _), own in zip(some, inner, strict=True) for rows in (train, *(t for t, _ in own))]
        )
        return Comparison(contest, some, inner, judged if some is splits else everyone)

    comparison, fitter = compared(splits), Fitter(labelled, run.steps, run.threads)
    chances, flagged = comparison.out_of_fold(comparison.winners)
    fitted = CrossFitted(
        chances[judged], flagged[judged], [{"threshold_": v.reading.threshold} for v in comparison.winners]
    )
    rivals = [
        r if r.scores is None else replace(r, scores=r.scores[judged])
        for r in evaluation.baselines(fitter, rows, splits)
    ]
    judgement = Evaluation(
        labelled[judged], rows[judged], CHOSEN, fitted, rivals + comparison.rivals(), study.prevalence
    )
    progress.say(first_finding(judgement))

    def elsewhere(_: str, some: Sequence[Split]) -> np.ndarray:
        found = compared(some)
        return found.out_of_fold(found.winners)[0]

    final = winner(contest.verdicts(*final_split))
    model, x, names = contest.model(final)
    profile = _profile(study, cohort, is_measured, final.reading.threshold, bool(notes))
    usual = np.median(x, axis=0)
    detector = Detector(profile, final.approach, final.learner, predictors.coding, names, model, final.reading, usual)
    # A model is surer of those that it was fitted on than it will be of new people.
    baseline = Baseline.of(replace(detector.of(predictors), scores=chances[judged]), rows)
    return Detected(
        study=study,
        cohort=cohort,
        rows=rows,
        is_measured=is_measured,
        approaches=approaches,
        comparison=comparison,
        evaluation=judgement,
        chances=chances,
        ranking=Ranking.offered(approaches, rows, development, notes, chosen_terms, run.folder) if notes else None,
        set_apart=int((~unseen).sum()),
        detector=detector,
        baseline=baseline,
        elsewhere=evaluation.elsewhere(fitter, elsewhere, rows, _without(held_out, ~unseen)) if held_out else None,
        explained=people.explained(comparison, predictors, cohort, said, study.pages, run.threads),
    ).findings()


def _profile(study: Detection, cohort: Cohort, is_measured: bool, threshold: float, has_notes: bool) -> Profile:
    return Profile(
        study=study.NAME,
        condition="frailty" if is_measured and study.definition in ("fried", "sppb") else "sarcopenia",
        window_days=study.window_days,
        feature_days=study.window_days,
        min_age=youngest(cohort.frame(), study.min_age),
        threshold=threshold,
        scale=PROBABILITY,
        systems=systems_seen(cohort, study.window_days, any_icd=True),
        measured_by=(study.definition, study.stage and study.stage.lower()),
        is_guess=not is_measured,
        own={"has_notes": has_notes},
    )


def _without(settings: dict[str, list[Split]], unfit: Rows) -> dict[str, list[Split]]:
    return {name: [(train, test & ~unfit) for train, test in splits] for name, splits in settings.items()}


def _coding(study: Detection, records: Records, terms: Sequence[str]) -> Coding:
    given = study.sentences
    if isinstance(given, str):
        selecting = lexicon.built_in() if given == GERIATRIC else None
    else:
        is_umls = isinstance(given, Path) and given.is_dir()
        selecting = (lexicon.from_umls if is_umls else lexicon.from_table)(given, records.engine)
        records.paths += selecting.paths
    classes = {} if study.drug_classes is None else read_drug_classes(study.drug_classes, records)
    return Coding(study.window_days, classes, terms, study.is_published, selecting)


def _cohort(study: Detection, records: Records) -> tuple[Cohort, WindowNotes | None, bool]:
    days, stage = study.window_days, study.stage and study.stage.lower()
    cohort, is_measured = labelled_cohort(study.labels, records, study.date_format, study.definition, stage)
    cohort = with_covariates(
        cohort.alive_and_seen(days, study.min_age, whole_window=False), study.covariates, study.date_format
    )
    cohort = with_visits(cohort, days)
    cohort, notes = with_notes(cohort, days) if records.has_rows("notes") else (cohort, None)
    if "coverage" not in records.relations:
        cohort = cohort.with_a_record(days, bool(notes), f"no record in the {days:,} days before the index date")
    return cohort, notes, is_measured


def _for_development(people: "pd.Series[str]") -> Rows:
    """By a hash of the identifier alone, so that no change of seed or cohort moves anyone."""
    draws = [int(hashlib.sha256(str(person).encode()).hexdigest()[:8], 16) / 16**8 for person in people]
    return np.array(draws) < DEVELOPMENT_SHARE
