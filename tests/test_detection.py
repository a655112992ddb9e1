"""The detection study and its parts, against scikit-learn, kneeliverse, exact Shapley values and planted signals."""

import math
import re
from datetime import date
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import f_classif
from sklearn.metrics import roc_auc_score

import geras
from geras.cohorts.cohort import with_reach
from geras.cohorts.tables import own_cohort
from geras.features.classes import block_of, classes_of, read_drug_classes
from geras.features.ngrams import ngrams_of
from geras.features.notes import with_notes
from geras.features.readings import Readings
from geras.models.contest import Reading
from geras.models.learners import LEARNERS
from geras.models.selection import anova_f, elbow
from geras.models.shapley import shap_values
from geras.store.reviews import Reviews
from geras.studies.detection.diseases import chronic_diseases
from geras.studies.detection.predictors import Coding, gathered, note_reader
from geras.studies.detection.settings import LEARNER_NAMES

from helpers import error_of, shared, table, write

SENTENCES = st.lists(st.sampled_from(["cane", "uses", "a", "no", "Walker", "self-care"]), max_size=6).map(" ".join)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 5), SENTENCES), max_size=25), st.integers(1, 3))
def test_ngrams_against_scikit_learn(sentences, least):
    sentences = [*sentences, (0, "uses a cane"), (1, "uses a cane"), (2, "uses a cane")]
    rows, texts = np.array([row for row, _ in sentences]), [text for _, text in sentences]
    ours = ngrams_of([(rows[:2], pa.array(texts[:2])), (rows[2:], pa.array(texts[2:]))], 6, least, 2)
    vectoriser = CountVectorizer(ngram_range=(1, 3), token_pattern=r"\S+")
    theirs = pd.DataFrame(vectoriser.fit_transform(texts).toarray(), rows, vectoriser.get_feature_names_out())
    theirs = theirs.groupby(level=0).any().reindex(range(6), fill_value=False)
    theirs = theirs.loc[:, theirs.sum() >= least]
    assert sorted(ours.names(slice(None))) == list(theirs)
    assert (ours.of([*theirs, "never said"]) == theirs.assign(never=False).to_numpy()).all()


def test_anova_f_against_scikit_learn():
    random = np.random.default_rng(0)
    x, y, rows = random.integers(-1, 2, (300, 40)), random.random(300) < 0.3, random.random(300) < 0.7
    for matrix in (x, x > 0):
        assert anova_f(matrix, y, rows) == pytest.approx(f_classif(matrix[rows] * 1.0, y[rows])[0], abs=1e-9)
    assert anova_f(np.column_stack([x[:, 0], y, np.ones(300)]), y).argsort().tolist() == [2, 0, 1]


def test_the_elbow_against_kneeliverse():
    """The answers are those of kneeliverse 1.0.1's `dfdt.knee`."""
    assert elbow(100 / np.sqrt(np.arange(1, 2001))) == 516
    assert elbow(50 * np.exp(-np.arange(1000) / 40)) == 96


@pytest.mark.parametrize("name", LEARNERS)
def test_a_label_that_equals_a_feature_has_the_largest_shap_value_with_its_sign(name):
    random = np.random.default_rng(1)
    x = np.column_stack([random.random((1200, 4)) < 0.4, random.normal(70, 9, 1200)]).astype(np.float32)
    y = x[:, 2] == 1
    *_, model = LEARNERS[name].fit(x, y, False, 0)
    usual, values = shap_values(model, x[:60], x, 0)
    assert usual + values.sum(axis=1) == pytest.approx(model.scores(x[:60]), abs=1e-3)
    assert np.abs(values).mean(axis=0).argmax() == 2 and ((values[:, 2] > 0) == y[:60]).all()
    assert tuple(LEARNERS) == LEARNER_NAMES and len(list(LEARNERS[name].fit(x[:80], y[:80], True, 0))) == 12


@pytest.mark.parametrize("name", ["logistic", "svm", "mlp"])
def test_shap_values_against_every_order_of_the_features(name):
    random = np.random.default_rng(2)
    x = (random.random((600, 4)) < 0.5).astype(np.float32)
    *_, model = LEARNERS[name].fit(x, (x[:, 0] != x[:, 1]) | (x[:, 2] > random.random(600) * 2), False, 0)
    exact = np.zeros(4)
    for order in permutations(range(4)):
        mixed = x[:200].copy()
        for feature in order:
            before, mixed[:, feature] = model.scores(mixed).mean(), x[0, feature]
            exact[feature] += (model.scores(mixed).mean() - before) / math.factorial(4)
    assert shap_values(model, x[:1], x[:200], 0, references=200)[1][0] == pytest.approx(exact, abs=0.03)


def test_augmented_prediction_lifts_only_those_between_the_mean_and_the_threshold_and_keeps_their_order():
    before, has_term = np.array([0.05, 0.15, 0.25, 0.25, 0.6]), np.array([True, True, True, False, True])
    after = Reading(threshold=0.3, lift_above=0.1).chances(logit(before), has_term)
    assert after[[0, 3, 4]] == pytest.approx(before[[0, 3, 4]])
    assert 0.3 < after[1] < after[2] < 0.31


def test_blocks_against_the_reference_table():
    blocks = pd.read_csv(shared("reference/icd10cm_chapters_blocks.csv")).query("level == 'block'")
    blocks = blocks[~blocks["first"].between("C00", "D49") & ~blocks["first"].str.startswith(("O", "V"))]
    same = [
        block_of("icd10cm", b.first).endswith((f"({b.first}-{b.last})", f"({b.first})")) for b in blocks.itertuples()
    ]
    assert blocks["first"][~np.array(same)].tolist() == ["Z30"]  # The package's block ends at Z3A.
    assert block_of("icd10cm", "C509") == block_of("icd9cm", "1749") == "Neoplasms (C00-D49)"
    assert block_of("icd10cm", "O9A11") is None and "W00-W19" in block_of("icd9cm", "E8889")


def test_drug_classes_from_the_fdas_file(tmp_path):
    header = "PRODUCTNDC\tPROPRIETARYNAME\tNONPROPRIETARYNAME\tPHARM_CLASSES"
    rows = [
        "0002-1433\tBrand\tMetformin Hydrochloride\tBiguanide [EPC],Biguanides [CS]",
        "12345-678\tOther\tAmoxicillin\tPenicillin-class Antibacterial [EPC], Penicillins [CS]",
        "0002-1200\tScan\tFlorbetapir\tRadioactive Diagnostic Agent [EPC]",
    ]
    with geras.load(table("person_id | code\na | I10")) as records:
        classes = read_drug_classes(write(tmp_path, "product.txt", "\n".join([header, *rows])), records)
    drugs = [
        ("ndc", "00002143380"),
        ("drug", "metformin 500 mg"),
        ("ndc", "12345067801"),
        ("drug", "scan"),
        ("drug", "new drug"),
    ]
    assert [classes_of(*drug, None, classes)[0] for drug in drugs] == [["biguanide"]] * 2 + [
        ["anti-infectives"],
        [],
        ["new"],
    ]


def test_the_latest_result_before_the_index_date_and_only_affirmed_findings(tmp_path):
    events = table("""
        person_id | date       | system | code    | value | unit | low | high
        low       | 2020-01-01 | lab    | albumin | 5.5   | g/dL | 3.5 | 5
        low       | 2020-06-29 | lab    | albumin | 3.0   | g/dL | 3.5 | 5
        low       | 2020-06-30 | lab    | albumin | 4.0   | g/dL | 3.5 | 5
        high      | 2020-01-01 | lab    | albumin | 5.2   | g/dL | 3.5 | 5
        litres    | 2020-01-01 | lab    | albumin | 30    | g/L  | 35  | 50
        untested  | 2020-01-01 | loinc  | 39156-5 | 25    |      |     |
    """)
    notes = table("""
        note_id | person_id | date       | text
        1       | low       | 2020-02-01 | Walks with a walker.
        2       | high      | 2020-02-01 | Seen by Dr. Walker. Wife uses a walker.
        3       | litres    | 2020-06-30 | Walks with a walker.
    """)
    people = pd.DataFrame({"person_id": ["high", "litres", "low", "untested"], "birth_date": "1940-01-01", "sex": "F"})
    records = with_reach(geras.load(events=events, people=people, notes=notes), date(2015, 1, 1), date(2021, 1, 1))
    cohort, notes = with_notes(own_cohort(people.assign(index_date="2020-06-30"), records, None), 365)
    coding = Coding(365, {}, ["walker"], False)
    said = Readings(note_reader(coding, ["a walker", "walker wife"]), records.engine, tmp_path, 1).of(notes)
    found = gathered(cohort, cohort.frame(), said, coding)
    expected = {
        "level: albumin": [1, -1, -1, 0],
        "value: albumin": [5.2, 4.1, 3.0, 4.1],
        "not measured: albumin": [0, 1, 0, 1],
        "level: bmi": [0, 0, 0, 1],
        "finding: walker": [0, 0, 1, 0],
        "term: walker": [0, 0, 1, 0],
        "words: a walker": [1, 0, 1, 0],
        "words: walker wife": [0, 0, 0, 0],
    }
    assert pytest.approx(np.array(list(expected.values()))) == found.matrix(list(expected)).T


def test_the_chronic_diseases_of_the_papers_first_table():
    events = table("""
        person_id | date       | system  | code
        a         | 2019-01-01 | icd10cm | E11.22
        a         | 2020-01-01 | icd10cm | M81.0
        b         | 2020-01-01 | icd10cm | C78.7
        b         | 2020-01-01 | icd10cm | I50.9
        c         | 2018-06-01 | icd10cm | I50.9
        c         | 2020-06-30 | icd10cm | E11.9
    """)
    people = pd.DataFrame({"person_id": list("abc"), "birth_date": "1940-01-01", "sex": "F"})
    records = with_reach(geras.load(events=events, people=people), date(2015, 1, 1), date(2021, 1, 1))
    cohort = own_cohort(people.assign(index_date="2020-06-30"), records, None)
    held = chronic_diseases(cohort, cohort.frame().index, 730)
    expected = [["diabetes", "osteoporosis"], ["congestive heart failure", "any malignancy"], []]
    assert [list(held.columns[row]) for row in held.to_numpy()] == expected


def clinic(seed, people=240, signal=0.0):
    """Notes of random words, in which cases may say "rollator"."""
    random = np.random.default_rng(seed)
    words = ["".join(letters) for letters in random.choice(list("bcdfghklmnprstvz"), (1500, 6))]
    labels = pd.DataFrame({"person_id": range(people), "date": "2020-06-30", "label": random.random(people) < 0.4})
    told = np.where(
        labels.label & (random.random(people) < signal),
        ". Came with a rollator <b>today</b>.",
        ". No rollator needed" * bool(signal),
    )
    texts = [" ".join(random.choice(words, 120)) + ending for ending in told]
    events = pd.DataFrame(
        {"person_id": random.integers(0, people, 900), "code": random.choice(["I10", "E11.9", "J44.9"], 900)}
    )
    data = {
        "people": labels[["person_id"]].assign(
            birth_year=random.integers(1930, 1950, people), sex=random.choice(["F", "M"], people)
        ),
        "events": events.assign(date="2020-01-15", system="icd10cm"),
        "notes": labels[["person_id"]].assign(note_id=range(people), date="2020-03-01", text=texts),
    }
    return {"study": "detection", "data": data, "labels": labels, "folds": 3, "data_end": "2020-12-31"}


@pytest.mark.usefixtures("without_figures")
def test_random_labels_with_thousands_of_ngrams_give_chance(tmp_path):
    quick = {"min_holders": 1, "learners": ["logistic", "svm"], "pages": 0}
    found = [geras.run(clinic(seed, 200), tmp_path, **quick) for seed in range(4)]
    assert min(run["features"]["words"] for run in found) > 5000
    assert np.mean([run["auc"] for run in found]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(("approach", "learner"), [("ngrams", "svm"), ("fuller", "forest")])
def test_the_saved_model_finds_a_planted_word_in_new_people(tmp_path, approach, learner):
    found = geras.run(clinic(0, signal=0.8), tmp_path, approaches=[approach], learners=[learner], sentences="geriatric")
    assert found["auc"] == pytest.approx(roc_auc_score(found.scores.label, found.scores.score)) and found["auc"] > 0.85
    new = clinic(1, signal=0.8)
    listed = geras.screen(tmp_path, new["data"], as_of="2020-06-29", threshold=0)
    assert len(listed) == 240 and roc_auc_score(new["labels"].label[listed.person_id], listed.score) > 0.85
    assert "Came with a rollator" in listed.evidence[0] and not listed.evidence.str.contains("No rollator").any()

    first, last = ((tmp_path / "people" / f"{rank}.html").read_text("utf-8") for rank in (1, 240))
    assert "Came with a rollator &lt;b&gt;today" in first and "No rollator" not in last
    usual, *bars = map(float, re.findall(r'(?:usual score of |<td class="n">)([-+\d.]+)', first))
    assert logit(usual) + sum(bars) == pytest.approx(logit(found.scores.score.max()), abs=0.1)


@pytest.mark.usefixtures("without_figures")
def test_experts_who_saw_the_ranking_are_judged_on_other_people(tmp_path):
    study = clinic(2, signal=0.8) | {"learners": ["logistic"], "pages": 0}
    geras.run(study, tmp_path)
    sheet = pd.read_csv(next(tmp_path.glob("terms_to_mark_*.csv")))
    marked = sheet.assign(keep=np.where(sheet.term == "a rollator", "yes", ""))
    found = geras.run(study, tmp_path, terms=[marked, marked, table("term\ncane")])
    assert found["terms"] == ["a rollator"] and 0.6 < found["rows_judged"] / found["rows"] < 0.8
    blind = geras.run(study, tmp_path, terms=table("term\na rollator\na pogo stick"), terms_chosen_blind=True)
    assert blind["rows_judged"] == found["rows"]
    assert "affirms 1 of the experts" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "keep 0 terms" in error_of(geras.run, study, tmp_path, terms=sheet)
    with Reviews(tmp_path) as reviews:
        for term, *answers in (("a rollator", "yes", "yes"), ("today", "yes", "no"), ("came", "no", "no")):
            for reviewer, answer in zip(("first", "second"), answers, strict=True):
                reviews.answer("terms", term, reviewer, answer)
    assert geras.run(study, tmp_path)["terms"] == ["a rollator"]


def test_the_published_protocol_on_measurements(system, tmp_path):
    study = {
        "study": "detection",
        "data": system / "data",
        "labels": system / "sarcopenia.csv",
        "protocol": "published",
    }
    found = geras.run(study, tmp_path, learners=["logistic", "boosting"], validate_from="2017-01-01", folds=3, pages=3)
    assert len(found.scores) == pytest.approx(0.2 * found["rows"], abs=2)
    cells = pd.DataFrame(found["learners"])
    assert len(cells) == 10 and (cells.auc_low <= cells.auc).all() and cells.auc_p.notna().sum() == 8
    best = found.tables["against_best"]
    assert best.auc.iloc[0] == cells.auc.max() and np.isnan(best.p.iloc[0]) and best.p.iloc[-1] < 0.05
    assert len(found.tables["diseases"]) == 9 and found.tables["characteristics"].p.notna().all()
    assert {"elbow.png", "learner_calibration.png"} <= {path.name for path in (tmp_path / "figures").iterdir()}
    assert not re.search(r"P00\d{5}", re.sub(r"base64,[^\"]+", "", found.report.read_text("utf-8")))
