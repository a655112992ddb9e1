"""The settings of a note-frailty study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from geras.report.findings import Findings
from geras.sources.mapping import Needs
from geras.studies.shared.topic_settings import Topics
from geras.studies.study import DAYS, SHARE, Run, Study
from geras.studies.study_file import setting

HEART_FAILURE = "heart_failure"


@dataclass(frozen=True)
class NoteFrailty(Study):
    NAME: ClassVar[str] = "note-frailty"
    ABOUT: ClassVar[str] = (
        "Count the frailty topics in people's notes, and relate them to outcomes (Shao et al., 2016)."
    )

    condition: Any = setting(
        Path,
        HEART_FAILURE,
        "Its first diagnosis is the index date. Or a table of system and code for another.",
        words=(HEART_FAILURE,),
    )
    window_days: int = setting(int, 365, "The days of notes, and of cover, before the index date.", within=DAYS)
    marks: tuple[Any, ...] = setting(
        Path,
        (),
        "The reviewers' tables of topic and frailty (yes or no). Until then, a word list suggests the frailty topics.",
        many=True,
        example=["first_reviewer.csv", "second_reviewer.csv"],
    )
    count_negated: bool = setting(
        bool, False, "Whether a topic counts where its evidence is negated or about someone else.", published=True
    )
    cut_off: int = setting(int, 4, "The number of frailty topics from which someone counts as frail.", within=(1, 4096))
    horizon_days: int = setting(int, 365, "The days after the index date in which the outcome counts.", within=DAYS)
    death: bool = setting(bool, True, "Whether death is part of the outcome.")
    admissions: int = setting(int, 2, "This many admissions are the outcome too; 0 for none.", within=(0, 100))
    admissions_for: str = setting(
        str, "any", "Whether any admission counts, or only one with the condition.", choices=("any", "condition")
    )
    thresholds: tuple[float, ...] = setting(
        float, (0.2, 0.3, 0.4, 0.5), "Risks of the outcome, for the table of accuracy.", many=True, within=SHARE
    )
    topics: Topics = setting(
        Topics, None, "The topic model. Changing it may renumber the topics, which then need marking anew."
    )

    @property
    def condition_in_words(self) -> str:
        return "heart failure" if isinstance(self.condition, str) else "the listed condition"

    @property
    def needs(self) -> Needs:
        return super().needs.plus(notes=True)

    def problems(self) -> Sequence[str]:
        no_outcome = not (self.death or self.admissions)
        return [*super().problems(), *['There is no outcome: set "death" or "admissions".'] * no_outcome]

    @staticmethod
    def thawed(results: Path, profile: Any) -> Any:
        from geras.studies.note_frailty.frozen import load_counter

        return load_counter(results, profile)

    def run(self, run: Run) -> Findings:
        from geras.studies.note_frailty import recipe

        return recipe.run(self, run)
