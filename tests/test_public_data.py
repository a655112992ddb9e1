"""Real and synthetic sources as they are published. Every count is also made here, with pandas alone."""

import pandas as pd
import pytest

import geras
from geras.cli import main

import naive
from helpers import column, shared, write


def read(folder, pattern):
    files = sorted(shared(f"data/{folder}").glob(pattern))
    return pd.concat(
        pd.read_csv(file, dtype=str, na_values=[" "], sep="|" if "rif" in folder else ",") for file in files
    )


def scored(result, name):
    return set(result.person_id[result[name].notna()])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def run(folder):
        out = tmp_path_factory.mktemp(folder)
        assert (
            main(
                [
                    "score",
                    str(shared(f"data/{folder}")),
                    "-o",
                    str(out / "s.csv"),
                    "--report",
                    str(out / "r.html"),
                ]
            )
            == 0
        )
        assert sorted(path.name for path in out.iterdir()) == ["r.html", "s.csv"]
        return pd.read_csv(out / "s.csv", dtype={"person_id": str})

    return run


def test_mimic_iv(run):
    result = run("mimic_iv_demo")
    stays = read("mimic_iv_demo", "hosp/admissions*").assign(day=lambda t: pd.to_datetime(t.dischtime).dt.normalize())
    diagnoses = read("mimic_iv_demo", "hosp/diagnoses_icd*").merge(stays[["hadm_id", "day"]])
    last = diagnoses.groupby("subject_id").day.transform("max")
    has_race = ~stays.race.isin(["UNKNOWN", "UNABLE TO OBTAIN", "PATIENT DECLINED TO ANSWER"])
    recent_icd10 = diagnoses[(diagnoses.icd_version == "10") & ((last - diagnoses.day).dt.days < 730)]

    assert column(result, "index_date") == dict(zip(diagnoses.subject_id, last.dt.strftime("%Y-%m-%d"), strict=True))
    assert scored(result, "segal") == set(stays.subject_id[has_race])
    assert scored(result, "hfrs") == set(recent_icd10.subject_id)
    counts = {name: len(scored(result, name)) for name in ("charlson", "kim", "va_fi", "segal", "hfrs")}
    assert counts == {"charlson": 100, "kim": 100, "va_fi": 100, "segal": 85, "hfrs": 44}


def in_fee_for_service(folder, year):
    people = read(folder, f"*_{year}_Beneficiary*")
    months = people[["BENE_HI_CVRAGE_TOT_MONS", "BENE_SMI_CVRAGE_TOT_MONS", "BENE_HMO_CVRAGE_TOT_MONS"]].astype(int)
    return set(people.DESYNPUF_ID[(months == [12, 12, 0]).all(axis=1) & people.BENE_DEATH_DT.isna()])


@pytest.mark.parametrize(
    ("folder", "people", "one_year", "three_years"),
    [("desynpuf_500", 500, 269, 229), ("desynpuf_10k_inpatient", 10_000, 5413, 4567)],
)
def test_desynpuf(run, folder, people, one_year, three_years):
    result = run(folder)
    covered = [in_fee_for_service(folder, year) for year in (2008, 2009, 2010)]

    assert set(result.index_date) == {"2010-12-31"}
    assert scored(result, "kim") == scored(result, "segal") == scored(result, "charlson") == covered[2]
    assert scored(result, "va_fi") == set.intersection(*covered)
    assert (len(result), len(covered[2]), len(scored(result, "va_fi"))) == (people, one_year, three_years)
    assert set(result.hfrs_status) <= {
        "missing: needs ICD-10 codes, and the data hold ICD-9",
        "missing: died by the index date",
    }


def test_desynpuf_scores_against_the_naive_scorer():
    events = {}
    for kind, setting in (
        ("Inpatient", "inpatient"),
        ("Outpatient", "outpatient"),
        ("Carrier", "outpatient"),
    ):
        claims = read("desynpuf_500", f"*{kind}*")
        claims["day"] = pd.to_datetime(claims.groupby("CLM_ID").CLM_THRU_DT.transform("first"))
        claims["admitted"] = pd.to_datetime(claims.get("CLM_ADMSN_DT", claims.day))
        for system, pattern in (("icd9cm", "DGNS"), ("icd9proc", "PRCDR"), ("hcpcs", "HCPCS")):
            long = claims.melt(["DESYNPUF_ID", "day", "admitted"], list(claims.filter(regex=pattern))).dropna()
            for person, day, admitted, _, code in long.itertuples(index=False):
                events.setdefault(person, []).append(naive.Event(day.date(), system, code, setting, admitted.date()))
    people = read("desynpuf_500", "*2009_Beneficiary*").set_index("DESYNPUF_ID")
    day = pd.Timestamp("2009-12-31").date()
    result = geras.score(shared("data/desynpuf_500"), as_of=day).dropna(subset="kim")

    assert len(result) > 250
    for name in ("segal", "kim", "charlson", "elixhauser"):
        expected = []
        for person, row in people.loc[result.person_id].iterrows():
            sex, race = (
                {"1": "male", "2": "female"}[row.BENE_SEX_IDENT_CD],
                "white" if row.BENE_RACE_CD == "1" else "other",
            )
            who = naive.Person(pd.Timestamp(row.BENE_BIRTH_DT).date(), sex, race)
            expected.append(naive.score(name, who, events.get(person, []), day))
        assert result[name].tolist() == pytest.approx(expected, abs=1e-9), name


def test_medicare_rif(run):
    result = run("cms_rif_synthea")
    years = read("cms_rif_synthea", "beneficiary_2*")
    assert scored(result, "kim") == scored(result, "charlson") == set(years.BENE_ID[years.RFRNC_YR == "2021"])
    assert len(scored(result, "kim")) == 3
    # The file named for 2018 holds 2019 again, so no one is covered for three years.
    assert "2018" not in set(years.RFRNC_YR)
    assert scored(result, "va_fi") == set()


def test_medicare_rif_claims_of_every_type_are_read():
    events = geras.load(shared("data/cms_rif_synthea")).to_pandas("events")
    diagnoses = events[events.system == "icd10cm"]
    kinds = {
        "inpatient": "inpatient",
        "nursing": "snf",
        "home": "hha",
        "hospice": "hospice",
        "equipment": "dme",
        "outpatient": "[oc][ua][tr]*",
    }
    for setting, name in kinds.items():
        claims = read("cms_rif_synthea", f"{name}.csv")
        long = claims.melt("CLM_ID", list(claims.filter(regex=r"DGNS(_E)?_CD"))).dropna()
        ours = diagnoses[diagnoses.setting == setting]
        assert set(zip(ours.stay_id, ours.code, strict=True)) == set(zip(long.CLM_ID, long.value, strict=True))


def test_charlson_of_each_admission_against_r(tmp_path):
    source = write(tmp_path, "source.toml", f"""
        [events]
        file = '{shared("data/mimic_iv_demo/hosp/diagnoses_icd.csv.gz")}'
        columns = {{ person_id = "hadm_id", code = "icd_code", version = "icd_version" }}
    """)  # fmt: skip
    result = geras.score(source, "charlson,charlson_quan2011")
    answers = read("reference_stats", "charlson_mimic_iv_demo.csv").rename(columns={"hadm_id": "person_id"})
    answers = answers.astype({"score_charlson": int, "score_quan": int})
    assert len(answers) == 275
    assert column(result, "charlson") == column(answers, "score_charlson")
    assert column(result, "charlson_quan2011") == column(answers, "score_quan")


def naive_charlson(rows):
    """Of (person, system, code) rows with no dates."""
    day = pd.Timestamp("2000-01-01").date()
    events = {}
    for person, system, code in rows:
        events.setdefault(person, []).append(naive.Event(day, system, code.replace(".", ""), None, None))
    return {person: naive.score("charlson", None, own, day) for person, own in events.items()}


def test_hospital_discharge_survey(tmp_path):
    file = shared("data/discharges/nhds2010.csv")
    source = write(tmp_path, "source.toml", f"""
        [events]
        file = '{file}'
        system = "icd9cm"
        setting = "inpatient"
        columns = {{ person_id = "recid", code = ["dx1", "dx2", "dx3corr"] }}
        [people]
        file = '{file}'
        where = {{ ageu = 1 }}
        columns = {{ person_id = "recid" }}
        values.sex = {{ 1 = "male", 2 = "female" }}
        values.race = {{ 1 = "white", 2 = "black", 9 = "unknown", "*" = "other" }}
    """)  # fmt: skip
    result, survey = geras.score(source), read("discharges", "nhds2010.csv")
    long = survey.melt("recid", ["dx1", "dx2", "dx3corr"]).dropna()
    assert column(result, "charlson") == naive_charlson((p, "icd9cm", c) for p, _, c in long.itertuples(index=False))
    assert scored(result, "segal") == set(survey.recid[(survey.ageu == "1") & (survey.race != "9")])
    assert len(result) == 2210


def test_pathology_codes_in_who_icd10(tmp_path):
    source = write(tmp_path, "source.toml", f"""
        [events]
        file = '{shared("data/discharges/uranium_pathology.csv")}'
        system = "icd10"
        columns = {{ person_id = "case", code = "icd10" }}
    """)  # fmt: skip
    result, rows = geras.score(source), read("discharges", "uranium_pathology.csv")
    assert column(result, "charlson") == naive_charlson((p, "icd10cm", c) for p, c in rows.itertuples(index=False))
    assert len(scored(result, "hfrs")) == 334
    assert all("WHO ICD-10 codes read with ICD-10-CM lists" in status for status in result.va_fi_status)


def test_diagnoses_and_procedures_in_one_column(tmp_path):
    entry = f"""
        [[events]]
        file = '{shared("data/discharges/mdcr.csv.gz")}'
        columns = {{ person_id = "patid", version = "icdv" }}
    """
    source = write(tmp_path, "source.toml", f'{entry}where.dx = 1\n{entry}where.dx = 0\nkind = "procedure"')
    result, rows = geras.score(source, "charlson"), read("discharges", "mdcr.csv.gz")
    coded = rows[(rows.dx == "1") & (rows.code != "-------")]
    expected = naive_charlson((p, f"icd{v}cm", c) for p, v, c, _ in coded.itertuples(index=False))
    assert column(result, "charlson") == dict.fromkeys(rows.patid) | expected
    assert len(result) == 38_262
