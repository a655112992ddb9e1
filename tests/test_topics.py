"""Stable topics as a user meets them."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import geras
from geras.cli import main
from geras.topics import lda, model
from geras.topics.options import topics_for

from helpers import error_of, shared, write

PLANTED = [
    [f"{theme}{a}{b}" for a, b in itertools.product("abcde", repeat=2)]
    for theme in ("gait", "mind", "lung", "skin", "bone", "diet")
]
QUICK = {"topics": 6, "iterations": 150}


def planted(count, seed=0):
    """Each note is about two of the planted topics."""
    rng = np.random.default_rng(seed)
    themes = [rng.choice(len(PLANTED), 2, replace=False) for _ in range(count)]
    texts = [" ".join(word for theme in pair for word in rng.choice(PLANTED[theme], 40)) for pair in themes]
    return pd.DataFrame({"note_id": [f"n{n}" for n in range(count)], "text": texts}), themes


NOTES, THEMES = planted(800)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    geras.fit_topics(NOTES, folder := tmp_path_factory.mktemp("topics") / "model", **QUICK)
    return folder


def contents(folder):
    return [(folder / name).read_bytes() for name in ("model.json", "topics.csv", "topics.html")]


def test_planted_topics_are_recovered_and_found_in_new_notes(folder):
    topics = pd.read_csv(folder / "topics.csv")
    theme_of = {
        row.topic: n
        for row in topics.itertuples()
        for n, words in enumerate(PLANTED)
        if set(row.words.split()) <= set(words)
    }
    assert sorted(theme_of.values()) == list(range(6))
    assert topics["size"].max() < 0.05
    assert len(json.loads((folder / "model.json").read_text())["log_likelihood_per_token"]) == 3

    notes, themes = planted(100, seed=1)
    present = geras.apply_topics(folder, notes)
    assert present.topic.map(theme_of).groupby(present.note_id, sort=False).agg(set).tolist() == list(map(set, themes))
    assert present.proportion.tolist() == pytest.approx([(40 + 5 / 6) / 85] * 200, abs=0.01)


def test_the_same_seed_gives_the_same_model_at_any_thread_count_and_in_any_order(folder, tmp_path):
    NOTES[::-1].to_csv(tmp_path / "notes.csv", index=False)
    for threads in ("1", "5", "16"):
        command = [
            "topics",
            "fit",
            "notes.csv",
            "-o",
            threads,
            "--topics",
            "6",
            "--iterations",
            "150",
            "--threads",
            threads,
        ]
        environment = os.environ | {"NUMBA_NUM_THREADS": "16", "OMP_WAIT_POLICY": "passive"}
        subprocess.run([sys.executable, "-m", "geras", *command], cwd=tmp_path, env=environment, check=True)
        assert contents(tmp_path / threads) == contents(folder)
    geras.fit_topics(NOTES, tmp_path / "other", seed=1, **QUICK)
    assert contents(tmp_path / "other")[1] != contents(folder)[1]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_stopped_fit_resumes_to_the_very_same_result(tmp_path, monkeypatch, damaged):
    settings = {"topics": 20, "iterations": 130}  # More topics than were planted, so that the chains keep moving.
    geras.fit_topics(NOTES, tmp_path / "whole", **settings)
    swept, sweep = [], lda.sweep

    def stopping(*arguments):
        swept.append(arguments[-1])
        if len(swept) == 108:
            raise KeyboardInterrupt
        sweep(*arguments)

    monkeypatch.setattr(lda, "sweep", stopping)
    monkeypatch.setattr(lda, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        geras.fit_topics(NOTES, tmp_path / "stopped", **settings)
    (checkpoint,) = tmp_path.glob(".stopped.geras-work/*.checkpoint")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    geras.fit_topics(NOTES, tmp_path / "stopped", **settings)
    assert swept[108] == (0 if damaged else 100)
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["stopped", "whole"]


def test_a_notes_result_depends_only_on_its_text_and_the_model(tmp_path):
    fitted = geras.StableTopics(20, iterations=30).fit(NOTES.text)
    fitted.save(tmp_path)
    texts = planted(1500, seed=2)[0].text
    whole = fitted.transform(texts).toarray()
    assert len(np.unique(whole)) > 100
    assert (
        geras.StableTopics.load(tmp_path).set_params(threads=1).transform(texts[::-1]).toarray()[::-1] == whole
    ).all()
    assert all((fitted.transform([texts[n]]).toarray() == whole[n]).all() for n in (0, 700, 1499))
    applied = geras.apply_topics(tmp_path, pd.DataFrame({"note_id": texts.index, "text": texts})).dropna()
    assert applied.proportion.tolist() == whole[whole > 0].tolist()


def test_a_topic_is_present_by_two_votes_of_three(folder, monkeypatch):
    by_run = iter([[0.5, 0.5, 0.02, 0.019, 0.1, 0], [0, 0.03, 0.02, 0.019, 0.3, 0], [0.01, 0, 0, 0.9, 0.2, 0]])
    estimator = geras.StableTopics.load(folder)
    estimator.model_.members[:] = np.arange(6)[:, None]
    monkeypatch.setattr(model, "proportions", lambda *_: np.array([next(by_run)], np.float32))
    assert estimator.transform(["a note"]).toarray().tolist() == [[0, 0.03, 0.02, 0, 0.2, 0]]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "dta"])
def test_empty_notes_keep_their_row(folder, tmp_path, suffix):
    notes = write(tmp_path, "notes.csv", 'note_id,text\n007,\nNA,"12, 13."\nb,gaitaa gaitab\nc,unheard of words')
    assert main(["topics", "apply", str(folder), str(notes), "-o", str(tmp_path / f"present.{suffix}")]) == 0
    present = geras.apply_topics(folder, notes)
    assert (present.note_id.tolist(), present.topic.isna().tolist()) == (
        ["007", "NA", "b", "c"],
        [True, True, False, True],
    )
    if suffix == "csv":
        assert (tmp_path / "present.csv").read_text().splitlines()[:2] == ["note_id,topic,proportion", "007,,"]


def test_as_a_scikit_learn_transformer():
    is_gait = [0 in themes for themes in THEMES]
    pipeline = clone(make_pipeline(geras.StableTopics(**QUICK), LogisticRegression()))
    assert pipeline.fit(NOTES[:600], is_gait[:600]).score(pl.from_pandas(NOTES[600:]), is_gait[600:]) == 1
    assert pipeline[0].get_feature_names_out().tolist() == [f"topic_{n}" for n in pipeline[0].topics_.topic]
    assert pipeline[0].transform([]).shape == (0, 6)


def fitted_on(notes, tmp_path, **options):
    geras.fit_topics(notes, tmp_path / "model", topics=2, iterations=1, min_count=1, **options)
    return geras.StableTopics.load(tmp_path / "model").model_.vocabulary


def test_the_stop_list_and_pruning(tmp_path):
    texts = ["The walker, the cane; a walker."]
    for settings, kept in (
        ({}, ["walker", "cane"]),
        ({"min_count": 2}, ["walker"]),
        ({"stop_words": "none"}, ["the", "walker", "a", "cane"]),
        ({"stop_words": write(tmp_path, "stop.txt", "WALKER  # Not cane.\na")}, ["the", "cane"]),
    ):
        assert geras.StableTopics(2, iterations=1, **({"min_count": 1} | settings)).fit(texts).model_.vocabulary == kept


def test_both_of_the_papers_ways_of_sampling(tmp_path):
    names = [f"{person}{letter}" for person in ("ill", "well", "fine") for letter in "abcdef"]
    days = ["2020-01-01 08:00", "2020-01-01 17:00", "2020-01-02"] * 6
    notes = pd.DataFrame({"note_id": names, "person_id": [name[:-1] for name in names], "date": days, "text": names})
    labels = pd.DataFrame({"person_id": ["ill", "well", "fine"], "label": ["1", "0", "0.0"]})

    daily = notes[notes.text.isin(fitted_on(notes, tmp_path, one_per_day=True))]
    assert (len(daily), len(set(zip(daily.person_id, daily.date.str[:10], strict=True)))) == (6, 6)
    for size, each in ((None, 6), (8, 4)):
        balanced = fitted_on(notes, tmp_path, balance=labels, sample=size)
        assert (sum(word.startswith("ill") for word in balanced), len(balanced)) == (each, 2 * each)
    drawn = fitted_on(notes, tmp_path, sample=5)
    assert (len(drawn), drawn) == (5, fitted_on(notes[::-1], tmp_path, sample=5))
    assert drawn != fitted_on(notes, tmp_path, sample=5, seed=1)
    assert "needs each note's date" in error_of(fitted_on, notes.drop(columns="date"), tmp_path, one_per_day=True)


def test_the_default_number_of_topics_passes_through_the_papers():
    assert [topics_for(notes) for notes in (3, 2377, 100_000, 871_000)] == [5, 110, 700, 1000]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "note_id,text\nSECRET,a\nb,b\nSECRET,c",
            [],
            "notes.csv, row 4: a duplicate note_id, the same as at notes.csv, row 2",
        ),
        ("note_id,text\n,SECRET", [], 'row 2, column "note_id": no note identifier'),
        ("note_id,text\n1,the and of 123", [], "The vocabulary is empty"),
        ("note_id,text", [], "There are no notes"),
        ("note_id,body\n1,SECRET", [], 'no column "text"'),
        ("note_id,text\n1,a\n2," + "SECRET " * 150_000, [], "notes.csv, row 3: the note has 1,049,999 characters"),
        ("note_id,text\n1,a", ["--topics", "5000"], "--topics must be a whole number from 2 to 4,096"),
        ("note_id,text\n1,a", ["--stop-words", "absent.txt"], "absent.txt"),
    ],
    ids=range(8),
)
def test_bad_input_gets_a_message_and_leaves_nothing(tmp_path, capsys, text, options, message):
    notes = write(tmp_path, "notes.csv", text)
    assert main(["topics", "fit", str(notes), "-o", str(tmp_path / "model"), *options]) == 1
    printed = capsys.readouterr().err
    assert (message in printed, "SECRET" in printed, list(tmp_path.iterdir())) == (True, False, [notes])


def test_a_fit_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(lda, "bytes_needed", lambda *_: 10**14)
    assert "--sample" in error_of(geras.StableTopics().fit, NOTES)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.npz", lambda content: content[: len(content) // 2], "damaged"),
        ("model.npz", lambda content: content.replace(b"gaitaa", b"gaitzz"), "damaged"),
        ("model.npz", lambda _: b"", "damaged"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: content.replace(b'"topics": 6', b'"topics": 2'), "damaged"),
        ("model.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "later version"),
    ],
)
def test_a_damaged_model(folder, tmp_path, name, change, message):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    assert message in error_of(geras.apply_topics, copy, NOTES)


def test_the_page_shows_notes_as_text(tmp_path):
    notes = pd.DataFrame({"note_id": ["<b>1</b>"], "text": ["walker <img src=x> </script> cane " * 9]})
    geras.fit_topics(notes, tmp_path / "model", topics=2, runs=1, iterations=5)
    page = (tmp_path / "model" / "topics.html").read_text(encoding="utf-8")
    assert "<mark>walker</mark> &lt;" in page
    assert ("<img" in page, "<b>1</b>," in page, page.count("</script>")) == (False, False, 1)


def test_the_topics_of_mtsamples_are_clinical(tmp_path):
    geras.fit_topics(shared("data/notes/mtsamples/notes.jsonl.gz"), tmp_path, topics=60, iterations=100)
    topics = [set(words.split()) for words in pd.read_csv(tmp_path / "topics.csv").words]
    for words in ("coronary artery circumflex", "knee tibial medial", "eye lens cataract", "colon colonoscopy polyp"):
        assert any(set(words.split()) <= topic for topic in topics), words


def test_saving_over_a_model_takes_its_page_away(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    geras.StableTopics(2, iterations=1).fit(NOTES).save(copy)
    assert sorted(path.name for path in copy.iterdir()) == ["model.json", "model.npz", "topics.csv"]


def test_a_file_of_notes_that_was_not_read_is_named(folder, tmp_path):
    for name in ("notes.csv", "discharge.csv"):
        write(tmp_path / "in", name, f"note_id,text\n{name},gaitaa")
    assert "discharge.csv" in geras.apply_topics_to_file(folder, tmp_path / "in", tmp_path / "present.csv")
