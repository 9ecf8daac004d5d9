"""OpenCode."""

import os

from klodmem._agents.agent import Agent, load, option
from klodmem._config import Places
from klodmem._disk.listing import Listing
from klodmem._model import Source, Transcript


class OpenCode(Agent):
    """OpenCode. All of its sessions are in one SQLite database, whose rows change in place.

    Each session is listed as if it were a file in a folder with the database's path.
    """

    name = "opencode"
    title = "OpenCode"
    variable = "OPENCODE_DB"
    default_folder = ".local/share/opencode"
    shell_variable = "OPENCODE"
    reader_class = "opencode.parts:PartReader"
    history_pattern = "opencode*.db"
    instruction_files = ("AGENTS.md",)
    side_files = ("opencode*.db", "opencode*.db-wal", "tool-output/*")
    servers_key = "mcp"

    def folder(self, places: Places) -> str:
        """Return its data folder, or the one database that the user's variable names."""
        chosen = places.environ.get(self.variable, "")
        return os.path.normpath(os.path.join(_data_folder(places), chosen))

    def locations(self, places: Places) -> dict[str, tuple[str, str]]:
        return super().locations(places) | {
            "opencode_data": (_data_folder(places), "XDG_DATA_HOME"),
            "opencode_config": (_config_folder(places), "XDG_CONFIG_HOME"),
        }

    def has_history(self, root: str) -> bool:
        return os.path.isfile(root) or super().has_history(root)

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        for database in _databases(listing, origin or self.folder(places)):
            template = self.source_file(Source.TRANSCRIPT, origin, database)
            load("opencode.sessions:list_sessions")(listing, template, places)
        if not origin:
            config = _config_folder(places)
            listing.add_optional(self.source_file(Source.INSTRUCTIONS, "", config, "AGENTS.md"))

    def resume(self, transcript: Transcript) -> list[str]:
        return ["opencode", *option("--session", transcript.session)]

    def start_with(self, prompt: str) -> list[str]:
        return ["opencode", *option("--prompt", prompt)]

    def variables_for(self, transcript: Transcript) -> dict[str, str]:
        database = os.path.dirname(transcript.path)
        if transcript.origin or os.path.basename(database) != "opencode.db":
            return {self.variable: database}
        return {}

    def server_configs(self, places: Places) -> list[str]:
        names = ("opencode.json", "opencode.jsonc")
        return [os.path.join(_config_folder(places), name) for name in names]


def _data_folder(places: Places) -> str:
    """Return the folder of OpenCode's databases. It follows the XDG rules on every system."""
    return os.path.join(places.named("XDG_DATA_HOME", "~", ".local", "share"), "opencode")


def _config_folder(places: Places) -> str:
    """Return the folder of OpenCode's settings and instructions."""
    return os.path.join(places.named("XDG_CONFIG_HOME", "~", ".config"), "opencode")


def _databases(listing: Listing, root: str) -> list[str]:
    """Return the database that `root` is, or those in it. Each release channel has its own."""
    # The folder is polled and not watched, since OpenCode's logs and snapshots change constantly.
    if not listing.poll_optional_root(root):
        return []
    if os.path.isfile(root):
        return [root]
    return [
        entry.path
        for entry in listing.entries(root)
        if entry.name.startswith("opencode") and entry.name.endswith(".db")
    ]
