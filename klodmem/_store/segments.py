"""The archive's segments: gzipped JSON lines, named by their first line's number and a hash of their passages."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

from klodmem._records import Entry, Form, Header
from klodmem._sources.calls import call_form
from klodmem._text.clean import clean
from klodmem._text.keys import from_hex, to_hex

VERSION = 2
NAME = re.compile(r"(\d+)-([0-9a-f]+)\.jsonl\.gz")
_SIZE = 256 * 1024  # before compression; an append rewrites at most about this much
_MEMBER = 32 * 1024  # compressed apart, so that damage costs no more than this
_GZIP_START = b"\x1f\x8b\x08"
_FAULTS = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError, RecursionError)


class NewerError(ValueError):
    """An archive was written in a later format, and must be left as it is."""


class Segment(NamedTuple):
    entries: list[Entry]
    owner: dict[str, Any]  # the session and its project, in case the manifest is lost
    is_sound: bool


def first_line(name: str) -> int:
    return int(name.partition("-")[0])


def encode(header: Header, entries: Iterable[Entry]) -> Iterator[tuple[str, bytes]]:
    """Names and contents. A segment ends only between two lines of the transcript."""
    lines: list[bytes] = []
    size = first = previous = 0
    for entry in entries:
        if size >= _SIZE and entry.line != previous:
            yield _encode_one(header, first, lines)
            lines, size = [], 0
        first, previous = first if lines else entry.line, entry.line
        lines.append(_encode_entry(entry))
        size += len(lines[-1])
    if lines:
        yield _encode_one(header, first, lines)


def _encode_one(header: Header, first: int, lines: list[bytes]) -> tuple[str, bytes]:
    owner = {name: getattr(header, name) for name in ("session", "slug", "origin", "cwd", "is_subagent")}
    members = [bytearray(json.dumps({"format": VERSION, **owner}).encode() + b"\n")]
    for line in lines:
        if len(members[-1]) >= _MEMBER:
            members.append(bytearray())
        members[-1] += line
    name = f"{first:08d}-{blake2b(b''.join(lines), digest_size=8).hexdigest()}.jsonl.gz"
    return name, b"".join(gzip.compress(member, 6, mtime=0) for member in members)


def _encode_entry(entry: Entry) -> bytes:
    table = {
        "line": entry.line,
        "part": entry.part,
        "form": entry.form.name.lower(),
        "time": entry.time,
        "key": to_hex(entry.key),
        "link": to_hex(entry.link),
        "excerpt": entry.offset >= 0,
        "tool": entry.tool,
        "file": entry.file,
        "branch": entry.branch,
        "text": entry.text,
    }
    return json.dumps(table, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def is_made_of(name: str, entries: list[Entry]) -> bool:
    """Whether these entries hold all that a damaged or missing segment did, as its name can prove."""
    if not (parts := NAME.fullmatch(name)):
        return False
    digest = blake2b(digest_size=8)
    for entry in entries:
        if entry.line >= int(parts[1]):
            digest.update(_encode_entry(entry))
            if digest.hexdigest() == parts[2]:
                return True
    return False


def decode(data: bytes) -> Segment:
    """As much as can be read."""
    try:
        lines, is_sound = gzip.decompress(data).splitlines(), bool(data)
    except _FAULTS:
        lines, is_sound = [line for member in _salvage(data) for line in member.splitlines()], False
    entries, owner = [], {}
    for line in lines:
        try:
            table = json.loads(line)
            if "format" in table:
                owner = table
            else:
                entries.append(_decode_entry(table))
        except _FAULTS:
            is_sound = False
    if isinstance(version := owner.get("format"), int) and version > VERSION:
        raise NewerError("written by a newer klodmem")
    return Segment(entries, owner, is_sound)


def _salvage(data: bytes) -> Iterator[bytes]:
    start = data.find(_GZIP_START)
    while start >= 0:
        inflater, pieces = zlib.decompressobj(wbits=31), []
        with suppress(zlib.error):
            for at in range(start, len(data), 64):  # an error loses what the same call has inflated
                pieces.append(inflater.decompress(data[at : at + 64]))
                if inflater.eof:
                    break
        yield b"".join(pieces)
        start = data.find(_GZIP_START, start + 1)


def _decode_entry(table: dict[str, Any]) -> Entry:
    numbers = [table[name] for name in ("line", "part", "time")]
    texts = [table["tool"], table["file"], table["text"], table.get("branch", "")]
    if not all(type(number) is int and 0 <= number < 2**48 for number in numbers) or not "".join(texts).encode():
        raise ValueError("not a passage")
    line, part, time = numbers
    form, offset = Form[table["form"].upper()], 0 if table["excerpt"] else -1
    return Entry(line, part, form, time, from_hex(table["key"]), from_hex(table["link"]), offset, *texts)


def upgraded(segment: Segment) -> Segment:
    return segment if segment.owner else segment._replace(entries=[*map(_from_version_1, segment.entries)])


def _from_version_1(entry: Entry) -> Entry:
    """It was redacted by weaker patterns, and did not mark the calls that make commits."""
    form = call_form(entry.tool, entry.text) if entry.form is Form.CALL else entry.form
    return entry._replace(form=form, text=clean(entry.text, by_person=False), file=clean(entry.file, by_person=False))
