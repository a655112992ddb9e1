"""The examples on public data."""

import runpy

import pytest

from helpers import ROOT, shared


def example(path, monkeypatch):
    monkeypatch.syspath_prepend((ROOT / "examples" / path).parent)
    return runpy.run_path(ROOT / "examples" / path)


def test_an_index_derived_on_nhanes_predicts_death(tmp_path, monkeypatch):
    found = example("nhanes/frailty_index.py", monkeypatch)["derive"](shared("data/nhanes"), tmp_path)
    assert found["auc_interval"][0] > found["baseline_auc"] > 0.6
    assert (found.tables["validity"].adjusted_low > 1).tolist() == [True, True]


def test_low_grip_on_nhanes(tmp_path, monkeypatch):
    detect = example("nhanes/low_grip.py", monkeypatch)["detect"]
    found = detect(
        shared("data/nhanes"), tmp_path, learners=["logistic", "xgboost"], approaches=["structured", "fuller"]
    )
    assert (found["people"], found["cases"]) == (4784, 269)
    assert found["auc"] >= 0.85 and found["baseline_auc"] == pytest.approx(0.80, abs=0.01)


@pytest.mark.parametrize(("name", "people"), [("desynpuf_500", 500), ("desynpuf_10k_inpatient", 10_000)])
def test_published_indices_on_synthetic_medicare_claims(name, people, tmp_path, monkeypatch):
    found = example("desynpuf/predictive_validity.py", monkeypatch)["validate"](shared(f"data/{name}"), tmp_path)
    assert found["cohort"][0]["people"] == people and found["horizon_days"] == 365
    ratios = found.tables["validity"].set_index("analysis")
    assert ratios.crude["Hospital admission within one year"] > 1
    assert (ratios.crude.notna() ^ ratios.crude_problem.notna()).all()
    assert "needs ICD-10 codes" in " ".join(found.tables["indices"].status)
