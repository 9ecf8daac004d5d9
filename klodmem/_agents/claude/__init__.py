"""Claude Code."""

import os
import re
from collections.abc import Mapping
from typing import Any

from klodmem._agents.base import Agent, Reader, Retention, option
from klodmem._agents.claude import folders
from klodmem._agents.claude.processes import ancestors
from klodmem._agents.claude.prompt_log import PromptLog
from klodmem._agents.claude.settings import ClaudeSettings
from klodmem._agents.claude.transcript import Records
from klodmem._config import Places
from klodmem._disk.files import read_json, read_text
from klodmem._disk.listing import Listing
from klodmem._model import Caller, Source, SourceFile, Transcript

_USUAL_DAYS = 30
_FROM_DESKTOP = re.compile(r'"entrypoint": ?"(?:claude-desktop|local-agent)')


class Claude(Agent):
    name = "claude"
    title = "Claude Code"
    variable = "CLAUDE_CONFIG_DIR"
    default_folder = ".claude"
    history_pattern = "projects"
    instruction_files = ("CLAUDE.md", "CLAUDE.local.md")
    side_files = ("projects/*/*/tool-results/*", "paste-cache/*")
    shell_variable = "CLAUDE_CODE_SESSION_ID"
    registration = "claude mcp add --scope user klodmem -- klodmem"

    def locations(self, places: Places) -> dict[str, tuple[str, str]]:
        return super().locations(places) | folders.movable(places)

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        folders.list_root(listing, Places({self.variable: origin}) if origin else places, origin)

    def list_project(
        self, listing: Listing, places: Places, folder: str, *, is_launch: bool
    ) -> None:
        super().list_project(listing, places, folder, is_launch=is_launch)
        folders.list_project(listing, places, folder)
        if is_launch:
            folders.list_chosen(listing, places, folder)

    def reader(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> Reader:
        reader = PromptLog if found.source is Source.PROMPT_LOG else Records
        return reader(found, transcript, state)

    def resume(self, transcript: Transcript) -> list[str]:
        return ["claude", *option("--resume", transcript.session)]

    def retention(self, root: str, project: str = "") -> Retention:
        if folders.DESKTOP_TASKS in root:
            return Retention()
        days = ClaudeSettings(root, project).get("cleanupPeriodDays")
        if type(days.value) not in (int, float):
            return Retention(_USUAL_DAYS)
        return Retention(
            days.value, days.file if days.value <= _USUAL_DAYS or days.is_managed else ""
        )

    def spares(self, transcript: Transcript) -> bool:
        """Claude Desktop's sessions, also where they lie among the others."""
        return _FROM_DESKTOP.search(read_text(transcript.path, 256 * 1024)) is not None

    def caller(self, client: str, meta: Mapping[str, Any], places: Places) -> Caller | None:
        """The client's own note of its session is right even after /clear. The variable is not."""
        # A launcher may stand between the client and its server, as it always does on Windows.
        notes = (
            read_json(os.path.join(places.claude, "sessions", f"{pid}.json"))
            for pid in ancestors()
            if client
        )
        noted = next((note["sessionId"] for note in notes if "sessionId" in note), None)
        session = noted or places.environ.get(self.shell_variable, "")
        call_id = meta.get("claudecode/toolUseId", "")
        return Caller("", str(session), str(call_id), self.name) if session or call_id else None
