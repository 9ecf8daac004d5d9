"""Which project a folder, slug or plan was seen to belong to. Worktrees go and projects move, but `ignore` holds."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from klodmem._disk.files import stamp
from klodmem._disk.projects import repository_of, slug_key
from klodmem._keep.ledger import Fact, Ledger
from klodmem._model import Source, SourceFile, Transcript, Workspace
from klodmem._text.keys import key, to_hex


def _name(kind: str, thing: str) -> str:
    return to_hex(key(kind, thing))


def _plan_name(path: str) -> str:
    """By its folder's name and its own, which are the same on every machine."""
    return _name("plan", "/".join(path.replace("\\", "/").split("/")[-2:]))


def birthmark(project: str) -> str:
    """Knows a project again after a move, by a file that git writes once, or else by its oldest. A copy has another."""
    steady = glob.glob(os.path.join(glob.escape(project), ".git", "description"))
    files = steady or filter(os.path.isfile, glob.glob(os.path.join(glob.escape(project), "*")))
    oldest = min(
        filter(None, map(stamp, files)), key=lambda each: (each.mtime, each.inode), default=None
    )
    folder = stamp(project)  # alone, its inode may well be given to the next folder that is made
    return _name("project", repr((folder.inode, *oldest))) if folder and oldest else ""


@lru_cache(maxsize=2)
def _by_name(facts: frozenset[Fact]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for name, folder in sorted(facts):
        folders[name].append(folder)
    return folders


class Ties:
    """`ignored` has a folder of each ignored project, by the birthmarks of its folders."""

    def __init__(self, path: str, ignored: Mapping[str, str]) -> None:
        self._ledger, self._ignored = Ledger(path, str, str), ignored

    def _folders(self, name: str) -> list[str]:
        return _by_name(self._ledger.facts()).get(name, [])

    def all_folders(self) -> set[str]:
        return {folder for _, folder in self._ledger.facts()}

    def repository(self, folder: str) -> str:
        """The one that a worktree or sub-folder is part of, or was while it existed; else empty."""
        repository = repository_of(folder)
        is_left_behind = repository == folder and not os.path.exists(os.path.join(folder, ".git"))
        if is_left_behind or not os.path.isdir(folder):
            repository = next(iter(self._folders(_name("folder", folder))), folder)
        if self._ignored:
            repository = self._ignored.get(birthmark(repository), repository)
        return "" if repository == folder else repository

    def placed(self, transcript: Transcript) -> Transcript:
        if transcript.repository or not transcript.cwd:
            return transcript
        return transcript._replace(repository=self.repository(transcript.cwd))

    def learn(self, transcript: Transcript, plans: Iterable[str]) -> None:
        """`plans` are Markdown files that the session wrote outside its project."""
        if transcript.cwd:
            facts = [(_name("slug", slug_key(transcript.slug)), transcript.cwd)]
            facts += [(_plan_name(path), transcript.cwd) for path in plans]
            if transcript.repository:
                facts.append((_name("folder", transcript.cwd), transcript.repository))
            self._ledger.add(facts)

    def workspaces_behind(self, note: SourceFile) -> list[Workspace]:
        """Where the sessions ran that wrote a note, for one that does not lie in a project."""
        if note.folder or not (note.slug or note.source is Source.PLAN):
            return []
        name = _name("slug", slug_key(note.slug)) if note.slug else _plan_name(note.path)
        return [Workspace("", folder, self.repository(folder)) for folder in self._folders(name)]
