"""What every study has: the common settings, and the means of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from geras.records.engine import Engine
from geras.records.tables import Records
from geras.report.findings import Findings
from geras.sources.mapping import Needs
from geras.store.steps import Steps
from geras.studies.study_file import PUBLISHED, setting

if TYPE_CHECKING:
    from geras.cohorts.cohort import Cohort
    from geras.features.matrix import Features
    from geras.features.notes import NoteReader, WindowNotes
    from geras.studies.shared.frozen import Frozen, Profile

DAYS = (1, 36_525)
SHARE = (0.0001, 0.9999)
_COLUMNS = {"birth_date", "age", "sex", "race", "site", "setting", "stay_id", "admitted"}


@dataclass(frozen=True)
class Run:
    records: Records
    steps: Steps
    threads: int
    folder: Path
    work: Path  # Private, and kept if the run is stopped.

    def in_any_note(self, cohort: "Cohort", notes: "WindowNotes", reader: "NoteReader") -> "Features":
        """One machine keeps a step for each stretch of notes. A cluster reads them on its executors."""
        from geras.features.notes import in_any_note
        from geras.features.readings import Readings

        engine, rows = self.records.engine, cohort.frame().index
        if engine.local is engine:
            return in_any_note(notes, rows, reader, self.threads, self.steps)
        return Readings(reader.only(set(reader.names)), engine, self.work, self.threads).of(notes).present(cohort, rows)


@dataclass(frozen=True)
class TableRun:
    engine: Engine
    steps: Steps
    threads: int
    paths: list[Path]  # The study adds each file that it reads.


@dataclass(frozen=True)
class AnyStudy:
    NAME: ClassVar[str]
    ABOUT: ClassVar[str]
    USUAL: ClassVar[dict[str, str]] = {"data": "data"}  # What `geras init` fills in.
    UNUSED: ClassVar[Sequence[str]] = ()  # Those of the settings below that it does not take.

    study: str = setting(str, "", "The kind of study.")
    data: Any = setting(Path, None, "The records: a file, a folder, a source.toml or a database URL.", required=True)
    title: str | None = setting(str, None, "The report's title.", example="Frailty in our patients")
    remark: str | None = setting(str, None, "What a reader must know, shown under the finding.", example="A pilot.")
    protocol: str = setting(
        str,
        "default",
        "The default is the sound analysis; the published one follows the paper, and flatters its figures.",
        choices=("default", PUBLISHED),
    )
    seed: int = setting(int, 0, "The same data, settings and seed give the same results.", within=(0, 2**31 - 1))
    folds: int = setting(int, 10, "Folds of cross-validation. A person's rows share one.", within=(2, 50))
    date_format: str | None = setting(str, None, "How ambiguous dates are written, in every file.", example="%d/%m/%Y")
    validate_from: date | None = setting(
        date, None, "Also train before this day, and test on index dates from it on.", example=date(2020, 1, 1)
    )
    validate_by_site: bool = setting(bool, False, "Also test on each site, with a model trained on the others.")
    prevalence: float | None = setting(
        float, None, "The prevalence for predictive values. By default, the cohort's.", within=SHARE, example=0.1
    )

    @property
    def is_published(self) -> bool:
        return self.protocol == PUBLISHED

    def problems(self) -> Sequence[str]:
        """Settings that are each allowed, and do not go together."""
        return []


@dataclass(frozen=True)
class TableStudy(AnyStudy):
    """A study of one table, which it reads for itself."""

    def run(self, run: TableRun) -> Findings:
        raise NotImplementedError


@dataclass(frozen=True)
class Study(AnyStudy):
    """A study of records."""

    data_begin: date | None = setting(
        date, None, "The first day of complete records. By default, the events' first.", example=date(2015, 1, 1)
    )
    data_end: date | None = setting(
        date, None, "The last day of complete records. By default, the events' last.", example=date(2023, 12, 31)
    )
    cohort: Any = setting(Path, None, "Your own cohort: a table of person_id and index_date.", example="cohort.csv")
    min_age: int | None = setting(int, None, "Younger people are left out.", within=(0, 120), example=65)
    covariates: Any = setting(
        Path, None, "A table of person_id and more columns for which to adjust every ratio.", example="covariates.csv"
    )
    outcome_dates: Any = setting(
        Path,
        None,
        "Your own outcomes: a table of person_id, date and outcome. One named death, admission, fracture or "
        "nursing_home replaces what the records show.",
        example="outcomes.csv",
    )

    @property
    def needs(self) -> Needs:
        return Needs.of_scores(_COLUMNS)

    def problems(self) -> Sequence[str]:
        is_backwards = self.data_begin and self.data_end and self.data_begin >= self.data_end
        return ['"data_begin" must be before "data_end".'] if is_backwards else []

    @staticmethod
    def thawed(results: Path, profile: "Profile") -> "Frozen":
        """The model that a run saved in this folder."""
        raise NotImplementedError

    def run(self, run: Run) -> Findings:
        raise NotImplementedError
