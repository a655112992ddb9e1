"""Whole studies on a small simulated health system: their numbers, their files, resuming, and bad input."""

import json
import re
import shutil
import tomllib
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from PIL import Image
from python_calamine import CalamineWorkbook
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import geras
from geras.cli import main
from geras.models import cross_fitting
from geras.store.reviews import Reviews
from geras.studies.claims_frailty.derivation import age_by_sex
from geras.studies.kinds import KINDS, read_study

from helpers import ROOT, error_of, write

TOPICS = {"topics": 40, "iterations": 60}


def claims(system, **changes):
    quick = {"folds": 3, "compare": [], "outcomes": ["death"], "instruments": ["charlson"]}
    return {"study": "claims-frailty", "data": system / "data", "labels": system / "fried.csv"} | quick | changes


def notes(system, **changes):
    return {"study": "note-frailty", "data": system / "data", "topics": TOPICS, "folds": 3} | changes


@pytest.fixture(scope="module")
def derived(system):
    text = 'study = "claims-frailty"\ndata = "data"\nlabels = "fried.csv"\nfolds = 3\nvalidate_from = 2016-01-01'
    text += '\ntitle = "<script>$a$</script>"\nvalidate_by_site = true\ninstruments = "charlson"'
    return geras.run(write(system, "study.toml", text), system / "data" / "derived")


@pytest.fixture(scope="module")
def counted(system):
    return geras.run(notes(system), system / "counted")


@pytest.fixture
def copy_of(tmp_path):
    return lambda found: shutil.copytree(found.report.parent, tmp_path / "copy")


def test_the_auc_is_that_of_the_scores_and_beats_age_and_sex(derived):
    scores = pd.read_csv(derived.report.with_name("scores.csv"))
    assert derived["auc"] == pytest.approx(roc_auc_score(scores.label, scores.score))
    assert 0.6 < derived["baseline_auc"] < derived["auc"] < 0.8
    assert derived.tables["models"].auc.between(0.55, 0.8).sum() == 12
    assert derived.tables["validation"].auc.between(0.55, 0.85).sum() == 5


def test_the_saved_index_scores_as_its_coefficients_say(derived, system):
    rows = derived.scores.assign(index_date=derived.scores.index_date - pd.Timedelta(days=1))
    index = derived.report.parent / "model" / "index.toml"
    scored = geras.score(system / "data", index, index_dates=rows[["person_id", "index_date"]])
    assert set(scored.own_index_status) == {"published"}
    # At the optimum of a logistic fit with a free intercept, the predictions add up to the cases.
    assert scored.own_index.sum() == pytest.approx(rows.label.sum(), abs=0.01)
    assert np.corrcoef(scored.own_index, rows.score)[0, 1] > 0.8


def test_the_hazard_ratio_against_a_plain_analysis(derived, system):
    people, cover = (pd.read_parquet(system / "data" / f"{name}.parquet") for name in ("people", "coverage"))
    rows = derived.scores.drop_duplicates("person_id").merge(people).set_index("person_id")
    days = (
        rows[["birth_date", "death_date"]].apply(pd.to_datetime).sub(rows.index_date, axis=0).apply(lambda c: c.dt.days)
    )
    ends = {}
    for span in cover.sort_values("start").itertuples():
        if span.person_id in rows.index:
            start, end = ((pd.Timestamp(day) - rows.index_date[span.person_id]).days for day in (span.start, span.end))
            if start <= max(-1, ends.get(span.person_id, -99) + 32):
                ends[span.person_id] = end
    last = np.minimum(1826, (pd.Timestamp("2021-12-31") - rows.index_date).dt.days)
    died = (days.death_date <= last) & (days.death_date <= pd.Series(ends)[rows.index] + 31)
    frame = rows.assign(time=days.death_date.where(died, np.minimum(last, pd.Series(ends)[rows.index])), died=died)
    frame = frame.assign(age=-days.birth_date / 365.25 - 77, frail=(rows.score >= 0.2) * 1).query("time > 0")
    theirs = smf.phreg("time ~ frail + age + sex", frame, status=frame.died, ties="efron").fit()
    ours = derived.tables["validity"].set_index("analysis").loc["Time to death"]
    assert ours.adjusted == pytest.approx(np.exp(theirs.params[theirs.model.exog_names.index("frail")]), rel=1e-4)


def test_every_table_and_figure_is_saved_and_the_page_stands_alone(derived, counted):
    for found in (derived, counted):
        folder, page = found.report.parent, found.report.read_text("utf-8")
        named = set(re.findall(r">((?:tables|figures)/\w+\.\w+)<", page))
        assert named == {
            f"{p.parent.name}/{p.name}" for p in folder.glob("*/*.*") if p.match("tables/*") or p.match("*.svg")
        }
        for figure in folder.glob("figures/*.svg"):
            with Image.open(figure.with_suffix(".png")) as image:
                assert round(image.info["dpi"][0]) == 300
        with CalamineWorkbook.from_path(folder / "tables.xlsx") as workbook:
            assert len(workbook.sheet_names) == len(found.tables)
        assert not re.search(r"<script|https?://|\bnan\b|P00\d{5}|[a-z] -\d", re.sub(r"base64,[^\"]+", "", page))
        assert json.loads((folder / "results.json").read_text("utf-8")) == found.results
        assert len(found.scores) + len(pd.read_csv(folder / "excluded.csv")) >= found["cohort"][0]["rows"]
    assert {entry["file"] for entry in derived["inputs"]} == {
        "people.parquet",
        "events.parquet",
        "coverage.parquet",
        "fried.csv",
    }


@pytest.mark.usefixtures("without_figures")
def test_a_stopped_run_resumes_to_the_same_result_at_any_thread_count(system, tmp_path, monkeypatch):
    study, fits, fit = claims(system, compare=["boosting"]), [], cross_fitting._fit

    def stopping(*arguments):
        if len(fits) == 3:
            raise KeyboardInterrupt
        fits.append(1)
        return fit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cross_fitting, "_fit", stopping)
        geras.run(study, tmp_path / "stopped", threads=1)
    assert not (tmp_path / "stopped" / "results.json").exists()
    min((tmp_path / "stopped" / "steps").iterdir()).write_bytes(b"damaged")
    resumed, whole = geras.run(study, tmp_path / "stopped", threads=1), geras.run(study, tmp_path / "whole", threads=2)
    assert resumed.steps_reused == ["fit"] * 2
    assert resumed.results == whole.results
    assert resumed.scores.equals(whole.scores)
    assert "fit" not in geras.run(study, tmp_path / "whole", cut_off=0.15, prevalence=0.05).steps_done


@pytest.mark.usefixtures("without_figures")
def test_later_events_and_the_order_of_rows_change_no_score(system, tmp_path):
    labels = pd.read_csv(system / "fried.csv").drop_duplicates("person_id")
    data = {name: pd.read_parquet(system / "data" / f"{name}.parquet") for name in ("people", "events", "coverage")}
    before = geras.run(claims(system, data=data, labels=labels), tmp_path / "a")
    frail = before.scores[before.scores.label == 1]
    leak = frail[["person_id"]].assign(date=frail.index_date.dt.date, system="icd9cm", code="797", setting="outpatient")
    data["events"] = pd.concat([leak, data["events"]]).iloc[::-1]
    after = geras.run(claims(system, data=data, labels=labels.iloc[::-1]), tmp_path / "b")
    assert after.scores.equals(before.scores)
    assert after["tables_given_in_python"]["events"] != before["tables_given_in_python"]["events"]


@pytest.mark.usefixtures("without_figures")
def test_random_labels_give_chance(system, tmp_path):
    labels, found = pd.read_csv(system / "fried.csv")[["person_id", "date"]], []
    with geras.load(system / "data") as records:
        for seed in range(3):
            by_person = np.random.default_rng(seed).random(10_000) < 0.3
            labels["label"] = by_person[labels.person_id.factorize()[0]]
            found.append(geras.run(claims(system, data=records, labels=labels, min_holders=2), tmp_path)["auc"])
    assert np.mean(found) == pytest.approx(0.5, abs=0.035)


@pytest.mark.usefixtures("without_figures")
def test_the_published_protocol_says_that_it_flatters(system, tmp_path):
    found = geras.run(claims(system, protocol="Published", outcomes=["admission"], compare=["interaction"]), tmp_path)
    assert found["settings"]["race"] and "flatters" in found.report.read_text("utf-8")
    assert "Adaptive lasso, with age by sex" in set(found.tables["models"].model) and "p" in found.tables["left_out"]
    assert "Admissions, Poisson" not in set(found.tables["validity"].analysis)


def test_age_by_sex_gives_the_interaction_of_statsmodels():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"exact_age": random.uniform(65, 95, 300), "sex": random.choice(["female", "male"], 300)})
    rows = rows.assign(frail=random.integers(0, 2, 300), product=age_by_sex(rows).matrix.toarray()[:, 0])
    ours, theirs = (smf.logit(f"frail ~ exact_age {rest}", rows).fit(disp=0) for rest in ("+ sex + product", "* sex"))
    assert ours.params["product"] == pytest.approx(theirs.params["exact_age:sex[T.male]"])


@pytest.mark.usefixtures("without_figures")
def test_ones_own_categories_covariates_and_scores(system, tmp_path):
    truth = pd.read_csv(system / "truth.csv")
    categories = write(tmp_path, "categories.csv", "System;Code;Category\nICD-10-CM;I50.x;=pump\nICD9;250;sugar")
    own = {
        "candidates": categories,
        "covariates": truth[["person_id", "care_seeking"]].assign(area=np.where(truth.index % 3, "Town", "country")),
        "scores": truth[["person_id", "frailty"]],
        "cut_offs": {"frailty": 1},
    }
    found = geras.run(claims(system, **own), tmp_path / "out")
    assert found["candidates"] <= 2 + 18 + 2
    assert found.tables["models"].set_index("model").auc.idxmax() == "Your frailty"
    assert "age, sex and your covariates" in found.summary
    assert {"town", "Care_seeking"} <= set(found.tables["characteristics"].level)


def test_the_count_and_the_odds_ratio_against_a_plain_analysis(counted, system, copy_of, without_figures):
    found = geras.run(
        notes(system, protocol="published", topics=TOPICS | {"sampling": "blind"}), folder := copy_of(counted)
    )
    rows, written = found.scores, pd.read_parquet(system / "data" / "notes.parquet")
    written = written.merge(rows[["person_id", "index_date"]])
    written = written[(written.index_date - pd.to_datetime(written.date)).dt.days.between(1, 365)]
    present = geras.apply_topics(folder / "model", written[["note_id", "text"]]).merge(written)
    counts = present[present.topic.isin(found["frailty_topics"])].groupby("person_id").topic.nunique()
    assert rows.score.tolist() == counts.reindex(rows.person_id, fill_value=0).tolist()

    eves = rows.assign(index_date=rows.index_date - pd.Timedelta(days=1))[["person_id", "index_date"]]
    rows = rows.merge(geras.score(system / "data", "charlson", index_dates=eves)[["person_id", "charlson"]])
    rows = rows.merge(pd.read_parquet(system / "data" / "people.parquet")).dropna(subset="outcome")
    rows = rows.assign(age=(rows.index_date - pd.to_datetime(rows.birth_date)).dt.days / 365.25)
    theirs = smf.logit(
        "outcome ~ score + age + sex + charlson", rows.astype(dict.fromkeys(["outcome", "charlson"], int))
    ).fit(disp=0)
    assert [found["odds_ratio"], *found["odds_ratio_interval"]] == pytest.approx(
        np.exp([theirs.params.score, *theirs.conf_int().loc["score"]]), rel=1e-5
    )
    assert counted.scores.with_negated.equals(found.scores.score) and counted.scores.score.equals(
        found.scores.without_negated
    )
    assert (counted.scores.score <= found.scores.score).all() and counted.scores.score.sum() < found.scores.score.sum()
    assert not counted["reviewed"] and "unreviewed" in counted.summary


@pytest.mark.usefixtures("without_figures")
def test_a_changed_threshold_or_outcome_refits_no_topics(counted, system, copy_of):
    folder = copy_of(counted)
    found = geras.run(notes(system, cut_off=2, admissions=1, horizon_days=200, validate_by_site=True), folder)
    assert not {"topics", "presence"} & set(found.steps_done)
    assert found["outcome"] == "death or admission" and len(found["validation"]) == 4
    found = geras.run(notes(system, topics=TOPICS | {"present_from": 0.1, "stable_below": 0.6}), folder)
    assert "topics" in found.steps_reused and found.scores.score.sum() < counted.scores.score.sum()
    assert not (folder / "tables" / "validation.csv").exists()


@pytest.mark.usefixtures("without_figures")
def test_reviewers_marks_replace_the_word_list_and_fit_only_their_own_topics(counted, system, copy_of):
    folder = copy_of(counted)
    (path,) = folder.glob("topics_to_mark_*.csv")
    sheet = pd.read_csv(path)
    first, second = sheet.topic.isin([0, 1, 2, 3]), sheet.topic.isin([1, 2, 3, 4, 5])
    sheet.assign(frailty=first.map({True: "Yes", False: "n"})).to_csv(path, index=False)
    marks = [path, sheet.topic[second].to_frame()]
    found = geras.run(notes(system, marks=marks), folder)
    assert found["frailty_topics"] == [1, 2, 3] and "split evenly on 3 topics" in found.summary
    assert found["kappa"] == pytest.approx(cohen_kappa_score(first, second))
    assert "Yes" in path.read_text("utf-8")
    agreed = pd.DataFrame({"topic": [0, 1], "frailty": ["yes", "no"], "reviewer": "Agreed", "name": "=1+1"})
    assert geras.run(notes(system, marks=[*marks, agreed]), folder)["frailty_topics"] == [0, 2, 3]
    assert ",'=1+1," in (folder / "tables" / "frailty_topics.csv").read_text("utf-8")
    for stale in marks:
        assert "marked for other topics" in error_of(geras.run, notes(system, marks=stale, seed=1), folder)
    frozen = geras.run(
        notes(system, marks=path, seed=1, topics={"model": folder / f"topics_{counted['topic_model'][:6]}"}), folder
    )
    assert frozen["frailty_topics"] == [0, 1, 2, 3]
    assert "the same file twice" in error_of(geras.run, notes(system, marks=[path, path]), folder)
    assert "holds a note-frailty study" in error_of(geras.run, claims(system), folder)


@pytest.mark.usefixtures("without_figures")
def test_a_finished_review_marks_the_topics_and_no_others(counted, system, copy_of):
    with Reviews(folder := copy_of(counted)) as reviews, reviews.together():
        for place, key in enumerate(reviews.keys("topics")):
            reviews.answer("topics", key, "first", "yes" if place in (2, 5) else "no")
        reviews.answer("topics", key, "second", "yes")
    found = geras.run(notes(system), folder)
    assert found["frailty_topics"] == [2, 5] and "second has marked 1 of" in found.summary
    assert not geras.run(notes(system, seed=1), folder)["reviewed"]


def test_follow_up_is_never_invented_and_ones_own_deaths_exclude(system, tmp_path):
    assert "nothing shows death after" in error_of(geras.run, claims(system, data_end="2030-01-01"), tmp_path)
    dead = pd.read_csv(system / "fried.csv")[["person_id"]].assign(date="2012-01-01", outcome="Died")
    assert "died by the index date" in error_of(geras.run, claims(system, outcome_dates=dead), tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(label=0), r"only one class: 0 people frail and 1,\d\d\d not"),
        (lambda rows: rows.assign(label=rows.index < 5), r"too few events: \d people frail"),
        (lambda rows: rows.assign(label=1, date="2005-01-01"), r"cohort is empty.*start of the data.*0  remain"),
        (lambda rows: rows.assign(label=1).replace({"P0000001": "SECRET"}), r"and 1 of them is not in the data"),
        (lambda rows: rows.assign(label=rows.index % 3), r'row 3, column "label": neither yes nor no'),
        (lambda rows: pd.concat([rows.assign(label=1), rows[:1].assign(label=0)]), "1 person two labels on one day"),
        (lambda rows: rows.assign(lable=1), 'no column "label"'),
    ],
)
def test_bad_labels_stop_the_run_with_the_cause_and_the_counts(system, tmp_path, change, message):
    labels = change(pd.read_csv(system / "fried.csv")[["person_id", "date"]])
    said = error_of(geras.run, claims(system, labels=labels), tmp_path)
    assert re.search(message, said, re.DOTALL) and "SECRET" not in said, said


@pytest.mark.parametrize(
    ("lines", "messages"),
    [
        ("fols = 3\nseed = -1\ncut_off = 20", ['Did you mean "folds"?', '"seed" must be from 0', '"cut_off" must be']),
        ('labels = "absent.csv"', ['"absent.csv", and there is no such file']),
        ('protocol = "publishd"\nvalidate_from = "03/04/2020"', ['Did you mean "published"?', "must be a date"]),
        ('labels = "fried.csv"\ncohort = "fried.csv"', ["each give the index dates"]),
        ("validate_by_site = true", ['"labels" is missing']),
        ('instruments = ["kimm"]', ["Nor is it one of: segal"]),
    ],
)
def test_settings_are_checked_before_any_work(system, tmp_path, lines, messages):
    study = write(system, f"{tmp_path.name}.toml", f'study = "claims-frailty"\ndata = "data"\n{lines}')
    said = error_of(geras.run, study, tmp_path / "out")
    assert all(message in said for message in messages), said
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_not_taken_over(system, tmp_path):
    mine = write(tmp_path, "scores.csv", "my own")
    assert "is not a study's folder" in error_of(geras.run, claims(system), tmp_path)
    assert "the data's own folder" in error_of(geras.run, claims(system), system / "data")
    assert mine.read_text() == "my own\n"


@pytest.mark.parametrize("kind", KINDS)
def test_init_explains_every_setting_and_each_is_valid_as_written(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (main(["init", kind]), main(["init", kind])) == (0, 1)
    text = (tmp_path / "study.toml").read_text("utf-8")
    whole = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", text))
    assert set(whole) == {field.name for field in fields(KINDS[kind])} - set(KINDS[kind].UNUSED)
    for name in [*re.findall(r'"([\w.]+\.(?:csv|txt))"', text), "data", "topics"]:
        (tmp_path / name).touch()
    shortest = tomllib.loads(text)
    for name in whole.keys() - {"cohort", "index_date", "columns", "cutoffs", "bands", "reverse", "scale"}:
        read_study(shortest | {name: whole[name]}, "study.toml", tmp_path)
    docs = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in ("studies", kind))
    assert [name for name in whole if not re.search(rf"[`\[]{name}[`\] ]", docs)] == []
