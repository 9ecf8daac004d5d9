"""Checking a staged git change for klodmem's index, and for lines of private notes."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from klodmem._disk.files import decode, is_within, printable
from klodmem._disk.projects import repository_identity
from klodmem._errors import UsageError
from klodmem._index.database import is_index_file
from klodmem._intake.discover import list_projects, list_roots
from klodmem._keep.policy import Policy
from klodmem._keep.saved_notes import SIZE_LIMIT
from klodmem._model import Source
from klodmem._text.fences import fenced_lines

# What may stand before a line's words: bullets, numbers, quotation marks and comment signs.
_MARGIN = re.compile(r"\A(?:[-*+>#;]|//|/\*|<!--|\d+\.|\s)*")
_SHORTEST = 25  # bytes; shorter lines are alike by chance
_LARGEST_FILE = 8 * SIZE_LIMIT
_SUBMODULE = "160000"  # git's mode for one


class Leak(NamedTuple):
    """Something in the staged change that should not be committed."""

    path: str
    line: int  # 0 for the whole file
    reason: str


class _StagedFile(NamedTuple):
    path: str
    old_blob: str  # empty if there was no such file
    new_blob: str


def find_leaks(policy: Policy) -> list[Leak]:
    """Check what is staged in the repository that the current folder is in."""
    top = _git("rev-parse", "--show-toplevel").rstrip(b"\r\n")
    private = _private_lines(policy, os.path.realpath(os.fsdecode(top)))
    index_name = os.path.basename(policy.places.database)
    leaks = []
    for file in _staged_files():
        data = _git("cat-file", "blob", file.new_blob)
        is_side_file = os.path.basename(file.path) in (index_name + "-wal", index_name + "-shm")
        if is_index_file(data) or is_side_file:
            leaks.append(Leak(file.path, 0, "is a klodmem index"))
        elif private and len(data) <= _LARGEST_FILE:
            leaks += _leaked_lines(file, decode(data), private)
    return leaks


def _git(*arguments: str) -> bytes:
    """Run git, and return what it printed."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    except OSError as error:
        raise UsageError(f"Cannot run git ({error.strerror}).") from error
    if done.returncode:
        complaint = done.stderr.decode(errors="replace")[:200]
        raise UsageError(f"Run this inside a git repository. git said: {complaint}")
    return done.stdout


def _staged_files() -> Iterator[_StagedFile]:
    """Yield the files that the change adds or modifies."""
    options = "--cached", "--raw", "-z", "--no-abbrev", "--no-renames", "--diff-filter=AMT"
    fields = _git("diff", *options).split(b"\0")
    # Each file has two fields: ":OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS", and its name.
    for description, name in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old_blob, new_blob, _ = description.decode().lstrip(":").split()
        if old_mode == _SUBMODULE or not old_blob.strip("0"):
            old_blob = ""
        if new_mode != _SUBMODULE:
            yield _StagedFile(printable(os.fsdecode(name)), old_blob, new_blob)


def _leaked_lines(file: _StagedFile, text: str, private: dict[str, str]) -> Iterator[Leak]:
    """Yield the lines that the change adds to a file, and that a private note has."""
    old_lines = set()
    if file.old_blob:
        old_lines = set(decode(_git("cat-file", "blob", file.old_blob)).split("\n"))
    for number, line in enumerate(text.split("\n"), 1):
        note = private.get(_bare(line))
        if note and line not in old_lines:
            yield Leak(file.path, number, f"is a line of {printable(note)}")


def _private_lines(policy: Policy, repository: str) -> dict[str, str]:
    """Return the lines of all memory and notes, each with the path of a note that has it."""
    listing = list_roots(policy)
    list_projects(listing, policy, [repository])
    lines = {}
    for file in listing.files.values():
        if file.source in (Source.MEMORY, Source.NOTE) and not _lies_in(file.path, repository):
            with suppress(OSError), open(file.path, "rb") as note:
                lines.update(dict.fromkeys(_prose(decode(note.read(SIZE_LIMIT))), file.path))
    return lines


def _lies_in(path: str, repository: str) -> bool:
    """Tell whether a note lives in this very repository, and so is meant to be committed to it."""
    if is_within(os.path.realpath(path), repository):
        return True
    return repository_identity(os.path.dirname(path)) == repository_identity(repository)


def _prose(text: str) -> Iterator[str]:
    """Yield a note's lines, but for fenced code, which is often quoted from the repository."""
    code = fenced_lines(text)
    lines = (line for number, line in enumerate(text.split("\n")) if number not in code)
    return filter(None, map(_bare, lines))


def _bare(line: str) -> str:
    """Return a line without its margin, emphasis and spacing; empty if too little is left."""
    words = _MARGIN.sub("", line).replace("**", "").removesuffix("-->").split()
    bare = " ".join(words)
    is_one_word = bare.isascii() and len(words) < 2  # Other scripts may have no spaces.
    is_mostly_letters = 2 * sum(map(str.isalpha, bare)) > len(bare)
    if len(bare.encode()) < _SHORTEST or is_one_word or not is_mostly_letters:
        return ""
    return bare
