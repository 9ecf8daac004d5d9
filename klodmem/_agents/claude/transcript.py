"""Claude Code's transcript records as events."""

import os
import re
from collections.abc import Callable
from typing import Any

from klodmem._agents import calls
from klodmem._agents.agent import file_stem
from klodmem._agents.claude import speakers
from klodmem._agents.claude.prompt_queue import PromptQueue
from klodmem._agents.fields import (
    Record,
    identifier,
    placeholders,
    required_string,
    required_table,
    string,
    table,
    tables,
    text_of,
    typed_text,
)
from klodmem._agents.reader import DECLINED, LINE_LIMIT, LONGEST_ID, Event, Reader
from klodmem._disk.files import printable, read_text
from klodmem._disk.projects import has_slug
from klodmem._errors import BadRecordError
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
_BOOKKEEPING_RECORDS = frozenset(
    """agent-color agent-name agent-setting api-request api-request-blob api-request-route
    api-request-shape atis-latch attribution-snapshot bridge-session content-replacement cost-state
    data-flow-incomplete data-flow-records ended-by-model file-history-delta file-history-snapshot
    frame-link isolation-latch last-prompt memory-mode mode permission-mode progress session-owner
    tag tools-used worktree-state""".split()
)
_BLOCKS_WITHOUT_TEXT = frozenset(
    {"image", "document", "redacted_thinking", "web_search_tool_result", "fallback"}
)
# For each type of block that Claude writes in prose: its form, and the field that has the text.
_PROSE_BLOCKS = {
    "text": (Form.REPLY, "text"),
    "thinking": (Form.THINKING, "thinking"),
    "compaction": (Form.SUMMARY, "content"),
}
# For each type of title: its rank, and the field that has the text. No lower rank replaces it.
_TITLES = {
    "summary": (1, "summary"),
    "ai-title": (2, "aiTitle"),
    "custom-title": (3, "customTitle"),
}
_REQUESTS = (Form.PROMPT, Form.PLAN, Form.SCRIPTED)
_LONGEST_SESSION_ID = 100
_SUBAGENT_DEPTH = 3  # A subagent's file lies at most this many folders below its session's.

# The preview of a big output, with the name of the file that has all of it.
_SAVED_OUTPUT = re.compile(r"[^\n]{0,200}saved to:? [^\n]{0,1000}?tool-results[/\\]([\w-]+\.\w+)")
_SAVED_OUTPUT_REACH = 1300  # That pattern never looks further.
# The receipt for a command that goes on in the background, with the id of its process.
_IN_BACKGROUND = re.compile(r"Command [^\n]{0,100}?background[^\n]{0,20}?\bID: (\w+)")
# In the head of a look at such a command: it is still running, or has failed with this code.
_POLLED_STATE = re.compile(r"(?m)^<(?:status>running|exit_code>([1-9]\d*))<")
_POLLED_HEAD = 400
# The path of the file to which such a command writes, with the id of its process.
_TASK_OUTPUT = re.compile(r"[/\\]tasks[/\\](\w+)\.output\Z")
_SEARCH_BLOCK = 1024 * 1024


class TranscriptFileReader(Reader):
    """Reads the transcript of a session, or of one of its subagents."""

    replays = True

    def __init__(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> None:
        super().__init__(found, transcript, state)
        self._queue = PromptQueue(state)

    def start(self) -> Transcript:
        stem = file_stem(self.found.path)
        file_id = stem.removeprefix("agent-")
        transcript = Transcript(file_id, file_id, slug=self.found.slug)
        session = _session_above(self.found.path)
        if session:
            return _as_subagent(transcript, session)
        if file_id != stem:
            # Old clients put a subagent beside its session. Its records tell which that is.
            return transcript._replace(subagent=file_id)
        return transcript

    def identify(self, record: Record) -> str:
        return string(record.get("uuid"))

    def read(self, record: Record) -> list[Event]:
        kind = required_string(record, "type")
        self._note_place(record)
        if self.state.get("summaries"):
            self._accept_waiting_summary(record)
        if "is_replaying" in self.state:
            self._end_replay_if_caught_up(record)
        handler = _HANDLERS.get(kind)
        if handler:
            return handler(self, record)
        if kind in _BOOKKEEPING_RECORDS:
            return []
        return self.unknown("type", kind)

    def _note_place(self, record: Record) -> None:
        """Take the folder, the branch and a subagent's parent from a record of any type."""
        transcript = self.transcript
        if "has_own_folder" not in self.state:
            # `cwd` follows each `cd`. The session's own folder is the one that matches its slug,
            # which in a project that has moved is not the first.
            cwd = string(record.get("cwd"))
            if cwd and (not transcript.cwd or has_slug(cwd, transcript.slug)):
                self._set_folder(cwd)
        branch = record.get("gitBranch", transcript.branch)
        if branch == "HEAD":
            branch = ""
        if branch != transcript.branch:
            self.note(branch=string(branch))
        if transcript.subagent and not transcript.parent:
            session = one_line(string(record.get("sessionId")), _LONGEST_SESSION_ID)
            if session:
                self.transcript = _as_subagent(self.transcript, session)

    def _set_folder(self, cwd: str) -> None:
        """Set the session's folder. If it matches the slug, no later `cwd` replaces it."""
        self.note(cwd=cwd)
        if has_slug(cwd, self.transcript.slug):
            self.state["has_own_folder"] = True
        else:
            self.state.pop("has_own_folder", None)

    # What Claude wrote

    def _read_assistant(self, record: Record) -> list[Event]:
        """Return Claude's text, thinking and calls."""
        self._queue.close_turn()
        if "is_replaying" not in self.state:
            self.state["replied_at"] = string(record.get("timestamp"))[:LONGEST_ID]
        message = required_table(record, "message")
        if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            return []
        is_interim = message.get("stop_reason") == "tool_use"
        events = []
        for block in _blocks(message):
            events += self._read_block(block, is_interim=is_interim)
        return events

    def _read_block(self, block: Record, *, is_interim: bool = False) -> list[Event]:
        """Return the event for any block but the user's text or a tool's result."""
        kind = string(block.get("type"))
        if kind in ("tool_use", "server_tool_use"):
            return [_read_call(block)]
        if kind in _PROSE_BLOCKS:
            form, field = _PROSE_BLOCKS[kind]
            return [Event(form, text_of(block.get(field)), is_interim=is_interim)]
        if kind == "advisor_tool_result":
            content = block.get("content")
            advice = content.get("text") if isinstance(content, dict) else content
            return [Event(Form.REPORT, text_of(advice))]
        if kind in _BLOCKS_WITHOUT_TEXT:
            return []
        return self.unknown("block", kind)

    # What came back to Claude

    def _read_user(self, record: Record) -> list[Event]:
        """Return the tool results of a `user` record, and then what its text is."""
        blocks = _blocks(required_table(record, "message"))
        events = []
        texts = []
        for block in blocks:
            kind = block.get("type")
            if kind == "tool_result":
                events.append(self._read_result(block))
            elif kind == "text":
                texts.append(text_of(block.get("text")))
            else:
                events += self._read_block(block)
        if record.get("isCompactSummary"):
            summary = speakers.without_injections("\n".join(texts))
            return [*events, Event(Form.SUMMARY, summary)]
        if not events:
            # A prompt that is only a picture still leaves a trace.
            pictures = placeholders(blocks)
            if pictures and not any(speakers.read_user_text(text, record) for text in texts):
                texts = [pictures]
        if texts:
            events += self._read_texts(record, texts)
        return events

    def _read_result(self, block: Record) -> Event:
        """Return a tool's result."""
        call_id = identifier(block.get("tool_use_id"))
        event = speakers.read_result(
            text_of(block.get("content")),
            call_id,
            tool=self.tool_of(call_id),
            is_error=block.get("is_error") is True,
        )
        text = event.text
        if text == DECLINED:
            self.interrupt()
        started = _IN_BACKGROUND.match(text)
        if started:
            return event._replace(process=started[1])
        if text.startswith(("<status>", "<retrieval_status>")):
            return _with_polled_state(event)
        if "tool-results" in text[:_SAVED_OUTPUT_REACH]:
            return event._replace(text=self._saved_output(text) or text)
        return event

    def _saved_output(self, preview: str) -> str:
        """Return the whole of a big output, which lies beside the transcript, or else ""."""
        named = _SAVED_OUTPUT.match(preview)
        if not named:
            return ""
        session_folder = self.found.path.rpartition(os.sep + "subagents" + os.sep)[0]
        if not session_folder:
            project = os.path.dirname(self.found.path)
            session_folder = os.path.join(project, os.path.basename(self.transcript.session))
        # Only the file's name is taken from the text, so that it cannot lead anywhere else.
        text = read_text(os.path.join(session_folder, "tool-results", named[1]), LINE_LIMIT)
        if len(text) == LINE_LIMIT:
            self.skipped.append("the end of a saved output over 32 MB")
        return text

    # Prompts

    def _read_texts(self, record: Record, texts: list[str]) -> list[Event]:
        """Return the events for a record's texts. Those that make a request are joined as one."""
        requests = []
        others = []
        for text in texts:
            if text.startswith(speakers.INTERRUPTED):
                self.interrupt()
            event = speakers.read_user_text(text, record)
            if event and event.form in _REQUESTS:
                requests.append(event)
            elif event:
                others.append(event)
        request = "\n".join(event.text for event in requests)

        as_queued = request or speakers.without_injections("\n".join(texts))
        queue_key = prompt_key(self.transcript.session, as_queued)
        is_injected = speakers.is_injected(record)
        if is_injected and not self._queue.holds(queue_key):
            return []
        replaced = self._queue.replace(queue_key)
        if replaced:
            self.note(withdrawn=(*self.transcript.withdrawn, *replaced))
        if is_injected:
            # It waited in the queue like a typed prompt, as a timer's does.
            return [event._replace(form=Form.NOTICE) for event in others + requests]
        if requests:
            return others + self._read_request(record, Event(requests[0].form, request))
        return others

    def _read_request(self, record: Record, request: Event) -> list[Event]:
        """Return a prompt, unless it is an agent's to its subagent."""
        if not self.state.get("has_prompt"):
            self.state["has_prompt"] = True
            self.note(is_scripted=speakers.is_scripted(record))
        if record.get("isSidechain") or self.transcript.subagent:
            return []
        if record["type"] == "attachment":
            return [_as_aside(request)]
        self._detect_rewind(record)
        self._detect_replay(record, request.text)
        return [request]

    def _detect_rewind(self, record: Record) -> None:
        """Mark an earlier prompt's turn as undone if this prompt has the same parent record."""
        parent = record.get("parentUuid")
        if not isinstance(parent, str):
            return
        parent = parent[:LONGEST_ID]
        record_id = self.identify(record)[:LONGEST_ID]
        sibling = self.recall("prompts", parent)
        if sibling:
            sibling_line, sibling_id = sibling
            if sibling_id != record_id:
                self.undo_from(sibling_line)
        self.remember("prompts", parent, (self.line, record_id))

    def _detect_replay(self, record: Record, prompt: str) -> None:
        """Note whether the client is writing old records again, from this prompt on."""
        uuid = self.identify(record)
        digest = to_hex(key(uuid, prompt))
        if uuid and self.recall("typed", digest):
            self.state["is_replaying"] = True
        else:
            self.state.pop("is_replaying", None)
        self.remember("typed", digest, True)

    def _end_replay_if_caught_up(self, record: Record) -> None:
        """End a replay once its records are as late as the last reply before it."""
        if string(record.get("timestamp")) >= self.state.get("replied_at", ""):
            del self.state["is_replaying"]

    def _read_attachment(self, record: Record) -> list[Event]:
        """Return a queued prompt that was passed to Claude in mid-turn."""
        attachment = required_table(record, "attachment")
        if attachment.get("type") != "queued_command":
            return []
        return self._read_texts(attachment | record, [typed_text(attachment.get("prompt"))])

    def _read_queue_operation(self, record: Record) -> list[Event]:
        """Follow the queue, and return a prompt as it enters."""
        text = text_of(record.get("content"))
        event = speakers.read_user_text(text, record)
        queue_key = 0
        if event:
            queue_key = prompt_key(self.transcript.session, speakers.without_injections(text))
        operation = string(record.get("operation"))
        if operation != "enqueue":
            self._queue.leave(operation, queue_key)
            return []
        if not event or self.transcript.subagent or _is_for_client(event.text):
            self._queue.enqueue(self.line, 0)
            return []
        self._queue.enqueue(self.line, queue_key)
        if event.form is Form.PROMPT and self.transcript.is_scripted:
            event = event._replace(form=Form.SCRIPTED)
        return [_as_aside(event)._replace(key=queue_key)]

    # Other records

    def _read_system(self, record: Record) -> list[Event]:
        """Return a recap, or what the user said aloud."""
        subtype = record.get("subtype")
        content = text_of(record.get("content"))
        if subtype == "away_summary":
            recap = content.removesuffix("(disable recaps in /config)").strip()
            return [Event(Form.RECAP, recap)]
        if subtype == "voice_call_talk":
            return [Event(Form.ASIDE, content)]
        return []

    def _read_pull_request_link(self, record: Record) -> list[Event]:
        """Return a linked pull request, the first time that the client notes it."""
        url = string(record.get("prUrl"))
        digest = to_hex(key("pull", url))
        if not url or self.recall("pulls", digest):
            return []
        self.remember("pulls", digest, True)
        number = identifier(record.get("prNumber", ""))
        return [Event(Form.SHIPPED, f"Linked pull request #{number}\n{url}")]

    def _read_relocation(self, record: Record) -> list[Event]:
        """Note the folder to which the session has moved."""
        cwd = string(record.get("relocatedCwd"))
        if cwd:
            self._set_folder(cwd)
        return []

    def _read_continuation(self, record: Record) -> list[Event]:
        """Note the session in which this one went on."""
        successor = one_line(string(record.get("continuedInSessionId")), _LONGEST_SESSION_ID)
        if successor != self.transcript.session:
            self.note(successor=successor)
        return []

    def _read_call_start(self, record: Record) -> list[Event]:
        """Note that a call has begun. It may reach klodmem before its own record is written."""
        tool = string(record.get("name"))
        may_be_search = not tool or tool.endswith(calls.SEARCH_TOOLS)
        self.turn = Turn.AWAITING_KLODMEM if may_be_search else Turn.OPEN
        return []

    # Titles

    def _read_title(self, record: Record) -> list[Event]:
        """Take a title, if it is this session's.

        Old clients wrote the summaries of other sessions into a new one. Each summary names the
        last record of its session, its leaf, so it waits until that record is seen.
        """
        if record.get("sessionId", self.transcript.session) != self.transcript.session:
            return []
        leaf = string(record.get("leafUuid"))
        if leaf and not _has_record_before(self.found.path, leaf, self.offset):
            self.remember("summaries", leaf[:LONGEST_ID], self.offset)
        else:
            self._accept_title(record)
        return []

    def _accept_waiting_summary(self, record: Record) -> None:
        """Take the summary whose leaf is this record, if there is one."""
        offset = self.take("summaries", self.identify(record))
        if offset is not None:
            self._accept_title(self.record_at(offset))

    def _accept_title(self, record: Record) -> None:
        """Make a record's text the title, unless the session has a title of higher rank."""
        rank, field = _TITLES.get(string(record.get("type")), (0, ""))
        title = text_of(record.get(field))
        if title and rank >= self.state.get("title_rank", 0):
            self.state["title_rank"] = rank
            self.note(title=title)


_HANDLERS: dict[str, Callable[[TranscriptFileReader, Record], list[Event]]] = {
    "user": TranscriptFileReader._read_user,
    "assistant": TranscriptFileReader._read_assistant,
    "attachment": TranscriptFileReader._read_attachment,
    "queue-operation": TranscriptFileReader._read_queue_operation,
    "system": TranscriptFileReader._read_system,
    "pr-link": TranscriptFileReader._read_pull_request_link,
    "relocated": TranscriptFileReader._read_relocation,
    "continued-in": TranscriptFileReader._read_continuation,
    "call-started": TranscriptFileReader._read_call_start,
    **dict.fromkeys(_TITLES, TranscriptFileReader._read_title),
}


def subagent_name(subagent_id: str, session: str) -> str:
    """Return the name of a subagent's transcript. Its own id is unique only in its session."""
    return f"{subagent_id}-{session}"


def _as_subagent(transcript: Transcript, session: str) -> Transcript:
    """Return a transcript as that of a subagent of `session`."""
    subagent_id = transcript.name
    name = subagent_name(subagent_id, session)
    return transcript._replace(name=name, session=session, parent=session, subagent=subagent_id)


def _session_above(path: str) -> str:
    """Return SESSION for a file below `SESSION/subagents/`, and otherwise ""."""
    folder = os.path.dirname(printable(path))
    session = ""
    for _ in range(_SUBAGENT_DEPTH):
        folder, name = os.path.split(folder)
        if name == "subagents":
            session = os.path.basename(folder)
    return session


def _blocks(message: Record) -> list[Record]:
    """Return a message's content as a list of blocks."""
    content = message.get("content")
    if isinstance(content, list):
        return tables(content)
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    raise BadRecordError("`content` is neither text nor a list")


def _read_call(block: Record) -> Event:
    """Return a tool call. A look at a background command's output names that command."""
    tool = string(block.get("name"))
    arguments = block.get("input")
    call_id = identifier(block.get("id"))
    event = calls.tool_call(call_id, tool, arguments, TOOLS.get(tool, Form.CALL))
    if tool in ("BashOutput", "TaskOutput"):
        named = table(arguments)
        return event._replace(process=identifier(named.get("bash_id") or named.get("task_id")))
    if event.form is Form.READ or event.command.startswith(("cat ", "tail ")):
        task = _TASK_OUTPUT.search(event.file or event.command)
        if task:
            return event._replace(process=task[1])
    return event


def _with_polled_state(result: Event) -> Event:
    """Mark the result of a look at a background command as failed, or as still running."""
    state = _POLLED_STATE.search(result.text[:_POLLED_HEAD])
    if not state:
        return result
    if state[1]:
        return result._replace(form=Form.ERROR)
    return result._replace(process=result.call_id)


def _is_for_client(text: str) -> bool:
    """Return whether a queued text is a shell command or a command for the client."""
    return text.startswith("!") or speakers.is_client_command(text)


def _as_aside(event: Event) -> Event:
    """Return a prompt as one that was typed while Claude was busy."""
    if event.form is Form.PROMPT:
        return event._replace(form=Form.ASIDE)
    return event


def _has_record_before(path: str, uuid: str, offset: int) -> bool:
    """Return whether a file has the record with this uuid before an offset."""
    compact = f'"uuid":"{uuid}"'.encode("utf-8", "replace")
    spaced = compact.replace(b":", b": ", 1)
    with open(path, "rb") as file:
        # The search runs backwards, since a session's own summary comes soon after its leaf.
        for end in range(offset, 0, -_SEARCH_BLOCK):
            start = max(end - _SEARCH_BLOCK - len(spaced), 0)
            file.seek(start)
            block = file.read(end - start)
            if compact in block or spaced in block:
                return True
    return False
