"""The records of a Codex thread as events.

Prompts and replies are taken from `event_msg` records: `user_message` and the like in the legacy
dialect, and completed items in the paginated one. The messages among the `response_item` records
only repeat those, or are injected. Calls and their outputs are response items.

A call may be a script in JavaScript. It is held back until its output comes, and is left out if
completed items have by then reported all that it did.
"""

import os
import re

from klodmem._agents import scripts
from klodmem._agents.agent import file_stem, hashed_name
from klodmem._agents.codex import talk, tools
from klodmem._agents.codex.threads import codex_folder_of, imported_from, rollout_id, thread_id
from klodmem._agents.fields import (
    Record,
    identifier,
    integer,
    required_string,
    required_table,
    string,
    table,
    text_of,
    typed_text,
)
from klodmem._agents.reader import DECLINED, LONGEST_ID, REMEMBERED, Event, Reader
from klodmem._errors import BadRecordError
from klodmem._model import Form, Transcript, Turn

# The start of a version 7 UUID. Such ids sort by time.
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_IMPORTED_TURN = "external-import-turn"
_END_OF_IMPORT = "<EXTERNAL SESSION IMPORTED>"
_PROMPTS = ("user_message", "UserMessage")
_REPLIES = ("agent_message", "AgentMessage", "Plan")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# The fields whose text identifies a record.
_CONTENT_FIELDS = "call_id message content text summary arguments input output".split()
# The types of records, events and items that are bookkeeping, or that repeat another record.
_PASSED_OVER = frozenset(
    """additional_tools agent_reasoning agent_reasoning_raw_content collab_agent_interaction_end
    collab_agent_spawn_end collab_close_end collab_resume_end collab_waiting_end compaction
    compaction_summary compaction_trigger configuration_update context_compacted context_compaction
    dynamic_tool_call_request dynamic_tool_call_response dynamic_tools_updated entered_review_mode
    error exited_review_mode ghost_snapshot guardian_assessment image_generation_call
    image_generation_end inter_agent_communication_metadata message retained_context
    security_risk_score sub_agent_activity task_complete thread_goal_updated
    thread_settings_applied token_count token_usage_record tool_search_call tool_search_output
    turn_context view_image_tool_call web_search_end world_state CollabAgentToolCall
    ContextCompaction DynamicToolCall EnteredReviewMode ExitedReviewMode Extension HookPrompt
    ImageGeneration ImageView Reasoning SubAgentActivity WebSearch""".split()
)


class RolloutReader(Reader):
    """Reads one rollout file."""

    def start(self) -> Transcript:
        path = self.found.path
        return Transcript(hashed_name(rollout_id(path)), thread_id(path))

    def identify(self, record: Record) -> str:
        """Return an id made of the record's turn and content.

        Records have no ids of their own. These two stay the same in a fork, and in the other
        dialect.
        """
        return _record_id(record, self.state.get("turn"), self.state.get("prompts_in_turn"))

    def identify_formerly(self, record: Record) -> str:
        # Earlier releases took a repeated header for the start of a turn, under the thread's id.
        former = self.state.get("former_turn")
        return _record_id(record, former["id"], former["prompts"]) if former else ""

    def read(self, record: Record) -> list[Event]:
        kind = required_string(record, "type")
        payload = record.get("payload")
        if not isinstance(payload, dict):
            return self._pass_over("type", kind)
        if kind == "session_meta":
            self._read_header(payload)
            return []
        if self._is_inherited(record):
            return []
        if kind == "event_msg":
            return self._read_event(payload)
        if kind == "response_item":
            return self._read_response_item(payload)
        if kind == "compacted":
            return [Event(Form.SUMMARY, text_of(payload.get("message")))]
        if kind == "inter_agent_communication":
            return [Event(Form.REPORT, text_of(payload.get("content")))]
        if kind == "realtime_item":
            return _read_speech(payload)
        return self._pass_over("type", kind)

    def _pass_over(self, what: str, kind: str) -> list[Event]:
        """Return no events, and count the record unless it is known to hold no conversation."""
        if kind in _PASSED_OVER:
            return []
        return self.unknown(what, kind)

    # Headers and turns

    def _read_header(self, header: Record) -> None:
        """Read a `session_meta`. After its own, a fork has its parent's, and then that history."""
        thread_id = string(header.get("id"))[:LONGEST_ID]
        if self.recall("headers", thread_id):
            # The app writes a header again when a setting changes, even in mid-turn.
            self.state["former_turn"] = {"id": thread_id, "prompts": 0}
            return
        self.remember("headers", thread_id, True)
        is_first = "turn" not in self.state
        self._enter_turn(thread_id)
        self.state["is_by_agent"] = _is_subagent(header)
        self.state["has_copy"] = not is_first
        if not is_first:
            return
        git = table(header.get("git"))
        self.note_folder(header.get("cwd"))
        self.note(
            session=thread_id or self.transcript.session,
            branch=string(git.get("branch")),
            remote=string(git.get("repository_url")),
            is_scripted=header.get("source") == "exec",
        )
        self.state["has_items"] = header.get("history_mode") == "paginated"
        self.state["own_from"] = integer(header.get("subagent_history_start_ordinal"))
        if _is_subagent(header):
            parent = _parent_of(header) or thread_id
            self.note(subagent=thread_id, session=parent, parent=hashed_name(parent))

    def _is_inherited(self, record: Record) -> bool:
        """Return whether a record is context that a paginated subagent got from its parent."""
        if not self.state.get("has_copy"):
            return False
        return bool(integer(record.get("ordinal")) < self.state["own_from"])

    def _enter_turn(self, turn: str) -> None:
        """Start counting prompts under a new id."""
        self.state["turn"] = turn
        self.state["prompts_in_turn"] = 0
        self.state.pop("former_turn", None)

    def _begin_turn(self, turn: str) -> None:
        """Note the start of a turn, and whose prompts it has."""
        is_timed = bool(_TIMED_ID.match(turn))
        if is_timed:
            self._enter_turn(turn)
        self.state["is_duplicate"] = turn.startswith(_IMPORTED_TURN) and self._has_original()
        subagent = self.transcript.subagent
        # The turns that a subagent has copied from its parent are older than its own id.
        is_copied = is_timed and turn < subagent
        if subagent and not is_copied:
            self.state["is_by_agent"] = True

    def _has_original(self) -> bool:
        """Return whether klodmem has the Claude Code session that this thread was imported from.

        If it does, the imported turns are left out: `forget` could not tell that they are copies.
        """
        if "has_original" not in self.state:
            original = imported_from(self.found.path)
            self.state["has_original"] = (
                not original  # Codex writes its list of imports last, so this one is new.
                or os.path.exists(original)
                or self.has_claude_session(file_stem(original))
            )
        return bool(self.state["has_original"])

    def _roll_back(self, turns: int) -> None:
        """Mark the latest turns as undone."""
        prompt_lines = self.state.get("prompt_lines")
        if turns > 0 and prompt_lines:
            first_undone = max(len(prompt_lines) - turns, 0)
            self.undo_from(prompt_lines[first_undone])
            del prompt_lines[first_undone:]

    # Events and completed items

    def _read_event(self, event: Record) -> list[Event]:
        """Read an `event_msg`, or the completed item in one."""
        if event.get("type") == "item_completed":
            event = required_table(event, "item")
        kind = required_string(event, "type")
        if kind in _PROMPTS:
            return self._read_prompt(event)
        if kind in _REPLIES:
            return self._read_reply(event)
        if kind in tools.ACTIONS:
            return self._read_action(event)
        if kind == "task_started":
            self._begin_turn(string(event.get("turn_id"))[:LONGEST_ID])
        elif kind == "thread_rolled_back":
            self._roll_back(integer(event.get("num_turns")))
        elif kind == "thread_name_updated":
            self.note(title=string(event.get("thread_name")))
        elif kind == "turn_aborted":
            self.interrupt()
        else:
            self._pass_over("event", kind)
        return []

    def _read_prompt(self, event: Record) -> list[Event]:
        """Return a prompt, unless Codex injected it or an agent gave it to its subagent."""
        if event.get("kind") not in (None, "plain"):
            return []
        self.state["prompts_in_turn"] = self.state.get("prompts_in_turn", 0) + 1
        if "former_turn" in self.state:
            self.state["former_turn"]["prompts"] += 1
        prompt_lines = self.state.setdefault("prompt_lines", [])
        prompt_lines.append(self.line)
        del prompt_lines[:-REMEMBERED]
        if self.state.get("is_duplicate"):
            return []
        if self.state.get("is_by_agent"):
            self.turn = Turn.OPEN
            return []
        text = text_of(event.get("message")) or typed_text(event.get("content"))
        if not text and (event.get("images") or event.get("local_images")):
            text = "[image]"
        return [talk.read_prompt(text, codex_folder_of(self.found.path))]

    def _read_reply(self, event: Record) -> list[Event]:
        """Return a reply or a plan."""
        if self.state.get("is_duplicate"):
            return []
        text = text_of(event.get("message") or event.get("content") or event.get("text"))
        if text == _END_OF_IMPORT:
            return []
        return talk.read_reply(text, is_interim=event.get("phase") == "commentary")

    def _read_action(self, item: Record) -> list[Event]:
        """Return a command, patch or server call that has ended, unless other records have it."""
        call_id = identifier(item.get("call_id") or item.get("id"))[:LONGEST_ID]
        events = tools.ACTIONS[item["type"]](call_id, item)
        process = identifier(item.get("process_id"))
        started_by = self.take("running", process)
        if started_by:
            # Its call was shown when it began, so only the result is new.
            self.remember("ended", process, True)
            return [events[-1]._replace(call_id=started_by)]
        if self.recall("direct", call_id):
            return []  # The model made the call itself, and it has response items of its own.
        self.state["unreported_calls"] = self.state.get("unreported_calls", 0) - 1
        return events

    # Response items

    def _read_response_item(self, item: Record) -> list[Event]:
        """Return the model's reasoning, a call, an output, or a message from another agent."""
        kind = required_string(item, "type")
        if kind == "reasoning":
            return [Event(Form.THINKING, text_of(item.get("summary")))]
        if kind == "agent_message":
            header, marker, message = text_of(item.get("content")).partition("\nPayload:\n")
            return [Event(Form.REPORT, message if marker else header)]
        call_id = identifier(item.get("call_id"))[:LONGEST_ID]
        if kind in _OUTPUTS:
            return self._read_output(call_id, item.get("output"))
        if kind == "custom_tool_call" and item.get("name") == "exec":
            self._hold_script(call_id, text_of(item.get("input")))
            return []
        if kind in _CALLS:
            events = tools.read_call(call_id, item)
            self.remember("direct", call_id, True)
            self._note_poll(events[0])
            return events
        return self._pass_over("response item", kind)

    def _note_poll(self, event: Event) -> None:
        """Remember the process for whose output a call asks, if it does."""
        if event.process:
            self.remember("polls", event.call_id, event.process[:LONGEST_ID])

    def _read_output(self, call_id: str, output: object) -> list[Event]:
        """Return a call's result, with the script before it if that was held back."""
        result = tools.read_output(call_id, output, self.tool_of(call_id))
        if call_id in self.state.get("scripts", ()):
            events = self._release_script(result)
        elif tools.is_running_script(self.recall("polls", call_id) or ""):
            events = self._read_awaited_script(result)
        elif self.take("ended", self.recall("polls", call_id) or ""):
            events = []  # An item has given all of that command's output.
        else:
            events = [result]
        if events:
            self._track_process(events[-1])
            if events[-1].text == DECLINED:
                self.interrupt()
        return events

    def _track_process(self, result: Event) -> None:
        """Keep the table of running commands up to date, for the items that end them."""
        polled = self.take("polls", result.call_id)
        if polled and not result.process:
            self.take("running", polled)
        elif result.process and not self.recall("running", result.process):
            self.remember("running", result.process, result.call_id)

    # Scripts

    def _hold_script(self, call_id: str, source: str) -> None:
        """Remember where a script is. One that asks klodmem is never shown, and has no offset."""
        is_search = scripts.searches_klodmem(source)
        self.turn = Turn.AWAITING_KLODMEM if is_search else Turn.OPEN
        self.remember("scripts", call_id, None if is_search else self.offset)
        self.state["latest_script"] = call_id
        self.state["unreported_calls"] = max(tools.count_calls(source), 1)

    def _script_at(self, offset: int) -> str:
        """Return the text of the script whose record starts at an offset."""
        payload = table(self.record_at(offset).get("payload"))
        return text_of(payload.get("input"))

    def _release_script(self, output: Event) -> list[Event]:
        """Return a script and its output, unless items report all that it does."""
        offset = self.take("scripts", output.call_id)
        is_running = tools.is_running_script(output.process)
        if offset is None:
            if is_running:
                self.remember("searches", output.process, True)
            return []
        if is_running and self.state.get("has_items"):
            return []  # The items are still to come.
        is_latest = output.call_id == self.state["latest_script"]
        is_reported = is_latest and self.state["unreported_calls"] <= 0
        if is_reported and output.form is not Form.ERROR:
            return []

        source = self._script_at(offset)
        script = tools.read_script(output.call_id, source)
        if self.take("ended", script.process):
            # It polled a command, and an item has reported how that ended.
            return [script._replace(process=""), tools.as_mere_output(output)]
        self._note_poll(script)
        if is_running:
            self.remember("cells", output.process, offset)
        return [script, tools.with_printed_results(output, source)]

    def _read_awaited_script(self, output: Event) -> list[Event]:
        """Return the output of `wait`, which is more of what a running script has printed."""
        cell = self.recall("polls", output.call_id)
        if self.recall("searches", cell):
            return []  # It is klodmem's own reply.
        offset = self.recall("cells", cell)
        if offset is None:
            result = tools.as_mere_output(output)
        else:
            result = tools.with_printed_results(output, self._script_at(offset))
        return [result._replace(text=result.text or "[no output]")]


def _record_id(record: Record, turn: object, prompts_in_turn: object) -> str:
    """Return the id of a record at a place in a thread."""
    payload = table(record.get("payload"))
    item = table(payload.get("item")) or payload
    is_prompt = item.get("type") in _PROMPTS
    return f"{turn} {prompts_in_turn} {is_prompt} {_content_of(item)}"


def _content_of(item: Record) -> str:
    """Return the text by which an item is known again."""
    texts = [text_of(item[field]) for field in _CONTENT_FIELDS if item.get(field)]
    try:
        return " ".join(texts) or str(item.get("id") or item)
    except RecursionError as error:
        raise BadRecordError("it is nested too deeply") from error


def _read_speech(item: Record) -> list[Event]:
    """Return what the user or Codex said aloud. Other items of a voice call have no text."""
    if item.get("type") != "transcript_segment":
        return []
    form = Form.ASIDE if item.get("role") == "user" else Form.REPLY
    return [Event(form, text_of(item.get("text")).strip())]


def _is_subagent(header: Record) -> bool:
    """Return whether another thread started the one with this header."""
    source = header.get("source")
    has_agent_source = isinstance(source, dict) and "custom" not in source
    return has_agent_source or bool(header.get("parent_thread_id"))


def _parent_of(header: Record) -> str:
    """Return the id of the top thread above a subagent, or else of its parent, or ""."""
    top = string(header.get("session_id"))
    if top and top != header.get("id"):
        return top
    # Each version of Codex has put the parent's id at another depth.
    source = table(header.get("source"))
    subagent = table(source.get("subagent"))
    for fields in (header, source, subagent, table(subagent.get("thread_spawn"))):
        parent = string(fields.get("parent_thread_id"))
        if parent:
            return parent
    return ""
