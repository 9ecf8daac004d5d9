"""What klodmem knows of an agent without reading a record: its folders and its commands.

Every search loads this module and each agent's package, in order to list files. So they import no
reader. An agent names its reader in `reader_class`, and that is loaded when a file must be read.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from klodmem._config import Places
from klodmem._disk.files import printable
from klodmem._disk.listing import Listing
from klodmem._model import Caller, Finding, Source, SourceFile, Transcript
from klodmem._text.keys import key, to_hex

if TYPE_CHECKING:
    from klodmem._agents.reader import Reader


class Retention(NamedTuple):
    """How long an agent keeps a transcript after the last write to it."""

    days: float | None = None  # None if the agent has no clean-up.
    chosen_by: str = ""  # The settings file, if someone has asked for early deletion there.


class Agent(ABC):
    """A coding agent whose sessions and notes klodmem can read."""

    name: ClassVar[str]  # As written in settings and filters.
    title: ClassVar[str]  # As written in sentences.
    variable: ClassVar[str]  # The environment variable that moves its folder.
    default_folder: ClassVar[str]  # Relative to the home folder.
    shell_variable: ClassVar[str]  # A variable that it sets for the commands that it runs.
    reader_class: ClassVar[str]  # As "module:Class", relative to this package.
    # A glob that has a match in a folder only if that folder holds this agent's sessions.
    history_pattern: ClassVar[str]
    # The files and folders in a project from which it takes instructions.
    instruction_files: ClassVar[tuple[str, ...]]
    # Globs for the other files in its folder that repeat the text of its transcripts.
    side_files: ClassVar[tuple[str, ...]] = ()
    # The key under which its configuration lists MCP servers.
    servers_key: ClassVar[str] = "mcpServers"
    # Whether an MCP server gets the agent's own environment variables.
    passes_environment_on: ClassVar[bool] = True

    # Folders and files

    def folder(self, places: Places) -> str:
        """Return the folder in which the agent keeps its files."""
        return places.named(self.variable, "~", self.default_folder)

    def locations(self, places: Places) -> dict[str, tuple[str, str]]:
        """Return the places that a variable can move, by name, as a path and that variable."""
        return {f"{self.name}_folder": (self.folder(places), self.variable)}

    def has_history(self, root: str) -> bool:
        """Return whether a folder holds sessions of this agent."""
        import glob  # A search asks this only if it finds nothing, or there are extra roots.

        matches = glob.iglob(self.history_pattern, root_dir=root, recursive=True)
        return any(matches)

    @abstractmethod
    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        """Add the files of the extra root `origin`, or if that is empty, of the agent's folder."""

    def list_project(
        self, listing: Listing, places: Places, folder: str, *, is_launch: bool
    ) -> None:
        """Add the agent's files that lie in a project's folder, or that its settings name.

        `is_launch` is true if a session began in this very folder, rather than below it.
        """
        for name in self.instruction_files:
            listing.add_from_project(folder, name, Source.INSTRUCTIONS, self.name)

    def source_file(self, source: Source, origin: str, *path: str) -> SourceFile:
        """Describe a file or folder of this agent, for a listing to fill in."""
        return SourceFile(os.path.join(*path), source, self.name, origin)

    def retention(self, root: str, project: str = "") -> Retention:
        """Return when the agent's clean-up deletes the sessions of a project."""
        return Retention()

    def reader_for(self, found: SourceFile) -> "type[Reader]":
        """Load the class that reads a file."""
        reader_class: type[Reader] = load(self.reader_class)
        return reader_class

    def reader(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> "Reader":
        """Return a reader for a file, which goes on from `transcript` and `state`."""
        return self.reader_for(found)(found, transcript, state)

    # Commands

    @abstractmethod
    def resume(self, transcript: Transcript) -> list[str]:
        """Return the command that reopens a session."""

    def prepare_resume(self, transcript: Transcript) -> list[str]:
        """Return a command that must run before `resume`'s, or an empty list."""
        return []

    @abstractmethod
    def start_with(self, prompt: str) -> list[str]:
        """Return the command that opens a new session with a first prompt."""

    def variables_for(self, transcript: Transcript) -> dict[str, str]:
        """Return the variables with which the agent finds a session in an extra root."""
        if not transcript.origin:
            return {}
        return {self.variable: transcript.origin}

    # klodmem's server

    def add_server_command(self, program: str, env_options: Sequence[str]) -> list[str]:
        """Return the command that registers `program` as an MCP server for all projects."""
        return [self.name, "mcp", "add", "klodmem", *env_options, "--", program]

    @abstractmethod
    def server_configs(self, places: Places) -> list[str]:
        """Return the files in which `add_server_command` may have registered the server."""

    def check_setup(self, places: Places, folder: str) -> Iterable[Finding]:
        """Check how the agent starts klodmem's server, for a session in `folder`."""
        findings: Iterable[Finding] = load("registration:check_variables")(self, places)
        return findings

    def caller(self, client: str, meta: Mapping[str, Any], places: Places) -> Caller | None:
        """Return who is asking, or None if it is not this agent.

        `client` is the MCP client's name, such as "codex-mcp-client". It is empty for a command.
        """
        if client:
            is_caller = self.name in re.split(r"[\W_]", client.lower())
        else:
            is_caller = self.shell_variable in places.environ
        return Caller(agent=self.name) if is_caller else None


def load(name: str) -> Any:
    """Import what "module:attribute" names in this package."""
    module, _, attribute = name.partition(":")
    return getattr(import_module(f"klodmem._agents.{module}"), attribute)


def hashed_name(session: str) -> str:
    """Return a transcript's name for a session id that starts with the time.

    A ref uses the first few characters of the name, which such ids share for about a minute.
    """
    return to_hex(key("session", session))


def option(name: str, value: str) -> list[str]:
    """Return an option and its value as words, so that the value is never taken for an option."""
    if value.startswith("-"):
        return [f"{name}={value}"]
    return [name, value]


def file_stem(path: str) -> str:
    """Return a file's name up to the first dot or space.

    So a sync tool's `ID.sync-conflict-1.jsonl` or `ID (1).jsonl` counts as a copy of session ID.
    """
    name = printable(os.path.basename(path))
    return name.partition(".")[0].partition(" ")[0]
