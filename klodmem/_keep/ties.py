"""Which project a folder, slug or plan was seen to belong to.

Worktrees are removed and projects move, and after that the disk cannot tell. Each tie is a hashed
name with a folder or a remote.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from klodmem._disk.files import Stamp, stamp
from klodmem._disk.projects import (
    base_name,
    normalize_drive,
    normalize_remote,
    remote_of,
    repository_of,
    slug_of,
)
from klodmem._keep.ledger import Fact, Ledger
from klodmem._model import Source, SourceFile, Transcript, Workspace
from klodmem._text.keys import key, to_hex


def _name(kind: str, thing: str) -> str:
    return to_hex(key(kind, thing))


def _plan_name(path: str) -> str:
    """Name a plan by its folder and its file, which are the same on every machine."""
    names = path.replace("\\", "/").split("/")
    return _name("plan", "/".join(names[-2:]))


def folder_id(project: str) -> str:
    """Return an id that survives `mv` but not `cp`; empty if the folder is missing or empty.

    It is made of the folder's inode and the stamp of a file in it that does not change. The inode
    alone would not do, since it may be given to the next folder that is made.
    """
    folder = stamp(project)
    steady_file = stamp(os.path.join(project, ".git", "description")) or _oldest_file(project)
    if folder is None or steady_file is None:
        return ""
    return _name("project", repr((folder.inode, *steady_file)))


def _oldest_file(folder: str) -> Stamp | None:
    """Return the stamp of the oldest file in a folder, but for hidden ones."""
    stamps = []
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        files = [entry for entry in entries if entry.is_file() and not entry.name.startswith(".")]
        stamps = [stamp(file.path) for file in files]
    return min(filter(None, stamps), key=lambda file: (file.mtime, file.inode), default=None)


@lru_cache(maxsize=2)
def _by_name(facts: frozenset[Fact]) -> dict[str, list[str]]:
    """Group the values of all ties by their names."""
    values = defaultdict(list)
    for name, value in sorted(facts):
        values[name].append(value)
    return values


class Ties:
    """The file of ties. `ignored` has a folder of each ignored project, under its folders' ids."""

    def __init__(self, path: str, ignored: Mapping[str, str]) -> None:
        self._ledger = Ledger(path, str, str)
        self._ignored = ignored

    def _values(self, name: str) -> list[str]:
        return _by_name(self._ledger.facts()).get(name, [])

    def _first_value(self, name: str) -> str:
        return next(iter(self._values(name)), "")

    def all_folders(self) -> set[str]:
        """Return every folder and remote that the file holds."""
        return {value for _, value in self._ledger.facts()}

    def has_seen(self, folder: str) -> bool:
        """Tell whether a session on this machine was seen to run in a folder."""
        return folder in self._values(_name("slug", normalize_drive(slug_of(folder))))

    def workspace_at(self, folder: str, remote: str = "") -> Workspace:
        """Find a folder's repository and remote. `remote` is the one that an agent has recorded."""
        exists = os.path.isdir(folder)
        remote = normalize_remote(remote)
        repository = repository_of(folder)
        if remote and not exists and base_name(repository).lower() != base_name(remote):
            repository = folder  # The remote does not bear out the guess from the path.
        has_lost_git = repository == folder and not os.path.exists(os.path.join(folder, ".git"))
        if has_lost_git or not exists:
            repository = self._first_value(_name("folder", folder)) or repository

        remote = remote or remote_of(folder if exists else repository)
        if not remote and (has_lost_git or not exists):
            remote = self._first_value(_name("remote", folder))
        if self._ignored:
            # An ignored project that has moved counts as lying where it was.
            repository = self._ignored.get(folder_id(repository), repository)
        if repository == folder:
            repository = ""
        return Workspace("", folder, repository, remote)

    def place(self, transcript: Transcript) -> Transcript:
        """Fill in the repository and remote of a session that ran on this machine."""
        if not transcript.cwd:
            return transcript
        workspace = self.workspace_at(transcript.cwd, transcript.remote)
        repository = workspace.repository or transcript.repository
        return transcript._replace(repository=repository, remote=workspace.remote)

    def learn(self, transcript: Transcript, plans: Iterable[str] = ()) -> bool:
        """Record where a session ran and the plans it wrote. Tell whether a plan's tie is new."""
        folder = transcript.cwd
        if not folder:
            return False
        facts = [(_name("slug", normalize_drive(transcript.slug)), folder)]
        if transcript.repository:
            facts.append((_name("folder", folder), transcript.repository))
        if transcript.remote:
            facts.append((_name("remote", folder), transcript.remote))
        self._ledger.add(facts)
        new_plans = self._ledger.add((_plan_name(path), folder) for path in plans)
        return bool(new_plans)

    def writers_of(self, note: SourceFile) -> list[Workspace]:
        """Return where the sessions ran that wrote a note: a project's memory, or a plan."""
        if note.folder:
            return [self.workspace_at(note.folder)]
        if note.slug:
            folders = self._values(_name("slug", normalize_drive(note.slug)))
        elif note.source is Source.PLAN:
            folders = self._values(_plan_name(note.path))
        else:
            folders = []
        return [self.workspace_at(folder) for folder in folders]
