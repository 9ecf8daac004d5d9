"""Tool calls and their results as events, in the same shape for every agent."""

import re
from typing import Any

from klodmem._agents.fields import Record, string, text_of
from klodmem._agents.reader import TYPED_COMMAND, Event
from klodmem._model import DESCRIBED, Form

# klodmem's own tools. Each agent puts the server's name before them.
SEARCH_TOOLS = ("search_memory", "search_history")

# These arguments are shown first, in this order, and without their names. Any other keeps its
# name, since redaction may know a secret by that.
_PLAIN_ARGUMENTS = """file_path filePath notebook_path command pattern query url path description
    subject prompt plan question label content file_text new_source""".split()
_POSITIONS = {name: position for position, name in enumerate(_PLAIN_ARGUMENTS)}
_LAST_POSITION = len(_PLAIN_ARGUMENTS)
_NOISE_ARGUMENTS = frozenset({"replace_all", "replaceAll", "timeout", "activeForm", "output_mode"})
# For each name of an edit's new text, the name of its old text.
_REPLACEMENTS = {
    "new_string": "old_string",
    "new_str": "old_str",
    "newText": "oldText",
    "newString": "oldString",
}
# The line that starts each file's part of a patch.
_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)")
_LONGEST_PATH = 1000
# A line this short, such as a bracket, turns up anywhere in code.
_COMMON_LINE_LENGTH = 3


def run(call_id: str, tool: str, command: str, description: str = "") -> Event:
    """Return the call of a shell command."""
    text = f"{tool} {command}"
    if description:
        text += DESCRIBED + description
    return Event(Form.RUN, text, call_id, tool, command=command)


def typed_run(command: str) -> Event:
    """Return a shell command that the user typed. Its output answers the call `TYPED_COMMAND`."""
    return Event(Form.ASIDE, f"!{command}", TYPED_COMMAND, command=command)


def exited(call_id: str, output: str, status: int) -> Event:
    """Return the result of a command that has ended with an exit status."""
    if status:
        return Event(Form.ERROR, f"Exit code {status}\n{output}", call_id)
    return Event(Form.OUTPUT, output, call_id)


def result(call_id: str, text: str, *, is_error: bool) -> Event:
    """Return the result of any call."""
    return Event(Form.ERROR if is_error else Form.OUTPUT, text, call_id)


def edit(call_id: str, tool: str, file: str, diff: str) -> Event:
    """Return a call that changes one file."""
    return Event(Form.EDIT, f"{tool} {file}\n{diff}", call_id, tool, file[:_LONGEST_PATH])


def patch(call_id: str, tool: str, text: str) -> list[Event]:
    """Return one edit for each file of a patch in the format that starts `*** Begin Patch`."""
    body = text.partition("\n*** End Patch")[0]
    # After the text before the first file, each file's name is followed by its changes.
    pieces = _PATCHED_FILE.split(body)
    edits = []
    for at in range(1, len(pieces), 2):
        file = pieces[at].strip()
        diff = pieces[at + 1].removeprefix("\n")
        edits.append(edit(call_id, tool, file, diff))
    return edits or [Event(Form.CALL, f"{tool} {text}", call_id, tool)]


def tool_call(call_id: str, tool: str, arguments: object, form: Form) -> Event:
    """Return a call whose text is the tool's name and its arguments. An edit reads as a diff."""
    if not isinstance(arguments, dict):
        arguments = {"content": arguments}
    if form is Form.RUN:
        command = arguments.get("command")
        if isinstance(command, str):
            return run(call_id, tool, command, string(arguments.get("description")))
        form = Form.CALL
    if tool.endswith("create_pull_request"):
        form = Form.SHIP
    text = f"{tool} " + "\n".join(_argument_lines(arguments))
    return Event(form, text, call_id, tool, _file_argument(arguments, form))


def _file_argument(arguments: Record, form: Form) -> str:
    """Return the file that a call reads or changes, or ""."""
    path = arguments.get("file_path") or arguments.get("notebook_path")
    path = path or arguments.get("planFilePath")
    # In other calls, such as a search, these may name a folder.
    if not path and form in (Form.EDIT, Form.READ):
        path = arguments.get("path") or arguments.get("filePath")
    return string(path)[:_LONGEST_PATH]


def _argument_lines(arguments: Record) -> list[str]:
    """Return the values of a call's arguments, at any depth, the most telling first."""
    lines = []
    # This is a stack in place of recursion, since JSON can be nested without limit.
    pending = _in_display_order(arguments)[::-1]
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            lines.append(value if name in _POSITIONS else f'{name}: "{value}"')
        elif isinstance(value, dict):
            pending += reversed(_in_display_order(value))
        elif isinstance(value, list):
            pending += [(name, item) for item in reversed(value)]
        elif value is not None:
            lines.append(str(value) if name in _POSITIONS else f"{name}: {value}")
    return lines


def _in_display_order(arguments: Record) -> list[tuple[str, Any]]:
    """Return the arguments that are shown, with an old and a new text joined into one diff."""
    shown = {name: value for name, value in arguments.items() if name not in _NOISE_ARGUMENTS}
    for new_name, old_name in _REPLACEMENTS.items():
        if new_name in shown:
            old = text_of(shown.pop(old_name, ""))
            new = text_of(shown.pop(new_name))
            shown["content"] = "\n".join(_diff(_lines(old), _lines(new)))
    return sorted(shown.items(), key=_display_position)


def _display_position(argument: tuple[str, Any]) -> tuple[int, str]:
    """Sort the plain arguments in their own order, and the others after them by name."""
    name, _ = argument
    return _POSITIONS.get(name, _LAST_POSITION), name


def _lines(text: str) -> list[str]:
    """Split a text into lines. An empty text has none."""
    return text.removesuffix("\n").split("\n") if text else []


def _diff(old: list[str], new: list[str]) -> list[str]:
    """Return a true diff, though not always the shortest. Unlike difflib, it takes one pass."""
    last_position = {line: position for position, line in enumerate(new)}
    diff = []
    done = 0  # How many of the new lines the diff has.
    for line in old:
        comes_again = last_position.get(line, -1) >= done
        # Only a distinctive line shows that the texts are in step again after some added lines.
        if not comes_again or (new[done] != line and len(line.strip()) <= _COMMON_LINE_LENGTH):
            diff.append(f"- {line}")
            continue
        while new[done] != line:
            diff.append(f"+ {new[done]}")
            done += 1
        diff.append(f"  {line}")
        done += 1
    diff += [f"+ {line}" for line in new[done:]]
    return diff
