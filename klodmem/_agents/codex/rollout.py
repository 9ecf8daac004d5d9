"""A Codex session's records as events.

What was said is taken from events: `user_message` and the like in old files, and completed items in new ones.
Messages among the response items repeat those, or are injected. Calls and their outputs are response items.
A call may be a script in JavaScript; then completed items tell what it did, and stand in its place.
"""

import re

from klodmem._agents.base import (
    DECLINED,
    REMEMBERED,
    Event,
    Reader,
    Record,
    spread_name,
    text_of,
    typed_text,
)
from klodmem._agents.calls import SEARCH_TOOLS
from klodmem._agents.codex import tools
from klodmem._agents.codex.threads import rollout_id
from klodmem._model import Form, Transcript, Turn

_FILE_PREFIX = re.compile(r"\Arollout-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-")
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # these sort by time
_CONTENT = ("call_id", "message", "content", "text", "summary", "arguments", "input", "output")
_REQUEST = re.compile(r"(?m)^## My request(?: for Codex)?:\s*")
# Of records, events, items and response items alike: those that are bookkeeping, or repeat another.
_PASSED_OVER = frozenset(
    """additional_tools agent_reasoning agent_reasoning_raw_content collab_agent_interaction_end collab_agent_spawn_end
    collab_close_end collab_resume_end collab_waiting_end compaction compaction_summary context_compacted
    context_compaction dynamic_tool_call_request dynamic_tool_call_response dynamic_tools_updated entered_review_mode
    error exited_review_mode ghost_snapshot guardian_assessment image_generation_call image_generation_end
    inter_agent_communication_metadata message security_risk_score sub_agent_activity task_complete thread_goal_updated
    thread_settings_applied token_count token_usage_record tool_search_call tool_search_output turn_context
    view_image_tool_call web_search_end world_state CollabAgentToolCall ContextCompaction DynamicToolCall
    EnteredReviewMode ExitedReviewMode Extension HookPrompt ImageGeneration ImageView Reasoning SubAgentActivity
    WebSearch""".split()
)


class RolloutReader(Reader):
    def start(self) -> Transcript:
        own = rollout_id(self.found.path)
        return Transcript(spread_name(own), own.partition("_")[0])

    def identify(self, record: Record) -> str:
        """Records have no ids. The turn and the content stay the same in a fork, and in the other dialect."""
        item = record["payload"].get("item") or record["payload"]
        is_users = item.get("type") in ("user_message", "UserMessage")
        content = [text_of(item[name]) for name in _CONTENT if item.get(name)]
        place = f"{self.state.get('turn')} {self.state.get('prompts_in_turn')} {is_users}"
        return f"{place} {' '.join(content) or item.get('id') or item}"

    def read(self, record: Record) -> list[Event]:
        kind, payload = record["type"], record.get("payload")
        if not isinstance(payload, dict):
            return self.unknown("type", kind)
        if kind == "session_meta":
            return self._meta(payload)
        if self.state.get("has_copy") and record.get("ordinal", 0) < self.state.get("own_from", 0):
            return []  # a new subagent's copy lacks the items that tell what happened
        if kind == "event_msg":
            return self._event(payload["item"] if payload["type"] == "item_completed" else payload)
        if kind == "response_item":
            return self._response(payload)
        if kind == "compacted":
            return [Event(Form.SUMMARY, text_of(payload.get("message")))]
        if kind == "inter_agent_communication":
            return [Event(Form.REPORT, text_of(payload.get("content")))]
        return self._other("type", kind)

    def _other(self, what: str, kind: str) -> list[Event]:
        return [] if kind in _PASSED_OVER else self.unknown(what, kind)

    def _meta(self, meta: Record) -> list[Event]:
        """A fork may have its parent's header second, and then its parent's history."""
        own, source, is_first = (
            text_of(meta.get("id"))[:200],
            meta.get("source"),
            "turn" not in self.state,
        )
        is_subagent = bool(meta.get("parent_thread_id")) or (
            isinstance(source, dict) and "custom" not in source
        )
        self.state |= {
            "turn": own,
            "prompts_in_turn": 0,
            "is_by_agent": is_subagent,
            "has_copy": not is_first,
        }
        if not is_first:
            return []
        self.began_in(meta.get("cwd"), (meta.get("git") or {}).get("branch"))
        self.note(remote=text_of((meta.get("git") or {}).get("repository_url")))
        self.note(is_scripted=source == "exec", session=own or self.transcript.session)
        self.state["has_items"] = meta.get("history_mode") == "paginated"
        self.state["own_from"] = meta.get("subagent_history_start_ordinal") or 0
        if is_subagent:
            parent = _parent_of(meta) or own
            self.note(subagent=own, session=parent, parent=spread_name(parent))
        return []

    # What was said

    def _event(self, event: Record) -> list[Event]:
        kind = event["type"]
        if kind == "user_message" and event.get("kind") in (None, "plain"):
            has_picture = event.get("images") or event.get("local_images")
            return self._prompt(text_of(event.get("message")) or ("[image]" if has_picture else ""))
        if kind == "UserMessage":
            return self._prompt(typed_text(event.get("content")))
        if kind in ("agent_message", "AgentMessage", "Plan"):
            text = text_of(event.get("message") or event.get("content") or event.get("text"))
            return [Event(Form.REPLY, text, is_interim=event.get("phase") == "commentary")]
        if kind in tools.ACTIONS:
            return self._action(event)
        if kind == "task_started":
            self._begin_turn(text_of(event.get("turn_id"))[:200])
        elif kind == "thread_rolled_back":
            self._roll_back(event["num_turns"])
        elif kind == "thread_name_updated":
            self.note(title=text_of(event.get("thread_name")))
        elif kind == "turn_aborted":
            self.interrupt()
        elif kind != "user_message":
            self._other("event", kind)
        return []

    def _begin_turn(self, turn: str) -> None:
        if _TIMED_ID.match(turn):
            self.state |= {"turn": turn, "prompts_in_turn": 0}
        if self.transcript.subagent and not (
            _TIMED_ID.match(turn) and turn < self.transcript.subagent
        ):
            self.state["is_by_agent"] = True  # the copy of its parent's history has ended

    def _roll_back(self, turns: int) -> None:
        lines = self.state.get("prompt_lines", [])
        if turns > 0 and (undone := lines[-turns:]):
            self.rewind_to(undone[0])
            del lines[-turns:]

    def _prompt(self, text: str) -> list[Event]:
        state = self.state
        state["prompts_in_turn"] = state.get("prompts_in_turn", 0) + 1
        state["prompt_lines"] = [*state.get("prompt_lines", [])[-REMEMBERED:], self.line]
        if state.get("is_by_agent"):
            self.turn = Turn.OPEN
            return []
        if text.startswith(("<heartbeat>", "<codex_delegation>")):
            return [Event(Form.SCRIPTED, text)]
        if text.startswith("PLEASE IMPLEMENT THIS PLAN:"):
            return [Event(Form.PLAN, text)]
        if text.lstrip().startswith(("#", "<")) and (request := _REQUEST.search(text)):
            text = text[request.end() :] or "[document]"  # the apps put a list of files first
        return [Event(Form.PROMPT, text)]

    # What was done

    def _response(self, item: Record) -> list[Event]:
        kind, call = item["type"], str(item.get("call_id"))[:200]
        if kind == "reasoning":
            return [Event(Form.THINKING, text_of(item.get("summary")))]
        if kind == "agent_message":  # from another agent
            header, marker, message = text_of(item.get("content")).partition("\nPayload:\n")
            return [Event(Form.REPORT, message if marker else header)]
        if kind in ("function_call_output", "custom_tool_call_output"):
            return self._output(call, item.get("output"))
        if kind == "custom_tool_call" and item.get("name") == "exec":
            return self._hold_script(call, text_of(item.get("input")))
        if kind in ("function_call", "custom_tool_call", "local_shell_call", "web_search_call"):
            return self._call(call, item)
        return self._other("response item", kind)

    def _call(self, call: str, item: Record) -> list[Event]:
        events = tools.call(call, item)
        self.remember("direct", call, True)
        if process := events[0].process:
            self.remember("polls", call, process)
        return events

    def _hold_script(self, call: str, script: str) -> list[Event]:
        """It is shown only if items do not tell of all that it does. One that asks klodmem is never shown."""
        is_asking = "klodmem" in script and any(name in script for name in SEARCH_TOOLS)
        self.turn = Turn.ASKING if is_asking else Turn.OPEN
        self.remember("scripts", call, None if is_asking else self.offset)
        self.state |= {"script": call, "untold": max(len(tools.SCRIPTED_CALL.findall(script)), 1)}
        return []

    def _action(self, item: Record) -> list[Event]:
        call = str(item.get("call_id") or item.get("id"))[:200]
        events = tools.ACTIONS[item["type"]](call, item)
        if started_by := self.take("running", process := str(item.get("process_id"))):
            self.remember("ended", process, True)
            return [events[-1]._replace(call=started_by)]
        if self.recall("direct", call):
            return []  # the call has records of its own
        self.state["untold"] = self.state.get("untold", 0) - 1
        return events

    def _output(self, call: str, output: object) -> list[Event]:
        events = [tools.result(call, output, self.tool_of(call))]
        if call in self.state.get("scripts", {}):
            events = self._end_script(
                call, events[0], is_running=text_of(output).startswith("Script running")
            )
        if not events:
            return []
        if process := self.take("polls", call):
            if self.take("ended", process):
                return []  # an item has given all of the output
            if not events[-1].process:
                self.take("running", process)
        elif events[-1].process:
            self.remember("running", events[-1].process, call)
        if events[-1].text == DECLINED:
            self.interrupt()
        return events

    def _end_script(self, call: str, result: Event, *, is_running: bool) -> list[Event]:
        offset = self.take("scripts", call)
        is_told = call == self.state["script"] and self.state["untold"] <= 0
        will_be_told = is_running and self.state.get("has_items")
        if offset is None or will_be_told or (is_told and result.form is not Form.ERROR):
            return []
        return tools.script(call, text_of(self.record_at(offset)["payload"].get("input")), result)


def _parent_of(meta: Record) -> str:
    """The session at the top, where the header names it."""
    if meta.get("session_id", meta["id"]) != meta["id"]:
        return text_of(meta["session_id"])
    table = meta
    for name in ("source", "subagent", "thread_spawn"):
        if not table.get("parent_thread_id") and isinstance(table.get(name), dict):
            table = table[name]
    return text_of(table.get("parent_thread_id"))
