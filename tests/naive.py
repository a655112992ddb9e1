"""Every instrument, one person at a time, straight from the reference tables. It shares no code with geras."""

import csv
import gzip
import math
from collections import defaultdict, namedtuple
from datetime import timedelta
from functools import cache

from helpers import shared

Event = namedtuple("Event", "date system code setting admitted")
Person = namedtuple("Person", "birth_date sex race")
WINDOWS = {"segal": 183, "segal_race_free": 183, "hfrs": 730, "va_fi": 1095}
_SYSTEMS = {"icd10": "icd10cm", "cpt": "hcpcs", "cpt_hcpcs": "hcpcs", "icd9cm_procedure": "icd9proc"}


@cache
def reference(name):
    path = shared(f"reference/{name}")
    with (gzip.open if name.endswith(".gz") else open)(path, "rt", encoding="utf-8", newline="") as lines:
        return [row | {"system": _SYSTEMS.get(row.get("system"), row.get("system"))} for row in csv.DictReader(lines)]


@cache
def first_year():
    """The fiscal year in which each ICD-10-CM code could first be billed."""
    return {r["code"]: int(r["first_billable_fy"]) for r in reference("icd10cm_codes.csv.gz") if r["first_billable_fy"]}


def _matches(row, code):
    first, last = row["code_from"], row["code_to"]
    return {
        "exact": code == first,
        "prefix": code.startswith(first),
        "range": len(code) == len(first) and first <= code <= last and code[-1].isdigit(),
        "category_range": first <= code[:3] <= last,
    }[row["match"]]


@cache
def _rows_by_system(name):
    rows = defaultdict(list)
    for row in reference(name):
        rows[row["system"]].append(row)
    return rows


@cache
def _variables(name):
    return {row["code"]: row["variable"] for row in reference(name)}


@cache
def _by_prefix(name, version):
    found = defaultdict(set)
    for row in reference(name):
        if row["version"] == version:
            found[row["system"], row["prefix"]].add(row["condition"])
    return found


def comorbidities(name, version, system, code):
    listed = _by_prefix(name, "quan2005" if system == "icd10cm" else version)
    return set().union(*(listed.get((system, code[:length]), ()) for length in range(1, len(code) + 1)))


def variables(index, system, code):
    """Which of Segal's or Kim's variables a code sets."""
    if system == "icd10cm":
        name = "segal_cfi_icd10cm_derived.csv" if index == "segal" else "kim_cfi_icd10cm_approximate.csv.gz"
        return {_variables(name).get(code)} - {None}
    return {row["variable"] for row in _rows_by_system(f"{index}_cfi_codes.csv")[system] if _matches(row, code)}


def in_segals_charlson(system, code):
    if system == "icd10cm":
        return bool(comorbidities("charlson_codes.csv", "quan2005", system, code) - {"malignancy", "metastatic_tumor"})
    return any(_matches(row, code) for row in _rows_by_system("segal_cfi_charlson_codes.csv")[system])


@cache
def _va_tables():
    listed, relatives = defaultdict(set), defaultdict(list)
    for row in reference("va_fi_codes.csv"):
        listed[row["system"], row["code"]].add(row["deficit"])
    for code, year in first_year().items():
        for length in range(3, len(code) + 1) if year <= 2021 else ():
            relatives[code[:length]].append(code)
    return listed, relatives


def deficits(system, code):
    """A code newer than the list has the deficits that all its nearest older relatives share."""
    listed, relatives = _va_tables()
    if system != "icd10cm" or first_year()[code] <= 2021:
        return listed.get((system, code), set())
    nearest = next((relatives[code[:n]] for n in range(len(code), 2, -1) if code[:n] in relatives), [])
    return set.intersection(*(listed.get((system, old), set()) for old in nearest)) if nearest else set()


def _comorbidity_score(events, name, version, weight):
    held = set().union(*(comorbidities(f"{name}_codes.csv", version, e.system, e.code) for e in events))
    rows = reference(f"{name}_weights.csv")
    return sum(int(row[weight]) for row in rows if row["condition"] in held and row["superseded_by"] not in held)


def _segal(events, person, day, race_term):
    events = [e for e in events if e.setting in ("inpatient", "outpatient")]
    weight = {row["variable"]: float(row["coefficient"]) for row in reference("segal_cfi_model.csv")}

    def counts_for_charlson(event):
        if event.system not in ("icd9cm", "icd10cm"):
            return True
        if event.setting == "inpatient":
            is_infarct = event.code.startswith("410" if event.system == "icd9cm" else ("I21", "I22"))
            return not is_infarct or (event.date - event.admitted).days + 1 > 2
        same = [e for e in events if (e.system, e.code) == (event.system, event.code)]
        return any(e.setting == "inpatient" or abs((e.date - event.date).days) > 30 for e in same)

    held = set().union(*(variables("segal", e.system, e.code) for e in events))
    if any(in_segals_charlson(e.system, e.code) and counts_for_charlson(e) for e in events):
        held.add("charlson_above_zero")
    if any(e.setting == "inpatient" for e in events):
        held.add("admission_past_6_months")
    total = weight["intercept"] + sum(weight[variable] for variable in held)
    total += weight["age_years"] * (day - person.birth_date).days / 365.25
    total += weight["male_sex"] * (person.sex == "male") + weight["white_race"] * race_term
    return 1 / (1 + math.exp(-total))


def score(instrument, person, all_events, day):
    """The score of someone who is alive and covered, or None."""
    events = [e for e in all_events if day - timedelta(WINDOWS.get(instrument, 365)) < e.date <= day]
    if instrument == "segal":
        return None if person.race is None else _segal(events, person, day, person.race == "white")
    if instrument == "segal_race_free":
        return _segal(events, person, day, 0.84)
    if instrument == "kim":
        held = set().union({"0"}, *(variables("kim", e.system, e.code) for e in events))
        return sum(float(row["weight"]) for row in reference("kim_cfi_model.csv") if row["variable"] in held)
    if instrument == "va_fi":
        return len(set().union(*(deficits(e.system, e.code) for e in events))) / 31
    if instrument == "hfrs":
        stays = [e for e in events if e.setting == "inpatient"]
        held = {e.code[:3] for e in stays if e.system == "icd10cm"}
        if not held and any(e.system == "icd9cm" for e in stays):
            return None
        return sum(float(row["points"]) for row in reference("hfrs_points.csv") if row["prefix"] in held)
    if instrument == "elixhauser":
        return _comorbidity_score(events, "elixhauser", "quan2005", "weight_van_walraven")
    version = "deyo1992" if "deyo" in instrument else "quan2005"
    return _comorbidity_score(
        events, "charlson", version, "weight_quan2011" if "2011" in instrument else "weight_charlson1987"
    )
