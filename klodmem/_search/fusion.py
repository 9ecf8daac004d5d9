"""The optional stages in a search: rankings by vectors, fused with the keywords', then a reranker.

Only a search with stages in its settings imports this module.
"""

import threading
import time
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from importlib import import_module
from itertools import chain, islice
from math import hypot, inf
from operator import mul
from typing import Any, NamedTuple

from klodmem._index import rowids, vectors
from klodmem._index.snapshot import Snapshot
from klodmem._model import Form, Notice, Topic
from klodmem._search.matches import Match, Repeats
from klodmem._search.ranking import Ranking
from klodmem._search.snippets import Marker, Quote
from klodmem._search.weights import Weights
from klodmem._text.clean import clean
from klodmem.stages._runner import Stage, StageError, result

_FIRST_LIST = 200  # nearest vectors; each further list is ten times as long
_FUSED = 40  # matches from each ranking
_RERANKED = 25  # matches
_RERANKED_WIDTH = 700  # characters of each
_RERANKED_HEADER = 300  # and of a note's name and description before those

# A vector's score is this plus its similarity, so that the factors on it are not too harsh.
_BASE_SCORE = 1.3
_CARD_SHARE = 0.3  # of the similarity of its note's card, which is added to a section's score
_SESSION_SHARE = 0.5  # likewise of its session's best passage
_REQUEST_SHARE = 0.3  # and of the passage before it
_CALL_FACTOR = 0.85
_FULL_LENGTH = 300  # characters; a shorter remark lies near many a question


def _numpy() -> Any:
    """Return numpy, or None if it is not installed."""
    try:
        return import_module("numpy")
    except ImportError:
        return None


class VectorTable:
    """One embedder's vectors for one corpus, as a copy in memory that follows the index.

    A deleted vector stays here, but leads to no passage.
    """

    def __init__(self, model: int, corpus: str) -> None:
        self._model = model
        self._corpus = corpus
        self._lock = threading.Lock()
        self._identity: object = None
        self._ids = array("q")
        self._values = array("f")  # all vectors, one after another

    def nearest(
        self, snapshot: Snapshot, query: bytes, floor: float
    ) -> Iterator[list[tuple[int, float]]]:
        """Yield ever longer lists of vectors' ids with their similarities, down to a floor."""
        with self._lock:
            self._catch_up(snapshot, len(query))
            ids = self._ids
            if not ids:
                return
            similarities = self._similarities(query)
        done = 0
        size = _FIRST_LIST
        while done < len(similarities):
            best = _highest(similarities, size)
            yield [(ids[index], value) for value, index in best[done:] if value >= floor]
            lowest, _ = best[-1]
            if lowest < floor:
                return
            done = len(best)
            size *= 10

    def _catch_up(self, snapshot: Snapshot, vector_size: int) -> None:
        """Add the index's new vectors. After a rebuild, start again."""
        identity = (snapshot.state.identity, vector_size)
        if identity != self._identity:
            self._identity = identity
            self._ids = array("q")
            self._values = array("f")
        last_id = self._ids[-1] if self._ids else 0
        for vector in snapshot.vectors.added_since(self._model, self._corpus, last_id):
            if len(vector.values) == vector_size:
                self._ids.append(vector.id)
                self._values.frombytes(vector.values)

    def _similarities(self, query: bytes) -> Any:
        """Return the dot product of the query with each vector, as a list or a numpy array."""
        numpy = _numpy()
        if numpy:
            matrix = numpy.frombuffer(self._values, "f").reshape(len(self._ids), -1)
            return matrix @ numpy.frombuffer(query, "f")
        wanted = array("f", query)
        width = len(wanted)
        starts = range(0, len(self._values), width)
        return [sum(map(mul, wanted, self._values[at : at + width])) for at in starts]


def _highest(values: Any, count: int) -> list[tuple[float, int]]:
    """Return at least the `count` highest values, each with its index, the highest first."""
    numpy = _numpy()
    indexes: Sequence[int] = range(len(values))
    if numpy and count < len(values):
        indexes = numpy.argpartition(-values, count - 1)[:count].tolist()
    return sorted(((float(values[index]), index) for index in indexes), reverse=True)


def _mean_direction(embedded: list[bytes]) -> bytes:
    """Return the unit vector between those of several wordings."""
    columns = zip(*(array("f", vector) for vector in embedded), strict=True)
    sums = [sum(column) for column in columns]
    length = hypot(*sums) or 1.0
    return array("f", [value / length for value in sums]).tobytes()


class ChosenStages(NamedTuple):
    """The stages that take part in one search, and how long each may take."""

    embedders: list[Stage]
    reranker: Stage | None
    loading_seconds: float
    answering_seconds: float
    with_keywords: bool = True


class Fusion:
    """The stages' part in one search. A stage that fails is skipped, and named in `notices`."""

    def __init__(
        self,
        stages: ChosenStages,
        tables: dict[tuple[int, str], VectorTable],
        wordings: list[str],
        weights: Weights,
    ) -> None:
        """Send the wordings off at once, so that they are embedded while the keywords rank."""
        self.notices: list[Notice] = []
        self._stages = stages
        self._tables = tables  # by model and corpus; they outlast this search
        self._weights = weights
        self._started = time.monotonic()
        wordings = [clean(wording) for wording in wordings]
        self._question = wordings[0]
        self._embeddings: dict[Stage, Future[list[bytes]]] = {}
        for embedder in stages.embedders:
            embedder.load()
            self._embeddings[embedder] = embedder.embed(wordings, "query")
        self._reranker = stages.reranker
        if self._reranker:
            self._reranker.load()

    def apply(self, snapshot: Snapshot, ranking: Ranking, repeats: Repeats) -> Iterator[Match]:
        """Return a corpus's matches: the best as the stages order them, then the rest."""
        batches = ranking.batches() if self._stages.with_keywords else ()
        by_keywords = repeats.distinct(batches)
        best = list(islice(by_keywords, _FUSED))
        by_vectors = []
        for embedder in list(self._embeddings):
            similar = self._similar(snapshot, ranking, repeats, embedder)
            if similar:
                by_vectors.append(similar)
        if by_vectors:
            best = self._fuse(ranking, best, by_vectors)
        if self._reranker and len(best) > 1:
            best[:_RERANKED] = self._rerank(self._reranker, ranking, best[:_RERANKED])
        return chain(best, by_keywords)

    def _skip(self, role: str, stage: Stage, error: StageError) -> None:
        """Note that a stage has failed."""
        text = f"Skipped the {role} {stage.label}: {error}."
        self.notices.append(Notice(Topic.STAGE_SKIPPED, text))

    def _query_vector(self, embedder: Stage) -> bytes | None:
        """Wait for the query's vector. If the embedder fails, drop it and return None."""
        embedding = self._embeddings[embedder]
        try:
            embedder.await_loaded(self._started + self._stages.loading_seconds)
            embedded = result(embedding, self._started + self._stages.answering_seconds)
        except StageError as error:
            embedding.cancel()
            del self._embeddings[embedder]
            self._skip("embedder", embedder, error)
            return None
        return _mean_direction(embedded)

    def _similar(
        self, snapshot: Snapshot, ranking: Ranking, repeats: Repeats, embedder: Stage
    ) -> dict[Match, float]:
        """Return the nearest passages that pass the filters, with their scores, the best first."""
        query = self._query_vector(embedder)
        if query is None:
            return {}
        model = vectors.model_of(embedder.fingerprint)
        corpus = ranking.corpus.name
        if any(snapshot.vectors.backlog(model, corpus)):
            text = f"The embedder {embedder.label} has not seen all {corpus} yet"
            self.notices.append(Notice(Topic.BEHIND, f"{text}; keywords cover the rest."))
        table = self._tables.setdefault((model, corpus), VectorTable(model, corpus))

        found: dict[Match, float] = {}
        ceiling = inf  # each list is scaled by itself, but must not score above an earlier one
        for near in table.nearest(snapshot, query, embedder.floor):
            scores = _passage_scores(snapshot, ranking, dict(near), embedder.floor)
            ids = sorted(scores, key=lambda id: (-scores[id], id))
            for start in range(0, len(ids), _FUSED):
                for match in ranking.load(ids[start : start + _FUSED]):
                    ceiling = min(ceiling, scores[match.id])
                    if not repeats.has(match):
                        match.by_meaning = True
                    found.setdefault(repeats.fold(match), ceiling)
                if len(found) >= _FUSED:
                    return found
        return found

    def _fuse(
        self, ranking: Ranking, by_keywords: list[Match], by_vectors: list[dict[Match, float]]
    ) -> list[Match]:
        """Merge several rankings by reciprocal rank fusion."""
        rankings = [(1.0, {match: match.score for match in by_keywords})]
        vector_weight = _weight_of_vectors(ranking, by_keywords) / len(by_vectors)
        rankings += [(vector_weight, scores) for scores in by_vectors]

        fused: dict[Match, float] = {}
        for weight, scores in rankings:
            best = max(scores.values(), default=0)
            for rank, (match, score) in enumerate(scores.items(), 1):
                # A rank alone would not tell a close second from a distant one.
                nearness = max(score, 0) / best if best > 0 else 1
                gain = weight * nearness / (self._weights.fusion_k + rank)
                fused[match] = fused.get(match, 0) + gain
        return sorted(fused, key=fused.__getitem__, reverse=True)

    def _rerank(self, reranker: Stage, ranking: Ranking, matches: list[Match]) -> list[Match]:
        """Reorder matches with a reranker. If it fails, drop it and keep the order."""
        deadline = time.monotonic() + self._stages.answering_seconds
        marker = Marker.of(ranking.terms)
        texts = []
        for match in matches:
            header, text = ranking.corpus.text_to_rerank(match)
            texts.append(header[:_RERANKED_HEADER] + Quote(text, marker).window(_RERANKED_WIDTH))
        try:
            reranker.await_loaded(self._started + self._stages.loading_seconds)
            scores = result(reranker.score(self._question, texts), deadline)
        except StageError as error:
            self._reranker = None
            self._skip("reranker", reranker, error)
            return matches

        # A reranker reads one passage and knows nothing of its session, so the old rank counts too.
        lowest = min(scores)
        spread = max(scores) - lowest or 1.0
        share = self._weights.rerank
        blended = {}
        for rank, (match, score) in enumerate(zip(matches, scores, strict=True)):
            by_reranker = (score - lowest) / spread
            by_rank = 4 / (4 + rank)  # from 1 for the first, to a half for the fifth
            blended[match] = share * by_reranker + (1 - share) * by_rank
        return sorted(matches, key=blended.__getitem__, reverse=True)


def _weight_of_vectors(ranking: Ranking, by_keywords: list[Match]) -> float:
    """Return the vectors' weight beside the keywords' 1. It grows with what those did not find."""
    terms = ranking.terms
    fit = max((terms.fit(match.mask_with_neighbours) for match in by_keywords[:5]), default=0)
    is_few_words = len(terms.query.text.split()) <= 3
    was_found_as_typed = bool(by_keywords) and by_keywords[0].is_exact
    if fit > 0.99 and (is_few_words or was_found_as_typed):
        return 0.2  # the very words were wanted, and were found
    return 0.35 + 1.15 * (1 - fit)  # from 0.35 if all words were found, to 1.5 if none was


def _passage_scores(
    snapshot: Snapshot, ranking: Ranking, by_vector: dict[int, float], floor: float
) -> dict[int, float]:
    """Score the admitted passages that have some vectors, given the similarity of each vector."""
    # Each model has its own scale, so similarities are spread from 0 to 1.
    lowest = min(by_vector.values()) if len(by_vector) >= _FIRST_LIST else floor
    spread = max(by_vector.values(), default=lowest) - lowest or 1.0
    vector_of = snapshot.vectors.rows_with(by_vector)
    similarity = {}
    for id in ranking.corpus.admit(sorted(vector_of)):
        similarity[id] = (by_vector[vector_of[id]] - lowest) / spread
    if ranking.corpus.name == "memory":
        return _section_scores(similarity)
    return _message_scores(similarity, ranking.terms.query.wants_command)


def _section_scores(similarity: dict[int, float]) -> dict[int, float]:
    """Score notes' passages by their own similarity and that of their note's card."""
    cards = rowids.with_form(similarity, {Form.CARD})
    of_card = {rowids.owner_of(id): similarity[id] for id in cards}
    scores = {}
    for id, closeness in similarity.items():
        scores[id] = _BASE_SCORE + closeness + _CARD_SHARE * of_card.get(rowids.owner_of(id), 0)
    return scores


def _message_scores(similarity: dict[int, float], wants_command: bool) -> dict[int, float]:
    """Score messages by their similarity, their length and form, and the messages around them."""
    best_in_session: dict[int, float] = {}
    for id, closeness in similarity.items():
        owner = rowids.owner_of(id)
        best_in_session[owner] = max(best_in_session.get(owner, closeness), closeness)

    surroundings = rowids.Surroundings(similarity)
    scores = {}
    for id, closeness in similarity.items():
        # The low power makes this mild: a tenth of the full length still keeps 0.7.
        fullness = min(rowids.length_of(id) / _FULL_LENGTH, 1) ** 0.15
        score = (_BASE_SCORE + closeness) * fullness
        if rowids.form_of(id).kind == "call" and not wants_command:
            score *= _CALL_FACTOR
        score += _SESSION_SHARE * best_in_session[rowids.owner_of(id)]
        # A reply often names its subject only in the request.
        earlier = surroundings.within(id, before=2, after=-1)
        if earlier:
            score += _REQUEST_SHARE * similarity[earlier[-1]]
        scores[id] = score
    return scores
