"""What is recorded at each encounter: diagnoses, procedures, drugs and laboratory results."""

from typing import Any

import numpy as np
import pyarrow as pa

from geras.records.systems import US_CHANGE_OVER
from geras.simulate.background import background
from geras.simulate.encounters import kinds
from geras.simulate.lives import FIRST_DAY, NEVER, Array, Lives, Spec, dates, day_of, settings
from geras.simulate.measurements import measured

_TEXT, _NUMBER = pa.string(), pa.float64()
_CODE = pa.schema({"system": _TEXT, "code": _TEXT, "unit": _TEXT, "low": _NUMBER, "high": _NUMBER, "group": _TEXT})


class Chart:
    """The events of a chunk. `first_coded` holds the day of each person's first code for each named condition."""

    def __init__(self, lives: Lives, encounters: Array) -> None:
        self.lives, self.rng, self.encounters = lives, lives.rng, encounters
        self.person, self.day = encounters["person"].astype(np.intp), encounters["day"].copy()
        self.first_coded: dict[str, Array] = {}
        self._codes: list[dict[str, Any]] = []
        self._rows: list[tuple[Array, Array, Array]] = []
        conditions = settings("conditions")
        self._fractures(conditions["fractures"])
        self._conditions({**conditions["passing"], **conditions["lasting"]})
        self._background(conditions["background"])
        self._diagnosis_codes = len(self._codes)
        self._procedures()
        self._drugs(conditions["lasting"], settings("care")["drugs"])
        self._labs(settings("care")["labs"])

    def table(self) -> pa.Table:
        at, code, value = map(np.concatenate, zip(*self._rows, strict=True))
        order = np.argsort(at, kind="stable")
        at, code, value = at[order], code[order], value[order]
        per_encounter = np.bincount(at)
        position = np.arange(len(at)) - (per_encounter.cumsum() - per_encounter)[at] + 1
        admitted, codes = self.encounters["admitted"], pa.Table.from_pylist(self._codes, _CODE)
        is_stay = admitted < NEVER
        # A nursing stay keeps one identifier over its monthly claims, and each hospital claim has its own.
        stay = np.where(self._of_kind("setting") == "nursing", -admitted - 1, self.day)[is_stay]
        owners = self.lives.ids.take(self.person[is_stay]).to_pylist()
        stay_ids = [f"{who}-{'N' if day < 0 else 'H'}{abs(day)}" for who, day in zip(owners, stay, strict=True)]
        stay_of_row = pa.array((is_stay.cumsum() - 1)[at], mask=~is_stay[at])
        kind = self.encounters["kind"][at]
        return pa.table(
            {
                "person_id": _spread(self.lives.ids, self.person[at]),
                "date": dates(self.day[at]),
                **{name: _spread(codes[name].combine_chunks(), code) for name in ("system", "code")},
                "setting": _spread(pa.array([k["setting"] for k in kinds().values()]), kind),
                "stay_id": _spread(pa.array(stay_ids, _TEXT), stay_of_row),
                "admitted": dates(admitted[at]),
                "position": pa.array(position.astype(np.int32), mask=code >= self._diagnosis_codes),
                "specialty": _spread(pa.array([k.get("specialty") for k in kinds().values()]), kind),
                "value": pa.array(value, mask=np.isnan(value)),
                "unit": _spread(codes["unit"].combine_chunks(), code),
                **{name: codes[name].take(code) for name in ("low", "high")},
                "group": _spread(codes["group"].combine_chunks(), code),
            }
        )

    def _of_kind(self, key: str, usual: Any = 0) -> Array:
        values: Array = np.array([kind.get(key, usual) for kind in kinds().values()])[self.encounters["kind"]]
        return values

    def _chosen(self, chance: Array) -> Array:
        return np.flatnonzero(self.rng.random(len(chance), np.float32) < chance)

    def _record(self, at: Array, codes: list[dict[str, Any]], which: Any = 0, value: Any = np.nan) -> None:
        self._rows.append((at, np.full(len(at), len(self._codes)) + which, np.full(len(at), value)))
        self._codes += codes

    def _diagnose(self, at: Array, icd9: list[str], icd10: list[str], which: Array) -> None:
        is_icd10 = self.day[at] >= day_of(US_CHANGE_OVER)
        for system, codes, era in (("icd9cm", icd9, ~is_icd10), ("icd10cm", icd10, is_icd10)):
            self._record(at[era], [{"system": system, "code": code} for code in codes], which[era] % max(len(codes), 1))

    def _fractures(self, bones: Spec) -> None:
        for number, bone in enumerate(bones.values()):
            at = np.flatnonzero(self.encounters["fracture"] == number)
            self._diagnose(at, bone["icd9"], bone["icd10"], self.encounters["follow_up"][at])

    def _conditions(self, conditions: Spec) -> None:
        fullness = self.lives.coding[self.person] * self._of_kind("coding", 1.0)
        for name, condition in conditions.items():
            chance = fullness * condition["coded"]
            if "clinic" in condition:
                chance[self.encounters["kind"] == list(kinds()).index(condition["clinic"])] = 1
            at = self._chosen(chance)
            at = at[self.day[at] >= day_of(condition.get("since", FIRST_DAY))]
            if name in self.lives.onsets:
                at = at[self.day[at] >= self.lives.onsets[name][self.person[at]]]
            else:
                at = at[self.lives.happens(condition, self.person[at], self.day[at])]
            variant = self.rng.integers(NEVER, size=self.lives.count)[self.person[at]]
            self._diagnose(at, condition["icd9"], condition["icd10"], variant)
            self.first_coded[name] = np.full(self.lives.count, NEVER)
            np.minimum.at(self.first_coded[name], self.person[at], self.day[at].astype(int))

    def _background(self, spec: Spec) -> None:
        rng, codes = self.rng, background()
        counts = rng.poisson(spec["per_encounter"] * self.lives.coding[self.person] * self._of_kind("coding", 1.0))
        has_diagnosis = np.bincount(np.concatenate([at for at, *_ in self._rows]), minlength=len(counts)) > 0
        at = np.repeat(np.arange(len(counts)), np.maximum(counts, ~has_diagnosis))
        person = self.person[at]
        own = rng.random((self.lives.count, spec["own_problems"]))[
            person, rng.integers(0, spec["own_problems"], len(at))
        ]
        draw = np.where(rng.random(len(at)) < spec["recurring"], own, rng.random(len(at)))
        of_women, of_men = (np.searchsorted(shares.cumsum()[:-1], draw) for shares in codes.shares)
        which = np.where(self.lives.male[person], of_men, of_women)
        at, which = np.divmod(np.unique(at * NEVER + which), NEVER)
        self._diagnose(at, codes.icd9, codes.icd10, which)

    def _procedures(self) -> None:
        for number, kind in enumerate(kinds().values()):
            if codes := [{"system": "hcpcs", "code": code} for code in kind.get("hcpcs", [])]:
                at = np.flatnonzero(self.encounters["kind"] == number)
                self._record(at, codes, self.rng.integers(len(codes), size=len(at)))

    def _drugs(self, conditions: Spec, spec: Spec) -> None:
        chance = self._of_kind("prescribing")
        for name, condition in conditions.items():
            if drugs := [{"system": "drug", "code": d, "group": g} for d, g in condition.get("drugs", {}).items()]:
                is_treated = self.rng.random(self.lives.count) < condition.get("treated", spec["treated"])
                at = self._chosen(chance)
                at = at[is_treated[self.person[at]] & (self.day[at] >= self.lives.onsets[name][self.person[at]])]
                self._record(at, drugs, self.rng.integers(len(drugs), size=self.lives.count)[self.person[at]])

    def _labs(self, labs: Spec) -> None:
        tested = self._chosen(self._of_kind("testing"))
        for name, lab in labs.items():
            at = tested[self.rng.random(len(tested)) < lab["ordered"]]
            code = {"system": "lab", "code": name, "unit": lab["unit"], "low": lab["low"], "high": lab["high"]}
            self._record(at, [code], value=measured(self.lives, lab, self.person[at], self.day[at]))


def _spread(labels: pa.Array, which: Any) -> pa.Array:
    """Each row's label, without a copy of its text."""
    return labels.dictionary_encode().take(which)
