"""A title for a session that has none: the first thing in it that says what it is about."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from klodmem._answers.outcomes import outcomes_in
from klodmem._answers.reasons import ASKING, is_request
from klodmem._index.snapshot import Snapshot
from klodmem._model import ALWAYS, Form, Passage, Transcript
from klodmem._search.topics import topic_words
from klodmem._text.clean import one_line

_WIDTH = 80
_READ = 600  # characters of a message
_MESSAGES = 6
# The routine of any project. "Review this branch" and "fix the tests" name no subject.
_CHORES = frozenset(
    """address branch build changes ci code comments commit conflict conflicts current diff error errors fail failing
    failures feedback following help issue issues lint local main merge need plan pr problem pull push question rebase
    request respond review reviewing start test tests think way work working""".split()
)
_NOT_PROSE = re.compile(r"\A\s*/[\w:-]+(?=\s|\Z)|https?://\S+|\[[Ii]mage[^\]\n]{0,20}\]")  # a slash command, a link
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_HEADING = re.compile(r"(?m)^#{1,3} +(?:(?:\w+ )?[Pp]lan: *)?(.+)")
_LEAD_IN = re.compile(
    r"(?i)(?:(?:ok|okay|so|now|hey|hi|hello|claude|please|yes|yeah|right|well|also|and|hmm+|let['’]?s"
    r"|(?:can|could|would|will) (?:you|we)|i(?:['’]d| would) like (?:you )?to|(?:i|we) (?:want|need) (?:you )?to"
    r"|help me)[\s,.!:]+|[#>*❯\s-]+)*"
)


def title_of(snapshot: Snapshot, transcript: Transcript, end: int) -> str:
    """Nothing from the id `end` on counts, since that is the question being asked."""
    if transcript.title and next(snapshot.before(end), None):
        return transcript.title
    plain = ""
    for text in _candidates(snapshot, transcript, end):
        if telling := next(filter(_names_a_subject, _SENTENCE_END.split(text[:_READ])), ""):
            return _without_lead_in(telling)
        plain = plain or text
    return _without_lead_in(plain) or "(untitled)"


def _candidates(snapshot: Snapshot, transcript: Transcript, end: int) -> Iterator[str]:
    """The best first, and each read only if it is needed. Most sessions go by their first request."""

    def past(*forms: Form) -> Iterator[Passage]:
        rows = takewhile(lambda row: row.id < end, snapshot.rows_from(transcript, 0, forms))
        return (row for row in rows if not (row.part or transcript.was_rewound(row.line)))

    requests = islice(filter(is_request, past(*ASKING)), _MESSAGES)
    yield from map(_subject_line, islice(requests, 1))
    made = [outcome for outcome in outcomes_in(snapshot, transcript.id, ALWAYS) if outcome.row < end]
    yield from (outcome.subject for outcome in sorted(made, key=lambda outcome: not outcome.url))
    yield from map(_subject_line, requests)
    yield from (row.text for row in islice(past(Form.REPLY, *ASKING), _MESSAGES))


def _subject_line(request: Passage) -> str:
    heading = _HEADING.search(request.text[:_READ]) if request.form is Form.PLAN else None
    return heading[1] if heading else request.text


def _names_a_subject(sentence: str) -> bool:
    return any(word not in _CHORES for word in topic_words(_NOT_PROSE.sub("", sentence)))


def _without_lead_in(sentence: str) -> str:
    """ "ok, can you fix the cart?" gives "Fix the cart"."""
    text = _NOT_PROSE.sub(lambda found: found[0] if "://" in found[0] else "", sentence[:_READ])
    rest = _LEAD_IN.sub("", text, count=1)
    if rest != text.lstrip() and rest.partition(" ")[0].isalpha():
        rest = rest[0].upper() + rest[1:].rstrip("?")
    return one_line(rest or sentence, _WIDTH)
