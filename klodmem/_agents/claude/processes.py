"""The processes that started this one."""

import os
import sys
from contextlib import suppress
from functools import cache

_DEPTH = 3  # a launcher, a virtual environment's redirector, and whatever started those


@cache
def ancestors() -> list[int]:
    """The nearest first."""
    line = [os.getpid()]
    while len(line) <= _DEPTH and (parent := _parent_of(line[-1])):
        line.append(parent)
    return line[1:]


if sys.platform == "win32":

    def _parent_of(pid: int) -> int:
        import ctypes

        kernel, query_limited_information = ctypes.WinDLL("kernel32"), 0x1000
        kernel.OpenProcess.restype = ctypes.c_void_p
        process = ctypes.c_void_p(kernel.OpenProcess(query_limited_information, False, pid))
        information = (
            ctypes.c_size_t * 6
        )()  # PROCESS_BASIC_INFORMATION, which ends in the parent's id
        if process:
            ctypes.WinDLL("ntdll").NtQueryInformationProcess(
                process, 0, information, ctypes.sizeof(information), None
            )
            kernel.CloseHandle(process)
        return int(information[5])

else:

    def _parent_of(pid: int) -> int:
        """macOS has no /proc, and needs none: there a command's launcher becomes the command."""
        if pid == os.getpid():
            return os.getppid()
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
        return 0
