"""Nearest vectors by a full scan, over a copy in memory that follows the index."""

import threading
from array import array
from collections.abc import Iterator
from importlib import import_module
from math import hypot
from operator import mul
from typing import Any

from klodmem._index.snapshot import Snapshot

FIRST_LIST = 200


def _numpy() -> Any:
    try:
        return import_module("numpy")
    except ImportError:
        return None


class VectorTable:
    """One embedder's vectors for one corpus. A deleted vector stays here, but leads to no row."""

    def __init__(self, model: int, corpus: str) -> None:
        self._model, self._corpus = model, corpus
        self._guard = threading.Lock()
        self._identity: object = None
        self._ids = array("q")
        self._values = array("f")

    def _refresh(self, snapshot: Snapshot, size: int) -> None:
        if self._identity != (snapshot.state.identity, size):
            self._identity, self._ids, self._values = (
                (snapshot.state.identity, size),
                array("q"),
                array("f"),
            )
        for vector in snapshot.vectors.added_since(
            self._model, self._corpus, self._ids[-1] if self._ids else 0
        ):
            if len(vector.values) == size:
                self._ids.append(vector.id)
                self._values.frombytes(vector.values)

    def nearest(
        self, snapshot: Snapshot, query: bytes, floor: float
    ) -> Iterator[list[tuple[int, float]]]:
        """Vector ids with their similarity, best first, in ever larger lists."""
        numpy = _numpy()
        with self._guard:
            self._refresh(snapshot, len(query))
            ids, wanted = self._ids, array("f", query)
            if not ids:
                return
            if numpy:
                scores = numpy.frombuffer(self._values, "f").reshape(
                    len(ids), -1
                ) @ numpy.frombuffer(query, "f")
            else:
                width = len(wanted)
                starts = range(0, len(self._values), width)
                scores = [sum(map(mul, wanted, self._values[at : at + width])) for at in starts]
        done, size = 0, FIRST_LIST
        while done < len(scores):
            size = min(size, len(scores))
            places = (
                numpy.argpartition(-scores, size - 1)[:size].tolist()
                if numpy
                else range(len(scores))
            )
            best = sorted(((float(scores[place]), place) for place in places), reverse=True)
            yield [(ids[place], score) for score, place in best[done:] if score >= floor]
            if best[-1][0] < floor:
                return
            done, size = len(best), size * 10


def mean_of(vectors: list[bytes]) -> bytes:
    """The unit vector between those of several wordings."""
    sums = [sum(values) for values in zip(*(array("f", vector) for vector in vectors), strict=True)]
    length = hypot(*sums) or 1.0
    return array("f", [value / length for value in sums]).tobytes()
