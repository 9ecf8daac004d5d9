"""Transcript lines into entries."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from klodmem._files import printable
from klodmem._records import TOOL_TRAFFIC, Batch, Chunk, Corpus, Entry, Form, Found, Header, Job, Source
from klodmem._sources import content
from klodmem._sources.batches import read_lines
from klodmem._sources.lines import parse
from klodmem._text import cut
from klodmem._text.clean import clean, normalize, one_line
from klodmem._text.keys import key, prompt_key

DAMAGED = "damaged lines"
UNKNOWN = "unknown type "

_TITLES = {"summary": (1, "summary"), "ai-title": (2, "aiTitle"), "custom-title": (3, "customTitle")}
_WANTED = frozenset({"user", "assistant", "attachment", "queue-operation", "relocated", *_TITLES})
_UNWANTED = frozenset(
    """agent-color agent-name agent-setting api-request api-request-blob api-request-route api-request-shape
    atis-latch attribution-snapshot bridge-session call-started cost-state file-history-delta
    file-history-snapshot last-prompt mode permission-mode pr-link progress system tag tools-used
    worktree-state""".split()
)
_SKIPPED_UNPARSED = frozenset(name.encode() for name in (*_UNWANTED, "attachment"))
_SECOND_COPY = b',"toolUseResult":'
_OWN = "klodmem"
_WHOLE_TOOLS = ("ExitPlanMode",)  # a plan is prose, and worth searching to its end
_BULK_SIZE = 30_000
_OPEN_CALLS = 200


@dataclass(slots=True)
class _State:
    """What must be remembered between two visits to a growing file."""

    line: int = 0
    time: int = 0
    session: str = ""
    located: bool = False
    title_rank: int = 0
    calls: dict[str, str] = field(default_factory=dict)  # id -> tool, for calls that await their result
    queued: list[list[int]] = field(default_factory=list)  # [line, prompt key] of prompts seen only in the queue
    dequeued: int = 0
    own_command: bool = False


class Transcripts(Source):
    name = "transcript"
    corpus: Corpus = "history"
    is_transcript = True

    def read(self, job: Job) -> Iterator[Batch[Entry]]:
        return read_lines(job, TranscriptParser)


TRANSCRIPT = Transcripts()


def name_of(path: str) -> str:
    """A sync tool's `ID.sync-conflict-….jsonl` or `ID (1).jsonl` is a copy of the transcript ID."""
    return re.split("[. ]", printable(os.path.basename(path)))[0].removeprefix("agent-")


class TranscriptParser:
    """Feed it lines; take the entries whenever convenient. The result does not depend on when."""

    def __init__(self, found: Found, state: str, skipped: dict[str, int], *, whole: bool = False) -> None:
        self._found = found
        self._whole = whole
        self._state = _State(**json.loads(state)) if state else _State()
        self.skipped = skipped
        self._name = name_of(found.path)
        folders = printable(found.path).split(os.sep)[:-1]
        self._is_agent = "subagents" in folders[-4:] or os.path.basename(found.path).startswith("agent-")
        if "subagents" in folders[-4:]:
            self._state.session = folders[folders.index("subagents", len(folders[:-4])) - 1]
        elif not self._is_agent:
            self._state.session = self._name
        self._entries: list[Entry] = []
        self._retracted: list[int] = []
        self._cwd = self._branch = self._title = ""
        self._offset = 0

    def state(self) -> str:
        return json.dumps(asdict(self._state))

    def take(self) -> list[Chunk[Entry]]:
        header = Header(
            name=self._name,
            session=self._state.session or self._name,
            slug=self._found.slug,
            origin=self._found.origin,
            cwd=printable(self._cwd[:1000]),
            branch=one_line(clean(self._branch), 80) if self._branch != "HEAD" else "",  # outside git, or detached
            title=one_line(clean(self._title), 200),
        )
        chunk = Chunk(header, self._entries, tuple(self._retracted))
        self._entries, self._retracted = [], []
        return [chunk]

    def skip(self, reason: str) -> None:
        self._state.line += 1
        self._count(reason)

    def _count(self, reason: str) -> None:
        if reason not in self.skipped and len(self.skipped) >= 20:
            reason = UNKNOWN + "(others)"
        self.skipped[reason] = self.skipped.get(reason, 0) + 1

    def feed(self, offset: int, line: bytes) -> None:
        state = self._state
        state.line += 1
        record = None
        if state.located:
            glimpsed = _glimpse_type(line)
            if glimpsed in _SKIPPED_UNPARSED:
                return
            if glimpsed == b"user":
                record = _parse_without_copy(line)
        record = record or parse(line)
        if record is None or not isinstance(kind := record.get("type"), str):
            if line.strip():
                self._count(DAMAGED)
            return
        if not state.located and isinstance(cwd := record.get("cwd"), str) and cwd:
            self._cwd, state.located = cwd, True
        if kind in _WANTED:
            self._offset = offset
            self._read(kind, record)
        elif kind not in _UNWANTED:
            self._count(UNKNOWN + one_line(clean(kind), 40))

    def _read(self, kind: str, record: dict[str, Any]) -> None:
        state = self._state
        state.time = content.milliseconds(record.get("timestamp")) or state.time
        if not state.session and isinstance(session := record.get("sessionId"), str):
            state.session = one_line(session, 100)
        if kind in ("user", "assistant"):
            message = record.get("message")
            blocks = message.get("content") if isinstance(message, dict) else None
            if isinstance(blocks, str):
                blocks = [{"type": "text", "text": blocks}]
            if not isinstance(blocks, list):
                self._count(DAMAGED)
            elif kind == "user":
                self._user(record, blocks)
            else:
                self._assistant(record, blocks)
        elif kind == "attachment":
            self._attachment(record)
        elif kind == "queue-operation":
            self._queue(record)
        elif kind == "relocated":
            self._cwd = content.text_of(record.get("relocatedCwd")) or self._cwd
        else:
            rank, name = _TITLES[kind]
            if rank >= state.title_rank and (title := content.text_of(record.get(name))):
                self._title, state.title_rank = title, rank

    def _assistant(self, record: dict[str, Any], blocks: list[Any]) -> None:
        state = self._state
        state.dequeued = 0
        self._branch = content.text_of(record.get("gitBranch")) or self._branch
        if record.get("isApiErrorMessage") or record["message"].get("model") == "<synthetic>":
            return
        for block in blocks:
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "text":
                self._add(record, Form.REPLY, content.text_of(block.get("text")))
            elif kind == "thinking":
                self._add(record, Form.THINKING, content.text_of(block.get("thinking")))
            elif kind == "tool_use":
                call = str(block.get("id"))[:100]
                tool = normalize(content.text_of(block.get("name"))[:100])
                arguments = block["input"] if isinstance(block.get("input"), dict) else {}
                own = content.is_own_call(tool, arguments)
                state.calls[call] = _OWN if own else tool
                if len(state.calls) > _OPEN_CALLS:
                    del state.calls[next(iter(state.calls))]
                if not own:
                    form, text = content.from_call(tool, arguments)
                    self._add(record, form, text, _call_link(call), tool, content.file_of(arguments))

    def _user(self, record: dict[str, Any], blocks: list[Any]) -> None:
        texts = []
        for block in blocks:
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "text":
                texts.append(content.text_of(block.get("text")))
            elif kind == "tool_result":
                call = str(block.get("tool_use_id"))[:100]
                tool = self._state.calls.pop(call, "")
                if tool != _OWN and (said := content.from_result(block, tool)):
                    self._add(record, *said, _call_link(call), tool)
        if not texts:
            return
        if record.get("isCompactSummary"):
            self._add(record, Form.SUMMARY, content.without_injections("\n".join(texts)))
        elif not record.get("isMeta"):
            self._branch = content.text_of(record.get("gitBranch")) or self._branch
            self._prompt(record, texts, Form.PROMPT)

    def _attachment(self, record: dict[str, Any]) -> None:
        attachment = record.get("attachment")
        if isinstance(attachment, dict) and attachment.get("type") == "queued_command":
            self._prompt(record, [content.text_of(attachment.get("prompt"))], Form.ASIDE)

    def _prompt(self, record: dict[str, Any], texts: list[str], form: Form) -> None:
        state = self._state
        typed = []
        for said in filter(None, map(content.from_user, texts)):
            if said[0] is Form.PROMPT:
                typed.append(said[1])
            elif not state.own_command:
                self._add(record, *said)
        text = "\n".join(typed)
        link = prompt_key(state.session, text)
        self._unqueue(link)
        state.own_command = text.startswith("!") and content.is_own_command(text[1:])
        # A subagent's prompts are its parent's calls, and are indexed there.
        if not (state.own_command or self._is_agent or record.get("isSidechain")):
            self._add(record, Form.BULK if len(text) > _BULK_SIZE else form, text, link)

    def _queue(self, record: dict[str, Any]) -> None:
        """Some clients record a prompt typed in mid-turn only here. Others record it again, properly."""
        state = self._state
        if record.get("operation") == "dequeue":
            state.dequeued += 1
        elif record.get("operation") == "enqueue" and not self._is_agent:
            said = content.from_user(content.text_of(record.get("content")))
            if said and said[0] is Form.PROMPT and len(said[1]) <= _BULK_SIZE and said[1][0] not in "/!":
                link = prompt_key(state.session, said[1])
                state.queued = [*state.queued[-19:], [state.line, link]]
                self._add(record, Form.ASIDE, said[1], link, identity=link)

    def _unqueue(self, link: int) -> None:
        state = self._state
        replaced = [item for item in state.queued if item[1] == link][-1:]
        if state.dequeued and not replaced:  # the client reworded it, or joined several
            replaced = state.queued[-state.dequeued :]
        state.dequeued = 0
        for item in replaced:
            state.queued.remove(item)
            self._retracted.append(item[0])

    def _add(
        self,
        record: dict[str, Any],
        form: Form,
        text: str,
        link: int = 0,
        tool: str = "",
        file: str = "",
        identity: int = 0,
    ) -> None:
        state = self._state
        if not identity:
            uuid = record.get("uuid")
            identity = key(uuid) if uuid and isinstance(uuid, str) else key(str(state.time), text)
        if not (text := clean(text).strip()):
            return
        if self._whole:
            kept, pieces = text, [text]
        elif form in TOOL_TRAFFIC and tool not in _WHOLE_TOOLS:
            kept = cut.excerpt(text)
            pieces = [kept]
        else:
            kept = cut.ends(text)
            pieces = cut.passages(kept)
        offset = -1 if kept is text else self._offset
        if file and file not in text[:1200]:
            file = clean(file)
        for part, piece in enumerate(pieces):
            self._entries.append(Entry(state.line, part, form, state.time, identity, link, offset, tool, file, piece))


def _call_link(call: str) -> int:
    return key(call) >> 32 or 1


def _glimpse_type(line: bytes) -> bytes:
    """A record's type, if it comes before anything nested. A queued prompt does not count as an attachment."""
    at = line.find(b'"type":"', 0, 600)
    if at < 0:
        return b""
    name = line[at + 8 : at + 48].partition(b'"')[0]
    nested = line.find(b"{", 1, at)
    if nested < 0:
        return b"" if name == b"attachment" else name
    is_attachment = nested == at - 1 and line.endswith(b'"attachment":', 0, nested)
    return b"attachment" if is_attachment and name != b"queued_command" else b""


def _parse_without_copy(line: bytes) -> dict[str, Any] | None:
    """Parse a tool result without its second copy, a third of all bytes, if nothing needed comes after it."""
    at = line.find(_SECOND_COPY)
    if at < 0 or not line.endswith(b"}\n"):
        return None
    record = parse(line[:at] + b"}")
    return record if record and "uuid" in record and "timestamp" in record and "message" in record else None
