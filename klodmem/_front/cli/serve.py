"""`klodmem serve`."""

import signal
from argparse import Namespace

from klodmem._front.cli.command import Command


def serve(_: Namespace) -> int:
    # The client stops a server with SIGINT, on which the SDK would hang. Set before the slow import.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from klodmem._front.server import stdio

    stdio.serve()
    return 0


COMMANDS = (
    Command("serve", serve, "serve MCP on standard input and output (the default)", flags=()),
)
