"""From what a study offers for export to a report in which no count is small, or can be worked out."""

import re
from calendar import month_name
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from geras import progress
from geras.release import estimates, people, predictions, risks
from geras.release.checklists import checklists
from geras.release.drafts import HIDDEN, Draft
from geras.release.ledger import Ledger
from geras.report import exportable as kinds
from geras.report.exportable import Exportable
from geras.report.findings import Report, Section, Table, headline

_DAY = re.compile(r"\b(on )?(\d{4})-(0[1-9]|1[0-2])-\d\d\b")
_DRAFTERS: Mapping[type, Callable[[Any, Ledger], Iterator[Draft]]] = {
    kinds.Flow: people.flow,
    kinds.Traits: people.traits,
    kinds.Spread: people.spread,
    kinds.Predictions: predictions.predictions,
    kinds.Risks: risks.risks,
    kinds.Estimates: estimates.estimates,
    kinds.Definition: lambda piece, ledger: iter(()),
}


def released(offered: Exportable, floor: int) -> tuple[Report, dict[str, str]]:
    """The report, and the text of any model that leaves as a file."""
    pieces = [piece for some in offered.sections.values() for piece in some]
    ledger = Ledger(floor, 1 + max(int(piece.people.person_id.max()) for piece in pieces if len(piece.people)))
    with progress.step("Deciding what to hide"):
        drafts = {
            title: [_in_months(draft) for piece in some for draft in _DRAFTERS[type(piece)](piece, ledger)]
            for title, some in offered.sections.items()
        }
        ledger.settle()
    sections = [Section(title, [p for d in some for p in d.parts(ledger)]) for title, some in drafts.items() if some]
    tables = {part.name: part for section in sections for part in section.parts if isinstance(part, Table)}
    headlines = [
        shown
        for piece in pieces
        if isinstance(piece, kinds.Estimates) and piece.headline and piece.name in tables
        for shown in headline(tables[piece.name].frame.iloc[0], piece.headline[0], "2", piece.headline[1])
    ]
    models = [piece for piece in pieces if isinstance(piece, kinds.Definition)]
    cautions = [f"{m.name} is withheld: it names a code that few people have." for m in models if m.holders < floor]
    report = Report(
        title=offered.title,
        finding=_rules(floor),
        headlines=headlines,
        cautions=[*offered.cautions, *cautions],
        sections=[*sections, checklists(list(tables.values()))],
        methods=list(map(_months, offered.methods)),
    )
    return report, {model.name: model.text for model in models if model.holders >= floor}


def _rules(floor: int) -> list[str]:
    return [
        "These results hold no identifier, no date of any person, no passage of a note, and no plot of single people.",
        f"A count of fewer than {floor} people, other than zero, is never shown. Nor is any count or share from which "
        f"one could be worked out, in one table or across them all. Both kinds read \u201c{HIDDEN}\u201d, and small "
        "steps, bands and periods are merged.",
        f"An estimate is shown only where no group behind it is that small. A code appears only if {floor} or more "
        f"people have it, and a word from the notes if {max(floor, estimates.MANY)} do or reviewers chose it. Each "
        "figure is drawn from its table alone.",
    ]


def _months(text: str) -> str:
    """The first or last day of the data is someone's own."""
    return _DAY.sub(lambda day: f"{'in ' * bool(day[1])}{month_name[int(day[3])]} {day[2]}", text)


def _in_months(draft: Draft) -> Draft:
    rows = [{name: _months(cell) if isinstance(cell, str) else cell for name, cell in r.items()} for r in draft.rows]
    return replace(draft, rows=rows)
