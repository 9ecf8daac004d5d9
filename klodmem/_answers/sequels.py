"""What came after the best hits, so that a reply can give the conclusion and not only the place."""

import re

from klodmem._answers.describe import related_message
from klodmem._answers.results import HistoryHit, Results
from klodmem._answers.sessions import View
from klodmem._index.words import Lookup, Phrase
from klodmem._model import COMMANDS, Form, Passage
from klodmem._search.request import Request
from klodmem._search.snippets import Quote

_DEEP = 6  # hits that may be shown at length
_SUBJECT_WORDS = 5
_SAME_SUBJECT = 0.6  # of the weight of those words
_REPEATED = 0.2  # of a thought's words; a reply is shorter, and puts things otherwise
_LONG_WORD = re.compile(r"\w{4,}")
_SAID = frozenset({Form.REPLY, Form.RECAP, Form.PROMPT, Form.ASIDE, Form.CORRECTION, Form.REFUSAL})


def with_sequels(view: View, request: Request, results: Results) -> Results:
    hits = list(results.hits)
    places = {(hit.passage.owner, hit.line): hit.ref for hit in hits if isinstance(hit, HistoryHit)}
    for rank, hit in enumerate(hits):
        if isinstance(hit, HistoryHit) and (rank < _DEEP or hit.form in (Form.THINKING, *COMMANDS)):
            hits[rank] = _continued(view, hit, places)
    is_about_talk = not (request.role or request.kind or request.file or request.without or request.offset)
    if hits and isinstance(best := hits[0], HistoryHit) and is_about_talk and not (results.is_weak or best.made):
        last_word = _last_word(view, best, request)
        if last_word and all(other.ref != view.ref(last_word.id, last_word.line) for other in best.related):
            later = related_message(view, last_word, "later", best.quote.marker)
            hits[0] = best._replace(related=(*best.related, later))
    return results._replace(hits=tuple(hits))


def _continued(view: View, hit: HistoryHit, places: dict[tuple[int, int], str]) -> HistoryHit:
    """A long message is indexed in parts, and an excerpt may run on into the next. A thought may lead to a reply."""
    following = view.snapshot.after(hit.passage.id + 1)
    then = next(following, None)
    if then and then.part:
        text = hit.quote.text + then.text
        then = next(following, None)
        hit = hit._replace(quote=hit.quote._replace(text=text, is_cut_after=bool(then and then.part)))
    if hit.form is Form.THINKING:
        while then and then.part:
            then = next(following, None)
        if then and then.form is Form.REPLY and _repeats(then.text, hit.quote.text):
            return hit._replace(repeated_in=places.get((then.owner, then.line), ""))
    return hit


def _repeats(reply: str, thought: str) -> bool:
    said, meant = (set(_LONG_WORD.findall(text.lower())) for text in (reply, thought))
    return len(said & meant) > _REPEATED * len(meant)


def _last_word(view: View, hit: HistoryHit, request: Request) -> Passage | None:
    """The last that was said in the hit's session, after it, in most of the words by which it matched."""
    owner, subject = hit.passage.owner, _subject(hit.quote)
    held: dict[int, float] = {}
    for word, weight in subject.items():
        for id in view.snapshot.words.find(Lookup([[Phrase.of(word)]], _SAID, [owner])):
            held[id] = held.get(id, 0) + weight
    enough, end = _SAME_SUBJECT * sum(subject.values()), view.asking.end_of(owner)
    ids = sorted((id for id, weight in held.items() if weight >= enough and hit.passage.id < id < end), reverse=True)
    for passage in view.snapshot.rows(ids[:3]):
        is_in_force = not hit.session.transcript.was_rewound(passage.line) and passage.time <= request.until
        if is_in_force and passage.line > hit.line:
            return passage
    return None


def _subject(quote: Quote) -> dict[str, float]:
    """The weightiest of the words that matched, as the text has them."""
    spans = quote.spans or quote.marker.matcher.find(quote.text)
    words = {span.term: quote.text[span.start : span.end].lower() for span in spans}
    weight = quote.marker.emphasis
    return {words[term]: weight[term] for term in sorted(words, key=lambda term: -weight[term])[:_SUBJECT_WORDS]}
