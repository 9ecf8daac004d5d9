"""The protocols that optional vector and rerank stages implement; see docs/internals/stages.md."""

from collections.abc import Sequence
from typing import Literal, Protocol

__all__ = ["Embedder", "Reranker"]


class Embedder(Protocol):
    """Turns texts into vectors. Registered in the entry-point group `klodmem.embedders`."""

    fingerprint: str
    """Changes whenever the vectors would."""

    def embed(
        self, texts: Sequence[str], *, kind: Literal["query", "document"]
    ) -> Sequence[Sequence[float]]:
        """Return one vector for each text, all of one length."""
        ...


class Reranker(Protocol):
    """Scores texts against a query. Registered in the entry-point group `klodmem.rerankers`."""

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """Return one score for each text; higher is better."""
        ...
