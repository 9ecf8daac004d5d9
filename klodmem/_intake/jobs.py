"""What intake is asked to read, and what it gives back.

A file is read in steps. What one step gives is committed together with where it stopped.

    Job    a file, and where to read on in it
    Step   what came of one job: some chunks, and the job for the next step
    Chunk  new messages of one session, or a whole note
"""

from collections.abc import Sequence
from typing import NamedTuple

from klodmem._keep.phrases import Fingerprint
from klodmem._model import Message, Note, Passage, Skip, Skips, SourceFile, Transcript

STEP_SIZE = 3 * 1024 * 1024  # bytes of a file, or characters of text
UNCLOSED_PRIVATE = "text after a <private> that is never closed"

_MOST_REASONS = 20  # for skipping something in one file
_LINES_NAMED = 5


class Cursor(NamedTuple):
    """Where reading a file stopped, and how to tell that the part already read still stands."""

    offset: int = 0  # in bytes; for a source that is read whole, in messages
    checksum: int = 0  # of all that is before the offset
    head: int = 0  # checksums of the first kilobyte and of the last, which are quick to verify
    tail: int = 0
    state: str = ""  # the reader's memory as JSON; never any of the text


class ArchiveTarget(NamedTuple):
    """For a transcript: its folder in the archive."""

    folder: str
    signature: str  # of that folder when it was last found to be in order


class FolderFacts(NamedTuple):
    """For a folder of the archive: whose it is, and what has become of the file that it copies."""

    machine: str = ""  # empty for this one
    is_writable: bool = False  # it is ours, and in the place that we write to
    original: SourceFile | None = None  # the transcript or note, if it is there
    original_cursor: Cursor = Cursor()  # how far the index has just read that
    may_hold_secret: bool = True  # unless the index has just found no random one in the original
    is_excluded: bool = False  # the original is forgotten or ignored
    is_out_of_reach: bool = False  # the original may be there, but cannot be looked at
    # The transcripts that may be the original, moved. Each comes after its own folder.
    live_copies: tuple[tuple[str, SourceFile], ...] = ()


class Job(NamedTuple):
    """A file to read, and what is known of it already."""

    file: SourceFile
    cursor: Cursor = Cursor()
    skipped: Skips | None = None
    transcript: Transcript | None = None
    target: ArchiveTarget | None = None
    folder_facts: FolderFacts = FolderFacts()

    def restarted(self) -> "Job":
        """Return the job of reading the same file from its start."""
        return Job(self.file, target=self.target, folder_facts=self.folder_facts)


class SessionChunk(NamedTuple):
    """New messages of one transcript."""

    transcript: Transcript
    messages: Sequence[Message]
    replays: bool = False  # whether its agent may write a record again, on a later line
    plans: Sequence[str] = ()  # the Markdown files that it wrote outside its project


class NoteChunk(NamedTuple):
    """A whole note."""

    note: Note
    passages: Sequence[Passage]  # its card, and then its sections


class Step(NamedTuple):
    """The result of reading the next part of a file."""

    job: Job  # for the next step
    chunks: Sequence[SessionChunk | NoteChunk] = ()
    is_restart: bool = True  # whatever was indexed of this file before is void
    is_done: bool = True  # the file need not be read again until it changes
    is_withheld: bool = False  # something in it is kept out of the index, and may come back
    is_hidden_note: bool = False  # it is the archive's copy of a note that was deleted
    problem: str = ""  # why the file, or a part of it, could not be read
    secrets: frozenset[str] = frozenset()  # values of which other copies must go
    fingerprints: frozenset[Fingerprint] = frozenset()  # of secrets that the archive tells of
    archived: SourceFile | None = None  # the transcript's folder, if this step left it in order
    is_archive_behind: bool = False  # that folder must be compared with the whole transcript
    archive_error: str = ""

    @property
    def has_more(self) -> bool:
        """Tell whether to go on with `job` at once."""
        return not (self.is_done or self.problem) and self.job.cursor.offset > 0


def count_skip(skipped: Skips, reason: str, line: int) -> None:
    """Count one more thing that was skipped for a reason."""
    if reason not in skipped and len(skipped) >= _MOST_REASONS:
        reason = "other unknown records"
    times, lines = skipped.get(reason, (0, ()))
    skipped[reason] = Skip(times + 1, [*lines, line][:_LINES_NAMED])
