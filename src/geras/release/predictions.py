"""How good the predictions are, from bands of score in which no class is small, and never from single people."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from geras.features.people import subgroups
from geras.release.drafts import DETAIL, HIDDEN, MAIN, TOTAL, Draft, has_no_small_cell, kept_apart
from geras.release.ledger import ALL, Cells, Ledger
from geras.release.people import bars
from geras.report import figures
from geras.report.exportable import Predictions
from geras.report.findings import Figure, capital
from geras.stats import prediction
from geras.stats.labelled import Labelled
from geras.stats.prediction import performance

_GRID = (0.5, 0.1, 0.3, 0.2, 0.05, 0.7, 0.4, 0.15, 0.6, 0.8, 0.9, 0.02)
_ACCURACY = {"Flagged": "flagged:percent", "Sensitivity": "sensitivity:percent", "Specificity": "specificity:percent"}
_ACCURACY |= {"PPV": "ppv:percent", "NPV": "npv:percent"}


def predictions(piece: Predictions, ledger: Ledger) -> Iterator[Draft]:
    judged = _Judged(piece, ledger)
    yield from judged.bands()
    yield from judged.by_subgroup()


class _Judged:
    def __init__(self, piece: Predictions, ledger: Ledger) -> None:
        self._piece, self._ledger, rows = piece, ledger, piece.people
        self._people, self._scores, self._flagged = rows.person_id, rows.score.to_numpy(), rows.flagged.to_numpy(bool)
        self._labelled = Labelled.of(rows.is_case, rows.person_id, rows.weight)
        self._is_case = self._labelled.is_case

    def _fits(self, edges: list[float]) -> bool:
        """No band may be empty or small, nor its part on either side of the model's own rule."""
        band = np.digitize(self._scores, edges)
        has_no_small = has_no_small_cell(self._ledger, self._people, self._is_case, band)
        sides = (self._scores >= edge for edge in edges)
        return bool(
            has_no_small
            and len(np.unique(band)) > len(edges)
            and not any(
                self._ledger.is_small(self._people[own & (above != self._flagged)])
                for above in sides
                for own in (self._is_case, ~self._is_case)
            )
        )

    def _accuracy(self, flagged: Any, some: Any, cells: Cells, key: tuple[Any, ...], worth: float) -> dict[str, Any]:
        """`cells` are by the `key`, then class, then flagged."""
        prevalence = None if key else self._piece.prevalence
        found = prediction.accuracy(self._labelled[some], flagged[some], prevalence)
        cases, others = ([cells[(*key, is_case, side)] for side in (True, False)] for is_case in (True, False))
        rests_on = {"sensitivity": cases, "specificity": others}
        return {
            name: self._ledger.reveal(found, *rests_on.get(name.partition("_")[0], cases + others), worth=worth)[name]
            for name in found
        }

    def bands(self) -> Iterator[Draft]:
        ledger, labelled, scores, piece = self._ledger, self._labelled, self._scores, self._piece
        edges, everyone = kept_apart([*piece.thresholds, *_GRID], self._fits), slice(None)
        band = np.digitize(scores, edges)
        cells = ledger.cross(self._people, self._is_case, band)
        above = [ledger.cross(self._people, self._is_case, band >= place) for place in range(len(edges) + 2)]
        rows, at_edges = [], {}
        for place, (low, high) in enumerate(pairwise([0, *edges, 1])):
            some, row = labelled[band == place], dict[str, Any](band=f"{low:g} to {high:g}")
            for is_case, name in ((True, "cases"), (False, "others")):
                cell, size = cells[is_case, place], cells[is_case, ALL]
                ledger.adds_up(above[place][is_case, True], (cell, above[place + 1][is_case, True]))
                ledger.adds_up(above[place + 1][is_case, False], (cell, above[place][is_case, False]))
                row |= ledger.reveal({name: cell.rows}, cell, worth=MAIN)
                row |= ledger.reveal({f"{name}_share": cell.rows / size.rows}, cell, size, worth=MAIN)
            calibration = {"predicted": some.mean(scores[band == place]).value} | some.share(some.is_case).named(
                "observed"
            )
            row |= ledger.reveal(calibration, cells[True, place], cells[False, place], worth=MAIN)
            at_edges[low] = self._accuracy(band >= place, everyone, above[place], (), MAIN)
            rows.append(row | {name: at_edges[low][name] for name in ("sensitivity", "specificity")})
        shown = {"Score": "band", "Cases": "cases:count", "Cases, %": "cases_share:percent", "Others": "others:count"}
        shown |= {"Others, %": "others_share:percent", "Predicted": "predicted:percent", "Observed": "observed:percent"}
        shown |= {"Sensitivity from here": "sensitivity:percent", "Specificity from here": "specificity:percent"}
        note = "Small bands are merged. The three figures are drawn from this table."
        yield Draft("scores", "Scores, calibration and the ROC curve", rows, shown, note, folded=True, figures=_figures)

        own = ledger.cross(self._people, self._is_case, self._flagged)
        lines = [{"threshold": capital(piece.rule)} | self._accuracy(self._flagged, everyone, own, (), 10 * MAIN)]
        withheld = dict.fromkeys((how.partition(":")[0] for how in _ACCURACY.values()), HIDDEN)
        lines += [{"threshold": f"From {t:g}"} | at_edges.get(t, withheld) for t in sorted(set(piece.thresholds))]
        note = f"Predictive values are for a prevalence of {piece.prevalence:.1%}." if piece.prevalence else ""
        yield Draft("thresholds", "Accuracy at each threshold", lines, {"": "threshold", **_ACCURACY}, note)

    def by_subgroup(self) -> Iterator[Draft]:
        ledger, rows, accuracy = self._ledger, [], []
        factors = [("", {"Everyone": np.ones(len(self._people), bool)}), *subgroups(self._piece.people)]
        for factor, levels in factors:
            level_of = np.select(list(levels.values()), list(levels), "")
            cells = ledger.cross(self._people, level_of, self._is_case, self._flagged)
            for level, members in levels.items():
                row, sizes = (
                    dict[str, Any](factor=factor, level=level),
                    [cells[level, side, ALL] for side in (True, False)],
                )
                if factor and all(size.rows for size in sizes):
                    accuracy.append(row | self._accuracy(self._flagged, members, cells, (level,), DETAIL))
                row |= ledger.estimate(performance(self._labelled[members], self._scores[members]), *sizes)
                for name, size in zip(("cases", "others"), sizes, strict=True):
                    row |= ledger.reveal({name: size.rows}, size, worth=MAIN if factor else TOTAL)
                rows.append(row)
        shown = {"": "level", "Cases": "cases:count", "Others": "others:count", "AUC": "auc:2"}
        shown |= {"Calibration slope": "slope:2", "Calibration intercept": "intercept:2", "Brier score": "brier:3"}
        yield Draft(
            "subgroups", "Discrimination and calibration, in everyone and by subgroup", rows, shown, group="factor"
        )
        if accuracy:
            title, shown = f"Accuracy by subgroup, at {self._piece.rule}", {"": "level", **_ACCURACY}
            yield Draft("subgroup_thresholds", title, accuracy, shown, group="factor")


def _figures(frame: pd.DataFrame) -> list[Figure]:
    drawn = bars("scores", "Scores by group", "Score", {"cases_share": "Cases", "others_share": "Others"}, frame)
    if len(points := frame[["sensitivity", "specificity"]].dropna()) > 1:
        curve = pd.concat([points, pd.DataFrame({"sensitivity": [0], "specificity": [1]})])
        draw = partial(figures.roc_curves, curves={"At the edges of the bands": curve})
        drawn.append(
            Figure("roc", "ROC curve", draw, "Straight lines join the points, so it looks lower than its AUC.")
        )
    if len(curve := frame.dropna(subset="observed")) > 1:
        calibrated = Figure(
            "calibration", "Calibration", lambda figure: figures.calibration(figure.subplots(), {"": curve})
        )
        drawn.append(calibrated)
    return drawn
