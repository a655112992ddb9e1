"""What one person may see and do. The pages and the spreadsheets both go through it, so they blind alike."""

from collections import defaultdict

from geras.errors import GerasError
from geras.store.reviews import ADJUDICATED, Answer, Reviews


class Desk:
    def __init__(self, reviews: Reviews, kind: str, name: str) -> None:
        self.reviews, self.kind, self.name = reviews, kind, reviewer_name(reviews, name)
        self.titles = reviews.titles(kind)
        self._standing = reviews.standing(kind)
        self._role = f"adjudicator of {kind}: {self.name.casefold()}"
        self.own = {given.code: given for given in self._standing if given.reviewer == self.name}

    @property
    def only_adjudicates(self) -> bool:
        return bool(self.reviews.kept(self._role))

    @property
    def may_only_adjudicate(self) -> bool:
        """A third person may settle the others' disagreements, and so gives up answering."""
        return not self.own and len({given.reviewer for given in self._standing} - {ADJUDICATED}) > 1

    def take_up_adjudication(self) -> None:
        if self.may_only_adjudicate:
            self.reviews.keep(self._role, True)

    def seen(self) -> list[Answer]:
        """Everyone's answers, on the items where they can no longer sway this person."""
        return self._standing if self.only_adjudicates else [a for a in self._standing if a.code in self.own]

    def adjudications(self) -> dict[str, Answer]:
        return {given.code: given for given in self.seen() if given.reviewer == ADJUDICATED}

    def disputes(self) -> dict[str, list[Answer]]:
        """The reviewers' answers where they differ, or have been adjudicated, in the order of review."""
        given, adjudicated = defaultdict(list), self.adjudications()
        for one in self.seen():
            if one.reviewer != ADJUDICATED:
                given[one.code].append(one)
        return {c: given[c] for c in self.titles if c in adjudicated or len({one.answer for one in given[c]}) > 1}

    def refuse_an_adjudicator(self) -> None:
        if self.only_adjudicates:
            raise GerasError(f"Whoever adjudicates the {self.kind} without reviewing them cannot then review them.")


def reviewer_name(reviews: Reviews, given: str) -> str:
    if (name := reviews.name(given)) == ADJUDICATED:
        raise GerasError(f'"{ADJUDICATED}" is kept for adjudications. Give your own name, also to adjudicate.')
    return name


def following(codes: list[str], done: dict[str, Answer], after: str = "") -> str | None:
    """The next item without an answer, going round to any that were passed over."""
    start = codes.index(after) + 1 if after in codes else 0
    return next((code for code in codes[start:] + codes[:start] if code not in done), None)
