"""The models of answer patterns, against scikit-learn on the rows themselves and against brute force."""

from itertools import combinations, product
from math import comb

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import matthews_corrcoef
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import quantile_transform
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from geras.models.items import embedding, learners, ranking, search
from geras.models.items.choice import Choice, Sample
from geras.models.items.look_up import Layout
from geras.models.items.patterns import Patterns, distinct
from geras.stats.agreement import mcc
from geras.stats.labelled import Labelled
from geras.studies.short_form.structure import quantiles


def answers(levels=2, people=600, items=7):
    random = np.random.default_rng(0)
    x = random.binomial(levels - 1, random.beta(2, 3, (people, 1)), (people, items)).astype(np.uint8)
    risk = x @ np.linspace(0, 2, items) + random.logistic(size=people)
    return x, risk > np.quantile(risk, 0.7)


@given(arrays(np.uint8, st.tuples(st.integers(1, 9), st.sampled_from([1, 3, 70])), elements=st.integers(0, 3)))
def test_patterns_give_back_the_rows(x):
    patterns, places = distinct(x)
    assert (patterns[places] == x).all() and len(patterns) == len(set(map(bytes, x)))


@pytest.mark.parametrize(
    ("name", "theirs", "levels", "gap"),
    [
        ("tree", DecisionTreeClassifier(), 3, 1e-9),
        ("forest", RandomForestClassifier(200, random_state=0), 3, 0.025),
        ("boosting", GradientBoostingClassifier(random_state=0), 3, 1e-3),
        ("logistic", LogisticRegression(tol=1e-8), 2, 1e-4),
        ("svm", SVC(), 3, 2e-3),
        ("bayes", GaussianNB(), 3, 1e-9),
    ],
)
def test_learners_against_scikit_learn(name, theirs, levels, gap):
    x, y = answers(levels)
    theirs.fit(x, y)
    expected = theirs.decision_function(x) + 0.5 if name == "svm" else theirs.predict_proba(x)[:, 1]
    assert np.abs(learners.fitted(name, Patterns.of(x, y), 0)(x) - expected).mean() < gap


@pytest.mark.parametrize("sign", [1, -1])
def test_a_label_that_is_item_3_ranks_it_first_with_its_sign(sign, monkeypatch):
    monkeypatch.setattr(learners, "SVM_PATTERNS", 100)
    x, _ = answers()
    found = ranking.importances(Patterns.of(x, x[:, 2] == (sign > 0)), learners.LEARNERS, 2, 0)
    assert (ranking.ranked(found)[:, 0] == 2).all() and (np.sign(found[:, 2]) == sign).all()


def test_shap_values_against_their_definition():
    x, y = answers(items=4)
    predict = learners.fitted("boosting", data := Patterns.of(x, y), 0)
    walks = ranking.Walks(data, 6, 4000, 0)
    for row, found in zip(walks.rows, walks.shap_values(predict), strict=True):
        worth = {known: predict(np.where(known, row, x)).mean() for known in product([0, 1], repeat=4)}
        exact = [
            sum((worth[(*k[:j], 1, *k[j + 1 :])] - worth[k]) / (4 * comb(3, sum(k))) for k in worth if not k[j])
            for j in range(4)
        ]
        assert found == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize(("levels", "most"), [(2, 100), (2, 0), (5, 100)], ids=["patterns", "beam", "totals"])
def test_the_search_against_brute_force(levels, most, monkeypatch):
    monkeypatch.setattr(search, "MOST_SUBSETS", most)
    (x, y), folds = answers(levels), np.arange(600) % 3
    (found,) = search.best_subsets(x, y, folds, np.array([[True, False, True]]), Layout(3, levels), 2)
    x, y = x[folds != 1], y[folds != 1]

    def quality(items):
        keys = list(x[:, items].T) if levels == 2 else x[:, items].sum(axis=1)
        shares = pd.Series(y).groupby(keys).transform("mean")
        return max(np.corrcoef(y, shares > cut)[0, 1] for cut in np.unique(shares)[:-1])

    assert quality(found) == pytest.approx(max(map(quality, combinations(range(7), 3))))


def test_a_folds_own_labels_do_not_reach_its_form():
    (x, y), folds = answers(), np.arange(600) % 3
    one, other = (Choice(Sample(x, labels * 1, folds, 2), 3, 0, 1) for labels in (y, y ^ (folds == 0)))
    assert (one.form((0,)).predict(x)[0] == other.form((0,)).predict(x)[0]).all()
    assert (one.form((1,)).predict(x)[0] != other.form((1,)).predict(x)[0]).any()


def test_the_mcc_against_scikit_learn_and_a_bootstrap():
    x, y = answers()
    found, flagged = mcc(Labelled.of(y), x[:, 6]), x[:, 6]
    draws = [
        np.corrcoef(y[rows], flagged[rows])[0, 1] for rows in np.random.default_rng(0).integers(600, size=(2000, 600))
    ]
    assert found.value == pytest.approx(matthews_corrcoef(y, flagged))
    assert [found.low, found.high] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.006)
    twice = mcc(Labelled.of(np.tile(y, 2), np.tile(np.arange(600), 2)), np.tile(flagged, 2))
    assert twice.low == pytest.approx(found.low)


def test_projections_against_scikit_learn():
    x = distinct(answers(4, 200, 10)[0])[0]
    scaled = quantiles(x)
    assert scaled == pytest.approx(quantile_transform(x, n_quantiles=len(x)), abs=0.006)
    with threadpool_limits(1):
        start, theirs = PCA(2).fit_transform(scaled), TSNE(random_state=0).fit_transform(scaled)
    assert trustworthiness(scaled, embedding.tsne(scaled, start)) > trustworthiness(scaled, theirs) - 0.015
    assert trustworthiness(scaled, embedding.umap(scaled, start, 0)) > trustworthiness(scaled, start) + 0.04
