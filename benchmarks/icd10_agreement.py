"""How closely each index in ICD-10-CM agrees with its ICD-9 form, when the same claims are mapped forward.

    python benchmarks/icd10_agreement.py DESYNPUF_FOLDER GEM_FILE

GEM_FILE is the CMS forward General Equivalence Mapping as a table of icd9cm, icd10cm, no_map, scenario and
choice_list. Where it offers alternatives, one is drawn for each person and code, so that a code that recurs in
ICD-9 recurs in ICD-10. Procedures stay as they are.
"""

import random
import sys

import pandas as pd

import geras
from geras.instruments.definition import built_in
from geras.stats.agreement import cohen_kappa

INSTRUMENTS = ["segal", "segal_race_free", "kim", "charlson_deyo", "va_fi", "charlson", "elixhauser"]
YEAR_ENDS = ["2008-12-31", "2009-12-31", "2010-12-31"]


def mapped_forward(events, gem):
    scenarios = {}
    for (code, _), rows in gem[gem.no_map == "0"].groupby(["icd9cm", "scenario"]):
        scenarios.setdefault(code, []).append(list(rows.groupby("choice_list").icd10cm.agg(list)))

    def forward(person, code):
        draw = random.Random(f"{person} {code}")
        return [draw.choice(choices) for choices in draw.choice(scenarios.get(code, [[]]))]

    diagnoses = events[events.system == "icd9cm"]
    codes = list(map(forward, diagnoses.person_id, diagnoses.code))
    print(f"{sum(not found for found in codes) / len(codes):.2%} of {len(codes):,} diagnoses have no mapping.\n")
    new = diagnoses.assign(system="icd10cm", code=codes).explode("code").dropna(subset="code")
    return pd.concat([new, events[events.system != "icd9cm"]])


def main(folder, gem_file):
    records = geras.load(folder)
    people, events = records.to_pandas("people"), records.to_pandas("events")
    dates = people[["person_id"]].merge(pd.DataFrame({"index_date": YEAR_ENDS}), how="cross")
    # Cover is left out, so that only windows with a diagnosis are scored. Empty ones would agree for nothing.
    old, new = (
        geras.score({"people": people, "events": rows}, INSTRUMENTS, index_dates=dates)
        for rows in (events, mapped_forward(events, pd.read_csv(gem_file, dtype=str)))
    )
    print("| instrument | windows | identical | mean, ICD-9 | mean, ICD-10 | Spearman | same band | kappa for frail |")
    print("| --- |" + " --: |" * 7)
    for name in INSTRUMENTS:
        both = old[name].notna() & new[name].notna()
        before, after = old[name][both].astype(float), new[name][both].astype(float)
        cells = [f"{both.sum():,}", f"{(before == after).mean():.0%}", f"{before.mean():.3f}", f"{after.mean():.3f}"]
        cells += [f"{before.rank().corr(after.rank()):.3f}", "", ""]
        if frail := built_in(name).frail_bands:
            bands = [scores[f"{name}_band"][both] for scores in (old, new)]
            kappa = cohen_kappa(pd.crosstab(*(band.isin(frail) for band in bands)))
            cells[-2:] = [f"{(bands[0] == bands[1]).mean():.0%}", f"{kappa:.2f}"]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
