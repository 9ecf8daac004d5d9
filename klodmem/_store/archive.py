"""Writing the archive, which may be the only copy of a conversation.

A transcript's folder holds segments named by their content, and a manifest that lists them. New segments
are written first, then the manifest is replaced in one step, and only then are old segments removed. A
kill or a full disk at any point leaves the earlier manifest and everything it lists.
"""

import gzip
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b

from klodmem._errors import StorageError
from klodmem._files import remove, write_whole
from klodmem._records import Entry, Header
from klodmem._sources.discover import Listing
from klodmem._store import archive_files as archived
from klodmem._store.archive_files import DamagedError, Manifest, NewerError
from klodmem._store.policy import Policy
from klodmem._text.keys import key, to_hex

_SEGMENT_SIZE = 256 * 1024  # before compression; an append rewrites at most about this much


EntriesFrom = Callable[[int], Iterator[Entry]]


def export(folder: str, header: Header, path: str, entries_from: EntriesFrom, from_line: int) -> None:
    try:
        old = archived.read_manifest(folder)
    except (FileNotFoundError, DamagedError):
        old = None
    kept: list[str] = []
    start = 0
    if old and old.path == path and from_line:
        # The last segment that starts before the change is written again, with all that follows it.
        kept = [name for name in old.segments if archived.first_line(name) < from_line]
        start = archived.first_line(kept.pop()) if len(kept) > 1 else 0
        kept = kept if start else []
    elif old and not _is_same_conversation(entries_from, folder, old):
        _set_aside(folder, old)
    entries = entries_from(start)
    _publish(folder, Manifest(header, path, (*kept, *_write_segments(folder, entries))), old)


def _is_same_conversation(entries_from: EntriesFrom, folder: str, old: Manifest) -> bool:
    """False if the file was deleted and begun again under its name, which must not cost the old text."""
    keys: set[int] = set()
    for name in old.segments[:1]:
        with suppress(DamagedError):
            keys = {entry.key for entry in archived.read_segment(folder, name)}
    return not keys or any(entry.key in keys for entry in entries_from(0))


def _set_aside(folder: str, old: Manifest) -> None:
    name = to_hex(key(old.header.name, *old.segments))
    aside = os.path.join(os.path.dirname(folder), name)
    segments = [s for segment in old.segments for s in _write_segments(aside, _readable(folder, segment))]
    _publish(aside, Manifest(old.header._replace(name=name), old.path, tuple(segments)), None)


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
        header = old.header._replace(branch=rules.shown(old.header.branch), title=rules.shown(old.header.title))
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
