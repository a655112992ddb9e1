"""The one scorer: any definitions, on any records, as of any index dates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from geras.errors import GerasError
from geras.instruments.definition import Definition
from geras.instruments.facts import Facts
from geras.instruments.formula import Formula, band_of
from geras.instruments.status import Status
from geras.records.sql import among, first_that_holds, literal, quoted, select_list
from geras.records.tables import Records
from geras.records.windows import IndexDates


@dataclass(frozen=True)
class Scores:
    records: Records
    definitions: Sequence[Definition]
    index_dates: IndexDates
    relation: str  # In order: `person_id`, `index_date`, and each score with its band and status.
    statuses: dict[str, Counter[str]]  # How many rows have each status, by instrument.

    @property
    def rows(self) -> int:
        return next(iter(self.statuses.values())).total()

    def kinds(self, name: str) -> dict[str, int]:
        """How many of an instrument's scores are published, adapted and missing."""
        statuses = self.statuses[name].items()
        return {k: sum(n for s, n in statuses if s.startswith(k)) for k in ("published", "adapted", "missing")}


class Scorer:
    def __init__(self, records: Records, definitions: Sequence[Definition], index_dates: IndexDates) -> None:
        self.records, self.definitions, self.index_dates = records, definitions, index_dates
        self.facts = Facts(records, index_dates)
        self.formulas = {definition.name: Formula(definition, self.facts) for definition in definitions}
        self._statuses = {name: Status(formula) for name, formula in self.formulas.items()}
        self.rows = records.engine.view(self.facts.query())

    def scores(self) -> Scores:
        engine = self.records.engine
        computed = {"person_id": "person_id", "index_date": "index_date"}
        for name, formula in self.formulas.items():
            status = self._statuses[name]
            nothing = f"CAST(NULL AS {'BIGINT' if formula.is_whole else 'DOUBLE'})"
            computed |= {f"{name} score": nothing if status.is_always_missing else formula.score}
            computed |= {f"{name} code": status.code}
        with engine.step("Scoring"):
            table = engine.table(f"SELECT {select_list(computed)} FROM {self.rows} ORDER BY person_id, index_date")
        if not engine.count(table):
            raise GerasError("The data name no one: the files have headers but no rows. Export them again.")

        columns = {"person_id": "person_id", "index_date": "index_date"}
        counts: dict[str, Counter[str]] = {}
        for definition in self.definitions:
            name, status = definition.name, self._statuses[definition.name]
            code, value = quoted(f"{name} code"), quoted(f"{name} score")
            occurring = engine.rows(f"SELECT {code}, count(*) FROM {table} GROUP BY 1 ORDER BY 2 DESC, 1")
            counts[name] = Counter()
            for number, rows in occurring:
                counts[name][status.words(number)] += rows
            columns[name] = f"CASE WHEN {status.has_score(code)} THEN {value} END"
            if definition.bands:
                columns[f"{name}_band"] = f"CASE WHEN {status.has_score(code)} THEN {band_of(definition, value)} END"
            words = ((f"{code} = {number}", literal(status.words(number))) for number, _ in occurring)
            columns[f"{name}_status"] = first_that_holds(words)
        relation = engine.view(f"SELECT {select_list(columns)} FROM {table}")
        return Scores(self.records, self.definitions, self.index_dates, relation, counts)


def narrowed(records: Records, index_dates: IndexDates, rows: str) -> tuple[Records, IndexDates]:
    """The records and index dates of a few people, given a query of their `person_id` and `index_date`."""
    engine = records.engine
    chosen = engine.table(rows)
    relations = {
        kind: engine.table(f"SELECT * FROM {relation} WHERE {among(chosen)}")
        for kind, relation in records.relations.items()
        if kind != "notes"
    }
    return replace(records, relations=relations), index_dates.only(chosen)
