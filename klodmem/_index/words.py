"""Reading FTS5: which rows hold a word, how many, and which words there are."""

import json
from typing import NamedTuple

from klodmem._index import schema
from klodmem._index.reader import Reader
from klodmem._records import Corpus


class Size(NamedTuple):
    rows: int
    owners: int  # the transcripts or notes that hold them


class WordReader(Reader):
    def postings(self, corpus: Corpus, expression: str) -> list[int]:
        """The ids of the rows that match an FTS5 expression."""
        (joined,) = self._column(f"SELECT group_concat(rowid) FROM {corpus}_fts WHERE {corpus}_fts MATCH ?", expression)
        ids: list[int] = json.loads(f"[{joined or ''}]")  # several times faster than fetching rows
        return ids

    def count(self, corpus: Corpus, expression: str, most: int) -> int:
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {corpus}_fts WHERE {corpus}_fts MATCH ? LIMIT ?)"
        return int(self._column(sql, expression, most)[0])

    def next_term(self, corpus: Corpus, start: str) -> str | None:
        """The first indexed stem that does not sort before `start`."""
        found = self._column(f"SELECT CAST(term AS BLOB) FROM {corpus}_terms WHERE term >= ? LIMIT 1", start)
        return found[0].decode("utf-8", "replace") if found else None

    def sample_text(self, corpus: Corpus, expression: str) -> list[str]:
        """The texts of the first few rows that match."""
        heading = "heading" if corpus == "memory" else "''"
        matching = f"SELECT rowid FROM {corpus}_fts WHERE {corpus}_fts MATCH ? LIMIT 3"
        rows = self._db.execute(f"SELECT {heading}, body FROM {corpus} WHERE id IN ({matching})", (expression,))
        return [f"{heading}\n{schema.from_body(body)}" for heading, body in rows]

    def size(self, corpus: Corpus) -> Size:
        column, table = ("rows", "transcripts") if corpus == "history" else ("positions", "notes")
        rows, owners = self._db.execute(f"SELECT total({column}), count(*) FROM {table} WHERE {column}").fetchone()
        return Size(int(rows), owners)
