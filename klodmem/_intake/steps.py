"""A file is read in steps. What one step gives is committed together with where it stopped."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from klodmem._keep.fingerprints import KnownSecrets
from klodmem._keep.rules import Rules
from klodmem._model import Note, Skip, Skips, SourceFile, Transcript

UNCLOSED_PRIVATE = "text after a <private> that is never closed"


class Cursor(NamedTuple):
    """Where reading a file stopped, and how to tell that the part already read still stands."""

    offset: int = 0
    head: int = 0  # checksums of the first bytes, and of those before the offset
    tail: int = 0
    state: str = ""  # the reader's memory as JSON; never any of the text


class Job(NamedTuple):
    """A file to read, and what is known of it already."""

    found: SourceFile
    cursor: Cursor
    skipped: Skips
    transcript: Transcript | None = None


class Screen(NamedTuple):
    """What must not get in."""

    rules: Rules
    secrets: KnownSecrets


class Chunk(NamedTuple):
    """New passages of one transcript or note.

    Each passage's `id` is its place in `digests`. One that a rule keeps out leaves a gap, so that taking it out of
    the index later gives the same as never having put it in.
    """

    owner: Transcript | Note
    passages: list[Any]  # as `Passage`s here; the index packs them before they leave a worker
    digests: Sequence[
        int
    ]  # the same for a passage that the agent has written again; 0 where that is not asked
    plans: Sequence[str] = ()  # the Markdown files that it wrote outside its project


class Step(NamedTuple):
    job: Job  # for the next step
    chunks: Sequence[Chunk] = ()
    is_restart: bool = True  # whatever was indexed of this file before is void
    is_done: bool = True  # the file need not be read again until it changes
    is_withheld: bool = False  # a rule has kept something out
    problem: str = ""  # why the file, or part of it, could not be read
    secrets: frozenset[str] = frozenset()  # values of which every other copy must go
    secrets_known: int = 0  # how many were known when it began; it may hold copies of later ones

    @property
    def has_more(self) -> bool:
        return not (self.is_done or self.problem) and self.job.cursor.offset > 0


def fresh(found: SourceFile) -> Job:
    return Job(found, Cursor(), {})


def count_skip(skipped: Skips, reason: str, line: int) -> None:
    if reason not in skipped and len(skipped) >= 20:
        reason = "other unknown records"
    times, lines = skipped.get(reason, (0, ()))
    skipped[reason] = Skip(times + 1, [*lines, line][:5])
