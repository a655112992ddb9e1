"""The reader, on sentences whose meaning is known, and its properties on any text."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geras.text import patterns
from geras.text.lexicon import built_in, of_terms
from geras.text.reader import PhraseReader, Reader

LINES = Path(__file__).with_name("mention_sentences.txt").read_text(encoding="utf-8").split("\n")
CASES = [[part.strip().replace("\\n", "\n") for part in line.split("=>")] for line in LINES if "=>" in line]
SIGNS = {"present": "", "absent": "-", "possible": "?", "hypothetical": "~"}
READER = Reader(built_in())
seeded = settings(deadline=None, derandomize=True, database=None, max_examples=150)


def found(*notes, reader=READER):
    return reader.mentions(pa.array(notes, pa.string())).to_pylist()


def in_short(note, reader=READER):
    return " ".join(
        f"{SIGNS[row['status']]}{'<' * row['historical']}{'^' * (row['subject'] == 'other')}{row['concept']}"
        + ("" if row["value"] is None else f"={row['value']:g}")
        for row in found(note, reader=reader)
    )


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_sentences_of_known_meaning(line_end):
    assert len(CASES) > 400
    assert {
        note: (meant, got) for note, meant in CASES if (got := in_short(note.replace("\n", line_end))) != meant
    } == {}


def test_offsets_count_characters():
    note = "Zoë 👵 — naïve; difﬁculty walking, uses a WALKER"
    assert [(row["start"], row["end"], row["text"]) for row in found("é", note)] == [
        (15, 32, "difﬁculty walking"),
        (41, 47, "WALKER"),
    ]


def test_empty_notes_give_empty_results():
    for texts in (pa.array([], pa.string()), pa.array([None, "", " \n"], pa.string())):
        assert len(READER.mentions(texts)) == len(READER.sentences(texts)) == 0
        assert READER.affirmed_text(texts).to_pylist() == [text or "" for text in texts.to_pylist()]


def test_sentences_that_hold_a_term():
    notes = pa.array(
        ["Seen by Dr. Walker. No falls, 2.5 mg.\n- steady gait\n- cough", "Nothing.", "Uses a\ncane. Café."]
    )
    assert READER.sentences(notes).to_pydict() == {
        "note": [0, 0, 2],
        "text": ["No falls, 2.5 mg.", "- steady gait", "Uses a\ncane."],
    }


def test_affirmed_text_drops_what_is_denied_or_someone_elses():
    note = "Café: no rash or itch but limps. Brother has gout. Daughter reports snoring.\nCough: none"
    (kept,) = READER.affirmed_text(pa.array([note])).to_pylist()
    assert re.findall(r"\w+", kept) == ["Café", "but", "limps", "Brother", "Daughter", "reports", "snoring"]
    assert all(ours in (" ", theirs) for ours, theirs in zip(kept, note, strict=True))


@pytest.mark.parametrize(
    ("term", "note", "meant"),
    [
        ("no appetite", "He has no appetite, weakness.", "x"),
        ("CT without contrast", "CT  without contrast", "x"),
        ("E. coli (UTI)", "No e. coli (UTI).", "-x"),
        ("change in vision", "No change in vision.", "-x"),
        ("Ménière's disease", "MENIERE\u2019S DISEASE", "x"),
        ("type 2 diabetes", "type 1 diabetes", ""),
        ("fall", "Flu shot in the fall. Fallot.", ""),
        ("blood pressure", "Blood pressure fell.", "x"),
        ("mother", "Mother had gout.", "x"),
    ],
)
def test_a_users_term(term, note, meant):
    assert in_short(note, Reader(of_terms({term: "x"}))) == meant


def test_short_terms_in_capitals_are_abbreviations_unless_all_are():
    assert in_short("all is well; ALL", Reader(of_terms({"ALL": "leukaemia", "gout": "gout"}))) == "leukaemia"
    assert in_short("a cane", Reader(of_terms({"CANE": "cane"}))) == "cane"


def test_identity_follows_the_terms():
    lexicons = [of_terms(terms) for terms in ({"a": "bc"}, {"a": "bc"}, {"ab": "c"})]
    assert lexicons[0].identity == lexicons[1].identity != lexicons[2].identity


def test_the_data_files_hold_no_stray_notation():
    rules = patterns.data("rules.toml")
    lists = [rules["inert"], *rules["words"].values(), *rules["other_senses"].values()]
    phrases = patterns.expanded(line for lines in lists + [scope["cues"] for scope in rules["scope"]] for line in lines)
    assert [p for p in phrases + built_in().entries["term"].to_pylist() if not p.strip() or set(p) & set("{}@")] == []
    assert set(built_in().concepts) == set(built_in().domains)


PIECES = sorted({piece for note, _ in CASES for piece in re.findall(r"\w+ ?|\W", note)})
NOTES = st.lists(
    st.one_of(st.sampled_from(PIECES), st.sampled_from([note for note, _ in CASES]), st.characters(codec="utf-8")),
    max_size=8,
).map("".join)


@seeded
@given(st.lists(NOTES, max_size=6))
def test_a_notes_mentions_do_not_depend_on_its_neighbours(notes):
    together = READER.mentions(pa.array(["Family history:", *notes], pa.string())[1:]).to_pylist()
    assert together == [row | {"note": n} for n, note in enumerate(notes) for row in found(note)]
    for row in together:
        assert notes[row["note"]][row["start"] : row["end"]] == row["text"]
        assert row["sentence_start"] <= row["start"] < row["end"] <= row["sentence_end"]


PHRASES = st.lists(st.sampled_from(["ab", "ba", "abb", "7"]), min_size=1, max_size=3).map(" ".join)


@seeded
@given(st.sets(PHRASES, min_size=1), st.lists(PHRASES).map(" ".join))
def test_matching_against_a_regular_expression(terms, note):
    longest_first = "|".join(sorted(terms, key=len, reverse=True))
    meant = [(match[0], match.start()) for match in re.finditer(rf"\b({longest_first})\b", note)]
    rows = found(note, reader=Reader(of_terms({term: term for term in terms})))
    assert [(row["concept"], row["start"]) for row in rows] == meant


def test_threads_share_a_reader():
    notes = pa.array([note for note, _ in CASES] * 5)
    with ThreadPoolExecutor(4) as pool:
        assert all(table == READER.mentions(notes) for table in pool.map(READER.mentions, [notes] * 8))


@pytest.mark.parametrize(
    ("phrase", "text", "statuses"),
    [
        ("device cane", "Assistive device: cane", ["present"]),
        ("b low", "B12 low.", ["present"]),
        ("grip kg", "Grip (14.5 kg)", ["present"]),
        ("cane walker", "No cane/walker.", ["absent"]),
        ("device cane", "No device. Cane is at home.", []),
        ("device cane", "Device\nCane", []),
        ("stage 3", "Stage 2, 3 falls", []),
    ],
)
def test_a_phrase_is_found_as_its_ngram_is_across_signs_but_not_sentences(phrase, text, statuses):
    assert PhraseReader([phrase]).mentions(pa.array([text]))["status"].to_pylist() == statuses
