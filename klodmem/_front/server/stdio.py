"""The two tools on the official SDK, over standard input and output.

The handshake waits for nothing but the SDK. The rest of klodmem is loaded just after it.
"""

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
from klodmem._front.server.relay import Relay
from klodmem._front.server.tools import INSTRUCTIONS, TOOLS
from klodmem._front.server.trimming import trim_when_idle
from klodmem._text.clean import visible

if TYPE_CHECKING:
    from klodmem._front.server.answers import Answers

_HEAD_START = 0.1  # seconds in which the handshake has the process to itself
_LAST_WRITE = 0.05  # seconds for the last reply to be written


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    """Return a tool's result. All text leaves through here.

    A model would read what is invisible to its user, and a lone surrogate would end the server.
    """
    content = types.TextContent(type="text", text=visible(text))
    return types.CallToolResult(content=[content], is_error=is_error)


class _Handlers:
    """What the server does for each request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: Answers | None = None

    def answers(self) -> "Answers":
        """Return the object that answers calls. The first use loads it, and starts the indexing."""
        with self._lock:
            if self._answers is None:
                from klodmem._front.server.answers import Answers

                self._answers = Answers()
            return self._answers

    async def list_tools(self, _context: Any, _params: Any) -> types.ListToolsResult:
        """Describe the two tools."""
        tools = [
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
                # Without this, the client hides a tool until the model looks for it.
                _meta={"anthropic/alwaysLoad": True},
            )
            for name, tool in TOOLS.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self,
        context: Any,
        params: types.CallToolRequestParams,
    ) -> types.CallToolResult:
        """Answer a call in a thread, so that other requests go on meanwhile."""
        if params.name not in TOOLS:
            name = visible(params.name[:60])
            message = f"Unknown tool: {name}. The tools are {' and '.join(TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, message)
        handshake = context.session.client_params
        client = handshake.client_info.name if handshake else ""
        return await anyio.to_thread.run_sync(self._answer, params, client, abandon_on_cancel=True)

    def _answer(self, params: types.CallToolRequestParams, client: str) -> types.CallToolResult:
        """Return the reply to a call, or its error. A bug is logged, and ends only that call."""
        corpus = TOOLS[params.name].corpus
        meta = dict(params.meta or {})
        try:
            return _result(self.answers().reply(corpus, params.arguments or {}, client, meta))
        except KlodmemError as error:
            return _result(f"Error: {error}", is_error=True)
        except Exception as error:
            log().exception("%s failed", params.name)
            advice = "Its log has the details; `klodmem doctor` may help."
            return _result(f"klodmem failed ({type(error).__name__}). {advice}", is_error=True)


async def _run() -> None:
    """Serve until standard input ends, and then end the process."""
    handlers = _Handlers()
    server: Server[Any] = Server(
        "klodmem",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks:
        incoming, outgoing = Relay().start(tasks, stdin, stdout)
        sys.stdout = sys.stderr  # What a stage prints must not get into the protocol.
        starter = threading.Timer(_HEAD_START, handlers.answers)
        starter.daemon = True
        starter.start()
        await server.run(incoming, outgoing, server.create_initialization_options())
        await anyio.sleep(_LAST_WRITE)
        # The index survives a kill at any moment, so no thread needs to be waited for.
        os._exit(0)


def serve() -> None:
    """Run the server."""
    log()  # This sets logging up before the SDK has anything to say.
    trim_when_idle()
    anyio.run(_run)
