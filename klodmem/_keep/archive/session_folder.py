"""Reading and writing the folder that holds one transcript.

What a folder holds is the union of its segments, so files may arrive late, twice or in any order.
Every change is one new file. The files that it replaces are deleted only after it is safely on
disk, and a file that cannot be read is deleted only if its content is proven to be there again.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from klodmem._disk.files import TEMPORARY_SUFFIX, printable, remove, remove_if_empty, write_whole
from klodmem._keep.archive import segments
from klodmem._keep.archive.layout import stem_of_folder
from klodmem._keep.archive.segments import KEPT, Entry, Head, Name, Segment
from klodmem._keep.phrases import Fingerprint
from klodmem._model import Source, Transcript
from klodmem._text.keys import key, to_hex

MISSING = "a segment is missing"

# A last segment that is smaller than this is written again with what is added, to keep files few.
_SMALL_FILE = 16 * 1024


class Contents(NamedTuple):
    """All that can be read of a folder."""

    head: Head
    entries: list[Entry]  # by line, and those that are displaced last
    segments: list[Segment]  # the newest first
    strays: list[str]  # the names of files that klodmem did not write
    doubtful: frozenset[str] = frozenset()  # known secrets that are left in the text

    @property
    def sound(self) -> list[Segment]:
        """Return the segments that could be read whole."""
        return [segment for segment in self.segments if segment.is_sound]

    @property
    def damaged(self) -> list[Name]:
        """Return the segments that are damaged, or have not fully arrived."""
        return [segment.name for segment in self.segments if not segment.is_sound]

    @property
    def secrets(self) -> set[Fingerprint]:
        """Return the fingerprints of the random values that were removed from its text."""
        heads = [self.head, *(segment.head for segment in self.segments)]
        return {secret for head in heads if head for secret in head.secrets}

    @property
    def problem(self) -> str:
        """Say what is wrong with the folder; empty if nothing is."""
        return _problem([segment.name for segment in self.segments], self.damaged)


def _problem(names: list[Name], damaged: list[Name]) -> str:
    """Name the damaged segments, and say if one is missing; empty if neither."""
    faults = [f"{name.file_name} is damaged" for name in damaged]
    if has_gap(names):
        faults.append(MISSING)
    return ", ".join(faults)


def has_gap(names: Iterable[Name]) -> bool:
    """Tell whether some generation has no file."""
    reached = 0
    for name in sorted(names):
        if name.first > reached + 1:
            return True
        reached = max(reached, name.last)
    return False


def has_overlap(names: Iterable[Name]) -> bool:
    """Tell whether two files stand for one generation, as after a kill or a restored backup."""
    return any(later.first <= earlier.last for earlier, later in pairwise(sorted(names)))


def displaced_session_name(transcript: Transcript) -> str:
    """Return the name of the session that is made of a transcript's displaced messages.

    A message is displaced if it has vanished, and the transcript has used its line for another.
    """
    return to_hex(key("aside", transcript.name, transcript.session, transcript.cwd))


# Reading


def list_files(folder: str) -> tuple[list[Name], list[str]]:
    """Return a folder's segments, the newest first, and the names of its other files."""
    names = []
    strays = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            # Sync tools hide their placeholders and unfinished files behind a dot.
            if entry.name.startswith(".") or entry.name.endswith(TEMPORARY_SUFFIX):
                continue
            name = segments.parse_name(entry.name)
            if name and entry.is_file(follow_symlinks=False):
                names.append(name)
            else:
                strays.append(entry.name)
    names.sort(key=lambda name: (-name.last, name.first, name.file_name))
    return names, sorted(strays)


def read_file(folder: str, name: Name) -> bytes:
    """Return a segment's bytes."""
    with open(os.path.join(folder, name.file_name), "rb") as file:
        return file.read()


def read_folder(folder: str) -> Contents:
    """Read all segments. Raise NewerFormatError if one is in a later format."""
    names, strays = list_files(folder)
    try:
        found = [segments.decode_segment(name, read_file(folder, name)) for name in names]
    except FileNotFoundError:  # It has just been replaced by another.
        return read_folder(folder)

    heads = [segment.head for segment in found if segment.head]
    head = heads[0] if heads else _stand_in_head(folder)
    doubtful = frozenset(value for segment in found for value in segment.doubtful)
    return Contents(head, _union(found, head.transcript), found, strays, doubtful)


def read_head(folder: str) -> Head:
    """Read what a folder says of its session, without its messages if that can be done."""
    newest = read_newest(folder)
    if newest and newest.head:
        return newest.head
    return read_folder(folder).head


def _damaged_among(folder: str, names: list[Name]) -> list[Name]:
    return [name for name in names if not segments.is_intact(name, read_file(folder, name))]


def verify(folder: str) -> str:
    """Compare each file with its checksum, and say what is wrong; empty if nothing is."""
    names, _ = list_files(folder)
    damaged = _damaged_among(folder, names)
    if damaged:
        read_folder(folder)  # This raises if they are only in a later format.
    return _problem(names, damaged)


def unreadable_files(folder: str) -> list[str]:
    """Return the names of the files that are damaged, or that klodmem did not write."""
    names, strays = list_files(folder)
    return [name.file_name for name in _damaged_among(folder, names)] + strays


def _stand_in_head(folder: str) -> Head:
    """Return a head for a folder that has lost all of its own."""
    name = printable(stem_of_folder(folder))
    return Head(Transcript(name, name, "claude", Source.ARCHIVE))


def _union(found: list[Segment], transcript: Transcript) -> list[Entry]:
    """Return each record once, as the newest segment that has it tells it."""
    entries = []
    places_taken: set[tuple[tuple[int, int], int]] = set()
    for number, segment in enumerate(found):
        # A segment that came back after it was replaced may have a record on its former line.
        replaced = {
            entry.message.identity
            for newer in found[:number]
            if newer.name.covers(segment.name)
            for entry in newer.entries
        }
        for entry in segment.entries:
            identity = entry.message.identity
            if identity not in replaced and (identity, entry.message.line) not in places_taken:
                entries.append(entry)
        for entry in segment.entries:
            places_taken.add((entry.message.identity, entry.message.line))

    entries = without_withdrawn(entries, transcript)
    # A message that had vanished may have come back.
    present = {entry.message.identity for entry in entries if not entry.gone}
    return in_order(e for e in entries if not (e.gone and e.message.identity in present))


def without_withdrawn(entries: list[Entry], transcript: Transcript) -> list[Entry]:
    """Leave out the provisional messages that a later record has replaced."""
    withdrawn = set(transcript.withdrawn)
    return [
        entry
        for entry in entries
        if entry.gone or not (entry.message.line in withdrawn and entry.message.is_provisional)
    ]


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Sort entries by line, with those that are displaced last."""
    return sorted(entries, key=lambda entry: (entry.is_displaced, entry.message.line))


def hiding_mark(entry: Entry, head: Head, restored: Collection[str]) -> str:
    """Return the mark under which a message is hidden; empty if it is shown."""
    mark = entry.gone or head.gone
    if mark == KEPT or mark in restored:
        return ""
    return mark


class Newest(NamedTuple):
    """A folder's newest segment, which is all that adding to the folder needs."""

    name: Name
    head: Head | None  # None if it is damaged
    data: bytes


UNREADABLE = Newest(Name(0, 0, 0, "", 0, ""), None, b"")


def read_newest(folder: str) -> Newest | None:
    """Read the newest segment's head; None if the folder has no segments."""
    names, _ = list_files(folder)
    if not names:
        return None
    data = read_file(folder, names[0])
    if not segments.is_intact(names[0], data):
        return Newest(names[0], None, data)
    return Newest(names[0], segments.decode_head(data), data)


# Writing


def append(
    folder: str,
    newest: Newest | None,
    head: Head,
    entries: Sequence[Entry],
    doubtful: Collection[str] = (),
) -> None:
    """Add messages, or with none only a new head, after the newest segment."""
    lines = [segments.encode_entry(entry, doubtful) for entry in entries]
    line = entries[0].message.line if entries else 0
    generation = newest.name.last + 1 if newest else 1
    if not (newest and newest.head and _is_worth_joining(newest, entries)):
        # The transcript is still there to make this again, should the power fail.
        _write(folder, generation, generation, line, head, lines, synced=bool(head.gone))
        return

    _, *earlier = segments.decompress(newest.data)
    if earlier:
        line = newest.name.line
        secrets = tuple(sorted({*head.secrets, *newest.head.secrets}))
        rules = head.rules if head.rules == newest.head.rules else ""
        head = head._replace(secrets=secrets, rules=rules)
    _write(folder, newest.name.first, generation, line, head, earlier + lines, synced=True)
    remove(os.path.join(folder, newest.name.file_name))


def _is_worth_joining(newest: Newest, entries: Sequence[Entry]) -> bool:
    """Tell whether to replace the newest segment: if it has no messages, or few and we add some."""
    has_no_messages = newest.name.line == 0
    return has_no_messages or (bool(entries) and len(newest.data) < _SMALL_FILE)


def rewrite(folder: str, old: Contents, new: Contents, *, is_news: bool = True) -> None:
    """Replace all that could be read of a folder by one segment, or by none if nothing is left.

    A purge is not `is_news`. It takes no new generation, so any machine writes the same file.
    """
    written = ""
    if new.entries:
        generation = max((segment.name.last for segment in old.segments), default=0) + is_news
        head = new.head._replace(
            has_displaced=any(entry.is_displaced for entry in new.entries),
            has_tail=any(entry.gone and not entry.is_displaced for entry in new.entries),
        )
        lines = [segments.encode_entry(entry, new.doubtful) for entry in new.entries]
        line = new.entries[0].message.line
        written = _write(folder, 1, max(generation, 1), line, head, lines, synced=True)

    replaced = [segment.name for segment in old.sound]
    replaced += [n for n in old.damaged if segments.is_made_of(n, new.entries, new.doubtful)]
    for name in replaced:
        if name.file_name != written:
            remove(os.path.join(folder, name.file_name))
    remove_if_empty(folder)


def _write(
    folder: str, first: int, last: int, line: int, head: Head, lines: list[bytes], *, synced: bool
) -> str:
    """Write a segment, and return its name."""
    name, data = segments.encode_segment(first, last, line, head, lines)
    write_in_folder(folder, name, data, synced=synced)
    return name


def write_in_folder(folder: str, name: str, data: bytes, *, synced: bool) -> None:
    """Write a file into the folder of a session or a note."""
    if os.path.islink(folder) or os.path.islink(os.path.dirname(folder)):
        raise OSError(0, "a link stands in its place", folder)
    # Only the last folder is made. If those above it are gone, so is the volume.
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    write_whole(os.path.join(folder, name), data, synced=synced)


def delete(folder: str) -> None:
    """Delete all of klodmem's files in a folder, readable or not."""
    names, _ = list_files(folder)
    for name in names:
        remove(os.path.join(folder, name.file_name))
    remove_if_empty(folder)
