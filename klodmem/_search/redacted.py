"""A query that holds a secret leads to the places where that secret was redacted."""

from klodmem._disk.files import printable
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._model import Corpus, Form, Notice, Source, Topic
from klodmem._search.request import BOTH, Request
from klodmem._text.keys import secret_key
from klodmem._text.redact import REDACTED, redact

_MAX_FILES = 10


class SecretsInQuery:
    """The values in a query that klodmem has removed from some text. Usually there are none."""

    def __init__(self, snapshot: Snapshot, known: KnownSecrets, request: Request) -> None:
        self._snapshot = snapshot
        text = "\n".join((request.query, *request.also))
        self.values = set(known.values_in(text))

        # The index has a hash of each removed value. So any piece of the query can be looked up.
        _, recognised = redact(text)
        suspects = {request.query, *(secret.value for secret in recognised)}
        suspects.update(chunk.strip("\"'`,;()") for chunk in text.split())
        for value in self._removed_somewhere(suspects):
            # A password may be an everyday word. To single that word out would give it away.
            if not self._is_in_some_text(value):
                self.values.add(value)

    def _removed_somewhere(self, suspects: set[str]) -> set[str]:
        """Return those of some values that were removed from a message or a note."""
        by_digest = {secret_key(value): value for value in suspects}
        removed: set[str] = set()
        for corpus in BOTH:
            by_passage = self._snapshot.redactions.of_values(corpus, by_digest)
            for redactions in by_passage.values():
                removed.update(by_digest[redaction.digest] for redaction in redactions)
        return removed

    def _is_in_some_text(self, value: str) -> bool:
        """Tell whether the index has a value's words somewhere, not redacted."""
        lookup = Lookup([[Phrase.of(value)]], frozenset(Form))
        return bool(self._snapshot.words.find(lookup, 1))

    def replaced(self, text: str, mark: str = REDACTED) -> str:
        """Return a text with a mark in place of each of the secrets."""
        for value in sorted(self.values, key=len, reverse=True):
            text = text.replace(value, mark)
        return text.strip()

    def places(self, corpus: Corpus) -> list[int]:
        """Return the passages from which the secrets were removed, the latest first."""
        if not self.values:
            return []
        digests = [secret_key(value) for value in self.values]
        return sorted(self._snapshot.redactions.of_values(corpus, digests), reverse=True)

    def notices(self) -> list[Notice]:
        """Say that the query holds a secret, and which files still have it."""
        if not self.values:
            return []
        files = self._files()
        where = "No indexed file of an agent still holds it."
        if files:
            listed = ", ".join(map(printable, files[:_MAX_FILES]))
            if len(files) > _MAX_FILES:
                listed += f", and {len(files) - _MAX_FILES} more that `klodmem secrets` lists"
            where = f"It still stands in: {listed}."
        text = f"The query holds a secret, which klodmem has redacted. {where}"
        return [Notice(Topic.QUERY, text)]

    def _files(self) -> list[str]:
        """Return the paths of the files on this machine that hold the secrets."""
        notes = self._snapshot.notes.with_ids(rowids.owners_of(self.places("memory")))
        paths = {note.path for note in notes if not note.machine}
        for id in self.places("history"):
            transcript = self._snapshot.transcripts.holding(id)
            if transcript.source is not Source.ARCHIVE:
                paths.add(transcript.path)
        return sorted(paths)
