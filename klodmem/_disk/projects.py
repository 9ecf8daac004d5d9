"""What makes two folders one project: for `ignore`, the filters, the list of projects and the archive alike."""

import os
import re
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from klodmem._model import Workspace

_WORKTREE = re.compile(r"(?<=.)[/\\]\.(?:\w+[/\\])?worktrees[/\\][^/\\]*")
_WORKTREE_SLUG = re.compile(r"(?<=.)--(?:[a-z]+-)?worktrees-.*")
# Git's own folder is .git, or in a bare clone any other hidden one, such as .bare.
_GIT_WORKTREE = re.compile(r"gitdir: (.+?)(?:[/\\]\.[\w.-]+)?[/\\]worktrees[/\\][^/\\]+\s*\Z")
_HOME = re.compile(
    r"(?:/home/[^/]+|/Users/[^/]+|/root|[A-Za-z]:\\Users\\[^\\]+|/mnt/[a-z]/users/[^/]+)"
)
_HOME_SLUG = re.compile(r"-(?:home|Users)-[A-Za-z0-9]+|-root|[A-Za-z]--Users-[A-Za-z0-9]+")
_SLUG_LIMIT = 200
_DRIVE = re.compile(r"([A-Za-z]):(?:[/\\]|\Z)")
_CASELESS = re.compile(r"/mnt/[A-Za-z](?:/|\Z)|//")  # a Windows drive, or a share
_CASELESS_SLUG = re.compile(r"(?:-mnt-([a-z])|([a-z])-)(?=-)", re.IGNORECASE)
_REMEMBERED_SECONDS = 30


@lru_cache(maxsize=4096)
def slug_of(folder: str) -> str:
    """A folder as one name, such as -home-ada-shop. Claude Code names its projects so, plus a hash if very long."""
    # The client counts UTF-16 units, so a character outside the BMP gives two dashes.
    return re.sub(r"[^A-Za-z0-9]", lambda m: "--" if m[0] > "\uffff" else "-", folder)[:_SLUG_LIMIT]


def slug_key(slug: str) -> str:
    """The same for all spellings of a slug on a Windows drive."""
    slug = slug[:_SLUG_LIMIT]
    drive = _CASELESS_SLUG.match(slug)
    return f"{drive[1] or drive[2]}-{slug[drive.end() :]}".lower() if drive else slug


def has_slug(folder: str, slug: str) -> bool:
    return slug_key(slug_of(folder)) == slug_key(slug)


def base_name(path: str) -> str:
    """The last part of a path written on any system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


class _Checkout(NamedTuple):
    root: str
    repository: str  # the main checkout, of which `root` may be a worktree


def repository_of(folder: str) -> str:
    """The main checkout that a worktree or sub-folder belongs to; else the folder itself."""
    return _checkout(folder, cache_period()).repository


@lru_cache(maxsize=8192)
def _checkout(folder: str, _period: float) -> _Checkout:
    worktree = _WORKTREE.search(folder)
    if worktree and not _HOME.fullmatch(
        main := folder[: worktree.start()]
    ):  # ~/.worktrees serves many repositories
        return _Checkout(folder[: worktree.end()], repository_of(main))
    here, home = folder, os.path.expanduser("~")
    # A repository at the home folder holds dotfiles, and is not the project of all below it.
    while os.path.isabs(here) and here != home and here != os.path.dirname(here):
        marker = os.path.join(here, ".git")
        if os.path.isdir(marker):
            return _Checkout(here, here)
        try:
            with open(marker, encoding="utf-8", errors="replace") as file:
                linked = _GIT_WORKTREE.match(file.read(4096))
        except (OSError, ValueError):
            here = os.path.dirname(here)
        else:
            return _Checkout(
                here, os.path.normpath(os.path.join(here, linked[1])) if linked else here
            )
    return _Checkout(folder, folder)


def main_slug(slug: str) -> str:
    """The slug of the repository, as far as a worktree's slug alone tells it."""
    main = _WORKTREE_SLUG.sub("", slug)
    return slug[:_SLUG_LIMIT] if _HOME_SLUG.fullmatch(main) else main[:_SLUG_LIMIT]


def identity(folder: str) -> str:
    """The same for every spelling of a path: through links, in any Unicode form, and in any case that works."""
    return _identities(folder, cache_period()).own


def repository_identity(folder: str) -> str:
    return _identities(folder, cache_period()).repository


def file_identity(path: str) -> str:
    """Also the same for one file in all the worktrees of a repository."""
    name = base_name(path)
    folder = real_path(path[: -len(name)].rstrip("/\\") or "/")
    root, repository = _checkout(folder, cache_period())
    main = identity(repository + folder[len(root) :])
    return f"{main}/{name.casefold() if ignores_case(main) or ignores_case(folder) else name}"


def cache_period() -> float:
    """Asking the disk is slow, so its answers are kept until this changes."""
    return time.monotonic() // _REMEMBERED_SECONDS


class _Identities(NamedTuple):
    own: str
    repository: str


@lru_cache(maxsize=8192)
def _identities(folder: str, _period: float) -> _Identities:
    real = real_path(folder)
    return _Identities(_folded(real), _folded(real_path(repository_of(real))))


def real_path(path: str) -> str:
    """A path from another system stays as it is."""
    with suppress(OSError, ValueError):
        if os.path.isabs(path) and (os.name != "nt" or not path.startswith("/")):
            return os.path.realpath(path)
    return path


def _folded(path: str) -> str:
    spelt = spelling(path)
    return spelt.casefold() if ignores_case(path) else spelt


def spelling(path: str) -> str:
    """As `identity`, without asking the disk. `C:\\Work` is spelt as WSL sees it: /mnt/c/work."""
    path = unicodedata.normalize("NFC", path)
    if drive := _DRIVE.match(path):
        path = f"/mnt/{drive[1]}/{path[drive.end() :]}".replace("\\", "/")
    elif path.startswith("\\\\"):
        path = path.replace("\\", "/")
    path = path.rstrip("/") or "/"
    return path.casefold() if is_on_windows(path) else path


def is_on_windows(path: str) -> bool:
    return bool(_CASELESS.match(path) or _DRIVE.match(path))


@lru_cache(maxsize=4096)
def ignores_case(path: str) -> bool:
    """Tried on the nearest folder that exists and has a letter in its name."""
    if is_on_windows(path):
        return True
    while os.path.isabs(path) and (parent := os.path.dirname(path)) != path:
        name = os.path.basename(path)
        with suppress(OSError, ValueError):
            if name != name.swapcase() and os.path.exists(path):
                other = os.path.join(parent, name.swapcase())
                return (
                    os.path.exists(other)
                    and os.path.samefile(path, other)
                    and not os.path.islink(other)
                )
        path = parent
    return False


def folder_with_slug(slug: str, under: str) -> str:
    """A folder on this machine, at or below `under`, that has this slug; empty if there is none."""
    own = slug_key(slug_of(under))
    if own == slug_key(slug):
        return under
    if slug_key(slug).startswith(own.removesuffix("-") + "-"):
        with suppress(OSError, ValueError), os.scandir(under) as entries:
            for entry in entries:
                if entry.is_dir() and (found := folder_with_slug(slug, entry.path)):
                    return found
    return ""


class Area:
    """Some folders with their worktrees and sub-folders.

    A slug alone is no identity, since two folders can share one. So `slugs` count only for what has no known
    folder, such as memory, and `bare_slugs` are for projects that are known by nothing else.
    """

    def __init__(
        self,
        folders: Iterable[str],
        slugs: Iterable[str] = (),
        bare_slugs: Iterable[str] = (),
        *,
        deep: bool = True,
    ) -> None:
        self.folders = sorted(set(folders))
        self.slugs = sorted({*slugs, *map(slug_of, self.folders)})
        self.bare_slugs = sorted(set(bare_slugs))
        self._slugs, self._bare = (
            set(map(slug_key, self.slugs)),
            set(map(slug_key, self.bare_slugs)),
        )
        self._identities = {
            name for folder in self.folders for name in (identity(folder), spelling(folder))
        }
        # The home folder is not the project of all that lies below it.
        self._parents = [folder for folder in self.folders if deep and not _is_home_or_root(folder)]
        self._prefixes = tuple(
            name + "/" for folder in self._parents for name in (identity(folder), spelling(folder))
        )

    def holds(self, workspace: Workspace) -> bool:
        slug, folder, repository = workspace
        slugs = {slug_key(slug), slug_key(main_slug(slug))}
        if slugs & self._bare or any(map(self.holds_path, filter(None, (folder, repository)))):
            return True
        if folder and self._bare and slug_key(slug_of(repository_of(folder))) in self._bare:
            return True
        if not slug or (folder and has_slug(folder, slug)):
            return False
        return bool(slugs & self._slugs) or any(
            folder_with_slug(slug, parent) for parent in self._parents
        )

    def holds_path(self, path: str) -> bool:
        names = (identity(path), repository_identity(path), spelling(path))
        return any(name in self._identities or name.startswith(self._prefixes) for name in names)

    def spells(self, path: str) -> bool:
        """Whether a path is seen to lie here without asking the disk."""
        return spelling(path) in self._identities or spelling(path).startswith(self._prefixes)


def _is_home_or_root(folder: str) -> bool:
    name = identity(folder)
    return name == identity(os.path.expanduser("~")) or name == "/" or bool(_HOME.fullmatch(name))
