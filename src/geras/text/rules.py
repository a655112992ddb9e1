"""rules.toml as tables for the kernels."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from geras.text.patterns import data, expanded
from geras.text.phrases import Phrases
from geras.text.tags import ANSWER, BOX, MARKS, TERM, WORD_LISTS
from geras.text.tokens import Ints

GIVES, REACH, STOPS, KIND = range(4)  # The columns of `Rules.scopes`.
_KINDS = ("forward", "clause", "backward", "last", "answer", "box", "leading", "minus")
FORWARD, CLAUSE, BACKWARD, LAST, ANSWERING, BOXED, LEADING, MINUS = range(len(_KINDS))


@dataclass(frozen=True)
class Rules:
    cues: Phrases
    tags: Ints  # Of each cue.
    opens: Ints  # For each cue, a bit for each row of `scopes`.
    scopes: Ints
    other_senses: Phrases
    ends_in_word: Ints  # For each of those phrases, 1 if the word at issue is its last, and 0 if its first.


@cache
def rules() -> Rules:
    written = data("rules.toml")
    named = WORD_LISTS | {"term": TERM}
    groups = [(patterns, WORD_LISTS[name], 0) for name, patterns in written["words"].items()]
    groups.append((written["inert"], 0, 0))
    scopes = []
    for number, scope in enumerate(written["scope"]):
        kind = _KINDS.index(scope["kind"])
        tag = sum(named[name] for name in scope.get("tags", [])) | {ANSWERING: ANSWER, BOXED: BOX}.get(kind, 0)
        groups.append((scope["cues"], tag, 1 << number))
        gives, stops = sum(MARKS[name] for name in scope["gives"]), sum(named[name] for name in scope["stops"])
        scopes.append((gives, scope["reach"], stops, kind))

    lists = [expanded(patterns) for patterns, _, _ in groups]
    cues = Phrases(pa.array([phrase for phrases in lists for phrase in phrases]))
    bits = np.repeat([group[1:] for group in groups], [len(phrases) for phrases in lists], axis=0)
    np.bitwise_or.at(bits, cues.first_alike, bits.copy())

    senses = [
        (pattern.replace("_", word), pattern.endswith("_"))
        for words, patterns in written["other_senses"].items()
        for pattern in expanded(patterns)
        for word in words.split("|")
    ]
    phrases, ends_in_word = zip(*senses, strict=True)
    tags, opens = bits.T.copy()
    return Rules(cues, tags, opens, np.array(scopes), Phrases(pa.array(phrases)), np.array(ends_in_word, np.int64))
