"""Working out, once, which records a `forget` means. The rule that results holds only their hashes."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime

from klodmem._config import Places
from klodmem._errors import NotFoundError, UsageError
from klodmem._files import is_within, printable
from klodmem._index.notes import Note
from klodmem._index.snapshot import Snapshot, Transcript
from klodmem._records import PROMPTS, Entry, Form, Header
from klodmem._search.read.pages import choose_copy, entries_in, full_text
from klodmem._search.read.refs import HistoryRef, NoteRef, copies_of
from klodmem._sources.prompts import PLACEHOLDER
from klodmem._store import archive
from klodmem._store.rules import Forget, label_key, path_key
from klodmem._text.clean import normalize, one_line
from klodmem._text.keys import key, to_hex

_SHOWN = 12
_SAME_MOMENT = 60_000  # between a prompt's two timestamps, in the transcript and in history.jsonl


@dataclass(slots=True)
class Target:
    """What is about to go."""

    keys: set[int] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    messages: set[tuple[int, int]] = field(default_factory=set)
    notes: int = 0
    titles: int = 0
    preview: list[str] = field(default_factory=list)
    originals: set[str] = field(default_factory=set)  # the files that will still hold the text
    only_copy: bool = False  # whether something goes that undoing cannot bring back

    def show(self, line: str) -> None:
        if len(self.preview) < _SHOWN and line not in self.preview:
            self.preview.append(line)

    def rule(self, what: str) -> Forget:
        keys, sessions = tuple(sorted(map(to_hex, self.keys))), tuple(sorted(self.sessions))
        return Forget(to_hex(key(*keys, *sessions))[:6], now(), what, keys, sessions)


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Finder:
    def __init__(self, snapshot: Snapshot, places: Places) -> None:
        self._snapshot, self._places = snapshot, places
        self._target = Target()
        self._prompts: list[Entry] = []

    def by_ref(self, ref: HistoryRef | NoteRef) -> Target:
        snapshot = self._snapshot
        if isinstance(ref, NoteRef):
            if (note := snapshot.notes.at(ref.path)) is None:
                raise NotFoundError(f"{printable(ref.path)} is not an indexed note.")
            self._add_note(note)
        elif ref.first:
            transcript = choose_copy(snapshot, ref)
            for entry in entries_in(snapshot, transcript, ref.first, ref.last or ref.first):
                self._add_entry(transcript.header, entry, transcript)
            if not self._target.keys:
                raise NotFoundError(f"{ref.handle} has no message there, or it is forgotten already.")
        else:
            copies = copies_of(snapshot, ref.handle)
            self._target.sessions.add(copies[0].name)
            for transcript in {*copies, *snapshot.in_session(copies[0].name, hidden_too=True)}:
                self._add_label(transcript.title)
                for entry in entries_in(snapshot, transcript):
                    self._add_entry(transcript.header, entry, transcript)
        return self._finish()

    def by_text(self, text: str) -> Target:
        snapshot, needle = self._snapshot, normalize(text)
        if len(needle.strip()) < 2:
            raise UsageError("--matching needs at least two characters.")
        for transcript in snapshot.transcripts(hidden_too=True):
            self._add_labels_with(needle, transcript.header)
            for entry in entries_in(snapshot, transcript):
                if needle in entry.text or needle in (full_text(transcript, entry) or ""):
                    self._add_entry(transcript.header, entry, transcript)
        # The archive may hold more than the index: a project hidden with --keep, or lines since cut off.
        for manifest, entries in archive.contents(self._places.archive):
            self._add_labels_with(needle, manifest.header)
            earlier = ""
            for entry in entries:
                earlier = (earlier[-len(needle) :] if entry.part else "") + entry.text
                if needle in earlier and entry.key not in self._target.keys:
                    self._add_entry(manifest.header, entry, None)
        for note in snapshot.notes.all():
            if _note_has(snapshot, note, needle):
                self._add_note(note)
        if not self._target.keys:
            raise NotFoundError("Nothing that klodmem holds contains that text. Upper and lower case count.")
        return self._finish()

    def _add_entry(self, header: Header, entry: Entry, transcript: Transcript | None) -> None:
        target = self._target
        target.keys.add(entry.key)
        if entry.form in PROMPTS:
            self._prompts.append(entry)
        if transcript is None or transcript.source.is_archive:
            target.only_copy = True
        else:
            target.originals.add(printable(transcript.path))
        is_copy = entry.form is Form.LOGGED and transcript and self._snapshot.shadowed([transcript.id])
        if not is_copy and (entry.key, entry.link) not in target.messages:
            target.messages.add((entry.key, entry.link))
            target.show(f"{header.name[:8]}:{entry.line} {entry.form.role} {one_line(entry.text, 100)}")

    def _add_note(self, note: Note) -> None:
        target = self._target
        target.keys |= {path_key(note.path), note.key}
        target.notes += 1
        target.show(f"{printable(note.path)} {one_line(note.description or note.name, 80)}")
        if is_within(note.path, self._places.saved):
            target.only_copy = True
        else:
            target.originals.add(printable(note.path))

    def _add_labels_with(self, needle: str, header: Header) -> None:
        for label in (header.title, header.branch):
            if needle in label:
                self._add_label(label)

    def _add_label(self, label: str) -> None:
        if label and label_key(label) not in self._target.keys:
            self._target.keys.add(label_key(label))
            self._target.titles += 1
            self._target.show(f"title or branch: {label}")

    def _finish(self) -> Target:
        """A prompt leaves traces: in history.jsonl under each session that shares it, and in titles."""
        snapshot, target = self._snapshot, self._target
        if not self._prompts:
            return target
        holders = [snapshot.transcript(owner) for owner in snapshot.owners_of({p.key for p in self._prompts})]
        texts = {" ".join(prompt.text.split()) for prompt in self._prompts}
        target.keys |= {prompt.link for prompt in self._prompts if not prompt.tool}
        for holder in holders:
            title = holder.title.removesuffix(" (Branch)").rstrip("…")
            if len(title) > 10 and any(title in text or (len(text) > 10 and text in title) for text in texts):
                self._add_label(holder.title)
        for session in {holder.session for holder in holders}:
            logs = [t for t in snapshot.in_session(session, hidden_too=True) if t.source.is_fallback]
            for log in logs:
                for logged in entries_in(snapshot, log):
                    if any(_is_copy(logged, prompt) for prompt in self._prompts):
                        target.keys.add(logged.key)
                        target.originals.add(printable(log.path))
        return target


def _is_copy(logged: Entry, prompt: Entry) -> bool:
    if logged.key == prompt.link or logged.text == prompt.text:
        return True
    if abs(logged.time - prompt.time) > _SAME_MOMENT:
        return False
    # The log has a placeholder where the transcript has what was pasted.
    pieces = PLACEHOLDER.split(logged.text)[::2]
    return len(pieces) > 1 and all(piece.strip() in prompt.text for piece in pieces)


def _note_has(snapshot: Snapshot, note: Note, needle: str) -> bool:
    sections = list(snapshot.notes.sections_of(note.id).values())
    if any(needle in section.text or needle in section.heading for section in sections):
        return True
    # Passages are stored without the white space between them.
    whole = " ".join(" ".join(section.text for section in sections).split())
    return " ".join(needle.split()) in whole or needle in os.path.basename(note.path)
