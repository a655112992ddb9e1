"""The short-form study: its numbers, the form that it leaves, and bad input."""

import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

import geras

from helpers import ROOT, error_of, shared, write

QUICK = {"study": "short-form", "folds": 3, "curves_up_to": 2, "embed": 50}
WORDING = pd.DataFrame({"item": ["Q4", "6"], "wording": ["<b>友人</b>?", "=Stairs?"]})


def own_scale(levels=2, people=400):
    random = np.random.default_rng(0)
    points = random.binomial(levels - 1, random.beta(2, 3, (people, 1)), (people, 6))
    return pd.DataFrame(points, columns=[f"Item {letter}" for letter in "ABCDEF"])


def own(data, **changes):
    return QUICK | {"data": data, "columns": list(data.columns[:6]), "cutoffs": [3]} | changes


@pytest.fixture(scope="module")
def answers(system):
    answers = pd.read_csv(system / "kihon.csv")
    return answers.assign(age=65 + answers.index % 30, sex=np.where(answers.index % 3, "F", "M"))


@pytest.fixture(scope="module")
def kihon(answers, tmp_path_factory):
    study = QUICK | {"data": answers, "instrument": "kihon", "form": "published", "wording": WORDING}
    return geras.run(study, tmp_path_factory.mktemp("kihon"))


def test_the_figures_follow_from_the_scores(kihon, answers):
    whole = geras.score(answers, "kihon").dropna(subset="kihon")
    assert kihon.scores.person_id.tolist() == whole.person_id.tolist()
    assert kihon["mcc"] == pytest.approx(matthews_corrcoef(whole.kihon >= 7, kihon.scores.flagged))
    assert kihon["left_out"] == {"incomplete answers": len(answers) - len(whole)}
    assert abs(kihon["baseline_mcc"]) < 0.1 and sum(kihon["folds_chosen"].values()) == 3 * 4
    assert kihon["items"] == ["q4", "q6", "q10", "q25"]
    counted = (whole.kihon >= 7).groupby([whole[item] for item in kihon["items"]]).agg(["size", "mean"])
    table = kihon.tables["look_up"].set_index([f"answer_{item}" for item in kihon["items"]]).loc[counted.index]
    assert table[["people", "observed"]].to_numpy() == pytest.approx(counted.to_numpy())
    drawn = {path.stem for path in (kihon.report.parent / "figures").glob("*.svg")}
    assert drawn >= {"mcc_curves", "shap", "pca", "tsne", "umap", "cluster_overlap", "factors", "subgroups"}


def test_the_form_is_printed_in_the_users_words_and_scored_by_its_table(kihon):
    page = (kihon.report.parent / "model/form.html").read_text("utf-8")
    assert "&lt;b&gt;友人&lt;/b&gt;?" in page and "=Stairs?" in page and page.count("flag</td>") == 16
    table, definition = kihon.tables["look_up"], kihon.report.parent / "model/form.toml"
    asked = table.filter(like="answer_").rename(columns=lambda name: name.removeprefix("answer_"))
    result = geras.score(asked, definition)
    assert result.short_form.tolist() == pytest.approx(table.probability.tolist())
    assert (result.short_form_band == "flagged").tolist() == (table.result == "flag").tolist()
    partly = geras.score(asked.assign(q25=None), definition)
    is_settled = table.groupby(list(table)[:3]).result.transform("nunique") == 1
    assert partly.short_form.isna().all() and partly.short_form_band.notna().tolist() == is_settled.tolist()
    cut = definition.read_text("utf-8").replace("probability", "total = 1\nprobability", 1)
    assert "each row needs" in error_of(geras.score, asked, write(kihon.report.parent, "cut.toml", cut))


@pytest.mark.usefixtures("without_figures")
class TestOwnScales:
    def test_threads_resuming_and_reversing_change_nothing(self, tmp_path):
        data = own_scale()
        one = geras.run(own(data), tmp_path / "one", threads=1)
        two = geras.run(own(data.map(["Yes", "No"].__getitem__), reverse="all"), tmp_path / "two", threads=2)
        assert one.scores.equals(two.scores) and one.scores.person_id.tolist() == list(range(1, 401))
        assert all(one.tables[name].equals(two.tables[name]) for name in ("rankings", "mcc_curves", "clusters"))
        again = geras.run(own(data), tmp_path / "one")
        assert not again.steps_done and again.results == one.results

    def test_ordered_items_are_read_by_their_total(self, tmp_path):
        data = own_scale(levels=4) + 1
        found = geras.run(own(data, cutoffs=[11, 15], reverse=["Item A"]), tmp_path)
        points = data.assign(**{"Item A": 5 - data["Item A"]})
        assert found.scores.label.tolist() == (points.sum(axis=1) >= 15).tolist()
        expected = points[found["items"]].sum(axis=1).map(found.tables["look_up"].set_index("total").probability)
        assert geras.score(data, tmp_path / "model/form.toml").short_form.tolist() == pytest.approx(expected.tolist())

    def test_an_outside_label_is_found_at_another_site(self, tmp_path):
        data = own_scale().assign(person_id=np.arange(400), site=["a", "b"] * 200)
        labels = pd.DataFrame({"person_id": data.person_id, "label": data["Item B"] & data["Item E"]})[::-1][10:]
        found = geras.run(own(data, labels=labels, items=2, validate_by_site=True), tmp_path)
        assert (found["items"], found["left_out"]) == (["Item B", "Item E"], {"no label": 10})
        assert [found["mcc"], *found.tables["validation"].mcc] == pytest.approx([1, 1, 1])

    def test_a_shuffled_label_is_not_found_even_if_people_repeat(self, tmp_path):
        data = own_scale(levels=4, people=900).assign(person_id=np.arange(900))
        data["fell"] = np.random.default_rng(1).permutation(data["Item A"] > 1)
        found = geras.run(own(pd.concat([data] * 3), label="fell", items=3), tmp_path)
        assert abs(found["mcc"]) < 0.08 and (found.scores.groupby("person_id").fold.nunique() == 1).all()

    def test_the_published_protocol_leaves_out_the_middle_band(self, tmp_path):
        found = geras.run(own(own_scale(), cutoffs=[2, 4], protocol="published"), tmp_path)
        table = found.tables["look_up"].query("in_band_1 + in_band_3 >= 10")
        assert table.of_lowest_band.tolist() == pytest.approx(
            list(table.eval("in_band_1 / (in_band_1 + in_band_3)")), abs=0.05
        )
        assert (
            found["mcc_extreme_bands_by_paper"] > found["mcc"] == found["mcc_by_paper"] and "flatters" in found.summary
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cutoffs": [7]}, "too small to cross-validate (total 0 to 6: 400; total 7 or more: 0)"),
        ({"cutoffs": [3, 2]}, "rising order"),
        ({"cutoffs": []}, '"columns" and "cutoffs"'),
        ({"instrument": "kihon"}, "Keep one"),
        ({"items": 6}, "no shorter"),
        ({"form": "published"}, "list the items"),
        ({"form": ["Item Z"]}, "not an item"),
        ({"label": "frail"}, 'no column "frail"'),
        ({"columns": ["Item A", "Item Z"], "items": 1}, 'no column "Item Z"'),
        ({"data": own_scale() + 1}, "one-two"),
        (
            {"data": own_scale().mask(np.arange(2400).reshape(400, 6) == 13, 2)},
            'row 3, column "Item B": an answer outside',
        ),
    ],
)
def test_bad_input(changes, message, tmp_path):
    assert message in error_of(geras.run, own(own_scale()) | changes, tmp_path)


@pytest.mark.usefixtures("without_figures")
class TestRealAnswers:
    def test_nhanes(self, tmp_path, monkeypatch):
        monkeypatch.syspath_prepend(ROOT / "examples/nhanes")
        shorten = runpy.run_path(ROOT / "examples/nhanes/short_form.py")["shorten"]
        found = shorten(shared("data/nhanes"), tmp_path, folds=3, curves_up_to=2, embed=50)
        assert found["people"] == 3617 and found["mcc"] >= 0.82 and found["mcc"] > found["mcc_by_shap"]

    @pytest.mark.parametrize("name", ["nursing_home_ADL", "ADLtired"])
    def test_daily_activities(self, name, tmp_path):
        shorten = runpy.run_path(ROOT / "examples/questionnaires/daily_activities.py")["shorten"]
        found = shorten(name, shared("data/questionnaires"), tmp_path, curves_up_to=2, embed=50)
        assert found["mcc"] >= max(found["mcc_by_search"], found["mcc_by_shap"]) - 0.02 > 0.7
