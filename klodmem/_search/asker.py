"""Finding the session that is asking, so that a search does not return its own question."""

import os
from typing import NamedTuple

from klodmem._config import Places
from klodmem._index import schema
from klodmem._index.snapshot import Snapshot
from klodmem._records import Format
from klodmem._search.request import Caller
from klodmem._search.scope import Asking, turn_start
from klodmem._sources import original
from klodmem._sources.discover import Listing, claude_settings
from klodmem._sources.projects import slug_of

_RECENT = 12


class Trail(NamedTuple):
    """The transcript of the caller, and whether it is known to hold this very call."""

    path: str = ""
    certain: bool = False
    session: str = ""


def session_of_client(places: Places) -> str:
    """The client's own note of its session is right even after /clear. The variable is not."""
    noted = claude_settings(os.path.join(places.claude, "sessions", f"{os.getppid()}.json")).get("sessionId")
    return noted if isinstance(noted, str) else os.environ.get("CLAUDE_CODE_SESSION_ID", "")


def find_trail(places: Places, snapshot: Snapshot, caller: Caller) -> Trail:
    if not (caller.call_id or caller.session):
        return Trail()
    folder = os.path.join(places.projects, slug_of(caller.folder))
    own = [
        t.path
        for t in snapshot.in_session(caller.session, hidden_too=True)
        if _is_live(t.format, t.origin) and not t.is_subagent
    ]
    own = own or [path for path in [os.path.join(folder, f"{caller.session}.jsonl")] if os.path.isfile(path)]
    if caller.call_id:
        path = original.find_call([*own, *snapshot.recent_paths(_RECENT)], caller.call_id)
        if path is None:  # a session too new for the index
            listing = Listing()
            listing.add_project(folder, "", "")
            newest = sorted(listing.files.values(), key=lambda found: -found.mtime)[:_RECENT]
            path = original.find_call((found.path for found in newest), caller.call_id)
        if path:
            return Trail(path, True, caller.session)
    return Trail(own[0] if own else "", False, caller.session)


def _is_live(format: Format, origin: str) -> bool:
    return format is Format.TRANSCRIPT and not origin


def asking_turn(snapshot: Snapshot, trail: Trail) -> Asking:
    found = snapshot.at_path(trail.path) if trail.path else []
    session = found[0].session if found else trail.session
    if not session or (trail.path and not trail.certain and not original.is_in_mid_turn(trail.path)):
        return Asking(session)
    members = snapshot.in_session(session)
    turn = {
        t.id: turn_start(snapshot, t.id)
        for t in members
        if not t.is_subagent and (trail.path or t.format is Format.PROMPTS)
    }
    # The subagents that this turn has started repeat its question too.
    prompts = [next(snapshot.walk(owner, start, forward=True), None) for owner, start in turn.items()]
    began = max((row.entry.time for row in prompts if row), default=0)
    for transcript in members:
        if transcript.is_subagent and (transcript.path == trail.path or 0 < began < transcript.first):
            turn[transcript.id] = schema.first_id(transcript.id)
    return Asking(session, turn)
