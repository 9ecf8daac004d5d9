"""A dry run of a new rule. It asks the same code as the purge will, so a preview is exact."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from klodmem._control.archive import Folder, all_folders, note_copies
from klodmem._disk.projects import Area
from klodmem._index.affected import affected_by
from klodmem._index.snapshot import Snapshot
from klodmem._intake.notes import left_by_rules
from klodmem._keep.archive import session_folder, upkeep
from klodmem._keep.archive.layout import SESSIONS
from klodmem._keep.archive.segments import Entry
from klodmem._keep.archive.session_folder import read_folder
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Forget, RuleSet
from klodmem._keep.saved_notes import forgotten_lines, saved_notes
from klodmem._model import Message, Note, Source, SourceFile, Transcript
from klodmem._text.keys import to_hex

_SAMPLES = 3  # messages that are shown of each session

_Identity = tuple[int, int]


@dataclass
class SessionLoss:
    """What one session loses, with its subagents, in all its copies."""

    transcript: Transcript
    is_whole: bool = False
    loses_label: bool = False  # its title, or the name of a branch
    by_source: dict[Source, set[_Identity]] = field(default_factory=lambda: defaultdict(set))
    destroyed: set[_Identity] = field(default_factory=set)  # in the archive
    # Where a transcript that is not read here was last seen with it: a machine, or an agent.
    holders: set[str] = field(default_factory=set)
    samples: dict[_Identity, tuple[str, Message]] = field(default_factory=dict)  # with their names

    @property
    def messages(self) -> set[_Identity]:
        """Return the messages that go. Logged prompts count only where no other copy is left."""
        in_copies = self.by_source[Source.TRANSCRIPT] | self.by_source[Source.ARCHIVE]
        return in_copies or self.by_source[Source.PROMPT_LOG]

    @property
    def is_only_copy(self) -> bool:
        """Tell whether something goes that is in none of the transcripts that klodmem reads."""
        return bool(self.destroyed - self.by_source[Source.TRANSCRIPT])

    def add(self, transcript: Transcript, gone: Sequence[Message]) -> None:
        """Count the messages that one copy loses."""
        if self.transcript.parent and not transcript.parent:
            self.transcript = transcript
        is_log = transcript.source is Source.PROMPT_LOG
        may_be_sampled = not is_log or self.transcript.source is Source.PROMPT_LOG
        for message in gone:
            self.by_source[transcript.source].add(message.identity)
            if may_be_sampled and len(self.samples) < _SAMPLES:
                self.samples.setdefault(message.identity, (transcript.name, message))


class NoteLoss(NamedTuple):
    """What one note loses."""

    path: str
    lines: int  # 0 if it goes whole
    is_only_copy: bool


class Losses:
    """What the index, the saved notes and the archive would lose under the rules of a policy."""

    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot = snapshot
        self._policy = policy
        self._by_family: dict[str, SessionLoss] = {}
        self.files: set[str] = set()  # the agents' and the user's, which will still hold the text
        self.paths_in_archive: set[str] = set()  # of projects, which it records
        self.keys_beyond_excerpts: set[int] = set()  # whose excerpt in the archive lacks the phrase

        affected = sorted(affected_by(snapshot, policy.rules), key=lambda each: each.precedence)
        for transcript in affected:
            self._add_indexed(transcript)
        self.notes = [*_saved_note_losses(policy), *_indexed_note_losses(snapshot, policy)]
        self.files.update(note.path for note in self.notes if not note.is_only_copy)

    @property
    def sessions(self) -> list[SessionLoss]:
        """Return the sessions that lose something. Only copies come last, next to the question."""
        losses = self._by_family.values()
        return sorted(losses, key=lambda loss: (loss.is_only_copy, loss.transcript.last))

    def _add_indexed(self, transcript: Transcript) -> None:
        """Count what an indexed transcript loses.

        A phrase may stand in a part of an output that the archive has cut. The rule then needs that
        message's key, or the archive's excerpt of it would stay.
        """
        rules = self._policy.rules
        gone = self._add(transcript, list(map(Entry, self._snapshot.messages(transcript))))
        for message in gone if rules.phrases else ():
            excerpt = upkeep.to_entry(message).message
            if excerpt.is_excerpt and not rules.forgets_text(excerpt.text):
                self.keys_beyond_excerpts.add(message.key)

    def _add(
        self, transcript: Transcript, entries: Sequence[Entry], vanished: Sequence[int] = ()
    ) -> list[Message]:
        """Count what the rules take of a copy, and what is `vanished`. Return those messages."""
        rules = self._policy.rules
        is_whole = rules.excludes(transcript)
        loses_label = False
        messages = [entry.message for entry in entries]
        staying: set[int] = set()
        if not is_whole:
            filtered = self._policy.filter(transcript, messages, self._policy.known_secrets())
            staying = {item.position for item in filtered.kept}.difference(vanished)
            labels = {transcript.branch, *(messages[at].branch for at in staying)}
            loses_title = bool(transcript.title) and not filtered.shown.title
            loses_label = loses_title or any(map(rules.forgets_label, labels))

        lost = [entry for at, entry in enumerate(entries) if at not in staying]
        gone = [upkeep.shown_message(entry, self._policy) for entry in lost]
        if gone or loses_label:
            loss = self._by_family.setdefault(transcript.family, SessionLoss(transcript))
            loss.is_whole |= is_whole and not transcript.parent
            loss.loses_label |= loses_label
            loss.add(transcript, gone)
            if transcript.source is not Source.ARCHIVE:
                self.files.add(transcript.path)
        return gone

    def add_archive(self, only_within: Area | None = None) -> None:
        """Count what the archive loses. Folders that only repeat what is indexed are not read."""
        not_fully_indexed = self._snapshot.folders_not_fully_indexed()
        for folder in all_folders(self._policy, SESSIONS):
            try:
                if folder.path in not_fully_indexed or self._may_be_affected(folder):
                    self._add_archived_session(folder, only_within)
            except (NewerFormatError, OSError):
                continue  # It is named after the purge, as one that may still hold the text.
        self._add_archived_notes(only_within)

    def _may_be_affected(self, folder: Folder) -> bool:
        """Tell from a folder's head alone whether it must be read. Also note its paths."""
        newest = session_folder.read_newest(folder.path)
        if newest is None or newest.head is None:
            return True
        transcript = newest.head.transcript._replace(machine=folder.machine)
        self.paths_in_archive.update((transcript.cwd, transcript.repository, transcript.remote))
        is_counted = transcript.family in self._by_family or newest.head.has_displaced
        return is_counted or self._policy.rules.excludes(transcript)

    def _add_archived_session(self, folder: Folder, area: Area | None) -> None:
        """Count what one folder loses, and whether the rule destroys or only hides that."""
        policy = self._policy
        contents = read_folder(folder.path)
        head = contents.head
        transcript = head.transcript._replace(machine=folder.machine, path=folder.path)
        self.paths_in_archive.update((transcript.cwd, transcript.repository, transcript.remote))
        if area and not area.holds(transcript.workspace):
            return
        vanished = [
            at
            for at, entry in enumerate(contents.entries)
            if (entry.gone or head.gone) in policy.rules.vanished
        ]
        gone = self._add(transcript, contents.entries, vanished)

        is_only_ignored = policy.rules.ignores(transcript.workspace)
        if gone and (upkeep.is_deleted_by_rules(transcript, policy) or not is_only_ignored):
            loss = self._by_family[transcript.family]
            loss.destroyed.update(message.identity for message in gone)
            has_vanished = head.gone or all(entry.gone for entry in contents.entries)
            if loss.is_only_copy and not has_vanished:
                loss.holders.add(folder.machine or transcript.origin or transcript.agent)

    def _add_archived_notes(self, area: Area | None) -> None:
        """Count the copies of notes whose files are not here: deleted, or another machine's."""
        for folder, copy in note_copies(self._policy):
            is_outside = area is not None and not area.holds(copy.workspace)
            if is_outside or not (folder.machine or copy.gone):
                continue
            left = left_by_rules(copy, folder.path, self._policy.rules)
            name = f"{copy.path} (on {folder.machine})" if folder.machine else copy.path
            if left is None:
                self.notes.append(NoteLoss(name, 0, is_only_copy=bool(copy.gone)))
            elif left != copy:
                lines = len(forgotten_lines(self._policy.rules, copy.text))
                self.notes.append(NoteLoss(name, lines, is_only_copy=bool(copy.gone)))


def losses_of(snapshot: Snapshot, policy: Policy, rule: Forget) -> tuple[Forget, Losses]:
    """Try a rule out. Return it with the keys that it needs to take every copy of what it finds."""

    def policy_with(rule: Forget) -> Policy:
        return policy.with_rules(
            RuleSet(frozenset([rule]), allowed=policy.rules.stored.allowed),
        )

    losses = Losses(snapshot, policy_with(rule))
    earlier = [key for old in policy.rules.forget if old.id == rule.id for key in old.keys]
    keys = {*rule.keys, *earlier, *map(to_hex, losses.keys_beyond_excerpts)}
    if keys != set(rule.keys):
        rule = rule._replace(keys=tuple(sorted(keys)))
        losses = Losses(snapshot, policy_with(rule))
    losses.add_archive()
    return rule, losses


def unreadable_files(policy: Policy) -> Iterator[str]:
    """Yield the files in the archive's session folders that no purge can reach."""
    for folder in all_folders(policy, SESSIONS):
        try:
            names = session_folder.unreadable_files(folder.path)
        except (NewerFormatError, OSError):
            yield folder.path
        else:
            yield from (os.path.join(folder.path, name) for name in names)


def _saved_note_losses(policy: Policy) -> Iterator[NoteLoss]:
    """Yield what each saved note would lose."""
    for note in saved_notes(policy):
        if not note.left and note.text:
            yield NoteLoss(note.path, 0, is_only_copy=True)
        elif note.left != note.text:
            lines = note.text.count("\n") - note.left.count("\n")
            yield NoteLoss(note.path, lines, is_only_copy=True)


def _indexed_note_losses(snapshot: Snapshot, policy: Policy) -> Iterator[NoteLoss]:
    """Yield the losses of the notes whose files stay as they are."""
    rules = policy.rules
    for note in snapshot.notes.all():
        if note.is_archived or policy.is_saved_note(note.path):
            continue
        has_forgotten_name = rules.forgets_text(f"{note.name}\n{note.description}")
        if has_forgotten_name or note.key in rules.note_keys or policy.excludes_note(file_of(note)):
            yield NoteLoss(note.path, 0, is_only_copy=False)
        elif rules.phrases:
            _, *sections = snapshot.notes.passages(note.id)
            gone = forgotten_lines(rules, "".join(section.text for section in sections))
            if gone:
                yield NoteLoss(note.path, len(gone), is_only_copy=False)


def file_of(note: Note) -> SourceFile:
    """Describe an indexed note as it was listed."""
    return SourceFile(note.path, note.source, note.agent, note.origin, note.slug, note.folder)
