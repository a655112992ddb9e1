"""The finished form: its look-up table, the page to print, and the definition that `geras score` runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from geras.instruments.definition import FORMAT
from geras.instruments.questionnaire import Item
from geras.models.items.look_up import LookUp
from geras.models.items.patterns import distinct
from geras.report.findings import Table, capital
from geras.report.pages import render_page
from geras.stats.estimates import attempt
from geras.stats.labelled import Labelled
from geras.store.study_folder import MODEL
from geras.studies.short_form.respondents import Respondents
from geras.studies.short_form.settings import ShortForm

PAGE, DEFINITION = f"{MODEL}/form.html", f"{MODEL}/form.toml"
_MOST_SHOWN = 300


@dataclass(frozen=True)
class Form:
    study: ShortForm
    people: Respondents
    table: LookUp
    wording: Mapping[str, str]

    @property
    def items(self) -> list[Item]:
        return [self.people.questionnaire.items[place] for place in self.table.items]

    @property
    def sought(self) -> str:
        return (self.study.label or self.people.band_names[-1]).replace("_", " ")

    @property
    def title(self) -> str:
        return f"{len(self.items)} items of the {self.people.questionnaire.title}"

    def words(self, item: Item) -> str:
        return self.wording.get(item.column, item.topic)

    @cached_property
    def cells(self) -> dict[int, dict[str, Any]]:
        """The rows of the table that answers can reach, as a definition has them."""
        least, most = (np.array([getattr(item, end) for item in self.items]) for end in ("least", "most"))
        if by_total := self.table.layout.by_total:
            least, most = least.sum(keepdims=True), most.sum(keepdims=True)
        return {
            place: ({"total": int(points[0])} if by_total else {"points": points.tolist()})
            | {"probability": float(chance), "flagged": bool(chance > self.table.threshold)}
            for place, (points, chance) in enumerate(
                zip(self.table.layout.rows + least, self.table.chances, strict=True)
            )
            if (points <= most).all()
        }

    def _answers(self, points: Any) -> dict[str, str]:
        return {f"answer_{item.column}": item.answer(int(n)) for item, n in zip(self.items, points, strict=True)}

    def _counted(self, rows: Any) -> dict[str, Any]:
        bands = self.people.bands[rows]
        some = Labelled.of(bands == len(self.people.band_names) - 1, self.people.rows.person_id[rows])
        counts = {f"in_band_{n + 1}": int((bands == n).sum()) for n in range(len(self.people.band_names))}
        return {"people": len(bands), **counts} | attempt("observed", some.share, some.is_case)

    @cached_property
    def frame(self) -> pd.DataFrame:
        row_of = self.people.x[:, self.table.items] @ self.table.layout.strides
        return pd.DataFrame(
            ({"total": cell["total"]} if "total" in cell else self._answers(cell["points"]))
            | self._counted(row_of == place)
            | {"probability": cell["probability"], "result": "flag" if cell["flagged"] else "no flag"}
            for place, cell in self.cells.items()
        )

    def tables(self) -> list[Table]:
        names, by_total = self.people.band_names, self.table.layout.by_total
        answers = {f"{item.name} ": f"answer_{item.column}" for item in self.items}
        counts = {"People": "people:count"} | {capital(b): f"in_band_{n}:count" for n, b in enumerate(names, 1)}
        counts[f"Share {self.sought}"] = "observed:percent"
        shown = ({"Total": "total:count"} if by_total else answers) | counts | {"Probability": "probability:percent"}
        frame = self.frame.drop(columns="observed_problem", errors="ignore")
        note = (
            "Fitted to everyone studied. The probability leans on the other rows where few people gave these answers."
        )
        if self.study.is_published:
            frame, shown[f"Of {names[0]}"] = (
                frame.assign(of_lowest_band=1 - frame.probability),
                "of_lowest_band:percent",
            )
            note = f"The probabilities are a random forest's, which saw only {names[0]} and {names[-1]}."
        tables = [Table("look_up", "The look-up table", frame, shown | {"Result": "result"}, note)]
        if by_total:
            patterns, places = distinct(self.people.x[:, self.table.items])
            least, commonest = [item.least for item in self.items], np.argsort(-np.bincount(places), kind="stable")
            rows = (self._answers(patterns[n] + least) | self._counted(places == n) for n in commonest[:_MOST_SHOWN])
            title = f"Patterns of answers, the commonest first (up to {_MOST_SHOWN})"
            tables.append(Table("patterns", title, pd.DataFrame(rows), answers | counts, folded=True))
        return tables

    def save(self, accuracy: str, folder: Path) -> None:
        whole = self.people.questionnaire
        content = {"format": FORMAT, "name": self.study.name, "title": self.title}
        content |= {"adapted": f"a short form, fitted to {len(self.people.rows):,} rows", "missing": whole.missing}
        content |= {"answers": whole.answers} if whole.answers else {}
        content |= {"look_up": list(self.cells.values()), "items": {item.name: item.content() for item in self.items}}
        (folder / MODEL).mkdir()
        (folder / DEFINITION).write_text(tomli_w.dumps(content), encoding="utf-8")
        page = render_page("form.html", form=self, accuracy=accuracy, rows=self.frame.to_dict("records"))
        (folder / PAGE).write_text(page, encoding="utf-8")
