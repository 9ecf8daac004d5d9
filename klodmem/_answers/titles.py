"""A title for a session that has none: the first thing in it that says what it is about."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from klodmem._answers.conversation import ASKING, is_request, is_substantial
from klodmem._answers.outcomes import outcomes_in
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._model import ALWAYS, Form, Passage, Transcript
from klodmem._search.topics import topic_words
from klodmem._text.clean import one_line

_WIDTH = 80
_READ = 600  # characters of a message
_REQUESTS = 6
_ENOUGH_WORDS = 4
# The routine of any project. "Review this branch" and "fix the tests" name no subject.
_CHORES = frozenset(
    """address branch build changes ci code comments commit conflict conflicts current diff error errors fail failing
    failures feedback following help issue issues lint local main merge need parent plan pr problem pull push question
    quick rebase request respond review reviewing start test tests think way working list one task todo todos""".split()
)
# A slash command, a link, a picture or a rule.
_NOT_PROSE = re.compile(r"\A\s*/[\w:-]+(?=\s|\Z)|https?://\S+|\[[Ii]mage[^\]\n]{0,20}\]|[-_=*]{4,}")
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

    def is_past(row: Passage) -> bool:
        return row.id < end and not transcript.was_rewound(row.line)

    rows = filter(is_past, snapshot.rows_from(transcript, 0, ASKING))
    requests = islice(map(_subject_line, filter(is_request, rows)), _REQUESTS)
    first = next(requests, "")
    # These are read only as far as needed. Most sessions go by their first request.
    for text in chain([first], _made(snapshot, transcript, end), requests):
        if subject := _subject(text):
            return subject
    edit = next(filter(is_past, snapshot.rows_from(transcript, 0, [Form.EDIT])), None)
    if edit and topic_words(_NOT_PROSE.sub("", first)):
        return one_line(f"{_without_lead_in(first)} ({base_name(edit.file)})", _WIDTH)
    replies = (
        row for row in snapshot.before(end, [Form.REPLY]) if not row.part and is_substantial(row)
    )
    if subject := _subject(next((row.text for row in replies), "")):
        return subject
    if edit:
        return one_line(f"Work on {base_name(edit.file)}", _WIDTH)
    typed = next(
        (row.text for row in snapshot.rows_from(transcript, 0, ASKING) if is_past(row)), ""
    )
    return _without_lead_in(first or typed) or "(untitled)"


def _made(snapshot: Snapshot, transcript: Transcript, end: int) -> Iterator[str]:
    """The titles of its pull requests, then the subjects of its commits."""
    outcomes = [
        outcome for outcome in outcomes_in(snapshot, transcript.id, ALWAYS) if outcome.row < end
    ]
    yield from (
        outcome.subject for outcome in sorted(outcomes, key=lambda outcome: not outcome.url)
    )


def _subject_line(request: Passage) -> str:
    heading = _HEADING.search(request.text[:_READ]) if request.form is Form.PLAN else None
    return heading[1] if heading else request.text


def _subject(text: str) -> str:
    """The first sentences that name one; empty if there are none."""
    telling, words = [], 0
    for sentence in _SENTENCE_END.split(text[:_READ]):
        if named := set(topic_words(_NOT_PROSE.sub("", sentence))) - _CHORES:
            telling.append(sentence)
            words += len(named)
        if words >= _ENOUGH_WORDS:
            break
    return _without_lead_in(" ".join(telling))


def _without_lead_in(sentence: str) -> str:
    """Turns "ok, can you fix the cart?" into "Fix the cart", for example."""
    text = _NOT_PROSE.sub(lambda found: found[0] if "://" in found[0] else "", sentence[:_READ])
    rest = _LEAD_IN.sub("", text, count=1)
    first = rest.partition(" ")[0]
    if (
        rest != sentence.lstrip() and first.isalpha() and first[1:] == first[1:].lower()
    ):  # and no name from code
        rest = rest[0].upper() + rest[1:].rstrip("?")
    return one_line(rest or sentence, _WIDTH)
