"""Grouping workspaces into projects, and finding a project by the name that people use."""

import os
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple

from klodmem._disk.projects import (
    Area,
    base_name,
    cache_period,
    has_slug,
    identity,
    main_slug,
    normalize_drive,
    real_path,
    remote_of,
    repository_of,
    slug_of,
    spelling,
)
from klodmem._errors import UsageError
from klodmem._model import Workspace


class Project(NamedTuple):
    """A repository with its clones and worktrees, on every machine; or a plain folder."""

    slug: str
    path: str  # its checkout, on this machine if it has one; empty if only a slug is known
    workspaces: frozenset[Workspace]

    @property
    def name(self) -> str:
        """Return what it is called in replies."""
        return base_name(self.path).removesuffix(".git") or self.slug


class Projects:
    """The projects in the index, as seen from the folder of whoever is asking."""

    def __init__(self, workspaces: list[Workspace], current_folder: str) -> None:
        self._current_folder = current_folder
        self._workspaces = tuple(workspaces)
        self._period = cache_period()
        self._by_workspace = _group(self._workspaces, self._period)

    def of(self, workspace: Workspace) -> Project:
        """Return the project that a workspace belongs to."""
        unlisted = Project(workspace.slug, workspace.folder, frozenset())
        return self._by_workspace.get(workspace, unlisted)

    @cached_property
    def current(self) -> frozenset[Workspace]:
        """Return the workspaces of the project that is asking."""
        if not self._current_folder:
            return frozenset()
        return _workspaces_at(self._current_folder, self._workspaces, self._period)

    def named(self, name: str) -> set[Workspace]:
        """Return the workspaces that a name or path stands for. Only `.` may have none."""
        area = self.area_named(name)
        found = set(filter(area.holds, self._workspaces))
        if not found and name != ".":
            raise self._unknown(name)
        return found

    def area_named(self, name: str) -> Area:
        """Return what a name stands for. A path may be a folder that holds nothing yet."""
        folder = self.folder_named(name)
        if folder:
            return _area_at(folder, self._by_workspace)
        projects = self._called(name)
        if not projects:
            raise self._unknown(name)
        folders = [project.path for project in projects if project.path]
        bare_slugs = [project.slug for project in projects if not project.path]
        return _widen(Area(folders, bare_slugs=bare_slugs), self._by_workspace)

    def folder_named(self, name: str) -> str:
        """Return the folder that a name stands for if it is a path; else empty."""
        if name == "." and self._current_folder:
            return self._current_folder
        if name in (".", "..") or name.startswith(("./", "../", ".\\", "..\\", "~")):
            path = os.path.join(self._current_folder, os.path.expanduser(name))
            return os.path.normpath(path)
        if name.startswith(("/", "\\")) or name[1:3] in (":\\", ":/"):
            return name.rstrip("/\\") or name
        return ""

    def _called(self, name: str) -> list[Project]:
        """Return the projects with this slug, or else with a folder or remote that ends so."""
        projects = set(self._by_workspace.values())
        for is_called in (_has_slug_named, _has_path_named, _has_only_slug_ending):
            found = [project for project in projects if is_called(project, name)]
            if found:
                return found
        return []

    def _unknown(self, name: str) -> UsageError:
        """Return the error for a name that is no project's, with the nearest that are."""
        from difflib import SequenceMatcher  # Only this error needs it.

        wanted = base_name(name).lower()[:100]

        def distance(other: str) -> tuple[bool, float, str]:
            likeness = SequenceMatcher(None, wanted, other.lower()).ratio()
            return wanted not in other.lower(), -likeness, other

        names = sorted({project.name for project in self._by_workspace.values()}, key=distance)
        advice = "No project is indexed yet."
        if names:
            advice = f"The nearest are: {', '.join(names[:5])}."
        problem = f"`project` {name[:200]!r} is not the name or path of a known project."
        return UsageError(f"{problem} {advice}")


def _has_slug_named(project: Project, name: str) -> bool:
    slugs = [project.slug, *(workspace.slug for workspace in project.workspaces)]
    return normalize_drive(name) in map(normalize_drive, slugs)


def _has_path_named(project: Project, name: str) -> bool:
    """Tell whether the name is the end of one of the project's folders, or of its remote."""
    ending = spelling("/" + name.replace("\\", "/")).casefold()
    paths = {project.path, project.path.removesuffix(".git")}
    for workspace in project.workspaces:
        paths.update((workspace.folder, workspace.remote))
    return any(("/" + spelling(path)).casefold().endswith(ending) for path in paths if path)


def _has_only_slug_ending(project: Project, name: str) -> bool:
    """Tell whether a project with no known folder has a slug that ends in the name."""
    ending = "-" + slug_of(name.rstrip("/\\")).lower()
    return not project.path and project.slug.lower().endswith(ending)


# From a folder to all that belongs with it


@lru_cache(maxsize=16)
def _workspaces_at(
    folder: str, workspaces: tuple[Workspace, ...], period: float
) -> frozenset[Workspace]:
    area = _area_at(folder, _group(workspaces, period))
    return frozenset(filter(area.holds, workspaces))


def _area_at(folder: str, projects: dict[Workspace, Project]) -> Area:
    """Return the area of the whole repository that a folder on this machine belongs to."""
    real = real_path(folder)
    return _widen(Area([repository_of(real), folder], remotes=[remote_of(real)]), projects)


def _widen(area: Area, projects: dict[Workspace, Project]) -> Area:
    """Add to an area the rest of each project that it touches: other paths, slugs and remotes."""
    by_path = Area(area.folders, remotes=area.remotes)
    members = {
        workspace
        for workspace in projects
        if workspace.folder and by_path.holds(workspace._replace(slug=""))
    }
    for project in {projects[workspace] for workspace in members if _slug_names_folder(workspace)}:
        members.update(filter(_slug_names_folder, project.workspaces))

    # A link or a worktree may be gone one day, and then only its path would tie it to the rest.
    # A remote does that by itself, and another machine's path may mean something else here.
    other_folders = [
        workspace.folder
        for workspace in members
        if not area.holds_path_as_written(workspace.folder)
        and not (workspace.machine and workspace.remote)
    ]
    return Area(
        folders=[*area.folders, *other_folders],
        slugs=[workspace.slug for workspace in members],
        bare_slugs=area.bare_slugs,
        remotes=[*area.remotes, *(workspace.remote for workspace in members)],
    )


# Grouping


def _slug_names_folder(workspace: Workspace) -> bool:
    """Tell whether its folder is the one that its slug names. A session may have left its first."""
    return bool(workspace.folder) and has_slug(workspace.folder, workspace.slug)


def _checkout_of(workspace: Workspace) -> str:
    """Return the path of a workspace's main checkout."""
    if workspace.machine or workspace.repository:
        return workspace.repository or workspace.folder
    if workspace.remote:
        return workspace.folder  # It was looked up when it was read, and is the checkout itself.
    return repository_of(real_path(workspace.folder))


def _checkout_key(workspace: Workspace) -> str:
    checkout = _checkout_of(workspace)
    return spelling(checkout) if workspace.machine else identity(checkout)


@lru_cache(maxsize=4)
def _group(workspaces: tuple[Workspace, ...], _period: float) -> dict[Workspace, Project]:
    """Return each workspace's project. This asks the disk, so the answer is kept for a period."""
    with_folder = sorted(workspace for workspace in workspaces if workspace.folder)
    group_of = _group_by_checkout_and_remote(with_folder)

    by_slug = _groups_by_slug(group_of)

    members = defaultdict(list)
    for workspace in workspaces:
        main = normalize_drive(main_slug(workspace.slug))
        if _slug_names_folder(workspace):
            group = group_of[workspace]
        else:
            # It is memory, or a session that has left the folder in which it began.
            group = (
                by_slug.get(normalize_drive(workspace.slug)) or by_slug.get(main) or f"slug {main}"
            )
        members[group].append(workspace)

    paths = _best_paths(group_of)
    projects = {}
    for group, in_group in members.items():
        path = paths.get(group, "")
        project = Project(slug_of(path) or main_slug(min(in_group).slug), path, frozenset(in_group))
        projects.update(dict.fromkeys(in_group, project))
    return projects


def _groups_by_slug(group_of: dict[Workspace, str]) -> dict[str, str]:
    """Return the group that each slug stands for. Folders may share one, so the surest counts."""
    by_slug: dict[str, str] = {}
    # Surest is a checkout whose path gives the slug.
    for workspace, group in group_of.items():
        by_slug.setdefault(normalize_drive(slug_of(_checkout_of(workspace))), group)
    # Next is a session whose own folder gives it, and last any session that is filed under it.
    for workspace in (*filter(_slug_names_folder, group_of), *group_of):
        by_slug.setdefault(normalize_drive(workspace.slug), group_of[workspace])
    return by_slug


def _group_by_checkout_and_remote(workspaces: list[Workspace]) -> dict[Workspace, str]:
    """Name a group for each workspace. Those that share a checkout or a remote get the same."""
    merged_into: dict[str, str] = {}

    def group_named(name: str) -> str:
        """Return the group into which this one has been merged in the end."""
        while name in merged_into:
            name = merged_into[name]
        return name

    checkouts = {workspace: _checkout_key(workspace) for workspace in workspaces}
    for workspace, checkout in checkouts.items():
        if workspace.remote:
            by_checkout = group_named(checkout)
            by_remote = group_named(f"remote {workspace.remote}")
            if by_checkout != by_remote:
                merged_into[by_checkout] = by_remote
    return {workspace: group_named(checkout) for workspace, checkout in checkouts.items()}


def _best_paths(group_of: dict[Workspace, str]) -> dict[str, str]:
    """Choose the checkout to show for each group: one on this disk, or else the shortest."""
    candidates = defaultdict(set)
    for workspace, group in group_of.items():
        checkout = _checkout_of(workspace)
        is_elsewhere = bool(workspace.machine) or not os.path.isdir(checkout)
        candidates[group].add((is_elsewhere, len(checkout), checkout))
    return {group: min(in_group)[-1] for group, in_group in candidates.items()}
