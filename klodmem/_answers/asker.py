"""Finding the session that is asking, so that a search does not return its own question."""

import os

from klodmem._agents.claude.folders import add_transcripts
from klodmem._agents.claude.processes import ancestors
from klodmem._agents.claude.settings import read_json
from klodmem._config import Places
from klodmem._disk.listing import Listing
from klodmem._disk.projects import slug_of
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.transcripts import Transcript
from klodmem._model import TURN_OPENERS
from klodmem._search.request import Caller
from klodmem._search.scope import AskingTurn
from klodmem._sources import original

_RECENT = 12


def session_of_client(places: Places) -> str:
    """The client's own note of its session is right even after /clear. The variable is not."""
    for pid in ancestors():  # a launcher may stand between the client and us, as it always does on Windows
        noted = read_json(os.path.join(places.claude, "sessions", f"{pid}.json")).get("sessionId")
        if isinstance(noted, str):
            return noted
    return os.environ.get("CLAUDE_CODE_SESSION_ID", "")


class Asker:
    def __init__(self, places: Places, caller: Caller) -> None:
        self._caller = caller
        self._folder = os.path.join(places.projects, slug_of(caller.folder))
        self._path = ""
        self._holds_the_call = False

    def find_transcript(self, snapshot: Snapshot) -> str:
        """The one that holds this very call, or else that of the session which the caller is said to be."""
        session = self._caller.session
        members = snapshot.transcripts.in_session(session, hidden_too=True)
        own = [t.path for t in members if t.source.is_transcript and not t.origin and not t.is_subagent]
        if not own and os.path.isfile(path := os.path.join(self._folder, f"{session}.jsonl")):
            own = [path]
        holder = self._find_call([*own, *snapshot.transcripts.recent_paths(_RECENT)]) if self._caller.call_id else ""
        self._path, self._holds_the_call = holder or next(iter(own), ""), bool(holder)
        return self._path

    def _find_call(self, likely: list[str]) -> str:
        if path := original.find_call(likely, self._caller.call_id):
            return path
        listing = Listing()  # a session too new for the index
        add_transcripts(listing, self._folder)
        newest = sorted(listing.files.values(), key=lambda found: -found.mtime)[:_RECENT]
        return original.find_call((found.path for found in newest), self._caller.call_id) or ""

    def turn(self, snapshot: Snapshot) -> AskingTurn:
        found = snapshot.transcripts.at_path(self._path) if self._path else []
        session = found[0].session if found else self._caller.session
        if not session or (self._path and not self._holds_the_call and not original.is_in_mid_turn(self._path)):
            return AskingTurn(session, {})
        return AskingTurn(session, self._starts(snapshot, snapshot.transcripts.in_session(session)))

    def _starts(self, snapshot: Snapshot, members: list[Transcript]) -> dict[int, int]:
        starts, began = {}, 0
        for main in (t for t in members if not t.is_subagent and (self._path or t.source.is_fallback)):
            prompt = next(snapshot.before(rowids.last_id(main.id), TURN_OPENERS), None)
            start = snapshot.id_of_line(main.id, prompt.entry.line) if prompt else 0
            # In a session's first turn, its title too is made from the question.
            has_past = start and next(snapshot.before(start), None)
            starts[main.id] = start if has_past else rowids.first_id(main.id)
            began = max(began, prompt.entry.time if prompt else main.first)
        # The subagents that this turn has started repeat its question too.
        for subagent in (t for t in members if t.is_subagent):
            if subagent.path == self._path or 0 < began < subagent.first:
                starts[subagent.id] = rowids.first_id(subagent.id)
        return starts
