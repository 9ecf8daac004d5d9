"""What the archive holds that a search did not look at. A reply that denies something says so."""

from collections.abc import Iterator
from contextlib import contextmanager

from klodmem._errors import NotFoundError
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive import layout
from klodmem._keep.policy import Policy
from klodmem._model import Notice, Topic, texts


def hidden_sessions_text(count: int) -> str:
    """Say how many sessions are hidden, and why."""
    if count == 1:
        return "1 session is hidden, or a part of it, because it vanished from the agent's files"
    reason = "because they vanished from the agent's files"
    return f"{count:,} sessions are hidden, or parts of them, {reason}"


def hidden_notices(snapshot: Snapshot) -> list[Notice]:
    """Say how many sessions are hidden, and how to get them back."""
    count = snapshot.transcripts.hidden_count()
    if not count:
        return []
    text = f"{hidden_sessions_text(count)}. `klodmem archive restore` undoes that."
    return [Notice(Topic.PARTIAL, text)]


def deleted_notes_notices(snapshot: Snapshot) -> list[Notice]:
    """Say that the archive has notes that are not searched, and how to get them back."""
    count = snapshot.notes.hidden_count()
    if not count:
        return []
    notes = "1 deleted note is" if count == 1 else f"{count:,} deleted notes are"
    text = f"{notes} hidden. `klodmem archive restore --notes` undoes that."
    return [Notice(Topic.PARTIAL, text)]


@contextmanager
def naming_what_is_hidden(snapshot: Snapshot) -> Iterator[None]:
    """Add to any "not found" that some sessions are hidden, since it may be one of them."""
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(" ".join((str(error), *texts(hidden_notices(snapshot))))) from None


def unread_archive_notices(policy: Policy) -> list[Notice]:
    """Name the parts of a shared archive that cannot be read now."""
    archive = layout.open_archive(policy.places, policy.settings)
    texts = []
    if archive.is_away:
        texts.append(
            "The archive's folder is not mounted, so some of what it holds may be missing."
        )
    for machine in layout.machines(archive):
        if machine.is_newer:
            texts.append(f"{machine.name} runs a newer klodmem, so its history is not read.")
    return [Notice(Topic.PARTIAL, text) for text in texts]
