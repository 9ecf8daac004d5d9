"""What the user has told klodmem to forget or ignore, and what that does to a session. Rules hold no text."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from klodmem._disk.files import is_within
from klodmem._disk.projects import Area, real_path
from klodmem._keep.fingerprints import Fingerprint, folded, phrase_places
from klodmem._model import (
    CALLS,
    COMMANDS,
    PROMPTS,
    TURN_OPENERS,
    Form,
    Passage,
    Source,
    Transcript,
    Workspace,
)
from klodmem._text.clean import normalize, squeeze
from klodmem._text.keys import from_hex, key

ASKING = PROMPTS | TURN_OPENERS  # what may also stand in a queue, a log of prompts or a title

_FORK_SUFFIX = re.compile(r"(?: \((?:Branch|Fork)(?: \d+)?\))+\Z", re.IGNORECASE)
_MARKDOWN_PATH = re.compile(r"""(?<![^\s"'<>=])[^\s"'<>=]{1,500}\.(?:md|markdown)\b""")
_HOME_VARIABLE = re.compile(r"\A\$\{?HOME\b\}?")
_NAMING = COMMANDS | {Form.CALL}  # calls whose files are known only from their text
_HOUR = 3_600_000
_QUEUE_HOURS = 3  # for which a prompt may wait in a queue


class Forget(NamedTuple):
    id: str
    made: str
    what: str  # such as "3 messages"
    keys: tuple[str, ...] = ()  # of records, titles, and notes' paths and contents
    sessions: tuple[str, ...] = ()
    phrases: tuple[Fingerprint, ...] = ()
    notes: tuple[
        str, ...
    ] = ()  # the keys of the paths of notes; the calls that read or wrote those go too


class Ignore(NamedTuple):
    project: str
    made: str
    slugs: tuple[str, ...]
    keep: bool  # whether its archive is spared
    folders: tuple[str, ...] = ()
    bare_slugs: tuple[str, ...] = ()
    deep: bool = True  # whether sub-folders count
    archives: tuple[
        str, ...
    ] = ()  # the archive's folders that its preview showed, and no others, are deleted
    notes: tuple[
        str, ...
    ] = ()  # the keys of its memory's contents, which hold wherever that is moved
    birthmarks: tuple[str, ...] = ()  # of its folders, which do too

    @property
    def area(self) -> Area:
        return Area(self.folders, self.slugs, self.bare_slugs, deep=self.deep)


@lru_cache(maxsize=4096)
def path_keys(path: str, root: str) -> frozenset[int]:
    """Identify a note by where it is. One of them survives a move of the agent's folder or of the home."""
    keys = {key("path", path)}
    for name, folder in (("claude", root), ("home", os.path.expanduser("~"))):
        for inner, outer in ((path, folder), (real_path(path), real_path(folder))):
            if is_within(inner, outer):
                keys.add(key("place", name, inner[len(outer) :].replace(os.sep, "/")))
    return frozenset(keys)


def _keys_on_another_machine(path: str) -> list[int]:
    """Where the agent's folder was then is not known, so any ending of three names or more may be the part below it."""
    names = path.replace("\\", "/").split("/")[-12:]
    return [
        key("place", "claude", "/" + "/".join(names[start:])) for start in range(1, len(names) - 2)
    ]


def title_key(title: str) -> int:
    """Hides a title, but only that of a session which has lost a prompt. Another session may have the same."""
    return key("title", title)


def queued_key(prompt: Passage) -> int:
    """A queued prompt's own key holds its session's id. This one is the same in a fork."""
    return key("queued", str(prompt.time), normalize(prompt.text).strip()[:200])


def sent_key(line: str, time: int, folder: str) -> int:
    """Knows a queued prompt again, by one of its lines, once it has been sent under a new id."""
    return key("sent", squeeze(line), str(time // _HOUR), folder)


def without_fork_suffix(title: str) -> str:
    return _FORK_SUFFIX.sub("", title)


def messages(passages: Sequence[Passage]) -> Iterator[list[Passage]]:
    """The passages of each record."""
    return (
        list(parts)
        for _, parts in groupby(
            passages, key=lambda passage: (passage.line, passage.key, passage.time)
        )
    )


class Rules:
    """`root` is the folder by which the keys of notes' paths are made."""

    def __init__(
        self, root: str, forget: Sequence[Forget] = (), ignore: Sequence[Ignore] = ()
    ) -> None:
        self.root, self.forget, self.ignore = root, tuple(forget), tuple(ignore)
        self.keys = frozenset(from_hex(text) for rule in forget for text in rule.keys)
        self.note_keys = self.keys | {from_hex(text) for rule in ignore for text in rule.notes}
        self._carried = frozenset(from_hex(text) for rule in forget for text in rule.notes)
        self.phrases = [phrase for rule in forget for phrase in rule.phrases]
        self._sessions = frozenset(session for rule in forget for session in rule.sessions)
        # One short string for each rule, by which the index notes those it has applied.
        self.marks = frozenset(str(key(repr(rule))) for rule in (*forget, *ignore))

    @cached_property
    def areas(self) -> list[Area]:
        return [rule.area for rule in self.ignore]

    def ignores(self, workspace: Workspace) -> bool:
        return any(area.holds(workspace) for area in self.areas)

    def forgets_session(self, transcript: Transcript) -> bool:
        return not self._sessions.isdisjoint(
            (transcript.name, transcript.session, transcript.subagent)
        )

    def forgets_path(self, path: str, root: str = "") -> bool:
        return bool(self.keys) and not self.keys.isdisjoint(path_keys(path, root or self.root))

    def forgets_text(self, text: str) -> bool:
        return bool(self.phrases) and any(phrase_places(folded(text), self.phrases))

    def deletes_archive(self, transcript: Transcript, place: str) -> bool:
        """A folder that a preview showed is safe again once its session has moved out of that project."""
        # An extra root's rule calls `local` what is filed here under that root.
        places = {place, "local/" + place.partition("/")[2]}
        shown = (
            area
            for rule, area in zip(self.ignore, self.areas, strict=True)
            if places & {*rule.archives}
        )
        return self.forgets_session(transcript) or any(
            area.holds(transcript.workspace) for area in shown
        )

    def carries_note(self, call: Passage, folder: str) -> bool:
        """Whether a call reads or writes a note that is forgotten."""
        if not self._carried or call.form not in CALLS:
            return False
        named = (
            _MARKDOWN_PATH.findall(call.text)
            if call.form in _NAMING and not call.file
            else [call.file]
        )
        for name in filter(None, named):
            path = os.path.normpath(
                os.path.join(folder, os.path.expanduser(_HOME_VARIABLE.sub("~", name)))
            )
            if not self._carried.isdisjoint(
                [*path_keys(path, self.root), *_keys_on_another_machine(path)]
            ):
                return True
        return False

    def apply(
        self, transcript: Transcript, passages: Sequence[Passage]
    ) -> tuple[Transcript, list[Passage]]:
        """A session, or the next part of one, without the messages, title and branches that are forgotten."""
        if (
            transcript.source is Source.PROMPT_LOG
            and self.ignore
            and self.ignores(transcript.workspace)
        ):
            return (
                transcript,
                [],
            )  # each logged prompt names its own folder, and its session may have begun elsewhere
        if not (self.keys or self.phrases):
            return transcript, list(passages)
        kept: list[Passage] = []
        lost_a_prompt = transcript.lost_a_prompt
        note_calls = {call.link for call in passages if self.carries_note(call, transcript.cwd)} - {
            0
        }
        for parts in messages(passages):
            if self._forgets(parts, transcript.cwd):
                lost_a_prompt |= any(part.form in ASKING for part in parts)
            else:
                kept += [part for part in parts if part.link not in note_calls]
        hidden = set(
            filter(self._forgets_label, {transcript.branch, *(passage.branch for passage in kept)})
        )
        transcript = transcript._replace(
            title="" if self._forgets_title(transcript.title, lost_a_prompt) else transcript.title,
            branch="" if transcript.branch in hidden else transcript.branch,
            lost_a_prompt=lost_a_prompt,
        )
        return transcript, [p._replace(branch="") if p.branch in hidden else p for p in kept]

    def _forgets(self, parts: list[Passage], folder: str) -> bool:
        first = parts[0]
        if first.key in self.keys or (first.is_queued and queued_key(first) in self.keys):
            return True
        if self.keys and first.form in ASKING and self._was_forgotten_in_queue(first, folder):
            return True
        return bool(self.phrases) and any(
            map(self.forgets_text, {whole_text(parts), *_names_in(parts)})
        )

    def _was_forgotten_in_queue(self, prompt: Passage, folder: str) -> bool:
        times = [prompt.time - back * _HOUR for back in range(_QUEUE_HOURS + 1)]
        return any(
            sent_key(line, time, folder) in self.keys
            for line in prompt.text.split("\n")
            for time in times
        )

    def _forgets_label(self, label: str) -> bool:
        return bool(label) and (key("label", label) in self.keys or self.forgets_text(label))

    def _forgets_title(self, title: str, lost_a_prompt: bool) -> bool:
        """A fork is named after a prompt, cut to any length."""
        stem = without_fork_suffix(title)
        if lost_a_prompt and (stem != title or title_key(stem) in self.keys):
            return True
        return self._forgets_label(title) or self._forgets_label(stem)


def _names_in(parts: Sequence[Passage]) -> Iterator[str]:
    return (name for part in parts for name in (part.file, part.tool) if name)


def whole_text(parts: Sequence[Passage]) -> str:
    """Of a record, which may hold several messages."""
    return "".join(
        part.text if part.part or not at else f"\n{part.text}" for at, part in enumerate(parts)
    )
