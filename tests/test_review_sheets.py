"""Reviews that go out to a spreadsheet and come back."""

import csv
import datetime
import zipfile

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

import geras
from geras.cli import main
from geras.store.reviews import Entry, Item, Reviews, settled

from helpers import error_of

DAY = datetime.date(2020, 3, 1)
LONG = "".join(f"Line {n}: memory is fair 🙂 & <b>so on</b>.\n" for n in range(1500)) + "x" * 40_000
ODD = ["=1+1", "<r><t>markup</t></r>", "http://localhost/", "{=A1}", "memory"]


def offer(folder, people="abc"):
    notes = {"a": [LONG], "b": [*ODD, "memory\r\nis\0fair"], "c": []}
    with Reviews(folder) as reviews:
        reviews.offer("topics", "Frailty?", [Item("model/7", "Topic 7", ["cane", "gait"], ["Uses a cane."])])
        reviews.offer("terms", "Useful?", [Item(term, term, [term], ["=cane()"]) for term in ("cane", "=2")])
        charts = [Item(f"MRN-{p}", p, entries=[Entry(DAY, "note", text, True) for text in notes[p]]) for p in people]
        reviews.offer("charts", "Dementia?", charts, ["memory"])
    return folder


@pytest.fixture
def study(tmp_path):
    return offer(tmp_path / "study")


def tabs_of(path):
    with CalamineWorkbook.from_path(path) as book:
        return {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}


def sent(study, *arguments):
    geras.review_to_sheet(study, path := study.parent / f"{len(list(study.parent.iterdir()))}.xlsx", *arguments)
    return tabs_of(path)


def filled(tabs, answers):
    """Answers, with any comment after a colon, by the first line of `about`."""
    for kind in {"topics", "terms", "charts"} & set(tabs):
        for row in tabs[kind][4:]:
            row[2:4] = answers.get(row[1].split("\n")[0], "").partition(":")[::2]
    return tabs


def take(study, tabs, reviewer=None):
    with xlsxwriter.Workbook(path := study.parent / "back.xlsx", {"strings_to_formulas": False}) as book:
        for name, rows in tabs.items():
            tab = book.add_worksheet(name)
            for number, row in enumerate(rows):
                tab.write_row(number, 0, [cell[:99] for cell in row])
    return geras.review_from_sheet(study, path, reviewer)


def answers(study, kind="charts"):
    with Reviews(study) as reviews:
        return {(row.key, row.reviewer): (row.answer, row.comment) for row in reviews.answers(kind).itertuples()}


def test_notes_go_out_whole_as_text_and_without_identifiers(study):
    geras.review_to_sheet(study, path := study.parent / "out.xlsx")
    notes = {rows[0][0][-1]: [row[4] for row in rows[4:]] for name, rows in tabs_of(path).items() if "Chart" in name}
    assert "".join(notes["a"]) == LONG and max(map(len, notes["a"])) < 3000
    assert notes["b"] == [*ODD, "memory\nis fair"] and notes["c"] == []
    with zipfile.ZipFile(path) as archive:
        inside = b"".join(map(archive.read, archive.namelist()))
    assert b"Dementia?" in inside and not any(word in inside for word in (b"MRN-", b"<f>", b"<f ", b"External"))
    assert "may hold answers" in error_of(geras.review_to_sheet, study, path)


def test_a_sorted_and_filtered_sheet_comes_back_right(study):
    tabs = filled(sent(study, "first"), {"a": " Yes:None", "b": "u", "cane": "keep", "=2": "DROP", "Topic 7": "y:Gait"})
    tabs["charts"][4:] = [row for row in reversed(tabs["charts"][4:]) if row[2]]
    tabs["terms"][3:] = [row[::-1] for row in tabs["terms"][3:]]
    assert "Took 5 new answers" in take(study, tabs)
    assert answers(study) == {("MRN-a", "first"): ("yes", "None"), ("MRN-b", "first"): ("unclear", "")}
    assert answers(study, "terms") == {("cane", "first"): ("yes", ""), ("=2", "first"): ("no", "")}
    assert answers(study, "topics") == {("model/7", "first"): ("yes", "Gait")}


def test_blanks_and_old_sheets_discard_nothing(study):
    take(study, old := filled(sent(study, "first"), {"a": "yes:sure", "b": "yes", "c": "no"}))
    take(study, filled(sent(study, "first"), {"a": "no", "b": ":see 2020"}))
    assert "Took 0 new answers. Had already: 3" in take(study, old)
    assert list(answers(study).values()) == [("no", "sure"), ("yes", "see 2020"), ("no", "")]
    assert "Did not take 1 comment" in take(study, filled(sent(study, "second"), {"a": ":hmm"}))


def test_a_sheet_that_was_out_during_a_rerun(study):
    tabs = filled(sent(study, "first"), {"a": "yes", "c": "no"})
    offer(study, "cb")
    assert "Kept 1 answer" in take(study, tabs)
    assert answers(study) == {("MRN-c", "first"): ("no", "")}
    assert answers(offer(study))["MRN-a", "first"] == ("yes", "")


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        (5, lambda rows: rows[-1][5][:-1] + "0", "row 7: the code is not one of this study's"),
        (5, lambda rows: "", "row 7: the code is not one of this study's"),
        (5, lambda rows: rows[-2][5], "row 7: the item and its code do not belong together"),
        (2, lambda rows: "Mr Smith?", 'row 7, column "answer": write yes or no or unclear'),
        (slice(None), lambda rows: [*rows[-2][:2], "no", *rows[-2][3:]], "row 7: an earlier row"),
    ],
)
def test_one_bad_row_takes_nothing(study, column, change, message):
    tabs = filled(sent(study, "first"), dict.fromkeys("abc", "yes"))
    tabs["charts"][-1][column] = change(tabs["charts"])
    assert message in (error := error_of(take, study, tabs)) and "Smith" not in error
    assert answers(study) == {}


def test_a_sheet_must_be_of_this_study_and_reviewer(study, tmp_path):
    tabs = filled(sent(study, "first"), {"a": "yes"})
    assert "another study" in error_of(take, offer(tmp_path / "twin"), tabs)
    assert "another reviewer" in error_of(take, study, tabs, "second")
    assert "--reviewer" in error_of(take, study, sent(study))
    tabs["terms"][3][2] = "verdict"
    assert 'no column "answer"' in error_of(take, study, tabs)


def test_adjudication_shows_only_what_cannot_sway(study):
    blank = sent(study)
    take(study, filled(blank, {"a": "yes:firsts", "b": "yes", "c": "no"}), "first")
    assert "firsts" not in str(sent(study, "second")["charts"])
    assert "no disagreement" in error_of(sent, study, "second", True)
    take(study, filled(blank, {"a": "no", "b": "no", "c": "no"}), "second")
    take(study, filled(blank, {"a": "no"}), "third")
    assert [row[1] for row in sent(study, "third", True)["charts"][4:]] == ["a"]
    take(study, filled(blank, {"cane": "keep"}), "fifth")
    assert "no disagreement" in error_of(sent, study, "fifth", True)  # Who may yet review the charts.
    tabs = sent(study, "fourth", True)
    assert {row[1]: "firsts" in row[4] for row in tabs["charts"][4:]} == {"a": True, "b": False}
    take(study, filled(tabs, {"a": "unclear", "b": "yes"}))
    with Reviews(study) as reviews:
        assert settled(reviews.answers("charts")).to_dict() == {"MRN-a": "unclear", "MRN-b": "yes", "MRN-c": "no"}
        assert {given.who for given in reviews.standing("charts") if given.reviewer == "agreed"} == {"fourth"}
    assert "cannot then review" in error_of(take, study, filled(blank, {"a": "no"}), "Fourth")


def test_the_commands_and_a_tab_saved_as_csv(study, tmp_path, capsys):
    path = tmp_path / "out.xlsx"
    assert main(["review", str(study), "--to-sheet", str(path)]) == 0
    with (back := tmp_path / "back.csv").open("w", newline="", encoding="cp1252") as stream:
        csv.writer(stream, delimiter=";").writerows(filled(tabs_of(path), {"b": "no:très bien"})["charts"])
    assert main(["review", str(study), "--from-sheet", str(back), "--reviewer", "second"]) == 0
    assert answers(study) == {("MRN-b", "second"): ("no", "très bien")}
    assert main(["review", str(tmp_path / "elsewhere")]) == 1
    said = capsys.readouterr()
    assert "1 topic, 2 terms, 3 charts" in said.out and "nothing to review" in said.err
