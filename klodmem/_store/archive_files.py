"""One transcript's folder in the archive: a manifest and its segments. docs/formats.md describes them.

New segments are written first, then the manifest is replaced in one step, and only then are the segments removed
that they replace. The manifest is no more than a guide: every segment in the folder is read, listed or not, and a
file that could not be read is never removed unless its content is proven to be there again.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from klodmem._files import TEMPORARY_SUFFIX, remove, write_whole
from klodmem._records import Batch, Chunk, Corpus, Cursor, Entry, Found, Header, Job, Source, refusal
from klodmem._sources.transcript import name_of
from klodmem._store import segments
from klodmem._store.segments import VERSION, NewerError
from klodmem._text.clean import clean
from klodmem._text.keys import key, to_hex

MANIFEST = "manifest.json"
_TEXT_FIELDS = ("name", "session", "slug", "origin", "cwd", "branch", "title")
_BATCH = 1000  # passages


class Manifest(NamedTuple):
    header: Header
    path: str = ""  # of the copy of the transcript that the archive follows
    modified: int = 0  # that file's time, in milliseconds
    segments: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()  # segments that went missing, and could not be made again


class Contents(NamedTuple):
    """All that can be read of a folder."""

    manifest: Manifest
    entries: list[Entry]
    sound: list[str]  # segments
    damaged: list[str]  # files, perhaps the manifest among them
    missing: list[str]
    strays: list[str]  # files that klodmem did not write
    has_manifest: bool

    @property
    def problem(self) -> str:
        """Empty if all is well."""
        faults = [f"{name} is damaged" for name in self.damaged] + [f"{name} is missing" for name in self.missing]
        return ", ".join(faults)


def folder_of(archive: str, header: Header) -> str:
    return os.path.join(archive, to_hex(key("root", header.origin)) if header.origin else "local", header.name)


def read_manifest(folder: str) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        with open(os.path.join(folder, MANIFEST), "rb") as file:
            table = json.loads(file.read())
        if table["format"] <= VERSION:
            return _manifest(table)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, RecursionError):
        return None
    raise NewerError("written by a newer klodmem")


def _manifest(table: dict[str, Any]) -> Manifest | None:
    texts: dict[str, Any] = {name: table[name] for name in _TEXT_FIELDS}
    names, lost = tuple(table["segments"]), tuple(table.get("lost", ()))
    if not all(isinstance(text, str) for text in texts.values()) or not all(map(segments.NAME.fullmatch, names + lost)):
        return None
    path, texts["title"] = str(table["path"]), clean(texts["title"])
    header = Header(
        **texts,
        is_subagent=bool(table.get("is_subagent", name_of(path) != texts["session"])),
        is_scripted=bool(table.get("is_scripted")),
        rewound=tuple((int(first), int(last)) for first, last in table.get("rewound", ())),
    )
    return Manifest(header, path, int(table.get("modified", 0)), names, lost)


def read_folder(folder: str, *, as_stored: bool = False) -> Contents:
    """`as_stored` leaves the text of an older format as it is on disk, with what its redaction missed."""
    manifest = read_manifest(folder)
    listed = manifest.segments if manifest else ()
    names = _files_in(folder)
    found = {name: _read_segment(folder, name, as_stored) for name in names if name.endswith(".gz")}
    damaged = _damaged(folder, names, found, has_manifest=manifest is not None)
    order = sorted(found, key=lambda name: (name not in listed, name in damaged))
    return Contents(
        manifest=manifest or Manifest(_header_from(folder, found.values())),
        entries=_union([found[name].entries for name in order]),
        sound=[name for name in found if name not in damaged],
        damaged=damaged,
        missing=[name for name in (*listed, *(manifest.lost if manifest else ())) if name not in found],
        strays=[name for name in names if name not in (*found, *damaged, MANIFEST)],
        has_manifest=manifest is not None,
    )


def _damaged(folder: str, names: list[str], found: dict[str, segments.Segment], *, has_manifest: bool) -> list[str]:
    """An empty manifest holds nothing that could be lost."""
    damaged = [name for name, segment in found.items() if not segment.is_sound]
    damaged += [name for name in names if name.endswith(".damaged")]
    if not has_manifest and MANIFEST in names and os.path.getsize(os.path.join(folder, MANIFEST)):
        damaged.append(MANIFEST)
    return damaged


def _files_in(folder: str) -> list[str]:
    """The newest first."""
    try:
        with os.scandir(folder) as entries:
            files = [e for e in entries if not e.name.startswith(".") and not e.name.endswith(TEMPORARY_SUFFIX)]
    except FileNotFoundError:
        return []
    return [entry.name for entry in sorted(files, key=lambda entry: (-entry.stat().st_mtime_ns, entry.name))]


def _read_segment(folder: str, name: str, as_stored: bool) -> segments.Segment:
    with open(os.path.join(folder, name), "rb") as file:
        segment = segments.decode(file.read())
    return segment if as_stored else segments.upgraded(segment)


def _header_from(folder: str, found: Iterable[segments.Segment]) -> Header:
    name = os.path.basename(folder)
    owner = next((segment.owner for segment in found if segment.owner), {})
    session, slug, origin, cwd = (str(owner.get(field, "")) for field in ("session", "slug", "origin", "cwd"))
    return Header(name, session or name, slug, origin, cwd, is_subagent=bool(owner.get("is_subagent")))


def _union(lists: list[list[Entry]]) -> list[Entry]:
    """By line. A record that stands in several lists is taken from the first."""
    taken: set[tuple[int, int]] = set()
    union = []
    for entries in lists:
        union += [entry for entry in entries if (entry.line, entry.key) not in taken]
        taken.update((entry.line, entry.key) for entry in entries)
    return sorted(union, key=lambda entry: entry.line)


def write_segments(folder: str, header: Header, entries: Iterable[Entry], sound: Iterable[str]) -> tuple[str, ...]:
    names, present = [], set(sound)
    for name, data in segments.encode(header, entries):
        if name not in present:
            write_whole(os.path.join(folder, name), data)
        names.append(name)
    return tuple(names)


def publish(folder: str, manifest: Manifest, replaced: Iterable[str]) -> None:
    header = manifest.header._replace(withdrawn=())
    if read_manifest(folder) != manifest._replace(header=header):
        table = {"format": VERSION, **header._asdict(), **manifest._asdict()}
        del table["header"], table["withdrawn"]
        write_whole(os.path.join(folder, MANIFEST), json.dumps(table, indent=1).encode() + b"\n")
    for name in set(replaced) - set(manifest.segments):
        remove(os.path.join(folder, name))
    remove_unfinished(folder)


def remove_unfinished(folder: str) -> None:
    """What a kill has left of a write."""
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.endswith(TEMPORARY_SUFFIX):
                remove(os.path.join(folder, name))


def rewrite(folder: str, old: Contents, manifest: Manifest, entries: list[Entry]) -> None:
    """Replace all that `old` could read."""
    names = write_segments(folder, manifest.header, entries, old.sound)
    restored = [name for name in old.damaged + old.missing if segments.is_made_of(name, entries)]
    lost = tuple(name for name in old.missing if name not in restored)
    publish(folder, manifest._replace(segments=names, lost=lost), old.sound + restored)


class Archive(Source):
    name = "archive"
    corpus: Corpus = "history"
    precedence = 1
    remark = "archived"
    is_archive = True

    def read(self, job: Job) -> Iterator[Batch[Entry]]:
        try:
            contents = read_folder(os.path.dirname(job.found.path))
        except NewerError as error:
            yield refusal(str(error))
            return
        header, entries = contents.manifest.header, contents.entries
        for start in range(0, len(entries), _BATCH):
            yield Batch([Chunk(header, entries[start : start + _BATCH])], Cursor(), {}, restart=not start)
        yield Batch([], Cursor(), {}, restart=not entries, done=True, problem=contents.problem)


ARCHIVE = Archive()


def look_at(folder: str) -> Found | None:
    """A folder as if it were one file, whose signature changes when any file in it does."""
    try:
        with os.scandir(folder) as entries:
            files = sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return None
    size, mtime = sum(size for _, size, _ in files), max((mtime for _, _, mtime in files), default=0)
    return Found(os.path.join(folder, MANIFEST), ARCHIVE, inode=abs(key(repr(files))), size=size, mtime=mtime)
