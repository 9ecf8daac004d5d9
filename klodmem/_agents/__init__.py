"""The agents whose files are read. Nothing outside this folder knows their folders, records or tool names."""

from collections.abc import Mapping
from typing import Any

from klodmem._agents.base import Agent
from klodmem._agents.claude import Claude
from klodmem._agents.codex import Codex
from klodmem._agents.copilot import Copilot
from klodmem._agents.pi import Pi
from klodmem._config import Places
from klodmem._model import Caller

CLAUDE = Claude()  # always read; the others wait for the setting `agents`
AGENTS: dict[str, Agent] = {agent.name: agent for agent in (CLAUDE, Codex(), Copilot(), Pi())}


def find_caller(places: Places, client: str = "", meta: Mapping[str, Any] | None = None) -> Caller:
    """Who is asking. `client` and `meta` are what MCP tells of a call; a command has only its environment."""
    # Claude Code is asked last, since another agent that was started from it has inherited its variables.
    callers = (agent.caller(client, meta or {}, places) for agent in reversed(AGENTS.values()))
    caller = next(filter(None, callers), Caller())
    return caller._replace(folder=places.named("CLAUDE_PROJECT_DIR", "."))
