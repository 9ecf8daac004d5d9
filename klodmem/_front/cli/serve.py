"""`klodmem serve`."""

import signal

from klodmem._front.cli.command import Options


def serve(_: Options) -> int:
    """Serve MCP until standard input ends."""
    # The client stops a server with SIGINT, on which the SDK would hang. That may come during
    # the import, which takes most of a second, so the handler is reset first.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from klodmem._front.server import stdio

    stdio.serve()
    return 0
