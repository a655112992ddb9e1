"""The examples in the docs run as they are written."""

import re

import pytest

import geras

from helpers import ROOT, SAMPLE, column, scores, write


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/scoring.md"])
def test_python(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    (code,) = examples(page, "python")
    exec(code, names := {})
    assert "P01" in set(names["scores"].person_id)


def test_a_definition(tmp_path):
    result = geras.score(SAMPLE, write(tmp_path, "mobility.toml", examples("docs/definitions.md", "toml")[0]))
    assert {p: n for p, n in column(result, "mobility").items() if n} == {"P01": 1, "P05": 3, "P12": 1}


FILES = {
    "visits_1.csv": "MRN,Discharge Date,DX1,DX2,Class\na,01/10/2015,I10,I509,I",
    "patients.csv": "MRN,DOB,Gender\na,02/03/1940,9",
    "diagnoses_icd.csv": "hadm_id,icd_code,icd_version\na,V434,9",
    "codes.csv": "visit,code,icd,is_diagnosis\n1,4280,9,1\n1,1970,9,0",
    "visits.csv": "visit,patient,discharged\n1,a,2012-01-01",
    "discharges.csv": "recid,ageu,age,sex,race,dx1,dx2,dx3corr\na,1,80,1,4,4019,,412",
}


@pytest.mark.parametrize("example", examples("docs/source-toml.md", "toml"), ids=lambda _: "example")
def test_a_source(tmp_path, example):
    for name, text in FILES.items():
        write(tmp_path, name, text)
    assert scores(write(tmp_path, "source.toml", example.replace(".csv.gz", ".csv"))) == {"a": 1}


def test_a_study_in_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*examples("docs/studies.md", "python"), names := {})
    assert names["found"].report.is_file()


def test_topics_in_python(capsys):
    exec(*examples("docs/topics.md", "python"), {})
    assert {"walker", "cane"} <= set(capsys.readouterr().out.split()) <= {"unsteady", "gait", "uses", "walker", "cane"}
