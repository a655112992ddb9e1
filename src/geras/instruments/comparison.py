"""Our scores beside the user's own, with the likeliest cause of each difference.

The people who differ are scored again under the choices that other programs commonly make. A person's cause is
the choice that reproduces their number and, of those that do, reproduces the most numbers overall.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from geras.errors import GerasError
from geras.instruments.definition import Condition, Definition, built_in, built_in_names
from geras.instruments.facts import Facts
from geras.instruments.formula import Formula
from geras.instruments.scorer import Scores, narrowed
from geras.records.sql import all_of, first_that_holds, literal, quoted, select_list
from geras.records.systems import DIAGNOSES, PROCEDURES, TITLES
from geras.records.tables import Records
from geras.records.windows import MAX_WINDOW_DAYS, Window
from geras.sources.keyed import Keyed

SAME = "same"
_NEITHER = "no score in either"


@dataclass(frozen=True)
class Comparison:
    file: str
    relation: str  # The scores, with `<name>_yours` and `<name>_why` after each instrument compared.
    causes: dict[str, Counter[str]]  # By instrument.
    unknown_people: int  # Rows of the user's file that have no row in ours.


def compare(scores: Scores, theirs: Keyed) -> Comparison:
    engine = scores.records.engine
    pairs = {d.name: d.name for d in scores.definitions if d.name in theirs.columns}
    if not pairs and len(scores.definitions) == 1 and "score" in theirs.columns:
        pairs = {scores.definitions[0].name: "score"}
    if not pairs:
        raise GerasError(
            f"{theirs.name} has no column to compare.\nName each column of scores after its instrument: "
            f"{', '.join(d.name for d in scores.definitions)}."
        )
    match, their_day = _match(scores, theirs)
    both = f"{scores.relation} s LEFT JOIN {theirs.relation} t ON {match}"
    columns = {name: f"s.{quoted(name)}" for name in engine.types(scores.relation)}
    joins, causes = "", {}
    for definition in (d for d in scores.definitions if d.name in pairs):
        name, yours = definition.name, f"t.{quoted(pairs[definition.name])}"
        ours, tolerance = f"s.{quoted(name)}", _tolerance(scores.records, theirs.relation, pairs[name])
        differing = (
            f"SELECT s.person_id, s.index_date, {yours} AS yours FROM {both} WHERE abs({ours} - {yours}) > {tolerance}"
        )
        with engine.step(f"Explaining the differences in {name}"):
            explained = _causes(scores, definition, differing, tolerance)
        joins += f" LEFT JOIN {explained} ON {scores.index_dates.only(explained).same_row('s', explained)}"
        why = [
            (f"{ours} IS NULL AND {yours} IS NULL", literal(_NEITHER)),
            (f"{yours} IS NULL", literal("no score in your file")),
            (f"{ours} IS NULL", f"'geras gives no score: ' || substr(s.{quoted(f'{name}_status')}, 10)"),
            (f"{explained}.cause IS NULL", literal(SAME)),
            (f"{their_day} <> s.index_date", literal("your index date is another day")),
        ]
        added = {f"{name}_yours": yours, f"{name}_why": first_that_holds(why, f"{explained}.cause")}
        place = list(columns).index(f"{name}_status") + 1
        columns = dict([*list(columns.items())[:place], *added.items(), *list(columns.items())[place:]])
    relation = engine.table(f"SELECT {select_list(columns)} FROM {both}{joins} ORDER BY 1, 2")
    for name in pairs:
        found = f"SELECT {quoted(f'{name}_why')}, count(*) FROM {relation} GROUP BY 1 ORDER BY 2 DESC, 1"
        causes[name] = Counter({cause: rows for cause, rows in engine.rows(found) if cause != _NEITHER})
    unknown = engine.count(f"{theirs.relation} t ANTI JOIN {scores.relation} s ON {match}")
    if unknown == engine.count(theirs.relation):
        raise GerasError(
            f"No row of {theirs.name} matches a person who was scored. Check how the identifiers are written."
        )
    return Comparison(theirs.name, relation, causes, unknown)


def _match(scores: Scores, theirs: Keyed) -> tuple[str, str]:
    """How their rows meet ours, and their index date where it plays no part in that."""
    repeats = scores.records.engine.repeats
    has_days = "index_date" in theirs.columns
    if not (repeats(theirs.relation, "person_id") or repeats(scores.relation, "person_id")):
        return "s.person_id = t.person_id", "t.index_date" if has_days else "NULL"
    if not has_days or repeats(theirs.relation, "person_id, index_date"):
        raise GerasError(
            f"{theirs.name} cannot be matched, because someone has several rows.\n"
            "Give it one row for each person, or for each person and index_date."
        )
    return "s.person_id = t.person_id AND s.index_date = t.index_date", "NULL"


def _tolerance(records: Records, relation: str, column: str) -> str:
    """Half of the last decimal place that the user's file has, taken to be from the second to the sixth."""
    value = quoted(column)
    places = first_that_holds(((f"abs({value} - round({value}, {n})) < 1e-12", str(n)) for n in range(2, 6)), "6")
    most = records.engine.value(f"SELECT max({places}) FROM {relation} WHERE {value} IS NOT NULL") or 6
    return literal(0.5 * 10.0**-most + 1e-9)


def _causes(scores: Scores, definition: Definition, differing: str, tolerance: str) -> str:
    """A table of the differing rows, with `cause`."""
    engine = scores.records.engine
    records, index_dates = narrowed(scores.records, scores.index_dates, differing)
    facts = Facts(records, index_dates)
    ours = Formula(definition, facts)
    candidates = {
        choice: Formula(variant, facts).score
        for choice, variant in _variants(definition, index_dates.dated)
        if variant != definition
    }
    if "age_years" in definition.terms:
        candidates["uses age in whole years"] = ours.score.replace("exact_age", "age")
    if definition.name.startswith("charlson"):
        candidates["adds points for age"] = f"{ours.score} + least(4, greatest(0, floor(coalesce(age, 0) / 10) - 4))"

    def is_yours(score: str) -> str:
        return f"abs({score} - yours) <= {tolerance}"

    def changed(items: list[tuple[str, float, str]]) -> str:
        """The labels of the conditions, each with its weight, that would alone account for the difference."""
        cases = (
            first_that_holds([(all_of([held, is_yours(ours.score_of(f"total + {literal(weight)}"))]), literal(label))])
            for label, weight, held in items
        )
        return f"nullif(concat_ws(', or ', {', '.join(cases)}), '')"

    items = [(item.condition.label, item.condition.weight, ours.counts(item)) for item in ours.items.values()]
    columns = {f"choice{place}": is_yours(score) for place, score in enumerate(candidates.values())}
    columns["lacks"] = changed([(label, -weight, counts) for label, weight, counts in items])
    columns["has"] = changed([(label, weight, f"NOT ({counts})") for label, weight, counts in items])
    columns["higher"] = f"yours > {ours.score}"
    tried = engine.table(
        f"SELECT f.person_id, f.index_date, {select_list(columns)} FROM (SELECT *, {ours.total} AS total "
        f"FROM ({facts.query()})) f JOIN {index_dates.table} i ON {index_dates.same_row('f', 'i')}"
    )
    hits = {choice: engine.count(f"{tried} WHERE choice{place}") for place, choice in enumerate(candidates)}
    ranked = sorted(enumerate(candidates), key=lambda pair: -hits[pair[1]])
    causes = [(f"choice{place}", literal(f"as if yours {choice}")) for place, choice in ranked]
    causes += [
        ("lacks IS NOT NULL", "'as if yours misses ' || lacks"),
        ("has IS NOT NULL AND has NOT LIKE '%, or %'", "'as if yours also counts ' || has"),
        ("has IS NOT NULL", literal("as if yours counts one more condition")),
        ("higher", literal("yours is higher, and no usual choice reproduces it")),
    ]
    lower = literal("yours is lower, and no usual choice reproduces it")
    return engine.table(f"SELECT person_id, index_date, {first_that_holds(causes, lower)} AS cause FROM {tried}")


def _variants(definition: Definition, dated: bool) -> Iterator[tuple[str, Definition]]:
    def with_conditions(conditions: Iterator[Condition]) -> Definition:
        return replace(definition, conditions=tuple(conditions))

    def with_settings(settings: frozenset[str] | None) -> Definition:
        conditions = (
            replace(c, settings=settings) if c.settings == definition.settings else c for c in definition.conditions
        )
        return replace(with_conditions(conditions), settings=settings)

    def without(systems: tuple[str, ...]) -> Definition:
        return with_conditions(
            replace(
                c,
                codes={s: p for s, p in c.codes.items() if s not in systems},
                added={s: p for s, p in c.added.items() if s not in systems},
            )
            for c in definition.conditions
        )

    conditions = definition.conditions
    yield (
        "counts both the mild and the severe form",
        with_conditions(replace(c, superseded_by=None) for c in conditions),
    )
    yield "counts unconfirmed diagnoses", with_conditions(replace(c, confirmation=None) for c in conditions)
    yield ("misses codes newer than the authors' list", with_conditions(replace(c, added={}) for c in conditions))
    for name in built_in_names():
        if name != definition.name and name.split("_")[0] == definition.name.split("_")[0]:
            yield f"is {name}", replace(built_in(name), window=definition.window)
    yield "counts every setting", with_settings(None)
    yield "counts inpatient claims only", with_settings(frozenset({"inpatient"}))
    yield "counts inpatient and outpatient claims only", with_settings(frozenset({"inpatient", "outpatient"}))
    yield "leaves out procedures and equipment", without(PROCEDURES)
    for systems in (DIAGNOSES[:1], DIAGNOSES[1:]):
        yield f"leaves out {TITLES[systems[0]]} codes", without(systems)
    if dated:
        days = definition.window.days
        yield "ends the window the day before", replace(definition, window=Window(days, lag=1))
        for other in dict.fromkeys((days + 1, days - 1, 180, 365, 730, 1095)):
            yield f"has a window of {other} days", replace(definition, window=Window(other))
        yield "counts all earlier records", replace(definition, window=Window(MAX_WINDOW_DAYS))
        yield (
            "counts later records too",
            replace(definition, window=Window(2 * MAX_WINDOW_DAYS, lag=-MAX_WINDOW_DAYS)),
        )
