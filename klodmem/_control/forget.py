"""Turning what the user wants to forget into a rule. `losses.py` tells what that rule takes."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import takewhile

from klodmem._agents.agent import hashed_name
from klodmem._answers.note_pages import distinct_notes
from klodmem._control.archive import hidden_notes, hidden_sessions
from klodmem._disk.files import printable
from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive.note_folder import latest_copy, read_note_folder
from klodmem._keep.archive.session_folder import displaced_session_name
from klodmem._keep.phrases import folded, phrase_fingerprint
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import now
from klodmem._keep.rules import (
    REQUESTS,
    Forget,
    path_keys,
    queued_key,
    sent_key,
    title_key,
    without_fork_suffix,
)
from klodmem._model import MINUTE_MS, TOOL_TRAFFIC, Form, Message, Note, Source, Transcript
from klodmem._search.refs import HistoryRef, NoteRef, copies_of, notes_at, resolve, sessions_at
from klodmem._text.clean import one_line
from klodmem._text.keys import from_hex, key, to_hex

LONGEST_PHRASE = 4000  # characters
# Texts that are no longer than these may be alike by chance.
_SHORT_TITLE = 10
_SHORT_LINE = 20
_SAMPLED_LINES = 20  # of a note, by which a copy of it is known
_ID_LENGTH = 6
_PLACEHOLDER = r"\[[^\[\]]{1,60}\]"  # such as [Pasted text #1]


def rule_for_text(text: str) -> Forget:
    """Return the rule that forgets everything with a phrase in it."""
    if len(text) > LONGEST_PHRASE or len(folded(text)) < 2:
        raise UsageError(f"--matching takes from 2 to {LONGEST_PHRASE:,} characters.")
    phrase = phrase_fingerprint(text)
    id = to_hex(key(str(phrase.digest)))[:_ID_LENGTH]
    return Forget(id, now(), "", phrases=(phrase,))


def rule_for_ref(snapshot: Snapshot, text: str, root: str) -> Forget:
    """Return the rule that forgets a message, a range, a session or a note."""
    ref = resolve(snapshot, text)
    if isinstance(ref, NoteRef):
        return _rule_for_note(snapshot, ref, root)
    if ref.first:
        return _rule_for_messages(snapshot, ref)
    hidden = [t for t in snapshot.transcripts.named(ref.handle, include_hidden=True) if t.hidden]
    if len({each.name for each in hidden}) == 1 and not sessions_at(snapshot, ref.handle):
        return _rule_for_session(snapshot, hidden[0])
    return _rule_for_session(snapshot, copies_of(snapshot, ref.handle)[0])


def rule_for_vanished(snapshot: Snapshot, policy: Policy) -> Forget:
    """Return the rule that destroys what is hidden, and nothing that is shown elsewhere."""
    marks = {note.gone for note in hidden_notes(policy)}
    names = []
    keys: set[int] = set()
    for hidden in hidden_sessions(snapshot, policy):
        marks |= hidden.marks
        # The marks alone would not hold against an old file that a backup brings back.
        if _is_shown_nowhere(snapshot, hidden.transcript):
            names.append(hidden.transcript.name)
        else:
            keys.update(message.key for message in hidden.messages)
            keys.update(m.link for m in hidden.messages if m.form in REQUESTS and not m.tool)
    if not marks:
        raise NotFoundError("Nothing is hidden.")
    return _rule(keys - snapshot.keys_in_sessions(keys), names, vanished=marks)


def _is_shown_nowhere(snapshot: Snapshot, transcript: Transcript) -> bool:
    """Tell whether nothing of a transcript, or of a session's subagents, is left to see."""
    shown = snapshot.transcripts.in_session(transcript.session)
    if transcript.parent:
        return all(other.name != transcript.name for other in shown)
    return all(other.source is Source.PROMPT_LOG for other in shown)


def _rule(
    keys: Iterable[int],
    sessions: Iterable[str] = (),
    note_paths: Iterable[int] = (),
    vanished: Iterable[str] = (),
) -> Forget:
    """Return a rule whose id follows from what it forgets."""
    hashes = tuple(sorted(map(to_hex, set(keys))))
    names = tuple(sorted(set(sessions)))
    marks = tuple(sorted(vanished))
    return Forget(
        id=to_hex(key(*hashes, *names, *marks))[:_ID_LENGTH],
        made=now(),
        what="",
        keys=hashes,
        sessions=names,
        notes=tuple(sorted(map(to_hex, note_paths))),
        vanished=marks,
    )


# A note


def _rule_for_note(snapshot: Snapshot, ref: NoteRef, root: str) -> Forget:
    """Return the rule that forgets a note, its copies, and the calls that carried it."""
    notes = notes_at(snapshot, ref)
    if len(distinct_notes(notes)) > 1:
        paths = ", ".join(printable(note.path) for note in notes[:10])
        raise UsageError(f"Several notes have that name: {paths}")
    contents = {note.key for note in notes}
    copies = [note for note in snapshot.notes.all() if note.key in contents]
    keys = [*contents, *_keys_of_paths(notes, root), *_keys_of_quoting_calls(snapshot, notes[0])]
    return _rule(keys, note_paths=_keys_of_paths(copies, root))


def _keys_of_paths(notes: list[Note], root: str) -> set[int]:
    """Return the keys by which rules know these notes' paths."""
    keys: set[int] = set()
    for note in notes:
        if not note.is_archived:
            keys |= path_keys(note.path, note.origin or root)
            continue
        copy = latest_copy(read_note_folder(os.path.dirname(note.path)))
        if copy:  # It has the keys of its path on its own machine.
            keys.update(map(from_hex, copy.path_keys))
    return keys


def _keys_of_quoting_calls(snapshot: Snapshot, note: Note) -> Iterator[int]:
    """Yield the calls and results that show a note without its path, as `cat memory/*` does."""
    _, *sections = snapshot.notes.passages(note.id)
    text = "".join(section.text for section in sections)
    lines = {line for line in map(str.strip, text.split("\n")) if len(line) > _SHORT_LINE}
    longest = sorted(lines, key=lambda line: (-len(line), line))[:_SAMPLED_LINES]

    def quotes_note(text: str) -> bool:
        has_most = 2 * sum(line in text for line in longest) > len(longest)
        return has_most or (note.file_name in text and any(line in text for line in lines))

    for transcript in snapshot.transcripts.all():
        for message in snapshot.messages(transcript, forms=TOOL_TRAFFIC | {Form.PLAN}):
            if quotes_note(message.text):
                yield message.key
                partner = snapshot.partner(message)
                if partner:
                    yield partner.key


# Messages and sessions


def _rule_for_messages(snapshot: Snapshot, ref: HistoryRef) -> Forget:
    """Return the rule that forgets the messages on a ref's lines, in every copy."""
    keys: set[int] = set()
    prompts = []
    last = ref.last or ref.first
    for copy in copies_of(snapshot, ref.handle):
        later = snapshot.messages(copy, ref.first)
        for message in takewhile(lambda message: message.line <= last, later):
            keys.update(_keys_of(message), _keys_once_sent(message, copy))
            if message.form in REQUESTS:
                prompts.append(message)
    if not keys:
        raise NotFoundError(f"{ref.handle} has no message there, or it is forgotten already.")
    return _rule([*keys, *_keys_of_echoes(snapshot, prompts)])


def _rule_for_session(snapshot: Snapshot, chosen: Transcript) -> Forget:
    """Forget a session's name, for what it says later, and its messages' keys, for its forks."""
    names, members = _names_and_members(snapshot, chosen)
    keys = {title_key(without_fork_suffix(member.title)) for member in members if member.title}
    prompts = []
    for member in members:
        for message in snapshot.messages(member):
            keys.update(_keys_of(message))
            # Another session's "go on" must not be taken for this one's.
            if message.form is not Form.LOGGED and len(message.text) > _SHORT_LINE:
                keys.update(_keys_once_sent(message, member))
            if message.form in REQUESTS:
                prompts.append(message)
    return _rule([*keys, *_keys_of_echoes(snapshot, prompts)], names)


def _names_and_members(
    snapshot: Snapshot, chosen: Transcript
) -> tuple[list[str], list[Transcript]]:
    """Return the names to forget for a chosen transcript, and the transcripts that go with it."""
    members = snapshot.transcripts.in_session(chosen.session, include_hidden=True)
    # A session's own transcript is named by the session's id, or for some agents by a hash of it.
    is_whole_session = chosen.name in (chosen.session, hashed_name(chosen.session))
    if is_whole_session and not chosen.subagent:
        return [chosen.name, chosen.session], members

    # It is a subagent, one of several files, or the messages that a rewritten file has lost.
    chosen_names = chosen.name, displaced_session_name(chosen)
    named = [member for member in members if member.name in chosen_names]
    if chosen.name in map(displaced_session_name, members):
        return [], named  # More may be displaced under that name later, so only its messages go.
    return [chosen.name], named


def _keys_of(message: Message) -> list[int]:
    """Return a message's key, and for a queued prompt that of its copies in forks."""
    if message.is_provisional:
        return [message.key, queued_key(message)]
    return [message.key]


def _keys_once_sent(message: Message, transcript: Transcript) -> list[int]:
    """Return the keys for a prompt from a queue or a log, which may yet get a record of its own."""
    if not (message.is_provisional or message.form is Form.LOGGED):
        return []
    line = max(message.text.split("\n"), key=lambda line: len(line.strip()))
    return [
        sent_key(line, time, transcript.cwd) for time in (message.time - MINUTE_MS, message.time)
    ]


def _keys_of_echoes(snapshot: Snapshot, prompts: list[Message]) -> Iterator[int]:
    """Yield the keys of what repeats some prompts: titles, and entries in the log of prompts."""
    owners = snapshot.owners_of({prompt.key for prompt in prompts})
    holders = [snapshot.transcripts[owner] for owner in owners]
    texts = {" ".join(prompt.text.split()) for prompt in prompts}
    yield from (prompt.link for prompt in prompts if not prompt.tool)
    yield from (title_key(one_line(text, 200)) for text in texts)
    for title in {without_fork_suffix(holder.title) for holder in holders} - {""}:
        if _is_made_from(title, texts):
            yield title_key(title)

    by_time = sorted(prompts, key=lambda prompt: prompt.time)
    for logged in _logged_prompts(snapshot, {holder.session for holder in holders}):
        if " ".join(logged.text.split()) in texts or _stands_for_one(logged, by_time):
            yield logged.key


def _logged_prompts(snapshot: Snapshot, sessions: Iterable[str]) -> Iterator[Message]:
    """Yield what the log of prompts has of these sessions."""
    for session in sessions:
        for transcript in snapshot.transcripts.in_session(session, include_hidden=True):
            if transcript.source is Source.PROMPT_LOG:
                yield from snapshot.messages(transcript)


def _is_made_from(title: str, prompts: set[str]) -> bool:
    """Tell whether a title is one of these prompts, a part of one, or has one in it."""
    start = title.rstrip("….")
    if start in prompts:
        return True
    if len(start) > _SHORT_TITLE and any(start in prompt for prompt in prompts):
        return True
    return any(len(prompt) > _SHORT_TITLE and prompt in title for prompt in prompts)


def _stands_for_one(logged: Message, by_time: list[Message]) -> bool:
    """Tell whether a logged prompt is one of these, with a placeholder for what was pasted."""
    pieces = [piece.strip() for piece in re.split(_PLACEHOLDER, logged.text)]
    if len(pieces) == 1:
        return False
    at = bisect_left(by_time, logged.time, key=lambda prompt: prompt.time)
    for prompt in by_time[max(at - 2, 0) : at + 2]:
        is_same_moment = abs(prompt.time - logged.time) <= MINUTE_MS
        if is_same_moment and all(piece in prompt.text for piece in pieces):
            return True
    return False
