"""Estimates from a stratified chart review, against Shao et al. (2019), arithmetic and a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from geras.stats.chart_review import PapersLine, Reviewed, area_under
from geras.stats.estimates import NotEstimableError
from geras.studies.undiagnosed.charts import strata

# The paper's Table 3: dementia, unclear and no dementia, in each bin of score.
TABLE_3 = [
    (3, 1, 26),
    (2, 1, 7),
    (2, 0, 8),
    (6, 1, 3),
    (3, 2, 5),
    (5, 0, 5),
    (5, 1, 4),
    (6, 0, 4),
    (8, 0, 2),
    (7, 2, 1),
]


@pytest.mark.parametrize(
    ("unclear_counts", "table_4"), [(True, [0.157, 0.733, 0.084, 0.969]), (False, [0.102, 0.697, 0.199, 0.850])]
)
def test_the_papers_table_4_from_its_table_3(unclear_counts, table_4):
    counts = np.ravel(TABLE_3)
    scores, has_it = (
        np.repeat(np.arange(30) // 3 / 10 + 0.02, counts),
        np.repeat([True, unclear_counts, False] * 10, counts),
    )
    line = PapersLine.of(scores, has_it, np.ones(120)).regression()
    assert [line[name] for name in ("intercept", "slope", "intercept_p", "origin_slope")] == pytest.approx(
        table_4, abs=6e-4
    )


def test_each_chart_stands_for_its_stratum():
    """One of ten charts in 900 people, and eight of ten in 100, stand for 90 and 80 people."""
    stratum, has_it = np.repeat([0, 1], 10), np.repeat([True, False, True, False], [1, 9, 8, 2])
    found = Reviewed(np.array([900, 100]), stratum, has_it, stratum * 1.0)
    estimates = [found.sensitivity(1), found.specificity(1), found.ppv(1), found.prevalence(), found.number()]
    assert [one.value for one in estimates] == pytest.approx([80 / 170, 810 / 830, 0.8, 0.17, 170])
    assert found.auc().value == pytest.approx(roc_auc_score(has_it, stratum, sample_weight=np.repeat([90, 10], 10)))
    assert Reviewed(np.array([900, 100]), stratum, has_it & (stratum == 1), stratum * 1.0).sensitivity(1).low < 0.5
    with pytest.raises(NotEstimableError):
        Reviewed(np.array([900, 100, 5]), stratum, has_it, stratum * 1.0)


def one_review(random, floor, published):
    """Of 9,305 people, with the paper's skew of scores. Those who have it are `floor` at a score of zero."""
    scores = expit(random.normal(-3.8, 1.7, 9305))
    has_it = random.random(len(scores)) < floor + 0.75 * scores
    starts, places, wanted = strata(scores, 120, published)
    drawn = np.concatenate([random.choice(np.flatnonzero(places == s), n, replace=False) for s, n in enumerate(wanted)])
    found = Reviewed(np.bincount(places, minlength=len(starts)), places[drawn], has_it[drawn], scores[drawn])
    return scores, has_it, starts, found


@pytest.mark.parametrize("floor", [0.1, 0.02])
def test_intervals_cover_the_truth_where_the_papers_line_flatters(floor):
    random, ours, papers = np.random.default_rng(0), [], []
    for _ in range(200):
        scores, has_it, starts, found = one_review(random, floor, False)
        flagged = scores >= starts[2]
        for name, truth, estimate in (
            ("prevalence", has_it.mean(), found.prevalence()),
            ("sensitivity", flagged[has_it].mean(), found.sensitivity(2)),
            ("specificity", 1 - flagged[~has_it].mean(), found.specificity(2)),
            ("auc", roc_auc_score(has_it, scores), found.auc()),
        ):
            ours.append((name, truth, estimate.value - truth, estimate.low <= truth <= estimate.high))
        scores, has_it, _, found = one_review(random, floor, True)
        curve = PapersLine.of(found.score, found.has_it, found.labelled.weights).roc(scores)
        at = curve.iloc[(curve.threshold - np.quantile(scores, 0.75)).abs().argmin()]
        flagged = scores > at.threshold
        papers.append(
            {
                "prevalence": curve.cases[0] / len(scores) - has_it.mean(),
                "sensitivity": at.sensitivity - flagged[has_it].mean(),
                "specificity": at.specificity - 1 + flagged[~has_it].mean(),
                "auc": area_under(curve) - roc_auc_score(has_it, scores),
            }
        )
    seen = pd.DataFrame(ours, columns=["of", "truth", "bias", "covered"]).groupby("of").mean()
    print(seen.assign(papers_bias=(papers_bias := pd.DataFrame(papers).mean())).round(3))
    assert seen.covered.between(0.92, 0.995).all() and seen.bias.abs().max() < 0.04
    assert papers_bias.auc > 0.05 and papers_bias.sensitivity > 0.08
