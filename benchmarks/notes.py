"""Corpora for timing topics: NOTES_FOLDER OUT.parquet real|tenfold|paper [OUT.txt]

`real` is MTSamples, CodiEsp, OHSUMED and ACI-BENCH. The larger ones are made from it: a document is a real one
with each word replaced, one time in ten, by a variant of its own, so that the vocabulary grows as real ones do.
`tenfold` has ten of each document. `paper` has 871,000, each joining two real ones, to give about 250 tokens.
OUT.txt gets the tokens that geras keeps, a document a line, for the peers.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from geras.topics.corpus import build_corpus, stop_list
from geras.topics.options import Options
from geras.topics.tokens import tokenise

SETS = ("mtsamples/notes", "codiesp_en/cases", "ohsumed/abstracts", "aci_bench/notes")
PAPER_NOTES = 871_000


def joined(words, starts):
    return pc.binary_join(pa.LargeListArray.from_arrays(starts, words), pa.scalar(" ", pa.large_string()))


def varied(texts, rng):
    tokens = tokenise(texts)
    stop = pc.is_in(tokens.words, pa.array(sorted(stop_list(None)), pa.large_string())).to_numpy(zero_copy_only=False)
    variant = np.where((rng.random(len(stop)) < 0.1) & ~stop, rng.integers(1, 9, len(stop)), 0)
    endings = pa.array(["", *(f"x{letter}" for letter in "abcdefgh")], pa.large_string()).take(variant)
    return joined(pc.binary_join_element_wise(tokens.words, endings, pa.scalar("", pa.large_string())), tokens.starts)


def batches(real, size):
    rng = np.random.default_rng(0)
    if size == "real":
        yield real
    elif size == "tenfold":
        yield from (varied(real, rng) for _ in range(10))
    else:
        for done in range(0, PAPER_NOTES, len(real)):
            pairs = (real.take(rng.permutation(len(real))[: PAPER_NOTES - done]) for _ in range(2))
            yield varied(pc.binary_join_element_wise(*pairs, pa.scalar(" ", pa.large_string())), rng)


def main(folder, target, size, for_peers=None):
    texts = pd.concat(pd.read_json(Path(folder, f"{name}.jsonl.gz"), lines=True).text for name in SETS)
    done = 0
    with pq.ParquetWriter(target, pa.schema({"note_id": pa.int64(), "text": pa.large_string()})) as writer:
        for batch in batches(pa.array(texts.tolist(), pa.large_string()), size):
            writer.write_table(pa.table({"note_id": np.arange(len(batch)) + done, "text": batch}))
            done += len(batch)
    if for_peers:
        corpus = build_corpus(pq.read_table(target)["text"].chunks, stop_list(None), Options.min_count, 2)
        lines = joined(pa.array(corpus.vocabulary, pa.large_string()).take(corpus.words), corpus.starts)
        with Path(for_peers).open("w", encoding="utf-8") as file:
            file.writelines(f"{n} x {line}\n" for n, line in enumerate(lines.take(corpus.order).to_pylist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
