"""The boundary between an agent's records and the rest of klodmem.

A reader turns one record at a time into events, with the text as it was written. Lines and
offsets, pairing calls with results, redaction, rules and archiving are done once, in `_intake`.
"""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from importlib import import_module
from typing import Any, BinaryIO, ClassVar, NamedTuple

from klodmem._agents.fields import Record, parse_record, string
from klodmem._disk.projects import slug_of
from klodmem._model import Form, SourceFile, Transcript, Turn

UNKNOWN = "unknown "  # Starts the reason for skipping a record of a type that no reader knows.
DAMAGED = "damaged lines"
DECLINED = "Declined."  # Stands for the result of a call that the user would not allow.
TYPED_COMMAND = "!"  # The call id of a shell command that the user typed.
LINE_LIMIT = 32 * 1024 * 1024
REMEMBERED = 200  # Entries in each table of a reader's state, such as the open calls.
LONGEST_ID = 200  # Ids are cut to this length before they go into that state.

_BUFFER_SIZE = 256 * 1024
_LARGEST_DECOMPRESSED = 512 * 1024 * 1024
# A number below this is in seconds: as milliseconds, it would be a date before 1974.
_LARGEST_SECONDS = 1e11
# In milliseconds, from January 1970 to the year 2920. Any other time is a placeholder or damage.
_PLAUSIBLE_TIMES = range(10**9 + 1, 3 * 10**13)


class UnreadableSourceError(Exception):
    """A whole file cannot be read as it is. Trying again is useless until it changes."""


class Event(NamedTuple):
    """Something that was said or done, with its text as it was written.

    A call's result is an OUTPUT, or an ERROR if the agent says so. `_intake` refines that.
    """

    form: Form
    text: str
    call_id: str = ""  # The id of the call that this is, or that it answers.
    tool: str = ""
    file: str = ""
    command: str = ""
    # In a result: the command is still running, under this id.
    # In a call: it asks for the output of the command with this id.
    process: str = ""
    is_interim: bool = False  # In a reply: the turn goes on after it.
    key: int = 0  # The identity of a message whose record has no id, such as a queued prompt.


class Reader(ABC):
    """Reads the records of one file, in order.

    Reading may stop after any record, and go on later in a new reader with the same `state`.
    """

    # Whether the agent may write a record a second time, later in the same file.
    replays: ClassVar[bool] = False

    def __init__(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> None:
        self.found = found
        self.state = state  # It is saved without redaction, so it holds only ids and numbers.
        self.transcript = transcript or self.start()
        self._turn = self.transcript.turn
        # The line and the byte offset of the current record. `_intake` sets both.
        self.line: int = state.get("line", 0)
        self.offset = 0
        self.skipped: list[str] = []  # The reason for each thing in it that was passed over.
        # Tells whether klodmem has the Claude Code session with an id. `_intake` sets it.
        self.has_claude_session: Callable[[str], bool] = lambda _: True

    @classmethod
    def open(cls, found: SourceFile) -> BinaryIO:
        """Open a listed file as JSON Lines.

        A reader whose source is no such file writes one into a `BytesIO`. That may differ anywhere
        from the last time, and so all of it is verified before reading goes on from an offset.
        """
        if found.path.endswith(".zst"):
            return io.BytesIO(_decompressed(found))
        return open(found.path, "rb", buffering=_BUFFER_SIZE)

    @abstractmethod
    def start(self) -> Transcript:
        """Return what the file's path tells of its session."""

    @abstractmethod
    def read(self, record: Record) -> list[Event]:
        """Return a record's events. Raise `BadRecordError` if it lacks what its type calls for."""

    def identify(self, record: Record) -> str:
        """Return an id that the record just read shares only with its copies, or "".

        `forget` stores a hash of this id, so it must never change.
        """
        return ""

    def identify_formerly(self, record: Record) -> str:
        """Return the id that an earlier release gave the record just read, if that was another."""
        return ""

    # What is known of the session

    @property
    def turn(self) -> Turn:
        """Return how the session's last turn stands."""
        return self._turn

    @turn.setter
    def turn(self, turn: Turn) -> None:
        # Old records that are being written again say nothing about the latest turn.
        if "is_replaying" not in self.state:
            self._turn = turn

    def note(self, **facts: Any) -> None:
        """Change some fields of `transcript`."""
        self.transcript = self.transcript._replace(**facts)

    def note_folder(self, folder: object) -> None:
        """Record the folder in which the session began."""
        cwd = string(folder)
        self.note(cwd=cwd, slug=slug_of(cwd))

    def undo_from(self, line: int) -> None:
        """Mark the lines from `line` up to the current record as undone."""
        undone = (line, self.line - 1)
        self.note(rewound=(*self.transcript.rewound, undone))

    def interrupt(self) -> None:
        """Record that the user stopped the turn."""
        self.turn = Turn.INTERRUPTED

    def declined(self, call_id: str) -> Event:
        """Return the result of a call that the user would not allow. That stops the turn."""
        self.interrupt()
        return Event(Form.NOTICE, DECLINED, call_id)

    def unknown(self, what: str, name: str) -> list[Event]:
        """Count something of a kind that this reader does not know, and return no events."""
        self.skipped.append(f"{UNKNOWN}{what} {name}")
        return []

    # Looking back

    def record_at(self, offset: int) -> Record:
        """Read an earlier record again, for text that `state` may not keep."""
        with self.open(self.found) as file:
            file.seek(offset)
            return parse_record(file.readline(LINE_LIMIT))

    def remember(self, table: str, name: str, value: object) -> None:
        """Put a value in one of the tables of `state`. A full table drops its oldest."""
        entries = self.state.setdefault(table, {})
        entries.pop(name, None)
        entries[name] = value
        if len(entries) > REMEMBERED:
            oldest = next(iter(entries))
            del entries[oldest]

    def recall(self, table: str, name: str) -> Any:
        """Return a remembered value, or None."""
        entries = self.state.get(table)
        return entries.get(name) if entries else None

    def take(self, table: str, name: str) -> Any:
        """Return a remembered value and forget it, or return None."""
        entries = self.state.get(table)
        return entries.pop(name, None) if entries else None

    def tool_of(self, call_id: str) -> str:
        """Return the name of the tool of an open call, or "" if the call is not known."""
        # `_intake` keeps this table. The first field of each call is its tool.
        open_call = self.recall("calls", call_id[:LONGEST_ID])
        return str(open_call[0]) if open_call else ""


@lru_cache(maxsize=1)
def _decompressed(found: SourceFile) -> bytes:
    """Return the content of a Zstandard file. It is opened again and again while it is read."""
    try:
        zstd = import_module("compression.zstd")
    except ImportError:
        reason = "it is compressed; Python 3.14 can read it, or `zstd -d` can unpack it"
        raise UnreadableSourceError(reason) from None
    try:
        with zstd.open(found.path) as file:
            content: bytes = file.read(_LARGEST_DECOMPRESSED + 1)
    except (zstd.ZstdError, EOFError) as error:
        raise UnreadableSourceError(f"it cannot be decompressed: {error}") from error
    if len(content) > _LARGEST_DECOMPRESSED:
        raise UnreadableSourceError("it holds over 512 MB; `zstd -d` can unpack it")
    return content


def milliseconds(timestamp: object) -> int:
    """Return ISO text, or seconds or milliseconds since 1970, as milliseconds. Else return 0."""
    if isinstance(timestamp, str):
        time = _parse_iso(timestamp)
    elif isinstance(timestamp, int | float) and 0 < timestamp < math.inf:
        is_in_seconds = timestamp < _LARGEST_SECONDS
        time = int(timestamp * 1000 if is_in_seconds else timestamp)
    else:
        return 0
    return time if time in _PLAUSIBLE_TIMES else 0


def _parse_iso(text: str) -> int:
    """Return an ISO 8601 time in milliseconds, or 0. With no zone, it is taken as UTC."""
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        return round(moment.timestamp() * 1000)
    except (ValueError, OverflowError):
        return 0
