"""Time geras beside medspaCy with the same terms, as whole processes on two cores, with the machine idle.

    python benchmarks/mentions.py FOLDER NOTES_FOLDER --medspacy-python PATH [--copies 1 10 100] [--peer-copies 1]

The notes are MTSamples, repeated. Both programs read JSON Lines and write CSV. The terms are the plain ones of the
built-in lexicon. Beyond --peer-copies, medspaCy's time is extended in a straight line from its start-up, and says so.
"""

import argparse
import csv
import gzip
import json
import sys
from pathlib import Path

from timing import GERAS, run

# In a process of its own, so that this one stays small.
WRITE_TERMS = """
import sys
from geras.text.lexicon import PLAIN, built_in
terms = built_in().entries.to_pandas().query(f"role == {PLAIN}").drop_duplicates("term")
terms[terms.term.map(str.isascii)][["term", "concept"]].to_csv(sys.argv[1], index=False)
"""


def write_notes(path, texts, copies):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"note_id": n, "text": text}) + "\n" for n, text in enumerate(texts * copies))
    return path


def spans(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {(row["note_id"], row["start"], row["end"]) for row in csv.DictReader(file)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notes", type=Path)
    parser.add_argument("--medspacy-python", required=True)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--peer-copies", type=int, default=1)
    parser.add_argument("--first", type=int, help="use only this many reports, to try the script")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    notes, terms, ours, theirs = (
        options.folder / name for name in ("notes.jsonl", "terms.csv", "ours.csv", "theirs.csv")
    )
    with gzip.open(options.notes / "mtsamples" / "notes.jsonl.gz", "rt", encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in file][: options.first]
    words = sum(len(text.split()) for text in texts)
    run([sys.executable, "-c", WRITE_TERMS, terms])
    geras = [GERAS, "mentions", notes, "-o", ours, "--threads", 2]
    peer = [options.medspacy_python, Path(__file__).with_name("peer_medspacy.py"), notes, terms, theirs, 2]

    write_notes(notes, texts[:1], 1)
    run(geras)  # So that its kernels are compiled.
    start_up = run(peer).seconds
    write_notes(notes, texts, options.peer_copies)
    measured = run(peer)
    run([*geras, "--terms", terms])
    by_us, by_them = spans(ours), spans(theirs)
    print(f"medspaCy {measured.seconds:.1f} s, {start_up:.1f} s of it start-up; {measured.megabytes:.0f} MB a process")
    print(f"mentions: geras {len(by_us):,}, medspaCy {len(by_them):,}, both {len(by_us & by_them):,}")

    for copies in options.copies:
        write_notes(notes, texts, copies)
        same, whole = run([*geras, "--terms", terms]), run(geras)
        seconds = start_up + (measured.seconds - start_up) * copies / options.peer_copies
        print(
            f"{words * copies:,} words: geras {same.seconds:.2f} s, {same.megabytes:.0f} MB; medspaCy {seconds:.0f} s"
            f"{'' if copies == options.peer_copies else ' (extended)'}; ratio {seconds / same.seconds:.0f}. "
            f"With the whole lexicon {whole.seconds:.2f} s, {whole.megabytes:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
