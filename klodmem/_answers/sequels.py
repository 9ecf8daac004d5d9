"""What came after the best hits, so that a reply can give the conclusion and not only the place."""

import re
from collections import defaultdict
from itertools import islice, takewhile

from klodmem._answers.describe import related_message
from klodmem._answers.results import HistoryHit, Results
from klodmem._answers.sessions import View
from klodmem._index.words import Lookup, Phrase
from klodmem._model import Form, Passage
from klodmem._search.request import Request
from klodmem._search.snippets import Quote
from klodmem._text.cut import PASSAGE

_DEEP = 6  # hits that may be shown at length
_SHORTEST_PART = PASSAGE // 4
_NEXT_LINES = 2
_LATEST = 3
_SUBJECT_WORDS = 5
_SAME_SUBJECT = 0.65  # of the weight of those words
_REPEATED = 0.2  # of a thought's words; a reply is shorter, and puts things otherwise
_LONG_WORD = re.compile(r"\w{4,}")
_SAME_ERROR = 0.75  # of the best hit's fit
_ANY_ERROR = 0.5  # the least fit at all
_SAID = frozenset({Form.REPLY, Form.RECAP, Form.PROMPT, Form.ASIDE, Form.CORRECTION, Form.REFUSAL})


def with_sequels(view: View, request: Request, results: Results) -> Results:
    replies = [hit for hit in results.hits if isinstance(hit, HistoryHit) and hit.form is Form.REPLY]
    is_about_talk = not (request.role or request.kind or request.file or request.without or request.offset)
    best_fit = min(max((hit.fit for hit in results.hits), default=0), 1)
    least_fit = max(_SAME_ERROR * best_fit, _ANY_ERROR)
    hits = []
    for rank, hit in enumerate(results.hits):
        if isinstance(hit, HistoryHit):
            if rank < _DEEP and len(hit.quote.text) > _SHORTEST_PART:
                hit = _with_next_part(view, hit)
            if hit.form is Form.THINKING:
                hit = hit._replace(repeated_in=next((reply.ref for reply in replies if _repeats(reply, hit)), ""))
            if request.kind == "error" and hit.fit < least_fit:  # its fix would read as the answer
                hit = hit._replace(related=(), was_fixed=None, remark="may be another error")
            if rank == 0 and is_about_talk and not (results.is_weak or hit.made):
                hit = _with_last_word(view, hit, request)
        hits.append(hit)
    return results._replace(hits=tuple(hits))


def _with_next_part(view: View, hit: HistoryHit) -> HistoryHit:
    """A long message is indexed in parts, and an excerpt may run on into the next."""
    parts = list(takewhile(lambda passage: passage.part, islice(view.snapshot.after(hit.passage.id + 1), 2)))
    if not parts:
        return hit
    return hit._replace(quote=hit.quote._replace(text=hit.quote.text + parts[0].text, is_cut_after=len(parts) > 1))


def _repeats(reply: HistoryHit, thought: HistoryHit) -> bool:
    if reply.passage.owner != thought.passage.owner or not 0 <= reply.line - thought.line <= _NEXT_LINES:
        return False
    said, meant = (set(_LONG_WORD.findall(hit.passage.text.lower())) for hit in (reply, thought))
    return len(said & meant) > _REPEATED * len(meant)


def _with_last_word(view: View, hit: HistoryHit, request: Request) -> HistoryHit:
    passage = _last_word(view, hit, request)
    if passage is None:
        return hit
    later = related_message(view, passage, "later", hit.quote.marker)
    if later.ref in (hit.repeated_in, *(message.ref for message in hit.related)):
        return hit
    return hit._replace(related=(*hit.related, later))


def _last_word(view: View, hit: HistoryHit, request: Request) -> Passage | None:
    ids = _later_on_the_subject(view, hit)
    for passage in view.snapshot.rows(sorted(ids, reverse=True)[:_LATEST]):
        is_in_force = not hit.session.transcript.was_rewound(passage.line) and passage.time <= request.until
        if is_in_force and passage.line > hit.line:
            return passage
    return None


def _later_on_the_subject(view: View, hit: HistoryHit) -> list[int]:
    """What was said in a hit's session, after it, in most of the words by which it matched.

    A word that never comes up again is not held against any message: those of an abandoned theory do not.
    """
    owner, subject = hit.passage.owner, _subject(hit.quote)
    end = view.asking.end_of(owner)
    held: dict[int, list[float]] = defaultdict(list)
    recurring = 0.0
    for word, weight in subject.items():
        found = view.snapshot.words.find(Lookup([[Phrase.of(word)]], _SAID, [owner]))
        later = [id for id in found if hit.passage.id < id < end]
        recurring += weight if later else 0
        for id in later:
            held[id].append(weight)
    fewest = min(len(subject), max(len(subject) / 2, 2))
    return [id for id, weights in held.items() if len(weights) >= fewest and sum(weights) >= _SAME_SUBJECT * recurring]


def _subject(quote: Quote) -> dict[str, float]:
    """The weightiest of the words that matched, as the text has them."""
    spans = quote.spans or quote.marker.matcher.find(quote.text)
    words = {span.term: quote.text[span.start : span.end].lower() for span in spans}
    weight = quote.marker.emphasis
    return {words[term]: weight[term] for term in sorted(words, key=lambda term: -weight[term])[:_SUBJECT_WORDS]}
