"""Reading a JSON Lines file from its cursor, in steps of bounded size."""

from collections.abc import Callable, Iterator
from typing import Protocol

from klodmem._records import Batch, Chunk, Entry, Found, Job, Skips, refusal
from klodmem._sources.lines import LineReader

OVERSIZED = "lines over 32 MB"
_STEP = 2 * 1024 * 1024


class Parser(Protocol):
    """Feed it lines, and take the entries whenever convenient. The result does not depend on when."""

    def feed(self, offset: int, line: bytes) -> None: ...

    def skip(self, reason: str) -> None: ...

    def take(self) -> list[Chunk[Entry]]: ...

    def state(self) -> str: ...


def read_lines(job: Job, make_parser: Callable[[Found, str, Skips], Parser]) -> Iterator[Batch[Entry]]:
    with open(job.found.path, "rb", buffering=256 * 1024) as file:
        if problem := _misfit(b"" if job.cursor.offset else file.readline(1024 * 1024)):
            yield refusal(problem)
            return
        file.seek(0)
        reader = LineReader(file, job.cursor)
        restart = not reader.resumed
        state, skipped = ("", {}) if restart else (job.cursor.state, dict(job.skipped))
        parser = make_parser(job.found, state, skipped)
        pause = reader.offset + _STEP
        for offset, line in reader:
            if line is None:
                parser.skip(OVERSIZED)
            else:
                parser.feed(offset, line)
            if reader.offset >= pause:
                yield Batch(parser.take(), reader.cursor(parser.state()), dict(skipped), restart)
                restart, pause = False, reader.offset + _STEP
        yield Batch(parser.take(), reader.cursor(parser.state()), skipped, restart, done=True)


def _misfit(first_line: bytes) -> str:
    """What an editor has done to a whole file, which is worth more to know than a count of damaged lines."""
    if b"\0" in first_line[:4] and b"{" in first_line[:8]:
        return "saved as UTF-16 or UTF-32; Claude Code's files are UTF-8"
    return "its lines end in a bare carriage return" if b"}\r{" in first_line else ""
