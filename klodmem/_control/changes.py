"""Changing the rules and saved notes, and seeing the change through before returning."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from klodmem._config import Places
from klodmem._control.forget import now
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._files import write_whole
from klodmem._index.snapshot import Snapshot
from klodmem._locks import unwritable
from klodmem._search.engine import Engine
from klodmem._search.projects import Project, Projects
from klodmem._search.read.refs import NoteRef, parse_ref
from klodmem._sources import markdown, original
from klodmem._sources.projects import base_name, repository_of, slug_of
from klodmem._store import archive
from klodmem._store.rules import Forget, Ignore, Rules, load_rules, path_key, save_rules, stored_files
from klodmem._text.clean import clean, one_line
from klodmem._text.keys import to_hex

_PURGE_WAIT = 15


def change_rules(engine: Engine, change: Callable[[Rules], Rules]) -> None:
    """The rule is stored first. Whatever then goes wrong, the next klodmem to run finishes the purge."""
    places = engine.places
    with stored_files(places):
        before = load_rules(places.rules)
        save_rules(places, after := change(before))
    try:
        engine.index.indexer.sync(engine.index.options._replace(wait=_PURGE_WAIT))
        passed = archive.unpurged(places.archive) if after.marks - before.marks else []
    except StorageError as error:
        raise StorageError(
            f"The rule is saved and searches obey it, but the purge is not finished. {error} "
            "Then run `klodmem index` to finish it."
        ) from error
    if passed:
        raise StorageError(
            "The rule is saved and the index is purged, but these archive folders are damaged or from a newer "
            f"klodmem, and may still hold the text: {', '.join(passed[:5])}"
        )


def add_forget(rules: Rules, rule: Forget) -> Rules:
    return replace(rules, forget=(*(old for old in rules.forget if old.id != rule.id), rule))


def add_ignore(rules: Rules, rule: Ignore) -> Rules:
    return replace(rules, ignore=(*(old for old in rules.ignore if old.project != rule.project), rule))


def without(rules: Rules, gone: list[Forget] | list[Ignore]) -> Rules:
    names = {rule.id if isinstance(rule, Forget) else rule.project for rule in gone}
    return Rules(
        tuple(rule for rule in rules.forget if rule.id not in names),
        tuple(rule for rule in rules.ignore if rule.project not in names),
    )


def forget_rules_for(rules: Rules, snapshot: Snapshot, name: str) -> list[Forget]:
    """The rules meant by an id, by the ref that was forgotten, or, with no name, the latest."""
    found = [rule for rule in rules.forget if rule.id == name] if name else list(rules.forget[-1:])
    if name and not found:
        ref = parse_ref(name)
        if isinstance(ref, NoteRef):
            found = [rule for rule in rules.forget if to_hex(path_key(ref.path)) in rule.keys]
        elif not ref.first:
            found = [rule for rule in rules.forget if any(s.startswith(ref.handle) for s in rule.sessions)]
        else:
            paths = [t.path for t in snapshot.named(ref.handle, hidden_too=True) if t.source.is_transcript]
            keys = {to_hex(k) for path in paths for k in original.keys_at(path, ref.first, ref.last or ref.first)}
            found = [rule for rule in rules.forget if not keys.isdisjoint(rule.keys)]
    if not found:
        raise NotFoundError("There is no such rule. `klodmem forget --list` shows each one with its id.")
    return found


def ignore_rule(projects: Projects, name: str, *, keep: bool) -> tuple[Ignore, list[Project]]:
    """A folder may be ignored before Claude Code has ever worked in it."""
    folder = projects.folder_named(name)
    try:
        found = projects.named(name)
    except UsageError:
        if not folder:
            raise
        found = []
    paths = sorted({project.path or project.slug for project in found}) or [repository_of(folder)]
    slugs = {slug[:200] for project in found for slug, _ in project.folders} | {slug_of(path) for path in paths}
    return Ignore(", ".join(paths), now(), tuple(sorted(slugs)), keep), found


def ignore_rules_for(rules: Rules, projects: Projects, name: str) -> list[Ignore]:
    folder = projects.folder_named(name)
    slugs = {slug_of(folder), slug_of(repository_of(folder))} if folder else {name}
    found = [
        rule
        for rule in rules.ignore
        if not slugs.isdisjoint(rule.slugs) or name.lower() in map(base_name, rule.project.lower().split(", "))
    ]
    by_ending = [
        rule for rule in rules.ignore if rule.project.startswith("-") and rule.project.endswith(f"-{slug_of(name)}")
    ]
    return (found or by_ending) if name else list(rules.ignore[-1:])


def save_note(places: Places, text: str) -> str:
    """Returns the new file's path. Its name holds none of the text, so forgetting it leaves no trace."""
    body = clean(text).strip()
    if not body:
        raise UsageError("There is nothing to save. Give the note's text, or - to read it from standard input.")
    title = one_line(body.split("\n")[0].lstrip("# "), 80)
    head = (
        "" if body.startswith("---\n") else f"---\nname: {title}\nmetadata:\n  type: note\n  modified: {now()}\n---\n\n"
    )
    data = f"{head}{body}\n".encode()
    if len(data) > markdown.SIZE_LIMIT:
        raise UsageError("A note may be at most 8 MB.")
    path = os.path.join(places.saved, f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.urandom(3).hex()}.md")
    try:
        write_whole(path, data)
    except OSError as error:
        raise unwritable(path, error) from error
    return path
