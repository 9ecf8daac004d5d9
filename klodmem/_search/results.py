"""What searching, browsing and reading return."""

from dataclasses import dataclass
from typing import NamedTuple

from klodmem._index.notes import Note
from klodmem._index.snapshot import Transcript
from klodmem._notices import Notice
from klodmem._records import Form
from klodmem._search.projects import Project
from klodmem._search.read.snippets import Snippet


class Session(NamedTuple):
    handle: str
    transcript: Transcript
    project: Project
    title: str
    parent: str = ""  # for a subagent, its session's handle


class Message(NamedTuple):
    ref: str
    form: Form
    time: int
    text: str


class HistoryHit(NamedTuple):
    ref: str
    session: Session
    line: int
    form: Form
    time: int
    snippet: Snippet
    fit: float
    similar: int = 0
    by_meaning: bool = False
    follow_up: tuple[Message, ...] = ()  # what came after a failure, or why a file was touched


class MemoryHit(NamedTuple):
    ref: str
    note: Note
    project: Project | None
    line: int
    heading: str
    snippet: Snippet
    fit: float
    similar: int = 0
    by_meaning: bool = False

    @property
    def time(self) -> int:
        return self.note.time


Hit = HistoryHit | MemoryHit


class Overview(NamedTuple):
    """A session at a glance."""

    session: Session
    prompts: int
    messages: int
    errors: int
    changed: tuple[str, ...]  # files, the most edited first
    ending: Message | None
    best: HistoryHit | None = None  # when a query led to it


class ProjectOverview(NamedTuple):
    project: Project
    sessions: int
    rows: int
    notes: int
    last: int


@dataclass(frozen=True, slots=True)
class Results:
    query: str = ""
    strength: str = ""  # how well the best hits matched
    hits: tuple[Hit, ...] = ()
    sessions: tuple[Overview, ...] = ()
    projects: tuple[ProjectOverview, ...] = ()
    notices: tuple[Notice, ...] = ()
    offset: int = 0
    more: bool = False

    @property
    def count(self) -> int:
        return len(self.hits) + len(self.sessions)


class Resume(NamedTuple):
    folder: str
    session: str
    profile: str  # the Claude Code folder, if it is not the default one


class Page(NamedTuple):
    """Part of a session, or its outline."""

    session: Session
    messages: tuple[Message, ...]
    resume: Resume | None
    focus: str = ""  # the ref that was asked for
    overview: Overview | None = None
    subagents: tuple[str, ...] = ()
    before: str = ""  # what to ask for next: a ref, perhaps with an offset
    after: str = ""
    rest: str = ""  # likewise, for the rest of a long text
    notices: tuple[Notice, ...] = ()


class NotePage(NamedTuple):
    note: Note
    project: Project | None
    line: int
    text: str
    before: str = ""
    after: str = ""
    notices: tuple[Notice, ...] = ()
