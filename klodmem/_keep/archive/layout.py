"""Where the archive is, and which folders it has. Every search loads this, so it reads no content.

    ARCHIVE/MACHINE/machine.json        names the format
    ARCHIVE/MACHINE/rules-CHECKSUM.json
    ARCHIVE/MACHINE/sessions/NAME/…     one folder for each transcript file
    ARCHIVE/MACHINE/notes/NAME/…        and one for each note

No link is ever followed in it, since other machines write to it.
"""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from klodmem._agents import AGENTS
from klodmem._config import Places, Settings, absolute_path
from klodmem._disk.files import below_home, is_within, read_json
from klodmem._model import Source, SourceFile
from klodmem._text.keys import key, to_hex

FORMAT = 4
MARKER = "machine.json"
SESSIONS = "sessions"
NOTES = "notes"
MACHINE_NAME = r"[a-z0-9-]{1,40}-[0-9a-f]{4}"

_OLD_ROOT_NAME = r"local|[0-9a-f]{16}"  # the sub-folders of formats 1 to 3
_LONGEST_STEM = 80


class Archive(NamedTuple):
    """The archive as this machine sees it at one moment."""

    machine: str  # the name of this machine's sub-folder; empty until it first writes
    folder: str  # the one that was chosen, or else the local one
    write_to: str  # the same, or the local one while the chosen one is away or read-only
    previous: str  # the folder that was last in use, which differs just after a change
    is_away: bool

    @property
    def local_folder(self) -> str:
        """Return the sub-folder that this machine adds to."""
        return os.path.join(self.write_to, self.machine)


class Machine(NamedTuple):
    """One machine's sub-folder."""

    name: str
    path: str
    is_newer: bool  # it is in a later format, and is left alone


def open_archive(places: Places, settings: Settings) -> Archive:
    """Find the archive. A folder that was chosen once stays in use if the settings file is lost."""
    remembered = read_json(places.machine)
    machine = str(remembered.get("machine", ""))
    if not re.fullmatch(MACHINE_NAME, machine):
        machine = ""
    previous = absolute_path(str(remembered.get("folder") or places.local_archive))
    folder = settings.archive_folder or previous

    # A volume that is not mounted leaves nothing, or an empty folder.
    is_in_use = folder == previous != places.local_archive
    is_away = is_in_use and not subfolders(folder)
    write_to = folder
    if is_away or (is_in_use and not os.access(folder, os.W_OK)):
        write_to = places.local_archive
    return Archive(machine, folder, write_to, previous, is_away)


def subfolders(folder: str) -> list[os.DirEntry[str]]:
    """List the real folders in a folder, but for hidden ones."""
    with suppress(OSError), os.scandir(folder) as entries:
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        return [entry for entry in folders if not entry.name.startswith(".")]
    return []


def machines(archive: Archive) -> list[Machine]:
    """List the machines' sub-folders. Ours may be in two places, while some of it waits to move."""
    paths = [entry.path for entry in subfolders(archive.folder)]
    if archive.machine:
        for root in (archive.write_to, archive.previous):
            paths.append(os.path.join(root, archive.machine))

    found = []
    for path in sorted(set(paths)):
        name = os.path.basename(path)
        if re.fullmatch(MACHINE_NAME, name) and os.path.isdir(path):
            found.append(Machine(name, path, is_newer(path)))
    return found


def is_newer(machine: str) -> bool:
    """Tell whether a machine's sub-folder is in a later format than this version knows."""
    marker = os.path.join(machine, MARKER)
    if os.path.islink(marker) or not os.path.isfile(marker):
        return False
    version = read_json(marker).get("format")
    return isinstance(version, int) and version > FORMAT


def folders_of(machine: Machine, kind: str) -> list[os.DirEntry[str]]:
    """List the folders of a machine's SESSIONS or NOTES."""
    parent = os.path.join(machine.path, kind)
    if machine.is_newer or os.path.islink(parent):
        return []
    return subfolders(parent)


def rule_copies(machine: Machine) -> list[os.DirEntry[str]]:
    """List the copies of a machine's rules. There are several only while one replaces another."""
    if machine.is_newer:
        return []
    with suppress(OSError), os.scandir(machine.path) as entries:
        files = [entry for entry in entries if entry.is_file(follow_symlinks=False)]
        return [entry for entry in files if entry.name.startswith("rules-")]
    return []


def is_note_folder(folder: str) -> bool:
    """Tell whether a folder of the archive holds a note, as against a session."""
    return os.path.basename(os.path.dirname(folder)) == NOTES


def old_format_folders(places: Places) -> list[str]:
    """List the session folders of formats 1 to 3 that are still to be moved."""
    folders = []
    for root in subfolders(places.old_archive):
        if re.fullmatch(_OLD_ROOT_NAME, root.name):
            folders += [entry.path for entry in subfolders(root.path)]
    return [folder for folder in folders if _has_old_format_files(folder)]


def _has_old_format_files(folder: str) -> bool:
    """Tell whether a folder still has a segment or a manifest."""
    with suppress(OSError):
        return any(name.endswith((".gz", "manifest.json")) for name in os.listdir(folder))
    return False


def places_to_move_from(archive: Archive, places: Places) -> list[str]:
    """List the sub-folders of ours that lie outside the folder that we write to."""
    if not archive.machine or archive.write_to != archive.folder:
        return []
    found = []
    for root in dict.fromkeys((archive.previous, places.local_archive)):
        path = os.path.join(root, archive.machine)
        if os.path.exists(os.path.join(path, MARKER)) and not _is_same(root, archive.folder):
            found.append(path)
    return found


def _is_same(folder: str, other: str) -> bool:
    """Tell whether two paths lead to one folder, perhaps through a link or in another case."""
    with suppress(OSError):
        return folder == other or os.path.samefile(folder, other)
    return False


# Naming folders. A name follows from the file's path alone, and stays if the home folder moves.


class FolderNames:
    """Tells which folder of the archive holds the copy of a file on this machine."""

    def __init__(self, archive: Archive, places: Places) -> None:
        self._sessions = os.path.join(archive.local_folder, SESSIONS, "")
        self._notes = os.path.join(archive.local_folder, NOTES, "")
        self._roots = {name: agent.folder(places) for name, agent in AGENTS.items()}

    def of(self, file: SourceFile) -> str:
        """Return the folder for a transcript or a note."""
        path = file.path.removesuffix(".zst")  # An agent may compress a transcript where it lies.
        root = self._roots.get(file.agent, "")
        if root and not file.origin and is_within(path, root):
            path = file.agent + path[len(root) :]
        else:
            path = below_home(path)
        path_key = to_hex(key("file", path.replace(os.sep, "/")))
        if file.source is Source.TRANSCRIPT:
            return f"{self._sessions}{_stem_of(path)}.{path_key}"
        return self._notes + path_key


def _stem_of(path: str) -> str:
    """Return the part of a transcript's path that is likely its id: the last with a digit."""
    names = path.replace("#", os.sep).split(os.sep)
    # A sync tool's `ID.sync-conflict-1.jsonl` or `ID (1).jsonl` is a copy of the file ID.
    stems = [re.sub(r"[^A-Za-z0-9_-].*", "", name) for name in names[-2:]]
    with_digit = [stem for stem in stems if any(map(str.isdigit, stem))]
    return (with_digit or stems)[-1][-_LONGEST_STEM:] or "session"


def stem_of_folder(folder: str) -> str:
    """Return what a session's folder shares with those of its moved or synced copies."""
    return os.path.basename(folder).partition(".")[0]


def look_at(folder: str) -> SourceFile:
    """Describe a folder as if it were one file, which changes when any file in it does."""
    files = []
    modified = 0
    with suppress(FileNotFoundError, NotADirectoryError):
        modified = os.stat(folder).st_mtime_ns
        with os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    files.append((entry.name, status.st_size, status.st_mtime_ns))
    if not modified:
        return SourceFile(folder, Source.ARCHIVE)
    return SourceFile(
        folder,
        Source.ARCHIVE,
        inode=abs(key(repr(sorted(files)))),
        size=sum(size for _, size, _ in files),
        mtime=modified,
    )
