"""Working out, once, which records a `forget` means. The rule that results holds only their hashes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from klodmem._agents.claude.prompt_log import PLACEHOLDER
from klodmem._answers.listing import distinct_notes
from klodmem._disk.files import is_within, printable
from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._keep import archive
from klodmem._keep.notes import now
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Forget, path_keys, queued_key, without_fork_suffix
from klodmem._model import PROMPTS, TURN_OPENERS, Form, Note, Passage, Source, Transcript
from klodmem._search.refs import NoteRef, copies_of, notes_at, resolve
from klodmem._text.clean import normalize, one_line
from klodmem._text.keys import key, to_hex

_SHOWN = 12
_TELLING = 10  # characters; shorter texts are alike by chance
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


class Finder:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot, self._places, self._settings = snapshot, policy.places, policy.settings
        self._target = Target()
        self._prompts: list[Passage] = []

    def by_ref(self, text: str) -> Target:
        snapshot, ref = self._snapshot, resolve(self._snapshot, text)
        if isinstance(ref, NoteRef):
            notes = notes_at(snapshot, ref)
            if len(distinct_notes(notes)) > 1:
                raise UsageError(f"Several notes have that name: {', '.join(printable(n.path) for n in notes[:10])}")
            for note in notes:
                self._add_note(note)
        elif ref.first:
            for copy in copies_of(snapshot, ref.handle):
                for entry in entries_in(snapshot, copy, ref.first, ref.last or ref.first):
                    self._add_entry(copy, entry, copy)
            if not self._target.keys:
                raise NotFoundError(f"{ref.handle} has no message there, or it is forgotten already.")
        else:
            self._add_session(copies_of(snapshot, ref.handle))
        return self._finish()

    def _add_session(self, copies: list[Transcript]) -> None:
        snapshot, name = self._snapshot, copies[0].name
        # What the archive has set aside goes by its messages alone, since more may be set aside under that name.
        if copies[0].subagent or name == copies[0].session:
            self._target.sessions.add(name)
        asides = [aside for copy in copies for aside in snapshot.transcripts.named(archive.aside_name(copy))]
        for transcript in {*copies, *asides, *snapshot.transcripts.in_session(name, hidden_too=True)}:
            self._add_label(transcript.title)
            for entry in entries_in(snapshot, transcript):
                self._add_entry(transcript, entry, transcript)

    def by_text(self, text: str) -> Target:
        """Its `keys` are empty if nothing that can be forgotten holds the text."""
        snapshot, needle = self._snapshot, normalize(text)
        if len(needle.strip()) < 2:
            raise UsageError("--matching needs at least two characters.")
        for transcript in snapshot.transcripts.all(hidden_too=True):
            self._add_matching(needle, transcript, entries_in(snapshot, transcript), transcript)
        # The archive may hold more than the index: a project hidden with --keep, or what older patterns missed.
        for _, contents in archive.survey(self._places.archive):
            if not isinstance(contents, str):
                self._add_matching(needle, contents.manifest.transcript, archive.joined(contents.passages), None)
        for note in snapshot.notes.all():
            if _note_has(snapshot, note, needle) or needle in self._own_path(note):
                self._add_note(note)
        return self._finish()

    def _add_matching(
        self, needle: str, header: Transcript, entries: Iterable[Passage], held: Transcript | None
    ) -> None:
        labels = {header.title, header.branch}
        for entry in entries:
            labels.add(entry.branch)
            is_known = held is None and entry.key in self._target.keys
            if not is_known and any(needle in text for text in (entry.text, entry.file, entry.tool)):
                self._add_entry(header, entry, held)
        for label in sorted(labels):
            if needle in label:
                self._add_label(label)

    def _own_path(self, note: Note) -> str:
        """The part of a note's path that names the note, rather than its project or root."""
        _, slug, below = note.path.rpartition(os.sep + note.slug + os.sep + "memory" + os.sep)
        roots = [root for root in (*self._settings.notes, note.folder) if root and is_within(note.path, root)]
        return below if slug else note.path[len(roots[0]) :] if roots else os.path.basename(note.path)

    def _add_entry(self, header: Transcript, entry: Passage, transcript: Transcript | None) -> None:
        target = self._target
        target.keys |= {entry.key, queued_key(entry)} if entry.is_queued else {entry.key}
        if entry.form in PROMPTS | TURN_OPENERS:
            self._prompts.append(entry)
        if transcript is None or transcript.source is Source.ARCHIVE:
            target.only_copy = True
        else:
            target.originals.add(printable(transcript.path))
        is_copy = (
            entry.form is Form.LOGGED
            and transcript
            and len(self._snapshot.transcripts.named(header.name, hidden_too=True)) > 1
        )
        if not is_copy and (entry.key, entry.link) not in target.messages:
            target.messages.add((entry.key, entry.link))
            target.show(f"{header.name[:8]}:{entry.line} {entry.form.role} {one_line(entry.text, 100)}")

    def _add_note(self, note: Note) -> None:
        target = self._target
        target.keys |= {note.key, *path_keys(note.path, note.origin or self._places.claude)}
        target.notes += 1
        target.show(f"{printable(note.path)} {one_line(note.description or note.name, 80)}")
        if is_within(note.path, self._places.saved):
            target.only_copy = True
        else:
            target.originals.add(printable(note.path))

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
        holders = [snapshot.transcripts[owner] for owner in snapshot.owners_of({p.key for p in self._prompts})]
        texts = {" ".join(prompt.text.split()) for prompt in self._prompts}
        target.keys |= {prompt.link for prompt in self._prompts if not prompt.tool}
        # A later fork is named after a prompt.
        target.keys |= {label_key(one_line(text, 200)) for text in texts if len(text) > _TELLING}
        for holder in holders:
            if _is_made_from(holder.title, texts):
                self._add_label(holder.title)
        for session in {holder.session for holder in holders}:
            self._add_logged(session)
        return target

    def _add_logged(self, session: str) -> None:
        for log in self._snapshot.transcripts.in_session(session, hidden_too=True):
            for logged in entries_in(self._snapshot, log) if log.source is Source.PROMPT_LOG else ():
                if any(_is_copy(logged, prompt) for prompt in self._prompts):
                    self._target.keys.add(logged.key)
                    self._target.originals.add(printable(log.path))


def _is_made_from(title: str, prompts: set[str]) -> bool:
    stem = without_fork_suffix(title).rstrip("….")
    if stem in prompts or (len(stem) > _TELLING and any(stem in prompt for prompt in prompts)):
        return True
    return any(len(prompt) > _TELLING and prompt in stem for prompt in prompts)


def _is_copy(logged: Passage, prompt: Passage) -> bool:
    if logged.key == prompt.link or logged.text == prompt.text:
        return True
    if abs(logged.time - prompt.time) > _SAME_MOMENT:
        return False
    # The log has a placeholder where the transcript has what was pasted.
    pieces = PLACEHOLDER.split(logged.text)[::2]
    return len(pieces) > 1 and all(piece.strip() in prompt.text for piece in pieces)


def _note_has(snapshot: Snapshot, note: Note, needle: str) -> bool:
    sections = snapshot.notes.passages(note.id)
    if any(needle in section.text or needle in section.heading for section in sections):
        return True
    # Passages are stored without the white space between them.
    whole = " ".join(" ".join(section.text for section in sections).split())
    return " ".join(needle.split()) in whole or needle in os.path.basename(note.path)


def label_key(label: str) -> int:
    return key("label", label)


def entries_in(snapshot: Snapshot, transcript: Transcript, first: int = 0, last: int = 1 << 60) -> list[Passage]:
    return [message for message in archive.joined(snapshot.rows_from(transcript, first)) if message.line <= last]
