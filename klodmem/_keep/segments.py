"""The archive's segments: gzipped JSON lines, named by their first line's number and a hash of their passages."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

from klodmem._model import Form, Passage, Redaction, Transcript
from klodmem._text import redact
from klodmem._text.keys import from_hex, to_hex

VERSION = 3
OWNER = (
    "session",
    "agent",
    "subagent",
    "parent",
    "slug",
    "origin",
    "cwd",
)  # told again, in case the manifest is lost
NAME = re.compile(r"(\d+)-([0-9a-f]+)\.jsonl\.gz")
_SIZE = 256 * 1024  # before compression; an append rewrites at most about this much
_MEMBER = 32 * 1024  # compressed apart, so that damage costs no more than this
_GZIP_START = b"\x1f\x8b\x08"
_FAULTS = (
    OSError,
    EOFError,
    zlib.error,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    RecursionError,
)


class NewerError(ValueError):
    """An archive was written in a later format, and must be left as it is."""


class Segment(NamedTuple):
    passages: list[Passage]
    head: dict[str, Any]  # its first line; version 1 had none
    is_sound: bool


def first_line(name: str) -> int:
    return int(name.partition("-")[0])


def divide(passages: Iterable[Passage]) -> Iterator[tuple[str, list[bytes]]]:
    """Each segment's name and lines. A segment ends only between two lines of the transcript."""
    lines: list[bytes] = []
    size = first = previous = 0
    for passage in passages:
        if size >= _SIZE and passage.line != previous:
            yield _name(first, lines), lines
            lines, size = [], 0
        if not lines:
            first = passage.line
        previous = passage.line
        lines.append(_encode_passage(passage))
        size += len(lines[-1])
    if lines:
        yield _name(first, lines), lines


def _name(first: int, lines: list[bytes]) -> str:
    return f"{first:08d}-{blake2b(b''.join(lines), digest_size=8).hexdigest()}.jsonl.gz"


def encode(transcript: Transcript, lines: list[bytes]) -> bytes:
    head = {
        "format": VERSION,
        "redaction": redact.VERSION,
        **{name: getattr(transcript, name) for name in OWNER},
    }
    members = [bytearray(json.dumps(head).encode() + b"\n")]
    for line in lines:
        if len(members[-1]) >= _MEMBER:
            members.append(bytearray())
        members[-1] += line
    return b"".join(gzip.compress(member, 5, mtime=0) for member in members)


def _encode_passage(passage: Passage) -> bytes:
    table = {
        "line": passage.line,
        "part": passage.part,
        "form": passage.form.name.lower(),
        "time": passage.time,
        "key": to_hex(passage.key),
        "link": to_hex(passage.link),
        "excerpt": passage.is_excerpt,
        "tool": passage.tool,
        "file": passage.file,
        "branch": passage.branch,
        "text": passage.text,
    }
    if passage.redactions:
        table["secrets"] = dict(
            sorted((to_hex(digest), kind) for digest, kind, _ in passage.redactions)
        )
    return json.dumps(table, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def is_made_of(name: str, passages: list[Passage]) -> bool:
    """Whether these passages hold all that a damaged or missing segment did, as its name can prove."""
    if not (parts := NAME.fullmatch(name)):
        return False
    digest = blake2b(digest_size=8)
    for passage in passages:
        if passage.line >= int(parts[1]):
            digest.update(_encode_passage(passage))
            if digest.hexdigest() == parts[2]:
                return True
    return False


def decode(data: bytes) -> Segment:
    """As much as can be read."""
    try:
        lines, is_sound = gzip.decompress(data).splitlines(), bool(data)
    except _FAULTS:
        lines, is_sound = [line for member in _salvage(data) for line in member.splitlines()], False
    passages, head = [], {}
    for line in lines:
        try:
            table = json.loads(line)
            if "format" in table:
                head = table
            else:
                passages.append(_decode_passage(table))
        except _FAULTS:
            is_sound = False
    if isinstance(version := head.get("format"), int) and version > VERSION:
        raise NewerError("written by a newer klodmem")
    return Segment(passages, head, is_sound)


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


def _decode_passage(table: dict[str, Any]) -> Passage:
    line, part, time = numbers = [table[name] for name in ("line", "part", "time")]
    tool, file, text, branch = texts = [
        table["tool"],
        table["file"],
        table["text"],
        table.get("branch", ""),
    ]
    if (
        not all(type(number) is int and 0 <= number < 2**48 for number in numbers)
        or not "".join(texts).encode()
    ):
        raise ValueError("not a passage")
    form, key, link = Form[table["form"].upper()], from_hex(table["key"]), from_hex(table["link"])
    secrets = tuple(
        Redaction(from_hex(digest), str(kind), line)
        for digest, kind in table.get("secrets", {}).items()
    )
    return Passage(
        line,
        form,
        text,
        part,
        time,
        key,
        link,
        tool,
        file,
        branch,
        "",
        bool(table["excerpt"]),
        secrets,
    )
