"""What the sources yield and the index holds.

Here and wherever a search imports them, records are named tuples if they can be: defining a dataclass
takes most of a millisecond, at every start.
"""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

ROLES = ("user", "assistant", "tool")
KINDS = ("message", "call", "output", "error", "thinking", "summary")


class Form(IntEnum):
    """What a piece of a transcript is, more finely than role and kind tell it.

    The names are part of the archive format: add to them, never rename one.
    """

    PROMPT = 0
    ASIDE = 1  # typed within a turn: while Claude was busy, or in answer to its question
    LOGGED = 2  # a prompt from history.jsonl
    BULK = 3  # a prompt too long for anyone to have typed
    REPLY = 4
    THINKING = 5
    SUMMARY = 6
    CALL = 7
    EDIT = 8  # a call that changes a file
    OUTPUT = 9
    DUMP = 10  # output that is a file's content, or a mere receipt
    REPORT = 11  # a subagent's answer, as its parent received it
    ERROR = 12

    @property
    def role(self) -> str:
        return "user" if self <= Form.BULK else "assistant" if self <= Form.EDIT else "tool"

    @property
    def kind(self) -> str:
        return _KIND.get(self, "message")


_KIND = {
    Form.THINKING: "thinking",
    Form.SUMMARY: "summary",
    Form.CALL: "call",
    Form.EDIT: "call",
    Form.OUTPUT: "output",
    Form.DUMP: "output",
    Form.REPORT: "output",
    Form.ERROR: "error",
}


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


class Format(StrEnum):
    TRANSCRIPT = "transcript"
    PROMPTS = "prompts"
    ARCHIVE = "archive"
    MEMORY = "memory"
    NOTE = "note"
    PLAN = "plan"

    @property
    def is_markdown(self) -> bool:
        return self in (Format.MEMORY, Format.NOTE, Format.PLAN)


class Found(NamedTuple):
    """A file worth indexing, as it looked when listed."""

    path: str
    format: Format
    origin: str  # the extra root that holds it; empty for the user's own folders
    slug: str
    device: int
    inode: int
    size: int
    mtime: int  # nanoseconds

    @property
    def signature(self) -> str:
        return f"{self.inode} {self.size} {self.mtime}"


@dataclass(frozen=True, slots=True)
class Header:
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


class Batch(NamedTuple, Generic[T]):
    """One step through a file. Its rows and its cursor are committed together."""

    chunks: list[Chunk[T]]
    cursor: Cursor
    restart: bool  # whatever was indexed of this file before is void
    done: bool
    skipped: dict[str, int]  # reason -> lines, for the whole file so far
    problem: str = ""  # why the file could not be read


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
