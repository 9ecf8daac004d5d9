"""Tell which files a call changes, through an editing tool or through the shell."""

import posixpath

from klodmem._index.snapshot import Snapshot
from klodmem._model import COMMANDS, Form, Message, Passage


def changed_by(snapshot: Snapshot, call: Message | Passage) -> list[str]:
    """Return the absolute paths of the files that a call changes."""
    if call.form is Form.EDIT:
        return [call.file] if call.file else []
    if call.form not in COMMANDS:
        return []
    if isinstance(call, Passage) and call.part:
        call = snapshot.message(call)  # effects are stored with a message's first passage
    folder = snapshot.transcripts[call.owner].cwd
    return [absolute_path(path, folder) for path in snapshot.summaries.changed_paths(call.id)]


def absolute_path(path: str, folder: str) -> str:
    """Return a path from a command as an absolute one, given the folder of its session."""
    has_drive_letter = path[1:2] == ":"
    is_absolute = path.startswith(("/", "\\", "~")) or has_drive_letter
    return posixpath.normpath(path if is_absolute else posixpath.join(folder, path))
