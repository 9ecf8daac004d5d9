"""Reading klodmem's own JSON files with care. They may be damaged, or come from another machine."""

import json
from typing import Any, TypeVar

from klodmem._errors import BadRecordError
from klodmem._text.clean import encodable
from klodmem._text.keys import from_hex

T = TypeVar("T")

_LARGEST = 2**63  # SQLite holds no larger number


class NewerFormatError(Exception):
    """A file was written in a later format, and must be left as it is."""


def parse_table(text: str | bytes) -> "Table":
    """Parse a JSON object."""
    try:
        return Table(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise BadRecordError(str(error)) from error


def _checked(value: object, kind: type[T], name: str) -> T:
    """Return the value if it is of this very type. A bool does not count as an int."""
    if not isinstance(value, kind) or type(value) is not kind:
        raise BadRecordError(f"`{name}` has the wrong type")
    if isinstance(value, int) and not -_LARGEST <= value < _LARGEST:
        raise BadRecordError(f"`{name}` is too large")
    return value


def _parse_hash(text: str, name: str) -> int:
    """Read a key in hexadecimal. The error names the field."""
    try:
        return from_hex(text)
    except ValueError as error:
        raise BadRecordError(f"`{name}` is no hash") from error


class Table:
    """A JSON object. A field that is missing is empty, and one of the wrong type is an error."""

    def __init__(self, fields: object) -> None:
        self._fields: dict[str, Any] = _checked(fields, dict, "the top level")

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def check_format(self, newest: int) -> int:
        """Return the file's format, unless it has none or one that this version does not know."""
        version = self.number("format")
        if version > newest:
            raise NewerFormatError("written by a newer klodmem")
        if version < 1:
            raise BadRecordError("it has no `format`")
        return version

    def require(self, *names: str) -> None:
        """Raise an error if one of these fields is missing."""
        for name in names:
            if name not in self._fields:
                raise BadRecordError(f"it has no `{name}`")

    def text(self, name: str) -> str:
        """Return a text that SQLite can hold."""
        return encodable(_checked(self._fields.get(name, ""), str, name))

    def number(self, name: str) -> int:
        """Return a whole number."""
        return _checked(self._fields.get(name, 0), int, name)

    def switch(self, name: str) -> bool:
        """Return true or false."""
        return _checked(self._fields.get(name, False), bool, name)

    def hash(self, name: str) -> int:
        """Return a key that is written as 16 hexadecimal digits; 0 if there is none."""
        if name not in self._fields:
            return 0
        return _parse_hash(self.text(name), name)

    def table(self, name: str) -> "Table":
        """Return an object."""
        return Table(self._fields.get(name, {}))

    def hashed_names(self) -> list[str]:
        """Return the names of the fields, which must be keys in hexadecimal."""
        for name in self._fields:
            _parse_hash(name, "a field's name")
        return list(self._fields)

    def _items(self, name: str, kind: type[T]) -> list[T]:
        items = _checked(self._fields.get(name, []), list, name)
        return [_checked(item, kind, name) for item in items]

    def tables(self, name: str) -> list["Table"]:
        """Return a list of objects."""
        return [Table(item) for item in self._items(name, dict)]

    def texts(self, name: str) -> tuple[str, ...]:
        """Return a list of texts, as they are written."""
        return tuple(self._items(name, str))

    def hashes(self, name: str) -> tuple[str, ...]:
        """Return a list of keys, still in hexadecimal."""
        texts = self.texts(name)
        for text in texts:
            _parse_hash(text, name)
        return texts

    def numbers(self, name: str) -> tuple[int, ...]:
        """Return a list of whole numbers."""
        return tuple(self._items(name, int))

    def number_lists(self, name: str, length: int) -> list[tuple[int, ...]]:
        """Return a list of lists, each of so many whole numbers."""
        lists = self._items(name, list)
        if any(len(numbers) != length for numbers in lists):
            raise BadRecordError(f"`{name}` has the wrong type")
        return [tuple(_checked(number, int, name) for number in numbers) for numbers in lists]
