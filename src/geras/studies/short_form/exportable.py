"""What a short-form study offers for export. The projections stay behind, since each dot is someone's answers."""

from typing import TYPE_CHECKING

from geras.report.exportable import BASIS, Estimates, Exportable, Flow, Piece
from geras.studies.shared import exportable as shared
from geras.studies.shared.evaluation import Evaluation

if TYPE_CHECKING:
    from geras.studies.short_form.write_up import Shortened

MEASURES = {"MCC": "mcc:3", "Sensitivity": "sensitivity:percent", "Specificity": "specificity:percent"}


def exportable(found: "Shortened", used: Evaluation) -> Exportable:
    study, form, everyone = found.study, found.form, found.people.everyone
    reasons, (described, by_band) = everyone.reason.dropna().unique().tolist(), found.people.traits_and_bands()
    flow = Flow("cohort_flow", "the people", "in the table", "studied", reasons, everyone[["person_id", "reason"]])
    people = found.people.rows[["person_id"]].assign(is_case=found.labelled.is_case)
    people = people.assign(**{name: judged.flagged for name, judged in found.judged.items()})
    methods = [line | {BASIS: ["is_case", name]} for name, line in found.lines.items()]
    chosen = found.chosen.assign(share=found.chosen.folds / study.folds).query("in_form == 'yes' or folds > 0")
    answers = {f"{item.name} ": f"answer_{item.column}" for item in form.items}
    accuracy: list[Piece] = [
        Estimates(
            "models",
            "Ways of choosing the items, and baselines",
            methods,
            {"Method": "method", **MEASURES},
            counts=("mcc", "sensitivity", "specificity"),
            headline=("mcc", f"MCC, {form.sought} against everyone else"),
            people=people,
        ),
        shared.predictions(used, study.thresholds),
    ]
    sections: dict[str, list[Piece]] = {
        "The form": [
            Estimates(
                "items",
                "The items that the folds chose",
                chosen.to_dict("records"),
                {"Item": "item", "Topic": "topic", "In the form": "in_form", "Folds that chose it": "share:percent"},
            ),
            Estimates(
                "look_up",
                "The look-up table",
                form.frame.to_dict("records"),
                ({"Total": "total:0"} if form.table.layout.by_total else answers) | {"Result": "result"},
                "Its probabilities stay behind, since that of a rare pattern is a share of a few people.",
            ),
        ],
        "Accuracy": accuracy,
        "People": [flow, shared.traits(everyone, by_band, described)],
        "Rankings and curves": [
            Estimates(
                "rankings",
                "Each learner's ranking",
                found.rankings.to_dict("records"),
                {"Learner": "learner", "Item": "item", "Mean absolute SHAP": "mean_absolute_shap:3"},
                group="contrast",
                folded=True,
            )
        ],
    }
    return Exportable(found.title, shared.cautions(study), sections, found.methods())
