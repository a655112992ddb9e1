"""The settings of a short-form study."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from geras.instruments.definition import COLUMN_NAME, questionnaire_names
from geras.instruments.questionnaire import CODINGS, MAX_ITEMS, MAX_POINTS
from geras.report.findings import Findings
from geras.sources.files.file import column_key
from geras.studies.study import SHARE, TableRun, TableStudy
from geras.studies.study_file import setting

MAX_BANDS = 5


@dataclass(frozen=True)
class ShortForm(TableStudy):
    NAME: ClassVar[str] = "short-form"
    ABOUT: ClassVar[str] = "Shorten a questionnaire to a few items and a look-up table (Mohsen et al., 2023)."
    USUAL: ClassVar[dict[str, str]] = {"data": "answers.csv", "instrument": "kihon"}

    data: Any = setting(Path, None, "A table of answers, with a row for each person.", required=True)
    folds: int = setting(int, 10, "Folds of cross-validation. A person's rows share one.", within=(3, 20))
    instrument: Any = setting(
        Path,
        None,
        "kihon, sarc_f, frail_scale or a questionnaire's .toml file. For any other scale, give columns and cutoffs.",
        words=questionnaire_names(),
    )
    columns: tuple[str, ...] = setting(
        str,
        (),
        "In place of instrument, the items of a scale that is scored by their sum.",
        many=True,
        example=["a", "b", "c"],
    )
    cutoffs: tuple[int, ...] = setting(
        int, (), "With columns, the total at which each band after the lowest begins.", many=True, example=[2]
    )
    bands: tuple[str, ...] = setting(str, (), "With columns, the bands' names.", many=True, example=["well", "frail"])
    reverse: tuple[str, ...] = setting(
        str, (), 'With columns, those that score on "no" or on their lowest number; or "all".', many=True, example=["a"]
    )
    scale: tuple[int, ...] = setting(
        int,
        (),
        "With columns, the lowest and highest answer. By default, the run of numbers that the table usually has.",
        many=True,
        within=(0, MAX_POINTS),
        example=[0, 3],
    )
    answers: str | None = setting(
        str, None, "What numbers mean, where an item scores on no.", choices=CODINGS, example="points"
    )
    missing: tuple[int, ...] = setting(int, (), "Your own codes for no answer.", many=True, example=[7, 9])
    items: int = setting(int, 4, "How many items the form has.", within=(1, 12))
    form: tuple[str, ...] = setting(
        str,
        (),
        'Items to calibrate as they are, in place of choosing any, as in ["q1", "q9"]; or "published", for Kihon items '
        "4, 6, 10 and 25.",
        many=True,
        example="published",
    )
    label: str | None = setting(
        str, None, "A yes-or-no column of the table, to look for in place of the highest band.", example="fried_frail"
    )
    labels: Any = setting(Path, None, "The same from a table of person_id and label.", example="labels.csv")
    wording: Any = setting(Path, None, "For the printed form, a table of item and wording.", example="wording.csv")
    name: str = setting(
        str,
        "short_form",
        "The form's column in scores: up to 22 lower-case letters, digits and underscores.",
        pattern=COLUMN_NAME,
    )
    thresholds: tuple[float, ...] = setting(
        float, (0.1, 0.25, 0.5), "For the table of accuracy.", many=True, within=SHARE
    )
    curves_up_to: int = setting(int, 25, "The most items on the curves of MCC.", within=(2, MAX_ITEMS))
    embed: int = setting(int, 1500, "The most patterns of answers in a t-SNE or UMAP plot.", within=(50, 3000))

    @property
    def has_label(self) -> bool:
        return self.label is not None or self.labels is not None

    def problems(self) -> Sequence[str]:
        keys = [column_key(name) for name in self.columns]
        own = [key for key in ("columns", "cutoffs", "bands", "reverse", "scale") if getattr(self, key)]
        unlisted = [name for name in self.reverse if column_key(name) not in ("all", *keys)]
        faults = {
            'give "instrument", or else "columns" and "cutoffs".': self.instrument is None
            and not (keys and (self.cutoffs or self.has_label)),
            f'"{"".join(own[:1])}" describes a scale of your own, and "instrument" another. Keep one.': own
            and self.instrument is not None,
            f'"columns" must name from 2 to {MAX_ITEMS} columns, each once.': keys
            and not (2 <= len(keys) == len(set(keys) - {""}) <= MAX_ITEMS),
            f'"cutoffs" must be up to {MAX_BANDS - 1} totals, in rising order.': len(self.cutoffs) >= MAX_BANDS
            or any(lower >= higher for lower, higher in pairwise((0, *self.cutoffs))),
            '"bands" must give different names, one more than there are cutoffs.': self.bands
            and not len(self.bands) == len(set(self.bands)) == len(self.cutoffs) + 1,
            f'"reverse" names "{"".join(unlisted[:1])}", which is not among "columns".': unlisted,
            '"scale" must be the lowest answer and the highest, like [0, 3].': self.scale
            and not (len(self.scale) == 2 and self.scale[0] < self.scale[1]),
            '"label" and "labels" each give the label. Keep one.': self.label is not None and self.labels is not None,
            '"reverse" says that numbers are answers, and "answers" that they are points. Keep one.': self.reverse
            and self.answers == "points",
            '"form" may name 12 items at most.': len(self.form) > 12,
            f'"name" cannot be "{self.name}", which is taken.': self.name
            in ("person_id", *keys, *questionnaire_names()),
        }
        return [problem for problem, holds in faults.items() if holds]

    def run(self, run: TableRun) -> Findings:
        from geras.studies.short_form import recipe

        return recipe.run(self, run)
