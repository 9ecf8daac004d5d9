"""Turning what the user wants to forget into a rule. It holds only hashes, and `losses` tells what it takes."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import takewhile

from klodmem._agents.agent import spread_name
from klodmem._answers.note_pages import distinct_notes
from klodmem._disk.files import printable
from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._keep.archive import aside_name, joined
from klodmem._keep.fingerprints import folded, phrase_print
from klodmem._keep.notes import now
from klodmem._keep.rules import (
    ASKING,
    Forget,
    path_keys,
    queued_key,
    sent_key,
    title_key,
    without_fork_suffix,
)
from klodmem._model import TOOL_TRAFFIC, Form, Note, Passage, Source, Transcript
from klodmem._search.refs import HistoryRef, NoteRef, copies_of, notes_at, resolve
from klodmem._text.clean import one_line
from klodmem._text.keys import key, to_hex

_LONGEST_PHRASE = 4000  # characters
_TELLING = 10  # characters; shorter texts are alike by chance
_SAME_MOMENT = (
    60_000  # between a prompt's two timestamps, in its transcript and in the log of prompts
)
_SAMPLED_LINES = 20  # of a note, by which a copy of it is known
_PLACEHOLDER = re.compile(r"\[[^\[\]]{1,60}\]")


def rule_for_text(text: str) -> Forget:
    if len(text) > _LONGEST_PHRASE or len(folded(text)) < 2:
        raise UsageError(f"--matching takes from 2 to {_LONGEST_PHRASE:,} characters.")
    phrase = phrase_print(text)
    return Forget(to_hex(key(str(phrase.digest)))[:6], now(), "", phrases=(phrase,))


def rule_for_ref(snapshot: Snapshot, text: str, root: str) -> Forget:
    ref = resolve(snapshot, text)
    if isinstance(ref, NoteRef):
        return _for_note(snapshot, ref, root)
    return (
        _for_messages(snapshot, ref)
        if ref.first
        else _for_session(snapshot, copies_of(snapshot, ref.handle)[0])
    )


def _rule(keys: Iterable[int], sessions: Iterable[str] = (), notes: Iterable[int] = ()) -> Forget:
    hashes, names = tuple(sorted(map(to_hex, set(keys)))), tuple(sorted(set(sessions)))
    return Forget(
        to_hex(key(*hashes, *names))[:6],
        now(),
        "",
        hashes,
        names,
        notes=tuple(sorted(map(to_hex, notes))),
    )


def _for_note(snapshot: Snapshot, ref: NoteRef, root: str) -> Forget:
    notes = notes_at(snapshot, ref)
    if len(distinct_notes(notes)) > 1:
        raise UsageError(
            f"Several notes have that name: {', '.join(printable(note.path) for note in notes[:10])}"
        )
    contents = {note.key for note in notes}
    copies = [note for note in snapshot.notes.all() if note.key in contents]
    return _rule(
        [*contents, *_places(notes, root), *_quoting_calls(snapshot, notes[0])],
        notes=_places(copies, root),
    )


def _quoting_calls(snapshot: Snapshot, note: Note) -> Iterator[int]:
    """The calls and results that carry it without naming its path, as `cat memory/*` and `grep -r` do."""
    text = "".join(passage.text for passage in snapshot.notes.passages(note.id)[1:])
    lines = {line for line in map(str.strip, text.split("\n")) if len(line) > 2 * _TELLING}
    longest = sorted(lines, key=lambda line: (-len(line), line))[:_SAMPLED_LINES]
    for transcript in snapshot.transcripts.all():
        for message in joined(snapshot.rows_from(transcript, forms=TOOL_TRAFFIC | {Form.PLAN})):
            has_most = 2 * sum(line in message.text for line in longest) > len(longest)
            if has_most or (
                note.file_name in message.text and any(line in message.text for line in lines)
            ):
                yield from (each.key for each in (message, snapshot.partner(message)) if each)


def _places(notes: list[Note], root: str) -> set[int]:
    return {place for note in notes for place in path_keys(note.path, note.origin or root)}


def _for_messages(snapshot: Snapshot, ref: HistoryRef) -> Forget:
    keys: set[int] = set()
    prompts: list[Passage] = []
    for copy in copies_of(snapshot, ref.handle):
        passages = takewhile(
            lambda p: p.line <= (ref.last or ref.first), snapshot.rows_from(copy, ref.first)
        )
        for message in joined(passages):
            keys.update(_own_keys(message), _keys_once_sent(message, copy))
            prompts += [message] if message.form in ASKING else []
    if not keys:
        raise NotFoundError(f"{ref.handle} has no message there, or it is forgotten already.")
    return _rule([*keys, *_traces(snapshot, prompts)])


def _for_session(snapshot: Snapshot, chosen: Transcript) -> Forget:
    """Its name keeps out what it says later, and the keys of its messages keep them out of its forks."""
    members = snapshot.transcripts.in_session(chosen.session, include_hidden=True)
    if not chosen.subagent and chosen.name in (chosen.session, spread_name(chosen.session)):
        names = [chosen.name, chosen.session]
    else:
        # What the archive has set aside goes by its messages alone, since more may be set aside under that name.
        names = [] if chosen.name in map(aside_name, members) else [chosen.name]
        members = [member for member in members if member.name in (chosen.name, aside_name(chosen))]
    keys = {title_key(without_fork_suffix(member.title)) for member in members if member.title}
    prompts: list[Passage] = []
    for member in members:
        for message in joined(snapshot.rows_from(member)):
            keys.update(_own_keys(message))
            # Another session's "go on" must not be taken for this one's.
            if message.form is not Form.LOGGED and len(message.text) > 2 * _TELLING:
                keys.update(_keys_once_sent(message, member))
            prompts += [message] if message.form in ASKING else []
    return _rule([*keys, *_traces(snapshot, prompts)], names)


def _own_keys(message: Passage) -> list[int]:
    return [message.key, queued_key(message)] if message.is_queued else [message.key]


def _keys_once_sent(message: Passage, transcript: Transcript) -> list[int]:
    """A prompt that is known only from a queue or a log may yet turn up as a record, with an id of its own."""
    if not (message.is_queued or message.form is Form.LOGGED):
        return []
    line = max(message.text.split("\n"), key=lambda line: len(line.strip()))
    return [
        sent_key(line, time, transcript.cwd) for time in (message.time - _SAME_MOMENT, message.time)
    ]


def _traces(snapshot: Snapshot, prompts: list[Passage]) -> Iterator[int]:
    """A prompt also stands in titles, and in the log of prompts under any session that shares it."""
    holders = [
        snapshot.transcripts[owner]
        for owner in snapshot.owners_of({prompt.key for prompt in prompts})
    ]
    texts = {" ".join(prompt.text.split()) for prompt in prompts}
    yield from (prompt.link for prompt in prompts if not prompt.tool)
    yield from (title_key(one_line(text, 200)) for text in texts)
    for title in {without_fork_suffix(holder.title) for holder in holders} - {""}:
        if _is_made_from(title, texts):
            yield title_key(title)
    by_time = sorted(prompts, key=lambda prompt: prompt.time)
    for session in {holder.session for holder in holders}:
        logs = [
            t
            for t in snapshot.transcripts.in_session(session, include_hidden=True)
            if t.source is Source.PROMPT_LOG
        ]
        for logged in (message for log in logs for message in joined(snapshot.rows_from(log))):
            if " ".join(logged.text.split()) in texts or _stands_for_one(logged, by_time):
                yield logged.key


def _is_made_from(title: str, prompts: set[str]) -> bool:
    start = title.rstrip("….")
    if start in prompts or (len(start) > _TELLING and any(start in prompt for prompt in prompts)):
        return True
    return any(len(prompt) > _TELLING and prompt in title for prompt in prompts)


def _stands_for_one(logged: Passage, by_time: list[Passage]) -> bool:
    """A log may have a placeholder where the transcript has what was pasted."""
    pieces = [piece.strip() for piece in _PLACEHOLDER.split(logged.text)]
    at = bisect_left(by_time, logged.time, key=lambda prompt: prompt.time)
    nearest = (
        prompt
        for prompt in by_time[max(at - 2, 0) : at + 2]
        if abs(prompt.time - logged.time) <= _SAME_MOMENT
    )
    return len(pieces) > 1 and any(
        all(piece in prompt.text for piece in pieces) for prompt in nearest
    )
