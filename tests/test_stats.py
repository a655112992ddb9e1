"""The statistics, against R's answers, worked examples, naive references and repeated simulation."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from statsmodels.duration.survfunc import CumIncidenceRight

from geras.stats import prediction, survival
from geras.stats.agreement import cohen_kappa, kappa_with_interval
from geras.stats.discrimination import area, auc, auc_difference, roc, youden
from geras.stats.estimates import NotEstimableError, Z, difference_p
from geras.stats.labelled import Labelled
from geras.stats.regression import LOG_DISPERSION, count_model, logistic
from geras.stats.settings_spread import means_differ

from helpers import shared


@cache
def from_r(name):
    folder = shared("data/reference_stats")
    return pd.read_csv(folder / f"{name}.csv"), json.loads((folder / "r_outputs.json").read_text("utf-8"))[name]


def terms_as_r_names_them(data, names):
    coded = pd.get_dummies(data, prefix_sep="")
    return coded[[name for name in names if name != "(Intercept)"]]


def assert_same_fit(fit, expected, tolerance, error_tolerance=None):
    for name, value in expected["coef"].items():
        ours = fit.coefficient(
            name.replace("(Intercept)", "intercept").replace("zero_", "zeros: ").replace("count_", "")
        )
        assert ours.value == pytest.approx(value, abs=tolerance), name
        assert (ours.high - ours.value) / Z == pytest.approx(expected["se"][name], rel=error_tolerance or tolerance)
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-4)


@pytest.mark.parametrize("marker", ["s100b", "ndka", "wfns"])
def test_auc_and_youden_against_r(marker):
    data, answers = from_r("aSAH")
    expected, labelled = answers["roc"][marker], Labelled.of(data.outcome == "Poor")
    found = auc(labelled, data[marker])
    assert [found.value, found.low, found.high] == pytest.approx([expected["auc"], *expected["ci95"]], abs=1e-9)
    threshold = youden(labelled, data[marker])
    at_best = prediction.accuracy(labelled, data[marker] >= threshold) | {"threshold": threshold}
    assert {name: at_best[name] for name in expected["youden"]} == pytest.approx(expected["youden"])


@pytest.mark.parametrize("pair", ["s100b_vs_wfns", "s100b_vs_ndka", "wfns_vs_ndka"])
def test_delongs_test_against_r(pair):
    data, answers = from_r("aSAH")
    found = auc_difference(Labelled.of(data.outcome == "Poor"), *(data[name] for name in pair.split("_vs_")))
    z = found.value / (found.high - found.value) * Z
    assert {"z": z, "p": found.p} == pytest.approx(answers["paired_test"][pair], abs=1e-8)


def test_logistic_against_r():
    data, answers = from_r("lalonde")
    expected = answers["propensity"]
    assert_same_fit(logistic(data.treat, terms_as_r_names_them(data, expected["coef"])), expected, 1e-6, 1e-4)


@pytest.mark.parametrize("kind", ["poisson", "negbin", "zip", "zinb"])
@pytest.mark.parametrize(("name", "count"), [("bioChemists", "art"), ("NMES1988", "visits")])
def test_counts_against_r(name, count, kind):
    data, answers = from_r(name)
    expected = answers[kind]
    of_zeros = [term.removeprefix("zero_") for term in expected["coef"] if term.startswith("zero_")]
    of_counts = [term.removeprefix("count_") for term in expected["coef"] if not term.startswith("zero_")]
    fit = count_model(
        data[count],
        terms_as_r_names_them(data, of_counts),
        dispersed="theta" in expected,
        zero_terms=terms_as_r_names_them(data, of_zeros) if of_zeros else None,
    )
    # R's glm.nb gives errors from the expected information at a fixed theta, and geras from the observed.
    assert_same_fit(fit, expected, 1e-3 if of_zeros else 1e-5, {"negbin": 0.09, "poisson": 1e-4}.get(kind, 2e-3))
    if "theta" in expected:
        assert np.exp(-fit.coefficients[LOG_DISPERSION]) == pytest.approx(expected["theta"], rel=1e-3)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_against_r(ties):
    data, answers = from_r("flchain")
    expected = answers[f"cox_{ties}"]
    terms = terms_as_r_names_them(data, expected["coef"])
    assert_same_fit(survival.cox(data.futime, data.death, terms, ties), expected, 1e-6)


def test_kaplan_meier_and_log_rank_against_r():
    data, answers = from_r("flchain")
    expected, curve = answers["kaplan_meier"], survival.kaplan_meier(data.futime, data.death)
    rows = curve.iloc[np.searchsorted(curve.day, expected["days"], side="right") - 1]
    assert rows.survival.tolist() == pytest.approx(expected["survival"], abs=1e-9)
    assert rows.error.tolist() == pytest.approx(expected["greenwood_se"], abs=1e-9)
    assert (rows.high - rows.low).tolist() == pytest.approx((2 * Z * rows.error).tolist(), rel=0.01)
    assert survival.log_rank(data.futime, data.death, data.sex)[0] == pytest.approx(answers["logrank_sex_chisq"])


def test_cumulative_incidence_against_statsmodels():
    random = np.random.default_rng(0)
    days, cause = random.integers(1, 40, 300), random.integers(0, 3, 300)
    theirs = CumIncidenceRight(days, cause)
    ours = survival.cumulative_incidence(days, cause == 1, cause == 2).set_index("day").risk
    assert ours[theirs.times].tolist() == pytest.approx(theirs.cinc[0].tolist())


def test_worked_examples():
    found = auc(Labelled.of([1, 1, 1, 0, 0, 0, 0]), [0.9, 0.6, 0.4, 0.6, 0.3, 0.2, 0.1])
    assert (found.value, ((found.value - found.low) / Z) ** 2) == pytest.approx((0.875, 0.020833), abs=1e-6)
    assert prediction.predictive_values(0.825, 0.832, 1 / 6)[0] == pytest.approx(0.495, abs=5e-4)
    assert prediction.predictive_values(0.825, 0.832, 0.05)[0] == pytest.approx(0.205, abs=5e-4)
    labelled, chances = Labelled.of([1, 1, 0, 0, 0]), np.array([0.9, 0.1, 0.5, 0.3, 0.1])
    assert prediction.net_benefit(labelled, chances, [0.2, 0.6]).tolist() == pytest.approx([(1 - 2 / 4) / 5, 1 / 5])
    assert prediction.brier(labelled, chances).value == pytest.approx((0.01 + 0.81 + 0.25 + 0.09 + 0.01) / 5)


def test_a_share_has_wilsons_interval_and_a_person_seen_twice_counts_once():
    holds = np.arange(30) < 7
    expected = binomtest(7, 30).proportion_ci(method="wilson")
    for found in (Labelled.of(holds).share(holds), Labelled.of([*holds] * 2, [*range(30)] * 2).share([*holds] * 2)):
        assert (found.low, found.high) == pytest.approx(tuple(expected))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(1, 3)), max_size=25))
def test_the_area_is_the_weighted_share_of_pairs_in_order(rows):
    rows = [*rows, (True, 2, 1), (False, 3, 1)]
    pairs = [(w * v, (s > t) + (s == t) / 2) for case, s, w in rows if case for other, t, v in rows if not other]
    is_case, scores, weights = zip(*rows, strict=True)
    labelled = Labelled.of(is_case, weights=weights)
    expected = sum(w * right for w, right in pairs) / sum(w for w, _ in pairs)
    assert area(labelled, scores) == pytest.approx(expected)
    curve = roc(labelled, scores)
    assert np.trapezoid(curve.sensitivity, curve.specificity) == pytest.approx(expected)


def test_the_interval_of_an_auc_agrees_with_a_bootstrap_by_person():
    random = np.random.default_rng(1)
    frailty, bias = random.normal(size=(2, 300, 1))
    is_case = frailty + 0.3 * random.normal(size=(300, 2)) > 0.7
    scores = frailty + 1.5 * bias + 0.3 * random.normal(size=(300, 2))
    draws = random.integers(0, 300, (1500, 300))
    spread = np.std([area(Labelled.of(is_case[draw].ravel()), scores[draw].ravel()) for draw in draws])
    by_person = auc(Labelled.of(is_case.ravel(), np.repeat(np.arange(300), 2)), scores.ravel())
    by_row = auc(Labelled.of(is_case.ravel()), scores.ravel())
    assert (by_person.high - by_person.value) / Z == pytest.approx(spread, rel=0.06)
    assert (by_row.high - by_row.value) / Z < 0.85 * spread


def test_calibration_finds_a_planted_distortion():
    random = np.random.default_rng(2)
    log_odds = random.normal(-1, 1, 40_000)
    labelled = Labelled.of(random.random(40_000) < expit(log_odds))
    assert prediction.calibration_slope(labelled, expit(2 * log_odds)).value == pytest.approx(0.5, abs=0.02)
    assert prediction.calibration_intercept(labelled, expit(log_odds - 0.7)).value == pytest.approx(0.7, abs=0.04)
    curve = prediction.calibration_curve(labelled, expit(log_odds))
    assert curve.observed.tolist() == pytest.approx(curve.predicted.tolist(), abs=0.025)


def test_a_known_odds_ratio_is_covered_though_the_frail_leave_early():
    random, covered, estimates = np.random.default_rng(3), [], []
    for _ in range(300):
        frail, age = random.random(800) < 0.4, random.normal(size=800)
        happens = random.random(800) < expit(-1 + np.log(2) * frail + 0.4 * age)
        known_on = np.where(happens, random.integers(1, 366, 800), 365)
        leaves_on = np.ceil(random.exponential(365 / np.where(frail, 0.7, 0.15)))
        left, terms = leaves_on < known_on, pd.DataFrame({"frail": frail, "age": age})
        weights = survival.weights_for_leaving(np.minimum(known_on, leaves_on), left, terms)
        found = logistic(happens[~left], terms[~left], weights[~left]).ratio("frail")
        covered.append(found.low < 2 < found.high)
        estimates.append([found.value, logistic(happens[~left], terms[~left]).ratio("frail").value])
    weighted, those_who_stayed = np.exp(np.log(estimates).mean(axis=0))
    assert 0.93 <= np.mean(covered) <= 0.985
    assert weighted == pytest.approx(2, abs=0.07)
    assert those_who_stayed > 2.4


def test_a_rate_ratio_allows_for_time_at_risk():
    random = np.random.default_rng(4)
    frail = random.random(30_000) < 0.5
    time = np.where(frail, 1.0, 4.0)
    counts = random.poisson(time * np.where(frail, 1.5, 1)) * (random.random(30_000) < 0.7)
    terms = pd.DataFrame({"frail": frail})
    found = count_model(counts, terms, dispersed=False, zero_terms=terms[[]], time_at_risk=time, robust=True)
    assert found.ratio("frail").value == pytest.approx(1.5, abs=0.06)


def test_kappas_interval_agrees_with_a_bootstrap():
    table = np.array([[400, 50], [40, 110]])
    draws = np.random.default_rng(5).multinomial(600, table.ravel() / 600, 2000)
    kappas = [cohen_kappa(draw.reshape(2, 2)) for draw in draws]
    found = kappa_with_interval(table)
    assert [found.low, found.high] == pytest.approx(np.quantile(kappas, [0.025, 0.975]), abs=0.008)


@pytest.mark.parametrize("differ", [0.03, 0.08, 0.4])
def test_kappas_interval_covers_the_truth_in_a_pilot_of_twenty(differ):
    tables = np.random.default_rng(6).multinomial(20, np.array([1 - differ, differ, differ, 1 - differ]) / 2, 200)
    found = [kappa_with_interval(table.reshape(2, 2)) for table in tables]
    assert 0.91 <= np.mean([one.low <= 1 - 2 * differ <= one.high for one in found]) < 0.995


FRAIL = pd.DataFrame({"frail": np.arange(60) < 10, "age": np.arange(60) % 7})
NONE_FRAIL = ~FRAIL.frail & (np.arange(60) % 2 == 0)


@pytest.mark.parametrize(
    ("fit", "reason"),
    [
        (lambda: logistic(NONE_FRAIL, FRAIL), "separates on frail"),
        (lambda: logistic(NONE_FRAIL, FRAIL, weights=np.arange(1, 61) / 30), "separates on frail"),
        (lambda: logistic(FRAIL.age > 3, FRAIL), "separates"),
        (lambda: survival.cox(np.arange(60) % 11 + 1, NONE_FRAIL, FRAIL), "separates on frail"),
        (lambda: count_model(NONE_FRAIL * 2, FRAIL, dispersed=False), "separates on frail"),
        (lambda: count_model(1 + FRAIL.age % 2, FRAIL, dispersed=False, zero_terms=FRAIL[[]]), "no excess zeros"),
        (lambda: count_model(1 + FRAIL.age % 2, FRAIL, dispersed=True), "no overdispersion"),
        (lambda: logistic(np.zeros(60), FRAIL), "no events"),
        (lambda: logistic(NONE_FRAIL, FRAIL.assign(months=FRAIL.age * 12)), "months follows from"),
        (lambda: logistic(NONE_FRAIL, FRAIL.assign(frail=1)).ratio("frail"), "frail is the same for everyone"),
        (lambda: survival.weights_for_leaving([5, 9, 9], [False, True, True], FRAIL[:3]), "too few were followed"),
    ],
)
def test_a_fit_without_an_answer_gives_no_number(fit, reason):
    with pytest.raises(NotEstimableError, match=reason):
        fit()


@pytest.mark.parametrize(("cases", "controls", "printed"), [(19, 66, 0.5172), (30, 105, 0.39)])
def test_the_p_of_two_shares_against_table_1_of_luo(cases, controls, printed):
    p = difference_p(pd.Series(np.arange(249) < cases), pd.Series(np.arange(1055) < controls))
    assert round(p, len(str(printed)) - 2) == printed


def test_the_p_of_two_sets_of_numbers_against_worked_examples():
    # Two of the twenty ways of dealing six values are as far apart.
    assert difference_p(pd.Series([1, 2, 3, np.nan]), pd.Series([4.0, 5, 6])) == pytest.approx(2 / 20)
    assert np.isnan(difference_p(pd.Series([False] * 3), pd.Series([False] * 4)))
    # With two degrees of freedom, p is 1 - t / sqrt(2 + t^2), and here t^2 is 8.
    assert means_differ([0, 2], [4, 6]) == pytest.approx(1 - np.sqrt(8 / 10))
    assert np.isnan(means_differ([0.7] * 10, [0.6] * 10))
