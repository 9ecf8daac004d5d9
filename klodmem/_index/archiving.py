"""Copying what has changed out of the index, into the archive."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from klodmem._files import printable
from klodmem._index.snapshot import Snapshot
from klodmem._store import archive
from klodmem._store.archive_files import NewerError, root_folder
from klodmem._store.policy import Policy
from klodmem._store.rules import stored_files

_DUE = (
    "SELECT t.id, unarchived FROM transcripts t INDEXED BY transcripts_to_archive"
    " CROSS JOIN files f ON f.id = file WHERE unarchived IS NOT NULL AND complete AND rows"
)


def is_due(db: sqlite3.Connection, policy: Policy, file: int | None = None) -> bool:
    if not policy.settings.archive:
        return False
    return db.execute(f"{_DUE} AND coalesce(file = ?, 1) LIMIT 1", (file,)).fetchone() is not None


def update(db: sqlite3.Connection, policy: Policy) -> Iterator[int]:
    """Yields each transcript's id once it is safely on disk."""
    if not policy.settings.archive:
        return
    snapshot = Snapshot(db)
    for owner, from_line in db.execute(_DUE).fetchall():
        transcript = snapshot.transcript(owner)
        folder = os.path.join(policy.places.archive, root_folder(transcript.origin), transcript.name)
        entries_from = partial(snapshot.entries_from, transcript)
        with stored_files(policy.places), suppress(NewerError):
            archive.export(folder, transcript.header, printable(transcript.path), entries_from, from_line)
        yield owner
