"""A dry run of a new rule. It asks the same code as the purge will, so a preview shows what goes and nothing else."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from klodmem._disk.files import is_within
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive import folders_at_stake, joined
from klodmem._keep.archive_files import Contents, place_of, read_folder
from klodmem._keep.notes import forgotten_lines, saved_notes
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Forget, Rules, messages, whole_text
from klodmem._keep.segments import NewerError
from klodmem._model import TOOL_TRAFFIC, Note, Passage, Source, SourceFile, Transcript
from klodmem._text import cut
from klodmem._text.keys import to_hex

_SAMPLES = 3  # messages that are shown of each session

Identity = tuple[int, int]  # a record's key and time


@dataclass(slots=True)
class SessionLoss:
    """What one session loses, with its subagents, in all its copies."""

    transcript: Transcript
    is_whole: bool = False
    loses_label: bool = False  # its title, or the name of a branch
    held: dict[Source, set[Identity]] = field(default_factory=lambda: defaultdict(set))
    deleted: set[Identity] = field(default_factory=set)  # from the archive
    samples: dict[Identity, tuple[str, Passage]] = field(
        default_factory=dict
    )  # each with its transcript's name

    @property
    def messages(self) -> set[Identity]:
        """A logged prompt counts only where it is no copy of another record."""
        return (
            self.held[Source.TRANSCRIPT] | self.held[Source.ARCHIVE] or self.held[Source.PROMPT_LOG]
        )

    @property
    def is_only_copy(self) -> bool:
        return bool(self.deleted - self.held[Source.TRANSCRIPT])


class NoteLoss(NamedTuple):
    path: str
    lines: int  # 0 if it goes whole
    is_only_copy: bool


class Losses:
    """What the index would lose under a policy, and then the archive."""

    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._by_family: dict[str, SessionLoss] = {}
        self.files: set[str] = set()  # the agents' and the user's, which will still hold the text
        self.damaged: list[str] = []  # folders of the archive
        self.places: set[str] = set()  # the paths that the archive records
        self.excerpted: set[int] = (
            set()
        )  # the keys of messages whose excerpt in the archive lacks the phrase
        for transcript in sorted(
            snapshot.transcripts.all(include_hidden=True), key=lambda each: each.precedence
        ):
            gone = self._add(policy.rules, transcript, snapshot.rows_from(transcript))
            self.excerpted.update(_excerpted(policy.rules, gone))
        self.notes = [*_saved_notes(policy), *_other_notes(snapshot, policy)]
        self.files.update(note.path for note in self.notes if not note.is_only_copy)

    @property
    def sessions(self) -> list[SessionLoss]:
        """Only copies come last, next to the question."""
        return sorted(
            self._by_family.values(), key=lambda loss: (loss.is_only_copy, loss.transcript.last)
        )

    def add_archived(self, policy: Policy, folder: str) -> None:
        contents, unreadable = _read(folder)
        if unreadable:
            self.damaged.append(folder)
        if contents is None:
            return
        transcript, rules = policy.ties.placed(contents.manifest.transcript), policy.rules
        self.places |= {transcript.cwd, transcript.path, transcript.repository}
        is_deleted = rules.deletes_archive(transcript, place_of(policy.places.archive, folder))
        gone = self._add(rules, transcript, contents.passages)
        if gone and (is_deleted or not rules.ignores(transcript.workspace)):
            self._by_family[transcript.family].deleted.update(map(_identity, gone))

    def _add(
        self, rules: Rules, transcript: Transcript, stored: Iterable[Passage]
    ) -> list[Passage]:
        """Returns the passages that go."""
        is_hidden = rules.forgets_session(transcript) or rules.ignores(transcript.workspace)
        if not (is_hidden or rules.keys or rules.phrases):
            return []
        passages = list(stored)
        allowed, kept = (transcript, []) if is_hidden else rules.apply(transcript, passages)
        staying = set(map(_place, kept))
        gone = [passage for passage in passages if _place(passage) not in staying]
        branches = {passage.branch for passage in passages if _place(passage) in staying}
        loses_label = (allowed.title, allowed.branch) != (transcript.title, transcript.branch)
        loses_label |= branches != {passage.branch for passage in kept}
        if gone or loses_label:
            loss = self._by_family.setdefault(transcript.family, SessionLoss(transcript))
            loss.is_whole |= is_hidden and not transcript.parent
            loss.loses_label |= loses_label
            _count(loss, transcript, gone)
            if transcript.source is not Source.ARCHIVE:
                self.files.add(transcript.path)
        return gone


def losses_of(snapshot: Snapshot, policy: Policy, rule: Forget) -> tuple[Forget, Losses]:
    """A phrase's rule also gets the keys that it needs to take all copies of the messages that have it now."""

    def alone(rule: Forget) -> Policy:
        return Policy(policy.places, policy.settings, Rules(policy.rules.root, [rule]))

    losses = Losses(snapshot, alone(rule))
    earlier = (key for old in policy.rules.forget if old.id == rule.id for key in old.keys)
    rule = rule._replace(keys=tuple(sorted({*rule.keys, *earlier, *map(to_hex, losses.excerpted)})))
    trial = alone(rule)
    touched = {loss.transcript.family for loss in losses.sessions}
    for folder in folders_at_stake(
        policy.places.archive, snapshot.transcripts.all(include_hidden=True), touched
    ):
        losses.add_archived(trial, folder)
    return rule, losses


def _excerpted(rules: Rules, gone: list[Passage]) -> Iterator[int]:
    for message in joined(gone) if rules.phrases else ():
        if message.form in TOOL_TRAFFIC and not rules.forgets_text(cut.excerpt(message.text)):
            yield message.key


def _place(passage: Passage) -> tuple[int, ...]:
    return passage.line, passage.key, passage.link, passage.form


def _identity(passage: Passage) -> Identity:
    return passage.key, passage.time


def _count(loss: SessionLoss, transcript: Transcript, gone: list[Passage]) -> None:
    if loss.transcript.parent and not transcript.parent:
        loss.transcript = transcript
    is_shown = (
        transcript.source is not Source.PROMPT_LOG or loss.transcript.source is Source.PROMPT_LOG
    )
    for parts in messages(gone):
        loss.held[transcript.source].add(_identity(parts[0]))
        if is_shown and len(loss.samples) < _SAMPLES:
            loss.samples.setdefault(
                _identity(parts[0]), (transcript.name, parts[0]._replace(text=whole_text(parts)))
            )


def _read(folder: str) -> tuple[Contents | None, list[str]]:
    """Also returns what could not be read."""
    try:
        contents = read_folder(folder)
    except (NewerError, OSError):
        return None, [folder]
    return contents, [os.path.join(folder, name) for name in (*contents.damaged, *contents.strays)]


def unreadable_in(damaged: Iterable[str]) -> list[str]:
    """No purge can reach these files."""
    return [path for folder in damaged for path in _read(folder)[1]]


def _saved_notes(policy: Policy) -> Iterator[NoteLoss]:
    for path, text, left in saved_notes(policy):
        if left != text:
            yield NoteLoss(
                path, text.count("\n") - left.count("\n") if left else 0, is_only_copy=True
            )


def _other_notes(snapshot: Snapshot, policy: Policy) -> Iterator[NoteLoss]:
    rules = policy.rules
    for note in snapshot.notes.all():
        if is_within(note.path, policy.places.saved):
            continue
        is_named_so = rules.forgets_text(f"{note.name}\n{note.description}")
        if is_named_so or note.key in rules.note_keys or policy.hides_note(as_found(note)):
            yield NoteLoss(note.path, 0, is_only_copy=False)
        elif rules.phrases:
            text = "".join(passage.text for passage in snapshot.notes.passages(note.id)[1:])
            if gone := forgotten_lines(rules, text):
                yield NoteLoss(note.path, len(gone), is_only_copy=False)


def as_found(note: Note) -> SourceFile:
    return SourceFile(note.path, note.source, note.agent, note.origin, note.slug, note.folder)
