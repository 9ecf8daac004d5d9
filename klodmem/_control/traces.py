"""Where a text stands that no purge can reach: in the agents' own files, and in paths."""

import glob
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from klodmem._disk.files import is_within
from klodmem._index.snapshot import Snapshot
from klodmem._intake.discover import list_roots
from klodmem._keep.policy import Policy, roots_matching
from klodmem._keep.rules import Forget, Rules
from klodmem._model import Source
from klodmem._text.keys import secret_key
from klodmem._text.redact import redact

_BLOCK = 1024 * 1024


def redacted_in(snapshot: Snapshot, policy: Policy, text: str) -> set[str] | None:
    """The files from which a secret in this text was kept out. None if it is not known to hold one."""
    known = policy.known_secrets().values_in(text)
    values = {text.strip(), *known, *(secret.value for secret in redact(text)[1])}
    digests = [secret_key(value) for value in values]
    in_history, in_notes = (
        snapshot.redactions.of_values(corpus, digests) for corpus in ("history", "memory")
    )
    if not (in_history or in_notes or known):
        return None
    transcripts = {snapshot.transcripts[passage.owner] for passage in snapshot.rows(in_history)}
    notes = snapshot.notes.with_ids({passage.owner for passage in snapshot.rows(in_notes)})
    files = {each.path for each in transcripts if each.source is not Source.ARCHIVE} | {
        note.path for note in notes
    }
    return {path for path in files if not is_within(path, policy.places.data)}


def files_holding(snapshot: Snapshot, policy: Policy, text: str) -> set[str]:
    """Looks at the files themselves, since the index lacks what is private, forgotten, ignored or mere bookkeeping."""
    text = text.strip()
    spellings = (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    needles = {spelling.encode("utf-8", "replace").lower() for spelling in spellings}
    paths = {*list_roots(policy).files, *snapshot.paths(), *side_files(policy)}
    return {
        path for path in paths if not is_within(path, policy.places.data) and _holds(path, needles)
    }


def side_files(policy: Policy) -> Iterator[str]:
    extra_roots = [
        root for pattern in policy.settings.extra_roots for root in roots_matching(pattern)
    ]
    for agent in policy.agents:
        for root in (agent.folder(policy.places), *extra_roots):
            for pattern in agent.side_files:
                yield from filter(
                    os.path.isfile, glob.glob(os.path.join(glob.escape(root), pattern))
                )


def _holds(path: str, needles: set[bytes]) -> bool:
    overlap, data = max(map(len, needles)), b""
    with suppress(OSError), open(path, "rb") as file:
        while block := file.read(_BLOCK):
            data = data[-overlap:] + block.lower()
            if any(needle in data for needle in needles):
                return True
    return False


def paths_holding(
    snapshot: Snapshot, policy: Policy, rule: Forget, archived: Iterable[str]
) -> list[str]:
    """Of the paths that klodmem has stored, those that hold a forgotten phrase, each only as far as that goes."""
    paths = {*snapshot.paths(), *policy.ties.all_folders(), *archived}
    paths.update(
        path
        for each in snapshot.transcripts.all(include_hidden=True)
        for path in (each.cwd, each.repository)
    )
    paths.update(
        folder for each in policy.rules.ignore for folder in (*each.folders, *each.bare_slugs)
    )
    rules, starts = Rules("", [rule]), set()
    for path in filter(rules.forgets_text, paths):
        folders = (path[: end.start()] for end in re.finditer(r"[/\\]|\Z", path))
        starts.add(next(filter(rules.forgets_text, folders)))
    return sorted(starts)


def pointers_to(snapshot: Snapshot, gone: Collection[str]) -> Iterator[str]:
    """The refs of the lines in an index of notes that link to one of these. They usually tell what it is about."""
    folders = {os.path.dirname(path) for path in gone}
    for note in snapshot.notes.all():
        folder = os.path.dirname(note.path)
        for passage in (
            snapshot.notes.passages(note.id) if folder in folders and note.path not in gone else ()
        ):
            if passage.file and os.path.normpath(os.path.join(folder, passage.file)) in gone:
                yield f"{note.path}:{passage.line}"
