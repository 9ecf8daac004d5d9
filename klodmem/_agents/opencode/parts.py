"""The parts of an OpenCode session as events. `log.py` makes the records that are read here."""

import io
import os
import re
from functools import lru_cache
from typing import BinaryIO

from klodmem._agents import calls
from klodmem._agents.agent import hashed_name
from klodmem._agents.fields import Record, identifier, integer, required_string, string, table
from klodmem._agents.opencode.log import write_log
from klodmem._agents.reader import Event, Reader
from klodmem._model import Form, SourceFile, Transcript

_TOOLS = {
    "bash": Form.RUN,
    **dict.fromkeys(("edit", "multiedit", "write"), Form.EDIT),
    **dict.fromkeys(("read", "skill"), Form.READ),
    **dict.fromkeys(("todowrite", "todoread"), Form.TO_DO),
    "task": Form.DELEGATE,
}
_FORMS_OF_MODEL = {"text": Form.REPLY, "reasoning": Form.THINKING, "summary": Form.SUMMARY}
_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "compaction", "retry")
_MENTIONS = ("agent", "subtask")  # These parts repeat what a prompt or a call says.
# A session has such a title until OpenCode has made one up.
_PLACEHOLDER_TITLE = re.compile(r"(?:New|Child) session - \d{4}-")
_REJECTED = ("The user rejected permission", "The user dismissed this question")
_BEFORE_FEEDBACK = "with the following feedback: "
_ANSWERED = "User has answered your questions: "
# How much of a text identifies it. The rest may still be streaming in.
_IDENTIFYING_LENGTH = 40


class PartReader(Reader):
    """Reads the log of one session."""

    @classmethod
    def open(cls, found: SourceFile) -> BinaryIO:
        return io.BytesIO(_cached_log(found))

    def start(self) -> Transcript:
        session = os.path.basename(self.found.path)
        return Transcript(hashed_name(session), session)

    def identify(self, record: Record) -> str:
        """Return an id that a fork's copy shares, though it has another id in the database."""
        if "timestamp" not in record:
            return ""
        text = string(record.get("text"))
        if "call" in record:
            detail = f"{identifier(record['call'])} {string(record.get('tool'))}"
        elif record.get("role") == "user":
            detail = text
        else:
            detail = text[:_IDENTIFYING_LENGTH]
        return f"opencode {record['timestamp']} {string(record.get('type'))} {detail}"

    def read(self, record: Record) -> list[Event]:
        self.line = integer(record.get("line"))
        kind = required_string(record, "type")
        if kind in ("text", "file") and record.get("role") == "user":
            return self._read_prompt(record)
        if kind in _FORMS_OF_MODEL:
            return [Event(_FORMS_OF_MODEL[kind], string(record.get("text")))]
        if kind == "call":
            return _read_call(record)
        if kind == "result":
            return [self._read_result(record)]
        if kind == "session":
            self._read_header(record)
        elif kind == "abort":
            self.interrupt()
        elif kind == "revert":
            self.undo_from(integer(record.get("first_line")))
        elif kind not in (*_BOOKKEEPING, *_MENTIONS, "file"):
            self.unknown("part", kind)
        return []

    def _read_header(self, header: Record) -> None:
        """Take the session's folder and title, and a subagent's parent."""
        self.note_folder(header.get("directory"))
        title = string(header.get("title"))
        if not _PLACEHOLDER_TITLE.match(title):
            self.note(title=title)
        session_id = self.transcript.session
        top = string(header.get("top_session"))
        if top and top != session_id:
            self.note(session=top, parent=hashed_name(top), subagent=session_id)

    def _read_prompt(self, record: Record) -> list[Event]:
        """Return a prompt, unless it is an agent's to its subagent."""
        if self.transcript.subagent:
            return []
        if record["type"] == "text":
            return [Event(Form.PROMPT, string(record.get("text")))]
        is_image = string(record.get("mime")).startswith("image/")
        return [Event(Form.PROMPT, "[image]" if is_image else "[document]")]

    def _read_result(self, record: Record) -> Event:
        """Return a call's result. It may be the user's answer, or their reason for refusing."""
        call_id = identifier(record.get("call"))
        text = string(record.get("text"))
        if record.get("is_error"):
            if not text.startswith(_REJECTED):
                was_stopped = text == "Tool execution aborted"
                return Event(Form.NOTICE if was_stopped else Form.ERROR, text, call_id)
            feedback = text.partition(_BEFORE_FEEDBACK)[2]
            return Event(Form.REFUSAL, feedback, call_id) if feedback else self.declined(call_id)
        tool = record.get("tool")
        if tool == "question" and text.startswith(_ANSWERED):
            answers = text.removeprefix(_ANSWERED).partition(". You can now continue")[0]
            return Event(Form.ASIDE, answers, call_id)
        if tool == "task" and "<task_result>" in text:
            text = text.partition("<task_result>")[2].partition("</task_result>")[0].strip()
        # A command that failed is still "completed". Only its exit status tells.
        return calls.exited(call_id, text, integer(record.get("exit")))


@lru_cache(maxsize=1)
def _cached_log(found: SourceFile) -> bytes:
    """Return a session's log. A long one is opened again for each step in which it is read."""
    return write_log(found.path)


def _read_call(record: Record) -> list[Event]:
    """Return a call, or for a patch one edit for each file."""
    call_id = identifier(record.get("call"))
    tool = string(record.get("tool"))
    arguments = record.get("input")
    if tool in ("apply_patch", "patch"):
        return calls.patch(call_id, tool, string(table(arguments).get("patchText")))
    return [calls.tool_call(call_id, tool, arguments, _TOOLS.get(tool, Form.CALL))]
