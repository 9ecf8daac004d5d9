"""GitHub Copilot CLI."""

import os

from klodmem._agents.agent import Agent, option
from klodmem._config import Places
from klodmem._disk.files import read_text
from klodmem._disk.listing import Listing
from klodmem._model import Source, Transcript

_WORKSPACE_LIMIT = 8192  # Bytes of workspace.yaml. The title is among its first lines.


class Copilot(Agent):
    """GitHub Copilot CLI. A session is a folder with a log of events, which its subagents share."""

    name = "copilot"
    title = "Copilot CLI"
    variable = "COPILOT_HOME"
    default_folder = ".copilot"
    shell_variable = "COPILOT_CLI"
    reader_class = "copilot.events:EventLogReader"
    history_pattern = "session-state/*/events.jsonl"
    instruction_files = ("AGENTS.md", ".github/copilot-instructions.md", ".github/instructions")
    side_files = (
        "session-store.db*",
        "command-history-state.json",
        "session-state/*/workspace.yaml",
        "session-state/*/checkpoints/*",
    )

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        sessions = os.path.join(root, "session-state")
        if listing.enter_optional_root(sessions):
            for entry in listing.entries(sessions):
                self._list_session(listing, origin, entry.path)
        notes = Source.INSTRUCTIONS
        listing.add_optional(self.source_file(notes, origin, root, "copilot-instructions.md"))
        listing.add_optional_tree(self.source_file(notes, origin, root, "instructions"))

    def _list_session(self, listing: Listing, origin: str, path: str) -> None:
        """Add the log of one entry of `session-state`."""
        session = self.source_file(Source.TRANSCRIPT, origin, path)
        if path.endswith(".jsonl"):
            listing.add(path, session)  # Old versions kept a session in a single file.
            return
        title = _read_title(os.path.join(path, "workspace.yaml"))
        session = session._replace(title=title)
        listing.add(os.path.join(path, "events.jsonl"), session)
        # When a log grows long, its earlier parts are renamed events.1.jsonl and so on.
        for entry in listing.entries(path):
            number = entry.name.removeprefix("events.").removesuffix(".jsonl")
            if number.isdigit():
                listing.add(entry.path, session)

    def resume(self, transcript: Transcript) -> list[str]:
        return ["copilot", *option("--resume", transcript.session)]

    def start_with(self, prompt: str) -> list[str]:
        return ["copilot", *option("--interactive", prompt)]

    def server_configs(self, places: Places) -> list[str]:
        return [os.path.join(self.folder(places), "mcp-config.json")]


def _read_title(workspace_file: str) -> str:
    """Return the first line of the `name` or `summary` in a session's workspace.yaml, or ""."""
    lines = iter(read_text(workspace_file, _WORKSPACE_LIMIT).split("\n"))
    for line in lines:
        field, _, value = line.partition(": ")
        if field not in ("name", "summary"):
            continue
        value = value.strip()
        if value.rstrip("+-") in ("|", ">"):
            return next(lines, "").strip()  # A block of text starts on the next line.
        if value.startswith(("'", '"')):
            return value[1:].removesuffix(value[0])
        return value
    return ""
