"""rules.json: what the user has told klodmem to forget or ignore. It holds ids and hashes, never text."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from klodmem._config import Places, read_optional
from klodmem._errors import SettingsError
from klodmem._files import is_within, write_whole
from klodmem._locks import Lock, unwritable
from klodmem._records import Entry, Found, Header
from klodmem._sources.projects import Area, Launch, real_path, slug_of
from klodmem._text.keys import from_hex, key

VERSION = 2
_FORK_SUFFIX = re.compile(r"(?: \((?:Branch|Fork)(?: \d+)?\))+\Z", re.IGNORECASE)


class Forget(NamedTuple):
    id: str
    made: str
    what: str  # such as "3 messages"
    keys: tuple[str, ...]  # of records, titles, and notes' paths and contents
    sessions: tuple[str, ...]


class Ignore(NamedTuple):
    project: str
    made: str
    slugs: tuple[str, ...]
    keep: bool  # whether its archive is spared
    folders: tuple[str, ...] = ()
    bare_slugs: tuple[str, ...] = ()
    deep: bool = True  # whether sub-folders count
    archives: tuple[str, ...] = ()  # the archive's folders that its preview showed, and no others, are deleted

    @property
    def area(self) -> Area:
        return Area(self.folders, self.slugs, self.bare_slugs, deep=self.deep)


def path_keys(path: str, root: str) -> set[int]:
    """Identify a note by where it is. One of them survives a move of Claude Code's folder or of the home."""
    keys = {key("path", path)}
    for name, folder in (("claude", root), ("home", os.path.expanduser("~"))):
        for inner, outer in ((path, folder), (real_path(path), real_path(folder))):
            if is_within(inner, outer):
                keys.add(key("place", name, inner[len(outer) :].replace(os.sep, "/")))
    return keys


def label_key(text: str) -> int:
    """Identifies a session's title or branch."""
    return key("label", text)


def queued_key(entry: Entry) -> int:
    """A queued prompt's own key holds its session's id. This one is the same in a fork."""
    return key("queued", str(entry.time), entry.text[:200])


def without_fork_suffix(title: str) -> str:
    return _FORK_SUFFIX.sub("", title)


class Rules:
    def __init__(self, forget: tuple[Forget, ...] = (), ignore: tuple[Ignore, ...] = ()) -> None:
        self.forget, self.ignore = forget, ignore
        self.keys = frozenset(from_hex(text) for rule in forget for text in rule.keys)
        self._sessions = frozenset(session for rule in forget for session in rule.sessions)
        # One short string for each rule, by which the index notes those it has applied.
        self.marks = frozenset(str(key(repr(rule))) for rule in (*forget, *ignore))

    @cached_property
    def _areas(self) -> list[Area]:
        return [rule.area for rule in self.ignore]

    def ignores(self, launch: Launch) -> bool:
        return any(area.holds(launch) for area in self._areas)

    def hides_note(self, found: Found, claude: str) -> bool:
        """By where it is. A transcript cannot be judged so, since only its records tell its folder."""
        if found.source.corpus != "memory":
            return False
        if self.keys and not self.keys.isdisjoint(path_keys(found.path, found.origin or claude)):
            return True
        # One project's settings must not bring in the files of another that is ignored.
        if found.folder and any(area.holds_path(os.path.dirname(found.path)) for area in self._areas):
            return True
        return any(area.holds_note(Launch(found.slug, found.folder), found.path) for area in self._areas)

    def _forgets_session(self, header: Header) -> bool:
        return header.name in self._sessions or header.session in self._sessions

    def hides_transcript(self, header: Header) -> bool:
        return self._forgets_session(header) or self.ignores(Launch(header.slug, header.cwd))

    def deletes_archive(self, header: Header, place: str) -> bool:
        return self._forgets_session(header) or any(place in rule.archives for rule in self.ignore)

    def shown(self, label: str, lost_a_prompt: bool = False) -> str:
        """A title or branch, unless it is forgotten. A fork is named after a prompt, cut to any length."""
        if not (self.keys and label):
            return label
        stem = without_fork_suffix(label)
        is_forgotten = label_key(label) in self.keys or label_key(stem) in self.keys
        return "" if is_forgotten or (lost_a_prompt and stem != label) else label

    def forgotten_among(self, entries: list[Entry]) -> set[int]:
        """The keys of those that are forgotten."""
        return {e.key for e in entries if e.key in self.keys or (e.is_queued and queued_key(e) in self.keys)}

    def without_forgotten(self, entries: list[Entry]) -> list[Entry]:
        if not self.keys:
            return entries
        gone, branches = self.forgotten_among(entries), {e.branch for e in entries}
        hidden = {branch for branch in branches if branch != self.shown(branch)}
        return [e._replace(branch="") if e.branch in hidden else e for e in entries if e.key not in gone]


def load_rules(path: str) -> Rules:
    text = read_optional(path)
    if text is None:
        return Rules()
    try:
        table = json.loads(text)
        if table["format"] > VERSION:
            raise SettingsError(f"{path} was written by a newer klodmem. Upgrade klodmem.")
        forget = (
            Forget(r["id"], r["made"], r["what"], _strings(r["keys"]), _strings(r["sessions"])) for r in table["forget"]
        )
        return Rules(tuple(forget), tuple(map(_ignore, table["ignore"])))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SettingsError(
            f"{path} is damaged ({type(error).__name__}: {error}). Restore it from a backup; "
            "deleting it brings back all that was forgotten or ignored."
        ) from error


def _ignore(table: dict[str, Any]) -> Ignore:
    rule = Ignore(table["project"], table["made"], _strings(table["slugs"]), table["keep"])
    if "folders" in table:
        folders, bare, archives = (_strings(table[name]) for name in ("folders", "bare_slugs", "archives"))
        return rule._replace(folders=folders, bare_slugs=bare, deep=bool(table["deep"]), archives=archives)
    # Version 1 knew only slugs, and no sub-folders. Where it also names a slug's folder, that decides.
    folders = tuple(name for name in rule.project.split(", ") if slug_of(name) in rule.slugs and name not in rule.slugs)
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


def save_rules(places: Places, rules: Rules) -> None:
    table = {
        "format": VERSION,
        "forget": [rule._asdict() for rule in rules.forget],
        "ignore": [rule._asdict() for rule in rules.ignore],
    }
    write_whole(places.rules, json.dumps(table, indent=1).encode() + b"\n")
