"""Choose a title for a session that has none: the first thing that says what it is about."""

import re
from collections.abc import Iterator
from itertools import islice

from klodmem._answers.conversation import REQUEST_FORMS, is_request, is_substantial
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._model import Form, Message, Transcript
from klodmem._search.topics import topic_words
from klodmem._text.clean import one_line

_WIDTH = 80
_CHARACTERS_READ = 600  # of a message
_REQUESTS_READ = 6
_ENOUGH_WORDS = 4  # that name a subject; no further sentence is added after so many

# The routine of any project. "Review this branch" and "fix the tests" name no subject.
_ROUTINE_WORDS = frozenset(
    """address branch build changes ci code comments commit conflict conflicts current diff error
    errors fail failing failures feedback following help issue issues lint local main merge need
    parent plan pr problem pull push question quick rebase request respond review reviewing start
    test tests think way working list one task todo todos""".split()
)
# A slash command, the placeholder of a picture, or a horizontal rule.
_MARKUP = r"\A\s*/[\w:-]+(?=\s|\Z)|\[[Ii]mage[^\]\n]{0,20}\]|[-_=*]{4,}"
_LINK = r"https?://\S+"
_SENTENCE_END = r"(?<=[.!?])\s+|\n"
# A Markdown heading. Its group is the text, without a start such as "Implementation plan:".
_HEADING = r"(?m)^#{1,3} +(?:(?:\w+ )?[Pp]lan: *)?(.+)"
# Any run of greetings, polite openings and list marks at the start of a request.
_LEAD_IN = r"""(?ix) (?:
    (?: ok | okay | so | now | hey | hi | hello | claude | please | yes | yeah | right | well
      | also | and | hmm+ | let['’]?s | help[ ]me
      | (?:can|could|would|will)[ ](?:you|we)
      | i(?:['’]d|[ ]would)[ ]like[ ](?:you[ ])?to
      | (?:i|we)[ ](?:want|need)[ ](?:you[ ])?to
    ) [\s,.!:]+
  | [#>*❯\s-]+
)*"""


def title_of(snapshot: Snapshot, transcript: Transcript, end: int) -> str:
    """Return a session's own title, or else make one from its messages before the id `end`.

    What follows `end` is the question being asked, which must not title its own session.
    """
    if transcript.title and next(snapshot.before(end), None):
        return transcript.title
    for text in _texts_that_may_name_it(snapshot, transcript, end):
        subject = _subject_of(text)
        if subject:
            return subject
    return _title_of_routine_work(snapshot, transcript, end)


def _texts_that_may_name_it(snapshot: Snapshot, transcript: Transcript, end: int) -> Iterator[str]:
    """Yield the first request, the subjects of pull requests and commits, then later requests."""
    requests = filter(is_request, _past_messages(snapshot, transcript, end, REQUEST_FORMS))
    yield from map(_request_text, islice(requests, 1))
    yield from snapshot.summaries.subjects(transcript.id, end)
    yield from map(_request_text, islice(requests, _REQUESTS_READ - 1))


def _title_of_routine_work(snapshot: Snapshot, transcript: Transcript, end: int) -> str:
    """Return a title for a session whose requests name no subject, from its edits or its answer."""
    prompts = list(islice(_past_messages(snapshot, transcript, end, REQUEST_FORMS), _REQUESTS_READ))
    requests = list(filter(is_request, prompts)) or prompts
    first_request = _request_text(requests[0]) if requests else ""
    first_edit = next(_past_messages(snapshot, transcript, end, frozenset({Form.EDIT})), None)
    if first_edit and topic_words(_prose_of(first_request)):
        title = f"{_without_lead_in(first_request)} ({base_name(first_edit.file)})"
        return one_line(title, _WIDTH)
    answer = next(filter(is_substantial, snapshot.messages_before(end, [Form.REPLY])), None)
    subject = _subject_of(answer.text) if answer else ""
    if subject:
        return subject
    if first_edit:
        return one_line(f"Work on {base_name(first_edit.file)}", _WIDTH)
    return _without_lead_in(first_request) or "(untitled)"


def _past_messages(
    snapshot: Snapshot, transcript: Transcript, end: int, forms: frozenset[Form]
) -> Iterator[Message]:
    """Yield a transcript's messages before the id `end`, without those that were undone."""
    for message in snapshot.messages(transcript, forms=forms):
        if message.id < end and not transcript.was_rewound(message.line):
            yield message


def _request_text(request: Message) -> str:
    """Return the start of a request, or the first heading of a plan."""
    text = request.text[:_CHARACTERS_READ]
    heading = re.search(_HEADING, text) if request.form is Form.PLAN else None
    return heading[1] if heading else text


def _subject_of(text: str) -> str:
    """Return the first sentences of a text that name a subject, or "" if none does."""
    sentences = []
    word_count = 0
    for sentence in re.split(_SENTENCE_END, text[:_CHARACTERS_READ]):
        subject_words = set(topic_words(_prose_of(sentence))) - _ROUTINE_WORDS
        if subject_words:
            sentences.append(sentence)
            word_count += len(subject_words)
        if word_count >= _ENOUGH_WORDS:
            break
    return _without_lead_in(" ".join(sentences))


def _prose_of(text: str) -> str:
    """Remove links and markup, whose words are not the writer's."""
    return re.sub(_MARKUP, "", re.sub(_LINK, "", text))


def _without_lead_in(sentence: str) -> str:
    """Turn "ok, can you fix the cart?" into "Fix the cart", on one short line."""
    rest = re.sub(_LEAD_IN, "", re.sub(_MARKUP, "", sentence), count=1)
    first_word = rest.partition(" ")[0]
    # A name from code, such as getUser or cart.py, keeps its spelling.
    is_plain_word = first_word.isalpha() and first_word[1:] == first_word[1:].lower()
    if is_plain_word and rest != sentence.lstrip():
        rest = rest[0].upper() + rest[1:].rstrip("?")
    return one_line(rest or sentence, _WIDTH)
