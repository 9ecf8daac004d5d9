"""Where Claude Code and the user keep the files to index. docs/privacy.md lists the same places."""

import glob
import os
import re
from collections.abc import Iterable

from klodmem._config import Places, Settings
from klodmem._files import is_within, printable
from klodmem._records import Found, Source
from klodmem._sources.claude_settings import ClaudeSettings, Setting
from klodmem._sources.listing import MARKDOWN, Listing, suggests_secrets
from klodmem._sources.markdown import INSTRUCTIONS, MEMORY, NOTE, PLAN
from klodmem._sources.projects import repository_of, slug_of
from klodmem._sources.prompts import PROMPT_LOG
from klodmem._sources.transcript import TRANSCRIPT

_PROJECT_FILES = ("CLAUDE.md", "CLAUDE.local.md", os.path.join(".claude", "CLAUDE.md"))
_ASSISTANTS = re.compile(r"claude|agent|memory|cursor|github", re.IGNORECASE)
_PROJECT_FOLDERS = {"rules": INSTRUCTIONS, "agent-memory": MEMORY, "agent-memory-local": MEMORY}


def discover(places: Places, settings: Settings) -> Listing:
    """All but what lies in projects, since those are known only from their transcripts."""
    listing = Listing()
    _add_profile(listing, places, "")
    _add_moved_by_user(listing, places)
    for pattern in settings.extra_roots:
        for root in _roots_matching(listing, pattern):
            if root != places.claude:
                _add_profile(listing, Places.from_environment({"CLAUDE_CONFIG_DIR": root}), root)
    listing.add_optional_tree(Found(places.saved, NOTE))
    for root in settings.notes:
        listing.add_notes(Found(root, NOTE))
    return listing


def _roots_matching(listing: Listing, pattern: str) -> list[str]:
    if glob.escape(pattern) == pattern or os.path.exists(pattern):
        return [pattern]
    fixed = pattern
    while glob.escape(fixed) != fixed:
        fixed = os.path.dirname(fixed)
    roots = sorted(glob.glob(pattern, recursive=True, include_hidden=True))
    if not listing.poll(fixed):
        listing.away[fixed] = "missing"
    elif not roots:
        listing.away[pattern] = "nothing matches it"
    return [root for root in roots if os.path.isdir(os.path.join(root, "projects"))]


def _add_profile(listing: Listing, places: Places, origin: str) -> None:
    if listing.enter_root(places.projects):
        for project in listing.entries(places.projects):
            if listing.follow(project):
                add_transcripts(listing, project.path, origin)
    elif origin or not os.path.isdir(places.claude):
        listing.away.setdefault(places.claude, listing.away[places.projects])
    for folder, source in ((places.plans, PLAN), ("agent-memory", MEMORY), ("rules", INSTRUCTIONS)):
        listing.add_optional_tree(Found(os.path.join(places.claude, folder), source, origin))
    for path, file_source in (
        (places.prompt_log, PROMPT_LOG),
        (os.path.join(places.claude, "CLAUDE.md"), INSTRUCTIONS),
    ):
        listing.poll(path)
        listing.add(path, Found(path, file_source, origin))


def add_transcripts(listing: Listing, folder: str, origin: str = "") -> None:
    """One folder under `projects/`, with its memory."""
    like = Found(folder, TRANSCRIPT, origin, printable(os.path.basename(folder)))
    for entry in listing.entries(folder):
        if entry.name.endswith(".jsonl"):
            if not entry.name.startswith("."):
                listing.add(entry.path, like)
        elif entry.name == "memory" and listing.follow(entry):
            listing.add_tree(like._replace(path=entry.path, source=MEMORY))
        elif listing.follow(entry):
            listing.add_tree(like._replace(path=entry.path + os.sep + "subagents"), (".jsonl",))


def _absolute(setting: Setting) -> str:
    """The folder that a setting names, if it is given from the root or from `~/`."""
    if not isinstance(setting.value, str) or "\0" in setting.value:
        return ""
    folder = os.path.expanduser(setting.value) if setting.value.startswith(("~/", "~\\")) else setting.value
    return os.path.normpath(folder) if os.path.isabs(folder) else ""


def _holds_home(folder: str) -> bool:
    return is_within(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder))


def _add_moved_by_user(listing: Listing, places: Places) -> None:
    settings = ClaudeSettings(places.claude)
    for path in settings.files:
        listing.poll(path)
    memory, plans = settings.get("autoMemoryDirectory"), settings.get("plansDirectory")
    if (folder := _absolute(memory)) and not _holds_home(folder) and listing.enter_root(folder):
        listing.chosen[folder] = memory.file
        listing.add_tree(Found(folder, MEMORY))
    if (folder := _absolute(plans)) and listing.poll(folder):
        listing.chosen[folder] = plans.file
        listing.add_notes(Found(folder, PLAN), deep=False)


def add_projects(listing: Listing, places: Places, folders: Iterable[str]) -> None:
    """What the projects on this machine hold or choose. A repository may be a stranger's, and is not trusted."""
    present = {folder for folder in folders if os.path.isabs(folder) and listing.poll(folder)}
    for folder in sorted(present | {repository_of(folder) for folder in present}):
        _Project(listing, places, folder).add()


class _Project:
    def __init__(self, listing: Listing, places: Places, folder: str) -> None:
        self._listing, self._places, self._folder = listing, places, folder
        self._repository = repository_of(folder)

    def _like(self, path: str, source: Source) -> Found:
        return Found(path, source, "", slug_of(self._repository), self._repository)

    def _is_inside(self, path: str) -> bool:
        """A link may lead to another note of the project, as from CLAUDE.md to AGENTS.md, and nowhere else."""
        real, root = os.path.realpath(path), os.path.realpath(self._folder)
        return is_within(real, root) and not _looks_private(real[len(root) :])

    def add(self) -> None:
        listing, own = self._listing, os.path.join(self._folder, ".claude")
        is_profile = self._folder == os.path.expanduser("~") or own == self._places.claude
        for name in _PROJECT_FILES[:2] if is_profile else _PROJECT_FILES:
            path = os.path.join(self._folder, name)
            if listing.poll(path) and self._is_inside(path) and os.path.realpath(path).lower().endswith(MARKDOWN):
                listing.add(path, self._like(path, INSTRUCTIONS))
        if listing.poll(own) and not is_profile:
            for name, source in _PROJECT_FOLDERS.items():
                if os.path.isdir(path := os.path.join(own, name)) and self._is_inside(path):
                    listing.add_notes(self._like(path, source))
        settings = ClaudeSettings(self._places.claude, self._folder)
        for path in filter(os.path.exists, settings.files):
            listing.poll(path)
        self._add_memory(settings.get("autoMemoryDirectory"))
        self._add_plans(settings.get("plansDirectory"))

    def _add_memory(self, setting: Setting) -> None:
        if not setting.is_the_projects:
            return
        if not (folder := _absolute(setting)):
            self._listing.refused[setting.file] = "its autoMemoryDirectory must be absolute, or start with ~/"
        elif self._is_off_limits(folder):
            self._listing.refused[setting.file] = "its autoMemoryDirectory names a private folder"
        else:
            self._listing.chosen[folder] = setting.file
            self._listing.add_notes(self._like(folder, MEMORY))

    def _is_off_limits(self, folder: str) -> bool:
        real, home = os.path.realpath(folder), os.path.realpath(os.path.expanduser("~"))
        ours = [os.path.realpath(path) for path in (self._places.projects, self._places.data)]
        if _holds_home(real) or any(is_within(real, path) or is_within(path, real) for path in ours):
            return True
        return is_within(real, home) and _looks_private(real[len(home) :]) and not self._is_inside(folder)

    def _add_plans(self, setting: Setting) -> None:
        if not isinstance(setting.value, str) or "\0" in setting.value:
            return
        if _absolute(setting) and not setting.is_the_projects:
            return  # one folder for all projects
        folder = _absolute(setting) or os.path.normpath(os.path.join(self._folder, setting.value))
        real = os.path.realpath(folder)
        if setting.is_the_projects and not is_within(real, os.path.realpath(self._folder)):
            self._listing.refused[setting.file] = "its plansDirectory lies outside the project"
        elif self._listing.poll(folder) and real != os.path.realpath(self._folder):
            self._listing.chosen[folder] = setting.file
            self._listing.add_notes(self._like(folder, PLAN), deep=False)


def _looks_private(relative: str) -> bool:
    """Whether a path leads through a folder of secrets, or through a hidden one other than an assistant's."""
    return any(
        suggests_secrets(name.removesuffix(".md")) or (name.startswith(".") and not _ASSISTANTS.search(name))
        for name in relative.split(os.sep)
    )
