"""What the sources yield and the index holds.

Here and wherever a search imports them, records are named tuples if they can be: defining a dataclass
takes most of a millisecond, at every start.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Generic, Literal, NamedTuple, Protocol, Self, TypeVar

T = TypeVar("T")

Corpus = Literal["memory", "history"]
ROLES = ("user", "assistant", "tool")
KINDS = ("message", "call", "output", "error", "thinking", "summary")


class Form(IntEnum):
    """What a piece of a transcript is, more finely than its role and kind tell it.

    The names are part of the archive format: add to them, never rename one.
    """

    role: str
    kind: str

    def __new__(cls, number: int, role: str = "", kind: str = "") -> Self:
        form = int.__new__(cls, number)
        form._value_, form.role, form.kind = number, role, kind
        return form

    PROMPT = 0, "user", "message"
    ASIDE = 1, "user", "message"  # typed within a turn: while Claude was busy, or in answer to its question
    LOGGED = 2, "user", "message"  # a prompt from history.jsonl
    BULK = 3, "user", "message"  # a prompt too long for anyone to have typed
    REPLY = 4, "assistant", "message"
    THINKING = 5, "assistant", "thinking"
    SUMMARY = 6, "assistant", "summary"
    CALL = 7, "assistant", "call"
    EDIT = 8, "assistant", "call"  # a call that changes a file
    OUTPUT = 9, "tool", "output"
    DUMP = 10, "tool", "output"  # a file's content, or a mere receipt
    REPORT = 11, "tool", "output"  # a subagent's answer, as its parent received it
    ERROR = 12, "tool", "error"
    PLAN = 13, "assistant", "message"  # Claude's plan, which the client passes on as if it were a prompt
    SCRIPTED = 14, "tool", "output"  # a prompt that a program sent
    NOTICE = 15, "tool", "output"  # from the client or a hook
    RECAP = 16, "assistant", "summary"  # of where things stand, written while the user was away
    SHIP = 17, "assistant", "call"  # a call that makes a commit or opens a pull request
    SHIPPED = 18, "tool", "output"  # tells of a commit or pull request, and belongs to no call
    TITLE = 19, "assistant", "summary"  # only in the index, before a transcript's first row


PROMPTS = frozenset(form for form in Form if form.role == "user")
TURN_OPENERS = (PROMPTS - {Form.ASIDE}) | {Form.PLAN, Form.SCRIPTED}
CALLS = frozenset(form for form in Form if form.kind == "call")
TOOL_TRAFFIC = CALLS | {form for form in Form if form.kind in ("output", "error")}


class Period(NamedTuple):
    """In milliseconds since the epoch, both ends included."""

    first: int = 0
    last: int = 1 << 60


ALWAYS = Period()


class Entry(NamedTuple):
    """One searchable passage of a transcript line. A tuple, because a build makes millions."""

    line: int
    part: int  # 0 starts a message; the parts after it continue its text
    form: Form
    time: int  # milliseconds since the epoch; 0 when the record has none
    key: int  # the record's identity, shared by its copies in forks and other roots
    link: int  # ties a call to its result, and a prompt to its copy in history.jsonl
    offset: int  # where to read the line again if `text` is only an excerpt; else -1
    tool: str
    file: str  # the file that a call reads or changes
    text: str
    branch: str = ""

    @property
    def is_queued(self) -> bool:
        """Whether it is known only from the client's queue or log of prompts, where it has no uuid."""
        return self.key == self.link


class Source(Protocol):
    """One format of file. `_index/sources.py` lists them all."""

    name: str  # as the index stores it
    corpus: Corpus
    precedence: int = 0  # of several copies of a record, that of the lowest is shown
    remark: str = ""  # what a reply says of a session that is known from this source
    is_transcript: bool = False  # Claude Code's own record: it can be resumed, archived and read in full
    is_archive: bool = False  # klodmem holds the only copy
    is_fallback: bool = False  # shown only for a session of which nothing better is left
    is_memory: bool = False  # a note that Claude Code keeps by itself

    def read(self, job: "Job") -> Iterator["Batch[Entry]"]:
        """The file from its cursor on. The last batch is `done`. May raise OSError."""


class Found(NamedTuple):
    """A file worth indexing, as it looked when listed."""

    path: str
    source: Source
    origin: str = ""  # the extra root that holds it; empty for the user's own folders
    slug: str = ""
    folder: str = ""  # for a note that a project holds or has chosen, that project
    device: int = 0
    inode: int = 0
    size: int = 0
    mtime: int = 0  # nanoseconds

    @property
    def signature(self) -> str:
        return f"{self.inode} {self.size} {self.mtime}"


class Header(NamedTuple):
    """What is known of a transcript so far. An empty field leaves the earlier value standing."""

    name: str  # the file's name without `agent-` and `.jsonl`; handles are its start
    session: str  # for a subagent, its parent's
    slug: str
    origin: str = ""
    cwd: str = ""
    branch: str = ""
    title: str = ""
    is_subagent: bool = False
    is_scripted: bool = False  # a program ran it
    rewound: tuple[tuple[int, int], ...] = ()  # the first and last line of each turn that was undone
    withdrawn: tuple[int, ...] = ()  # lines of queued prompts that a later record has replaced


class Chunk(NamedTuple, Generic[T]):
    """A run of new entries of one transcript."""

    header: Header
    entries: list[T]


class Cursor(NamedTuple):
    """Where reading a file stopped, and how to tell that the part already read still stands."""

    offset: int = 0
    head: int = 0  # checksums of the first bytes, and of those before the offset
    tail: int = 0
    state: str = ""  # the parser's memory as JSON; never any of the text


class Skip(NamedTuple):
    """How often one kind of thing was skipped in a file, and on which lines first."""

    times: int
    lines: Sequence[int]


Skips = dict[str, Skip]


def count_skip(skipped: Skips, reason: str, line: int) -> None:
    if reason not in skipped and len(skipped) >= 20:
        reason = "other unknown records"
    times, lines = skipped.get(reason, (0, ()))
    skipped[reason] = Skip(times + 1, [*lines, line][:5])


class Job(NamedTuple):
    """A file to read, and how far it has been read already."""

    found: Found
    cursor: Cursor
    skipped: Skips


class Section(NamedTuple):
    line: int
    heading: str  # the trail, such as "Project > Bugs"
    text: str


class Document(NamedTuple):
    """A Markdown file."""

    name: str
    description: str
    type: str
    key: int  # identifies its content
    sections: list[Section]


class Batch(NamedTuple, Generic[T]):
    """One step through a file. Its rows and its cursor are committed together."""

    chunks: list[Chunk[T]]
    cursor: Cursor
    skipped: Skips  # in the whole file so far
    restart: bool = False  # whatever was indexed of this file before is void
    done: bool = False  # the file need not be read again until it changes
    problem: str = ""  # why the file could not be read
    document: Document | None = None


def refusal(problem: str) -> Batch[Entry]:
    """The one batch of a file that cannot be used as it is."""
    return Batch([], Cursor(), {}, restart=True, done=True, problem=problem)
