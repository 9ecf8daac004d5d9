"""Finding the session of the Claude Code process that started this server."""

import os
import sys
from functools import cache

from klodmem._agents.fields import string
from klodmem._disk.files import read_json

# A launcher and a virtual environment's redirector may stand between the client and its server.
_GENERATIONS = 3


def session_of_client(claude_folder: str) -> str:
    """Return the session id that the client has noted under its process id, or ""."""
    for pid in _ancestors():
        note = read_json(os.path.join(claude_folder, "sessions", f"{pid}.json"))
        if "sessionId" in note:
            return string(note["sessionId"])
    return ""


@cache
def _ancestors() -> list[int]:
    """Return the ids of the processes that started this one, the nearest first."""
    ancestors = []
    pid = os.getpid()
    for _ in range(_GENERATIONS):
        pid = _parent_of(pid)
        if not pid:
            break
        ancestors.append(pid)
    return ancestors


if sys.platform == "win32":
    import ctypes

    _QUERY_LIMITED_INFORMATION = 0x1000

    def _parent_of(pid: int) -> int:
        """Return the id of a process's parent, or 0 if that cannot be told."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.OpenProcess.restype = ctypes.c_void_p
        process = ctypes.c_void_p(kernel.OpenProcess(_QUERY_LIMITED_INFORMATION, False, pid))
        if not process:
            return 0
        # PROCESS_BASIC_INFORMATION is six words, of which the last is the parent's id.
        information = (ctypes.c_size_t * 6)()
        query = ctypes.WinDLL("ntdll").NtQueryInformationProcess
        query(process, 0, information, ctypes.sizeof(information), None)
        kernel.CloseHandle(process)
        return int(information[5])

else:

    def _parent_of(pid: int) -> int:
        """Return the id of a process's parent, or 0 if that cannot be told."""
        if pid == os.getpid():
            return os.getppid()
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                status = file.read()
        except OSError:
            # macOS has no /proc, and needs none: there a launcher turns into the command.
            return 0
        # The line is "PID (NAME) STATE PARENT ...", and the name may hold anything.
        after_name = status.rpartition(b")")[2]
        return int(after_name.split()[1])
