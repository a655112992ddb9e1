"""The tutorial's own commands and files, in order, with the parts of the reviewers and the clinic played here."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import xlsxwriter
from python_calamine import CalamineWorkbook

import geras
from geras.cli import main

from helpers import ROOT


def answer_charts(path):
    """Yes for a chart that speaks of forgetting. The second reviewer differs on every fifth."""
    with CalamineWorkbook.from_path(path) as book:
        tabs = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
    header, *rows = tabs["charts"][3:]
    charts = [name for name in tabs if name != "charts"]
    for place, (row, chart) in enumerate(zip(rows, charts[-len(rows) :], strict=True)):
        has_it = ("forgetful" in str(tabs[chart])) != (path == "second.xlsx" and place % 5 == 0)
        row[header.index("answer")] = "yes" if has_it else "no"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("charts")
        for number, row in enumerate(tabs["charts"]):
            sheet.write_row(number, 0, row)


def test_the_tutorial(system, tmp_path, monkeypatch, capsys, without_figures):
    shutil.copytree(ROOT / "examples" / "tutorial", tmp_path, dirs_exist_ok=True)
    shutil.copytree(system, tmp_path / "simulated")
    monkeypatch.chdir(tmp_path)
    files = iter(["data/source.toml", "study.toml"])
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL):
        if language == "toml":
            Path(next(files)).write_text(block, "utf-8")
        for program, *words in map(shlex.split, block.splitlines() if language == "sh" else ()):
            if "--from-sheet" in words:
                answer_charts(words[-1])
            if "--results" in words:
                listed = pd.read_csv("november.csv")
                listed.assign(result=["yes", "no"] * (len(listed) // 2)).to_csv("assessed.csv", index=False)
            if program == "python":
                runpy.run_path(words[0])["main"](*words[1:])
            else:
                assert main(words) == 0, capsys.readouterr().err

    printed = capsys.readouterr().out
    assert "By a review of 30 charts" in printed and "50.0% (29.9% to 70.1%) of them had it" in printed
    clean = geras.score(system / "data", "charlson", as_of="2021-11-30")
    assert pd.read_csv("scores.csv").charlson.equals(clean.charlson.astype(float))
    november, december = (pd.read_csv(f"{month}.csv") for month in ("november", "december"))
    assert (
        len(december) == 20 and not december.person_id.isin(november.person_id).any() and set(december.new) == {"yes"}
    )
    assert december.care_team.str.startswith("Équipe").all()
    first, second = (int(n.replace(",", "")) for n in re.findall(r"Read ([\d,]+) notes whose", printed))
    assert second < first / 5
