"""Tell what part a message plays in a conversation, and which request a call serves."""

import re
from collections.abc import Iterator
from itertools import islice

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import PROMPTS, TURN_OPENERS, Form, Message, Passage
from klodmem._search.topics import clauses, topic_words

REQUEST_FORMS = PROMPTS | TURN_OPENERS  # of the messages that can ask for work

_REQUESTS_READ = 12  # before a call, in search of the one that it serves
_LONGEST_STEERING = 200  # characters; a longer prompt says something, whatever its words
_LONGEST_EXCUSE = 3  # words that may stand beside "go on", as in "the wifi dropped"
_SHORTEST_SUBSTANTIAL = 40  # characters of a reply
_LONGEST_ANNOUNCEMENT = 300

# A version or an amount. A small number only picks from a list.
_FIGURE = r"\d\.\d|\d{3}"
# Words that ask the agent to go on. After "then", they follow a request of their own.
_GO_ON = r"""(?ix) (?<!then[ ]) \b
    (?:continue|resume|proceed|go[ ]on|go[ ]ahead|carry[ ]on|keep[ ]going|try[ ]again|retry) \b"""
# Words that only say where to go on, as in "continue where you left off".
_WHERE_TO_GO_ON = frozenset("left off stopped task previous last ignore rest".split())
# The ways in which an agent says what it is about to do.
_ANNOUNCEMENT = r"""(?x)
    Let[ ]me[ ](?!know) | (?:Now|Next,?)[ ](?:let|I['’]ll)
  | (?::|…|\.\.\.)\Z                                          # "Now the tests:"
  | \A I(?:['’]ll|[ ]will|['’]m[ ]going[ ]to)[ ] [^.!]*\.?\Z  # "I'll look at the cart."
  | \A [A-Z]\w+ing[ ](?:the|it|on)[^.!]*[ ]now\.?\Z           # "Running the tests now."
"""


def is_request(message: Message) -> bool:
    """Return whether a message asks for work.

    An answer to the agent's question does not, nor does a command to the shell or the client.
    """
    if message.form not in REQUEST_FORMS or message.text.startswith("!"):
        return False
    if message.form is Form.ASIDE:
        return not message.tool and not message.text.startswith("/")
    return True


def only_steers(prompt: str) -> bool:
    """Return whether a prompt leaves the task as it was: "yes", "do 1 and 2", "sorry, go on"."""
    if len(prompt) > _LONGEST_STEERING or re.search(_FIGURE, prompt):
        return False
    word_count = len(topic_words(prompt))
    if word_count == 0:
        return True
    return word_count <= _LONGEST_EXCUSE and any(map(_only_says_go_on, clauses(prompt)))


def _only_says_go_on(clause: str) -> bool:
    """Return whether a clause asks the agent to go on, and names no new subject."""
    return bool(re.search(_GO_ON, clause)) and _WHERE_TO_GO_ON.issuperset(topic_words(clause))


def is_announcement(reply: Message | Passage) -> bool:
    """Return whether a reply leads on to the next call, as "Let me look." does."""
    if len(reply.text) > _LONGEST_ANNOUNCEMENT:
        return False
    return re.search(_ANNOUNCEMENT, reply.text.strip()) is not None


def only_announces(reply: Message) -> bool:
    """Return whether a reply is an announcement of one sentence, and so reports nothing."""
    has_several_sentences = re.search(r"[.!?]\s", reply.text.strip())
    return not has_several_sentences and is_announcement(reply)


def is_substantial(reply: Message | Passage) -> bool:
    """Return whether a reply says more than "Done." or what comes next."""
    return len(reply.text) >= _SHORTEST_SUBSTANTIAL and not is_announcement(reply)


def request_behind(snapshot: Snapshot, call: Message | Passage) -> Message | None:
    """Return the request that a call serves: the nearest earlier one that says what to do."""
    requests = list(islice(_requests_before(snapshot, call), _REQUESTS_READ))
    for request in requests:
        if not only_steers(request.text) and _still_applies(snapshot, request, call):
            return request
    return requests[0] if requests else None


def _requests_before(snapshot: Snapshot, call: Message | Passage) -> Iterator[Message]:
    """Yield the requests before a call, the nearest first."""
    transcript = snapshot.transcripts[call.owner]
    if transcript.parent:
        # A subagent serves the request during which it was started.
        parent = snapshot.transcripts.family_of(transcript)[0]
        for prompt in snapshot.messages_before(rowids.last_id(parent.id), REQUEST_FORMS):
            if is_request(prompt) and prompt.time <= transcript.first:
                yield prompt
        return
    # A request that was undone explains only the calls that were undone with it.
    is_call_undone = transcript.was_rewound(call.line)
    for prompt in snapshot.messages_before(call.id, REQUEST_FORMS):
        if is_request(prompt) and (is_call_undone or not transcript.was_rewound(prompt.line)):
            yield prompt


def _still_applies(snapshot: Snapshot, request: Message, call: Message | Passage) -> bool:
    """Return whether a call is within a request's reach.

    A remark in the middle of a turn is about what comes next. Later work serves the turn's own
    request again.
    """
    if request.form in TURN_OPENERS:
        return True
    next_call = next(snapshot.after(request.id, [call.form]), None)
    if next_call is None:
        return False
    if call.file:
        return next_call.file == call.file
    return next_call.link == call.link
