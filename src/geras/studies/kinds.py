"""The kinds of study, and which one a study file asks for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from geras.errors import GerasError, not_one_of
from geras.settings import Section
from geras.sources.dates import check_format
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.detection.settings import Detection
from geras.studies.note_frailty.settings import NoteFrailty
from geras.studies.short_form.settings import ShortForm
from geras.studies.study import AnyStudy
from geras.studies.study_file import PUBLISHED, commented, read_settings
from geras.studies.undiagnosed.settings import Undiagnosed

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


def blank_study(name: str) -> str:
    kind = kind_of(name)
    return (
        f"# {kind.ABOUT}\n# Run it with: geras run study.toml -o results\n"
        "# Paths are relative to this file. To change a setting, remove the # before it.\n\n"
        + commented(kind, {"study": kind.NAME, **kind.USUAL})
    )
