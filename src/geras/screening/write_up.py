"""A list in words, and as a page to read or print. The words name no one, so they are safe in a log."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from geras.errors import counted
from geras.features.people import subgroups
from geras.instruments.definition import built_in
from geras.report.findings import Section, Table, capital
from geras.report.pages import render_page
from geras.report.text import reading_cautions
from geras.screening.as_of import completeness
from geras.screening.eligibility import LEFT_OUT, TOO_LITTLE
from geras.screening.listing import INSTRUMENTS, Listing
from geras.screening.selection import BELOW, SAMPLED, SELECTED, ties_left_off
from geras.stats.estimates import attempt
from geras.stats.labelled import Labelled
from geras.studies.shared.frozen import COUNT, MATCHED, PROBABILITY

MOST_ON_THE_PAGE = 2000
_SHORT_NAMES = dict(zip(INSTRUMENTS, ("Segal", "Kim", "HFRS", "VA-FI"), strict=True))


@dataclass(frozen=True)
class WriteUp:
    listing: Listing

    @cached_property
    def _statuses(self) -> Counter[str]:
        found = Counter(
            {status: int((self.listing.scored.status == status).sum()) for status in (SELECTED, SAMPLED, BELOW)}
        )
        found.update(self.listing.unscored.status.value_counts(sort=False).to_dict())
        return found

    def _count(self, kind: str) -> int:
        return sum(people for status, people in self._statuses.items() if status.startswith(kind))

    @cached_property
    def _completeness(self) -> tuple[Table | None, list[str]]:
        return completeness(self.listing.records, self.listing.day)

    def finding(self) -> list[str]:
        listing, choices, rows = self.listing, self.listing.choices, self.listing.scored
        cuts = [f"a score of {listing.threshold:.3g} or more"] if listing.threshold is not None else []
        cuts += [f"a limit of {choices.top:,}"] if choices.top else []
        cuts += ["each site's capacity"] * (choices.per_site is not None)
        words = [
            f"As of {listing.day}, {self._count(SELECTED):,} of the {counted(len(rows), 'person', 'people')} scored "
            f"are selected to be assessed for {listing.condition.name}, by {' and '.join(cuts)}."
        ]
        if "new" in rows:
            words.append(f"{rows.new[rows.status == SELECTED].sum():,} of them are new.")
        if tied := ties_left_off(rows, choices.per_site is not None):
            words.append(f"{counted(tied, 'other')} with the same score as the last did not fit.")
        if sampled := self._count(SAMPLED):
            words.append(f"{sampled:,} more were drawn at random from below the cut-off.")
        words.append(
            f"{self._count(LEFT_OUT):,} were left out, and {self._count(TOO_LITTLE):,} had too little data to score, "
            "which does not mean low risk."
        )
        return [*words, *(judged.words for judged in listing.accuracy)]

    @property
    def _scale(self) -> str:
        profile = self.listing.profile
        if profile.scale == MATCHED:
            ranks = "The score only ranks people: it comes from a matched sample, and is not a probability."
            return ranks + " The probability is from the study's chart review." * bool(profile.calibration)
        return {
            PROBABILITY: "The score is a probability, among people like those of the study.",
            COUNT: "The score is the number of frailty topics in a person's notes.",
        }.get(profile.scale, "The score is the published index.")

    @cached_property
    def cautions(self) -> list[str]:
        listing, records = self.listing, self.listing.records
        found = [*self._completeness[1], *listing.drift.cautions(), *listing.profile.cautions]
        if listing.profile.is_guess and listing.choices.condition is None:
            found.append(f"The study's labels are taken to mean {listing.condition.name}. If not, give --condition.")
        if listing.condition.drugs_are_absent(records):
            found.append(
                "None of the condition's drugs is in the data, so someone treated without a code may be listed."
            )
        if "coverage" not in records.relations:
            found.append("The data have no table of cover, so someone who has left may be listed.")
        if not records.engine.any(f"{records.relations['people']} WHERE death_date IS NOT NULL"):
            found.append("The data show no deaths, so someone who has died may be listed.")
        return [
            *found,
            *(words for judged in listing.accuracy for words in judged.cautions),
            *reading_cautions(records),
        ]

    def summary(self) -> str:
        counts = [
            f"{people:>9,}  {status}" for status, people in self._statuses.items() if people or status == SELECTED
        ]
        read = self.listing.notes_read
        notes = [] if read is None else [f"Read {counted(read, 'note')} whose text had not been read before."]
        return "\n".join([" ".join(self.finding()), self._scale, "", *counts, "", *self.cautions, *notes]).strip()

    def results(self) -> dict[str, Any]:
        listing = self.listing
        return {
            "as_of": listing.day.isoformat(),
            "threshold": listing.threshold,
            "statuses": dict(self._statuses),
            "selected_by_group": self._shares.to_dict("records"),
            "population_stability_index": listing.drift.stability,
            "notes_read": listing.notes_read,
            **{judged.name: judged.found for judged in listing.accuracy},
        }

    @cached_property
    def _shares(self) -> pd.DataFrame:
        """Of everyone who was not left out, since a want of data may fall unevenly too."""
        listing = self.listing
        lacking = listing.unscored[listing.unscored.status.str.startswith(TOO_LITTLE)]
        rows = pd.concat(
            [some[["status", "age", "sex", "race"]] for some in (listing.scored, lacking)], ignore_index=True
        )
        is_selected, is_scored = (rows.status == SELECTED).to_numpy(), rows.index < len(listing.scored)
        lines = []
        for factor, levels in subgroups(rows):
            for level, members in levels.items():
                some = is_selected[members & is_scored]
                counts = {"scored": len(some), "selected": int(some.sum()), "lacking": 1 - len(some) / members.sum()}
                lines.append(
                    {"factor": factor, "level": level} | counts | attempt("share", Labelled.of(some).share, some)
                )
        return pd.DataFrame(lines)

    def _sections(self) -> list[Section]:
        flow = pd.DataFrame([(capital(s), n) for s, n in self._statuses.items() if n], columns=["status", "people"])
        shares = {
            "": "level",
            "Scored": "scored:count",
            "Selected": "selected:count",
            "Share selected": "share:percent",
        }
        shares["Too little data to score"] = "lacking:percent"
        parts = [
            Table(
                "statuses",
                "Everyone in the data",
                flow,
                {"": "status", "People": "people:count"},
                "Each is counted under the first rule that applies.",
            ),
            Table("shares", "The share selected, by group", self._shares, shares, group="factor"),
            *filter(None, [self._completeness[0]]),
        ]
        judged = [Section("Accuracy and yield", [one.table() for one in self.listing.accuracy])]
        return [*judged * bool(self.listing.accuracy), Section("Who was selected", parts), self.listing.drift.section()]

    def page(self) -> str:
        listing = self.listing
        rows = listing.listed[:MOST_ON_THE_PAGE]
        reasons = listing.reasons[listing.reasons.row.isin(rows.index)].to_dict("records")
        by_row: dict[int, list[Any]] = {}
        for reason in reasons:
            by_row.setdefault(reason["row"], []).append(reason)
        own = listing.carried.reindex(rows.person_id).astype(object).to_dict("records") or [{}] * len(rows)
        groups: dict[str, list[dict[str, Any]]] = {}
        for (row, person), carried in zip(rows.to_dict("index").items(), own, strict=True):
            person = {key: value for key, value in person.items() if pd.notna(value)}
            heading = person.get("site", "No site") if listing.choices.per_site is not None else ""
            person["carried"] = {name: _as_text(value) for name, value in carried.items() if pd.notna(value)}
            person |= {"reasons": by_row.get(row, []), "published": _published(person)}
            groups.setdefault("Drawn at random" if person["status"] == SAMPLED else heading, []).append(person)
        headlines = [(self._count(SELECTED), "selected"), (len(listing.scored), "scored")]
        headlines += [(self._count(TOO_LITTLE), "with too little data"), (self._count(LEFT_OUT), "left out")]
        return render_page(
            "list.html",
            listing=listing,
            finding=[*self.finding(), self._scale],
            headlines=headlines,
            cautions=self.cautions,
            groups=sorted(groups.items(), key=lambda pair: (pair[1][0]["status"] == SAMPLED, pair[0])),
            unshown=len(listing.listed) - len(rows),
            shows_score=listing.profile.scale not in (MATCHED, PROBABILITY),
            sections=self._sections(),
        )


def _as_text(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00")


def _published(person: dict[str, Any]) -> list[tuple[str, bool]]:
    """Each index in words, and whether it calls the person frail."""
    found = []
    for name, title in _SHORT_NAMES.items():
        score, band, status = (person.get(f"score: {name}{end}") for end in ("", "_band", "_status"))
        words = "no score" if score is None else f"{score:.{1 if name == 'hfrs' else 2}f}"
        words += f", {band.replace('_', ' ')}" if band else ""
        found.append((f"{title} {words}" + "*" * str(status).startswith("adapted"), band in built_in(name).frail_bands))
    return found
