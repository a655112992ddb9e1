"""The figures of a questionnaire's items."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geras.report.figures import COLOURS, INK, WASH
from geras.report.findings import capital

_OF_BANDS = (COLOURS[0], COLOURS[3], COLOURS[6], COLOURS[4])
_HIGHEST = "#a8321f"


def inches(panels: int) -> tuple[float, float]:
    return (8.6, 0.3 + 3.1 * -(-panels // 2)) if panels > 1 else (4.6, 4.0)


def _grid(figure: Any, panels: int, **sharing: bool) -> list[Any]:
    grid = list(figure.subplots(-(-panels // 2), min(2, panels), squeeze=False, **sharing).flat)
    for spare in grid[panels:]:
        spare.remove()
    return grid[:panels]


def mcc_curves(figure: Any, curves: pd.DataFrame) -> None:
    grid = _grid(figure, curves.contrast.nunique(), sharey=True)
    for axes, (title, panel) in zip(grid, curves.groupby("contrast", sort=False), strict=True):
        for number, (learner, curve) in enumerate(panel.groupby("learner", sort=False)):
            axes.plot(
                curve["items"],
                curve.mcc,
                label=learner,
                linewidth=1,
                markersize=3,
                color=COLOURS[number],
                marker="osD^vP"[number],
            )
        axes.set(title=capital(title), xlabel="Items", ylabel="MCC", ylim=(min(0, curves.mcc.min()), 1.02))
        axes.locator_params("x", integer=True)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3 * min(2, len(grid)))


def _shaded(axes: Any, shares: pd.DataFrame, labels: Any) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    shades = LinearSegmentedColormap.from_list("shades", [WASH, COLOURS[0]])
    axes.pcolormesh(shares, cmap=shades, vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
    for (row, column), label in np.ndenumerate(labels):
        if label:
            colour = "white" if shares.iat[row, column] > 0.55 else INK
            axes.text(
                column + 0.5, row + 0.5, label, ha="center", va="center", color=colour, fontsize=8, in_layout=False
            )
    axes.set_yticks(np.arange(len(shares)) + 0.5, shares.index)
    axes.set_xticks([])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def importances(figure: Any, rankings: pd.DataFrame, numbered: int) -> None:
    learners, items = rankings.learner.unique(), rankings.item.unique()
    grid = figure.subplots(rankings.contrast.nunique(), squeeze=False)[:, 0]
    for axes, (title, panel) in zip(grid, rankings.groupby("contrast", sort=False), strict=True):
        values, ranks = (panel[name].to_numpy().reshape(len(learners), -1) for name in ("mean_absolute_shap", "rank"))
        shares = pd.DataFrame(values / np.maximum(values.max(axis=1, keepdims=True), 1e-12), learners)
        _shaded(axes, shares, np.where(ranks <= numbered, ranks.astype(str), ""))
        axes.set_title(capital(title))
    names = [name[:24] for name in items]
    grid[-1].set_xticks(np.arange(len(items)) + 0.5, names, rotation=90 * (len(items) * max(map(len, names)) > 90))


def overlaps(figure: Any, tables: Mapping[str, pd.DataFrame]) -> None:
    """Each table has the people of each cluster, by band."""
    grid = figure.subplots(1, len(tables), width_ratios=[len(table) for table in tables.values()])
    for axes, (title, table) in zip(grid, tables.items(), strict=True):
        shares = table.T / table.sum(axis=1)
        _shaded(axes, shares, shares.map("{:.0%}".format))
        axes.set_xticks(np.arange(len(table)) + 0.5, [f"{n}\n({size:,})" for n, size in table.sum(axis=1).items()])
        axes.set(title=title, xlabel="Cluster (people)")


def projections(figure: Any, panels: Sequence[tuple[str, pd.DataFrame, Sequence[str]]]) -> None:
    """Each panel has a title, dots with `x`, `y`, `group` and `people`, and the groups' names."""
    figure.set_dpi(190)  # Of the dots, which are a picture inside the SVG.
    for axes, (title, dots, names) in zip(_grid(figure, len(panels)), panels, strict=True):
        colours = np.array([*_OF_BANDS[: len(names) - 1], _HIGHEST])
        mixed = dots.sample(frac=1, random_state=0).sort_values("people", ascending=False, kind="stable")
        sizes = 7 * np.sqrt(mixed.people)
        axes.scatter(mixed.x, mixed.y, sizes, colours[mixed.group], alpha=0.65, linewidths=0, rasterized=True)
        ends = {side: (dots[side].min(), max(np.ptp(dots[side]), 1e-6)) for side in "xy"}
        for group, own in dots.groupby("group"):
            for side, fill, onto in (
                ("x", axes.fill_between, axes.get_xaxis_transform()),
                ("y", axes.fill_betweenx, axes.get_yaxis_transform()),
            ):
                low, span = ends[side]
                along = low + span * np.linspace(-0.05, 1.05, 80)
                density = np.exp(-np.square((along[:, None] - own[side].to_numpy()) / (0.04 * span)) / 2) @ own.people
                look = {"color": colours[group], "alpha": 0.4, "linewidth": 0.6, "transform": onto}
                fill(
                    along,
                    0.87,
                    0.87 + 0.12 * density / density.max(),
                    label=names[group] if side == "x" else "",
                    **look,
                )
        limits = {f"{side}lim": (low - 0.05 * span, low + 1.22 * span) for side, (low, span) in ends.items()}
        axes.set(title=title, xticks=[], yticks=[], **limits)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, borderaxespad=0.1, handlelength=1)
