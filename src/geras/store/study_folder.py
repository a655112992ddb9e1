"""A study's output folder. Results are written elsewhere in full, and only then take the place of the last."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from geras.errors import GerasError, abridged
from geras.settings import STUDY_MARK
from geras.store import outputs

FORMAT = 1
REPORT, RESULTS, SCORES, EXCLUDED, WORKBOOK = "report.html", "results.json", "scores.csv", "excluded.csv", "tables.xlsx"
TABLES, FIGURES, MODEL, STEPS, PEOPLE, FOR_EXPORT = "tables", "figures", "model", "steps", "people", "private"
SCORES_DIGEST = "scores_sha256"  # A key of the results.


class StudyFolder:
    """Its mark lists the files that the last run wrote. No others are ever removed."""

    def __init__(self, given: str | os.PathLike[str], study: str) -> None:
        self.path = outputs.checked_folder(given)
        self._mark, self._study = self.path / STUDY_MARK, study
        self._written: list[str] = []
        if self._mark.exists():
            with suppress(ValueError, KeyError, TypeError):
                content = json.loads(self._mark.read_bytes())
                is_later, theirs = content["format"] > FORMAT, content["study"]
                self._written = [name for name in content["files"] if self._is_inside(name)]
            if self._written and is_later:
                raise GerasError(f"{given} was written by a later version of geras. Upgrade geras.")
            if self._written and theirs != study:
                raise GerasError(f"{given} holds a {theirs} study. Give this one a folder of its own.")
            return
        ours = (REPORT, RESULTS, SCORES, EXCLUDED, WORKBOOK, TABLES, FIGURES, MODEL, STEPS, PEOPLE, FOR_EXPORT)
        if taken := [name for name in ours if (self.path / name).exists()]:
            raise GerasError(f"{given} is not a study's folder, and holds {abridged(taken, 3)}. Choose a new folder.")
        self.path.mkdir(mode=0o700, exist_ok=True)
        self._note([])

    def _is_inside(self, name: str) -> bool:
        return (self.path / name).resolve().is_relative_to(self.path)

    @contextmanager
    def replaced(self, work: Path, inputs: Collection[Path]) -> Iterator[Path]:
        """An empty folder inside `work` to write the results in."""
        fresh = Path(tempfile.mkdtemp(dir=work))
        yield fresh
        names = sorted(path.relative_to(fresh).as_posix() for path in fresh.rglob("*") if path.is_file())
        touched = [self.path / name for name in {*names, *self._written}]
        outputs.refuse_to_overwrite(touched, inputs)
        for path in filter(Path.exists, touched):
            try:
                path.open("ab").close()
            except PermissionError:
                raise GerasError(f"{path} cannot be replaced. Close it if it is open in another program.") from None
        # The two files that vouch for the rest go first and come last.
        self._note(sorted({*names, *self._written}))
        for name in (RESULTS, REPORT, *set(self._written) - set(names)):
            (self.path / name).unlink(missing_ok=True)
        for name in sorted(names, key=lambda name: name in (REPORT, RESULTS)):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(fresh / name, self.path / name)
        self._note(names)

    def _note(self, names: list[str]) -> None:
        with outputs.staged(self._mark) as partial:
            partial.write_text(
                json.dumps({"format": FORMAT, "study": self._study, "files": names}, indent=1), encoding="utf-8"
            )


def study_in(folder: Path) -> str:
    """The kind of study whose run has finished in a folder."""
    return str(_results(folder)["study"])


def _results(folder: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads((folder / RESULTS).read_bytes())
        is_later, _ = content["format"] > FORMAT, content["study"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise GerasError(
            f"{folder} is not the folder of a finished study: its {RESULTS} is missing or damaged.\n"
            "Give the folder that `geras run` wrote, or run the study again."
        ) from None
    if is_later:
        raise GerasError(f"{folder} was written by a later version of geras. Upgrade geras.")
    return content


def own_scores(folder: Path) -> Path | None:
    """A finished study's table of its people, unless it was left behind when the folder was copied."""
    if not (path := folder / SCORES).is_file():
        return None
    if file_fingerprint(path)["sha256"] != _results(folder).get(SCORES_DIGEST):
        raise GerasError(
            f"{path} is damaged, or was saved by another program. Put back a copy, or run the study again."
        )
    return path


def file_fingerprint(path: Path) -> dict[str, str | int]:
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"file": path.name, "bytes": path.stat().st_size, "sha256": digest}
