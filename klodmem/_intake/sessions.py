"""An agent's records into passages: redacted, cut to size, and screened by the rules."""

import json
import os
from collections.abc import Iterable
from zlib import crc32

from klodmem._agents import AGENTS
from klodmem._agents.base import DAMAGED, Event, Record, milliseconds
from klodmem._disk.files import printable
from klodmem._errors import BadRecordError
from klodmem._intake.lines import LineReader, misfit, records_on
from klodmem._intake.steps import UNCLOSED_PRIVATE, Chunk, Job, Screen, Step, count_skip, fresh
from klodmem._intake.turns import Call, Turns
from klodmem._model import (
    PROMPTS,
    TOOL_TRAFFIC,
    TURN_OPENERS,
    Form,
    Passage,
    Redaction,
    Source,
    Transcript,
)
from klodmem._text import cut
from klodmem._text.clean import (
    clean,
    label,
    normalize,
    one_line,
)
from klodmem._text.keys import key, prompt_key, secret_key
from klodmem._text.redact import MARK, has_unclosed_private, redact

STEP_SIZE = 3 * 1024 * 1024  # bytes of the file, or characters of text

_CUT_AS_TALK = frozenset(Form) - TOOL_TRAFFIC | {Form.SCRIPTED, Form.PROPOSAL, Form.REPORT}
_PART_BITS = 20  # of a digest, which tell the parts of a message apart
_WRITING = frozenset({Form.EDIT, Form.PROPOSAL})
_SHAPE_FAULTS = (BadRecordError, LookupError, TypeError, AttributeError, ValueError, RecursionError)


def read_sessions(job: Job, screen: Screen) -> Step:
    with open(job.found.path, "rb", buffering=256 * 1024) as file:
        if not job.cursor.offset and (problem := misfit(file)):
            return Step(fresh(job.found), problem=problem)
        lines = LineReader(file, job.cursor)
        intake = _Intake(job if lines.resumed else fresh(job.found), screen)
        pause, is_done = lines.offset + STEP_SIZE, True
        for offset, line in lines:
            intake.feed(offset, line)
            if lines.offset >= pause or intake.size >= STEP_SIZE:
                is_done = False
                break
    transcript, chunks = intake.finish()
    if screen.rules.ignore and not lines.resumed and is_done and _is_unplaced(chunks):
        return Step(fresh(job.found), is_withheld=True)
    return Step(
        Job(job.found, lines.cursor(json.dumps(intake.reader.state)), intake.skipped, transcript),
        chunks,
        is_restart=not lines.resumed,
        is_done=is_done,
        is_withheld=intake.is_withheld,
        secrets=frozenset(intake.secrets),
    )


def plans_written(transcript: Transcript, passages: Iterable[Passage]) -> list[str]:
    """The Markdown files that a session wrote outside its project."""
    written = {
        passage.file
        for passage in passages
        if passage.form in _WRITING and passage.file.endswith(".md")
    }
    return sorted(path for path in written if not path.startswith(transcript.cwd + os.sep))


def _is_unplaced(chunks: list[Chunk]) -> bool:
    """A session may begin with a queued prompt, which names no folder. It may yet turn out to be ignored."""
    owner = chunks[0].owner if chunks else None
    if not isinstance(owner, Transcript) or owner.cwd or owner.source is Source.PROMPT_LOG:
        return False
    return all(passage.is_queued for passage in chunks[0].passages)


class _Intake:
    """Feed it lines. The result does not depend on where one step ends and the next begins."""

    def __init__(self, job: Job, screen: Screen) -> None:
        self._found, self._screen = job.found, screen
        self.reader = AGENTS[job.found.agent].reader(
            job.found, job.transcript, json.loads(job.cursor.state or "{}")
        )
        self._turns = Turns(self.reader, screen.rules)
        self._is_log = job.found.source is Source.PROMPT_LOG
        self.size = 0  # of the text so far, some of which may come from other files
        self.skipped = dict(job.skipped)
        self.secrets: set[str] = set()
        self.is_withheld = False
        self._time: int = self.reader.state.get("time", 0)
        self._chunks: list[Chunk] = []
        self._passages: list[Passage] = []
        self._digests: list[int] = []
        self._labels: dict[str, str] = {}

    def feed(self, offset: int, line: bytes | None) -> None:
        reader = self.reader
        reader.line, reader.offset = reader.line + 1, offset
        if line is None:
            count_skip(self.skipped, "lines over 32 MB", reader.line)
            return
        records, is_whole, has_damage = records_on(line)
        if has_damage:
            reader.skipped.append(DAMAGED)
        for record in records:
            try:
                events = reader.read(record)
                record_id = reader.identify(record) if events else ""
            except _SHAPE_FAULTS:
                reader.skipped.append(DAMAGED)
                continue
            if events:
                self._take(record, record_id, events)
            if self._is_log:
                self._close_logged(is_whole)
        while reader.skipped:
            count_skip(self.skipped, one_line(clean(reader.skipped.pop()), 50), reader.line)

    def finish(self) -> tuple[Transcript | None, list[Chunk]]:
        self.reader.state |= {"line": self.reader.line, "time": self._time}
        if self._is_log:
            return None, self._chunks
        return self._close_chunk(), self._chunks

    def _close_logged(self, is_whole: bool) -> None:
        """The index numbers a session's logged prompts. One saved from a damaged line shares the number before it."""
        self._passages = [passage._replace(line=int(is_whole)) for passage in self._passages]
        self.reader.note(lines=int(is_whole))
        self._close_chunk()

    def _close_chunk(self) -> Transcript:
        found, told = self._found, self.reader.transcript
        times = [
            time
            for time in (told.first, told.last, *(passage.time for passage in self._passages))
            if time
        ]
        transcript = told._replace(
            name=printable(told.name[:300]),
            session=printable(told.session[:200]),
            subagent=printable(told.subagent[:200]),
            agent=found.agent,
            source=found.source,
            origin=found.origin,
            cwd=printable(told.cwd[:1000]),
            branch=self._label(told.branch),
            title=self._label(found.title or told.title),
            turn=self.reader.turn,
            first=min(times, default=0),
            last=max(times, default=0),
            lines=self._passages[-1].line if self._passages else told.lines,
        )
        allowed, kept = self._screen.rules.apply(transcript, self._passages)
        self.is_withheld |= allowed != transcript or kept != self._passages
        self._chunks.append(
            Chunk(allowed, kept, self._digests, plans_written(transcript, self._passages))
        )
        self._passages, self._digests = [], []
        return allowed

    def _label(self, text: str) -> str:
        """A title or a branch may tell of a secret, or be a copy of one, as a message may."""
        if text not in self._labels:
            self.secrets.update(secret.value for secret in redact(text)[1] if secret.spreads)
            self._labels[text] = self._screen.secrets.remove_from(label(text))
        return self._labels[text]

    def _take(self, record: Record, record_id: str, events: list[Event]) -> None:
        self._time = milliseconds(record.get("timestamp")) or self._time
        for number, told in enumerate(events):
            event, call = self._turns.follow(told, record_id or str(self._time))
            if event.text and not (call.is_own or event.text.isspace()):
                identity = event.key or (
                    key(record_id) if record_id else key(str(self._time), told.text)
                )
                self._add(event, call, identity, number)

    def _add(self, event: Event, call: Call, identity: int, number: int) -> None:
        """`number` is the event's place in its record."""
        reader, form = self.reader, event.form
        text, redactions = self._redact(event, call)
        self.size += len(text)
        # A record that is written again has the same id and text. A prompt with no id may well be typed twice.
        line = 0 if reader.replays and not event.key else reader.line
        digest = identity ^ crc32(f"{line} {number} {text}".encode()) << _PART_BITS
        link, branch = self._link(event, call), self._label(reader.transcript.branch)
        file = self._file(event.file, text) if event.file else ""
        shared = self._time, identity, link, call.tool, file, branch
        for part, piece in enumerate(
            cut.passages(text, cut.PASSAGE if form in _CUT_AS_TALK else cut.TOOL_PASSAGE)
        ):
            passage = Passage(reader.line, form, piece, part, *shared, id=len(self._digests))
            self._digests.append(digest ^ part)
            if redactions and (MARK in piece or MARK not in text):
                passage, redactions = passage._replace(redactions=redactions), ()
            if call.is_forgotten:
                self.is_withheld = True
            else:
                self._passages.append(self._screen.secrets.without_copies(passage))

    def _link(self, event: Event, call: Call) -> int:
        """Ties a call to its result, and a prompt to its copies in the queue and the log."""
        if event.key and not self._is_log:
            return event.key
        if event.form in TURN_OPENERS or (event.form in PROMPTS and not call.link):
            return prompt_key(self.reader.transcript.session, event.text.strip())
        return call.link

    def _redact(self, event: Event, call: Call) -> tuple[str, tuple[Redaction, ...]]:
        by_person, line = event.form in PROMPTS, self.reader.line
        text, secrets = redact(event.text, by_person=by_person, context=call.context)
        if (
            by_person
            and text.rstrip().endswith(MARK)
            and has_unclosed_private(normalize(event.text))
        ):
            count_skip(self.skipped, UNCLOSED_PRIVATE, line)
        if not secrets:
            return text, ()
        self.secrets.update(secret.value for secret in secrets if secret.spreads)
        return text, tuple(
            Redaction(secret_key(secret.value), secret.kind, line) for secret in secrets
        )

    def _file(self, path: str, text: str) -> str:
        path = path if path in text[:1200] else clean(path)
        is_absolute = path.startswith(("/", "\\", "~")) or path[1:2] == ":"
        folder = printable(self.reader.transcript.cwd)
        return f"{folder}/{path.removeprefix('./')}" if folder and not is_absolute else path
