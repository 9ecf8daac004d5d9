"""pi."""

import os
from collections.abc import Sequence

from klodmem._agents.agent import Agent
from klodmem._config import Places
from klodmem._disk.files import is_within, read_json
from klodmem._disk.listing import Listing
from klodmem._model import Source, Transcript

_SESSIONS_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"


class Pi(Agent):
    """The pi coding agent."""

    name = "pi"
    title = "pi"
    variable = "PI_CODING_AGENT_DIR"
    default_folder = ".pi/agent"
    shell_variable = "PI_CODING_AGENT"
    reader_class = "pi.entries:EntryReader"
    history_pattern = "sessions/--*/*.jsonl"
    instruction_files = ("AGENTS.md",)

    def locations(self, places: Places) -> dict[str, tuple[str, str]]:
        sessions = places.named(_SESSIONS_VARIABLE, self.folder(places), "sessions")
        return super().locations(places) | {"pi_sessions": (sessions, _SESSIONS_VARIABLE)}

    def has_history(self, root: str) -> bool:
        # pi makes no `sessions` folder if its settings name another.
        return super().has_history(root) or bool(_setting(root))

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        # The sessions from before a move stay where they were, so every folder is read.
        folders = [os.path.join(root, "sessions")]
        if not origin:
            listing.poll(os.path.join(root, "settings.json"))
            for chosen in self._chosen_folders(places):
                if os.path.isabs(chosen):
                    folders.append(os.path.normpath(chosen))
        for folder in dict.fromkeys(folders):
            listing.add_sessions(self.source_file(Source.TRANSCRIPT, origin, folder))
        listing.add_optional(self.source_file(Source.INSTRUCTIONS, origin, root, "AGENTS.md"))

    def list_project(
        self, listing: Listing, places: Places, folder: str, *, is_launch: bool
    ) -> None:
        super().list_project(listing, places, folder, is_launch=is_launch)
        # pi takes a relative folder from where it starts. A project's own setting may be a
        # stranger's, so nothing outside the project is read.
        project = os.path.realpath(folder)
        for chosen in [*self._chosen_folders(places), _setting(os.path.join(folder, ".pi"))]:
            sessions = os.path.normpath(os.path.join(folder, chosen))
            if chosen and is_within(os.path.dirname(os.path.realpath(sessions)), project):
                listing.add_sessions(self.source_file(Source.TRANSCRIPT, "", sessions))

    def _chosen_folders(self, places: Places) -> list[str]:
        """Return the folders for sessions that the user's variable and settings name, or ""."""
        by_variable = os.path.expanduser(places.environ.get(_SESSIONS_VARIABLE, ""))
        return [by_variable, _setting(self.folder(places))]

    def resume(self, transcript: Transcript) -> list[str]:
        return ["pi", "--session", transcript.path]

    def start_with(self, prompt: str) -> list[str]:
        return ["pi", "--", prompt]

    def add_server_command(self, program: str, env_options: Sequence[str]) -> list[str]:
        # Without this option, the model could reach the tools only from a script.
        exposure = ["--exposure", "direct"]
        return ["pi", "mcp", "add", *exposure, "klodmem", *env_options, "--", program]

    def server_configs(self, places: Places) -> list[str]:
        return [os.path.join(self.folder(places), "mcp.json")]


def _setting(settings_folder: str) -> str:
    """Return the `sessionDir` in a folder's settings.json, which may be relative, or else ""."""
    chosen = read_json(os.path.join(settings_folder, "settings.json")).get("sessionDir")
    if not isinstance(chosen, str) or "\0" in chosen:
        return ""
    return os.path.expanduser(chosen)
