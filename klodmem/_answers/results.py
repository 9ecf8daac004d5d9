"""What searching, listing and reading return. The front ends turn these into text or JSON."""

from typing import NamedTuple

from klodmem._answers.session_types import HandOver, Outcome
from klodmem._model import Form, Note, Notice, Passage, Period, Transcript
from klodmem._search.projects import Project
from klodmem._search.snippets import Quote, Snippet

LATER = "later"  # the relation of a message that came after a hit, on the same subject


class Session(NamedTuple):
    """A transcript with the names by which it is shown."""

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
    """A message on a page, or beside a hit."""

    ref: str
    form: Form
    time: int
    text: str
    relation: str = ""  # to the hit that it is shown with, such as "asked at"
    is_rewound: bool = False
    is_excerpt: bool = False  # whether the archive kept only part of it
    branch: str = ""
    rest: ReadOn | None = None  # set if the text is cut
    folded: str = ""  # one line, if a page shows that in place of the text
    quote: Quote | None = None  # set if a reply may show more of it than `text`


class HistoryHit(NamedTuple):
    """A message that a search has found."""

    ref: str
    session: Session
    passage: Passage
    kind: str
    quote: Quote
    fit: float  # how much of the query it holds; see `verdict.fit_of`
    alike: tuple[str, ...] = ()  # the refs of the messages that are folded into it
    alike_passages: tuple[Passage, ...] = ()
    by_meaning: bool = False
    # Such as the reply to a question, the fix for a failure, or the later talk on its subject.
    related: tuple[ShownMessage, ...] = ()
    repeated_in: str = ""  # for a thought, the ref of a reply among the hits that says the same
    is_wanted_command: bool = False  # whether a command was asked for, and this is the best one
    is_rewound: bool = False
    has_failed: bool = False  # for a change to a file
    was_fixed: bool | None = None  # for an error; None where the record does not tell
    remark: str = ""  # what limits the truth of the related messages
    made: str = ""  # the commit or pull request that was asked for, if it was made here

    @property
    def line(self) -> int:
        """Return its line in the transcript."""
        return self.passage.line

    @property
    def form(self) -> Form:
        """Return what kind of message it is."""
        return self.passage.form

    @property
    def time(self) -> int:
        """Return when it was written."""
        return self.passage.time

    @property
    def snippet(self) -> Snippet:
        """Return its best line."""
        return self.quote.line()


class MemoryHit(NamedTuple):
    """A note that a search has found, shown by its best section."""

    ref: str
    note: Note
    project: Project | None
    line: int
    heading: str
    quote: Quote
    fit: float
    alike: tuple[str, ...] = ()  # the refs of its copies in other projects
    by_meaning: bool = False

    @property
    def time(self) -> int:
        """Return when the note was last changed."""
        return self.note.time

    @property
    def snippet(self) -> Snippet:
        """Return its best line."""
        return self.quote.line()


Hit = HistoryHit | MemoryHit


class Made(NamedTuple):
    """A commit or pull request, and the ref of the message that tells of it."""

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
    best: HistoryHit | None = None  # set if a query led to it
    standing: HandOver | None = None


class ProjectOverview(NamedTuple):
    """How much is indexed of a project, and when it was last active."""

    project: Project
    sessions: int
    rows: int
    notes: int
    last: int


class Results(NamedTuple):
    """One page of hits or of sessions."""

    query: str = ""
    strength: str = ""  # how well the best hits matched
    hits: tuple[Hit, ...] = ()
    # The later talk on the subject of the best hits, the most likely to matter first. Each of these
    # is also among the related messages of one hit.
    later: tuple[ShownMessage, ...] = ()
    sessions: tuple[Overview, ...] = ()
    projects: tuple[ProjectOverview, ...] = ()
    notices: tuple[Notice, ...] = ()
    offset: int = 0
    more: bool = False
    total: int = 0  # of the whole list, if that is known
    is_weak: bool = False
    is_ranked: bool = False  # as against being in the order of time
    may_trim: bool = False  # whether no number of hits was asked for, so that a few will do

    @property
    def size(self) -> int:
        """Return how many hits or sessions the page has."""
        return len(self.hits) + len(self.sessions)


class Resume(NamedTuple):
    """How to continue a session in its agent."""

    folder: str
    command: tuple[str, ...]
    environment: dict[str, str]  # names the agent's folder, if that is not the default one
    preparation: tuple[str, ...] = ()  # a command that must succeed first
    has_hand_over: bool = False  # whether it starts a new session, with a prompt of several lines


class Page(NamedTuple):
    """Part of a session, or its outline."""

    session: Session
    messages: tuple[ShownMessage, ...]  # in the order of their lines
    resume: Resume | None
    focus: str = ""  # the ref that was asked for, if that was one message
    focus_first: bool = False  # whether to show that message first, ahead of the earlier ones
    is_at_match: bool = False  # whether a query chose the part of its text
    overview: Overview | None = None
    subagents: tuple[str, ...] = ()
    before: ReadOn | None = None
    after: ReadOn | None = None
    rest: ReadOn | None = None  # of the text that was asked for
    continued: ReadOn | None = None  # the session in which this one went on
    notices: tuple[Notice, ...] = ()


class NotePage(NamedTuple):
    """A note, or part of a long one."""

    note: Note
    project: Project | None
    line: int
    text: str
    before: ReadOn | None = None
    after: ReadOn | None = None
    notices: tuple[Notice, ...] = ()
    written_at: ShownMessage | None = None  # the call that last wrote the file
