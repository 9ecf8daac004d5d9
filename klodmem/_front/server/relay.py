"""Holding back the end of standard input until the calls sent before it are answered. The SDK would drop them."""

from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

_GRACE = 3  # seconds


class Relay:
    def __init__(self) -> None:
        self._unanswered: set[object] = set()

    def start(
        self, tasks: TaskGroup, stdin: Any, stdout: Any
    ) -> tuple[MemoryObjectReceiveStream[Any], MemoryObjectSendStream[Any]]:
        """Returns the streams that the server should read and write."""
        to_server, read = anyio.create_memory_object_stream[Any]()
        write, from_server = anyio.create_memory_object_stream[Any]()
        tasks.start_soon(self._pass_in, stdin, to_server)
        tasks.start_soon(self._pass_out, from_server, stdout)
        return read, write

    async def _pass_in(self, stdin: Any, to_server: MemoryObjectSendStream[Any]) -> None:
        async with to_server:
            async for item in stdin:
                message: Any = getattr(
                    item, "message", None
                )  # a malformed line comes as an exception
                if getattr(message, "method", "") == "notifications/cancelled":
                    self._unanswered.discard(str((message.params or {}).get("requestId")))
                elif hasattr(message, "method") and hasattr(message, "id"):
                    self._unanswered.add(str(message.id))
                await to_server.send(item)
            with anyio.move_on_after(_GRACE):
                while self._unanswered:
                    await anyio.sleep(0.01)

    async def _pass_out(self, from_server: MemoryObjectReceiveStream[Any], stdout: Any) -> None:
        async for item in from_server:
            await stdout.send(item)
            self._unanswered.discard(str(getattr(item.message, "id", None)))
