"""The questionnaire that a study file names or describes, and what the file says of its items."""

from dataclasses import replace

import numpy as np

from geras.errors import GerasError, not_one_of
from geras.instruments.answers import plain
from geras.instruments.questionnaire import MAX_POINTS, Item, Questionnaire, find_questionnaire
from geras.models.items.patterns import Whole
from geras.sources import keyed
from geras.sources.files.file import column_key
from geras.studies.short_form.settings import MAX_BANDS, ShortForm
from geras.studies.study import TableRun
from geras.studies.study_file import PUBLISHED

_PAPERS_ITEMS = ("q4", "q6", "q10", "q25")
_USUAL_SHARE = 0.01


def questionnaire_of(study: ShortForm, run: TableRun) -> Questionnaire:
    if study.instrument is None:
        return _described(study, run)
    if not isinstance(study.instrument, str):
        if not str(study.instrument).lower().endswith(".toml"):
            raise GerasError('"instrument" must be the name of a questionnaire, or its .toml file.')
        run.paths.append(study.instrument)
    found = find_questionnaire(str(study.instrument))
    if found.look_up or len(found.bands) > MAX_BANDS:
        raise GerasError(f'"instrument" must be a whole questionnaire, with up to {MAX_BANDS} bands of its total.')
    return replace(found, missing=[*found.missing, *map(str, study.missing)])


def _described(study: ShortForm, run: TableRun) -> Questionnaire:
    least, most = study.scale or _usual_scale(study, run)
    turned = set(map(column_key, study.reverse))
    items = [Item(name, name, least, most, bool(turned & {"all", column_key(name)})) for name in study.columns]
    begins = (least * len(items), *study.cutoffs)
    ranges = [
        f"{low} to {high - 1}" if high - low > 1 else str(low) for low, high in zip(begins, study.cutoffs, strict=False)
    ]
    names = study.bands or [f"total {words}" for words in (*ranges, f"{begins[-1]} or more")]
    bands = list(zip(names, begins, strict=True))
    missing = list(map(str, study.missing))
    return Questionnaire("scale", "scale", items, bands, answers=study.answers or "yes-no", missing=missing)


def _usual_scale(study: ShortForm, run: TableRun) -> tuple[int, int]:
    """The unbroken run of numbers that are common in some column, so that a stray 2 or a 9 is not taken for points."""
    if study.answers == "one-two":
        return 0, 1
    columns = dict.fromkeys(map(column_key, study.columns), keyed.text)
    table = keyed.read_table(study.data, "answers", run.engine, columns, [], of_answers=True)
    common = set()
    for _, written in run.engine.pandas(f"SELECT * FROM {table.relation}").items():
        counts = written.value_counts().rename(plain).groupby(level=0).sum()
        common |= set(counts.index[counts >= max(2, _USUAL_SHARE * len(written))])
    numbers = [n for n in range(MAX_POINTS + 1) if str(n) in common and n not in study.missing]
    unbroken = [n for place, n in enumerate(numbers) if n == numbers[0] + place]
    if unbroken == [1, 2]:
        raise GerasError(
            f'{table.name} has answers of 1 and 2. If those are yes and no, set answers = "one-two". '
            "If they are points, set scale = [1, 2]."
        )
    return (unbroken[0], unbroken[-1]) if len(unbroken) > 1 else (0, 1)


def fixed_items(study: ShortForm, questionnaire: Questionnaire) -> Whole | None:
    names, columns = study.form, [item.column for item in questionnaire.items]
    if [name.lower() for name in names] == [PUBLISHED]:
        if questionnaire.name != "kihon":
            raise GerasError('form = "published" is four items of the Kihon Checklist. For this scale, list the items.')
        names = _PAPERS_ITEMS
    for name in (name for name in names if column_key(name) not in columns):
        raise GerasError('"form": ' + not_one_of("an item", name, [item.name for item in questionnaire.items]))
    places = np.unique([columns.index(column_key(name)) for name in names]) if names else None
    if (size := study.items if places is None else len(places)) >= len(columns):
        raise GerasError(
            f'A form of {size} items is no shorter than the {len(columns)} of the scale. Set "items" lower.'
        )
    return places


def own_wording(study: ShortForm, questionnaire: Questionnaire, run: TableRun) -> dict[str, str]:
    """By the item's column."""
    if study.wording is None:
        return {}
    columns = {"item": keyed.word, "wording": keyed.text}
    table = keyed.read_table(study.wording, "wording", run.engine, columns, list(columns))
    run.paths.extend(table.paths)
    known = [item.column for item in questionnaire.items]
    wording: dict[str, str] = {}
    for written, words in run.engine.rows(f"SELECT item, wording FROM {table.relation} WHERE wording IS NOT NULL"):
        key = column_key(written or "")
        if (key := key if key in known else f"q{key}") not in known:
            raise GerasError(f"{table.name}: {not_one_of('an item', written or '', known)}")
        if wording.setdefault(key, words) != words:
            raise GerasError(f'{table.name} has two wordings of "{key}". Keep one.')
    return wording
