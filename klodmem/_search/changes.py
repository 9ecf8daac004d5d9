"""Tell which files a call changes, through an editing tool or through the shell."""

from klodmem._disk.projects import path_from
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
    return [path_from(folder, path) for path in snapshot.summaries.changed_paths(call.id)]
