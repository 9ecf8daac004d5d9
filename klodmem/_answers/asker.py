"""Finding the turn that is asking, so that a search does not return its own question."""

import time

from klodmem._agents import CLAUDE
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import MINUTE_MS, TURN_OPENERS, Caller, Form, Source, Transcript, Turn
from klodmem._search.scope import AskingTurn

_RECENT = 12  # transcripts
# A session that was killed stays open for ever, so it counts only for so long after a write.
_ABANDONED_AFTER_MS = 10 * MINUTE_MS
_UNDER_WAY = (Turn.OPEN, Turn.AWAITING_KLODMEM)
# What came before a compaction's summary is gone from the model's context, so it must be findable.
_STARTS_THE_CONTEXT = TURN_OPENERS | {Form.SUMMARY}


def asking_turn(snapshot: Snapshot, caller: Caller) -> AskingTurn:
    """Return the caller's current turn. The index must have read the latest transcripts."""
    if caller == Caller():
        return AskingTurn("", {})
    members = _live_transcripts(snapshot, caller.session)
    if any(member.turn in _UNDER_WAY and not member.subagent for member in members):
        return AskingTurn(caller.session, _turn_starts(snapshot, members, None))

    asker = _guess_asker(snapshot, caller)
    if asker is None:
        return AskingTurn(caller.session, {})
    members = _live_transcripts(snapshot, asker.session)
    return AskingTurn(asker.session, _turn_starts(snapshot, members, asker))


def _live_transcripts(snapshot: Snapshot, session: str) -> list[Transcript]:
    """Return a session's transcripts, without its copies in the archive or in other roots."""
    if not session:
        return []
    members = snapshot.transcripts.in_session(session)
    return [each for each in members if each.source is not Source.ARCHIVE and not each.origin]


def _guess_asker(snapshot: Snapshot, caller: Caller) -> Transcript | None:
    """Return the transcript of a caller whose session is unknown, or out of date."""
    active = _active_transcripts(snapshot, caller.agent)
    waiting = [each for each in active if each.turn is Turn.AWAITING_KLODMEM]
    if caller.session:
        named = [each for each in active if caller.session in (each.session, each.subagent)]
        likely = named + waiting
    elif caller.call_id:
        likely = waiting
    elif caller.agent:
        likely = waiting + [each for each in active if each.cwd == caller.folder]
    else:
        # Claude Code always says who it is, so this is a person or another agent.
        likely = [each for each in waiting if each.agent != CLAUDE.name]
    return likely[0] if likely else None


def _active_transcripts(snapshot: Snapshot, agent: str) -> list[Transcript]:
    """Return the transcripts of an agent, or of any, with a turn under way; the latest first."""
    since = int(time.time() * 1000) - _ABANDONED_AFTER_MS
    return [
        transcript
        for transcript in snapshot.transcripts.recent(_RECENT, since)
        if transcript.turn in _UNDER_WAY
        and agent in ("", transcript.agent)
        and not transcript.origin
    ]


def _turn_starts(
    snapshot: Snapshot, members: list[Transcript], asker: Transcript | None
) -> dict[int, int]:
    """Return the id at which the current turn starts, in each transcript that has part of it."""
    starts = {}
    began = 0  # the turn's time
    for main in members:
        if main.subagent:
            continue
        opener = next(snapshot.latest(main, _STARTS_THE_CONTEXT), None)
        began = max(began, opener.time if opener else main.first)
        # In a session's first turn its title too is made from the question, so all is left out.
        starts[main.id] = rowids.first_id(main.id)
        if opener:
            start = snapshot.id_of_line(main.id, opener.line)
            if next(snapshot.before(start), None):
                starts[main.id] = start

    # The subagents that this turn has started repeat its question too.
    for member in members:
        is_asking = member == asker or member.turn is Turn.AWAITING_KLODMEM
        is_of_this_turn = is_asking or 0 < began < member.first
        if member.subagent and is_of_this_turn:
            starts[member.id] = rowids.first_id(member.id)
    return starts
