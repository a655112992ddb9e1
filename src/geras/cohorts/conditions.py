"""A condition whose undiagnosed cases are sought: what makes a case, and who is known to have it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from geras.cohorts.episodes import events_with
from geras.errors import GerasError
from geras.instruments.code_table import read_code_table, united
from geras.instruments.definition import code_lists
from geras.instruments.patterns import CodeIndex, CodeLists
from geras.records.sql import any_of, literal
from geras.records.systems import DIAGNOSES, DRUGS
from geras.records.tables import Records
from geras.settings import Section, read_toml

PRESETS = ("dementia", "frailty", "sarcopenia")
_FILE = Path(__file__).with_name("presets.toml")


@dataclass(frozen=True)
class Condition:
    name: str
    question: str  # For those who review charts.
    cases: CodeLists
    also: CodeLists
    drugs: CodeLists
    keywords: Sequence[str] = ()
    specialties: Sequence[str] = ()
    assessment: str = ""  # What would settle whether someone has it.

    @property
    def own_codes(self) -> CodeLists:
        return united([self.cases, self.also, self.drugs])

    def narrowed(self) -> "Condition":
        return replace(self, also={})

    def drugs_are_absent(self, records: Records) -> bool:
        return any(self.drugs.values()) and not CodeIndex(records.codes).matching(self.drugs)

    def not_predictors(self, records: Records) -> CodeLists:
        """Its own codes, and those of its drugs where a source gives each prescription a code as well as a name."""
        if not ("drug" in records.codes and records.codes.keys() & {"ndc", "rxnorm"} and self.drugs.get("drug")):
            return self.own_codes
        given = events_with(records, [self.drugs])
        named = f"SELECT DISTINCT person_id, date, 1 AS is_named FROM ({given}) WHERE system = 'drug'"
        twins = records.engine.rows(
            f"SELECT system, code FROM {records.relations['events']} LEFT JOIN ({named}) USING (person_id, date) "
            "WHERE system IN ('ndc', 'rxnorm') GROUP BY system, code HAVING count(is_named) = count(*)"
        )
        return united([self.own_codes, *({system: [code]} for system, code in sorted(twins))])

    def confirmed(self, records: Records) -> str:
        """The query of those with a case's code from one of the specialties, or from one that is not stated."""
        fits = (
            f"ltrim(specialty, '0') = {literal(word)}"
            if word.isdigit()
            else f"contains(lower(specialty), {literal(word.lower())})"
            for word in self.specialties
        )
        counts = any_of(["specialty IS NULL", *fits]) if self.specialties else "TRUE"
        # A table, or the engine would look for each word in every event's specialty before it joined the codes.
        coded = records.engine.table(
            f"SELECT DISTINCT person_id, specialty FROM ({events_with(records, [self.cases])})"
        )
        return f"SELECT person_id FROM {coded} WHERE {counts}"


def find_condition(given: Any, name: str | None, records: Records) -> Condition:
    """A preset by its name, or a table of codes and drugs."""
    condition = _found(given, name, records)
    if "snomed" in records.codes and "snomed" not in condition.cases:
        words = f"The codes of {condition.name} are not in SNOMED, so someone diagnosed in it passes for undiagnosed."
        if not records.codes.keys() & set(DIAGNOSES):
            raise GerasError(
                f"{words}\nGive the condition as a table of system and code, with each of its SNOMED codes."
            )
        records.remarks.append(words)
    return condition


def _found(given: Any, name: str | None, records: Records) -> Condition:
    if isinstance(given, str):
        top = Section(read_toml(_FILE), _FILE.name).section(given)
        drugs = {**code_lists(top.section("drugs")), "drug": top.section("drugs").several("names", str)}
        cases, also = (code_lists(top.section(part)) for part in ("cases", "also"))
        keywords, specialties = (top.several(key, str) for key in ("keywords", "specialties"))
        return Condition(
            name or given,
            top.require("question", str),
            cases,
            also,
            drugs,
            keywords,
            specialties,
            top.require("assessment", str),
        )
    listed, name = united(read_code_table(given, records).values()), str(name)
    if not (cases := {system: codes for system, codes in listed.items() if system not in DRUGS}):
        raise GerasError("The condition's table lists only drugs. Add the codes that make a case.")
    if "icd10cm" not in cases and "icd9cm" in cases and CodeIndex(records.codes).of_systems(("icd10", "icd10cm")):
        raise GerasError(
            "The condition's table has no ICD-10 code, and the data do, so the diagnosed would pass for undiagnosed.\n"
            "Add rows whose system is icd10cm."
        )
    drugs = {system: codes for system, codes in listed.items() if system in DRUGS}
    return Condition(
        name,
        f"Did this person have {name} at the end of this chart?",
        cases,
        {},
        drugs,
        assessment=f"A clinical assessment for {name}",
    )
