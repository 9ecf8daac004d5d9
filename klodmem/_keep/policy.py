"""The one place that decides what may be read, shown and kept: the settings with the rules."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import NamedTuple

from klodmem._agents import AGENTS, CLAUDE
from klodmem._agents.agent import Agent, Retention
from klodmem._config import Places, Settings, current_settings
from klodmem._disk.files import Stamp, below_home, is_within, stamp, write_whole
from klodmem._disk.projects import cache_period
from klodmem._errors import SettingsError
from klodmem._keep.known_secrets import (
    Copy,
    KnownSecrets,
    redactions_of,
    without_copies,
)
from klodmem._keep.ledger import Fact, Ledger
from klodmem._keep.rule_files import encode_rules, load_rules, rule_files
from klodmem._keep.rules import REQUESTS, Rules, RuleSet
from klodmem._keep.ties import Ties
from klodmem._model import Message, Source, SourceFile, Transcript, Workspace
from klodmem._text.keys import key, to_hex

_SAVED_NOTE_NAME = r"\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{6}\.md"


class Kept(NamedTuple):
    """A message that no rule forgets."""

    position: int  # among the messages that were filtered
    shown: Message  # without any known secret
    archived: Message  # with those that could be a word or a name left in


class Filtered(NamedTuple):
    """What the rules and the known secrets leave of a session, or of the next part of one."""

    shown: Transcript
    archived: Transcript
    kept: list[Kept]
    doubtful: set[str]  # the known secrets that are left in the messages for the archive


class Policy:
    """The settings and rules as they stood at one moment."""

    def __init__(self, places: Places, settings: Settings, rules: RuleSet) -> None:
        for name in settings.agents:
            if name not in AGENTS:
                problem = f"`agents` may hold {', '.join(AGENTS)}; not {name[:40]!r}"
                raise SettingsError(f"{places.settings}: {problem}.")
        self.places = places
        self.settings = settings
        self.rules = Rules(places.claude, rules)
        self.agents = [
            agent for agent in AGENTS.values() if agent is CLAUDE or agent.name in settings.agents
        ]
        ignored = {id: rule.folders[0] for rule in self.rules.ignore for id in rule.folder_ids}
        self.ties = Ties(places.ties, ignored)
        self.secrets = Ledger(places.secrets, int, int, int, int)  # of fingerprints

    def __reduce__(self) -> tuple[type["Policy"], tuple[Places, Settings, RuleSet]]:
        """Have a worker build the policy anew, so that it refers to the worker's own agents."""
        return Policy, (self.places, self.settings, self.rules.stored)

    def with_rules(self, rules: RuleSet) -> "Policy":
        """Return the same settings with other rules, to try those out."""
        return Policy(self.places, self.settings, rules)

    @cached_property
    def digest(self) -> str:
        """Return a hash of the settings and rules. The index notes the last one it followed."""
        rules = sorted(self.rules.digests), self.relaxations, sorted(self.rules.stored.restored)
        return str(key(self.settings_digest, repr(rules)))

    @cached_property
    def settings_digest(self) -> str:
        """Return a hash of the settings that decide what is read and archived."""
        settings = self.settings
        folders = [agent.locations(self.places) for agent in self.agents]
        chosen = settings.notes, settings.extra_roots, settings.archive, settings.archive_folder
        return str(key(repr((self.places.data, folders, chosen))))

    @cached_property
    def relaxations(self) -> str:
        """Return a text that changes when something that was kept out may come back."""
        stored = self.rules.stored
        if not (stored.undone or stored.allowed):
            return ""
        return to_hex(key(*sorted(stored.undone | stored.allowed)))

    def known_secrets(self) -> KnownSecrets:
        """Return the matcher for the secrets that are known now, less the allowed ones."""
        return _matcher(self.secrets.facts(), self.rules.allowed)

    # Agents and their folders

    def unread_agents(self) -> list[Agent]:
        """Return the agents that have a history on this machine and are not in the settings."""
        others = [agent for agent in AGENTS.values() if agent not in self.agents]
        return [agent for agent in others if agent.has_history(agent.folder(self.places))]

    def root_of(self, agent: str, origin: str) -> str:
        """Return the folder in which an agent's files lie."""
        return origin or AGENTS[agent].folder(self.places)

    def root_hash(self, agent: str, origin: str) -> str:
        """Return a hash of that folder, which stays the same if the home folder moves."""
        return to_hex(key("root", below_home(self.root_of(agent, origin))))

    def retention(self, agent: str, origin: str = "", project: str = "") -> Retention:
        """Return how long an agent keeps the sessions of a project."""
        if origin:
            project = ""  # Its settings are on another machine.
        return AGENTS[agent].retention(self.root_of(agent, origin), project)

    def archives(self, agent: str, origin: str = "", project: str = "") -> bool:
        """Tell whether such sessions are copied: by default, unless someone wants them deleted."""
        if self.settings.archive is None:
            return not self.retention(agent, origin, project).chosen_by
        return self.settings.archive

    def reads_agent(self, name: str) -> bool:
        """Tell whether an agent is turned on."""
        return AGENTS.get(name) in self.agents

    def reads_root(self, origin: str) -> bool:
        """Tell whether an extra root is in the settings. The agents' own folders always are."""
        if not origin:
            return True
        for pattern in self.settings.extra_roots:
            if origin == pattern or fnmatchcase(origin, pattern.replace("**" + os.sep, "*")):
                return True
        return False

    def can_tell_if_gone(self, agent: str, origin: str, root_hash: str) -> bool:
        """Tell whether an archived transcript that is not listed has vanished.

        It may only be that its agent or root is turned off, not mounted, or another profile's.
        """
        if self.settings.archive is False:
            return False  # Nothing is written then, so nothing can be recorded.
        if not (self.reads_agent(agent) and self.reads_root(origin)):
            return False
        if origin and not AGENTS[agent].has_history(origin):
            return False
        return root_hash == self.root_hash(agent, origin)

    # Notes

    def excludes_note(self, note: SourceFile) -> bool:
        """Tell whether a note is forgotten or ignored, going by its place and its file's name."""
        rules = self.rules
        if rules.forgets_path(note.path, note.origin):
            return True
        if rules.phrases and rules.forgets_text(self.chosen_part_of_path(note)):
            return True
        if not rules.ignore:
            return False
        # One project's settings must not bring in the files of another that is ignored.
        if note.folder and rules.ignores(Workspace("", os.path.dirname(note.path))):
            return True
        if rules.ignores(Workspace(note.slug, note.folder)):
            return True
        writers = self.ties.writers_of(note)
        return bool(writers) and all(map(rules.ignores, writers))

    def archives_note(self, note: SourceFile) -> bool:
        """Tell whether a note is copied. Those in an extra root are another profile's to copy."""
        return not note.origin and self.archives(note.agent or CLAUDE.name)

    def is_saved_note(self, path: str) -> bool:
        """Tell whether `klodmem save` wrote this file. Any other in its folder is the user's."""
        folder, name = os.path.split(path)
        if folder != self.places.saved or os.path.islink(path):
            return False
        return re.fullmatch(_SAVED_NOTE_NAME, name) is not None

    def chosen_part_of_path(self, note: SourceFile) -> str:
        """Return the end of a note's path that its writer chose, and no program."""
        if self.is_saved_note(note.path):
            return ""
        for root in self.settings.notes:
            if is_within(note.path, root):
                return note.path[len(root) :]
        below_project = note.path.partition(os.sep + note.slug + os.sep)[2]
        below_memory = below_project.partition(os.sep)[2]
        return below_memory or os.path.basename(note.path)

    # Sessions

    def filter(
        self, transcript: Transcript, messages: Sequence[Message], secrets: KnownSecrets
    ) -> Filtered:
        """Take what is forgotten, and the known secrets, out of some of a session's messages."""
        rules = self.rules
        copies = [secrets.copies_in(message.text) for message in messages]
        shown = list(map(_without_secrets, messages, copies))
        forgotten = rules.forgotten_among(shown, transcript.cwd)
        if any(messages[position].form in REQUESTS for position in forgotten):
            transcript = transcript._replace(lost_a_prompt=True)

        kept = []
        doubtful: set[str] = set()
        for position, message in enumerate(messages):
            if position in forgotten:
                continue
            archived = shown[position]
            if copies[position] and not rules.forgets_text(message.text):
                random = secrets.to_destroy(copies[position])
                archived = _without_secrets(message, random)
                doubtful.update(copy.value for copy in copies[position] - random)
            kept.append(Kept(position, shown[position], archived))

        for branch in {message.branch for message in messages}:
            kept = self._filter_branch(kept, branch, secrets)
        return Filtered(*self._filter_labels(transcript, secrets), kept, doubtful)

    def _filter_labels(
        self, transcript: Transcript, secrets: KnownSecrets
    ) -> tuple[Transcript, Transcript]:
        """Return a session with its title and branch as they are shown, and as archived."""
        if self.rules.forgets_title(transcript):
            transcript = transcript._replace(title="")
        shown_title, archived_title = self._filter_label(transcript.title, secrets)
        shown_branch, archived_branch = self._filter_label(transcript.branch, secrets)
        return (
            transcript._replace(title=shown_title, branch=shown_branch),
            transcript._replace(title=archived_title, branch=archived_branch),
        )

    def _filter_label(self, label: str, secrets: KnownSecrets) -> tuple[str, str]:
        """Return a title or a branch's name as it is shown, and as it is archived."""
        if self.rules.forgets_label(label):
            return "", ""
        return secrets.remove_from(label), secrets.remove_from(label, only_random=True)

    def _filter_branch(self, kept: list[Kept], branch: str, secrets: KnownSecrets) -> list[Kept]:
        """Filter the name of one branch, in the messages that were written on it."""
        shown, archived = self._filter_label(branch, secrets)
        if shown == branch:
            return kept
        changed = []
        for item in kept:
            if item.shown.branch == branch:
                item = item._replace(
                    shown=item.shown._replace(branch=shown),
                    archived=item.archived._replace(branch=archived),
                )
            changed.append(item)
        return changed

    def excludes(self, transcript: Transcript) -> bool:
        """Tell whether nothing of a transcript may be shown."""
        if transcript.source is Source.ARCHIVE and not self.reads_agent(transcript.agent):
            return True
        return self.rules.excludes(transcript)


def _without_secrets(message: Message, copies: set[Copy]) -> Message:
    """Remove these copies from a message, and record that they were removed."""
    if not copies:
        return message
    return message._replace(
        text=without_copies(message.text, copies),
        file=without_copies(message.file, copies),
        redactions=message.redactions + redactions_of(copies, message.line),
    )


@lru_cache(maxsize=2)
def _matcher(fingerprints: frozenset[Fact], allowed: frozenset[int]) -> KnownSecrets:
    return KnownSecrets(values for values in fingerprints if values[-1] not in allowed)


# Loading it. The rules in an extra root's `klodmem` folder count too.


def is_pattern(path: str) -> bool:
    """Tell whether a path holds a wildcard."""
    return any(character in path for character in "*?[")


def roots_matching(pattern: str) -> list[str]:
    """Return the folders that an entry of `extra_roots` names."""
    if not is_pattern(pattern) or os.path.exists(pattern):
        return [pattern]

    import glob  # Few users have a pattern.

    matches = glob.glob(pattern, recursive=True, include_hidden=True)
    return sorted(filter(os.path.isdir, matches))


@lru_cache(maxsize=32)
def _data_folders(pattern: str, _period: float) -> list[str]:
    return [os.path.join(root, "klodmem") for root in roots_matching(pattern)]


def _copy_of_rules(places: Places, pattern: str) -> str:
    """Return the path of our copy of an extra root's rules."""
    return os.path.join(places.data, "roots", f"{to_hex(key('root', pattern))}.json")


def _rule_files_of(places: Places, pattern: str) -> list[str]:
    """List an extra root's rules. While it is away our copy stands in, as we have its sessions."""
    paths = []
    for folder in _data_folders(pattern, cache_period()):
        if os.path.isdir(folder):
            paths += rule_files(folder)
    return paths or [_copy_of_rules(places, pattern)]


def copy_rules_of_roots(policy: Policy) -> None:
    """Bring our copies of the extra roots' rules up to date."""
    for pattern in policy.settings.extra_roots:
        rules = load_rules(_rule_files_of(policy.places, pattern))
        copy = _copy_of_rules(policy.places, pattern)
        if rules != load_rules([copy]):
            write_whole(copy, encode_rules(rules))


class PolicyLoader:
    """Reads the policy again whenever one of its files has changed."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._loaded: tuple[Policy, dict[str, Stamp | None]] | None = None

    def current(self) -> Policy:
        """Return the policy. It is the same object for as long as nothing has changed."""
        places = self._places
        settings_stamp = {places.settings: stamp(places.settings)}
        if self._loaded:
            policy, stamps = self._loaded
            if stamps == settings_stamp | self._rule_stamps(policy.settings):
                return policy

        # Each file is stamped before it is read, so that a change meanwhile is seen next time.
        settings = current_settings(places)
        rule_stamps = self._rule_stamps(settings)
        policy = Policy(places, settings, load_rules(rule_stamps))
        self._loaded = policy, settings_stamp | rule_stamps
        return policy

    def _rule_stamps(self, settings: Settings) -> dict[str, Stamp | None]:
        """Return every file of rules that counts, each with its present stamp."""
        paths = rule_files(self._places.data)
        for pattern in settings.extra_roots:
            paths += _rule_files_of(self._places, pattern)
        return {path: stamp(path) for path in paths}
