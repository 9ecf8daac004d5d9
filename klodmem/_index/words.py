"""Reading FTS5: which rows hold a word, how many, and which words there are."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, Reader, listed
from klodmem._index.schema import Table
from klodmem._model import HISTORY_FORMS, Form
from klodmem._text import tokens


class Phrase(NamedTuple):
    """Adjacent words, compared by their stems."""

    words: tuple[str, ...]
    is_prefix: bool = False  # whether the last may be only the start of a word

    @classmethod
    def of(cls, text: str, *, is_prefix: bool = False) -> "Phrase":
        return cls(tuple(word.lower() for word in tokens.words(text)), is_prefix)


class Lookup(NamedTuple):
    """Asks for the passages that hold a phrase of each group. The forms decide the corpus."""

    groups: Sequence[Sequence[Phrase]]
    forms: Collection[Form] = HISTORY_FORMS
    owners: Collection[int] | None = None


def _expression(groups: Sequence[Sequence[Phrase]]) -> str:
    """Words hold no punctuation and are quoted, so nothing that a user types is a syntax error."""

    def quoted(phrase: Phrase) -> str:
        return '"' + " ".join(phrase.words) + '"' + "*" * phrase.is_prefix

    return " AND ".join("(" + " OR ".join(map(quoted, group)) + ")" for group in groups if group) or '""'


class Within(NamedTuple):
    """Narrows a list of rows before it leaves SQLite, which takes a third of the time."""

    owners: Collection[int] | None = None
    forms: Collection[Form] | None = None
    stretches: Collection[int] | None = None


ANYWHERE = Within()


def _conditions(within: Within) -> tuple[str, list[object]]:
    sql = ""
    parameters: list[object] = []
    if within.owners is not None:
        sql += f" AND rowid BETWEEN ? AND ? AND rowid >> {rowids.OWNER_SHIFT} {LISTED}"
        owners = within.owners
        parameters += rowids.first_id(min(owners, default=1)), rowids.last_id(max(owners, default=0)), listed(owners)
    if within.forms is not None:
        sql += f" AND ? >> {rowids.FORM_IN_SQL.replace('id', 'rowid')} & 1"
        parameters.append(rowids.form_mask(within.forms))
    if within.stretches is not None:
        sql += f" AND rowid >> {rowids.STRETCH_SHIFT} {LISTED}"
        parameters.append(listed(within.stretches))
    return sql, parameters


class WordReader(Reader):
    def find(self, lookup: Lookup, most: int = -1, *, oldest: bool = False) -> list[int]:
        """Ids from the transcripts that began last, or first. `most` is for talk and for tool traffic each."""
        tables = sorted({schema.table_of(form) for form in lookup.forms})
        expression, within = _expression(lookup.groups), Within(lookup.owners, lookup.forms)
        found = [id for table in tables for id in self.some_postings(table, expression, most, within, oldest=oldest)]
        return sorted(found, reverse=not oldest)

    def postings(self, table: Table, expression: str, within: Within = ANYWHERE) -> list[int]:
        """The ids of the rows that match an FTS5 expression."""
        conditions, parameters = _conditions(within)
        sql = f"SELECT group_concat(rowid) FROM {table}_fts WHERE {table}_fts MATCH ?{conditions}"
        return self._numbers(sql, expression, *parameters)

    def some_postings(
        self, table: Table, expression: str, most: int, within: Within = ANYWHERE, *, oldest: bool = False
    ) -> list[int]:
        """Those in the transcripts that began last, or first."""
        conditions, parameters = _conditions(within)
        order = "" if oldest else "DESC"
        sql = (
            f"SELECT rowid AS id FROM {table}_fts WHERE {table}_fts MATCH ?{conditions} ORDER BY rowid {order} LIMIT ?"
        )
        return self._numbers(f"SELECT group_concat(id) FROM ({sql})", expression, *parameters, most)

    def count(self, table: Table, expression: str, most: int) -> int:
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {table}_fts WHERE {table}_fts MATCH ? LIMIT ?)"
        return int(self._db.execute(sql, (expression, most)).fetchone()[0])

    def next_term(self, table: Table, start: str) -> str | None:
        """The first indexed stem that does not sort before `start`."""
        found = self._column(f"SELECT CAST(term AS BLOB) FROM {table}_terms WHERE term >= ? LIMIT 1", start)
        return found[0].decode("utf-8", "replace") if found else None

    def sample_text(self, tables: Iterable[Table], expression: str) -> list[str]:
        """The texts of the first few rows that match."""
        texts = []
        for table in tables:
            corpus = "memory" if table == "memory" else "history"
            matching = f"SELECT rowid FROM {table}_fts WHERE {table}_fts MATCH ? LIMIT 2"
            rows = self._db.execute(f"SELECT heading, body FROM {corpus} WHERE id IN ({matching})", (expression,))
            texts += [f"{heading}\n{schema.from_body(body)}" for heading, body in rows]
        return texts

    def rows_in(self, table: Table) -> int:
        return int(self._column("SELECT rows FROM sizes WHERE words = ?", table)[0])

    def note_count(self) -> int:
        return int(self._column("SELECT count(*) FROM notes")[0])

    def transcript_count(self) -> int:
        return int(self._column("SELECT count(*) FROM transcripts")[0])
