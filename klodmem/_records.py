"""What the sources yield and the index holds.

Here and wherever a search imports them, records are named tuples if they can be: defining a dataclass
takes most of a millisecond, at every start.
"""

from collections.abc import Iterator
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


PROMPTS = frozenset(form for form in Form if form.role == "user")
CALLS = frozenset(form for form in Form if form.kind == "call")
TOOL_TRAFFIC = CALLS | {form for form in Form if form.kind in ("output", "error")}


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


class Chunk(NamedTuple, Generic[T]):
    """A run of new entries of one transcript."""

    header: Header
    entries: list[T]
    retracted: tuple[int, ...] = ()  # earlier lines that a later record has replaced


class Cursor(NamedTuple):
    """Where reading a file stopped, and how to tell that the part already read still stands."""

    offset: int = 0
    head: int = 0  # checksums of the first bytes, and of those before the offset
    tail: int = 0
    state: str = ""  # the parser's memory as JSON; never any of the text


class Job(NamedTuple):
    """A file to read, and how far it has been read already."""

    found: Found
    cursor: Cursor
    skipped: dict[str, int]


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
    skipped: dict[str, int]  # reason -> lines, for the whole file so far
    restart: bool = False  # whatever was indexed of this file before is void
    done: bool = False  # the file need not be read again until it changes
    problem: str = ""  # why the file could not be read
    document: Document | None = None


def refusal(problem: str) -> Batch[Entry]:
    """The one batch of a file that cannot be used as it is."""
    return Batch([], Cursor(), {}, restart=True, done=True, problem=problem)
