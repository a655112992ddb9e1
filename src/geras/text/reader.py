"""The reader: from notes to mentions, to the sentences that hold terms, and to what the notes affirm."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geras.text import tags as tag
from geras.text.context import mark_context
from geras.text.layout import mark_sentences
from geras.text.lexicon import ABBREVIATION, ASPECT_OF, REASSURING, WITH_VALUE, Lexicon, built_in, of_terms, scales
from geras.text.phrases import Phrases
from geras.text.rules import rules
from geras.text.terms import UNQUALIFIED, choose_cues, choose_terms, drop_names, read_terms
from geras.text.tokens import Ints, Text, Tokens, places_in, strings, tokenise

COLUMNS = ["concept", "start", "end", "text", "status", "historical", "subject", "value"]
_STATUSES = {"hypothetical": tag.HYPOTHETICAL, "absent": tag.ABSENT, "possible": tag.POSSIBLE}  # The first prevails.
AFFIRMED = (pc.field("status") == "present") & (pc.field("subject") == "patient")  # Of a mention.
_NEAR = 120  # Characters on each side of a score in which its value may be.


@dataclass(frozen=True)
class _Parsed:
    """Places are numbers of tokens."""

    text: Text
    tokens: Tokens
    opens: Ints
    edges: Ints  # Of the sentences.
    firsts: Ints  # Of the terms.
    lasts: Ints
    entries: Ints

    def marks(self) -> Ints:
        marks = np.zeros_like(self.opens)
        mark_context(self.tokens.tags, self.opens, rules().scopes, self.edges, marks)
        return np.where(marks & tag.AFFIRMED, marks & ~tag.ABSENT, marks)

    def may_be_of_a_relative(self) -> NDArray[np.bool_]:
        """For each sentence, whether it opens like the second of "Daughter is here. She has had falls"."""
        tags = np.append(self.tokens.tags, 0)
        first, second = tags[self.edges[:-1]], tags[self.edges[:-1] + 1]
        subject = np.where(first & tag.POSSESSIVE, second, first)
        before = np.roll(np.where(subject & tag.RELATIVE, subject, 0), 1)
        return np.asarray(
            (first & (tag.PRONOUN | tag.NOTE) == tag.PRONOUN) & (first & before & (tag.MALE | tag.FEMALE) > 0)
        )

    def sentence_at(self, places: Ints) -> Ints:
        return np.searchsorted(self.edges, places, "right") - 1

    def bounds(self, sentences: Ints) -> tuple[Ints, Ints]:
        """In characters."""
        return self.tokens.starts[self.edges[sentences]], self.tokens.ends[self.edges[sentences + 1] - 1]


class Reader:
    """Threads may share one. Give it a megabyte or so of notes at a time."""

    def __init__(self, lexicon: Lexicon, loosely: bool = False) -> None:
        self.lexicon, self._rules = lexicon, rules()
        self._terms = Phrases(lexicon.entries["term"], loosely)
        concepts = lexicon.entries["concept"].combine_chunks().dictionary_encode()
        roles, alike = lexicon.entries["role"].to_numpy(), self._terms.first_alike
        self._names = concepts.dictionary
        self._scales = {pc.index(self._names, name).as_py(): scale for name, scale in scales().items()}

        self._tags = np.full(len(roles), tag.TERM | tag.CAPITALS)
        self._tags[alike[roles != ABBREVIATION]] = tag.TERM
        self._tags[alike[roles == ASPECT_OF]] |= tag.ASPECT
        self._tags[alike[roles == REASSURING]] |= tag.REASSURES
        # A term has a meaning for each of its concepts, in which the role listed first prevails.
        numbers = concepts.indices.to_numpy().astype(np.int64)
        _, kept = np.unique(alike * len(self._names) + numbers, return_index=True)
        self._concepts, self._roles = numbers[kept], roles[kept]
        self._meanings = np.searchsorted(alike[kept], np.arange(len(roles) + 1))

    def mentions(self, texts: pa.Array) -> pa.Table:
        """`note` is a place in `texts`. Offsets are in characters, from the start of that note."""
        return self._mentions(self._parse(texts))

    def mentions_and_affirmed_text(self, texts: pa.Array) -> tuple[pa.Table, pa.Array]:
        affirmed = self._affirmed_text(parsed := self._parse(texts))
        return self._mentions(parsed), affirmed

    def mentions_and_doubts(self, texts: pa.Array) -> tuple[pa.Table, pa.Table]:
        """Doubts are the `note`, `start` and `end` of each word and mention not clearly affirmed of the patient."""
        mentions = self._mentions(parsed := self._parse(texts))
        marked = parsed.marks() & (tag.ABSENT | tag.OTHER | tag.HYPOTHETICAL | tag.POSSIBLE) > 0
        marked |= np.repeat(parsed.may_be_of_a_relative(), np.diff(parsed.edges))
        starts, ends = parsed.tokens.starts[marked], parsed.tokens.ends[marked]
        offsets = parsed.text.edges[notes := parsed.text.note_at(starts)]
        words = pa.table({"note": notes, "start": starts - offsets, "end": ends - offsets})
        return mentions, pa.concat_tables([words, mentions.filter(~AFFIRMED).select(words.column_names)])

    def _mentions(self, parsed: _Parsed) -> pa.Table:
        text, tokens = parsed.text, parsed.tokens
        firsts, lasts, said = parsed.firsts.copy(), parsed.lasts.copy(), np.empty_like(parsed.firsts)
        read_terms(tokens.tags, parsed.marks(), firsts, lasts, said)

        low, high = self._meanings[parsed.entries], self._meanings[parsed.entries + 1]
        terms, meanings = np.repeat(np.arange(len(low)), high - low), places_in(low, high)
        concepts, roles, said = self._concepts[meanings], self._roles[meanings], said[terms]
        values = self._values(parsed, terms, concepts)
        valued = ~np.isnan(values)
        is_qualified = (said & UNQUALIFIED == 0) & ~np.isin(terms, terms[valued])
        kept = np.where(roles == ASPECT_OF, is_qualified, valued | (roles != WITH_VALUE))
        said[valued] &= ~(tag.ABSENT | tag.POSSIBLE)
        _share_with_labels(parsed, terms, concepts, said)

        widened = np.isin(roles, (ASPECT_OF, REASSURING))
        starts = tokens.starts[np.where(widened, firsts[terms], parsed.firsts[terms])[kept]]
        ends = tokens.ends[np.where(widened, lasts[terms], parsed.lasts[terms])[kept]]
        said, notes = said[kept], text.note_at(starts)
        statuses = np.select([said & mark > 0 for mark in _STATUSES.values()], range(len(_STATUSES)), len(_STATUSES))
        sentence_starts, sentence_ends = parsed.bounds(parsed.sentence_at(parsed.firsts[terms[kept]]))
        offsets = text.edges[notes]
        return pa.table(
            {
                "note": notes,
                "concept": self._names.take(concepts[kept]),
                "start": starts - offsets,
                "end": ends - offsets,
                "text": text.spans(starts, ends),
                "status": pa.array([*_STATUSES, "present"]).take(statuses),
                "historical": said & tag.HISTORICAL > 0,
                "subject": pc.if_else(said & tag.OTHER > 0, "other", "patient"),
                "value": pa.array(values[kept], mask=~valued[kept]),
                "sentence_start": sentence_starts - offsets,
                "sentence_end": sentence_ends - offsets,
            }
        )

    def sentences(self, texts: pa.Array, every: bool = False) -> pa.Table:
        """`note` and `text` of each sentence that holds a term, whatever is said of it, or of `every` sentence."""
        parsed = self._parse(texts)
        chosen = np.arange(len(parsed.edges) - 1) if every else np.unique(parsed.sentence_at(parsed.firsts))
        starts, ends = parsed.bounds(chosen)
        return pa.table({"note": parsed.text.note_at(starts), "text": parsed.text.spans(starts, ends)})

    def affirmed_text(self, texts: pa.Array) -> pa.Array:
        """The notes, with spaces in place of all that is negated or about someone else. A null comes back empty."""
        return self._affirmed_text(self._parse(texts))

    def _affirmed_text(self, parsed: _Parsed) -> pa.Array:
        blank = parsed.marks() & (tag.ABSENT | tag.OTHER) > 0
        starts, ends = parsed.tokens.starts, parsed.tokens.ends
        points = parsed.text.points.copy()
        points[places_in(starts[blank], ends[blank])] = ord(" ")
        return strings(points, parsed.text.edges)

    def _parse(self, texts: pa.Array) -> _Parsed:
        known, tokens = self._rules, tokenise(text := Text(texts))
        lengths, entries = self._terms.longest(tokens)
        spans, senses = known.other_senses.longest(tokens)
        at = np.flatnonzero(spans)
        at += (spans[at] - 1) * known.ends_in_word[senses[at]]
        lengths[at[lengths[at] == 1]] = 0

        opens = np.zeros(len(lengths), np.int64)
        choose_terms(lengths, entries, self._tags, tokens.tags)
        choose_cues(*known.cues.longest(tokens), known.tags, known.opens, tokens.tags, opens)
        drop_names(tokens.tags, lengths)
        mark_sentences(tokens.tags)
        firsts, edges = np.flatnonzero(lengths), np.append(np.flatnonzero(tokens.tags & tag.SENTENCE), len(lengths))
        return _Parsed(text, tokens, opens, edges, firsts, firsts + lengths[firsts] - 1, entries[firsts])

    def _values(self, parsed: _Parsed, terms: Ints, concepts: Ints) -> NDArray[np.float64]:
        values, string = np.full(len(terms), np.nan), parsed.text.string
        rows = np.flatnonzero(np.isin(concepts, list(self._scales)))
        starts, ends = parsed.tokens.starts[parsed.firsts], parsed.tokens.ends[parsed.lasts]
        scores = terms[rows]
        lows, highs = parsed.bounds(parsed.sentence_at(parsed.firsts[scores]))
        for row, term, low, high in zip(rows.tolist(), scores.tolist(), lows.tolist(), highs.tolist(), strict=True):
            before = string[max(low, starts[term] - _NEAR, ends[term - 1] if term else 0) : starts[term]]
            after = string[ends[term] : min(high, ends[term] + _NEAR, *starts[term + 1 : term + 2])]
            values[row] = self._scales[concepts[row]].value(before, after)
        return values


class PhraseReader:
    """Finds each phrase or n-gram as its own concept. A reader takes one of two that overlap, so this has several."""

    def __init__(self, phrases: Iterable[str]) -> None:
        layers: list[tuple[set[str], dict[str, str]]] = []
        for phrase in sorted(phrases):
            words = set(re.findall(r"[^\W_]+", phrase))
            if not (layer := next((layer for layer in layers if not layer[0] & words), None)):
                layers.append(layer := (set(), {}))
            layer[0].update(words)
            layer[1][phrase] = phrase
        self._readers = [Reader(of_terms(terms), loosely=True) for _, terms in layers]
        self._none = Reader(built_in()).mentions(pa.array([""]))

    def mentions(self, texts: pa.Array) -> pa.Table:
        return pa.concat_tables([reader.mentions(texts) for reader in self._readers] or [self._none])


def _share_with_labels(parsed: _Parsed, terms: Ints, concepts: Ints, said: Ints) -> None:
    """In "Falls: no recent falls" the label says nothing of its own."""
    after = parsed.lasts[terms[:-1]] + 1
    repeated = np.flatnonzero(
        (concepts[:-1] == concepts[1:]) & (terms[:-1] < terms[1:]) & (said[1:] & UNQUALIFIED == 0)
    )
    same_sentence = parsed.sentence_at(after[repeated] - 1) == parsed.sentence_at(parsed.firsts[terms[repeated + 1]])
    labels = repeated[same_sentence & (parsed.tokens.tags[after[repeated]] & tag.COLON > 0)]
    said[labels] = said[labels] & UNQUALIFIED | said[labels + 1]
