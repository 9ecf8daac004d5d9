"""Reading what the index knows of whole transcripts."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, Reader, listed
from klodmem._index.schema import DamageError
from klodmem._model import ALWAYS, Period, Transcript, Workspace

# A session's logged prompts show only once nothing else is left of it, not even a hidden copy.
SHADOWED = (
    "(t.source = 'prompt_log' AND EXISTS (SELECT 1 FROM transcripts o"
    " WHERE o.name = t.name AND o.source != t.source AND (o.rows OR o.hidden)))"
)
WORKSPACE_COLUMNS = "slug, cwd, repository, remote, machine"

_VISIBLE = f"t.rows AND NOT {SHADOWED}"
_SELECT = f"SELECT {schema.TRANSCRIPT_COLUMNS} FROM transcripts t CROSS JOIN files f ON f.id = file"
_AFTER_ANY_TEXT = "\U0010ffff"  # With this added, a prefix sorts after all that starts with it.


class Activity(NamedTuple):
    """What was done in one workspace."""

    workspace: Workspace
    sessions: frozenset[str]
    rows: int
    last: int


class TranscriptReader(Reader):
    """Finds transcripts. Unless `include_hidden` is given, only those with something to show."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self._loaded: dict[int, Transcript] = {}

    def _each(self, condition: str, *parameters: object) -> Iterator[Transcript]:
        """Yield the transcripts that meet an SQL condition, and cache them by id."""
        for row in self._db.execute(f"{_SELECT} WHERE {condition}", parameters):
            transcript = schema.to_transcript(row)
            self._loaded[transcript.id] = transcript
            yield transcript

    def _find(self, condition: str, *parameters: object, include_hidden: bool) -> list[Transcript]:
        """List the transcripts that meet an SQL condition."""
        if not include_hidden:
            condition += f" AND {_VISIBLE}"
        return list(self._each(condition, *parameters))

    def __getitem__(self, id: int) -> Transcript:
        """Return the transcript with an id. If there is none, the index is damaged."""
        if id not in self._loaded:
            self.load([id])
        if id not in self._loaded:
            raise DamageError("an indexed word points at no transcript")
        return self._loaded[id]

    def holding(self, row: int) -> Transcript:
        """Return the transcript that a passage belongs to."""
        return self[rowids.owner_of(row)]

    def load(self, ids: Iterable[int]) -> None:
        """Fetch in one statement what would else be fetched one by one."""
        missing = set(ids) - self._loaded.keys()
        if missing:
            self._find(f"t.id {LISTED}", listed(missing), include_hidden=True)

    def all(self, *, include_hidden: bool = False) -> list[Transcript]:
        """Return every transcript."""
        return self._find("1", include_hidden=include_hidden)

    def by_time(self, period: Period, *, oldest: bool) -> Iterator[Transcript]:
        """Yield those active in a period: the first to start first, or else the last to end."""
        order = "first, name" if oldest else "last DESC, first DESC, name"
        return self._each(f"last >= ? AND first <= ? AND {_VISIBLE} ORDER BY {order}", *period)

    def named(self, prefix: str, *, include_hidden: bool = False) -> list[Transcript]:
        """Return those whose name starts with a prefix."""
        end = prefix + _AFTER_ANY_TEXT
        return self._find("name >= ? AND name < ?", prefix, end, include_hidden=include_hidden)

    def names(self, prefix: str) -> list[str]:
        """Return the names that start with a prefix."""
        sql = "SELECT DISTINCT name FROM transcripts WHERE name >= ? AND name < ? AND rows"
        return self._column(sql, prefix, prefix + _AFTER_ANY_TEXT)

    def in_session(self, session: str, *, include_hidden: bool = False) -> list[Transcript]:
        """Return all copies of a session and of its subagents."""
        return self._find("session = ?", session, include_hidden=include_hidden)

    def at_path(self, path: str) -> list[Transcript]:
        """Return those that were read from a file."""
        condition = "file = (SELECT id FROM files WHERE path = ?)"
        return self._find(condition, os.fsencode(path), include_hidden=True)

    def recent(self, count: int, since: int) -> list[Transcript]:
        """Return those in the agents' own files that were last written to, after some time."""
        written = "source = 'transcript' AND mtime > ?"
        latest = f"SELECT id FROM files WHERE {written} ORDER BY mtime DESC LIMIT ?"
        condition = f"file IN ({latest}) ORDER BY mtime DESC"
        return self._find(condition, since, count, include_hidden=True)

    def family_of(self, transcript: Transcript) -> list[Transcript]:
        """Return the copies of a session and its subagents, the session's fullest copy first."""
        members = [t for t in self.in_session(transcript.session) if t.family == transcript.family]
        members.sort(key=lambda member: (bool(member.parent), -member.last_line, member.precedence))
        return members or [transcript]

    # Continued sessions

    @cached_property
    def successors(self) -> dict[str, str]:
        """Return for the name of each transcript that was continued the name of the next one."""
        # Claude Code names a successor. It counts unless the old session was added to since.
        named = (
            "SELECT t.session, t.successor FROM transcripts t"
            " JOIN transcripts o ON o.name = t.successor"
            " WHERE t.successor != '' AND o.rows AND o.source != 'prompt_log'"
            " AND o.last >= t.last AND o.successor != t.session"
        )
        # Other agents go on with the same session in another file. The nearest comes last.
        later_files = (
            "SELECT t.name, o.name FROM transcripts t"
            " JOIN transcripts o ON o.session = t.session AND o.agent = t.agent"
            " WHERE t.agent != 'claude' AND t.parent = '' AND o.parent = '' AND t.rows AND o.rows"
            " GROUP BY t.name, o.name"
            " HAVING max(o.last) > max(t.last) AND t.name != o.name"
            " AND max(o.source = 'transcript') >= max(t.source = 'transcript')"
            " ORDER BY max(o.last) DESC"
        )
        return dict(self._db.execute(named)) | dict(self._db.execute(later_files))

    def continuation(self, transcript: Transcript) -> Transcript:
        """Return the transcript in which this one went on in the end; itself if it did not."""
        visited = {transcript.family}
        while True:
            successor = self.successors.get(transcript.family)
            if successor is None or successor in visited:
                return transcript
            visited.add(successor)
            copies = self._find("name = ?", successor, include_hidden=False)
            transcript = min(copies, key=lambda copy: copy.precedence, default=transcript)

    def with_subagents(self, transcript: Transcript) -> list[Transcript]:
        """Return a session with its earlier files, its subagents, and those of its predecessors."""
        if transcript.parent:
            return [transcript]
        sessions = [transcript.session]
        for session in sessions:  # The list grows as earlier sessions are found.
            earlier = [old for old, new in self.successors.items() if new == session]
            sessions += [old for old in earlier if old not in sessions]

        place = transcript.origin, transcript.machine
        members = [member for session in sessions for member in self.in_session(session)]
        members = [member for member in members if (member.origin, member.machine) == place]
        earlier_files = [
            member
            for member in members
            if member.session == transcript.session
            and member.name in self.successors
            and member.name != transcript.name
            and member.last < transcript.last
        ]
        earlier_files.sort(key=lambda member: member.last)
        subagents = [member for member in members if member.parent]
        return [*earlier_files, transcript, *subagents]

    # Hidden sessions

    def with_hidden_messages(self) -> list[Transcript]:
        """Return the archive's transcripts of which something vanished early."""
        return self._find("hidden", include_hidden=True)

    def hidden_count(self) -> int:
        """Return how many sessions are hidden, wholly or in part."""
        family = "CASE parent WHEN '' THEN name ELSE parent END"
        return int(self._value(f"SELECT count(DISTINCT {family}) FROM transcripts WHERE hidden"))

    # Projects

    def workspaces(self) -> list[Workspace]:
        """Return those of all sessions and notes."""
        sql = (
            f"SELECT DISTINCT {WORKSPACE_COLUMNS} FROM transcripts WHERE rows"
            " UNION SELECT DISTINCT slug, folder, '', remote, machine FROM notes WHERE slug != ''"
        )
        return [Workspace(*row) for row in self._db.execute(sql)]

    def activity(self) -> Iterator[Activity]:
        """Yield what was done in each workspace. A continued session counts once."""
        names = "json_group_array(CASE parent WHEN '' THEN name ELSE '' END)"
        sql = (
            f"SELECT {names}, sum(rows), max(last), {WORKSPACE_COLUMNS} FROM transcripts t"
            f" WHERE {_VISIBLE} GROUP BY {WORKSPACE_COLUMNS}"
        )
        for stored_names, rows, last, *workspace in self._db.execute(sql):
            sessions = frozenset(schema.load_json(stored_names)) - {"", *self.successors}
            yield Activity(Workspace(*workspace), sessions, rows, last)

    def first_activity(self) -> int:
        """Return when the oldest transcript in the agents' own folders was last written to."""
        sql = "SELECT mtime FROM files WHERE source = 'transcript' AND origin = '' ORDER BY mtime"
        return int(self._value(f"{sql} LIMIT 1") or 0)

    def has_only_prompts(self) -> bool:
        """Tell whether any session from before that time is known only from the log of prompts."""
        sql = f"SELECT 1 FROM transcripts t WHERE source = 'prompt_log' AND last < ? AND {_VISIBLE}"
        return bool(self._value(f"{sql} LIMIT 1", self.first_activity() or ALWAYS.last))
