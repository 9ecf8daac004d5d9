"""Reading a Claude Code hook event. Most tell of a command that went well, so keep the imports here few and light."""

import json
import sys

from klodmem._text.failures import both_ends, shows_failure

_LONGEST = 32 << 20  # bytes


def read_event() -> dict[str, str] | None:
    """Its name, session and folder, and for a failure its command and output. None if it needs no answer."""
    try:
        event = json.loads(sys.stdin.buffer.read(_LONGEST).decode("utf-8-sig", "replace"))
        name = event["hook_event_name"]
        known = {"name": name, "session": event["session_id"], "folder": str(event.get("cwd", ""))}
        if name == "SessionStart":
            return known if event.get("source") == "compact" else None
        if name == "PostToolUse":
            response = event["tool_response"]
            output = f"{response.get('stdout', '')}\n{response.get('stderr', '')}"
            has_failed = not response.get("interrupted") and shows_failure(output)
        else:
            output = event["error"]
            has_failed = name == "PostToolUseFailure" and not event.get("is_interrupt")
        command = event.get("tool_input", {}).get("command", "")
        return known | {"command": command, "output": both_ends(output)} if has_failed else None
    except Exception:  # nothing here is worth disturbing a session for
        return None
