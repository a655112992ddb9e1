"""How far reviewers agree, before any adjudication."""

from itertools import combinations
from typing import Any

import pandas as pd

from geras.stats.agreement import kappa_with_interval
from geras.stats.estimates import attempt
from geras.store.reviews import ADJUDICATED


def agreement(answers: pd.DataFrame) -> list[dict[str, Any]]:
    """A row for each pair of reviewers who answered some of the same items, on those items."""
    own = answers[answers["reviewer"] != ADJUDICATED]
    given = own.pivot(index="key", columns="reviewer", values="answer")
    rows = []
    for first, second in combinations(own["reviewer"].unique(), 2):
        both = given[[first, second]].dropna()
        if len(both):
            choices = sorted({*both[first], *both[second]})
            counts = pd.crosstab(both[first], both[second]).reindex(index=choices, columns=choices, fill_value=0)
            row = {"first": first, "second": second, "items": len(both), "agreed": int(counts.to_numpy().trace())}
            rows.append(row | attempt("kappa", kappa_with_interval, counts))
    return rows
