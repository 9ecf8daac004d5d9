"""Reading a session by ref, a page at a time: what was said in full, and the tool traffic folded.

This is the one place that decides what fits on a page, since the refs that lead on depend on it.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice, pairwise, takewhile
from typing import NamedTuple

from klodmem._answers.results import Page, ReadOn, Session, ShownMessage
from klodmem._answers.resuming import resume_of
from klodmem._answers.sessions import overview_of
from klodmem._answers.view import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._model import (
    PROMPTS,
    TOOL_TRAFFIC,
    TURN_OPENERS,
    Form,
    Message,
    Notice,
    Topic,
    Transcript,
)
from klodmem._search.matcher import Matcher
from klodmem._search.query import parse_word_list
from klodmem._search.refs import END, HistoryRef, copies_of
from klodmem._search.snippets import start_of_best_match
from klodmem._text.clean import visible

# Sizes, in characters as they will be printed.
PAGE = 14_000
_ONE_TEXT = 10_000
_GLANCE = 4_000  # the first page of a longer output for a model, or the part that matches a query
_CONTEXT = 450  # on each side of a message, beyond the nearest thing that was said
_PARTNER = 1_500  # the output of the call that is read, or the call of the output
_REPORT = 1_500  # a subagent's report, unless it is what was asked for
_FOLDED_TEXT = 2_500  # what JSON gives of a folded message
_FOLDED_LINE = 130
_WORDY_LINE = 60  # the same for a thought or an output, whose start says little
_MARGIN = 2  # before each line of a text
_LABEL = 20  # beside each ref

# Numbers of messages.
_NEIGHBOURS = 10  # on each side, at most
_TURN = 40  # after a prompt, at most
_SUGGESTED = 25  # in the range that a page leads on to
_FEW = 6  # a range of so many calls and outputs, and nothing else, is not folded
_OUTLINE = 20

_MAX_QUERY_WORDS = 50
_WRITTEN_FOR_A_READER = {Form.REPORT, Form.SCRIPTED, Form.PROPOSAL}
_FOLDED = (TOOL_TRAFFIC - _WRITTEN_FOR_A_READER) | {Form.THINKING, Form.SUMMARY}
_WORDY = (Form.THINKING, Form.OUTPUT, Form.DUMP)
_OUTLINED = {*PROMPTS, *TURN_OPENERS, Form.REPLY, Form.SUMMARY, Form.RECAP}


class _Room(NamedTuple):
    """How many characters are given to what stands around the message that was asked for."""

    neighbour: int  # for any one thing that was said
    answer: int  # for the turn that follows a prompt


_GENEROUS = _Room(neighbour=4_000, answer=4_000)
_FRUGAL = _Room(neighbour=500, answer=3_000)


def choose_copy(snapshot: Snapshot, ref: HistoryRef) -> Transcript:
    """Return the preferred copy of a session, among those that reach as far as the ref needs."""
    copies = copies_of(snapshot, ref.handle)
    longest = max(copy.last_line for copy in copies)
    needed = min(ref.last or ref.first or END, longest)
    return next(copy for copy in copies if copy.last_line >= needed)


def whole_messages(view: View, ref: HistoryRef) -> tuple[Session, Iterator[ShownMessage]]:
    """Return a session and all the messages that a ref names, uncut."""
    transcript = choose_copy(view.snapshot, ref)
    last = ref.last or ref.first or END
    messages = _between(view.snapshot, transcript, ref.first, last)
    return view.session(transcript), (_uncut(view, message) for message in messages)


def _between(
    snapshot: Snapshot, transcript: Transcript, first: int, last: int
) -> Iterator[Message]:
    """Yield the messages from one line to another, both included."""
    return takewhile(lambda message: message.line <= last, snapshot.messages(transcript, first))


def _uncut(view: View, message: Message) -> ShownMessage:
    """Return a message with all its text."""
    transcript = view.snapshot.transcripts[message.owner]
    return ShownMessage(
        ref=view.ref(message.id, message.line),
        form=message.form,
        time=message.time,
        text=visible(message.text),
        is_rewound=transcript.was_rewound(message.line),
        is_excerpt=bool(message.is_excerpt),
        branch=message.branch,
    )


class SessionReader:
    """Makes the page for one ref.

    `is_frugal` is for a model, which pays for all that it reads. It gets less of the neighbours,
    and a short first page of a long output.
    """

    def __init__(self, view: View, ref: HistoryRef, *, is_frugal: bool) -> None:
        self._view = view
        self._snapshot = view.snapshot
        self._ref = ref
        self._is_frugal = is_frugal
        self._room = _FRUGAL if is_frugal else _GENEROUS
        self._transcript = choose_copy(view.snapshot, ref)
        self._handle = view.handle(self._transcript.name)

    def read(self, offset: int, query: str) -> Page:
        """Return the page: a range, one message with its neighbours, or the session's outline."""
        if self._ref.is_tail:
            return self._tail()
        if self._ref.last:
            return self._range()
        if self._ref.first:
            return self._one(offset, query)
        return self._outline(offset)

    # One message

    def _one(self, offset: int, query: str) -> Page:
        """Return one message, or a part of a long one. Its start comes with its neighbours."""
        focus, notices = self._at_line(self._ref.first)
        text = visible(focus.text)
        if offset and offset >= len(text):
            raise UsageError(f"`offset` must be below {len(text)}, the length of this message.")

        starts_long_text = len(text) > _ONE_TEXT and not offset
        is_at_match = starts_long_text and bool(query)
        is_glance = starts_long_text and self._is_frugal and focus.form in _FOLDED
        if is_at_match:
            words = " ".join(query.split()[:_MAX_QUERY_WORDS])
            offset = start_of_best_match(text, Matcher(parse_word_list(words)), _GLANCE // 2)
        shown = self._cut(focus, _GLANCE if is_at_match or is_glance else _ONE_TEXT, offset)
        if offset or shown.rest:
            notice = f"Characters {offset} to {offset + len(shown.text)} of {len(text)}."
            if is_glance and not query:
                notice += " With `query`, the page starts where that matches."
            notices.append(notice)

        messages = [shown._replace(rest=None)]
        if not offset:
            messages = self._context_before(focus) + messages + self._context_after(focus)
        return self._page(messages, notices)._replace(
            focus=shown.ref,
            focus_first=self._is_frugal,
            is_at_match=is_at_match,
            rest=shown.rest,
        )

    def _at_line(self, line: int) -> tuple[Message, list[str]]:
        """Return all that stands on a line as one message, and what must be said about it."""
        found = list(_between(self._snapshot, self._transcript, line, line))
        # The copies of a session may have gone their own ways.
        for copy in copies_of(self._snapshot, self._ref.handle):
            if copy.id != self._transcript.id:
                keys = {message.key for message in found}
                others = _between(self._snapshot, copy, line, line)
                found += [message for message in others if message.key not in keys]
        if not found:
            raise self._nothing_at(line, line)

        notices = []
        is_excerpt = any(message.is_excerpt for message in found)
        if is_excerpt:
            reason = "the archive does not keep all of a long one"
            notices.append(f"Only an excerpt is left of this message: {reason}.")
        if len({message.owner for message in found}) > 1:
            notices.append("Copies of this session differ at this line. Each one's text is shown.")
        text = "\n\n".join(message.text for message in found)
        return found[0]._replace(text=text, is_excerpt=is_excerpt), notices

    def _context_before(self, focus: Message) -> list[ShownMessage]:
        """Return what is shown before a message."""
        nearest_first = islice(self._before(focus.line), _NEIGHBOURS)
        shown = self._neighbours(nearest_first, focus, self._room.neighbour, _CONTEXT)
        return shown[::-1]

    def _context_after(self, focus: Message) -> list[ShownMessage]:
        """Return what is shown after a message. A prompt comes with its answer."""
        following = islice(self._after(focus.line), _NEIGHBOURS)
        shown = self._neighbours(following, focus, self._room.neighbour, _CONTEXT)
        if focus.form not in PROMPTS:
            return shown
        turn = takewhile(lambda message: message.form not in TURN_OPENERS, self._after(focus.line))
        answer = self._neighbours(islice(turn, _TURN), focus, self._room.answer, self._room.answer)
        return answer if len(answer) >= len(shown) else shown

    def _neighbours(
        self, nearest_first: Iterable[Message], focus: Message, each: int, room: int
    ) -> list[ShownMessage]:
        """Return as many messages as fit the room, and at least up to one that is not folded.

        `each` is the most that any one of them is given.
        """
        shown = []
        for message in nearest_first:
            is_partner = message.link and message.link == focus.link and message.form in _FOLDED
            if is_partner:
                shown.append(self._cut(message, _PARTNER))
            else:
                shown.append(self._cut_or_folded(message, each))
        fitting = _within(shown, room)
        unfolded = [message for message in shown if not message.folded]
        if not unfolded or unfolded[0] in fitting:
            return fitting
        last_line = _line_of(unfolded[0])
        lines = [_line_of(message) for message in shown]
        return shown[: lines.index(last_line) + lines.count(last_line)]

    # A range, or the outline

    def _range(self) -> Page:
        """Return the messages of a range, from its start on, as far as they fit."""
        first = self._ref.first
        last = self._last_line()
        messages = self._filled(_between(self._snapshot, self._transcript, first, last))
        if not messages:
            raise self._nothing_at(first, last)
        reached = _line_of(messages[-1])
        following = next(self._after(reached), None)
        if following is None or following.line > last:
            return self._page(messages)
        page = self._page(messages, [f"The page is full at line {reached}."])
        return page._replace(after=ReadOn(f"{self._handle}:{reached + 1}-{last}"))

    def _tail(self) -> Page:
        """Return a session's last messages, from its end back, as far as they fit."""
        first = self._ref.first
        last = self._last_line()
        backwards = takewhile(lambda message: message.line >= first, self._before(last + 1))
        messages = self._filled(backwards)[::-1]
        if not messages:
            raise self._nothing_at(first, last)
        start = _line_of(messages[0])
        if start <= first:
            return self._page(messages)
        return self._page(messages, [f"The page is full, so it starts at line {start}."])

    def _last_line(self) -> int:
        """Return the last line of the range that was asked for."""
        if self._ref.last == END:
            return max(self._transcript.last_line, self._ref.first)
        return self._ref.last

    def _filled(self, messages: Iterable[Message]) -> list[ShownMessage]:
        """Return as many messages as fit on a page."""
        shown = _within((self._cut_or_folded(message, _ONE_TEXT) for message in messages), PAGE)
        if len(shown) > _FEW or not all(message.folded for message in shown):
            return shown
        # In a short range where nothing was said, the calls are what was asked for.
        return _within((message._replace(folded="") for message in shown), PAGE)

    def _outline(self, offset: int) -> Page:
        """Return the prompts and replies as a line each; of many, only each turn's last reply."""
        said = list(self._snapshot.messages(self._transcript, forms=_OUTLINED))
        notices = []
        if len(said) > _OUTLINE:
            said = _without_interim_replies(said)
            shown = "The outline shows each prompt and the last reply to it."
            notices.append(f"{shown} Read a range for the rest.")
        if offset and offset >= len(said):
            limit = f"{len(said)}, the number of messages in this outline"
            raise UsageError(f"`offset` must be below {limit}.")

        end = offset + _OUTLINE
        lines = [self._view.message(message, _FOLDED_LINE) for message in said[offset:end]]
        return self._bare_page(notices)._replace(
            messages=tuple(line._replace(folded=line.text) for line in lines),
            overview=overview_of(self._view, self._transcript),
            subagents=self._subagents(),
            before=ReadOn(self._handle, max(offset - _OUTLINE, 0)) if offset else None,
            after=ReadOn(self._handle, end) if end < len(said) else None,
        )

    def _subagents(self) -> tuple[str, ...]:
        """Return the handles of the session's subagents."""
        members = self._snapshot.transcripts.in_session(self._transcript.session)
        names = {member.name for member in members if member.parent == self._transcript.name}
        return tuple(self._view.handle(name) for name in sorted(names))

    # How a message is shown

    def _cut(self, message: Message, room: int, offset: int = 0) -> ShownMessage:
        """Return as much of a message's text as fits, from an offset on."""
        shown = _uncut(self._view, message)
        end = offset + _length_that_fits(shown.text[offset : offset + room], room)
        rest = ReadOn(shown.ref, end) if end < len(shown.text) else None
        return shown._replace(text=shown.text[offset:end], rest=rest)

    def _cut_or_folded(self, message: Message, room: int) -> ShownMessage:
        """Return what was said as far as it fits, and anything else as one line."""
        if message.form is Form.REPORT:
            return self._cut(message, min(room, _REPORT))
        if message.form not in _FOLDED:
            return self._cut(message, room)
        width = _WORDY_LINE if message.form in _WORDY else _FOLDED_LINE
        line = self._view.message(message, width).text
        return self._cut(message, _FOLDED_TEXT)._replace(folded=line)

    # The page, and where to read on

    def _before(self, line: int) -> Iterator[Message]:
        """Yield the messages before a line, the nearest first."""
        start = self._snapshot.id_of_line(self._transcript.id, line)
        return self._snapshot.messages_before(start)

    def _after(self, line: int) -> Iterator[Message]:
        """Yield the messages after a line."""
        return self._snapshot.messages(self._transcript, line + 1)

    def _bare_page(self, notices: Iterable[str]) -> Page:
        """Return a page with all that it says of its session, but no messages."""
        transcript = self._transcript
        continued = None
        continuation = self._snapshot.transcripts.continuation(transcript)
        if continuation.name != transcript.name:
            continued = ReadOn(self._view.handle(continuation.name))
        return Page(
            session=self._view.session(transcript),
            messages=(),
            resume=resume_of(self._view, transcript),
            continued=continued,
            notices=tuple(Notice(Topic.PARTIAL, text) for text in notices),
        )

    def _page(self, messages: list[ShownMessage], notices: Iterable[str] = ()) -> Page:
        """Return a page of messages, with the ranges before and after them."""
        return self._bare_page(notices)._replace(
            messages=tuple(messages),
            before=self._range_before(_line_of(messages[0])),
            after=self._range_after(_line_of(messages[-1])),
        )

    def _range_before(self, line: int) -> ReadOn | None:
        """Return the range before a line. It fits on one page, so paging back skips nothing."""
        earlier = self._filled(islice(self._before(line), _SUGGESTED))
        if not earlier:
            return None
        last = min(line - 1, self._transcript.last_line)
        return ReadOn(f"{self._handle}:{_line_of(earlier[-1])}-{last}")

    def _range_after(self, line: int) -> ReadOn | None:
        """Return the range after a line."""
        later = list(islice(self._after(line), _SUGGESTED))
        if not later:
            return None
        return ReadOn(f"{self._handle}:{line + 1}-{later[-1].line}")

    def _nothing_at(self, first: int, last: int) -> NotFoundError:
        """Return the error for some lines that hold no message."""
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        ranges = [self._range_before(first), self._range_after(last)]
        nearby = " or ".join(each.ref for each in ranges if each)
        problem = f"{self._handle} has no message at {lines}, or it was forgotten"
        return NotFoundError(f"{problem}. Try {nearby}.")


def _without_interim_replies(messages: list[Message]) -> list[Message]:
    """Leave out each reply that another follows. The last one of a turn is its conclusion."""
    kept = []
    for message, following in pairwise(messages):
        both_are_replies = message.form is Form.REPLY and following.form is Form.REPLY
        if not both_are_replies:
            kept.append(message)
    return [*kept, messages[-1]]


def _length_that_fits(text: str, room: int) -> int:
    """Return how much of a text fits in some room, with a margin before each of its lines."""
    length = min(len(text), room)
    while True:
        excess = length + _MARGIN * text.count("\n", 0, length) - room
        if excess <= 0:
            return length
        # No character takes more room than a line break does, so this never cuts too much.
        length -= excess // (1 + _MARGIN) + 1


def _within(messages: Iterable[ShownMessage], room: int) -> list[ShownMessage]:
    """Return the first messages that fit, and at least one.

    The messages of one line stay together, since a ref cannot part them.
    """
    taken: list[ShownMessage] = []
    for _, group in groupby(messages, key=lambda message: message.ref):
        on_line = list(group)
        room -= sum(map(_printed_size, on_line))
        if taken and room < 0:
            break
        taken += on_line
    return taken


def _printed_size(message: ShownMessage) -> int:
    """Return about how many characters a message takes on a page."""
    text = message.folded or message.text
    return len(message.ref) + _LABEL + len(text) + _MARGIN * text.count("\n")


def _line_of(message: ShownMessage) -> int:
    """Return the line in a message's ref."""
    return int(message.ref.rpartition(":")[2])
