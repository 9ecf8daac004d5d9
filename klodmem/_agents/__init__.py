"""The agents whose files are read. Only this package knows their folders, records and tools.

Each agent is a package. Its `__init__` lists files and gives commands (see `agent.py`), and
another module of it reads records (see `reader.py`).
"""

from collections.abc import Mapping
from typing import Any

from klodmem._agents.agent import Agent
from klodmem._agents.claude import Claude
from klodmem._agents.codex import Codex
from klodmem._agents.copilot import Copilot
from klodmem._agents.gemini import Gemini
from klodmem._agents.opencode import OpenCode
from klodmem._agents.pi import Pi
from klodmem._config import Places
from klodmem._model import Caller

CLAUDE = Claude()  # It is always read. The others are read once the setting `agents` names them.
OTHER_AGENTS: list[Agent] = [Codex(), Copilot(), Gemini(), OpenCode(), Pi()]
AGENTS: dict[str, Agent] = {agent.name: agent for agent in (CLAUDE, *OTHER_AGENTS)}


def find_caller(places: Places, client: str = "", meta: Mapping[str, Any] | None = None) -> Caller:
    """Return who is asking.

    `client` and `meta` are what MCP tells about a call. A command has only its environment.
    """
    folder = places.named("CLAUDE_PROJECT_DIR", ".")
    # Claude Code comes last, since an agent that was started from it has inherited its variables.
    for agent in (*OTHER_AGENTS, CLAUDE):
        caller = agent.caller(client, meta or {}, places)
        if caller is not None:
            return caller._replace(folder=folder)
    return Caller(folder=folder)
