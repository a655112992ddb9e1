"""The methods paragraphs of an undiagnosed study. They are exported, so they hold no count of people."""

from geras.studies.undiagnosed.people import People
from geras.studies.undiagnosed.review_section import Review
from geras.topics.model import TopicModel


def paragraphs(people: People, topics: TopicModel | None, review: Review) -> list[str]:
    study, condition = people.study, people.condition
    clinic = " (from a specialty clinic, where that was stated)" * bool(condition.specialties)
    visits = f", and {study.visit_days} or more days with a {'note' if topics else 'record'} in each year of it" * bool(
        study.visit_days
    )
    if study.is_published:
        index, controls = (
            "the first such diagnosis",
            "had a visit with no such diagnosis or drug in the window before it",
        )
    else:
        index, controls = (
            "its first code or drug",
            f"met the same rules at a visit within {study.date_within:,} days of the case's date, with no such "
            "code or drug ever before",
        )
    cohort = (
        "We followed the method of Shao et al. (BMC Medical Informatics and Decision Making, 2019). The "
        f"cases had a diagnosis of {condition.name}{clinic}, and their index date was "
        f"{index}. They were aged {study.min_age} or more, with a window of {study.window_days:,} days of records "
        f"before it{visits}. Controls {controls}. We matched up to {study.controls} to a case on sex, age within "
        f"{study.age_within} years, and Charlson index (0, 1-2, 3-4, 5 or more)."
    )
    gap = f", less its last {study.gap_days} days" * bool(study.gap_days)
    model = (
        f"Features were present or not in the window{gap}: diagnoses, procedures and drugs other than the "
        "condition's own"
    )
    if topics:
        model += (
            f", note types, and {len(topics.sizes):,} stable topics, fitted once outside the folds on "
            f"{topics.about['notes']:,} notes, without their labels"
        )
        model += ", with the geriatric findings and words that the notes affirmed" * (not study.is_published)
    model += (
        ". We kept those in over 1% of cases or of controls with a correlation beyond 0.05 or an odds ratio above "
        "2 or below 0.5, and fitted "
    )
    if study.is_published:
        model += "an unpenalised logistic regression, which scored the same people."
    else:
        model += (
            "a penalised logistic regression with age and sex, weighting controls by the inverse of their chance "
            f"of being drawn. Selection and the penalty were repeated in each of {study.folds} folds, grouped by "
            f"matched set. The people who were eligible and undiagnosed on "
            f"{people.as_of} were scored on their last {study.window_days - study.gap_days:,} days by a model "
            "that had not trained on them."
        )
    charts = review.sample.charts
    validation = (
        f"For blinded review we drew a pilot of cases and controls, and a sample of the "
        f"undiagnosed in {charts.stratum.max() + 1} strata of score. Each "
        "chart is weighted by the inverse of its chance of being drawn, and intervals come from beta draws in each "
        "stratum."
    )
    validation += (
        f" Reviewers answered yes, no or unclear to: \u201c{condition.question}\u201d Disagreements were "
        "adjudicated, or else counted as unclear, and we counted the unclear each way. For comparison we give the "
        "paper's estimate, from a line through the origin fitted to the rates in ten bins of score."
    ) * bool(review.estimates)
    return [cohort, model, validation]
