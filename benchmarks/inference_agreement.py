"""Make MALLET's counts into a geras model, or judge both programs' calls of presence against long chains.

convert WORD_TOPIC_COUNTS TOPICS MODEL_FOLDER
judge MODEL_FOLDER TOKENS.txt MALLET_DOC_TOPICS
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from long_chains import proportions

from geras.topics.lda import Run
from geras.topics.model import TopicModel, load_model
from geras.topics.options import Options

JUDGED_NOTES = 500


def convert(counts_file, topics, folder):
    rows = [line.split() for line in Path(counts_file).read_text(encoding="utf-8").splitlines()]
    entries = np.array([entry.split(":") for row in rows for entry in row[2:]], np.int64)
    run = Run(np.cumsum([0, *(len(row) - 2 for row in rows)]), entries[:, 0].astype(np.uint16), entries[:, 1].copy(), 0)
    every = np.arange(int(topics))
    options = Options(int(topics), runs=1)
    TopicModel(options, [row[1] for row in rows], [run], every[:, None], every * 0.0, {}).save(Path(folder))


def judge(folder, tokens_file, doc_topics):
    model = load_model(Path(folder))
    (run,), size, numbers = model.runs, model.topics_per_run, {word: n for n, word in enumerate(model.vocabulary)}
    notes = [line.split()[2:] for line in Path(tokens_file).read_text(encoding="utf-8").splitlines()[:JUDGED_NOTES]]
    counts = np.full((len(numbers), size), 0.01, np.float32)
    counts[np.repeat(np.arange(len(numbers)), np.diff(run.starts)), run.topics] += run.counts
    words = np.array([numbers[word] for note in notes for word in note])
    reference = (
        proportions(words, np.cumsum([0, *map(len, notes)]), counts / counts.sum(axis=0, dtype=float), 5 / size) >= 0.02
    )

    theirs = np.zeros_like(reference)
    with Path(doc_topics).open(encoding="utf-8") as lines:
        for note, line in zip(range(len(notes)), (line for line in lines if line[0] != "#"), strict=False):
            theirs[note, list(map(int, line.split()[2::2]))] = True
    ours = model.present(pa.array(map(" ".join, notes))).toarray() > 0
    print(*(f"{2 * (calls & reference).sum() / (calls.sum() + reference.sum()):.3f}" for calls in (theirs, ours)))


if __name__ == "__main__":
    {"convert": convert, "judge": judge}[sys.argv[1]](*sys.argv[2:])
