"""Contacts with care: visits, hospital claims, nursing-home claims and the care of fractures."""

from typing import Any

import numpy as np

from geras.simulate.lives import NEVER, Array, Lives, Spec, settings

# `kind` is a place in care.toml's encounters. `fracture` is one in conditions.toml's fractures, or -1.
ENCOUNTER = np.dtype([(name, np.int32) for name in ("person", "day", "kind", "admitted", "fracture", "follow_up")])


def kinds() -> dict[str, Spec]:
    return dict(settings("care")["encounters"])


def encounters(lives: Lives) -> tuple[Array, Array]:
    """Every encounter, by person and day; and each person's true number of hospital stays."""
    care = settings("care")
    visits = [_rows(name, *lives.occurrences(kind)) for name, kind in kinds().items() if "per_year" in kind]
    fracture_visits, fracture_stays = _fractures(lives, care["fractures"])
    admissions = np.concatenate([_rows("hospital", *lives.occurrences(care["admissions"])), fracture_stays])
    stays = _stays(lives, admissions, care["admissions"])
    claims = [_hospital_claims(lives, stays, care["admissions"]), _nursing_claims(lives, stays, care["nursing"])]
    rows = np.concatenate([*visits, fracture_visits, *claims])
    return _in_order(rows[lives.is_covered(rows["person"], rows["day"])]), np.bincount(
        stays["person"], None, lives.count
    )


def _rows(kind: str, person: Array, day: Array, **fields: Any) -> Array:
    rows = np.zeros(len(person), ENCOUNTER)
    usual = {"person": person, "day": day, "kind": list(kinds()).index(kind), "admitted": NEVER, "fracture": -1}
    for name, values in (usual | fields).items():
        rows[name] = values
    return rows


def _in_order(rows: Array) -> Array:
    return rows.take(np.argsort(rows["person"].astype(np.int64) * NEVER + rows["day"], kind="stable"))


def _stays(lives: Lives, starts: Array, spec: Spec) -> Array:
    """Stays dated at discharge. Those that would touch an earlier one are dropped, so the rest are truly apart."""
    stays = _in_order(starts)
    person = stays["person"]
    stays["admitted"] = stays["day"]
    days = np.ceil(lives.rng.lognormal(np.log(spec["median_days"]), spec["spread"], len(stays)))
    stays["day"] = np.minimum(stays["admitted"] + days, lives.covered_until(person, stays["admitted"]))
    offset = person.astype(np.int64) * NEVER
    is_apart = np.ones(len(stays), bool)
    is_apart[1:] = (offset + stays["admitted"])[1:] > np.maximum.accumulate(offset + stays["day"])[:-1] + 1
    return stays[is_apart]


def _hospital_claims(lives: Lives, stays: Array, spec: Spec) -> Array:
    is_split = (stays["day"] - stays["admitted"] >= 3) & (lives.rng.random(len(stays)) < spec["split"])
    first, second = stays[is_split], stays[is_split]
    first["day"] = lives.rng.integers(first["admitted"] + 1, first["day"] - 1)
    # The second claim overlaps the first, or is a transfer on the same day or the next.
    second["admitted"] = first["day"] + lives.rng.integers(-1, 2, len(first))
    return np.concatenate([stays[~is_split], first, second])


def _nursing_claims(lives: Lives, hospital: Array, spec: Spec) -> Array:
    sent = hospital[lives.happens(spec["after_hospital"], hospital["person"], hospital["day"])]
    starts = [_rows("nursing", sent["person"], sent["day"]), _rows("nursing", *lives.occurrences(spec["from_home"]))]
    stays = _stays(lives, np.concatenate(starts), spec)
    bills = np.maximum(1, -((stays["admitted"] - stays["day"]) // spec["billed_days"]))
    claims = np.repeat(stays, bills)
    number = np.arange(len(claims)) - np.repeat(bills.cumsum() - bills, bills) + 1
    claims["day"] = np.minimum(claims["day"], claims["admitted"] + number * spec["billed_days"])
    return claims


def _fractures(lives: Lives, spec: Spec) -> tuple[Array, Array]:
    """The visits for fractures, and the admissions."""
    rng, bones = lives.rng, settings("conditions")["fractures"].values()
    person, day = lives.occurrences(spec)
    bone = rng.choice(len(bones), len(person), p=[b["share"] for b in bones])
    is_admitted = rng.random(len(person)) < np.array([b["admitted"] for b in bones])[bone]
    again = np.repeat(np.arange(len(person)), rng.poisson(spec["follow_ups"], len(person)))
    soonest, latest = spec["follow_up_days"]
    later = day[again] + rng.integers(soonest, latest, len(again))
    visits = [
        _rows("fracture_clinic", person, day, fracture=bone)[~is_admitted],
        _rows("fracture_clinic", person[again], later, fracture=bone[again], follow_up=1),
    ]
    return np.concatenate(visits), _rows("hospital", person, day, fracture=bone)[is_admitted]
