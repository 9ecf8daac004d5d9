"""One OpenCode session, written out as the log that an agent with files would have kept.

The log is JSON Lines, in order of time, with only what is indexed. A tool's part becomes two
records, its call and later its result. So while OpenCode works the log mostly just grows, and is
read on from where it was left, like a file. After any other change it is read anew.

Each record has its own `line`, for its ref. That cannot be a count of rows, since rows are deleted.
It is twice the milliseconds since the session began: even for a part, and odd for a result.
"""

import json
import os
import sqlite3
from typing import NamedTuple

from klodmem._agents.database import read_only
from klodmem._agents.fields import Record, integer, parse_record, string, table

_TABLES = ("session", "message", "part")
_LATEST_OFFSET = 10**12  # In milliseconds, some 30 years. A ref has room for no more digits.
_DEEPEST_NESTING = 100  # Of subagents. It also ends a walk up a circle of parents.


class _Message(NamedTuple):
    """What the parts of a message need to know of it."""

    role: str
    created: int
    is_summary: bool
    was_aborted: bool


class _Entry(NamedTuple):
    """A record of the log, with its place."""

    line: int
    message_id: str
    text: bytes  # It is serialised at once, since a parsed record takes much more memory.


def write_log(path: str) -> bytes:
    """Return the log of the session that is listed under `DATABASE/SESSION`."""
    database, session_id = os.path.split(path)
    with read_only(database, _TABLES) as db:
        sql = "SELECT directory, title, time_created, revert FROM session WHERE id = ?"
        row = db.execute(sql, (session_id,)).fetchone()
        if row is None:
            raise FileNotFoundError(0, "the session has just been deleted", path)
        directory, title, created, revert = row
        header = {
            "type": "session",
            "line": 1,
            "directory": string(directory),
            "title": string(title),
            "top_session": _top_session(db, session_id),
        }
        log = _LogWriter(_read_messages(db, session_id), integer(created))
        sql = """SELECT message_id, time_created, data FROM part
            WHERE session_id = ? ORDER BY time_created, id"""
        for message_id, part_created, data in db.execute(sql, (session_id,)):
            log.add_part(message_id, integer(part_created), _parse(data))
    reverted_to = string(_parse(revert).get("messageID"))
    return b"".join([_serialise(header), *log.finish(reverted_to)])


def _parse(column: object) -> Record:
    """Return the object in a column of JSON, or an empty one."""
    return parse_record(column) if isinstance(column, str | bytes) else {}


def _serialise(record: Record) -> bytes:
    """Return a record as one line. One that is nested too deeply becomes a damaged line."""
    try:
        return json.dumps(record).encode() + b"\n"
    except RecursionError:
        return json.dumps({"line": record["line"]}).encode() + b"\n"


def _top_session(db: sqlite3.Connection, session_id: str) -> str:
    """Return the session that the user started, above a subagent's. Otherwise return itself."""
    for _ in range(_DEEPEST_NESTING):
        row = db.execute("SELECT parent_id FROM session WHERE id = ?", (session_id,)).fetchone()
        if row is None or not string(row[0]):
            break
        session_id = row[0]
    return session_id


def _read_messages(db: sqlite3.Connection, session_id: str) -> dict[str, _Message]:
    """Return a session's messages by their ids."""
    messages = {}
    sql = "SELECT id, time_created, data FROM message WHERE session_id = ?"
    for message_id, created, data in db.execute(sql, (session_id,)):
        message = _parse(data)
        messages[message_id] = _Message(
            role=string(message.get("role")),
            created=integer(created),
            # On a user's message, `summary` is an object that lists changed files.
            is_summary=message.get("summary") is True,
            was_aborted=table(message.get("error")).get("name") == "MessageAbortedError",
        )
    return messages


class _LogWriter:
    """Takes a session's parts in the order of their creation, and gives each record its line."""

    def __init__(self, messages: dict[str, _Message], session_created: int) -> None:
        self._messages = messages
        self._session_created = session_created
        self._entries: list[_Entry] = []
        self._last_part_line = 0
        self._results: list[tuple[int, str, Record]] = []
        self._pictures: dict[str, _Entry] = {}
        self._has_text: set[str] = set()

    def _line_at(self, time: int) -> int:
        """Return the even line that stands for a time."""
        offset = min(max(time - self._session_created, 0), _LATEST_OFFSET)
        return 2 * offset + 2

    def _entry(self, line: int, message_id: str, record: Record) -> _Entry:
        """Complete a record with its line, and with what is known of its message."""
        message = self._messages[message_id]
        # A fork copies a message's time, and gives its parts new ones.
        shared = {"line": line, "role": message.role, "timestamp": message.created}
        return _Entry(line, message_id, _serialise(record | shared))

    def add_part(self, message_id: str, created: int, part: Record) -> None:
        """Add the records for one part."""
        # Parts of one millisecond, as in a fork, take the lines that follow.
        line = max(self._line_at(created), self._last_part_line + 2)
        self._last_part_line = line
        if message_id not in self._messages:
            return
        kind = part.get("type")
        if kind == "tool":
            self._add_tool(line, message_id, part)
        elif kind in ("text", "reasoning"):
            self._add_text(line, message_id, part)
        elif kind == "file":
            picture = {"type": "file", "mime": string(part.get("mime"))}
            self._pictures.setdefault(message_id, self._entry(line, message_id, picture))
        else:
            self._entries.append(self._entry(line, message_id, {"type": kind}))

    def _add_text(self, line: int, message_id: str, part: Record) -> None:
        """Add a text or the model's reasoning, unless OpenCode injected it."""
        text = string(part.get("text"))
        if not text or part.get("synthetic") or part.get("ignored"):
            return
        kind = part["type"]
        if kind == "text" and self._messages[message_id].is_summary:
            kind = "summary"
        self._has_text.add(message_id)
        self._entries.append(self._entry(line, message_id, {"type": kind, "text": text}))

    def _add_tool(self, line: int, message_id: str, part: Record) -> None:
        """Add a call once its arguments are complete, and its result once it has ended."""
        state = table(part.get("state"))
        status = state.get("status")
        if status == "pending":
            return
        shared = {"tool": part.get("tool"), "call": part.get("callID")}
        call = {"type": "call", "input": state.get("input"), **shared}
        self._entries.append(self._entry(line, message_id, call))
        if status not in ("completed", "error"):
            return
        result = {
            "type": "result",
            "is_error": status == "error",
            "text": string(state.get("error") or state.get("output")),
            "exit": integer(table(state.get("metadata")).get("exit")),
            **shared,
        }
        ended = integer(table(state.get("time")).get("end"))
        self._results.append((max(self._line_at(ended), line) + 1, message_id, result))

    def finish(self, reverted_to: str) -> list[bytes]:
        """Return all records in order. `reverted_to` is the first message that was undone."""
        last_result_line = 0
        for wanted_line, message_id, result in sorted(self._results, key=lambda each: each[0]):
            last_result_line = max(wanted_line, last_result_line + 2)
            self._entries.append(self._entry(last_result_line, message_id, result))
        # An attached file is worth a record only in a prompt that has no text.
        for message_id, picture in self._pictures.items():
            if message_id not in self._has_text:
                self._entries.append(picture)
        self._add_interruptions()
        self._entries.sort(key=lambda entry: entry.line)
        self._add_revert(reverted_to)
        return [entry.text for entry in self._entries]

    def _add_interruptions(self) -> None:
        """Add a record at the end of each message that the user aborted."""
        last_lines: dict[str, int] = {}
        for entry in self._entries:
            last_lines[entry.message_id] = max(entry.line, last_lines.get(entry.message_id, 0))
        for message_id, message in self._messages.items():
            if message.was_aborted:
                line = last_lines.get(message_id) or self._line_at(message.created)
                self._entries.append(self._entry(line, message_id, {"type": "abort"}))

    def _add_revert(self, message_id: str) -> None:
        """Mark what the user has undone. OpenCode deletes that at the next prompt."""
        lines = [entry.line for entry in self._entries if entry.message_id == message_id]
        if lines:
            record = {"type": "revert", "first_line": lines[0]}
            self._entries.append(self._entry(self._entries[-1].line + 1, message_id, record))
