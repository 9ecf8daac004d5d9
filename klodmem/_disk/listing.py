"""Listing files, and telling a folder that is away from one that was emptied."""

import os
import re
import stat
from itertools import islice

from klodmem._disk.files import Stamp, is_within, stamp
from klodmem._disk.projects import repository_of, slug_of
from klodmem._model import Source, SourceFile

MARKDOWN = (".md", ".markdown")
MISSING = "missing"  # why a root is away, as against being there and unreadable

_DEPENDENCIES = {
    "node_modules",
    "bower_components",
    "site-packages",
    "__pycache__",
    "vendor",
    "venv",
}
# Hidden folders with one of these in their names hold notes for an assistant.
_ASSISTANTS = ("claude", "agent", "memory", "cursor", "github")
# A name such as `credentials`, `aws-secrets.txt`, `id_rsa` or `server.pem`.
_SECRET_NAME = r"""(?ix)
      (?:[^\W_]+[-_.\ ])?
      (?:credentials? | creds | secrets? | passwords? | (?:api|private|ssh|access)[-_\ ]?keys?)
      (?:\..*)?
    | keys? | tokens
    | id_(?:rsa|dsa|ecdsa|ed25519).*
    | .*\.(?:env|key|pem|p12|pfx)
"""


def suggests_secrets(name: str) -> bool:
    """Tell whether a file or folder is named as those are that hold secrets."""
    return re.fullmatch(_SECRET_NAME, name) is not None


def looks_private(relative: str) -> bool:
    """Tell whether a path leads through a folder of secrets, or a hidden one not an assistant's."""
    for name in relative.split(os.sep):
        is_assistants = any(word in name.lower() for word in _ASSISTANTS)
        if suggests_secrets(name.removesuffix(".md")) or (name[:1] == "." and not is_assistants):
            return True
    return False


def project_note(project: str, path: str, source: Source, agent: str) -> SourceFile:
    """Describe a note, or a folder of them, that belongs to a project."""
    repository = repository_of(project)
    return SourceFile(path, source, agent, slug=slug_of(repository), folder=repository)


class Listing:
    """The files under some roots, and what could not be seen.

    Its methods take a `template`: a `SourceFile` with a path and what is known of the files there.
    """

    def __init__(self) -> None:
        self.files: dict[str, SourceFile] = {}
        self.away: dict[str, str] = {}  # for a folder or file, why it cannot be read
        self.refused: dict[str, str] = {}  # for a folder or file, why it is passed over
        self.chosen: dict[str, str] = {}  # for a folder, the agent's settings file that names it
        self.watched: list[str] = []  # the roots, and linked folders, which no watch follows
        self.polled: dict[str, Stamp | None] = {}  # single files, and roots that come and go
        self.polled_often: set[str] = set()  # those of them in which sessions are being written
        self._absent: list[str] = []  # optional roots that are not there
        self._empty: dict[str, str] = {}  # for a root with nothing in it, its device

    def is_unreadable(self, path: str) -> bool:
        """Tell whether a file lies in a place that is there, and could not be looked into."""
        return any(is_within(path, place) for place, why in self.away.items() if why != MISSING)

    def is_away(self, path: str, device: str) -> bool:
        """Tell whether a file that was not listed may be on a volume that is not mounted."""
        if any(is_within(path, folder) for folder in (*self.away, *self._absent)):
            return True
        # Such a volume may leave an empty folder behind, on another device.
        return any(is_within(path, root) and device != now for root, now in self._empty.items())

    def poll(self, path: str) -> bool:
        """Tell whether a path exists, and have the server keep an eye on it either way."""
        self.polled[path] = stamp(path)
        return self.polled[path] is not None

    def poll_often(self, path: str) -> None:
        """Have the server look at a path on every round, however many others it polls."""
        self.poll(path)
        self.polled_often.add(path)

    def _note_unreadable(self, path: str, error: OSError) -> None:
        self.away[path] = error.strerror or "unreadable"

    # Single files and folders

    def add(self, path: str, template: SourceFile) -> None:
        """Add one file, if it is there and is not listed yet."""
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self._note_unreadable(path, error)
            return
        if stat.S_ISREG(status.st_mode) and path not in self.files:
            self.files[path] = template._replace(
                path=path,
                device=status.st_dev,
                inode=status.st_ino,
                size=status.st_size,
                mtime=status.st_mtime_ns,
            )

    def add_optional(self, template: SourceFile) -> None:
        """Add one file that may come and go."""
        self.poll(template.path)
        self.add(template.path, template)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        """Return what is in a folder; nothing if it is missing or unreadable."""
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(folder):
                self.away[folder] = "a link that leads nowhere"
        except OSError as error:
            self._note_unreadable(folder, error)
        return []

    def enter_root(self, root: str) -> bool:
        """Have a root watched, and tell whether it can be read."""
        self.poll(root)
        try:
            with os.scandir(root) as entries:
                if next(entries, None) is None:
                    self._empty[root] = str(os.stat(root).st_dev)
        except FileNotFoundError:
            self.away[root] = MISSING
            return False
        except OSError as error:
            self._note_unreadable(root, error)
            return False
        self.watched.append(root)
        return True

    def enter_optional_root(self, root: str) -> bool:
        """Do as `enter_root` for a folder that an agent may not have made yet."""
        return self.poll_optional_root(root) and self.enter_root(root)

    def poll_optional_root(self, root: str) -> bool:
        """Tell whether an agent has made such a folder. It is polled, and not watched."""
        if self.poll(root):
            return True
        self._absent.append(root)
        return False

    def watch_if_folder(self, entry: os.DirEntry[str]) -> bool:
        """Tell whether an entry is a folder, or a link that may be one. Watch such a link."""
        if not entry.is_symlink():
            return entry.is_dir()
        if os.path.isdir(entry.path):
            self.watched.append(entry.path)
        return not os.path.isfile(entry.path)

    # An agent's own folders, where a link is the user's doing and is followed

    def add_tree(self, template: SourceFile, endings: tuple[str, ...] = MARKDOWN) -> None:
        """Add the files with these endings below a folder."""
        pending = [template.path]
        link_targets: set[str] = set()
        while pending:
            for entry in self.entries(pending.pop()):
                if entry.name.startswith("."):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.name.lower().endswith(endings):
                    self.add(entry.path, template)
                elif _is_new_link(entry, template.path, link_targets) and self.watch_if_folder(
                    entry
                ):
                    link_targets.add(os.path.realpath(entry.path))
                    pending.append(entry.path)

    def add_optional_tree(self, template: SourceFile) -> None:
        """Add the notes below a folder that may come and go."""
        if self.poll(template.path):
            self.watched.append(template.path)
        if os.path.lexists(template.path):
            self.add_tree(template)

    def add_sessions(self, template: SourceFile) -> list[SourceFile]:
        """Add and return a tree of transcripts. A compressed one gives way to its plain twin."""
        listed_before = len(self.files)
        if self.enter_optional_root(template.path):
            self.add_tree(template, (".jsonl", ".jsonl.zst"))
        for path in list(islice(self.files, listed_before, None)):
            if path.endswith(".zst") and path.removesuffix(".zst") in self.files:
                del self.files[path]
        return list(islice(self.files.values(), listed_before, None))

    # Any other folder, where only what is plainly a note may be read

    def add_from_project(self, project: str, relative: str, source: Source, agent: str) -> None:
        """Add a project's note or folder of notes. It may be a stranger's: no link may lead out."""
        path = os.path.join(project, *relative.split("/"))
        if not self.poll(path):
            return
        real = os.path.realpath(path)
        root = os.path.realpath(project)
        if not is_within(real, root) or looks_private(real[len(root) :]):
            return
        template = project_note(project, path, source, agent)
        if os.path.isdir(path):
            self.add_notes(template)
        elif real.lower().endswith(MARKDOWN):
            self.add(path, template)

    def add_notes(self, template: SourceFile, *, deep: bool = True) -> None:
        """Add the notes in a folder, and if `deep` in its sub-folders. No link is followed."""
        if not self.enter_root(template.path):
            return
        root = os.path.realpath(template.path)
        pending = [template.path]
        while pending:
            for entry in filter(_may_hold_notes, self.entries(pending.pop())):
                if entry.is_dir() and not deep:
                    continue
                name = entry.name if entry.is_dir() else os.path.splitext(entry.name)[0]
                if suggests_secrets(name):
                    self.refused[entry.path] = "its name suggests secrets"
                elif not entry.is_dir():
                    self.add(entry.path, template)
                elif is_within(os.path.realpath(entry.path), root):  # It may be a junction.
                    pending.append(entry.path)


def _is_new_link(entry: os.DirEntry[str], root: str, targets_seen: set[str]) -> bool:
    """Tell whether an entry is a link that leads neither back nor to where another has led."""
    if not entry.is_symlink():
        return False
    target = os.path.realpath(entry.path)
    return target not in targets_seen and not is_within(os.path.realpath(root), target)


def _may_hold_notes(entry: os.DirEntry[str]) -> bool:
    """Tell whether an entry is a plain Markdown file, or a plain folder of the user's own."""
    if entry.name.startswith(".") or entry.name in _DEPENDENCIES or entry.is_symlink():
        return False
    return entry.is_dir() or entry.name.lower().endswith(MARKDOWN)
