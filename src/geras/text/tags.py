"""What can be known of a token, as bits: of its tags, and of the marks that context leaves on it."""

# Its shape, and what comes before it.
WORD, NUMBER, TITLED, CAPITALS, SPACED, LINE, WRAPPED, PARAGRAPH, NOTE = (1 << n for n in range(9))
# Its place in a cue, a term and a sentence.
BEGINS, ENDS, TERM, MID_TERM, ASPECT, REASSURES, SENTENCE = (1 << n for n in range(9, 16))

WORD_LISTS: dict[str, int] = {}


def _listed(name: str) -> int:
    """The tag of the cues that rules.toml lists under this name. That file says what each is for."""
    return WORD_LISTS.setdefault(name, 1 << (16 + len(WORD_LISTS)))


STOP = _listed("stop")
SHORTENED = _listed("shortened")
QUERY = _listed("query")
JOINER = _listed("joiner")
BULLET = _listed("bullet")
HEADING = _listed("heading")
COLON = _listed("colon")
FIELD = _listed("field")
ANSWER = _listed("answer")
TAIL = _listed("tail")
PLUS = _listed("plus")
BOX = _listed("box")
COMMA = _listed("comma")
AND = _listed("and")
OR = _listed("or")
LIGHT = _listed("light")
TURN = _listed("turn")
CAUSE = _listed("cause")
OPENER = _listed("opener")
ADJECTIVE = _listed("adjective")
VERB = _listed("verb")
USES = _listed("uses")
DENIAL = _listed("denial")
NOT = _listed("not")
WITHOUT = _listed("without")
TITLE = _listed("title")
SURNAME = _listed("surname")
RELATIVE = _listed("relative")
MALE = _listed("male")
FEMALE = _listed("female")
POSSESSIVE = _listed("possessive")
PRONOUN = _listed("pronoun")
PATIENT = _listed("patient")
COMPANION = _listed("companion")
AGENT = _listed("agent")
WHO = _listed("who")
BEARS = _listed("bears")
INFORMS = _listed("informs")
IMPAIRED_BEFORE = _listed("impaired_before")
IMPAIRED_AFTER = _listed("impaired_after")
INTACT = _listed("intact")

MARKS = {
    name: 1 << n for n, name in enumerate(("absent", "possible", "hypothetical", "historical", "other", "affirmed"))
}
ABSENT, POSSIBLE, HYPOTHETICAL, HISTORICAL, OTHER, AFFIRMED = MARKS.values()
