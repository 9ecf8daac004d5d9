"""What makes a row a better answer. Each signal is one function, and its constants are in `Weights`.

Some add to the worth of a row's words, on a scale where all the words together are worth about 1. Others multiply it.
"""

from itertools import chain, pairwise

from klodmem._model import COMMANDS, DESCRIBED, Form, Note, Passage, Period, Transcript
from klodmem._search.query.expand import Terms
from klodmem._search.query.matcher import Span
from klodmem._search.weights import Weights

_USUAL_LENGTH = 300  # of a message, in characters
_USUAL_SIZE = 2500  # of a note
_NEAR = 100  # characters

# Either corpus


def closeness(terms: Terms, spans: list[Span], w: Weights) -> float:
    """Two of the words near each other are more likely about one thing."""
    pairs: dict[tuple[int, int], int] = {}  # the smallest gap between two words
    for earlier, later in chain(pairwise(spans), zip(spans, spans[2:], strict=False)):
        if 0 <= (gap := later.start - earlier.end) < _NEAR:
            one, other = terms.heads[earlier.term], terms.heads[later.term]
            pair = (one, other) if one < other else (other, one)
            if one != other and gap < pairs.get(pair, _NEAR):
                pairs[pair] = gap
    weight = terms.weight
    return w.closeness * min(
        sum(12 / (11 + (gap or 1)) * min(weight[a], weight[b]) for (a, b), gap in pairs.items()), 1
    )


def phrase(is_exact: bool, w: Weights) -> float:
    return w.phrase if is_exact else 0


def coverage(terms: Terms, mask: int, w: Weights) -> float:
    """All of one wording says more than as many words from several."""
    return 1 + w.coverage * terms.fit(mask)


def current_project(is_current: bool, w: Weights) -> float:
    return w.project if is_current else 1


# History


def repetition(occurrences: int, length: float, w: Weights) -> float:
    """BM25's term frequency. A word counts for less in a long message, and for more if it is repeated."""
    norm = (length / _USUAL_LENGTH) ** w.length if length > _USUAL_LENGTH else 1.0
    return float(occurrences * (w.saturation + 1) / (occurrences + w.saturation * norm))


def kind(form: Form, w: Weights) -> float:
    """What was said outranks errors, calls and output, and file dumps come last."""
    if form is Form.BULK:
        return w.dump / 2
    if form in (Form.THINKING, Form.REPORT, Form.PLAN, Form.RECAP):
        return w.thinking
    by_form = {Form.EDIT: w.edit, Form.DUMP: w.dump, Form.SUMMARY: w.summary}
    by_kind = {"call": w.call, "output": w.output, "error": w.error}
    return by_form.get(form, by_kind.get(form.kind, w.prompt if form.role == "user" else 1.0))


def to_do_list(entry: Passage, w: Weights) -> float:
    """It names every matter of its session, again at each step, and settles none."""
    return w.to_do if entry.form is Form.TO_DO else 1


def fullness(length: float, w: Weights) -> float:
    """A short "yes, do that" may sit beside every word of a question and still answer nothing."""
    return float((min(length, 2 * _USUAL_LENGTH) / _USUAL_LENGTH) ** w.fullness)


def neighbours(terms: Terms, own: int, before: int, after: int, w: Weights) -> float:
    """A reply often names its subject only in the request, and a request only in the reply."""
    alone, with_after = terms.worth(own), terms.worth(own | after)
    return w.after * (with_after - alone) + w.before * (terms.worth(own | after | before) - with_after)


def partner(terms: Terms, seen: int, partner_mask: int, w: Weights) -> float:
    """A result belongs with its own call, however many others came between."""
    return w.partner * (terms.worth(seen | partner_mask) - terms.worth(seen))


def stretch(terms: Terms, own: int, once: int, twice: int, w: Weights) -> float:
    """Where a matter is dealt with, its words have been coming up for a dozen messages or more."""
    lacking = terms.worth(own | once) + terms.worth(own | twice) - 2 * terms.worth(own)
    return w.stretch * lacking + w.stretch_held * terms.worth(own & twice)


def _is_command(entry: Passage) -> bool:
    return entry.form in COMMANDS


def asked_for_command(terms: Terms, entry: Passage, mask: int, w: Weights) -> float:
    """That is only a guess, so whatever holds every word keeps up with the commands."""
    weight = terms.query.command_weight
    return weight / kind(entry.form, w) if weight and (_is_command(entry) or terms.fit(mask) > 0.999) else 1


def described(terms: Terms, entry: Passage, spans: list[Span], w: Weights) -> float:
    """People remember what a command was for, and its description says just that."""
    if not _is_command(entry) or (start := entry.text.rfind(DESCRIBED)) < 0:
        return 1
    return 1 + w.described * terms.worth(sum({1 << span.term for span in spans if span.start > start}))


def current_session(transcript: Transcript, asking: str, w: Weights) -> float:
    return w.current_session if transcript.session == asking else 1


def named_period(transcript: Transcript, period: Period | None, w: Weights) -> float:
    return w.period if period and transcript.first <= period.last and transcript.last >= period.first else 1


def scripted(transcript: Transcript, w: Weights) -> float:
    """A program may quote one prompt in dozens of sessions."""
    return w.scripted if transcript.is_scripted else 1


def rewound(transcript: Transcript, line: int, w: Weights) -> float:
    return w.rewound if transcript.was_rewound(line) else 1


# Memory


def note_repetition(note: Note, is_on_card: bool, occurrences: float, w: Weights) -> float:
    """BM25 over a whole note, in which its name and description count several times."""
    norm = max(1 - w.note_length + w.note_length * note.size / _USUAL_SIZE, 0.7)
    frequency = (w.card if is_on_card else 0) + occurrences / norm
    return frequency * (w.note_saturation + 1) / (frequency + w.note_saturation)


def in_heading(span: Span, heading: str, w: Weights) -> float:
    return w.heading if span.start < len(heading) else 1


def one_section(terms: Terms, mask: int, w: Weights) -> float:
    """Words in one section say more than the same words all over a note."""
    return w.section * terms.worth(mask)
