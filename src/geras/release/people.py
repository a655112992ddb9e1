"""Who was studied: the flow, the characteristics, and how a number is spread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geras.release.drafts import HIDDEN, MAIN, TOTAL, Draft, has_no_small_cell, kept_apart
from geras.release.ledger import ALL, Ledger
from geras.report import figures
from geras.report.exportable import Flow, Spread, Traits
from geras.report.findings import Figure, capital
from geras.stats.estimates import standardised_difference

_OUR_OWN_WORDS = ("sex", "race")
_MOST_BARS = 12


def flow(piece: Flow, ledger: Ledger) -> Iterator[Draft]:
    """A step of too few joins the next, or the last; and if all of them are too few, they join the start."""
    people, reasons = piece.people.person_id, piece.people.reason
    steps: list[list[str]] = [[]]
    for reason in piece.reasons:
        steps[-1].append(reason)
        steps += [[]] * (not ledger.is_small(people[reasons.isin(steps[-1])]))
    few = steps.pop()
    start = piece.start + f", less any left out as: {'; '.join(few)}" * bool(few and not steps)
    steps[-1:] = [steps[-1] + few] if steps else []
    step_of = reasons.map({reason: place for place, some in enumerate(steps) for reason in some}).astype(float)
    cells = ledger.cross(people, step_of.fillna(-1).where(reasons.isna() | bool(steps)))
    lines = [(capital(start), cells[ALL,], MAIN)]
    lines += [(f"Left out: {'; or '.join(some)}", cells[place,], MAIN) for place, some in enumerate(steps)]
    lines += [(capital(piece.ending), cells[-1,], TOTAL)]
    rows = [{"step": words} | ledger.reveal({"number": c.rows}, c, worth=worth) for words, c, worth in lines]

    def drawn(frame: pd.DataFrame) -> list[Figure]:
        first, *middle, last = (f"{s}: {HIDDEN if pd.isna(n) else f'{n:,.0f}'}" for s, n in frame.to_numpy())
        middle = [capital(words.removeprefix("Left out: ")) for words in middle]
        draw = partial(figures.flow, start=first, reasons=middle, end=last)
        return [Figure(piece.name, f"Flow of {piece.whose}", draw, inches=figures.flow_inches(middle))] * bool(middle)

    note = "Each is counted under the first reason that applies. Small steps are merged."
    shown = {"Step": "step", "Number": "number:count"}
    yield Draft(
        piece.name, f"Counts in the flow of {piece.whose}", rows, shown, note, folded=bool(steps), figures=drawn
    )


def traits(piece: Traits, ledger: Ledger) -> Iterator[Draft]:
    people, group = piece.people.person_id, piece.people.group
    keys = {name: name.lower().replace(" ", "_") for name in piece.groups if (group == name).any()}
    sizes = {name: cells[name,] for cells in [ledger.cross(people, group)] for name in keys}
    rows: list[dict[str, Any]] = [{"characteristic": "", "level": "Number"}]
    for name, key in keys.items():
        rows[0] |= ledger.reveal({key: sizes[name].rows}, sizes[name], worth=TOTAL)

    def difference(values: "pd.Series[Any]") -> dict[str, float]:
        sides = [values[group == name] for name in keys]
        return {"standardised_difference": standardised_difference(*sides[:2])} if len(sides) > 1 else {}

    means: list[dict[str, Any]] = []
    for trait, values in piece.people.drop(columns=["person_id", "group"]).items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
            means.append(
                {"characteristic": "Mean (the next column has its standard deviation)", "level": capital(trait)}
            )
            # Where nearly all have one value, a mean would count the others.
            bases = [
                ledger.count(people[own & values.notna() & (values != values[own].mode().max())])
                for own in (group == name for name in keys)
            ]
            for name, key, basis in zip(keys, keys.values(), bases, strict=True):
                some = values[group == name].astype(float)
                means[-1] |= ledger.estimate({f"{key}_mean": some.mean(), f"{key}_sd": some.std()}, basis, sizes[name])
            means[-1] |= ledger.estimate(difference(values), *bases[:2], *list(sizes.values())[:2])
            continue
        levels = _levels(trait, values, people, ledger)
        cells = ledger.cross(people, group, levels)
        for level in ["yes"] * bool(values.any()) if values.dtype == bool else levels.sort_values().unique():
            labels = ("Commonest diagnoses", capital(trait)) if values.dtype == bool else (capital(trait), level)
            rows.append(dict(zip(("characteristic", "level"), labels, strict=True)))
            for name, key in keys.items():
                cell = cells[name, level]
                rows[-1] |= ledger.reveal({key: cell.rows}, cell, worth=MAIN)
                rows[-1] |= ledger.reveal({f"{key}_share": cell.rows / sizes[name].rows}, cell, sizes[name], worth=MAIN)
            compared = [count for name in list(keys)[:2] for count in (cells[name, level], sizes[name])]
            rows[-1] |= ledger.reveal(difference(levels == level), *compared, worth=MAIN)

    last = {"Standardised difference": "standardised_difference:2"} if len(keys) > 1 else {}
    of_counts = {h: c for n, k in keys.items() for h, c in ((n, f"{k}:count"), (f"{n}, %", f"{k}_share:percent"))}
    of_means = {h: c for n, k in keys.items() for h, c in ((f"{n}, mean", f"{k}_mean:2"), (f"{n}, SD", f"{k}_sd:2"))}
    note = f"The difference is {' less '.join(list(keys)[:2]).lower()}." * bool(last)
    yield Draft(piece.name, piece.title, rows, {"": "level", **of_counts, **last}, note, "characteristic")
    if means:
        yield Draft(f"{piece.name}_means", f"{piece.title}: means", means, {"": "level", **of_means, **last}, note)


def _levels(trait: str, values: "pd.Series[Any]", people: "pd.Series[int]", ledger: Ledger) -> "pd.Series[str]":
    """A level that few have may itself name someone, unless the word for it is ours."""
    levels = values.map({True: "yes", False: "no"}) if values.dtype == bool else values.map(str, na_action="ignore")
    levels = levels.astype(object).fillna("unknown")
    if trait in _OUR_OWN_WORDS or values.dtype in (bool, "category"):
        return levels
    return levels.mask(people.groupby(levels).transform("nunique") < ledger.floor, "rarer values")


def spread(piece: Spread, ledger: Ledger) -> Iterator[Draft]:
    """Neighbouring bars are merged until none is small."""
    people, group, number = piece.people.person_id, piece.people.group, piece.people.number.to_numpy(int)
    candidates = np.unique(number)[1:].tolist()
    edges = kept_apart(
        candidates, lambda e: len(e) < _MOST_BARS and has_no_small_cell(ledger, people, group, np.digitize(number, e))
    )
    cells, rows = ledger.cross(people, group, np.digitize(number, edges)), []
    for band, (first, beyond) in enumerate(zip([0, *edges], [*edges, None], strict=True)):
        words = (
            f"{first} or more"
            if beyond is None
            else f"{first} to {beyond - 1}"
            if beyond > first + 1
            else f"{first} only"
        )
        rows.append(row := dict[str, Any](band=words))
        for name in piece.groups:
            cell, size = cells[name, band], cells[name, ALL]
            row |= ledger.reveal({name.lower(): cell.rows}, cell, worth=MAIN)
            row |= ledger.reveal({f"{name.lower()}_share": cell.rows / size.rows}, cell, size, worth=MAIN)
    shown = {piece.label: "band"}
    for name in piece.groups:
        shown |= {name: f"{name.lower()}:count", f"{name}, %": f"{name.lower()}_share:percent"}
    draw = partial(bars, piece.name, piece.title, piece.label, {f"{name.lower()}_share": name for name in piece.groups})
    yield Draft(piece.name, piece.title, rows, shown, "Small bands are merged.", folded=True, figures=draw)


def bars(name: str, title: str, label: str, columns: dict[str, str], frame: pd.DataFrame) -> list[Figure]:
    shares = frame.set_index("band")[list(columns)].rename(columns=columns).dropna()
    shares.index = shares.index.str.replace(" to ", " to\n").str.replace(" or ", " or\n").str.removesuffix(" only")
    draw = partial(figures.grouped_bars, shares=shares, label=label)
    return [Figure(name, title, draw, inches=(max(4.6, 0.55 * len(shares)), 4.0))] * (len(shares) > 1)
