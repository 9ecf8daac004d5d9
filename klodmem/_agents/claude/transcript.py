"""Claude Code's transcript records as events."""

import os
import re
from collections.abc import Callable
from typing import Any

from klodmem._agents import calls
from klodmem._agents.base import (
    DECLINED,
    LINE_LIMIT,
    Event,
    Reader,
    Record,
    file_stem,
    text_of,
    typed_text,
)
from klodmem._agents.claude import speech
from klodmem._agents.claude.prompt_queue import PromptQueue
from klodmem._agents.fields import placeholders
from klodmem._disk.files import printable, read_text
from klodmem._disk.projects import has_slug
from klodmem._model import Form, SourceFile, Transcript, Turn
from klodmem._text.clean import one_line
from klodmem._text.keys import key, prompt_key, to_hex

TOOLS = {
    **dict.fromkeys(("Bash", "PowerShell"), Form.RUN),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), Form.EDIT),
    **dict.fromkeys(("Read", "NotebookRead", "ToolSearch", "Skill"), Form.READ),
    **dict.fromkeys(("Agent", "Task", "SendMessage"), Form.DELEGATE),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate"), Form.TO_DO),
    "ExitPlanMode": Form.PROPOSAL,
}
_BOOKKEEPING = frozenset(
    """agent-color agent-name agent-setting api-request api-request-blob api-request-route api-request-shape
    atis-latch attribution-snapshot bridge-session content-replacement cost-state data-flow-incomplete
    data-flow-records ended-by-model file-history-delta file-history-snapshot isolation-latch last-prompt memory-mode
    mode permission-mode progress session-owner tag tools-used worktree-state""".split()
)
# The field of each block that holds its text.
_SPOKEN = {
    "text": (Form.REPLY, "text"),
    "thinking": (Form.THINKING, "thinking"),
    "compaction": (Form.SUMMARY, "content"),
}
_TEXTLESS_BLOCKS = ("image", "document", "redacted_thinking", "web_search_tool_result")
# A title gives way only to one of the same rank or a higher one.
_TITLES = {
    "summary": (1, "summary"),
    "ai-title": (2, "aiTitle"),
    "custom-title": (3, "customTitle"),
}
_ASKING = (Form.PROMPT, Form.PLAN, Form.SCRIPTED)
_SAVED_OUTPUT = re.compile(r"[^\n]{0,200}saved to:? [^\n]{0,1000}?tool-results[/\\]([\w-]+\.\w+)")
_IN_BACKGROUND = re.compile(r"Command [^\n]{0,100}?background[^\n]{0,20}?\bID: (\w+)")
_POLLED = re.compile(r"(?m)^<(?:status>running|exit_code>([1-9]\d*))<")
_TASK_OUTPUT = re.compile(
    r"[/\\]tasks[/\\](\w+)\.output\Z"
)  # where a command in the background writes
_PIECE = 1024 * 1024


def subagent_name(own_id: str, session: str) -> str:
    """A subagent's id may be short, and another session's may be the same."""
    return f"{own_id}-{session}"


class TranscriptFileReader(Reader):
    replays = True

    def __init__(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> None:
        super().__init__(found, transcript, state)
        self._queue = PromptQueue(state)

    def start(self) -> Transcript:
        stem = file_stem(self.found.path)
        own = stem.removeprefix("agent-")
        folders = printable(self.found.path).split(os.sep)[-5:-1]
        transcript = Transcript(own, own, slug=self.found.slug)
        if "subagents" in folders[1:]:
            return _as_subagent(transcript, folders[folders.index("subagents", 1) - 1])
        # In old clients it lay beside its session, and only its records tell which that is.
        return transcript if own == stem else transcript._replace(subagent=own)

    def identify(self, record: Record) -> str:
        return text_of(record.get("uuid"))

    def read(self, record: Record) -> list[Event]:
        kind = record["type"]
        self._take_facts(record)
        if "is_replaying" in self.state and text_of(record.get("timestamp")) >= self.state.get(
            "replied_at", ""
        ):
            del self.state["is_replaying"]
        if handler := _HANDLERS.get(kind):
            return handler(self, record) or []
        return [] if kind in _BOOKKEEPING else self.unknown("type", kind)

    def _take_facts(self, record: Record) -> None:
        transcript, state = self.transcript, self.state
        if "has_own_folder" not in state and (cwd := text_of(record.get("cwd"))):
            # The first folder of a project that has moved does not match the slug. A later one may.
            if has_slug(cwd, transcript.slug):
                state["has_own_folder"] = True
            if "has_own_folder" in state or not transcript.cwd:
                self.note(cwd=cwd)
        if (branch := record.get("gitBranch", transcript.branch)) != transcript.branch:
            self.note(branch="" if branch == "HEAD" else text_of(branch))
        if (
            transcript.subagent
            and not transcript.parent
            and (session := text_of(record.get("sessionId")))
        ):
            self.transcript = _as_subagent(self.transcript, one_line(session, 100))
        if (
            "summaries" in state
            and (offset := self.take("summaries", self.identify(record))) is not None
        ):
            self._accept_title(self.record_at(offset))

    # What Claude wrote

    def _assistant(self, record: Record) -> list[Event]:
        self._queue.close_turn()
        if "is_replaying" not in self.state:
            self.state["replied_at"] = text_of(record.get("timestamp"))[:40]
        message = record["message"]
        if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            return []
        is_interim = message.get("stop_reason") == "tool_use"
        return [event for block in _blocks(message) for event in self._written(block, is_interim)]

    def _written(self, block: Record, is_interim: bool = False) -> list[Event]:
        kind = block.get("type")
        if kind in _SPOKEN:
            form, field = _SPOKEN[kind]
            return [Event(form, text_of(block.get(field)), is_interim=is_interim)]
        if kind in ("tool_use", "server_tool_use"):
            return [_call(block)]
        if kind == "advisor_tool_result":
            content = block.get("content")
            return [
                Event(Form.REPORT, text_of([content] if isinstance(content, dict) else content))
            ]
        return [] if kind in _TEXTLESS_BLOCKS else self.unknown("block", kind)

    # What came back to it

    def _user(self, record: Record) -> list[Event]:
        events, texts = [], []
        blocks = _blocks(record["message"])
        for block in blocks:
            if (kind := block.get("type")) == "tool_result":
                events.append(self._result(block))
            elif kind == "text":
                texts.append(text_of(block.get("text")))
            else:
                events += self._written(block)
        if record.get("isCompactSummary"):
            return [*events, Event(Form.SUMMARY, speech.without_injections("\n".join(texts)))]
        if (
            not events
            and (trace := placeholders(blocks))
            and not any(speech.from_user(text, record) for text in texts)
        ):
            texts = [trace]
        return events + self._message(record, texts) if texts else events

    def _result(self, block: Record) -> Event:
        call = str(block.get("tool_use_id"))
        is_error = block.get("is_error") is True
        event = speech.from_result(
            text_of(block.get("content")), call, tool=self.tool_of(call), is_error=is_error
        )
        if event.text == DECLINED:
            self.interrupt()
        if started := _IN_BACKGROUND.match(event.text):
            return event._replace(process=started[1])
        if event.text.startswith(("<status>", "<retrieval_status>")) and (
            polled := _POLLED.search(event.text[:400])
        ):
            return event._replace(form=Form.ERROR) if polled[1] else event._replace(process=call)
        if "tool-results" in event.text[:1300] and (saved := self._saved_output(event.text)):
            return event._replace(text=saved)
        return event

    def _saved_output(self, preview: str) -> str:
        """A big output lies beside the transcript. The text gives only its name, so it cannot lead elsewhere."""
        if not (named := _SAVED_OUTPUT.match(preview)):
            return ""
        head, subagents, _ = self.found.path.rpartition(os.sep + "subagents" + os.sep)
        own = os.path.join(
            os.path.dirname(self.found.path), os.path.basename(self.transcript.session)
        )
        text = read_text(
            os.path.join(head if subagents else own, "tool-results", named[1]), LINE_LIMIT
        )
        if len(text) == LINE_LIMIT:
            self.skipped.append("the end of a saved output over 32 MB")
        return text

    # Prompts

    def _message(self, record: Record, texts: list[str]) -> list[Event]:
        """The blocks of a prompt are one message. Any others stand alone."""
        if any(text.startswith(speech.INTERRUPTED) for text in texts):
            self.interrupt()
        parts = [event for text in texts if (event := speech.from_user(text, record))]
        asking = [event for event in parts if event.form in _ASKING]
        prompt = "\n".join(event.text for event in asking)
        link = prompt_key(
            self.transcript.session, prompt or speech.without_injections("\n".join(texts))
        )
        is_injected = speech.is_injected(record)
        if is_injected and not self._queue.holds(link):
            return []
        if replaced := self._queue.replace(link):
            self.note(withdrawn=(*self.transcript.withdrawn, *replaced))
        if is_injected:  # such as a timer's prompt, which waited in the queue like a typed one
            return [event._replace(form=Form.NOTICE) for event in parts]
        others = [event for event in parts if event.form not in _ASKING]
        return others + self._prompt(record, Event(asking[0].form, prompt)) if asking else others

    def _prompt(self, record: Record, prompt: Event) -> list[Event]:
        if not self.state.get("has_prompt"):
            self.state["has_prompt"] = True
            self.note(is_scripted=speech.is_scripted(record))
        if record.get("isSidechain") or self.transcript.subagent:
            return []
        if record["type"] == "attachment":
            return [_as_aside(prompt)]
        if isinstance(parent := record.get("parentUuid"), str):
            self.see_prompt(self.identify(record)[:100], parent[:100])
        self._notice_replay(self.identify(record), prompt.text)
        return [prompt]

    def _notice_replay(self, uuid: str, prompt: str) -> None:
        """A replay lasts from a prompt that was seen before until a new prompt, or the time of the latest reply."""
        self.state.pop("is_replaying", None)
        name = to_hex(key(uuid, prompt))
        if uuid and self.recall("typed", name):
            self.state["is_replaying"] = True
        self.remember("typed", name, True)

    def _attachment(self, record: Record) -> list[Event]:
        attachment = record["attachment"]
        if attachment.get("type") != "queued_command":
            return []
        return self._message(attachment | record, [typed_text(attachment.get("prompt"))])

    def _queued(self, record: Record) -> list[Event]:
        text, operation = text_of(record.get("content")), record.get("operation")
        event = speech.from_user(text, record)
        link = prompt_key(self.transcript.session, speech.without_injections(text)) if event else 0
        if operation != "enqueue":
            self._queue.leave(operation, link)
        elif event and event.text[:1] not in ("/", "!") and not self.transcript.subagent:
            self._queue.enqueue(self.line, link)
            if event.form is Form.PROMPT and self.transcript.is_scripted:
                event = event._replace(form=Form.SCRIPTED)
            return [_as_aside(event)._replace(key=link)]
        else:
            self._queue.enqueue(self.line, 0)
        return []

    # The rest

    def _system(self, record: Record) -> list[Event]:
        subtype, content = record.get("subtype"), text_of(record.get("content"))
        if subtype == "away_summary":
            return [Event(Form.RECAP, content.removesuffix("(disable recaps in /config)").strip())]
        return [Event(Form.ASIDE, content)] if subtype == "voice_call_talk" else []

    def _pull_link(self, record: Record) -> list[Event]:
        url = text_of(record.get("prUrl"))
        if not url or (pull := to_hex(key("pull", url))) in self.state.get("pulls", {}):
            return []
        self.remember("pulls", pull, True)
        return [Event(Form.SHIPPED, f"Linked pull request #{record.get('prNumber', '')}\n{url}")]

    def _relocated(self, record: Record) -> None:
        if cwd := text_of(record.get("relocatedCwd")):
            self.note(cwd=cwd)
            self.state.pop("has_own_folder", None)
            if has_slug(cwd, self.transcript.slug):
                self.state["has_own_folder"] = True

    def _continued(self, record: Record) -> None:
        if (
            successor := one_line(text_of(record.get("continuedInSessionId")), 100)
        ) != self.transcript.session:
            self.note(successor=successor)

    def _call_started(self, record: Record) -> None:
        """This comes before the call's own record, and may be all there is when the call reaches klodmem."""
        tool = text_of(record.get("name"))
        self.turn = Turn.ASKING if not tool or tool.endswith(calls.SEARCH_TOOLS) else Turn.OPEN

    def _titled(self, record: Record) -> None:
        """Old clients wrote the summaries of other sessions into a new one. Each names its last record, its leaf."""
        if record.get("sessionId", self.transcript.session) != self.transcript.session:
            return
        leaf = text_of(record.get("leafUuid"))
        if leaf and not _holds_record(self.found.path, leaf, self.offset):
            self.remember("summaries", leaf[:100], self.offset)
        else:
            self._accept_title(record)

    def _accept_title(self, record: Record) -> None:
        rank, field = _TITLES[record["type"]]
        if rank >= self.state.get("title_rank", 0) and (title := text_of(record.get(field))):
            self.state["title_rank"] = rank
            self.note(title=title)


_HANDLERS: dict[str, Callable[[TranscriptFileReader, Record], list[Event] | None]] = {
    "user": TranscriptFileReader._user,
    "assistant": TranscriptFileReader._assistant,
    "attachment": TranscriptFileReader._attachment,
    "queue-operation": TranscriptFileReader._queued,
    "system": TranscriptFileReader._system,
    "pr-link": TranscriptFileReader._pull_link,
    "relocated": TranscriptFileReader._relocated,
    "continued-in": TranscriptFileReader._continued,
    "call-started": TranscriptFileReader._call_started,
    **dict.fromkeys(_TITLES, TranscriptFileReader._titled),
}


def _call(block: Record) -> Event:
    tool, arguments = text_of(block.get("name")), block.get("input")
    event = calls.tool_call(str(block.get("id")), tool, arguments, TOOLS.get(tool, Form.CALL))
    if tool in ("BashOutput", "TaskOutput") and isinstance(arguments, dict):
        return event._replace(process=str(arguments.get("bash_id") or arguments.get("task_id")))
    is_look = event.form is Form.READ or event.command.startswith(("cat ", "tail "))
    if is_look and (task := _TASK_OUTPUT.search(event.file or event.command)):
        return event._replace(process=task[1])
    return event


def _as_subagent(transcript: Transcript, session: str) -> Transcript:
    own = transcript.name
    return transcript._replace(
        name=subagent_name(own, session), session=session, parent=session, subagent=own
    )


def _as_aside(event: Event) -> Event:
    return event._replace(form=Form.ASIDE) if event.form is Form.PROMPT else event


def _blocks(message: Record) -> list[Record]:
    if isinstance(content := message["content"], str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list):
        raise TypeError(content)
    return [block for block in content if isinstance(block, dict)]


def _holds_record(path: str, uuid: str, end: int) -> bool:
    """Looks backwards from `end`, since a session's own summary comes soon after its leaf."""
    needles = [f'"uuid":{gap}"{uuid}"'.encode("utf-8", "replace") for gap in ("", " ")]
    with open(path, "rb") as file:
        for stop in range(end, 0, -_PIECE):
            start = file.seek(max(stop - _PIECE - len(needles[1]), 0))
            piece = file.read(stop - start)
            if any(needle in piece for needle in needles):
                return True
    return False
