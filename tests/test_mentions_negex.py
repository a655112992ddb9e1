"""Context against the labels of the NegEx and ConText test kit. `pytest -s` prints the figures."""

import hashlib
import re

import pandas as pd
import pyarrow as pa
from sklearn.metrics import f1_score

from geras.text.lexicon import of_terms
from geras.text.reader import Reader

from helpers import shared


def is_held_out(sentence):
    """The third that rules are not written from. Do not read these sentences."""
    normal = " ".join(re.findall("[a-z0-9]+", sentence.lower()))
    return int(hashlib.sha256(normal.encode()).hexdigest(), 16) % 3 == 0


def reading(concept, sentence):
    """The kit writes the labelled occurrence in capitals. A concept that is not found counts as affirmed."""
    rows = Reader(of_terms({concept: "x"})).mentions(pa.array([sentence])).to_pylist()
    return max(rows, key=lambda row: row["text"].isupper(), default={"status": "present", "historical": False})


def test_context_against_negex():
    kit = pd.read_csv(shared("data/notes/negex/sentences.csv.gz"), keep_default_na=False)
    ours, held = pd.DataFrame(map(reading, kit.concept, kit.sentence)), kit.sentence.map(is_held_out)
    questions = {
        "negation": (kit.negation == "Negated", ours.status == "absent"),
        "hypothetical": (kit.temporality == "Not particular", ours.status == "hypothetical"),
        "historical": (kit.temporality == "Historical", ours.historical),
    }
    parts = {"all": held | ~held, "development": ~held, "held out": held}
    f1 = pd.DataFrame(
        {
            name: {part: f1_score(theirs[rows], said[rows]) for part, rows in parts.items()}
            for name, (theirs, said) in questions.items()
        }
    )
    print(f1.round(3))
    assert f1.negation["all"] >= 0.97
