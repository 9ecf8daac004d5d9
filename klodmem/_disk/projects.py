"""What makes two folders one project, for `ignore`, the filters and the list of projects alike.

A project is known by its repository's remote. Without one, it is known by its main checkout.
"""

import ntpath
import os
import posixpath
import re
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from klodmem._disk.files import read_text
from klodmem._model import Workspace

_SLUG_LIMIT = 200  # Claude Code cuts a slug here, and adds a hash
_CACHE_SECONDS = 30
_GIT_FILE_LIMIT = 256 * 1024

# These patterns are compiled at first use, since a search needs few of them.
# Where tools put worktrees, as in shop/.worktrees/fix and shop/.claude/worktrees/fix.
_WORKTREE = r"(?<=.)[/\\]\.(?:\w+[/\\])?worktrees[/\\][^/\\]*"
_WORKTREE_IN_SLUG = r"(?<=.)--(?:[a-z]+-)?worktrees-.*"
# A worktree's .git file. Group 1 is git's own folder, and group 2 the checkout that holds that.
# In a bare clone, git's folder has any hidden name, or is the checkout itself.
_GIT_LINK = r"gitdir: ((.+?)(?:[/\\]\.[\w.-]+)?)[/\\]worktrees[/\\][^/\\]+\s*\Z"
# A remote's name and address in git's config file.
_REMOTE_SECTION = r'(?m)^\s*\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*"?([^"\s]+)'
# An address such as https://user:token@host:443/path or git@host:path. The groups: host and path.
_REMOTE_ADDRESS = r"(?:[\w+]+://)(?:.*@)?([^/:]*)(?::\d+)?/(.+)|(?:.*@)?([^/\\:]{2,}):(.+)"
# A home folder on any system.
_HOME = r"/home/[^/]+|/Users/[^/]+|/root|[A-Za-z]:\\Users\\[^\\]+|/mnt/[a-z]/users/[^/]+"
_HOME_SLUG = r"-(?:home|Users)-[A-Za-z0-9]+|-root|[A-Za-z]--Users-[A-Za-z0-9]+"
# A Windows drive, as Windows or WSL writes it, or a share.
_ON_WINDOWS = r"[A-Za-z]:(?:[/\\]|\Z)|/mnt/[A-Za-z](?:/|\Z)|//"
_DRIVE_IN_SLUG = r"(?i)(?:-mnt-([a-z])|([a-z])-)(?=-)"


def cache_period() -> float:
    """Return a number that changes twice a minute. Answers from the disk are cached under it."""
    return time.monotonic() // _CACHE_SECONDS


def base_name(path: str) -> str:
    """Return the last part of a path that was written on any system."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


# Slugs


@lru_cache(maxsize=4096)
def slug_of(folder: str) -> str:
    """Return Claude Code's name for a folder, such as -home-ada-shop."""
    return "".join(map(_slug_character, folder))[:_SLUG_LIMIT]


def _slug_character(character: str) -> str:
    """Return what Claude Code writes for one character of a path."""
    if character.isascii() and character.isalnum():
        return character
    # Claude Code counts UTF-16 units, and a character past U+FFFF takes two.
    return "--" if character > "\uffff" else "-"


@lru_cache(maxsize=4096)
def normalize_drive(slug: str) -> str:
    """Return a slug in a form that is the same for all spellings of a Windows drive."""
    slug = slug[:_SLUG_LIMIT]
    drive = re.match(_DRIVE_IN_SLUG, slug)
    if drive is None:
        return slug
    letter = drive[1] or drive[2]
    return f"{letter}-{slug[drive.end() :]}".lower()


def has_slug(folder: str, slug: str) -> bool:
    """Tell whether this is the folder's slug."""
    return normalize_drive(slug_of(folder)) == normalize_drive(slug)


def main_slug(slug: str) -> str:
    """Return the slug of the repository, as far as a worktree's slug alone tells it."""
    if "worktrees-" not in slug:
        return slug[:_SLUG_LIMIT]
    main = re.sub(_WORKTREE_IN_SLUG, "", slug)
    if re.fullmatch(_HOME_SLUG, main):
        return slug[:_SLUG_LIMIT]
    return main[:_SLUG_LIMIT]


def folder_with_slug(slug: str, under: str) -> str:
    """Return a folder at or below `under` that has this slug; empty if there is none."""
    wanted = normalize_drive(slug)
    slug_so_far = normalize_drive(slug_of(under))
    if slug_so_far == wanted:
        return under
    if not wanted.startswith(slug_so_far.removesuffix("-") + "-"):
        return ""
    with suppress(OSError, ValueError), os.scandir(under) as entries:
        for entry in entries:
            found = entry.is_dir() and folder_with_slug(slug, entry.path)
            if found:
                return found
    return ""


# Spellings of one path


def is_on_windows(path: str) -> bool:
    """Tell whether a path is on a Windows drive or share, where case does not matter."""
    return re.match(_ON_WINDOWS, path) is not None


def path_from(folder: str, path: str) -> str:
    """Return the full path that a session in this folder meant, on whichever system it ran."""
    is_absolute = path.startswith(("/", "\\", "~")) or path[1:2] == ":"
    if folder and not is_absolute:
        path = f"{folder.rstrip('/')}/{path}"
    if path.startswith("\\") or path[1:2] == ":":
        return ntpath.normpath(path)
    return posixpath.normpath(path)


def spelling(path: str) -> str:
    """Normalize a path without asking the disk. `C:\\Work` is spelt as WSL sees it: /mnt/c/work."""
    path = unicodedata.normalize("NFC", path)
    if path[1:2] == ":" and is_on_windows(path):
        path = f"/mnt/{path[0]}/{path[3:]}".replace("\\", "/")
    elif path.startswith("\\\\"):
        path = path.replace("\\", "/")
    path = path.rstrip("/") or "/"
    if is_on_windows(path):
        return path.casefold()
    return path


def real_path(path: str) -> str:
    """Resolve the links in a path. A path from another system stays as it is."""
    is_foreign = os.name == "nt" and path.startswith("/")
    if os.path.isabs(path) and not is_foreign:
        with suppress(OSError, ValueError):
            return os.path.realpath(path)
    return path


@lru_cache(maxsize=4096)
def ignores_case(path: str) -> bool:
    """Tell whether a path's file system disregards case, by trying the nearest folder there."""
    if is_on_windows(path):
        return True
    while os.path.isabs(path) and os.path.dirname(path) != path:
        parent, name = os.path.split(path)
        other = os.path.join(parent, name.swapcase())
        with suppress(OSError, ValueError):
            if other != path and os.path.exists(path):
                is_there = os.path.exists(other) and not os.path.islink(other)
                return is_there and os.path.samefile(path, other)
        path = parent
    return False


def identity(folder: str) -> str:
    """Return one text for all paths to a folder, through links and in any case that works."""
    return _cached_identity(folder, cache_period())


@lru_cache(maxsize=8192)
def _cached_identity(folder: str, _period: float) -> str:
    """Work out `identity`. `_period` makes the cached answer expire."""
    real = real_path(folder)
    if ignores_case(real):
        return spelling(real).casefold()
    return spelling(real)


def repository_identity(folder: str) -> str:
    """Return the identity of the main checkout that a folder belongs to."""
    return identity(repository_of(real_path(folder)))


def path_in_main_checkout(path: str) -> str:
    """Return the same text for every path to a file, and for that file in every worktree."""
    name = base_name(path)
    folder = real_path(path[: -len(name)].rstrip("/\\") or "/")
    checkout = _checkout(folder, cache_period())
    in_main_checkout = identity(checkout.repository + folder[len(checkout.root) :])
    if ignores_case(in_main_checkout) or ignores_case(folder):
        name = name.casefold()
    return f"{in_main_checkout}/{name}"


def _is_home_or_root(folder: str) -> bool:
    """Tell whether a folder is the root, or anyone's home folder."""
    name = identity(folder)
    if name in ("/", identity(os.path.expanduser("~"))):
        return True
    return re.fullmatch(_HOME, name) is not None


# Repositories


class _Checkout(NamedTuple):
    root: str  # the top of the working tree
    repository: str  # the main checkout, of which `root` may be a worktree
    git_folder: str = ""  # empty if there is none on this disk


def repository_of(folder: str) -> str:
    """Return the main checkout that a worktree or sub-folder belongs to; else the folder."""
    return _checkout(folder, cache_period()).repository


@lru_cache(maxsize=8192)
def _checkout(folder: str, period: float) -> _Checkout:
    """Find a folder's checkout on disk or, for a worktree that was removed, by its path."""
    on_disk = _checkout_on_disk(folder)
    worktree = _worktree_by_name(folder)
    if worktree is None:
        return on_disk or _Checkout(folder, folder)
    if on_disk and on_disk.root != on_disk.repository and len(on_disk.root) >= len(worktree.root):
        return on_disk  # A live worktree says itself where it belongs.
    main = _checkout(worktree.repository, period)
    return main._replace(root=worktree.root)


def _checkout_on_disk(folder: str) -> _Checkout | None:
    """Look for .git in a folder and those above it."""
    # A repository at the home folder holds dotfiles, and is not the project of all below it.
    home = os.path.expanduser("~")
    while os.path.isabs(folder) and folder not in (home, os.path.dirname(folder)):
        marker = os.path.join(folder, ".git")
        if os.path.isdir(marker):
            return _Checkout(root=folder, repository=folder, git_folder=marker)
        if os.path.isfile(marker):
            return _linked_checkout(folder, read_text(marker, _GIT_FILE_LIMIT))
        folder = os.path.dirname(folder)
    return None


def _linked_checkout(root: str, git_file: str) -> _Checkout:
    """Return the checkout whose .git is a file with this text: a worktree, or a submodule."""
    link = re.match(_GIT_LINK, git_file)
    if link is None:
        return _Checkout(root, root)
    git_folder = os.path.normpath(os.path.join(root, link[1]))
    repository = os.path.normpath(os.path.join(root, link[2]))
    return _Checkout(root, repository, git_folder)


def _worktree_by_name(folder: str) -> _Checkout | None:
    """Tell from a path such as shop/.worktrees/fix that it is a worktree of shop."""
    found = "worktrees" in folder and re.search(_WORKTREE, folder)
    if not found:
        return None
    repository = folder[: found.start()]
    if repository == os.path.expanduser("~") or re.fullmatch(_HOME, repository):
        return None  # ~/.worktrees serves many repositories.
    return _Checkout(folder[: found.end()], repository)


def remote_of(folder: str) -> str:
    """Return the remote of a folder's repository on this disk; empty if it has none."""
    period = cache_period()
    return _read_remote(_checkout(folder, period).git_folder, period)


@lru_cache(maxsize=4096)
def _read_remote(git_folder: str, _period: float) -> str:
    """Return the remote `origin`, or else the first."""
    if not git_folder:
        return ""
    config = read_text(os.path.join(git_folder, "config"), _GIT_FILE_LIMIT)
    remotes = dict(re.findall(_REMOTE_SECTION, config))
    first = next(iter(remotes.values()), "")
    return normalize_remote(remotes.get("origin", first))


def normalize_remote(address: str) -> str:
    """Return `host/owner/name` for any way to write a remote. Credentials are left out."""
    address = address.strip()[:1000]
    parts = re.fullmatch(_REMOTE_ADDRESS, address)
    if parts:
        host = parts[1] or parts[3] or ""
        path = parts[2] or parts[4]
        address = f"{host}/{path.lstrip('/')}".lower()
    elif address.startswith("."):
        return ""  # A relative path means another repository in each folder.
    return address.rstrip("/").removesuffix(".git")


class Area:
    """The part of the disk that a name given to `ignore` or `--project` stands for.

    It is some folders with their worktrees and sub-folders, and every clone of some remotes.
    Two folders can share a slug. So `slugs` count only for what has no known folder, such as
    memory. `bare_slugs` are for projects that are known by nothing else, and always count.
    """

    def __init__(
        self,
        folders: Iterable[str],
        slugs: Iterable[str] = (),
        bare_slugs: Iterable[str] = (),
        remotes: Iterable[str] = (),
        *,
        deep: bool = True,  # whether sub-folders count
    ) -> None:
        self.folders = sorted(set(folders))
        self.slugs = sorted({*slugs, *map(slug_of, self.folders)})
        self.bare_slugs = sorted(set(bare_slugs))
        self.remotes = sorted(set(remotes) - {""})
        self._slug_keys = set(map(normalize_drive, self.slugs))
        self._bare_slug_keys = set(map(normalize_drive, self.bare_slugs))
        self._names = _names_of(self.folders)
        # The home folder is not the project of all that lies below it.
        self._parents = [name for name in self.folders if deep and not _is_home_or_root(name)]
        self._prefixes = tuple(name + "/" for name in _names_of(self._parents))

    def holds(self, workspace: Workspace) -> bool:
        """Tell whether a session or a note belongs here."""
        if workspace.remote in self.remotes:
            return True
        # Another machine's paths are never looked up on this disk.
        holds_path = self.holds_path_as_written if workspace.machine else self.holds_path
        for path in (workspace.folder, workspace.repository):
            if path and holds_path(path):
                return True
        return self._holds_bare_slug(workspace) or self._holds_slug(workspace)

    def holds_path(self, path: str) -> bool:
        """Tell whether a path on this machine lies here, or in a worktree of what does."""
        names = (identity(path), repository_identity(path), spelling(path))
        return any(map(self._has_name, names))

    def holds_path_as_written(self, path: str) -> bool:
        """Tell whether a path is seen to lie here without asking the disk."""
        return self._has_name(spelling(path))

    def _has_name(self, name: str) -> bool:
        return name in self._names or name.startswith(self._prefixes)

    def _holds_bare_slug(self, workspace: Workspace) -> bool:
        """Tell whether a workspace, or its repository, has one of the bare slugs."""
        if not self._bare_slug_keys:
            return False
        slugs = [workspace.slug, main_slug(workspace.slug)]
        if workspace.folder and not workspace.machine:
            slugs.append(slug_of(repository_of(workspace.folder)))
        return not self._bare_slug_keys.isdisjoint(map(normalize_drive, slugs))

    def _holds_slug(self, workspace: Workspace) -> bool:
        """Go by a workspace's slug, if it has no folder or its slug is that of another."""
        slug = workspace.slug
        if not slug or (workspace.folder and has_slug(workspace.folder, slug)):
            return False
        if (
            normalize_drive(slug) in self._slug_keys
            or normalize_drive(main_slug(slug)) in self._slug_keys
        ):
            return True
        return any(folder_with_slug(slug, parent) for parent in self._parents)


def _names_of(folders: list[str]) -> set[str]:
    """Return the folders as the disk knows them now, and as they are spelt."""
    return {*map(identity, folders), *map(spelling, folders)}
