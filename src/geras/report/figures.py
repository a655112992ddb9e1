"""The figures of studies. Each function draws a table on an empty Matplotlib figure."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

INK, SOFT, LINE, WASH = "#1d2a30", "#56666d", "#c9d3d5", "#f4f6f5"
COLOURS = ("#1f5f6b", "#c4612b", "#8fb0b6", "#e0a03c", "#6d4c7d", "#7d2a26", "#5d8a4e", "#56666d")
_MARKERS, _DASHES = "osD^vP*X", ("-", "--", "-.", ":")
_FLOW_WIDTH = 78  # Characters.
STYLE = {
    "font.size": 9,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,  # A site's name may hold dollar signs.
    "axes.labelcolor": INK,
    "axes.edgecolor": SOFT,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "xtick.color": SOFT,
    "ytick.color": SOFT,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "geras",
}


def _series(number: int) -> dict[str, str]:
    """Told apart by more than colour, for print."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _line(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)], "zorder": 9 - number}


def _bars(table: pd.DataFrame, column: str) -> Any:
    return np.maximum([table[column] - table[f"{column}_low"], table[f"{column}_high"] - table[column]], 0)


def flow_inches(reasons: Sequence[str]) -> tuple[float, float]:
    return 7.2, 1.7 + 0.24 * sum(1 + len(reason) // _FLOW_WIDTH for reason in reasons)


def flow(figure: Any, start: str, reasons: Sequence[str], end: str) -> None:
    axes = figure.subplots()
    lines = [textwrap.fill(reason, _FLOW_WIDTH, subsequent_indent="      ") for reason in reasons]
    middle = "\n".join(lines) or "No one was left out"

    def box(x: float, y: float, words: str, anchor: str, **look: Any) -> Any:
        frame = {"boxstyle": "round,pad=0.7,rounding_size=0.3", "linewidth": 0.8} | look
        return axes.text(x, y, words, va=anchor, ha="left", bbox=frame, linespacing=1.6, fontsize=9.5)

    box(0.02, 0.95, start, "top", facecolor="white", edgecolor=COLOURS[0])
    box(0.2, 0.5, middle, "center", facecolor=WASH, edgecolor=LINE)
    box(0.02, 0.05, end, "bottom", facecolor="#e3eef0", edgecolor=COLOURS[0])
    arrow = {"arrowstyle": "-|>", "color": SOFT, "linewidth": 0.8}
    axes.annotate("", (0.08, 0.05), (0.08, 0.95), arrowprops=arrow | {"shrinkB": 25}, zorder=0)
    axes.annotate("", (0.2, 0.5), (0.08, 0.5), arrowprops=arrow | {"shrinkA": 0, "shrinkB": 7}, zorder=0)
    axes.set_axis_off()


def roc_curves(figure: Any, curves: Mapping[str, pd.DataFrame]) -> None:
    """A curve's rows with an `aim` get a dot."""
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=LINE, linewidth=0.8)
    for number, (name, curve) in enumerate(curves.items()):
        axes.plot(1 - curve.specificity, curve.sensitivity, label=name, **_line(number))
        if "aim" in curve:
            marked = curve.dropna(subset="aim")
            axes.plot(1 - marked.specificity, marked.sensitivity, linestyle="", zorder=10, **_series(number))
    axes.set(xlabel="1 \u2212 specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.005))
    axes.legend(loc="lower right")


def calibration(axes: Any, curves: Mapping[str, pd.DataFrame]) -> None:
    top = min(1, 1.05 * max(max(curve.observed_high.max(), curve.predicted.max()) for curve in curves.values()))
    axes.plot([0, top], [0, top], color=LINE, linewidth=0.8)
    for number, (name, curve) in enumerate(curves.items()):
        bars = _bars(curve, "observed")
        axes.errorbar(curve.predicted, curve.observed, bars, label=name, linewidth=1, elinewidth=0.7, **_series(number))
    axes.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, top), ylim=(0, top))
    if len(curves) > 1:
        axes.legend(loc="upper left")


def calibration_panels(figure: Any, panels: Mapping[str, Mapping[str, pd.DataFrame]]) -> None:
    for axes, (title, curves) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        calibration(axes, curves)
        axes.set_title(title)
        axes.legend(loc="upper left")


def elbow(figure: Any, scores: Any, kept: int) -> None:
    axes, ranks = figure.subplots(), np.unique(np.geomspace(1, len(scores), 500).round().astype(int))
    axes.plot(ranks, scores[ranks - 1], color=COLOURS[0])
    axes.axvline(kept, color=COLOURS[1], linestyle="--", linewidth=1, label=f"The elbow, at {kept:,}")
    axes.set(xscale="log", xlabel="Rank", ylabel="ANOVA F", ylim=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper right")


def decision_curves(axes: Any, benefits: pd.DataFrame, everyone: str = "") -> None:
    """`benefits` has a column for each rule, by threshold."""
    axes.axhline(0, color=SOFT, linewidth=0.7)
    for number, (name, benefit) in enumerate(benefits.items()):
        axes.plot(benefit, label=name, **({"color": LINE} if name == everyone else _line(number)))
    top = max(0.01, benefits.max().max())
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.12 * top, 1.05 * top))
    axes.legend(loc="upper right")


def by_subgroup(figure: Any, groups: Mapping[str, tuple[Mapping[str, pd.DataFrame], pd.DataFrame]]) -> None:
    for (above, below), (name, (curves, benefits)) in zip(
        figure.subplots(2, len(groups), squeeze=False).T, groups.items(), strict=True
    ):
        calibration(above, curves)
        decision_curves(below, benefits)
        above.set_title(name)


def penalty_path(figure: Any, path: pd.DataFrame) -> None:
    axes, best = figure.subplots(), path[path.chosen]
    axes.plot(path.terms, path.auc, linewidth=1, **_series(0))
    axes.plot(best.terms, best.auc, "o", color=COLOURS[1], markersize=10, fillstyle="none")
    axes.annotate(
        "Chosen",
        (best.terms.item(), best.auc.item()),
        (0, -18),
        textcoords="offset points",
        ha="center",
        color=COLOURS[1],
    )
    axes.set(xlabel="Variables in the model", ylabel="Mean AUC in the held-out folds")


def forest(figure: Any, table: pd.DataFrame, panels: Mapping[str, str]) -> None:
    """A row for each `line` of the table, a marker for each `series`, and a panel for each column of ratios."""
    lines, names = list(dict.fromkeys(table.line)), list(dict.fromkeys(table.series))
    all_axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (column, title) in zip(all_axes, panels.items(), strict=True):
        for place in range(0, len(lines), 2):
            axes.axhspan(place - 0.5, place + 0.5, color=WASH, linewidth=0)
        axes.axvline(1, color=SOFT, linewidth=0.7)
        for number, name in enumerate(names):
            rows = table[table.series == name]
            heights = rows.line.map(lines.index) + (number - (len(names) - 1) / 2) * 0.75 / len(names)
            axes.errorbar(
                rows[column],
                heights,
                xerr=_bars(rows, column),
                linestyle="",
                label=name,
                elinewidth=1,
                **_series(number),
            )
        axes.set(xscale="log", title=title, xlabel="Ratio, with its 95% interval")
    lows, highs = (table[[f"{column}_{end}" for column in panels]].to_numpy() for end in ("low", "high"))
    low, high = max(0.1, np.nanmin([*lows.flat, 0.8])) / 1.1, min(40, np.nanmax([*highs.flat, 1.6])) * 1.1
    ticks = [tick for tick in (0.12, 0.25, 0.5, 1, 2, 4, 8, 16, 32) if low <= tick <= high]
    all_axes[0].set_xticks(ticks, map("{:g}".format, ticks))
    all_axes[0].set_yticks(range(len(lines)), lines, color=INK)
    all_axes[0].set(xlim=(low, high), ylim=(len(lines) - 0.5, -0.5))
    for axes in all_axes:
        axes.minorticks_off()
        axes.tick_params(axis="y", length=0)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=min(3, len(names)))


def grouped_bars(figure: Any, shares: pd.DataFrame, label: str, starred: Sequence[bool] = ()) -> None:
    """`shares` has a column for each group, by category."""
    axes, width = figure.subplots(), 0.8 / shares.shape[1]
    for number, (name, share) in enumerate(shares.items()):
        places = np.arange(len(share)) + (number - (shares.shape[1] - 1) / 2) * width
        bars = axes.bar(places, 100 * share, width * 0.94, label=name, color=COLOURS[1 + number])
        axes.bar_label(bars, fmt="%.0f", fontsize=8, color=SOFT, padding=1)
    stars = [*starred, *[False] * len(shares)]
    axes.set_xticks(
        range(len(shares)), [f"{name}{'*' if star else ''}" for name, star in zip(shares.index, stars, strict=False)]
    )
    axes.set(xlabel=label, ylabel="Per cent of the group", ylim=(0, 125 * shares.max().max()))
    axes.legend(loc="upper right", ncols=2)


def risk_curves(figure: Any, panels: Mapping[str, Mapping[str, pd.DataFrame]]) -> None:
    """Each curve has `day` and `risk`, and perhaps `low` and `high`."""
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for number, (name, curve) in enumerate(curves.items()):
            look = _line(1 - number)
            axes.step(curve.day / 365.25, 100 * curve.risk, where="post", label=name, **look)
            if "low" in curve:
                band = (curve.day / 365.25, 100 * curve.low, 100 * curve.high)
                axes.fill_between(*band, step="post", color=look["color"], alpha=0.15, linewidth=0)
        axes.set(title=title, xlabel="Years from the index date", ylabel="Per cent so far", xlim=0, ylim=0)
        axes.legend(loc="upper left")


def risk_at_points(figure: Any, curves: Mapping[str, pd.DataFrame]) -> None:
    """Each curve has `years` and `risk`."""
    axes = figure.subplots()
    for number, (name, curve) in enumerate(curves.items()):
        axes.plot([0, *curve.years], [0, *100 * curve.risk], label=name, **_series(1 - number))
    axes.set(xlabel="Years from the index date", ylabel="Per cent so far", xlim=0, ylim=0)
    axes.legend(loc="upper left")


def histograms(figure: Any, scores: Mapping[str, Any]) -> None:
    axes, edges = figure.subplots(), np.linspace(0, 1, 21)
    shares = [np.full(len(values), 100 / len(values)) for values in scores.values()]
    axes.hist(list(scores.values()), edges, weights=shares, label=list(scores), color=COLOURS[1 : 1 + len(scores)])
    axes.set(xlabel="Score", ylabel="Per cent of the group", xlim=(0, 1))
    axes.legend(loc="upper right")


def rates_and_lines(figure: Any, panels: Mapping[str, tuple[pd.DataFrame, float]]) -> None:
    """Each panel has a table of `midpoint` and `rate`, and the slope of its line through the origin."""
    for axes, (title, (bins, slope)) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        axes.plot(bins.midpoint, bins.rate, linestyle="", **_series(0))
        axes.plot([0, 1], [0, slope], color=COLOURS[1], linewidth=1, label=f"Slope {slope:.3f}")
        axes.set(title=title, xlabel="Score", ylabel="Share found to have it", xlim=(0, 1), ylim=(-0.03, 1.03))
        axes.legend(loc="upper left")


def ratio_by_count(figure: Any, table: pd.DataFrame, crossing: int | None) -> None:
    axes, step = figure.subplots(), 1 + len(table) // 14
    axes.axhline(1, color=SOFT, linewidth=0.7)
    if crossing:
        axes.axvline(crossing - 0.5, color=COLOURS[1], linestyle="--", linewidth=1, label=f"Crosses 1 at {crossing}")
        figure.legend(loc="outside upper left")
    axes.plot(table.topics, table.ratio, linewidth=1, **_series(0))
    axes.set_xticks(table.topics[::-step], table.label[::-step])
    axes.set(xlabel="Frailty topics", ylabel="Share of cases / share of controls", ylim=0)
