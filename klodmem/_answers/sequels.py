"""What came after the best hits, so that a reply can give the conclusion and not only the place."""

import re
from collections import defaultdict

from klodmem._answers.describe import closing_reply, related_message, widened
from klodmem._answers.results import HistoryHit, Hit, Results
from klodmem._answers.view import View
from klodmem._index.words import Lookup, Phrase
from klodmem._model import COMMANDS, PROMPTS, Form, Passage
from klodmem._search.query import parse_query
from klodmem._search.request import Request
from klodmem._search.snippets import Quote

_DEEP = 3  # hits that may be shown at length
_NEXT_LINES = 2
_LATEST = 3
_SUBJECT_WORDS = 5
_SAME_SUBJECT = 0.65  # of the weight of those words
_MAIN_WORD = 0.25  # of the weight of those words, for one that alone names the subject
_REPEATED = (
    0.2  # of a thought's words; the reply that follows it is shorter, and puts things otherwise
)
_REPEATED_LATER = 0.6  # for a reply further on
# A word, or a pair of CJK characters. It is slow to compile, so that waits until it is needed.
_LONG_WORD = r"(?=([\u2e80-\ud7af]{2}))|([^\W\u2e80-\ud7af]{4,})"
_SAME_ERROR = 0.75  # of the best hit's fit
_ANY_ERROR = 0.5  # the least fit at all
_SAID = frozenset({Form.REPLY, Form.RECAP, Form.PROMPT, Form.ASIDE, Form.CORRECTION, Form.REFUSAL})


def with_sequels(view: View, request: Request, results: Results) -> Results:
    hits = [hit for hit in results.hits if isinstance(hit, HistoryHit)]
    replies = [hit for hit in hits if hit.form is Form.REPLY]
    least_fit = max(
        _SAME_ERROR * min(max((hit.fit for hit in results.hits), default=0), 1), _ANY_ERROR
    )
    command = _command_sought(hits, request)
    described = list(results.hits)
    for rank, hit in enumerate(results.hits):
        if isinstance(hit, HistoryHit):
            if rank < _DEEP or hit is command:
                hit = hit._replace(
                    quote=widened(view, hit.passage, hit.quote), is_sought=hit is command
                )
            if hit.form is Form.THINKING:
                hit = hit._replace(
                    repeated_in=next((reply.ref for reply in replies if _repeats(reply, hit)), "")
                )
            if request.kind == "error" and hit.fit < least_fit:  # its fix would read as the answer
                hit = hit._replace(related=(), was_fixed=None, remark="may be another error")
            described[rank] = hit
    is_about_talk = not (request.file or request.without or request.kind == "error")
    if described and is_about_talk and not request.offset:
        first = 0 if request.limit else _shown_first(described)
        if isinstance(best := described[first], HistoryHit) and not best.made:
            described[first] = _with_last_word(view, best, request)
    return results._replace(hits=tuple(described))


def _command_sought(hits: list[HistoryHit], request: Request) -> HistoryHit | None:
    """The best command, if the question asks for one."""
    command = next((hit for hit in hits if hit.form in COMMANDS), None)
    return (
        command
        if command and (request.kind == "call" or parse_query([request.query]).wants_command)
        else None
    )


def _shown_first(hits: list[Hit]) -> int:
    """The rank of the best hit, or of the reply that takes its place."""
    stand_in = hits[0].repeated_in if isinstance(hits[0], HistoryHit) else ""
    return max((rank for rank, hit in enumerate(hits) if hit.ref == stand_in), default=0)


def _repeats(reply: HistoryHit, thought: HistoryHit) -> bool:
    """The query's words are in both anyway, so they do not count."""
    if reply.passage.owner != thought.passage.owner or reply.line < thought.line:
        return False
    asked = _words(" ".join(_subject(thought.quote)))
    share = _REPEATED if reply.line - thought.line <= _NEXT_LINES else _REPEATED_LATER
    said, meant = _words(reply.passage.text), _words(thought.passage.text) - asked
    return len(said & meant) >= share * len(meant)


def _words(text: str) -> set[tuple[str, str]]:
    return set(re.findall(_LONG_WORD, text.lower()))


def _with_last_word(view: View, hit: HistoryHit, request: Request) -> HistoryHit:
    passage = _last_word(view, hit, request)
    if passage is None:
        return hit
    sequels = [related_message(view, passage, "later", hit.quote.marker)]
    if (outcome := _outcome(view, passage)) and _is_in_force(view, hit, outcome, request):
        sequels.append(related_message(view, outcome, "after that"))
    known = (hit.repeated_in, *(message.ref for message in hit.related))
    return hit._replace(
        related=(*hit.related, *(message for message in sequels if message.ref not in known))
    )


def _outcome(view: View, passage: Passage) -> Passage | None:
    """A remark in the midst of work is settled by the end of its turn, and a proposal by the user's answer."""
    if closing := closing_reply(view, passage):
        return closing
    if passage.form is Form.REPLY and view.snapshot.whole(passage)[-1].text.rstrip().endswith(
        ("?", "？")
    ):
        return next(view.snapshot.after(passage.id, PROMPTS), None)
    return None


def _is_in_force(view: View, hit: HistoryHit, passage: Passage, request: Request) -> bool:
    is_past = passage.time <= request.until and passage.id < view.asking.end_of(passage.owner)
    return (
        is_past
        and passage.form in request.forms
        and not hit.session.transcript.was_rewound(passage.line)
    )


def _last_word(view: View, hit: HistoryHit, request: Request) -> Passage | None:
    latest = sorted(_later_on_the_subject(view, hit, _SAID & request.forms), reverse=True)[:_LATEST]
    later = (passage for passage in view.snapshot.rows(latest) if passage.line > hit.line)
    return next((passage for passage in later if _is_in_force(view, hit, passage, request)), None)


def _later_on_the_subject(view: View, hit: HistoryHit, forms: frozenset[Form]) -> list[int]:
    """What was said in a hit's session, after it, in most of the words by which it matched.

    A word that never comes up again is not held against any message: those of an abandoned theory do not.
    """
    owner, subject = hit.passage.owner, _subject(hit.quote) if forms else {}
    end = view.asking.end_of(owner)
    held: dict[int, float] = defaultdict(float)
    recurring = 0.0
    for word, weight in subject.items():
        found = view.snapshot.words.find(Lookup([[Phrase.of(word)]], forms, [owner]))
        later = [id for id in found if hit.passage.id < id < end]
        recurring += weight if later else 0
        for id in later:
            held[id] += weight
    least = max(_SAME_SUBJECT * recurring, _MAIN_WORD * sum(subject.values()))
    return [id for id, weight in held.items() if weight >= least]


def _subject(quote: Quote) -> dict[str, float]:
    """The weightiest of the words that matched, as the text has them."""
    spans = quote.spans or quote.marker.matcher.find(quote.text)
    words = {span.term: quote.text[span.start : span.end].lower() for span in spans}
    weight = quote.marker.emphasis
    return {
        words[term]: weight[term]
        for term in sorted(words, key=lambda term: -weight[term])[:_SUBJECT_WORDS]
    }
