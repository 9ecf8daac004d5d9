"""Working out what an `ignore` means, so that it removes what its preview shows and nothing else."""

import os
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from klodmem._answers.listing import distinct_notes
from klodmem._answers.sessions import View
from klodmem._disk.projects import Area, base_name, identity, real_path, repository_of, slug_of
from klodmem._errors import UsageError
from klodmem._keep import archive_files
from klodmem._keep.archive_files import read_folder, read_manifest
from klodmem._keep.notes import now
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Ignore, Rules
from klodmem._keep.segments import NewerError
from klodmem._model import Launch


class Holding(NamedTuple):
    """What klodmem has from one folder."""

    folder: str
    sessions: int
    notes: int


class IgnorePlan(NamedTuple):
    rule: Ignore
    holdings: list[Holding]
    archived: int  # transcripts, whether or not they are spared
    unplaced: list[str]  # folders of the archive of which the project cannot be told


def plan_ignore(view: View, policy: Policy, name: str, *, keep: bool) -> IgnorePlan:
    """A folder may be ignored before Claude Code has ever worked in it, or again, to delete what was kept."""
    existing = rules_for(policy.rules, view, name)
    try:
        area = view.projects.area_named(name)
    except UsageError:
        if not existing:
            raise
        area = existing[0].area
    # An earlier rule hides the sessions that told of other spellings, and is about to be replaced.
    same = [rule for rule in policy.rules.ignore if rule.project == _title(area)]
    for rule in same:
        area = Area([*area.folders, *rule.folders], [*area.slugs, *rule.slugs], [*area.bare_slugs, *rule.bare_slugs])
    folders, unplaced = _in_archive(policy.places.archive, area)
    title = same[0].project if same else _title(area)
    rule = Ignore(title, now(), tuple(area.slugs), keep, tuple(area.folders), tuple(area.bare_slugs))
    rule = rule._replace(archives=() if keep else tuple(folders))
    return IgnorePlan(rule, _holdings(view, area), len(folders), [] if keep else unplaced)


def _title(area: Area) -> str:
    return ", ".join(sorted({*(repository_of(real_path(f)) for f in _one_spelling(area.folders)), *area.bare_slugs}))


def _one_spelling(folders: list[str]) -> list[str]:
    return list({identity(folder): folder for folder in reversed(folders)}.values())


def _holdings(view: View, area: Area) -> list[Holding]:
    sessions: dict[str, set[str]] = defaultdict(set)
    for activity in view.snapshot.transcripts.activity():
        if area.holds(activity.launch):
            sessions[_place(view, activity.launch)] |= activity.sessions
    held = [note for note in distinct_notes(view.snapshot.notes.all()) if area.holds(note.launch)]
    notes = Counter(_place(view, note.launch) for note in held)
    return [Holding(place, len(sessions[place]), notes[place]) for place in sorted({*sessions, *notes})]


def _place(view: View, launch: Launch) -> str:
    return launch.folder or view.projects.of(launch).path or launch.slug


def _in_archive(root: str, area: Area) -> tuple[list[str], list[str]]:
    held, unplaced = [], []
    for folder in archive_files.folders(root):
        launch = Launch("")
        with suppress(NewerError):
            launch = (read_manifest(folder) or read_folder(folder).manifest).transcript.launch
        if area.holds(launch):
            held.append(archive_files.place_of(root, folder))
        elif not launch.slug and os.listdir(folder):
            unplaced.append(folder)
    return held, unplaced


def rules_for(rules: Rules, view: View, name: str) -> list[Ignore]:
    """The rules meant by a project's name; with none, the latest."""
    if not name:
        return list(rules.ignore[-1:])
    if folder := view.projects.folder_named(name):
        return [rule for rule in rules.ignore if _is_about(rule, folder)]
    found = [
        r for r in rules.ignore if name in r.slugs or name.lower() in map(base_name, r.project.lower().split(", "))
    ]
    return found or [rule for rule in rules.ignore if any(s.endswith(f"-{slug_of(name)}") for s in rule.bare_slugs)]


def _is_about(rule: Ignore, folder: str) -> bool:
    names = {identity(folder), identity(repository_of(real_path(folder)))}
    return not names.isdisjoint(map(identity, rule.folders)) or slug_of(folder) in rule.bare_slugs
