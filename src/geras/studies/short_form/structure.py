"""Whether the answers fall into the bands of their own accord: projections and clusters, blind to the bands."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.cluster import KMeans
from sklearn.decomposition import FactorAnalysis
from threadpoolctl import threadpool_limits

from geras import progress
from geras.models.items import embedding
from geras.models.items.choice import Sample
from geras.models.items.patterns import Points, Whole, distinct
from geras.parallel import in_parallel
from geras.report import item_figures
from geras.report.findings import Figure, Section, Table, capital
from geras.stats.agreement import matthews
from geras.stats.estimates import Floats
from geras.store.steps import fingerprint
from geras.studies.short_form.curves import Contrast
from geras.studies.short_form.settings import ShortForm
from geras.studies.study import TableRun

_PROJECTIONS = {"pca": "Principal components", "tsne": "t-SNE", "umap": "UMAP"}
_FEWEST_PATTERNS = 5


def quantiles(x: Points) -> Floats:
    """The quantile transform: an answer's middle rank, with the lowest at 0 and the highest at 1."""
    middle = (rankdata(x, axis=0) - 1) / (len(x) - 1)
    return np.where(x == x.min(axis=0), 0, np.where(x == x.max(axis=0), 1, middle))


def _drawn(x: Points, most: int, seed: int) -> tuple[Whole, Whole, Whole]:
    """People drawn at random until they have `most` patterns; one who stands for each; and each one's pattern."""
    order = np.random.default_rng(seed).permutation(len(x))
    firsts = np.sort(np.unique(distinct(x)[1][order], return_index=True)[1])
    people = order[: firsts[most]] if len(firsts) > most else order
    _, first, places = np.unique(distinct(x[people])[1], return_index=True, return_inverse=True)
    return people, people[first], places


def _dots(places: Floats, pattern: Whole, groups: NDArray[Any]) -> pd.DataFrame:
    dots = pd.DataFrame({"pattern": pattern, "group": groups}).value_counts(sort=False).reset_index(name="people")
    return dots.assign(x=places[dots.pattern, 0], y=places[dots.pattern, 1])


def _projected(study: ShortForm, run: TableRun, sample: Sample, rows: NDArray[np.bool_]) -> dict[str, pd.DataFrame]:
    x = sample.x[rows]
    people, first, pattern = _drawn(x, study.embed, study.seed)

    def project() -> dict[str, Floats]:
        centred = (scaled := quantiles(x)) - scaled.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
        start = centred[first] @ (axes * np.where(axes.sum(axis=0) < 0, -1, 1))
        if len(first) < _FEWEST_PATTERNS:
            return {"pca": start}
        tsne, umap = embedding.tsne(scaled[first], start), embedding.umap(scaled[first], start, study.seed)
        return {"pca": start, "tsne": tsne, "umap": umap}

    found = run.steps.arrays("projections", fingerprint(x, study.embed, study.seed), project)
    return {name: _dots(places, pattern, sample.bands[rows][people]) for name, places in found.items()}


def _clusters(x: Points, count: int, seed: int) -> Whole:
    """Each row's cluster, numbered from the lowest mean total."""
    _, first, pattern, people = np.unique(distinct(x)[1], return_index=True, return_inverse=True, return_counts=True)
    with threadpool_limits(1):  # Threads would add up the centres in an order of their own.
        fit = KMeans(min(count, len(first)), n_init=10, random_state=seed).fit(
            quantiles(x)[first], sample_weight=people
        )
    found = np.unique(fit.labels_[pattern], return_inverse=True)[1]
    return np.asarray((np.bincount(found, x.sum(axis=1)) / np.bincount(found)).argsort().argsort()[found])


def structure(
    study: ShortForm, run: TableRun, sample: Sample, pairs: Sequence[Contrast], names: Sequence[str]
) -> tuple[Section, float]:
    """The section, and the MCC of two clusters against the highest band."""
    views = {"Everyone": sample.bands >= 0} | {capital(pair.title): pair.rows for pair in pairs if len(pairs) > 1}
    done: list[dict[str, pd.DataFrame]] = []
    with progress.step("Projecting the answers", lambda: len(done) / len(views)):
        done.extend(in_parallel(partial(_projected, study, run, sample), views.values(), run.threads))
    note = (
        f"A dot is a pattern of answers, sized by its people, with {study.embed:,} at most in a panel. The margins "
        "show densities."
    )
    parts: list[str | Table | Figure] = []
    for key, title in _PROJECTIONS.items():
        if panels := {view: found[key] for view, found in zip(views, done, strict=True) if key in found}:
            draw = partial(item_figures.projections, panels=[(view, dots, names) for view, dots in panels.items()])
            parts.append(Figure(key, title, draw, note, item_figures.inches(len(panels))))

    clusters = {count: _clusters(sample.x, count, study.seed) for count in (2, 3, 10)}
    overlaps = {
        f"{count} clusters": pd.crosstab(clusters[count] + 1, sample.bands).set_axis(names, axis=1) for count in (3, 10)
    }
    long = pd.concat({k: t.stack() for k, t in overlaps.items()}, names=["clustering", "cluster", "band"])
    shown = {"Cluster": "cluster:count", "Band": "band", "People": "people:count"}
    upper, cases = clusters[2] == 1, sample.is_case
    agreement = float(matthews((upper & cases).sum(), upper.sum(), cases.sum(), len(cases)))
    people, first, pattern = _drawn(sample.x, study.embed, study.seed)
    factors = _factors(quantiles(sample.x))[first]
    sides = [
        ("Two k-means clusters", _dots(factors, pattern, clusters[2][people]), ["cluster 1", "cluster 2"]),
        ("Bands", _dots(factors, pattern, sample.bands[people]), names),
    ]
    parts += [
        Figure(
            "cluster_overlap",
            "Overlap of k-means clusters with the bands",
            partial(item_figures.overlaps, tables=overlaps),
            "The per cent of each cluster in each band. Clusters are in order of their mean total.",
            (8.6, 2.6),
        ),
        Figure(
            "factors",
            "Two clusters, by factor analysis",
            partial(item_figures.projections, panels=sides),
            note,
            item_figures.inches(2),
        ),
        Table(
            "clusters",
            "People in each cluster and band",
            long.reset_index(name="people"),
            shown,
            group="clustering",
            folded=True,
        ),
    ]
    words = (
        f"Two clusters found without the bands agreed with \u201c{names[-1]}\u201d against everyone else at an MCC of "
        f"{agreement:.3f}."
    )
    if not study.has_label:
        words += (
            " The bands are sums of the same answers, so this shows that the items hang together, and not that they "
            "are valid."
        )
    return Section("Structure of the answers", [words, *parts]), agreement


def _factors(scaled: Floats) -> Floats:
    """Only for a picture, which an unfinished fit still gives."""
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(FactorAnalysis(2, max_iter=100, svd_method="lapack").fit_transform(scaled))
