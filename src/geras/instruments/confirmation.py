"""The rule against rule-out diagnoses: outside hospital, a code must be seen again before it counts."""

from geras.instruments.definition import Confirmation
from geras.instruments.patterns import Codes
from geras.instruments.signals import Scope, Signals, join_codes
from geras.records.engine import Engine
from geras.records.sql import all_of
from geras.records.systems import DIAGNOSES
from geras.records.windows import IndexDates


def confirmed_codes(
    engine: Engine,
    events: str,
    signals: Signals,
    index_dates: IndexDates,
    codes: Codes,
    scope: Scope,
    rule: Confirmation,
) -> str:
    """A query with a row for each person and code: `place` in the index, `confirmed`, and `stay_unknown`."""
    index, places = signals.index, sorted(codes)
    long_stay = index.matching(rule.long_stay_codes)
    join = join_codes(
        engine,
        index,
        places,
        {
            "place": places,
            "is_diagnosis": [int(index.systems[place] in DIAGNOSES) for place in places],
            "needs_stay": [int(place in long_stay) for place in places],
        },
    )

    def any_row(condition: str) -> str:
        return f"max(CASE WHEN {condition} THEN 1 ELSE 0 END) = 1"

    on_stay = "coalesce(e.setting, '') = 'inpatient'"
    long_enough = f"(m.needs_stay = 0 OR coalesce(e.date >= e.admitted + {rule.stay_days - 1}, TRUE))"
    recurs = f"max(e.date) > min(e.date) + {rule.recurs_after_days}" if index_dates.dated else "TRUE"
    in_scope = all_of([index_dates.holds(scope.window, "e.date"), scope.has_setting("e.setting", signals.settings)])
    keys = index_dates.keys("e")
    return f"""
        SELECT {keys}, m.place,
            {any_row(f"m.is_diagnosis = 0 OR ({on_stay} AND {long_enough})")}
                OR ({any_row(f"NOT {on_stay}")} AND ({any_row(on_stay)} OR {recurs})) AS confirmed,
            {any_row(f"m.needs_stay = 1 AND {on_stay} AND e.admitted IS NULL")} AS stay_unknown
        FROM {events} e {join} {index_dates.join_to("e")}
        WHERE {in_scope} GROUP BY {keys}, m.place"""
