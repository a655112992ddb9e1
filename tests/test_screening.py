"""The rules of the list, on a small clinic whose every person is known."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import geras
from geras.cli import main
from geras.features.passages import Cue, _Quoter
from geras.screening.accuracy import of_results

from helpers import column, error_of, table, write

DAY = "2020-12-31"
SPECIAL = """
    person_id | date       | system  | code           | setting
    coded     | 2016-02-01 | icd10cm | G30.9          |
    treated   | 2020-11-01 | drug    | Aricept 10 mg  |
    hospice   | 2020-12-01 | icd10cm | I10            | hospice
    resident  | 2020-12-02 | hcpcs   | 99308          |
    later     | 2021-01-01 | icd10cm | G30.9          |
"""


def clinic(people=500):
    """The first 60 are coded with dementia in 2020. They and the next 60 mostly fell in 2019."""
    random = np.random.default_rng(0)
    named = ["coded", "treated", "hospice", "resident", "later", "dead", "dies_later", "left", "joined", "unseen"]
    ids = pd.Series([f"p{n:03}" for n in range(people)] + named)
    days = pd.date_range("2016-01-01", DAY, freq="30D").union([pd.Timestamp(DAY)])
    visits = pd.MultiIndex.from_product([ids[:-1], days], names=["person_id", "date"]).to_frame(index=False)
    events = [
        visits.assign(code=random.choice([f"M{n}" for n in range(15, 26)], len(visits))),
        pd.DataFrame({"person_id": ids[:60], "date": random.choice(days[-10:], 60), "code": "G30.9"}),
        pd.DataFrame({"person_id": ids[:120][random.random(120) < 0.85], "date": days[38], "code": "R29.6"}),
    ]
    return {
        "people": pd.DataFrame({"person_id": ids, "birth_year": 1935 + ids.index % 10, "sex": "F"}).assign(
            site=np.where(ids.index % 3, "North", "South"),
            death_date=ids.map({"dead": DAY, "dies_later": "2021-01-01"}),
            **{"Record Number": "=MRN" + ids, "Score": "theirs"},
        ),
        "events": pd.concat([pd.concat(events).assign(system="icd10cm"), table(SPECIAL).astype({"date": "M8[s]"})]),
        "coverage": pd.DataFrame({"person_id": ids}).assign(
            start=ids.map({"joined": "2020-01-01"}).fillna("2016-01-01"), end=ids.map({"left": "2020-12-15"})
        ),
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("geras.report.study_files._draw", lambda figure, folder: "")
        settings = {"study": "undiagnosed", "data": clinic(), "condition": "dementia", "folds": 3}
        return geras.run(settings, tmp_path_factory.mktemp("study")).report.parent


@pytest.fixture(scope="module")
def screen(study):
    with geras.load(clinic()) as records:
        yield lambda *output, **options: geras.screen(study, records, *output, **{"as_of": DAY} | options)


def test_everyone_keeps_a_row_with_the_first_rule_that_applies(screen):
    found = screen(everyone=True, leave_out=table("person_id\np100\nlong_gone"))
    statuses = column(found, "status")
    assert len(statuses) == len(found) == 510 == sum(found.attrs["results"]["statuses"].values())
    assert {person: status for person, status in statuses.items() if ":" in status and person[1] not in "0"} == {
        "dead": "left out: died",
        "left": "left out: not enrolled",
        "hospice": "left out: in hospice",
        "coded": "left out: already diagnosed with dementia, or treated for it",
        "treated": "left out: already diagnosed with dementia, or treated for it",
        "p100": "left out: listed in the leave-out table",
        "joined": "too little data: not covered for the 1,095 days to the as-of day",
        "unseen": "too little data: fewer than 2 days with a record in a year of the window",
    }
    assert found.score[found.status.str.contains(":")].isna().all()
    assert "1 of the people in" in found.attrs["summary"] and "probability" not in found
    assert found.attrs["results"]["population_stability_index"] < 0.01
    selected = found[found.status == "selected"]
    assert selected.person_id.between("p060", "p119").mean() > 0.9
    assert selected.evidence.str.startswith("2019-02-14 Diagnosis: R29.6 Repeated falls").mean() > 0.9


def test_each_cut_and_the_sample(screen):
    everyone = screen(threshold=0)
    assert everyone["rank"].tolist() == list(range(1, len(everyone) + 1)) and everyone.score.is_monotonic_decreasing
    assert column(everyone, "nursing_home")["resident"] == pd.Timestamp("2020-12-02")
    assert everyone.nursing_home.count() == 1
    assert screen(top=7).person_id.tolist() == everyone.person_id[:7].tolist()
    by_site = screen(per_site=table("site | capacity\nnorth | 3\nSOUTH | 1"))
    expected = everyone.groupby("site").cumcount() < everyone.site.map({"North": 3, "South": 1})
    assert by_site.person_id.tolist() == everyone.person_id[expected].tolist()
    assert "lacks 1 site" in error_of(screen, per_site=table("site | capacity\nnorth | 3"))
    sampled = screen(top=10, threshold=float(everyone.score[4]), sample=20)
    above = int((everyone.score[:10] >= everyone.score[4]).sum())
    assert sampled.status.tolist() == ["selected"] * above + ["random sample"] * 20
    assert sampled.stands_for.sum() == pytest.approx(len(everyone) - above)
    assert screen(threshold=1).empty


def test_neither_the_order_of_the_rows_nor_anything_later_changes_the_list(study, screen):
    data = {name: rows.sample(frac=1, random_state=1) for name, rows in clinic().items()}
    later = data["events"].assign(date=pd.Timestamp("2021-03-01"), system="snomed", code="52448006", setting="hospice")
    data["events"] = pd.concat([data["events"], later])
    data["coverage"] = pd.concat([data["coverage"], table("person_id | start\nleft | 2021-01-05")])
    data["people"]["death_date"] = data["people"].death_date.fillna("2021-01-01")
    top = int(screen(top=400).score.duplicated().argmax())  # The cut falls between two equal scores.
    before, after = screen(top=top, everyone=True), geras.screen(study, data, as_of=DAY, top=top, everyone=True)
    pd.testing.assert_frame_equal(before, after)
    assert before.attrs == after.attrs and "same score as the last" in before.attrs["summary"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "dta"])
def test_the_next_month_marks_the_new_and_takes_up_results(screen, tmp_path, suffix):
    first = screen(last := tmp_path / f"first.{suffix}", top=20, sample=10)
    results = first[["person_id"]].assign(result=["yes"] * 12 + ["no"] * 4 + [None] * 4 + ["yes"] + ["no"] * 9)
    second = screen(tmp_path / f"second.{suffix}", top=10, previous=last, results=results)
    assert second.new.tolist() == ["no"] * 4 + ["yes"] * 6 and second.person_id[0] == first.person_id[16]
    found, below = second.attrs["results"]["results"], first.stands_for.sum()
    assert found["ppv"] == 0.75 and found["sensitivity"] == pytest.approx(15 / (15 + below / 10))
    third = screen(
        top=30, previous=tmp_path / f"second.{suffix}", results=second[["person_id"]][:1].assign(result="Declined")
    )
    assert not third.person_id.isin([*results.dropna().person_id, second.person_id[0]]).any()
    assert "another condition" in error_of(screen, previous=last, condition="frailty")
    assert suffix == "dta" or "later day" in error_of(screen, previous=last, as_of="2020-12-01")
    assert "one of the inputs" in error_of(screen, last, previous=last)


def test_sensitivity_from_a_random_sample_covers_the_truth():
    random, covered = np.random.default_rng(0), []
    for _ in range(150):
        listed = pd.DataFrame({"status": ["selected"] * 100 + ["random sample"] * 60, "stands_for": 15.0, "score": 0})
        results = pd.Series(random.random(160) < np.repeat([0.5, 0.04], [100, 60]))
        found = of_results(listed.assign(person_id=listed.index), results, "").found
        covered.append(found["sensitivity_low"] <= 50 / (50 + 36) <= found["sensitivity_high"])
    assert 0.9 < np.mean(covered) < 1
    assert "cannot be known" in of_results(listed.assign(person_id=listed.index), results[:100], "").words


def test_labels_at_a_new_site(screen):
    labels = pd.DataFrame({"person_id": [f"p{n:03}" for n in range(60, 500)], "label": np.arange(60, 500) < 120})
    found = screen(labels=labels, everyone=True)
    rows = found.merge(labels)
    judged, flagged = found.attrs["results"]["labels"], rows.status == "selected"
    assert (judged["sensitivity"], judged["ppv"]) == pytest.approx(
        (flagged[rows.label].mean(), rows.label[flagged].mean())
    )
    assert "--results instead" in screen(labels=labels[:70]).attrs["summary"]


def test_data_on_which_the_model_cannot_work_and_late_claims(study):
    data, events = clinic(), clinic()["events"]

    def with_events(rows, **options):
        return geras.screen(study, data | {"events": rows}, **{"as_of": DAY} | options)

    assert "all SNOMED" in error_of(
        with_events, events.assign(system="snomed", code="38341003"), condition=table("system|code\nsnomed|52448006")
    )
    assert "not in SNOMED" in error_of(with_events, events.assign(system="snomed", code="38341003"))
    assert "of the model's diagnoses" in error_of(with_events, events.assign(system="icd10cm", code="I10"))
    assert "events begin on 2019" in error_of(with_events, events[events.date > "2019"])
    assert "long before" in error_of(with_events, events, as_of="2021-06-01")
    late = with_events(events[(events.date < "2020-11-02") | (events.person_id < "p100")])
    assert "look incomplete since 2020-11-02" in late.attrs["summary"]
    assert "incomplete" not in with_events(events).attrs["summary"]
    assert "differently" in error_of(geras.screen, study, data, leave_out=table("person_id\nP100"))


def test_the_command_writes_a_table_and_a_page_in_which_text_stays_text(study, tmp_path, capsys):
    data = clinic()
    data["people"]["clinician"] = "<script>alert(1)</script>"
    for name, rows in data.items():
        rows.to_csv(write(tmp_path, f"data/{name}.csv", ""), index=False)
    command = ["screen", str(study), str(tmp_path / "data"), "-o", str(tmp_path / "list.csv"), "--as-of", DAY]
    assert main([*command, "--top", "5", "--per-site", "3"]) == 0
    listed, others = (pd.read_csv(tmp_path / name) for name in ("list.csv", "list_others.csv"))
    assert list(listed)[:3] == ["rank", "person_id", "score"] and (len(listed), len(others)) == (5, 505)
    assert (listed.record_number == "'=MRN" + listed.person_id).all() and set(listed.own_score) == {"theirs"}
    published = geras.score(data, "kim,va_fi", as_of=DAY).set_index("person_id").loc[listed.person_id]
    assert listed[["kim", "va_fi"]].to_numpy() == pytest.approx(published[["kim", "va_fi"]].to_numpy(float))
    page = (tmp_path / "list.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and all(person in page for person in listed.person_id)
    assert not any(person in capsys.readouterr().out for person in listed.person_id)

    damaged = shutil.copytree(study, tmp_path / "damaged")
    (model := damaged / "model" / "screening" / "model.json").write_text(model.read_text().replace("1095", "1094"))
    assert "damaged or edited" in error_of(geras.screen, damaged, data)
    assert "not the folder of a finished study" in error_of(geras.screen, tmp_path / "data", data)


@pytest.mark.parametrize(
    ("text", "finding", "word"),
    [
        ("Walks with a walker.", "Walks with a walker.", "Walks with a walker."),
        ("Seen by Dr. Walker.", None, None),
        ("His wife uses a walker.", None, None),
        ("Her daughter is here. She uses a walker herself.", None, None),
        ("Her son is here. She uses a walker.", "She uses a walker.", "She uses a walker."),
        ("Does not use a walker.", None, None),
        ("May need a walker if she worsens.", None, None),
        ("No falls but uses a walker. Fine.", "...but uses a walker.", None),
        ("Uses a walker. Denies falls with the walker.", "Uses a walker.", "Uses a walker."),
    ],
)
def test_only_what_is_affirmed_of_the_person_is_quoted(text, finding, word):
    quoter = _Quoter([Cue("", concept="walker"), Cue("", phrases=("walker",))])
    quoted = (
        quoter.quoted(pa.record_batch({"text": [text], "cues": [[0, 1]], "_at": [0]}))
        .to_pandas()
        .set_index("cue")
        .evidence
    )
    assert (quoted.get(0), quoted.get(1)) == (finding, word)
