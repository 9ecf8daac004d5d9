"""Registering klodmem's server with an agent, and checking that it finds the user's folders.

A server that starts without the user's `KLODMEM_HOME` has none of their `forget` rules, and would
give forgotten text to the model.
"""

import os
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator
from typing import Any

from klodmem._agents import AGENTS, CLAUDE
from klodmem._agents.agent import Agent
from klodmem._agents.fields import table, tables
from klodmem._config import Places, load_settings
from klodmem._disk.files import read_json, read_text
from klodmem._errors import SettingsError
from klodmem._model import Finding
from klodmem._text.quoting import quote

_LARGEST_CONFIG = 8 * 1024 * 1024


def registration_command(agent: Agent, places: Places) -> str:
    """Return the shell command that gives an agent the server, with the variables that it needs."""
    env_options = []
    for variable in _paths_by_variable(places, _agents_read(places)):
        if places.environ.get(variable):
            # The agent starts the server in another folder, so the path must be absolute.
            env_options += ["--env", f"{variable}={places.named(variable)}"]
    words = agent.add_server_command(_klodmem_program(), env_options)
    return " ".join(word if shlex.quote(word) == word else quote(word) for word in words)


def _klodmem_program() -> str:
    """Return `klodmem`, or this program's path if that name is not on the PATH."""
    running = os.path.abspath(sys.argv[0])
    is_installed_command = os.path.basename(running) in ("klodmem", "klodmem.exe")
    if is_installed_command and not shutil.which("klodmem"):
        return running
    return "klodmem"


def _agents_read(places: Places) -> list[Agent]:
    """Return the agents whose files are read."""
    try:
        chosen = load_settings(places.settings).agents
    except SettingsError:
        chosen = ()  # `doctor` reports this in a finding of its own.
    return [agent for agent in AGENTS.values() if agent is CLAUDE or agent.name in chosen]


def _paths_by_variable(places: Places, agents: list[Agent]) -> dict[str, str]:
    """Return each variable that tells the server where to look, with the path that is in force."""
    paths = {"KLODMEM_HOME": places.data, "KLODMEM_DB_PATH": places.database}
    for agent in agents:
        for path, variable in agent.locations(places).values():
            paths[variable] = path
    return paths


def check_variables(agent: Agent, places: Places) -> Iterator[Finding]:
    """Fail if the agent starts a server that uses other folders than this command does."""
    agents = _agents_read(places)
    chosen_paths = _paths_by_variable(places, agents)
    for server in _registered_servers(agent, places):
        started = Places(_server_environment(agent, server, places))
        server_paths = _paths_by_variable(started, agents)
        differing = [
            variable
            for variable, path in chosen_paths.items()
            if server_paths[variable] != path
            # One variable can move several paths. Only the one that is set is to blame.
            and started.environ.get(variable) != places.environ.get(variable)
        ]
        if differing:
            text = (
                f"{agent.title} does not start klodmem with this shell's {', '.join(differing)}, "
                "so that server uses other folders, and may show what you have forgotten"
            )
            yield Finding("registration", "fail", text, registration_command(agent, places))


def _registered_servers(agent: Agent, places: Places) -> list[dict[str, Any]]:
    """Return the entries for klodmem in the user's configuration of an agent."""
    servers = []
    for path in agent.server_configs(places):
        servers += klodmem_entries(_read_config(path).get(agent.servers_key))
    return servers


def klodmem_entries(servers: object) -> list[dict[str, Any]]:
    """Return the entries in a table of MCP servers whose command is klodmem."""
    entries = tables(list(table(servers).values()))
    return [
        entry for entry in entries if "klodmem" in f"{entry.get('command')} {entry.get('args')}"
    ]


def _read_config(path: str) -> dict[str, Any]:
    """Return the content of a JSON or TOML file, or nothing if it cannot be read."""
    if not path.endswith(".toml"):
        return read_json(path)
    try:
        return tomllib.loads(read_text(os.path.realpath(path), _LARGEST_CONFIG))
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def _server_environment(agent: Agent, server: dict[str, Any], places: Places) -> dict[str, str]:
    """Return the variables that a registered server gets, if the agent starts from this shell."""
    environment = dict(places.environ)
    if not agent.passes_environment_on:
        forwarded = server.get("env_vars")
        if not isinstance(forwarded, list):
            forwarded = []
        environment = {name: value for name, value in environment.items() if name in forwarded}
    configured = table(server.get("env") or server.get("environment"))
    for name, value in configured.items():
        # A value with a placeholder, such as ${HOME}, is filled in by the agent. It is trusted.
        if isinstance(value, str) and "$" not in value and "{" not in value:
            environment[name] = value
        elif name in places.environ:
            environment[name] = places.environ[name]
    return environment
