"""What a claims-frailty study offers for export."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from geras.cohorts.follow_up import ADMISSION, DEATH
from geras.instruments.definition import code_lists
from geras.report.exportable import BASIS, HOLDERS, Definition, Estimates, Exportable, Piece, Risks
from geras.report.findings import capital
from geras.settings import Section
from geras.studies.claims_frailty.index_file import INDEX_FILE, SHRUNK, TERMS
from geras.studies.shared import exportable as shared
from geras.studies.shared.validity import RATIOS, Validity

if TYPE_CHECKING:
    from geras.studies.claims_frailty.write_up import Derived


def of_derived(found: "Derived") -> Exportable:
    study, judged, rows = found.study, found.evaluation, found.evaluation.rows
    sections: dict[str, list[Piece]] = {
        "Cohort": shared.cohort(found.cohort, rows, {"Frail": rows.label, "Not frail": ~rows.label}, found.described()),
        "The index": _index(found),
        "Discrimination": shared.discrimination(judged, found.elsewhere, "AUC of the index"),
        "Calibration and thresholds": [shared.predictions(judged, study.thresholds, study.cut_off)],
        "Predictive validity": of_validity(found.validity) if found.validity else [],
    }
    return Exportable(found.title, shared.cautions(study), sections, found.methods())


def _index(found: "Derived") -> list[Piece]:
    candidates, weights, rows = found.candidates, found.weights, found.evaluation.rows
    names = [name for name in weights.index if name not in TERMS]
    held = pd.DataFrame(found.features.only(names).matrix.toarray() > 0, rows.index, names)
    holders = held.groupby(rows.person_id).any().sum()
    intercept = float(found.final["intercept_"])
    lines = [{"variable": "Intercept", "coefficient": intercept}] + [
        {"variable": capital(candidates.label(name)), "coefficient": weight}
        | ({"present": held[name].mean(), HOLDERS: holders[name], BASIS: [name]} if name in names else {})
        for name, weight in weights.items()
    ]
    shown = {"Variable": "variable", "Coefficient": "coefficient:4", "Present in": "present:percent"}
    people = held.assign(person_id=rows.person_id)
    lists = {candidates.label(name): code_lists(Section(candidates.conditions[name], name)) for name in names}
    text = candidates.index(intercept, weights.to_dict(), "the authors' cohort", found.systems)
    return [
        Estimates("coefficients", "Variables of the index", lines, shown, SHRUNK, counts=("present",), people=people),
        shared.codes(lists, "The codes of each variable", {candidates.label(n): holders[n] for n in names}),
        Definition(INDEX_FILE, text, int(min(holders, default=len(rows)))),
    ]


def of_validity(validity: Validity) -> list[Piece]:
    validity, ratios = _with_the_unfollowed(validity), validity.ratios
    people, main, rows = validity.rows[["person_id"]].join(validity.frail), validity.frail.columns[0], []
    for line in ratios.to_dict("records"):
        outcome = validity.analysed(validity.outcomes[line["outcome"]], line["measure"])
        line["people"] = int(validity.frail[line["index"]].reindex(outcome.index).count())
        people[column := f"{line['outcome']} {line['measure']}"] = outcome.happened.astype("boolean")
        counts = dict.fromkeys(("events", "events_in_frail"), None) if line["measure"] == "IRR" else {}
        rows.append(line | counts | {BASIS: [line["index"], column]})
    note = (
        f"Frail against not frail; adjusted for {validity.adjusted_for}. OR, HR and IRR are odds, hazard and "
        "rate ratios."
    )
    counts_away = ("people", "events", "crude")
    pieces: list[Piece] = [
        Estimates(name, title, some, RATIOS, note, "index", name != "validity", counts_away, people=people)
        for name, title, some in (
            ("validity", "Predictive validity", [row for row in rows if row["index"] == main]),
            ("validity_of_others", "Predictive validity of the others", [row for row in rows if row["index"] != main]),
        )
    ]
    for name, words in ((DEATH, "death"), (ADMISSION, "a first admission")):
        if sides := validity.sides(main, name):
            followed = pd.concat(sides, names=["group"]).reset_index("group")[
                ["group", "days", "happened", "died_first"]
            ]
            followed = followed.astype({"happened": bool, "died_first": bool}).assign(person_id=people.person_id)
            pieces.append(
                Risks(f"risk_of_{name}", f"Risk of {words}, by {main}", validity.horizon, list(sides), followed)
            )
    return pieces


def _with_the_unfollowed(validity: Validity) -> Validity:
    """They count as having left on the first day, which changes no estimate. Or their number would show."""
    unfollowed = validity.rows.index.difference(pd.concat(validity.outcomes.values()).index)
    if validity.published:  # Its odds ratios take everyone who is in them to have stayed.
        return validity
    nothing = pd.DataFrame({"days": 0, "happened": False, "died_first": False}, unfollowed)
    outcomes = {
        name: pd.concat([rows, nothing.assign(in_reach=rows.in_reach.all())])
        for name, rows in validity.outcomes.items()
    }
    return replace(validity, outcomes=outcomes)
