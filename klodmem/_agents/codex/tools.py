"""Codex's calls, outputs and completed actions as events."""

import re
import shlex
from collections.abc import Callable

from klodmem._agents import calls, scripts
from klodmem._agents.fields import (
    Record,
    identifier,
    integer,
    parse_record,
    string,
    table,
    tables,
    text_of,
)
from klodmem._agents.reader import DECLINED, Event
from klodmem._model import Form

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec")
_DELEGATING = ("spawn_agent", "wait_agent", "send_input", "send_message", "followup_task")
_FORMS = {
    **dict.fromkeys(_DELEGATING, Form.DELEGATE),
    "update_plan": Form.TO_DO,
    "view_image": Form.READ,
}

# The lines that Codex puts before an output. The command in them may have several lines itself.
_HEAD = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID|Wall time))?"
    r"((?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Total output|Script).*\n)+)"
    r"Output:\n?"
)
# What that head may say: the exit status, or the id of a command or script that is still running.
_STATUS = re.compile(r"(?:exited with code|Exit code:) (-?\d{1,10})")
_RUNNING_COMMAND = re.compile(r"running with session ID (\d+)")
_RUNNING_SCRIPT = re.compile(r"Script running with cell ID (\w+)")
# The exit status in an output that has no head.
_STATUS_LINE = re.compile(r"(?m)^Process exited with code (-?\d{1,10})$")
# How Codex starts to say that it could not make a call, such as "apply_patch verification failed".
_NOT_RUN = re.compile(r"(?i)(?:\w+ ){0,3}(?:failed|rejected|error:|denied|timed out|unsupported)")
_REJECTION_REACH = 200

# In a script: the call of a tool, the command of such a call, and the process that it polls.
_SCRIPTED_CALL = re.compile(r"\btools\.(\w+)\(")
_SCRIPTED_COMMAND = re.compile(
    r"""(?s)[{,]\s*["']?cmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*+)\1\s*[,}]"""
)
_SCRIPTED_POLL = re.compile(r"""\bsession_id["']?\s*:\s*(\d{1,20})""")
_ESCAPE = re.compile(r"(?s)\\(.)")
# Lines on which a script prints those facts by itself, as "TESTS exit=1" or "SESSION_ID=7".
_PRINTED_STATUS = re.compile(r"(?im)^[^\n]{0,30}?\bexit(?:[_ ]?code)?[=: ]+(-?[1-9]\d{0,9})$")
_PRINTED_PROCESS = re.compile(r"(?im)^session(?:[_ ]?id)?[=: ]+(\d{1,20})$")


# Calls that the model makes itself


def read_call(call_id: str, item: Record) -> list[Event]:
    """Return a call, or for a patch one edit for each file."""
    tool = string(item.get("name")) or string(item.get("type")).removesuffix("_call")
    arguments = _as_table(item.get("arguments") or item.get("action") or item.get("input"))
    if tool == "apply_patch":
        return calls.patch(
            call_id, tool, text_of(arguments.get("input") or arguments.get("content"))
        )
    if tool in _SHELLS:
        command = arguments.get("cmd") or arguments.get("command")
        line = _command_line(command)
        if line.startswith("apply_patch"):
            return calls.patch(call_id, "apply_patch", text_of(command))
        return [calls.run(call_id, tool, line)]

    server = string(item.get("namespace")).removesuffix("__")
    name = f"{server}__{tool}" if server.startswith("mcp") else tool
    event = calls.tool_call(call_id, name, arguments, _FORMS.get(tool, Form.CALL))
    if tool == "write_stdin":
        # Most often it writes nothing, and only waits for more output.
        text = event.text if arguments.get("chars") else ""
        return [event._replace(text=text, process=identifier(arguments.get("session_id")))]
    if tool == "wait" and "cell_id" in arguments:
        return [event._replace(process=_script_process(identifier(arguments["cell_id"])))]
    return [event]


def _as_table(arguments: object) -> Record:
    """Return a call's arguments as an object. They may be JSON text, or just one value."""
    if isinstance(arguments, dict):
        return arguments
    if isinstance(arguments, str) and arguments.strip() == "{}":
        return {}
    return parse_record(string(arguments)) or {"content": arguments}


def _command_line(command: object) -> str:
    """Return a command as one would type it. Codex may give it as a list of words."""
    if not isinstance(command, list):
        return string(command)
    words = [string(word) for word in command]
    is_in_shell = len(words) > 2 and words[-2] in ("-lc", "-c", "-Command")
    return words[-1] if is_in_shell else shlex.join(words)


def read_output(call_id: str, output: object, tool: str) -> Event:
    """Return the result of a call or a script, without the head that Codex puts before it."""
    text = text_of(output)
    if text.startswith(('{"output":', '{"answers":')):
        event = _read_json_output(call_id, parse_record(text), tool)
        if event:
            return event
    head = _HEAD.match(text)
    if head:
        body = text[head.end() :]
        if isinstance(output, list):
            body = body.removeprefix("\n")  # This joined the head to the next part.
        return _read_headed_output(call_id, head[1], body)
    status = _STATUS_LINE.search(text) if tool in _SHELLS else None
    if status:
        return calls.result(call_id, text, is_error=int(status[1]) != 0)
    if "rejected by user" in text[:_REJECTION_REACH]:
        return Event(Form.NOTICE, DECLINED, call_id)
    # An MCP server may well use such words for something that is no failure of the call.
    was_not_run = bool(_NOT_RUN.match(text)) and not tool.startswith("mcp")
    return calls.result(call_id, text, is_error=was_not_run)


def _read_json_output(call_id: str, output: Record, tool: str) -> Event | None:
    """Return the user's answers, or a command's result in the oldest format, or else None."""
    if tool == "request_user_input" and "answers" in output:
        questions = tables(list(table(output["answers"]).values()))
        answers = [text_of(question.get("answers")) for question in questions]
        return Event(Form.ASIDE, "\n".join(answers), call_id)
    metadata = table(output.get("metadata"))
    if "exit_code" in metadata:
        return calls.exited(call_id, text_of(output.get("output")), integer(metadata["exit_code"]))
    return None


def _read_headed_output(call_id: str, head: str, body: str) -> Event:
    """Return an output with the outcome that its head states."""
    status = _STATUS.search(head)
    if status:
        return calls.exited(call_id, body, int(status[1]))
    command = _RUNNING_COMMAND.search(head)
    if command:
        return Event(Form.OUTPUT, body, call_id, process=command[1])
    script = _RUNNING_SCRIPT.match(head)
    if script:
        return Event(Form.OUTPUT, body, call_id, process=_script_process(script[1]))
    return calls.result(call_id, body, is_error=head.startswith("Script failed"))


# Scripts


def _script_process(cell: str) -> str:
    """Return the process id of a script that is still running. Codex counts them as cells."""
    return f"cell {cell}"


def is_running_script(process: str) -> bool:
    """Return whether a process id is a script's, rather than a command's."""
    return process.startswith("cell ")


def count_calls(source: str) -> int:
    """Return how many calls of tools a script's text has."""
    return len(_SCRIPTED_CALL.findall(source))


def read_script(call_id: str, source: str) -> Event:
    """Return a script as a call. One that only runs commands is shown as those commands."""
    tools_called = _SCRIPTED_CALL.findall(source)
    commands = []
    if "exec_command" in tools_called:
        commands = [_string_value(text) for _, text in _SCRIPTED_COMMAND.findall(source)]
    if commands and tools_called == ["exec_command"] * len(commands):
        return calls.run(call_id, "exec_command", "\n".join(commands))
    event = Event(Form.CALL, f"exec {source}", call_id, "exec", command="\n".join(commands))
    polled = _SCRIPTED_POLL.search(source)
    if tools_called == ["write_stdin"] and polled:
        return event._replace(process=polled[1])
    return event


def _string_value(literal: str) -> str:
    """Return the value of a JavaScript string, given without its quotes."""
    as_json = string(parse_record(f'{{"value": "{literal}"}}').get("value"))
    return as_json or _ESCAPE.sub(_unescape, literal)


def _unescape(escape: re.Match[str]) -> str:
    """Return the character that a backslash and the one after it stand for."""
    return {"n": "\n", "t": "\t"}.get(escape[1], escape[1])


def with_printed_results(output: Event, source: str) -> Event:
    """Return a script's output with the outcome of its commands, as far as it printed that."""
    printed = scripts.join_printed(scripts.split_printed(output.text))
    status = printed.status
    if not status and ".exit_code" in source:
        status_line = _PRINTED_STATUS.search(printed.output)
        status = int(status_line[1]) if status_line else 0
    if status:
        return calls.exited(output.call_id, printed.output, status)._replace(process=output.process)
    process = output.process or printed.process
    if not process and ".session_id" in source:
        process_line = _PRINTED_PROCESS.search(printed.output)
        process = process_line[1] if process_line else ""
    return output._replace(text=printed.output, process=process)


def as_mere_output(output: Event) -> Event:
    """Return the output of a script whose commands are reported by items, as plain text."""
    printed = scripts.join_printed(scripts.split_printed(output.text))
    return output._replace(text=printed.output, process="")


# Completed actions. Each gives a call, and then its result.


def _read_command_execution(call_id: str, item: Record) -> list[Event]:
    """Return a command that has ended."""
    command = _command_line(item.get("command"))
    if item.get("source") == "user_shell":
        run = calls.typed_run(command)
    else:
        run = calls.run(call_id, "exec_command", command)
    if item.get("status") == "declined":
        return [run, Event(Form.NOTICE, DECLINED, run.call_id)]
    status = integer(item.get("exit_code"))
    if not status and item.get("status") == "failed":
        status = 1
    return [run, calls.exited(run.call_id, text_of(item.get("aggregated_output")), status)]


def _read_file_change(call_id: str, item: Record) -> list[Event]:
    """Return an edit for each file of a patch that was applied, or that failed."""
    events = []
    for path, change in table(item.get("changes")).items():
        diff = text_of(table(change).get("unified_diff") or table(change).get("content"))
        events.append(calls.edit(call_id, "apply_patch", path, diff))
    receipt = text_of(item.get("stdout")) + text_of(item.get("stderr"))
    has_failed = item.get("status") in ("failed", "declined") or item.get("success") is False
    if has_failed and not receipt:
        receipt = "The patch was not applied."
    events.append(calls.result(call_id, receipt, is_error=has_failed))
    return events


def _read_server_call(call_id: str, item: Record) -> list[Event]:
    """Return the call of an MCP server's tool."""
    request = table(item.get("invocation")) or item
    tool = f"mcp__{string(request.get('server'))}__{string(request.get('tool'))}"
    event = calls.tool_call(call_id, tool, request.get("arguments"), Form.CALL)
    outcome = table(item.get("result"))
    error = text_of(outcome.get("Err") or table(item.get("error")).get("message"))
    if error:
        return [event, Event(Form.ERROR, error, call_id)]
    answer = table(outcome.get("Ok")) or outcome
    text = text_of(answer.get("content"))
    # A connector only says "Action completed.", and gives the address of what it made apart.
    url = string(table(answer.get("structuredContent")).get("url"))
    if url not in text:
        text = f"{text}\n{url}"
    return [event, calls.result(call_id, text, is_error=bool(answer.get("isError")))]


# Each action has one name as an item in the paginated dialect, and another in the legacy one.
ACTIONS: dict[str, Callable[[str, Record], list[Event]]] = {
    **dict.fromkeys(("CommandExecution", "exec_command_end"), _read_command_execution),
    **dict.fromkeys(("FileChange", "patch_apply_end"), _read_file_change),
    **dict.fromkeys(("McpToolCall", "mcp_tool_call_end"), _read_server_call),
}
