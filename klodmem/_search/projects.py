"""Projects by the names that people use for them."""

import os
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple

from klodmem._disk.projects import (
    Area,
    base_name,
    cache_period,
    has_slug,
    main_slug,
    real_path,
    repository_identity,
    repository_of,
    slug_key,
    slug_of,
    spelling,
)
from klodmem._errors import UsageError
from klodmem._model import Workspace


class Project(NamedTuple):
    """A repository with its worktrees."""

    slug: str
    path: str  # empty where only memory files are left to tell of it
    workspaces: frozenset[Workspace]

    @property
    def name(self) -> str:
        return base_name(self.path).removesuffix(".git") or self.slug


@lru_cache(maxsize=4)
def _gather(workspaces: tuple[Workspace, ...], _period: float) -> dict[Workspace, Project]:
    """Looking for each folder's repository on disk is slow, so the answer is kept for a period."""
    paths: dict[str, str] = {}  # a repository's identity -> how it is shown
    by_slug: dict[str, str] = {}
    # A transcript's first folder may be one that it has left. Its slug says where it belongs.
    for slug, folder, _ in sorted(
        workspaces,
        key=lambda workspace: (not has_slug(workspace.folder, workspace.slug), workspace),
    ):
        if folder:
            path = paths.setdefault(repository_identity(folder), repository_of(real_path(folder)))
            by_slug.setdefault(slug_key(slug), path)
    by_slug.update((slug_key(slug_of(path)), path) for path in sorted(paths.values()))
    members = defaultdict(set)
    for workspace in workspaces:
        slug, main = slug_key(workspace.slug), main_slug(workspace.slug)
        if workspace.folder and has_slug(workspace.folder, workspace.slug):
            path = paths[repository_identity(workspace.folder)]
        else:
            path = by_slug.get(slug) or by_slug.get(slug_key(main), "")
        members[path, "" if path else slug_key(main)].add(workspace)
    projects = [
        Project(slug_of(path) or main_slug(min(own).slug), path, frozenset(own))
        for (path, _), own in members.items()
    ]
    return {workspace: project for project in projects for workspace in project.workspaces}


@lru_cache(maxsize=16)
def _workspaces_at(
    folder: str, workspaces: tuple[Workspace, ...], period: float
) -> frozenset[Workspace]:
    area = _area_of(folder, _gather(workspaces, period))
    return frozenset(filter(area.holds, workspaces))


def _area_of(folder: str, by_workspace: dict[Workspace, Project]) -> Area:
    """A folder's whole repository, and every other spelling under which sessions ran in it."""
    return _area_around([repository_of(real_path(folder)), folder], [], by_workspace)


def _area_around(
    folders: list[str], bare_slugs: list[str], by_workspace: dict[Workspace, Project]
) -> Area:
    area = Area(folders, bare_slugs=bare_slugs)
    held = [
        workspace
        for workspace in by_workspace
        if workspace.folder and area.holds_path(workspace.folder)
    ]
    # A link or a worktree may be gone one day, and then nothing would tie these folders to the rest.
    outside = [workspace.folder for workspace in held if not area.spells(workspace.folder)]
    return Area([*folders, *outside], (workspace.slug for workspace in held), bare_slugs)


class Projects:
    def __init__(self, workspaces: list[Workspace], current_folder: str) -> None:
        self._current = current_folder
        self._workspaces, self._period = tuple(workspaces), cache_period()
        self._by_workspace = _gather(self._workspaces, self._period)

    def of(self, workspace: Workspace) -> Project:
        return self._by_workspace.get(workspace) or Project(
            workspace.slug, workspace.folder, frozenset()
        )

    def within(self, area: Area) -> set[Workspace]:
        return set(filter(area.holds, self._workspaces))

    @cached_property
    def current(self) -> frozenset[Workspace]:
        return (
            _workspaces_at(self._current, self._workspaces, self._period)
            if self._current
            else frozenset()
        )

    def folder_named(self, name: str) -> str:
        """The folder that a name stands for, if it is a path."""
        if name in (".", "..") or name.startswith(("./", "../", ".\\", "..\\", "~")):
            if name == "." and self._current:
                return self._current
            return os.path.normpath(os.path.join(self._current, os.path.expanduser(name)))
        return (
            (name.rstrip("/\\") or name)
            if name.startswith(("/", "\\")) or name[1:3] in (":\\", ":/")
            else ""
        )

    def area_named(self, name: str) -> Area:
        """A path may name a folder that holds nothing yet. Any other name must be known."""
        if folder := self.folder_named(name):
            return _area_of(folder, self._by_workspace)
        if not (found := self._called(name)):
            raise self._unknown(name)
        return _area_around(
            [p.path for p in found if p.path],
            [p.slug for p in found if not p.path],
            self._by_workspace,
        )

    def _called(self, name: str) -> list[Project]:
        projects = set(self._by_workspace.values())
        ending = "-" + slug_of(name.rstrip("/\\")).lower()
        return (
            [
                p
                for p in projects
                if slug_key(name)
                in {slug_key(p.slug), *(slug_key(slug) for slug, *_ in p.workspaces)}
            ]
            or [p for p in projects if _has_folder_named(p, name)]
            or [p for p in projects if not p.path and p.slug.lower().endswith(ending)]
        )

    def named(self, name: str) -> set[Workspace]:
        """Raises an error with the nearest names if there are none. The current project may still be empty."""
        if (found := self.within(self.area_named(name))) or name == ".":
            return found
        raise self._unknown(name)

    def _unknown(self, name: str) -> UsageError:
        from difflib import SequenceMatcher

        wanted = base_name(name).lower()[:100]
        names = sorted(
            {project.name for project in self._by_workspace.values()},
            key=lambda n: (
                wanted not in n.lower(),
                -SequenceMatcher(None, wanted, n.lower()).ratio(),
                n,
            ),
        )
        nearest = (
            f"The nearest are: {', '.join(names[:5])}." if names else "No project is indexed yet."
        )
        return UsageError(
            f"`project` {name[:200]!r} is not the name or path of a known project. {nearest}"
        )


def _has_folder_named(project: Project, name: str) -> bool:
    ending = spelling("/" + name.replace("\\", "/")).casefold()
    paths = {
        project.path,
        project.path.removesuffix(".git"),
        *(folder for _, folder, _ in project.workspaces),
    } - {""}
    return any(("/" + spelling(path)).casefold().endswith(ending) for path in paths)
