"""Reading FTS5: which passages hold some words, how many do, and which words there are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, OF_FORMS, Reader, listed
from klodmem._index.schema import Table
from klodmem._model import HISTORY_FORMS, Form
from klodmem._text import tokens
from klodmem._text.stems import stem

_LAST_CHARACTER = "\U0010ffff"
_SHORTEST_STEM = 3
_LONGEST_SUFFIX = 5  # letters that stemming may have taken off the end of a prefix


class Phrase(NamedTuple):
    """Adjacent words, which are compared by their stems."""

    words: tuple[str, ...]
    # The last word may be the start of a word as written. Some other words then match too.
    is_prefix: bool = False
    # The last word may be the start of a stem, which matches fewer words.
    is_stem_prefix: bool = False
    # Only a passage that starts with the phrase matches.
    at_start: bool = False

    @classmethod
    def of(cls, text: str, *, is_prefix: bool = False) -> "Phrase":
        """Return the phrase of all the words in a text."""
        words = tuple(word.lower() for word in tokens.words(text))
        return cls(words, is_prefix)


class Lookup(NamedTuple):
    """A request for the passages that hold at least one phrase of each group."""

    groups: Sequence[Sequence[Phrase]]
    forms: Collection[Form] = HISTORY_FORMS  # these also decide the corpus
    owners: Collection[int] | None = None  # None for all transcripts or notes
    without: Sequence[Phrase] = ()
    around: Collection[int] | None = None  # only passages near those with these ids


@lru_cache(maxsize=64)
def forms_by_table(forms: frozenset[Form] = frozenset(Form)) -> dict[Table, frozenset[Form]]:
    """Group forms by the FTS5 table that indexes them. Tool traffic comes last."""
    grouped: dict[Table, set[Form]] = defaultdict(set)
    for form in forms:
        grouped[schema.table_of(form)].add(form)
    return {table: frozenset(grouped[table]) for table in sorted(grouped)}


class WordReader(Reader):
    """Reads the FTS5 tables."""

    def find(self, lookup: Lookup, most: int | None = None, *, oldest: bool = False) -> list[int]:
        """Return the ids of the matching passages, from the transcripts that began last, or first.

        `most` limits the number from each table.
        """
        found = []
        for table, forms in forms_by_table(frozenset(lookup.forms)).items():
            condition, parameters = _condition(table, forms, lookup)
            sql = f"SELECT rowid AS id FROM {table}_fts WHERE {condition}"
            if most is not None:
                direction = "ASC" if oldest else "DESC"
                sql += f" ORDER BY rowid {direction} LIMIT ?"
                parameters.append(most)
            found += self._numbers(f"SELECT group_concat(id) FROM ({sql})", *parameters)
        return sorted(found, reverse=not oldest)

    def count(self, table: Table, phrases: Sequence[Phrase], most: int) -> int:
        """Count the passages that hold any of these phrases, but no further than `most`."""
        matches = f"SELECT 1 FROM {table}_fts WHERE {table}_fts MATCH ? LIMIT ?"
        expression = _any_of(table, phrases)
        return int(self._value(f"SELECT count(*) FROM ({matches})", expression, most))

    def next_stem(self, table: Table, start: str) -> str | None:
        """Return the first indexed stem that does not sort before `start`."""
        # The stemmer cuts bytes, so a stem need not be valid UTF-8.
        sql = f"SELECT CAST(term AS BLOB) FROM {table}_terms WHERE term >= ? LIMIT 1"
        found: bytes | None = self._value(sql, start)
        return found.decode("utf-8", "replace") if found else None

    def stems_holding(self, table: Table, part: str, alphabet: str, most: int) -> list[str]:
        """Return the commonest stems that have `part` somewhere after their start.

        This is slow, since it reads every stem that starts with a letter of the alphabet.
        """
        self._db.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.{table}_all"
            f" USING fts5vocab(main, {table}_fts, row)"
        )
        sql = (
            f"SELECT CAST(term AS BLOB) FROM {table}_all"
            " WHERE term BETWEEN ? AND ? AND instr(term, ?) > 1"
            " ORDER BY doc DESC, term LIMIT ?"
        )
        found = self._column(sql, min(alphabet), max(alphabet) + _LAST_CHARACTER, part, most)
        return [term.decode("utf-8", "ignore") for term in found]

    def rows_in(self, table: Table) -> int:
        """Return how many passages a table indexes."""
        return int(self._value("SELECT rows FROM sizes WHERE words = ?", table))

    def note_count(self) -> int:
        """Return how many notes are indexed."""
        return int(self._value("SELECT count(*) FROM notes"))


def _condition(table: Table, forms: frozenset[Form], lookup: Lookup) -> tuple[str, list[object]]:
    """Return the WHERE clause for a lookup in one table, and its parameters.

    The ids are narrowed down inside SQLite, which takes a third of the time that Python would.
    """
    groups = [_any_of(table, group) for group in lookup.groups if group]
    expression = " AND ".join(groups) or '""'
    if lookup.without:
        expression = f"({expression}) NOT {_any_of(table, lookup.without)}"
    conditions = [f"{table}_fts MATCH ?"]
    parameters: list[object] = [expression]

    if lookup.owners is not None:
        # FTS5 can skip to a range, so that is given beside the list.
        conditions.append(f"rowid BETWEEN ? AND ? AND rowid >> {rowids.OWNER_SHIFT} {LISTED}")
        parameters.append(rowids.first_id(min(lookup.owners, default=1)))
        parameters.append(rowids.last_id(max(lookup.owners, default=0)))
        parameters.append(listed(lookup.owners))
    if forms != forms_by_table()[table]:
        conditions.append(OF_FORMS.replace("id", "rowid"))
        parameters.append(rowids.form_mask(forms))
    if lookup.around is not None:
        conditions.append(f"rowid >> {rowids.BLOCK_SHIFT} {LISTED}")
        parameters.append(listed(rowids.blocks_around(lookup.around)))
    return " AND ".join(conditions), parameters


def _any_of(table: Table, phrases: Iterable[Phrase]) -> str:
    """Return the FTS5 expression that matches any of these phrases."""
    expressions = []
    for phrase in phrases:
        expressions += _expressions(table, phrase)
    return f"({' OR '.join(expressions)})"


def _expressions(table: Table, phrase: Phrase) -> list[str]:
    """Return the FTS5 expressions that together find a phrase.

    Words hold no punctuation and are quoted, so nothing that a user types is a syntax error.
    """
    text = " ".join(phrase.words)
    expression = f'"{text}"'
    # A note's passage is indexed behind its heading, so FTS5 cannot tell how its text starts.
    if phrase.at_start and table != "memory":
        expression = f"^{expression}"
    if text and (phrase.is_prefix or phrase.is_stem_prefix):
        expression += "*"
    if phrase.is_prefix and text.isalpha() and text.isascii():
        return [expression, *_stems_of_longer_words(text)]
    return [expression]


def _stems_of_longer_words(prefix: str) -> list[str]:
    """Return expressions for the words that start with a prefix, though their stems do not.

    FTS5 stems a prefix and compares it with stems. So `runni*` would miss running, whose stem is
    run, and `deploy*`, stemmed to deploi, would miss deployment.
    """
    shortest = max(len(prefix) - _LONGEST_SUFFIX, _SHORTEST_STEM)
    expressions = [f'"{prefix[:end]}"' for end in range(shortest, len(prefix))]
    if not prefix.startswith(stem(prefix)):
        expressions.append(f'"{prefix[:-1]}"*')
    return expressions
