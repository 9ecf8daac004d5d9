"""Holding back the end of standard input until the calls before it are answered.

The SDK would drop them.
"""

from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

_GRACE = 3  # seconds


class Relay:
    """Passes messages between the standard streams and the server, and counts the open calls."""

    def __init__(self) -> None:
        self._unanswered: set[str] = set()

    def start(
        self,
        tasks: TaskGroup,
        stdin: Any,
        stdout: Any,
    ) -> tuple[MemoryObjectReceiveStream[Any], MemoryObjectSendStream[Any]]:
        """Return the streams that the server should read and write."""
        to_server, server_input = anyio.create_memory_object_stream[Any]()
        server_output, from_server = anyio.create_memory_object_stream[Any]()
        tasks.start_soon(self._pass_in, stdin, to_server)
        tasks.start_soon(self._pass_out, from_server, stdout)
        return server_input, server_output

    async def _pass_in(self, stdin: Any, to_server: MemoryObjectSendStream[Any]) -> None:
        """Pass the client's messages on. After the last, wait a while for the answers."""
        async with to_server:
            async for item in stdin:
                if not isinstance(item, Exception):  # A malformed line comes as one.
                    self._note_incoming(item.message)
                await to_server.send(item)
            with anyio.move_on_after(_GRACE):
                while self._unanswered:
                    await anyio.sleep(0.01)

    def _note_incoming(self, message: Any) -> None:
        """Count a request as open, or a cancelled one as closed."""
        method = getattr(message, "method", "")
        if method == "notifications/cancelled":
            params = message.params or {}
            self._unanswered.discard(str(params.get("requestId")))
        elif method and hasattr(message, "id"):
            self._unanswered.add(str(message.id))

    async def _pass_out(self, from_server: MemoryObjectReceiveStream[Any], stdout: Any) -> None:
        """Pass the server's messages on, and count each answered request as closed."""
        async for item in from_server:
            await stdout.send(item)
            self._unanswered.discard(str(getattr(item.message, "id", None)))
