"""Medicare, MIMIC-III and source.toml, on small files written here."""

import pandas as pd
import pytest

import geras
from geras.api.reading import opened
from geras.studies.undiagnosed.settings import Undiagnosed

from helpers import error_of, scores, statuses, write

BENEFICIARY = "DESYNPUF_ID,BENE_BIRTH_DT,BENE_DEATH_DT,BENE_SEX_IDENT_CD,BENE_RACE_CD,"
BENEFICIARY += "BENE_HI_CVRAGE_TOT_MONS,BENE_SMI_CVRAGE_TOT_MONS,BENE_HMO_CVRAGE_TOT_MONS"
NOT_COVERED = "missing: not covered for the window (Parts A and B without managed care)"


@pytest.fixture
def desynpuf(tmp_path):
    write(tmp_path, "DE1_0_2009_Beneficiary.csv", f"""
        {BENEFICIARY}
        split,19300101,,1,1,12,12,0
        orphan,19300101,,1,1,12,12,0
        quiet,19300101,,2,2,12,12,0
        advantage,19300101,,2,1,12,12,12
        part_year,19300101,,2,1,12,8,0
        died,19300101,20090801,2,1,8,8,0
    """)  # fmt: skip
    write(tmp_path, "DE1_0_Outpatient_Claims.csv", """
        DESYNPUF_ID,CLM_ID,SEGMENT,CLM_THRU_DT,ICD9_DGNS_CD_1,ICD9_DGNS_CD_2
        split,1,2,,4280,
        split,1,1,20091231,4019,
        orphan,2,2,,4280,
    """)  # fmt: skip
    return tmp_path


def test_a_segment_takes_its_claims_date_and_one_without_a_sibling_is_set_aside(desynpuf):
    assert scores(desynpuf)["split"] == 1
    assert statuses(desynpuf)["orphan"] == "adapted: a row that could change the score was set aside"
    assert [(p.rows, p.first) for p in geras.check(desynpuf).problems] == [
        (1, 'DE1_0_Outpatient_Claims.csv, row 4, column "CLM_THRU_DT"')
    ]


def test_a_member_of_medicare_advantage_has_no_score_and_is_never_robust(desynpuf):
    result = geras.score(desynpuf, "kim,charlson").set_index("person_id")
    assert result.loc["quiet", ["charlson", "kim", "kim_band"]].tolist() == [0, 0.10288, "robust"]
    assert result.loc["advantage", ["kim", "kim_band"]].isna().all()
    assert result.kim_status["advantage"] == NOT_COVERED


def test_a_part_year_is_cover_only_when_a_death_explains_it(desynpuf):
    found = statuses(desynpuf, as_of="2009-07-01", window=150)
    assert (found["died"], found["part_year"]) == (found["quiet"], NOT_COVERED)


@pytest.mark.parametrize(
    ("entitled", "managed", "year"),
    [
        ("MDCR_ENTLMT_BUYIN_IND_{:02}", "HMO_IND_{:02}", "BENE_ENROLLMT_REF_YR"),
        ("BUYIN{:02}", "HMOIND{:02}", "RFRNC_YR"),
    ],
)
def test_rif_cover_follows_the_months(tmp_path, entitled, managed, year):
    months = {
        "whole": ("3333CCCC3333", "000044440000"),
        "plan": ("333333333333", "000CC0000001"),
        "part_a": ("111111333333", "000000000000"),
    }
    rows = [
        {"BENE_ID": person, year: 2016}
        | {
            name.format(m + 1): flags[m]
            for name, flags in zip((entitled, managed), both, strict=True)
            for m in range(12)
        }
        for person, both in months.items()
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "mbsf.parquet")
    cover = geras.load(tmp_path).to_pandas("coverage")
    assert sorted((p, f"{s:%m-%d}", f"{e:%m-%d}") for p, s, e in cover.itertuples(index=False)) == [
        ("part_a", "07-01", "12-31"),
        ("plan", "01-01", "03-31"),
        ("plan", "06-01", "11-30"),
        ("whole", "01-01", "12-31"),
    ]


def test_rif_versions_come_from_the_flag_and_then_from_the_date(tmp_path):
    claims = write(tmp_path, "claims.csv", """
        BENE_ID,CLM_ID,NCH_CLM_TYPE_CD,FINAL_ACTION,CLM_THRU_DT,NCH_BENE_DSCHRG_DT,ICD_DGNS_CD1,ICD_DGNS_VRSN_CD1,ICD_DGNS_CD2
        a,1,60,F,29-Sep-2015,30-Sep-2015,V434,,
        a,2,71,F,01-Oct-2015,,V434,,
        a,3,20,F,01-Oct-2015,09-Oct-2015,V434,9,I10
        a,4,40,N,01-Oct-2015,,I509,0,
    """)  # fmt: skip
    events = geras.load(claims).to_pandas("events").sort_values(["stay_id", "position"])
    assert [(f"{e.date:%m-%d}", e.system, e.code, e.setting) for e in events.itertuples()] == [
        ("09-30", "icd9cm", "V434", "inpatient"),
        ("10-01", "icd10cm", "V434", "outpatient"),
        ("10-01", "icd9cm", "V434", "nursing"),
        ("10-01", "icd10cm", "I10", "nursing"),
    ]


def test_an_error_in_a_wide_file_names_the_very_column(desynpuf):
    write(
        desynpuf,
        "DE1_0_Carrier.csv",
        "DESYNPUF_ID,CLM_THRU_DT,ICD9_DGNS_CD_1,ICD9_DGNS_CD_2\nsplit,20090101,4019,I509",
    )
    assert error_of(geras.score, desynpuf).startswith('DE1_0_Carrier.csv, row 2, column "ICD9_DGNS_CD_2"')


def test_mimic_iii(tmp_path):
    write(
        tmp_path,
        "PATIENTS.csv",
        "ROW_ID,SUBJECT_ID,GENDER,DOB,DOD\n1,10,F,1850-03-01 00:00:00,2150-03-09 00:00:00\n2,11,M,2080-01-01 00:00:00,",
    )
    write(tmp_path, "ADMISSIONS.csv", """
        SUBJECT_ID,HADM_ID,ADMITTIME,DISCHTIME,ETHNICITY
        10,100,2150-03-01 08:00:00,2150-03-09 12:00:00,WHITE - RUSSIAN
        11,101,2150-01-01 08:00:00,2150-01-03 12:00:00,BLACK/HAITIAN
        11,102,2152-01-01 08:00:00,2152-01-03 12:00:00,UNKNOWN/NOT SPECIFIED
    """)  # fmt: skip
    write(
        tmp_path,
        "DIAGNOSES_ICD.csv",
        "SUBJECT_ID,HADM_ID,SEQ_NUM,ICD9_CODE\n10,100,1,V434\n11,101,1,1970\n11,102,1,4019",
    )
    write(tmp_path, "PROCEDURES_ICD.csv", "SUBJECT_ID,HADM_ID,SEQ_NUM,ICD9_CODE\n11,102,1,4280")
    write(
        tmp_path,
        "NOTEEVENTS.csv",
        "ROW_ID,SUBJECT_ID,CHARTDATE,CHARTTIME,CATEGORY,TEXT\n1,10,2150-03-09,,Nursing,Walks.",
    )
    records = geras.load(tmp_path)
    assert (records.layout, scores(records)) == ("MIMIC-III", {"10": 1, "11": 0})
    assert records.to_pandas("people").sort_values("person_id").race.tolist() == ["white", "black"]
    assert records.to_pandas("notes").type.tolist() == ["Nursing"]
    assert "age 91.42 years" in geras.explain(records, 10, "segal").item.tolist()
    write(
        tmp_path,
        "ADMISSIONS.csv",
        "SUBJECT_ID,HADM_ID,ADMITTIME,DISCHTIME\n10,100,,2150-03-09\n11,101,,later\n11,102,,2150-03-09",
    )
    assert error_of(geras.score, tmp_path).startswith('ADMISSIONS.csv, row 3, column "DISCHTIME"')


SOURCE = """
    date_format = "%d/%m/%Y"
    [events]
    file = "Visits_*.csv"
    change_over = 2015-10-01
    columns = { person_id = "MRN", date = "Seen On", code = "Diag #", setting = "Type" }
    values.setting = { I = "inpatient", "*" = "outpatient" }
    [people]
    file = "patients.csv"
    columns = { person_id = "MRN", birth_year = "YOB", sex = "Gender" }
    values.sex = { 1 = "male", 2 = "female" }
"""


@pytest.fixture
def extract(tmp_path):
    write(
        tmp_path,
        "visits_2015.csv",
        "MRN,Seen On,Type,Diag 1,Diag 2,Diag date\na,01/09/2015,I,4019,V434,x\nb,01/10/2015,Z,I10,V434,x",
    )
    write(tmp_path, "patients.csv", "MRN,YOB,Gender\na,1940,1\nb,1950,2")
    return tmp_path


def test_a_source_toml_maps_columns_values_dates_and_a_change_over(extract):
    write(extract, "source.toml", SOURCE)
    records = geras.load(extract)
    assert scores(records) == {"a": 1, "b": 0}
    assert set(records.to_pandas("events")[["person_id", "setting"]].itertuples(index=False)) == {
        ("a", "inpatient"),
        ("b", "outpatient"),
    }
    assert [(f"{p.birth_date:%Y-%m-%d}", p.sex) for p in records.to_pandas("people").itertuples()] == [
        ("1940-07-01", "male"),
        ("1950-07-01", "female"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("change_over", "changeover", 'Did you mean "change_over"?'),
        ("2015-10-01", '"2015-10-01"', "a date without quotes"),
        ('"Seen On"', '"Seen One"', 'has no column "Seen One". Did you mean "seen_on"?'),
        ('date = "Seen On", ', "", 'no column "date", but has "Diag date"'),
        ('code = "Diag #"', 'code = ""', '"code" is empty'),
        ("Visits_*", "Claims_*", 'no file matches "Claims_*.csv"'),
        ('"male"', '"mail"', '"mail" is not a sex'),
        (
            '2 = "female"',
            '3 = "female"',
            "patients.csv, row 3, column \"Gender\": a sex that geras does not know ('2')",
        ),
        ("%d/%m/%Y", "dd/mm/yyyy", "not a date format"),
        ("change_over = 2015-10-01", 'where.Type = "Q"', "no row of"),
        ("change_over = 2015-10-01", "", "V434 is a code in both"),
    ],
)
def test_a_faulty_source_toml_says_where(extract, old, new, message):
    assert message in error_of(geras.score, write(extract, "source.toml", SOURCE.replace(old, new)))


def test_dates_from_a_joined_table_and_a_version_for_each_column(tmp_path):
    write(tmp_path, "dx.csv", "visit,d1,v1,d2,v2\n1,V434,9,I509,10\n2,V434,10,,")
    write(tmp_path, "visits.csv", "visit,patient,out\n1,a,2020-01-01\n2,b,2020-01-02")
    source = write(tmp_path, "source.toml", """
        [events]
        file = "dx.csv"
        join = { file = "visits.csv", on = "visit" }
        columns = { person_id = "patient", date = "out", code = "d#", version = "v#" }
    """)  # fmt: skip
    assert scores(source) == {"a": 2, "b": 0}
    write(tmp_path, "visits.csv", "visit,patient,out\n1,a,2020-01-01\n1,b,2020-01-02")
    assert "several rows" in error_of(geras.score, source)


def test_dated_and_undated_events_cannot_be_mixed(tmp_path):
    write(tmp_path, "events_1.csv", "person_id,date,code\na,2020-01-01,I10")
    write(tmp_path, "events_2.csv", "person_id,code\na,I50.9")
    assert "events_2.csv has no dates" in error_of(geras.score, tmp_path)


@pytest.mark.parametrize(
    ("written", "race"),
    [
        ("Non-Hispanic White", "white"),
        ("WHITE - OTHER EUROPEAN", "white"),
        ("Black or African American", "black"),
        ("White/Asian", "other"),
        ("Non-White", "other"),
        ("Patient Declined", ""),
        ("HISPANIC/LATINO - CUBAN", "hispanic"),
    ],
)
def test_usual_spellings_of_race(written, race):
    assert geras.load(people=pd.DataFrame({"person_id": [1], "race": [written]})).to_pandas("people").race.fillna(
        ""
    ).tolist() == [race]


def test_a_study_of_drugs_reads_medicares_drug_events(desynpuf):
    write(desynpuf, "DE1_0_Drugs.csv", "DESYNPUF_ID,PDE_ID,SRVC_DT,PROD_SRVC_ID\nquiet,1,20090301,62856024530")
    with opened(desynpuf, Undiagnosed().needs, None, {}) as records:
        assert records.codes["ndc"] == {"62856024530"}
