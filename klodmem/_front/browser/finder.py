"""What the browser asks of the engine. Each call may take a while, so the screen makes it from a thread."""

import os
import re
from itertools import count
from typing import NamedTuple

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.listing import first_sessions
from klodmem._answers.pages import whole_messages
from klodmem._answers.results import Hit, MemoryHit, NotePage, Resume, Session, ShownMessage
from klodmem._answers.view import View
from klodmem._disk.files import write_whole
from klodmem._front.cli.resume import target_of
from klodmem._front.render.export import export
from klodmem._front.render.quoting import resume_command
from klodmem._front.render.style import label, provenance, short_path
from klodmem._index.words import Lookup, Phrase
from klodmem._model import (
    COMMANDS,
    DESCRIBED,
    HISTORY_FORMS,
    NOTE_FORMS,
    PROMPTS,
    Caller,
    Corpus,
    Form,
    Notice,
    Topic,
    Transcript,
)
from klodmem._search.refs import HistoryRef
from klodmem._search.request import Request, parse_request

PAGE = 15  # rows
_LAST_WORD = re.compile(r"(?<![^\W_])[^\W_]{1,40}\Z")  # that no space follows yet
_COMMON = 100  # passages
_TELLING = 3  # letters, from which the start of a word narrows a search


class Wish(NamedTuple):
    """What the list is to show."""

    query: str = ""
    corpus: Corpus = "history"
    is_everywhere: bool = False
    limit: int = PAGE


class Row(NamedTuple):
    """A hit, a note, or a session with the last thing that was said in it."""

    ref: str
    title: str
    project: str
    time: int
    kind: str
    text: str
    marks: tuple[tuple[int, int], ...]
    facts: list[str]  # about where it is from
    session: Session | None = None
    line: int = 0


class Found(NamedTuple):
    rows: tuple[Row, ...] = ()
    notices: tuple[Notice, ...] = ()
    more: bool = False
    is_weak: bool = False

    @property
    def is_behind(self) -> bool:
        return any(notice.topic is Topic.BEHIND for notice in self.notices)


class Finder:
    def __init__(self, engine: Engine, folder: str) -> None:
        self._engine, self._caller = engine, Caller(folder)

    def understood(self, wish: Wish) -> Wish:
        """A half-typed last word stands for all that start with it, or is left out while it is too short to tell."""
        query = wish.query
        if last := _LAST_WORD.search(query):
            word, before = last[0], query[: last.start()]
            is_short = len(word.encode()) < _TELLING
            if len(word.encode()) == 1 or self._is_half_typed(word, wish.corpus):
                query = before if is_short else query + "*"
        return wish._replace(query=query.strip())

    def _is_half_typed(self, word: str, corpus: Corpus) -> bool:
        """Whether it is rare as a word, and far more common as the start of other words."""
        forms = HISTORY_FORMS if corpus == "history" else NOTE_FORMS

        def compare(view: View) -> bool:
            whole = view.snapshot.words.find(Lookup([[Phrase.of(word)]], forms), _COMMON)
            if len(whole) >= _COMMON:
                return False
            started = view.snapshot.words.find(
                Lookup([[Phrase.of(word, is_prefix=True)]], forms), 4 * _COMMON
            )
            return len(started) > 3 * len(whole)

        return self._engine.view(compare, self._caller)[0]

    def find(self, wish: Wish) -> Found:
        given = {"query": wish.query, "project": "" if wish.is_everywhere else "."}
        request = parse_request(given, wish.corpus)._replace(limit=wish.limit)
        if request.query or wish.corpus == "memory":
            results = self._engine.search([wish.corpus], request, self._caller, KEYWORD_ONLY)
            return Found(
                tuple(map(_hit_row, results.hits)), results.notices, results.more, results.is_weak
            )

        def recent(view: View) -> tuple[Row, ...]:
            return tuple(
                _session_row(view, each)
                for each in first_sessions(view, request, wish.limit + 1)[0]
            )

        rows, notices = self._engine.view(recent, self._caller)
        return Found(rows[: wish.limit], notices, more=len(rows) > wish.limit)

    def note(self, row: Row) -> str:
        page = self._engine.read(Request(ref=row.ref), self._caller, prefer_notes=True)
        return page.text if isinstance(page, NotePage) else ""

    def conversation(self, row: Row, reach: int) -> list[ShownMessage]:
        """The messages within `reach` lines."""
        around = HistoryRef(_handle(row), max(row.line - reach, 1), row.line + reach)
        return self._engine.view(lambda view: list(whole_messages(view, around)[1]), self._caller)[
            0
        ]

    def resume(self, row: Row) -> Resume:
        return self._engine.view(lambda view: target_of(view, _handle(row)), self._caller)[0]

    def command(self, row: Row) -> str:
        """The shell command that a hit is, and for anything else the one that resumes its session."""
        for message in self.conversation(row, 0):
            if row.kind == "call" and message.form in COMMANDS:
                _tool, _, described = message.text.partition(" ")
                return described.rsplit(DESCRIBED, 1)[0]
        return resume_command(self.resume(row))

    def export(self, row: Row) -> str:
        """Writes the session into a new file in the current folder, and returns its name."""
        document, _ = self._engine.view(lambda view: export(view, _handle(row)), self._caller)
        stem = "session-" + re.sub(r"[^\w-]", "_", _handle(row))
        names = (f"{stem}.md" if number == 1 else f"{stem}-{number}.md" for number in count(1))
        name = next(name for name in names if not os.path.lexists(name))
        write_whole(os.path.abspath(name), f"{document}\n".encode())
        return name


def _handle(row: Row) -> str:
    return row.session.handle if row.session else ""


def _hit_row(hit: Hit) -> Row:
    text, marks = hit.snippet.text, hit.snippet.marks
    if isinstance(hit, MemoryHit):
        note, project = hit.note, hit.project.name if hit.project else ""
        facts = [note.description, short_path(note.path)]
        return Row(hit.ref, note.name, project, note.time, note.type or "note", text, marks, facts)
    return _row_in(hit.session, hit.line, hit.form, hit.time, text)._replace(
        ref=hit.ref, marks=marks
    )


def _session_row(view: View, transcript: Transcript) -> Row:
    session = view.session(transcript)
    said = (
        each for each in view.snapshot.latest(transcript, {*PROMPTS, Form.REPLY}) if not each.part
    )
    if last := next(said, None):
        return _row_in(session, last.line, last.form, transcript.last, view.message(last, 300).text)
    return _row_in(session, transcript.lines, Form.OUTPUT, transcript.last, "")


def _row_in(session: Session, line: int, form: Form, time: int, text: str) -> Row:
    project = session.project.name
    facts = [project, session.transcript.branch, *provenance(session)]
    return Row(
        session.handle, session.title, project, time, label(form), text, (), facts, session, line
    )
