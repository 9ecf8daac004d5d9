"""Reading a session by ref, a page at a time."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from klodmem._agents import AGENTS
from klodmem._answers.results import Message, Page, Resume, Session
from klodmem._answers.sessions import View
from klodmem._disk.projects import folder_with_slug, has_slug
from klodmem._errors import NotFoundError, UsageError
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import PROMPTS, TOOL_TRAFFIC, TURN_OPENERS, Form, Notice, Passage, Source, Topic, Transcript
from klodmem._search.refs import END, HistoryRef, copies_of
from klodmem._text.clean import visible

PAGE = 14_000  # characters as they will be printed
_FOCUS = 10_000
_EARLIER, _LATER = 3, 4  # lines around the one that is read
_NEIGHBOUR = 500
_TOOL_NEIGHBOUR = 250
_IN_RANGE = 2_500
_SPAN = 30  # lines in a suggested range
_OUTLINE = 20  # messages
_OUTLINED = 150


def _fitting(text: str, room: int) -> int:
    """How much of a text fits, given that each of its lines is printed behind a margin."""
    end = min(len(text), room)
    while (excess := end + 2 * text.count("\n", 0, end) - room) > 0:
        end -= excess // 3 + 1
    return end


def joined(entries: Iterable[Passage]) -> list[Passage]:
    """Messages, from their passages."""
    messages: list[Passage] = []
    for entry in entries:
        if entry.part and messages:
            messages[-1] = messages[-1]._replace(text=messages[-1].text + entry.text)
        else:
            messages.append(entry)
    return messages


def _messages(rows: Iterator[Passage], *, forward: bool = True) -> Iterator[list[Passage]]:
    """Each line's."""
    for _, group in groupby(rows, key=lambda row: row.line):
        entries = list(group)
        yield joined(entries if forward else reversed(entries))


def entries_in(snapshot: Snapshot, transcript: Transcript, first: int = 0, last: int = 0) -> Iterator[Passage]:
    for entries in _messages(snapshot.rows_from(transcript, first)):
        if last and entries[0].line > last:
            return
        yield from entries


def choose_copy(snapshot: Snapshot, ref: HistoryRef) -> Transcript:
    """Of the copies of a session, the preferred one among those that reach as far as needed."""
    copies = copies_of(snapshot, ref.handle)
    needed = min(ref.last or ref.first or END, max(copy.lines for copy in copies))
    return next(copy for copy in copies if copy.lines >= needed)


def whole_messages(view: View, ref: HistoryRef) -> tuple[Session, Iterator[Message]]:
    """A session or a range, uncut as far as anything still has the text."""
    transcript = choose_copy(view.snapshot, ref)

    def whole(entry: Passage) -> Message:
        text = visible(entry.text)
        ref = f"{view.handle(transcript.name)}:{entry.line}"
        return Message(ref, entry.form, entry.time, text, is_rewound=transcript.was_rewound(entry.line))

    entries = entries_in(view.snapshot, transcript, ref.first, ref.last or ref.first)
    return view.session(transcript), map(whole, entries)


def resume_of(view: View, transcript: Transcript) -> Resume | None:
    """The client looks for a session under the slug of the folder that it starts in. A project may have moved."""
    if transcript.source is not Source.TRANSCRIPT:
        return None
    folder = transcript.cwd
    if not has_slug(folder, transcript.slug):
        known = (launch.folder for launch in view.snapshot.transcripts.launches() if launch.slug == transcript.slug)
        own = next((other for other in known if has_slug(other, transcript.slug)), "")
        folder = own or folder_with_slug(transcript.slug, os.path.abspath(os.sep)) or folder
    agent = AGENTS[transcript.agent]
    command = tuple(agent.resume(transcript))
    return Resume(folder, transcript.session, command, agent.variable, transcript.origin, transcript.repository)


class SessionReader:
    def __init__(self, view: View, ref: HistoryRef) -> None:
        self._view, self._snapshot, self._ref = view, view.snapshot, ref
        self._transcript = transcript = choose_copy(view.snapshot, ref)
        self._handle = view.handle(transcript.name)
        self._page = Page(view.session(transcript), (), resume_of(view, transcript))

    def read(self, offset: int) -> Page:
        return self._range() if self._ref.last else self._one(offset) if self._ref.first else self._outline(offset)

    def _shown(self, entry: Passage, room: int) -> Message:
        ref, text = f"{self._handle}:{entry.line}", visible(entry.text)
        end = _fitting(text, room)
        if end < len(text):
            text = f"{text[:end]}… [more: ref={ref}]"
        return Message(ref, entry.form, entry.time, text, is_rewound=self._transcript.was_rewound(entry.line))

    def _around(self, first: int, last: int) -> tuple[str, str]:
        """The ranges before and after these lines. The one before fits a page, so paging back skips nothing."""
        snapshot, owner = self._snapshot, self._transcript.id
        earlier = snapshot.before(snapshot.id_of_line(owner, first))
        start, room = 0, PAGE
        for entries in islice(_messages(earlier, forward=False), _SPAN):
            room -= sum(_cost(self._shown(entry, _IN_RANGE)) for entry in entries)
            start = entries[0].line if room >= 0 or not start else start
        later = next(snapshot.rows_from(self._transcript, last + 1), None)
        end = min(later.line + _SPAN, self._transcript.lines) if later else 0
        return f"{self._handle}:{start}-{first - 1}" if start else "", f"{self._handle}:{last + 1}-{end}" if end else ""

    def _nothing(self, first: int, last: int) -> NotFoundError:
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        nearby = " or ".join(filter(None, self._around(first, last)))
        return NotFoundError(f"{self._handle} has no message at {lines}, or it was forgotten. Try {nearby}.")

    def _one(self, offset: int) -> Page:
        snapshot, line = self._snapshot, self._ref.first
        start = snapshot.id_of_line(self._transcript.id, line)
        own, *later = [*islice(_messages(snapshot.after(start)), _LATER + 1)] or [[]]
        versions = self._versions(own if own and own[0].line == line else [])
        if not versions:
            raise self._nothing(line, line)
        ref, first = f"{self._handle}:{line}", versions[0][1]
        text, notices = self._whole_text(versions)
        if offset >= len(text):
            raise UsageError(f"`offset` must be below {len(text)}, the length of this message.")
        end = offset + _fitting(text[offset : offset + _FOCUS], _FOCUS)
        messages = [Message(ref, first.form, first.time, text[offset:end], "", self._transcript.was_rewound(line))]
        if offset or end < len(text):
            notices.append(f"Characters {offset} to {end} of {len(text)}.")
        if not offset:
            earlier = list(islice(_messages(snapshot.before(start), forward=False), _EARLIER))
            messages = [*map(self._neighbour, reversed(earlier)), *messages, *map(self._neighbour, later)]
        before, after = self._around(_line_of(messages[0]), _line_of(messages[-1]))
        rest = f"{ref} offset={end}" if end < len(text) else ""
        page = self._page._replace(messages=tuple(messages), focus=ref, before=before, after=after, rest=rest)
        return page._replace(notices=_partial(*notices))

    def _neighbour(self, entries: list[Passage]) -> Message:
        return self._shown(entries[0], _TOOL_NEIGHBOUR if entries[0].form in TOOL_TRAFFIC else _NEIGHBOUR)

    def _versions(self, own: list[Passage]) -> list[tuple[Transcript, Passage]]:
        """Copies of a session may have gone their own ways, and a hit may be from any of them."""
        versions = [(self._transcript, entry) for entry in own]
        for copy in copies_of(self._snapshot, self._ref.handle):
            if copy.id == self._transcript.id:
                continue
            keys = {entry.key for _, entry in versions}
            others = entries_in(self._snapshot, copy, self._ref.first, self._ref.first)
            versions += [(copy, entry) for entry in others if entry.key not in keys]
        return versions

    def _whole_text(self, versions: list[tuple[Transcript, Passage]]) -> tuple[str, list[str]]:
        notices = ["Only an excerpt is left of this message."] if any(entry.is_excerpt for _, entry in versions) else []
        if len({copy.id for copy, _ in versions}) > 1:
            notices.append("Copies of this session differ at this line. Each one's text is shown.")
        return visible("\n\n".join(entry.text for _, entry in versions)), notices

    def _range(self) -> Page:
        first, last = self._ref.first, self._ref.last
        if last == END:
            last = max(self._transcript.lines, first)
        messages: list[Message] = []
        room, stopped = PAGE, 0
        for entry in entries_in(self._snapshot, self._transcript, first, last):
            message = self._shown(entry, _IN_RANGE)
            room -= _cost(message)
            if room < 0:
                stopped = max(entry.line, first + 1)
                break
            messages.append(message)
        if not messages:
            raise self._nothing(first, last)
        before, after = self._around(first, last)
        after = f"{self._handle}:{stopped}-{max(last, stopped)}" if stopped else after
        notices = _partial(f"The page is full at line {_line_of(messages[-1])}.") if stopped else ()
        return self._page._replace(messages=tuple(messages), before=before, after=after, notices=notices)

    def _outline(self, offset: int) -> Page:
        """What was asked, and Claude's replies; in a long session, only the last reply of each turn."""
        transcript, snapshot, view = self._transcript, self._snapshot, self._view
        forms = {*PROMPTS, *TURN_OPENERS, Form.REPLY, Form.SUMMARY, Form.RECAP}
        ids = [row.id for row in snapshot.after(rowids.first_id(transcript.id), forms) if not row.part]
        notices: tuple[Notice, ...] = ()
        if len(ids) > _OUTLINE:
            is_reply = [rowids.form_of(id) is Form.REPLY for id in ids] + [False]
            ids = [id for at, id in enumerate(ids) if not (is_reply[at] and is_reply[at + 1])]
            notices = _partial("The outline shows each prompt and the last reply to it. Read a range for the rest.")
        if offset and offset >= len(ids):
            raise UsageError(f"`offset` must be below {len(ids)}, the number of messages in this outline.")
        helpers = {t.name for t in snapshot.transcripts.in_session(transcript.session) if t.parent}
        end = offset + _OUTLINE
        return self._page._replace(
            messages=tuple(view.message(row, _OUTLINED) for row in snapshot.rows(ids[offset:end])),
            overview=view.overview(transcript),
            subagents=tuple(map(view.handle, sorted(helpers))),
            before=f"{self._handle} offset={max(offset - _OUTLINE, 0)}" if offset else "",
            after=f"{self._handle} offset={end}" if end < len(ids) else "",
            notices=notices,
        )


def _partial(*texts: str) -> tuple[Notice, ...]:
    return tuple(Notice(Topic.PARTIAL, text) for text in texts)


def _cost(message: Message) -> int:
    return len(message.text) + 2 * message.text.count("\n") + len(message.ref) + 40


def _line_of(message: Message) -> int:
    return int(message.ref.rpartition(":")[2])
