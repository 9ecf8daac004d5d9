"""Reading what the index knows of whole transcripts."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from klodmem._index.read.reader import LISTED, Reader, listed
from klodmem._index.schema import DamageError
from klodmem._index.sources import SOURCES
from klodmem._records import Header, Period, Source
from klodmem._sources.projects import Launch


class Transcript(NamedTuple):
    id: int
    path: str
    source: Source
    name: str
    session: str
    slug: str
    origin: str
    cwd: str
    branch: str
    title: str
    is_subagent: bool
    is_scripted: bool
    rewound: str  # as JSON, like `withdrawn`; empty if there are none
    withdrawn: str
    first: int
    last: int
    lines: int
    rows: int

    @property
    def header(self) -> Header:
        rewound = tuple((first, last) for first, last in json.loads(self.rewound or "[]"))
        labels = self.name, self.session, self.slug, self.origin, self.cwd, self.branch, self.title
        withdrawn = tuple(json.loads(self.withdrawn or "[]"))
        return Header(*labels, bool(self.is_subagent), bool(self.is_scripted), rewound, withdrawn)

    @property
    def launch(self) -> Launch:
        return Launch(self.slug, self.cwd)

    @property
    def family(self) -> str:
        """The name of the transcript under which it is listed: its own, or a subagent's parent's."""
        return self.session if self.is_subagent else self.name

    @property
    def precedence(self) -> tuple[int, bool, int, int, str]:
        """Which of several copies of a record to show: the user's own and live, and the original of a fork."""
        return self.source.precedence, bool(self.origin), self.first, self.last, self.path

    def was_rewound(self, line: int) -> bool:
        return bool(self.rewound) and any(first <= line <= last for first, last in self.header.rewound)


class Activity(NamedTuple):
    launch: Launch
    sessions: frozenset[str]
    rows: int
    last: int


_SELECT = (
    "SELECT t.id, path, t.source, name, session, t.slug, t.origin, cwd, branch, title, is_subagent, is_scripted,"
    " rewound, withdrawn, first, last, lines, rows FROM transcripts t CROSS JOIN files f ON f.id = file WHERE "
)
# A session's prompts in history.jsonl show only once nothing better is left of it.
_SHADOWED = "(t.fallback AND EXISTS (SELECT 1 FROM transcripts o WHERE o.name = t.name AND NOT o.fallback AND o.rows))"
_VISIBLE = f"t.rows AND NOT {_SHADOWED}"


class TranscriptReader(Reader):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self._loaded: dict[int, Transcript] = {}

    def _each(self, condition: str, *parameters: object) -> Iterator[Transcript]:
        for id, path, source, *rest in self._db.execute(_SELECT + condition, parameters):
            self._loaded[id] = transcript = Transcript(id, os.fsdecode(path), SOURCES[source], *rest)
            yield transcript

    def __getitem__(self, id: int) -> Transcript:
        if id not in self._loaded and not list(self._each("t.id = ?", id)):
            raise DamageError("an indexed word points at no transcript")
        return self._loaded[id]

    def load(self, ids: Iterable[int]) -> None:
        """Fetch in one statement what would else be fetched one by one."""
        if missing := set(ids) - self._loaded.keys():
            list(self._each(f"t.id {LISTED}", listed(missing)))

    def all(self, *, hidden_too: bool = False) -> list[Transcript]:
        return list(self._each("1" if hidden_too else _VISIBLE))

    def by_time(self, period: Period, *, oldest: bool) -> Iterator[Transcript]:
        """Those active in a period: by their start if `oldest`, and else the last to end first."""
        order = "first, name" if oldest else "last DESC, first DESC, name"
        return self._each(f"last >= ? AND first <= ? AND {_VISIBLE} ORDER BY {order}", *period)

    def named(self, prefix: str, *, hidden_too: bool = False) -> list[Transcript]:
        visible = "1" if hidden_too else _VISIBLE
        return list(self._each(f"name >= ? AND name < ? AND {visible}", prefix, prefix + "\U0010ffff"))

    def names(self, prefix: str) -> list[str]:
        sql = "SELECT DISTINCT name FROM transcripts WHERE name >= ? AND name < ? AND rows"
        return self._column(sql, prefix, prefix + "\U0010ffff")

    def in_session(self, session: str, *, hidden_too: bool = False) -> list[Transcript]:
        return list(self._each(f"session = ? AND {'1' if hidden_too else _VISIBLE}", session))

    def family_of(self, transcript: Transcript) -> list[Transcript]:
        """The copies of a session and its subagents. The fullest copy of the session itself comes first."""
        members = [t for t in self.in_session(transcript.session) if t.family == transcript.family]
        return sorted(members, key=lambda t: (t.is_subagent, -t.lines, t.precedence)) or [transcript]

    def at_path(self, path: str) -> list[Transcript]:
        return list(self._each("file = (SELECT id FROM files WHERE path = ?)", os.fsencode(path)))

    def recent_paths(self, count: int) -> list[str]:
        sql = "SELECT path FROM files WHERE source = 'transcript' ORDER BY mtime DESC LIMIT ?"
        return [os.fsdecode(path) for path in self._column(sql, count)]

    def launches(self) -> list[Launch]:
        """Those of notes too."""
        rows = self._db.execute(
            "SELECT slug, cwd FROM launches l WHERE EXISTS"
            " (SELECT 1 FROM transcripts t WHERE t.slug = l.slug AND t.cwd = l.cwd AND rows)"
            " UNION SELECT DISTINCT slug, folder FROM notes WHERE slug != ''"
        )
        return [Launch(*row) for row in rows]

    def activity(self) -> Iterator[Activity]:
        for slug, cwd, names, rows, last in self._db.execute(
            "SELECT slug, cwd, json_group_array(CASE WHEN is_subagent THEN '' ELSE name END), sum(rows), max(last)"
            f" FROM transcripts t WHERE {_VISIBLE} GROUP BY slug, cwd"
        ):
            yield Activity(Launch(slug, cwd), frozenset(json.loads(names)) - {""}, rows, last)

    def first_activity(self) -> int:
        """When the oldest of Claude Code's own transcripts was last written to."""
        sql = "SELECT mtime FROM files WHERE source = 'transcript' AND origin = '' ORDER BY mtime LIMIT 1"
        return next(iter(self._column(sql)), 0)

    def has_only_prompts(self) -> bool:
        """Whether any session from before that time is known only from history.jsonl."""
        return bool(
            self._column(
                f"SELECT 1 FROM transcripts t WHERE fallback AND last < ? AND {_VISIBLE} LIMIT 1",
                self.first_activity() or 1 << 60,
            )
        )

    def in_order(self, ids: Iterable[int]) -> dict[int, int]:
        """Each one's place from the oldest on, in an order that no rebuild changes."""
        sql = f"SELECT id FROM transcripts WHERE id {LISTED} ORDER BY last, name, origin DESC, slug, source"
        return {id: place for place, id in enumerate(self._column(sql, listed(ids)))}

    # Sets of ids, for filters

    def shadowed(self, ids: Iterable[int]) -> set[int]:
        return set(self._column(f"SELECT id FROM transcripts t WHERE id {LISTED} AND {_SHADOWED}", listed(ids)))

    def launched_in(self, launches: Iterable[Launch]) -> set[int]:
        sql = "SELECT group_concat(id) FROM transcripts WHERE slug = ? AND cwd = ?"
        return set().union(*(self._numbers(sql, *launch) for launch in launches))

    def active_in(self, period: Period) -> set[int]:
        return set(self._numbers("SELECT group_concat(id) FROM transcripts WHERE last >= ? AND first <= ?", *period))

    def straddling(self, period: Period) -> set[int]:
        """Those that have messages both inside and outside a period."""
        sql = "SELECT group_concat(id) FROM transcripts WHERE last >= ?1 AND first <= ?2 AND (first < ?1 OR last > ?2)"
        return set(self._numbers(sql, *period))

    def on_branch(self, branch: str) -> set[int]:
        return set(self._numbers("SELECT group_concat(owner) FROM branches WHERE name = ?", branch))

    def branches(self) -> list[str]:
        return self._column("SELECT name FROM branches GROUP BY name ORDER BY max(owner) DESC")
