"""The boundary between klodmem and an agent.

An agent says where its files are, turns one record and its saved state into events, and says how to resume.
Lines and offsets, pairing calls, redaction, rules, cutting and archiving are done once for all, in `_intake`.
"""

import json
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from klodmem._agents.agent import Agent as Agent
from klodmem._agents.agent import Retention as Retention
from klodmem._agents.agent import file_stem as file_stem
from klodmem._agents.agent import spread_name as spread_name
from klodmem._agents.fields import Record as Record
from klodmem._agents.fields import text_of as text_of
from klodmem._agents.fields import typed_text as typed_text
from klodmem._disk.projects import slug_of
from klodmem._model import Form, SourceFile, Transcript, Turn

UNKNOWN = "unknown "  # starts the reason for skipping a record that no agent's reader knows
DAMAGED = "damaged lines"
DECLINED = "Declined."  # in place of the result of a call that the user would not allow
LINE_LIMIT = 32 * 1024 * 1024
REMEMBERED = 200  # open calls, prompts and the like
TYPED_COMMAND = "!"  # the call id of a shell command that the user typed


class Event(NamedTuple):
    """Something said or done, with its text as it was written.

    A call's result is an OUTPUT, or an ERROR if the agent says so. The core refines that from the call and the text.
    """

    form: Form
    text: str
    call: str = ""  # the id of the call that this is, or that it answers
    tool: str = ""
    file: str = ""
    command: str = ""
    process: str = ""  # of a result: the command goes on under this id; of a call: it asks for that command's output
    is_interim: bool = False  # of a reply: the turn goes on
    key: int = 0  # for a prompt that stands in a queue or a log, where its record has no id


class Reader(ABC):
    """Reads one file's records in order. It may be stopped after any of them, and made anew from `state`."""

    replays: ClassVar[bool] = (
        False  # whether the agent may write a record again, later in the same file
    )

    def __init__(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> None:
        self.found = found
        self.state = state  # saved as JSON, so it must hold no text of the conversation
        self.transcript = transcript or self.start()
        self._turn = self.transcript.turn
        self.line: int = state.get("line", 0)  # of the record that is being read
        self.offset = 0
        self.skipped: list[str] = []  # why, for each thing in that record that was passed over

    @property
    def turn(self) -> Turn:
        return self._turn

    @turn.setter
    def turn(self, turn: Turn) -> None:
        """Old records that are being written again say nothing of how the turn stands now."""
        if "is_replaying" not in self.state:
            self._turn = turn

    @abstractmethod
    def start(self) -> Transcript:
        """What the file's path tells of its session."""

    @abstractmethod
    def read(self, record: Record) -> list[Event]:
        """A record of an unexpected shape may raise; it then counts as damaged."""

    def identify(self, record: Record) -> str:
        """An id that the record's copies share and no other record has; empty if there is none."""
        return ""

    def note(self, **facts: Any) -> None:
        """Change what is known of the session."""
        self.transcript = self.transcript._replace(**facts)

    def began_in(self, folder: object, branch: object = "") -> None:
        self.note(cwd=text_of(folder), slug=slug_of(text_of(folder)), branch=text_of(branch))

    def interrupt(self) -> list[Event]:
        self.turn = Turn.INTERRUPTED
        return []

    def unknown(self, what: str, name: object) -> list[Event]:
        self.skipped.append(f"{UNKNOWN}{what} {name}")
        return []

    def record_at(self, offset: int) -> Record:
        """An earlier record of the file, for text that `state` may not keep."""
        with open(self.found.path, "rb") as file:
            file.seek(offset)
            record: Record = json.loads(file.readline(LINE_LIMIT))
        return record

    def see_prompt(self, own_id: str, parent_id: str) -> None:
        """Where records form a tree, a prompt with the same parent as an earlier one has undone that one's turn."""
        earlier_line, earlier_id = self.recall("prompts", parent_id) or (0, own_id)
        if earlier_id != own_id:
            self.rewind_to(earlier_line)
        self.remember("prompts", parent_id, (self.line, own_id))

    def rewind_to(self, line: int) -> None:
        self.note(rewound=(*self.transcript.rewound, (line, self.line - 1)))

    def remember(self, table: str, name: str, value: object) -> None:
        """Keep a value in one of the tables of `state`. A table holds only the latest."""
        kept = self.state.setdefault(table, {})
        kept.pop(name, None)
        kept[name] = value
        if len(kept) > REMEMBERED:
            del kept[next(iter(kept))]

    def tool_of(self, call: str) -> str:
        """The tool that a result is from. `_intake` keeps the open calls, each with its tool first."""
        return str((self.recall("calls", call[:200]) or [""])[0])

    def recall(self, table: str, name: str) -> Any:
        """What was remembered; None if nothing was."""
        return self.state.get(table, {}).get(name)

    def take(self, table: str, name: str) -> Any:
        """As `recall`, but only once."""
        return self.state.get(table, {}).pop(name, None)


def milliseconds(value: Any) -> int:
    """A timestamp as ISO text or as a number since 1970; 0 if it is neither."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            time = round(
                (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000
            )
        else:
            time = int(value * 1000 if value < 1e11 else value)
    except (ValueError, TypeError, OverflowError):
        return 0
    return time if 10**9 < time < 3 * 10**13 else 0
