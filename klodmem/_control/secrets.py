"""Where secrets were redacted. The index knows each value only by a hash, so none can be shown."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from klodmem._answers.view import View
from klodmem._control.traces import side_files
from klodmem._disk.files import printable, read_text
from klodmem._keep.policy import Policy
from klodmem._model import Period, Redaction, Source, Workspace
from klodmem._search.refs import handle_of
from klodmem._text.keys import secret_key
from klodmem._text.secrets.unlabelled import GENERATED

_SIDE_FILE_LIMIT = 32 * 1024 * 1024


class Place(NamedTuple):
    time: int
    ref: str  # empty for a logged prompt that a transcript has too, and for a side file
    file: str  # empty if only klodmem's redacted copy is left
    line: int
    workspace: Workspace


class Secret(NamedTuple):
    """One value."""

    kind: str
    places: list[Place]  # the oldest first

    @property
    def is_labelled(self) -> bool:
        """Whether more than its look tells that it is a secret."""
        return self.kind != GENERATED


def find_secrets(
    view: View, policy: Policy, period: Period, workspaces: Collection[Workspace] | None
) -> list[Secret]:
    """The labelled first, and then the last seen first."""
    kinds: dict[int, Counter[str]] = defaultdict(Counter)
    places: dict[int, set[Place]] = defaultdict(set)
    for redaction, place in (*_in_history(view), *_in_notes(view)):
        kinds[redaction.digest][redaction.kind] += 1
        if period.first <= place.time <= period.last and (
            workspaces is None or place.workspace in workspaces
        ):
            places[redaction.digest].add(place)
    for digest, file, line in _in_side_files(policy) if places else ():
        if digest in places:
            places[digest].add(max(places[digest])._replace(ref="", file=file, line=line))
    secrets = [Secret(_best(kinds[digest]), _distinct(found)) for digest, found in places.items()]
    return sorted(
        secrets, key=lambda secret: (not secret.is_labelled, -secret.places[-1].time, secret)
    )


def _best(kinds: Counter[str]) -> str:
    """A bare copy has no kind, and counts as labelled: its value was known from elsewhere."""
    labels = sorted(kinds.keys() - {"", GENERATED}, key=lambda kind: (-kinds[kind], kind))
    return labels[0] if labels else "secret" if "" in kinds else GENERATED


def _distinct(places: set[Place]) -> list[Place]:
    """The archive's copy of a message is no other place."""
    live = {place.ref for place in places if place.file}
    return sorted(place for place in places if place.file or place.ref not in live)


def _in_history(view: View) -> Iterator[tuple[Redaction, Place]]:
    snapshot = view.snapshot
    found = snapshot.redactions.all("history")
    owners = {
        transcript.id: transcript for transcript in snapshot.transcripts.all(include_hidden=True)
    }
    shadowed = snapshot.filters.shadowed(owners)
    handles: dict[int, str] = {}
    for passage in snapshot.rows(found):
        transcript = owners[passage.owner]
        if transcript.id not in handles:
            handles[transcript.id] = handle_of(snapshot, transcript.name)
        ref = "" if transcript.id in shadowed else f"{handles[transcript.id]}:{passage.line or 1}"
        file = "" if transcript.source is Source.ARCHIVE else printable(transcript.path)
        for redaction in found[passage.id]:
            yield (
                redaction,
                Place(
                    passage.time or transcript.last, ref, file, redaction.line, transcript.workspace
                ),
            )


def _in_side_files(policy: Policy) -> Iterator[tuple[int, str, int]]:
    """A long output or a paste is indexed as a part of its message, but stands in a file of its own."""
    known = policy.known_secrets()
    for path in side_files(policy):
        text = read_text(path, _SIDE_FILE_LIMIT)
        for value in known.values_in(text):
            yield secret_key(value), printable(path), text.partition(value)[0].count("\n") + 1


def _in_notes(view: View) -> Iterator[tuple[Redaction, Place]]:
    found = view.snapshot.redactions.all("memory")
    notes = {note.id: note for note in view.snapshot.notes.all()}
    for passage in view.snapshot.rows(found):
        note = notes[passage.owner]
        path = printable(note.path)
        for redaction in found[passage.id]:
            yield (
                redaction,
                Place(note.time, f"{path}:{redaction.line}", path, redaction.line, note.workspace),
            )
