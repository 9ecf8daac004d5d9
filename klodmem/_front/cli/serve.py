"""`klodmem serve`."""

import signal

from klodmem._front.cli.command import Options


def serve(_: Options) -> int:
    # The client stops a server with SIGINT, on which the SDK would hang. Set before the slow import.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from klodmem._front.server import stdio

    stdio.serve()
    return 0
