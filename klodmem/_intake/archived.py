"""Reading a session's folder of the archive as a source for the index.

First the folder is brought into order: it obeys the rules, and if it is ours it is compared with
its transcript, or marked as vanished. Then it gives the messages that no live transcript gives.
"""

import json
import os
from collections.abc import Iterable
from zlib import crc32
from zlib import error as zlib_error

from klodmem._agents import AGENTS
from klodmem._disk.files import remove_unfinished
from klodmem._intake.jobs import Cursor, FolderFacts, Job, SessionChunk, Step
from klodmem._intake.transcripts import WholeTranscript, is_archived, read_whole, reader_version
from klodmem._keep.archive import segments, session_folder, upkeep
from klodmem._keep.archive.layout import look_at
from klodmem._keep.archive.segments import KEPT, Entry, Head
from klodmem._keep.archive.session_folder import Contents, hiding_mark, read_folder
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._keep.policy import Policy
from klodmem._model import HOUR_MS, Message, SourceFile, Transcript
from klodmem._text import redact


def read_archived_session(job: Job, policy: Policy) -> Step:
    """Bring a session's folder into order, and return what the index should have of it."""
    if _merely_repeats_transcript(job, policy):
        remove_unfinished(job.file.path)
        return Step(job.restarted())
    session = _ArchivedSession(job, policy)
    session.bring_into_order()
    return session.step()


def looked_at_again(job: Job) -> Job:
    """Return a folder's job with the folder as it is after we have written to it."""
    return job._replace(file=look_at(job.file.path)._replace(title=job.file.title))


def _is_up_to_date(head: Head, facts: FolderFacts, policy: Policy) -> bool:
    """Tell whether a folder has followed its transcript as far as the index has."""
    original = facts.original
    if original is None or original.is_deleted or head.gone:
        return False
    cursor = facts.original_cursor
    position = head.position
    if (position.offset, position.checksum) != (cursor.offset, cursor.checksum):
        return False
    return (
        position.reader_version == reader_version(policy)
        and (head.keeps_all or not policy.settings.archive)
        and abs(head.transcript.modified - original.mtime // 10**6) <= HOUR_MS
    )


def _merely_repeats_transcript(job: Job, policy: Policy) -> bool:
    """Tell without parsing any message that a folder is in order and has nothing of its own.

    That is the usual case, and what makes a rebuild quicker than the first build.
    """
    folder = job.file.path
    names, strays = session_folder.list_files(folder)
    if not names or strays or session_folder.has_gap(names) or session_folder.has_overlap(names):
        return False
    secrets = policy.known_secrets()
    for name in names:
        data = session_folder.read_file(folder, name)
        head = segments.decode_head(data)
        if head is None or not segments.is_intact(name, data):
            return False
        if name is names[0] and not _is_plain_copy(head, job.folder_facts, policy):
            return False
        if policy.rules.keep_something_out and head.rules != upkeep.rules_hash(policy):
            return False
        if secrets.copies_in(f"{head.transcript.title}\n{head.transcript.branch}"):
            return False
        if job.folder_facts.may_hold_secret and _holds_random_secret(data, secrets):
            return False
    return True


def _is_plain_copy(head: Head, facts: FolderFacts, policy: Policy) -> bool:
    """Tell whether a folder holds just what the index has read of its transcript."""
    if facts.is_excluded or head.has_displaced or head.has_tail:
        return False
    return _is_up_to_date(head, facts, policy)


def _holds_random_secret(data: bytes, secrets: KnownSecrets) -> bool:
    """Look for known secrets in a segment's JSON as it stands."""
    if not secrets.by_digest:
        return False
    try:
        text = b"".join(segments.decompress(data)).decode("utf-8", "replace")
    except zlib_error:
        return True
    return bool(secrets.to_destroy(secrets.copies_in(text)))


class _ArchivedSession:
    """One look at one session's folder."""

    def __init__(self, job: Job, policy: Policy) -> None:
        self._job = job
        self._policy = policy
        self._folder = job.file.path
        self._facts = job.folder_facts
        self._contents = read_folder(self._folder)
        self._secrets = policy.known_secrets()
        self._learnt: set[str] = set()
        self._has_written = False
        # Whether the index gets all that has not vanished from the transcript, and not from here.
        self._is_covered = False
        self._has_unindexed_text = False  # whether it may hold a text that the transcript changed
        self._is_undecided = False  # whether it cannot be told yet if its transcript has vanished

    def bring_into_order(self) -> None:
        """Make the folder obey the rules and, if it is ours, reflect its transcript."""
        facts = self._facts
        if facts.is_writable:
            remove_unfinished(self._folder)
        if self._contents.segments:
            self._obey_rules()
        if not facts.is_writable:
            return
        if facts.original:
            self._follow_transcript(facts.original)
        elif self._contents.entries and not facts.is_out_of_reach:
            self._record_vanishing()

    def _replace(self, new: Contents, *, is_news: bool = True) -> None:
        session_folder.rewrite(self._folder, self._contents, new, is_news=is_news)
        self._read_again()

    def _add_head(self, head: Head) -> None:
        """Record new facts of the session, such as that it has vanished, with no messages."""
        head = head._replace(rules=upkeep.rules_hash(self._policy), secrets=())
        newest = session_folder.read_newest(self._folder)
        session_folder.append(self._folder, newest, head, [])
        self._has_written = True
        self._contents = self._contents._replace(head=head)

    def _delete(self) -> None:
        session_folder.delete(self._folder)
        self._read_again()

    def _read_again(self) -> None:
        """Read the folder again after writing to it."""
        self._has_written = True
        self._job = looked_at_again(self._job)
        self._contents = read_folder(self._folder)

    def _obey_rules(self) -> None:
        """Purge what the user has forgotten. In our own folder, secrets and leftovers go too."""
        policy = self._policy
        transcript = self._contents.head.transcript._replace(machine=self._facts.machine)
        if upkeep.is_deleted_by_rules(transcript, policy):
            self._delete()
            return
        self._learn_from_contents()
        secrets = self._secrets if self._facts.is_writable else self._secrets.only_hiding()
        purged = upkeep.purged(self._contents, policy, secrets)
        if purged:
            self._replace(purged, is_news=False)

        contents = self._contents
        is_outdated = contents.head.redaction < redact.VERSION and bool(contents.entries)
        if is_outdated:
            contents, found = upkeep.redacted_anew(contents, policy)
            self._learnt |= found
        has_overlap = session_folder.has_overlap(segment.name for segment in contents.sound)
        if self._facts.is_writable and (is_outdated or has_overlap):
            head = contents.head._replace(rules="", secrets=tuple(sorted(contents.secrets)))
            self._replace(contents._replace(head=head))
        else:
            self._contents = contents

    def _learn_from_contents(self) -> None:
        """Take over the secrets that were known where and when the folder was written."""
        rules = self._policy.rules
        self._learnt |= {value for value in self._contents.doubtful if not rules.allows(value)}
        told = [secret for secret in self._contents.secrets if secret.digest not in rules.allowed]
        self._secrets = self._secrets.with_values(self._learnt).with_fingerprints(told)

    def _follow_transcript(self, original: SourceFile) -> None:
        """Compare the folder with its transcript, unless it is known to have followed that."""
        held = self._contents
        is_current = _is_up_to_date(held.head, self._facts, self._policy) and not held.problem
        if is_current or self._facts.is_excluded:
            # An excluded transcript is not copied, and its folder must give nothing either.
            self._is_covered = True
            return
        live = read_whole(original, self._policy)
        if live is None:
            return  # It cannot be read now, so the folder stands in for it.
        self._is_covered = not original.is_deleted
        if not live.is_excluded:
            self._learnt |= live.secrets
            self._merge(live, is_deleted=original.is_deleted)

    def _merge(self, live: WholeTranscript, *, is_deleted: bool) -> None:
        """Make the folder hold all that its transcript has now, and mark what that has lost."""
        held = self._contents
        new = upkeep.merged(held, live.contents, live.records, self._policy)
        if is_deleted:
            mark = KEPT if new.head.keeps_all else upkeep.new_hiding_mark()
            new = new._replace(head=new.head._replace(gone=held.head.gone or mark))

        if not is_archived(self._policy, live.contents.head.transcript):
            # The archive is off, so nothing is written. What only the folder has is still shown.
            if any(entry.gone for entry in new.entries):
                self._is_covered = False
            self._has_unindexed_text = not upkeep.holds_all_of(live.contents, held)
        elif new.entries != held.entries or held.problem:
            self._replace(new)
        elif new.entries and not segments.says_the_same(held.head, new.head):
            self._add_head(new.head)

    def _record_vanishing(self) -> None:
        """Record that the transcript is gone, and whether the session is to be shown or hidden."""
        if not (self._contents.problem or self._contents.strays):
            for folder, _ in self._facts.live_copies:
                self._drop_what_has_moved_to(read_folder(folder))
        head = self._contents.head
        if head.gone or not self._contents.entries:
            return
        if any(read_whole(file, self._policy) is None for _, file in self._facts.live_copies):
            return  # It has moved to where it cannot be read, so the folder stands in for it.
        transcript = head.transcript
        if self._policy.can_tell_if_gone(transcript.agent, transcript.origin, head.root_hash):
            self._add_head(head._replace(gone=upkeep.mark_for_vanished(head, self._policy)))
        else:
            self._is_undecided = True

    def _drop_what_has_moved_to(self, copy: Contents) -> None:
        """Keep only the displaced messages, if the transcript's new folder has all the others."""
        held = self._contents
        main = [entry for entry in held.entries if not entry.is_displaced]
        displaced = [entry for entry in held.entries if entry.is_displaced]
        if upkeep.holds_all_of(copy, held):
            self._delete()
        elif main and upkeep.holds_all_of(copy, held._replace(entries=main)):
            self._replace(held._replace(entries=displaced))

    # What the index gets

    def step(self) -> Step:
        """Return the messages to index, less those that the index has already."""
        contents = self._contents
        job = looked_at_again(self._job) if self._has_written else self._job
        is_excluded = self._is_excluded()
        chunks = [] if is_excluded else self._chunks()
        step = unless_indexed(job, chunks)

        if self._is_undecided:
            place = contents.head.transcript.agent, contents.head.transcript.origin
            cursor = step.job.cursor._replace(state=json.dumps([*place, contents.head.root_hash]))
            step = step._replace(job=step.job._replace(cursor=cursor))
        has_hidden = any(chunk.transcript.hidden for chunk in chunks)
        has_doubtful = any(entry.redaction_context is not None for entry in contents.entries)
        is_withheld = is_excluded or has_hidden or has_doubtful or self._has_unindexed_text
        step = step._replace(is_withheld=is_withheld, problem=contents.problem)
        if is_excluded:
            return step
        return step._replace(
            secrets=frozenset(self._learnt), fingerprints=frozenset(contents.secrets)
        )

    def _is_excluded(self) -> bool:
        """Tell whether the rules or the settings keep the whole session out."""
        head = self._contents.head
        transcript = head.transcript._replace(machine=self._facts.machine)
        if transcript.agent not in AGENTS or self._policy.excludes(transcript):
            return True
        # What the default has copied from an extra root shows while that root is in the settings.
        is_local = not self._facts.machine
        return is_local and not head.keeps_all and not self._policy.reads_root(transcript.origin)

    def _chunks(self) -> list[SessionChunk]:
        """Return the session, and the messages that were displaced as a second one."""
        head = self._contents.head
        restored = self._policy.rules.stored.restored
        shown = [e for e in self._contents.entries if not hiding_mark(e, head, restored)]
        main = [entry for entry in shown if not entry.is_displaced]
        displaced = [entry for entry in shown if entry.is_displaced]
        if self._is_covered and not any(entry.gone and not entry.is_displaced for entry in shown):
            main = []

        hidden = len(self._contents.entries) - len(shown)
        transcript = head.transcript._replace(machine=self._facts.machine, withdrawn=())
        if self._facts.machine:
            transcript = transcript._replace(origin="")  # That path means nothing here.
        chunks = []
        if main or hidden:
            chunks.append(self._chunk(transcript._replace(hidden=hidden), main))
        if displaced:
            name = session_folder.displaced_session_name(transcript)
            chunks.append(
                self._chunk(transcript._replace(name=name, rewound=(), successor=""), displaced)
            )
        return chunks

    def _chunk(self, transcript: Transcript, entries: list[Entry]) -> SessionChunk:
        """Return some archived messages for the index, less known secrets and doubtful values."""
        messages = [upkeep.shown_message(entry, self._policy) for entry in entries]
        filtered = self._policy.filter(transcript, messages, self._secrets)
        shown = [item.shown for item in filtered.kept]
        times = [message.time for message in shown if message.time]
        transcript = filtered.shown._replace(
            first=min(times, default=transcript.last),
            last=max(times, default=transcript.last),
            last_line=shown[-1].line if shown else 0,
        )
        if not shown:
            transcript = transcript._replace(title="", branch="")
        return SessionChunk(transcript, shown, self._contents.head.replays)


def unless_indexed(job: Job, chunks: list[SessionChunk]) -> Step:
    """Return the step for a source that is read whole each time, and may only have grown.

    If its messages start as they did, the index keeps those and gets only the rest.
    """
    messages = [message for chunk in chunks for message in chunk.messages]
    names = crc32(os.fsencode(" ".join(chunk.transcript.name for chunk in chunks)))
    indexed = job.cursor.offset
    checksum = _checksum(messages[:indexed], names)
    is_same_start = 0 < indexed <= len(messages) and checksum == job.cursor.checksum
    cursor = Cursor(len(messages), _checksum(messages[indexed:], checksum))
    job = job._replace(cursor=cursor)
    if not is_same_start or len(chunks) != 1:
        return Step(job, chunks)
    return Step(job, [chunks[0]._replace(messages=messages[indexed:])], is_restart=False)


def _checksum(messages: Iterable[Message], checksum: int) -> int:
    """Go on with a checksum over some more messages."""
    for message in messages:
        facts = f"{message.line} {message.form} {message.key} {message.branch} {message.text}"
        checksum = crc32(facts.encode(), checksum)
    return checksum
