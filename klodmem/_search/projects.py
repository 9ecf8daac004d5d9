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
from klodmem._model import Launch


class Project(NamedTuple):
    """A repository with its worktrees."""

    slug: str
    path: str  # empty where only memory files are left to tell of it
    launches: frozenset[Launch]

    @property
    def name(self) -> str:
        return base_name(self.path).removesuffix(".git") or self.slug


@lru_cache(maxsize=4)
def _gather(launches: tuple[Launch, ...], _period: float) -> dict[Launch, Project]:
    """Looking for each folder's repository on disk is slow, so the answer is kept for a period."""
    paths: dict[str, str] = {}  # a repository's identity -> how it is shown
    by_slug: dict[str, str] = {}
    # A transcript's first folder may be one that it has left. Its slug says where it belongs.
    for slug, folder, _ in sorted(launches, key=lambda launch: (not has_slug(launch.folder, launch.slug), launch)):
        if folder:
            path = paths.setdefault(repository_identity(folder), repository_of(real_path(folder)))
            by_slug.setdefault(slug_key(slug), path)
    by_slug.update((slug_key(slug_of(path)), path) for path in sorted(paths.values()))
    members = defaultdict(set)
    for launch in launches:
        slug, main = slug_key(launch.slug), main_slug(launch.slug)
        if launch.folder and has_slug(launch.folder, launch.slug):
            path = paths[repository_identity(launch.folder)]
        else:
            path = by_slug.get(slug) or by_slug.get(slug_key(main), "")
        members[path, "" if path else slug_key(main)].add(launch)
    projects = [
        Project(slug_of(path) or main_slug(min(own).slug), path, frozenset(own)) for (path, _), own in members.items()
    ]
    return {launch: project for project in projects for launch in project.launches}


@lru_cache(maxsize=16)
def _launches_at(folder: str, launches: tuple[Launch, ...], period: float) -> frozenset[Launch]:
    area = _area_of(folder, _gather(launches, period))
    return frozenset(filter(area.holds, launches))


def _area_of(folder: str, by_launch: dict[Launch, Project]) -> Area:
    """A folder's whole repository, and every other spelling under which sessions ran in it."""
    return _area_around([repository_of(real_path(folder)), folder], [], by_launch)


def _area_around(folders: list[str], bare_slugs: list[str], by_launch: dict[Launch, Project]) -> Area:
    area = Area(folders, bare_slugs=bare_slugs)
    held = [launch for launch in by_launch if launch.folder and area.holds_path(launch.folder)]
    # A link or a worktree may be gone one day, and then nothing would tie these folders to the rest.
    outside = [launch.folder for launch in held if not area.spells(launch.folder)]
    return Area([*folders, *outside], (launch.slug for launch in held), bare_slugs)


class Projects:
    def __init__(self, launches: list[Launch], current_folder: str) -> None:
        self._current = current_folder
        self._launches, self._period = tuple(launches), cache_period()
        self._by_launch = _gather(self._launches, self._period)

    def of(self, launch: Launch) -> Project:
        return self._by_launch.get(launch) or Project(launch.slug, launch.folder, frozenset())

    def within(self, area: Area) -> set[Launch]:
        return set(filter(area.holds, self._launches))

    @cached_property
    def current(self) -> frozenset[Launch]:
        return _launches_at(self._current, self._launches, self._period) if self._current else frozenset()

    def folder_named(self, name: str) -> str:
        """The folder that a name stands for, if it is a path."""
        if name in (".", "..") or name.startswith(("./", "../", ".\\", "..\\", "~")):
            if name == "." and self._current:
                return self._current
            return os.path.normpath(os.path.join(self._current, os.path.expanduser(name)))
        return (name.rstrip("/\\") or name) if name.startswith(("/", "\\")) or name[1:3] in (":\\", ":/") else ""

    def area_named(self, name: str) -> Area:
        """A path may name a folder that holds nothing yet. Any other name must be known."""
        if folder := self.folder_named(name):
            return _area_of(folder, self._by_launch)
        if not (found := self._called(name)):
            raise self._unknown(name)
        return _area_around([p.path for p in found if p.path], [p.slug for p in found if not p.path], self._by_launch)

    def _called(self, name: str) -> list[Project]:
        projects = set(self._by_launch.values())
        ending = "-" + slug_of(name.rstrip("/\\")).lower()
        return (
            [p for p in projects if slug_key(name) in {slug_key(p.slug), *(slug_key(slug) for slug, *_ in p.launches)}]
            or [p for p in projects if _has_folder_named(p, name)]
            or [p for p in projects if not p.path and p.slug.lower().endswith(ending)]
        )

    def named(self, name: str) -> set[Launch]:
        """Raises an error with the nearest names if there are none. The current project may still be empty."""
        if (found := self.within(self.area_named(name))) or name == ".":
            return found
        raise self._unknown(name)

    def _unknown(self, name: str) -> UsageError:
        from difflib import SequenceMatcher

        wanted = base_name(name).lower()[:100]
        names = sorted(
            {project.name for project in self._by_launch.values()},
            key=lambda n: (wanted not in n.lower(), -SequenceMatcher(None, wanted, n.lower()).ratio(), n),
        )
        nearest = f"The nearest are: {', '.join(names[:5])}." if names else "No project is indexed yet."
        return UsageError(f"`project` {name[:200]!r} is not the name or path of a known project. {nearest}")


def _has_folder_named(project: Project, name: str) -> bool:
    ending = spelling("/" + name.replace("\\", "/")).casefold()
    paths = {project.path, project.path.removesuffix(".git"), *(folder for _, folder, _ in project.launches)} - {""}
    return any(("/" + spelling(path)).casefold().endswith(ending) for path in paths)
