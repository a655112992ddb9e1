"""Why each person has their score: the features that moved it most, with their dated evidence."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from geras import progress
from geras.cohorts.cohort import Cohort
from geras.features.passages import passages
from geras.features.readings import Said
from geras.models.contest import Rows, Verdict
from geras.models.learners import LEARNERS
from geras.models.shapley import shap_values
from geras.parallel import in_parallel
from geras.report.findings import capital
from geras.report.person_pages import Bar, Explained
from geras.studies.detection import predictors as kinds
from geras.studies.detection.comparison import Comparison
from geras.studies.detection.predictors import Predictors, in_words, kind_of, thing_of
from geras.studies.detection.settings import APPROACHES

TOP = 10
_FROM_NOTES = (kinds.FINDING, kinds.TERM, kinds.WORDS)
_UNAFFIRMED = "yes, but not in a sentence that plainly affirms it of this person"


def explained(
    comparison: Comparison, predictors: Predictors, cohort: Cohort, said: Said | None, most: int, threads: int
) -> list[Explained]:
    """From the highest score, each by the model that held the person out."""
    rows = cohort.frame()
    contest, (chances, _) = comparison.contest, comparison.out_of_fold(comparison.winners)
    order = np.argsort(-chances, kind="stable")[: min(most, int(np.isfinite(chances).sum()))]
    wanted = np.isin(np.arange(len(rows)), order)

    def of_split(task: tuple[Rows, Verdict]) -> list[tuple[int, Any]]:
        test, verdict = task
        model, x, names = contest.model(verdict)
        usual, values = shap_values(model, x[test], x[verdict.train], contest.seed)
        start = verdict.reading.slope * usual + verdict.reading.intercept
        return [
            (
                place,
                (
                    verdict,
                    start,
                    verdict.reading.slope * own.sum(),
                    [(names[c], x[place, c], verdict.reading.slope * own[c]) for c in top if own[c]],
                ),
            )
            for place, own in zip(np.flatnonzero(test).tolist(), values, strict=True)
            for top in [np.argsort(-np.abs(own), kind="stable")[:TOP]]
        ]

    tasks = [
        (test & wanted, v)
        for (_, test), v in zip(comparison.splits, comparison.winners, strict=True)
        if (test & wanted).any()
    ]
    with progress.step("Explaining each person's score"):
        parts = dict(pair for some in in_parallel(of_split, tasks, threads) for pair in some)
    found = predictors.found
    if said:
        words = [(rows.index[place], name) for place, (*_, top) in parts.items() for name, value, _ in top if value]
        asked = pd.concat([found[found.row.isin(rows.index[order])], pd.DataFrame(words, columns=["row", "name"])])
        cues = {name: cue for name in asked.name.unique() if (cue := kinds.cue_of(name))}
        quoted = passages(cohort, said, asked.drop_duplicates(["row", "name"]), cues, threads)
        found = pd.concat([quoted, found]).drop_duplicates(["row", "name"])
    by_row: dict[int, dict[str, Any]] = defaultdict(dict)
    for record in found[found.row.isin(rows.index[order])].fillna({"evidence": ""}).itertuples():
        by_row[record.row][record.name] = record
    return [
        _explained(row, chances[place], by_row[row.Index], *parts[place])
        for place, row in zip(order, rows.iloc[order].itertuples(), strict=True)
    ]


def _explained(
    row: Any,
    chance: float,
    found: Mapping[str, Any],
    verdict: Verdict,
    start: float,
    moved: float,
    top: list[tuple[str, float, float]],
) -> Explained:
    bars = [_bar(name, value, share, found) for name, value, share in top]
    bars.append(Bar("Everything else", "", moved - sum(bar.log_odds for bar in bars)))
    in_notes = [one for name, one in found.items() if kind_of(name) in (kinds.TERM, kinds.FINDING) and one.evidence]
    if verdict.reading.lift_above is not None and (lift := float(logit(chance)) - start - moved) > 1e-4:
        terms = ", ".join(thing_of(name) for name in found if kind_of(name) == kinds.TERM)
        bars.append(Bar("Lifted above the threshold", f"for: {terms}", lift))
    passages: dict[str, Any] = {}
    for one in sorted(in_notes, key=attrgetter("date", "name"), reverse=True):
        passages.setdefault(one.evidence, one)
    return Explained(
        person_id=row.person_id,
        about=f"{capital(row.sex)}, aged {row.age:.0f} on {row.index_date:%Y-%m-%d}",
        label=bool(row.label),
        usual=float(expit(start)),
        chance=float(chance),
        threshold=verdict.reading.threshold,
        model=f"{LEARNERS[verdict.learner].title}; {APPROACHES[verdict.approach].lower()}",
        bars=bars,
        passages=[(f"{p.date:%Y-%m-%d}", in_words(p.name), p.evidence) for p in passages.values()],
    )


def _bar(name: str, value: float, share: float, found: Mapping[str, Any]) -> Bar:
    kind, bar = kind_of(name), Bar(in_words(name), "", float(share))
    record = found.get(name)
    dated = f"{record.date:%Y-%m-%d}: {record.evidence}" if record is not None and record.evidence else ""
    if kind == kinds.PERSON:
        is_flag = value in (0, 1) and "log2" not in name
        return replace(
            bar,
            label=bar.label.replace(" (log2)", ""),
            detail=("no", "yes")[int(value)] if is_flag else f"{2**value - 1 if 'log2' in name else value:.3g}",
        )
    if kind == kinds.VALUE:
        return replace(bar, detail=dated or "not measured")
    if kind == kinds.LEVEL:
        return replace(
            bar, detail=("normal", "high", "low")[int(value)] + (f"; {dated}" if dated else ", or not measured")
        )
    return replace(bar, detail=(dated or (_UNAFFIRMED if kind in _FROM_NOTES else "yes")) if value else "no")
