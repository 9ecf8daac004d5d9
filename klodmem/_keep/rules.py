"""What the user wants forgotten, ignored, allowed or restored. Rules hold hashes, not text."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from klodmem._disk.files import is_within
from klodmem._disk.projects import Area, real_path
from klodmem._keep.phrases import Fingerprint, folded, phrase_places
from klodmem._model import (
    CALLS,
    COMMANDS,
    HOUR_MS,
    PROMPTS,
    TURN_OPENERS,
    Form,
    Message,
    Transcript,
    Workspace,
)
from klodmem._text.clean import normalize, squeeze
from klodmem._text.keys import from_hex, key, secret_key, to_hex

# These may stand a second time in a queue, a log of prompts or a title.
REQUESTS = PROMPTS | TURN_OPENERS

_FORK_SUFFIX = r"(?i)(?: \((?:Branch|Fork)(?: #?\d+)?\))+\Z"
_MARKDOWN_PATH = r"""(?<![^\s"'<>=])[^\s"'<>=]{1,500}\.(?:md|markdown)\b"""
_HOME_VARIABLE = r"\A\$\{?HOME\b\}?"
_QUEUE_HOURS = 3  # for which a prompt may wait in a queue


class Forget(NamedTuple):
    """What one `forget` command leaves behind."""

    id: str
    made: str
    what: str  # such as "3 messages"
    keys: tuple[str, ...] = ()  # of records, titles, and notes' paths and contents
    sessions: tuple[str, ...] = ()
    phrases: tuple[Fingerprint, ...] = ()
    notes: tuple[str, ...] = ()  # the keys of notes' paths; the calls that name those go too
    vanished: tuple[str, ...] = ()  # the marks under which the archive has hidden something
    serial: str = ""  # tells it from an equal rule that was undone

    @property
    def digest(self) -> str:
        """Return the name by which every machine and index knows this very rule."""
        return to_hex(key("forget", self.id, self.made, self.serial))


class Ignore(NamedTuple):
    """What one `ignore` command leaves behind."""

    project: str
    made: str
    slugs: tuple[str, ...]
    keep: bool  # whether its archive is spared
    folders: tuple[str, ...] = ()
    bare_slugs: tuple[str, ...] = ()
    remotes: tuple[str, ...] = ()
    deep: bool = True  # whether sub-folders count
    archives: tuple[str, ...] = ()  # what its preview showed of the archive; only that is deleted
    notes: tuple[str, ...] = ()  # the keys of its memory's contents, wherever that is moved
    folder_ids: tuple[str, ...] = ()  # by which its folders are known after a move
    serial: str = ""

    @property
    def digest(self) -> str:
        """Return the name by which every machine and index knows this very rule."""
        return to_hex(key("ignore", self.project, self.made, self.serial))

    @property
    def area(self) -> Area:
        """Return what it covers."""
        return Area(self.folders, self.slugs, self.bare_slugs, self.remotes, deep=self.deep)


class RuleSet(NamedTuple):
    """The content of a rules file. Every part only grows, so copies can be merged in any order."""

    forget: frozenset[Forget] = frozenset()
    ignore: frozenset[Ignore] = frozenset()
    undone: frozenset[str] = frozenset()  # the digests of rules that no longer hold
    allowed: frozenset[str] = frozenset()  # the hashes of values that are no secrets
    restored: frozenset[str] = frozenset()  # marks of the archive whose messages show again


def merge_rules(sets: Sequence[RuleSet]) -> RuleSet:
    """Return all that any of these sets says, less the rules that any has undone."""
    undone = frozenset(digest for rules in sets for digest in rules.undone)
    forget = (rule for rules in sets for rule in rules.forget)
    ignore = (rule for rules in sets for rule in rules.ignore)
    return RuleSet(
        forget=frozenset(rule for rule in forget if rule.digest not in undone),
        ignore=frozenset(rule for rule in ignore if rule.digest not in undone),
        undone=undone,
        allowed=frozenset(digest for rules in sets for digest in rules.allowed),
        restored=frozenset(mark for rules in sets for mark in rules.restored),
    )


# The keys that rules store. They must never change.


@lru_cache(maxsize=4096)
def path_keys(path: str, root: str) -> frozenset[int]:
    """Return the keys of a note's path. One survives a move of the agent's folder or the home."""
    keys = {key("path", path)}
    for name, folder in (("claude", root), ("home", os.path.expanduser("~"))):
        for inner, outer in ((path, folder), (real_path(path), real_path(folder))):
            if is_within(inner, outer):
                keys.add(key("place", name, inner[len(outer) :].replace(os.sep, "/")))
    return frozenset(keys)


def _path_keys_anywhere(path: str) -> list[int]:
    """Return the keys that a path would have, whichever of its folders was the agent's."""
    names = path.replace("\\", "/").split("/")[-12:]
    # Below the agent's folder, a note's path has at least three names.
    endings = ["/".join(names[start:]) for start in range(1, len(names) - 2)]
    return [key("place", "claude", f"/{ending}") for ending in endings]


def content_key(text: str) -> int:
    """Return the key of a note's content."""
    return key("note", text)


def title_key(title: str) -> int:
    """Return the key that hides a title which may repeat a forgotten prompt."""
    return key("title", title)


def queued_key(prompt: Message) -> int:
    """Return a key that a queued prompt shares with its copy in a fork, unlike its own key."""
    return key("queued", str(prompt.time), normalize(prompt.text).strip()[:200])


def sent_key(line: str, time: int, folder: str) -> int:
    """Return a key for one line of a queued prompt, which holds once it is sent under a new id."""
    return key("sent", squeeze(line), str(time // HOUR_MS), folder)


def without_fork_suffix(title: str) -> str:
    """Remove what an agent adds to the title of a fork, such as " (Branch 2)"."""
    return re.sub(_FORK_SUFFIX, "", title)


def _from_hex(texts: Iterable[Iterable[str]]) -> frozenset[int]:
    return frozenset(from_hex(text) for some in texts for text in some)


class Rules:
    """A set of rules, ready to be asked. `root` is the folder by which notes' paths are keyed."""

    def __init__(self, root: str, stored: RuleSet) -> None:
        self.root = root
        self.stored = stored
        self.forget = sorted(stored.forget, key=lambda rule: (rule.made, rule.serial, rule))
        self.ignore = sorted(stored.ignore, key=lambda rule: (rule.made, rule.serial, rule))
        self.keys = _from_hex(rule.keys for rule in self.forget)
        self.note_keys = self.keys | _from_hex(rule.notes for rule in self.ignore)
        self.phrases = [phrase for rule in self.forget for phrase in rule.phrases]
        self.vanished = {mark for rule in self.forget for mark in rule.vanished}
        self.allowed = _from_hex([stored.allowed])
        self._note_paths = _from_hex(rule.notes for rule in self.forget)
        self._sessions = {session for rule in self.forget for session in rule.sessions}
        # The index notes these, to tell later which rules are new and which were undone.
        self.digests = frozenset(rule.digest for rule in self.forget)
        self.digests |= {rule.digest for rule in self.ignore}

    @property
    def keep_something_out(self) -> bool:
        """Tell whether anything is forgotten or ignored."""
        return bool(self.digests)

    @cached_property
    def _areas(self) -> dict[Ignore, Area]:
        return {rule: rule.area for rule in self.ignore}

    def allows(self, value: str) -> bool:
        """Tell whether the user has said that a value is no secret."""
        return bool(self.allowed) and secret_key(value) in self.allowed

    def ignores(self, workspace: Workspace) -> bool:
        """Tell whether a workspace belongs to an ignored project."""
        return any(area.holds(workspace) for area in self._areas.values())

    def forgets_session(self, transcript: Transcript) -> bool:
        """Tell whether a whole session is forgotten."""
        names = (transcript.name, transcript.session, transcript.subagent)
        return not self._sessions.isdisjoint(names)

    def excludes(self, transcript: Transcript) -> bool:
        """Tell whether a session is forgotten or ignored."""
        return self.forgets_session(transcript) or self.ignores(transcript.workspace)

    def deletes_archived(self, name: str, workspace: Workspace) -> bool:
        """Tell whether an `ignore` previewed this session or note, and still covers it."""
        for rule, area in self._areas.items():
            if name in rule.archives and area.holds(workspace):
                return True
        return False

    def forgets_path(self, path: str, root: str = "") -> bool:
        """Tell whether the note at a path is forgotten."""
        return bool(self.keys) and not self.keys.isdisjoint(path_keys(path, root or self.root))

    def forgets_text(self, text: str) -> bool:
        """Tell whether a text holds a forgotten phrase."""
        return bool(self.phrases) and any(phrase_places(folded(text), self.phrases))

    def forgets_label(self, label: str) -> bool:
        """Tell whether a title or a branch's name is forgotten."""
        return bool(label) and (key("label", label) in self.keys or self.forgets_text(label))

    def forgets_title(self, transcript: Transcript) -> bool:
        """Tell whether a session's title is forgotten, or may repeat a prompt that is."""
        title = transcript.title
        if not title or not self.forget:
            return False
        stem = without_fork_suffix(title)
        is_fork = stem != title  # A fork is named after a prompt, cut to any length.
        if transcript.lost_a_prompt and (is_fork or title_key(stem) in self.keys):
            return True
        return self.forgets_label(title) or self.forgets_label(stem)

    def touches_forgotten_note(self, call: Message, folder: str) -> bool:
        """Tell whether a call that was made in this folder reads or writes a forgotten note."""
        if not self._note_paths or call.form not in CALLS:
            return False
        names = []
        if call.file:
            names = [call.file]
        elif call.form in COMMANDS or call.form is Form.CALL:
            names = re.findall(_MARKDOWN_PATH, call.text)
        for name in names:
            expanded = os.path.expanduser(re.sub(_HOME_VARIABLE, "~", name))
            path = os.path.normpath(os.path.join(folder, expanded))
            keys = [*path_keys(path, self.root), *_path_keys_anywhere(path)]
            if not self._note_paths.isdisjoint(keys):
                return True
        return False

    def forgotten_among(self, messages: Sequence[Message], folder: str) -> set[int]:
        """Return the positions of the forgotten ones among some of a session's messages."""
        if not (self.keys or self.phrases):
            return set()
        links = {call.link for call in messages if self.touches_forgotten_note(call, folder)} - {0}
        forgotten = {at for at, message in enumerate(messages) if message.link in links}
        for positions in _records_in(messages):
            if self._forgets_record([messages[at] for at in positions], folder):
                forgotten.update(positions)
        return forgotten

    def _forgets_record(self, messages: list[Message], folder: str) -> bool:
        """Tell whether one record is forgotten. It goes whole, with all its messages."""
        first = messages[0]
        if first.key in self.keys:
            return True
        if self.keys and first.is_provisional and queued_key(first) in self.keys:
            return True
        if self.keys and first.form in REQUESTS and self._was_forgotten_in_queue(first, folder):
            return True
        if not self.phrases:
            return False
        texts = ["\n".join(message.text for message in messages)]
        texts += [message.file for message in messages if message.file]
        texts += [message.tool for message in messages if message.tool]
        return any(map(self.forgets_text, texts))

    def _was_forgotten_in_queue(self, prompt: Message, folder: str) -> bool:
        """Tell whether a prompt was forgotten while it waited, before it had an id."""
        for line in prompt.text.split("\n"):
            for hours_back in range(_QUEUE_HOURS + 1):
                if sent_key(line, prompt.time - hours_back * HOUR_MS, folder) in self.keys:
                    return True
        return False


def _records_in(messages: Sequence[Message]) -> Iterator[list[int]]:
    """Yield the positions of each record's messages."""

    def record_at(position: int) -> tuple[int, tuple[int, int]]:
        return messages[position].line, messages[position].identity

    for _, positions in groupby(range(len(messages)), key=record_at):
        yield list(positions)
