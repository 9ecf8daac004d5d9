"""A file of facts that only grows, for what klodmem has seen once and may not see again."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from klodmem._disk.files import Stamp, make_folder, open_private, stamp, unwritable

Fact = tuple[Any, ...]


class Ledger:
    """Holds one JSON array to a line, with values of the given types. Other lines are skipped."""

    def __init__(self, path: str, *types: type) -> None:
        self._path = path
        self._types = types
        self._stamp: Stamp | None = None
        self._facts: frozenset[Fact] = frozenset()

    def facts(self) -> frozenset[Fact]:
        """Return all facts. It is the same object for as long as the file stays the same."""
        now = stamp(self._path)
        if now != self._stamp:
            self._facts = frozenset(self._read())
            self._stamp = now
        return self._facts

    def _read(self) -> Iterator[Fact]:
        """Yield the file's facts. A line that is torn or of the wrong shape is passed over."""
        try:
            with open(self._path, "rb") as file:
                lines = file.read().split(b"\n")
        except FileNotFoundError:
            return
        for line in filter(None, lines):
            try:
                fact = json.loads(line.decode())
            except ValueError:
                continue
            if isinstance(fact, list) and tuple(map(type, fact)) == self._types:
                yield tuple(fact)

    def add(self, facts: Iterable[Fact]) -> set[Fact]:
        """Append the facts that are new, and return those."""
        new = set(facts) - self.facts()
        if not new:
            return new
        # Each line starts with its newline, so that one which a kill has torn costs no other.
        lines = "".join(f"\n{json.dumps(fact)}" for fact in sorted(new))
        try:
            make_folder(os.path.dirname(self._path))
            with os.fdopen(open_private(self._path, os.O_APPEND), "ab") as file:
                file.write(lines.encode())
        except OSError as error:
            raise unwritable(self._path, error) from error
        self._facts |= new
        self._stamp = stamp(self._path)
        return new
