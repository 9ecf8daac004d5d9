"""Claude Code."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from klodmem._agents.agent import Agent, Retention, load, option
from klodmem._agents.claude import folders
from klodmem._agents.claude.settings import ClaudeSettings
from klodmem._config import Places
from klodmem._disk.listing import Listing
from klodmem._model import Caller, Finding, Source, SourceFile, Transcript

if TYPE_CHECKING:
    from klodmem._agents.reader import Reader

_DEFAULT_CLEANUP_DAYS = 30


class Claude(Agent):
    """Claude Code: its command line, its editor extensions and Claude Desktop."""

    name = "claude"
    title = "Claude Code"
    variable = "CLAUDE_CONFIG_DIR"
    default_folder = ".claude"
    shell_variable = "CLAUDE_CODE_SESSION_ID"
    reader_class = "claude.transcript:TranscriptFileReader"
    history_pattern = "projects"
    instruction_files = ("CLAUDE.md", "CLAUDE.local.md")
    side_files = ("projects/*/*/tool-results/*", "paste-cache/*")

    def locations(self, places: Places) -> dict[str, tuple[str, str]]:
        return super().locations(places) | folders.movable_places(places)

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        if origin:
            # The user's variables are about their own folder, and move nothing in an extra root.
            places = Places({self.variable: origin})
        folders.list_root(listing, places, origin)

    def list_project(
        self, listing: Listing, places: Places, folder: str, *, is_launch: bool
    ) -> None:
        super().list_project(listing, places, folder, is_launch=is_launch)
        folders.list_project(listing, places, folder)
        if is_launch:
            folders.list_named_by_settings(listing, places, folder)

    def retention(self, root: str, project: str = "") -> Retention:
        setting = ClaudeSettings(root, project).get("cleanupPeriodDays")
        days = setting.value
        if type(days) not in (int, float):
            return Retention(_DEFAULT_CLEANUP_DAYS)
        # Someone who writes out the default has not asked for their history to be short.
        if setting.is_managed or days < _DEFAULT_CLEANUP_DAYS:
            return Retention(days, chosen_by=setting.file)
        return Retention(days)

    def reader_for(self, found: SourceFile) -> "type[Reader]":
        if found.source is not Source.PROMPT_LOG:
            return super().reader_for(found)
        reader_class: type[Reader] = load("claude.prompt_log:PromptLogReader")
        return reader_class

    def resume(self, transcript: Transcript) -> list[str]:
        return ["claude", *option("--resume", transcript.session)]

    def start_with(self, prompt: str) -> list[str]:
        return ["claude", "--", prompt]

    def add_server_command(self, program: str, env_options: Sequence[str]) -> list[str]:
        return ["claude", "mcp", "add", "--scope", "user", "klodmem", *env_options, "--", program]

    def server_configs(self, places: Places) -> list[str]:
        # By default this file lies beside the agent's folder, and not in it.
        return [os.path.join(places.named(self.variable, "~"), ".claude.json")]

    def check_setup(self, places: Places, folder: str) -> Iterable[Finding]:
        yield from load("claude.setup:check_setup")(places, folder)
        yield from super().check_setup(places, folder)

    def caller(self, client: str, meta: Mapping[str, Any], places: Places) -> Caller | None:
        session = ""
        if client:
            # A server's variable is out of date after /clear, so the client's own note comes first.
            session = load("claude.processes:session_of_client")(places.claude)
        session = session or places.environ.get(self.shell_variable, "")
        call_id = str(meta.get("claudecode/toolUseId", ""))
        if not (session or call_id):
            return None
        return Caller(session=session, call_id=call_id, agent=self.name)
