"""GitHub Copilot CLI. A session is a folder with a log of events, which its subagents share."""

import os
import re

from klodmem._agents import calls
from klodmem._agents.base import (
    DECLINED,
    TYPED_COMMAND,
    Event,
    Reader,
    Record,
    file_stem,
    text_of,
)
from klodmem._model import Form, Transcript

_TOOLS = {
    **dict.fromkeys(("bash", "powershell"), Form.RUN),
    **dict.fromkeys(("edit", "create", "str_replace_editor"), Form.EDIT),
    **dict.fromkeys(("update_todo", "report_intent", "task_complete"), Form.TO_DO),
    **dict.fromkeys(("view", "skill"), Form.READ),
    **dict.fromkeys(("task", "read_agent"), Form.DELEGATE),
}
# The types of the events that are bookkeeping start so.
_PASSED_OVER = tuple(
    """assistant.fusion assistant.intent assistant.turn assistant.usage command. elicitation. exit_plan_mode.
    external_tool. hook. human_response. mcp. model. permission. session.auto session.background session.binary
    session.canvas session.compaction session.completion session.context session.error session.fusion session.handoff
    session.idle session.import session.info session.mode session.permission session.plan session.remote
    session.request session.resume session.schedule session.session session.shutdown session.snapshot session.tools
    session.truncation session.usage session.warning session.workspace skill. subagent. system. tool.execution_p
    tool_search. user_input. workflow.""".split()
)
_SAID = {
    "assistant.reasoning": (Form.THINKING, "content"),
    "session.compaction_complete": (Form.SUMMARY, "summaryContent"),
    "session.task_complete": (Form.REPLY, "summary"),
}
_RUNNING = re.compile(r"<command (?:with|started in [\w ]{1,30} with) \w+: ([\w-]+)")
_ANSWER = re.compile(r"User (?:responded|selected): ")
_EXIT = re.compile(r"(?:\n?<[^<>\n]{0,200})?exit code (-?\d{1,10})>?\s*\Z")


class EventLogReader(Reader):
    def start(self) -> Transcript:
        session = file_stem(self.found.path.removesuffix(os.sep + "events.jsonl"))
        return Transcript(session, session)

    def identify(self, record: Record) -> str:
        return f"{record['id']} {record.get('timestamp')}" if "id" in record else ""

    def read(self, record: Record) -> list[Event]:
        kind, data = record["type"], record | (record.get("data") or {})
        is_subagent = bool(data.get("agentId") or data.get("parentToolCallId"))
        if kind == "user.message":
            is_injected = data.get("isAutopilotContinuation") or text_of(
                data.get("source")
            ).startswith("skill")
            return [] if is_subagent or is_injected else [_prompt(data)]
        if kind == "assistant.message":
            form = Form.REPORT if is_subagent else Form.REPLY
            reply = Event(
                form, text_of(data.get("content")), is_interim=bool(data.get("toolRequests"))
            )
            return [Event(Form.THINKING, text_of(data.get("reasoningText"))), reply]
        if kind in _SAID:
            form, field = _SAID[kind]
            return [Event(form, text_of(data.get(field)))]
        if kind == "tool.user_requested":
            return [calls.typed_run(text_of(data["arguments"]["command"]))]
        if kind == "tool.execution_start":
            return _call(data)
        if kind == "tool.execution_complete":
            return [self._result(data)]
        self._take_facts(kind, data)
        return []

    def _take_facts(self, kind: str, data: Record) -> None:
        if kind == "session.start":
            context = data.get("context") or {}
            self.began_in(context.get("cwd"), context.get("branch"))
            if context.get("repository") and context.get("repositoryHost"):
                self.note(remote=f"https://{context['repositoryHost']}/{context['repository']}")
        elif kind == "session.context_changed":
            self.note(branch=text_of(data.get("branch")))
        elif kind == "session.title_changed":
            self.note(title=text_of(data.get("title")))
        elif kind == "abort":
            self.interrupt()
        elif not kind.startswith(_PASSED_OVER):
            self.unknown("type", kind)

    def _result(self, data: Record) -> Event:
        call = TYPED_COMMAND if data.get("isUserRequested") else str(data.get("toolCallId"))
        text, tool = text_of((data.get("result") or {}).get("content")), self.tool_of(call)
        if data.get("success") is False:
            error = data.get("error") or {}
            if error.get("code") == "rejected":
                self.interrupt()
                return Event(Form.NOTICE, DECLINED, call)
            return Event(Form.ERROR, text or text_of(error.get("message")), call)
        if tool == "ask_user" and (answer := _ANSWER.match(text)):
            return Event(Form.ASIDE, text[answer.end() :], call)
        # A command that failed still has `success`. Its last line tells.
        last_line = max(text.rstrip().rfind("\n"), 0)
        if (not tool or tool.endswith(("bash", "shell"))) and (
            status := _EXIT.search(text, last_line)
        ):
            return calls.exited(call, text[: status.start()], int(status[1]))
        if status := (data.get("shellExecution") or {}).get("exitCode"):
            return calls.exited(call, text, status)
        running = _RUNNING.search(text, last_line)
        return Event(Form.OUTPUT, text, call, process=running[1] if running else "")


def _prompt(data: Record) -> Event:
    text = text_of(data.get("content")) or ("[image]" if data.get("attachments") else "")
    if (data.get("source") or "user") != "user":
        return Event(Form.NOTICE, text)
    return Event(Form.ASIDE if data.get("delivery") == "steering" else Form.PROMPT, text)


def _call(data: Record) -> list[Event]:
    call, tool, arguments = (
        str(data.get("toolCallId")),
        text_of(data.get("toolName")),
        data.get("arguments") or {},
    )
    if tool == "apply_patch":
        return calls.patch(call, tool, text_of(arguments) or text_of(list(arguments.values())))
    is_view = tool == "str_replace_editor" and arguments.get("command") == "view"
    event = calls.tool_call(
        call, tool, arguments, Form.READ if is_view else _TOOLS.get(tool, Form.CALL)
    )
    if tool in ("read_bash", "read_powershell"):
        return [event._replace(process=str(arguments.get("shellId") or arguments.get("sessionId")))]
    return [event]
