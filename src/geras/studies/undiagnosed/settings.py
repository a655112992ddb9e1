"""The settings of an undiagnosed study."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, ClassVar

from geras.cohorts.conditions import PRESETS
from geras.report.findings import Findings
from geras.sources.mapping import Needs
from geras.studies.shared.topic_settings import Topics
from geras.studies.study import DAYS, SHARE, Run, Study
from geras.studies.study_file import setting


@dataclass(frozen=True)
class DailyTopics(Topics):
    sample: int = setting(
        int, 100_000, "The most notes to fit on. All are then read.", within=(1, 10**12), published=10**12
    )
    sampling: str = setting(
        str,
        "one-per-day",
        "How they are drawn: one for each person and day, or from all.",
        choices=("one-per-day", "blind"),
    )


@dataclass(frozen=True)
class Undiagnosed(Study):
    NAME: ClassVar[str] = "undiagnosed"
    ABOUT: ClassVar[str] = (
        "Rank the undiagnosed by what the diagnosed looked like, and review charts (Shao et al., 2019)."
    )
    USUAL: ClassVar[dict[str, str]] = {"data": "data", "condition": "dementia"}
    UNUSED: ClassVar[Sequence[str]] = ("outcome_dates", "covariates")

    condition: Any = setting(
        Path,
        None,
        f"{', '.join(PRESETS)}, or a table of system and code, with any drugs.",
        words=PRESETS,
        required=True,
    )
    name: str | None = setting(str, None, "What to call a condition of your own.", example="diabetes")
    keywords: tuple[str, ...] = setting(
        str, (), "Words to highlight in charts, in place of a preset's.", many=True, example=["memory"]
    )
    specialties: tuple[str, ...] = setting(
        str,
        (),
        'Where a specialty is stated, a case\'s code must come from one with such a word or code. "any" '
        "lifts a preset's rule.",
        many=True,
        example=["neuro", "geriat"],
    )
    cohort: Any = setting(Path, None, "A table of person_id: the only people to study.", example="people_to_study.csv")
    min_age: int = setting(int, 65, "Younger people are left out.", within=(0, 120))
    window_days: int = setting(int, 1095, "The days of records, and of cover, before each index date.", within=DAYS)
    gap_days: int = setting(
        int, 180, "The last of those days, which training does not see.", within=(0, DAYS[1]), published=0
    )
    visit_days: int = setting(
        int, 2, "The days with a note that are needed in each year of the window.", within=(0, 365)
    )
    controls: int = setting(int, 5, "For each case.", within=(1, 50))
    age_within: int = setting(int, 5, "The most years between a case and a control.", within=(0, 120))
    date_within: int = setting(
        int, 183, "The most days between their index dates.", within=(0, DAYS[1]), published=DAYS[1]
    )
    as_of: date | None = setting(
        date,
        None,
        "The day on which the undiagnosed are scored. By default the last of the data.",
        example=date(2023, 12, 31),
    )
    charts: int = setting(int, 120, "How many to draw for review, besides a pilot of 20.", within=(10, 5000))
    review_round: int = setting(int, 1, "The charts are drawn once. Raise this to draw others.", within=(1, 1000))
    thresholds: tuple[float, ...] = setting(
        float, (0.1, 0.2, 0.3, 0.5), "For the table of accuracy.", many=True, within=SHARE
    )
    topics: DailyTopics = setting(DailyTopics, None, "The topic model.")

    @property
    def needs(self) -> Needs:
        return super().needs.plus("type", "specialty", "ethnicity", notes=True, drugs_and_tests=True)

    def problems(self) -> Sequence[str]:
        too_long = ['"gap_days" must be fewer than "window_days".'] * (self.gap_days >= self.window_days)
        is_unnamed = not (self.name or isinstance(self.condition, str))
        unnamed = ['A condition from a table needs a "name", for the question that reviewers are asked.'] * is_unnamed
        return [*super().problems(), *too_long, *unnamed]

    @staticmethod
    def thawed(results: Path, profile: Any) -> Any:
        from geras.studies.undiagnosed.frozen import load_ranker

        return load_ranker(results, profile)

    def run(self, run: Run) -> Findings:
        from geras.studies.undiagnosed import recipe

        return recipe.run(self, run)
