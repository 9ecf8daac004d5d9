"""Who really said what in a record: by its own fields first, and by its text where those are missing."""

import json
import re
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, NamedTuple

from klodmem._records import Form
from klodmem._sources.calls import EDITING

_INJECTED_TAGS = (
    "system-reminder|local-command-caveat|local-command-stdout|local-command-stderr|ide_opened_file"
    "|ide_selection|ide_diagnostics|user-prompt-submit-hook|command-message"
)
_INJECTED = re.compile(f"<({_INJECTED_TAGS})>")
_INJECTED_STARTS = ("[Request interrupted", "Caveat: The messages below were generated", "[Image: source:")
_INJECTED_TEXTS = ("Warmup", "Tool loaded.")
_WRAPPERS = re.compile(
    r"</?(?:pasted_content|user-memory-input|channel|tool_use_error|persisted-output)\b[^<>]{0,400}>"
)
_ANSWERED = ("User has answered your question", "Your questions have been answered")
_ANSWER_ENDS = ". You can now continue"
_REFUSED = "The user doesn't want to"
_INSTRUCTED = re.compile(r"(?:the user said|reason for the rejection):\s*")

_RELAYED = re.compile(
    r"(?:[^\n<]{0,200}(?i:session|message|teammate|agent)[^\n<]{0,200}\n\s{0,4})?"  # the client's banner
    r"<((?:teammate|cross-session|agent|peer|coordinator|bash|task)-(?:message|notification))\b[^<>]{0,400}>"
)
_NOTICE = re.compile(
    r"[A-Z][A-Za-z]{2,30}(?::\S{1,80})? hook (?:feedback|blocking error|error|success|additional context)\b[^\n]{0,80}:"
    r"|Operation stopped by hook|Unknown (?:skill|slash command): |<scheduled-task\b"
    r'|\{(?=[^{}]{0,2000}"task_id")(?=[^{}]{0,2000}"task_type")'
)
PLAN_START = "Implement the following plan:"
_SUMMARY_START = "This session is being continued from a previous conversation"
# These act on the client, and ask nothing of Claude.
_CLIENT_COMMANDS = frozenset(
    """add-dir agents bashes branch bug chrome clear color compact config context copy cost desktop diff doctor effort
    exit export extra-usage fast feedback fork help hooks ide keybindings login logout mcp memory mobile model
    output-style permissions plan plugin plugins privacy-settings quit recap release-notes reload-plugins
    remote-control remote-env rename resume rewind sandbox skills stats status statusline tasks terminal-setup theme
    todos upgrade usage vim voice""".split()
)
_DUMPING = EDITING | {"Read", "NotebookRead", "TodoWrite", "TaskCreate", "TaskUpdate", "ToolSearch", "Skill"}
_DELEGATING = frozenset({"Agent", "Task"})
_JSON_START = re.compile(r'(?m)^[ \d]{0,8}[→\t]?[\[{][\s\d→\[{]{0,40}"')
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[nrt])+|\\\\")


class Said(NamedTuple):
    form: Form
    text: str


class Sender(Enum):
    PERSON = auto()
    CLIENT = auto()  # the client itself, a hook or another agent
    PLANNER = auto()
    PROGRAM = auto()
    UNSTATED = auto()


def sender_of(record: dict[str, Any]) -> Sender:
    origin = record.get("origin")
    kind = origin.get("kind") if isinstance(origin, dict) else origin
    source = record.get("promptSource")
    if record.get("planContent"):
        return Sender.PLANNER
    if kind in ("human", "channel") or (not kind and source == "typed"):
        return Sender.PERSON
    if (kind and kind != "sdk") or source == "system" or record.get("commandMode") == "task-notification":
        return Sender.CLIENT
    # The prompt of `claude -p` is one that somebody wrote on a command line.
    return Sender.PROGRAM if is_scripted(record) and record.get("entrypoint") != "sdk-cli" else Sender.UNSTATED


def is_scripted(record: dict[str, Any]) -> bool:
    """Editors use the SDK too, for a person, but name themselves as the entry point."""
    return str(record.get("entrypoint") or record.get("promptSource")).startswith("sdk")


def is_injected(record: dict[str, Any]) -> bool:
    """Skill bodies and caveats are marked `isMeta`. So are messages from elsewhere, but those name their origin."""
    origin = record.get("origin")
    return bool(record.get("isMeta")) and not (isinstance(origin, dict) and origin.get("kind") not in (None, "human"))


def is_client_command(prompt: str) -> bool:
    return prompt.startswith("/") and prompt[1:40].partition(" ")[0] in _CLIENT_COMMANDS


def asks_claude(prompt: str) -> bool:
    return not (prompt.startswith("!") or is_client_command(prompt))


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


def from_user(text: str, sender: Sender) -> Said | None:
    """What a `user` text block holds: most often a prompt, but also much that the client passes on."""
    text = without_injections(text).strip()
    if text in _INJECTED_TEXTS or text.startswith(_INJECTED_STARTS):
        return None
    said = _from_markup(text) or (None if sender is Sender.PERSON else _from_machine(text))
    if said is None:
        said = Said(_FORM_BY_SENDER.get(sender, Form.PROMPT), text)
    return said if said.text else None


_FORM_BY_SENDER = {Sender.CLIENT: Form.NOTICE, Sender.PLANNER: Form.PLAN, Sender.PROGRAM: Form.SCRIPTED}


def _from_markup(text: str) -> Said | None:
    """The client wraps slash commands, and shell commands with their output."""
    if text.startswith("<command-"):
        name, arguments = _inside("command-name", text), _inside("command-args", text)
        is_idle = not arguments and name.lstrip("/") in _CLIENT_COMMANDS
        return Said(Form.PROMPT, "" if is_idle else f"{name} {arguments}".strip())
    if text.startswith("<bash-input>"):
        return Said(Form.PROMPT, "!" + _inside("bash-input", text))
    if text.startswith(("<bash-stdout>", "<bash-stderr>")):
        return Said(Form.OUTPUT, f"{_inside('bash-stdout', text)}\n{_inside('bash-stderr', text)}".strip())
    return None


def _from_machine(text: str) -> Said | None:
    if relayed := _RELAYED.match(text):
        if relayed[1] == "task-notification":
            return Said(Form.REPORT, f"{_inside('result', text)}\n{_inside('event', text)}".strip())
        return Said(Form.REPORT, text[relayed.end() :].replace(f"</{relayed[1]}>", "").strip())
    if text.startswith(PLAN_START):
        return Said(Form.PLAN, text)
    if text.startswith(_SUMMARY_START):
        return Said(Form.SUMMARY, text)
    return Said(Form.NOTICE, text) if _NOTICE.match(text) else None


def from_result(block: dict[str, Any], tool: str) -> Said | None:
    text = without_injections(text_of(block.get("content"))).strip()
    if text.startswith(_ANSWERED) and tool in ("AskUserQuestion", ""):
        return Said(Form.ASIDE, text.partition(": ")[2].partition(_ANSWER_ENDS)[0])
    is_error = block.get("is_error") is True
    if is_error and text.startswith((_REFUSED, *_INJECTED_STARTS)):
        _, *reason = _INSTRUCTED.split(text, maxsplit=1)
        if reason:
            return Said(Form.ASIDE, reason[0].partition("\n\nNote: The user's")[0])
        return Said(Form.NOTICE, "Declined.")
    if not text or text.startswith("Async agent launched"):
        return None
    if not is_error and tool in _DUMPING:
        return Said(Form.DUMP, _unescaped(text) if _JSON_START.match(text) else text)
    form = Form.ERROR if is_error else Form.REPORT if tool in _DELEGATING else Form.OUTPUT
    return Said(form, _unescaped(text))


def _unescaped(text: str) -> str:
    """In JSON, `\\n` is glued to the next word, and `\\u8ba2` is no word at all."""
    if "\\" not in text or not (start := _JSON_START.search(text, 0, 4000)):
        return text
    rest = _JSON_ESCAPES.sub(lambda m: m[0] if m[0] == "\\\\" else json.loads(f'"{m[0]}"'), text[start.start() :])
    return text[: start.start()] + rest
