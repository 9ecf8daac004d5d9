"""Showing a long text through the user's `PAGER`."""

import os
import signal
import subprocess
from typing import TextIO

# The statuses with which a POSIX shell, and Windows' cmd, say that they could not run a command.
_NOT_RUN = (126, 127, 9009)


def run_pager(command: str, text: str, screen: TextIO) -> bool:
    """Show text through a pager, and tell whether that could be started."""
    # As git does: `less` shows colour, and leaves the text on the screen when it ends.
    environment = {"LESS": "FRX", **os.environ}
    with subprocess.Popen(
        command,
        shell=True,  # The variable may hold flags, as in `less -S`.
        stdin=subprocess.PIPE,
        stdout=screen,
        env=environment,
        encoding=screen.encoding,
        errors="replace",
    ) as pager:
        # Ctrl-C is the pager's to handle. Ending here would leave it holding the terminal.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            pager.communicate(text)
        finally:
            signal.signal(signal.SIGINT, handler)
    return pager.returncode not in _NOT_RUN
