"""Working out what an `ignore` means, so that it removes what its preview shows and nothing else."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from klodmem._answers.note_pages import distinct_notes
from klodmem._answers.view import View
from klodmem._control.losses import Losses, as_found
from klodmem._disk.projects import Area, base_name, identity, real_path, repository_of, slug_of
from klodmem._errors import UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive_files import folders, place_of, read_folder, read_manifest
from klodmem._keep.notes import now
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Ignore, Rules
from klodmem._keep.segments import NewerError
from klodmem._keep.ties import birthmark
from klodmem._model import CALLS, COMMANDS, Note, Passage, Source, Transcript, Workspace
from klodmem._text.keys import to_hex

_WORD = re.compile(r"""[^\s'"=;|&<>()]+""")


class Holding(NamedTuple):
    """What klodmem has from one folder."""

    folder: str
    sessions: int
    notes: int


class IgnorePlan(NamedTuple):
    rule: Ignore
    losses: Losses
    holdings: list[Holding]
    archived: int  # transcripts, whether or not they are spared
    visitors: list[Transcript]  # sessions that began elsewhere, worked on its files, and stay
    shared: list[str]  # notes that its sessions wrote with those of other projects, which stay too


def plan_ignore(view: View, policy: Policy, name: str, *, keep: bool) -> IgnorePlan:
    """A folder may be ignored before an agent has ever worked in it, or again, to delete what was kept."""
    snapshot, rule = view.snapshot, _rule_for(view, policy.rules, name)._replace(keep=keep)
    area, archive = rule.area, policy.places.archive
    held = [folder for folder, workspace in _archived(policy) if area.holds(workspace)]
    archives = (
        ()
        if keep
        else tuple(sorted({*rule.archives, *(place_of(archive, folder) for folder in held)}))
    )
    others = [other for other in policy.rules.ignore if other.project != rule.project]
    rule = rule._replace(archives=archives, birthmarks=_birthmarks(snapshot, rule))
    trial = Policy(policy.places, policy.settings, Rules(policy.rules.root, (), [*others, rule]))
    losses = Losses(snapshot, trial)
    for folder in held:
        losses.add_archived(trial, folder)
    notes = snapshot.notes.all()
    hidden = {note for note in notes if trial.hides_note(as_found(note))}
    staying = [note for note in notes if note not in hidden]
    return IgnorePlan(
        rule=rule._replace(notes=tuple(sorted({*rule.notes, *_own_contents(hidden, staying)}))),
        losses=losses,
        holdings=_holdings(view, area, list(hidden)),
        archived=len(held),
        visitors=_visitors(snapshot, area),
        shared=[
            note.path
            for note in staying
            if any(map(area.holds, policy.ties.workspaces_behind(as_found(note))))
        ],
    )


def _rule_for(view: View, rules: Rules, name: str) -> Ignore:
    try:
        area = view.projects.area_named(name)
    except UsageError:
        if not (existing := rules_for(rules, view, name)):
            raise
        area = existing[0].area
    rule = Ignore(_title(area), now(), (), keep=False)
    # An earlier rule hides the sessions that told of other spellings, and is about to be replaced.
    for old in rules.ignore:
        if old.project == rule.project:
            area = Area(
                [*area.folders, *old.folders],
                [*area.slugs, *old.slugs],
                [*area.bare_slugs, *old.bare_slugs],
            )
            rule = rule._replace(
                archives=(*rule.archives, *old.archives), notes=(*rule.notes, *old.notes)
            )
            rule = rule._replace(birthmarks=(*rule.birthmarks, *old.birthmarks))
    return rule._replace(
        slugs=tuple(area.slugs), folders=tuple(area.folders), bare_slugs=tuple(area.bare_slugs)
    )


def _birthmarks(snapshot: Snapshot, rule: Ignore) -> tuple[str, ...]:
    """Of the folders and repositories that lie wholly in the project, so that they stay out if they move."""
    area = rule.area
    used = {
        *rule.folders,
        *(workspace.folder for workspace in snapshot.transcripts.workspaces() if workspace.folder),
    }
    marks = {
        birthmark(repository)
        for repository in map(repository_of, used)
        if area.holds_path(repository)
    }
    return tuple(sorted({*rule.birthmarks, *marks} - {""}))


def _own_contents(hidden: set[Note], staying: list[Note]) -> set[str]:
    """Not those that another project has word for word, nor instructions, which are often made from a template."""
    own = {note.key for note in hidden if note.source is not Source.INSTRUCTIONS}
    return set(map(to_hex, own - {note.key for note in staying}))


def _title(area: Area) -> str:
    return ", ".join(
        sorted(
            {*(repository_of(real_path(f)) for f in _one_spelling(area.folders)), *area.bare_slugs}
        )
    )


def _one_spelling(folders: list[str]) -> list[str]:
    return list({identity(folder): folder for folder in reversed(folders)}.values())


def _holdings(view: View, area: Area, hidden: list[Note]) -> list[Holding]:
    sessions: dict[str, set[str]] = defaultdict(set)
    for activity in view.snapshot.transcripts.activity():
        if area.holds(activity.workspace):
            sessions[_place(view, activity.workspace)] |= activity.sessions
    notes = Counter(
        _place(view, note.workspace) or os.path.dirname(note.path)
        for note in distinct_notes(hidden)
    )
    return [
        Holding(place, len(sessions[place]), notes[place]) for place in sorted({*sessions, *notes})
    ]


def _place(view: View, workspace: Workspace) -> str:
    return workspace.folder or view.projects.of(workspace).path or workspace.slug


def _archived(policy: Policy) -> Iterator[tuple[str, Workspace]]:
    for folder in filter(os.listdir, folders(policy.places.archive)):
        workspace = Workspace("")
        with suppress(NewerError):
            workspace = policy.ties.placed(
                (read_manifest(folder) or read_folder(folder).manifest).transcript
            ).workspace
        yield folder, workspace


def left_in_archive(policy: Policy, rule: Ignore) -> list[str]:
    """Folders that were made after the preview, and those of which the project cannot be told."""
    area = rule.area
    return [
        folder
        for folder, workspace in _archived(policy)
        if area.holds(workspace) or not any(workspace)
    ]


def _visitors(snapshot: Snapshot, area: Area) -> list[Transcript]:
    names = {base_name(folder) for folder in area.folders}
    found = {}
    for transcript in snapshot.transcripts.all():
        if transcript.family not in found and not area.holds(transcript.workspace):
            calls = snapshot.rows_from(transcript, forms=CALLS)
            if any(
                area.spells(path)
                for call in calls
                for path in _paths_in(call, transcript.cwd, names)
            ):
                found[transcript.family] = transcript
    return list(found.values())


def _paths_in(call: Passage, folder: str, names: set[str]) -> list[str]:
    """Those that a call may touch. Of a command's words, only the ones that hold one of these names are tried."""
    if call.form not in COMMANDS or not any(name in call.text for name in names):
        return [call.file] if call.file else []
    words = (word for word in _WORD.findall(call.text) if any(name in word for name in names))
    paths = (os.path.normpath(os.path.join(folder, os.path.expanduser(word))) for word in words)
    return [
        path.replace(os.sep, "/") for path in paths
    ]  # Windows may be reading a session from Linux


def rules_for(rules: Rules, view: View, name: str) -> list[Ignore]:
    """The rules meant by a project's name; with none, the latest."""
    if not name:
        return list(rules.ignore[-1:])
    if folder := view.projects.folder_named(name):
        return [rule for rule in rules.ignore if _is_about(rule, folder)]
    found = [
        rule for rule in rules.ignore if name in rule.slugs or name.lower() in _folder_names(rule)
    ]
    return found or [
        rule
        for rule in rules.ignore
        if any(s.endswith(f"-{slug_of(name)}") for s in rule.bare_slugs)
    ]


def _folder_names(rule: Ignore) -> list[str]:
    return [base_name(folder) for folder in rule.project.lower().split(", ")]


def _is_about(rule: Ignore, folder: str) -> bool:
    names = {identity(folder), identity(repository_of(real_path(folder)))}
    return not names.isdisjoint(map(identity, rule.folders)) or slug_of(folder) in rule.bare_slugs
