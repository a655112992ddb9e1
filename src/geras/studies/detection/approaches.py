"""Which predictors each approach gives its learners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from geras.models.contest import Rows
from geras.models.learners import Matrix
from geras.models.selection import anova_f, best_by_f
from geras.store.steps import fingerprint
from geras.studies.detection import predictors as kinds
from geras.studies.detection.predictors import Predictors
from geras.studies.detection.settings import AUGMENTED, EXPERT, FULLER, NGRAMS, SELECTED, STRUCTURED

_KINDS = {
    STRUCTURED: (kinds.DIAGNOSIS, kinds.DRUG, kinds.LEVEL),
    EXPERT: (kinds.DIAGNOSIS, kinds.DRUG, kinds.LEVEL, kinds.TERM),
    FULLER: (kinds.DIAGNOSIS, kinds.DRUG, kinds.VALUE, kinds.UNMEASURED, kinds.FINDING, kinds.TERM, kinds.PERSON),
}


@dataclass(frozen=True)
class Approaches:
    predictors: Predictors
    is_case: Rows
    min_holders: int

    @cached_property
    def _fixed(self) -> dict[str, tuple[Matrix, list[str]]]:
        named = {approach: self.predictors.names(some, self.min_holders) for approach, some in _KINDS.items()}
        return {approach: (self.predictors.matrix(names), names) for approach, names in named.items()}

    @property
    def key(self) -> str:
        ngrams = self.predictors.ngrams
        return fingerprint(*(x for x, _ in self._fixed.values()), ngrams.matrix if ngrams else None)

    def possible(self, approach: str) -> bool:
        """Whether the data give it anything of its own."""
        has_ngrams = bool(self.predictors.ngrams and len(self.predictors.ngrams.keys))
        structured, expert = (len(self._fixed[name][1]) for name in (STRUCTURED, EXPERT))
        return {
            STRUCTURED: structured > 0,
            NGRAMS: has_ngrams,
            SELECTED: has_ngrams or structured > 0,
            EXPERT: expert > structured,
            AUGMENTED: structured > 0 and bool(self.predictors.has_term.any()),
            FULLER: True,
        }[approach]

    def ngram_scores(self, rows: Rows) -> Any:
        ngrams = self.predictors.ngrams
        return anova_f(ngrams.matrix, self.is_case, rows) if ngrams else np.zeros(0)

    def features(self, approach: str, train: Rows) -> tuple[Matrix, list[str]]:
        """For every row, with any selection made on the training rows alone."""
        if approach in self._fixed:
            return self._fixed[approach]
        x, names = self._fixed[STRUCTURED]
        if approach == NGRAMS:
            columns, words = np.arange(len(names)), best_by_f(self.ngram_scores(train))
        else:
            best = best_by_f(np.append(anova_f(x, self.is_case, train), self.ngram_scores(train)))
            columns, words = best[best < len(names)], best[best >= len(names)] - len(names)
        x, names = x[:, columns], [names[column] for column in columns]
        if ngrams := self.predictors.ngrams:
            x = np.hstack([x, ngrams.matrix[:, words].toarray()])
            names += [f"{kinds.WORDS}: {name}" for name in ngrams.names(words)]
        return (x, names) if names else (np.zeros((len(x), 1), np.float32), [f"{kinds.PERSON}: nothing"])
