"""medspaCy's default pipeline, writing the columns that geras does: NOTES.jsonl TERMS.csv OUT.csv PROCESSES"""

import csv
import json
import sys
from multiprocessing import Pool
from pathlib import Path

import medspacy
from loguru import logger
from medspacy.ner import TargetRule

CONTEXT = ["is_negated", "is_uncertain", "is_historical", "is_hypothetical", "is_family"]

logger.remove()  # Its sentence splitter would otherwise spend much of the time logging.
nlp = medspacy.load()
with Path(sys.argv[2]).open(encoding="utf-8", newline="") as file:
    nlp.get_pipe("medspacy_target_matcher").add(
        [TargetRule(row["term"], row["concept"]) for row in csv.DictReader(file)]
    )


def rows(line):
    note = json.loads(line)
    return [
        [note["note_id"], found.label_, found.start_char, found.end_char, found.text, *map(found._.get, CONTEXT)]
        for found in nlp(note["text"]).ents
    ]


if __name__ == "__main__":
    with (
        Path(sys.argv[1]).open(encoding="utf-8") as notes,
        Path(sys.argv[3]).open("w", encoding="utf-8", newline="") as output,
        Pool(int(sys.argv[4])) as pool,
    ):
        writer = csv.writer(output)
        writer.writerow(["note_id", "concept", "start", "end", "text", *CONTEXT])
        for found in pool.imap(rows, notes, 8):
            writer.writerows(found)
