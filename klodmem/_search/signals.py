"""What makes a passage a better answer, with one formula to a function.

Some add to the worth of its words, on a scale where all the query's words are worth about 1. Others multiply that.
"""

from collections import Counter
from itertools import chain, pairwise

from klodmem._model import COMMANDS, Form, Passage
from klodmem._search.matcher import Span
from klodmem._search.terms import Mask, Terms, members
from klodmem._search.weights import Weights

_USUAL_LENGTH = 300  # of a message, in characters
_REPEATED_EVERY = 1000  # characters
_NEAR = 100  # characters

# What was said, or written in a note, has a weight of 1.
_BY_KIND = {"error": 0.75, "call": 0.7, "summary": 0.7, "thinking": 0.6, "output": 0.6}
_BY_FORM = {
    Form.PLAN: 0.85,
    Form.RECAP: 0.85,
    Form.EDIT: 0.55,
    Form.TO_DO: 0.45,  # names every matter of its session, again at each step, and settles none
    Form.POINTER: 0.4,  # the note that it points to says more
    Form.DUMP: 0.35,
    Form.BULK: 0.18,
}


def saturation(occurrences: float, length: float, w: Weights) -> float:
    """The term frequency of BM25+. A word counts for more if it is repeated, and for less in a long text."""
    frequency = (
        occurrences
        * (w.saturation + 1)
        / (occurrences + w.saturation * max(length / _USUAL_LENGTH, 1))
    )
    return w.presence + (1 - w.presence) * frequency


def unread_saturation(length: float, w: Weights) -> float:
    """A guess at that before the text is read. A long text that matches tends to repeat the words."""
    return saturation(1 + length / _REPEATED_EVERY, length, w)


def own_words(terms: Terms, mask: Mask, spans: list[Span], length: int, w: Weights) -> float:
    """BM25. Of a word and its stand-ins, the best counts."""
    occurrences = Counter(span.term for span in spans)
    best: dict[int, float] = {}
    for number in members(mask):
        head = terms.known[number].head
        worth = terms.weight[number] * saturation(occurrences[number] or 1, length, w)
        best[head] = max(best.get(head, 0), worth)
    return sum(best.values())


def closeness(terms: Terms, spans: list[Span], w: Weights) -> float:
    """Two of the words near each other are more likely about one thing."""
    gaps: dict[frozenset[int], int] = {}  # the smallest between two words
    for earlier, later in chain(pairwise(spans), zip(spans, spans[2:], strict=False)):
        if 0 <= (gap := later.start - earlier.end) < _NEAR:
            pair = frozenset((terms.known[earlier.term].head, terms.known[later.term].head))
            if len(pair) == 2 and gap < gaps.get(pair, _NEAR):
                gaps[pair] = max(gap, 1)
    total = sum(
        min(terms.weight[a], terms.weight[b]) * 12 / (11 + gap) for (a, b), gap in gaps.items()
    )
    return w.closeness * min(total, 1)


def phrase(is_exact: bool, w: Weights) -> float:
    return w.phrase if is_exact else 0


def neighbours(terms: Terms, own: Mask, near: Mask, w: Weights) -> float:
    """A reply often names its subject only in the request, and a request only in the reply."""
    return w.neighbour * (terms.worth(own | near) - terms.worth(own))


def stretch(terms: Terms, own: Mask, around: Mask, w: Weights) -> float:
    """Where a matter is dealt with, its words have been coming up for a dozen messages or more."""
    return w.stretch * (terms.worth(own | around) - terms.worth(own))


def card(terms: Terms, on_card: Mask, w: Weights) -> float:
    """A note's name and description speak for each of its sections."""
    return w.card * terms.worth(on_card)


def coverage(terms: Terms, mask: Mask, w: Weights) -> float:
    """All of one wording says more than as many words from several."""
    return 1 + w.coverage * terms.fit(mask)


def form_weight(form: Form, wants_command: bool, w: Weights) -> float:
    """What was said outranks errors, calls and output, and file dumps come last."""
    if wants_command and form in COMMANDS:
        return w.command
    return float(_BY_FORM.get(form, _BY_KIND.get(form.kind, 1)) ** w.form)


def later_part(passage: Passage, w: Weights) -> float:
    """A long text says what it is about at its start. Each further part is one more chance to match by accident."""
    return w.later_part if passage.part else 1
