"""Reading where secrets were removed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from klodmem._index import rowids
from klodmem._index.reader import LISTED, Reader, listed
from klodmem._model import Corpus, Passage, Redaction


class RedactionReader(Reader):
    def _by_row(self, condition: str, *parameters: object) -> dict[int, list[Redaction]]:
        found = defaultdict(list)
        for row, *values in self._db.execute(
            f"SELECT row, digest, kind, line FROM redactions {condition}", parameters
        ):
            found[row].append(Redaction(*values))
        return found

    def all(self, corpus: Corpus) -> dict[int, list[Redaction]]:
        """By the id of their passage."""
        return self._by_row("WHERE corpus = ?", corpus)

    def of_values(self, corpus: Corpus, digests: Iterable[int]) -> dict[int, list[Redaction]]:
        """Those of the values with these `secret_key`s."""
        return self._by_row(f"WHERE +corpus = ? AND digest {LISTED}", corpus, listed(digests))

    def filled_in(
        self, corpus: Corpus, owner: int, passages: Iterable[Passage]
    ) -> Iterator[Passage]:
        """One owner's passages, each with its redactions."""
        found = self._by_row(
            "WHERE corpus = ? AND row BETWEEN ? AND ?", corpus, *rowids.id_range(owner)
        )
        for passage in passages:
            yield (
                passage._replace(redactions=tuple(found[passage.id]))
                if passage.id in found
                else passage
            )
