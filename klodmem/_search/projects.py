"""Projects by the names that people use for them."""

import os
import time
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from klodmem._errors import UsageError
from klodmem._index.snapshot import Launch, Snapshot
from klodmem._sources.projects import base_name, main_slug, repository_of, slug_of, slugs_of


class Project(NamedTuple):
    """A repository with its worktrees."""

    slug: str
    path: str  # empty where only memory files are left to tell of it
    folders: frozenset[Launch]

    @property
    def name(self) -> str:
        return base_name(self.path) or self.slug


@lru_cache(maxsize=4)
def _gather(folders: tuple[Launch, ...], _period: float) -> dict[Launch, Project]:
    """Looking for each folder's repository on disk is slow, so the answer is kept for a period."""
    repositories = {folder: repository_of(folder) for _, folder in folders if folder}
    by_slug: dict[str, str] = {}
    for slug, folder in sorted(folders, key=lambda pair: (slug_of(pair[1]) != pair[0], pair)):
        if folder:
            by_slug.setdefault(slug, repositories[folder])
    by_slug.update((slug_of(path), path) for path in sorted(repositories.values()))
    members = defaultdict(set)
    for slug, folder in folders:
        # A transcript's first folder may be one that it moved to. Its slug says where it belongs.
        is_own = folder and slug_of(folder) == slug[:200]
        path = repositories[folder] if is_own else by_slug.get(slug) or by_slug.get(main_slug(slug), "")
        members[slug_of(path) if path else main_slug(slug), path].add(Launch(slug, folder))
    projects = [Project(slug, path, frozenset(own)) for (slug, path), own in members.items()]
    return {folder: project for project in projects for folder in project.folders}


class Projects:
    def __init__(self, snapshot: Snapshot, current_folder: str) -> None:
        self._current = current_folder
        self._by_folder = _gather(tuple(snapshot.launches()), time.monotonic() // 30)

    def all(self) -> list[Project]:
        return sorted(set(self._by_folder.values()), key=lambda project: (project.slug, project.path))

    def of(self, slug: str, folder: str = "") -> Project:
        return self._by_folder.get(Launch(slug, folder)) or Project(slug, folder, frozenset())

    def at(self, folder: str) -> list[Project]:
        """The projects that a folder on this machine belongs to."""
        wanted = slugs_of(slug_of(folder), folder) if folder else set()
        paths = {folder, repository_of(folder)} if folder else set()
        return [
            project
            for project in self.all()
            # Two folders can share a slug, so paths decide where they are known.
            if (project.path in paths if project.path else project.slug in wanted)
            or any(cwd in paths if cwd else False for _, cwd in project.folders)
            or (any(slug in wanted and slug != project.slug for slug, _ in project.folders))
        ]

    def current(self) -> list[Project]:
        return self.at(self._current)

    def folder_named(self, name: str) -> str:
        """The folder that a name stands for, if it is a path."""
        if name in (".", "..") or name.startswith(("./", "../", ".\\", "..\\", "~")):
            return os.path.normpath(os.path.join(self._current, os.path.expanduser(name)))
        return (name.rstrip("/\\") or name) if name.startswith(("/", "\\")) or name[1:3] in (":\\", ":/") else ""

    def named(self, name: str) -> list[Project]:
        """Raises an error with the nearest names if there is none. The current project may still be empty."""
        projects = self.all()
        if folder := self.folder_named(name):
            found = self.at(folder) or [p for p in projects if p.slug == slug_of(folder)]
        else:
            ending = "-" + slug_of(name.rstrip("/\\")).lower()
            exact = [p for p in projects if name == p.slug or any(name == slug for slug, _ in p.folders)]
            by_folder = [p for p in projects if _has_folder_named(p, name.rstrip("/\\").lower())]
            found = exact or by_folder or [p for p in projects if not p.path and p.slug.lower().endswith(ending)]
        if found or name == ".":
            return found
        from difflib import SequenceMatcher

        wanted = base_name(name).lower()[:100]
        names = sorted(
            {project.name for project in projects},
            key=lambda n: (wanted not in n.lower(), -SequenceMatcher(None, wanted, n.lower()).ratio(), n),
        )
        nearest = f"The nearest are: {', '.join(names[:5])}." if names else "No project is indexed yet."
        raise UsageError(f"`project` {name[:200]!r} is not a known slug, path or folder name. {nearest}")


def _has_folder_named(project: Project, name: str) -> bool:
    paths = {project.path, *(folder for _, folder in project.folders)} - {""}
    return any(("/" + path.replace("\\", "/").lower()).endswith("/" + name.replace("\\", "/")) for path in paths)


def folders_of(projects: list[Project]) -> set[Launch]:
    return {folder for project in projects for folder in project.folders}
