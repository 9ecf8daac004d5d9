"""Slugs, and which folders are one repository."""

import os
import re

_WORKTREE = re.compile(r"(?<=.)[/\\](?:\.claude[/\\]worktrees|\.worktrees)[/\\].*")
_WORKTREE_SLUG = re.compile(r"(?<=.)--(?:claude-)?worktrees-.*")
_GIT_WORKTREE = re.compile(r"gitdir: (.+?)(?:[/\\]\.git)?[/\\]worktrees[/\\][^/\\]+\s*\Z")
_HOME = re.compile(r"(?:/home/[^/]+|/Users/[^/]+|/root|[A-Za-z]:\\Users\\[^\\]+)")
_HOME_SLUG = re.compile(r"-(?:home|Users)-[A-Za-z0-9]+|-root|[A-Za-z]--Users-[A-Za-z0-9]+")
_SLUG_LIMIT = 200


def slug_of(folder: str) -> str:
    """Claude Code's name for a folder, short of the hash that it adds to a very long one."""
    # The client counts UTF-16 units, so a character outside the BMP gives two dashes.
    return re.sub(r"[^A-Za-z0-9]", lambda m: "--" if m[0] > "\uffff" else "-", folder)[:_SLUG_LIMIT]


def base_name(path: str) -> str:
    """The last part of a path written on any system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def repository_of(folder: str) -> str:
    """The main checkout that a worktree or sub-folder belongs to; else the folder itself."""
    main = _WORKTREE.sub("", folder)
    if not _HOME.fullmatch(main):  # ~/.worktrees holds the worktrees of many repositories
        folder = main
    here, home = folder, os.path.expanduser("~")
    # A repository at the home folder holds dotfiles, and is not the project of all below it.
    while os.path.isabs(here) and here != home and here != os.path.dirname(here):
        marker = os.path.join(here, ".git")
        if os.path.isdir(marker):
            return here
        try:
            with open(marker, encoding="utf-8", errors="replace") as file:
                linked = _GIT_WORKTREE.match(file.read(4096))
        except (OSError, ValueError):
            here = os.path.dirname(here)
        else:
            return os.path.normpath(os.path.join(here, linked[1])) if linked else here
    return folder


def main_slug(slug: str) -> str:
    """The slug of the repository, as far as a worktree's slug alone tells it."""
    main = _WORKTREE_SLUG.sub("", slug)
    return slug[:_SLUG_LIMIT] if _HOME_SLUG.fullmatch(main) else main[:_SLUG_LIMIT]


def slugs_of(slug: str, folder: str) -> set[str]:
    """Every slug that a transcript or memory folder answers to: its own and its repository's."""
    slugs = {slug[:_SLUG_LIMIT], main_slug(slug)}
    return slugs | {slug_of(folder), slug_of(repository_of(folder))} if folder else slugs
