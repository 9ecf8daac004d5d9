"""Streaming the lines of a JSON Lines file from a saved offset, and parsing them leniently."""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO, NamedTuple
from zlib import crc32

from klodmem._agents.fields import Record
from klodmem._agents.reader import LINE_LIMIT
from klodmem._intake.jobs import Cursor

_PIECE = 1024 * 1024  # of a long line, read at a time
_VERIFIED = 1024  # bytes at each end of what was read before
_MOST_ATTEMPTS = 500  # to find a record on one damaged line
_decode = json.JSONDecoder(strict=False).raw_decode


def why_unreadable(file: BinaryIO) -> str:
    """Name what a program has done to a whole file, so that it is no JSON Lines; else empty."""
    first_line = file.readline(_PIECE)
    file.seek(0)
    if b"\0" in first_line[:4] and b"{" in first_line[:8]:
        return "saved as UTF-16 or UTF-32; an agent's files are UTF-8"
    if b"}\r{" in first_line:
        return "its lines end in a bare carriage return"
    return ""


def parse(line: bytes) -> Record | None:
    """Return the one object on a line; None if the line is anything else."""
    text = line.decode("utf-8", "replace").lstrip("\ufeff \t")
    try:
        record, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(record, dict) and not text[end:].strip():
        return record
    return None


class Salvage(NamedTuple):
    """What is left on a line that is not just one record."""

    records: list[Record]
    has_damage: bool  # whether anything else is on it


def salvage(line: bytes) -> Salvage:
    """Find the whole records on a line, as after two writers met or one was killed."""
    text = line.decode("utf-8", "replace").strip("\ufeff \t\r\n\0")
    records = []
    used = 0
    at = 0
    for _ in range(_MOST_ATTEMPTS):
        start = text.find("{", at)
        if start < 0:
            break
        try:
            record, at = _decode(text, start)
        except ValueError:
            at = start + 1
            continue
        except RecursionError:
            break
        is_record = isinstance(record.get("type") or record.get("display"), str)
        if is_record and not _is_nested(text, start, at):
            records.append(record)
            used += at - start
    # One character may stand between two records.
    return Salvage(records, has_damage=len(text) - used > len(records))


def _is_nested(text: str, start: int, end: int) -> bool:
    """Tell whether the object between these places is a value inside a torn record."""
    before = text[max(start - 2, 0) : start].strip()
    after = text[end : end + 1]
    return before.endswith((":", ",", "[")) and after in (",", "}", "]")


class LineReader:
    """Yields the offset and bytes of each complete line. None stands for a line past the limit.

    It goes on from the cursor if the file still starts as it did. Otherwise it starts over, and
    `is_resumed` is false.
    """

    def __init__(self, file: BinaryIO, cursor: Cursor) -> None:
        self._file = file
        self.offset = cursor.offset
        self.checksum = cursor.checksum
        size = min(cursor.offset, _VERIFIED)
        self._head = file.read(size)
        file.seek(cursor.offset - size)
        self._tail = file.read(size)

        self.is_resumed = cursor.offset > 0 and self.cursor(cursor.state) == cursor
        if self.is_resumed and isinstance(file, BytesIO):
            # A reader has made these lines from a source that may change anywhere.
            self.is_resumed = crc32(memoryview(file.getvalue())[: cursor.offset]) == cursor.checksum
        if self.is_resumed and not self._tail.endswith(b"\n"):
            # The last record was taken without its newline. Only that newline may follow it.
            rest = file.readline(_VERIFIED)
            self._advance(rest)
            self.is_resumed = not rest.strip()
        if not self.is_resumed:
            self._head = self._tail = b""
            self.offset = self.checksum = 0
        file.seek(self.offset)

    def cursor(self, state: str) -> Cursor:
        """Return the place after the last line that was yielded."""
        return Cursor(self.offset, self.checksum, crc32(self._head), crc32(self._tail), state)

    def _advance(self, data: bytes) -> None:
        """Count some bytes as read, in the offset and in the checksums."""
        # The checksums cover the bytes that were parsed, not what a second read might find there.
        if self.offset < _VERIFIED:
            self._head += data[: _VERIFIED - self.offset]
        if len(data) < _VERIFIED:
            self._tail = (self._tail + data)[-_VERIFIED:]
        else:
            self._tail = data[-_VERIFIED:]
        self.checksum = crc32(data, self.checksum)
        self.offset += len(data)

    def __iter__(self) -> Iterator[tuple[int, bytes | None]]:
        """Yield each complete line. One that is still being written ends the reading."""
        while True:
            start = self.offset
            line = self._file.readline(_PIECE)
            if line.endswith(b"\n"):
                self._advance(line)
                yield start, line
                continue

            size, ending = self._measure(line)
            is_finished = ending.endswith(b"\n")
            if size > LINE_LIMIT:
                if not is_finished:
                    return
                self._advance(line)
                self.offset = start + size
                self._tail = ending
                yield start, None
                continue

            self._file.seek(start)
            line = self._file.read(size)
            # A last line without its newline may still be being written, unless it is a record.
            if is_finished or (line.rstrip().endswith(b"}") and parse(line) is not None):
                self._advance(line)
                yield start, line
            if not is_finished:
                return

    def _measure(self, piece: bytes) -> tuple[int, bytes]:
        """Read on to the end of a line without holding it. Return its size and its last bytes."""
        size = len(piece)
        ending = piece[-_VERIFIED:]
        while piece and not ending.endswith(b"\n"):
            piece = self._file.readline(_PIECE)
            size += len(piece)
            ending = (ending + piece[-_VERIFIED:])[-_VERIFIED:]
        return size, ending
