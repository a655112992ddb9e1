"""Scores and their explanations as plain text."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from geras.errors import abridged, counted
from geras.instruments.scorer import Scores
from geras.records.tables import Records
from geras.records.windows import last_day

if TYPE_CHECKING:
    from geras.instruments.comparison import Comparison
    from geras.instruments.explanation import Evidence, Explanation


def aligned(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    """Columns of text to the left and of counts to the right."""
    rows = list(rows)
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [">" if any(isinstance(cell, int) for cell in column) else "<" for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(f"{c:{side}{width}}" for c, side, width in zip(row, sides, widths, strict=True)) for row in cells
    )
    return [(indent + line).rstrip() for line in lines]


def number(value: float, signed: bool = False) -> str:
    """A score or points, to five decimals at most."""
    return f"{round(value, 5) + 0:{'+' if signed and value else ''}.5f}".rstrip("0").rstrip(".")


def reading_cautions(records: Records) -> list[str]:
    """What was not read as it stands."""
    found = list(dict.fromkeys(records.remarks))
    if doubtful := sum(problem.rows for problem in records.problems if problem.is_a_loss):
        found.append(f"{counted(doubtful, 'row')} could not be used in full. `geras check` says which, and why.")
    if unread := [name for name in records.not_read if not name.lower().endswith(".txt")]:
        found.append(f"Not read: {abridged(unread, 3)}. `geras check` says why.")
    return found


def cautions(scores: Scores) -> list[str]:
    """What a reader should know about the run as a whole."""
    records, day = scores.records, scores.index_dates.day
    found = reading_cautions(records)
    if not (day and records.days):
        return found
    last = last_day(records.days)
    if day == last and (stray := sum(rows for later, rows in records.days.items() if later > last)):
        found.append(
            f"{counted(stray, 'record')} dated after {last} did not move the last day. To count them, give --as-of."
        )
    return found


def who_was_scored(scores: Scores) -> str:
    one_each = scores.index_dates.one_each
    return counted(scores.rows, "person", "people") if one_each else f"{scores.rows:,} pairs of person and date"


def score_summary(scores: Scores, comparison: "Comparison | None") -> str:
    table: list[Sequence[object]] = [("instrument", "published", "adapted", "missing", "commonest reason")]
    for name, statuses in scores.statuses.items():
        table.append(
            (name, *scores.kinds(name).values(), next((s for s, _ in statuses.most_common() if s != "published"), ""))
        )
    lines = [
        f"Scored {who_was_scored(scores)} {scores.index_dates.description} ({scores.records.layout}).",
        "",
        *aligned(table),
    ]
    if comparison:
        for name, causes in comparison.causes.items():
            shown = causes.most_common(12)
            if rest := causes.total() - sum(rows for _, rows in shown):
                shown.append((f"other causes, which the column {name}_why gives", rest))
            lines += ["", f"{name}, beside {comparison.file}:", *aligned((rows, cause) for cause, rows in shown)]
        if comparison.unknown_people:
            lines += [
                "",
                f"{counted(comparison.unknown_people, 'row')} of {comparison.file} matched no one who was scored.",
            ]
    if notes := cautions(scores):
        lines += ["", *notes]
    return "\n".join(lines)


def evidence_text(evidence: "Evidence", most_days: int | None = None) -> str:
    shown = evidence.days[-most_days:] if most_days else evidence.days
    earlier = f"{len(evidence.days) - len(shown)} earlier, " if len(shown) < len(evidence.days) else ""
    when = earlier + ", ".join(map(str, shown))
    where = "/".join(evidence.settings)
    what = " ".join(filter(None, [evidence.code, evidence.title]))
    details = "; ".join(filter(None, [where, when]))
    return f"{what} ({details})" if what and details else what or details


def explanation_text(explanations: Sequence["Explanation"]) -> str:
    lines = []
    for (person, day), group in groupby(explanations, lambda e: (e.person_id, e.index_date)):
        lines += [f"Person {person}" + (f", as of {day}" if day else ""), ""]
        for explanation in group:
            definition, score = explanation.definition, explanation.score
            result = (
                "no score" if score is None else number(score) + (f", {explanation.band}" if explanation.band else "")
            )
            window = f", {definition.window.days} days" if day else ""
            lines += [f"{definition.name}: {result}", f"  {definition.title}{window}; {explanation.status}"]
            for line in explanation.lines:
                lines.append(
                    f"  {number(line.points, signed=True):>9}  {line.label}" + (f": {line.note}" if line.note else "")
                )
                lines += [f"{'':15}{evidence_text(evidence, 4)}" for evidence in line.evidence]
            if score is not None:
                total = sum(line.points for line in explanation.lines)
                meaning = f"in log-odds, a probability of {number(score)}" if definition.logistic else "in all"
                lines.append(f"  {'= ' + number(total):>9}  {meaning}")
            lines.append("")
    return "\n".join(lines).rstrip()
