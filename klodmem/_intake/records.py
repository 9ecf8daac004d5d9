"""Turning an agent's records into redacted messages, once for all agents."""

import json
from functools import partial
from typing import BinaryIO, NamedTuple

from klodmem._agents import AGENTS, CLAUDE
from klodmem._agents.fields import Record
from klodmem._agents.reader import DAMAGED, Event, milliseconds
from klodmem._disk.files import printable
from klodmem._disk.projects import path_from
from klodmem._errors import BadRecordError
from klodmem._intake.calls import Call, Conversation
from klodmem._intake.jobs import STEP_SIZE, UNCLOSED_PRIVATE, Cursor, Job, count_skip
from klodmem._intake.lines import LineReader, parse, salvage
from klodmem._keep.archive import layout
from klodmem._keep.archive.upkeep import redactions_for
from klodmem._keep.policy import Policy
from klodmem._model import PROMPTS, TURN_OPENERS, Message, Redaction, Skips, Source, Transcript
from klodmem._text.clean import clean, normalize, one_line
from klodmem._text.keys import key, prompt_key
from klodmem._text.redact import REDACTED, has_unclosed_private, redact

# Raise this whenever a reader gives other messages for the same records. The archive is then
# compared anew with the transcripts that are still there.
VERSION = 2

_LABEL_WIDTH = 200


class Unfiltered(NamedTuple):
    """Some messages of one session, before the rules and the known secrets are applied."""

    transcript: Transcript
    messages: list[Message]
    secrets: set[str]  # the values that they give away, of which other copies must go


class Batch(NamedTuple):
    """What one step has read of a file."""

    sessions: list[Unfiltered]  # one for a transcript, and one for each record of a log of prompts
    start: Cursor
    end: Cursor
    last_line: int
    is_done: bool
    skipped: Skips
    replays: bool
    is_withheld: bool  # a result was left out, since its call is forgotten
    checksum_at_stop: int | None  # of the bytes before the offset that was asked about
    records: set[tuple[int, int]]  # the identities of all records, if they were asked for


def read_batch(
    file: BinaryIO, job: Job, policy: Policy, *, stop: int = -1, lists_records: bool = False
) -> Batch:
    """Read the next few megabytes of a file. `stop` is an offset whose checksum is wanted."""
    lines = LineReader(file, job.cursor)
    if not lines.is_resumed:
        job = job.restarted()
    checksum_at_stop = job.cursor.checksum if job.cursor.offset == stop else None
    builder = MessageBuilder(job, policy, lists_records=lists_records)

    pause = lines.offset + STEP_SIZE
    is_done = True
    for offset, line in lines:
        builder.add_line(offset, line)
        if lines.offset == stop:
            checksum_at_stop = lines.checksum
        if lines.offset >= pause or builder.size >= STEP_SIZE:
            is_done = False
            break

    sessions = builder.finish()
    return Batch(
        sessions=sessions,
        start=job.cursor,
        end=lines.cursor(json.dumps(builder.reader.state)),
        last_line=builder.reader.line,
        is_done=is_done,
        skipped=builder.skipped,
        replays=builder.reader.replays,
        is_withheld=builder.is_withheld,
        checksum_at_stop=checksum_at_stop,
        records=builder.records,
    )


def _has_claude_session(policy: Policy, session: str) -> bool:
    """Tell whether a Claude Code session that is gone is archived, or may have been forgotten."""
    if policy.rules.forgets_session(Transcript(session, session)):
        return True
    if not policy.archives(CLAUDE.name):
        return bool(policy.rules.keys)  # Then nothing tells which session a rule was about.
    archive = layout.open_archive(policy.places, policy.settings)
    for machine in layout.machines(archive):
        for folder in layout.folders_of(machine, layout.SESSIONS):
            if layout.stem_of_folder(folder.path) == session:
                return True
    return archive.is_away


class MessageBuilder:
    """Takes a file's lines in order. The result is the same wherever one step ends."""

    def __init__(self, job: Job, policy: Policy, *, lists_records: bool) -> None:
        self._job = job
        self._policy = policy
        self._is_log = job.file.source is Source.PROMPT_LOG
        self._lists_records = lists_records
        state = json.loads(job.cursor.state or "{}")
        self.reader = AGENTS[job.file.agent].reader(job.file, job.transcript, state)
        self.reader.has_claude_session = partial(_has_claude_session, policy)
        self._conversation = Conversation(self.reader, policy.rules)
        self._time: int = state.get("time", 0)  # A record without a time has that of the last.

        self.size = 0  # of the text so far, some of which may come from other files
        self.skipped = dict(job.skipped or {})
        self.is_withheld = False
        self.records: set[tuple[int, int]] = set()
        self._sessions: list[Unfiltered] = []
        self._messages: list[Message] = []
        self._secrets: set[str] = set()
        self._labels: dict[str, str] = {}

    def add_line(self, offset: int, line: bytes | None) -> None:
        """Take the next line. None stands for one that is too long to read."""
        reader = self.reader
        reader.line += 1
        reader.offset = offset
        if line is None:
            count_skip(self.skipped, "lines over 32 MB", reader.line)
            return

        record = parse(line)
        if record:
            self.add_record(record)
        else:
            self._add_damaged_line(line)
        while reader.skipped:
            reason = one_line(clean(reader.skipped.pop()), 50)
            count_skip(self.skipped, reason, reader.line)

    def _add_damaged_line(self, line: bytes) -> None:
        """Take the whole records from a line that is not just one, and count the damage."""
        records, has_damage = salvage(line)
        if has_damage:
            self.reader.skipped.append(DAMAGED)
        for record in records:
            self.add_record(record, is_salvaged=True)

    def add_record(self, record: Record, *, is_salvaged: bool = False) -> None:
        """Take the next record, which stands on the reader's present line."""
        try:
            events = self.reader.read(record)
            record_id = former_id = ""
            if events or self._lists_records:
                record_id = self.reader.identify(record)
                former_id = self.reader.identify_formerly(record)
        except BadRecordError:
            self.reader.skipped.append(DAMAGED)
            return

        time = self._time
        if events or record_id:
            time = milliseconds(record.get("timestamp")) or time
        if self._lists_records and record_id:
            self.records.add((key(record_id), time))
        if events:
            self._time = time
        messages_before = len(self._messages)
        for event in events:
            self._add_event(event, record_id)
        if former_id:
            self._honour_former_key(key(former_id), time, messages_before)
        if self._is_log:
            self._finish_logged_prompt(is_salvaged)

    def _honour_former_key(self, former_key: int, time: int, first_message: int) -> None:
        """Apply to the latest record what an earlier release has stored under another key."""
        if self._lists_records:
            self.records.add((former_key, time))  # So its archived copy has not vanished.
        if former_key in self._policy.rules.keys:
            del self._messages[first_message:]
            self.is_withheld = True

    def _add_event(self, raw: Event, record_id: str) -> None:
        """Redact an event and add it as a message, unless it is empty, our own or forgotten."""
        event, call = self._conversation.follow(raw, record_id or str(self._time))
        if call.is_klodmem or not event.text or event.text.isspace():
            return
        record_key = event.key
        if not record_key:
            record_key = key(record_id) if record_id else key(str(self._time), raw.text)
        if self._lists_records:
            self.records.add((record_key, self._time))
        if call.is_forgotten:
            self.is_withheld = True
            return

        text, redactions = self._redact(event, call)
        self.size += len(text)
        message = Message(
            line=self.reader.line,
            form=event.form,
            text=text,
            time=self._time,
            key=record_key,
            link=self._link(event, call),
            tool=call.tool,
            file=event.file and self._full_path(event.file, text),
            branch=self._redacted_label(self.reader.transcript.branch),
            redactions=redactions,
            has_description=bool(event.command) and not event.text.endswith(event.command),
        )
        self._messages.append(message)

    def _link(self, event: Event, call: Call) -> int:
        """Return the key that ties a call to its result, or a prompt to its other copies."""
        if event.key and not self._is_log:
            return event.key  # This makes it provisional.
        is_answer = event.form in PROMPTS and call.link != 0
        if event.form in TURN_OPENERS or (event.form in PROMPTS and not is_answer):
            return prompt_key(self.reader.transcript.session, event.text.strip())
        return call.link

    def _redact(self, event: Event, call: Call) -> tuple[str, tuple[Redaction, ...]]:
        """Remove an event's secrets and private text. Also return the records of the secrets."""
        by_person = event.form in PROMPTS
        text, secrets = redact(
            event.text,
            by_person=by_person,
            context=self._conversation.context_for(event, call),
            is_allowed=self._policy.rules.allows,
        )
        may_be_unclosed = by_person and text.rstrip().endswith(REDACTED)
        if may_be_unclosed and has_unclosed_private(normalize(event.text)):
            count_skip(self.skipped, UNCLOSED_PRIVATE, self.reader.line)
        if not secrets:
            return text, ()
        self._secrets.update(secret.value for secret in secrets if secret.spreads)
        return text, redactions_for(secrets, self.reader.line)

    def _full_path(self, path: str, redacted_text: str) -> str:
        """Return the path of a call's file, from the root."""
        # The call's text starts with the path. If it is not there any more, it holds a secret.
        if path not in redacted_text[:1200]:
            path = clean(path)
        return path_from(printable(self.reader.transcript.cwd), path)

    def _redacted_label(self, text: str) -> str:
        """Return a title or a branch's name as one redacted line, and collect its secrets."""
        if text not in self._labels:
            redacted, secrets = redact(normalize(text), is_allowed=self._policy.rules.allows)
            self._secrets.update(secret.value for secret in secrets if secret.spreads)
            self._labels[text] = one_line(redacted, _LABEL_WIDTH)
        return self._labels[text]

    def finish(self) -> list[Unfiltered]:
        """Return what was read, and save to the reader's state where that ends."""
        self.reader.state["line"] = self.reader.line
        self.reader.state["time"] = self._time
        if self._messages:
            self._finish_session(last_line=self._messages[-1].line)
        elif not self._is_log:
            self._finish_session(last_line=self.reader.transcript.last_line)
        return self._sessions

    def _finish_logged_prompt(self, is_salvaged: bool) -> None:
        """Finish a session after each record of a log, since the next is of another session.

        A logged prompt's ref is its number within its session, and the index adds `last_line` to
        its count. One from a damaged line adds nothing, so that the later refs stay as they are.
        """
        self._finish_session(last_line=0 if is_salvaged else 1)

    def _finish_session(self, last_line: int) -> None:
        """Put the messages so far together with their session's facts, and start afresh."""
        file = self._job.file
        read = self.reader.transcript
        times = [read.first, read.last, *(message.time for message in self._messages)]
        known_times = [time for time in times if time]
        transcript = read._replace(
            name=printable(read.name[:300]),
            session=printable(read.session[:200]),
            subagent=printable(read.subagent[:200]),
            agent=file.agent,
            source=file.source,
            modified=file.mtime // 10**6,
            origin=file.origin,
            cwd=printable(read.cwd[:1000]),
            remote=printable(read.remote),
            branch=self._redacted_label(read.branch),
            title=self._redacted_label(file.title or read.title),
            turn=self.reader.turn,
            first=min(known_times, default=0),
            last=max(known_times, default=0),
            last_line=last_line,
        )
        before = self._job.transcript
        if before and before.cwd != transcript.cwd:  # The session has moved to another project.
            transcript = transcript._replace(repository="")
            if transcript.remote == before.remote:
                transcript = transcript._replace(remote="")
        self._sessions.append(Unfiltered(transcript, self._messages, self._secrets))
        self._messages = []
        self._secrets = set()
