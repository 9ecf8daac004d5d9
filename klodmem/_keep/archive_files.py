"""One transcript's folder in the archive: a manifest and its segments. docs/formats.md describes them.

New segments are written first, then the manifest is replaced in one step, and only then are the segments removed
that they replace. The manifest is no more than a guide: every segment in the folder is read, listed or not, and a
file that could not be read is never removed unless its content is proven to be there again.
"""

import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from klodmem._agents import CLAUDE
from klodmem._agents.claude.transcript import subagent_name
from klodmem._disk.files import TEMPORARY_SUFFIX, printable, read_text, remove, write_whole
from klodmem._disk.listing import Listing
from klodmem._errors import StorageError
from klodmem._keep import segments, upgrade
from klodmem._keep.segments import VERSION, NewerError, Segment
from klodmem._model import Passage, Source, SourceFile, Transcript, Turn
from klodmem._text import redact
from klodmem._text.clean import clean
from klodmem._text.keys import key, to_hex

MANIFEST = "manifest.json"

_FILE_NAME = re.compile(r'(?!\.)[^\0-\x1f/\\:*?"<>|]{1,120}')
_TEXTS = (*segments.OWNER, "name", "path", "repository", "branch", "title", "successor")
_SWITCHES = ("is_scripted", "is_kept", "lost_a_prompt")


class Manifest(NamedTuple):
    transcript: (
        Transcript  # its `path` and `modified` are those of the copy that the archive follows
    )
    segments: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()  # segments that went missing, and could not be made again


class Contents(NamedTuple):
    """All that can be read of a folder, in the present format and redaction."""

    manifest: Manifest
    passages: list[Passage]
    sound: list[str]  # segments
    damaged: list[str]  # files, perhaps the manifest among them
    missing: list[str]
    strays: list[str]  # files that klodmem did not write
    has_manifest: bool
    is_outdated: bool  # whether the files are in an older format or redaction
    secrets: set[str]  # what that redaction had missed

    @property
    def problem(self) -> str:
        """Empty if all is well."""
        faults = [f"{name} is damaged" for name in self.damaged] + [
            f"{name} is missing" for name in self.missing
        ]
        return ", ".join(faults)


def folder_of(archive: str, name: str, origin: str) -> str:
    return os.path.join(
        archive, to_hex(key("root", origin)) if origin else "local", folder_name(name)
    )


def folder_name(name: str) -> str:
    """A name may come from a record, and so may hold anything."""
    return name if _FILE_NAME.fullmatch(name) else to_hex(key("name", name))


def place_of(archive: str, folder: str) -> str:
    """How a rule names a folder."""
    return os.path.relpath(folder, archive).replace(os.sep, "/")


def list_folders(archive: str, listing: Listing) -> list[str]:
    """What cannot be read is noted in the listing."""
    return sorted(
        e.path
        for root in listing.entries(archive)
        for e in listing.entries(root.path)
        if e.is_dir()
    )


def folders(archive: str) -> list[str]:
    """All of them, or an error."""
    found = list_folders(archive, listing := Listing())
    for folder, reason in listing.away.items():
        raise StorageError(f"Cannot read {folder} ({reason}). Check its permissions.")
    return found


def look_at(folder: str) -> SourceFile:
    """A folder as if it were one file, which changes when any file in it does. Its size is 0 if there is none."""
    files = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        files = sorted(
            (entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in entries
        )
    size, mtime = (
        sum(size for _, size, _ in files),
        max((mtime for _, _, mtime in files), default=0),
    )
    return SourceFile(
        folder + os.sep + MANIFEST,
        Source.ARCHIVE,
        inode=abs(key(repr(files))),
        size=size,
        mtime=mtime,
    )


def read_manifest(folder: str) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        with open(os.path.join(folder, MANIFEST), "rb") as file:
            table = json.loads(file.read())
        if table["format"] <= VERSION:
            names, lost = tuple(table["segments"]), tuple(table.get("lost", ()))
            is_valid = all(map(segments.NAME.fullmatch, names + lost))
            return Manifest(_transcript(table), names, lost) if is_valid else None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, RecursionError):
        return None
    raise NewerError("written by a newer klodmem")


def _transcript(table: dict[str, Any]) -> Transcript:
    facts: dict[str, Any] = {name: printable(str.__str__(table.get(name, ""))) for name in _TEXTS}
    facts |= {name: bool(table.get(name)) for name in _SWITCHES}
    facts |= {"name": table["name"], "title": clean(facts["title"])}
    transcript = Transcript(
        **facts,
        source=Source.ARCHIVE,
        modified=int(table.get("modified", 0)),
        turn=Turn(table.get("turn", Turn.ANSWERED)),
        rewound=tuple((int(first), int(last)) for first, last in table.get("rewound", ())),
    )
    if table["format"] == VERSION:
        return transcript
    # Formats 1 and 2 held only Claude Code's sessions, were written only on request, and named a subagent by its id.
    own, session = transcript.name, transcript.session
    if table.get("is_subagent", own != session):
        transcript = transcript._replace(
            name=subagent_name(own, session), subagent=own, parent=session
        )
    return transcript._replace(agent=CLAUDE.name, is_kept=True)


def read_folder(folder: str) -> Contents:
    manifest = read_manifest(folder)
    listed = manifest.segments if manifest else ()
    names = _files_in(folder)
    found = {name: _read_segment(folder, name) for name in names if name.endswith(".gz")}
    damaged = _damaged(folder, names, found, has_manifest=manifest is not None)
    order = sorted(found, key=lambda name: (name not in listed, name in damaged))
    passages, secrets, is_outdated = _upgraded([found[name] for name in order])
    return Contents(
        manifest=manifest or Manifest(_transcript_from(folder, found.values())),
        passages=passages,
        sound=[name for name in found if name not in damaged],
        damaged=damaged,
        missing=[
            name for name in (*listed, *(manifest.lost if manifest else ())) if name not in found
        ],
        strays=[name for name in names if name not in (*found, *damaged, MANIFEST)],
        has_manifest=manifest is not None,
        is_outdated=is_outdated,
        secrets=secrets,
    )


def _upgraded(found: list[Segment]) -> tuple[list[Passage], set[str], bool]:
    """By line. A record that stands in several segments is taken from the first."""
    taken: set[tuple[int, int]] = set()
    passages = []
    for segment in found:
        passages += [
            passage for passage in segment.passages if (passage.line, passage.key) not in taken
        ]
        taken.update((passage.line, passage.key) for passage in segment.passages)
    passages.sort(key=lambda passage: passage.line)
    heads = [segment.head for segment in found if segment.passages]
    if any(head.get("format") != VERSION for head in heads):
        passages = upgrade.with_present_forms(passages)
    if all(
        isinstance(version := head.get("redaction"), int) and version >= redact.VERSION
        for head in heads
    ):
        return passages, set(), False
    return *upgrade.redacted_anew(passages), True


def _damaged(
    folder: str, names: list[str], found: dict[str, Segment], *, has_manifest: bool
) -> list[str]:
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
            files = [
                e
                for e in entries
                if not e.name.startswith(".") and not e.name.endswith(TEMPORARY_SUFFIX)
            ]
    except FileNotFoundError:
        return []
    return [
        entry.name
        for entry in sorted(files, key=lambda entry: (-entry.stat().st_mtime_ns, entry.name))
    ]


def _read_segment(folder: str, name: str) -> Segment:
    with open(os.path.join(folder, name), "rb") as file:
        return segments.decode(file.read())


def _transcript_from(folder: str, found: Iterable[Segment]) -> Transcript:
    """Where the manifest is lost, nothing tells that it may ever be dropped."""
    name = printable(os.path.basename(folder))
    head = next((segment.head for segment in found if segment.head), {})
    table = {
        "format": 1,
        "session": name,
        **{
            field: head[field]
            for field in head
            if field in (*segments.OWNER, "format", "is_subagent")
        },
    }
    with suppress(TypeError):
        return _transcript(table | {"name": name, "is_kept": True})
    return Transcript(name, name, CLAUDE.name, Source.ARCHIVE, is_kept=True)


def write(
    folder: str,
    manifest: Manifest,
    passages: Iterable[Passage],
    replaced: Collection[str],
    sound: Collection[str],
) -> None:
    """Add segments to those that the manifest keeps. One with the name of a `sound` one need not be written again."""
    is_new = not os.path.exists(
        folder
    )  # its transcript is still there to make it again, should the power fail
    names = list(manifest.segments)
    for name, lines in segments.divide(passages):
        if name not in sound:
            write_whole(
                os.path.join(folder, name),
                segments.encode(manifest.transcript, lines),
                synced=not is_new,
            )
        names.append(name)
    facts = {
        name: getattr(manifest.transcript, name)
        for name in (*_TEXTS, *_SWITCHES, "modified", "turn", "rewound")
    }
    table = {"format": VERSION, **facts, "segments": names, "lost": manifest.lost}
    path, text = os.path.join(folder, MANIFEST), json.dumps(table, indent=1) + "\n"
    if read_text(path, len(text) + 1) != text:
        write_whole(path, text.encode(), synced=not is_new)
    for name in set(replaced) - set(names):
        remove(os.path.join(folder, name))
    remove_unfinished(folder)


def rewrite(folder: str, old: Contents, transcript: Transcript, passages: list[Passage]) -> None:
    """Replace all that `old` could read."""
    if MANIFEST in old.damaged and transcript.path == "":  # it may tell of more than is known here
        keep_damaged_manifest(folder)
    restored = [name for name in old.damaged + old.missing if segments.is_made_of(name, passages)]
    lost = tuple(name for name in old.missing if name not in restored)
    write(
        folder,
        Manifest(transcript, (), lost),
        passages,
        old.sound + restored,
        () if old.is_outdated else old.sound,
    )


def keep_damaged_manifest(folder: str) -> None:
    with suppress(FileNotFoundError):
        os.replace(
            os.path.join(folder, MANIFEST),
            os.path.join(folder, f"manifest-{os.urandom(4).hex()}.damaged"),
        )


def remove_unfinished(folder: str) -> None:
    """What a kill has left of a write."""
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.endswith(TEMPORARY_SUFFIX):
                remove(os.path.join(folder, name))
