"""What goes into the archive, and what comes out. It is the union of all that was ever seen of a session.

A session's folder follows one copy of its transcript, the leader, so that refs stay the same. A message that has no
place there, since the leader has lost it or another copy has gone its own way, is set aside in a second folder,
under a handle of its own.
"""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import NamedTuple

from klodmem._errors import StorageError
from klodmem._records import PROMPTS, Entry, Header
from klodmem._sources.listing import Listing
from klodmem._store import segments
from klodmem._store.archive_files import (
    MANIFEST,
    Contents,
    Manifest,
    folder_of,
    publish,
    read_folder,
    read_manifest,
    remove_unfinished,
    rewrite,
    write_segments,
)
from klodmem._store.rules import Rules
from klodmem._store.segments import NewerError
from klodmem._text.keys import key, to_hex

Identity = tuple[int, int, int]  # a record's key and time, and how often those came before
Messages = dict[Identity, list[Entry]]


class Copy(NamedTuple):
    """One of the files that hold a session now."""

    header: Header
    path: str
    modified: int
    entries_from: Callable[[int], Iterator[Entry]]  # takes a line's number

    @property
    def manifest(self) -> Manifest:
        return Manifest(self.header, self.path, self.modified)


def _messages(entries: Iterator[Entry] | list[Entry]) -> Messages:
    seen: Counter[tuple[int, int]] = Counter()
    messages = {}
    for (_, record, time), parts in groupby(entries, key=lambda entry: (entry.line, entry.key, entry.time)):
        messages[record, time, seen[record, time]] = list(parts)
        seen[record, time] += 1
    return messages


def _entries(messages: Messages) -> list[Entry]:
    return sorted(chain.from_iterable(messages.values()), key=lambda entry: entry.line)


def _lines(messages: Messages) -> set[int]:
    return {parts[0].line for parts in messages.values()}


def append(archive: str, copy: Copy, from_line: int) -> bool:
    """The quick way, for a folder that is empty or is known to equal this copy up to a line. False if it won't do."""
    folder = folder_of(archive, copy.header)
    old = read_manifest(folder) if os.path.exists(folder) else copy.manifest
    if old is None or old.path != copy.path:
        return False
    # The last segment that starts before the change is written again, with all that follows it.
    earlier = [name for name in old.segments if segments.first_line(name) < from_line]
    start = segments.first_line(earlier[-1]) if len(earlier) > 1 else 0
    names = write_segments(folder, copy.header, copy.entries_from(start), old.segments)
    publish(folder, copy.manifest._replace(segments=(*earlier[:-1], *names), lost=old.lost), old.segments)
    return True


def holds_all(archive: str, copy: Copy) -> bool:
    """Whether the archive has nothing of the session that this copy lacks, readable or not."""
    contents = read_folder(folder_of(archive, copy.header))
    held = _messages(contents.entries)
    return not (contents.problem or _surplus(held, _messages(copy.entries_from(0)), copy.header))


def _surplus(held: Messages, live: Messages, header: Header) -> Messages:
    return {
        identity: parts
        for identity, parts in held.items()
        if identity not in live and not (parts[0].is_queued and parts[0].line in header.withdrawn)
    }


def merge(archive: str, copy: Copy, rules: Rules) -> bool:
    """Add what a copy has, whatever state the folder is in. Says whether the copy holds all that the folder does."""
    folder = folder_of(archive, copy.header)
    old = read_folder(folder)
    held, live = _messages(rules.without_forgotten(old.entries)), _messages(copy.entries_from(0))
    surplus = _surplus(held, live, copy.header)
    if MANIFEST in old.damaged and surplus:  # it may tell of more than this copy does
        _keep_damaged_manifest(folder)
    if _leads(copy, old.manifest, surplus):
        is_only_shorter = min(_lines(surplus), default=0) > max(_lines(live))
        if not is_only_shorter:
            _set_aside(archive, old.manifest, surplus)
            surplus = {}
        title = copy.header.title or (rules.shown(old.manifest.header.title) if surplus else "")
        manifest = copy.manifest._replace(header=copy.header._replace(title=title))
        rewrite(folder, old, manifest, _entries(live | surplus))
    else:
        news = {identity: parts for identity, parts in live.items() if identity not in held}
        if not _fits(copy, news, old.manifest, held):
            _set_aside(archive, copy.manifest, news)
            news = {}
        rewrite(folder, old, old.manifest, _entries(held | news))
    return not (surplus or (old.problem and read_folder(folder).problem))


def _keep_damaged_manifest(folder: str) -> None:
    os.replace(os.path.join(folder, MANIFEST), os.path.join(folder, f"manifest-{os.urandom(4).hex()}.damaged"))


def _leads(copy: Copy, manifest: Manifest, surplus: Messages) -> bool:
    """Only the leader may change a message's text, or a stale copy would undo an edit."""
    if manifest.path in ("", copy.path):
        return True
    is_sync_copy = os.path.basename(copy.path).removeprefix("agent-") != f"{copy.header.name}.jsonl"
    return not (os.path.exists(manifest.path) or is_sync_copy or surplus) and copy.modified >= manifest.modified


def _fits(copy: Copy, news: Messages, manifest: Manifest, held: Messages) -> bool:
    """Whether another copy's messages can keep their lines."""
    if (copy.header.session, copy.header.cwd) != (manifest.header.session, manifest.header.cwd):
        return False
    if os.path.exists(manifest.path):
        return min(_lines(news), default=0) > max(_lines(held), default=0)
    return _lines(news).isdisjoint(_lines(held))


def aside_name(header: Header) -> str:
    return to_hex(key("aside", header.name, header.session, header.cwd))


def _set_aside(archive: str, source: Manifest, messages: Messages) -> None:
    """They keep their lines as far as those are still free."""
    if not messages:
        return
    header = source.header._replace(name=aside_name(source.header), rewound=())
    folder = folder_of(archive, header)
    old = read_folder(folder)
    entries = list(old.entries)
    present = {(entry.key, entry.time, entry.text) for entry in entries}
    for parts in messages.values():
        if (parts[0].key, parts[0].time, parts[0].text) not in present:
            line = max(parts[0].line, entries[-1].line + 1 if entries else 0)
            entries += [part._replace(line=line) for part in parts]
    if len(entries) > len(old.entries):
        rewrite(folder, old, old.manifest if old.has_manifest else source._replace(header=header), entries)


def folders(archive: str) -> list[str]:
    listing = Listing()
    found = [e.path for root in listing.entries(archive) for e in listing.entries(root.path) if e.is_dir()]
    for folder, reason in listing.away.items():
        raise StorageError(f"Cannot read {folder} ({reason}). Check its permissions.")
    return sorted(found)


def contents(archive: str, *, as_stored: bool = False) -> Iterator[tuple[str, Contents]]:
    """Each folder that is not from a newer klodmem, whether or not it is indexed."""
    for folder in folders(archive):
        with suppress(NewerError):
            yield folder, read_folder(folder, as_stored=as_stored)


def place_of(archive: str, folder: str) -> str:
    """How a rule names a folder."""
    return os.path.relpath(folder, archive).replace(os.sep, "/")


def purge(archive: str, rules: Rules) -> None:
    """Take out what the rules forbid. Call it while holding `stored_files`."""
    for folder, old in contents(archive, as_stored=True):
        header = old.manifest.header
        if rules.deletes_archive(header, place_of(archive, folder)):
            shutil.rmtree(folder)
            continue
        remove_unfinished(folder)
        if not rules.keys:
            continue
        kept = rules.without_forgotten(old.entries)
        lost_a_prompt = sum(e.form in PROMPTS for e in kept) < sum(e.form in PROMPTS for e in old.entries)
        shown = header._replace(branch=rules.shown(header.branch), title=rules.shown(header.title, lost_a_prompt))
        # A segment that the manifest does not list may hold an earlier text of a message.
        if (kept, shown, set(old.sound)) != (old.entries, header, set(old.manifest.segments)):
            _rewrite_or_delete(folder, old, shown, rules.without_forgotten(read_folder(folder).entries))


def _rewrite_or_delete(folder: str, old: Contents, header: Header, entries: list[Entry]) -> None:
    if MANIFEST in old.damaged:
        _keep_damaged_manifest(folder)
    elif not (entries or old.damaged or old.strays):
        shutil.rmtree(folder)
        return
    rewrite(folder, old, old.manifest._replace(header=header), entries)


def unreadable(archive: str) -> list[str]:
    """The files that a purge cannot see into."""
    paths = []
    for folder in folders(archive):
        try:
            found = read_folder(folder)
        except NewerError:
            paths.append(folder)
        else:
            paths += filter(os.path.getsize, (os.path.join(folder, name) for name in found.damaged + found.strays))
    return paths
