"""Which files a call changes, through an editing tool or through the shell."""

import posixpath

from klodmem._index.snapshot import Snapshot
from klodmem._model import COMMANDS, Form, Passage
from klodmem._text import shell


def whole_text(snapshot: Snapshot, passage: Passage) -> str:
    return "".join(part.text for part in snapshot.whole(passage))


def whole_command(snapshot: Snapshot, call: Passage) -> str:
    return shell.command_of(call._replace(text=whole_text(snapshot, call)))


def changed_by(snapshot: Snapshot, call: Passage) -> list[str]:
    """A relative path is taken to start at the session's folder."""
    if call.form is Form.EDIT:
        return [call.file] if call.file else []
    if call.form not in COMMANDS:
        return []
    folder = snapshot.transcripts[call.owner].cwd
    return [
        _from_folder(folder, path) for path in shell.changed_files(whole_command(snapshot, call))
    ]


def _from_folder(folder: str, path: str) -> str:
    is_absolute = path.startswith(("/", "\\", "~")) or path[1:2] == ":"
    return posixpath.normpath(path if is_absolute else posixpath.join(folder, path))
