"""The types that cross folders.

They are named tuples, because a build makes millions of them and a dataclass is slow to define at every start.
"""

import os
from collections.abc import Sequence
from enum import Enum, IntEnum, StrEnum, auto
from typing import Literal, NamedTuple, Self

Corpus = Literal["memory", "history"]

ROLES = ("user", "assistant", "tool")
KINDS = ("message", "call", "output", "error", "thinking", "summary", "correction")


class Form(IntEnum):
    """What a passage is, more finely than its role and kind tell it.

    The archive stores these names, so never rename one. A row's id has room for 32 of them.
    """

    role: str
    kind: str
    kinds: tuple[str, ...]  # the values of the filter `kind` that find it

    def __new__(cls, number: int, role: str = "", *kinds: str) -> Self:
        form = int.__new__(cls, number)
        form._value_, form.role, form.kind, form.kinds = number, role, kinds[0], kinds
        return form

    PROMPT = 0, "user", "message"
    ASIDE = 1, "user", "message"  # typed while the agent was busy, or in answer to its question
    LOGGED = 2, "user", "message"  # from the agent's log of all prompts
    BULK = 3, "user", "message"  # a prompt too long for anyone to have typed
    CORRECTION = 4, "user", "message", "correction"  # a prompt straight after interrupting
    REFUSAL = 5, "user", "message", "correction"  # typed on refusing a call
    PASTED = 6, "user", "message", "error"  # a prompt that quotes a failure

    REPLY = 7, "assistant", "message"
    PLAN = 8, "assistant", "message"  # a plan that the client passes on as if it were a prompt
    THINKING = 9, "assistant", "thinking"
    SUMMARY = 10, "assistant", "summary"
    RECAP = 11, "assistant", "summary"  # of where things stand, written while the user was away
    TITLE = 12, "assistant", "summary"  # only in the index, before a transcript's first message

    RUN = 13, "assistant", "call"  # a shell command
    SHIP = 14, "assistant", "call"  # makes a commit or opens a pull request
    EDIT = 15, "assistant", "call"
    READ = 16, "assistant", "call"
    DELEGATE = 17, "assistant", "call"  # gives work to another agent
    TO_DO = 18, "assistant", "call"
    PROPOSAL = 19, "assistant", "call"  # puts a plan before the user
    CALL = 20, "assistant", "call"  # any other

    OUTPUT = 21, "tool", "output"
    DUMP = 22, "tool", "output"  # a file's content, or a mere receipt
    REPORT = 23, "tool", "output"  # a subagent's answer, as its parent received it
    SCRIPTED = 24, "tool", "output"  # a prompt that a program sent
    NOTICE = 25, "tool", "output"  # from the client or a hook
    SHIPPED = 26, "tool", "output"  # tells of a commit or pull request, and belongs to no call
    ERROR = 27, "tool", "error"

    CARD = 28, "note", "note"  # a note's names as the heading, and its description as the text
    SECTION = 29, "note", "note"
    POINTER = (
        30,
        "note",
        "note",
    )  # a line of an index such as MEMORY.md, which links to the note in `file`
    HEADING = (
        31,
        "note",
        "note",
    )  # one with only deeper headings under it; it is shown, but not searched


NOTE_FORMS = frozenset(form for form in Form if form.role == "note")
HISTORY_FORMS = frozenset(Form) - NOTE_FORMS
PROMPTS = frozenset(form for form in Form if form.role == "user")
TURN_OPENERS = PROMPTS - {Form.ASIDE, Form.REFUSAL} | {Form.PLAN, Form.SCRIPTED}
CALLS = frozenset(form for form in Form if form.kind == "call")
COMMANDS = frozenset({Form.RUN, Form.SHIP})
TOOL_TRAFFIC = CALLS | {form for form in Form if form.role == "tool"}
FAILURES = frozenset(
    {Form.ERROR, Form.REFUSAL, Form.NOTICE}
)  # as a call's result: it failed, or was declined

DESCRIBED = (
    "\n# "  # in the text of a shell call, between the command and the agent's description of it
)


class Source(StrEnum):
    """What kind of file something was read from."""

    TRANSCRIPT = auto()  # an agent's own record of one session
    ARCHIVE = auto()  # klodmem's copy of that
    PROMPT_LOG = auto()  # an agent's log of the prompts of all sessions
    MEMORY = auto()  # a note that an agent keeps by itself
    NOTE = auto()
    PLAN = auto()
    INSTRUCTIONS = auto()


SESSION_SOURCES = (Source.TRANSCRIPT, Source.ARCHIVE, Source.PROMPT_LOG)  # the fullest first


class Turn(StrEnum):
    """How a session's last turn stands."""

    ANSWERED = auto()
    OPEN = auto()
    ASKING = auto()  # open, and waiting for klodmem
    INTERRUPTED = auto()


class Period(NamedTuple):
    """In milliseconds since 1970, both ends included."""

    first: int = 0
    last: int = 1 << 60


ALWAYS = Period()


class Workspace(NamedTuple):
    """Where a session was started, or what a note belongs to."""

    slug: str
    folder: str = ""  # empty where only the slug is known
    repository: str = (
        ""  # the one that the folder was seen to be part of, if that is another folder
    )


class Redaction(NamedTuple):
    """Tells that a secret was removed, without holding it."""

    digest: int
    kind: str
    line: int


class Message(NamedTuple):
    """One thing that was said or done in a session, whole and redacted."""

    line: int
    form: Form
    text: str
    time: int = 0  # 0 if the record has none
    key: int = 0  # the record's identity, which its copies in forks and other folders share
    link: int = 0  # ties a call to its result, and a prompt to its copies in the queue and the log
    tool: str = ""
    file: str = ""  # the file that a call reads or changes
    branch: str = ""
    is_excerpt: bool = False  # whether the archive kept only part of the text
    redactions: tuple[Redaction, ...] = ()
    id: int = 0  # in the index, that of its first passage
    owner: int = 0  # in the index, the id of its transcript


class Passage(NamedTuple):
    """A message, a section of a note, or one part of a long one. Its parts, joined, are the text as written."""

    line: int
    form: Form
    text: str
    part: int = 0  # 0 starts a message
    time: int = 0  # 0 if the record has none
    key: int = 0  # the record's identity, which its copies in forks and other folders share
    link: int = 0  # ties a call to its result, and a prompt to its copies in the queue and the log
    tool: str = ""
    file: str = ""  # the file that a call reads or changes
    branch: str = ""
    heading: str = ""  # in a note, such as "Project > Bugs"
    is_excerpt: bool = False  # whether the archive kept only part of the text
    redactions: tuple[Redaction, ...] = ()  # the index fills these in only for `Snapshot.as_stored`
    id: int = 0  # in the index; a later passage of the same owner has a higher one
    owner: int = 0  # the id of its transcript or note

    @property
    def is_queued(self) -> bool:
        """Whether it is known only from a queue or a log of prompts, where it has no id of its own."""
        return self.key == self.link


class Transcript(NamedTuple):
    """One copy of one session: in an agent's file, in the archive, or in a log of prompts."""

    name: str  # the same for all copies; a handle is its start
    session: str  # the agent's id for it; for a subagent, its parent's
    agent: str = ""
    source: Source = Source.TRANSCRIPT
    path: str = ""
    modified: int = 0  # that file's time
    origin: str = ""  # the extra root that holds it; empty for the user's own folders
    slug: str = ""
    cwd: str = ""
    repository: str = ""
    branch: str = ""
    title: str = ""
    subagent: str = ""  # its own id, if it is one
    parent: str = ""  # and the name of the transcript that started it
    successor: str = ""  # the session in which it went on
    turn: Turn = Turn.ANSWERED
    is_scripted: bool = False  # a program ran it
    is_kept: bool = (
        False  # archived under `archive = true`, so that deleting its file does not drop it
    )
    lost_a_prompt: bool = False  # to a forget rule
    rewound: tuple[Sequence[int], ...] = ()  # the first and last line of each turn that was undone
    withdrawn: tuple[int, ...] = ()  # lines of queued prompts that a later record replaced
    first: int = 0  # times
    last: int = 0
    lines: int = 0
    rows: int = 0
    id: int = 0
    remote: str = ""  # the address of its repository's remote
    machine: str = ""  # the other machine that archived it; empty for this one
    is_deleted: bool = False  # its agent has marked it so, though the file is still there

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.slug, self.cwd, self.repository)

    @property
    def family(self) -> str:
        """The name under which it is listed."""
        return self.parent or self.name

    @property
    def precedence(self) -> tuple[int, bool, bool, int, int, str]:
        """Which of several copies of a record to show: the user's own and live, and the original of a fork."""
        source = SESSION_SOURCES.index(self.source)
        return source, bool(self.origin), bool(self.successor), self.first, self.last, self.path

    def was_rewound(self, line: int) -> bool:
        return any(first <= line <= last for first, last in self.rewound)


class Note(NamedTuple):
    """A Markdown file."""

    path: str
    source: Source
    agent: str  # empty for the user's own notes
    origin: str
    slug: str
    folder: str  # of the project that holds it or has chosen its place
    name: str = ""
    description: str = ""
    type: str = ""
    key: int = 0  # identifies its content
    time: int = 0
    size: int = 0
    id: int = 0
    machine: str = ""  # the other machine that archived it; empty for this one

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.slug, self.folder)

    @property
    def file_name(self) -> str:
        return os.path.basename(self.path)


class SourceFile(NamedTuple):
    """A file worth indexing, as it looked when it was listed."""

    path: str
    source: Source
    agent: str = ""
    origin: str = ""
    slug: str = ""
    folder: str = ""  # for a note that a project holds or has chosen, that project
    title: str = ""  # for a session whose agent keeps its title in another file
    is_deleted: bool = False  # for a session that its agent marks as deleted in another file
    device: int = 0
    inode: int = 0
    size: int = 0
    mtime: int = 0  # nanoseconds


class Skip(NamedTuple):
    """How often one kind of thing was skipped in a file, and on which lines first."""

    times: int
    lines: Sequence[int]


Skips = dict[str, Skip]


class Caller(NamedTuple):
    """Who is asking, as far as can be told."""

    folder: str = ""
    session: str = ""  # may be out of date
    call_id: str = ""  # of the tool call being answered
    agent: str = ""


class Finding(NamedTuple):
    """One result of `klodmem doctor`."""

    check: str
    level: Literal["ok", "warn", "fail"]
    text: str
    fix: str = ""


class Topic(Enum):
    """What a notice is about. Code decides by this, never by the wording."""

    QUERY = auto()  # how the query was read
    ABSENT_WORDS = auto()
    EMPTY = auto()  # why nothing was found
    PARTIAL = auto()  # what was left out or cut
    BEHIND = auto()  # the index is catching up
    UNWRITABLE = auto()  # the index or the archive cannot catch up
    STAGE_SKIPPED = auto()
    ADVICE = auto()


class Notice(NamedTuple):
    """What a reply says about its own limits."""

    topic: Topic
    text: str


def texts(notices: Sequence[Notice]) -> list[str]:
    return list(dict.fromkeys(notice.text for notice in notices))


MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
