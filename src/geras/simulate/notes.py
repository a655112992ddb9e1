"""Clinical notes, put together from the sentences in notes.toml and themes.toml."""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geras.simulate.encounters import kinds
from geras.simulate.lives import Array, Lives, dates, settings

_FILLINGS = 12  # Of each sentence's slots, for each sex.


class _Phrasebook:
    """Every sentence with its slots filled in several ways, so that a note is only a row of numbers."""

    def __init__(self) -> None:
        spec, rng = settings("notes"), np.random.default_rng(0)
        self.themes = list(settings("themes").values())
        pools = {f"theme {number}": theme["sentences"] for number, theme in enumerate(self.themes)} | spec["pools"]
        for name, field in spec["fields"].items():
            pools |= {f"{name} {answer}": field[answer] for answer in ("yes", "no")}
        pools |= {part: [part] for layout in spec["layouts"].values() for part in layout if not part.startswith("@")}
        self.numbers = {name: number for number, name in enumerate(pools)}
        self.sizes = np.array([len(pool) for pool in pools.values()])
        self.starts = self.sizes.cumsum() - self.sizes
        self.texts = pa.array(
            _filled(sentence, spec["slots"] | spec[sex], rng)
            for pool in pools.values()
            for sentence in pool
            for sex in ("female", "male")
            for _ in range(_FILLINGS)
        )


def _filled(sentence: str, slots: dict[str, list[str]], rng: np.random.Generator) -> str:
    """A slot names a list, as {side} does, or is one, as {cane|stick} is."""

    def fill(slot: re.Match[str]) -> str:
        choices = slot[1].split("|") if "|" in slot[1] else slots[slot[1]]
        return choices[int(rng.random() * len(choices))]

    return re.sub(r"\{(.*?)\}", fill, sentence) + ("" if sentence.endswith("\n") else " ")


_phrasebook = cache(_Phrasebook)


def write_notes(lives: Lives, encounters: Array, first_number: int) -> pa.Table:
    layouts = settings("notes")["layouts"]
    chance = np.array([kind.get("noted", 0) for kind in kinds().values()])[encounters["kind"]]
    noted = encounters[lives.rng.random(len(chance)) < chance]
    person, day = noted["person"].astype(np.intp), noted["day"].astype(np.intp)
    types = np.array([list(layouts).index(k["note"]) if "note" in k else -1 for k in kinds().values()])[noted["kind"]]
    parts = np.full((len(noted), max(map(len, layouts.values()))), -1)
    for number, layout in enumerate(layouts.values()):
        of_type = np.flatnonzero(types == number)
        parts[of_type, : len(layout)] = _sentences(lives, layout, person[of_type], day[of_type])
    offsets = np.concatenate([[0], (parts >= 0).sum(axis=1).cumsum()])
    sentences = pa.ListArray.from_arrays(offsets, _phrasebook().texts.take(parts[parts >= 0]))
    numbers = pa.array(np.arange(len(noted)) + first_number).cast(pa.string())
    return pa.table(
        {
            "note_id": pc.binary_join_element_wise("N", pc.ascii_lpad(numbers, 9, "0"), ""),
            "person_id": lives.ids.take(person),
            "date": dates(day),
            "type": pa.array(list(layouts)).take(types),
            "text": pc.binary_join(sentences, ""),
        }
    )


def _sentences(lives: Lives, layout: list[str], person: Array, day: Array) -> Array:
    """A row of places in the phrasebook for each note."""
    rng, book, fields = lives.rng, _phrasebook(), settings("notes")["fields"]
    weights = np.stack([theme["weight"] * np.exp(lives.score(theme, person, day)) for theme in book.themes])
    columns = []
    pool = sentence = np.zeros(len(person), int)
    for part in layout:
        if part == "@theme":
            total = weights.cumsum(axis=0)
            pool = (total < total[-1] * rng.random(len(person), np.float32)).sum(axis=0)
            weights[pool, np.arange(len(person))] = 0
        elif part[1:] in fields:
            is_so = lives.happens(fields[part[1:]], person, day)
            pool = np.where(is_so, book.numbers[f"{part[1:]} yes"], book.numbers[f"{part[1:]} no"])
        elif part != "@more":
            pool = np.full(len(person), book.numbers[part.removeprefix("@")])
        # Short steps round the pool keep a theme from repeating a sentence.
        sentence = sentence + rng.integers(1, 3, len(person)) if part == "@more" else rng.integers(book.sizes[pool])
        version = (book.starts[pool] + sentence % book.sizes[pool]) * 2 + lives.male[person]
        columns.append(version * _FILLINGS + rng.integers(_FILLINGS, size=len(person)))
    return np.stack(columns, axis=1)
