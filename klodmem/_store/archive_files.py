"""The archive's format, and reading it. docs/privacy.md describes it for users."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from klodmem._records import Batch, Chunk, Corpus, Cursor, Entry, Form, Header, Job, Source, refusal
from klodmem._text.keys import from_hex, key, to_hex

VERSION = 1
MANIFEST = "manifest.json"
_SEGMENT = re.compile(r"\d+-[0-9a-f]+\.jsonl\.gz")


class DamagedError(ValueError):
    """An archive file does not hold what its format says."""


class NewerError(ValueError):
    """An archive was written in a later format, and must be left as it is."""


class Manifest(NamedTuple):
    header: Header
    path: str  # of the transcript that was copied
    segments: tuple[str, ...]  # file names, in order; each starts with its first line's number


def root_folder(origin: str) -> str:
    return to_hex(key("root", origin)) if origin else "local"


def first_line(segment: str) -> int:
    return int(segment.partition("-")[0])


def encode_manifest(manifest: Manifest) -> bytes:
    table = {
        "format": VERSION,
        **manifest.header._asdict(),
        "path": manifest.path,
        "segments": manifest.segments,
    }
    return json.dumps(table, indent=1).encode() + b"\n"


def read_manifest(folder: str) -> Manifest:
    with open(os.path.join(folder, MANIFEST), "rb") as file:
        data = file.read()
    try:
        table = json.loads(data)
        newer = table["format"] > VERSION
        if not newer:
            header = [table[field] for field in Header._fields]
            if all(isinstance(v, str) for v in header) and all(map(_SEGMENT.fullmatch, table["segments"])):
                return Manifest(Header(*header), str(table["path"]), tuple(table["segments"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        newer = False
    raise NewerError("written by a newer klodmem") if newer else DamagedError("its manifest is damaged")


def encode_entry(entry: Entry) -> bytes:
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
        "text": entry.text,
    }
    return json.dumps(table, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def read_segment(folder: str, segment: str) -> list[Entry]:
    try:
        with open(os.path.join(folder, segment), "rb") as file:
            tables = map(json.loads, gzip.decompress(file.read()).split(b"\n")[:-1])
        return [
            Entry(
                line=t["line"],
                part=t["part"],
                form=Form[t["form"].upper()],
                time=t["time"],
                key=from_hex(t["key"]),
                link=from_hex(t["link"]),
                offset=0 if t["excerpt"] else -1,
                tool=t["tool"],
                file=t["file"],
                text=t["text"],
            )
            for t in tables
        ]
    except (
        FileNotFoundError,
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        ValueError,
        KeyError,
        TypeError,
    ) as error:
        raise DamagedError(f"{segment} is missing or damaged") from error


class Archive(Source):
    name = "archive"
    corpus: Corpus = "history"
    precedence = 1
    remark = "archived"
    is_archive = True

    def read(self, job: Job) -> Iterator[Batch[Entry]]:
        folder = os.path.dirname(job.found.path)
        try:
            manifest = read_manifest(folder)
        except (DamagedError, NewerError) as error:
            yield refusal(str(error))
            return
        yield Batch([Chunk(manifest.header, [])], Cursor(), {}, restart=True)
        problem = ""
        for segment in manifest.segments:
            try:
                yield Batch([Chunk(manifest.header, read_segment(folder, segment))], Cursor(), {})
            except DamagedError as error:
                problem = str(error)
        yield Batch([], Cursor(), {}, done=True, problem=problem)


ARCHIVE = Archive()
