"""The records of a Gemini CLI session as events.

After a header come messages, and updates whose only key starts with `$`. A message is written
again each time that it gains a call or a result, so only what is new in it is taken.
"""

import re
from typing import BinaryIO

from klodmem._agents import calls
from klodmem._agents.agent import file_stem, hashed_name
from klodmem._agents.fields import (
    Record,
    identifier,
    parse_record,
    required_string,
    string,
    table,
    tables,
    text_of,
)
from klodmem._agents.gemini import files
from klodmem._agents.reader import LONGEST_ID, Event, Reader
from klodmem._model import Form, SourceFile, Transcript
from klodmem._text.keys import key

_TOOLS = {
    "run_shell_command": Form.RUN,
    **dict.fromkeys(("replace", "write_file"), Form.EDIT),
    **dict.fromkeys(("read_file", "read_many_files", "activate_skill"), Form.READ),
    **dict.fromkeys(("write_todos", "update_topic"), Form.TO_DO),
    **dict.fromkeys(("invoke_agent", "delegate_to_agent"), Form.DELEGATE),
}
_FINAL_STATES = ("success", "error", "cancelled")
_NOTICES = ("info", "warning", "error")  # The client shows these messages to the user.
_INJECTED_STARTS = (
    "<session_context>",
    "<hook_context>",
    "<system_note>",
    "<loaded_context>",
    "System: Please continue.",
    "System: Potential loop detected",
)
_SHELL_ESCAPE = "I ran the following shell command:"
_BEFORE_ATTACHED_FILES = "--- Content from referenced files ---"
# The summary that a compaction puts in the user's role, perhaps after the model's scratchpad.
_SNAPSHOT = re.compile(
    r"(?s)\s*(?:```\w*\s*)?(?:<scratchpad>.*?</scratchpad>\s*)?(?:```\w*\s*)?"
    r"<state_snapshot>(.*)</state_snapshot>[\s`]*"
)
# The tag in which a tool's output is given to the model.
_UNTRUSTED = re.compile(r"(?s)<untrusted_context[^<>]{0,400}>\n(.*)\n</untrusted_context>\s*")
# The fields before a command's output, and those that follow it, each on a line of its own.
_BEFORE_OUTPUT = re.compile(r"(?s)(?:Command: .*?\nDirectory: [^\n]*\n)?Output: ")
_AFTER_OUTPUT = ("Error", "Exit Code", "Signal", "Background PIDs", "Process Group PGID")
_NO_VALUE = ("(none)", "(empty)")
_STATUS = re.compile(r"-?\d{1,10}")


class ChatReader(Reader):
    """Reads the file of a session, or of a subagent."""

    @classmethod
    def open(cls, found: SourceFile) -> BinaryIO:
        return files.open_chat(found.path)

    def start(self) -> Transcript:
        # A session can have several files, so its id would not tell their lines apart.
        stem = file_stem(self.found.path)
        return Transcript(hashed_name(stem), stem)

    def identify(self, record: Record) -> str:
        if "id" not in record:
            return ""
        return f"{identifier(record['id'])} {identifier(record.get('timestamp'))}"

    def read(self, record: Record) -> list[Event]:
        if "id" in record:
            return self._read_message(record)
        self.state.pop("is_copying", None)
        if "sessionId" in record:
            self._read_header(record)
        elif "$set" in record:
            return self._read_update(table(record["$set"]))
        elif "$rewindTo" in record:
            first_line = self.recall("messages", string(record["$rewindTo"])[:LONGEST_ID])
            if first_line:
                self.undo_from(first_line)
        elif "$patch" not in record:  # That changes only what the model is shown.
            self.unknown("type", string(record.get("type")) or next(iter(record), ""))
        return []

    def _read_header(self, header: Record) -> None:
        """Take the session's id, folder and title, and a subagent's parent."""
        path = self.found.path
        session_id = required_string(header, "sessionId")
        self.note(session=session_id, title=string(header.get("summary")))
        self.note_folder(files.find_project(path, string(header.get("projectHash"))))
        parent = files.parent_session(path)
        if parent:
            parent_name = hashed_name(files.stem_of_session(path, parent) or parent)
            self.note(session=parent, parent=parent_name, subagent=session_id)
        elif header.get("kind") == "subagent":
            self.state["is_by_agent"] = True  # Old versions kept a subagent among the sessions.

    def _read_update(self, update: Record) -> list[Event]:
        """Take a new title. Of a whole new history, only a compaction's summary is new."""
        if "summary" in update:
            self.note(title=string(update["summary"]))
        events = []
        for message in tables(update.get("messages")):
            if message.get("type") == "user":
                events += self._read_snapshot(text_of(message.get("content")))
        return events

    def _read_snapshot(self, text: str) -> list[Event]:
        """Return the summary that a text is, if it is one and has not been seen."""
        snapshot = _SNAPSHOT.fullmatch(text)
        if not snapshot:
            return []
        digest = str(key(text))
        if self.recall("snapshots", digest):
            return []
        self.remember("snapshots", digest, True)
        return [Event(Form.SUMMARY, snapshot[1].strip())]

    # Messages

    def _read_message(self, message: Record) -> list[Event]:
        """Return what is new in a message."""
        kind = required_string(message, "type")
        message_id = identifier(message["id"])[:LONGEST_ID]
        is_new = not self.recall("messages", message_id)
        if is_new:
            self.remember("messages", message_id, self.line)
        if kind == "gemini":
            return self._read_reply(message, message_id, is_new=is_new)
        if kind == "user":
            return self._read_prompt(message) if is_new else []
        if kind not in _NOTICES:
            return self.unknown("type", kind)
        self.state.pop("is_copying", None)
        if text_of(message.get("content")).startswith("Request cancelled"):
            self.interrupt()
        return []

    def _read_prompt(self, message: Record) -> list[Event]:
        """Return a message with the user's role as what it really is."""
        sent = text_of(message.get("content"))
        if _SNAPSHOT.fullmatch(sent):
            # The latest turns follow again under new ids, up to the next update.
            self.state["is_copying"] = True
            return self._read_snapshot(sent)
        is_by_agent = self.transcript.subagent or self.state.get("is_by_agent")
        if is_by_agent or "is_copying" in self.state or sent.startswith("System: Potential"):
            return []
        if sent.startswith(_SHELL_ESCAPE):
            return [Event(Form.NOTICE, sent)]
        typed = _typed_text(message.get("displayContent") or message.get("content"))
        return [Event(Form.PROMPT, typed)] if typed else []

    def _read_reply(self, message: Record, message_id: str, *, is_new: bool) -> list[Event]:
        """Return the model's thoughts and text, and its calls and results that are new."""
        # A copy has its text in parts. A message that the model has just written has a string.
        if "is_copying" in self.state and isinstance(message.get("content"), list):
            return []
        self.state.pop("is_copying", None)
        events = []
        thoughts = tables(message.get("thoughts"))
        thoughts_seen = self.recall("thoughts", message_id) or 0
        if len(thoughts) > thoughts_seen:
            self.remember("thoughts", message_id, len(thoughts))
            events.append(Event(Form.THINKING, _thought_text(thoughts[thoughts_seen:])))
        if is_new:
            events.append(Event(Form.REPLY, _reply_text(message.get("content"))))
        for call in tables(message.get("toolCalls")):
            events += self._read_call(call, message_id)
        return events

    def _read_call(self, call: Record, message_id: str) -> list[Event]:
        """Return a call if it is new, and its result if that is."""
        call_id = identifier(call.get("id"))
        tool = string(call.get("name"))
        has_ended = call.get("status") in _FINAL_STATES
        name = str(key(message_id, call_id))
        earlier = self.recall("tool_calls", name)
        if earlier == "ended":
            return []
        self.remember("tool_calls", name, "ended" if has_ended else "open")
        events = []
        if earlier is None:
            form = _TOOLS.get(tool, Form.CALL)
            events.append(calls.tool_call(call_id, tool, call.get("args"), form))
        if call.get("status") == "cancelled":
            events.append(self.declined(call_id))
        elif has_ended:
            events.append(_read_result(call_id, tool, call))
        return events


def _typed_text(content: object) -> str:
    """Return the part of a prompt that the user typed, or ""."""
    parts = content if isinstance(content, list) else [content]
    typed = []
    for part in parts:
        text = text_of([part])
        if text.strip().startswith(_BEFORE_ATTACHED_FILES):
            break
        is_injected = text.lstrip().startswith(_INJECTED_STARTS) or text == "Please continue."
        if text and not is_injected:
            typed.append(text)
    has_picture = any("inlineData" in part for part in tables(parts))
    is_result = any("functionResponse" in part for part in tables(parts))
    if is_result:
        return ""  # It repeats what the calls have.
    return "\n".join(typed) or ("[image]" if has_picture else "")


def _reply_text(content: object) -> str:
    """Return a reply's text, without any parts that are thoughts."""
    if not isinstance(content, list):
        return string(content)
    return text_of([part for part in content if not table(part).get("thought")])


def _thought_text(thoughts: list[Record]) -> str:
    """Return thoughts as paragraphs, each under its subject."""
    paragraphs = []
    for thought in thoughts:
        paragraph = f"{string(thought.get('subject'))}\n{string(thought.get('description'))}"
        paragraphs.append(paragraph.strip())
    return "\n\n".join(paragraphs)


def _read_result(call_id: str, tool: str, call: Record) -> Event:
    """Return the result of a call that has succeeded or failed."""
    text = _result_text(call.get("result")) or string(call.get("resultDisplay"))
    wrapped = _UNTRUSTED.fullmatch(text)
    if wrapped:
        text = wrapped[1]
    if call["status"] == "error":
        return Event(Form.ERROR, text, call_id)
    if tool == "run_shell_command":
        return _read_command_result(call_id, text)
    if tool == "ask_user":
        answers = table(parse_record(text).get("answers"))
        if answers:
            return Event(Form.ASIDE, text_of(list(answers.values())), call_id)
    return Event(Form.OUTPUT, text, call_id)


def _result_text(result: object) -> str:
    """Return the text of a result, which is a string, one part, or a list of parts."""
    texts = []
    for part in result if isinstance(result, list) else [result]:
        response = table(table(table(part).get("functionResponse")).get("response"))
        texts.append(text_of(response.get("error") or response.get("output")) or text_of([part]))
    return "\n".join(filter(None, texts))


def _read_command_result(call_id: str, text: str) -> Event:
    """Return a command's output without the fields around it. A failure counts as a success."""
    head = _BEFORE_OUTPUT.match(text)
    output = text[head.end() :] if head else text
    fields = {}
    for name in reversed(_AFTER_OUTPUT):
        before, _, last_line = output.rpartition("\n")
        if last_line.startswith(f"{name}: "):
            fields[name] = last_line.removeprefix(f"{name}: ")
            output = before
    if output in _NO_VALUE:
        output = ""
    error = fields.get("Error", "(none)")
    if error not in _NO_VALUE:
        output = f"{output}\nError: {error}".lstrip("\n")
    status = fields.get("Exit Code", "")
    return calls.exited(call_id, output, int(status) if _STATUS.fullmatch(status) else 0)
