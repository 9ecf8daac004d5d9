"""Who really said the text in a `user` record or a tool result.

Over a third of what Claude Code files under the user's role was typed by nobody, and some tool
results hold the user's own words. A record's fields decide where it has them, and else its text.
"""

import re

from klodmem._agents import calls
from klodmem._agents.fields import Record, string
from klodmem._agents.reader import DECLINED, TYPED_COMMAND, Event
from klodmem._model import Form

INTERRUPTED = "[Request interrupted"

# The opening tags of the blocks that the client adds to a prompt, and to a tool result.
_PROMPT_BLOCKS = re.compile(
    "<(system-reminder|local-command-caveat|local-command-stdout|local-command-stderr"
    "|ide_opened_file|ide_selection|ide_diagnostics|user-prompt-submit-hook|command-message)>"
)
_RESULT_BLOCKS = re.compile("<(system-reminder)>")
# How many characters around a block tell whether it starts a line, or ends the text.
_MARGIN = 40
# The tags around a paste. What is between them is the user's.
_PASTE_TAGS = re.compile(r"</?pasted_content\b[^<>]{0,400}>")
# A text that as a whole is wrapped in one of the client's tags. The second group is its content.
_WRAPPED = re.compile(
    r"(?s)\s*<(user-memory-input|channel(?= source=)|tool_use_error|persisted-output)"
    r"\b[^<>]{0,400}>(.*)</\1>\s*"
)
_INJECTED_STARTS = (INTERRUPTED, "Caveat: The messages below were generated", "[Image: source:")
_INJECTED_TEXTS = ("", "Warmup", "Tool loaded.")
_PLAN_START = "Implement the following plan:"
_SUMMARY_START = "This session is being continued from a previous conversation"
# Claude Desktop sends these as if the user had typed them.
_DESKTOP_EVENTS = ("ci-monitor-event", "side-sessions-event")

# The opening tag of a message from another agent or task, perhaps under a line that announces it.
_RELAYED = re.compile(
    r"(?:[^\n<]{0,200}(?i:session|message|teammate|agent)[^\n<]{0,200}\n\s{0,4})?"
    r"<((?:teammate|cross-session|agent|peer|coordinator|bash|task)-(?:message|notification))"
    r"\b[^<>]{0,400}>"
)
# The start of a notice from the client.
_NOTICE = re.compile(
    # A hook's output, such as "PreToolUse:Bash hook blocking error:".
    r"(?:Stop|Setup|Notification|(?:[A-Z][a-z]{1,20}){2,4})(?::\S{1,80})?"
    r" hook (?:feedback|blocking error|error|success|additional context)\b[^\n]{0,80}:"
    r"|Operation stopped by hook|Unknown (?:skill|slash command): |<scheduled-task[ >]"
    # A background task, described in JSON.
    r'|\{(?=[^{}]{0,2000}"task_id")(?=[^{}]{0,2000}"task_type")'
)
# These slash commands act on the client, and ask nothing of Claude.
_CLIENT_COMMANDS = frozenset(
    """add-dir agents bashes branch bug chrome clear color compact config context copy cost desktop
    diff doctor effort exit export extra-usage fast feedback fork help hooks ide keybindings login
    logout mcp memory mobile model output-style permissions plan plugin plugins privacy-settings
    quit recap release-notes reload-plugins remote-control remote-env rename resume rewind sandbox
    skills stats status statusline tasks terminal-setup theme todos upgrade usage vim
    voice""".split()
)

_ANSWER_STARTS = (
    "User has answered your question",
    "Your questions have been answered",
    "The user answered:",
)
# What the client appends to answers: a known sentence, or anything after the last closing quote.
_AFTER_ANSWERS = re.compile(
    r'\. (?:You can now continue|Read the answers)[^\n=]{0,400}\Z|(?<=")[.\n][^"]*\Z'
)
_REFUSAL_STARTS = ("The user doesn't want to", INTERRUPTED)
# The words after which a refusal quotes its reason.
_BEFORE_REASON = re.compile(r"(?:the user said|reason for the rejection):\s*")
# The client words these reasons itself.
_CLIENTS_REASONS = ("The user wants to clarify these questions", "The user has indicated")
_NEVER_RAN = (
    "Sibling tool call errored",
    "Cancelled: parallel tool call",
    "This command requires approval",
)


# What a record's fields say


def _origin(record: Record) -> object:
    """Return where a record says that its text came from, such as "human", or None."""
    origin = record.get("origin")
    return origin.get("kind") if isinstance(origin, dict) else origin


def _is_by_person(record: Record) -> bool:
    """Return whether the record itself says that a person wrote it."""
    origin = _origin(record)
    if origin:
        return origin in ("human", "channel")
    return record.get("promptSource") == "typed"


def is_scripted(record: Record) -> bool:
    """Return whether a program sent a prompt through the SDK.

    Editors use the SDK too, on behalf of a person, but name themselves as the entry point.
    """
    source = string(record.get("entrypoint") or record.get("promptSource"))
    return source.startswith("sdk") and not _is_by_person(record)


def is_injected(record: Record) -> bool:
    """Return whether a record is the client's own, such as a skill's body.

    Messages from elsewhere are marked `isMeta` too, but they name their origin.
    """
    return bool(record.get("isMeta")) and _origin(record) in (None, "human")


def _form_by_fields(record: Record) -> Form:
    """Return the form of a text that has no marks of its own."""
    if record.get("planContent"):
        return Form.PLAN
    if _is_by_person(record):
        return Form.PROMPT
    if record.get("promptSource") == "system" or record.get("commandMode") == "task-notification":
        return Form.NOTICE
    if _origin(record) not in (None, "sdk"):
        return Form.NOTICE
    # The prompt of `claude -p` is one that somebody wrote on a command line.
    if is_scripted(record) and record.get("entrypoint") != "sdk-cli":
        return Form.SCRIPTED
    return Form.PROMPT


# What a text says


def is_client_command(prompt: str) -> bool:
    """Return whether a prompt is a slash command that only acts on the client."""
    return prompt.startswith("/") and prompt[1:].partition(" ")[0] in _CLIENT_COMMANDS


def without_injections(text: str, blocks: re.Pattern[str] = _PROMPT_BLOCKS) -> str:
    """Return a text without the blocks that the client added, and without a tag around it."""
    if "<" not in text:
        return text
    text = _without_blocks(text, blocks)
    wrapped = _WRAPPED.fullmatch(text)
    return wrapped[2].strip("\n") if wrapped else text


def _without_blocks(text: str, blocks: re.Pattern[str]) -> str:
    """Cut out the blocks that start a line or end the text. Anywhere else, a tag is quoted."""
    kept = []
    kept_from = 0
    opening = blocks.search(text)
    while opening:
        closing_tag = f"</{opening[1]}>"
        closing = text.find(closing_tag, opening.end())
        if closing < 0:
            break
        start = opening.start()
        end = closing + len(closing_tag)
        before = text[max(start - _MARGIN, kept_from) : start]
        starts_line = not before.rpartition("\n")[2].strip()
        ends_text = not text[end : end + _MARGIN].strip()
        if starts_line or ends_text:
            kept.append(text[kept_from:start])
            kept_from = end
        opening = blocks.search(text, end)
    if not kept:
        return text
    kept.append(text[kept_from:])
    return "".join(kept).strip("\n")


def _inside(tag: str, text: str) -> str:
    """Return what stands between a tag's first opening and its last closing, or ""."""
    after_opening = text.partition(f"<{tag}>")[2]
    return after_opening.rpartition(f"</{tag}>")[0].strip()


def read_user_text(text: str, record: Record) -> Event | None:
    """Return what one text of a `user` record is, or None if all of it was injected."""
    text = without_injections(text)
    if "</pasted_content" in text:
        text = _PASTE_TAGS.sub("", text)
    stripped = text.strip()
    if stripped in _INJECTED_TEXTS or stripped.startswith(_INJECTED_STARTS):
        return None
    event = _read_markup(stripped)
    if event is None and not _is_by_person(record):
        event = _read_machine_text(stripped)
    return event or Event(_form_by_fields(record), text)


def _read_markup(text: str) -> Event | None:
    """Return the event for a slash command, a shell command or the like, which come in tags."""
    if not text.startswith("<"):
        return None
    for tag in _DESKTOP_EVENTS:
        if text.startswith(f"<{tag}") and f"</{tag}>" in text:
            return Event(Form.NOTICE, text)
    # The client writes nothing outside the other tags. A person who quotes one does.
    if not (text.endswith(">") and "</" in text):
        return None
    if text.startswith(("<command-name>", "<command-args>")):
        return _slash_command(_inside("command-name", text), _inside("command-args", text))
    if text.startswith("<bash-input>"):
        return calls.typed_run(_inside("bash-input", text))
    if text.startswith(("<bash-stdout>", "<bash-stderr>")):
        output = _inside("bash-stdout", text) + "\n" + _inside("bash-stderr", text)
        return Event(Form.OUTPUT, output.strip(), TYPED_COMMAND)
    return None


def _slash_command(name: str, arguments: str) -> Event:
    """Return a slash command as it was typed. One for the client counts only with arguments."""
    if name.lstrip("/") not in _CLIENT_COMMANDS:
        return Event(Form.PROMPT, f"{name} {arguments}".strip())
    return Event(Form.ASIDE, f"{name} {arguments}" if arguments else "")


def _read_machine_text(text: str) -> Event | None:
    """Return the event for a text that another agent, a hook or the client wrote, or None."""
    relayed = _RELAYED.match(text)
    if relayed and f"</{relayed[1]}>" in text:
        if relayed[1] == "task-notification":
            report = _inside("result", text) + "\n" + _inside("event", text)
        else:
            report = text[relayed.end() :].replace(f"</{relayed[1]}>", "")
        return Event(Form.REPORT, report.strip())
    if text.startswith(_PLAN_START):
        return Event(Form.PLAN, text)
    if text.startswith(_SUMMARY_START):
        return Event(Form.SUMMARY, text)
    if _NOTICE.match(text):
        return Event(Form.NOTICE, text)
    return None


def read_result(text: str, call_id: str, *, tool: str, is_error: bool) -> Event:
    """Return what a tool result is. It may be the user's answer, or their reason for refusing."""
    text = without_injections(text, _RESULT_BLOCKS)
    if tool in ("AskUserQuestion", "") and text.startswith(_ANSWER_STARTS):
        answers = text.partition(": ")[2]
        return Event(Form.ASIDE, _AFTER_ANSWERS.sub("", answers), call_id)
    if not is_error:
        is_receipt = text.startswith("Async agent launched")
        return Event(Form.OUTPUT, "" if is_receipt else text, call_id)
    if text.startswith(_REFUSAL_STARTS):
        return _read_refusal(text, call_id)
    if text.startswith(_NEVER_RAN):
        return Event(Form.NOTICE, text, call_id)
    return Event(Form.ERROR, text, call_id)


def _read_refusal(text: str, call_id: str) -> Event:
    """Return the reason that the user typed on refusing a call, or else a mere notice."""
    lead_in = _BEFORE_REASON.search(text)
    if lead_in is None or text.startswith(_CLIENTS_REASONS, lead_in.end()):
        return Event(Form.NOTICE, DECLINED, call_id)
    reason = text[lead_in.end() :].partition("\n\nNote: The user's")[0]
    return Event(Form.REFUSAL, reason, call_id)
