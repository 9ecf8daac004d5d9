"""GitHub Copilot CLI. A session is a folder with a log of events, which its subagents share."""

import os
import re
from typing import Any

from klodmem._agents import calls
from klodmem._agents.base import TYPED_COMMAND, Agent, Event, Reader, Record, text_of
from klodmem._config import Places
from klodmem._disk.files import printable, read_text
from klodmem._disk.listing import Listing
from klodmem._model import Form, Found, Source, Transcript

_TOOLS = {
    **dict.fromkeys(("bash", "powershell"), Form.RUN),
    **dict.fromkeys(("edit", "create", "str_replace_editor"), Form.EDIT),
    **dict.fromkeys(("update_todo", "report_intent"), Form.TO_DO),
    "view": Form.READ,
    "task": Form.DELEGATE,
}
_FAMILIES = ("session", "system", "assistant", "subagent", "tool", "hook", "skill", "permission")
_EXIT = re.compile(r"\n?<[^<>\n]*exit code (-?\d+)>\s*\Z")
_TITLE = re.compile(r"(?m)^(?:name|summary): +(?:[|>][-+]?\n +)?['\"]?(.+?)['\"]?$")


class Copilot(Agent):
    name = "copilot"
    title = "Copilot CLI"
    variable = "COPILOT_HOME"
    default_folder = ".copilot"
    history_pattern = "session-state/*/events.jsonl"
    instruction_files = ("AGENTS.md", ".github/copilot-instructions.md", ".github/instructions")
    registration = (
        'add to mcp-config.json in its folder: {"mcpServers": {"klodmem": '
        '{"type": "local", "command": "klodmem", "args": [], "tools": ["*"]}}}'
    )

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        sessions = os.path.join(root, "session-state")
        for session in listing.entries(sessions) if listing.enter_optional_root(sessions) else ():
            title = _TITLE.search(read_text(os.path.join(session.path, "workspace.yaml"), 8192))
            like = Found(session.path, Source.TRANSCRIPT, self.name, origin, title=title[1] if title else "")
            listing.add(os.path.join(session.path, "events.jsonl"), like)
        notes = Found(root, Source.INSTRUCTIONS, self.name, origin)
        listing.add_optional(notes._replace(path=os.path.join(root, "copilot-instructions.md")))
        listing.add_optional_tree(notes._replace(path=os.path.join(root, "instructions")))

    def reader(self, found: Found, transcript: Transcript | None, state: dict[str, Any]) -> Reader:
        return _Events(found, transcript, state)

    def resume(self, transcript: Transcript) -> list[str]:
        return ["copilot", "--resume", transcript.session]


class _Events(Reader):
    def start(self) -> Transcript:
        session = printable(os.path.basename(os.path.dirname(self.found.path)))
        return Transcript(session, session)

    def identify(self, record: Record) -> str:
        return f"{record.get('id')} {record.get('timestamp')}"

    def read(self, record: Record) -> list[Event]:
        kind, data = record["type"], record.get("data") or {}
        is_subagent = bool(record.get("agentId") or data.get("agentId"))
        if kind == "user.message":
            return [] if is_subagent or data.get("isAutopilotContinuation") else [_prompt(data)]
        if kind == "assistant.message":
            reply = Event(Form.REPORT if is_subagent else Form.REPLY, text_of(data.get("content")))
            return [Event(Form.THINKING, text_of(data.get("reasoningText"))), reply]
        if kind == "session.compaction_complete":
            return [Event(Form.SUMMARY, text_of(data.get("summaryContent")))]
        if kind.startswith("tool."):
            return _tool(kind, data)
        self._take_facts(kind, data)
        return []

    def _take_facts(self, kind: str, data: Record) -> None:
        if kind == "session.start":
            context = data.get("context") or {}
            self.began_in(context.get("cwd"), context.get("branch"))
        elif kind == "session.context_changed":
            self.note(branch=text_of(data.get("branch")))
        elif kind == "session.title_changed":
            self.note(title=text_of(data.get("title")))
        elif kind == "abort":
            self.interrupt()
        elif kind.partition(".")[0] not in _FAMILIES:
            self.unknown("type", kind)


def _prompt(data: Record) -> Event:
    form = Form.ASIDE if data.get("delivery") == "steering" else Form.PROMPT
    return Event(form, text_of(data.get("content")) or ("[image]" if data.get("attachments") else ""))


def _tool(kind: str, data: Record) -> list[Event]:
    call, tool, arguments = str(data.get("toolCallId")), text_of(data.get("toolName")), data.get("arguments")
    if kind == "tool.user_requested":
        return [calls.typed_run(text_of(data["arguments"]["command"]))]
    if kind == "tool.execution_complete":
        return [_result(TYPED_COMMAND if data.get("isUserRequested") else call, data)]
    if kind != "tool.execution_start":
        return []
    if tool == "apply_patch":
        return calls.patch(call, tool, text_of(arguments) or text_of([*data["arguments"].values()]))
    return [calls.tool_call(call, tool, arguments, _TOOLS.get(tool, Form.CALL))]


def _result(call: str, data: Record) -> Event:
    """A command that failed still has `success`. Its last line tells."""
    text = text_of((data.get("result") or {}).get("content"))
    if data.get("success") is False:
        error = data.get("error")
        return Event(Form.ERROR, text or text_of(error.get("message") if isinstance(error, dict) else error), call)
    if status := _EXIT.search(text, max(len(text) - 200, 0)):
        return calls.exited(call, text[: status.start()], int(status[1]))
    return Event(Form.OUTPUT, text, call)
