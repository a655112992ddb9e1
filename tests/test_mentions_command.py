"""`geras mentions` and `geras.mentions`: files in, tables out, and what is refused."""

import re

import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import geras
from geras.cli import main

from helpers import ROOT, error_of, table, write

NOTES = table("""
    note_id | text
    007     | Wife has dementia. MMSE 22/30.
    empty   |
    b       | h/o gout; no falls, +ve Romberg
""")


def sheet(path):
    header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    return pd.DataFrame(rows, columns=header)


def concepts(**options):
    return list(geras.mentions(NOTES, **options).concept)


def test_the_command_writes_the_fixed_columns(tmp_path, capsys):
    NOTES.to_csv(notes := tmp_path / "notes.csv", index=False)
    assert main(["mentions", str(notes), "-o", str(output := tmp_path / "out.csv")]) == 0
    assert output.read_text().splitlines() == [
        "note_id,concept,start,end,text,status,historical,subject,value",
        "007,dementia,9,17,dementia,present,false,other,",
        "007,mmse,19,23,MMSE,present,false,patient,22.0",
        "b,falls,13,18,falls,absent,false,patient,",
    ]
    assert "Read 3 notes and found 3 mentions: 1 present in the patient." in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"notes.csv", "out.csv"}


@pytest.mark.parametrize("terms", [{"+ve Romberg": "=1+1"}, {"not there": "x"}])
@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta"])
def test_other_formats_hold_the_same_text(tmp_path, suffix, terms):
    geras.mentions_to_file(NOTES, path := tmp_path / f"out.{suffix}", terms=terms)
    read = {"parquet": pd.read_parquet, "dta": pd.read_stata, "xlsx": sheet}
    meant = [["=1+1", "+ve Romberg"]] if "+ve Romberg" in terms else []
    assert read[suffix](path)[["concept", "text"]].to_numpy().tolist() == meant


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    geras.mentions_to_file(NOTES, path := tmp_path / "out.csv", terms={"+ve Romberg": "=1+1"})
    assert pd.read_csv(path)[["concept", "text"]].to_numpy().tolist() == [["'=1+1", "'+ve Romberg"]]


def test_terms_replace_the_lexicon_or_add_to_it(tmp_path):
    terms = write(tmp_path, "terms.csv", "Term;Concept\ngout;arthritis\ngout;crystals\nGout;arthritis\nMMSE;mmse")
    assert concepts(terms=terms) == ["mmse", "arthritis", "crystals"]
    assert concepts(add_terms=terms) == ["dementia", "mmse", "arthritis", "crystals", "falls"]
    assert geras.mentions(NOTES, terms=terms).value[0] == 22


def test_threads_do_not_change_the_result():
    notes = pd.DataFrame({"note_id": range(3000), "text": [f"MMSE {n % 31}." for n in range(3000)]})
    one, four = (geras.mentions(notes, threads=threads) for threads in (1, 4))
    assert one.equals(four)
    assert list(one.value) == [n % 31 for n in range(3000)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("term,concept\ngout,\nfalls,falls", "no concept"),
        ("term,concept\n,gout\nfalls,falls", "no term"),
        ("term,concepts\ngout,gout", 'no column "concept"'),
        ("term,concept", "no rows"),
    ],
)
def test_a_bad_term_table_is_refused(tmp_path, content, message):
    assert message in error_of(concepts, terms=write(tmp_path, "terms.csv", content))


def test_other_refusals(tmp_path):
    message = error_of(geras.mentions, table("note_id | text\nsecret | Falls.\nsecret | Private."))
    assert "note_id" in message
    assert not re.search("secret|Private", message)
    terms = write(tmp_path, "terms.csv", "term,concept\ngout,gout")
    assert "one of the inputs" in error_of(geras.mentions_to_file, NOTES, terms, terms=terms)
    assert "not both" in error_of(concepts, terms=terms, umls=tmp_path)
    assert "must be text" in error_of(concepts, terms={"gout": None})


def umls(folder):
    """Made-up rows in the layout of the Metathesaurus."""
    names = [
        ("C2", "ENG", "Gout", "N"),
        ("C1", "ENG", "GOUT", "N"),
        ("C1", "ENG", '"Podagra', "N"),
        ("C1", "FRE", "falls", "N"),
        ("C1", "ENG", "Romberg", "O"),
        ("C3", "ENG", "wife", "N"),
    ]
    write(
        folder,
        "MRCONSO.RRF",
        "\n".join(f"{c}|{lang}|P|L|PF|S|Y|A||||SRC|PT|1|{s}|0|{off}||" for c, lang, s, off in names),
    )
    write(
        folder,
        "MRSTY.RRF",
        "C1|T047|B|Disease or Syndrome|A||\nC2|T184|A|Sign or Symptom|A||\nC3|T099|A|Family Group|A||",
    )
    return folder


def test_umls_gives_current_english_terms_of_the_papers_types(tmp_path):
    assert geras.mentions(NOTES, umls=umls(tmp_path))[["concept", "text"]].to_numpy().tolist() == [["C1", "gout"]]


@pytest.mark.parametrize("name", ["MRCONSO.RRF", "MRSTY.RRF"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"", lambda data: b"\xff" + data, None])
def test_damaged_umls_files_are_named(tmp_path, name, damage):
    path = umls(tmp_path) / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert name in error_of(concepts, umls=tmp_path)


def test_the_example_in_the_docs():
    page = (ROOT / "docs" / "mentions.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert list(names["evidence"].concept) == ["memory_loss", "walking_difficulty", "walker"]
