"""Time claims-frailty at the paper's size, the demo from a cold start, and the nested lasso beside R's glmnet.

python benchmarks/studies.py FOLDER [--rscript PATH] [--tenfold]
"""

import argparse
import os
import shutil
import subprocess
import time
from pathlib import Path

from timing import GERAS, apart, run, show

HERE = Path(__file__).parent


def at_the_papers_size(folder, times):
    """4,454 people seen twice, and 300 categories beside the 18 published conditions, age and sex."""
    import duckdb

    import geras

    geras.simulate_health_system(folder, people=8400 * int(times), notes=False)
    duckdb.sql(f"""
        COPY (FROM '{folder}/fried.csv' WHERE person_id IN (
            SELECT person_id FROM '{folder}/fried.csv' GROUP BY 1 HAVING count(*) = 2
            ORDER BY 1 LIMIT {4454 * int(times)})
        ) TO '{folder}/twice.csv';
        COPY (SELECT system, code, row_number() OVER (ORDER BY count(*) DESC, code) % 300 AS category
            FROM '{folder}/data/events.parquet' WHERE system LIKE 'icd%cm' GROUP BY 1, 2) TO '{folder}/categories.csv'
    """)
    settings = 'labels = "twice.csv"\ncandidates = "categories.csv"\noutcome_dates = "outcomes.csv"\nmin_holders = 1\n'
    Path(folder, "study.toml").write_text(f'study = "claims-frailty"\ndata = "data"\n{settings}', encoding="utf-8")


def lasso_matrix(folder):
    """Age, sex and 318 conditions for 8,908 rows, as Matrix Market for both programs."""
    import numpy as np
    from scipy import io, sparse, special

    random = np.random.default_rng(0)
    shares = np.sort(0.002 + random.pareto(1.5, 318).clip(0, 30) / 80)[::-1]
    x = np.column_stack([random.normal(78, 6, 8908), random.random((8908, 319)) < [0.4, *shares]])
    y = random.random(8908) < special.expit(-9.8 + x[:, :22] @ [0.09, -0.2, *random.uniform(0, 0.6, 20)])
    io.mmwrite(f"{folder}/lasso.mtx", sparse.coo_array(np.column_stack([y, x])))


def nested_lasso(folder):
    """Ten outer folds around a ten-fold search, on one thread."""
    import numpy as np
    from scipy import io
    from threadpoolctl import threadpool_limits

    from geras.models.linear import AdaptiveLasso
    from geras.stats.discrimination import area
    from geras.stats.labelled import Labelled

    whole = io.mmread(f"{folder}/lasso.mtx").tocsr()
    x, y, chances = whole[:, 1:], whole[:, 0].toarray().ravel(), np.zeros(whole.shape[0])
    with threadpool_limits(1):
        for fold in range(10):
            test = np.arange(len(y)) % 10 == fold
            chances[test] = AdaptiveLasso(unpenalised=(0, 1)).fit(x[~test], y[~test]).predict_proba(x[test])[:, 1]
    print(f"AUC {area(Labelled.of(y), chances):.4f}")


def cold_demo(folder):
    """With no compiled kernels and no font cache."""
    cold = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/numba", "MPLCONFIGDIR": f"{folder}/fonts"}
    started, first = time.perf_counter(), None
    with subprocess.Popen(
        [GERAS, "demo", folder], env=cold, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        for line in child.stdout:
            first = first or ("AUC" in line and time.perf_counter() - started)
    assert child.returncode == 0
    print(f"| the demo: first finding, and end | {first:.1f}, {time.perf_counter() - started:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rscript", help="an Rscript that has glmnet")
    parser.add_argument("--tenfold", action="store_true")
    options = parser.parse_args()
    for times in (1, 10) if options.tenfold else (1,):
        apart(at_the_papers_size, folder := options.folder / f"claims{times}", times)
        shutil.rmtree(folder / "results", ignore_errors=True)
        for job in ("claims-frailty", "the same again"):
            show(
                f"{job}, {times} x the paper's size",
                run([GERAS, "run", folder / "study.toml", "-o", folder / "results"]),
            )
    shutil.rmtree(options.folder / "demo", ignore_errors=True)
    cold_demo(options.folder / "demo")
    apart(lasso_matrix, options.folder)
    show("nested lasso, geras", apart(nested_lasso, options.folder))
    if options.rscript:
        show("nested lasso, glmnet", run([options.rscript, HERE / "peer_glmnet.R", options.folder / "lasso.mtx"]))


if __name__ == "__main__":
    main()
