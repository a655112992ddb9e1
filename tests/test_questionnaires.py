"""Scoring tables of answers: against the reference tables, as people record them, and with answers missing."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geras
from geras.cli import main

from helpers import ROOT, SAMPLE, column, error_of, scores, shared, table, write

ITEMS = [f"q{n}" for n in range(1, 26)]
ON_NO = np.isin(range(1, 26), [1, 2, 3, 4, 5, 6, 7, 8, 16, 19])
POINTS = np.random.default_rng(0).random((300, 25)) < np.linspace(0, 0.6, 300)[:, None]


def answered(points, yes="yes", no="no"):
    return pd.DataFrame(np.where(np.atleast_2d(points) != ON_NO, yes, no), columns=ITEMS)


def test_kihon_against_the_reference_tables():
    items, domains = (pd.read_csv(shared(f"reference/kihon_{name}.csv")) for name in ("items", "domains"))
    answers = answered(POINTS)
    points = answers == items.point_if.replace("bmi<18.5", "yes").to_numpy()
    result, total = geras.score(answers, "kihon"), points.sum(axis=1)
    assert result.kihon.tolist() == total.tolist() and set(result.kihon_status) == {"published"}
    for name, last in (("kihon_band", 6), ("kihon_band_8", 7)):
        assert result[name].tolist() == list(pd.cut(total, [-1, 3, last, 25], labels=["robust", "prefrail", "frail"]))
    for name, members in items.groupby("domain").groups.items():
        assert result[f"kihon_{name}"].tolist() == points.iloc[:, members].sum(axis=1).tolist()
    for name, first, last, cut, _ in domains.to_numpy():
        at_risk = points.iloc[:, first - 1 : last].sum(axis=1) >= cut
        assert result[f"kihon_{name.removeprefix('overall_')}_at_risk"].tolist() == at_risk.tolist()


@pytest.mark.parametrize(
    ("yes", "no", "coding"),
    [
        (" YES", "No ", None),
        ("Y", "n", None),
        ("はい", "いいえ", None),
        ("\uff10\uff0eはい", "1. いいえ", None),
        (1, 0, "yes-no"),
        ("1.0", "0,0", "yes-no"),
        (True, False, "yes-no"),
        (1.0, 2.0, "one-two"),
    ],
)
def test_answers_as_people_record_them(yes, no, coding):
    result = geras.score(answered(POINTS, yes, no), "kihon", answers=coding)
    assert result.kihon.tolist() == POINTS.sum(axis=1).tolist()


def test_numbers_are_never_guessed(tmp_path, capsys):
    pd.DataFrame(POINTS * 1, columns=ITEMS).to_csv(path := tmp_path / "k.csv", index=False)
    command = ["score", str(path), "--instrument", "kihon", "-o", str(tmp_path / "s.csv")]
    assert main(command) == 1 and "--answers" in capsys.readouterr().err
    assert main([*command, "--answers", "points"]) == 0
    assert pd.read_csv(tmp_path / "s.csv").kihon.tolist() == POINTS.sum(axis=1).tolist()
    assert "for a questionnaire" in error_of(geras.score, SAMPLE, answers="points")
    assert "apart" in error_of(geras.score, path, "kihon,charlson")


@settings(max_examples=8)
@given(st.lists(st.lists(st.sampled_from([0, 0, 0, 0, 0, 0, 1, None]), min_size=25, max_size=25), min_size=1))
def test_a_band_is_given_just_when_the_missing_items_cannot_change_it(rows):
    points = np.array(rows, float)
    blanks = np.resize(["", "refused", "Don't know", "無回答", "NA", "9"], points.shape)
    result = geras.score(answered(points == 1).mask(np.isnan(points), blanks), "kihon", missing=[9])
    for row, (_, found) in zip(rows, result.iterrows(), strict=True):
        totals = range(row.count(1), row.count(1) + row.count(None) + 1)
        bands = {"frail" if total >= 7 else "prefrail" if total >= 4 else "robust" for total in totals}
        assert found.kihon_band == bands.pop() if len(bands) == 1 else pd.isna(found.kihon_band)
        assert pd.isna(found.kihon) == (None in row) == found.kihon_status.startswith("missing: q")


def test_item_12_from_height_and_weight():
    answers = answered(np.zeros((3, 25))).drop(columns="q12").assign(height_cm=200, weight_kg=[73.9, 74, None])
    assert geras.score(answers, "kihon").kihon.fillna(-1).tolist() == [1, 0, -1]
    assert '"q12" (or "bmi")' in error_of(geras.score, answers.drop(columns="weight_kg"), "kihon")


@pytest.mark.parametrize("written", ["2", "-1", "0.5", "maybe", "none", "○", "Mrs Secret"])
def test_an_answer_outside_the_scale_is_named_by_row_and_column(written, tmp_path):
    answers = answered(POINTS[:5])
    answers.loc[2, "q9"] = written
    answers.to_csv(tmp_path / "k.csv", index=False)
    message = error_of(geras.score, tmp_path / "k.csv", "kihon")
    assert 'k.csv, row 4, column "q9": an answer outside the scale' in message and "Secret" not in message


def test_sarc_f_in_which_none_is_an_answer(tmp_path):
    text = "Strength,Walking,Rising,Stairs,Falls\nNone,None,None,None,None\n,,,,\nSome,A lot,0,1,None\n2,2,,,1-3"
    result = geras.score(write(tmp_path, "s.csv", text), "sarc_f")
    assert result.sarc_f.fillna(-1).tolist() == [0, 4, -1]
    assert result.sarc_f_band.tolist() == ["not_at_risk", "at_risk", "at_risk"]
    counts = pd.DataFrame({"falls_count": [0, 1, 3, 4]}).assign(strength=0, walking=0, rising=0, stairs=0)
    assert geras.score(counts, "sarc_f").sarc_f.tolist() == [0, 1, 1, 2]


def test_the_frail_scale():
    answers = table("""
        person_id | fatigue          | resistance | ambulation | illness_count | weight_loss_percent
        well      | Some of the time | no         | 0          | 4             | 4.9
        tired     | Most of the time | no         | 0          | 0             | -2
        frail     | no               | yes        | 0          | 5             | 5
    """)
    assert scores(answers, "frail_scale") == {"well": 0, "tired": 1, "frail": 3}
    assert list(column(geras.score(answers, "frail_scale"), "frail_scale_band").values()) == [
        "robust",
        "prefrail",
        "frail",
    ]


@pytest.mark.parametrize(("suffix", "read"), [(".parquet", pd.read_parquet), (".dta", pd.read_stata)])
def test_a_table_without_identifiers_keeps_its_rows_and_columns(suffix, read, tmp_path):
    answers = answered(POINTS[-3:]).mask(np.arange(3)[:, None] == np.ones(25))
    geras.score_to_file(answers, path := tmp_path / f"s{suffix}", "kihon")
    result = read(path)
    assert result.kihon.isna().tolist() == [False, True, False] and result.q1[0] == answers.q1[0]


def test_the_definition_in_the_docs(tmp_path):
    text = (ROOT / "docs/questionnaires.md").read_text("utf-8").split("```toml\n")[1].split("```")[0]
    answers = pd.DataFrame(product(["never", "Often"], ["yes", "no"]), columns=["tired", "gets_out"])
    assert geras.score(answers, write(tmp_path, "own.toml", text)).energy.tolist() == [0, 1, 2, 3]
    for old, new, problem in (("at_least = 2", "at_least = 0", "rising"), ("reversed", "reverse", "Did you mean")):
        assert problem in error_of(geras.score, answers, write(tmp_path, "own.toml", text.replace(old, new)))


def test_no_answer_is_no_measurement_and_ones_own_totals_are_kept():
    answers = pd.DataFrame({"fatigue": "yes", "resistance": "no", "ambulation": "no", "frail_scale": [7, 8, 9]})
    answers = answers.assign(illness_count=[9.0, 6, 6], weight_loss_percent=["99", "Refused", "5,5"])
    found = geras.score(answers, "frail_scale", missing="9,99")
    assert found.frail_scale.fillna(-1).tolist() == [-1, -1, 3] and found.frail_scale_as_given.tolist() == [7, 8, 9]
    assert found.weight_loss_percent.tolist() == ["99", "Refused", "5,5"]
