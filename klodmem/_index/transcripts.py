"""Reading what the index knows of whole transcripts."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, Reader, listed
from klodmem._index.schema import DamageError
from klodmem._model import Period, Transcript, Workspace


class Activity(NamedTuple):
    workspace: Workspace
    sessions: frozenset[str]
    rows: int
    last: int


_SELECT = f"SELECT {schema.TRANSCRIPT_COLUMNS} FROM transcripts t CROSS JOIN files f ON f.id = file WHERE "
# A session's logged prompts show only once nothing better is left of it.
SHADOWED = (
    "(t.source = 'prompt_log' AND EXISTS"
    " (SELECT 1 FROM transcripts o WHERE o.name = t.name AND o.source != t.source AND o.rows))"
)
_VISIBLE = f"t.rows AND NOT {SHADOWED}"


class TranscriptReader(Reader):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self._loaded: dict[int, Transcript] = {}

    def _each(self, condition: str, *parameters: object) -> Iterator[Transcript]:
        for transcript in map(
            schema.to_transcript, self._db.execute(_SELECT + condition, parameters)
        ):
            self._loaded[transcript.id] = transcript
            yield transcript

    def __getitem__(self, id: int) -> Transcript:
        if id not in self._loaded and not list(self._each("t.id = ?", id)):
            raise DamageError("an indexed word points at no transcript")
        return self._loaded[id]

    def holding(self, row: int) -> Transcript:
        return self[rowids.owner_of(row)]

    def load(self, ids: Iterable[int]) -> None:
        """Fetch in one statement what would else be fetched one by one."""
        if missing := set(ids) - self._loaded.keys():
            list(self._each(f"t.id {LISTED}", listed(missing)))

    def all(self, *, include_hidden: bool = False) -> list[Transcript]:
        return list(self._each("1" if include_hidden else _VISIBLE))

    def by_time(self, period: Period, *, oldest: bool) -> Iterator[Transcript]:
        """Those active in a period: by their start if `oldest`, and else the last to end first."""
        order = "first, name" if oldest else "last DESC, first DESC, name"
        return self._each(f"last >= ? AND first <= ? AND {_VISIBLE} ORDER BY {order}", *period)

    def named(self, prefix: str, *, include_hidden: bool = False) -> list[Transcript]:
        visible = "1" if include_hidden else _VISIBLE
        return list(
            self._each(f"name >= ? AND name < ? AND {visible}", prefix, prefix + "\U0010ffff")
        )

    def names(self, prefix: str) -> list[str]:
        sql = "SELECT DISTINCT name FROM transcripts WHERE name >= ? AND name < ? AND rows"
        return self._column(sql, prefix, prefix + "\U0010ffff")

    def in_session(self, session: str, *, include_hidden: bool = False) -> list[Transcript]:
        return list(self._each(f"session = ? AND {'1' if include_hidden else _VISIBLE}", session))

    def family_of(self, transcript: Transcript) -> list[Transcript]:
        """The copies of a session and its subagents. The fullest copy of the session itself comes first."""
        members = [t for t in self.in_session(transcript.session) if t.family == transcript.family]
        return sorted(members, key=lambda t: (bool(t.parent), -t.lines, t.precedence)) or [
            transcript
        ]

    @cached_property
    def successors(self) -> dict[str, str]:
        """The session in which each one went on, where that holds its messages and nothing was added to the old one."""
        sql = (
            "SELECT t.session, t.successor FROM transcripts t JOIN transcripts o ON o.name = t.successor"
            " WHERE t.successor != '' AND o.rows AND o.source != 'prompt_log' AND o.last >= t.last"
            " AND o.successor != t.session"
        )
        return dict(self._db.execute(sql))

    def continuation(self, transcript: Transcript) -> Transcript:
        """Return the session in which this one went on in the end; itself if it did not."""
        visited = {transcript.session}
        while True:
            successor = self.successors.get(transcript.session)
            if successor is None or successor in visited:
                return transcript
            visited.add(successor)
            copies = [copy for copy in self.in_session(successor) if not copy.parent]
            transcript = min(copies, key=lambda copy: copy.precedence, default=transcript)

    def with_subagents(self, transcript: Transcript) -> list[Transcript]:
        """A session itself, then the subagents of it and of those that it continues."""
        if transcript.parent:
            return [transcript]
        sessions = [transcript.session]
        for session in sessions:
            sessions += [
                old
                for old, new in self.successors.items()
                if new == session and old not in sessions
            ]
        members = [member for session in sessions for member in self.in_session(session)]
        return [
            transcript,
            *(member for member in members if member.parent and member.origin == transcript.origin),
        ]

    def at_path(self, path: str) -> list[Transcript]:
        return list(self._each("file = (SELECT id FROM files WHERE path = ?)", os.fsencode(path)))

    def recent(self, count: int) -> list[Transcript]:
        """Those in the agents' own files that were last written to."""
        latest = "SELECT id FROM files WHERE source = 'transcript' ORDER BY mtime DESC LIMIT ?"
        return list(self._each(f"file IN ({latest}) ORDER BY mtime DESC", count))

    def workspaces(self) -> list[Workspace]:
        """Those of notes too."""
        rows = self._db.execute(
            "SELECT DISTINCT slug, cwd, repository FROM transcripts WHERE rows"
            " UNION SELECT DISTINCT slug, folder, '' FROM notes WHERE slug != ''"
        )
        return [Workspace(*row) for row in rows]

    def activity(self) -> Iterator[Activity]:
        for *workspace, names, rows, last in self._db.execute(
            "SELECT slug, cwd, repository, json_group_array(iif(parent = '', name, '')), sum(rows), max(last)"
            f" FROM transcripts t WHERE {_VISIBLE} GROUP BY slug, cwd, repository"
        ):
            yield Activity(
                Workspace(*workspace),
                frozenset(json.loads(names)) - {"", *self.successors},
                rows,
                last,
            )

    def first_activity(self) -> int:
        """When the oldest of Claude Code's own transcripts was last written to."""
        sql = "SELECT mtime FROM files WHERE source = 'transcript' AND origin = '' ORDER BY mtime LIMIT 1"
        return next(iter(self._column(sql)), 0)

    def has_only_prompts(self) -> bool:
        """Whether any session from before that time is known only from history.jsonl."""
        return bool(
            self._column(
                f"SELECT 1 FROM transcripts t WHERE source = 'prompt_log' AND last < ? AND {_VISIBLE} LIMIT 1",
                self.first_activity() or 1 << 60,
            )
        )
