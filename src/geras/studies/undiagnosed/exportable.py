"""What an undiagnosed study offers for export."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from geras.features.topics import TOPIC
from geras.report.exportable import BASIS, HOLDERS, IS_WORD, Estimates, Exportable, Piece
from geras.review.agreement import agreement
from geras.studies.shared import exportable as shared
from geras.studies.undiagnosed.predictors import NOTE_TYPE, WORD
from geras.studies.undiagnosed.review_section import WAYS, Review

if TYPE_CHECKING:
    from geras.studies.undiagnosed.write_up import Ranked

NOT_DETECTION = (
    "These AUCs are for diagnosed against undiagnosed, among whom some have it. They do not measure detection."
)
_STRONGEST = 30


def exportable(found: "Ranked") -> Exportable:
    study, judged, condition = found.study, found.evaluation, found.people.condition
    rows = judged.rows
    cohort: list[Piece] = [
        shared.flow(found.matched.cases, "cohort_flow", "the cases", "matched"),
        shared.traits(rows, {"Cases": rows.is_case, "Controls": ~rows.is_case}, found.traits(rows)),
    ]
    if found.today:
        cohort.append(shared.flow(found.today, "undiagnosed_flow", "those to score", "undiagnosed, and scored"))
    lists = {"Make a case": condition.cases, "Rule out a control": condition.also, "Drugs": condition.drugs}
    cautions = [
        "A score is on the scale of the matched sample. It is not a probability, nor are its predictive values."
    ]
    cautions += ["The reviewers are simulated."] * bool(found.review.answers.simulated.any())
    sections = {
        "Cohort": cohort,
        "Scores": [
            *shared.discrimination(judged, found.elsewhere, "AUC, diagnosed against undiagnosed", NOT_DETECTION),
            shared.predictions(judged, study.thresholds),
        ],
        "Chart review": _review(found.review),
        "The model": [*_model(found), shared.codes(lists, f"The codes and drugs of {condition.name}")],
    }
    return Exportable(found.title, [*shared.cautions(study), *cautions], sections, found.methods())


def _model(found: "Ranked") -> list[Piece]:
    ranker, holders, rows = found.ranker, found.features.holders(), found.evaluation.rows

    def named(name: str) -> dict[str, Any]:
        kind, _, thing = name.partition(": ")
        line = {"feature": name, "words": found.meaning(kind, thing) if thing and kind != TOPIC else ""}
        line |= shared.topic_words(ranker.top_words[int(thing)], found.people_with_word) if kind == TOPIC else {}
        return line | ({HOLDERS: holders[name], IS_WORD: kind in (WORD, NOTE_TYPE)} if thing else {})

    strongest = found.weights[found.weights.kind != WORD][:_STRONGEST]
    names = (strongest.kind + ": " + strongest.feature).tolist()
    people = pd.DataFrame(found.features.only(names).matrix.toarray() > 0, rows.index, names)
    lines = [
        row | named(name) | {BASIS: [name, "is_case"]}
        for name, row in zip(names, strongest.to_dict("records"), strict=True)
    ]
    shown = {"Feature": "feature", "": "words"}
    shares = {"In cases": "cases:percent", "In controls": "controls:percent", "Odds ratio": "odds_ratio:2"}
    terms = [
        named(name) | {"coefficient": value} for name, value in zip(ranker.names, ranker.coefficients, strict=True)
    ]
    return [
        Estimates(
            "features",
            "The strongest features",
            lines,
            shown | shares,
            "Unadjusted, and by the strength of the correlation with being a case.",
            counts=("cases", "controls", "odds_ratio"),
            people=people.join(rows[["person_id", "is_case"]]),
        ),
        Estimates(
            "coefficients",
            "The coefficients of the model",
            [{"feature": "intercept", "words": "", "coefficient": ranker.intercept}, *terms],
            shown | {"Coefficient": "coefficient:5"},
            "In log-odds. Age is in years, and every other feature is present or not.",
            folded=True,
        ),
    ]


def _review(review: Review) -> list[Piece]:
    """The strata are too small to show, so the estimates are rounded, lest one chart's answer be read in them."""
    if not review.estimates:
        return []
    charts = review.main
    people = pd.DataFrame({"person_id": "chart " + charts.person})
    people = people.assign(**{way: charts.answer.replace("unclear", way) == "yes" for way in WAYS})
    lines = [
        {"way": line["way"], "papers_auc": line["papers_auc"], BASIS: [line["unclear"]]}
        | {name: float(f"{value:.2g}") for name, value in line.items() if name.startswith("number")}
        | {name: round(line[name], 2) for end in ("", "_low", "_high") for name in (f"prevalence{end}", f"auc{end}")}
        for line in review.estimates
    ]
    shown = {
        "": "way",
        "Undiagnosed people who have it": "number:count",
        "Prevalence": "prevalence:percent",
        "AUC": "auc:2",
        "The paper's line: AUC": "papers_auc:2",
    }
    thresholds = []
    for place, line in enumerate(review.thresholds().to_dict("records")):
        people[f"above {place}"] = charts.score >= line["from_score"]
        way = next(way for way, words in WAYS.items() if words == line["way"])
        rounded = {name: round(value, 2) for name, value in line.items() if isinstance(value, float)}
        thresholds.append(
            rounded | {"way": line["way"], "rule": f"From {line['from_score']:.2f}", BASIS: [way, f"above {place}"]}
        )
    measures = {"Sensitivity": "sensitivity:percent", "Specificity": "specificity:percent", "PPV": "ppv:percent"}
    in_sample = review.answers[review.answers.key.isin(charts.key)]
    return [
        Estimates(
            "detection",
            f"Undiagnosed {review.name}",
            lines,
            shown,
            "From a blinded review of charts, each weighted by the people of its stratum. Rounded to two figures.",
            headline=("auc", "AUC against the charts"),
            people=people,
        ),
        Estimates(
            "detection_thresholds",
            "Accuracy against the charts",
            thresholds,
            {"": "rule", **measures},
            group="way",
            counts=("ppv",),
            people=people,
        ),
        *shared.agreement(agreement(in_sample), decimals=1),
    ]
