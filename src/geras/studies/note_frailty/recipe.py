"""From a first diagnosis and the year's notes to the odds of a poor outcome for each frailty topic."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

from geras import progress
from geras.cohorts import episodes
from geras.cohorts.cohort import Cohort
from geras.cohorts.follow_up import ADMISSION, DEATH, RECORDED, FollowUp
from geras.cohorts.tables import own_cohort, with_covariates, with_own_outcomes
from geras.errors import GerasError
from geras.features.claims import with_visits
from geras.features.notes import with_notes
from geras.features.topics import AFFIRMED_TOPIC, TOPIC, people_with_top_words, topic_reader
from geras.instruments.code_table import read_code_table, united
from geras.instruments.patterns import CodeLists
from geras.records.tables import Records
from geras.report.findings import Findings, in_a_list
from geras.sources.keyed import Keyed
from geras.sources.notes import Notes
from geras.stats.labelled import Labelled
from geras.store.study_folder import MODEL
from geras.studies.note_frailty import marks as marking
from geras.studies.note_frailty.association import Association
from geras.studies.note_frailty.settings import NoteFrailty
from geras.studies.note_frailty.write_up import Counted
from geras.studies.shared.cohort_section import require_both_classes
from geras.studies.shared.evaluation import held_out_settings
from geras.studies.study import Run
from geras.topics.model import TopicModel, load_model
from geras.topics.summary import survey


def run(study: NoteFrailty, run: Run) -> Findings:
    records, own = with_own_outcomes(run.records, study.outcome_dates, study.date_format)
    given_marks = marking.read_marks(study.marks, records) if study.marks else None
    codes = _codes(study, records)
    scored, notes = with_notes(_starting(study, records, codes), study.window_days)
    scored = scored.without(f"no notes in the {study.window_days:,} days before the index date", "notes = 0")

    # Topics are fitted on everyone with notes, so that no setting of the outcome can change them.
    cohort = with_covariates(
        with_visits(scored, study.window_days).with_charlson(study.window_days), study.covariates, study.date_format
    )
    follow_up = FollowUp(cohort, study.horizon_days, own)
    cohort = follow_up.within_reach()
    rows = cohort.frame().astype({"charlson": int})
    outcome, words, cautions = _outcome(study, follow_up, codes)
    outcome = outcome.loc[rows.index].assign(**({"left": False} if study.is_published else {}))
    known, is_case = rows[~outcome.left], outcome.happened[~outcome.left]
    require_both_classes(cohort, known, is_case, f"had the outcome ({words})")
    held_out = held_out_settings(study, cohort, known, Labelled.of(is_case))

    model = _topics(study, run, notes, rows.person_id, outcome)
    sheet = marking.sheet_to_mark(model, run.folder)
    surveyed = survey(model, notes, run.threads)
    from_review, unfinished = marking.reviewed(model, surveyed, run.folder)
    if given := [table for table in (given_marks, from_review) if table is not None and len(table)]:
        is_new = _replaces_another(model, study, run)
        marks = marking.settled(pd.concat(given, ignore_index=True), model, is_new, study.is_published)
    else:
        marks = marking.suggested(model.top_words())
    if not marks.topics:
        raise GerasError(
            f"None of the {len(model.sizes):,} stable topics {'is marked as' if given else 'looks like'} a frailty "
            f"topic, so there is nothing to count.\nMark them with geras review, or in {sheet}, naming that under "
            '"marks".'
        )
    everyone = scored.frame()
    held = run.in_any_note(scored, notes, topic_reader(model))
    both = [held.only([f"{kind}: {topic}" for topic in marks.topics]) for kind in (TOPIC, AFFIRMED_TOPIC)]
    present, otherwise = both if study.count_negated else both[::-1]
    association = Association(study, cohort, rows, outcome, run, present.held()[rows.index], otherwise.held(), held_out)
    common = people_with_top_words(model, notes, run.threads)
    found = Counted(study, association, words, model, surveyed, marks, sheet.name, everyone, present, common, codes)
    progress.say(found.first_finding())
    return found.findings([*unfinished, *cautions])


def _codes(study: NoteFrailty, records: Records) -> CodeLists:
    if isinstance(study.condition, str):
        return episodes.heart_failure()
    return united(read_code_table(study.condition, records).values())


def _starting(study: NoteFrailty, records: Records, codes: CodeLists) -> Cohort:
    if study.cohort is None:
        firsts = f"SELECT person_id, date AS index_date FROM ({episodes.first_diagnoses(records, codes)})"
        cohort = Cohort.of(records, firsts, f"with a diagnosis of {study.condition_in_words}")
    else:
        cohort = own_cohort(study.cohort, records, study.date_format)
    cohort = cohort.alive_and_seen(study.window_days, study.min_age)
    return cohort.without("a later index date of the same person", f"NOT {cohort.first_of_each()}")


def _outcome(study: NoteFrailty, follow_up: FollowUp, codes: CodeLists) -> tuple[pd.DataFrame, str, list[str]]:
    """The outcome, its name, and a caution if the data show only a part of it."""
    for_condition = study.admissions_for == "condition"
    admissions = f"{study.admissions} or more admissions" if study.admissions > 1 else "admission"
    wanted = {DEATH: "death"} if study.death else {}
    if study.admissions:
        wanted[ADMISSION] = admissions + f" with {study.condition_in_words}" * for_condition
    shown = {name: words for name, words in wanted.items() if name in follow_up.names()}
    lacking = in_a_list([f"{name}s" for name in wanted if name not in shown], "or")
    if not shown:
        raise follow_up.cohort.error(
            f"The data hold no {lacking}, so there is no outcome.",
            'Give people a death_date, or events the setting inpatient, or give "outcome_dates".',
        )
    if ADMISSION in shown:
        outcome = follow_up.outcome(ADMISSION, study.admissions, DEATH in shown, codes if for_condition else None)
    else:
        outcome = follow_up.outcome(DEATH)
    words = " or ".join(shown.values())
    cautions = [f"The data hold no {lacking}, so the outcome is {words} alone."] * bool(lacking)
    if unused := [name for name in follow_up.names() if name not in RECORDED]:
        cautions.append(f"This study's outcome is {words}, so {in_a_list(unused)} in your table went unused.")
    return outcome, words, cautions


def _topics(study: NoteFrailty, run: Run, notes: Notes, people: "pd.Series[str]", outcome: pd.DataFrame) -> TopicModel:
    labels = None
    if study.topics.sampling == "balanced":
        table = pa.table({"person_id": pa.array(people), "label": pa.array(outcome.happened)})
        labels = Keyed("The outcome", run.records.engine.attach(table), ["person_id", "label"], [])
    return study.topics.fitted(notes, study.seed, run, labels)


def _replaces_another(model: TopicModel, study: NoteFrailty, run: Run) -> bool:
    with suppress(GerasError):
        return not study.topics.model and load_model(run.folder / MODEL).identity != model.identity
    return False
