"""What a note-frailty study offers for export."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from geras.report.exportable import BASIS, HOLDERS, Estimates, Exportable, Piece, Spread
from geras.report.findings import Table
from geras.studies.note_frailty.association import ANALYSES, TERMS
from geras.studies.shared import exportable as shared
from geras.studies.shared.evaluation import Evaluation

if TYPE_CHECKING:
    from geras.studies.note_frailty.write_up import Counted


def exportable(found: "Counted", judged: Evaluation | None, elsewhere: Table | None) -> Exportable:
    study, association = found.study, found.association
    known = association.rows.loc[association.known, ["person_id"]].assign(is_case=association.labelled.is_case)
    spread = known.assign(group=known.is_case.map({True: "Cases", False: "Controls"}), number=association.counts)
    sections: dict[str, list[Piece]] = {
        "Cohort": shared.cohort(association.cohort, association.rows, *found.groups_and_traits()),
        "Odds of the outcome": [
            *_odds(found, known),
            Spread(
                "distribution",
                "Frailty topics in cases and in controls",
                "Frailty topics",
                ("Cases", "Controls"),
                spread,
            ),
        ],
        "Topics": [_topics(found), *shared.agreement(found.marks.agreement())],
    }
    if judged:
        sections["Prediction"] = [
            *shared.discrimination(judged, elsewhere, "AUC with the frailty topics"),
            shared.predictions(judged, study.thresholds),
        ]
    if study.cohort is None:
        sections["Code lists"] = [shared.codes({"The index diagnosis": found.codes}, "The codes of the cohort")]
    return Exportable(found.title, [*shared.cautions(study), *found.marks.provenance], sections, found.methods())


def _odds(found: "Counted", known: pd.DataFrame) -> list[Piece]:
    association, cut_off = found.association, found.study.cut_off
    terms = association.adjusters.loc[known.index].assign(frail=association.counts >= cut_off)
    flags = terms.loc[:, terms.isin([0, 1]).all()].astype(bool)
    people, reached = known.join(flags), f"{cut_off} or more frailty topics"

    def basis(term: str) -> dict[str, Any]:
        if (column := "frail" if term == reached else term) not in flags:
            return shared.IS_CASE
        return {BASIS: [column, "is_case"]} | ({HOLDERS: flags[column].sum()} if ": " in term else {})

    others = [line | shared.IS_CASE for line in association.other_analyses() if line["exposure"].startswith("For each")]
    pieces: list[Piece] = [
        Estimates(
            "odds_ratios",
            "The odds ratio for each frailty topic",
            others,
            ANALYSES,
            headline=("odds_ratio", "odds ratio for each frailty topic"),
            people=people,
        )
    ]
    for name, frailty, called in (
        ("regression_count", association.counts, "each frailty topic"),
        ("regression_cut_off", association.counts >= cut_off, reached),
    ):
        rows = [row | basis(row["term"]) for row in association.regression(frailty, called).to_dict("records")]
        pieces.append(
            Estimates(name, f"Logistic regression on {called}", rows, TERMS, "Age is in years.", people=people)
        )
    return pieces


def _topics(found: "Counted") -> Estimates:
    top_words, names = found.model.top_words(), found.present.names
    people = pd.DataFrame(found.present.matrix.toarray() > 0, found.everyone.index, names)
    rows = [
        {
            "topic": f"Topic {topic}",
            "name": found.marks.names.get(topic, ""),
            "share": people[name].mean(),
            BASIS: [name],
        }
        | shared.topic_words(top_words[topic], found.people_with_word)
        for topic, name in zip(found.marks.topics, names, strict=True)
    ]
    shown = {
        "": "topic",
        **({"Name": "name"} if found.marks.names else {}),
        "Top words": "words",
        "People": "share:percent",
    }
    note = "Only words that many people's notes have are shown."
    people = people.assign(person_id=found.everyone.person_id)
    return Estimates("topics", "The frailty topics", rows, shown, note, counts=("share",), people=people)
