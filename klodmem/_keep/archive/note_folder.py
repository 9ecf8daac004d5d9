"""Reading and writing the folder that holds the latest text of one note.

It has one JSON file, named by its generation and its checksum. There are more only while one
replaces another, and then the newest that is whole counts.
"""

import json
import os
import re
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from klodmem._disk.files import TEMPORARY_SUFFIX, remove, remove_if_empty
from klodmem._errors import BadRecordError
from klodmem._keep.archive.layout import FORMAT
from klodmem._keep.archive.segments import spans_of, values_at_spans
from klodmem._keep.archive.session_folder import write_in_folder
from klodmem._keep.fields import parse_table
from klodmem._model import SESSION_SOURCES, Source, Workspace
from klodmem._text.keys import to_hex

_NAME = r"(\d{1,9})-([0-9a-f]{8})\b"
_SOURCES = {source.value: source for source in Source if source not in SESSION_SOURCES}


class NoteCopy(NamedTuple):
    """A note as the archive keeps it."""

    path: str  # on its machine, with ~ for the home folder; only ever shown
    own_name: str  # the part of that path that its writer chose
    source: Source
    agent: str
    workspace: Workspace
    modified: int
    key: int  # of its content before redaction, as rules know it
    path_keys: tuple[str, ...]  # as rules know its path
    text: str
    doubtful: frozenset[str]  # the known secrets that are left in the text
    gone: str = ""  # the mark under which it is hidden, if the note has been deleted


class NoteFile(NamedTuple):
    """One file of a note's folder."""

    generation: int
    name: str
    copy: NoteCopy | None  # None if it is damaged, or has not fully arrived


def read_note_folder(folder: str) -> list[NoteFile]:
    """Read a note's files, the newest first. Raise NewerFormatError for a later format."""
    files = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            name = re.match(_NAME, entry.name)
            is_finished = TEMPORARY_SUFFIX not in entry.name
            if name and is_finished and entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    copy = _read(entry.path, checksum=int(name[2], 16))
                    files.append(NoteFile(int(name[1]), entry.name, copy))
    return sorted(files, key=lambda file: (-file.generation, file.name))


def latest_copy(files: list[NoteFile]) -> NoteCopy | None:
    """Return the newest copy that is whole."""
    return next((file.copy for file in files if file.copy), None)


def _read(path: str, checksum: int) -> NoteCopy | None:
    """Read one file of a note; None if it is damaged or fails its checksum."""
    with open(path, "rb") as file:
        data = file.read()
    with suppress(BadRecordError):
        copy = _decode(data)
        if crc32(data) == checksum:
            return copy
    return None


def _decode(data: bytes) -> NoteCopy:
    """Parse a note's file. Raise BadRecordError if it is not one."""
    table = parse_table(data)
    table.check_format(FORMAT)
    source = _SOURCES.get(table.text("source"))
    if source is None or not 0 <= table.number("modified") < 3 * 10**13:
        raise BadRecordError("not a note")
    text = table.text("text")
    return NoteCopy(
        path=table.text("path"),
        own_name=table.text("own_name"),
        source=source,
        agent=table.text("agent"),
        workspace=Workspace(table.text("slug"), table.text("folder"), remote=table.text("remote")),
        modified=table.number("modified"),
        key=table.hash("key"),
        path_keys=table.hashes("path_keys"),
        text=text,
        doubtful=frozenset(values_at_spans(table, text)),
        gone=table.text("gone"),
    )


def _encode(copy: NoteCopy) -> bytes:
    table = {
        "format": FORMAT,
        "path": copy.path,
        "own_name": copy.own_name,
        "source": copy.source,
        "agent": copy.agent,
        "slug": copy.workspace.slug,
        "folder": copy.workspace.folder,
        "remote": copy.workspace.remote,
        "modified": copy.modified,
        "key": to_hex(copy.key),
        "path_keys": copy.path_keys,
        "gone": copy.gone,
        "doubtful": spans_of(copy.doubtful, copy.text),
        "text": copy.text,
    }
    return json.dumps(table, indent=1, ensure_ascii=False).encode() + b"\n"


def replace_files(folder: str, old: list[NoteFile], copy: NoteCopy | None, generation: int) -> None:
    """Write a copy, if there is one, and then delete the files that it replaces."""
    written = ""
    if copy:
        data = _encode(copy)
        written = f"{generation:06}-{crc32(data):08x}.json"
        write_in_folder(folder, written, data, synced=bool(old))
    for file in old:
        if file.name != written:
            remove(os.path.join(folder, file.name))
    remove_if_empty(folder)


def store_copy(folder: str, old: list[NoteFile], copy: NoteCopy) -> None:
    """Make a copy the folder's only file, unless it is that already."""
    if [file.copy for file in old] != [copy]:
        generation = max((file.generation for file in old), default=0) + 1
        replace_files(folder, old, copy, generation)
