"""rules.json. Its copies count too: those that a sync tool leaves beside it, and those in extra roots."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from klodmem._config import Places, read_optional
from klodmem._disk.files import decode, remove, write_whole
from klodmem._disk.locks import Lock, unwritable
from klodmem._disk.projects import slug_of
from klodmem._errors import SettingsError
from klodmem._keep.fingerprints import Fingerprint
from klodmem._keep.rules import Forget, Ignore, Rules

VERSION = 3


def rule_files(data: str) -> list[str]:
    """Those of one data folder, such as `rules.json` and `rules.sync-conflict-1.json`."""
    names = {"rules.json"}
    with suppress(OSError):
        names.update(
            name for name in os.listdir(data) if name.startswith("rules") and name.endswith(".json")
        )
    return [os.path.join(data, name) for name in sorted(names)]


def load_rules(root: str, paths: Iterable[str]) -> Rules:
    """The rules of all these files, in the order in which they were made."""
    files = [_load(root, path) for path in paths]
    forget = dict.fromkeys(rule for rules in files for rule in rules.forget)
    ignore = dict.fromkeys(rule for rules in files for rule in rules.ignore)
    return Rules(
        root, sorted(forget, key=lambda rule: rule.made), sorted(ignore, key=lambda rule: rule.made)
    )


def _load(root: str, path: str) -> Rules:
    if (data := read_optional(path)) is None:
        return Rules(root)
    try:
        table = json.loads(decode(data))
        if table["format"] > VERSION:
            raise SettingsError(f"{path} was written by a newer klodmem. Upgrade klodmem.")
        return Rules(root, [*map(_forget, table["forget"])], [*map(_ignore, table["ignore"])])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SettingsError(
            f"{path} is damaged ({type(error).__name__}: {error}). Restore it from a backup; "
            "deleting it brings back all that was forgotten or ignored."
        ) from error


def _forget(table: dict[str, Any]) -> Forget:
    phrases = tuple(Fingerprint(*map(int, values)) for values in table.get("phrases", ()))
    if not all(0 <= phrase.clue < 1 << 16 for phrase in phrases):
        raise ValueError("not a phrase's fingerprint")
    keys, sessions, notes = (
        _strings(table["keys"]),
        _strings(table["sessions"]),
        _strings(table.get("notes", [])),
    )
    return Forget(
        str(table["id"]), str(table["made"]), str(table["what"]), keys, sessions, phrases, notes
    )


def _ignore(table: dict[str, Any]) -> Ignore:
    rule = Ignore(
        str(table["project"]), str(table["made"]), _strings(table["slugs"]), bool(table["keep"])
    )
    if "folders" in table:
        folders, bare, archives = (
            _strings(table[name]) for name in ("folders", "bare_slugs", "archives")
        )
        notes, birthmarks = (_strings(table.get(name, [])) for name in ("notes", "birthmarks"))
        rule = rule._replace(
            folders=folders, bare_slugs=bare, deep=bool(table["deep"]), archives=archives
        )
        return rule._replace(notes=notes, birthmarks=birthmarks if folders else ())
    # Version 1 knew only slugs, and no sub-folders. Where it also names a slug's folder, that decides.
    folders = tuple(
        name
        for name in rule.project.split(", ")
        if slug_of(name) in rule.slugs and name not in rule.slugs
    )
    bare = tuple(slug for slug in rule.slugs if slug not in map(slug_of, folders))
    return rule._replace(folders=folders, bare_slugs=bare, deep=False)


def _strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise TypeError("expected a list of strings")
    return tuple(value)


@contextmanager
def stored_files(places: Places) -> Iterator[None]:
    """Hold this to change the rules or the archive. It is the data folder's, whichever index is in use."""
    with Lock(os.path.join(places.data, "files-lock")).held(wait=20):
        try:
            yield
        except OSError as error:
            raise unwritable(error.filename or places.data, error) from error


def change_rules(places: Places, change: Callable[[Rules], Rules]) -> None:
    """The copies beside rules.json are merged into it."""
    with stored_files(places):
        paths = rule_files(places.data)
        write_rules(places.rules, change(load_rules(places.claude, paths)))
        for path in set(paths) - {places.rules}:
            remove(path)


def write_rules(path: str, rules: Rules) -> None:
    table = {
        "format": VERSION,
        "forget": [rule._asdict() for rule in rules.forget],
        "ignore": [rule._asdict() for rule in rules.ignore],
    }
    write_whole(path, json.dumps(table, indent=1).encode() + b"\n")
