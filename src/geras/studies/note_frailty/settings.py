"""The settings of a note-frailty study."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from geras.report.findings import Findings
from geras.sources.mapping import Needs
from geras.studies.study import DAYS, SHARE, Run, Study
from geras.studies.study_file import setting
from geras.topics.options import RANGES, Options

HEART_FAILURE = "heart_failure"


@dataclass(frozen=True)
class Topics:
    topics: int | None = setting(
        int,
        None,
        "Topics in each of the three runs. By default, to suit the notes.",
        within=RANGES["topics"],
        example=700,
    )
    iterations: int = setting(int, Options.iterations, "Of each run.", within=RANGES["iterations"])
    sample: int = setting(int, 100_000, "The most notes to fit on. All are then scored.", within=(1, 10**12))
    sampling: str = setting(
        str,
        "blind",
        "How they are drawn: without regard to outcomes, one for each person and day, or half from cases.",
        choices=("blind", "one-per-day", "balanced"),
        published="balanced",
    )
    stop_words: Any = setting(Path, None, 'A file of words to ignore, or "none".', words=("none",), example="stop.txt")
    min_count: int = setting(int, Options.min_count, "Words seen fewer times are ignored.", within=RANGES["min_count"])
    stable_below: float = setting(
        float, Options.stable_below, "The size below which a triple of topics is stable.", within=RANGES["stable_below"]
    )
    present_from: float = setting(
        float,
        Options.present_from,
        "The proportion from which a topic is present in a note.",
        within=RANGES["present_from"],
    )
    model: Any = setting(
        Path,
        None,
        "The folder of topics already fitted, to use as they are, in place of all the above.",
        example="topics",
    )

    def options(self, seed: int) -> Options:
        return Options(seed=seed, **{f.name: getattr(self, f.name) for f in fields(Options) if hasattr(self, f.name)})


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
        claims, notes = super().needs, Needs.of_notes(set())
        return Needs(claims.tables | notes.tables, claims.columns | notes.columns)

    def problems(self) -> Sequence[str]:
        no_outcome = not (self.death or self.admissions)
        return [*super().problems(), *['There is no outcome: set "death" or "admissions".'] * no_outcome]

    def run(self, run: Run) -> Findings:
        from geras.studies.note_frailty import recipe

        return recipe.run(self, run)
