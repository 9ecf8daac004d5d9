"""Writing the archive, which may be the only copy of a conversation.

A transcript's folder holds segments named by their content, and a manifest that lists them. New segments
are written first, then the manifest is replaced in one step, and only then are old segments removed. A
kill or a full disk at any point leaves the earlier manifest and everything it lists.
"""

import gzip
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b

from klodmem._errors import StorageError
from klodmem._files import printable, remove, write_whole
from klodmem._index.policy import Policy
from klodmem._index.rules import stored_files
from klodmem._index.snapshot import Snapshot, Transcript
from klodmem._records import Entry
from klodmem._sources import archived
from klodmem._sources.archived import DamagedError, Manifest, NewerError
from klodmem._sources.discover import Listing
from klodmem._text.keys import key, to_hex

_SEGMENT_SIZE = 256 * 1024  # before compression; an append rewrites at most about this much
_DUE = (
    "SELECT t.id, unarchived FROM transcripts t INDEXED BY transcripts_to_archive"
    " CROSS JOIN sources s ON s.id = source WHERE unarchived IS NOT NULL AND complete AND rows"
)


def is_due(db: sqlite3.Connection, policy: Policy, source: int | None = None) -> bool:
    if not policy.settings.archive:
        return False
    return db.execute(f"{_DUE} AND coalesce(source = ?, 1) LIMIT 1", (source,)).fetchone() is not None


def update(db: sqlite3.Connection, policy: Policy) -> Iterator[int]:
    """Copy what has changed out of the index. Yields each transcript's id once it is safely on disk."""
    if not policy.settings.archive:
        return
    snapshot = Snapshot(db)
    for owner, from_line in db.execute(_DUE).fetchall():
        transcript = snapshot.transcript(owner)
        folder = os.path.join(policy.places.archive, archived.root_folder(transcript.origin), transcript.name)
        with stored_files(policy.places), suppress(NewerError):
            _export(snapshot, transcript, folder, from_line)
        yield owner


def _export(snapshot: Snapshot, transcript: Transcript, folder: str, from_line: int) -> None:
    try:
        old = archived.read_manifest(folder)
    except (FileNotFoundError, DamagedError):
        old = None
    path = printable(transcript.path)
    kept: list[str] = []
    start = 0
    if old and old.path == path and from_line:
        # The last segment that starts before the change is written again, with all that follows it.
        kept = [name for name in old.segments if archived.first_line(name) < from_line]
        start = archived.first_line(kept.pop()) if len(kept) > 1 else 0
        kept = kept if start else []
    elif old and not _is_same_conversation(snapshot, transcript, folder, old):
        _set_aside(folder, old)
    entries = (row.entry for row in snapshot.rows_from(transcript, start))
    _publish(folder, Manifest(transcript.header, path, (*kept, *_write_segments(folder, entries))), old)


def _is_same_conversation(snapshot: Snapshot, transcript: Transcript, folder: str, old: Manifest) -> bool:
    """False if the file was deleted and begun again under its name, which must not cost the old text."""
    keys: set[int] = set()
    for name in old.segments[:1]:
        with suppress(DamagedError):
            keys = {entry.key for entry in archived.read_segment(folder, name)}
    return not keys or any(row.entry.key in keys for row in snapshot.rows_from(transcript, 0))


def _set_aside(folder: str, old: Manifest) -> None:
    name = to_hex(key(old.header.name, *old.segments))
    aside = os.path.join(os.path.dirname(folder), name)
    segments = [s for segment in old.segments for s in _write_segments(aside, _readable(folder, segment))]
    _publish(aside, Manifest(replace(old.header, name=name), old.path, tuple(segments)), None)


def _readable(folder: str, segment: str) -> list[Entry]:
    try:
        return archived.read_segment(folder, segment)
    except DamagedError:
        return []


def _write_segments(folder: str, entries: Iterable[Entry]) -> Iterator[str]:
    data = bytearray()
    first = previous = 0
    for entry in entries:
        if len(data) >= _SEGMENT_SIZE and entry.line != previous:
            yield _write_segment(folder, first, bytes(data))
            data.clear()
        first, previous = first if data else entry.line, entry.line
        data += archived.encode_entry(entry)
    if data:
        yield _write_segment(folder, first, bytes(data))


def _write_segment(folder: str, first_line: int, data: bytes) -> str:
    name = f"{first_line:08d}-{blake2b(data, digest_size=8).hexdigest()}.jsonl.gz"
    path = os.path.join(folder, name)
    with suppress(Exception), gzip.open(path) as existing:  # in whatever way it is damaged, it is replaced
        if existing.read() == data:
            return name
    write_whole(path, gzip.compress(data, 6, mtime=0))
    return name


def _publish(folder: str, manifest: Manifest, old: Manifest | None) -> None:
    if manifest != old:
        write_whole(os.path.join(folder, archived.MANIFEST), archived.encode_manifest(manifest))
    for name in set(os.listdir(folder)) - {archived.MANIFEST, *manifest.segments}:
        remove(os.path.join(folder, name))


def folders(archive: str) -> list[str]:
    listing = Listing()
    found = [e.path for root in listing.entries(archive) for e in listing.entries(root.path) if e.is_dir()]
    for folder, reason in listing.away.items():
        raise StorageError(f"Cannot read {folder} ({reason}). Check its permissions.")
    return found


def contents(archive: str) -> Iterator[tuple[Manifest, list[Entry]]]:
    """All that can be read of the archive, a segment at a time, whether or not it is indexed."""
    for folder in folders(archive):
        with suppress(OSError, DamagedError, NewerError):
            manifest = archived.read_manifest(folder)
            for segment in manifest.segments:
                yield manifest, _readable(folder, segment)


def purge(policy: Policy) -> None:
    """Take out what the rules forbid. Call it while holding `stored_files`."""
    rules = policy.rules
    for folder in folders(policy.places.archive):
        try:
            old = archived.read_manifest(folder)
        except FileNotFoundError:
            _delete(folder)  # what a kill left of a first write, or of a deletion
            continue
        except (DamagedError, NewerError):
            continue  # `unpurged` names it
        if rules.hides_transcript(old.header, in_archive=True):
            _delete(folder)
            continue
        segments: list[str] = []
        for name in old.segments:
            entries = _readable(folder, name) if rules.keys else []
            kept = [entry for entry in entries if entry.key not in rules.keys]
            segments += _write_segments(folder, kept) if len(kept) < len(entries) else [name]
        header = replace(old.header, branch=rules.shown(old.header.branch), title=rules.shown(old.header.title))
        if segments:
            _publish(folder, Manifest(header, old.path, tuple(segments)), old)
        else:
            _delete(folder)


def unpurged(archive: str) -> list[str]:
    """The folders that `purge` has to pass over, since it cannot read them."""
    passed = []
    for folder in folders(archive):
        try:
            archived.read_manifest(folder)
        except (DamagedError, NewerError):
            passed.append(folder)
        except FileNotFoundError:
            continue
    return passed


def _delete(folder: str) -> None:
    for name in [archived.MANIFEST, *os.listdir(folder)]:
        remove(os.path.join(folder, name))
    os.rmdir(folder)
