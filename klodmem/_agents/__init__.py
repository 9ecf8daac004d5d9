"""The agents whose files are read. Nothing outside this folder knows their folders, records or tool names."""

from klodmem._agents.base import Agent
from klodmem._agents.claude import Claude
from klodmem._agents.codex import Codex
from klodmem._agents.copilot import Copilot
from klodmem._agents.pi import Pi

CLAUDE = Claude()  # always read; the others wait for the setting `agents`
AGENTS: dict[str, Agent] = {agent.name: agent for agent in (CLAUDE, Codex(), Copilot(), Pi())}
