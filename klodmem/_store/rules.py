"""rules.json: what the user has told klodmem to forget or ignore. It holds ids and hashes, never text."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from klodmem._config import Places, read_optional
from klodmem._errors import SettingsError
from klodmem._files import write_whole
from klodmem._locks import Lock, unwritable
from klodmem._records import Found, Header
from klodmem._sources.projects import slugs_of
from klodmem._text.keys import from_hex, key

VERSION = 1


@dataclass(frozen=True, slots=True)
class Forget:
    id: str
    made: str
    what: str  # such as "3 messages"
    keys: tuple[str, ...]  # of records, titles, and notes' paths and contents
    sessions: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Ignore:
    project: str
    made: str
    slugs: tuple[str, ...]
    keep: bool  # whether its archive is spared


def path_key(path: str) -> int:
    return key("path", path)


def label_key(text: str) -> int:
    """Identifies a session's title or branch."""
    return key("label", text)


@dataclass(frozen=True)
class Rules:
    forget: tuple[Forget, ...] = ()
    ignore: tuple[Ignore, ...] = ()

    @cached_property
    def keys(self) -> frozenset[int]:
        return frozenset(from_hex(text) for rule in self.forget for text in rule.keys)

    @cached_property
    def _sessions(self) -> frozenset[str]:
        return frozenset(session for rule in self.forget for session in rule.sessions)

    @cached_property
    def marks(self) -> frozenset[str]:
        """One short string for each rule, by which the index notes those it has applied."""
        return frozenset(str(key(repr(rule))) for rule in (*self.forget, *self.ignore))

    def ignores(self, slug: str, folder: str = "", *, in_archive: bool = False) -> bool:
        if not (self.ignore and slug):
            return False
        slugs = slugs_of(slug, folder)
        return any(not slugs.isdisjoint(r.slugs) for r in self.ignore if not (in_archive and r.keep))

    def hides_file(self, found: Found) -> bool:
        return self.ignores(found.slug) or (found.source.corpus == "memory" and path_key(found.path) in self.keys)

    def hides_transcript(self, header: Header, *, in_archive: bool = False) -> bool:
        if header.name in self._sessions or header.session in self._sessions:
            return True
        return self.ignores(header.slug, header.cwd, in_archive=in_archive)

    def shown(self, label: str) -> str:
        return "" if self.keys and label_key(label) in self.keys else label


def load_rules(path: str) -> Rules:
    text = read_optional(path)
    if text is None:
        return Rules()
    try:
        table = json.loads(text)
        if table["format"] > VERSION:
            raise SettingsError(f"{path} was written by a newer klodmem. Upgrade klodmem.")
        rules = Rules(
            tuple(
                Forget(r["id"], r["made"], r["what"], _strings(r["keys"]), _strings(r["sessions"]))
                for r in table["forget"]
            ),
            tuple(Ignore(r["project"], r["made"], _strings(r["slugs"]), r["keep"]) for r in table["ignore"]),
        )
        _ = rules.keys  # a bad hash should fail here
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise SettingsError(
            f"{path} is damaged ({type(error).__name__}: {error}). Restore it from a backup; "
            "deleting it brings back all that was forgotten or ignored."
        ) from error
    return rules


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
    write_whole(places.rules, json.dumps({"format": VERSION, **asdict(rules)}, indent=1).encode() + b"\n")
