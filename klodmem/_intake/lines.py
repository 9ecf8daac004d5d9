"""Streaming the lines of a JSON Lines file from a saved offset."""

import json
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from klodmem._agents.base import LINE_LIMIT, Record
from klodmem._intake.steps import Cursor

_PIECE = 1024 * 1024
_CHECKED = 1024
_MOST_ATTEMPTS = 500
_decode = json.JSONDecoder(strict=False).raw_decode


def misfit(file: BinaryIO) -> str:
    """What a program has done to a whole file, which is worth more to know than a count of damaged lines."""
    if file.name.endswith(".zst"):
        return "it is compressed; `zstd -d` makes a file that klodmem can read"
    first_line = file.readline(_PIECE)
    file.seek(0)
    if b"\0" in first_line[:4] and b"{" in first_line[:8]:
        return "saved as UTF-16 or UTF-32; an agent's files are UTF-8"
    return "its lines end in a bare carriage return" if b"}\r{" in first_line else ""


def records_on(line: bytes) -> tuple[list[Record], bool, bool]:
    """The records, whether the line is exactly one, and whether anything on it is lost."""
    if record := parse(line):
        return [record], True, False
    records, has_damage = _salvage(line)
    return records, False, has_damage


def parse(line: bytes) -> Record | None:
    """The object on a line, or None if the line is damaged."""
    text = line.decode("utf-8", "replace").lstrip("\ufeff \t")
    try:
        record, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and not text[end:].strip() else None


def _salvage(line: bytes) -> tuple[list[Record], bool]:
    """The whole records on a line that is not just one, and whether anything else is on it."""
    text = line.decode("utf-8", "replace").strip("\ufeff \t\r\n\0")
    records = []
    at = read = 0
    for _ in range(_MOST_ATTEMPTS):
        if (start := text.find("{", at)) < 0:
            break
        try:
            record, at = _decode(text, start)
        except ValueError:
            at = start + 1
            continue
        except RecursionError:
            break
        # An object inside a torn record follows a colon, comma or bracket, and goes on like one.
        before, after = text[max(start - 2, 0) : start].strip(), text[at : at + 1]
        is_inner = before.endswith((":", ",", "[")) and after in (",", "}", "]")
        if isinstance(record.get("type") or record.get("display"), str) and not is_inner:
            records.append(record)
            read += at - start
    return records, len(text) - read > len(records)


class LineReader:
    """Yields (offset, line) for each complete line; None stands for a line past the limit.

    `resumed` tells whether reading goes on from the cursor, or starts over since the file was rewritten.
    """

    def __init__(self, file: BinaryIO, cursor: Cursor) -> None:
        self._file = file
        self._head = file.read(min(cursor.offset, _CHECKED))
        file.seek(max(cursor.offset - _CHECKED, 0))
        self._tail = file.read(min(cursor.offset, _CHECKED))
        self.offset = cursor.offset
        self.resumed = (
            bool(cursor.offset) and self.cursor(cursor.state) == cursor and self._finish_line()
        )
        if not self.resumed:
            self._head = self._tail = b""
            self.offset = 0
        file.seek(self.offset)

    def _finish_line(self) -> bool:
        """A last record is taken without its newline. Only that newline may follow it."""
        if self._tail.endswith(b"\n"):
            return True
        rest = self._file.readline(_CHECKED)
        self._advance(rest)
        return not rest.strip()

    def cursor(self, state: str) -> Cursor:
        return Cursor(self.offset, zlib.crc32(self._head), zlib.crc32(self._tail), state)

    def _advance(self, data: bytes) -> None:
        # The checksums cover the bytes that were parsed, not what a second read might find there.
        if self.offset < _CHECKED:
            self._head += data[: _CHECKED - self.offset]
        self._tail = data[-_CHECKED:] if len(data) >= _CHECKED else (self._tail + data)[-_CHECKED:]
        self.offset += len(data)

    def __iter__(self) -> Iterator[tuple[int, bytes | None]]:
        readline = self._file.readline
        while line := readline(_PIECE):
            start = self.offset
            if line[-1] != 10:
                size, ended, last = self._measure(line)
                if size > LINE_LIMIT:
                    if not ended:
                        return
                    self._advance(line)
                    self.offset, self._tail = start + size, last
                    yield start, None
                    continue
                self._file.seek(start)
                line = self._file.read(size)
                if not ended:
                    if line.rstrip().endswith(b"}") and parse(line) is not None:
                        self._advance(line)
                        yield start, line
                    return
            self._advance(line)
            yield start, line

    def _measure(self, piece: bytes) -> tuple[int, bool, bytes]:
        """A long line's size, whether it ends in a newline, and its last bytes, without holding it."""
        size, last = len(piece), piece[-_CHECKED:]
        while not last.endswith(b"\n") and (piece := self._file.readline(_PIECE)):
            size, last = size + len(piece), (last + piece[-_CHECKED:])[-_CHECKED:]
        return size, last.endswith(b"\n"), last
