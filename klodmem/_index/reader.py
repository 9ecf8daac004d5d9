"""What the readers of the index share."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sized
from typing import Any, TypeVar

from klodmem._index import rowids
from klodmem._index.schema import DamageError

LISTED = "IN (SELECT value FROM json_each(?))"
OF_FORMS = f"? >> {rowids.FORM_IN_SQL} & 1"  # takes a `form_mask`
IN_PERIOD = "id BETWEEN ? AND ? AND time BETWEEN ? AND ?"
_Fetched = TypeVar("_Fetched", bound=Sized)


def listed(values: Iterable[object]) -> str:
    """The parameter of `LISTED`."""
    return json.dumps(list(values))


def all_of(ids: Collection[int], found: _Fetched) -> _Fetched:
    if len(found) != len(ids):
        raise DamageError("an indexed word points at no row")
    return found


class Reader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._db.execute(sql, parameters)]

    def _numbers(self, sql: str, *parameters: object) -> list[int]:
        """The result of a `group_concat`, which is several times faster to read than as many rows."""
        (joined,) = self._db.execute(sql, parameters).fetchone()
        numbers: list[int] = json.loads(f"[{joined or ''}]")
        return numbers
