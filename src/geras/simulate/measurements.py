"""What research visits find: the Fried criteria, tests of muscle, the Kihon Checklist and disability."""

import numpy as np
import pyarrow as pa

from geras.simulate.lives import Array, Lives, Spec, dates, day_of, settings


def measured(lives: Lives, spec: Spec, person: Array, day: Array) -> Array:
    """`typical`, moved by the traits and by noise: in its own units, or in logarithms if it is `skewed`."""
    own = lives.rng.normal(0, spec.get("between_people", 0), lives.count)[person]
    shift = lives.score(spec, person, day) + own + lives.rng.normal(0, spec["sd"], len(person))
    value = spec["typical"] * np.exp(shift) if spec.get("skewed") else spec["typical"] + shift
    rounded: Array = np.clip(value, spec.get("least", 0), spec.get("most")).round(spec.get("decimals", 1))
    return rounded


def research_tables(lives: Lives) -> dict[str, pa.Table]:
    spec = settings("measurements")
    fried, muscle = spec["fried"], spec["sarcopenia"]
    first = _visits(lives, fried)
    again = first[0], first[1] + fried["days_apart"]
    person, day = (np.concatenate(both) for both in zip(first, again, strict=True))
    kept = np.flatnonzero(lives.is_covered(person, day))
    kept = kept[np.argsort(person[kept], kind="stable")]
    tested = _visits(lives, muscle)
    has_history = tested[1] - lives.entry[tested[0]] >= muscle["days_after_entry"]
    return {
        "fried": _examined(lives, fried["measures"], person[kept], day[kept]),
        "sarcopenia": _examined(lives, muscle["measures"], tested[0][has_history], tested[1][has_history]),
        "kihon": _kihon(lives, spec["kihon"], *first),
        "outcomes": _disability(lives, spec["disability"]),
    }


def sexes(is_male: Array) -> pa.Array:
    return pa.array(["female", "male"]).take(is_male.astype(int))


def _visits(lives: Lives, spec: Spec) -> tuple[Array, Array]:
    person = np.flatnonzero(lives.rng.random(lives.count) < spec["invited"])
    day = lives.rng.integers(day_of(spec["from"]), day_of(spec["to"]) + 1, len(person))
    covered = lives.is_covered(person, day)
    return person[covered], day[covered]


def _body(lives: Lives, person: Array, day: Array) -> dict[str, Array]:
    height = measured(lives, settings("measurements")["height_cm"], person, day)
    bmi = measured(lives, settings("care")["labs"]["bmi"], person, day)
    return {"height_cm": height, "weight_kg": (bmi * (height / 100) ** 2).round(1)}


def _examined(lives: Lives, measures: Spec, person: Array, day: Array) -> pa.Table:
    columns = {"person_id": lives.ids.take(person), "date": dates(day), "sex": sexes(lives.male[person])}
    columns |= _body(lives, person, day)
    for name, spec in measures.items():
        columns[name] = pa.array(measured(lives, spec, person, day), mask=lives.rng.random(len(day)) < spec["missing"])
    return pa.table(columns)


def _kihon(lives: Lives, spec: Spec, person: Array, day: Array) -> pa.Table:
    rng, body = lives.rng, _body(lives, person, day)
    is_yes = {12: body["weight_kg"] / (body["height_cm"] / 100) ** 2 < spec["low_bmi"]}
    outlook = rng.normal(0, spec["between_people"], len(person))
    for domain in spec["domains"].values():
        level = lives.score(domain, person, day) + outlook + rng.normal(0, domain["sd"], len(person))
        for item, odds, loading in zip(domain["items"], domain["odds"], domain["loadings"], strict=True):
            scores_a_point = rng.logistic(size=len(person)) < np.log(odds) + loading * level
            is_yes[item] = scores_a_point != (item in spec["point_for_no"])
    answers = {
        f"q{item}": pa.array(np.where(is_yes[item], "yes", "no"), mask=rng.random(len(person)) < spec["missing"])
        for item in sorted(is_yes)
    }
    return pa.table({"person_id": lives.ids.take(person), **answers, **body})


def _disability(lives: Lives, spec: Spec) -> pa.Table:
    day = lives.first(spec, since=lives.entry)
    day = np.where((day >= lives.gap_start) & (day < lives.gap_end), lives.gap_end, day)  # Noticed on return.
    person = np.flatnonzero(day <= lives.exit)
    outcome = pa.repeat("disability", len(person))
    return pa.table({"person_id": lives.ids.take(person), "date": dates(day[person]), "outcome": outcome})
