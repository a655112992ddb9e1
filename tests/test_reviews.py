"""The store of reviews, and agreement."""

import datetime
import sqlite3
from contextlib import closing

import pytest

from geras.review.agreement import agreement
from geras.store.reviews import ADJUDICATED, Entry, Item, Reviews, settled

from helpers import error_of, table


@pytest.fixture
def reviews(tmp_path):
    with Reviews(tmp_path) as opened:
        yield opened


def items(keys, **parts):
    return [Item(key, key, **parts) for key in keys]


def standing(reviews, kind="charts"):
    return reviews.answers(kind)[["key", "reviewer", "answer"]].to_numpy().tolist()


def test_reading_makes_no_file(reviews, tmp_path):
    answers = reviews.answers("topics")
    assert list(answers) == ["key", "reviewer", "answer", "comment", "at", "simulated"]
    assert settled(answers).empty and agreement(answers) == [] and reviews.kept("sample") is None
    assert not list(tmp_path.iterdir())


def test_the_last_answer_stands_and_the_others_are_kept(reviews):
    reviews.offer("charts", "Dementia?", items("ab"))
    for key, reviewer, answer in [
        ("b", "zed", "yes"),
        ("a", "abe", "no"),
        ("b", " ZED", "unclear"),
        ("a", "abe", "no"),
    ]:
        reviews.answer("charts", key, reviewer, answer)
    assert standing(reviews) == [["b", "zed", "unclear"], ["a", "abe", "no"]]
    assert reviews.file.rows("SELECT answer FROM answers") == [("yes",), ("no",), ("unclear",)]
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(reviews.answers("charts")["at"][0])
    assert 0 <= age.total_seconds() < 60


def test_answers_follow_their_kind_question_and_key_through_reruns(reviews):
    reviews.offer("charts", "Dementia?", items("ab"))
    reviews.answer("charts", "a", "first", "yes")
    reviews.offer("terms", "Dementia?", items("a"))
    assert standing(reviews, "terms") == []
    for question, keys, is_there in [("Dementia?", "cb", 0), ("Frail?", "ab", 0), ("Dementia?", "cda", 1)]:
        reviews.offer("charts", question, items(keys))
        assert sorted(reviews.titles("charts").values()) == sorted(keys)
        assert standing(reviews) == [["a", "first", "yes"]] * is_there


def test_charts_are_shuffled_within_a_stage_whatever_the_order_given(reviews):
    pilot, rest = [f"p{n:02}" for n in range(20)], [f"r{n:02}" for n in range(30)]
    given = items(rest, stage=1) + items(pilot)
    reviews.offer("charts", "?", given)
    order = list(reviews.titles("charts").values())
    assert sorted(order[:20]) == pilot != order[:20] and sorted(order[20:]) == rest != order[20:]
    reviews.offer("charts", "?", given[:0:-1])
    assert list(reviews.titles("charts").values()) == [key for key in order if key != "r00"]
    reviews.offer("terms", "?", given[::-1])
    assert list(reviews.titles("terms").values()) == pilot[::-1] + rest[::-1]


def test_reviewers_can_answer_during_an_offer_and_a_failed_one_changes_nothing(reviews, tmp_path):
    def slow():
        yield from items("x")
        with Reviews(tmp_path) as other:
            other.answer("charts", "a", "first", "yes")
        raise KeyboardInterrupt

    reviews.offer("charts", "?", items("a"))
    with pytest.raises(KeyboardInterrupt):
        reviews.offer("charts", "?", slow())
    assert standing(reviews) == [["a", "first", "yes"]]


def test_a_withdrawn_chart_leaves_no_notes_behind(reviews):
    reviews.offer("charts", "?", items("a", entries=[Entry(datetime.date(2020, 1, 1), "note", "Forgetful.", True)]))
    ((packed,),) = reviews.file.rows("SELECT packed FROM contents")
    assert packed in reviews.file.path.read_bytes()
    reviews.offer("charts", "?", [])
    assert packed not in reviews.file.path.read_bytes() and reviews.offers() == {}


def test_what_is_refused(reviews):
    reviews.offer("terms", "?", items("a"))
    assert "one of: yes, no." in error_of(reviews.answer, "terms", "a", "first", "unclear")
    assert "under review" in error_of(reviews.answer, "terms", "b", "first", "yes")
    assert "a name" in error_of(reviews.answer, "terms", "a", " ", "yes")
    assert "same key" in error_of(reviews.offer, "terms", "?", items("aa"))
    assert 'Did you mean "charts"' in error_of(reviews.answers, "chart")


def test_the_first_value_is_kept(reviews):
    assert reviews.keep("sample", {"a": (1, 0.5)}) == reviews.keep("sample", 2) == {"a": [1, 0.5]}


@pytest.mark.parametrize("harm", ["later", "foreign", "text", "cut", "page"])
def test_a_file_that_cannot_be_used_is_left_alone(reviews, harm):
    reviews.offer("terms", "?", items(map(str, range(300))))
    reviews.file.close()
    path = reviews.file.path
    if pragma := {"later": "user_version = 2", "foreign": "application_id = 7"}.get(harm):
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {pragma}")
    else:
        whole = path.read_bytes()
        path.write_bytes({"text": b"a,b\n" * 99, "cut": whole[:9000], "page": whole[:-4096] + b"\xff" * 4096}[harm])
    before = path.read_bytes()
    assert ("Upgrade" if harm == "later" else "damaged") in error_of(reviews.offer, "topics", "?", items("a"))
    assert path.read_bytes() == before


def test_settling():
    answers = table(f"""
        key     | reviewer      | answer
        alone   | first         | no
        same    | first         | yes
        same    | second        | yes
        differ  | first         | yes
        differ  | second        | no
        decided | first         | yes
        decided | {ADJUDICATED} | unclear
        decided | second        | no
    """)
    assert settled(answers).fillna("").to_dict() == {"alone": "no", "same": "yes", "differ": "", "decided": "unclear"}


def test_kappa_against_arithmetic(reviews):
    # Observed 0.8 and chance 0.5.
    pairs = [("yes", "yes")] * 8 + [("no", "no")] * 8 + [("yes", "no"), ("no", "yes")] * 2
    reviews.offer("charts", "?", items(map(str, range(21))))
    with reviews.together():
        for key, (first, second) in enumerate(pairs):
            for reviewer, answer in [("first", first), ("second", second), (ADJUDICATED, first)]:
                reviews.answer("charts", str(key), reviewer, answer)
        for reviewer in ("first", "third"):
            reviews.answer("charts", "20", reviewer, "no")
    both, thin = agreement(reviews.answers("charts"))
    assert [both[name] for name in ("first", "second", "items", "agreed")] == ["first", "second", 20, 16]
    assert both["kappa_low"] < both["kappa"] == pytest.approx(0.6) and both["kappa"] < both["kappa_high"] < 1
    assert (thin["second"], thin["items"], thin["kappa_problem"]) == ("third", 1, "every answer is the same")
