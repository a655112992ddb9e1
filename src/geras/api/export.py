"""The verb that writes what may leave the enclave."""

import csv
from numbers import Integral
from pathlib import Path
from typing import Any

from geras.api.reading import FilePath, plain_errors
from geras.errors import GerasError, abridged, counted
from geras.release.drafts import HIDDEN
from geras.release.recipe import released
from geras.report.exportable import load_exportable
from geras.report.findings import Figure, Report, Table
from geras.report.study_files import write_report
from geras.store import outputs
from geras.store.study_folder import FIGURES, FOR_EXPORT, MODEL, REPORT, TABLES, WORKBOOK, study_in
from geras.studies.kinds import kind_of
from geras.studies.study_file import impersonal

CONTENTS = "contents.csv"
MAX_FLOOR = 1000


def export(study: FilePath, output: FilePath, *, floor: int = 11) -> str:
    """Write the study in a folder as a report, tables and figures that an output checker can pass. Returns a summary.

    No count of 1 to `floor` - 1 people is shown, or can be worked out from the rest.
    """
    if not isinstance(floor, Integral) or not 2 <= floor <= MAX_FLOOR:
        raise GerasError(f"--floor is the least count to show: a whole number from 2 to {MAX_FLOOR:,}.")
    with plain_errors():
        kind, target = kind_of(study_in(results := Path(study))), outputs.checked_folder(output)
        if not (results / FOR_EXPORT).is_dir():
            raise GerasError(f"{study} has no {FOR_EXPORT}. Run the study again: it reuses its finished steps.")
        _refuse_other_files(target, output)
        offered, private = load_exportable(results)
        report, models = released(offered, int(floor))
        record = {
            "study": kind.NAME,
            "settings": impersonal(kind, private["settings"]),
            "versions": private["versions"],
        }
        with outputs.work_folder(target) as work:
            (fresh := work / "export").mkdir()
            _write(report, record, models, fresh)
            if target.exists():
                target.rename(work / "earlier")
            fresh.rename(target)
    tables = report.parts(Table)
    hidden = sum(int(table.frame.eq(HIDDEN).sum().sum()) for table in tables)
    sizes = f"{counted(len(tables), 'table')} and {counted(len(report.parts(Figure)), 'figure')}"
    return f"Wrote {Path(output) / REPORT}, with {sizes}; {counted(hidden, 'cell')} hidden. {CONTENTS} lists the files."


def _write(report: Report, record: dict[str, Any], models: dict[str, str], folder: Path) -> None:
    write_report(report, "export.html", record, folder)
    for name, text in models.items():
        (folder / MODEL).mkdir(exist_ok=True)
        (folder / MODEL / name).write_text(text, encoding="utf-8", newline="\n")
    contents = {REPORT: "The report, with every table and figure", WORKBOOK: "Every table", CONTENTS: "This list"}
    contents |= {f"{TABLES}/{table.name}.csv": table.title for table in report.parts(Table)}
    contents |= {f"{FIGURES}/{f.name}.{form}": f.title for f in report.parts(Figure) for form in ("svg", "png")}
    contents |= {f"{MODEL}/{name}": "The model, for geras score" for name in models}
    with (folder / CONTENTS).open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([("file", "content"), *contents.items()])


def _refuse_other_files(target: Path, given: FilePath) -> None:
    """Whatever is in the folder leaves with it, and an earlier export is replaced whole."""
    listed = (target / CONTENTS).read_text("utf-8", "replace").splitlines() if (target / CONTENTS).is_file() else []
    ours = {line.partition(",")[0] for line in listed}
    held = sorted(path.relative_to(target).as_posix() for path in target.rglob("*") if path.is_file())
    if others := [name for name in held if name not in ours]:
        raise GerasError(f"{given} holds {abridged(others, 3)}, which no export wrote. Choose a new folder.")
