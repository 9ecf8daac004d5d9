"""Facts that klodmem has seen once and may not see again, in a file that only grows."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from klodmem._disk.files import make_folder, open_private, stamp
from klodmem._disk.locks import unwritable

Fact = tuple[Any, ...]


class Ledger:
    """One JSON array to a line, with values of the given types. Any other line is passed over."""

    def __init__(self, path: str, *types: type) -> None:
        self._path, self._types = path, types
        self._stamp: object = None
        self._facts: frozenset[Fact] = frozenset()

    def facts(self) -> frozenset[Fact]:
        """The same object for as long as the file stays the same."""
        if (now := stamp(self._path)) != self._stamp:
            self._facts, self._stamp = frozenset(self._read()), now
        return self._facts

    def _read(self) -> Iterable[Fact]:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    if tuple(map(type, fact := tuple(json.loads(line)))) == self._types:
                        yield fact

    def add(self, facts: Iterable[Fact]) -> None:
        if not (new := set(facts) - self.facts()):
            return
        # Each line starts with its newline, so that one which a kill has torn costs no other.
        lines = "".join(f"\n{json.dumps(fact)}" for fact in sorted(new))
        try:
            make_folder(os.path.dirname(self._path))
            with os.fdopen(open_private(self._path, os.O_APPEND), "ab") as file:
                file.write(lines.encode())
        except OSError as error:
            raise unwritable(self._path, error) from error
        self._facts, self._stamp = self._facts | new, stamp(self._path)
