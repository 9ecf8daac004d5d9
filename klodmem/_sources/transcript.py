"""Transcript lines into entries."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from klodmem._files import printable
from klodmem._records import (
    TOOL_TRAFFIC,
    Batch,
    Chunk,
    Corpus,
    Entry,
    Form,
    Found,
    Header,
    Job,
    Skips,
    Source,
    count_skip,
)
from klodmem._sources import calls, speech
from klodmem._sources.batches import read_lines
from klodmem._sources.lines import DAMAGED, parse, salvage
from klodmem._sources.projects import has_slug
from klodmem._sources.speech import Said, Sender, text_of
from klodmem._sources.titles import TITLE_TYPES, Titles
from klodmem._sources.turns import Queue, Rewinds
from klodmem._text import cut
from klodmem._text.clean import UNCLOSED_PRIVATE, clean, hides_the_rest, normalize, one_line
from klodmem._text.keys import key, prompt_key

UNKNOWN = "unknown "  # the start of a reason for skipping

_BOOKKEEPING = frozenset(
    """agent-color agent-name agent-setting api-request api-request-blob api-request-route api-request-shape
    atis-latch attribution-snapshot bridge-session call-started content-replacement cost-state file-history-delta
    file-history-snapshot last-prompt mode permission-mode progress tag tools-used worktree-state""".split()
)
_SKIPPED_UNPARSED = frozenset(name.encode() for name in (*_BOOKKEEPING, "attachment"))
_TEXTLESS_BLOCKS = ("image", "document", "redacted_thinking", "web_search_tool_result")
_SECOND_COPY = b',"toolUseResult":'
_WHOLE_TOOLS = ("ExitPlanMode",)  # a plan is prose, and worth searching to its end
_EXCERPTED = TOOL_TRAFFIC - {Form.SCRIPTED}
_BULK_SIZE = 30_000
_OPEN_CALLS = 200

Record = dict[str, Any]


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


@dataclass
class _State:
    """What must be remembered between two visits to a growing file."""

    line: int = 0
    time: int = 0
    session: str = ""
    has_folder: bool = False
    has_own_folder: bool = False  # one that matches the slug, as the first of a moved project does not
    is_scripted: bool | None = None  # until the first prompt tells
    open_calls: dict[str, tuple[str, bool]] = field(default_factory=dict)  # id -> tool, and whether it ships
    own_calls: list[str] = field(default_factory=list)
    ran_klodmem: bool = False  # of the last shell command that the user typed
    ran_shipping: bool = False
    pulls: list[int] = field(default_factory=list)  # keys of the pull requests linked so far


class TranscriptParser:
    """`whole` leaves long texts uncut."""

    def __init__(self, found: Found, state: str, skipped: Skips, *, whole: bool = False) -> None:
        self._found, self._skipped, self._whole = found, skipped, whole
        own, titles, queue, rewinds = json.loads(state) if state else ({}, {}, {}, {})
        self._state, self._titles = _State(**own), Titles(**titles)
        self._queue, self._rewinds = Queue(**queue), Rewinds(**rewinds)
        self._name = name_of(found.path)
        folders = printable(found.path).split(os.sep)[:-1]
        self._is_agent = "subagents" in folders[-4:] or os.path.basename(found.path).startswith("agent-")
        if "subagents" in folders[-4:]:
            self._state.session = folders[folders.index("subagents", len(folders[:-4])) - 1]
        elif not self._is_agent:
            self._state.session = self._name
        self._entries: list[Entry] = []
        self._cwd = self._branch = self._title = ""
        self._offset = 0

    def state(self) -> str:
        return json.dumps([vars(part) for part in (self._state, self._titles, self._queue, self._rewinds)])

    def take(self) -> list[Chunk[Entry]]:
        session = self._state.session or self._name
        header = Header(
            name=self._name,
            session=session,
            slug=self._found.slug,
            origin=self._found.origin,
            cwd=printable(self._cwd[:1000]),
            branch=self._branch,
            title=one_line(clean(self._title), 200),
            is_subagent=session != self._name,
            is_scripted=bool(self._state.is_scripted),
            rewound=tuple((first, last) for first, last in self._rewinds.spans),
            withdrawn=tuple(self._queue.withdrawn),
        )
        entries, self._entries = self._entries, []
        return [Chunk(header, entries)]

    def skip(self, reason: str) -> None:
        self._state.line += 1
        self._count(reason)

    def _count(self, reason: str) -> None:
        count_skip(self._skipped, reason, self._state.line)

    def feed(self, offset: int, line: bytes) -> None:
        self._state.line += 1
        self._offset = offset
        if self._titles.awaited:
            self._title = self._titles.notice_leaf(line, self._found.path) or self._title
        for record in self._records_on(line):
            self._read(record)

    def _records_on(self, line: bytes) -> list[Record]:
        """Half of all bytes are of no use, and are told without parsing them."""
        glimpsed = _glimpse_type(line) if self._state.has_folder else b""
        if glimpsed in _SKIPPED_UNPARSED and not _may_hold_message(line, 0):
            return []
        if record := (glimpsed == b"user" and _parse_without_copy(line)) or parse(line):
            return [record]
        records, has_damage = salvage(line)
        if has_damage:
            self._count(DAMAGED)
        return records

    def _read(self, record: Record) -> None:
        state, kind = self._state, record.get("type")
        if not state.has_own_folder and isinstance(cwd := record.get("cwd"), str) and cwd:
            state.has_own_folder = has_slug(cwd, self._found.slug)
            self._cwd = cwd if state.has_own_folder or not state.has_folder else self._cwd
            state.has_folder = True
        if not isinstance(kind, str):
            self._count(DAMAGED)
        elif reader := _READERS.get(kind):
            state.time = speech.milliseconds(record.get("timestamp")) or state.time
            if not state.session and isinstance(session := record.get("sessionId"), str):
                state.session = one_line(session, 100)
            reader(self, record)
        elif kind not in _BOOKKEEPING:
            self._count(f"{UNKNOWN}type {one_line(clean(kind), 40)}")

    def _blocks(self, record: Record) -> list[Record]:
        message = record.get("message")
        content = message.get("content") if isinstance(message, dict) else None
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        if isinstance(content, list):
            return [block for block in content if isinstance(block, dict)]
        self._count(DAMAGED)
        return []

    def _count_block(self, kind: object) -> None:
        if kind not in _TEXTLESS_BLOCKS:
            self._count(f"{UNKNOWN}block {one_line(clean(str(kind)), 40)}")

    def _assistant(self, record: Record) -> None:
        self._queue.sent = []
        self._branch = _branch_of(record) or self._branch
        blocks = self._blocks(record)
        if not blocks or record.get("isApiErrorMessage") or record["message"].get("model") == "<synthetic>":
            return
        for block in blocks:
            kind = block.get("type")
            if kind == "text":
                self._add(record, Said(Form.REPLY, text_of(block.get("text"))))
            elif kind == "thinking":
                self._add(record, Said(Form.THINKING, text_of(block.get("thinking"))))
            elif kind in ("tool_use", "server_tool_use"):
                self._call(record, block)
            elif kind == "advisor_tool_result":
                content = block.get("content")
                self._add(record, Said(Form.REPORT, text_of([content] if isinstance(content, dict) else content)))
            else:
                self._count_block(kind)

    def _call(self, record: Record, block: Record) -> None:
        state, call = self._state, str(block.get("id"))[:100]
        tool = normalize(text_of(block.get("name"))[:100])
        arguments = block["input"] if isinstance(block.get("input"), dict) else {}
        if calls.is_own_call(tool, arguments):
            state.own_calls = [*state.own_calls[-_OPEN_CALLS:], call]
            return
        text = calls.call_text(tool, arguments)
        form = calls.call_form(tool, text)
        state.open_calls[call] = tool, form is Form.SHIP
        if len(state.open_calls) > _OPEN_CALLS:
            del state.open_calls[next(iter(state.open_calls))]
        self._add(record, Said(form, text), link=_call_link(call), tool=tool, file=calls.file_of(arguments))

    def _result(self, record: Record, block: Record) -> None:
        call = str(block.get("tool_use_id"))[:100]
        tool, ships = self._state.open_calls.pop(call, ("", False))
        if call not in self._state.own_calls and (said := speech.from_result(block, tool)):
            self._add(record, said, link=_call_link(call), tool=tool, ships=ships)

    def _user(self, record: Record) -> None:
        texts = []
        for block in self._blocks(record):
            kind = block.get("type")
            if kind == "text":
                texts.append(text_of(block.get("text")))
            elif kind == "tool_result":
                self._result(record, block)
            else:
                self._count_block(kind)
        if texts and record.get("isCompactSummary"):
            self._add(record, Said(Form.SUMMARY, speech.without_injections("\n".join(texts))))
        elif texts and not speech.is_injected(record):
            self._branch = _branch_of(record) or self._branch
            self._message(record, texts, speech.sender_of(record), Form.PROMPT)

    def _attachment(self, record: Record) -> None:
        attachment = record.get("attachment")
        if isinstance(attachment, dict) and attachment.get("type") == "queued_command":
            self._message(
                record, [text_of(attachment.get("prompt"))], speech.sender_of(record | attachment), Form.ASIDE
            )

    def _message(self, record: Record, texts: list[str], sender: Sender, typed_form: Form) -> None:
        """The blocks of a prompt are one message. Any others stand alone."""
        state = self._state
        parts = [said for text in texts if (said := speech.from_user(text, sender))]
        prompt = "\n".join(said.text for said in parts if said.form in _ASKING)
        self._queue.match(prompt_key(state.session, prompt or speech.without_injections("\n".join(texts))))
        self._add_relayed(record, [said for said in parts if said.form not in _ASKING])
        state.ran_klodmem = prompt.startswith("!") and calls.is_own_command(prompt[1:])
        state.ran_shipping = prompt.startswith("!") and calls.is_shipping(prompt)
        if prompt:
            form = next(said.form for said in parts if said.form in _ASKING)
            self._prompt(record, Said(typed_form if form is Form.PROMPT else form, prompt))

    def _add_relayed(self, record: Record, parts: list[Said]) -> None:
        """What the client passes on, such as the output of a command that the user has just run."""
        for said in () if self._state.ran_klodmem else parts:
            self._add(record, said._replace(form=Form.SHIPPED) if self._state.ran_shipping else said, ships=True)

    def _prompt(self, record: Record, said: Said) -> None:
        state = self._state
        if state.is_scripted is None:
            state.is_scripted = speech.is_scripted(record) and speech.sender_of(record) is not Sender.PERSON
        # A subagent's prompts are its parent's calls, and are indexed there.
        if state.ran_klodmem or self._is_agent or record.get("isSidechain"):
            return
        parent = record.get("parentUuid")
        if isinstance(parent, str) and said.form is not Form.ASIDE and speech.asks_claude(said.text):
            self._rewinds.see_prompt(state.line, str(record.get("uuid"))[:100], parent[:100])
        if said.form.role == "user" and len(said.text) > _BULK_SIZE:
            said = said._replace(form=Form.BULK)
        self._add(record, said, link=prompt_key(state.session, said.text))

    def _queued(self, record: Record) -> None:
        state, operation = self._state, record.get("operation")
        text = text_of(record.get("content"))
        said = speech.from_user(text, speech.sender_of(record))
        link = prompt_key(state.session, speech.without_injections(text)) if said else 0
        if operation != "enqueue":
            self._queue.leave(operation, link)
        elif said and not self._is_agent and len(said.text) <= _BULK_SIZE and said.text[0] not in "/!":
            self._queue.enqueue(state.line, link)
            typed = Form.SCRIPTED if state.is_scripted else Form.ASIDE
            self._add(record, Said(typed, said.text) if said.form is Form.PROMPT else said, link=link, identity=link)
        else:
            self._queue.enqueue(state.line, 0)

    def _system(self, record: Record) -> None:
        if record.get("subtype") == "away_summary":
            recap = text_of(record.get("content")).removesuffix("(disable recaps in /config)")
            self._add(record, Said(Form.RECAP, recap))

    def _pull_link(self, record: Record) -> None:
        url = text_of(record.get("prUrl"))
        if url and (pull := key("pull", url)) not in self._state.pulls:
            self._state.pulls.append(pull)
            self._add(record, Said(Form.SHIPPED, f"Linked pull request #{record.get('prNumber', '')}\n{url}"))

    def _relocated(self, record: Record) -> None:
        if cwd := text_of(record.get("relocatedCwd")):
            self._cwd, self._state.has_folder = cwd, True
            self._state.has_own_folder = has_slug(cwd, self._found.slug)

    def _titled(self, record: Record) -> None:
        self._title = self._titles.offer(record, self._state.session, self._found.path, self._offset) or self._title

    def _add(
        self,
        record: Record,
        said: Said,
        *,
        link: int = 0,
        tool: str = "",
        file: str = "",
        identity: int = 0,
        ships: bool = False,
    ) -> None:
        state, form = self._state, said.form
        if not identity:
            uuid = record.get("uuid")
            identity = key(uuid) if uuid and isinstance(uuid, str) else key(str(state.time), said.text)
        by_person = form.role == "user"
        if not (text := clean(said.text, by_person=by_person).strip()):
            return
        if by_person and hides_the_rest(said.text, text):
            self._count(UNCLOSED_PRIVATE)
        pieces, is_cut = self._pieces(form, text, tool, ships)
        if file and file not in text[:1200]:
            file = clean(file)
        offset, branch = self._offset if is_cut else -1, _branch_of(record) if "gitBranch" in record else self._branch
        for part, piece in enumerate(pieces):
            entry = Entry(state.line, part, form, state.time, identity, link, offset, tool, file, piece, branch)
            self._entries.append(entry)

    def _pieces(self, form: Form, text: str, tool: str, ships: bool) -> tuple[list[str], bool]:
        """What is indexed of a text, and whether that is less than all of it."""
        if self._whole:
            return [text], False
        if form in _EXCERPTED and tool not in _WHOLE_TOOLS:
            return [kept := cut.excerpt(text, shipping=ships)], kept is not text
        return cut.passages(kept := cut.ends(text)), kept is not text


_ASKING = (Form.PROMPT, Form.PLAN, Form.SCRIPTED)
_READERS = {
    "user": TranscriptParser._user,
    "assistant": TranscriptParser._assistant,
    "attachment": TranscriptParser._attachment,
    "queue-operation": TranscriptParser._queued,
    "system": TranscriptParser._system,
    "pr-link": TranscriptParser._pull_link,
    "relocated": TranscriptParser._relocated,
    **dict.fromkeys(TITLE_TYPES, TranscriptParser._titled),
}


def _branch_of(record: Record) -> str:
    branch = record.get("gitBranch")
    return _clean_branch(branch) if isinstance(branch, str) and branch != "HEAD" else ""  # outside git, or detached


@lru_cache(maxsize=64)
def _clean_branch(branch: str) -> str:
    return one_line(clean(branch), 200)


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
    if at < 0 or not line.endswith(b"}\n") or _may_hold_message(line, at):
        return None
    record = parse(line[:at] + b"}")
    return record if record and "uuid" in record and "timestamp" in record and "message" in record else None


def _may_hold_message(line: bytes, start: int) -> bool:
    """Whether another record could be glued on, after a write that was torn or lacked its newline."""
    return line.find(b'"message":', start) >= 0 or line.find(b"}{", start) >= 0
