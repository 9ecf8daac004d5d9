"""Gemini CLI."""

import os
import re
from collections.abc import Sequence

from klodmem._agents.agent import Agent, Retention, option
from klodmem._config import Places
from klodmem._disk.files import read_json, read_text
from klodmem._disk.listing import Listing, project_note
from klodmem._model import Source, SourceFile, Transcript

_DEFAULT_CLEANUP_DAYS = 30
_DAYS_IN_UNIT = {"h": 1 / 24, "d": 1, "w": 7, "m": 30}
_LONGEST_PATH = 4096


class Gemini(Agent):
    """Gemini CLI. Each project has a folder under `tmp`, with its sessions in `chats`."""

    name = "gemini"
    title = "Gemini CLI"
    variable = "GEMINI_CLI_HOME"
    default_folder = ".gemini"
    shell_variable = "GEMINI_CLI"
    reader_class = "gemini.chat:ChatReader"
    history_pattern = "tmp/*/chats/session-*"
    instruction_files = ("GEMINI.md",)
    side_files = (
        "tmp/*/logs.json",
        "tmp/*/shell_history",
        "tmp/*/checkpoint-*.json",
        "tmp/*/chats/*.json",
        "tmp/*/tool-outputs/*/*",
    )

    def folder(self, places: Places) -> str:
        # Its variable stands for the home folder, and not for its own.
        return os.path.join(places.named(self.variable, "~"), self.default_folder)

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        self._list_projects(listing, origin, root)
        if not origin:
            # Under the sandbox of macOS it keeps its sessions here.
            sandboxed = os.path.join(os.path.dirname(root), ".cache", self.default_folder)
            self._list_projects(listing, origin, sandboxed)
        listing.add_optional(self.source_file(Source.INSTRUCTIONS, origin, root, "GEMINI.md"))

    def _list_projects(self, listing: Listing, origin: str, root: str) -> None:
        """Add the sessions and the memory of each project."""
        projects = os.path.join(root, "tmp")
        if not listing.enter_optional_root(projects):
            return
        for entry in listing.entries(projects):
            if listing.watch_if_folder(entry):
                chats = self.source_file(Source.TRANSCRIPT, origin, entry.path, "chats")
                _list_chats(listing, chats)
                self._list_memory(listing, origin, entry.path)

    def _list_memory(self, listing: Listing, origin: str, project_data: str) -> None:
        """Add the notes that Gemini CLI keeps for one project."""
        memory = self.source_file(Source.MEMORY, origin, project_data, "memory")
        if not os.path.isdir(memory.path):
            return
        project = project_root(project_data)
        if project:
            memory = project_note(project, memory.path, Source.MEMORY, self.name)
        listing.add_tree(memory._replace(origin=origin))

    def retention(self, root: str, project: str = "") -> Retention:
        setting: object = read_json(os.path.join(root, "settings.json"))
        for name in ("general", "sessionRetention"):
            setting = setting.get(name) if isinstance(setting, dict) else None
        if not isinstance(setting, dict):
            return Retention(_DEFAULT_CLEANUP_DAYS)
        if setting.get("enabled") is False:
            return Retention()
        max_age = re.fullmatch(r"(\d{1,9})([hdwm])", str(setting.get("maxAge")))  # Such as "30d".
        if not max_age:
            return Retention(_DEFAULT_CLEANUP_DAYS)
        return Retention(int(max_age[1]) * _DAYS_IN_UNIT[max_age[2]])

    def resume(self, transcript: Transcript) -> list[str]:
        return ["gemini", *option("--resume", transcript.session)]

    def start_with(self, prompt: str) -> list[str]:
        # It takes an @ for the start of a file's name even inside a word, unless that is escaped.
        escaped = re.sub(r"(?<!\\)@", r"\\@", prompt)
        return ["gemini", *option("--prompt-interactive", escaped)]

    def variables_for(self, transcript: Transcript) -> dict[str, str]:
        if not transcript.origin:
            return {}
        return {self.variable: os.path.dirname(transcript.origin)}

    def add_server_command(self, program: str, env_options: Sequence[str]) -> list[str]:
        return ["gemini", "mcp", "add", "--scope", "user", "klodmem", program, *env_options]

    def server_configs(self, places: Places) -> list[str]:
        return [os.path.join(self.folder(places), "settings.json")]


def project_root(project_data: str) -> str:
    """Return the project's path that a folder under `tmp` states, or ""."""
    return read_text(os.path.join(project_data, ".project_root"), _LONGEST_PATH).strip()


def _list_chats(listing: Listing, chats: SourceFile) -> None:
    """Add a project's sessions, and their subagents, which lie one folder deeper."""
    entries = listing.entries(chats.path)
    names = {entry.name for entry in entries}
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.name.endswith(".jsonl"):
            listing.add(entry.path, chats)
        elif entry.name.endswith(".json"):
            # Resuming a session in the old format copies it to the new one.
            if entry.name + "l" not in names:
                listing.add(entry.path, chats)
        elif listing.watch_if_folder(entry):
            listing.add_tree(chats._replace(path=entry.path), (".jsonl",))
