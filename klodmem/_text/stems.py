"""Porter stems. SQLite itself computes them, so that they cannot differ from the index's."""

import sqlite3
import threading
from collections.abc import Iterable
from functools import cache

TOKENIZER = "porter ascii"

_MAX_CACHED = 20_000
_cached: dict[str, str] = {}
_lock = threading.Lock()


@cache
def _stemmer() -> sqlite3.Connection:
    """Return a database in memory, whose table `stems` lists the stems of what is in `words`."""
    db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    db.execute(f"CREATE VIRTUAL TABLE words USING fts5(word, content='', tokenize='{TOKENIZER}')")
    db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
    return db


def stems(words: Iterable[str]) -> list[str]:
    """Return the stem of each word. Every item must be one word, as `tokens.words` gives them."""
    text = " ".join(words)
    with _lock:
        db = _stemmer()
        db.execute("BEGIN")
        try:
            db.execute("INSERT INTO words(rowid, word) VALUES (1, ?)", (text,))
            rows = db.execute("SELECT CAST(term AS BLOB) FROM stems ORDER BY offset").fetchall()
        finally:
            db.execute("ROLLBACK")
    # The stemmer cuts bytes, so a stem need not be valid UTF-8.
    return [term.decode("utf-8", "replace") for (term,) in rows]


def cache_stems(words: Iterable[str]) -> None:
    """Look up many stems for `stem` at once, which takes little longer than looking up one."""
    if len(_cached) > _MAX_CACHED:
        _cached.clear()
    new = [word for word in dict.fromkeys(words) if word not in _cached]
    if not new:
        return
    found = stems(new)
    if len(found) == len(new):
        _cached.update(zip(new, found, strict=True))


def stem(word: str) -> str:
    """Return the stem of one word."""
    found = _cached.get(word)
    if found is None:
        found = "".join(stems([word]))
        _cached[word] = found
    return found
