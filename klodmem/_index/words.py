"""Reading FTS5: which passages hold some words, how many do, and which words there are."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, Reader, listed
from klodmem._index.schema import Table
from klodmem._model import HISTORY_FORMS, Form
from klodmem._text import tokens
from klodmem._text.stems import stem


class Phrase(NamedTuple):
    """Adjacent words, compared by their stems."""

    words: tuple[str, ...]
    is_prefix: bool = (
        False  # whether the last may be only the start of a word; some other words then match too
    )
    is_root: bool = False  # whether it may be the start of a stem, which is stricter
    opens: bool = False  # whether only a passage that starts with it is wanted

    @classmethod
    def of(cls, text: str, *, is_prefix: bool = False) -> "Phrase":
        return cls(tuple(word.lower() for word in tokens.words(text)), is_prefix)


class Lookup(NamedTuple):
    """Asks for the passages that hold a phrase of each group. The forms decide the corpus."""

    groups: Sequence[Sequence[Phrase]]
    forms: Collection[Form] = HISTORY_FORMS
    owners: Collection[int] | None = None
    without: Sequence[Phrase] = ()
    around: Collection[int] | None = (
        None  # ids; `rowids.Surroundings` tells which passages are around them
    )


@lru_cache(maxsize=64)
def forms_by_table(forms: frozenset[Form] = frozenset(Form)) -> dict[Table, frozenset[Form]]:
    tables = sorted(set(map(schema.table_of, forms)))
    return {
        table: frozenset(form for form in forms if schema.table_of(form) == table)
        for table in tables
    }


class WordReader(Reader):
    def find(self, lookup: Lookup, most: int | None = None, *, oldest: bool = False) -> list[int]:
        """Ids from the transcripts that began last, or first. `most` is for talk and for tool traffic each."""
        found = []
        for table, forms in forms_by_table(frozenset(lookup.forms)).items():
            condition, parameters = _condition(table, lookup._replace(forms=forms))
            sql = f"SELECT rowid AS id FROM {table}_fts WHERE {condition}"
            if most is not None:
                sql += f" ORDER BY rowid {'ASC' if oldest else 'DESC'} LIMIT ?"
                parameters.append(most)
            found += self._numbers(f"SELECT group_concat(id) FROM ({sql})", *parameters)
        return sorted(found, reverse=not oldest)

    def count(self, table: Table, phrases: Sequence[Phrase], most: int) -> int:
        """How many passages hold any of these."""
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {table}_fts WHERE {table}_fts MATCH ? LIMIT ?)"
        return int(self._db.execute(sql, (_any_of(table, phrases), most)).fetchone()[0])

    def next_stem(self, table: Table, start: str) -> str | None:
        """The first indexed stem that does not sort before `start`."""
        found = self._column(
            f"SELECT CAST(term AS BLOB) FROM {table}_terms WHERE term >= ? LIMIT 1", start
        )
        return found[0].decode("utf-8", "replace") if found else None

    def stems_holding(self, table: Table, part: str, alphabet: str, most: int) -> list[str]:
        """The commonest that have `part` after their start. This reads every stem that starts in the alphabet."""
        self._db.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.{table}_all USING fts5vocab(main, {table}_fts, row)"
        )
        condition = "term BETWEEN ? AND ? AND instr(term, ?) > 1"
        sql = f"SELECT CAST(term AS BLOB) FROM {table}_all WHERE {condition} ORDER BY doc DESC, term LIMIT ?"
        found = self._column(sql, min(alphabet), max(alphabet) + "\U0010ffff", part, most)
        return [term.decode("utf-8", "ignore") for term in found]

    def rows_in(self, table: Table) -> int:
        return int(self._column("SELECT rows FROM sizes WHERE words = ?", table)[0])

    def note_count(self) -> int:
        return int(self._column("SELECT count(*) FROM notes")[0])


def _condition(table: Table, lookup: Lookup) -> tuple[str, list[object]]:
    """Narrowing a list of ids inside SQLite takes a third of the time."""
    expression = " AND ".join(_any_of(table, group) for group in lookup.groups if group) or '""'
    if lookup.without:
        expression = f"({expression}) NOT {_any_of(table, lookup.without)}"
    sql = f"{table}_fts MATCH ?"
    parameters: list[object] = [expression]
    if (owners := lookup.owners) is not None:
        sql += f" AND rowid BETWEEN ? AND ? AND rowid >> {rowids.OWNER_SHIFT} {LISTED}"
        parameters += (
            rowids.first_id(min(owners, default=1)),
            rowids.last_id(max(owners, default=0)),
            listed(owners),
        )
    if lookup.forms != forms_by_table()[table]:
        sql += f" AND ? >> {rowids.FORM_IN_SQL.replace('id', 'rowid')} & 1"
        parameters.append(rowids.form_mask(lookup.forms))
    if lookup.around is not None:
        sql += f" AND rowid >> {rowids.STRETCH_SHIFT} {LISTED}"
        parameters.append(listed(rowids.stretches_around(lookup.around)))
    return sql, parameters


def _any_of(table: Table, phrases: Iterable[Phrase]) -> str:
    return (
        "("
        + " OR ".join(spelling for phrase in phrases for spelling in _in_fts5(table, phrase))
        + ")"
    )


def _in_fts5(table: Table, phrase: Phrase) -> Iterator[str]:
    """Words hold no punctuation and are quoted, so nothing that a user types is a syntax error."""
    text = " ".join(phrase.words)
    # The words of a note's passage start with its heading, so there it cannot be told how the text starts.
    start = "^" if phrase.opens and table != "memory" else ""
    end = "*" if text and (phrase.is_prefix or phrase.is_root) else ""
    yield f'{start}"{text}"{end}'
    if phrase.is_prefix and text.isalpha() and text.isascii():
        # FTS5 stems a prefix, and compares it with stems: `runni*` would miss running, and `deploy*` deployment.
        yield from (f'"{text[:end]}"' for end in range(max(len(text) - 5, 3), len(text)))
        if not text.startswith(stem(text)):
            yield f'"{text[:-1]}"*'
