"""Finding the turn that is asking, so that a search does not return its own question."""

import time

from klodmem._agents import CLAUDE
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import TURN_OPENERS, Caller, Source, Transcript, Turn
from klodmem._search.scope import AskingTurn

_RECENT = 12  # transcripts
_ABANDONED_AFTER = 600  # seconds without a write; a session that was killed stays open for ever
_UNDER_WAY = (Turn.OPEN, Turn.ASKING)


def asking_turn(snapshot: Snapshot, caller: Caller) -> AskingTurn:
    """The index must have caught up with the latest transcripts."""
    if not any(caller):
        return AskingTurn("", {})
    members = _members(snapshot, caller.session)
    if any(t.turn in _UNDER_WAY and not t.subagent for t in members):
        return AskingTurn(caller.session, _starts(snapshot, members))
    if asker := _recent_asker(snapshot, caller):
        return AskingTurn(
            asker.session, _starts(snapshot, _members(snapshot, asker.session), asker)
        )
    return AskingTurn(caller.session, {})


def _members(snapshot: Snapshot, session: str) -> list[Transcript]:
    """A session's transcripts. A copy in the archive or in another root is not the one being written."""
    members = snapshot.transcripts.in_session(session) if session else []
    return [t for t in members if t.source is not Source.ARCHIVE and not t.origin]


def _recent_asker(snapshot: Snapshot, caller: Caller) -> Transcript | None:
    """For a caller whose session is unknown, or out of date."""
    since = (time.time() - _ABANDONED_AFTER) * 1000
    recent = [
        t
        for t in snapshot.transcripts.recent(_RECENT)
        if t.modified > since
        and t.turn in _UNDER_WAY
        and caller.agent in ("", t.agent)
        and not t.origin
    ]
    waiting = [t for t in recent if t.turn is Turn.ASKING]
    if not (caller.session or caller.call_id or caller.agent):  # Claude Code always says who it is
        return next((t for t in waiting if t.agent != CLAUDE.name), None)
    named = [t for t in recent if caller.session and caller.session in (t.session, t.subagent)]
    nearby = (
        [] if caller.session or caller.call_id else [t for t in recent if t.cwd == caller.folder]
    )
    return next(iter(named + waiting + nearby), None)


def _starts(
    snapshot: Snapshot, members: list[Transcript], asker: Transcript | None = None
) -> dict[int, int]:
    starts, began = {}, 0
    for main in (t for t in members if not t.subagent):
        prompt = next(snapshot.latest(main, TURN_OPENERS), None)
        start = snapshot.id_of_line(main.id, prompt.line) if prompt else 0
        # In a session's first turn, its title too is made from the question.
        has_past = start and next(snapshot.before(start), None)
        starts[main.id] = start if has_past else rowids.first_id(main.id)
        began = max(began, prompt.time if prompt else main.first)
    # The subagents that this turn has started repeat its question too.
    for subagent in (t for t in members if t.subagent):
        if subagent == asker or subagent.turn is Turn.ASKING or 0 < began < subagent.first:
            starts[subagent.id] = rowids.first_id(subagent.id)
    return starts
