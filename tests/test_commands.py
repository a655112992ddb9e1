"""The command line, its output files, and the report."""

import math
import re
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import geras
from geras import progress
from geras.cli import main
from geras.sources.files.delimited import DelimitedFile
from geras.stats.agreement import cohen_kappa, spearman
from geras.store import outputs

from helpers import SAMPLE, error_of, write


def run(capsys, *arguments):
    code = main([str(argument) for argument in arguments])
    captured = capsys.readouterr()
    return code, captured.out + captured.err


def read_sheet(path):
    header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    return pd.DataFrame(rows, columns=header).replace("", None)


READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet, "dta": pd.read_stata, "xlsx": read_sheet}


@pytest.mark.parametrize("suffix", READERS)
def test_every_output_format_holds_the_same_table(tmp_path, capsys, suffix):
    code, printed = run(capsys, "score", SAMPLE, "-o", path := tmp_path / f"scores.{suffix}")
    assert (code, list(tmp_path.iterdir())) == (0, [path])
    assert "as of 2024-12-31" in printed
    written, expected = READERS[suffix](path), geras.score(SAMPLE)
    assert list(written) == list(expected)
    assert list(expected)[:5] == ["person_id", "index_date", "segal", "segal_band", "segal_status"]
    assert set(pd.to_datetime(written.pop("index_date"))) == set(expected.pop("index_date"))
    for name in expected:
        assert [None if pd.isna(v) or v == "" else v for v in written[name]] == [
            None if pd.isna(v) else v for v in expected[name]
        ]


@pytest.mark.parametrize("suffix", ["xlsx", "dta"])
def test_long_identifiers_survive_formats_with_short_numbers(tmp_path, suffix):
    geras.score_to_file(pd.DataFrame({"person_id": [2**62 + 1], "code": "I10"}), path := tmp_path / f"s.{suffix}")
    assert READERS[suffix](path).person_id.tolist() == [str(2**62 + 1)]


def test_users_text_stays_text(tmp_path):
    ids = ["=HYPERLINK(1)", "<script>alert(1)</script>", "'); DROP TABLE x; --", "{{ 7 * 7 }}"]
    events = pd.DataFrame({"person_id": ids, "code": "I50.9"})
    geras.score_to_file(events, tmp_path / "s.xlsx", report=tmp_path / "r.html")
    assert sorted(read_sheet(tmp_path / "s.xlsx").person_id) == sorted(ids)
    with zipfile.ZipFile(tmp_path / "s.xlsx") as workbook:
        assert b"<f>" not in workbook.read("xl/worksheets/sheet1.xml")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert geras.explain(events, ids[2], "charlson").points.sum() == 1


def test_bad_input_leaves_earlier_output_alone_and_nothing_else(tmp_path, capsys):
    data, old = (
        write(tmp_path, "in/events.csv", "person_id,date,code\nSECRET,someday,I10"),
        write(tmp_path, "out/s.csv", "earlier"),
    )
    code, printed = run(capsys, "score", data, "-o", old, "--report", old.with_name("r.html"))
    assert (code, list(old.parent.iterdir()), old.read_text()) == (1, [old], "earlier\n")
    assert printed.startswith('events.csv, row 2, column "date": not a date')
    assert "SECRET" not in printed


def test_a_failed_table_takes_its_report_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "_EXCEL_ROWS", 3)
    assert "Use .csv" in error_of(geras.score_to_file, SAMPLE, tmp_path / "s.xlsx", report=tmp_path / "r.html")
    assert list(tmp_path.iterdir()) == []


def test_source_data_are_never_written_to(tmp_path, capsys):
    data = shutil.copytree(SAMPLE, tmp_path / "data")
    assert run(capsys, "score", data, "-o", data / "people.csv")[0] == 1
    assert (data / "people.csv").read_bytes() == (SAMPLE / "people.csv").read_bytes()
    first, again = (run(capsys, "score", data, "-o", data / "scores.csv") for _ in range(2))
    assert first == again


def test_an_interrupted_run_keeps_its_conversions_for_the_next(tmp_path, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_table", interrupt)
        assert run(capsys, "score", SAMPLE, "-o", tmp_path / "s.csv")[0] == 130
    assert not (tmp_path / "s.csv").exists()
    monkeypatch.delattr(DelimitedFile, "convert")
    assert run(capsys, "score", SAMPLE, "-o", tmp_path / "s.csv")[0] == 0
    assert list(tmp_path.iterdir()) == [tmp_path / "s.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--instrument", "charlsen"], 'Did you mean "charlson"?'),
        (["--as-of", "03/04/2020"], "like 2020-12-31"),
        (["--as-of", "2020-01-01", "--index-dates", "x.csv"], "not both"),
        (["--index-dates", "x.csv"], "no such file"),
        (["--window", "0"], "whole number of days"),
        (["--memory", "lots"], "16GB"),
        (["--report", "r.pdf"], ".html"),
        (["-o", "s.json"], ".csv or .parquet"),
    ],
)
def test_a_bad_option_gets_a_message(tmp_path, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, printed = run(capsys, "score", SAMPLE, "-o", "s.csv", *arguments)
    assert (code, list(tmp_path.iterdir())) == (1, [])
    assert message in printed


def test_explain_traces_points_to_dated_records(capsys):
    code, printed = run(capsys, "explain", SAMPLE, "P03", "--instrument", "charlson")
    assert code == 0
    assert re.search(r"\+2  renal disease\n +N18\.31 Chronic kidney.*2024-08-01, 2024-11-18", printed)
    code, printed = run(capsys, "explain", SAMPLE, "SECRET")
    assert (code, "SECRET" in printed) == (1, False)


def test_every_explanation_adds_up_to_its_score():
    records = geras.load(SAMPLE)
    for row in geras.score(records).itertuples():
        for name, lines in geras.explain(records, row.person_id).groupby("instrument"):
            total = lines.points.sum(min_count=1)
            expected = float("nan") if pd.isna(getattr(row, name)) else getattr(row, name)
            assert (1 / (1 + math.exp(-total)) if "segal" in name else total) == pytest.approx(expected, nan_ok=True)


def test_check_accounts_for_the_sample(capsys):
    found, events = geras.check(SAMPLE), pd.read_csv(SAMPLE / "events.csv")
    assert {s.system: s.events for s in found.systems} == events.system.value_counts().to_dict()
    assert (found.people["in all"], found.people["with no events"], found.people["of unknown race"]) == (
        12,
        1,
        1,
    )
    assert (main(["check", str(SAMPLE)]), capsys.readouterr().out) == (0, f"{found}\n")


def test_the_report_is_one_page_with_the_tables_own_figures(tmp_path):
    result = geras.score(SAMPLE, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="[^#]|url\(|@import', page) == []
    assert re.findall(r'<h2 id="(\w+)"', page) == [
        "distributions",
        "groups",
        "agreement",
        "race",
        "missing",
        "frailest",
        "methods",
    ]
    assert f"{(result.va_fi_band == 'frail').sum() / result.va_fi.count():.0%} by the VA Frailty Index" in page
    assert f">{result[['kim', 'va_fi']].corr('spearman').kim['va_fi']:.2f}</td>" in page
    assert re.findall(r"<summary><b>(P\d+)", page)[0] in set(result.nlargest(2, "kim").person_id)
    assert "died by the index date" in page


def test_a_report_when_no_one_has_a_score(tmp_path):
    geras.score(SAMPLE, as_of="1990-01-01", report=tmp_path / "r.html")
    assert "No frailty index could be scored" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_agreement_against_worked_examples():
    assert cohen_kappa([[20, 5], [10, 15]]) == pytest.approx(0.4)  # (0.7 - 0.5) / (1 - 0.5)
    assert cohen_kappa([[9, 0], [0, 0]]) is None
    pairs = pd.DataFrame({"a": [1, 1, 2, 5, 9], "b": [3.5, 0, 0, 7, 1], "n": [4, 1, 2, 7, 1]})
    assert spearman(pairs.a, pairs.b, pairs.n) == pytest.approx(
        pairs.loc[pairs.index.repeat(pairs.n)].corr("spearman").a["b"]
    )


def test_long_work_shows_its_step(capsys):
    with progress.shown(after_seconds=0.05), progress.step("Converting claims.csv", lambda: 0.5):
        subprocess.run([sys.executable, "-c", "import time; time.sleep(0.3)"], check=True)
    assert "Converting claims.csv 50%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"duckdb"}),
        (["score", str(SAMPLE), "-o", "s.csv"], {"pandas", "numpy", "pyarrow", "jinja2"}),
    ],
)
def test_commands_import_only_what_they_use(tmp_path, arguments, unwanted):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "geras", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert unwanted.isdisjoint(line.split("|")[-1].strip() for line in ran.stderr.splitlines())
