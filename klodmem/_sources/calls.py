"""Tool calls as text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from klodmem._records import Form

EDITING = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
SHELLS = ("Bash", "PowerShell")
# Arguments shown first and without their name. Others keep theirs, which is how a secret one is recognised.
_PLAIN_ARGUMENTS = (
    *("file_path", "notebook_path", "command", "pattern", "query", "url", "path", "description", "subject"),
    *("prompt", "plan", "question", "label", "content", "new_source"),
)
_PLACE = {name: place for place, name in enumerate(_PLAIN_ARGUMENTS)}
_NOISE_ARGUMENTS = frozenset({"replace_all", "timeout", "activeForm", "output_mode", "planFilePath"})
DESCRIBED = "\n# "  # between a shell command and Claude's description of it

_SHIPPING = re.compile(
    r"\bgit(?: -[Cc] \S{1,200}){0,4} (?:commit|cherry-pick|revert)(?![\w-])|\b(?:gh pr|glab mr) create\b"
)
_OWN_TOOL = re.compile(r"mcp__.*(?:klodmem.*__|__search_(?:memory|history)\Z)")
_OWN_COMMAND = re.compile(
    r"(?:\A|[;&|(`\n])[ \t]{0,20}"
    r"(?:(?:\w{1,40}=\S{0,200}|sudo|env|time|exec|do|then|uvx|timeout \S{1,9}|(?:uv|uv tool|pipx) run"
    r"|\S{0,200}python[\d.]{0,5}(?:\.exe)? -m) {1,4}){0,8}"
    r"[\"']?(?:[^\s;&|]{0,200}[/\\])?klodmem(?:\.exe)?[\"']?(?=\s|\Z)"
)


def call_form(tool: str, text: str) -> Form:
    if tool in EDITING:
        return Form.EDIT
    ships = is_shipping(text) if tool in SHELLS else tool.endswith("create_pull_request")
    return Form.SHIP if ships else Form.CALL


def is_shipping(command: str) -> bool:
    return _SHIPPING.search(command) is not None


def call_text(tool: str, arguments: dict[str, Any]) -> str:
    """The tool's name, then its arguments with the most telling first. An edit reads as a diff."""
    if tool in SHELLS and isinstance(command := arguments.get("command"), str):
        description = arguments.get("description")
        return f"{tool} {command}{DESCRIBED}{description}" if description else f"{tool} {command}"
    lines: list[str] = []
    pending: list[tuple[str, Any]] = [("", arguments)]
    while pending:  # not recursive, since nesting has no limit
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(_members(value))
        elif isinstance(value, list):
            pending += [(name, item) for item in reversed(value)]
        elif name in _PLACE:
            lines.append(str(value))
        elif value is not None:
            lines.append(f'{name}: "{value}"' if isinstance(value, str) else f"{name}: {value}")
    return f"{tool} " + "\n".join(lines)


def _members(table: dict[str, Any]) -> list[tuple[str, Any]]:
    members = {name: value for name, value in table.items() if name not in _NOISE_ARGUMENTS}
    if "new_string" in members:
        old, new = members.pop("old_string", ""), members.pop("new_string")
        members["content"] = "\n".join(_diff(str(old).splitlines(), str(new).splitlines()))
    return sorted(members.items(), key=lambda member: (_PLACE.get(member[0], 99), member[0]))


def _diff(old: list[str], new: list[str]) -> Iterator[str]:
    """In one pass, since difflib takes quadratic time. The diff is true, though not always the shortest."""
    upcoming = Counter(new)
    taken = 0
    for line in old:
        # A bracket or a blank line turns up anywhere, and is no sign that the texts are in step again.
        is_next = new[taken : taken + 1] == [line]
        if not (is_next or (upcoming[line] and len(line.strip()) > 3)):
            yield f"- {line}"
            continue
        end = new.index(line, taken)
        yield from (f"+ {added}" for added in new[taken:end])
        yield f"  {line}"
        upcoming.subtract(new[taken : end + 1])
        taken = end + 1
    yield from (f"+ {added}" for added in new[taken:])


def file_of(arguments: dict[str, Any]) -> str:
    path = arguments.get("file_path") or arguments.get("notebook_path")
    return path[:1000] if isinstance(path, str) else ""


def is_own_command(command: object) -> bool:
    if not isinstance(command, str) or "klodmem" not in command:
        return False
    return _OWN_COMMAND.search(command, 0, 20_000) is not None


def is_own_call(tool: str, arguments: dict[str, Any]) -> bool:
    """klodmem's own calls and replies would find themselves in every later search."""
    return _OWN_TOOL.match(tool) is not None or is_own_command(arguments.get("command"))
