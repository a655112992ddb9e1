"""The solver and the estimators, against scikit-learn, statsmodels and naive searches."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import geras
from geras.models.folds import fold_numbers, forward_in_time
from geras.models.linear import Logistic
from geras.models.solver import Columns, Solver
from geras.stats.estimates import NotEstimableError
from geras.stats.labelled import Labelled


def people(seed, rows=1500, columns=12):
    """Age, and conditions of which the first three matter."""
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(78, 6, rows), random.random((rows, columns - 1)) < 0.2])
    return x, random.random(rows) < expit(-8 + x[:, :4] @ [0.08, 1.2, 0.9, -1])


def test_a_plain_fit_against_statsmodels():
    x, y = people(0)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    theirs = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), freq_weights=weights).fit().params
    ours = Logistic().fit(sparse.csr_array(x), y, sample_weight=weights)
    assert [ours.intercept_, *ours.coef_] == pytest.approx(theirs, abs=1e-4)


def test_the_chosen_lasso_against_scikit_learn():
    x, y = people(1)
    ours = geras.AdaptiveLasso().fit(x, y)
    scaled = (x - x.mean(axis=0)) / ours.weights_
    theirs = LogisticRegression(C=1 / ours.penalty_, l1_ratio=1, solver="saga", tol=1e-9, max_iter=10**4).fit(scaled, y)
    assert ours.coef_ == pytest.approx(theirs.coef_[0] / ours.weights_, abs=1e-3)
    assert ours.predict_proba(x) == pytest.approx(theirs.predict_proba(scaled), abs=1e-4)
    assert np.sign(ours.coef_[:4]).tolist() == [1, 1, 1, -1]
    assert ours.path_["auc"][ours.path_["penalty"] == ours.penalty_] == ours.path_["auc"].max()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0.05, 20))
def test_the_solver_reaches_the_optimum_though_columns_depend_on_one_another(seed, penalty):
    x, y = people(seed, 200, 8)
    x = np.column_stack([x, x[:, 1], np.maximum(x[:, 1], x[:, 2]), x[:, 1] * x[:, 2], np.zeros(200), y & (x[:, 5] > 0)])
    solver = Solver(columns := Columns(x), y)
    solver.solve(lasso := np.append(0, np.full(x.shape[1], penalty)), tolerance=1e-11)
    matrix = columns.by_row.toarray()
    gradient, chosen = matrix.T @ (y - expit(matrix @ solver.coefficients)), solver.coefficients != 0
    assert gradient[chosen] == pytest.approx((lasso * np.sign(solver.coefficients))[chosen], abs=1e-3)
    assert (np.abs(gradient) <= lasso + 1e-3).all()


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(3))
def test_stepwise_against_refitting_every_model(direction, seed):
    x, y = people(seed, columns=9)

    def aic(columns):
        return sm.Logit(y, np.column_stack([np.ones(len(y)), x[:, sorted(columns)]])).fit(disp=0).aic

    chosen = set() if direction == "forward" else set(range(9))
    while moves := [chosen ^ {column} for column in range(9) if (column in chosen) == (direction == "backward")]:
        if aic(best := min(moves, key=aic)) >= aic(chosen):
            break
        chosen = best
    assert set(np.flatnonzero(geras.Stepwise(direction).fit(x, y).coef_)) == chosen


def test_a_separating_condition_is_left_out_and_complete_separation_is_no_model():
    x, y = people(2, columns=30)
    x[:, 9] *= ~y
    assert Logistic().fit(x, y).coef_[9] == 0
    with pytest.raises(NotEstimableError, match="separates"):
        Logistic().fit(x[:, :3], x[:, 0] > 80)


def test_the_lasso_works_in_scikit_learns_cross_validation_and_finds_nothing_in_noise():
    random = np.random.default_rng(3)
    x, y = sparse.csr_array(random.random((600, 300)) < 0.1), random.choice(["frail", "robust"], 600)
    assert cross_val_score(geras.AdaptiveLasso(folds=5), x, y, scoring="roc_auc").mean() == pytest.approx(0.5, abs=0.06)


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans(), st.booleans()), max_size=80), st.integers(2, 10))
def test_no_one_is_both_trained_and_tested_on(rows, folds):
    rows += [(31, True, True), (32, True, False), (33, False, True), (34, False, False)]
    person, is_case, is_later = map(np.array, zip(*rows, strict=True))
    fold_of = fold_numbers(Labelled.of(is_case, person), folds, 0)
    assert len(set(zip(person, fold_of, strict=True))) == len(set(person))
    assert set(fold_of[is_case]) == set(fold_of[~is_case]) == set(fold_of)
    splits = forward_in_time(is_later, person, fold_of)
    assert (sum(test for _, test in splits) == is_later).all()
    assert not any(set(person[train]) & set(person[test]) or is_later[train].any() for train, test in splits)
