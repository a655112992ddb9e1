"""Which topics show frailty: as reviewers marked them, or until then as a word list suggests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from geras.errors import GerasError, counted
from geras.records.tables import Records
from geras.review.agreement import agreement
from geras.sources import keyed
from geras.store import outputs
from geras.store.reviews import ADJUDICATED, Item, Reviews
from geras.topics.corpus import stop_list
from geras.topics.model import TopicModel
from geras.topics.summary import Survey

KIND, _QUESTION = "topics", "Does this topic show frailty?"
MAX_REVIEWERS = 20
_WORDS = Path(__file__).with_name("frailty_words.txt")
_LISTED_OF_TEN, _LISTED_OF_TWENTY = 3, 5
_COLUMNS = {
    "topic": keyed.number(0, 10**6),
    "frailty": keyed.yes_or_no,
    "reviewer": keyed.word,
    "name": keyed.text,
    "words": keyed.word,
}
_START_AGAIN = (
    "To go on with the topics that were marked, set model, under [topics], to the topics_ folder that has the code of "
    'their sheet. To mark these, remove "marks" from the study file and use the new sheet.'
)


@dataclass(frozen=True)
class Marks:
    topics: list[int]
    names: dict[int, str] = field(default_factory=dict)
    votes: pd.DataFrame = field(default_factory=pd.DataFrame)  # Topics by reviewers, and empty when unreviewed.
    cautions: Sequence[str] = ()

    @property
    def reviewers(self) -> list[str]:
        return list(self.votes.columns)

    @property
    def provenance(self) -> list[str]:
        """A caution that goes wherever the topics do."""
        return (
            [] if self.reviewers else ["The frailty topics are unreviewed: a model-written word list suggested them."]
        )

    def agreement(self) -> list[dict[str, Any]]:
        return agreement(
            self.votes.rename_axis("key").reset_index().melt("key", var_name="reviewer", value_name="answer")
        )


def suggested(top_words: Sequence[Sequence[str]]) -> Marks:
    """Reviewers are asked to judge by the first ten words, with the next ten as an aid, and so does this."""
    listed = stop_list(_WORDS)
    return Marks(
        [
            topic
            for topic, words in enumerate(top_words)
            if len(listed.intersection(words[:10])) >= _LISTED_OF_TEN
            or len(listed.intersection(words)) >= _LISTED_OF_TWENTY
        ]
    )


def sheet_to_mark(model: TopicModel, folder: Path) -> Path:
    """It shows no outcome. It and a copy of its model are named alike, and no later run removes them."""
    if not (copy := folder / f"topics_{model.identity[:6]}").exists():
        model.save(copy)
    words = [" ".join(top) for top in model.top_words()]
    sheet = pd.DataFrame({"topic": range(len(words)), "frailty": "", "name": "", "words": words})
    return outputs.write_once(folder / f"topics_to_mark_{model.identity[:6]}.csv", sheet)


def read_marks(given: Sequence[Any], records: Records) -> pd.DataFrame:
    """A table that names no reviewer is one reviewer's. One without `frailty` lists the frailty topics alone."""
    tables = []
    for number, source in enumerate(given, 1):
        table = keyed.read_table(source, "marks", records.engine, _COLUMNS, ["topic"], others=keyed.text)
        records.paths += table.paths
        rows = records.engine.pandas(f"SELECT * FROM {table.relation}")
        if "frailty" not in rows and (unread := [name for name in rows if name not in _COLUMNS]):
            raise GerasError(
                f'{table.name} has no column "frailty", of yes or no. If "{unread[0]}" holds the marks, rename it.'
            )
        if rows.topic.isna().any() or (rows.topic % 1).any():
            raise GerasError(f"{table.name} has a row without a topic's number. Fill it in.")
        rows = rows.assign(frailty=rows.get("frailty", True), file=table.name).reindex(columns=[*_COLUMNS, "file"])
        if rows.frailty.isna().all():
            raise GerasError(f'{table.name} marks no topic. Write yes or no under "frailty".')
        if rows.reviewer.nunique() > 1 and rows.reviewer[rows.frailty.notna()].isna().any():
            raise GerasError(f"{table.name} has a mark without a reviewer. Fill it in.")
        stems = [Path(other).stem.lower() if isinstance(other, Path) else "" for other in given]
        named = stems[number - 1] if stems.count(stems[number - 1]) == 1 else ""
        unnamed = next(iter(rows.reviewer.dropna()), named or f"reviewer {number}")
        tables.append(rows.assign(reviewer=rows.reviewer.astype(object).fillna(unnamed)))
    marks = pd.concat(tables, ignore_index=True).astype({"topic": int, "frailty": "boolean"})
    if marks.reviewer.nunique() > MAX_REVIEWERS:
        raise GerasError(f"The marks name more than {MAX_REVIEWERS} reviewers. Is that the right column?")
    return marks


def reviewed(model: TopicModel, survey: Survey, folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """Puts the topics up for review. Returns the marks of those who have finished, and a caution about the rest."""
    keys, top_words = [f"{model.identity} {topic}" for topic in range(len(model.sizes))], model.top_words()
    items = (
        Item(key, f"Topic {topic}", words, ["".join(example.passage) for example in examples])
        for topic, (key, words, examples) in enumerate(zip(keys, top_words, survey.examples, strict=True))
    )
    with Reviews(folder) as reviews:
        reviews.offer(KIND, _QUESTION, items)
        answers = reviews.answers(KIND)
    done = answers.groupby("reviewer").size().drop(ADJUDICATED, errors="ignore")
    finished = answers[
        answers.reviewer.isin([*done.index[done == len(keys)], *[ADJUDICATED] * bool((done == len(keys)).any())])
    ]
    topics = finished.key.map({key: topic for topic, key in enumerate(keys)}).astype(int)
    marks = {"topic": topics, "frailty": (finished.answer == "yes").astype("boolean"), "reviewer": finished.reviewer}
    marks |= {
        "name": finished.comment.mask(finished.comment == ""),
        "words": [" ".join(top_words[topic]) for topic in topics],
    }
    waiting = done[done < len(keys)].items()
    cautions = [
        f"{name} has marked {count:,} of {len(keys):,} topics, and counts once all are marked."
        for name, count in waiting
    ]
    return pd.DataFrame(marks).assign(file="The review"), cautions


def settled(marks: pd.DataFrame, model: TopicModel, is_new_model: bool, first_decides: bool) -> Marks:
    """A topic counts if most reviewers mark it, or as `agreed` says. In the paper the first reviewer decides."""
    _refuse_other_topics(marks, model.top_words(), is_new_model)
    given = marks.dropna(subset="frailty").drop_duplicates(["reviewer", "topic", "frailty"])
    for row in given[given.duplicated(["reviewer", "topic"])].itertuples():
        raise GerasError(f'{row.file} marks topic {row.topic} both yes and no. Keep one, or add a column "reviewer".')
    answers = given.pivot(index="topic", columns="reviewer", values="frailty")[given.reviewer.unique()]
    answers = answers.reindex(range(len(model.sizes))).astype("boolean")
    agreed = answers.pop(ADJUDICATED) if ADJUDICATED in answers and answers.shape[1] > 1 else pd.Series(dtype="boolean")
    votes = answers.fillna(False).astype(int)
    verdict = votes.iloc[:, 0] == 1 if first_decides else votes.mean(axis=1) > 0.5
    verdict = agreed.dropna().combine_first(verdict).astype(bool)

    cautions = []
    if blank := int(answers.loc[:, (~answers).any()].isna().sum().sum()):
        cautions.append(
            f"{counted(blank, 'mark')} of the reviewers' {'was' if blank == 1 else 'were'} left blank, and taken as no."
        )
    if not first_decides and (tied := int((votes.mean(axis=1) == 0.5).drop(agreed.dropna().index).sum())):
        cautions.append(
            f"The reviewers split evenly on {counted(tied, 'topic')}, which did not count. Marks from a reviewer "
            f'called "{ADJUDICATED}" settle a disagreement.'
        )
    names = marks.dropna(subset="name").drop_duplicates("topic").set_index("topic").name.to_dict()
    return Marks(verdict.index[verdict].tolist(), names, votes, cautions)


def _refuse_other_topics(marks: pd.DataFrame, top_words: Sequence[Sequence[str]], is_new_model: bool) -> None:
    """Topics are numbered anew by every fit, so old marks would pick the wrong ones."""
    for row in marks.itertuples():
        if row.topic >= len(top_words):
            raise GerasError(
                f"{row.file} marks topic {row.topic}, and the last is {len(top_words) - 1}.\n{_START_AGAIN}"
            )
        words = row.words.replace(",", " ").split() if isinstance(row.words, str) else []
        if words != list(top_words[row.topic][: len(words)]) or (is_new_model and not words):
            raise GerasError(
                f"{row.file} was marked for other topics than these: the notes, the cohort or the settings of the "
                f"topics have changed.\n{_START_AGAIN}"
            )
