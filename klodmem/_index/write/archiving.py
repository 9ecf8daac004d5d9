"""Keeping the archive in step with the index, and telling which of its folders the index must read."""

import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from klodmem._agents import AGENTS
from klodmem._disk.files import is_within, printable, stamp
from klodmem._disk.listing import Listing
from klodmem._errors import BusyError, StorageError
from klodmem._index.snapshot import Snapshot
from klodmem._index.state import change_state
from klodmem._index.transcripts import TranscriptReader
from klodmem._index.write.rows import update
from klodmem._keep import archive
from klodmem._keep.archive_files import folder_of, list_folders, look_at
from klodmem._keep.notes import purge_saved_notes
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import stored_files
from klodmem._keep.segments import NewerError
from klodmem._model import ALWAYS, Source, SourceFile, Transcript

_LIVE = (
    "FROM transcripts t CROSS JOIN files f ON f.id = file WHERE t.source = 'transcript' AND rows"
)
_DAY = 86_400_000
_NEVER = ALWAYS.last


def signature(found: SourceFile) -> str:
    return f"{found.inode} {found.size} {found.mtime}"


def _folder_signature(folder: str) -> str:
    """Empty if there is no such folder."""
    found = look_at(folder)
    return signature(found) if found.size else ""


class Archiver:
    """A transcript is compared with its folder whenever either changes. With the archive off, nothing is added."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self._root = policy.places.archive
        self._archives = cache(policy.archives)
        self._retention = cache(policy.retention)
        self._compared: set[int] = set()
        self.error = ""
        self.has_surplus = (
            False  # whether the archive was found to hold more than a live transcript
        )
        self.secrets: set[str] = set()  # that an older redaction had left in it

    def changed(self) -> list[int]:
        """The transcripts with news for the archive, the newest first. One that is half read waits."""
        if self._policy.settings.archive is False:
            return []
        waiting = (
            "SELECT id FROM transcripts INDEXED BY transcripts_to_archive WHERE unarchived NOT NULL"
        )
        sql = f"SELECT t.id, t.agent, t.origin, cwd {_LIVE} AND t.id IN ({waiting}) AND complete ORDER BY mtime DESC"
        return [owner for owner, *place in self._db.execute(sql) if self._archives(*place)]

    def named(self, names: Collection[str]) -> list[int]:
        return [
            owner for owner, name in self._db.execute(f"SELECT t.id, name {_LIVE}") if name in names
        ]

    def survey(self, listing: Listing) -> tuple[list[int], set[str]]:
        """Lists the folders that may hold more than any live copy.

        Returns the transcripts to compare with their folders, and those of the listed paths that await this.
        """
        folders = dict(self._folders(listing))
        stale, awaited, covered = self.changed(), set(), set()
        sql = f"SELECT t.id, name, archived, covers, t.agent, t.origin, cwd {_LIVE} AND complete"
        for owner, name, archived, covers, agent, origin, cwd in self._db.execute(sql):
            found = folders.get(folder := folder_of(self._root, name, origin))
            if found is None:
                stale += [owner] if self._archives(agent, origin, cwd) else []
            elif archived != signature(found):
                stale.append(owner)
                if owner not in self._compared:
                    awaited.add(found.path)
            elif covers:
                covered.add(folder)
        listing.files.update(
            (found.path, found) for folder, found in folders.items() if folder not in covered
        )
        self._date_hidden_folders(listing)
        return ([], set()) if self.error else (list(dict.fromkeys(stale)), awaited)

    def _date_hidden_folders(self, listing: Listing) -> None:
        """The index has no rows in which to look for a new secret, so these change whenever the known secrets do."""
        if learnt := stamp(self._policy.places.secrets):
            for (path,) in self._db.execute(
                "SELECT path FROM files WHERE source = 'archive' AND withheld"
            ):
                if found := listing.files.get(os.fsdecode(path)):
                    listing.files[found.path] = found._replace(mtime=found.mtime + learnt.size)

    def _folders(self, listing: Listing) -> Iterator[tuple[str, SourceFile]]:
        for folder in list_folders(self._root, listing):
            try:
                if (found := look_at(folder)).size:
                    yield folder, found
            except OSError as error:
                listing.away[folder] = error.strerror or "unreadable"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A failure is noted, and must not stop indexing."""
        try:
            with stored_files(self._policy.places):
                yield
        except BusyError:
            raise
        except StorageError as error:
            self.error = str(error)

    def obey(self, files: Iterable[SourceFile]) -> bool:
        """Bring saved notes, and the folders among these files, up to the rules. Says whether a folder changed."""
        if os.path.isdir(self._policy.places.saved):
            with self._writing():
                purge_saved_notes(self._policy)
        has_changed = False
        for found in files:
            if found.source is Source.ARCHIVE:
                with self._writing():
                    before = _folder_signature(folder := os.path.dirname(found.path))
                    self.secrets |= archive.obey(self._policy, folder)
                    has_changed |= _folder_signature(folder) != before
        return has_changed

    def export(self, owner: int, *, mend: bool = False) -> bool:
        """Says whether all is safely on disk."""
        sql = f"SELECT unarchived, archived, covers {_LIVE} AND t.id = ?"
        if (stored := self._db.execute(sql, (owner,)).fetchone()) is None:
            return True
        self._compared.add(owner)
        snapshot = Snapshot(self._db)
        transcript = snapshot.transcripts[owner]
        copy = archive.Copy(
            transcript._replace(path=printable(transcript.path)),
            partial(snapshot.as_stored, transcript),
        )
        folder = folder_of(self._root, transcript.name, transcript.origin)
        is_on = self._archives(transcript.agent, transcript.origin, transcript.cwd)
        with self._writing():
            covers = self._export(copy, folder, *stored, may_write=is_on or mend)
            self.has_surplus |= not covers
            is_spared = AGENTS[transcript.agent].spares(transcript)
            expires = _NEVER if is_spared else self._expiry(transcript, transcript.cwd)
            facts = {"archived": _folder_signature(folder), "covers": covers, "expires": expires}
            update(self._db, "transcripts", owner, **facts, unarchived=None if is_on else stored[0])
            return True
        return False

    def _export(
        self,
        copy: archive.Copy,
        folder: str,
        from_line: int | None,
        archived: str,
        covered: bool,
        *,
        may_write: bool,
    ) -> bool:
        """Says whether the copy holds all that the folder does."""
        policy, before = self._policy, _folder_signature(folder)
        try:
            if not before:
                return (
                    not may_write or archive.append(policy, copy, 0) or archive.merge(policy, copy)
                )
            if before != archived:
                self.secrets |= archive.obey(policy, folder)
            elif may_write and covered and from_line and archive.append(policy, copy, from_line):
                return True
            if not may_write:
                return archive.holds_all(policy, copy)
            self.has_surplus = True  # merging may set something aside
            return archive.merge(policy, copy)
        except NewerError:
            return False  # so that `status` names the folder

    # Files that are gone

    def secure(self, file: int) -> bool:
        """The index may by now hold the only copy of a transcript. Says whether it is free to let go of it."""
        sql = (
            f"SELECT t.id, name, t.agent, t.origin, cwd, unarchived, archived {_LIVE} AND file = ?"
        )
        for owner, name, agent, origin, cwd, unarchived, archived in self._db.execute(
            sql, (file,)
        ).fetchall():
            is_behind = unarchived or archived != _folder_signature(
                folder_of(self._root, name, origin)
            )
            if is_behind and self._archives(agent, origin, cwd):
                return self.export(owner)
        return True

    def follow_deletions(self, files: Collection[int], listing: Listing) -> set[int]:
        """By default, a session that was deleted on purpose leaves the archive. Returns the files of such sessions."""
        if self._policy.settings.archive is not None or not files:
            return set()
        reader, sql = TranscriptReader(self._db), f"SELECT t.id, expires {_LIVE} AND file = ?"
        gone = {
            file: (reader[id], expires)
            for file in files
            for id, expires in self._db.execute(sql, (file,))
        }
        projects = {"", *(workspace.folder for workspace in reader.workspaces())}
        early = {
            (t.name, t.origin): self._went_early(t, expires, projects)
            for t, expires in gone.values()
        }
        lost_roots = self._lost_roots([transcript for transcript, _ in gone.values()], listing)
        by_name = defaultdict(list)
        for path, found in listing.files.items():
            by_name[os.path.basename(path), found.origin].append(path)
        deleted = set()
        for file, (transcript, _) in gone.items():
            # A subagent's file goes when its session's does, whatever its own age.
            went_early = early.get(
                (transcript.family, transcript.origin), early[transcript.name, transcript.origin]
            )
            namesakes = by_name[os.path.basename(transcript.path), transcript.origin]
            has_left = (
                _has_moved(transcript, namesakes)
                or (transcript.agent, transcript.origin) in lost_roots
            )
            if went_early and not has_left and _has_vanished(transcript.path, listing):
                self._drop_deleted(transcript, reader)
                deleted.add(file)
        return deleted

    def _lost_roots(self, gone: list[Transcript], listing: Listing) -> set[tuple[str, str]]:
        """Each agent and origin whose folder was swapped for an empty one, as by a sync tool or a new set-up.

        All that was known there went at once, with its folders. A user's only project may have been purged, though.
        """
        folders = defaultdict(set)
        for transcript in gone:
            if not transcript.parent:
                folders[transcript.agent, transcript.origin].add(os.path.dirname(transcript.path))
        lost = set()
        for (agent, origin), own in folders.items():
            known = self._db.execute(
                f"SELECT path {_LIVE} AND t.agent = ? AND t.origin = ?", (agent, origin)
            )
            has_survivors = any(os.fsdecode(path) in listing.files for (path,) in known.fetchall())
            if (origin or len(own) > 1) and not (has_survivors or any(map(os.path.isdir, own))):
                lost.add((agent, origin))
        return lost

    def _went_early(
        self, transcript: Transcript, expires: int | None, projects: Iterable[str]
    ) -> bool:
        """The clean-up may have run under the setting of then or of now, and under that of any project."""
        dates = [expires or _NEVER, *(self._expiry(transcript, project) for project in projects)]
        return expires == _NEVER or time.time() * 1000 < min(dates) - _DAY

    def _expiry(self, transcript: Transcript, project: str) -> int:
        days = self._retention(transcript.agent, transcript.origin, project).days
        return _NEVER if days is None else int(min(transcript.modified + days * _DAY, _NEVER))

    def _drop_deleted(self, transcript: Transcript, reader: TranscriptReader) -> None:
        """Unless another copy of it lives. Its subagents that were cleaned up earlier go with it."""
        members = [
            t for t in reader.in_session(transcript.session) if t.origin == transcript.origin
        ]
        copies = (t for t in members if t.name == transcript.name and t.source is Source.TRANSCRIPT)
        if any(os.path.exists(copy.path) for copy in copies):
            return
        subagents = [
            t for t in members if t.parent == transcript.name and t.source is Source.ARCHIVE
        ]
        change_state(self._db, scrub="due")
        with stored_files(self._policy.places):
            for member in (*subagents, transcript):
                archive.drop_deleted(self._policy, member)


def _has_moved(transcript: Transcript, namesakes: list[str]) -> bool:
    """Where a folder tells the session, many files have the same name."""
    return any(
        transcript.session in path or transcript.session not in transcript.path
        for path in namesakes
    )


def _has_vanished(path: str, listing: Listing) -> bool:
    """Rather than its root having left the settings, or its agent having compressed it."""
    is_looked_for = any(is_within(path, root) for root in listing.watched)
    return is_looked_for and path not in listing.compressed and not os.path.lexists(path)
