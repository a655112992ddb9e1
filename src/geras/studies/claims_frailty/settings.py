"""The settings of a claims-frailty study."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, ClassVar

from geras.instruments.definition import COLUMN_NAME, built_in_names
from geras.records.tables import SETTINGS
from geras.report.findings import Findings
from geras.studies.study import DAYS, SHARE, Run, Study
from geras.studies.study_file import setting

RIVALS = ("forest", "boosting", "forward", "backward", "unpenalised", "count", "interaction")


@dataclass(frozen=True)
class ClaimsFrailty(Study):
    NAME: ClassVar[str] = "claims-frailty"
    ABOUT: ClassVar[str] = "Derive a frailty index from claims, and test what it predicts (Segal et al., 2017)."
    USUAL: ClassVar[dict[str, str]] = {"data": "data", "labels": "labels.csv"}

    labels: Any = setting(
        Path,
        None,
        "Who was found frail: a table of person_id, date and label (yes or no); or in place of label, the five Fried "
        "criteria or their measurements. Without it no index is derived, and published ones are tested instead.",
    )
    window_days: int = setting(int, 183, "The days of claims before each index date.", within=DAYS)
    settings: tuple[str, ...] = setting(
        str, ("inpatient", "outpatient"), "The settings of care whose claims count.", many=True, choices=SETTINGS
    )
    candidates: Any = setting(
        Path, None, "A table of system, code and category, in place of the CCS categories.", example="categories.csv"
    )
    min_holders: int = setting(int, 10, "A candidate must be present in this many rows.", within=(1, 10**6))
    race: bool = setting(bool, False, "Whether white race is a candidate.", published=True)
    name: str = setting(
        str,
        "own_index",
        "The index's column in scores: up to 22 lower-case letters, digits and underscores.",
        pattern=COLUMN_NAME,
    )
    cut_off: float = setting(float, 0.2, "The probability from which the index calls someone frail.", within=SHARE)
    thresholds: tuple[float, ...] = setting(
        float, (0.12, 0.2, 0.25), "For the table of accuracy.", many=True, within=SHARE
    )
    compare: tuple[str, ...] = setting(
        str, RIVALS[:-1], "The models to compare with the lasso.", many=True, choices=RIVALS, published=RIVALS
    )
    instruments: tuple[Any, ...] = setting(
        Path,
        (),
        "Published indices, or definition files, to test as well. By default segal_race_free and charlson; without "
        "labels, segal, kim, hfrs, va_fi and charlson.",
        many=True,
        words=built_in_names(),
        example=["kim", "charlson"],
    )
    scores: Any = setting(
        Path, None, "Scores of your own to test: person_id, and a column for each.", example="scores.csv"
    )
    cut_offs: dict[str, float] = setting(
        dict,
        {},
        "The score from which each of those counts as frail. By default an instrument's own frail band, and 2 for "
        "Charlson.",
        example={"charlson": 3},
    )
    index_date: date | None = setting(
        date,
        None,
        "Without labels or a cohort, everyone's index date. By default the latest that leaves room for the horizon.",
        example=date(2018, 12, 31),
    )
    horizon_days: int | None = setting(
        int,
        None,
        "How long to follow people. By default five years, or as many as the data allow.",
        within=DAYS,
        example=365,
    )
    outcomes: tuple[str, ...] = setting(
        str, (), "By default, all that the records and outcome_dates show.", many=True, example=["death", "admission"]
    )

    def problems(self) -> Sequence[str]:
        found = list(super().problems())
        if len(given := [key for key in ("labels", "cohort", "index_date") if getattr(self, key) is not None]) > 1:
            found.append(f'"{given[0]}" and "{given[1]}" each give the index dates. Keep one.')
        if self.labels is None and (self.validate_from or self.validate_by_site or self.candidates is not None):
            found.append(
                '"labels" is missing. Without it there is no index to derive, or to validate by period or site.'
            )
        if self.name in built_in_names():
            found.append(f'"name" cannot be "{self.name}", which is a published instrument\'s.')
        if not self.settings:
            found.append('"settings" must list at least one setting of care.')
        return found

    @staticmethod
    def thawed(results: Path, profile: Any) -> Any:
        from geras.studies.claims_frailty.frozen import Index

        return Index(profile)

    def run(self, run: Run) -> Findings:
        from geras.studies.claims_frailty import derivation, published

        return published.run(self, run) if self.labels is None else derivation.run(self, run)
