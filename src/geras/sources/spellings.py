"""The usual ways of writing a code system, a care setting, a sex, a race, and yes or no."""

import re
import unicodedata
from collections.abc import Mapping

from geras.records.systems import SYSTEMS
from geras.records.tables import RACES, SETTINGS, SEXES
from geras.sources.files.table import BLANKS

CHOICES = {
    "system": SYSTEMS,
    "version": ("9", "10"),
    "setting": SETTINGS,
    "sex": SEXES,
    "race": RACES,
    "answer": ("yes", "no"),
}
_UNKNOWN = (
    "unknown unk u missing declined refused notstated notreported notrecorded notspecified unspecified "
    "notavailable unavailable unabletoobtain patientdeclined patientrefused patientdeclinedtoanswer "
    "declinedtoanswer prefernottosay prefernottoanswer unknownnotspecified noinformation"
)
_SPELLINGS = {
    "system": {
        "icd9cm": "9 09 icd9 icd09 icd9dx icd9diagnosis",
        "icd10cm": "10 icd10dx icd10diagnosis",
        "icd10": "icd10who whoicd10",
        "icd9proc": "icd9pcs icd9px icd9procedure icd9cmproc icd9cmprocedure icd9vol3",
        "icd10pcs": "icd10proc icd10px icd10procedure",
        "hcpcs": "cpt cpt4 cpthcpcs hcpcscpt",
        "snomed": "snomedct sct",
        "drug": "medication",
    },
    "version": {"9": "09 icd9 icd09 icd9cm", "10": "0 icd10 icd10cm icd10pcs"},  # CMS writes 0 for ICD-10.
    "setting": {
        "inpatient": "ip inp inpt admission hospitalinpatient inpatienthospital",
        "outpatient": "op outp outpt carrier ambulatory office clinic professional emergency ed er "
        "hospitaloutpatient outpatienthospital",
        "nursing": "snf nursinghome nursingfacility skillednursing skillednursingfacility",
        "home": "hha homehealth homecare",
        "equipment": "dme durablemedicalequipment",
    },
    "answer": {"yes": "y 1 true t frail", "no": "n 0 false notfrail nonfrail prefrail robust"},
    "sex": {"female": "f woman w", "male": "m man", "": "other nonbinary x"},
    "race": {
        "white": "w caucasian whitecaucasian whiteorcaucasian portuguese",
        "black": "b africanamerican blackafricanamerican blackorafricanamerican",
        "native_american": "americanindian americanindianalaskanative americanindianoralaskanative aian "
        "americanindianoralaskannative northamericannative",
        "pacific_islander": "nativehawaiian nativehawaiianorotherpacificislander nativehawaiianorpacificislander",
        "hispanic": "latino latina hispaniclatino hispanicorlatino southamerican",
        "other": "otherrace someotherrace multiple multiracial mixed twoormoreraces multipleraceethnicity "
        "multiraceethnicity middleeastern caribbeanisland nonwhite",
    },
}


def spelling_key(text: str) -> str:
    """A word whatever its case, spacing or punctuation."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    return "".join(re.findall(r"[^\W_]", text.removesuffix(".0")))


def _meanings(field: str) -> dict[str, str]:
    known = dict.fromkeys(["", *_UNKNOWN.split()], "")
    known |= {spelling_key(choice): choice for choice in CHOICES[field]}
    return known | {word: meaning for meaning, words in _SPELLINGS[field].items() for word in words.split()}


_MEANINGS = {field: _meanings(field) for field in CHOICES}


def meaning(field: str, written: str, own_values: Mapping[str, str]) -> str | None:
    """What a value means: empty for "unknown", and None where geras cannot tell.

    `own_values` holds the source's own codes in lower case, and "*" for whatever is left.
    """
    own = written.strip().casefold()
    for spelling in (own, own.removesuffix(".0")):
        if spelling in own_values:
            return own_values[spelling]
    if field == "answer" and not re.fullmatch(r"[01]([.,]0*)?|\D*", own):
        return None  # Without its punctuation, -1 or 0.1 would pass for a yes.
    found = "" if own in BLANKS else _MEANINGS[field].get(spelling_key(re.sub(r"^([01])[.,]0*$", r"\1", written)))
    if found is None and field == "race":
        found = _race_in(own)
    return own_values.get("*") if found is None else found


def _race_in(text: str) -> str | None:
    """The race in a longer label, such as "White - Russian" or "Non-Hispanic Black"."""
    text = re.sub(r"\b(non|not)[- ]?hispanic( or latino)?", "", text)
    parts = re.split(r"[-/,;()]", text)
    found = {race for part in parts if (race := _MEANINGS["race"].get(spelling_key(part)))}
    if "non-white" in text or not found:
        return None
    races = found - {"hispanic", "other"} or found
    return races.pop() if len(races) == 1 else "other"
