"""Codex. A session is a rollout file, in one of two dialects.

In the older one, events tell what was said, and a call and its output are response items. In the paginated one, all of
that is in completed items, and the call itself may be only JavaScript. Messages among the response items are passed
over in both: they repeat the events, or are injected.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from klodmem._agents import calls
from klodmem._agents.base import LINE_LIMIT, Agent, Event, Reader, Record, file_stem, spread_name, text_of, typed_text
from klodmem._config import Places
from klodmem._disk.files import read_text
from klodmem._disk.listing import Listing
from klodmem._model import Caller, Form, Found, Source, Transcript, Turn

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell")
_TOOLS = {"update_plan": Form.TO_DO, **dict.fromkeys(("spawn_agent", "wait_agent", "send_input"), Form.DELEGATE)}
_PASSED_OVER = ("turn_context", "world_state", "token_usage_record")
_FILE_PREFIX = re.compile(r"\Arollout-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-")
_OUTPUT_HEAD = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Total output|Script).*\n)+Output:\n?"
)
_STATUS = re.compile(r"(?:exited with code|Exit code:) (-?\d+)")
_RUNNING = re.compile(r"running with session ID (\d+)")
_NOT_RUN = re.compile(r"(?i)[\w ]{0,40}?(?:failed|rejected|error:|denied)")


class Codex(Agent):
    name = "codex"
    title = "Codex"
    variable = "CODEX_HOME"
    default_folder = ".codex"
    history_pattern = "*sessions/**/rollout-*"
    instruction_files = ("AGENTS.md", "AGENTS.override.md")
    registration = "codex mcp add klodmem -- klodmem"

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        for folder in ("sessions", "archived_sessions"):
            listing.add_sessions(Found(os.path.join(root, folder), Source.TRANSCRIPT, self.name, origin))
        if listing.poll(index := os.path.join(root, "session_index.jsonl")):
            titles = _titles(index)
            for path, found in listing.files.items():
                if found.agent == self.name and found.origin == origin:
                    listing.files[path] = found._replace(title=titles.get(_id_of(path), ""))
        for name in self.instruction_files:
            listing.add_optional(Found(os.path.join(root, name), Source.INSTRUCTIONS, self.name, origin))
        listing.add_optional_tree(Found(os.path.join(root, "memories"), Source.MEMORY, self.name, origin))

    def reader(self, found: Found, transcript: Transcript | None, state: dict[str, Any]) -> Reader:
        return _Rollout(found, transcript, state)

    def resume(self, transcript: Transcript) -> list[str]:
        return ["codex", "resume", transcript.session]

    def caller(self, client: str, meta: Mapping[str, Any], places: Places) -> Caller | None:
        turn = meta.get("x-codex-turn-metadata")
        session = meta.get("threadId") or (turn.get("session_id") if isinstance(turn, dict) else None)
        if isinstance(session := session or places.environ.get("CODEX_THREAD_ID"), str):
            return Caller(session=session, agent=self.name)
        return super().caller(client, meta, places)


def _id_of(path: str) -> str:
    return _FILE_PREFIX.sub("", file_stem(path))


def _titles(index: str) -> dict[str, str]:
    titles = {}
    for line in read_text(index, LINE_LIMIT).split("\n"):
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            titles[entry["id"]] = text_of(entry["thread_name"])
    return titles


class _Rollout(Reader):
    def start(self) -> Transcript:
        own = _id_of(self.found.path)  # that of a reverted thread is `<id>_<id>`
        return Transcript(spread_name(own), own.partition("_")[0])

    def read(self, record: Record) -> list[Event]:
        kind, payload = record["type"], record.get("payload") or {}
        if kind == "session_meta":
            self._meta(payload)
        elif self._is_copied(payload):
            pass
        elif kind == "event_msg":
            return self._event(payload)
        elif kind == "response_item":
            return self._response(payload)
        elif kind == "compacted":
            return [Event(Form.SUMMARY, text_of(payload.get("message")))]
        elif kind not in _PASSED_OVER:
            self.unknown("type", kind)
        return []

    def _meta(self, meta: Record) -> None:
        if "id" in self.state:
            self.state["is_copying"] = meta.get("id") != self.state["id"]
            return
        self.state |= {"id": text_of(meta.get("id")), "is_paginated": meta.get("history_mode") == "paginated"}
        self.began_in(meta.get("cwd"), (meta.get("git") or {}).get("branch"))
        source = meta.get("source")
        self.note(is_scripted=source == "exec", session=self.state["id"] or self.transcript.session)
        if isinstance(source, dict) and "subagent" in source:
            spawn = source["subagent"].get("thread_spawn", {}) if isinstance(source["subagent"], dict) else {}
            parent = meta.get("parent_thread_id") or spawn.get("parent_thread_id") or self.state["id"]
            self.note(subagent=self.state["id"], session=text_of(parent), parent=spread_name(text_of(parent)))

    def _is_copied(self, payload: Record) -> bool:
        """An older fork begins with its parent's header and history. Ids sort by time, so its own turns sort after it."""
        if payload.get("type") == "task_started" and text_of(payload.get("turn_id")) > self.state.get("id", ""):
            self.state["is_copying"] = False
        return bool(self.state.get("is_copying"))

    def _event(self, event: Record) -> list[Event]:
        kind = event["type"]
        if kind == "item_completed":
            return self._item(event["item"])
        if kind == "user_message":
            has_picture = event.get("images") or event.get("local_images")
            return _prompt(text_of(event.get("message")) or ("[image]" if has_picture else ""))
        if kind == "agent_message":
            return [Event(Form.REPLY, text_of(event.get("message")))]
        if kind == "exec_command_end" and (call := self.take("running", str(event.get("process_id")))):
            self.remember("ended", str(event.get("process_id")), True)
            return [calls.exited(call, text_of(event.get("aggregated_output")), event.get("exit_code"))]
        if kind == "thread_name_updated":
            self.note(title=text_of(event.get("thread_name")))
        elif kind == "turn_aborted":
            self.interrupt()
        return []

    def _item(self, item: Record) -> list[Event]:
        kind, call = item["type"], str(item.get("id"))
        if kind == "UserMessage":
            return _prompt(typed_text(item.get("content")))
        if kind in ("AgentMessage", "Plan"):
            return [Event(Form.REPLY, text_of(item.get("content") or item.get("text")))]
        if kind not in _ACTIONS or self.take("told", call):
            return []
        # This item tells all that its own call would, or the script that it is part of.
        for held in [call] if call in self.state.get("held", {}) else [self.state.get("script", "")]:
            self.remember("held", held, None)
        return _ACTIONS[kind](call, item)

    def _response(self, item: Record) -> list[Event]:
        kind, call = item["type"], str(item.get("call_id"))
        if kind == "reasoning":
            return [Event(Form.THINKING, text_of(item.get("summary")))]
        if kind.endswith("_call_output"):
            return self._output(call, item)
        if not kind.endswith("_call"):
            return []
        if item.get("name") == "exec":
            self.state["script"] = call
        elif not self.state.get("is_paginated") or "call_id" not in item:
            self.remember("told", call, True)
            return self._call(item)
        self.remember("held", call, self.offset)  # until it is clear that no item tells of it
        self.turn = Turn.ASKING if "klodmem" in json.dumps(item) else Turn.OPEN
        return []

    def _call(self, item: Record) -> list[Event]:
        call, tool = str(item.get("call_id")), text_of(item.get("name")) or item["type"].removesuffix("_call")
        arguments = _arguments(item)
        if tool == "apply_patch":
            return calls.patch(call, tool, text_of(arguments.get("input") or arguments.get("content")))
        if tool in _SHELLS:
            return [calls.run(call, tool, _command_line(arguments.get("cmd") or arguments.get("command")))]
        if tool == "write_stdin":
            self.remember("polls", call, str(arguments.get("session_id")))
            if not arguments.get("chars"):
                return []
        name = text_of(item.get("namespace")) + tool
        return [calls.tool_call(call, name, arguments, _TOOLS.get(tool, Form.CALL))]

    def _output(self, call: str, item: Record) -> list[Event]:
        events = []
        self.take("told", call)
        if call in self.state.get("held", {}):
            if (offset := self.take("held", call)) is None:
                return []
            events = self._call(self.record_at(offset)["payload"])
        if process := self.take("polls", call):  # more of a command that was still running
            if self.take("ended", process):
                return events
            call = self.take("running", process) or call
        head, result = _result(call, item.get("output"))
        if running := _RUNNING.search(head):
            self.remember("running", running[1], call)
        return [*events, result._replace(is_partial=bool(running))]


def _prompt(text: str) -> list[Event]:
    """The desktop app may put a list of files first."""
    files, marker, request = text.partition("## My request for Codex:")
    return [Event(Form.PROMPT, request.strip() if marker and files.lstrip().startswith("#") else text)]


def _arguments(item: Record) -> Record:
    given = item.get("arguments") or item.get("action") or item.get("input")
    with suppress(ValueError, TypeError):
        given = json.loads(given or "")
    return given if isinstance(given, dict) else {"content": given}


def _command_line(command: object) -> str:
    if not isinstance(command, list):
        return text_of(command)
    is_in_shell = len(command) > 2 and command[-2] in ("-lc", "-c", "-Command")
    return text_of(command[-1]) if is_in_shell else shlex.join(command)


def _result(call: str, output: object) -> tuple[str, Event]:
    """The lines that Codex puts before an output, and the result itself."""
    text = text_of(output)
    if text.startswith('{"output":'):
        with suppress(ValueError, KeyError):
            table = json.loads(text)
            return "", calls.exited(call, text_of(table["output"]), table["metadata"].get("exit_code"))
    head = _OUTPUT_HEAD.match(text)
    if head and (status := _STATUS.search(head[0])):
        return head[0], calls.exited(call, text[head.end() :], int(status[1]))
    form = Form.ERROR if _NOT_RUN.match(text) else Form.OUTPUT
    return (head[0], Event(form, text[head.end() :], call)) if head else ("", Event(form, text, call))


def _command(call: str, item: Record) -> list[Event]:
    status = item.get("exit_code") or int(item.get("status") == "failed")
    run = calls.run(call, "exec_command", _command_line(item.get("command")))
    return [run, calls.exited(call, text_of(item.get("aggregated_output")), status)]


def _file_change(call: str, item: Record) -> list[Event]:
    events = []
    for path, change in item["changes"].items():
        diff = text_of(change.get("unified_diff") or change.get("content"))
        events.append(Event(Form.EDIT, f"apply_patch {path}\n{diff}", call, "apply_patch", path))
    form = Form.OUTPUT if item.get("status", "completed") == "completed" else Form.ERROR
    return [*events, Event(form, text_of(item.get("stdout")) + text_of(item.get("stderr")), call)]


def _server_call(call: str, item: Record) -> list[Event]:
    asked = calls.tool_call(call, f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments"), Form.CALL)
    if error := item.get("error"):
        return [asked, Event(Form.ERROR, text_of(error.get("message")), call)]
    return [asked, Event(Form.OUTPUT, text_of((item.get("result") or {}).get("content")), call)]


_ACTIONS = {"CommandExecution": _command, "FileChange": _file_change, "McpToolCall": _server_call}
