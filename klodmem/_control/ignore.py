"""Working out what an `ignore` means, so that it removes what its preview shows and no more."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from klodmem._answers.note_pages import distinct_notes
from klodmem._answers.view import View
from klodmem._control.archive import all_folders, note_copies
from klodmem._control.losses import Losses, file_of
from klodmem._disk.projects import Area, base_name, identity, real_path, repository_of, slug_of
from klodmem._errors import UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive.layout import SESSIONS
from klodmem._keep.archive.session_folder import read_head
from klodmem._keep.archive.upkeep import archived_name
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import now
from klodmem._keep.rules import Ignore, Rules, RuleSet
from klodmem._keep.ties import folder_id
from klodmem._model import CALLS, COMMANDS, Message, Note, Source, Transcript, Workspace
from klodmem._text.keys import to_hex

_SHELL_WORD = r"""[^\s'"=;|&<>()]+"""


class FolderCount(NamedTuple):
    """What klodmem has from one folder."""

    folder: str
    sessions: int
    notes: int


class IgnorePlan(NamedTuple):
    """A new rule, and what it would do."""

    rule: Ignore
    losses: Losses
    counts: list[FolderCount]
    archived: int  # transcripts, whether or not they are spared
    visitors: list[Transcript]  # sessions that began elsewhere, worked on its files, and stay
    shared: list[str]  # notes that sessions of other projects wrote to as well, which stay too


def plan_ignore(view: View, policy: Policy, name: str, *, keep: bool) -> IgnorePlan:
    """Plan to ignore a project. It may be new to klodmem, or be ignored already and now deleted."""
    snapshot = view.snapshot
    rule = _rule_for(view, policy.rules, name)
    area = rule.area
    archived = [each for _, each in _archived_sessions(policy) if area.holds(each.workspace)]
    to_delete = {*rule.archives, *(archived_name(each.name) for each in archived)}
    for folder, copy in note_copies(policy):
        if area.holds(copy.workspace):
            to_delete.add(os.path.basename(folder.path))
    rule = rule._replace(
        keep=keep,
        archives=() if keep else tuple(sorted(to_delete)),
        folder_ids=_folder_ids(snapshot, rule),
    )

    others = [other for other in policy.rules.ignore if other.project != rule.project]
    trial = policy.with_rules(RuleSet(ignore=frozenset([*others, rule])))
    # A plan that two projects wrote goes only once both are ignored, so notes need all the rules.
    notes = snapshot.notes.all()
    excluded = [note for note in notes if _is_excluded(note, trial)]
    staying = list(set(notes) - set(excluded))
    losses = Losses(snapshot, trial)
    losses.add_archive(only_within=area)

    shared = [
        note.path
        for note in staying
        if not note.is_archived and any(map(area.holds, policy.ties.writers_of(file_of(note))))
    ]
    note_keys = {*rule.notes, *_unshared_contents(excluded, staying)}
    return IgnorePlan(
        rule=rule._replace(notes=tuple(sorted(note_keys))),
        losses=losses,
        counts=_counts(view, area, excluded),
        archived=len(archived),
        visitors=_visitors(snapshot, area),
        shared=shared,
    )


def _is_excluded(note: Note, policy: Policy) -> bool:
    """Tell whether a policy keeps an indexed note out."""
    if note.is_archived:
        return policy.rules.ignores(note.workspace)
    return policy.excludes_note(file_of(note))


def _rule_for(view: View, rules: Rules, name: str) -> Ignore:
    """Return a rule for the project with this name, which covers all that an earlier one did."""
    try:
        area = view.projects.area_named(name)
    except UsageError:
        existing = rules_for(rules, view, name)
        if not existing:
            raise
        area = existing[0].area

    project = _title(area)
    # Ignored sessions have left the index, so the paths that an earlier rule knew are carried over.
    earlier = [rule for rule in rules.ignore if rule.project == project]

    def joined(field: str, new: list[str]) -> tuple[str, ...]:
        old = [value for rule in earlier for value in getattr(rule, field)]
        return tuple(sorted({*new, *old}))

    return Ignore(
        project=project,
        made=now(),
        keep=False,
        slugs=joined("slugs", area.slugs),
        folders=joined("folders", area.folders),
        bare_slugs=joined("bare_slugs", area.bare_slugs),
        remotes=joined("remotes", area.remotes),
        archives=joined("archives", []),
        notes=joined("notes", []),
        folder_ids=joined("folder_ids", []),
    )


def _title(area: Area) -> str:
    """Name an area by its repositories, each once."""
    folders = {identity(folder): folder for folder in reversed(area.folders)}.values()
    repositories = {repository_of(real_path(folder)) for folder in folders}
    names = sorted({*repositories, *area.bare_slugs})
    # Of the many worktrees that only a remote ties together, one is name enough.
    return ", ".join(names[:3]) if area.remotes else ", ".join(names)


def _folder_ids(snapshot: Snapshot, rule: Ignore) -> tuple[str, ...]:
    """Return the ids of the folders and repositories that lie wholly in the project."""
    area = rule.area
    local = [each.folder for each in snapshot.transcripts.workspaces() if not each.machine]
    repositories = {repository_of(folder) for folder in (*rule.folders, *local) if folder}
    ids = {folder_id(repository) for repository in repositories if area.holds_path(repository)}
    return tuple(sorted({*rule.folder_ids, *ids} - {""}))


def _unshared_contents(excluded: list[Note], staying: list[Note]) -> set[str]:
    """Return the keys of the notes that no other project has word for word."""
    # Instructions are often made from a template, so a later project may well have the same.
    of_excluded = {note.key for note in excluded if note.source is not Source.INSTRUCTIONS}
    return set(map(to_hex, of_excluded - {note.key for note in staying}))


def _counts(view: View, area: Area, excluded: list[Note]) -> list[FolderCount]:
    """Count the sessions and notes that an area has in each of its folders."""

    def folder_of(workspace: Workspace) -> str:
        return workspace.folder or view.projects.of(workspace).path or workspace.slug

    sessions: dict[str, set[str]] = defaultdict(set)
    for activity in view.snapshot.transcripts.activity():
        if area.holds(activity.workspace):
            sessions[folder_of(activity.workspace)] |= activity.sessions
    notes = Counter(
        folder_of(note.workspace) or os.path.dirname(note.path) for note in distinct_notes(excluded)
    )
    folders = sorted({*sessions, *notes})
    return [FolderCount(folder, len(sessions[folder]), notes[folder]) for folder in folders]


def _archived_sessions(policy: Policy) -> Iterator[tuple[str, Transcript]]:
    """Yield each session's folder with its facts, which are empty if they cannot be read."""
    for folder in all_folders(policy, SESSIONS):
        transcript = Transcript("", "")
        with suppress(NewerFormatError, OSError):
            transcript = read_head(folder.path).transcript._replace(machine=folder.machine)
        if os.listdir(folder.path):
            yield folder.path, transcript


def left_in_archive(policy: Policy, rule: Ignore) -> list[str]:
    """List the project's folders that came after the preview, and those of no known project."""
    area = rule.area
    left = []
    for folder, transcript in _archived_sessions(policy):
        is_unplaced = not (transcript.slug or transcript.cwd)
        if is_unplaced or area.holds(transcript.workspace):
            left.append(folder)
    return left


def _visitors(snapshot: Snapshot, area: Area) -> list[Transcript]:
    """Return one transcript of each session that began elsewhere, and touched the area's files."""
    names = {base_name(folder) for folder in area.folders}
    found = {}
    for transcript in snapshot.transcripts.all():
        if transcript.family in found or area.holds(transcript.workspace):
            continue
        for call in snapshot.messages(transcript, forms=CALLS):
            if any(map(area.holds_path_as_written, _paths_in(call, transcript.cwd, names))):
                found[transcript.family] = transcript
                break
    return list(found.values())


def _paths_in(call: Message, folder: str, names: set[str]) -> list[str]:
    """Return the paths that a call may touch. A command's words count if they hold such a name."""
    if call.file:
        return [call.file]
    if call.form not in COMMANDS or not any(name in call.text for name in names):
        return []
    paths = []
    for word in re.findall(_SHELL_WORD, call.text):
        if any(name in word for name in names):
            path = os.path.normpath(os.path.join(folder, os.path.expanduser(word)))
            paths.append(path.replace(os.sep, "/"))  # Windows may be reading a session from Linux.
    return paths


def rules_for(rules: Rules, view: View, name: str) -> list[Ignore]:
    """Return the rules that a project's name or path stands for; with no name, the latest."""
    if not name:
        return rules.ignore[-1:]
    folder = view.projects.folder_named(name)
    if folder:
        return [rule for rule in rules.ignore if _is_about(rule, folder)]
    named = [rule for rule in rules.ignore if _is_called(rule, name)]
    ending = f"-{slug_of(name)}"
    return named or [r for r in rules.ignore if any(s.endswith(ending) for s in r.bare_slugs)]


def _is_called(rule: Ignore, name: str) -> bool:
    paths = [*rule.project.split(", "), *rule.remotes]
    return name in rule.slugs or name.lower() in (base_name(path).lower() for path in paths)


def _is_about(rule: Ignore, folder: str) -> bool:
    names = {identity(folder), identity(repository_of(real_path(folder)))}
    return not names.isdisjoint(map(identity, rule.folders)) or slug_of(folder) in rule.bare_slugs
