"""Where an export answers each item of the reporting guidelines."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from geras.report.findings import Section, Table, capital
from geras.settings import read_toml


def checklists(tables: Sequence[Table]) -> Section:
    places = {table.name: f"Table {number}" for number, table in enumerate(tables, 1)}
    places |= {"Methods": "Methods", "Settings": "How this was run"}
    lines = []
    for guideline, items in read_toml(Path(__file__).with_suffix(".toml")).items():
        heading = f"{guideline} ({items.pop('citation')})"
        for item, (topic, *answer) in items.items():
            names, _, rest = "".join(answer).partition("|")
            where = ", ".join(places[name] for name in names.split() if name in places)
            lines.append((heading, f"Item {item}", topic, where, capital(rest.strip()) or "All of it" * (not where)))
    frame = pd.DataFrame(lines, columns=["guideline", "item", "topic", "where", "for_the_authors"])
    shown = {"": "item", "Topic": "topic", "Where": "where", "For the authors to add": "for_the_authors"}
    note = "The topics are summaries. See each guideline for its own wording."
    return Section("Checklists", [Table("checklists", "TRIPOD+AI and RECORD", frame, shown, note, "guideline", True)])
