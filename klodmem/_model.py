"""The types that several layers share.

They are named tuples, because a build makes millions of them and a dataclass is slow to define.
"""

import os
from collections.abc import Sequence
from enum import Enum, IntEnum, StrEnum, auto
from typing import Literal, NamedTuple, Self

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

Corpus = Literal["memory", "history"]

ROLES = ("user", "assistant", "tool")
KINDS = ("message", "call", "output", "error", "thinking", "summary", "correction")


class Form(IntEnum):
    """What a message or a part of a note is, more finely than its role and kind tell.

    The archive stores these names, so never rename one. A row's id has room for 32 of them.
    """

    role: str
    kind: str
    kinds: tuple[str, ...]  # the values of the filter `kind` that find it

    def __new__(cls, number: int, role: str = "", *kinds: str) -> Self:
        """Make a form from its number, its speaker, and the kinds that find it, its own first."""
        form = int.__new__(cls, number)
        form._value_ = number
        form.role = role
        form.kind = kinds[0]
        form.kinds = kinds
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

    # The parts of a note
    CARD = 28, "note", "note"  # its names as the heading, and its description as the text
    SECTION = 29, "note", "note"
    POINTER = 30, "note", "note"  # a line of MEMORY.md that links to the note in `file`
    HEADING = 31, "note", "note"  # has only deeper headings under it


NOTE_FORMS = frozenset(form for form in Form if form.role == "note")
HISTORY_FORMS = frozenset(Form) - NOTE_FORMS
PROMPTS = frozenset(form for form in Form if form.role == "user")
TURN_OPENERS = PROMPTS - {Form.ASIDE, Form.REFUSAL} | {Form.PLAN, Form.SCRIPTED}
CALLS = frozenset(form for form in Form if form.kind == "call")
COMMANDS = frozenset({Form.RUN, Form.SHIP})
TOOL_TRAFFIC = CALLS | {form for form in Form if form.role == "tool"}
# Prose that someone wrote to be read, also where it travels in a call or a result.
TALK = frozenset(Form) - TOOL_TRAFFIC | {Form.SCRIPTED, Form.PROPOSAL, Form.REPORT}
# The results of a call that failed or was declined.
FAILURES = frozenset({Form.ERROR, Form.REFUSAL, Form.NOTICE})

# Stands in the text of a shell call, between the command and the agent's description of it.
DESCRIBED = "\n# "


class Source(StrEnum):
    """What kind of file something was read from."""

    TRANSCRIPT = auto()  # an agent's own record of one session
    ARCHIVE = auto()  # klodmem's copy of that
    PROMPT_LOG = auto()  # an agent's log of the prompts of all sessions
    MEMORY = auto()  # a note that an agent keeps by itself
    NOTE = auto()
    PLAN = auto()
    INSTRUCTIONS = auto()


# Where a session's messages can come from, the fullest first.
SESSION_SOURCES = (Source.TRANSCRIPT, Source.ARCHIVE, Source.PROMPT_LOG)


class Turn(StrEnum):
    """How a session's last turn stands."""

    ANSWERED = auto()
    OPEN = auto()
    AWAITING_KLODMEM = "asking"  # open, with a search under way
    INTERRUPTED = auto()


class Period(NamedTuple):
    """A span of time in milliseconds since 1970, both ends included."""

    first: int = 0
    last: int = 1 << 60


ALWAYS = Period()


class Workspace(NamedTuple):
    """Where a session was started, or what a note belongs to. A project is a set of these."""

    slug: str  # Claude Code's name for the folder, such as -home-ada-shop
    folder: str = ""  # empty where only the slug is known
    repository: str = ""  # the main checkout, if the folder is a worktree or a sub-folder
    remote: str = ""  # the repository's remote, such as github.com/ada/shop
    machine: str = ""  # the other machine that these paths are on; empty for this one


class Redaction(NamedTuple):
    """A record that a secret was removed. It does not hold the secret."""

    digest: int  # a hash of the value
    kind: str  # such as DB_PASSWORD; empty for a copy of a secret that is known from elsewhere
    line: int
    is_guessable: bool = False  # the value could be found from its hash by trying


class Message(NamedTuple):
    """One thing that was said or done in a session, whole and redacted."""

    line: int
    form: Form
    text: str
    time: int = 0  # 0 if the record has none
    key: int = 0  # a hash of its record's id, which copies in forks and other folders share
    link: int = 0  # ties a call to its result, and a prompt to its copies in the queue and the log
    tool: str = ""
    file: str = ""  # the file that a call reads or changes
    branch: str = ""
    is_excerpt: bool = False  # whether the archive kept only part of the text
    redactions: tuple[Redaction, ...] = ()
    has_description: bool = False  # of a shell call: its text ends in the agent's description
    id: int = 0  # in the index, that of its first passage
    owner: int = 0  # in the index, the id of its transcript

    @property
    def identity(self) -> tuple[int, int]:
        """Return what identifies its record, in whichever file and on whichever line."""
        return self.key, self.time

    @property
    def is_provisional(self) -> bool:
        """Tell whether a later record may replace it, as one replaces a prompt in a queue."""
        return self.key == self.link

    @property
    def command(self) -> str:
        """Return a shell call's command, without the tool's name and the description."""
        if self.form not in COMMANDS:
            return ""
        command = self.text.removeprefix(self.tool).strip()
        if self.has_description:
            return command.rpartition(DESCRIBED)[0] or command
        return command


class Passage(NamedTuple):
    """The index's unit of ranking: a message, a section of a note, or one part of a long one."""

    line: int
    form: Form
    text: str
    part: int = 0  # 0 starts a message
    time: int = 0  # 0 if the record has none
    key: int = 0  # from here to `branch`, as in `Message`
    link: int = 0
    tool: str = ""
    file: str = ""
    branch: str = ""
    heading: str = ""  # in a note, such as "Project > Bugs"
    is_excerpt: bool = False  # whether the archive kept only part of the text
    has_description: bool = False  # as in `Message`
    redactions: tuple[Redaction, ...] = ()  # empty as it is read from the index
    id: int = 0  # in the index; a later passage of the same owner has a higher one
    owner: int = 0  # the id of its transcript or note

    @property
    def is_provisional(self) -> bool:
        """Tell whether a later record may replace it, as one replaces a prompt in a queue."""
        return self.key == self.link


class Transcript(NamedTuple):
    """One copy of one session: in an agent's file, in the archive, or in a log of prompts."""

    name: str  # the same for all copies; a handle is its start
    session: str  # the agent's id for it; for a subagent, its parent's
    agent: str = ""
    source: Source = Source.TRANSCRIPT
    path: str = ""
    modified: int = 0  # when that file was last written
    origin: str = ""  # the extra root that holds it; empty for the user's own folders
    machine: str = ""  # the other machine that archived it; empty for this one
    slug: str = ""  # from here to `remote`, as in `Workspace`
    cwd: str = ""
    repository: str = ""
    remote: str = ""
    branch: str = ""
    title: str = ""
    subagent: str = ""  # its own id, if it is a subagent's
    parent: str = ""  # the name of the transcript that started that subagent
    successor: str = ""  # the session in which it went on
    turn: Turn = Turn.ANSWERED
    is_scripted: bool = False  # a program ran it
    lost_a_prompt: bool = False  # one of its prompts is forgotten, and its title may repeat that
    rewound: tuple[Sequence[int], ...] = ()  # the first and last line of each turn that was undone
    withdrawn: tuple[int, ...] = ()  # the lines of provisional messages that were replaced
    first: int = 0  # the times of its first and last message
    last: int = 0
    last_line: int = 0  # the line of its last message
    hidden: int = 0  # how many of its messages vanished early, and are kept out of sight
    rows: int = 0  # how many passages the index has of it
    id: int = 0

    @property
    def workspace(self) -> Workspace:
        """Return where it was started."""
        return Workspace(self.slug, self.cwd, self.repository, self.remote, self.machine)

    @property
    def family(self) -> str:
        """Return the name under which it is listed. A subagent is listed with its session."""
        return self.parent or self.name

    @property
    def precedence(self) -> tuple[int, bool, bool, bool, int, int, str]:
        """Return a key that sorts the copy to show first: a live one, our own, an original."""
        return (
            SESSION_SOURCES.index(self.source),
            bool(self.origin),
            bool(self.machine),
            bool(self.successor),
            self.first,
            self.last,
            self.path,
        )

    def was_rewound(self, line: int) -> bool:
        """Tell whether a line belongs to a turn that the user undid."""
        return any(first <= line <= last for first, last in self.rewound)


class Note(NamedTuple):
    """A Markdown file."""

    path: str
    source: Source
    agent: str  # empty for the user's own notes
    origin: str
    slug: str
    folder: str  # of the project that holds it, has chosen its place, or wrote it
    name: str = ""
    description: str = ""
    type: str = ""
    key: int = 0  # a hash of its content
    time: int = 0
    size: int = 0
    id: int = 0
    machine: str = ""  # the other machine that archived it; empty for this one
    remote: str = ""
    is_archived: bool = False  # only the archive has it here, so `path` cannot be opened

    @property
    def workspace(self) -> Workspace:
        """Return the project that it belongs to."""
        return Workspace(self.slug, self.folder, remote=self.remote, machine=self.machine)

    @property
    def file_name(self) -> str:
        """Return the last part of its path."""
        return os.path.basename(self.path)


class SourceFile(NamedTuple):
    """A file worth indexing, as it looked when it was listed."""

    path: str
    source: Source
    agent: str = ""
    origin: str = ""
    slug: str = ""
    folder: str = ""  # for a note that a project holds, has chosen or wrote, that project
    title: str = ""  # for a session whose agent keeps its title in another file
    is_deleted: bool = False  # for a session that its agent marks as deleted in another file
    is_virtual: bool = False  # for a session in a database, whose path names no real file
    device: int = 0
    inode: int = 0
    size: int = 0
    mtime: int = 0  # nanoseconds

    @property
    def signature(self) -> str:
        """Return a text that changes whenever the file does."""
        return f"{self.inode} {self.size} {self.mtime}"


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
    """Return the notices' texts, each once."""
    return list(dict.fromkeys(notice.text for notice in notices))
