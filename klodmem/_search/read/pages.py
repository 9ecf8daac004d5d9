"""Reading by ref, a page at a time."""

from collections.abc import Iterator
from itertools import groupby, islice

from klodmem._errors import NotFoundError, UsageError
from klodmem._files import printable
from klodmem._index import rowids
from klodmem._index.snapshot import Row, Snapshot, Transcript
from klodmem._notices import Notice, Topic
from klodmem._records import PROMPTS, Entry, Form, Section
from klodmem._search.read.describe import Describer
from klodmem._search.read.refs import HistoryRef, NoteRef, copies_of
from klodmem._search.results import Message, NotePage, Page, Resume
from klodmem._sources import original
from klodmem._text.clean import visible

_PAGE = 14_000  # characters as they will be printed
_FOCUS = 10_000
_NEIGHBOUR = 600
_IN_RANGE = 2_500
_SPAN = 30  # lines in a suggested range
_OUTLINE = 45  # messages


def _fitting(text: str, room: int) -> int:
    """How much of a text fits, given that each of its lines is printed behind a margin."""
    end = min(len(text), room)
    while (excess := end + 2 * text.count("\n", 0, end) - room) > 0:
        end -= excess // 3 + 1
    return end


def _messages(rows: Iterator[Row], *, forward: bool = True) -> Iterator[list[Entry]]:
    """Each line's messages, with their passages joined again."""
    for _, group in groupby(rows, key=lambda row: row.entry.line):
        joined: list[Entry] = []
        for _, entry in list(group)[:: 1 if forward else -1]:
            if entry.part and joined:
                joined[-1] = joined[-1]._replace(text=joined[-1].text + entry.text)
            else:
                joined.append(entry)
        yield joined


def full_text(transcript: Transcript, entry: Entry) -> str | None:
    """A message's text, going back to its file if the index has only an excerpt; None if that fails."""
    if not transcript.source.is_transcript:
        return entry.text if entry.offset < 0 else None
    if entry.form.role == "tool" and (saved := original.saved_output(transcript.path, transcript.session, entry.text)):
        return saved
    return entry.text if entry.offset < 0 else original.whole_text(transcript.path, entry)


def entries_in(snapshot: Snapshot, transcript: Transcript, first: int = 0, last: int = 0) -> Iterator[Entry]:
    for entries in _messages(snapshot.rows_from(transcript, first)):
        if last and entries[0].line > last:
            return
        yield from entries


def choose_copy(snapshot: Snapshot, ref: HistoryRef) -> Transcript:
    """Of the copies of a session, the preferred one among those that reach as far as needed."""
    copies = copies_of(snapshot, ref.handle)
    needed = min(ref.last or ref.first or 10**12, max(copy.lines for copy in copies))
    return next(copy for copy in copies if copy.lines >= needed)


class SessionReader:
    def __init__(self, describer: Describer, ref: HistoryRef) -> None:
        self._describer, self._snapshot, self._ref = describer, describer.snapshot, ref
        self._transcript = transcript = choose_copy(describer.snapshot, ref)
        session = describer.session(transcript)
        self._handle = session.handle
        live = transcript.source.is_transcript
        self._page = Page(session, (), Resume(transcript.cwd, transcript.session, transcript.origin) if live else None)

    def read(self, offset: int) -> Page:
        return self._range() if self._ref.last else self._one(offset) if self._ref.first else self._outline(offset)

    def _shown(self, entry: Entry, room: int) -> Message:
        ref, text = f"{self._handle}:{entry.line}", visible(entry.text)
        end = _fitting(text, room)
        if end < len(text) or entry.offset >= 0:
            text = f"{text[:end]}… [more: ref={ref}]"
        return Message(ref, entry.form, entry.time, text)

    def _around(self, first: int, last: int) -> tuple[str, str]:
        """The ranges before and after these lines. The one before fits a page, so paging back skips nothing."""
        snapshot, owner = self._snapshot, self._transcript.id
        earlier = snapshot.walk(owner, snapshot.id_of_line(owner, first), forward=False)
        start, room = 0, _PAGE
        for entries in islice(_messages(earlier, forward=False), _SPAN):
            room -= sum(_cost(self._shown(entry, _IN_RANGE)) for entry in entries)
            start = entries[0].line if room >= 0 or not start else start
        later = next(snapshot.rows_from(self._transcript, last + 1), None)
        end = min(later.entry.line + _SPAN, self._transcript.lines) if later else 0
        return f"{self._handle}:{start}-{first - 1}" * bool(start), f"{self._handle}:{last + 1}-{end}" * bool(end)

    def _nothing(self, first: int, last: int) -> NotFoundError:
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        nearby = " or ".join(filter(None, self._around(first, last)))
        return NotFoundError(f"{self._handle} has no message at {lines}, or it was forgotten. Try {nearby}.")

    def _one(self, offset: int) -> Page:
        snapshot, transcript, line = self._snapshot, self._transcript, self._ref.first
        start = snapshot.id_of_line(transcript.id, line)
        own, *later = [*islice(_messages(snapshot.walk(transcript.id, start, forward=True)), 5)] or [[]]
        if not own or own[0].line != line:
            raise self._nothing(line, line)
        ref = f"{self._handle}:{line}"
        texts = [full_text(transcript, entry) for entry in own]
        notices: tuple[str, ...] = ("Only an excerpt is left of this message.",) if None in texts else ()
        text = visible("\n\n".join(full or entry.text for full, entry in zip(texts, own, strict=True)))
        if offset >= len(text):
            raise UsageError(f"`offset` must be below {len(text)}, the length of this message.")
        end = offset + _fitting(text[offset : offset + _FOCUS], _FOCUS)
        messages = [Message(ref, own[0].form, own[0].time, text[offset:end])]
        if offset or end < len(text):
            notices += (f"Characters {offset} to {end} of {len(text)}.",)
        if not offset:
            earlier = islice(_messages(snapshot.walk(transcript.id, start, forward=False), forward=False), 3)
            messages[:0] = [self._shown(entries[0], _NEIGHBOUR) for entries in earlier][::-1]
            messages += [self._shown(entries[0], _NEIGHBOUR) for entries in later]
        before, after = self._around(_line_of(messages[0]), _line_of(messages[-1]))
        rest = f"{ref} offset={end}" if end < len(text) else ""
        return self._page._replace(
            messages=tuple(messages),
            focus=ref,
            before=before,
            after=after,
            rest=rest,
            notices=tuple(Notice(Topic.PARTIAL, text) for text in notices),
        )

    def _range(self) -> Page:
        first, last = self._ref.first, self._ref.last
        messages: list[Message] = []
        room, stopped = _PAGE, 0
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
        notices = (f"The page is full at line {_line_of(messages[-1])}.",) if stopped else ()
        return self._page._replace(
            messages=tuple(messages),
            before=before,
            after=after,
            notices=tuple(Notice(Topic.PARTIAL, text) for text in notices),
        )

    def _outline(self, offset: int) -> Page:
        """What was asked, and Claude's replies; in a long session, only the last reply of each turn."""
        transcript, snapshot = self._transcript, self._snapshot
        forms = (*PROMPTS, Form.REPLY, Form.SUMMARY)
        ids = [row.id for row in snapshot.walk(transcript.id, 0, forward=True, forms=forms) if not row.entry.part]
        notices: tuple[str, ...] = ()
        if len(ids) > _OUTLINE:
            following = [*ids[1:], 0]
            ids = [
                id
                for id, then in zip(ids, following, strict=True)
                if not rowids.form_of(id) is rowids.form_of(then) is Form.REPLY
            ]
            notices = ("The outline shows each prompt and the last reply to it. Read a range for what lies between.",)
        if offset and offset >= len(ids):
            raise UsageError(f"`offset` must be below {len(ids)}, the number of messages in this outline.")
        helpers = {t.name: t for t in snapshot.in_session(transcript.name) if t.is_subagent}
        end = offset + _OUTLINE
        return self._page._replace(
            messages=tuple(self._describer.message(row, 260) for row in snapshot.rows(ids[offset:end])),
            overview=self._describer.overview(transcript),
            subagents=tuple(self._describer.session(helpers[name]).handle for name in sorted(helpers)),
            before=f"{self._handle} offset={max(offset - _OUTLINE, 0)}" if offset else "",
            after=f"{self._handle} offset={end}" if end < len(ids) else "",
            notices=tuple(Notice(Topic.PARTIAL, text) for text in notices),
        )


def _cost(message: Message) -> int:
    return len(message.text) + 2 * message.text.count("\n") + len(message.ref) + 40


def _line_of(message: Message) -> int:
    return int(message.ref.rpartition(":")[2])


def read_note(describer: Describer, ref: NoteRef, offset: int) -> NotePage:
    """From the index, never from the path: a ref cannot be made to read a file that is not allowed."""
    note = describer.snapshot.notes.at(ref.path)
    if note is None:
        raise NotFoundError(f"`ref`: {printable(ref.path)} is not an indexed note. It may be deleted or forgotten.")
    sections = list(describer.snapshot.notes.sections_of(note.id).values())[1:]
    sizes = [len(s.text) + 2 * s.text.count("\n") + len(s.heading) + 10 for s in sections]
    lines = [section.line for section in sections]
    line = max((start for start in lines if start <= ref.line), default=0)
    # Passages of one very long line share its number, and `offset` tells them apart.
    first = min(lines.index(line) + offset, len(lines) - 1) if line else 0
    first = 0 if sum(sizes) <= _PAGE else first
    end, room = first, _PAGE
    while end < len(sections) and (room := room - sizes[end]) >= 0:
        end += 1
    back, room = first, _PAGE
    while back and (room := room - sizes[back - 1]) >= 0:
        back -= 1

    def ref_of(place: int) -> str:
        within = place - lines.index(lines[place])
        return f"{printable(note.path)}:{lines[place]}" + f" offset={within}" * bool(within)

    return NotePage(
        note=note,
        project=describer.project_of(note),
        line=lines[first] if lines else 1,
        text=visible(_joined(sections[first:end])),
        before=ref_of(back) if first else "",
        after=ref_of(end) if end < len(sections) else "",
    )


def _joined(sections: list[Section]) -> str:
    """The note as it was written, with any heading that has no text of its own put back."""
    pieces = []
    trail: list[str] = []
    for section in sections:
        steps = section.heading.split(" > ") if section.heading else []
        above = steps[:-1] if section.text.startswith("#") else steps
        pieces += ["#" * depth + f" {step}" for depth, step in enumerate(above, 1) if steps[:depth] != trail[:depth]]
        pieces.append(section.text)
        trail = steps
    return "\n\n".join(pieces)
