"""Checking a staged git change for klodmem's index and for lines of private notes."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from klodmem._disk.files import decode, is_within, printable
from klodmem._disk.projects import repository_identity
from klodmem._errors import UsageError
from klodmem._index.database import is_index_file
from klodmem._intake.discover import list_projects, list_roots
from klodmem._keep.notes import SIZE_LIMIT
from klodmem._keep.policy import Policy
from klodmem._model import Source
from klodmem._text.fences import fenced_lines

_MARGIN = re.compile(r"(?:[-*+>#;]|//|/\*|<!--|\d+\.|\s)*")
_SHORTEST = 25  # characters; shorter lines are alike by chance


@dataclass(frozen=True, slots=True)
class Leak:
    path: str
    line: int  # 0 for the whole file
    reason: str


def _git(*arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    except OSError as error:
        raise UsageError(f"Cannot run git ({error.strerror}).") from error
    if done.returncode:
        raise UsageError(
            f"Run this inside a git repository. git said: {done.stderr.decode(errors='replace')[:200]}"
        )
    return done.stdout


def _gist(line: str) -> str:
    """A line without its bullet, comment sign, emphasis or spacing; empty if too little is left."""
    margin = _MARGIN.match(line)
    gist = " ".join(
        line[margin.end() if margin else 0 :].replace("**", "").removesuffix("-->").split()
    )
    letters = sum(map(str.isalpha, gist))
    telling = (
        len(gist) >= _SHORTEST and " " in gist
        if gist.isascii()
        else len(gist.encode()) >= _SHORTEST
    )
    return gist if telling and letters * 2 > len(gist) else ""


def _prose(text: str) -> Iterator[str]:
    """A note's lines, but for fenced code, which is as often quoted from the repository as bound for it."""
    code = fenced_lines(text)
    for number, line in enumerate(text.split("\n")):
        if number not in code and (gist := _gist(line)):
            yield gist


def _private_lines(policy: Policy, repository: str) -> dict[str, str]:
    listing = list_roots(policy)
    list_projects(listing, policy, [repository])
    lines: dict[str, str] = {}
    for found in listing.files.values():
        # Notes that live in this very repository are meant to be committed to it.
        is_ours = repository_identity(os.path.dirname(found.path)) == repository_identity(
            repository
        )
        if found.source in (Source.MEMORY, Source.NOTE) and not (
            is_ours or is_within(os.path.realpath(found.path), repository)
        ):
            with suppress(OSError), open(found.path, "rb") as file:
                lines.update(dict.fromkeys(_prose(decode(file.read(SIZE_LIMIT))), found.path))
    return lines


def find_leaks(policy: Policy) -> list[Leak]:
    repository = os.path.realpath(os.fsdecode(_git("rev-parse", "--show-toplevel").rstrip(b"\r\n")))
    private = _private_lines(policy, repository)
    index_name = os.path.basename(policy.places.database)
    fields = _git(
        "diff", "--cached", "--raw", "-z", "--no-abbrev", "--no-renames", "--diff-filter=AMT"
    ).split(b"\0")
    leaks = []
    for description, name in zip(fields[::2], fields[1::2], strict=False):
        _, mode, old, new, _ = description.decode().split()
        if mode == "160000":  # a submodule
            continue
        path, data = printable(os.fsdecode(name)), _git("cat-file", "blob", new)
        if is_index_file(data[:100]) or os.path.basename(path) in (
            index_name + "-wal",
            index_name + "-shm",
        ):
            leaks.append(Leak(path, 0, "is a klodmem index"))
        elif private and len(data) <= 8 * SIZE_LIMIT:
            before = (
                set(decode(_git("cat-file", "blob", old)).split("\n"))
                if old.strip("0") and b"160000" not in description[:8]
                else set()
            )
            for number, line in enumerate(decode(data).split("\n"), 1):
                if line not in before and (source := private.get(_gist(line))):
                    leaks.append(Leak(path, number, f"is a line of {printable(source)}"))
    return leaks
