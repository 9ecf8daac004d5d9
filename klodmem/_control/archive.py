"""The user's view of the archive: what is hidden in it, whether it is sound, and where it is."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from klodmem._answers.engine import Engine
from klodmem._config import absolute_path, change_setting
from klodmem._disk.files import below_home, is_within, make_folder, printable, unwritable
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive import layout, session_folder
from klodmem._keep.archive.layout import NOTES, SESSIONS, Archive
from klodmem._keep.archive.note_folder import NoteCopy, latest_copy, read_note_folder
from klodmem._keep.archive.session_folder import hiding_mark, read_folder
from klodmem._keep.archive.upkeep import shown_message
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.policy import Policy
from klodmem._model import Message, Transcript


class Folder(NamedTuple):
    """The folder of one session or note."""

    path: str
    machine: str  # empty for this one


def archive_of(policy: Policy) -> Archive:
    """Return the archive as it is now."""
    return layout.open_archive(policy.places, policy.settings)


def all_folders(policy: Policy, kind: str) -> Iterator[Folder]:
    """Yield every machine's folders of SESSIONS or NOTES."""
    archive = archive_of(policy)
    for machine in layout.machines(archive):
        name = "" if machine.name == archive.machine else machine.name
        for entry in layout.folders_of(machine, kind):
            yield Folder(entry.path, name)


def note_copies(policy: Policy) -> Iterator[tuple[Folder, NoteCopy]]:
    """Yield the latest copy of every note that can be read."""
    for folder in all_folders(policy, NOTES):
        copy = None
        with suppress(NewerFormatError, OSError):
            copy = latest_copy(read_note_folder(folder.path))
        if copy:
            workspace = copy.workspace._replace(machine=folder.machine)
            yield folder, copy._replace(workspace=workspace)


# What is hidden


class HiddenSession(NamedTuple):
    """The messages of one transcript that vanished early."""

    transcript: Transcript
    messages: list[Message]
    marks: set[str]  # that they are hidden under


def hidden_sessions(snapshot: Snapshot, policy: Policy) -> list[HiddenSession]:
    """Return what is hidden, the latest last. Forgotten and ignored sessions are left out."""
    found = []
    for indexed in snapshot.transcripts.with_hidden_messages():
        contents = read_folder(indexed.path)
        title = policy.known_secrets().remove_from(contents.head.transcript.title)
        hidden = HiddenSession(indexed._replace(title=title), [], set())
        for entry in contents.entries:
            mark = hiding_mark(entry, contents.head, policy.rules.stored.restored)
            if mark:
                hidden.messages.append(entry.message)
                hidden.marks.add(mark)
        found.append(hidden)
    return sorted(found, key=lambda hidden: (hidden.transcript.last, hidden.transcript.name))


def hidden_notes(policy: Policy) -> list[NoteCopy]:
    """Return the copies of deleted notes, but for those of ignored projects."""
    restored = policy.rules.stored.restored
    copies = [copy for _, copy in note_copies(policy) if copy.gone and copy.gone not in restored]
    shown = [copy for copy in copies if not policy.rules.ignores(copy.workspace)]
    return sorted(shown, key=lambda copy: copy.path)


def hides_doubtful_value(snapshot: Snapshot, policy: Policy, value: str) -> bool:
    """Tell whether the archive holds a value that was hidden when it was redacted anew."""
    for folder in snapshot.folders_not_fully_indexed():
        try:
            entries = read_folder(folder).entries
        except (NewerFormatError, OSError):
            continue  # Nothing in it can be brought back.
        for entry in entries:
            if value in entry.message.text and value not in shown_message(entry, policy).text:
                return True
    return False


def named_by(
    refs: list[str], sessions: list[HiddenSession], notes: list[NoteCopy]
) -> tuple[list[HiddenSession], list[NoteCopy]]:
    """Return those that some refs name: a session with its subagents, or a note by its path."""
    chosen_sessions = []
    chosen_notes = []
    for ref in refs:
        handle = ref.partition(":")[0].lower()
        named_sessions = [
            hidden for hidden in sessions if handle and _has_handle(hidden.transcript, handle)
        ]
        ending = "/" + below_home(ref).replace("\\", "/").lstrip("/")
        named_notes = [
            note for note in notes if f"/{note.path}".replace("\\", "/").endswith(ending)
        ]
        if not (named_sessions or named_notes):
            advice = "`klodmem archive restore --list` names what is."
            raise NotFoundError(f"{printable(ref)[:200]} is not hidden. {advice}")
        chosen_sessions += [hidden for hidden in named_sessions if hidden not in chosen_sessions]
        chosen_notes += [note for note in named_notes if note not in chosen_notes]
    return chosen_sessions, chosen_notes


def _has_handle(transcript: Transcript, handle: str) -> bool:
    names = transcript.name, transcript.family, transcript.session
    return any(name.lower().startswith(handle) for name in names)


# Damage


class Check(NamedTuple):
    """The result of reading the whole archive."""

    transcripts: int
    mended: list[str]
    damage: dict[str, str]  # for a folder, what is wrong with it


def find_damage(policy: Policy) -> dict[Folder, str]:
    """Say what is wrong with each folder that is not sound."""
    damage = {}
    for kind in (SESSIONS, NOTES):
        for folder in all_folders(policy, kind):
            problem = _problem_of(folder.path)
            if problem:
                damage[folder] = problem
    for path in layout.old_format_folders(policy.places):
        damage[Folder(path, "")] = "it could not be moved from the folder of an earlier version"
    return damage


def _problem_of(folder: str) -> str:
    """Say what is wrong with one folder of the archive; empty if nothing is."""
    try:
        if not layout.is_note_folder(folder):
            return session_folder.verify(folder)
        files = read_note_folder(folder)
    except NewerFormatError as error:
        return str(error)
    except OSError as error:
        return error.strerror or "unreadable"
    return ", ".join(f"{file.name} is damaged" for file in files if file.copy is None)


def check_archive(engine: Engine) -> Check:
    """Read the whole archive, and copy again what is damaged and still in the agents' files."""
    before = find_damage(engine.policy)
    engine.index.indexer.look_again_at([folder.path for folder in before], engine.index.options)
    after = find_damage(engine.policy) if before else {}
    for folder in after:
        if not folder.machine and after[folder] == session_folder.MISSING:
            _close_gap(folder.path)
    return Check(
        transcripts=len(list(all_folders(engine.policy, SESSIONS))),
        mended=[printable(folder.path) for folder in before if folder not in after],
        damage={printable(folder.path): problem for folder, problem in after.items()},
    )


def _close_gap(folder: str) -> None:
    """Stop reporting a lost segment once the user was told. If it returns, it is read."""
    contents = read_folder(folder)
    session_folder.rewrite(folder, contents, contents)


# Where it is


class MachineStatus(NamedTuple):
    """One machine's part of the archive."""

    name: str
    is_this_one: bool
    is_newer: bool  # it is in a later format, and is not read
    transcripts: int
    notes: int
    size: int
    last_write: int  # milliseconds since 1970, by that machine's clock; 0 if it has no file


def machine_statuses(policy: Policy) -> list[MachineStatus]:
    """Describe each machine that writes to the archive."""
    archive = archive_of(policy)
    statuses = []
    for machine in layout.machines(archive):
        sessions = layout.folders_of(machine, SESSIONS)
        notes = layout.folders_of(machine, NOTES)
        files = [status for folder in (*sessions, *notes) for status in _files_in(folder.path)]
        status = MachineStatus(
            name=machine.name,
            is_this_one=machine.name == archive.machine,
            is_newer=machine.is_newer,
            transcripts=len(sessions),
            notes=len(notes),
            size=sum(file.st_size for file in files),
            last_write=max((file.st_mtime_ns // 10**6 for file in files), default=0),
        )
        statuses.append(status)
    return statuses


def _files_in(folder: str) -> list[os.stat_result]:
    """Return the status of each file in a folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.stat(follow_symlinks=False) for entry in entries]
    return []


def choose_folder(engine: Engine, given: str) -> None:
    """Make a folder the archive's, and move this machine's part there."""
    places = engine.places
    folder = absolute_path(given)
    archive = archive_of(engine.policy)
    real = os.path.realpath(folder)
    if is_within(os.path.realpath(places.database), real):
        raise UsageError(f"{folder} holds the index, which must not be shared. Choose another.")
    if real != os.path.realpath(archive.folder) and is_within(
        real, os.path.realpath(archive.folder)
    ):
        raise UsageError(f"{folder} lies inside the present archive. Choose another.")
    try:
        make_folder(folder)
        if archive.is_away and folder == archive.folder:
            # Naming it again says that it is not unmounted, but empty for good.
            make_folder(os.path.join(folder, archive.machine))
    except OSError as error:
        raise unwritable(folder, error) from error
    if not os.access(folder, os.W_OK):
        raise StorageError(f"{folder} is read-only. Choose another folder.")

    change_setting(places, "archive_folder", below_home(folder))
    engine.index.sync()
    if engine.index.indexer.archive_error:
        advice = "The next klodmem to run goes on with it."
        raise StorageError(
            f"The move is not finished. {engine.index.indexer.archive_error} {advice}"
        )
