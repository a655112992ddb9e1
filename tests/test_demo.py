"""The demo, made smaller and with names and identifiers planted in its data; and each study's list and export."""

import base64
import contextlib
import io
import re
import shutil
import zipfile

import pandas as pd
import pytest

import geras
from geras.api import demo
from geras.cli import main
from geras.features.readings import Readings
from geras.models.cross_fitting import Fitter
from geras.studies.detection import recipe as detection
from geras.studies.shared import evaluation

from helpers import error_of

DATA = "simulated/data"
TOPICS = {"topics": 30, "iterations": 60, "sample": 2500}
STUDIES = {
    "claims-frailty": {"compare": [], "outcomes": ["death"], "validate_by_site": True},
    "note-frailty": {"topics": TOPICS, "cut_off": 2},
    "undiagnosed": {"topics": TOPICS},
    "detection": {"learners": ["logistic"], "approaches": ["fuller"], "pages": 0},
    "short-form": {"items": 2, "curves_up_to": 2, "embed": 50},
}
PLANTED = re.compile(r"(?i)zq[a-z]{3}ov|zqid\d+|mrn\d{4}|\b\d{4}-\d\d-\d\d\b")


def plant(system, home):
    """Everyone's notes have their own surname and record number. Fifteen people with dementia share another name."""
    truth = pd.read_csv(system / "truth.csv").set_index("person_id")
    number = pd.Series(range(len(truth)), truth.index)
    ids = "ZQID" + (7000 + number).astype(str)
    names = number.map(lambda n: "Zq" + "".join(chr(97 + n // 26**place % 26) for place in range(3)) + "ov")
    names[truth.dementia_diagnosed.dropna().sort_values().index[-15:]] = "Zqzzzov"
    (home / "data").mkdir(parents=True)
    for path in (system / "data").iterdir():
        rows = pd.read_parquet(path)
        if path.stem == "notes":
            name = rows.person_id.map(names).replace("Zqzzzov", "Zqzzzov " * 15)
            rows["text"] = name + " (MRN" + rows.person_id.map(ids).str[4:] + "), " + name + ". " + rows.text
        if path.stem == "people":
            rows.loc[:7, "site"] = "Dr Zqabcov"
        rows.assign(person_id=rows.person_id.map(ids)).to_parquet(home / "data" / path.name)
    for path in system.glob("*.csv"):
        rows = pd.read_csv(path, dtype=str)
        rows.assign(person_id=rows.person_id.map(ids)).to_csv(home / path.name, index=False)


@pytest.fixture(scope="module")
def done(system, tmp_path_factory):
    """The demo's folder, all that the commands printed, and each final model's prediction for its own training rows."""
    home, log, predicted = tmp_path_factory.mktemp("demo"), io.StringIO(), {}
    fit, winner, baselines = Fitter.fit, detection.winner, evaluation.baselines

    def fit_and_keep(fitter, name, *rest):
        found = fit(fitter, name, *rest)
        predicted[{"the index": "claims-frailty", "the model": "undiagnosed"}[name]] = found["chances"]
        return found

    def choose_and_keep(verdicts):
        predicted["detection"] = (found := winner(verdicts)).chances
        return found

    def keep_rows(fitter, rows, splits):
        predicted.setdefault(len(rows), rows)
        return baselines(fitter, rows, splits)

    def command(*words):
        with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
            assert main(list(map(str, words))) == 0, log.getvalue()[-1500:]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Fitter, "fit", fit_and_keep)
        patch.setattr(detection, "winner", choose_and_keep)
        patch.setattr(evaluation, "baselines", keep_rows)
        patch.setattr(demo, "simulate_health_system", lambda folder, _: plant(system, folder) or "")
        patch.setattr(demo, "STUDIES", {name: demo.STUDIES[name] | {"folds": 3} | STUDIES[name] for name in STUDIES})
        patch.setattr("geras.report.study_files._draw", lambda figure, folder: "")
        command("demo", home)
    for study in STUDIES:
        if study not in ("short-form", "undiagnosed"):
            command(
                "screen", home / study, home / DATA, "-o", home / f"{study}.csv", "--top", 5, "--as-of", "2014-12-31"
            )
        command("export", home / study, "-o", home / "out" / study)
    return home, log.getvalue(), predicted


def words_in(path):
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return "".join(book.read(name).decode() for name in book.namelist() if name.startswith("xl/"))
    text = "" if path.suffix == ".png" else path.read_text("utf-8")
    return re.sub(r"base64,([^\"]+)", lambda picture: base64.b64decode(picture[1]).decode(), text)


def test_no_name_identifier_or_date_is_exported_or_logged(done):
    home, log, _ = done
    assert str(home / "list.html") in log and (home / "export" / "report.html").is_file()
    assert not [found for found in PLANTED.findall(log) if not found[0].isdigit()]
    files = [path for path in (home / "out").rglob("*") if path.is_file()]
    assert not {(path.name, found) for path in files for found in PLANTED.findall(words_in(path))}
    assert {path.suffix for path in files} == {".html", ".csv", ".xlsx", ".svg", ".png", ".toml"}
    # The names were there to be leaked.
    assert "zqzzzov" in (home / "undiagnosed" / "model" / "topics" / "topics.csv").read_text("utf-8")
    assert PLANTED.search((home / "list.html").read_text("utf-8"))


@pytest.mark.parametrize("study", STUDIES)
def test_an_export_has_no_small_count_and_agrees_with_the_private_report(done, study):
    folder = done[0] / "out" / study
    listed = pd.read_csv(folder / "contents.csv").file
    assert sorted(listed) == sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
    tables = {path.stem: pd.read_csv(path, na_values="hidden") for path in (folder / "tables").iterdir()}
    for name, frame in tables.items():
        counts = frame.filter(regex="^(number|cases|controls|others|frail|not_frail|people|events|at_risk)$")
        assert not counts.isin(range(1, 11)).any(axis=None) or name == "features"
    private = pd.read_csv(done[0] / study / "tables" / f"{'methods' if study == 'short-form' else 'models'}.csv")
    measure = "mcc" if study == "short-form" else "auc"
    assert tables["models"][measure][0] == round(private[measure][0], 3)
    assert len(tables["checklists"]) == 52 + 13 and tables["checklists"]["where"].str.contains("Table").sum() > 10


def test_the_exported_index_scores_as_the_study_did_and_a_folder_is_never_mixed(done, tmp_path):
    home = done[0]
    if (index := home / "out" / "claims-frailty" / "model" / "index.toml").exists():
        ours, theirs = (
            geras.score(home / DATA, path).own_index
            for path in (index, home / "claims-frailty" / "model" / "index.toml")
        )
        assert ours.equals(theirs)
    out = shutil.copytree(home / "out" / "claims-frailty", tmp_path / "out")
    assert "hidden" in geras.export(home / "claims-frailty", out, floor=1000) and not (out / "model").exists()
    (out / "mine.txt").write_text("Notes")
    assert "mine.txt" in error_of(geras.export, home / "claims-frailty", out) and (out / "report.html").exists()
    assert "geras score" in error_of(geras.screen, home / "short-form", home / DATA)


@pytest.mark.parametrize("study", list(STUDIES)[:4])
def test_the_eve_of_an_index_date_gives_the_final_models_prediction(done, study):
    home, _, predicted = done
    if study == "note-frailty":
        rows = pd.read_csv(home / study / "scores.csv", parse_dates=["index_date"])
    else:
        rows = predicted[len(predicted[study])].assign(score=predicted[study])
    gap = pd.Timedelta(days=1 + 180 * (study == "undiagnosed"))
    latest = rows[rows.index_date > "2016"].sort_values("score")
    with geras.load(home / DATA) as records:
        for row in latest.iloc[[len(latest) // 2, -2, -1]].itertuples():
            only = pd.DataFrame({"person_id": [row.person_id]})
            found = geras.screen(home / study, records, as_of=row.index_date - gap, only=only, top=1)
            assert found.score[0] == pytest.approx(row.score, abs=1e-6)


def test_the_next_month_reads_only_new_and_changed_notes_and_later_ones_change_nothing(done, tmp_path, monkeypatch):
    home, day = done[0], pd.Timestamp("2021-11-30")
    data = {path.stem: pd.read_parquet(path) for path in (home / DATA).iterdir()}
    then = {name: rows[pd.to_datetime(rows.date) <= day] if "date" in rows else rows for name, rows in data.items()}
    first = geras.screen(home / "undiagnosed", then, tmp_path / "first.csv", as_of=day, top=20)
    assert first.attrs["results"]["notes_read"] > 5000

    notes = data["notes"]
    changed = notes.index[(notes.person_id == first.person_id[0]) & (pd.to_datetime(notes.date) <= day)][-1]
    notes.loc[changed, "text"] += " "
    again = geras.screen(home / "undiagnosed", data, as_of=day, top=20, previous=tmp_path / "first.csv")
    pd.testing.assert_frame_equal(first, again.drop(columns="new"))
    assert again.attrs["results"]["notes_read"] == 1

    # A run that is stopped resumes from what it had read, and ends as one that read everything does.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Readings, "save", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        geras.screen(home / "undiagnosed", data, tmp_path / "next.csv", top=20, previous=tmp_path / "first.csv")
    assert not (tmp_path / "next.csv").exists()
    second = geras.screen(home / "undiagnosed", data, tmp_path / "next.csv", top=20, previous=tmp_path / "first.csv")
    assert second.attrs["results"]["notes_read"] == 0
    whole = pd.read_csv(home / "list.csv")[:20]
    assert second[["person_id", "score", "evidence"]].equals(whole[["person_id", "score", "evidence"]])
