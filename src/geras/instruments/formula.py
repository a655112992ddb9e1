"""An instrument's arithmetic, as SQL over the facts."""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from geras.instruments.definition import Band, Condition, Definition
from geras.instruments.facts import Facts
from geras.instruments.patterns import Codes
from geras.instruments.signals import Bit, Scope, weighted_sum
from geras.records.sql import all_of, first_that_holds, literal, negated

DECIMALS = 10  # Scores are rounded to this before banding, so that no platform's last digit moves a band.
TERM_VALUES = {
    "age_years": "exact_age",
    "male": "CASE WHEN sex = 'male' THEN 1 WHEN sex IS NOT NULL THEN 0 END",
    "white": "CASE WHEN race = 'white' THEN 1 WHEN race IS NOT NULL THEN 0 END",
}


@dataclass(frozen=True)
class Item:
    """A condition, in these records."""

    condition: Condition
    listed: Codes  # Those on the authors' list.
    codes: Codes
    scope: Scope
    present: str
    bit: Bit | None = None
    rests_on_unknown_stay: str = "FALSE"


class Formula:
    def __init__(self, definition: Definition, facts: Facts) -> None:
        self.definition, self.facts = definition, facts

    @cached_property
    def items(self) -> dict[str, Item]:
        """Asking for these puts their questions to the facts, so it must come before the facts' query."""
        return {condition.name: self._item(condition) for condition in self.definition.conditions}

    def scope(self, settings: Collection[str] | None) -> Scope:
        """Records of no stated setting count, except for a condition with settings of its own, such as admission."""
        takes_unstated = settings == self.definition.settings
        return self.facts.events.scope(self.definition.window, settings and [*settings, *[None] * takes_unstated])

    def _item(self, condition: Condition) -> Item:
        events = self.facts.events
        listed = events.index.matching(condition.codes)
        codes = listed | events.index.matching(condition.added) if condition.added else listed
        scope = self.scope(condition.settings)
        if condition.confirmation:
            present, unsure = self.facts.confirmed(codes, scope, condition.confirmation)
            return Item(condition, listed, codes, scope, present, rests_on_unknown_stay=unsure)
        bit = events.bit(codes, scope)
        return Item(condition, listed, codes, scope, bit.is_set if bit else "FALSE", bit)

    def counts(self, item: Item) -> str:
        severe = item.condition.superseded_by
        return all_of([item.present, negated(self.items[severe].present) if severe else "TRUE"])

    @property
    def is_whole(self) -> bool:
        definition = self.definition
        return self._decimals == 0 and definition.divisor == 1 and not (definition.terms or definition.logistic)

    @property
    def _decimals(self) -> int:
        weights = [self.definition.intercept, *(condition.weight for condition in self.definition.conditions)]
        return min(DECIMALS, max(0, *(-int(Decimal(repr(w)).normalize().as_tuple().exponent) for w in weights)))

    @property
    def total(self) -> str:
        """The sum of the points. Weights are added as whole numbers, so the order cannot change the result."""
        scale = 10**self._decimals
        of_bits, parts = [], [f"CAST({round(self.definition.intercept * scale)} AS BIGINT)"]
        for item in self.items.values():
            weight = round(item.condition.weight * scale)
            if item.bit and not item.condition.superseded_by:
                of_bits.append((item.bit, weight))
            elif weight:
                parts.append(first_that_holds([(self.counts(item), literal(weight))], "0"))
        parts += weighted_sum(of_bits)
        total = _added(parts) if scale == 1 else f"{_added(parts)} / {literal(float(scale))}"
        return _added([total, *(f"{literal(w)} * ({TERM_VALUES[term]})" for term, w in self.definition.terms.items())])

    def score_of(self, total: str) -> str:
        if self.is_whole:
            return total
        if self.definition.divisor != 1:
            total = f"({total}) / {literal(self.definition.divisor)}"
        if self.definition.logistic:
            total = f"1 / (1 + exp(-({total})))"
        return f"round(CAST({total} AS DOUBLE), {DECIMALS})"

    @property
    def score(self) -> str:
        return self.score_of(self.total)


def band_of(definition: Definition, score: str) -> str:
    def reaches(band: Band) -> str:
        comparison = ">=" if band.includes_lowest else ">"
        return f"{score} IS NOT NULL" if band.lowest is None else f"{score} {comparison} {literal(band.lowest)}"

    return first_that_holds((reaches(band), literal(band.name)) for band in reversed(definition.bands))


def _added(parts: list[str]) -> str:
    """A balanced sum, since the engine limits how deeply an expression may nest."""
    half = len(parts) // 2
    return f"({_added(parts[:half])} + {_added(parts[half:])})" if half else parts[0]
