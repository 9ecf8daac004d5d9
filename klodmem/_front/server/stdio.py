"""The two tools on the official SDK, over standard input and output."""

import os
import sys
import threading
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from klodmem import __version__
from klodmem._errors import KlodmemError, log
from klodmem._front.server.memory import trim_when_idle
from klodmem._front.server.relay import Relay
from klodmem._front.server.tools import INSTRUCTIONS, TOOLS

if TYPE_CHECKING:
    from klodmem._front.server.answers import Answers

_HEAD_START = 0.1  # seconds in which the handshake has the process to itself


def _harmless(text: str) -> str:
    """All text leaves through here. A model would read what is invisible, and a lone surrogate would end the server."""
    from klodmem._text.clean import visible  # the handshake should not wait for it

    return visible(text)


class _Service:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._answers: Answers | None = None

    def start(self) -> "Answers":
        with self._guard:
            if self._answers is None:
                from klodmem._front.server.answers import Answers

                self._answers = Answers()
            return self._answers

    async def list_tools(self, _context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=tool.schema,
                    annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
                    _meta={
                        "anthropic/alwaysLoad": True
                    },  # else the client hides it until the model looks for it
                )
                for name, tool in TOOLS.items()
            ]
        )

    async def call_tool(
        self, context: Any, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in TOOLS:
            named = _harmless(params.name[:60])
            raise MCPError(
                types.INVALID_PARAMS, f"Unknown tool: {named}. The tools are {' and '.join(TOOLS)}."
            )
        greeting = context.session.client_params
        client = greeting.client_info.name if greeting else ""
        text, failed = await anyio.to_thread.run_sync(
            self._call, params, client, abandon_on_cancel=True
        )
        content = types.TextContent(type="text", text=_harmless(text))
        return types.CallToolResult(content=[content], is_error=failed)

    def _call(self, params: types.CallToolRequestParams, client: str) -> tuple[str, bool]:
        corpus, meta = TOOLS[params.name].corpus, dict(params.meta or {})
        try:
            return self.start().reply(corpus, params.arguments or {}, client, meta), False
        except KlodmemError as error:
            return f"Error: {error}", True
        except Exception as error:
            log().exception("%s failed", params.name)
            return (
                f"klodmem failed ({type(error).__name__}). Its log has the details; `klodmem doctor` may help.",
                True,
            )


async def _run() -> None:
    service = _Service()
    server: Server[Any] = Server(
        "klodmem",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=service.list_tools,
        on_call_tool=service.call_tool,
    )
    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks:
        read, write = Relay().start(tasks, stdin, stdout)
        sys.stdout = sys.stderr  # for stages that print
        starter = threading.Timer(_HEAD_START, service.start)
        starter.daemon = True
        starter.start()
        await server.run(read, write, server.create_initialization_options())
        await anyio.sleep(0.05)  # for the last reply to be written
        # The index survives a kill at any moment, so there is nothing to wait for, least of all a stage's threads.
        os._exit(0)


def serve() -> None:
    log()  # before the SDK has anything to say
    trim_when_idle()
    anyio.run(_run)
