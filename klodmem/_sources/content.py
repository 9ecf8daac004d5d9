"""Who really said what in a record's content, once the client's own additions are taken out."""

import re
from datetime import UTC, datetime
from typing import Any

from klodmem._records import Form

_INJECTED_TAGS = (
    "system-reminder|local-command-caveat|local-command-stdout|local-command-stderr|ide_opened_file"
    "|ide_selection|ide_diagnostics|user-prompt-submit-hook|command-message"
)
_INJECTED = re.compile(f"<({_INJECTED_TAGS})>")
_INJECTED_STARTS = ("[Request interrupted", "Caveat: The messages below were generated", "[Image: source:")
_WRAPPERS = re.compile(r"</?(?:pasted_content|user-memory-input|tool_use_error|persisted-output)\b[^<>]{0,80}>")
_ANSWERED = ("User has answered your question", "Your questions have been answered")
_ANSWER_ENDS = ". You can now continue"
_REFUSED = "The user doesn't want to"
_INSTRUCTED = re.compile(r"(?:the user said|reason for the rejection):\s*")

_EDITING = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
_DUMPING = _EDITING | {"Read", "NotebookRead", "TodoWrite", "TaskCreate", "TaskUpdate", "ToolSearch", "Skill"}
_DELEGATING = frozenset({"Agent", "Task"})
# Arguments shown first and without their name. Others keep theirs, which is how a secret one is recognised.
_PLAIN_ARGUMENTS = (
    *("file_path", "notebook_path", "command", "pattern", "query", "url", "path", "description", "subject"),
    *("prompt", "plan", "question", "label", "content", "new_string", "new_source", "old_string"),
)
_PLACE = {name: place for place, name in enumerate(_PLAIN_ARGUMENTS)}
_NOISE_ARGUMENTS = frozenset({"replace_all", "timeout", "activeForm", "output_mode", "planFilePath"})

_OWN_TOOL = re.compile(r"mcp__.*(?:klodmem.*__|__search_(?:memory|history)\Z)")
_OWN_COMMAND = re.compile(
    r"(?:\A|[;&|(`\n])[ \t]{0,20}"
    r"(?:(?:\w{1,40}=\S{0,200}|sudo|env|time|exec|do|then|uvx|timeout \S{1,9}|(?:uv|uv tool|pipx) run"
    r"|\S{0,200}python[\d.]{0,5}(?:\.exe)? -m) {1,4}){0,8}"
    r"[\"']?(?:[^\s;&|]{0,200}[/\\])?klodmem(?:\.exe)?[\"']?(?=\s|\Z)"
)

Said = tuple[Form, str]


def text_of(content: object) -> str:
    """The text of a string or a list of blocks; images and the like have none."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        texts = (block.get("text") if isinstance(block, dict) else block for block in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return ""


def milliseconds(value: object) -> int:
    """A timestamp as ISO text or an epoch number; 0 if it is neither."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            time = round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
        elif isinstance(value, int | float):
            time = int(value * 1000 if value < 1e11 else value)
        else:
            return 0
    except (ValueError, OverflowError):
        return 0
    return time if 10**9 < time < 3 * 10**13 else 0


def without_injections(text: str) -> str:
    if "<" not in text:
        return text
    pieces = []
    done = at = 0
    unclosed = set()
    while match := _INJECTED.search(text, at):
        tag, at = match[1], match.end()
        end = -1 if tag in unclosed else text.find(f"</{tag}>", at)
        if end < 0:
            unclosed.add(tag)
            if match.start() and text[match.start() - 1] != "\n":
                continue  # only a mention of the tag
        pieces.append(text[done : match.start()])
        done = at = len(text) if end < 0 else end + len(tag) + 3
    return _WRAPPERS.sub("", "".join([*pieces, text[done:]]))


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def from_user(text: str) -> Said | None:
    """What a `user` text block holds: most often a prompt, but also output that the client passes on."""
    text = without_injections(text).strip()
    form = Form.PROMPT
    if text.startswith("<command-"):
        arguments = _inside("command-args", text)
        text = arguments and f"{_inside('command-name', text)} {arguments}"
    elif text.startswith("<bash-input>"):
        text = "!" + _inside("bash-input", text)
    elif text.startswith(("<bash-stdout>", "<bash-stderr>")):
        form, text = Form.OUTPUT, f"{_inside('bash-stdout', text)}\n{_inside('bash-stderr', text)}".strip()
    elif text.startswith("<task-notification>"):
        form, text = Form.REPORT, _inside("result", text)
    elif text.startswith("<teammate-message"):
        form, text = Form.REPORT, text.partition(">")[2].replace("</teammate-message>", "").strip()
    elif text == "Warmup" or text.startswith(_INJECTED_STARTS):
        return None
    return (form, text) if text else None


def from_result(block: dict[str, Any], tool: str) -> Said | None:
    text = without_injections(text_of(block.get("content"))).strip()
    if text.startswith(_ANSWERED) and tool in ("AskUserQuestion", ""):
        return Form.ASIDE, text.partition(": ")[2].partition(_ANSWER_ENDS)[0]
    if block.get("is_error") is True:
        if not text.startswith((_REFUSED, *_INJECTED_STARTS)):
            return (Form.ERROR, text) if text else None
        said = _INSTRUCTED.split(text, maxsplit=1)
        return (Form.ASIDE, said[1].partition("\n\nNote: The user's")[0]) if len(said) > 1 else None
    if not text or text.startswith("Async agent launched"):
        return None
    return Form.DUMP if tool in _DUMPING else Form.REPORT if tool in _DELEGATING else Form.OUTPUT, text


def from_call(tool: str, arguments: dict[str, Any]) -> Said:
    """A call as text: the tool's name, then its arguments with the most telling first."""
    lines = []
    pending: list[tuple[str, Any]] = [("", arguments)]
    while pending:  # not recursive, since nesting has no limit
        name, value = pending.pop()
        if isinstance(value, dict):
            names = sorted(value.keys() - _NOISE_ARGUMENTS, key=lambda n: (_PLACE.get(n, 99), n), reverse=True)
            pending += [(inner, value[inner]) for inner in names]
        elif isinstance(value, list):
            pending += [(name, item) for item in reversed(value)]
        elif name in _PLACE:
            lines.append(str(value))
        elif value is not None:
            lines.append(f'{name}: "{value}"' if isinstance(value, str) else f"{name}: {value}")
    return Form.EDIT if tool in _EDITING else Form.CALL, f"{tool} " + "\n".join(lines)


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
