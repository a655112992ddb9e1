"""The settings of a study's topic model, and fitting it by them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geras.sources.keyed import Keyed
from geras.studies.study import Run
from geras.studies.study_file import setting
from geras.topics.options import RANGES, Options

if TYPE_CHECKING:
    from geras.sources.notes import Notes
    from geras.topics.model import TopicModel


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

    def fitted(self, notes: "Notes", seed: int, run: Run, labels: Keyed | None = None) -> "TopicModel":
        """`labels` are for balanced sampling."""
        from geras.features.topics import fitted_topics
        from geras.topics.corpus import stop_list
        from geras.topics.model import load_model
        from geras.topics.sampling import drawn

        if self.model:
            return load_model(self.model)
        run.records.paths += [self.stop_words] * isinstance(self.stop_words, Path)
        sample = drawn(notes, seed, self.sample, self.sampling == "one-per-day", labels)
        return fitted_topics(sample, self.options(seed), stop_list(self.stop_words), run.threads, run.steps, run.work)
