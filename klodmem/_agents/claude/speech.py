"""Who really said what in a record: by its own fields first, and by its text where those are missing."""

import re

from klodmem._agents import calls
from klodmem._agents.base import DECLINED, TYPED_COMMAND, Event, Record
from klodmem._model import Form

INTERRUPTED = "[Request interrupted"
PLAN_START = "Implement the following plan:"

_PROMPT_TAGS = re.compile(
    "<(system-reminder|local-command-caveat|local-command-stdout|local-command-stderr|ide_opened_file"
    "|ide_selection|ide_diagnostics|user-prompt-submit-hook|command-message)>"
)
_RESULT_TAGS = re.compile("<(system-reminder)>")
_PASTE_TAGS = re.compile(r"</?pasted_content\b[^<>]{0,400}>")
_WRAPPED = re.compile(
    r"(?s)\s*<(user-memory-input|channel(?= source=)|tool_use_error|persisted-output)\b[^<>]{0,400}>(.*)</\1>\s*"
)
_INJECTED_STARTS = (INTERRUPTED, "Caveat: The messages below were generated", "[Image: source:")
_INJECTED_TEXTS = ("", "Warmup", "Tool loaded.")
_SUMMARY_START = "This session is being continued from a previous conversation"

_ANSWERED = (
    "User has answered your question",
    "Your questions have been answered",
    "The user answered:",
)
_AFTER_ANSWER = re.compile(
    r'\. (?:You can now continue|Read the answers)[^\n=]{0,400}\Z|(?<=")[.\n][^"]*\Z'
)
_REFUSED = "The user doesn't want to"
_REASON = re.compile(r"(?:the user said|reason for the rejection):\s*")
_CLIENTS_REASONS = ("The user wants to clarify these questions", "The user has indicated")
_NEVER_RAN = (
    "Sibling tool call errored",
    "Cancelled: parallel tool call",
    "This command requires approval",
)

_RELAYED = re.compile(
    r"(?:[^\n<]{0,200}(?i:session|message|teammate|agent)[^\n<]{0,200}\n\s{0,4})?"  # the client's banner
    r"<((?:teammate|cross-session|agent|peer|coordinator|bash|task)-(?:message|notification))\b[^<>]{0,400}>"
)
_NOTICE = re.compile(
    r"(?:Stop|Setup|Notification|(?:[A-Z][a-z]{1,20}){2,4})(?::\S{1,80})?"  # an event, such as PreToolUse:Bash
    r" hook (?:feedback|blocking error|error|success|additional context)\b[^\n]{0,80}:"
    r"|Operation stopped by hook|Unknown (?:skill|slash command): |<scheduled-task[ >]"
    r'|\{(?=[^{}]{0,2000}"task_id")(?=[^{}]{0,2000}"task_type")'
)
# These act on the client, and ask nothing of Claude.
_CLIENT_COMMANDS = frozenset(
    """add-dir agents bashes branch bug chrome clear color compact config context copy cost desktop diff doctor effort
    exit export extra-usage fast feedback fork help hooks ide keybindings login logout mcp memory mobile model
    output-style permissions plan plugin plugins privacy-settings quit recap release-notes reload-plugins
    remote-control remote-env rename resume rewind sandbox skills stats status statusline tasks terminal-setup theme
    todos upgrade usage vim voice""".split()
)


def _origin(record: Record) -> object:
    origin = record.get("origin")
    return origin.get("kind") if isinstance(origin, dict) else origin


def is_by_person(record: Record) -> bool:
    """Whether the record itself says so."""
    origin = _origin(record)
    return origin in ("human", "channel") or (not origin and record.get("promptSource") == "typed")


def is_scripted(record: Record) -> bool:
    """Editors use the SDK too, for a person, but name themselves as the entry point."""
    return str(record.get("entrypoint") or record.get("promptSource")).startswith(
        "sdk"
    ) and not is_by_person(record)


def is_injected(record: Record) -> bool:
    """Skill bodies and caveats are marked `isMeta`. So are messages from elsewhere, but those name their origin."""
    return bool(record.get("isMeta")) and _origin(record) in (None, "human")


def is_client_command(prompt: str) -> bool:
    return prompt.startswith("/") and prompt[1:40].partition(" ")[0] in _CLIENT_COMMANDS


def _stated_form(record: Record) -> Form:
    if record.get("planContent"):
        return Form.PLAN
    if is_by_person(record):
        return Form.PROMPT
    is_from_client = (
        record.get("promptSource") == "system" or record.get("commandMode") == "task-notification"
    )
    if is_from_client or _origin(record) not in (None, "sdk"):
        return Form.NOTICE
    # The prompt of `claude -p` is one that somebody wrote on a command line.
    return (
        Form.SCRIPTED
        if is_scripted(record) and record.get("entrypoint") != "sdk-cli"
        else Form.PROMPT
    )


def without_injections(text: str, tags: re.Pattern[str] = _PROMPT_TAGS) -> str:
    """The client puts its blocks at the start of a line, or at the very end. Anywhere else, a tag is quoted."""
    if "<" not in text:
        return text
    pieces = []
    done = at = 0
    while opening := tags.search(text, at):
        if (closing := text.find(f"</{opening[1]}>", opening.end())) < 0:
            break
        end = closing + len(opening[1]) + 3
        opens_line = (
            text[max(opening.start() - 40, done) : opening.start()].rpartition("\n")[2].strip()
            == ""
        )
        is_last = not text[end : end + 40].strip()
        if opens_line or is_last:
            pieces.append(text[done : opening.start()])
            done = end
        at = end
    if pieces:
        text = "".join([*pieces, text[done:]]).strip("\n")
    wrapped = _WRAPPED.fullmatch(text)
    return wrapped[2].strip("\n") if wrapped else text


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def from_user(text: str, record: Record) -> Event | None:
    """What a `user` text block holds: most often a prompt, but also much that the client passes on."""
    text = without_injections(text)
    if "</pasted_content" in text:
        text = _PASTE_TAGS.sub("", text)
    start = text.strip()
    if start in _INJECTED_TEXTS or start.startswith(_INJECTED_STARTS):
        return None
    told = _from_markup(start) or (None if is_by_person(record) else _from_machine(start))
    return told or Event(_stated_form(record), text)


def _from_markup(text: str) -> Event | None:
    """The client wraps slash commands, and shell commands with their output. It writes nothing outside its tags."""
    if not (text.endswith(">") and "</" in text):
        return None
    if text.startswith(("<command-name>", "<command-args>")):
        name, arguments = _inside("command-name", text), _inside("command-args", text)
        if name.lstrip("/") in _CLIENT_COMMANDS:
            return Event(Form.ASIDE, f"{name} {arguments}" if arguments else "")
        return Event(Form.PROMPT, f"{name} {arguments}".strip())
    if text.startswith("<bash-input>"):
        return calls.typed_run(_inside("bash-input", text))
    if text.startswith(("<bash-stdout>", "<bash-stderr>")):
        output = f"{_inside('bash-stdout', text)}\n{_inside('bash-stderr', text)}".strip()
        return Event(Form.OUTPUT, output, TYPED_COMMAND)
    return None


def _from_machine(text: str) -> Event | None:
    if (relayed := _RELAYED.match(text)) and f"</{relayed[1]}>" in text:
        if relayed[1] == "task-notification":
            return Event(
                Form.REPORT, f"{_inside('result', text)}\n{_inside('event', text)}".strip()
            )
        return Event(Form.REPORT, text[relayed.end() :].replace(f"</{relayed[1]}>", "").strip())
    if text.startswith(PLAN_START):
        return Event(Form.PLAN, text)
    if text.startswith(_SUMMARY_START):
        return Event(Form.SUMMARY, text)
    return Event(Form.NOTICE, text) if _NOTICE.match(text) else None


def from_result(text: str, call: str, *, tool: str, is_error: bool) -> Event:
    """A tool result may hold the user's own words: an answer, or the reason for a refusal."""
    text = without_injections(text, _RESULT_TAGS)
    if tool in ("AskUserQuestion", "") and text.startswith(_ANSWERED):
        return Event(Form.ASIDE, _AFTER_ANSWER.sub("", text.partition(": ")[2]), call)
    if not is_error:
        return Event(Form.OUTPUT, "" if text.startswith("Async agent launched") else text, call)
    if text.startswith((_REFUSED, INTERRUPTED)):
        _, *reason = _REASON.split(text, maxsplit=1)
        if reason and not reason[0].startswith(_CLIENTS_REASONS):
            return Event(Form.REFUSAL, reason[0].partition("\n\nNote: The user's")[0], call)
        return Event(Form.NOTICE, DECLINED, call)
    return Event(Form.NOTICE if text.startswith(_NEVER_RAN) else Form.ERROR, text, call)
