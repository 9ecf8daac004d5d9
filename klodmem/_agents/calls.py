"""Tool calls as events, in the same shape for every agent."""

import re
from collections.abc import Iterator
from typing import Any

from klodmem._agents.base import TYPED_COMMAND, Event
from klodmem._model import DESCRIBED, Form

# Arguments shown first and without their name. Others keep theirs, which is how a secret one is recognised.
_PLAIN_ARGUMENTS = (
    *(
        "file_path",
        "notebook_path",
        "command",
        "pattern",
        "query",
        "url",
        "path",
        "description",
        "subject",
    ),
    *("prompt", "plan", "question", "label", "content", "file_text", "new_source"),
)
_PLACE = {name: place for place, name in enumerate(_PLAIN_ARGUMENTS)}
_NOISE_ARGUMENTS = frozenset({"replace_all", "timeout", "activeForm", "output_mode"})
_REPLACEMENTS = (("old_string", "new_string"), ("old_str", "new_str"), ("oldText", "newText"))
SEARCH_TOOLS = (
    "search_memory",
    "search_history",
)  # klodmem's. Each agent puts the server's name before them.
_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)")


def run(call: str, tool: str, command: str, description: object = "") -> Event:
    described = f"{DESCRIBED}{description}" if description else ""
    return Event(Form.RUN, f"{tool} {command}{described}", call, tool, command=command)


def typed_run(command: str) -> Event:
    """A shell command that the user typed. Its output answers the call `TYPED_COMMAND`."""
    return Event(Form.ASIDE, f"!{command}", TYPED_COMMAND, command=command)


def exited(call: str, output: str, status: object) -> Event:
    if status:
        return Event(Form.ERROR, f"Exit code {status}\n{output}", call)
    return Event(Form.OUTPUT, output, call)


def edit(call: str, tool: str, file: str, diff: str) -> Event:
    return Event(Form.EDIT, f"{tool} {file}\n{diff}", call, tool, file[:1000])


def patch(call: str, tool: str, text: str) -> list[Event]:
    """One edit for each file of a patch that starts `*** Begin Patch`."""
    _, *pieces = _PATCHED_FILE.split(text.partition("\n*** End Patch")[0])
    changes = zip(pieces[::2], pieces[1::2], strict=True)
    edits = [edit(call, tool, file.strip(), diff.removeprefix("\n")) for file, diff in changes]
    return edits or [Event(Form.CALL, f"{tool} {text}", call, tool)]


def tool_call(call: str, tool: str, arguments: object, form: Form) -> Event:
    """Its text is the tool's name, then its arguments with the most telling first. An edit reads as a diff."""
    if not isinstance(arguments, dict):
        arguments = {"content": arguments}
    if form is Form.RUN:
        if isinstance(command := arguments.get("command"), str):
            return run(call, tool, command, arguments.get("description"))
        form = Form.CALL
    if tool.endswith("create_pull_request"):
        form = Form.SHIP
    path = (
        arguments.get("file_path")
        or arguments.get("notebook_path")
        or arguments.get("planFilePath")
    )
    if form in (Form.EDIT, Form.READ):
        path = path or arguments.get("path")
    file = path[:1000] if isinstance(path, str) else ""
    return Event(form, f"{tool} " + "\n".join(_argument_lines(arguments)), call, tool, file)


def _argument_lines(arguments: dict[str, Any]) -> Iterator[str]:
    pending: list[tuple[str, Any]] = [("", arguments)]
    while pending:  # not recursive, since nesting has no limit
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(_members(value))
        elif isinstance(value, list):
            pending += [(name, item) for item in reversed(value)]
        elif value is None:
            continue
        elif name in _PLACE:
            yield str(value)
        else:
            yield f'{name}: "{value}"' if isinstance(value, str) else f"{name}: {value}"


def _members(table: dict[str, Any]) -> list[tuple[str, Any]]:
    members = {name: value for name, value in table.items() if name not in _NOISE_ARGUMENTS}
    for old_name, new_name in _REPLACEMENTS:
        if new_name in members:
            old, new = str(members.pop(old_name, "")), str(members.pop(new_name))
            members["content"] = "\n".join(_diff(_lines(old), _lines(new)))
    return sorted(members.items(), key=lambda member: (_PLACE.get(member[0], 99), member[0]))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _diff(old: list[str], new: list[str]) -> list[str]:
    """In one pass, since difflib takes quadratic time. The diff is true, though not always the shortest."""
    last_place = {line: place for place, line in enumerate(new)}
    diff, taken = [], 0
    for line in old:
        is_upcoming = last_place.get(line, -1) >= taken
        # A bracket or a blank line turns up anywhere, and is no sign that the texts are in step again.
        if is_upcoming and (new[taken] == line or len(line.strip()) > 3):
            while new[taken] != line:
                diff.append(f"+ {new[taken]}")
                taken += 1
            diff.append(f"  {line}")
            taken += 1
        else:
            diff.append(f"- {line}")
    return diff + [f"+ {added}" for added in new[taken:]]
