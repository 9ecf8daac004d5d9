"""All that decides what may be read, shown and kept. It is read again whenever one of its files changes."""

import glob
import os
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from klodmem._agents import AGENTS, CLAUDE
from klodmem._agents.agent import Agent, Retention
from klodmem._config import Places, Settings, load_settings
from klodmem._disk.files import Stamp, is_within, stamp
from klodmem._disk.projects import cache_period
from klodmem._errors import SettingsError
from klodmem._keep.fingerprints import KnownSecrets, known_secrets
from klodmem._keep.ledger import Ledger
from klodmem._keep.rule_files import load_rules, rule_files, write_rules
from klodmem._keep.rules import Rules
from klodmem._keep.ties import Ties
from klodmem._model import Source, SourceFile, Transcript, Workspace
from klodmem._text.keys import key, to_hex


class Policy:
    def __init__(self, places: Places, settings: Settings, rules: Rules) -> None:
        self.places, self.settings, self.rules = places, settings, rules
        self.ties = Ties(
            places.ties,
            {mark: rule.folders[0] for rule in rules.ignore for mark in rule.birthmarks},
        )
        self.secrets = Ledger(
            places.secrets, int, int, int, int
        )  # the fingerprints of values known to be secret
        if unknown := [name for name in settings.agents if name not in AGENTS]:
            raise SettingsError(
                f"{places.settings}: `agents` may hold {', '.join(AGENTS)}; not {unknown[0][:40]!r}."
            )
        self.agents = [
            agent for agent in AGENTS.values() if agent is CLAUDE or agent.name in settings.agents
        ]

    @cached_property
    def mark(self) -> str:
        """Stands for the settings and rules. The index notes the last one that it obeyed."""
        folders = [agent.locations(self.places) for agent in self.agents]
        chosen = self.settings.notes, self.settings.extra_roots, self.settings.archive
        return str(key(repr((self.places.data, folders, chosen, sorted(self.rules.marks)))))

    def known_secrets(self) -> KnownSecrets:
        return known_secrets(self.secrets.facts())

    def unread_agents(self) -> list[Agent]:
        """Those that have a history on this machine, and are not in the settings."""
        others = (agent for agent in AGENTS.values() if agent not in self.agents)
        return [agent for agent in others if agent.has_history(agent.folder(self.places))]

    def retention(self, agent: str, origin: str = "", project: str = "") -> Retention:
        root = origin or AGENTS[agent].folder(self.places)
        return AGENTS[agent].retention(root, "" if origin else project)

    def archives(self, agent: str, origin: str = "", project: str = "") -> bool:
        """Unless the settings say, a session is archived if nobody has chosen to have it deleted."""
        if self.settings.archive is None:
            return not self.retention(agent, origin, project).chosen_by
        return self.settings.archive

    def hides_transcript(self, transcript: Transcript) -> bool:
        if transcript.source is Source.ARCHIVE and not self._reads_archived(transcript):
            return True
        return self.rules.forgets_session(transcript) or self.rules.ignores(transcript.workspace)

    def _reads_archived(self, transcript: Transcript) -> bool:
        """What the default has archived is shown only while its agent and its root are in the settings."""
        if AGENTS.get(transcript.agent) not in self.agents:
            return False
        origin, patterns = transcript.origin, self.settings.extra_roots
        return (
            transcript.is_kept
            or not origin
            or any(
                origin == p or fnmatchcase(origin, p.replace("**" + os.sep, "*")) for p in patterns
            )
        )

    def hides_note(self, note: SourceFile) -> bool:
        """By where it is and what it is called."""
        rules = self.rules
        if rules.forgets_path(note.path, note.origin) or rules.forgets_text(self._own_path(note)):
            return True
        if not rules.ignore:
            return False
        # One project's settings must not bring in the files of another that is ignored.
        if note.folder and rules.ignores(Workspace("", os.path.dirname(note.path))):
            return True
        writers = self.ties.workspaces_behind(note)
        return rules.ignores(Workspace(note.slug, note.folder)) or (
            bool(writers) and all(map(rules.ignores, writers))
        )

    def _own_path(self, note: SourceFile) -> str:
        """The end of a note's path: what its writer chose, rather than its project or its agent."""
        for root in self.settings.notes:
            if is_within(note.path, root):
                return note.path[len(root) :]
        below_project = note.path.partition(os.sep + note.slug + os.sep)[2]
        return below_project.partition(os.sep)[2] or os.path.basename(note.path)


def roots_matching(pattern: str) -> list[str]:
    """The folders that an entry of `extra_roots` names."""
    if glob.escape(pattern) == pattern or os.path.exists(pattern):
        return [pattern]
    return sorted(filter(os.path.isdir, glob.glob(pattern, recursive=True, include_hidden=True)))


@lru_cache(maxsize=32)
def _data_folders(pattern: str, _period: float) -> list[str]:
    return [os.path.join(root, "klodmem") for root in roots_matching(pattern)]


def _copy_of_rules(places: Places, pattern: str) -> str:
    return os.path.join(places.data, "roots", f"{to_hex(key('root', pattern))}.json")


def _rule_files_of(places: Places, pattern: str) -> list[str]:
    """An extra root's rules hold while it is away, since the archive still has its sessions."""
    folders = filter(os.path.isdir, _data_folders(pattern, cache_period()))
    return [path for folder in folders for path in rule_files(folder)] or [
        _copy_of_rules(places, pattern)
    ]


def copy_rules_of_roots(policy: Policy) -> None:
    places = policy.places
    for pattern in policy.settings.extra_roots:
        rules, copy = (
            load_rules(places.claude, _rule_files_of(places, pattern)),
            _copy_of_rules(places, pattern),
        )
        if rules.marks != load_rules(places.claude, [copy]).marks:
            write_rules(copy, rules)


class PolicyFiles:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._loaded: tuple[list[tuple[str, Stamp | None]], Policy] | None = None

    def current(self) -> Policy:
        """The same object for as long as nothing has changed."""
        if (loaded := self._loaded) and loaded[0] == self._stamps(loaded[1].settings):
            return loaded[1]
        before = stamp(self._places.settings)
        settings = load_settings(self._places.settings)
        _, *rules = self._stamps(settings)
        policy = Policy(
            self._places, settings, load_rules(self._places.claude, [path for path, _ in rules])
        )
        self._loaded = [(self._places.settings, before), *rules], policy
        return policy

    def _stamps(self, settings: Settings) -> list[tuple[str, Stamp | None]]:
        places = self._places
        others = [
            path for pattern in settings.extra_roots for path in _rule_files_of(places, pattern)
        ]
        return [
            (path, stamp(path)) for path in (places.settings, *rule_files(places.data), *others)
        ]
