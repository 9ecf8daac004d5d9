"""The files in a session's folder. A segment is gzipped JSON lines: a head, then messages.

A segment is never changed. Each write to a folder has the next number, its generation. A segment's
name holds the generations that it stands for, its first message's line, a hash of its messages and
a checksum of the file. So two files with one name are the same, whichever machine wrote them.

What has vanished from the transcript has a mark in `gone`: KEPT, or a random one that hides it.
Such messages are a *tail* if they lie past the transcript's present end. They are *displaced* if
the transcript has used their lines for others. docs/internals/formats.md lists every field.
"""

import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from json.encoder import encode_basestring as quoted
from typing import NamedTuple

from klodmem._errors import BadRecordError
from klodmem._keep.archive.layout import FORMAT
from klodmem._keep.fields import Table, parse_table
from klodmem._keep.phrases import Fingerprint
from klodmem._model import (
    HISTORY_FORMS,
    HOUR_MS,
    Form,
    Message,
    Redaction,
    Source,
    Transcript,
    Turn,
)
from klodmem._text.keys import key, to_hex

KEPT = "kept"  # marks what has vanished and stays searchable; any other mark hides

_NAME = r"(\d{1,9})-(\d{1,9})-(\d{1,15})-([0-9a-f]{16})-([0-9a-f]{8})\b"
_MEMBER_SIZE = 32 * 1024  # of text. Members are compressed apart, so damage costs only one.
_LEVEL = 2  # Level 4 is a third slower, and only 8% smaller.
_GZIP = 31  # zlib's `wbits` for a gzip member
_GZIP_START = b"\x1f\x8b\x08"
_LATEST_TIME = 3 * 10**13
_LAST_LINE = 2**48
_FORMS = {form.name.lower(): form for form in HISTORY_FORMS - {Form.TITLE}}
_FORM_NAMES = {form: name for name, form in _FORMS.items()}
_TURNS = {turn.value: turn for turn in Turn}
_TEXT_FIELDS = (
    *("name", "session", "agent", "origin", "slug", "cwd", "repository", "remote"),
    *("branch", "title", "subagent", "parent", "successor"),
)


class Entry(NamedTuple):
    """A message in the archive."""

    message: Message
    gone: str = ""  # a mark, if the transcript has lost it
    is_displaced: bool = False  # the transcript has since used its line for something else
    # If the text holds doubtful values, the context in which to redact it before it is shown.
    redaction_context: int | None = None


class Position(NamedTuple):
    """How far a folder has followed its transcript."""

    offset: int = 0  # in bytes
    checksum: int = 0  # of all those bytes
    line: int = 0
    reader_version: str = ""  # under another, the same bytes may give other messages


class Head(NamedTuple):
    """What a segment says of its session. The newest segment's head is the one that counts."""

    transcript: Transcript
    position: Position = Position()
    root_hash: str = ""  # of the agent's folder that the transcript was in
    gone: str = ""  # a mark, if the whole transcript has vanished
    keeps_all: bool = False  # archived under `archive = true`, so nothing of it is ever hidden
    has_displaced: bool = False  # whether the folder has entries that are displaced
    has_tail: bool = False  # whether it has vanished entries past the transcript's last line
    replays: bool = False  # whether its agent may write a record twice
    redaction: int = 0  # the version that all its messages went through
    rules: str = ""  # a hash of the rules that this segment was written under
    secrets: tuple[Fingerprint, ...] = ()  # the random values that were removed from this segment


class Name(NamedTuple):
    """What a segment's file name says."""

    first: int  # generations
    last: int
    line: int
    messages_hash: str
    checksum: int
    file_name: str

    def covers(self, other: "Name") -> bool:
        """Tell whether this segment was written in place of the other."""
        is_around = self.first <= other.first and other.last <= self.last
        return is_around and (self.first, self.last) != (other.first, other.last)


class Segment(NamedTuple):
    """As much of a segment as could be read."""

    name: Name
    head: Head | None
    entries: list[Entry]
    doubtful: set[str]  # the known secrets that are left in its text
    is_sound: bool


def parse_name(file_name: str) -> Name | None:
    """Read a segment's name. A sync tool's conflict copy starts in the same way."""
    parts = re.match(_NAME, file_name)
    if parts is None:
        return None
    first, last, line, messages_hash, checksum = parts.groups()
    return Name(int(first), int(last), int(line), messages_hash, int(checksum, 16), file_name)


# Writing


def encode_segment(
    first: int, last: int, line: int, head: Head, lines: Sequence[bytes]
) -> tuple[str, bytes]:
    """Return the name and content of a segment with these generations and encoded messages."""
    members = [zlib.compress(_encode_head(head), _LEVEL, _GZIP)]
    digest = blake2b(digest_size=8)
    for member in _joined_to_size(lines):
        digest.update(member)
        members.append(zlib.compress(member, _LEVEL, _GZIP))
    data = b"".join(members)
    name = f"{first:06}-{last:06}-{line}-{digest.hexdigest()}-{zlib.crc32(data):08x}.jsonl.gz"
    return name, data


def _joined_to_size(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines joined into pieces of about one member's size."""
    pending = []
    size = 0
    for line in lines:
        pending.append(line)
        size += len(line)
        if size >= _MEMBER_SIZE:
            yield b"".join(pending)
            pending = []
            size = 0
    if pending:
        yield b"".join(pending)


def _encode_head(head: Head) -> bytes:
    """Return a segment's first line."""
    transcript = head.transcript
    table = {
        "format": FORMAT,
        **{name: getattr(transcript, name) for name in _TEXT_FIELDS},
        "modified": transcript.modified,
        "last": transcript.last,
        "turn": transcript.turn,
        "is_scripted": transcript.is_scripted,
        "lost_a_prompt": transcript.lost_a_prompt,
        "rewound": transcript.rewound,
        "withdrawn": transcript.withdrawn,
        **head._asdict(),
        "position": head.position._asdict(),
    }
    del table["transcript"]
    return json.dumps(table).encode() + b"\n"


def says_the_same(old: Head, new: Head) -> bool:
    """Tell whether two heads agree about their session, so that the new need not be written."""
    # The time of the transcript's last write matters only to the day.
    if abs(old.transcript.modified - new.transcript.modified) > HOUR_MS:
        return False
    transcript = new.transcript._replace(modified=old.transcript.modified)
    new = new._replace(transcript=transcript, rules=old.rules, secrets=old.secrets)
    return _encode_head(old) == _encode_head(new)


def encode_entry(entry: Entry, doubtful: Collection[str]) -> bytes:
    """Return a message's line. It is put together by hand, in a third of the time of `dumps`."""
    message = entry.message
    line = (
        f'{{"line":{message.line},"form":"{_FORM_NAMES[message.form]}","time":{message.time},'
        f'"key":"{to_hex(message.key)}","text":{quoted(message.text)}'
    )
    if message.link:
        line += f',"link":"{to_hex(message.link)}"'
    if message.tool:
        line += f',"tool":{quoted(message.tool)}'
    if message.file:
        line += f',"file":{quoted(message.file)}'
    if message.branch:
        line += f',"branch":{quoted(message.branch)}'
    if message.is_excerpt:
        line += ',"excerpt":true'
    if message.has_description:
        line += ',"described":true'
    if message.redactions or entry.gone or doubtful:
        line += _rare_fields(entry, doubtful)
    if entry.redaction_context is not None:
        line += f',"redact":{entry.redaction_context}'
    return f"{line}}}\n".encode()


def _rare_fields(entry: Entry, doubtful: Collection[str]) -> str:
    """Encode the fields that few messages have, each after a comma."""
    fields = {
        "secrets": [_encode_redaction(redaction) for redaction in entry.message.redactions],
        "doubtful": spans_of(doubtful, entry.message.text),
        "gone": entry.gone,
        "displaced": entry.is_displaced,
    }
    return "".join(f',"{name}":{json.dumps(value)}' for name, value in fields.items() if value)


def _encode_redaction(redaction: Redaction) -> dict[str, str]:
    """Return what the archive records of a secret that was removed."""
    if redaction.is_guessable:
        return {"kind": redaction.kind}  # Its hash would give the value back.
    return {"kind": redaction.kind, "hash": to_hex(redaction.digest)}


def spans_of(values: Collection[str], text: str) -> list[tuple[int, int]]:
    """Return where each of these values first stands in a text.

    The spans tell other machines which values to hide, without a hash of any.
    """
    starts = {value: text.find(value) for value in values}
    return sorted((start, start + len(value)) for value, start in starts.items() if start >= 0)


def is_made_of(name: Name, entries: Iterable[Entry], doubtful: Collection[str]) -> bool:
    """Tell whether these entries hold all that a damaged segment did, as its name can prove."""
    digest = blake2b(digest_size=8)
    for entry in entries:
        if digest.hexdigest() == name.messages_hash:
            break
        if entry.message.line >= name.line:
            digest.update(encode_entry(entry, doubtful))
    return digest.hexdigest() == name.messages_hash


# Reading


def is_intact(name: Name, data: bytes) -> bool:
    """Tell whether a file is whole, and not half written or damaged."""
    return bool(data) and zlib.crc32(data) == name.checksum


def decode_head(data: bytes) -> Head | None:
    """Read only the head of a segment; None if it is damaged."""
    with suppress(zlib.error, BadRecordError):
        return _decode_head(parse_table(zlib.decompressobj(_GZIP).decompress(data)))
    return None


def decompress(data: bytes) -> list[bytes]:
    """Return the members of an intact file. The first is the head."""
    members = []
    view = memoryview(data)
    inflater = zlib.decompressobj(_GZIP)
    pieces = []
    at = 0
    while at < len(data):
        # The file is fed in pieces, since zlib copies all that follows a member's end.
        piece = view[at : at + _MEMBER_SIZE]
        pieces.append(inflater.decompress(piece))
        at += len(piece) - len(inflater.unused_data)
        if inflater.eof:
            members.append(b"".join(pieces))
            inflater = zlib.decompressobj(_GZIP)
            pieces = []
    if pieces:
        raise zlib.error("the last member is cut short")
    return members


def readable_lines(data: bytes) -> tuple[list[bytes], bool]:
    """Return the lines that can be read of gzipped data, and whether that is all of them."""
    try:
        members, is_whole = decompress(data), bool(data)
    except zlib.error:
        members, is_whole = list(_salvage(data)), False
    return [line for member in members for line in member.splitlines()], is_whole


def _salvage(data: bytes) -> Iterator[bytes]:
    """Yield as much as can be inflated from every place where a member seems to start."""
    step = 64  # An error loses all that the same call has inflated, so the steps are small.
    start = data.find(_GZIP_START)
    while start >= 0:
        inflater = zlib.decompressobj(_GZIP)
        pieces = []
        with suppress(zlib.error):
            for at in range(start, len(data), step):
                pieces.append(inflater.decompress(data[at : at + step]))
                if inflater.eof:
                    break
        yield b"".join(pieces)
        start = data.find(_GZIP_START, start + 1)


def decode_segment(name: Name, data: bytes) -> Segment:
    """Read as much of a segment as can be. Raise NewerFormatError if it is not ours to read."""
    lines, is_sound = readable_lines(data)
    head = None
    entries = []
    doubtful: set[str] = set()
    for line in lines:
        try:
            table = parse_table(line)
            if "format" in table:
                head = _decode_head(table)
            else:
                entries.append(_decode_entry(table))
                doubtful.update(values_at_spans(table, entries[-1].message.text))
        except BadRecordError:
            is_sound = False
    is_sound = is_sound and head is not None and is_intact(name, data)
    return Segment(name, head, entries, doubtful, is_sound)


def values_at_spans(table: Table, text: str) -> list[str]:
    """Return the values that a field `doubtful` points at."""
    if "doubtful" not in table:
        return []
    return [text[start:end] for start, end in table.number_lists("doubtful", length=2)]


def decode_transcript(table: Table) -> Transcript:
    """Read the facts of a session, as a head or the manifest of an older format has them."""
    texts = {name: table.text(name)[:1000] for name in _TEXT_FIELDS}
    transcript = Transcript(name="", session="")._replace(**texts)  # type: ignore[arg-type]
    return transcript._replace(
        source=Source.ARCHIVE,
        modified=_checked_time(table.number("modified")),
        last=_checked_time(table.number("last")),
        turn=_TURNS.get(table.text("turn"), Turn.ANSWERED),
        is_scripted=table.switch("is_scripted"),
        lost_a_prompt=table.switch("lost_a_prompt"),
        rewound=tuple(table.number_lists("rewound", length=2)),
        withdrawn=table.numbers("withdrawn"),
    )


def _checked_time(time: int) -> int:
    return time if 0 <= time < _LATEST_TIME else 0


def _decode_head(table: Table) -> Head:
    """Read a segment's first line. Raise NewerFormatError for a later format."""
    table.check_format(FORMAT)
    transcript = decode_transcript(table)
    if not transcript.name:
        raise BadRecordError("the session has no name")
    position = table.table("position")
    return Head(
        transcript=transcript,
        position=Position(
            offset=position.number("offset"),
            checksum=position.number("checksum"),
            line=position.number("line"),
            reader_version=position.text("reader_version"),
        ),
        root_hash=table.text("root_hash"),
        gone=table.text("gone"),
        keeps_all=table.switch("keeps_all"),
        has_displaced=table.switch("has_displaced"),
        has_tail=table.switch("has_tail"),
        replays=table.switch("replays"),
        redaction=table.number("redaction"),
        rules=table.text("rules"),
        secrets=decode_fingerprints(table),
    )


def decode_fingerprints(table: Table) -> tuple[Fingerprint, ...]:
    """Read the field `secrets` of a head."""
    secrets = tuple(Fingerprint(*values) for values in table.number_lists("secrets", length=4))
    for secret in secrets:
        if not 0 <= secret.before <= secret.length or not 0 <= secret.clue < 1 << 40:
            raise BadRecordError("not a secret's fingerprint")
    return secrets


def decode_message(table: Table) -> Message:
    """Read the fields that a message has in every format."""
    line = table.number("line")
    form = _FORMS.get(table.text("form"))
    if form is None or not 0 <= line < _LAST_LINE:
        raise BadRecordError("not a message")
    return Message(
        line=line,
        form=form,
        text=table.text("text"),
        time=_checked_time(table.number("time")),
        key=table.hash("key"),
        link=table.hash("link"),
        tool=table.text("tool"),
        file=table.text("file"),
        branch=table.text("branch"),
        is_excerpt=table.switch("excerpt"),
        has_description=table.switch("described"),
    )


def _decode_entry(table: Table) -> Entry:
    """Read a message's line, with its secrets and whether it has vanished."""
    message = decode_message(table)
    if "secrets" in table:
        redactions = [
            _decode_redaction(secret, message, number)
            for number, secret in enumerate(table.tables("secrets"))
        ]
        message = message._replace(redactions=tuple(redactions))
    context = table.number("redact") if "redact" in table else None
    return Entry(message, table.text("gone"), table.switch("displaced"), context)


def _decode_redaction(table: Table, message: Message, number: int) -> Redaction:
    """Read the record of a message's nth secret."""
    kind = table.text("kind")[:100]
    if "hash" in table:
        return Redaction(table.hash("hash"), kind, message.line)
    # The index tells secrets apart by their digests, so this one gets a digest of its place.
    digest = key("place of a secret", str(message.key), str(number))
    return Redaction(digest, kind, message.line, is_guessable=True)
