"""The base class and the SQL fragments that all readers of the index share."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sized
from typing import Any, TypeVar

from klodmem._index import rowids
from klodmem._index.schema import DamageError

# A list is passed as one JSON parameter, since SQLite limits the number of parameters.
LISTED = "IN (SELECT value FROM json_each(?))"
# Takes a `rowids.form_mask`.
OF_FORMS = f"? >> {rowids.FORM_IN_SQL} & 1"
# Takes the first and last id, then the first and last time.
IN_PERIOD = "id BETWEEN ? AND ? AND time BETWEEN ? AND ?"

_Fetched = TypeVar("_Fetched", bound=Sized)


def listed(values: Iterable[object]) -> str:
    """Return values as the parameter of `LISTED`."""
    return json.dumps(list(values))


def all_of(ids: Collection[int], found: _Fetched) -> _Fetched:
    """Return what was fetched for some ids. If one of them has no row, the index is damaged."""
    if len(found) != len(ids):
        raise DamageError("an indexed word points at no row")
    return found


class Reader:
    """Runs queries on a connection that is inside a read transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _column(self, sql: str, *parameters: object) -> list[Any]:
        """Return the first column of each row of a query."""
        return [row[0] for row in self._db.execute(sql, parameters)]

    def _value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of a query's first row, or None if it has no row."""
        row = self._db.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def _numbers(self, sql: str, *parameters: object) -> list[int]:
        """Return the numbers that a query has joined with `group_concat`.

        One joined text is several times faster to read than a row for each number.
        """
        joined = self._value(sql, *parameters) or ""
        numbers: list[int] = json.loads(f"[{joined}]")
        return numbers
