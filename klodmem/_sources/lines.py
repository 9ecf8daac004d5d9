"""Streaming the lines of a JSON Lines file from a saved offset."""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from klodmem._records import Cursor

DAMAGED = "damaged lines"
LINE_LIMIT = 32 * 1024 * 1024
_PIECE = 1024 * 1024
_CHECKED = 1024
_MOST_ATTEMPTS = 500
_EMOJI = re.compile(rb"\xf0\x9f[\x80-\xbf]{2}|\\u[dD]83[c-eC-E]\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_decode = json.JSONDecoder(strict=False).raw_decode


def parse(line: bytes) -> dict[str, Any] | None:
    """The object on a line, or None if the line is damaged."""
    if len(line) > 2 * _PIECE:  # one emoji would make every copy of this text four bytes to the character
        line = _EMOJI.sub(b" ", line)
    text = line.decode("utf-8", "replace").lstrip("\ufeff \t")
    try:
        record, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and not text[end:].strip() else None


def salvage(line: bytes) -> tuple[list[dict[str, Any]], bool]:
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
        self.resumed = bool(cursor.offset) and self.cursor(cursor.state) == cursor and self._finish_line()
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
