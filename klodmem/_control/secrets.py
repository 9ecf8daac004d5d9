"""Listing where secrets were redacted. The index knows a value only by its hash."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from klodmem._answers.view import View
from klodmem._control.traces import side_files
from klodmem._disk.files import printable, read_text
from klodmem._keep.policy import Policy
from klodmem._model import Period, Redaction, Source, Workspace
from klodmem._search.refs import handle_of
from klodmem._text.keys import secret_key
from klodmem._text.secrets.unlabelled import GENERATED, JWT, PREFIXES

_SIDE_FILE_LIMIT = 32 * 1024 * 1024  # bytes that are read of each


class Likelihood(IntEnum):
    """How likely a redacted value is to be a real secret. The likeliest sorts first."""

    ISSUED = 0  # a private key, or a random token with its issuer's prefix
    RANDOM = 1  # a random value that something calls a secret
    PLAUSIBLE = 2  # a password that could be guessed, or a JWT, which soon expires
    DOUBTFUL = 3  # a key or a token that could be guessed, as those in tests can
    UNLABELLED = 4  # it only looks generated


class SecretPlace(NamedTuple):
    """Where a value stood."""

    time: int
    ref: str  # empty for a logged prompt that a transcript has too, and for a side file
    file: str  # empty if only klodmem's redacted copy is left
    line: int
    workspace: Workspace


class RedactedSecret(NamedTuple):
    """One value, with all its copies."""

    kind: str
    likelihood: Likelihood
    places: list[SecretPlace]  # the oldest first

    @property
    def is_labelled(self) -> bool:
        """Whether more than its look shows that it is a secret."""
        return self.likelihood is not Likelihood.UNLABELLED

    @property
    def last_seen(self) -> int:
        """The time of its latest place."""
        return self.places[-1].time


def find_secrets(
    view: View, policy: Policy, period: Period, workspaces: Collection[Workspace] | None
) -> list[RedactedSecret]:
    """Return the values that were redacted in a period, and in these workspaces if any are given.

    The likeliest come first. Among equals, those of one kind stand together, the latest first.
    """
    redactions: dict[int, list[Redaction]] = defaultdict(list)
    places: dict[int, set[SecretPlace]] = defaultdict(set)
    for redaction, place in [*_in_history(view), *_in_notes(view)]:
        redactions[redaction.digest].append(redaction)
        is_in_scope = workspaces is None or place.workspace in workspaces
        if is_in_scope and period.first <= place.time <= period.last:
            places[redaction.digest].add(place)
    if places:
        _add_side_files(places, policy)
    secrets = []
    for digest, its_places in places.items():
        kind = _best_kind(redactions[digest])
        is_random = any(not redaction.is_guessable for redaction in redactions[digest])
        likelihood = _likelihood(kind, is_random)
        secrets.append(RedactedSecret(kind, likelihood, _without_archived_copies(its_places)))
    return _ranked(secrets)


def _best_kind(redactions: list[Redaction]) -> str:
    """Return the kind under which a value was most often removed."""
    counts = Counter(redaction.kind for redaction in redactions)
    labels = counts.keys() - {"", GENERATED}
    if labels:
        return min(labels, key=lambda kind: (-counts[kind], kind))
    # A bare copy has no kind. Its value was known from elsewhere, so it counts as labelled.
    return "secret" if "" in counts else GENERATED


def _likelihood(kind: str, is_random: bool) -> Likelihood:
    """Judge a value by what the index knows of it."""
    if kind == GENERATED:
        return Likelihood.UNLABELLED
    if kind in PREFIXES or kind == "private key":
        return Likelihood.ISSUED
    if kind == JWT:
        return Likelihood.PLAUSIBLE
    if is_random:
        return Likelihood.RANDOM
    if "pass" in kind.lower() or "pw" in kind.lower():
        return Likelihood.PLAUSIBLE
    return Likelihood.DOUBTFUL


def _ranked(secrets: list[RedactedSecret]) -> list[RedactedSecret]:
    """Sort by likelihood, then by when each kind was last seen, and then by time."""
    latest_first = sorted(secrets, key=lambda secret: (-secret.last_seen, secret))
    kind_order: dict[str, int] = {}
    for secret in latest_first:
        kind_order.setdefault(secret.kind, len(kind_order))
    return sorted(latest_first, key=lambda secret: (secret.likelihood, kind_order[secret.kind]))


def _without_archived_copies(places: set[SecretPlace]) -> list[SecretPlace]:
    """Sort places, and leave out the archive's copy of a message that an agent's file still has."""
    in_files = {place.ref for place in places if place.file}
    return sorted(place for place in places if place.file or place.ref not in in_files)


def _in_history(view: View) -> Iterator[tuple[Redaction, SecretPlace]]:
    """Yield each redaction in a transcript, with its place."""
    snapshot = view.snapshot
    by_passage = snapshot.redactions.all("history")
    transcripts = {each.id: each for each in snapshot.transcripts.all(include_hidden=True)}
    shadowed = snapshot.filters.shadowed(transcripts)
    handles: dict[int, str] = {}
    for passage in snapshot.rows(by_passage):
        transcript = transcripts[passage.owner]
        if transcript.id not in handles:
            handles[transcript.id] = handle_of(snapshot, transcript.name)
        ref = file = ""
        if transcript.id not in shadowed:
            ref = f"{handles[transcript.id]}:{passage.line or 1}"
        if transcript.source is not Source.ARCHIVE:
            file = printable(transcript.path)
        time = passage.time or transcript.last
        for redaction in by_passage[passage.id]:
            yield redaction, SecretPlace(time, ref, file, redaction.line, transcript.workspace)


def _in_notes(view: View) -> Iterator[tuple[Redaction, SecretPlace]]:
    """Yield each redaction in a memory file, with its place."""
    snapshot = view.snapshot
    by_passage = snapshot.redactions.all("memory")
    notes = {note.id: note for note in snapshot.notes.all()}
    for passage in snapshot.rows(by_passage):
        note = notes[passage.owner]
        path = printable(note.path)
        for redaction in by_passage[passage.id]:
            ref = f"{path}:{redaction.line}"
            yield redaction, SecretPlace(note.time, ref, path, redaction.line, note.workspace)


def _add_side_files(places: dict[int, set[SecretPlace]], policy: Policy) -> None:
    """Add the files in which an agent keeps long outputs and pastes, if they hold these values.

    Their text is indexed as a part of its message, so the index does not name them.
    """
    known = policy.known_secrets()
    for path in side_files(policy):
        text = read_text(path, _SIDE_FILE_LIMIT)
        for value in known.values_in(text):
            others = places.get(secret_key(value))
            if others:
                line = text.partition(value)[0].count("\n") + 1
                latest = max(others)
                others.add(latest._replace(ref="", file=printable(path), line=line))
