"""Where a text stands that no purge can reach: in other people's files, and in paths."""

import glob
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from klodmem._index.snapshot import Snapshot
from klodmem._intake.discover import list_roots
from klodmem._keep.policy import Policy, roots_matching
from klodmem._keep.rules import Forget, Rules, RuleSet
from klodmem._model import Source
from klodmem._text.keys import secret_key
from klodmem._text.redact import redact

_BLOCK = 1024 * 1024
_SPACES = rb"(?:\s|\\[nrt])+"  # also as JSON writes them


def redacted_in(snapshot: Snapshot, policy: Policy, text: str) -> set[str] | None:
    """Return the files from which a secret in this text was kept out; None if it holds none."""
    known = policy.known_secrets().values_in(text)
    _, recognised = redact(text)
    values = {text.strip(), *known, *(secret.value for secret in recognised)}
    digests = [secret_key(value) for value in values]
    in_history = snapshot.redactions.of_values("history", digests)
    in_notes = snapshot.redactions.of_values("memory", digests)
    if not (in_history or in_notes or known):
        return None

    transcripts = {snapshot.transcripts[passage.owner] for passage in snapshot.rows(in_history)}
    notes = snapshot.notes.with_ids({passage.owner for passage in snapshot.rows(in_notes)})
    files = {each.path for each in transcripts if each.source is not Source.ARCHIVE}
    files |= {note.path for note in notes if not note.is_archived}
    return {path for path in files if not policy.is_saved_note(path)}


def files_holding(snapshot: Snapshot, policy: Policy, text: str) -> set[str]:
    """Look for a text in the agents' and the user's files, also in what the index leaves out."""
    paths = {*list_roots(policy).files, *snapshot.paths(), *side_files(policy)}
    others = [path for path in paths if not policy.is_saved_note(path)]
    return set(_holding(others, text))


def side_files(policy: Policy) -> Iterator[str]:
    """Yield the agents' files that are not transcripts but hold text of them."""
    patterns = policy.settings.extra_roots
    extra_roots = [root for pattern in patterns for root in roots_matching(pattern)]
    for agent in policy.agents:
        for root in (agent.folder(policy.places), *extra_roots):
            for pattern in agent.side_files:
                paths = glob.glob(os.path.join(glob.escape(root), pattern))
                yield from filter(os.path.isfile, paths)


def left_beside_saved_notes(policy: Policy, phrase: str, notes: Collection[str]) -> list[str]:
    """List the user's files in the saved notes' folder that hold a phrase, or copy a note.

    Such a file may be an editor's backup. It is not klodmem's to change.
    """
    others = []
    for folder, _, names in os.walk(policy.places.saved):
        paths = [os.path.join(folder, name) for name in names]
        others += [p for p in paths if not policy.is_saved_note(p) and not os.path.islink(p)]
    if phrase:
        return _holding(others, phrase)
    stems = [os.path.splitext(os.path.basename(note))[0] for note in notes]
    return [path for path in others if any(stem in os.path.basename(path) for stem in stems)]


def _holding(paths: Iterable[str], text: str) -> list[str]:
    """Return the files that hold a text, as it is or as JSON writes it, in any case and spacing."""
    words = [b"".join(map(_pattern_for, word)) for word in text.split()]
    pattern = _SPACES.join(words)
    return sorted(path for path in paths if os.path.isfile(path) and _holds(path, pattern))


def _pattern_for(character: str) -> bytes:
    """Return a pattern for one character in a file whose ASCII letters are made lower-case."""
    spellings = set()
    for case in (character, character.lower(), character.upper()):
        for written in (case, json.dumps(case)[1:-1]):
            spellings.add(re.escape(written.encode("utf-8", "replace").lower()))
    return b"(?:" + b"|".join(sorted(spellings)) + b")"


def _holds(path: str, pattern: bytes) -> bool:
    """Tell whether a file matches a lower-case pattern, reading it a block at a time."""
    overlap = len(pattern)  # A match may lie across two blocks.
    data = b""
    with suppress(OSError), open(path, "rb") as file:
        for block in iter(lambda: file.read(_BLOCK), b""):
            data = data[-overlap:] + block.lower()
            if re.search(pattern, data):
                return True
    return False


def paths_holding(
    snapshot: Snapshot, policy: Policy, rule: Forget, in_archive: Iterable[str]
) -> list[str]:
    """Return the stored paths that hold a forgotten phrase, cut after the folder that has it."""
    paths = {*snapshot.paths(), *policy.ties.all_folders(), *in_archive}
    for transcript in snapshot.transcripts.all(include_hidden=True):
        paths.update((transcript.cwd, transcript.repository, transcript.remote))
    for ignore in policy.rules.ignore:
        paths.update(ignore.folders, ignore.bare_slugs, ignore.remotes)

    rules = Rules("", RuleSet(frozenset([rule])))
    starts = set()
    for path in filter(rules.forgets_text, paths):
        if not policy.is_saved_note(path):
            folders = (path[: end.start()] for end in re.finditer(r"[/\\]|\Z", path))
            starts.add(next(filter(rules.forgets_text, folders)))
    return sorted(starts)


def pointers_to(snapshot: Snapshot, gone: Collection[str]) -> Iterator[str]:
    """Yield the refs of the lines in MEMORY.md that link to these notes, and likely sum them up."""
    folders = {os.path.dirname(path) for path in gone}
    for note in snapshot.notes.all():
        folder = os.path.dirname(note.path)
        if folder not in folders or note.path in gone:
            continue
        for passage in snapshot.notes.passages(note.id):
            if passage.file and os.path.normpath(os.path.join(folder, passage.file)) in gone:
                yield f"{note.path}:{passage.line}"
