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


@pytest.mark.parametrize(("name", "people"), [("desynpuf_500", 500), ("desynpuf_10k_inpatient", 10_000)])
def test_published_indices_on_synthetic_medicare_claims(name, people, tmp_path, monkeypatch):
    found = example("desynpuf/predictive_validity.py", monkeypatch)["validate"](shared(f"data/{name}"), tmp_path)
    assert found["cohort"][0]["people"] == people and found["horizon_days"] == 365
    ratios = found.tables["validity"].set_index("analysis")
    assert ratios.crude["Hospital admission within one year"] > 1
    assert (ratios.crude.notna() ^ ratios.crude_problem.notna()).all()
    assert "needs ICD-10 codes" in " ".join(found.tables["indices"].status)
