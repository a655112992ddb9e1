"""Time short-form at the paper's size, 7,400 simulated people by 25 items, beside the paper's recipe.

python benchmarks/short_form.py FOLDER [--peer-python PATH] [--pairs 1]

The peer's Python needs shap and umap-learn. Every run of geras compiles its kernels anew.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from timing import apart, run

PEER = Path(__file__).with_name("peer_short_form.py")


def prepare(folder):
    import numpy as np
    import pandas as pd

    import geras
    from geras.instruments.questionnaire import find_questionnaire

    geras.simulate_health_system(Path(folder, "simulated"), people=11_500, notes=False)
    answers = pd.read_csv(Path(folder, "simulated/kihon.csv")).dropna()[:7400]
    answers.to_csv(Path(folder, "answers.csv"), index=False)
    items = find_questionnaire("kihon").items
    points = np.column_stack([(answers[item.name] == "yes") != item.reversed for item in items]).astype(np.uint8)
    np.save(Path(folder, "points.npy"), points)
    patterns = np.random.default_rng(0).permutation(np.unique(points, axis=0))
    np.save(Path(folder, "patterns.npy"), patterns[:1500].astype(float))
    Path(folder, "study.toml").write_text('study = "short-form"\ndata = "answers.csv"\ninstrument = "kihon"\n')
    print(f"{len(points):,} people, with {len(patterns):,} patterns")


def curves(folder, pairs):
    import numpy as np
    from threadpoolctl import threadpool_limits

    from geras.models.folds import dealt
    from geras.models.items.choice import Sample
    from geras.store.steps import Steps
    from geras.studies.short_form.curves import pairs_of, rankings_and_curves
    from geras.topics.options import thread_count

    x = np.load(Path(folder, "points.npy"))
    bands = np.digitize(x.sum(axis=1), [4, 7])
    sample = Sample(x, bands, dealt(bands, np.arange(len(x)), 10, 0), 2)
    contrasts = pairs_of(sample, ["robust", "prefrail", "frail"])[: int(pairs)]
    with tempfile.TemporaryDirectory() as steps, threadpool_limits(1, "blas"):
        settings = {"up_to": 25, "rank_once": True, "seed": 0, "threads": thread_count(None)}
        ranks, mccs = rankings_and_curves(sample, contrasts, range(25), steps=Steps(Path(steps)), **settings)
    found = {"shap": ranks.mean_absolute_shap.to_numpy().reshape(-1, 25).tolist(), "mcc": mccs.mcc.tolist()}
    Path(folder, "ours.json").write_text(json.dumps(found))


def projections(folder):
    import numpy as np

    from geras.models.items.embedding import tsne, umap

    x = np.load(Path(folder, "patterns.npy"))
    start = (centred := x - x.mean(axis=0)) @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    np.savez(Path(folder, "ours.npz"), tsne=tsne(x, start), umap=umap(x, start, 0))


def agreement(folder):
    import numpy as np
    from sklearn.manifold import trustworthiness

    from geras.models.items.learners import LEARNERS
    from geras.models.items.ranking import VOTERS, agreed

    found = {side: json.loads(Path(folder, f"{side}.json").read_text()) for side in ("ours", "peer")}
    voters, x = [list(LEARNERS).index(name) for name in VOTERS], np.load(Path(folder, "patterns.npy"))
    for side, results in found.items():
        shap = np.array(results["shap"])
        print(side, "agreed on items", agreed(shap[voters], 4) + 1)
        print("  each learner's first four:", *np.sort(np.argsort(-shap)[:, :4] + 1))
        for name, places in np.load(Path(folder, f"{side}.npz")).items():
            print(f"  trustworthiness of {name}: {trustworthiness(x, places, n_neighbors=15):.3f}")
    gaps = np.abs(np.subtract(found["ours"]["mcc"], found["peer"]["mcc"]))
    print(f"The curves differ by {gaps.mean():.3f} on average, and {gaps.max():.3f} at most.")


def cold(title, start, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        timed = start(*arguments)
    del os.environ["NUMBA_CACHE_DIR"]
    print(f"{title}: {timed.seconds:.1f} s, {timed.megabytes:,.0f} MB", flush=True)
    return timed.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--pairs", type=int, default=3, choices=(1, 2, 3), help="of bands, for the curves")
    options = parser.parse_args()
    folder = options.folder
    print(apart(prepare, folder).output, end="")
    shutil.rmtree(folder / "results", ignore_errors=True)
    cold(
        "The default study",
        run,
        [sys.executable, "-m", "geras", "run", folder / "study.toml", "-o", folder / "results"],
    )
    if options.peer_python:
        for job, *arguments in ([curves, folder, options.pairs], [projections, folder]):
            ours = cold(f"geras, {job.__name__}", apart, job, *arguments)
            theirs = run([options.peer_python, PEER, job.__name__, *arguments]).seconds
            print(f"peer, {job.__name__}: {theirs:.1f} s, {theirs / ours:.1f} times as long", flush=True)
        print(apart(agreement, folder).output)


if __name__ == "__main__":
    main()
