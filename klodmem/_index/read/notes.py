"""Reading notes and their sections."""

import os
from collections.abc import Collection, Container
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.read.reader import LISTED, Reader, all_of, listed
from klodmem._index.sources import SOURCES
from klodmem._records import Section, Source
from klodmem._sources.projects import Launch, file_identity

_NOTES = (
    "SELECT n.id, path, source, origin, n.slug, n.folder, name, description, type, key, time, size"
    " FROM notes n CROSS JOIN files f ON f.id = file WHERE "
)


class Note(NamedTuple):
    id: int
    path: str
    source: Source
    origin: str
    slug: str
    folder: str
    name: str
    description: str
    type: str
    key: int
    time: int
    size: int

    @property
    def launch(self) -> Launch:
        return Launch(self.slug, self.folder)

    @property
    def record(self) -> tuple[object, ...]:
        """The same for its copies: in other roots, and for a project's own file in its other worktrees."""
        return (file_identity(self.path),) if self.folder else (self.key, os.path.basename(self.path), self.slug)

    def precedence(self, current: Container[Launch] = ()) -> tuple[bool, bool, int, str]:
        """Which of several copies to show: the user's own, and that of the main checkout."""
        return bool(self.origin), self.launch not in current, len(self.path) if self.folder else 0, self.path


def is_card(id: int) -> bool:
    """A note's first row is its card: its names for a heading, and its description for a text."""
    return rowids.position_of(id) == 0


class NoteReader(Reader):
    def _find(self, condition: str, *parameters: object) -> list[Note]:
        rows = self._db.execute(_NOTES + condition, parameters)
        return [Note(id, os.fsdecode(path), SOURCES[source], *rest) for id, path, source, *rest in rows]

    def all(self) -> list[Note]:
        return self._find("1")

    def with_ids(self, ids: Collection[int]) -> list[Note]:
        return all_of(ids, self._find(f"n.id {LISTED}", listed(ids)))

    def at(self, path: str) -> Note | None:
        return next(iter(self._find("path = ?", os.fsencode(path))), None)

    def named(self, name: str) -> list[Note]:
        """By the name in its frontmatter, or by its file's, whatever their case."""
        wanted = name.casefold().replace("\\", "/")
        endings = tuple(f"/{wanted}{ending}" for ending in ("", ".md", ".markdown"))
        notes = self.all()
        return [
            n for n in notes if n.name.casefold() == wanted or n.path.casefold().replace("\\", "/").endswith(endings)
        ]

    def types(self) -> list[str]:
        return self._column("SELECT DISTINCT type FROM notes WHERE type != '' ORDER BY 1")

    def sections(self, ids: Collection[int]) -> dict[int, Section]:
        return all_of(ids, self._sections(f"id {LISTED}", listed(ids)))

    def sections_of(self, note: int, most: int = -1) -> dict[int, Section]:
        """A note's card, then its sections."""
        return self._sections("id BETWEEN ? AND ? LIMIT ?", *rowids.id_range(note), most)

    def _sections(self, condition: str, *parameters: object) -> dict[int, Section]:
        rows = self._db.execute(f"SELECT id, line, heading, body FROM memory WHERE {condition}", parameters)
        return {id: Section(line, heading, schema.from_body(body)) for id, line, heading, body in rows}
