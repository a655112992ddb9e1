"""The candidates of an index, and the index that is derived from them, each as a definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tomli_w

from geras.features import candidates
from geras.instruments.code_table import read_code_table
from geras.instruments.definition import Definition, built_in_content, definition_of
from geras.records.systems import DIAGNOSES, TITLES
from geras.records.tables import Records
from geras.settings import Section
from geras.studies.claims_frailty.settings import ClaimsFrailty

INDEX_FILE = "index.toml"
TERMS = {"age_years": "age, for each year", "male": "male sex", "white": "white race"}
SHRUNK = "The coefficients are shrunk and selected, so they have no intervals, and are not effects."
_HEADING = "# Derived by geras. Score with: geras score DATA -o scores.csv --instrument index.toml\n"


@dataclass(frozen=True)
class Candidates:
    study: ClaimsFrailty
    conditions: Mapping[str, dict[str, Any]]
    kind: str

    @classmethod
    def of(cls, study: ClaimsFrailty, records: Records) -> "Candidates":
        if study.candidates is None:
            grouped, kind = candidates.ccs_conditions(), "the single-level CCS diagnosis categories"
        else:
            grouped, kind = candidates.own_conditions(read_code_table(study.candidates, records)), "our own categories"
        return cls(study, candidates.published_conditions() | grouped, kind)

    @property
    def terms(self) -> list[str]:
        return list(TERMS)[: 2 + self.study.race]

    def definition(self) -> Definition:
        """All of them, each with a weight of one."""
        content = self._content(dict.fromkeys([*self.terms, *self.conditions], 1.0))
        return definition_of(Section(content, "the candidates"))

    def label(self, name: str) -> str:
        return TERMS.get(name) or str(self.conditions[name].get("label", name.replace("_", " ")))

    def index(self, intercept: float, weights: Mapping[str, float], derived_on: str, systems: set[str]) -> str:
        """The text of a definition file. `systems` are the kinds of code that the index was derived on."""
        study = self.study
        of_ccs = (self.conditions[name].get("icd9cm", "") for name in weights if name.startswith("ccs_"))
        once_whole = [code for codes in of_ccs for code in codes.split() if not code.endswith("*")]
        content = self._content(weights) | {
            "title": study.title or "Claims-based frailty index",
            "citation": f"Derived on {derived_on}, by the method of Segal JB et al. Med Care 2017;55:716-22.",
            "link": "logistic",
            "intercept": round(intercept, 10),
            "bands": [{"name": "not_frail"}, {"name": "frail", "at_least": study.cut_off}],
            "frail_from": "frail",
            "adapted": {s: f"derived without {TITLES[s]} codes" if s not in systems else "" for s in DIAGNOSES},
            "not_in_use": built_in_content("segal")["not_in_use"]
            | ({"Subdivided since": " ".join(once_whole)} if once_whole else {}),
        }
        return _HEADING + tomli_w.dumps(content | {"conditions": content.pop("conditions")}, multiline_strings=True)

    def _content(self, weights: Mapping[str, float]) -> dict[str, Any]:
        # A definition needs a condition, so an index of age and sex alone keeps one with no weight.
        chosen = {name: weight for name, weight in weights.items() if name in self.conditions} or {"admission": 0.0}
        return {
            "format": 1,
            "name": self.study.name,
            "window_days": self.study.window_days,
            "settings": list(self.study.settings),
            **({"min_age": self.study.min_age} if self.study.min_age else {}),
            "terms": {name: round(weight, 10) for name, weight in weights.items() if name in TERMS},
            "conditions": {name: self.conditions[name] | {"weight": round(w, 10)} for name, w in chosen.items()},
        }
