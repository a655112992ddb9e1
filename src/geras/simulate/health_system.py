"""Simulate a health system, and write its records beside the truth."""

import os
from collections.abc import Iterator
from numbers import Integral

import numpy as np
import pyarrow as pa

from geras.errors import GerasError, counted
from geras.progress import step
from geras.simulate.encounters import encounters
from geras.simulate.events import Chart
from geras.simulate.folder import write_tables
from geras.simulate.lives import NEVER, Array, Lives, dates, settings
from geras.simulate.measurements import research_tables, sexes
from geras.simulate.notes import write_notes
from geras.store.outputs import checked_folder

CHUNK = 2000  # People. Each chunk has its own random numbers, so another size gives other people.
MOST_PEOPLE = 9_999_999


def simulate_health_system(
    folder: str | os.PathLike[str], people: int = 4000, seed: int = 0, *, notes: bool = True
) -> str:
    """Write the records of simulated people to `folder/data`, with their measurements and the truth beside it.

    The same `people` and `seed` give the same files. Returns a line that counts what was written.
    """
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise GerasError("Give the name of a folder for the simulated health system.")
    if not _is_whole(people) or not 1 <= people <= MOST_PEOPLE:
        raise GerasError(f"The number of people must be a whole number from 1 to {MOST_PEOPLE:,}.")
    if not _is_whole(seed) or seed < 0:
        raise GerasError("The seed must be a whole number, 0 or more.")
    if not isinstance(notes, bool):
        raise GerasError("notes must be True or False.")
    done = 0

    def chunks() -> Iterator[dict[str, pa.Table]]:
        nonlocal done
        written = 0
        for done in range(0, people, CHUNK):
            lives = Lives(done + 1, min(CHUNK, people - done), np.random.default_rng([seed, done]))
            met, admissions = encounters(lives)
            chart = Chart(lives, met)
            yield {"people": _people(lives), "coverage": _coverage(lives), "events": chart.table()}
            yield {"truth": _truth(lives, chart, admissions), **research_tables(lives)}
            if notes:  # Last, so that the other files are the same without them.
                table = write_notes(lives, met, written + 1)
                written += len(table)
                yield {"notes": table}

    try:
        with step("Simulating a health system", lambda: done / people):
            rows = write_tables(checked_folder(folder), chunks())
    except OSError as error:
        raise GerasError(f"{error.filename or folder}: {error.strerror or 'a file could not be written'}.") from None
    return (
        f"Simulated {counted(rows['people'], 'person', 'people')} from 2011 to 2021, "
        f"with {counted(rows['events'], 'event')} and {counted(rows['notes'], 'note')}."
    )


def _is_whole(number: object) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


def _people(lives: Lives) -> pa.Table:
    spec = settings("population")["people"]
    return pa.table(
        {
            "person_id": lives.ids,
            "birth_date": dates(lives.birth),
            "sex": sexes(lives.male),
            "race": pa.array(list(spec["races"])).take(lives.race),
            "death_date": dates(np.where(lives.death == lives.exit, lives.death, NEVER)),
            "site": pa.array(list(spec["sites"])).take(lives.site),
        }
    )


def _coverage(lives: Lives) -> pa.Table:
    starts = np.stack([lives.entry, lives.gap_end], axis=1)
    ends = np.stack([lives.last_before_gap, lives.exit], axis=1)
    held = starts <= ends
    person = held.nonzero()[0]
    return pa.table({"person_id": lives.ids.take(person), "start": dates(starts[held]), "end": dates(ends[held])})


def _truth(lives: Lives, chart: Chart, admissions: Array) -> pa.Table:
    def level(name: str, day: Array) -> Array:
        return lives.trait(name, np.arange(lives.count), day).astype(float).round(3)

    def onset(name: str) -> pa.Array:
        return dates(np.where(lives.onsets[name] <= lives.death, lives.onsets[name], NEVER))

    return pa.table(
        {
            "person_id": lives.ids,
            "frailty": level("frailty", lives.entry),
            "frailty_at_exit": level("frailty", lives.exit),
            "frailty_onset": onset("frail"),
            "sarcopenia_onset": onset("sarcopenia"),
            "dementia_onset": onset("dementia"),
            "sarcopenia_diagnosed": dates(chart.first_coded["known_sarcopenia"]),
            "dementia_diagnosed": dates(chart.first_coded["known_dementia"]),
            "death": dates(lives.death),
            "care_seeking": level("care_seeking", lives.entry),
            "admissions": admissions,
        }
    )
