"""Time geras beside MALLET and tomotopy, as whole processes on two threads, with the machine idle.

    python benchmarks/topics.py FOLDER NOTES_FOLDER --mallet PATH --tomotopy-python PATH [--only real,tenfold,paper]

Raise MEMORY in MALLET's script to 12g. The peers are given geras's own tokens, and MALLET's import is not timed,
while geras starts from the text. A peer makes one run, and is charged three times that.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from timing import GERAS, run

HERE = Path(__file__).parent
ITERATIONS = {"real": 300, "tenfold": 20, "paper": 8}
TOMOTOPY_ITERATIONS = {"real": 10, "tenfold": 2}  # It is slow, and costs the same in every iteration.


def fit(notes, folder, topics, iterations):
    settings = ["--topics", topics, "--iterations", iterations, "--threads", 2]
    timed = run([GERAS, "topics", "fit", notes, "-o", folder, *settings])
    return timed, json.loads((folder / "model.json").read_text())


def beside_the_peers(options, size, topics):
    stem, iterations = options.folder / size, ITERATIONS[size]
    mallet = run(
        [
            *(options.mallet, "train-topics", "--input", f"{stem}.mallet", "--num-topics", topics, "--num-threads", 2),
            *("--num-iterations", iterations, "--random-seed", 1, "--show-topics-interval", 0),
            *("--inferencer-filename", f"{stem}.inferencer", "--word-topic-counts-file", f"{stem}.counts"),
        ]
    )
    ours, model = fit(f"{stem}.parquet", options.folder / "model", topics, iterations)
    fits = re.findall(r"LL/token: (\S+)", mallet.output)[-1], f"{min(model['log_likelihood_per_token']):.3f}"
    print(f"fit {size}, {model['fitted_on']}, {topics} topics, {iterations} iterations:")
    print(f"  MALLET 3 x {mallet.seconds:.1f} s, {mallet.megabytes:.0f} MB, log-likelihood {fits[0]}")
    print(f"  geras {ours.seconds:.1f} s, {ours.megabytes:.0f} MB, lowest log-likelihood {fits[1]}")
    print(f"  ratio {3 * mallet.seconds / ours.seconds:.1f}", flush=True)

    if size == "real":  # geras gains more in an iteration, so it needs fewer to be as good.
        fewer = iterations * 5 // 6 if topics > 100 else iterations * 2 // 3
        timed, shorter = fit(f"{stem}.parquet", options.folder / "shorter", topics, fewer)
        fit_then, ratio = min(shorter["log_likelihood_per_token"]), 3 * mallet.seconds / timed.seconds
        print(f"  geras, {fewer} iterations {timed.seconds:.1f} s, log-likelihood {fit_then:.3f}; ratio {ratio:.1f}")

    few = TOMOTOPY_ITERATIONS[size]
    peer = [options.tomotopy_python, HERE / "peer_tomotopy.py", f"{stem}.txt", topics]
    start, timed = run([*peer, 0]).seconds, run([*peer, few]).seconds
    whole = start + (timed - start) * iterations / few
    print(f"  tomotopy 3 x {whole:.0f} s, from {few} iterations; ratio {3 * whole / ours.seconds:.1f}", flush=True)


def inference(options, stem, topics):
    """Both programs apply the run that MALLET has just fitted."""
    helper, model = [sys.executable, HERE / "inference_agreement.py"], options.folder / "mallets"
    run([*helper, "convert", f"{stem}.counts", topics, model])
    mallet = run(
        [
            *(options.mallet, "infer-topics", "--inferencer", f"{stem}.inferencer", "--input", f"{stem}.mallet"),
            *("--output-doc-topics", f"{stem}.inferred", "--doc-topics-threshold", 0.02, "--random-seed", 1),
        ]
    )
    apply = [f"{stem}.parquet", "-o", options.folder / "present.csv", "--threads", 2]
    one, three = (run([GERAS, "topics", "apply", folder, *apply]) for folder in (model, options.folder / "model"))
    theirs, ours = run([*helper, "judge", model, f"{stem}.txt", f"{stem}.inferred"]).output.split()
    print(f"  inference: MALLET {mallet.seconds:.1f} s, {mallet.megabytes:.0f} MB, F1 {theirs}")
    print(f"  geras, that run {one.seconds:.1f} s, F1 {ours}; ratio {mallet.seconds / one.seconds:.1f}")
    ratio = 3 * mallet.seconds / three.seconds
    print(f"  geras, three runs {three.seconds:.1f} s, {three.megabytes:.0f} MB; ratio {ratio:.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notes")
    parser.add_argument("--mallet", required=True)
    parser.add_argument("--tomotopy-python", required=True)
    parser.add_argument("--only", default=",".join(ITERATIONS))
    parser.add_argument("--topics", type=int, nargs="+", default=[100, 1000])
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for size in options.only.split(","):
        stem = options.folder / size
        if not stem.with_suffix(".parquet").exists():
            for_peers = [] if size == "paper" else [f"{stem}.txt"]
            run([sys.executable, HERE / "notes.py", options.notes, f"{stem}.parquet", size, *for_peers])
            if for_peers:
                as_given = ["--keep-sequence", "--preserve-case", "--token-regex", r"\S+"]
                run([options.mallet, "import-file", "--input", *for_peers, "--output", f"{stem}.mallet", *as_given])
        if size == "paper":
            timed, model = fit(f"{stem}.parquet", options.folder / "model", 1000, ITERATIONS[size])
            print(f"fit paper, {model['fitted_on']}: {timed.seconds:.0f} s, {timed.megabytes:.0f} MB\n{timed.output}")
            continue
        for topics in options.topics:
            beside_the_peers(options, size, topics)
            if size == "tenfold" and topics == 1000:
                inference(options, stem, topics)


if __name__ == "__main__":
    main()
