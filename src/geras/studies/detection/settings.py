"""The settings of a detection study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from geras.instruments.definition import measured_names
from geras.instruments.measured import find_measured
from geras.report.findings import Findings
from geras.sources.mapping import Needs
from geras.studies.study import DAYS, SHARE, Run, Study
from geras.studies.study_file import setting

STRUCTURED, NGRAMS, SELECTED, EXPERT, AUGMENTED, FULLER = (
    "structured",
    "ngrams",
    "selected",
    "expert",
    "augmented",
    "fuller",
)
APPROACHES = {
    STRUCTURED: "Structured only",
    NGRAMS: "With selected n-grams",
    SELECTED: "Selected from everything",
    EXPERT: "With experts' terms",
    AUGMENTED: "Augmented",
    FULLER: "With age, sex, values and findings",
}
LEARNER_NAMES = ("logistic", "svm", "mlp", "forest", "boosting", "xgboost")
ALL, GERIATRIC = "all", "geriatric"


@dataclass(frozen=True)
class Detection(Study):
    NAME: ClassVar[str] = "detection"
    ABOUT: ClassVar[str] = "Detect sarcopenia, or any label, from records and notes (Luo et al., 2024)."
    USUAL: ClassVar[dict[str, str]] = {"data": "data", "labels": "labels.csv"}
    UNUSED: ClassVar[Sequence[str]] = ("cohort", "outcome_dates")

    folds: int = setting(int, 5, "Folds of nested cross-validation. A person's rows share one.", within=(3, 10))
    labels: Any = setting(
        Path,
        None,
        "A table of person_id, date and label (yes or no), or of measurements in place of label.",
        required=True,
    )
    definition: str = setting(str, "any_muscle_test", "What turns measurements into a label.", choices=measured_names())
    stage: str | None = setting(str, None, "The first band of that definition that is a case.", example="abnormal")
    window_days: int = setting(int, 730, "The days of records, and of cover, before each index date.", within=DAYS)
    drug_classes: Any = setting(
        Path,
        None,
        "A table of ndc or drug, and class; or the FDA's product file. By default the events' own group.",
        example="product.txt",
    )
    sentences: Any = setting(
        Path,
        ALL,
        'The sentences from which n-grams come: "all"; or those with a term of the "geriatric" lexicon, of a table of '
        "term and concept, or of a folder of UMLS files.",
        words=(ALL, GERIATRIC),
        published=GERIATRIC,
    )
    min_holders: int = setting(int, 5, "A feature must be present in this many rows.", within=(1, 10**6), published=1)
    terms: tuple[Any, ...] = setting(
        Path,
        (),
        "The experts' tables of term and keep (yes or no). By default the paper's five terms.",
        many=True,
        example=["terms.csv"],
    )
    terms_chosen_blind: bool = setting(
        bool, False, "Whether the experts chose without seeing this study's ranking, so that everyone may be tested on."
    )
    approaches: tuple[str, ...] = setting(
        str,
        tuple(APPROACHES),
        "Those to compare and choose from.",
        many=True,
        choices=tuple(APPROACHES),
        published=tuple(APPROACHES)[:-1],
    )
    learners: tuple[str, ...] = setting(str, LEARNER_NAMES, "The same for learners.", many=True, choices=LEARNER_NAMES)
    thresholds: tuple[float, ...] = setting(
        float, (0.1, 0.2, 0.3), "For the table of accuracy.", many=True, within=SHARE
    )
    pages: int = setting(int, 5000, "The most people, from the highest score, to get a page each.", within=(0, 100_000))

    @property
    def needs(self) -> Needs:
        return super().needs.plus("value", "unit", "low", "high", "group", notes=True, drugs_and_tests=True)

    def problems(self) -> Sequence[str]:
        found, bands = list(super().problems()), find_measured(self.definition).band_names
        if self.stage and self.stage.lower() not in bands[1:]:
            found.append(f'"stage" must be a band of {self.definition}: {", ".join(bands[1:])}.')
        found += [f'"{key}" must list at least one.' for key in ("approaches", "learners") if not getattr(self, key)]
        return found

    @staticmethod
    def thawed(results: Path, profile: Any) -> Any:
        from geras.studies.detection.detector import load_detector

        return load_detector(results, profile)

    def run(self, run: Run) -> Findings:
        from geras.studies.detection import recipe

        return recipe.run(self, run)
