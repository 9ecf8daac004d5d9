"""Setting up this machine's part of the archive, and moving into it what lies anywhere else.

That is an archive of an older format, the part in a folder that was chosen before, and what has
waited while the chosen folder was away. Each folder is safely written before its source is
deleted, and doing a step twice changes nothing. So a kill at any moment loses nothing.
"""

import json
import os
import platform
import re
from contextlib import suppress
from zlib import crc32

from klodmem._agents import AGENTS
from klodmem._agents.agent import hashed_name
from klodmem._config import Places
from klodmem._disk.files import (
    TEMPORARY_SUFFIX,
    below_home,
    make_folder,
    remove,
    remove_if_empty,
    remove_unfinished,
    write_whole,
)
from klodmem._errors import BadRecordError
from klodmem._keep.archive import layout, note_folder, session_folder, upkeep
from klodmem._keep.archive.layout import NOTES, SESSIONS, Archive, FolderNames, Machine
from klodmem._keep.archive.old_formats import OldFolder, read_old_folder
from klodmem._keep.archive.segments import Head
from klodmem._keep.archive.session_folder import (
    Contents,
    displaced_session_name,
    read_folder,
    write_in_folder,
)
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.known_secrets import secret_fingerprint
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import decode_rules, encode_rules
from klodmem._keep.rules import RuleSet, merge_rules
from klodmem._model import Source, SourceFile, Transcript
from klodmem._text.keys import key, to_hex


def set_up(archive: Archive, places: Places) -> Archive:
    """Give this machine a name and a sub-folder, unless it has them."""
    if not archive.machine:
        host = re.sub("[^a-z0-9]+", "-", platform.node().partition(".")[0].lower()).strip("-")
        archive = archive._replace(machine=f"{host[:40] or 'machine'}-{os.urandom(2).hex()}")
        _remember(places, archive.machine, archive.previous)
    for kind in (SESSIONS, NOTES):
        make_folder(os.path.join(archive.local_folder, kind))
    marker = os.path.join(archive.local_folder, layout.MARKER)
    if not os.path.exists(marker):
        write_whole(marker, json.dumps({"format": layout.FORMAT}).encode() + b"\n")
    return archive


def _remember(places: Places, machine: str, folder: str) -> None:
    """Record this machine's name and the folder that it uses, outside the archive."""
    chosen = "" if folder == places.local_archive else below_home(folder)
    table = {"format": 1, "machine": machine, "folder": chosen}
    write_whole(places.machine, json.dumps(table, indent=1).encode() + b"\n")


# The copies of the rules


def shared_rules(archive: Archive) -> RuleSet:
    """Return the rules of all machines. A file that has not fully arrived is passed over."""
    machines = layout.machines(archive)
    return merge_rules([rules for machine in machines for rules in _rule_copies(machine).values()])


def _rule_copies(machine: Machine) -> dict[str, RuleSet]:
    """Return the copies of a machine's rules that can be read, by their paths."""
    copies = {}
    for entry in layout.rule_copies(machine):
        with suppress(OSError, BadRecordError, NewerFormatError), open(entry.path, "rb") as file:
            data = file.read()
            if entry.name.startswith(_rules_stem(data)):
                copies[entry.path] = decode_rules(data)
    return copies


def _rules_stem(data: bytes) -> str:
    return f"rules-{crc32(data):08x}"


def share_rules(archive: Archive, rules: RuleSet) -> None:
    """Write this machine's copy of the rules, and delete the earlier ones that it includes."""
    if rules == RuleSet():
        return
    data = encode_rules(rules)
    path = os.path.join(archive.local_folder, f"{_rules_stem(data)}.json")
    if not _has_content(path, data):
        write_whole(path, data)
    remove_unfinished(archive.local_folder)
    machine = Machine(archive.machine, archive.local_folder, is_newer=False)
    for other, copy in _rule_copies(machine).items():
        if other != path and merge_rules([rules, copy]) == rules:
            remove(other)


def _has_content(path: str, data: bytes) -> bool:
    """Tell whether a path is a plain file with exactly these bytes."""
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read() == data


# Moving our own sub-folder


def move_in(archive: Archive, places: Places) -> None:
    """Move this machine's other sub-folders into the one in use, and remember that one."""
    for source in layout.places_to_move_from(archive, places):
        _move_subfolder(source, archive)
    if archive.previous != archive.folder:
        _remember(places, archive.machine, archive.folder)


def _move_subfolder(source: str, archive: Archive) -> None:
    """Move this machine's sub-folder from where it was. Its rules have been merged already."""
    machine = Machine(archive.machine, source, is_newer=False)
    for kind, merge_and_delete in ((SESSIONS, _join_sessions), (NOTES, _join_notes)):
        for entry in layout.folders_of(machine, kind):
            target = os.path.join(archive.local_folder, kind, entry.name)
            remove_unfinished(entry.path)
            with suppress(NewerFormatError):
                if not _is_one_part_of_the_other(entry.path, target):
                    merge_and_delete(entry.path, target)  # Both have text that the other lacks.
                # What is left goes over as it is: all files, or after a merge the unreadable ones.
                _move_files(entry.path, target)
        remove_if_empty(os.path.join(source, kind))
    for entry in layout.rule_copies(machine):
        remove(entry.path)
    remove(os.path.join(source, layout.MARKER))
    remove_if_empty(source)


def _file_names(folder: str) -> set[str]:
    """List the plain files in a folder, but for a sync tool's hidden ones."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        names = {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}
        return {name for name in names if name[0] != "." and TEMPORARY_SUFFIX not in name}
    return set()


def _is_one_part_of_the_other(source: str, target: str) -> bool:
    """Tell whether the target is new, or a move to it was killed halfway."""
    in_source = _file_names(source)
    in_target = _file_names(target)
    return in_target <= in_source or in_source <= in_target


def _move_files(source: str, target: str) -> None:
    """Copy all files, and only then delete them. A rename would not cross disks."""
    names = sorted(_file_names(source))
    for name in names:
        with open(os.path.join(source, name), "rb") as file:
            data = file.read()
        if not _has_content(os.path.join(target, name), data):
            write_in_folder(target, name, data, synced=True)
    for name in names:
        remove(os.path.join(source, name))
    remove_if_empty(source)


def _join_sessions(source: str, target: str) -> None:
    """Add one folder's messages to another, and delete the files that they came from."""
    contents = read_folder(source)
    _add_contents(contents, target, is_newer=True)  # The source is the one that was last in use.
    for segment in reversed(contents.sound):  # After a kill, the newest head is still there.
        remove(os.path.join(source, segment.name.file_name))


def _add_contents(added: Contents, target: str, *, is_newer: bool) -> None:
    """Add some messages to a folder. Where the two differ, the newer one is right."""
    held = read_folder(target)
    if not held.entries or (is_newer and added.entries):
        result = upkeep.joined(added, held)
    else:
        result = upkeep.joined(held, added)
    if (result.head, result.entries) != (held.head, held.entries):
        session_folder.rewrite(target, held, result)


def _join_notes(source: str, target: str) -> None:
    """Keep the later of two copies of a note in the target, and delete the other."""
    in_source = note_folder.read_note_folder(source)
    in_target = note_folder.read_note_folder(target)
    copies = filter(None, map(note_folder.latest_copy, (in_source, in_target)))
    latest = max(copies, key=lambda copy: copy.modified, default=None)
    if latest:
        note_folder.store_copy(target, in_target, latest)
        note_folder.replace_files(source, in_source, None, 0)


# Older formats


def upgrade_folder(folder: str, archive: Archive, policy: Policy) -> None:
    """Move a folder of formats 1 to 3 into the archive."""
    old = read_old_folder(folder, policy.known_secrets())
    target = _target_of(old, folder, archive, policy.places)
    if old.contents.entries:
        contents = old.contents._replace(head=_completed_head(old.contents, policy))
        _add_contents(_redacted(contents, target, policy), target, is_newer=False)
    for name in old.damaged:
        _keep_damaged(os.path.join(folder, name), target)
    for name in (*old.damaged, *old.sound):
        remove(os.path.join(folder, name))
    remove_unfinished(folder)
    for path in (folder, os.path.dirname(folder)):
        remove_if_empty(path)


def _redacted(contents: Contents, target: str, policy: Policy) -> Contents:
    """Apply today's redaction, unless the target has all these messages from their transcript."""
    held = {entry.message.identity for entry in read_folder(target).entries}
    if all(entry.message.identity in held for entry in contents.entries):
        return contents._replace(entries=[])
    contents, found = upkeep.redacted_anew(contents, policy)
    if not policy.rules.excludes(contents.head.transcript):
        policy.secrets.add(map(secret_fingerprint, found))
    return contents


def _completed_head(contents: Contents, policy: Policy) -> Head:
    """Add to an old folder's head what those formats did not record."""
    transcript = contents.head.transcript
    transcript = transcript._replace(last=max(entry.message.time for entry in contents.entries))
    if not transcript.origin:
        transcript = policy.ties.place(transcript)
        policy.ties.learn(transcript)
    root = ""
    if transcript.agent in AGENTS:
        root = policy.root_hash(transcript.agent, transcript.origin)
    return contents.head._replace(transcript=transcript, root_hash=root)


def _target_of(old: OldFolder, folder: str, archive: Archive, places: Places) -> str:
    """Return the folder that the transcript would have today; or any, if it followed none."""
    transcript = old.contents.head.transcript
    if old.path and not _holds_displaced_messages(transcript):
        path = _present_path(old.path, transcript, places)
        file = SourceFile(path, Source.TRANSCRIPT, transcript.agent, transcript.origin)
        return FolderNames(archive, places).of(file)
    stem = re.sub("[^A-Za-z0-9_-]", "", transcript.name)[:80] or "session"
    place = os.path.relpath(folder, places.old_archive)
    return os.path.join(archive.local_folder, SESSIONS, f"{stem}.{to_hex(key('old', place))}")


def _present_path(path: str, transcript: Transcript, places: Places) -> str:
    """Return where a transcript lies now, if its agent's folder has moved; else the old path."""
    if transcript.origin or transcript.agent not in AGENTS:
        return path
    root = AGENTS[transcript.agent].folder(places)
    names = re.split(r"[/\\]", path)
    moved = (os.path.join(root, *names[start:]) for start in range(1, len(names)))
    return next(filter(os.path.isfile, moved), path)


def _holds_displaced_messages(transcript: Transcript) -> bool:
    """Tell by its name whether an old folder holds messages that another had no place for."""
    session = transcript.session
    subagent = transcript.subagent
    names = [session, f"{subagent}-{session}", hashed_name(session), hashed_name(subagent)]
    return any(
        displaced_session_name(transcript._replace(name=name)) == transcript.name for name in names
    )


def _keep_damaged(path: str, target: str) -> None:
    """Copy a file that cannot be read whole. It is named so that it counts as a damaged segment."""
    with open(path, "rb") as file:
        data = file.read()
    if data:
        name = f"000000-000000-0-{key(os.path.basename(path)) % 2**64:016x}-00000000.damaged"
        write_in_folder(target, name, data, synced=True)
