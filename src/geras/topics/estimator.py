"""Stable topics as a scikit-learn transformer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from geras import progress
from geras.parallel import in_parallel
from geras.sources.notes import texts_of
from geras.topics.corpus import stop_list
from geras.topics.model import TABLE, TopicModel, fit_model, load_model
from geras.topics.options import Options, thread_count
from geras.topics.summary import topics_csv, topics_table


class StableTopics(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The topics that recur in three runs of LDA, and their presence in notes.

    The parameters are the options of `geras topics fit`. `stop_words` may also be a list of words. `X` is a
    sequence of texts, or a pandas, Polars or Arrow table with a column `text`.

    >>> notes = ["walker cane gait unsteady fall"] * 30 + ["memory loss dementia confused wandering"] * 30
    >>> model = StableTopics(topics=2, iterations=100).fit(notes)
    >>> model.transform(["Unsteady gait; uses a walker.", ""]).getnnz(axis=1).tolist()
    [1, 0]
    """

    def __init__(
        self,
        topics: int | None = None,
        *,
        runs: int = Options.runs,
        iterations: int = Options.iterations,
        seed: int = Options.seed,
        threads: int | None = None,
        stop_words: Any = None,
        min_count: int = Options.min_count,
        alpha_sum: float = Options.alpha_sum,
        beta: float = Options.beta,
        stable_below: float = Options.stable_below,
        present_from: float = Options.present_from,
        verbose: bool = False,
    ) -> None:
        self.topics = topics
        self.runs = runs
        self.iterations = iterations
        self.seed = seed
        self.threads = threads
        self.stop_words = stop_words
        self.min_count = min_count
        self.alpha_sum = alpha_sum
        self.beta = beta
        self.stable_below = stable_below
        self.present_from = present_from
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: topics are blind to outcomes."""
        options = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        with self._reading(X) as texts:
            self.model_: TopicModel = fit_model(texts, options, stop_list(self.stop_words), thread_count(self.threads))
        return self

    def transform(self, X: Any) -> Any:
        """A sparse matrix of notes by stable topics: a topic's proportion where it is present, and otherwise 0."""
        check_is_fitted(self)
        with self._reading(X) as texts:
            parts = list(in_parallel(self.model_.present, texts, thread_count(self.threads)))
        return sparse.csr_matrix(sparse.vstack(parts) if parts else (0, len(self.model_.sizes)))

    @contextmanager
    def _reading(self, notes: Any) -> Iterator[Iterator[pa.Array]]:
        with progress.shown() if self.verbose else nullcontext():
            yield texts_of(notes)

    @property
    def topics_(self) -> pd.DataFrame:
        """`topic`, `size`, `words` and `share`, a row for each column of `transform`."""
        return pd.DataFrame(topics_table(self.model_))

    @property
    def log_likelihood_per_token_(self) -> list[float]:
        return [run.log_likelihood_per_token for run in self.model_.runs]

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        return np.array([f"topic_{topic}" for topic in range(len(self.model_.sizes))], object)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that `load` and `geras topics apply` read."""
        check_is_fitted(self)
        self.model_.save(Path(folder), {TABLE: topics_csv(self.model_)})

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        model = load_model(Path(folder))
        estimator = cls(**asdict(model.options))
        estimator.model_ = model
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
