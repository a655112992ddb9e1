"""The undiagnosed study, against planted signals, the simulator's truth and plain recounts of its cohort."""

import shutil
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import geras
from geras.cohorts.cohort import Cohort, everyone, with_reach
from geras.cohorts.matching import matched
from geras.features.notes import NoteReader, in_any_note, with_notes
from geras.models.screened import associations
from geras.simulate.reviewers import review_charts
from geras.store.reviews import Reviews
from geras.store.steps import Steps

from helpers import error_of, table

ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(65, 80), st.integers(0, 30), st.integers(0, 15)), max_size=30)
TOPICS = {"topics": 20, "iterations": 60, "sample": 2000}


@given(ROWS, ROWS, st.integers(1, 3))
def test_controls_fit_their_case_and_none_who_fits_is_left(cases, pool, ratio):
    cases, pool = (pd.DataFrame(rows, columns=["stratum", "age", "day", "person"], dtype=int) for rows in (cases, pool))
    drawn = matched(cases, pool, ratio, 5, 10, 0)
    assert pool.person[drawn.index].is_unique
    for case in cases.itertuples():
        fits = (pool.stratum == case.stratum) & ((pool.age - case.age).abs() <= 5) & ((pool.day - case.day).abs() <= 10)
        own = drawn.index[drawn == case.Index]
        assert fits[own].all() and len(own) <= ratio
        assert len(own) == ratio or pool.person[fits].isin(pool.person[drawn.index]).all()


def test_associations_against_a_plain_table():
    present, is_case = np.repeat([1, 0, 1, 0], [30, 10, 20, 140]), np.arange(200) < 40
    found = associations(present[:, None], is_case, np.ones(200))
    assert [found[name][0] for name in found] == pytest.approx([0.75, 0.125, np.corrcoef(present, is_case)[0, 1], 21])


def clinic(signal=0.8, people=600, more=""):
    """The first 60 are coded with dementia in 2020. They, and 60 who never are, may have fallen the year before."""
    random, ids = np.random.default_rng(0), np.arange(people)
    days = pd.date_range("2016-01-01", "2020-12-31", freq="60D")
    visits = pd.MultiIndex.from_product([ids, days], names=["person_id", "date"]).to_frame(index=False)
    noise = [f"M{n}" for n in (*range(15, 26), *range(40, 52))]
    events = [
        visits.assign(code=random.choice(noise, len(visits))),
        pd.DataFrame({"person_id": ids[:60], "date": random.choice(days[-5:], 60), "code": "G30.9"}),
        pd.DataFrame({"person_id": ids[(ids < 120) & (random.random(people) < signal)], "code": "R29.6"}).assign(
            date=pd.Timestamp("2019-03-01")
        ),
    ]
    others = pd.read_csv(StringIO("person_id,date,system,code\n" + more)).astype({"person_id": int, "date": "M8[s]"})
    data = {
        "people": pd.DataFrame({"person_id": ids, "birth_year": 1935 + ids % 10, "sex": np.where(ids % 3, "F", "M")}),
        "events": pd.concat([pd.concat(events).assign(system="icd10cm"), others]),
    }
    return {"study": "undiagnosed", "data": data, "condition": "dementia", "folds": 3}


@pytest.mark.usefixtures("without_figures")
def test_hidden_cases_rank_first_and_the_known_are_never_scored(tmp_path):
    known = "200,2016-02-01,icd10cm,G31.83\n201,2020-12-01,drug,Aricept 10 mg\n202,2016-03-01,icd9cm,294.20"
    found = geras.run(clinic(more=known), tmp_path)
    assert set(found.scores.person_id) == set(range(60, 600)) - {200, 201, 202}
    assert roc_auc_score(found.scores.person_id < 120, found.scores.score) > 0.85
    assert (found["cases"], found["controls"]) == (60, 300) and "no notes" in found.summary
    features = found.tables["all_features"].feature
    assert features[0] == "R29" and not features.str.contains("G3|aricept").any()


@pytest.mark.usefixtures("without_figures")
def test_without_a_signal_only_the_papers_protocol_beats_chance_and_the_gap_hides_a_referral(tmp_path):
    study = clinic(signal=0)
    events = study["data"]["events"]
    referred = events[events.code == "G30.9"].assign(code="R41.3", date=lambda rows: rows.date - pd.Timedelta(days=180))
    found = geras.run(study | {"data": study["data"] | {"events": pd.concat([events, referred])}}, tmp_path)
    assert found["auc"] == pytest.approx(0.5, abs=0.09) and found["auc_without_gap"] > 0.99
    published = geras.run(study, tmp_path, protocol="published")
    assert published["auc"] > found["auc"] and len(published.scores) == published["controls"]


@pytest.mark.usefixtures("without_figures")
def test_a_condition_from_a_table(tmp_path):
    own = table("system|code\nICD-10|G29 - G32\ndrug|madeupine")
    found = geras.run(clinic(more="300,2018-01-01,drug,MADEUPINE"), tmp_path, condition=own, name="the planted disease")
    assert found["cases"] == 60 and found["undiagnosed"] == 539 and "the planted disease" in found.summary
    assert "only drugs" in error_of(geras.run, clinic(), tmp_path, condition=own[1:], name="it")
    assert 'needs a "name"' in error_of(geras.run, clinic(), tmp_path, condition=own)
    assert "no ICD-10 code" in error_of(
        geras.run, clinic(), tmp_path, condition=table("system|code\nicd9cm|331"), name="it"
    )
    assert "C00-C96" in error_of(
        geras.run, clinic(), tmp_path, condition=table("system|code\nicd10cm|G30.1-G32"), name="it"
    )
    assert "sarcopenia" in error_of(geras.run, clinic(), tmp_path, condition="sarcopenia")


@pytest.mark.usefixtures("without_figures")
def test_snomed_alone_serves_for_a_condition_given_in_it_and_a_drugs_code_is_no_predictor(tmp_path):
    study, condition = clinic(), table("system | code\nsnomed | 26929004\ndrug | donepezil")
    events = study["data"]["events"]
    codes = events.code.map({"G30.9": "26929004", "R29.6": "279992002"}).fillna("10" + events.code.str[1:] + "001")
    treated = events[events.code == "G30.9"].assign(date=pd.Timestamp("2019-12-01"))
    drugs = [treated.assign(system="drug", code="donepezil 5 mg"), treated.assign(system="rxnorm", code="997229")]
    study["data"]["events"] = pd.concat([events.assign(system="snomed", code=codes), *drugs])
    assert "not in SNOMED" in error_of(geras.run, study, tmp_path)
    found = geras.run(study, tmp_path, condition=condition, name="dementia", protocol="published")
    assert found.tables["all_features"].feature[0] == "SNOMED 279992002" and "drug" not in found["features"]
    assert "nothing is matched or adjusted on it" in found.summary
    assert geras.screen(tmp_path, study["data"], top=10).evidence.str.contains("SNOMED 279992002").all()


def test_notes_are_read_in_steps_that_resume(tmp_path, monkeypatch):
    monkeypatch.setattr("geras.features.notes._NOTES_IN_A_STEP", 700)
    random = np.random.default_rng(0)
    notes = pd.DataFrame({"person_id": random.integers(0, 600, 3000), "word": random.integers(0, 9, 3000)})
    table_of_notes = notes[["person_id"]].assign(
        note_id=notes.index, date="2020-01-01", text=notes.word.map("w{}".format)
    )
    records = with_reach(geras.load(clinic()["data"] | {"notes": table_of_notes}), None, None)
    cohort = Cohort.of(records, f"SELECT person_id, DATE '2020-06-01' AS index_date FROM ({everyone(records)})", "")
    rows, window, read = cohort.frame(), with_notes(cohort, 365)[1], []

    def words(texts):
        read.extend(found := [int(text[1:]) for text in texts.to_pylist()])
        return np.eye(9)[found]

    expected = pd.crosstab(notes.person_id, notes.word).reindex(rows.person_id, fill_value=0) > 0
    for threads in (2, 1):
        read.clear()
        found = in_any_note(
            window, rows.index, NoteReader(list("abcdefghi"), words, "key"), threads, steps := Steps(tmp_path)
        )
        assert (found.matrix.toarray() == expected.to_numpy()).all()
        max(tmp_path.iterdir()).unlink()
    assert len(steps.reused) == 4 and len(steps.done) == 1 and len(read) < 3000


@pytest.fixture(scope="module")
def ranked(system, tmp_path_factory):
    study = {"study": "undiagnosed", "data": system / "data", "condition": "dementia", "folds": 3, "topics": TOPICS}
    geras.run(study, folder := tmp_path_factory.mktemp("undiagnosed"))
    review_charts(folder, system / "truth.csv")
    return study, geras.run(study, folder)


def test_the_review_estimates_the_simulators_truth(ranked, system):
    _, found = ranked
    rows = found.scores.merge(pd.read_csv(system / "truth.csv", parse_dates=["dementia_onset", "dementia_diagnosed"]))
    has_it, estimate = rows.dementia_onset <= rows.index_date, found["review"]["estimates"][0]
    assert not (rows.dementia_diagnosed <= rows.index_date).any()
    assert estimate["number_low"] <= has_it.sum() <= estimate["number_high"]
    assert estimate["auc_low"] <= roc_auc_score(has_it, rows.score) <= estimate["auc_high"]
    assert "reviewers are simulated" in found.summary and not found.steps_done


@pytest.mark.usefixtures("without_figures")
def test_the_charts_and_their_answers_outlast_new_scores_and_a_new_round(ranked, tmp_path):
    study, first = ranked
    folder = shutil.copytree(first.report.parent, tmp_path / "copy")
    again = geras.run(study, folder, folds=4)
    assert again["review"] == first["review"] and "scores have changed" in again.summary
    other = geras.run(study, folder, review_round=2)
    assert not other["review"]["estimates"]
    with Reviews(folder) as reviews:
        assert other["review"]["reviewed"] < 100 < other["review"]["charts"] == len(reviews.keys("charts")) - 20
    assert geras.run(study, folder)["review"] == first["review"]
