"""The events of a Copilot CLI session."""

import os
import re

from klodmem._agents import calls
from klodmem._agents.agent import file_stem, hashed_name
from klodmem._agents.fields import (
    Record,
    identifier,
    integer,
    required_string,
    required_table,
    string,
    table,
    text_of,
)
from klodmem._agents.reader import TYPED_COMMAND, Event, Reader
from klodmem._model import Form, Transcript

_TOOLS = {
    **dict.fromkeys(("bash", "powershell"), Form.RUN),
    **dict.fromkeys(("edit", "create", "str_replace_editor"), Form.EDIT),
    **dict.fromkeys(("update_todo", "report_intent", "task_complete"), Form.TO_DO),
    **dict.fromkeys(("view", "skill"), Form.READ),
    **dict.fromkeys(("task", "read_agent"), Form.DELEGATE),
}
# An event whose type starts with one of these holds no conversation.
_BOOKKEEPING = tuple(
    """assistant.fusion assistant.intent assistant.turn assistant.usage command. elicitation.
    exit_plan_mode. external_tool. hook. human_response. instruction. mcp. model. permission.
    session.auto session.background session.binary session.canvas session.compaction
    session.completion session.context session.error session.fusion session.handoff session.idle
    session.import session.info session.mode session.permission session.plan session.remote
    session.request session.resume session.schedule session.session session.shutdown
    session.snapshot session.tools session.truncation session.usage session.warning
    session.workspace skill. subagent. system. tool.execution_p tool_search. user_input.
    workflow.""".split()
)
# For each type of event that is only prose: its form, and the field that has the text.
_PROSE = {
    "assistant.reasoning": (Form.THINKING, "content"),
    "session.compaction_complete": (Form.SUMMARY, "summaryContent"),
    "session.task_complete": (Form.REPLY, "summary"),
}
# The last line of a command that is still running, with the id of its shell.
_STILL_RUNNING = re.compile(r"<command (?:with|started in [\w ]{1,30} with) \w+: ([\w-]+)")
# The last line of one that has ended, such as "<shellId: 0 completed with exit code 1>".
_EXIT_STATUS = re.compile(r"(?:\n?<[^<>\n]{0,200})?exit code (-?\d{1,10})>?\s*\Z")
_ANSWER_STARTS = ("User responded: ", "User selected: ")
_AUTOPILOT_ANSWER = "The user is not available to respond"


class EventLogReader(Reader):
    """Reads a session's `events.jsonl`, or an earlier part of it, `events.N.jsonl`."""

    def start(self) -> Transcript:
        path = self.found.path
        if file_stem(path) == "events":
            path = os.path.dirname(path)
        session = file_stem(path)
        return Transcript(session, session)

    def identify(self, record: Record) -> str:
        if "id" not in record:
            return ""
        return f"{identifier(record['id'])} {identifier(record.get('timestamp'))}"

    def read(self, record: Record) -> list[Event]:
        kind = required_string(record, "type")
        # Some fields, such as `agentId`, stand beside `data` in one version and in it in another.
        data = record | table(record.get("data"))
        if self._note_facts(kind, data):
            return []
        if record.get("checkpoint"):
            return []  # A new part of the log starts with copies from the part before.
        if kind == "user.message":
            return _read_prompt(data)
        if kind == "assistant.message":
            return _read_reply(data)
        if kind in _PROSE:
            form, field = _PROSE[kind]
            return [Event(form, text_of(data.get(field)))]
        if kind.startswith(_BOOKKEEPING):
            return []
        return self._read_tool_event(kind, data)

    def _note_facts(self, kind: str, data: Record) -> bool:
        """Take what an event says of the session as a whole. Return whether it is such an event."""
        if kind == "session.start":
            context = table(data.get("context"))
            self.note_folder(context.get("cwd"))
            self.note(branch=string(context.get("branch")), remote=_remote(context))
        elif kind == "session.context_changed":
            self.note(branch=string(data.get("branch")))
        elif kind == "session.title_changed":
            self.note(title=string(data.get("title")))
        elif kind == "session.journal_link":
            # Each part has lines of its own, and keeps this name when its file is renamed.
            previous = string(data.get("previousFile"))
            self.note(name=hashed_name(f"{self.transcript.session} after {previous}"))
        elif kind == "abort":
            self.interrupt()
        else:
            return False
        return True

    def _read_tool_event(self, kind: str, data: Record) -> list[Event]:
        """Return a call or a result."""
        if kind == "tool.user_requested":
            arguments = required_table(data, "arguments")
            return [calls.typed_run(required_string(arguments, "command"))]
        if kind == "tool.execution_start":
            return _read_call(data)
        if kind == "tool.execution_complete":
            return [self._read_result(data)]
        return self.unknown("type", kind)

    def _read_result(self, data: Record) -> Event:
        """Return the result of a call, or of a command that the user typed."""
        call_id = identifier(data.get("toolCallId"))
        if data.get("isUserRequested"):
            call_id = TYPED_COMMAND
        text = text_of(table(data.get("result")).get("content"))
        if data.get("success") is False:
            error = table(data.get("error"))
            if error.get("code") == "rejected":
                return self.declined(call_id)
            return Event(Form.ERROR, text or text_of(error.get("message")), call_id)

        tool = self.tool_of(call_id)
        if tool == "ask_user" and text.startswith(_ANSWER_STARTS):
            answer = text.partition(": ")[2]
            is_typed = not answer.startswith(_AUTOPILOT_ANSWER)
            return Event(Form.ASIDE if is_typed else Form.NOTICE, answer, call_id)
        return _read_output(call_id, tool, text, data)


def _remote(context: Record) -> str:
    """Return the address of a session's repository, or ""."""
    repository = string(context.get("repository"))
    host = string(context.get("repositoryHost")) or "github.com"
    return f"https://{host}/{repository}" if repository else ""


def _is_from_subagent(data: Record) -> bool:
    """Return whether an event belongs to a subagent, which writes to its session's log."""
    return bool(data.get("agentId") or data.get("parentToolCallId"))


def _read_prompt(data: Record) -> list[Event]:
    """Return a message with the user's role, unless it is injected."""
    source = string(data.get("source")) or "user"
    if _is_from_subagent(data) or data.get("isAutopilotContinuation") or source.startswith("skill"):
        return []
    text = text_of(data.get("content"))
    if not text and data.get("attachments"):
        text = "[image]"
    if source != "user":
        return [Event(Form.NOTICE, text)]
    if data.get("delivery") == "steering":
        return [Event(Form.ASIDE, text)]
    return [Event(Form.PROMPT, text)]


def _read_reply(data: Record) -> list[Event]:
    """Return the model's reasoning and its text. Its calls have events of their own."""
    thinking = Event(Form.THINKING, text_of(data.get("reasoningText")))
    form = Form.REPORT if _is_from_subagent(data) else Form.REPLY
    reply = Event(form, text_of(data.get("content")), is_interim=bool(data.get("toolRequests")))
    return [thinking, reply]


def _read_call(data: Record) -> list[Event]:
    """Return a call, or for a patch one edit for each file."""
    call_id = identifier(data.get("toolCallId"))
    tool = string(data.get("toolName"))
    arguments = data.get("arguments") or {}
    named = table(arguments)
    if tool == "apply_patch":
        return calls.patch(call_id, tool, text_of(arguments) or text_of(list(named.values())))
    form = _TOOLS.get(tool, Form.CALL)
    if tool == "str_replace_editor" and named.get("command") == "view":
        form = Form.READ
    event = calls.tool_call(call_id, tool, arguments, form)
    if tool in ("read_bash", "read_powershell"):
        shell = identifier(named.get("shellId") or named.get("sessionId"))
        event = event._replace(process=shell)
    return [event]


def _read_output(call_id: str, tool: str, text: str, data: Record) -> Event:
    """Return a result that Copilot calls a success. A failed command counts as one too."""
    last_line = max(text.rstrip().rfind("\n"), 0)
    may_be_shell = not tool or tool.endswith(("bash", "shell"))
    ended = _EXIT_STATUS.search(text, last_line)
    if ended and may_be_shell:
        return calls.exited(call_id, text[: ended.start()], int(ended[1]))
    status = integer(table(data.get("shellExecution")).get("exitCode"))
    if status:
        return calls.exited(call_id, text, status)
    running = _STILL_RUNNING.search(text, last_line)
    return Event(Form.OUTPUT, text, call_id, process=running[1] if running else "")
