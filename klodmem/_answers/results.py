"""What searching, browsing and reading return."""

from typing import NamedTuple

from klodmem._answers.session_types import HandOver, Outcome
from klodmem._model import Form, Note, Notice, Passage, Period, Transcript
from klodmem._search.projects import Project
from klodmem._search.snippets import Quote, Snippet


class Session(NamedTuple):
    handle: str
    transcript: Transcript
    project: Project
    title: str
    parent: str = ""  # for a subagent, its session's handle


class ReadOn(NamedTuple):
    """What to ask for in order to read on."""

    ref: str
    offset: int = 0


class ShownMessage(NamedTuple):
    ref: str
    form: Form
    time: int
    text: str
    relation: str = ""  # to the hit that it is shown with, such as "asked at"
    is_rewound: bool = False
    is_excerpt: bool = False  # whether the archive kept only part of it
    branch: str = ""
    rest: ReadOn | None = None  # if the text is cut
    folded: str = ""  # one line, if a page shows that in place of the text
    quote: Quote | None = (
        None  # if it is shown with a hit, and more of it may be given than one line
    )


class HistoryHit(NamedTuple):
    ref: str
    session: Session
    passage: Passage
    kind: str
    quote: Quote
    fit: float
    alike: tuple[str, ...] = ()  # the refs that are folded into it
    by_meaning: bool = False
    related: tuple[
        ShownMessage, ...
    ] = ()  # the reply to a question, the fix for a failure, the reason for an edit
    repeated_in: str = ""  # of a thought: the ref of its reply, if that is a hit too
    is_sought: bool = False  # of a command: the question asks for one, and this is the best
    is_rewound: bool = False
    has_failed: bool = False  # of a change to a file
    was_fixed: bool | None = None  # of an error, where errors were asked for and the record tells
    remark: str = ""  # what limits the truth of the related messages
    made: str = ""  # the commit or pull request that was asked for

    @property
    def line(self) -> int:
        return self.passage.line

    @property
    def form(self) -> Form:
        return self.passage.form

    @property
    def time(self) -> int:
        return self.passage.time

    @property
    def snippet(self) -> Snippet:
        return self.quote.line()


class MemoryHit(NamedTuple):
    ref: str
    note: Note
    project: Project | None
    line: int
    heading: str
    quote: Quote
    fit: float
    alike: tuple[str, ...] = ()
    by_meaning: bool = False

    @property
    def time(self) -> int:
        return self.note.time

    @property
    def snippet(self) -> Snippet:
        return self.quote.line()


Hit = HistoryHit | MemoryHit


class Made(NamedTuple):
    ref: str
    outcome: Outcome


class Overview(NamedTuple):
    """A session at a glance, or the part of it that lies in a period."""

    session: Session
    active: Period
    prompts: int
    messages: int
    errors: int
    changed: tuple[str, ...]  # files, the most edited first
    ending: ShownMessage | None  # the last substantial reply
    commits: tuple[Made, ...]
    pulls: tuple[Made, ...]
    best: HistoryHit | None = None  # when a query led to it
    standing: HandOver | None = None


class ProjectOverview(NamedTuple):
    project: Project
    sessions: int
    rows: int
    notes: int
    last: int


class Results(NamedTuple):
    query: str = ""
    strength: str = ""  # how well the best hits matched
    hits: tuple[Hit, ...] = ()
    sessions: tuple[Overview, ...] = ()
    projects: tuple[ProjectOverview, ...] = ()
    notices: tuple[Notice, ...] = ()
    offset: int = 0
    more: bool = False
    total: int = 0  # of the whole list, if that is known
    is_weak: bool = False
    is_short: bool = False  # nobody asked for a number of hits, so the best few get the room
    is_ranked: bool = False  # rather than in the order of time
    is_brief: bool = False  # whether a few hits say all there is to say

    @property
    def size(self) -> int:
        return len(self.hits) + len(self.sessions)


class Resume(NamedTuple):
    folder: str
    command: tuple[str, ...]
    environment: dict[str, str]  # names the agent's folder, if that is not the default one
    preparation: tuple[str, ...] = ()  # a command that must succeed first
    has_hand_over: bool = False  # whether it starts a new session, with a prompt of several lines


class Page(NamedTuple):
    """Part of a session, or its outline."""

    session: Session
    messages: tuple[ShownMessage, ...]
    resume: Resume | None
    focus: str = ""  # the ref that was asked for
    is_at_match: bool = False  # whether a query chose the part of its text
    overview: Overview | None = None
    subagents: tuple[str, ...] = ()
    before: ReadOn | None = None
    after: ReadOn | None = None
    rest: ReadOn | None = None  # of the text that was asked for
    continued: ReadOn | None = None  # the session in which this one went on
    notices: tuple[Notice, ...] = ()


class NotePage(NamedTuple):
    note: Note
    project: Project | None
    line: int
    text: str
    before: ReadOn | None = None
    after: ReadOn | None = None
    notices: tuple[Notice, ...] = ()
    written_at: ShownMessage | None = None  # the call that last wrote the file
