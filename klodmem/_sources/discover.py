"""Listing the files to index, and telling a folder that is away from one that was emptied."""

import json
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress

from klodmem._config import Places, Settings
from klodmem._files import decode, is_within, printable
from klodmem._records import Found, Source
from klodmem._sources.markdown import MEMORY, NOTE, PLAN
from klodmem._sources.projects import repository_of, slug_of
from klodmem._sources.prompts import PROMPT_LOG
from klodmem._sources.transcript import TRANSCRIPT

_MARKDOWN = (".md", ".markdown")
_DEPENDENCIES = frozenset({"node_modules", "bower_components", "site-packages", "__pycache__", "vendor", "venv"})
_SECRET = r"(?:credentials?|creds|secrets?|passwords?|(?:api|private|ssh|access)[-_ ]?keys?)"
_SECRET_NAME = re.compile(
    rf"(?:[^\W_]+[-_. ])?{_SECRET}(?:\..*)?|keys?|tokens|id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:env|key|pem|p12|pfx)",
    re.IGNORECASE,
)


class Listing:
    """The files under some roots, and what could not be seen."""

    def __init__(self) -> None:
        self.files: dict[str, Found] = {}
        self.away: dict[str, str] = {}  # folder or file -> why it cannot be read
        self.secret: list[str] = []  # notes passed over for their names
        self.watched: list[str] = []  # the roots, and linked folders that a watcher would not follow
        self._empty: dict[str, int] = {}  # roots with nothing in them -> their device

    def is_away(self, path: str, device: int) -> bool:
        """Whether a file that was not listed may still exist."""
        if any(is_within(path, folder) for folder in self.away):
            return True
        # An unmounted volume leaves an empty folder behind, on another device.
        return any(is_within(path, root) and device != now for root, now in self._empty.items())

    def add(self, path: str, source: Source, origin: str = "", slug: str = "") -> None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self.away[path] = error.strerror or "unreadable"
            return
        if stat.S_ISREG(status.st_mode) and path not in self.files:
            self.files[path] = Found(
                path, source, origin, slug, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
            )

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

    def _enter_root(self, root: str) -> bool:
        try:
            with os.scandir(root) as entries:
                if next(entries, None) is None:
                    self._empty[root] = os.stat(root).st_dev
        except OSError as error:
            self.away[root] = "missing" if isinstance(error, FileNotFoundError) else error.strerror or "unreadable"
            return False
        self.watched.append(root)
        return True

    def _follow(self, entry: os.DirEntry[str]) -> bool:
        """Whether an entry is a folder, or a link that might be one."""
        if not entry.is_symlink():
            return entry.is_dir()
        if os.path.isdir(entry.path):
            self.watched.append(entry.path)
        return not os.path.isfile(entry.path)

    def _tree(self, folder: str, endings: tuple[str, ...], source: Source, origin: str, slug: str) -> None:
        pending, linked = [folder], set()
        while pending:
            for entry in self.entries(pending.pop()):
                if entry.name.startswith("."):
                    continue
                if entry.name.lower().endswith(endings) and not entry.is_dir(follow_symlinks=False):
                    self.add(entry.path, source, origin, slug)
                elif not entry.is_symlink():
                    pending += [entry.path] if entry.is_dir() else []
                elif (target := os.path.realpath(entry.path)) not in linked:
                    linked.add(target)
                    if not is_within(os.path.realpath(folder), target) and self._follow(entry):
                        pending.append(entry.path)

    def _add_markdown(self, folder: str, source: Source, origin: str = "", slug: str = "") -> None:
        if os.path.isdir(folder):
            self.watched.append(folder)
        self._tree(folder, _MARKDOWN, source, origin, slug)

    def add_saved_notes(self, places: Places) -> None:
        self._add_markdown(places.saved, NOTE)

    def add_claude_folder(self, claude: str, projects: str, origin: str) -> None:
        if self._enter_root(projects):
            for project in self.entries(projects):
                if self._follow(project):
                    self.add_project(project.path, origin, printable(project.name))
        elif origin or not os.path.isdir(claude):
            self.away.setdefault(claude, self.away[projects])
        self._add_markdown(os.path.join(claude, "plans"), PLAN, origin)
        self.add(os.path.join(claude, "history.jsonl"), PROMPT_LOG, origin)
        if moved := _moved_memory(os.path.join(claude, "settings.json"), claude) if not origin else None:
            self._add_moved(moved, "")

    def add_project(self, folder: str, origin: str, slug: str) -> None:
        for entry in self.entries(folder):
            if entry.name.endswith(".jsonl"):
                if not entry.name.startswith("."):
                    self.add(entry.path, TRANSCRIPT, origin, slug)
            elif self._follow(entry):
                if entry.name == "memory":
                    self._tree(entry.path, _MARKDOWN, MEMORY, origin, slug)
                else:
                    self._tree(entry.path + os.sep + "subagents", (".jsonl",), TRANSCRIPT, origin, slug)

    def _add_moved(self, folder: str, slug: str) -> None:
        if self._enter_root(folder):
            self._tree(folder, _MARKDOWN, MEMORY, "", slug)

    def add_project_memory(self, folders: Iterable[str]) -> None:
        """Memory that a project's own settings have moved out of Claude Code's folder."""
        for folder in sorted(folders):
            for name in ("settings.local.json", "settings.json"):
                if moved := _moved_memory(os.path.join(folder, ".claude", name), folder):
                    self._add_moved(moved, slug_of(repository_of(folder)))
                    break

    def add_notes(self, root: str) -> None:
        pending = [root] if self._enter_root(root) else []
        while pending:
            for entry in self.entries(pending.pop()):
                # No link is followed: what one may lead to inside the allow-list is listed on its own.
                if entry.name.startswith(".") or entry.name in _DEPENDENCIES or entry.is_symlink():
                    continue
                stem, ending = os.path.splitext(entry.name)
                if entry.is_dir():
                    if _SECRET_NAME.fullmatch(entry.name):
                        self.secret.append(entry.path)
                    elif is_within(os.path.realpath(entry.path), os.path.realpath(root)):  # not a junction
                        pending.append(entry.path)
                elif ending.lower() in _MARKDOWN:
                    if _SECRET_NAME.fullmatch(stem):
                        self.secret.append(entry.path)
                    else:
                        self.add(entry.path, NOTE)


def discover(places: Places, settings: Settings) -> Listing:
    listing = Listing()
    listing.add_claude_folder(places.claude, places.projects, "")
    for root in settings.extra_roots:
        listing.add_claude_folder(root, os.path.join(root, "projects"), root)
    listing.add_saved_notes(places)
    for root in settings.notes:
        listing.add_notes(root)
    return listing


def claude_settings(path: str) -> dict[str, object]:
    """One of Claude Code's own JSON files; empty if it is missing or unreadable."""
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        if isinstance(settings := json.loads(decode(file.read())), dict):
            return settings
    return {}


def _moved_memory(settings: str, base: str) -> str | None:
    folder = claude_settings(settings).get("autoMemoryDirectory")
    if not isinstance(folder, str) or not folder.strip() or "\0" in folder:
        return None
    folder = os.path.abspath(os.path.join(base, os.path.expanduser(folder)))
    # A cloned repository's settings must not be able to pull in the whole home folder.
    return None if is_within(os.path.expanduser("~"), folder) else folder
