"""NHANES 2011-2014, laid out as a health system's records.

The data are the National Center for Health Statistics', and may be used only for statistical analysis. The folder
holds `2011-2012/` and `2013-2014/`, each with its tables as gzipped SAS transport files (`DEMO_G.xpt.gz`) and its
public linked mortality file.

NHANES has no claims and no dates. What people report that a doctor told them stands in for diagnoses, and each
person is given a day in the middle of the half-year in which they were examined.
"""

from pathlib import Path

import pandas as pd

CYCLES = {"2011-2012": "G", "2013-2014": "H"}
RACES = {1: "hispanic", 2: "hispanic", 3: "white", 4: "black", 6: "asian", 7: "other"}
# A yes to each question, and the model-written ICD-10-CM code that stands for it.
CONDITIONS = {
    "MCQ": {
        "MCQ010": "J45.909",  # Asthma.
        "MCQ053": "D64.9",  # Treated for anaemia.
        "MCQ070": "L40.9",  # Psoriasis.
        "MCQ084": "R41.81",  # Worsening confusion or memory.
        "MCQ140": "H54.7",  # Trouble seeing.
        "MCQ160A": "M19.90",  # Arthritis.
        "MCQ160B": "I50.9",  # Heart failure.
        "MCQ160C": "I25.10",  # Coronary heart disease.
        "MCQ160D": "I20.9",  # Angina.
        "MCQ160E": "I25.2",  # Heart attack.
        "MCQ160F": "I63.9",  # Stroke.
        "MCQ160G": "J43.9",  # Emphysema.
        "MCQ160K": "J42",  # Chronic bronchitis.
        "MCQ160L": "K76.9",  # Liver disease.
        "MCQ160M": "E07.9",  # Thyroid disease.
        "MCQ160N": "M10.9",  # Gout.
        "MCQ220": "Z85.9",  # Cancer.
    },
    "BPQ": {"BPQ020": "I10", "BPQ080": "E78.5"},  # High blood pressure, and cholesterol.
    "DIQ": {"DIQ010": "E11.9", "DIQ080": "E11.319"},  # Diabetes, and its retinopathy.
    "KIQ_U": {"KIQ022": "N18.9", "KIQ026": "N20.0", "KIQ044": "N39.41"},  # Weak kidneys, stones, urge incontinence.
    "SLQ": {"SLQ060": "G47.9"},  # Sleep disorder.
}


class Survey:
    def __init__(self, folder, min_age, examined_only=True):
        self.folder = Path(folder)
        demographics = self._read("DEMO")
        is_kept = demographics.RIDEXMON.notna() | (not examined_only)
        self.demographics = demographics[(min_age <= demographics.RIDAGEYR) & is_kept]
        year = self.demographics.SDDSRVYR.map({7: 2012, 8: 2014})
        month = self.demographics.RIDEXMON.map({1: 2, 2: 8})
        self.examined = pd.to_datetime({"year": year, "month": month, "day": 1})

    def _read(self, name):
        parts = [
            pd.read_sas(self.folder / c / f"{name}_{letter}.xpt.gz", format="xport", encoding="latin-1")
            for c, letter in CYCLES.items()
        ]
        table = pd.concat(parts).round(6)  # pandas reads a zero as 5e-79.
        return table.set_index(table.SEQN.astype(int).rename("person_id"))

    def table(self, name):
        """A table with one row a person."""
        return self._read(name).reindex(self.examined.index)

    def rows(self, name):
        """A table with any number."""
        table = self._read(name)
        return table[table.index.isin(self.examined.index)]

    def best_grip(self):
        return self.table("MGX").filter(regex=r"^MGXH\dT\d$").max(axis=1)

    def records(self, *more_events):
        """The `people`, `events` and `coverage` that geras reads."""
        places = {"person_id": (0, 6), "dead": (15, 16), "months": (45, 48)}
        files = sorted(self.folder.glob("*/*_MORT_2019_PUBLIC.dat"))
        linked = pd.concat(pd.read_fwf(f, colspecs=[*places.values()], names=[*places], na_values=".") for f in files)
        linked = linked.set_index("person_id").reindex(self.examined.index)
        last_seen = self.examined + pd.to_timedelta(((linked.months + 0.5) * 30.4375).round().fillna(0), "D")
        people = {
            "birth_date": self.examined - pd.to_timedelta(((self.demographics.RIDAGEYR + 0.5) * 365.25).round(), "D"),
            "sex": self.demographics.RIAGENDR.map({1: "male", 2: "female"}),
            "race": self.demographics.RIDRETH3.map(RACES),
            "death_date": last_seen.where(linked.dead == 1),
        }
        events = [self.events(self.table("HUQ").HUQ071 == 1, system="icd10cm", code="R69", setting="inpatient")]
        for name, codes in CONDITIONS.items():
            answers = self.table(name)
            events += [
                self.events(answers[q] == 1, system="icd10cm", code=c, setting="outpatient") for q, c in codes.items()
            ]
        return {
            "people": pd.DataFrame(people),
            "events": pd.concat([*events, *more_events]),
            "coverage": pd.DataFrame({"start": self.examined - pd.Timedelta(days=3 * 365), "end": last_seen}),
        }

    def events(self, whose, **columns):
        """An event a month before the examination, for each true value of a series by person."""
        day = self.examined.reindex(whose.index) - pd.Timedelta(days=30)
        return pd.DataFrame({"date": day, **columns})[whose.to_numpy()]
