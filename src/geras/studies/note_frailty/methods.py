"""The methods paragraphs of a note-frailty study. They are exported, so they hold no count of people."""

from geras.errors import counted
from geras.report.findings import cell
from geras.studies.note_frailty.association import Association
from geras.studies.note_frailty.marks import Marks
from geras.topics.model import TopicModel

_SAMPLING = {
    "blind": "drawn at random, without regard to outcomes",
    "one-per-day": "drawn at random from one note for each person and day, without regard to outcomes",
    "balanced": "drawn equally from cases and controls",
}


def paragraphs(association: Association, outcome: str, model: TopicModel, marks: Marks) -> list[str]:
    study = association.study
    index = (
        "a date of our choosing"
        if study.cohort is not None
        else f"the first recorded diagnosis of {study.condition_in_words}"
    )
    covered = "cover and " * ("coverage" in association.cohort.records.relations)
    cohort = (
        "We followed the method of Shao et al. (AMIA Annual Symposium Proceedings, 2016). The index date was "
        f"{index}. People needed {covered}at least one note in the {study.window_days:,} days that ended the day "
        f"before it. The outcome was {outcome} in the "
        f"{study.horizon_days:,} days after the index date."
        + " Overlapping claims and transfers counted as one admission."
        * ("admission" in outcome)
    )
    source = (
        "fitted beforehand"
        if study.topics.model
        else f"from before the index dates, {_SAMPLING[study.topics.sampling]}"
    )
    topics = (
        f"We ran latent Dirichlet allocation {len(model.runs)} times, with {model.topics_per_run:,} topics and "
        f"{model.options.iterations:,} iterations, on {model.about['notes']:,} notes {source}. This was done once, "
        "outside any cross-validation. Topics that recurred in the runs within a cosine distance of "
        f"{model.options.stable_below:g} were stable ({len(model.sizes):,}), and were present in a note where two "
        f"runs gave them a proportion of {model.options.present_from:g} or more. "
    )
    if not marks.reviewers:
        topics += (
            f"A model-written word list suggested {counted(len(marks.topics), 'frailty topic')}, which no one has "
            "reviewed. "
        )
    else:
        kappa = "".join(f" (kappa {cell(line, 'kappa', '2')})" for line in marks.agreement()[:1])
        topics += (
            f"{counted(len(marks.reviewers), 'reviewer')} marked the topics that show frailty{kappa}, and "
            f"{len(marks.topics):,} counted. "
        )
    topics += "A person's score was the number of distinct frailty topics in their notes."
    if not study.count_negated:
        topics += (
            " A topic did not count in a note from which it vanished when negated words, and those about other "
            "people, were removed."
        )
    analysis = (
        f"We fitted logistic regressions on the score, and on a score of {study.cut_off} or more, adjusted for "
        f"{association.adjusted_for}. The Charlson index used Quan's codes over the same window as the notes. "
    )
    if association.outcome.left.any():
        analysis += (
            "For those whose cover ended before their outcome was known, the "
            "rest were weighted by the inverse of their chance of staying, with robust standard errors. "
        )
    analysis += f"Discrimination and calibration are from {study.folds}-fold cross-validation."
    return [cohort, topics, analysis]
