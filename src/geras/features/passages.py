"""The passage of a note behind a feature. Nothing negated, doubted, supposed or about someone else is ever quoted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geras.cohorts.cohort import Cohort
from geras.features.readings import Said
from geras.sources.notes import Notes
from geras.text.lexicon import built_in
from geras.text.reader import AFFIRMED, PhraseReader, Reader

_AROUND = 110  # Characters of a sentence on each side of what was found.
_NOTES_TRIED = 2
_PLACES = ["start", "end", "sentence_start", "sentence_end"]


@dataclass(frozen=True)
class Cue:
    """What shows a feature in the notes that have its `source`: one of the lexicon's concepts, or `least` phrases."""

    source: str
    concept: str = ""
    phrases: tuple[str, ...] = ()
    least: int = 1


def passages(cohort: Cohort, said: Said, wanted: pd.DataFrame, cues: Mapping[str, Cue], threads: int) -> pd.DataFrame:
    """The `date` and `evidence` for those of the `row` and `name` wanted whose latest notes have a passage to quote."""
    engine, names = cohort.records.engine, pd.Index(sorted(set(wanted.name) & cues.keys()), dtype=str)
    nothing = pd.DataFrame({"row": 0, "name": "", "date": pd.Timestamp(0), "evidence": ""}, [])
    if names.empty:
        return nothing
    wanted, sources = wanted[wanted.name.isin(names)], pd.Index(said.names).get_indexer([cues[n].source for n in names])
    cue = names.get_indexer(wanted.name)
    pairs = engine.attach(pa.table({"row": wanted.row.to_numpy(int), "cue": cue, "place": sources[cue]}))
    tried = engine.table(
        f'SELECT _at, "row", date, recency, cue FROM ({said.each(cohort)}) JOIN {pairs} USING ("row", place) '
        f'QUALIFY row_number() OVER (PARTITION BY "row", cue ORDER BY recency DESC) <= {_NOTES_TRIED}'
    )
    asked = engine.table(f"SELECT _at, list(DISTINCT cue) AS cues FROM {tried} GROUP BY _at")
    texts = engine.view(f"SELECT text, _at, cues FROM {cohort.records.relations['notes']} JOIN {asked} USING (_at)")
    if not (count := engine.count(asked)):
        return nothing
    quoter = _Quoter([cues[name] for name in names])
    quoted = Notes(cohort.records, texts, count).mapped(quoter.quoted, "Finding passages", "cues", threads)
    found = engine.pandas(f"SELECT * FROM {quoted} JOIN {tried} USING (_at, cue)")
    found = found.sort_values("recency").drop_duplicates(["row", "cue"], keep="last")
    return found.assign(row=found.row.astype(int), name=names.take(found.cue))[nothing.columns]


class _Quoter:
    def __init__(self, cues: list[Cue]) -> None:
        self._reader = Reader(built_in())
        self._phrases = PhraseReader({phrase for cue in cues for phrase in cue.phrases})
        self._concepts = pd.DataFrame([(n, c.concept) for n, c in enumerate(cues)], columns=["cue", "concept"])
        listed = [(number, phrase, cue.least) for number, cue in enumerate(cues) for phrase in cue.phrases]
        self._listed = pd.DataFrame(listed, columns=["cue", "concept", "least"]).astype({"concept": str, "cue": int})

    def quoted(self, batch: pa.RecordBatch) -> pa.Table:
        """`_at`, `cue` and `evidence`."""
        texts = batch["text"]
        asked = pd.DataFrame({"note": batch["cues"].value_parent_indices(), "cue": batch["cues"].flatten()})
        mentions, doubts = self._reader.mentions_and_doubts(texts)
        findings = _between(doubts, asked.merge(self._concepts).merge(mentions.filter(AFFIRMED).to_pandas()))
        findings = findings[findings.is_clear | findings.value.notna()]
        # A bare phrase may mean anything, so its sentence is quoted only if nothing there is in doubt.
        phrases = _between(doubts, asked.merge(self._listed).merge(self._phrases.mentions(texts).to_pandas()))
        phrases = phrases[phrases.is_whole]
        phrases = phrases.assign(hits=phrases.groupby(["note", "cue", "sentence_start"]).concept.transform("nunique"))
        found = pd.concat([findings.assign(hits=findings.value.notna() * 1), phrases[phrases.hits >= phrases.least]])
        # A score is quoted where its value was read, which is at its last mention.
        found = found.assign(is_whole=found.is_whole | found.value.notna()).sort_values(["hits", "is_whole", "start"])
        best, strings = found.drop_duplicates(["note", "cue"], keep="last"), texts.to_pylist()
        snippets = pa.array([_snippet(strings[row.note], row) for row in best.itertuples()], pa.string())
        at = batch["_at"].take(best.note.to_numpy(int))
        return pa.table({"_at": at, "cue": best.cue.to_numpy(np.int64), "evidence": snippets})


def _between(doubts: pa.Table, found: pd.DataFrame) -> pd.DataFrame:
    """With the `first` and `last` character of the stretch of its sentence that is free of doubts."""
    notes, offset = doubts["note"].to_numpy() << 32, found.note.to_numpy(np.int64) << 32
    start, end, begins, finishes = (offset + found[name].to_numpy(np.int64) for name in _PLACES)
    starts, ends = np.sort(notes + doubts["start"].to_numpy()), np.sort(notes + doubts["end"].to_numpy())
    ended, begun = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end)
    first = np.maximum(begins, np.append(0, ends)[ended])
    last = np.minimum(finishes, np.append(starts, np.iinfo(np.int64).max)[begun])
    is_whole = (first == begins) & (last == finishes) & (begun == ended)
    return found.assign(first=first - offset, last=last - offset, is_whole=is_whole, is_clear=begun == ended)


def _snippet(text: str, found: Any) -> str:
    start, end = max(found.first, found.start - _AROUND), min(found.last, found.end + _AROUND)
    words = " ".join(text[start:end].split()).lstrip(",;: ")
    return "..." * bool(start > found.sentence_start) + words + "..." * bool(end < found.sentence_end)
