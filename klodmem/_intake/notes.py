"""Reading a note: from its file, or from its copy in the archive, which this also keeps current."""

import os
import time
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from klodmem._disk.files import below_home, decode, printable, remove_unfinished
from klodmem._disk.projects import base_name
from klodmem._intake.archived import looked_at_again
from klodmem._intake.jobs import UNCLOSED_PRIVATE, Job, NoteChunk, Step, count_skip
from klodmem._intake.markdown import parse_note
from klodmem._keep.archive import note_folder, upkeep
from klodmem._keep.archive.note_folder import NoteCopy, latest_copy, read_note_folder
from klodmem._keep.known_secrets import KnownSecrets, redactions_of, without_copies
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Rules, content_key, path_keys
from klodmem._keep.saved_notes import SIZE_LIMIT, forgotten_lines
from klodmem._model import Passage, Redaction, Skips, SourceFile, Workspace
from klodmem._text.clean import normalize
from klodmem._text.keys import from_hex, to_hex
from klodmem._text.redact import Secret, has_unclosed_private, redact

# A second write within one tick of the clock would leave the file's time the same.
_CLOCK_TICK_NS = 20_000_000
_MOST_REDACTIONS = 1000  # that are recorded for one note


class _NoteText(NamedTuple):
    """A note's file, redacted line for line."""

    original: str
    text: str
    secrets: list[Secret]
    is_garbled: bool

    @property
    def spreading(self) -> frozenset[str]:
        """Return the secrets of which other copies must go."""
        return frozenset(secret.value for secret in self.secrets if secret.spreads)

    def line_without(self, value: str) -> int:
        """Return the first line from which a value was removed. It may be harmless on others."""
        pairs = zip(self.original.split("\n"), self.text.split("\n"), strict=False)
        for number, (original, redacted) in enumerate(pairs, 1):
            if value in original and value not in redacted:
                return number
        return _line_of(value, self.original)


def _read_text(path: str, rules: Rules) -> _NoteText:
    """Read and redact a note, keeping the numbers of its lines."""
    with open(path, "rb") as file:
        data = file.read(SIZE_LIMIT)
    original = decode(data)
    text, secrets = redact(original, keep_lines=True, is_allowed=rules.allows)
    is_garbled = original.count("\ufffd") > data.count("\ufffd".encode())
    return _NoteText(original, text, secrets, is_garbled)


def _without_forgotten(file: SourceFile, text: str, rules: Rules) -> str | None:
    """Blank the forgotten lines of a note. Return None if its name or description is forgotten."""
    gone = forgotten_lines(rules, text)
    if not gone:
        return text
    note, _ = parse_note(file, text)
    if rules.forgets_text(f"{note.name}\n{note.description}"):
        return None
    lines = text.split("\n")
    return "\n".join("" if number in gone else line for number, line in enumerate(lines))


def _chunk(
    file: SourceFile, text: str, redactions: Iterable[Redaction], secrets: KnownSecrets
) -> NoteChunk | None:
    """Cut a note into passages, less the known secrets; None if it has nothing to search."""
    redactions = list(redactions)
    copies = secrets.copies_in(text)
    for copy in copies:
        redactions += redactions_of([copy], _line_of(copy.written, text))
    note, passages = parse_note(file, without_copies(text, copies))
    if len(passages) == 1 and not note.description:
        return None
    return NoteChunk(note, _with_redactions(passages, redactions))


def _line_of(value: str, text: str) -> int:
    return text.count("\n", 0, max(text.find(value), 0)) + 1


def _with_redactions(passages: list[Passage], redactions: list[Redaction]) -> list[Passage]:
    """Give each redaction to the passage that has its line."""
    starts = [passage.line for passage in passages]
    for redaction in redactions:
        at = bisect_right(starts, redaction.line) - 1
        passages[at] = passages[at]._replace(redactions=(*passages[at].redactions, redaction))
    return passages


# A note on this machine


def read_note(job: Job, policy: Policy) -> Step:
    """Read a note's file."""
    file = job.file
    step = Step(Job(file), is_archive_behind=True)
    if file.size > SIZE_LIMIT:
        return step._replace(problem="larger than 8 MB")
    step = step._replace(is_done=abs(time.time_ns() - file.mtime) > _CLOCK_TICK_NS)

    read = _read_text(file.path, policy.rules)
    key = content_key(read.original)
    text = _without_forgotten(file, read.text, policy.rules)
    if text is None or key in policy.rules.note_keys:
        return step._replace(is_withheld=True)

    redactions: list[Redaction] = []
    for secret in read.secrets[:_MOST_REDACTIONS]:
        redactions += upkeep.redactions_for([secret], read.line_without(secret.value))
    chunk = _chunk(file, text, redactions, policy.known_secrets().with_values(read.spreading))
    if chunk:
        step = step._replace(chunks=[chunk._replace(note=chunk.note._replace(key=key))])
    if read.is_garbled:
        step = step._replace(problem="only part of it is readable; save it as UTF-8")

    skipped: Skips = {}
    if read.text != read.original and has_unclosed_private(normalize(read.original)):
        count_skip(skipped, UNCLOSED_PRIVATE, read.text.rstrip().count("\n") + 1)
    return step._replace(
        job=Job(file, skipped=skipped), is_withheld=text != read.text, secrets=read.spreading
    )


# A note's copy in the archive


def read_archived_note(job: Job, policy: Policy) -> Step:
    """Bring a note's folder into order, and return the note unless its file gives it."""
    folder = job.file.path
    facts = job.folder_facts
    files = read_note_folder(folder)
    _purge(folder, policy, is_writable=facts.is_writable)
    if facts.is_writable:
        remove_unfinished(folder)
        _follow_original(job, policy)
    if read_note_folder(folder) != files:
        job = looked_at_again(job)

    files = read_note_folder(folder)
    copy = latest_copy(files)
    if copy is None:
        return Step(job, problem="it is damaged" if files else "")
    if facts.original or facts.is_out_of_reach:
        return Step(job)
    if _is_excluded(copy, facts.machine, policy):
        return Step(job, is_withheld=True)
    if is_hidden(copy, policy):
        return Step(job, is_withheld=True, is_hidden_note=True)

    doubtful = frozenset(value for value in copy.doubtful if not policy.rules.allows(value))
    chunk = _chunk(
        _as_file(copy, folder), copy.text, [], policy.known_secrets().with_values(doubtful)
    )
    if chunk is None:
        return Step(job)
    note = chunk.note._replace(
        key=copy.key, machine=facts.machine, remote=copy.workspace.remote, is_archived=True
    )
    return Step(job, [chunk._replace(note=note)], secrets=doubtful)


def is_hidden(copy: NoteCopy, policy: Policy) -> bool:
    """Tell whether a copy is of a note that was deleted, and has not been restored."""
    return bool(copy.gone) and copy.gone not in policy.rules.stored.restored


def _is_excluded(copy: NoteCopy, machine: str, policy: Policy) -> bool:
    """Tell whether a note's copy is forgotten, ignored, or of an agent that is off."""
    if copy.agent and not policy.reads_agent(copy.agent):
        return True
    workspace = copy.workspace._replace(machine=machine)
    return copy.key in policy.rules.note_keys or policy.rules.ignores(workspace)


def _as_file(copy: NoteCopy, folder: str) -> SourceFile:
    """Describe a copy as a file in its folder. That path serves as its ref, and is never opened."""
    name = base_name(copy.path).strip(". ") or "note.md"
    return SourceFile(
        path=os.path.join(folder, name),
        source=copy.source,
        agent=copy.agent,
        slug=copy.workspace.slug,
        folder=copy.workspace.folder,
        mtime=copy.modified * 10**6,
    )


def left_by_rules(copy: NoteCopy, folder: str, rules: Rules) -> NoteCopy | None:
    """Return a copy less what the user has had destroyed; None if that is all of it."""
    keys = {copy.key, *map(from_hex, copy.path_keys)}
    if keys & rules.keys or copy.gone in rules.vanished or rules.forgets_text(copy.own_name):
        return None
    if rules.deletes_archived(os.path.basename(folder), copy.workspace):
        return None
    text = _without_forgotten(_as_file(copy, folder), copy.text, rules)
    if text is None:
        return None
    return _with_text(copy, text)


def _with_text(copy: NoteCopy, text: str) -> NoteCopy:
    doubtful = frozenset(value for value in copy.doubtful if value in text)
    return copy._replace(text=text, doubtful=doubtful)


def _purge(folder: str, policy: Policy, *, is_writable: bool) -> None:
    """Take what is forgotten out of a note's folder, and random secrets too if it is ours."""
    for file in read_note_folder(folder):
        if file.copy is None:
            continue
        left = left_by_rules(file.copy, folder, policy.rules)
        if left and is_writable:
            left = _with_text(left, policy.known_secrets().remove_from(left.text, only_random=True))
        if left != file.copy:
            note_folder.replace_files(folder, [file], left, file.generation)


def _follow_original(job: Job, policy: Policy) -> None:
    """Make our folder hold the note's present text, or record that the note is gone."""
    folder = job.file.path
    original = job.folder_facts.original
    files = read_note_folder(folder)
    held = latest_copy(files)
    if policy.settings.archive is False or job.folder_facts.is_out_of_reach:
        return
    if original is None:
        if held:
            gone = held.gone or upkeep.new_hiding_mark()
            note_folder.store_copy(folder, files, held._replace(gone=gone))
        return

    copy = _copy_of(original, policy) if policy.archives_note(original) else None
    if copy:
        copy = left_by_rules(copy, folder, policy.rules)
    if copy is None or _is_excluded(copy, "", policy):
        return
    if held and held._replace(modified=copy.modified) == copy:
        copy = held  # It was only touched.
    note_folder.store_copy(folder, files, copy)


def _copy_of(original: SourceFile, policy: Policy) -> NoteCopy | None:
    """Read a note for the archive; None if it cannot be read now."""
    if original.size > SIZE_LIMIT:
        return None
    try:
        read = _read_text(original.path, policy.rules)
    except OSError:
        return None
    secrets = policy.known_secrets().with_values(read.spreading)
    text = secrets.remove_from(read.text, only_random=True)

    writers = policy.ties.writers_of(original)
    remote = next((writer.remote for writer in writers if writer.remote), "")
    keys = path_keys(original.path, policy.rules.root)
    return NoteCopy(
        path=printable(below_home(original.path)),
        own_name=printable(policy.chosen_part_of_path(original)),
        source=original.source,
        agent=original.agent,
        workspace=Workspace(original.slug, printable(original.folder), remote=remote),
        modified=max(original.mtime // 10**6, 0),
        key=content_key(read.original),
        path_keys=tuple(sorted(map(to_hex, keys))),
        text=text,
        doubtful=frozenset(value for value in secrets.values_in(text) if value in text),
    )
