"""Read a Claude Code hook event.

Most events tell of a command that went well, and the hook then ends here. So this module keeps
its imports few and light.
"""

import json
import sys

from klodmem._text.failures import both_ends, shows_failure

_MOST_READ = 32 << 20  # bytes


class HookEvent:
    """An event that may need an answer: a compaction, or a command that failed."""

    def __init__(self, fields: dict[str, object], output: str = "") -> None:
        self.name = _text(fields, "hook_event_name")
        self.session = _text(fields, "session_id")
        self.folder = _text(fields, "cwd")
        self.command = _text(fields.get("tool_input"), "command")
        self.output = both_ends(output)


def read_event() -> HookEvent | None:
    """Read the event on standard input. Return None if it needs no answer, or is malformed."""
    if sys.stdin is None:
        return None
    try:
        fields = json.loads(sys.stdin.buffer.read(_MOST_READ).decode("utf-8-sig", "replace"))
    except (OSError, ValueError, RecursionError):
        return None
    if not _text(fields, "session_id"):
        return None
    name = _text(fields, "hook_event_name")
    if name == "SessionStart" and fields.get("source") == "compact":
        return HookEvent(fields)
    if name == "PostToolUseFailure" and not fields.get("is_interrupt"):
        return HookEvent(fields, _text(fields, "error"))
    response = fields.get("tool_response")
    if name == "PostToolUse" and isinstance(response, dict) and not response.get("interrupted"):
        output = _text(response, "stdout") + "\n" + _text(response, "stderr")
        if shows_failure(output):
            return HookEvent(fields, output)
    return None


def _text(fields: object, name: str) -> str:
    """Return a text field of a JSON object, or "" if there is no such text."""
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else ""
