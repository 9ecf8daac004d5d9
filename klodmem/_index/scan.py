"""What a full scan leaves behind, by which to tell cheaply whether another is due."""

import os
import time
from heapq import nlargest
from typing import NamedTuple

from klodmem._files import Stamp, stamp
from klodmem._records import Found
from klodmem._sources.listing import Listing

_FEW = 200  # paths; so few that a search can look at them all
_LIKELY = 20  # files that are polled, with their folders, in case their volume raises no events
_CLOCK_TICK = 0.02  # seconds; a second change within one would leave the same stamp


class Scan(NamedTuple):
    ended: float = 0  # by the monotonic clock; 0 if there has been none
    seconds: float = 0
    files: int = 0
    watched: tuple[str, ...] = ()
    polled: tuple[tuple[str, Stamp | None], ...] = ()
    is_small: bool = False
    everything: tuple[tuple[str, Stamp | None], ...] = ()  # each file and folder, if they are few and were at rest

    @property
    def still_holds(self) -> bool:
        return bool(self.everything) and all(stamp(path) == before for path, before in self.everything)


def summarise(roots: Listing, projects: Listing, seconds: float) -> Scan:
    files = [found for found in (roots.files | projects.files).values() if not found.source.is_archive]
    polled = roots.polled | projects.polled
    folders = roots.folders + projects.folders
    is_small = len(files) + len(polled) + len(folders) <= _FEW
    everything: dict[str, Stamp | None] = {}
    if is_small:
        everything = (
            polled | {found.path: _stamp_of(found) for found in files} | {path: stamp(path) for path in folders}
        )
        began = time.time_ns() - (seconds + _CLOCK_TICK) * 1e9
        if any(known and known.mtime > began for known in everything.values()):
            everything = {}
    for found in nlargest(_LIKELY, files, key=lambda found: found.mtime):
        folder = os.path.dirname(found.path)
        polled |= {found.path: _stamp_of(found), folder: stamp(folder)}
    watched = tuple(sorted({*roots.watched, *projects.watched}))
    return Scan(time.monotonic(), seconds, len(files), watched, (*polled.items(),), is_small, (*everything.items(),))


def _stamp_of(found: Found) -> Stamp:
    return Stamp(found.inode, found.size, found.mtime)
