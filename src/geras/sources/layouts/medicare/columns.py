"""What Medicare's columns are called."""

import re
from collections.abc import Collection

_NAMES = {
    "person_id": "desynpuf_id|bene_id",
    "birth_date": "bene_birth_dt|bene_dob",
    "death_date": "bene_death_dt|death_dt",
    "sex": "bene_sex_ident_cd|sex_ident_cd|sex",
    "race": "bene_race_cd|race",
    "year": "bene_enrollmt_ref_yr|rfrnc_yr",
    "months_a": "bene_hi_cvrage_tot_mons|a_mo_cnt",
    "months_b": "bene_smi_cvrage_tot_mons|b_mo_cnt",
    "months_managed": "bene_hmo_cvrage_tot_mons|hmo_mo_cnt|hmo_mo",
    "stay_id": "clm_id",
    "setting": "nch_clm_type_cd|clm_type",
    "final_action": "final_action",
    "date": "clm_thru_dt|thru_dt",
    "discharged": "nch_bene_dschrg_dt|dschrgdt",
    "admitted": "clm_admsn_dt|admsn_dt",
    "specialty": "prvdr_spclty|hcfaspcl",
    "filled": "srvc_dt",
    "ndc": "prod_srvc_id|prdsrvid",
}
ENTITLED = re.compile(r"(?:(?:bene_)?mdcr_entlmt_buyin_(?:ind_)?|buyin)(\d\d?)(?:_ind)?")
MANAGED = re.compile(r"(?:(?:bene_)?hmo_(?:ind_)?|hmoind)(\d\d?)(?:_ind)?")
DIAGNOSIS = re.compile(r"(?:(?:line_)?icd9?|admtng_icd9|admtg|prncpal|fst)_dgns_(?:e_)?cd_?\d*")
PROCEDURE = re.compile(r"icd9?_prcdr_cd_?\d+")
HCPCS = re.compile(r"hcpcs_cd_?\d*")
CODES = (DIAGNOSIS, PROCEDURE, HCPCS)
_VERSION = r"\w+_(?:dgns|prcdr)_(?:e_)?vrsn_cd\d*"
_EXPECTED = re.compile("|".join([*_NAMES.values(), _VERSION, *(p.pattern for p in (ENTITLED, MANAGED, *CODES))]))


def is_expected(column: str) -> bool:
    return bool(_EXPECTED.fullmatch(column))


def names_in(columns: Collection[str]) -> dict[str, str]:
    """The source's name for each column that this layout knows."""
    return {ours: name for ours, names in _NAMES.items() for name in reversed(names.split("|")) if name in columns}


def by_month(columns: Collection[str], pattern: re.Pattern[str]) -> dict[int, str]:
    return {int(found[1]): found[0] for found in map(pattern.fullmatch, columns) if found}
