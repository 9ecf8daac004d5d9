"""Reading a session by ref, a page at a time: what was said in full, and the tool traffic folded."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice, pairwise, takewhile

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
    Notice,
    Passage,
    Topic,
    Transcript,
)
from klodmem._search.matcher import Matcher
from klodmem._search.query import parse_word_list
from klodmem._search.refs import END, HistoryRef, copies_of
from klodmem._search.snippets import start_of_best_match
from klodmem._text.clean import visible

PAGE = 14_000  # characters as they will be printed
_FOCUS = 10_000  # of those, for one text
_GLANCE = 4_000  # for the first page of a longer call or output, or the part of a text that matches a query
_CLOSE = 450  # for the messages on each side, beyond the nearest thing that was said
_ANSWER = 4_000  # for those after a prompt, and for any one of them
_REACH = 10  # messages on each side; after a prompt, `_SPAN` of them
_FEW = 6  # a range of so many calls and outputs, and nothing else, is not folded
_PARTNER = 1_500  # for the output of the call that is read, or the call of the output
_TOOL_TEXT = 2_500
_ONE_LINE = 130
_QUERY_WORDS = 50
_SPAN = 40  # lines in a suggested range
_OUTLINE = 20  # messages
_FOLDED = TOOL_TRAFFIC - {Form.REPORT, Form.SCRIPTED, Form.PROPOSAL} | {Form.THINKING, Form.SUMMARY}


def _fitting(text: str, room: int) -> int:
    """How much of a text fits, given that each of its lines is printed behind a margin."""
    end = min(len(text), room)
    while (excess := end + 2 * text.count("\n", 0, end) - room) > 0:
        end -= excess // 3 + 1
    return end


def joined(parts: list[Passage]) -> Passage:
    """A message, from its parts."""
    return parts[0]._replace(text="".join(part.text for part in parts))


def _messages(passages: Iterator[Passage], *, forward: bool = True) -> Iterator[Passage]:
    for _, line in groupby(passages, key=lambda passage: passage.line):
        messages: list[list[Passage]] = []
        for passage in sorted(line, key=lambda passage: passage.id):
            if not (passage.part and messages):
                messages.append([])
            messages[-1].append(passage)
        yield from map(joined, messages if forward else reversed(messages))


def entries_in(
    snapshot: Snapshot, transcript: Transcript, first: int = 0, last: int = 0
) -> Iterator[Passage]:
    """The whole messages on these lines."""
    for message in _messages(snapshot.rows_from(transcript, first)):
        if last and message.line > last:
            return
        yield message


def choose_copy(snapshot: Snapshot, ref: HistoryRef) -> Transcript:
    """Of the copies of a session, the preferred one among those that reach as far as needed."""
    copies = copies_of(snapshot, ref.handle)
    needed = min(ref.last or ref.first or END, max(copy.lines for copy in copies))
    return next(copy for copy in copies if copy.lines >= needed)


def _as_message(view: View, passage: Passage) -> ShownMessage:
    transcript = view.snapshot.transcripts[passage.owner]
    return ShownMessage(
        ref=f"{view.handle(transcript.name)}:{passage.line}",
        form=passage.form,
        time=passage.time,
        text=visible(passage.text),
        is_rewound=transcript.was_rewound(passage.line),
        is_excerpt=bool(passage.is_excerpt),
        branch=passage.branch,
    )


def whole_messages(view: View, ref: HistoryRef) -> tuple[Session, Iterator[ShownMessage]]:
    """A session or a range, uncut."""
    transcript = choose_copy(view.snapshot, ref)
    passages = entries_in(view.snapshot, transcript, ref.first, ref.last or ref.first)
    return view.session(transcript), (_as_message(view, passage) for passage in passages)


class SessionReader:
    def __init__(self, view: View, ref: HistoryRef) -> None:
        self._view, self._snapshot, self._ref = view, view.snapshot, ref
        self._transcript = transcript = choose_copy(view.snapshot, ref)
        self._handle = view.handle(transcript.name)
        self._page = Page(view.session(transcript), (), resume_of(view, transcript))

    def read(self, offset: int, query: str, *, is_frugal: bool) -> Page:
        if self._ref.last:
            page = self._range()
        elif self._ref.first:
            page = self._one(offset, query, is_frugal=is_frugal)
        else:
            page = self._outline(offset)
        continuation = self._snapshot.transcripts.continuation(self._transcript)
        if continuation.name != self._transcript.name:
            page = page._replace(continued=ReadOn(self._view.handle(continuation.name)))
        return page

    # Messages as they are shown

    def _unfolded(self, passage: Passage, room: int, offset: int = 0) -> ShownMessage:
        message = _as_message(self._view, passage)
        end = offset + _fitting(message.text[offset : offset + room], room)
        rest = ReadOn(message.ref, end) if end < len(message.text) else None
        return message._replace(text=message.text[offset:end], rest=rest)

    def _shown(self, passage: Passage, room: int) -> ShownMessage:
        if passage.form not in _FOLDED:
            return self._unfolded(passage, room)
        return self._unfolded(passage, _TOOL_TEXT)._replace(
            folded=self._view.message(passage, _ONE_LINE).text
        )

    def _neighbours(
        self, passages: Iterable[Passage], focus: Passage, room: int, reach: int = _REACH
    ) -> list[ShownMessage]:
        """On one side, the nearest first: what fits, and at least up to the next thing that was said."""

        def is_partner(passage: Passage) -> bool:
            return bool(passage.link) and passage.link == focus.link and passage.form in _FOLDED

        near = list(islice(passages, reach))
        messages = [
            self._unfolded(each, _PARTNER) if is_partner(each) else self._shown(each, _ANSWER)
            for each in near
        ]
        needed = next((message.ref for message in messages if not message.folded), None)
        least = max(
            (place + 1 for place, message in enumerate(messages) if message.ref == needed),
            default=0,
        )
        return messages[: max(len(_within(messages, room)), least)]

    def _filled(self, passages: Iterable[Passage]) -> list[ShownMessage]:
        """As many as fit on a page. In a short range where nothing was said, the calls are what is asked for."""
        messages = _within((self._shown(passage, _FOCUS) for passage in passages), PAGE)
        if len(messages) <= _FEW and all(message.folded for message in messages):
            return _within((message._replace(folded="") for message in messages), PAGE)
        return messages

    # The kinds of page

    def _one(self, offset: int, query: str, *, is_frugal: bool) -> Page:
        focus, notices = self._at_line(self._ref.first)
        text = visible(focus.text)
        if offset and offset >= len(text):
            raise UsageError(f"`offset` must be below {len(text)}, the length of this message.")
        is_first_page = len(text) > _FOCUS and not offset
        is_at_match = is_first_page and bool(query)
        room = (
            _GLANCE
            if is_at_match or (is_first_page and is_frugal and focus.form in _FOLDED)
            else _FOCUS
        )
        if is_at_match:
            offset = start_of_best_match(
                text, Matcher(parse_word_list(" ".join(query.split()[:_QUERY_WORDS]))), room // 2
            )
        message = self._unfolded(focus, room, offset)
        if offset or message.rest:
            advice = (
                " With `query`, the page starts where that matches."
                if room == _GLANCE and not query
                else ""
            )
            notices.append(
                f"Characters {offset} to {offset + len(message.text)} of {len(text)}.{advice}"
            )
        messages = [message._replace(rest=None)]
        if not offset:
            earlier = self._neighbours(self._before(focus.line), focus, _CLOSE)
            later = self._neighbours(self._after(focus.line), focus, _CLOSE)
            if focus.form in PROMPTS:
                turn = takewhile(
                    lambda passage: passage.form not in TURN_OPENERS, self._after(focus.line)
                )
                later = max(later, self._neighbours(turn, focus, _ANSWER, _SPAN), key=len)
            messages = [*reversed(earlier), *messages, *later]
        page = self._page_of(messages)
        return page._replace(
            focus=message.ref,
            is_at_match=is_at_match,
            rest=message.rest,
            notices=_partial(*notices),
        )

    def _at_line(self, line: int) -> tuple[Passage, list[str]]:
        """All that stands on a line, as one text. Copies of a session may have gone their own ways."""
        found = list(entries_in(self._snapshot, self._transcript, line, line))
        for copy in copies_of(self._snapshot, self._ref.handle):
            if copy.id != self._transcript.id:
                keys = {passage.key for passage in found}
                found += [
                    each
                    for each in entries_in(self._snapshot, copy, line, line)
                    if each.key not in keys
                ]
        if not found:
            raise self._nothing(line, line)
        notices = []
        if is_excerpt := any(passage.is_excerpt for passage in found):
            notices.append(
                "Only an excerpt is left of this message: the archive does not keep all of a long one."
            )
        if len({passage.owner for passage in found}) > 1:
            notices.append("Copies of this session differ at this line. Each one's text is shown.")
        return found[0]._replace(
            text="\n\n".join(each.text for each in found), is_excerpt=is_excerpt
        ), notices

    def _range(self) -> Page:
        first, last = self._ref.first, self._ref.last
        if last == END:
            last = max(self._transcript.lines, first)
        backwards = takewhile(lambda passage: passage.line >= first, self._before(last + 1))
        messages = self._filled(backwards if self._ref.is_tail else self._after(first - 1, last))
        if not messages:
            raise self._nothing(first, last)
        if self._ref.is_tail:
            start = _line_of(messages[-1])
            notices = (
                _partial(f"The page is full, so it starts at line {start}.")
                if start > first
                else ()
            )
            return self._page_of(messages[::-1])._replace(notices=notices)
        page, shown = self._page_of(messages), _line_of(messages[-1])
        if next(self._after(shown, last), None) is None:
            return page
        rest = ReadOn(f"{self._handle}:{shown + 1}-{last}")
        return page._replace(after=rest, notices=_partial(f"The page is full at line {shown}."))

    def _outline(self, offset: int) -> Page:
        """What was asked, and the replies; in a long session, only the last reply of each turn."""
        transcript, snapshot, view = self._transcript, self._snapshot, self._view
        forms = {*PROMPTS, *TURN_OPENERS, Form.REPLY, Form.SUMMARY, Form.RECAP}
        said = [
            passage for passage in snapshot.rows_from(transcript, forms=forms) if not passage.part
        ]
        notices: tuple[Notice, ...] = ()
        if len(said) > _OUTLINE:
            said = [
                this for this, then in pairwise(said) if not this.form is then.form is Form.REPLY
            ] + said[-1:]
            notices = _partial(
                "The outline shows each prompt and the last reply to it. Read a range for the rest."
            )
        if offset and offset >= len(said):
            raise UsageError(
                f"`offset` must be below {len(said)}, the number of messages in this outline."
            )
        subagents = {
            t.name
            for t in snapshot.transcripts.in_session(transcript.session)
            if t.parent == transcript.name
        }
        end = offset + _OUTLINE
        messages = (view.message(passage, _ONE_LINE) for passage in said[offset:end])
        return self._page._replace(
            messages=tuple(message._replace(folded=message.text) for message in messages),
            overview=overview_of(view, transcript),
            subagents=tuple(map(view.handle, sorted(subagents))),
            before=ReadOn(self._handle, max(offset - _OUTLINE, 0)) if offset else None,
            after=ReadOn(self._handle, end) if end < len(said) else None,
            notices=notices,
        )

    # Where to read on

    def _before(self, line: int) -> Iterator[Passage]:
        """The whole messages before a line, the nearest first."""
        start = self._snapshot.id_of_line(self._transcript.id, line)
        return _messages(self._snapshot.before(start), forward=False)

    def _after(self, line: int, last: int = 0) -> Iterator[Passage]:
        return entries_in(self._snapshot, self._transcript, line + 1, last)

    def _page_of(self, messages: list[ShownMessage]) -> Page:
        before, after = self._around(_line_of(messages[0]), _line_of(messages[-1]))
        return self._page._replace(messages=tuple(messages), before=before, after=after)

    def _around(self, first: int, last: int) -> tuple[ReadOn | None, ReadOn | None]:
        """The ranges before and after these lines. The one before fits a page, so paging back skips nothing."""
        before = after = None
        earlier = self._filled(islice(self._before(first), _SPAN))
        if earlier:
            before = ReadOn(
                f"{self._handle}:{_line_of(earlier[-1])}-{min(first - 1, self._transcript.lines)}"
            )
        if later := next(self._snapshot.rows_from(self._transcript, last + 1), None):
            after = ReadOn(
                f"{self._handle}:{last + 1}-{min(later.line + _SPAN, self._transcript.lines)}"
            )
        return before, after

    def _nothing(self, first: int, last: int) -> NotFoundError:
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        nearby = " or ".join(step.ref for step in self._around(first, last) if step)
        return NotFoundError(
            f"{self._handle} has no message at {lines}, or it was forgotten. Try {nearby}."
        )


def _within(messages: Iterable[ShownMessage], room: int) -> list[ShownMessage]:
    """As many as fit, and at least one. The messages of one line stay together, since a ref cannot part them."""
    taken: list[ShownMessage] = []
    for _, group in groupby(messages, key=lambda message: message.ref):
        line = list(group)
        room -= sum(map(_cost, line))
        if taken and room < 0:
            break
        taken += line
    return taken


def _partial(*texts: str) -> tuple[Notice, ...]:
    return tuple(Notice(Topic.PARTIAL, text) for text in texts)


def _cost(message: ShownMessage) -> int:
    text = message.folded or message.text
    return len(text) + 2 * text.count("\n") + len(message.ref) + 20


def _line_of(message: ShownMessage) -> int:
    return int(message.ref.rpartition(":")[2])
