"""Reading notes."""

import os
from collections.abc import Collection

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, Reader, all_of, listed
from klodmem._model import Note, Passage, Source

_NOTES = (
    "SELECT path, source, agent, origin, n.slug, folder, name, description, type, key, time, size, n.id"
    " FROM notes n CROSS JOIN files f ON f.id = file WHERE "
)


class NoteReader(Reader):
    def _find(self, condition: str, *parameters: object) -> list[Note]:
        rows = self._db.execute(_NOTES + condition, parameters)
        return [Note(os.fsdecode(path), Source(source), *rest) for path, source, *rest in rows]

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

        def is_named(note: Note) -> bool:
            return note.name.casefold() == wanted or note.path.casefold().replace(
                "\\", "/"
            ).endswith(endings)

        return list(filter(is_named, self.all()))

    def types(self) -> list[str]:
        return self._column("SELECT DISTINCT type FROM notes WHERE type != '' ORDER BY 1")

    def passages(self, note: int, most: int = -1) -> list[Passage]:
        """A note's card, then its sections."""
        sql = "SELECT * FROM memory WHERE id BETWEEN ? AND ? LIMIT ?"
        return list(map(schema.unpack, self._db.execute(sql, (*rowids.id_range(note), most))))
