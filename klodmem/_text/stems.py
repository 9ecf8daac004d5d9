"""Porter stems, taken from SQLite itself so that they cannot differ from the index's."""

import sqlite3
import threading
from collections.abc import Iterable
from functools import cache

TOKENIZER = "porter ascii"
_MOST_KNOWN = 20_000
_lock = threading.Lock()
_known: dict[str, str] = {}


@cache
def _scratch() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    connection.execute(
        f"CREATE VIRTUAL TABLE words USING fts5(word, content='', tokenize='{TOKENIZER}')"
    )
    connection.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
    return connection


def stems(words: Iterable[str]) -> list[str]:
    """The stem of each word. Every item must be one word, as `tokens.words` returns them."""
    with _lock:
        connection = _scratch()
        connection.execute("BEGIN")
        try:
            connection.execute("INSERT INTO words(rowid, word) VALUES (1, ?)", (" ".join(words),))
            found = connection.execute(
                "SELECT CAST(term AS BLOB) FROM stems ORDER BY offset"
            ).fetchall()
        finally:
            connection.execute("ROLLBACK")
    return [term.decode("utf-8", "replace") for (term,) in found]


def learn_stems(words: Iterable[str]) -> None:
    """Asking SQLite about many words at once takes little longer than about one."""
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    new = [word for word in dict.fromkeys(words) if word not in _known]
    if new and len(found := stems(new)) == len(new):
        _known.update(zip(new, found, strict=True))


def stem(word: str) -> str:
    if (known := _known.get(word)) is None:
        known = _known[word] = "".join(stems([word]))
    return known
