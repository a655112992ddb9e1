"""Risk over time, at a few points only, since each step of a curve is one person's day."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geras.release.drafts import DETAIL, MAIN, Draft, has_no_small_cell, kept_apart
from geras.release.ledger import ALL, Ledger
from geras.report import figures
from geras.report.exportable import Risks
from geras.report.findings import Figure
from geras.stats.survival import cumulative_incidence

_YEAR = 365.25


def risks(piece: Risks, ledger: Ledger) -> Iterator[Draft]:
    rows = piece.people
    people, days, happened = rows.person_id, rows.days.to_numpy(), rows.happened.to_numpy(bool)
    step = _YEAR if piece.horizon > 2 * _YEAR else _YEAR / 4
    inside = np.arange(step, piece.horizon - step / 2, step).round().tolist()

    def fits(edges: list[float]) -> bool:
        period = np.searchsorted(edges, days[happened])
        return has_no_small_cell(ledger, people[happened], rows.group[happened].to_numpy(), period)

    ends = [*kept_apart(inside, fits), piece.horizon]
    period = np.searchsorted(ends[:-1], days)
    cells, lines = ledger.cross(people, rows.group, period, happened), []
    for group in piece.groups:
        own = (rows.group == group).to_numpy()
        curve = cumulative_incidence(days[own], happened[own], rows.died_first[own])
        size, so_far = cells[group, ALL, ALL], []
        for place in np.unique(period[own]).tolist():
            at_risk, events = ledger.count(people[own & (period >= place)]), cells[group, place, True]
            ledger.adds_up(at_risk, (cells[group, place, ALL], ledger.count(people[own & (period > place)])))
            so_far.append(events)
            line = dict[str, Any](group=group, years=ends[place] / _YEAR)
            line |= ledger.reveal({"at_risk": at_risk.rows}, at_risk, worth=DETAIL)
            line |= ledger.reveal({"events": events.rows}, events, worth=MAIN)
            risk = curve.risk[curve.day <= ends[place]].iloc[-1]
            lines.append(line | ledger.reveal({"risk": risk}, size, *so_far, worth=MAIN))
    shown = {"Up to year": "years:2", "At risk at the start": "at_risk:count", "Events": "events:count"}
    shown |= {"Risk so far": "risk:percent"}
    note = "Periods with few events are merged. Death competes with any other outcome."
    yield Draft(piece.name, piece.title, lines, shown, note, "group", True, partial(_figure, piece))


def _figure(piece: Risks, frame: pd.DataFrame) -> list[Figure]:
    curves = dict(iter(frame.dropna(subset="risk").groupby("group", sort=False)))
    return [Figure(piece.name, piece.title, partial(figures.risk_at_points, curves=curves))] * bool(curves)
