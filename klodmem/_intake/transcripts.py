"""Reading the next step of a transcript. Its messages go to the archive, and then to the index."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from klodmem._agents import AGENTS
from klodmem._agents.reader import UnreadableSourceError
from klodmem._disk.files import unwritable
from klodmem._disk.projects import cache_period
from klodmem._intake import records
from klodmem._intake.jobs import ArchiveTarget, Job, SessionChunk, Step
from klodmem._intake.lines import why_unreadable
from klodmem._intake.records import Batch, Unfiltered, read_batch
from klodmem._keep.archive import segments, session_folder, upkeep
from klodmem._keep.archive.layout import look_at
from klodmem._keep.archive.segments import Entry, Head, Position
from klodmem._keep.archive.session_folder import Contents, Newest
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._keep.policy import Filtered, Policy
from klodmem._model import Form, Message, SourceFile, Transcript
from klodmem._text import redact


def read_transcript(job: Job, policy: Policy) -> Step:
    """Read on in a transcript, and add the new messages to its folder in the archive."""
    if job.file.is_deleted:
        return Step(job.restarted(), is_withheld=True)
    newest = _newest_segment(job.target)
    stop = newest.head.position.offset if newest and newest.head else -1
    try:
        with _open(job) as file:
            batch = read_batch(file, job, policy, stop=stop)
    except UnreadableSourceError as error:
        return Step(job.restarted(), problem=str(error), is_archive_behind=newest is not None)

    (session,) = batch.sessions
    if policy.rules.ignore and _is_unplaced(batch):
        return Step(job.restarted(), is_withheld=True)
    result = _apply_policy(session, policy, policy.known_secrets())
    transcript = result.filtered.shown
    step = Step(
        job=Job(job.file, batch.end, batch.skipped, transcript, job.target),
        chunks=[_chunk(result, session, replays=batch.replays)],
        is_restart=batch.start.offset == 0,
        is_done=batch.is_done,
        is_withheld=batch.is_withheld or result.is_withheld,
        secrets=frozenset(result.learnt),
    )
    if job.target is None or result.is_excluded:
        return step
    try:
        return _archive_step(step, batch, result, newest, policy)
    except OSError as error:
        message = str(unwritable(error.filename or job.target.folder, error))
        return step._replace(is_archive_behind=True, archive_error=message)


def read_prompt_log(job: Job, policy: Policy) -> Step:
    """Read on in an agent's log of the prompts of all sessions. It is not archived."""
    try:
        with _open(job) as file:
            batch = read_batch(file, job, policy)
    except UnreadableSourceError as error:
        return Step(job.restarted(), problem=str(error))

    secrets = policy.known_secrets()
    learnt: set[str] = set()
    chunks = []
    is_withheld = False
    for session in batch.sessions:
        result = _apply_policy(session, policy, secrets)
        secrets = result.secrets
        learnt |= result.learnt
        is_withheld |= result.is_withheld
        chunks.append(_chunk(result, session, replays=False))
    return Step(
        job=Job(job.file, batch.end, batch.skipped),
        chunks=chunks,
        is_restart=batch.start.offset == 0,
        is_done=batch.is_done,
        is_withheld=is_withheld,
        secrets=frozenset(learnt),
    )


@contextmanager
def _open(job: Job) -> Iterator[BinaryIO]:
    """Open a job's source as JSON Lines, or raise `UnreadableSourceError`."""
    with AGENTS[job.file.agent].reader_for(job.file).open(job.file) as file:
        problem = "" if job.cursor.offset else why_unreadable(file)
        if problem:
            raise UnreadableSourceError(problem)
        yield file


def _is_unplaced(batch: Batch) -> bool:
    """Tell whether a session has only queued prompts so far, and so may yet prove to be ignored."""
    (session,) = batch.sessions
    if batch.start.offset or not batch.is_done or session.transcript.cwd:
        return False
    return all(message.is_provisional for message in session.messages)


# The rules and the known secrets


class _Allowed(NamedTuple):
    """What may be kept of some messages."""

    filtered: Filtered
    secrets: KnownSecrets  # with those that the messages gave away
    learnt: set[str]
    is_excluded: bool  # the whole session is forgotten or ignored
    is_withheld: bool


def _apply_policy(session: Unfiltered, policy: Policy, secrets: KnownSecrets) -> _Allowed:
    """Work out a session's project, and take out what the rules and known secrets forbid."""
    transcript = policy.ties.place(session.transcript)
    if policy.rules.excludes(transcript):
        # It teaches no secrets, and nothing of it is stored but where it ran.
        transcript = transcript._replace(title="", branch="")
        return _Allowed(Filtered(transcript, transcript, [], set()), secrets, set(), True, True)

    secrets = secrets.with_values(session.secrets)
    filtered = policy.filter(transcript, session.messages, secrets)
    lost_a_message = len(filtered.kept) < len(session.messages)
    lost_a_label = filtered.shown != transcript
    lost_a_branch = any(
        item.shown.branch != session.messages[item.position].branch for item in filtered.kept
    )
    is_withheld = lost_a_message or lost_a_label or lost_a_branch
    return _Allowed(filtered, secrets, session.secrets, False, is_withheld)


def _chunk(allowed: _Allowed, session: Unfiltered, *, replays: bool) -> SessionChunk:
    """Return what the index gets of a session's new messages."""
    messages = [item.shown for item in allowed.filtered.kept]
    plans = _plans_written(session.transcript, session.messages)
    return SessionChunk(allowed.filtered.shown, messages, replays, plans)


def _plans_written(transcript: Transcript, messages: Iterable[Message]) -> list[str]:
    """Return the Markdown files that a session wrote outside its project."""
    written = {
        message.file
        for message in messages
        if message.file.endswith(".md") and message.form in (Form.EDIT, Form.PROPOSAL)
    }
    return sorted(path for path in written if not path.startswith(transcript.cwd + os.sep))


# The archive


def is_archived(policy: Policy, transcript: Transcript) -> bool:
    """Tell whether a session is one that the archive copies."""
    place = transcript.agent, transcript.origin, transcript.cwd
    return _archives(policy, place, cache_period())


@lru_cache(maxsize=256)
def _archives(policy: Policy, place: tuple[str, str, str], _period: float) -> bool:
    return policy.archives(*place)


def reader_version(policy: Policy) -> str:
    """Return a text that changes whenever the same transcript could give other messages."""
    return f"{records.VERSION} {redact.VERSION} {policy.relaxations}".strip()


def _newest_segment(target: ArchiveTarget | None) -> Newest | None:
    """Read a folder's newest segment. One that cannot be read now counts as damaged."""
    if target is None:
        return None
    try:
        return session_folder.read_newest(target.folder)
    except (OSError, NewerFormatError):
        return session_folder.UNREADABLE


def _new_head(allowed: _Allowed, batch: Batch, entries: list[Entry], policy: Policy) -> Head:
    """Return the head for a folder that has followed its transcript to the end of a batch."""
    transcript = allowed.filtered.archived
    end = batch.end
    return Head(
        transcript=transcript,
        position=Position(end.offset, end.checksum, batch.last_line, reader_version(policy)),
        root_hash=policy.root_hash(transcript.agent, transcript.origin),
        keeps_all=policy.settings.archive is True,
        replays=batch.replays,
        redaction=redact.VERSION,
        rules=upkeep.rules_hash(policy),
        secrets=upkeep.fingerprints_in(entries, allowed.secrets),
    )


def _archive_step(
    step: Step, batch: Batch, allowed: _Allowed, newest: Newest | None, policy: Policy
) -> Step:
    """Append a batch to its folder, if the folder has followed the same bytes up to it.

    In any other case the folder is behind. It is compared with the whole transcript afterwards.
    """
    behind = step._replace(is_archive_behind=True)
    if not is_archived(policy, allowed.filtered.archived):
        # Nothing is written. But if the file was rewritten, an earlier copy may hold what it lost.
        return behind if newest and step.is_restart else step
    if newest is None:
        if batch.start.offset:
            return behind  # The folder would lack the start of the transcript.
        return _append(step, batch, allowed, None, policy)

    head = newest.head
    if head is None or not _can_be_appended_to(head, policy):
        return behind
    if head.position.offset > batch.end.offset and not batch.is_done:
        return step  # The folder has this batch already, as when the index is being rebuilt.
    if batch.checksum_at_stop != head.position.checksum:
        return behind  # The transcript no longer starts with the bytes that the folder followed.
    return _append(step, batch, allowed, newest, policy)


def _can_be_appended_to(head: Head, policy: Policy) -> bool:
    """Tell whether a folder ends as its transcript did, and was read as that would be read now."""
    if head.gone or head.has_tail:
        return False
    return head.position.reader_version == reader_version(policy)


def _append(
    step: Step, batch: Batch, allowed: _Allowed, newest: Newest | None, policy: Policy
) -> Step:
    """Add the messages of a batch that its folder does not have yet."""
    assert step.job.target
    folder, known_signature = step.job.target
    old = newest.head if newest else None
    archived_to = old.position.line if old else 0
    messages = [item.archived for item in allowed.filtered.kept]
    entries = [upkeep.to_entry(message) for message in messages if message.line > archived_to]
    head = _new_head(allowed, batch, entries, policy)
    if old:
        head = head._replace(
            keeps_all=head.keeps_all or old.keeps_all, has_displaced=old.has_displaced
        )
    has_news = bool(entries) or (old is not None and not segments.says_the_same(old, head))
    if not has_news:
        return step

    was_in_order = old is None or look_at(folder).signature == known_signature
    session_folder.append(folder, newest, head, entries, allowed.filtered.doubtful)
    # Old messages at the end of the file may be ones that had vanished from it.
    if old and old.has_displaced and any(e.message.time <= old.transcript.last for e in entries):
        return step._replace(is_archive_behind=True)
    if not was_in_order:
        return step
    now = look_at(folder)
    job = step.job._replace(target=ArchiveTarget(folder, now.signature))
    return step._replace(job=job, archived=now)


class WholeTranscript(NamedTuple):
    """All that the archive would hold of a transcript."""

    contents: Contents
    records: set[tuple[int, int]]  # the identities of all its records
    secrets: set[str]
    is_excluded: bool


def read_whole(original: SourceFile, policy: Policy) -> WholeTranscript | None:
    """Read a transcript from start to end, for comparing; None if it cannot be read."""
    job = Job(original)
    secrets = policy.known_secrets()
    entries: list[Entry] = []
    identities: set[tuple[int, int]] = set()
    doubtful: set[str] = set()
    learnt: set[str] = set()
    while True:
        batch = _next_batch(job, policy)
        if batch is None:
            return None
        allowed = _apply_policy(batch.sessions[0], policy, secrets)
        secrets = allowed.secrets
        entries += [upkeep.to_entry(item.archived) for item in allowed.filtered.kept]
        identities |= batch.records
        doubtful |= allowed.filtered.doubtful
        learnt |= allowed.learnt
        if batch.is_done:
            break
        job = Job(original, batch.end, transcript=allowed.filtered.archived)

    head = _new_head(allowed, batch, entries, policy)
    entries = session_folder.without_withdrawn(entries, head.transcript)
    contents = Contents(head, entries, [], [], frozenset(doubtful))
    return WholeTranscript(contents, identities, learnt, allowed.is_excluded)


def _next_batch(job: Job, policy: Policy) -> Batch | None:
    """Read on in a file; None if it is unreadable, or was rewritten since the last batch."""
    try:
        with _open(job) as file:
            batch = read_batch(file, job, policy, lists_records=True)
    except (OSError, UnreadableSourceError):
        return None
    return batch if batch.start == job.cursor else None
