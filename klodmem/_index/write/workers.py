"""Parsing on other cores while this process writes.

Workers are plain child processes on pipes. Each ends as soon as its standard input closes, so none
outlives a parent that is killed.
"""

import gc
import os
import pickle
import queue
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import klodmem
from klodmem._index.schema import Packed, pack
from klodmem._records import Batch, Chunk, Found, Job

if TYPE_CHECKING:
    import subprocess

_MESSAGE_SIZE = 256 * 1024
# Left to itself, glibc keeps the space of huge strings once it has freed one.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(8 << 20)}
_START = "import sys; sys.path.append(sys.argv[1]); from klodmem._index.write.workers import work; work()"


class Result(NamedTuple):
    found: Found
    batch: Batch[Packed]


def in_process(jobs: list[Job]) -> Generator[Result, None, None]:
    for job in jobs:
        try:
            for batch in job.found.source.read(job):
                chunks = [Chunk(c.header, [*map(pack, c.entries)]) for c in batch.chunks]
                yield Result(job.found, Batch(chunks, *batch[1:]))
        except OSError as error:
            yield Result(job.found, Batch([], job.cursor, job.skipped, problem=error.strerror or "unreadable"))


def in_workers(jobs: list[Job], *, gentle: bool) -> Generator[Result, None, None]:
    """Like `in_process`, but files interleave, and those of a worker that dies are left unfinished."""
    shares: list[list[Job]] = [[] for _ in range(min(os.cpu_count() or 1, 2, len(jobs)))]
    loads = [0] * len(shares)
    for job in jobs:
        lightest = loads.index(min(loads))
        shares[lightest].append(job)
        loads[lightest] += job.found.size - job.cursor.offset + 10_000
    inbox: queue.Queue[bytes] = queue.Queue(maxsize=24)
    processes = []
    running = 0
    try:
        for share in shares:
            with suppress(OSError):
                processes.append(process := _start())
                threading.Thread(target=_relay, args=(process, (share, gentle), inbox), daemon=True).start()
                running += 1
        while running:
            if message := inbox.get():
                yield from pickle.loads(message)
            else:
                running -= 1
    finally:
        for process in processes:
            process.kill()
        while running:
            running -= not inbox.get()


def _start() -> "subprocess.Popen[bytes]":
    import subprocess  # not needed for a search

    package_home = os.path.dirname(os.path.dirname(klodmem.__file__))
    command = [sys.executable, "-P", "-c", _START, package_home]
    options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**_MALLOC, **os.environ}}
    # Ctrl-C is the parent's to handle. In a group of its own, a worker is spared it even while Python starts.
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options["process_group"] = 0
    try:
        return subprocess.Popen(command, **options, pipesize=1 << 20)
    except PermissionError:  # the system's limit on pipe sizes
        return subprocess.Popen(command, **options)


def _relay(process: "subprocess.Popen[bytes]", order: tuple[list[Job], bool], inbox: "queue.Queue[bytes]") -> None:
    assert process.stdin and process.stdout
    try:
        with suppress(OSError), process:
            pickle.dump(order, process.stdin)
            process.stdin.flush()
            while size := int.from_bytes(process.stdout.read(4), "big"):
                if len(message := process.stdout.read(size)) == size:
                    inbox.put(message)
    finally:
        inbox.put(b"")


def work() -> None:
    """A worker's whole life."""
    gc.disable()  # parsed JSON has no cycles, and looking for them is costly
    try:
        jobs, gentle = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        if gentle and sys.platform != "win32":
            os.nice(10)
        _send(_messages(in_process(jobs)), sys.stdout.buffer)
    except (OSError, EOFError, pickle.UnpicklingError):
        pass  # the parent is gone
    os._exit(0)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _messages(results: Iterator[Result]) -> Iterator[bytes]:
    held: list[Result] = []
    size = 0
    for result in results:
        held.append(result)
        size += 1000 + sum(len(packed.words) for chunk in result.batch.chunks for packed in chunk.entries)
        if size >= _MESSAGE_SIZE:
            yield pickle.dumps(held, pickle.HIGHEST_PROTOCOL)
            held, size = [], 0
    yield pickle.dumps(held, pickle.HIGHEST_PROTOCOL)


def _send(messages: Iterator[bytes], pipe: IO[bytes]) -> None:
    for message in messages:
        pipe.write(len(message).to_bytes(4, "big") + message)
        pipe.flush()
