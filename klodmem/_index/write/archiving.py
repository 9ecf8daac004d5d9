"""Keeping the archive in step with the index, and telling which of its folders the index must read."""

import os
import sqlite3
from collections.abc import Collection, Iterator
from functools import partial

from klodmem._errors import BusyError, StorageError
from klodmem._files import printable
from klodmem._index.read.snapshot import Snapshot
from klodmem._index.write.history_writer import update
from klodmem._records import Found, Header
from klodmem._sources.listing import Listing
from klodmem._store import archive
from klodmem._store.archive_files import folder_of, look_at
from klodmem._store.policy import Policy
from klodmem._store.rules import stored_files
from klodmem._store.segments import NewerError

_LIVE = "FROM transcripts t CROSS JOIN files f ON f.id = file WHERE t.source = 'transcript' AND rows"


class Archiver:
    """A transcript is compared with its folder whenever either changes. With the archive off, nothing is written."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self._root = policy.places.archive
        self._is_on = policy.settings.archive
        self.error = ""
        self.has_surplus = False  # whether the archive was found to hold more than a live transcript

    def changed(self) -> list[int]:
        """The transcripts with news for the archive. One that is half read waits."""
        if self._is_on:
            condition = (
                "t.id IN (SELECT id FROM transcripts INDEXED BY transcripts_to_archive WHERE unarchived NOT NULL)"
            )
        elif os.path.isdir(self._root):
            condition = "archived IS NULL"
        else:
            return []
        sql = f"SELECT t.id {_LIVE} AND {condition} AND complete ORDER BY f.mtime DESC, f.path DESC"
        return [owner for (owner,) in self._db.execute(sql)]

    def leaving(self, file: int) -> list[int]:
        """The transcript in a file that is gone, unless the archive is known to have all of it."""
        sql = f"SELECT t.id, name, t.origin, unarchived, archived {_LIVE} AND file = ?"
        return [
            owner
            for owner, name, origin, unarchived, archived in (self._db.execute(sql, (file,)) if self._is_on else ())
            if unarchived or archived != _signature(folder_of(self._root, Header(name, "", "", origin)))
        ]

    def named(self, names: Collection[str]) -> list[int]:
        return [owner for owner, name in self._db.execute(f"SELECT t.id, name {_LIVE}") if name in names]

    def survey(self, listing: Listing) -> list[int]:
        """Adds the folders that hold more than any live copy. Returns the transcripts whose folder has changed."""
        folders = {os.path.dirname(found.path): found for found in self._folders(listing)}
        if not (folders or self._is_on):
            return []
        stale, covered = [], set()
        sql = f"SELECT t.id, name, t.origin, archived, covers {_LIVE} AND complete"
        for owner, name, origin, archived, covers in self._db.execute(sql):
            folder = folder_of(self._root, Header(name, "", "", origin))
            found = folders.get(folder)
            if found and archived == found.signature:
                covered |= {folder} if covers else set()
            elif found or self._is_on:
                stale.append(owner)
        listing.files.update((found.path, found) for folder, found in folders.items() if folder not in covered)
        return stale

    def _folders(self, listing: Listing) -> Iterator[Found]:
        for root in listing.entries(self._root):
            for entry in listing.entries(root.path):
                try:
                    yield from filter(None, [look_at(entry.path)])
                except OSError as error:
                    listing.away[entry.path] = error.strerror or "unreadable"

    def export(self, owner: int, *, mend: bool = False) -> bool:
        """Says whether it is safely on disk. A failure is noted, and must not stop indexing."""
        try:
            with stored_files(self._policy.places):
                signature, covers = self._export(owner, self._is_on or mend)
        except BusyError:
            raise
        except StorageError as error:
            self.error = str(error)
            return False
        self.has_surplus |= not covers
        update(self._db, "transcripts", owner, archived=signature, covers=covers)
        if self._is_on:
            update(self._db, "transcripts", owner, unarchived=None)
        return True

    def _export(self, owner: int, may_write: bool) -> tuple[str, bool]:
        snapshot = Snapshot(self._db)
        transcript = snapshot.transcripts[owner]
        sql = f"SELECT f.mtime, unarchived, archived, covers {_LIVE} AND t.id = ?"
        modified, from_line, archived, covered = self._db.execute(sql, (owner,)).fetchone()
        entries_from = partial(snapshot.entries_from, transcript)
        copy = archive.Copy(transcript.header, printable(transcript.path), modified, entries_from)
        folder = folder_of(self._root, transcript.header)
        before = _signature(folder)
        only_grew = not before or (before == archived and covered and from_line and self._is_on)
        try:
            if not may_write:
                covers = not before or archive.holds_all(self._root, copy)
            elif only_grew and archive.append(self._root, copy, from_line if before else 0):
                covers = True
            else:
                covers = archive.merge(self._root, copy, self._policy.rules)
                self.has_surplus = True  # it may have set something aside
        except NewerError:
            covers = False  # so that `status` names the folder
        return _signature(folder), covers


def _signature(folder: str) -> str:
    found = look_at(folder)
    return found.signature if found else ""
