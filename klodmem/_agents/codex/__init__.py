"""Codex: its command line, desktop app and editor extension."""

import os
from collections.abc import Mapping
from typing import Any

from klodmem._agents.agent import Agent, load
from klodmem._config import Places
from klodmem._disk.listing import Listing
from klodmem._model import Caller, Source, Transcript


class Codex(Agent):
    """Codex. It calls a session a thread, and its file a rollout."""

    name = "codex"
    title = "Codex"
    variable = "CODEX_HOME"
    default_folder = ".codex"
    shell_variable = "CODEX_THREAD_ID"
    reader_class = "codex.rollout:RolloutReader"
    history_pattern = "*sessions/**/rollout-*"
    instruction_files = ("AGENTS.md", "AGENTS.override.md")
    side_files = (
        "history.jsonl",
        "session_index.jsonl",
        "thread_history_*.sqlite*",
        "state_*.sqlite*",
        "attachments/*/*",
    )
    servers_key = "mcp_servers"
    passes_environment_on = False

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        rollouts = []
        for folder in ("sessions", "archived_sessions"):
            sessions = self.source_file(Source.TRANSCRIPT, origin, root, folder)
            rollouts += listing.add_sessions(sessions)
        if rollouts:
            load("codex.threads:add_titles")(listing, root, rollouts)
        for name in self.instruction_files:
            listing.add_optional(self.source_file(Source.INSTRUCTIONS, origin, root, name))
        listing.add_optional_tree(self.source_file(Source.MEMORY, origin, root, "memories"))

    def resume(self, transcript: Transcript) -> list[str]:
        return _thread_command("resume", transcript.session)

    def prepare_resume(self, transcript: Transcript) -> list[str]:
        if os.path.basename(os.path.dirname(transcript.path)) == "archived_sessions":
            return _thread_command("unarchive", transcript.session)
        return []

    def start_with(self, prompt: str) -> list[str]:
        return ["codex", "--", prompt]

    def server_configs(self, places: Places) -> list[str]:
        return [os.path.join(self.folder(places), "config.toml")]

    def caller(self, client: str, meta: Mapping[str, Any], places: Places) -> Caller | None:
        thread = meta.get("threadId") if client else places.environ.get(self.shell_variable)
        if thread:
            return Caller(session=str(thread), agent=self.name)
        return super().caller(client, meta, places)


def _thread_command(action: str, thread: str) -> list[str]:
    """Return a command of Codex for a thread, whose id is never taken for an option."""
    if thread.startswith("-"):
        return ["codex", action, "--", thread]
    return ["codex", action, thread]
