"""A query that holds a secret leads to the places where that secret was redacted."""

from klodmem._disk.files import printable
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._model import Corpus, Form, Notice, Redaction, Source, Topic
from klodmem._search.request import BOTH, Request
from klodmem._text.keys import secret_key
from klodmem._text.redact import MARK, redact

_MOST_FILES = 10


class RedactedValues:
    def __init__(self, snapshot: Snapshot, known: KnownSecrets, request: Request) -> None:
        self._snapshot = snapshot
        text = "\n".join((request.query, *request.also))
        spread = known.values_in(text)
        chunks = {chunk.strip("\"'`,;()") for chunk in text.split()}
        suspects = {
            request.query,
            *chunks,
            *spread,
            *(secret.value for secret in redact(text)[1]),
        }
        by_digest = {secret_key(value): value for value in suspects}
        self._places = {corpus: snapshot.redactions.of_values(corpus, by_digest) for corpus in BOTH}
        found = {
            by_digest[each.digest]
            for rows in self._places.values()
            for row in rows.values()
            for each in row
        }
        # A password may be an everyday word. To single that word out would give it away.
        self.values = spread | {value for value in found if not self._is_in_the_clear(value)}

    def _is_in_the_clear(self, value: str) -> bool:
        return bool(self._snapshot.words.find(Lookup([[Phrase.of(value)]], frozenset(Form)), 1))

    def replaced(self, text: str, mark: str = MARK) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            text = text.replace(value, mark)
        return text.strip()

    def places(self, corpus: Corpus) -> dict[int, Redaction]:
        """By the id of their passage, the latest first."""
        digests = set(map(secret_key, self.values))
        rows = sorted(self._places[corpus].items(), reverse=True)
        return {
            id: each for id, redactions in rows for each in redactions if each.digest in digests
        }

    def notices(self) -> list[Notice]:
        if not self.values:
            return []
        files = {
            note.path
            for note in self._snapshot.notes.with_ids(rowids.owners_of(self.places("memory")))
        }
        transcripts = map(self._snapshot.transcripts.holding, self.places("history"))
        files |= {
            transcript.path for transcript in transcripts if transcript.source is not Source.ARCHIVE
        }
        listed = ", ".join(map(printable, sorted(files)[:_MOST_FILES]))
        if len(files) > _MOST_FILES:
            listed += f", and {len(files) - _MOST_FILES} more that `klodmem secrets` lists"
        where = (
            f"It still stands in: {listed}."
            if files
            else "No indexed file of an agent still holds it."
        )
        return [
            Notice(Topic.QUERY, f"The query holds a secret, which klodmem has redacted. {where}")
        ]
