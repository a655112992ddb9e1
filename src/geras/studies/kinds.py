"""The kinds of study, and which one a study file asks for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geras.errors import GerasError, not_one_of
from geras.settings import Section
from geras.sources.dates import check_format
from geras.store.study_folder import MODEL, study_in
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.detection.settings import Detection
from geras.studies.note_frailty.settings import NoteFrailty
from geras.studies.short_form.settings import ShortForm
from geras.studies.study import AnyStudy, Study
from geras.studies.study_file import PUBLISHED, commented, read_settings
from geras.studies.undiagnosed.settings import Undiagnosed

if TYPE_CHECKING:
    from geras.studies.shared.frozen import Baseline, Frozen

KINDS: dict[str, type[AnyStudy]] = {
    kind.NAME: kind for kind in (ClaimsFrailty, NoteFrailty, Undiagnosed, Detection, ShortForm)
}


def kind_of(name: str) -> type[AnyStudy]:
    if not (kind := KINDS.get(re.sub("[ _]", "-", name.strip().lower()))):
        raise GerasError(not_one_of("a study", name, KINDS))
    return kind


def read_study(content: Mapping[str, Any], file: str, folder: Path) -> AnyStudy:
    if not isinstance(name := content.get("study"), str):
        raise GerasError(f'{file}: "study" is missing. Begin the file with a line like study = "{next(iter(KINDS))}".')
    kind, is_published = kind_of(name), str(content.get("protocol")).lower() == PUBLISHED
    study = read_settings(kind, Section({**content, "study": kind.NAME}, file), folder, is_published)
    if problems := study.problems():
        raise GerasError("\n".join(f"{file}: {problem}" for problem in problems))
    if study.date_format:
        check_format(study.date_format)
    return study


def thawed(results: Path) -> tuple[type[Study], "Frozen", "Baseline"]:
    """The kind of study in a folder of results, its model, and what its people were like."""
    from geras.studies.shared.frozen import FOLDER, load_frozen

    if not issubclass(kind := kind_of(study_in(results)), Study):
        raise GerasError(
            f"{results} holds a {kind.NAME} study, which screens by asking people.\nScore their answers with: geras "
            f"score ANSWERS -o scores.csv --instrument {results / MODEL / 'form.toml'}"
        )
    if not (results / FOLDER).is_dir():
        raise GerasError(f"{results} has no {FOLDER}. Run the study again; without labels, with a published index.")
    profile, baseline = load_frozen(results)
    return kind, kind.thawed(results, profile), baseline


def blank_study(name: str) -> str:
    kind = kind_of(name)
    return (
        f"# {kind.ABOUT}\n# Run it with: geras run study.toml -o results\n"
        "# Paths are relative to this file. To change a setting, remove the # before it.\n\n"
        + commented(kind, {"study": kind.NAME, **kind.USUAL})
    )
