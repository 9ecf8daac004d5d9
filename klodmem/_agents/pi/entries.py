"""The entries of a pi session: a header, and then a tree in which each entry names its parent."""

import re
from itertools import islice
from typing import Any, NamedTuple

from klodmem._agents import calls, scripts
from klodmem._agents.agent import file_stem, hashed_name
from klodmem._agents.fields import (
    Record,
    identifier,
    integer,
    parse_record,
    required_string,
    required_table,
    string,
    table,
    tables,
    text_of,
    typed_text,
)
from klodmem._agents.reader import LONGEST_ID, TYPED_COMMAND, Event, Reader
from klodmem._agents.scripts import CommandResult
from klodmem._model import Form, SourceFile, Transcript, Turn

_SHELLS = ("bash", "powershell")
_TOOLS = {
    **dict.fromkeys(_SHELLS, Form.RUN),
    **dict.fromkeys(("edit", "write"), Form.EDIT),
    "read": Form.READ,
    "subagent": Form.DELEGATE,
}
_SCRIPT_TOOL = "codemode"
_BOOKKEEPING = frozenset(
    "context_edit custom custom_message label model_change thinking_level_change usage".split()
)
_INJECTED_ROLES = ("custom", "hookMessage", "system")
# What pi puts before a prompt: the body of `/skill:NAME`, or the files of its command line.
_SKILL = re.compile(r'(?s)<skill name="([^"]+)" location="[^"]+">\n.*?\n</skill>\s*')
_ATTACHED_FILES = re.compile(r'(?s)(?:<file name="[^"]+">.*?</file>\n)+')
# A folder that is named like a session's file, TIME_ID, holds the runs of its subagents.
_PARENT_FOLDER = re.compile(r"[/\\]\d{4}-\d\d-\d\dT[\d-]+Z_([^/\\]+)[/\\]")
# The lines that pi puts before a script's output, and between the things that it prints.
_SCRIPT_FRAMING = re.compile(r"(?m)\AScript \w+\nWall time .*\nOutput:\n+|^==> text \d+/\d+ <==\n")


class _Node(NamedTuple):
    """An entry's place in the tree."""

    line: int
    parent: str


class EntryReader(Reader):
    """Reads the file of a pi session, or of a subagent's run."""

    def __init__(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> None:
        super().__init__(found, transcript, state)
        self._tree: dict[str, _Node] = {}
        # Lines that an earlier reader has read. They are added to the tree only if it branches.
        self._lines_not_in_tree = self.line

    def start(self) -> Transcript:
        session = file_stem(self.found.path).rpartition("_")[2]  # The header will confirm this.
        return Transcript(hashed_name(session), session)

    def identify(self, record: Record) -> str:
        if "id" not in record:
            return ""
        # An entry's id is too short to be unique without its time.
        return f"{identifier(record['id'])} {identifier(record.get('timestamp'))}"

    def read(self, record: Record) -> list[Event]:
        kind = required_string(record, "type")
        if kind == "session":
            self._read_header(record)
            return []
        self._add_to_tree(record)
        if kind == "message":
            return self._read_message(required_table(record, "message"))
        if kind in ("compaction", "branch_summary"):
            return [Event(Form.SUMMARY, text_of(record.get("summary")))]
        if kind == "session_info":
            self.note(title=string(record.get("name")))
        elif kind not in _BOOKKEEPING:
            self.unknown("type", kind)
        return []

    def _read_header(self, header: Record) -> None:
        """Take the session's folder and id, and a subagent's parent."""
        self.note_folder(header.get("cwd"))
        session_id = string(header.get("id")) or self.transcript.session
        self.note(name=hashed_name(session_id), session=session_id)
        parent = _PARENT_FOLDER.search(self.found.path)
        if parent and parent[1] != session_id:
            self.note(session=parent[1], parent=hashed_name(parent[1]), subagent=session_id)

    # Branches

    def _add_to_tree(self, entry: Record) -> None:
        """Add an entry. If it does not follow the one before, mark the branch that was left."""
        entry_id = string(entry.get("id"))[:LONGEST_ID]
        parent = string(entry.get("parentId"))[:LONGEST_ID]
        previous = self.state.get("leaf")
        self.state["leaf"] = entry_id
        self._tree[entry_id] = _Node(self.line, parent)
        if previous is None or parent == previous:
            return
        self._load_earlier_lines()
        is_new_root = not parent and entry["type"] == "branch_summary"
        if is_new_root or (parent and parent in self._tree):
            self.note(rewound=self._lines_off_branch(entry_id))

    def _load_earlier_lines(self) -> None:
        """Add to the tree the entries from before this reader began."""
        if not self._lines_not_in_tree:
            return
        with open(self.found.path, "rb") as file:
            for number, line in enumerate(islice(file, self._lines_not_in_tree), 1):
                entry = parse_record(line)
                entry_id = string(entry.get("id"))[:LONGEST_ID]
                parent = string(entry.get("parentId"))[:LONGEST_ID]
                self._tree.setdefault(entry_id, _Node(number, parent))
        self._lines_not_in_tree = 0

    def _lines_off_branch(self, leaf: str) -> tuple[tuple[int, int], ...]:
        """Return the ranges of lines that are not on the way from the root to an entry."""
        ranges = []
        node = self._tree[leaf]
        while node.line > 1:
            parent = self._tree.get(node.parent) if node.parent else None
            if node.parent and (parent is None or parent.line >= node.line):
                break  # The parent's line is damaged, so nothing is known of what came before.
            parent = parent or _Node(1, "")  # A root follows the header.
            if parent.line + 1 < node.line:
                ranges.append((parent.line + 1, node.line - 1))
            node = parent
        return tuple(reversed(ranges))

    # Messages

    def _read_message(self, message: Record) -> list[Event]:
        """Return the events of a message, by its role."""
        role = required_string(message, "role")
        if role == "user":
            form = Form.SCRIPTED if self.transcript.subagent else Form.PROMPT
            return [Event(form, _as_typed(typed_text(message.get("content"))))]
        if role == "assistant":
            return self._read_reply(message)
        if role == "toolResult":
            return self._read_result(message)
        # The user has kept a `!!command` from the model, so klodmem keeps it out too.
        if role in _INJECTED_ROLES or message.get("excludeFromContext"):
            return []
        if role == "bashExecution":
            command = calls.typed_run(text_of(message.get("command")))
            output = text_of(message.get("output"))
            return [command, calls.exited(TYPED_COMMAND, output, integer(message.get("exitCode")))]
        return self.unknown("role", role)

    def _read_reply(self, message: Record) -> list[Event]:
        """Return the model's text, thinking and calls."""
        was_aborted = message.get("stopReason") == "aborted"
        if was_aborted:
            self.interrupt()
        content = message.get("content")
        if isinstance(content, str):
            return [Event(Form.REPLY, content)]
        events = []
        for block in tables(content):
            kind = required_string(block, "type")
            if kind == "text":
                events.append(Event(Form.REPLY, text_of(block.get("text"))))
            elif kind == "thinking":
                events.append(Event(Form.THINKING, text_of(block.get("thinking"))))
            elif kind != "toolCall":
                self.unknown("block", kind)
            elif self._is_klodmem_search(block):
                self.turn = Turn.AWAITING_KLODMEM
            elif not was_aborted:  # The calls of an aborted reply never ran.
                events.append(_read_call(block))
        return events

    def _is_klodmem_search(self, call: Record) -> bool:
        """Return whether a call is a script that asks klodmem. It would find itself later."""
        if call.get("name") != _SCRIPT_TOOL:
            return False
        source = string(table(call.get("arguments")).get("code"))
        return scripts.searches_klodmem(source) or "klodmem search" in source

    def _read_result(self, message: Record) -> list[Event]:
        """Return a call's result. For a script, the calls that it made come first."""
        call_id = identifier(message.get("toolCallId"))
        text = text_of(message.get("content"))
        is_error = bool(message.get("isError"))
        nested_calls = tables(table(message.get("nestedCalls")).get("calls"))
        if not nested_calls:
            return [calls.result(call_id, text, is_error=is_error)]

        printed = scripts.split_printed(_SCRIPT_FRAMING.sub("", text))
        if any(map(_is_klodmem_tool, nested_calls)):
            printed = []  # It is klodmem's own reply.
        outputs, rest = _assign_outputs(nested_calls, printed)
        events = []
        for number, nested in enumerate(nested_calls):
            nested_id = f"{call_id}/{number}"
            events.append(_read_call(nested | {"id": nested_id}))
            events.append(_nested_result(nested_id, nested, outputs.get(number)))
        # A failure that ended the script is reported once, as that of the call that failed.
        is_error = is_error and not any(event.form is Form.ERROR for event in events)
        events.append(calls.result(call_id, rest, is_error=is_error))
        return events


def _read_call(block: Record) -> Event:
    """Return a call, made by the model or by its script."""
    tool = string(block.get("name"))
    call_id = identifier(block.get("id"))
    return calls.tool_call(call_id, tool, block.get("arguments"), _TOOLS.get(tool, Form.CALL))


def _is_klodmem_tool(nested_call: Record) -> bool:
    """Return whether a script's call is one of klodmem's tools."""
    return scripts.searches_klodmem(string(nested_call.get("name")))


def _assign_outputs(
    nested_calls: list[Record], printed: list[str | CommandResult]
) -> tuple[dict[int, str], str]:
    """Return the outputs of a script's commands, by their number, and the rest that it printed.

    pi records no results of a script's calls, so they are matched with what was printed.
    """
    commands = [number for number, call in enumerate(nested_calls) if call.get("name") in _SHELLS]
    results = [piece for piece in printed if isinstance(piece, CommandResult)]
    if results and len(results) == len(commands):
        outputs = [result.output for result in results]
        rest = "\n".join(piece for piece in printed if isinstance(piece, str))
        return dict(zip(commands, outputs, strict=True)), rest
    everything = scripts.join_printed(printed).output
    if len(commands) == len(nested_calls) == 1:
        return {0: everything}, ""
    return {}, everything


def _nested_result(call_id: str, nested_call: Record, output: str | None) -> Event:
    """Return the result of a call that a script made."""
    if nested_call.get("status") != "error":
        return Event(Form.OUTPUT, output or "", call_id)
    # The recorded error is cut short. What the script printed may have more of it.
    error = text_of(nested_call.get("error"))
    return Event(Form.ERROR, max(error, output or "", key=len), call_id)


def _as_typed(prompt: str) -> str:
    """Return a prompt without the skill or the files that pi has put before it."""
    skill = _SKILL.match(prompt)
    if skill:
        return f"/skill:{skill[1]} {prompt[skill.end() :]}".rstrip()
    attached = _ATTACHED_FILES.match(prompt)
    if attached:
        return prompt[attached.end() :] or "[document]"
    return prompt
