"""Codex's calls, outputs and completed actions as events."""

import json
import re
import shlex
from contextlib import suppress

from klodmem._agents import calls
from klodmem._agents.base import DECLINED, Event, Record, text_of
from klodmem._model import Form

SCRIPTED_CALL = re.compile(r"\btools\.\w+\(")

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec")
_FORMS = {
    **dict.fromkeys(
        ("spawn_agent", "wait_agent", "send_input", "send_message", "followup_task"), Form.DELEGATE
    ),
    "update_plan": Form.TO_DO,
    "view_image": Form.READ,
}
# The lines that Codex puts before an output. The command in them may itself have several lines.
_HEAD = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID|Wall time))?"
    r"((?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Total output|Script).*\n)+)Output:\n?"
)
_STATUS = re.compile(r"(?:exited with code|Exit code:) (-?\d{1,10})")
_STATUS_LINE = re.compile(r"(?m)^Process exited with code (-?\d{1,10})$")
_RUNNING = re.compile(r"running with session ID (\d+)")
_NOT_RUN = re.compile(r"(?i)(?:\w+ ){0,3}(?:failed|rejected|error:|denied|timed out|unsupported)")
_SCRIPTED_COMMAND = re.compile(r'tools\.exec_command\(\{\s*"?cmd"?:\s*("(?:[^"\\\n]|\\.)*")\s*[,}]')


def call(id: str, item: Record) -> list[Event]:
    tool = text_of(item.get("name")) or item["type"].removesuffix("_call")
    arguments = _table(item.get("arguments") or item.get("action") or item.get("input"))
    if tool == "apply_patch":
        return calls.patch(id, tool, text_of(arguments.get("input") or arguments.get("content")))
    if tool in _SHELLS:
        command = arguments.get("cmd") or arguments.get("command")
        line = _command_line(command)
        if line.startswith("apply_patch"):
            return calls.patch(id, "apply_patch", text_of(command))
        return [calls.run(id, tool, line)]
    server = text_of(item.get("namespace"))
    name = f"{server.removesuffix('__')}__{tool}" if server.startswith("mcp") else tool
    event = calls.tool_call(id, name, arguments, _FORMS.get(tool, Form.CALL))
    if tool == "write_stdin":  # most often with nothing to write, only to wait for more output
        text = event.text if arguments.get("chars") else ""
        return [event._replace(text=text, process=str(arguments.get("session_id")))]
    return [event]


def result(id: str, output: object, tool: str) -> Event:
    text = text_of(output)
    if text.startswith(('{"output":', '{"answers":')):
        table = _table(text)
        with suppress(KeyError, TypeError, AttributeError):
            if tool == "request_user_input":
                return Event(
                    Form.ASIDE,
                    text_of([text_of(one["answers"]) for one in table["answers"].values()]),
                    id,
                )
            return calls.exited(id, text_of(table["output"]), table["metadata"]["exit_code"])
    if head := _HEAD.match(text):
        body = (
            text[head.end() :].removeprefix("\n")
            if isinstance(output, list)
            else text[head.end() :]
        )
        if status := _STATUS.search(head[1]):
            return calls.exited(id, body, int(status[1]))
        running = _RUNNING.search(head[1])
        form = Form.ERROR if head[1].startswith("Script failed") else Form.OUTPUT
        return Event(form, body, id, process=running[1] if running else "")
    if tool in _SHELLS and (status := _STATUS_LINE.search(text)):
        return Event(Form.ERROR if int(status[1]) else Form.OUTPUT, text, id)
    if "rejected by user" in text[:200]:
        return Event(Form.NOTICE, DECLINED, id)
    has_failed = _NOT_RUN.match(text) and not tool.startswith(
        "mcp"
    )  # a server's words are not Codex's
    return Event(Form.ERROR if has_failed else Form.OUTPUT, text, id)


def script(id: str, source: str, output: Event) -> list[Event]:
    """One that no item tells of. If all it does is run one command, it is shown as that command."""
    named = _SCRIPTED_COMMAND.search(source)
    if not named or len(SCRIPTED_CALL.findall(source)) > 1:
        return [
            Event(Form.CALL, f"exec {source}", id, "exec", command=source if named else ""),
            output,
        ]
    command = text_of(_table(f'{{"cmd": {named[1]}}}').get("cmd")) or named[1]
    if "output" in (printed := _table(output.text)):
        output = calls.exited(id, text_of(printed["output"]), printed.get("exit_code"))
        output = output._replace(process=str(printed.get("session_id") or ""))
    return [calls.run(id, "exec_command", command), output]


def _table(given: object) -> Record:
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    return given if isinstance(given, dict) else {"content": given}


def _command_line(command: object) -> str:
    if not isinstance(command, list):
        return text_of(command)
    is_in_shell = len(command) > 2 and command[-2] in ("-lc", "-c", "-Command")
    return text_of(command[-1]) if is_in_shell else shlex.join(command)


def _command(id: str, item: Record) -> list[Event]:
    command, output = _command_line(item.get("command")), text_of(item.get("aggregated_output"))
    run = (
        calls.typed_run(command)
        if item.get("source") == "user_shell"
        else calls.run(id, "exec_command", command)
    )
    if item.get("status") == "declined":
        return [run, Event(Form.NOTICE, DECLINED, run.call)]
    return [
        run,
        calls.exited(
            run.call, output, item.get("exit_code") or int(item.get("status") == "failed")
        ),
    ]


def _file_change(id: str, item: Record) -> list[Event]:
    edits = [
        calls.edit(
            id, "apply_patch", path, text_of(change.get("unified_diff") or change.get("content"))
        )
        for path, change in (item.get("changes") or {}).items()
    ]
    has_failed = item.get("status") in ("failed", "declined") or item.get("success") is False
    receipt = text_of(item.get("stdout")) + text_of(item.get("stderr"))
    if has_failed:
        return [*edits, Event(Form.ERROR, receipt or "The patch was not applied.", id)]
    return [*edits, Event(Form.OUTPUT, receipt, id)]


def _server_call(id: str, item: Record) -> list[Event]:
    asked, outcome = item.get("invocation") or item, item.get("result") or {}
    event = calls.tool_call(
        id, f"mcp__{asked.get('server')}__{asked.get('tool')}", asked.get("arguments"), Form.CALL
    )
    if error := outcome.get("Err") or (item.get("error") or {}).get("message"):
        return [event, Event(Form.ERROR, text_of(error), id)]
    answer = outcome.get("Ok") or outcome
    return [
        event,
        Event(
            Form.ERROR if answer.get("isError") else Form.OUTPUT, text_of(answer.get("content")), id
        ),
    ]


# Each gives a call and then its result. The first name is that of a completed item, and the second of an old event.
ACTIONS = {
    **dict.fromkeys(("CommandExecution", "exec_command_end"), _command),
    **dict.fromkeys(("FileChange", "patch_apply_end"), _file_change),
    **dict.fromkeys(("McpToolCall", "mcp_tool_call_end"), _server_call),
}
