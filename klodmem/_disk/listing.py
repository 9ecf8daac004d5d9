"""Listing files, and telling a folder that is away from one that was emptied."""

import os
import re
import stat
from itertools import islice

from klodmem._disk.files import Stamp, is_within, stamp
from klodmem._disk.projects import repository_of, slug_of
from klodmem._model import Source, SourceFile

MARKDOWN = (".md", ".markdown")
_DEPENDENCIES = frozenset(
    {"node_modules", "bower_components", "site-packages", "__pycache__", "vendor", "venv"}
)
_ASSISTANTS = re.compile(r"claude|agent|memory|cursor|github", re.IGNORECASE)
_SECRET = r"(?:credentials?|creds|secrets?|passwords?|(?:api|private|ssh|access)[-_ ]?keys?)"
_SECRET_NAME = re.compile(
    rf"(?:[^\W_]+[-_. ])?{_SECRET}(?:\..*)?|keys?|tokens|id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:env|key|pem|p12|pfx)",
    re.IGNORECASE,
)


def suggests_secrets(name: str) -> bool:
    return _SECRET_NAME.fullmatch(name) is not None


def looks_private(relative: str) -> bool:
    """Whether a path leads through a folder of secrets, or through a hidden one other than an assistant's."""
    return any(
        suggests_secrets(name.removesuffix(".md"))
        or (name.startswith(".") and not _ASSISTANTS.search(name))
        for name in relative.split(os.sep)
    )


def project_note(project: str, path: str, source: Source, agent: str) -> SourceFile:
    repository = repository_of(project)
    return SourceFile(path, source, agent, "", slug_of(repository), repository)


class Listing:
    """The files under some roots, and what could not be seen.

    Its methods take a `SourceFile` with only the path and what is known of the files there, and fill in the rest.
    """

    def __init__(self) -> None:
        self.files: dict[str, SourceFile] = {}
        self.away: dict[str, str] = {}  # folder or file -> why it cannot be read
        self.refused: dict[str, str] = {}  # folder or file -> why it is passed over
        self.chosen: dict[str, str] = {}  # folder -> the agent's settings file that names it
        self.watched: list[
            str
        ] = []  # the roots, and linked folders that a watcher would not follow
        self.polled: dict[
            str, Stamp | None
        ] = {}  # what no watch covers: single files, and roots that come and go
        self.compressed: set[str] = (
            set()
        )  # the former paths of transcripts that their agent has compressed
        self._absent: list[str] = []
        self._empty: dict[str, int] = {}  # roots with nothing in them -> their device

    def is_away(self, path: str, device: int) -> bool:
        """Whether a file that was not listed may still exist."""
        if any(is_within(path, folder) for folder in (*self.away, *self._absent)):
            return True
        # An unmounted volume leaves an empty folder behind, on another device.
        return any(is_within(path, root) and device != now for root, now in self._empty.items())

    def poll(self, path: str) -> bool:
        """Whether it exists. The indexing server keeps an eye on it either way."""
        self.polled[path] = stamp(path)
        return self.polled[path] is not None

    def add(self, path: str, like: SourceFile) -> None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self.away[path] = error.strerror or "unreadable"
            return
        if stat.S_ISREG(status.st_mode) and path not in self.files:
            facts = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
            self.files[path] = SourceFile(path, *like[1:-4], *facts)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(folder):
                self.away[folder] = "a link that leads nowhere"
        except OSError as error:
            self.away[folder] = error.strerror or "unreadable"
        return []

    def enter_root(self, root: str) -> bool:
        self.poll(root)
        try:
            with os.scandir(root) as entries:
                if next(entries, None) is None:
                    self._empty[root] = os.stat(root).st_dev
        except OSError as error:
            self.away[root] = (
                "missing"
                if isinstance(error, FileNotFoundError)
                else error.strerror or "unreadable"
            )
            return False
        self.watched.append(root)
        return True

    def enter_optional_root(self, root: str) -> bool:
        """An agent may have no such folder yet. That is no fault, but what is indexed of it stays."""
        if self.poll(root):
            return self.enter_root(root)
        self._absent.append(root)
        return False

    def follow(self, entry: os.DirEntry[str]) -> bool:
        """Whether an entry is a folder, or a link that might be one."""
        if not entry.is_symlink():
            return entry.is_dir()
        if os.path.isdir(entry.path):
            self.watched.append(entry.path)
        return not os.path.isfile(entry.path)

    def add_tree(self, like: SourceFile, endings: tuple[str, ...] = MARKDOWN) -> None:
        """For an agent's own folders, where a link is the user's doing and is followed."""
        pending, linked = [like.path], set()
        while pending:
            for entry in self.entries(pending.pop()):
                if entry.name.startswith("."):
                    continue
                if entry.name.lower().endswith(endings) and not entry.is_dir(follow_symlinks=False):
                    self.add(entry.path, like)
                elif entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_symlink() and (target := os.path.realpath(entry.path)) not in linked:
                    linked.add(target)
                    if not is_within(os.path.realpath(like.path), target) and self.follow(entry):
                        pending.append(entry.path)

    def add_sessions(self, like: SourceFile) -> list[SourceFile]:
        """A tree of transcripts. One that its agent has compressed is listed, unless its plain twin is there."""
        known = len(self.files)
        if self.enter_optional_root(like.path):
            self.add_tree(like, (".jsonl", ".jsonl.zst"))
        for path in [path for path in islice(self.files, known, None) if path.endswith(".zst")]:
            if path.removesuffix(".zst") in self.files:
                del self.files[path]
            else:
                self.compressed.add(path.removesuffix(".zst"))
        return list(islice(self.files.values(), known, None))

    def add_from_project(self, project: str, relative: str, source: Source, agent: str) -> None:
        """A note or a folder of them. The project may be a stranger's, so no link may lead out of it."""
        path = os.path.join(project, *relative.split("/"))
        if not self.poll(path):
            return
        real, root = os.path.realpath(path), os.path.realpath(project)
        if is_within(real, root) and not looks_private(real[len(root) :]):
            if os.path.isdir(path):
                self.add_notes(project_note(project, path, source, agent))
            elif real.lower().endswith(MARKDOWN):
                self.add(path, project_note(project, path, source, agent))

    def add_optional(self, like: SourceFile) -> None:
        self.poll(like.path)
        self.add(like.path, like)

    def add_optional_tree(self, like: SourceFile) -> None:
        if self.poll(like.path):
            self.watched.append(like.path)
        if os.path.lexists(like.path):
            self.add_tree(like)

    def add_notes(self, like: SourceFile, *, deep: bool = True) -> None:
        """For any other folder, where only what is plainly a note may be read."""
        pending = [like.path] if self.enter_root(like.path) else []
        while pending:
            for entry in self.entries(pending.pop()):
                # No link is followed: what one may lead to inside the allow-list is listed on its own.
                if entry.name.startswith(".") or entry.name in _DEPENDENCIES or entry.is_symlink():
                    continue
                stem, ending = os.path.splitext(entry.name)
                is_note = not entry.is_dir() and ending.lower() in MARKDOWN
                if not (is_note or (deep and entry.is_dir())):
                    continue
                if suggests_secrets(stem if is_note else entry.name):
                    self.refused[entry.path] = "its name suggests secrets"
                elif is_note:
                    self.add(entry.path, like)
                elif is_within(
                    os.path.realpath(entry.path), os.path.realpath(like.path)
                ):  # not a junction
                    pending.append(entry.path)
