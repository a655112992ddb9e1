"""Everything that a study writes: the page, the tables, the figures and the results."""

import base64
import json
import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from geras import progress
from geras.report import figures
from geras.report.findings import Figure, Findings, Report, Table, as_plain
from geras.report.pages import render_page
from geras.store import outputs
from geras.store.study_folder import (
    EXCLUDED,
    FIGURES,
    REPORT,
    RESULTS,
    SCORES,
    SCORES_DIGEST,
    TABLES,
    WORKBOOK,
    file_fingerprint,
)


def write_study(findings: Findings, record: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`record` says how the study was run. Returns what results.json holds."""
    for name, rows in ((SCORES, findings.scores), (EXCLUDED, findings.excluded)):
        rows.to_csv(folder / name, index=False, lineterminator="\n")
    findings.save(folder)
    record = {**record, SCORES_DIGEST: file_fingerprint(folder / SCORES)["sha256"]}
    results: dict[str, Any] = json.loads(
        json.dumps({**findings.results, **record}, default=as_plain), parse_constant=lambda _: None
    )
    findings.exportable.save(folder, results)
    (folder / RESULTS).write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    write_report(findings, "study.html", results, folder)
    return results


def write_report(report: Report, template: str, record: Mapping[str, Any], folder: Path) -> None:
    tables, drawings = report.parts(Table), report.parts(Figure)
    for name in (TABLES, FIGURES):
        (folder / name).mkdir()
    for table in tables:
        (folder / TABLES / f"{table.name}.csv").write_bytes(outputs.spreadsheet_csv(table.frame))
    _write_workbook(tables, folder / WORKBOOK)
    pictures: dict[str, str] = {}
    with progress.step("Drawing the figures", lambda: len(pictures) / max(1, len(drawings))):
        for figure in drawings:
            pictures[figure.name] = _draw(figure, folder / FIGURES)
    numbers = {(type(p), p.name): number for kind in (tables, drawings) for number, p in enumerate(kind, 1)}
    page = render_page(
        template,
        findings=report,
        record=record,
        pictures=pictures,
        number_of=lambda part: numbers[type(part), part.name],
        runs_of=lambda parts: [(kind.__name__, list(run)) for kind, run in groupby(parts, type)],
        as_typed=lambda value: json.dumps(value, ensure_ascii=False),
    )
    (folder / REPORT).write_text(page, encoding="utf-8")


def _draw(figure: Figure, folder: Path) -> str:
    """Saves the figure in both formats, and returns the SVG as the page embeds it."""
    import matplotlib.figure
    import matplotlib.style

    # The page's own fonts show any letter that Matplotlib warns it lacks.
    with matplotlib.style.context(["default", figures.STYLE]), warnings.catch_warnings(action="ignore"):
        canvas = matplotlib.figure.Figure(figure.inches, layout="constrained")
        figure.draw(canvas)
        canvas.savefig(svg := folder / f"{figure.name}.svg", metadata={"Date": None, "Creator": None})
        canvas.set_layout_engine(None)
        canvas.savefig(svg.with_suffix(".png"), dpi=300, pil_kwargs={"compress_level": 2})
    return base64.b64encode(svg.read_bytes()).decode()


def _write_workbook(tables: Sequence[Table], path: Path) -> None:
    as_text = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with pd.ExcelWriter(packed := BytesIO(), engine="xlsxwriter", engine_kwargs={"options": as_text}) as writer:
        bold = writer.book.add_format({"bold": True})
        for number, table in enumerate(tables, 1):
            table.frame.to_excel(writer, sheet_name=(name := f"{number} {table.name}"[:31]), index=False, startrow=3)
            sheet = writer.sheets[name]
            sheet.autofit(420)
            sheet.write_string(0, 0, f"Table {number}. {table.title}", bold)
            sheet.write_string(1, 0, table.note)
            sheet.freeze_panes(4, 0)
    path.write_bytes(packed.getbuffer())
