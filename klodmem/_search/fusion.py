"""The optional stages: vector rankings fused with the keyword one, then a reranker on the best."""

import threading
import time
from array import array
from collections.abc import Iterator
from concurrent.futures import Future
from importlib import import_module
from itertools import chain, islice
from math import hypot, inf
from operator import mul
from typing import Any

from klodmem._index import rowids, vectors
from klodmem._index.snapshot import Snapshot
from klodmem._model import Form, Notice, Topic
from klodmem._search.matches import Match, Repeats
from klodmem._search.ranking import Ranking
from klodmem._search.snippets import window
from klodmem._search.weights import Weights
from klodmem._text.clean import clean
from klodmem.stages._runner import Stage, StageError, result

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


_FUSED = 40  # from each ranking
_RERANKED = 25
_PASSAGE = 700  # characters


class Fusion:
    """The stages' part in one search. The wordings are sent off at once, to be embedded while keywords rank."""

    def __init__(
        self,
        stages: tuple[list[Stage], Stage | None],
        tables: dict[tuple[int, str], VectorTable],
        wordings: list[str],
        patience: tuple[float, float],  # seconds to wait for a stage to load, and for its answer
        weights: Weights,
        *,
        keyword: bool,
    ) -> None:
        self.notices: list[Notice] = []
        self._tables, self._keyword, self._weights = tables, keyword, weights
        self._loading, self._answering = patience
        self._query, *others = map(clean, wordings)
        self._started = time.monotonic()
        self._reranker = stages[1]
        self._asked: list[tuple[Stage, Future[list[bytes]]]] = []
        for stage in stages[0]:
            stage.load()
            self._asked.append((stage, stage.embed([self._query, *others], "query")))
        if self._reranker:
            self._reranker.load()

    def apply(self, snapshot: Snapshot, ranking: Ranking, repeats: Repeats) -> Iterator[Match]:
        keyword = repeats.distinct(ranking.blocks() if self._keyword else ())
        head = list(islice(keyword, _FUSED))
        lists = [self._similar(snapshot, ranking, repeats, *asked) for asked in list(self._asked)]
        if any(lists):
            head = self._fuse(ranking, head, lists)
        if self._reranker and len(head) > 1:
            head[:_RERANKED] = self._rerank(self._reranker, ranking, head[:_RERANKED])
        return chain(head, keyword)

    def _similar(
        self,
        snapshot: Snapshot,
        ranking: Ranking,
        repeats: Repeats,
        stage: Stage,
        asked: Future[list[bytes]],
    ) -> dict[Match, float]:
        """The nearest rows that pass the filters, best first, with their scores."""
        try:
            stage.await_loaded(self._started + self._loading)
            query = mean_of(result(asked, self._started + self._answering))
        except StageError as error:
            asked.cancel()
            self._asked.remove((stage, asked))
            self.notices.append(
                Notice(Topic.STAGE_SKIPPED, f"Skipped the embedder {stage.label}: {error}.")
            )
            return {}
        model, corpus = vectors.model_of(stage.fingerprint), ranking.corpus.name
        if any(snapshot.vectors.backlog(model, corpus)):
            text = f"The embedder {stage.label} has not seen all {corpus} yet; keywords cover the rest."
            self.notices.append(Notice(Topic.BEHIND, text))
        table = self._tables.setdefault((model, corpus), VectorTable(model, corpus))
        found: dict[Match, float] = {}
        ceiling = inf  # a later list is spread on its own, and must not score above an earlier one
        for near in table.nearest(snapshot, query, stage.floor):
            similarity = dict(near)
            rows = {
                row: similarity[vector]
                for row, vector in sorted(snapshot.vectors.rows_with(similarity).items())
            }
            # Each model has its own scale, so similarities are spread from 0 to 1.
            low = min(similarity.values()) if len(near) >= FIRST_LIST else stage.floor
            spread = max(similarity.values(), default=low) - low or 1.0
            admitted = ranking.corpus.admit(list(rows))
            rows = _weighed({row: (rows[row] - low) / spread for row in admitted}, ranking)
            ids = sorted(rows, key=lambda row: (-rows[row], row))
            for start in range(0, len(ids), _FUSED):
                for match in ranking.load(ids[start : start + _FUSED]):
                    match.by_meaning = True
                    found.setdefault(repeats.fold(match), ceiling := min(ceiling, rows[match.id]))
                if len(found) >= _FUSED:
                    return found
        return found

    def _fuse(
        self, ranking: Ranking, keyword: list[Match], lists: list[dict[Match, float]]
    ) -> list[Match]:
        """Reciprocal rank fusion."""
        share = _say_of_vectors(ranking, keyword) / sum(map(bool, lists))
        scores: dict[Match, float] = {}
        for say, ranked in [
            (1.0, {match: match.score for match in keyword}),
            *((share, near) for near in lists),
        ]:
            best = max(ranked.values(), default=0)
            for rank, (match, score) in enumerate(ranked.items(), 1):
                # A rank alone would not tell a close second from a distant one.
                nearness = max(score, 0) / best if best > 0 else 1
                scores[match] = scores.get(match, 0) + say * nearness / (
                    self._weights.fusion_k + rank
                )
        return sorted(scores, key=lambda match: -scores[match])

    def _rerank(self, stage: Stage, ranking: Ranking, matches: list[Match]) -> list[Match]:
        started = time.monotonic()
        texts = [
            window(ranking.corpus.reranked_text(match), ranking.terms, _PASSAGE)
            for match in matches
        ]
        try:
            stage.await_loaded(self._started + self._loading)
            scores = result(stage.score(self._query, texts), started + self._answering)
        except StageError as error:
            self._reranker = None
            self.notices.append(
                Notice(Topic.STAGE_SKIPPED, f"Skipped the reranker {stage.label}: {error}.")
            )
            return matches
        # A reranker reads one passage and knows nothing of its session, so the earlier order keeps a say.
        low, spread = min(scores), max(scores) - min(scores) or 1.0
        share = self._weights.rerank
        blended = [
            share * (score - low) / spread + (1 - share) * 4 / (4 + rank)
            for rank, score in enumerate(scores)
        ]
        return [
            matches[place]
            for place in sorted(range(len(matches)), key=lambda place: -blended[place])
        ]


def _say_of_vectors(ranking: Ranking, keyword: list[Match]) -> float:
    """Beside the keywords' 1. It grows with the share of the query that those could not find."""
    fit = max((ranking.terms.fit(match.around) for match in keyword[:5]), default=0)
    is_literal = len(ranking.terms.query.text.split()) <= 3 or any(
        match.is_exact for match in keyword[:1]
    )
    return 0.2 if is_literal and fit > 0.99 else 0.35 + 1.15 * (1 - fit)


def _weighed(similarity: dict[int, float], ranking: Ranking) -> dict[int, float]:
    """Scores from similarities of 0 to 1, and from what a vector does not tell."""
    if ranking.corpus.name == "memory":
        cards = {
            rowids.owner_of(id): similarity[id] for id in rowids.with_form(similarity, {Form.CARD})
        }
        return {
            id: 1.3 + own + 0.3 * cards.get(rowids.owner_of(id), 0)
            for id, own in similarity.items()
        }
    best_of_owner = {
        rowids.owner_of(id): similarity[id] for id in sorted(similarity, key=similarity.__getitem__)
    }
    surroundings, scores = rowids.Surroundings(similarity), {}
    for id, own in similarity.items():
        fullness = (
            min(rowids.length_of(id) / 300, 1) ** 0.15
        )  # a short remark lies near many a question
        is_unwanted_call = (
            rowids.form_of(id).kind == "call" and not ranking.terms.query.wants_command
        )
        *earlier, _ = surroundings.within(
            id, 2, 0
        )  # a reply often names its subject only in the request
        context = 0.5 * best_of_owner[rowids.owner_of(id)] + (
            0.3 * similarity[earlier[-1]] if earlier else 0
        )
        scores[id] = (1.3 + own) * fullness * (0.85 if is_unwanted_call else 1) + context
    return scores
