"""What the browser asks of the engine. A call may take a while, so it is made from a thread."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import NamedTuple, TypeVar

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.listing import first_sessions
from klodmem._answers.pages import choose_copy, whole_messages
from klodmem._answers.results import (
    HistoryHit,
    Hit,
    MemoryHit,
    NotePage,
    Resume,
    Session,
    ShownMessage,
)
from klodmem._answers.sessions import open_work, overview_of
from klodmem._answers.view import View
from klodmem._disk.files import write_whole
from klodmem._front.cli.choosing import split_off_time
from klodmem._front.cli.resume import target_of
from klodmem._front.render.export import bare_text, export
from klodmem._front.render.resume import resume_command
from klodmem._front.render.sessions import hand_over_lines
from klodmem._front.render.style import label
from klodmem._index.words import Lookup, Phrase
from klodmem._model import (
    COMMANDS,
    HISTORY_FORMS,
    NOTE_FORMS,
    PROMPTS,
    Caller,
    Corpus,
    Form,
    Note,
    Notice,
    Topic,
    Transcript,
)
from klodmem._search.projects import Project
from klodmem._search.refs import HistoryRef
from klodmem._search.request import Request, parse_request

T = TypeVar("T")

ROWS_PER_PAGE = 10  # Few, since each key asks for a page. A tall screen gets more in a pause.

_LAST_WORD = re.compile(r"(?<![^\W_])[^\W_]{1,40}\Z")  # one that no space follows yet
_COMMON_WORD = 100  # passages; a word that is in as many is taken as it is typed
_PREFIX_RATIO = 3  # A word is half typed if it starts others this much more often than it occurs.
_SHORTEST_PREFIX = 3  # bytes, so that one Chinese character is enough
_LAST_SAID_WIDTH = 300


class ListRequest(NamedTuple):
    """What the list is to show."""

    query: str = ""
    corpus: Corpus = "history"
    is_everywhere: bool = False
    limit: int = ROWS_PER_PAGE


class Row(NamedTuple):
    """A note, or a session with its best hit. With no query, that is the last thing said in it."""

    ref: str
    time: int
    line: int
    title: str = ""
    project: Project | None = None
    kind: str = ""  # who speaks in the hit, or the note's type
    text: str = ""
    marks: tuple[tuple[int, int], ...] = ()  # where the query's words are in the text
    session: Session | None = None
    note: Note | None = None
    is_hit: bool = False
    is_error: bool = False  # whether the hit is a failure, or a prompt that quotes one

    @property
    def handle(self) -> str:
        """Return the handle of the transcript that holds its text. A note has none."""
        return self.session.handle if self.session else ""

    @property
    def machine(self) -> str:
        """Return the other machine that it is from, if any."""
        if self.session:
            return self.session.transcript.machine
        return self.note.machine if self.note else ""

    @property
    def whole_ref(self) -> str:
        """Return the ref of all that it stands for: the note, or the session with its subagents."""
        if self.session:
            return self.session.parent or self.session.handle
        return self.note.path if self.note else ""


class RowList(NamedTuple):
    """The answer to a `ListRequest`."""

    rows: tuple[Row, ...] = ()
    notices: tuple[Notice, ...] = ()
    more: bool = False
    is_weak: bool = False
    time: str = ""  # the words of the query that were read as a time

    @property
    def is_behind(self) -> bool:
        """Tell whether the index was still catching up."""
        return any(notice.topic is Topic.BEHIND for notice in self.notices)


class Summary(NamedTuple):
    """The few lines above a preview: a hand-over, a fix, or where a note came from."""

    title: str = ""
    lines: Sequence[str] = ()


class Finder:
    """The index, as seen from one folder."""

    def __init__(self, engine: Engine, folder: str) -> None:
        self._engine = engine
        self._caller = Caller(folder)
        self._has_open_request: dict[Transcript, bool] = {}

    def _view(self, work: Callable[[View], T]) -> T:
        """Run something on a fresh snapshot."""
        result, _notices = self._engine.view(work, self._caller)
        return result

    # The list

    def completed(self, request: ListRequest) -> ListRequest:
        """Let a half-typed last word stand for all that start with it, or drop a short one."""
        query = request.query
        last = _LAST_WORD.search(query)
        _, time = split_off_time(query)
        ends_in_time = time is not None and query.endswith(time.words)
        if last and not ends_in_time:
            size = len(last[0].encode())
            if size == 1 or self._is_half_typed(last[0], request.corpus):
                query = query[: last.start()] if size < _SHORTEST_PREFIX else query + "*"
        return request._replace(query=query.strip())

    def _is_half_typed(self, word: str, corpus: Corpus) -> bool:
        """Tell whether something is rare as a word, and far more common as the start of words."""
        forms = HISTORY_FORMS if corpus == "history" else NOTE_FORMS

        def compare(view: View) -> bool:
            """Tell whether far more passages have it as a prefix than as a whole word."""
            find = view.snapshot.words.find
            whole = find(Lookup([[Phrase.of(word)]], forms), _COMMON_WORD)
            if len(whole) >= _COMMON_WORD:
                return False
            prefix = Phrase.of(word, is_prefix=True)
            started = find(Lookup([[prefix]], forms), (_PREFIX_RATIO + 1) * _COMMON_WORD)
            return len(started) > _PREFIX_RATIO * len(whole)

        return self._view(compare)

    def find(self, wanted: ListRequest) -> RowList:
        """Return the rows of a list. A time at either end of the query narrows it."""
        query, time = split_off_time(wanted.query)
        arguments = {"query": query, "project": "" if wanted.is_everywhere else "."}
        request = parse_request(arguments, wanted.corpus)._replace(limit=wanted.limit)
        if time:
            request = request._replace(since=time.period.first, until=time.period.last)

        if wanted.corpus == "memory":
            found = self._search("memory", request)
        elif request.query:
            found = self._search("history", request._replace(group="session", skips_overviews=True))
        else:
            found = self._latest_sessions(request._replace(skips_scripted=True))
        return found._replace(time=time.words if time else "")

    def _search(self, corpus: Corpus, request: Request) -> RowList:
        """Return a row for each hit, and for a note only its best."""
        results = self._engine.search([corpus], request, self._caller, KEYWORD_ONLY)
        rows: dict[str, Row] = {}
        for row in map(_hit_row, results.hits):
            rows.setdefault(row.whole_ref, row)
        return RowList(tuple(rows.values()), results.notices, results.more, results.is_weak)

    def _latest_sessions(self, request: Request) -> RowList:
        """Return a row for each of the latest sessions."""

        def latest(view: View) -> list[Row]:
            transcripts, _skipped = first_sessions(view, request, request.limit + 1)
            return [_session_row(view, transcript) for transcript in transcripts]

        rows, notices = self._engine.view(latest, self._caller)
        return RowList(tuple(rows[: request.limit]), notices, more=len(rows) > request.limit)

    def with_open_work(self, rows: Sequence[Row]) -> set[str]:
        """Return the whole refs of the sessions whose last request was not answered."""

        def look(view: View) -> set[str]:
            """Return the refs of the rows whose last request is still open."""
            refs = set()
            for row in rows:
                main = _main_transcript(view, row)
                if main is None:
                    continue
                if main not in self._has_open_request:
                    self._has_open_request[main] = bool(open_work(view, main).request)
                if self._has_open_request[main]:
                    refs.add(row.whole_ref)
            return refs

        return self._view(look)

    # The preview

    def note(self, row: Row) -> tuple[Summary, str]:
        """Return where a note came from, and its text."""
        page = self._engine.read(Request(ref=row.ref), self._caller, prefer_notes=True)
        if not isinstance(page, NotePage):
            return Summary(), ""
        if page.written_at is None:
            return Summary(), page.text
        return Summary("Source", [f"Last written at {page.written_at.ref}"]), page.text

    def conversation(self, row: Row, reach: int) -> list[ShownMessage]:
        """Return the messages on a row's line, and so many on either side."""

        def read(view: View) -> list[ShownMessage]:
            """Return the row's message with its neighbours."""
            snapshot = view.snapshot
            transcript = choose_copy(snapshot, HistoryRef(row.handle, row.line))
            earlier = snapshot.messages_before(snapshot.id_of_line(transcript.id, row.line))
            later = snapshot.messages(transcript, row.line + 1)
            lines = [row.line]
            lines += [message.line for message in islice(earlier, reach)]
            lines += [message.line for message in islice(later, reach)]
            _session, messages = whole_messages(
                view, HistoryRef(row.handle, min(lines), max(lines))
            )
            return list(messages)

        return self._view(read)

    def summary(self, row: Row, query: str) -> Summary:
        """Return the hand-over of a listed session, or the fix for a hit that is an error."""
        if not row.is_hit:
            return Summary("Where it stands", self._view(lambda view: _hand_over(view, row)))
        if not row.is_error:
            return Summary()
        words, _time = split_off_time(query)
        arguments = {"query": words, "kind": "error", "session": row.handle, "limit": 5}
        request = parse_request(arguments, "history")
        results = self._engine.search(["history"], request, self._caller, KEYWORD_ONLY)
        for hit in results.hits:
            if isinstance(hit, HistoryHit) and row.ref in (hit.ref, *hit.alike):
                return _fix(hit)
        return Summary()

    # What can be done with a row

    def resume(self, row: Row) -> Resume:
        """Return how to reopen a row's session."""
        return self._view(lambda view: target_of(view, row.handle))

    def command(self, row: Row) -> str:
        """Return the shell command that a hit is, and else the one that resumes its session."""
        for message in self.conversation(row, 0):
            if row.kind == "call" and message.form in COMMANDS:
                return bare_text(message)
        return resume_command(self.resume(row))

    def export(self, row: Row) -> str:
        """Write a row's session into a new file in the current folder, and return its name."""
        document = self._view(lambda view: export(view, row.whole_ref))
        stem = "session-" + re.sub(r"[^\w-]", "_", row.whole_ref)
        name = f"{stem}.md"
        numbers = count(2)
        while os.path.lexists(name):
            name = f"{stem}-{next(numbers)}.md"
        write_whole(os.path.abspath(name), f"{document}\n".encode())
        return name


def _hit_row(hit: Hit) -> Row:
    """Return the row for a hit in either corpus."""
    snippet = hit.snippet
    row = Row(hit.ref, hit.time, hit.line, text=snippet.text, marks=snippet.marks, is_hit=True)
    if isinstance(hit, MemoryHit):
        note = hit.note
        return row._replace(
            title=note.name, project=hit.project, kind=note.type or "note", note=note
        )
    session = hit.session
    return row._replace(
        title=session.title,
        project=session.project,
        kind=label(hit.form),
        is_error="error" in hit.form.kinds,
        session=session,
    )


def _session_row(view: View, transcript: Transcript) -> Row:
    """Return the row for a session, with the last thing that was said in it."""
    session = view.session(transcript)
    row = Row(
        ref=session.handle,
        title=session.title,
        project=session.project,
        time=transcript.last,
        line=transcript.last_line,
        session=session,
    )
    for passage in view.snapshot.latest(transcript, {*PROMPTS, Form.REPLY}):
        if not passage.part:
            text = view.message(passage, _LAST_SAID_WIDTH).text
            return row._replace(kind=label(passage.form), text=text, line=passage.line)
    return row


def _main_transcript(view: View, row: Row) -> Transcript | None:
    """Return a row's session as the index has it now, or None if it is a note or is gone."""
    if row.session is None:
        return None
    transcripts = view.snapshot.transcripts
    copies = transcripts.named(row.session.transcript.name)
    if not copies:
        return None
    return transcripts.continuation(transcripts.family_of(copies[0])[0])


def _hand_over(view: View, row: Row) -> list[str]:
    """Return the lines that say where a row's session stands."""
    main = _main_transcript(view, row)
    return hand_over_lines(overview_of(view, main)) if main else []


def _fix(hit: HistoryHit) -> Summary:
    """Return what followed an error."""
    lines = [f"{message.relation} {message.ref} {message.text}" for message in hit.related]
    if hit.remark:
        lines.append(hit.remark)
    return Summary("The fix" if hit.was_fixed else "What followed", lines)
