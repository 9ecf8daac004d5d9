"""Which request a piece of work serves."""

import re
from collections.abc import Iterator
from itertools import islice

from klodmem._index.snapshot import Snapshot
from klodmem._model import PROMPTS, TURN_OPENERS, Form, Passage
from klodmem._search.topics import clauses, topic_words

ASKING = PROMPTS | TURN_OPENERS
_LOOKED_BACK = 12  # prompts
_SHORT = 200  # characters; a longer prompt says something, whatever its words
_FIGURE = re.compile(
    r"\d\.\d|\d{3}"
)  # a version or an amount, where a small number only picks from a list
_EXCUSE = 3  # words that may stand beside "go on", as in "the wifi dropped"
_GO_ON = re.compile(
    r"(?i)(?<!then )\b(?:continue|resume|proceed|go on|go ahead|carry on|keep going|try again|retry)\b"
)
_WHERE_IT_WAS = frozenset(
    "left off stopped task previous last ignore rest".split()
)  # as in "go on with the task"


_SUBSTANTIAL = 40  # characters
# A word on the way to the next call
_LEADS_ON = re.compile(
    r"""(?x) Let[ ]me[ ](?!know) | (?:Now|Next,?)[ ](?:let|I['’]ll) | (?::|…|\.\.\.)\Z
    | \A I(?:['’]ll|[ ]will|['’]m[ ]going[ ]to)[ ] [^.!]*\.?\Z | \A [A-Z]\w+ing[ ](?:the|it|on)[^.!]*[ ]now\.?\Z"""
)


def leads_on(reply: str) -> bool:
    return len(reply) <= 300 and _LEADS_ON.search(reply.strip()) is not None


def is_substantial(reply: Passage) -> bool:
    return len(reply.text) >= _SUBSTANTIAL and not leads_on(reply.text)


def is_request(row: Passage) -> bool:
    """Rather than an answer to the agent's question, or a command to the shell or the client."""
    if row.form not in ASKING or row.part or row.text.startswith("!"):
        return False
    return not (row.form is Form.ASIDE and (row.tool or row.text.startswith("/")))


def only_steers(prompt: str) -> bool:
    """Whether it leaves the task as it was: "yes", "do 1 and 2", "sorry, wrong window, continue"."""
    if len(prompt) > _SHORT or _FIGURE.search(prompt):
        return False
    excuse = _EXCUSE if any(map(_says_go_on, clauses(prompt))) else 0
    return len(topic_words(prompt)) <= excuse


def _says_go_on(clause: str) -> bool:
    return bool(_GO_ON.search(clause)) and _WHERE_IT_WAS.issuperset(topic_words(clause))


def request_behind(snapshot: Snapshot, call: Passage) -> Passage | None:
    requests = list(islice(_requests_before(snapshot, call), _LOOKED_BACK))
    telling = (
        row for row in requests if not only_steers(row.text) and _still_applies(snapshot, row, call)
    )
    return next(telling, requests[0] if requests else None)


def _requests_before(snapshot: Snapshot, call: Passage) -> Iterator[Passage]:
    """The nearest first. A subagent serves the request during which it was started."""
    own = snapshot.transcripts[call.owner]
    if own.parent:
        parent = snapshot.transcripts.family_of(own)[0]
        return (
            row
            for row in snapshot.latest(parent, ASKING)
            if is_request(row) and row.time <= own.first
        )
    requests = filter(is_request, snapshot.before(call.id, ASKING))
    return (row for row in requests if own.was_rewound(call.line) or not own.was_rewound(row.line))


def _still_applies(snapshot: Snapshot, request: Passage, call: Passage) -> bool:
    """A remark in the middle of a turn is about what comes next. Later work serves the turn's own request again."""
    if request.form in TURN_OPENERS:
        return True
    following = next(snapshot.after(request.id, [call.form]), None)
    if following is None:
        return False
    return following.file == call.file if call.file else following.link == call.link
