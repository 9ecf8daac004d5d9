"""`klodmem agents`: list the coding agents on this machine, and turn reading them on or off."""

from typing import NamedTuple

from klodmem._agents import AGENTS, CLAUDE, OTHER_AGENTS
from klodmem._agents.registration import registration_command
from klodmem._answers.engine import Engine
from klodmem._config import Places, change_setting, load_settings
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.style import short_path

_OTHER_NAMES = ", ".join(agent.name for agent in OTHER_AGENTS)


class _AgentRow(NamedTuple):
    """What the command says of one agent. The fields are the keys of its JSON."""

    name: str
    title: str
    folder: str
    found: bool
    read: bool
    registration: str


def agents(options: Options) -> int:
    """Turn agents on or off if asked to, and list those that are found or read."""
    engine = open_engine(wait=60)
    if options.action:
        _switch(engine, options.action, options.names)

    rows = _describe_agents(engine)
    if len(rows) == 1:
        notice = f"No other agent was found. klodmem can also read {_OTHER_NAMES}."
    else:
        notice = "What a search finds in their history goes to whichever model asks."

    terminal = Terminal()
    if options.json:
        terminal.json({"agents": [row._asdict() for row in rows], "notices": [notice]})
        return 0
    for row in rows:
        terminal.say(_heading(row))
        # This line is not wrapped, so that it can be pasted.
        terminal.print(f"  To let it search: {row.registration}")
    terminal.say(notice)
    return 0


def _describe_agents(engine: Engine) -> list[_AgentRow]:
    """Return a row for each agent that has a history here, or is read."""
    rows = []
    for agent in AGENTS.values():
        folder = agent.folder(engine.places)
        row = _AgentRow(
            name=agent.name,
            title=agent.title,
            folder=folder,
            found=agent.has_history(folder),
            read=agent in engine.policy.agents,
            registration=registration_command(agent, engine.places),
        )
        if row.found or row.read:
            rows.append(row)
    return rows


def _heading(row: _AgentRow) -> str:
    """Return the line that says where an agent's files are, and whether they are read."""
    place = short_path(row.folder)
    if not row.found:
        place += ", no history yet"
    if row.read:
        return f"{row.title} ({place}): read"
    return f"{row.title} ({place}): not read; `klodmem agents on {row.name}` reads it"


def _switch(engine: Engine, action: str, names: list[str]) -> None:
    """Change the setting `agents`, and bring the index in line with it."""
    current = load_settings(engine.places.settings).agents
    if action == "on":
        wanted = _with_agents(current, names or _agents_found(engine.places))
    elif action == "off":
        wanted = _without_agents(current, names) if names else []
    else:
        raise UsageError(f"`agents` takes on or off; not {action[:40]!r}.")
    change_setting(engine.places, "agents", wanted)
    engine.index.sync()


def _agents_found(places: Places) -> list[str]:
    """Return the names of the other agents that have a history here. There must be one."""
    found = [agent.name for agent in OTHER_AGENTS if agent.has_history(agent.folder(places))]
    if not found:
        raise NotFoundError(
            f"No other agent's history was found. Name one to turn it on anyway: {_OTHER_NAMES}."
        )
    return found


def _with_agents(current: tuple[str, ...], names: list[str]) -> list[str]:
    """Return the setting with these agents added."""
    wanted = list(current)
    for name in names:
        _require_known(name)
        if name not in wanted and name != CLAUDE.name:
            wanted.append(name)
    return wanted


def _without_agents(current: tuple[str, ...], names: list[str]) -> list[str]:
    """Return the setting with these agents taken out."""
    if CLAUDE.name in names:
        raise UsageError(f"{CLAUDE.title} is always read. `klodmem ignore` keeps a project out.")
    for name in names:
        # A misspelt name that is in the settings can be taken out too.
        if name not in current:
            _require_known(name)
    return [name for name in current if name not in names]


def _require_known(name: str) -> None:
    """Refuse a name that is no agent's."""
    if name not in AGENTS:
        raise UsageError(f"The other agents are {_OTHER_NAMES}; not {name[:40]!r}.")
