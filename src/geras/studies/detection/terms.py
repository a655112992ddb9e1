"""The experts' terms, and the ranking of n-grams from which they choose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geras.errors import GerasError
from geras.models.contest import Rows
from geras.models.selection import best_by_f, ranked
from geras.records.tables import Records
from geras.report import figures
from geras.report.findings import Figure, Section, Table
from geras.review.agreement import agreement
from geras.sources import keyed
from geras.sources.notes import Notes
from geras.store import outputs
from geras.store.reviews import Item, Reviews, settled
from geras.store.steps import fingerprint
from geras.studies.detection.approaches import Approaches
from geras.studies.detection.predictors import TERM
from geras.studies.shared.cohort_section import PEOPLE_TO_SHOW_A_WORD
from geras.studies.shared.evaluation import agreement_table
from geras.topics.tokens import A_WORD

PAPERS_TERMS = ("steady", "unsteady", "cane", "muscle tenderness", "walker")
KIND, MAX_TERMS = "terms", 1000
_QUESTION = "Would these words in a note suggest that the person has the condition?"
_RANKED, _PASSAGES, _AROUND = 300, 3, 90
_SHARES = {"In cases": "cases:percent", "In controls": "controls:percent"}


def experts_terms(given: Sequence[Any], records: Records, folder: Path) -> list[str]:
    """Those that most of the tables keep; or without tables, those kept in the review, if any.

    A table without `keep` keeps all of its own.
    """
    if not given:
        with Reviews(folder) as reviews:
            verdicts = settled(reviews.answers(KIND))
        return sorted(verdicts.index[verdicts.isin(["yes"])])
    votes = []
    for source in given:
        table = keyed.read_table(
            source, "terms", records.engine, {"term": keyed.word, "keep": keyed.yes_or_no}, ["term"], keyed.text
        )
        records.paths += table.paths
        if "keep" not in table.columns and (others := set(table.columns) - {"term", "concept"}):
            raise GerasError(
                f'{table.name} has no column "keep", of yes or no. If "{min(others)}" holds the choices, rename it.'
            )
        kept = "keep" if "keep" in table.columns else "TRUE"
        votes += [
            term
            for (term,) in records.engine.rows(
                f"SELECT DISTINCT term FROM {table.relation} WHERE {kept} AND term IS NOT NULL"
            )
        ]
    tally = pd.Series(votes, dtype=object).value_counts()
    if not 0 < len(terms := sorted(tally.index[tally > len(given) / 2])) <= MAX_TERMS:
        raise GerasError(
            f"Most of the experts keep {len(terms):,} terms, and a study needs from 1 to {MAX_TERMS:,}. Write yes "
            'under "keep".'
        )
    return terms


@dataclass(frozen=True)
class Ranking:
    parts: list[str | Table | Figure]
    unmet: list[str]  # Those of the chosen terms that count for no one.

    @classmethod
    def offered(
        cls,
        approaches: Approaches,
        rows: pd.DataFrame,
        development: Rows,
        notes: Notes,
        chosen: Sequence[str],
        folder: Path,
    ) -> "Ranking":
        """Ranks on the development rows alone, and puts the best up for review."""
        predictors, is_case, ngrams = approaches.predictors, approaches.is_case, approaches.predictors.ngrams

        def shares(terms: Sequence[str], held: Any, among: Rows) -> pd.DataFrame:
            cases, controls = (held[among & group].mean(axis=0) for group in (is_case, ~is_case))
            return pd.DataFrame({"term": terms, "cases": cases, "controls": controls})

        used = shares(
            predictors.coding.terms,
            predictors.matrix([f"{TERM}: {t}" for t in predictors.coding.terms]),
            is_case | ~is_case,
        )
        unmet = [term for term in used.term[used.cases + used.controls == 0] if term in chosen]
        whose = "Your experts' terms" if chosen else "The terms that the paper's experts kept"
        parts: list[str | Table | Figure] = [Table("terms", whose, used, {"Term": "term", **_SHARES})]
        if not (
            ngrams
            and 0 < is_case[development].sum() < development.sum()
            and (scores := approaches.ngram_scores(development)).any()
        ):
            return cls(parts, unmet)
        best = ranked(scores * (np.diff(ngrams.matrix.indptr) >= PEOPLE_TO_SHOW_A_WORD), 2 * _RANKED)
        people = (
            pd.DataFrame(ngrams.matrix[:, best].toarray()).groupby(rows.person_id.to_numpy()).max().sum().to_numpy()
        )
        best = best[(people >= PEOPLE_TO_SHOW_A_WORD) & (scores[best] > 0)][:_RANKED]
        top, kept = ngrams.names(best), best_by_f(scores)
        frame = shares(top, ngrams.matrix[:, best].toarray(), development).assign(
            f=scores[best], above_elbow=np.isin(best, kept)
        )
        sheet = outputs.write_once(
            folder / f"terms_to_mark_{fingerprint(top)[:6]}.csv", frame[["term"]].assign(keep="")
        )
        with Reviews(folder) as reviews:
            # What has been answered stays on offer, so that a new ranking takes no term away.
            passages = _in_context(list(dict.fromkeys([*top, *reviews.answers(KIND).key])), notes)
            reviews.offer(KIND, _QUESTION, (Item(term, term, [term], some) for term, some in passages.items()))
            agreed = agreement(reviews.answers(KIND))
        draw = partial(figures.elbow, scores=np.sort(scores[scores > 0])[::-1], kept=len(kept))
        note = (
            f"Only those of {PEOPLE_TO_SHOW_A_WORD} or more people are shown. One may still be a name, such as a "
            "doctor's."
        )
        return cls(
            [
                *parts,
                *([agreement_table(agreed, "Terms")] if agreed else []),
                f"Of {len(scores):,} n-grams, {len(kept):,} lay above the elbow in the {development.sum():,} rows set "
                "apart for "
                f"development. Experts can choose from the first {len(top):,} with geras review, or in {sheet.name}.",
                Figure("elbow", "ANOVA F of the n-grams, in order", draw, inches=(6.4, 3.3)),
                Table(
                    "ngrams",
                    "The n-grams with the highest F",
                    frame,
                    {"N-gram": "term", "F": "f:1", **_SHARES},
                    note,
                    folded=True,
                ),
            ],
            unmet,
        )

    @property
    def section(self) -> Section:
        return Section("Words in the notes", self.parts)


def _in_context(terms: Sequence[str], notes: Notes) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {term: [] for term in terms}
    wanted = {t: re.compile(r"(?i)\b" + r"[\W\d]+".join(map(re.escape, t.split())) + r"\b") for t in terms}
    for batch in notes.batches("Finding each n-gram in context"):
        for text in batch["text"].to_pylist() if wanted else ():
            words = set(A_WORD.findall(text.lower()))
            for term in [term for term in wanted if words.issuperset(term.split())]:
                if hit := wanted[term].search(text):
                    passage = " ".join(text[max(0, hit.start() - _AROUND) : hit.end() + _AROUND].split())
                    found[term].append(f"\u2026{passage}\u2026")
                    if len(found[term]) == _PASSAGES:
                        del wanted[term]
    return found
