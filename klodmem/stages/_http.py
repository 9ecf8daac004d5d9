"""The `http` stages: an embedder and a reranker that ask a model server, with the standard library only."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from klodmem.stages import _embedding
from klodmem.stages._endpoint import ReplyError, Server, TooLongError
from klodmem.stages._options import Options

Route = TypeVar("Route")
Result = TypeVar("Result")

_BATCH = 32  # the most that Text Embeddings Inference takes by default
_MAX_CHARS = 4000  # only a pasted query is longer, and its start is enough
_MIN_CHARS = 100  # a server that refuses this little has some other fault


class HttpEmbedder:
    """Embeds with Ollama's /api/embed or an OpenAI-compatible /v1/embeddings."""

    def __init__(self, options: Mapping[str, object]) -> None:
        keys = Options(
            options, "model", "url", "query_prefix", "document_prefix", "api_key_env", "timeout"
        )
        self._model = keys.text("model", "nomic-embed-text")
        self._prefixes = _embedding.prefixes(keys, self._model)
        self._server = Server(keys, "http://127.0.0.1:11434")
        self._paths = _embedding_paths(self._server.path)
        if floor := _embedding.similarity_floor(self._model):
            self.min_similarity = floor
        # Some servers ignore the model's name, so the address is part of what identifies the vectors.
        root = re.sub(r"(/api|/v\d+)?(/embed|/embeddings)?$", "", self._server.path)
        self.fingerprint = _embedding.fingerprint(
            "http", self._server.origin + root, self._model, self._prefixes
        )

    def embed(
        self, texts: Sequence[str], *, kind: Literal["query", "document"]
    ) -> list[list[float]]:
        # OpenAI refuses an empty string.
        inputs = [self._prefixes[kind] + text[:_MAX_CHARS] or " " for text in texts]
        vectors = []
        for start in range(0, len(inputs), _BATCH):
            vectors += self._embed_to_fit(inputs[start : start + _BATCH])
        return vectors

    def _embed_to_fit(self, texts: list[str]) -> list[list[float]]:
        """llama.cpp refuses a whole batch for one long text. Find that text and shorten it alone."""
        try:
            return _first_working(self._paths, lambda path: self._request(path, texts))
        except TooLongError:
            if len(texts) > 1:
                half = len(texts) // 2
                return self._embed_to_fit(texts[:half]) + self._embed_to_fit(texts[half:])
            if len(texts[0]) <= _MIN_CHARS:
                raise
            return self._embed_to_fit([texts[0][: len(texts[0]) * 2 // 3]])

    def _request(self, path: str, texts: list[str]) -> list[list[float]]:
        reply = self._server.post(path, {"model": self._model, "input": texts})
        try:
            if "embeddings" in reply:
                rows = reply["embeddings"]
            else:
                rows = [item["embedding"] for item in _in_input_order(reply["data"])]
            vectors = [[_finite(value) for value in row] for row in rows]
        except (KeyError, TypeError, ValueError):
            vectors = []
        if len(vectors) != len(texts) or not vectors[0] or len(set(map(len, vectors))) != 1:
            raise ReplyError(
                f"{self._server.origin}{path} did not return one vector for each text; check url"
            )
        return vectors


class HttpReranker:
    """Scores with the /rerank endpoint of llama.cpp, Jina, Cohere or Text Embeddings Inference (TEI)."""

    def __init__(self, options: Mapping[str, object]) -> None:
        keys = Options(options, "model", "url", "api_key_env", "timeout")
        self._model = keys.text("model")
        self._server = Server(keys, "http://127.0.0.1:8080")
        # TEI calls the passages "texts". A strict server refuses unknown fields, so each is tried alone.
        paths = _rerank_paths(self._server.path)
        self._routes = [(path, field) for field in ("documents", "texts") for path in paths]

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        scores = []
        for start in range(0, len(texts), _BATCH):
            batch = [text[:_MAX_CHARS] or " " for text in texts[start : start + _BATCH]]
            scores += self._score_to_fit(query[:_MAX_CHARS], batch)
        return scores

    def _score_to_fit(self, query: str, texts: list[str]) -> list[float]:
        try:
            return _first_working(self._routes, lambda route: self._request(*route, query, texts))
        except TooLongError:
            # A search is waiting, so there is no time to look for the one text at fault.
            longest = max(map(len, [query, *texts]))
            if longest <= _MIN_CHARS:
                raise
            return self._score_to_fit(
                query[: longest // 2], [text[: longest // 2] for text in texts]
            )

    def _request(self, path: str, field: str, query: str, texts: list[str]) -> list[float]:
        body: dict[str, object] = {"query": query, field: texts}
        if field == "texts":
            body["truncate"] = True
        if self._model:
            body["model"] = self._model
        reply = self._server.post(path, body)
        try:
            items = _in_input_order(reply if isinstance(reply, list) else reply["results"])
            scores = [
                _finite(item["score" if "score" in item else "relevance_score"]) for item in items
            ]
        except (KeyError, TypeError, ValueError):
            scores = []
        if len(scores) != len(texts):
            raise ReplyError(
                f"{self._server.origin}{path} did not return one score for each text; check url"
            )
        return scores


def _embedding_paths(path: str) -> list[str]:
    if path.endswith("/api/embeddings"):
        # In Ollama this is the older endpoint, which takes one text at a time.
        return [path.removesuffix("dings"), path]
    if path.endswith(("/embed", "/embeddings")):
        return [path]
    if path.endswith("/api"):
        return [f"{path}/embed", f"{path}/v1/embeddings"]
    if re.search(r"/v\d+(beta)?(/openai)?$", path):
        return [f"{path}/embeddings"]
    return [f"{path}/api/embed", f"{path}/v1/embeddings"]


def _rerank_paths(path: str) -> list[str]:
    if path.endswith(("/rerank", "/reranking")):
        return [path]
    if re.search(r"/v\d+$", path):
        return [f"{path}/rerank"]
    return [f"{path}/rerank", f"{path}/v1/rerank"]


def _first_working(routes: list[Route], request: Callable[[Route], Result]) -> Result:
    """Try each route in turn, and drop the others from the list once one has worked."""
    refusals = []
    for route in routes:
        try:
            result = request(route)
        except TooLongError:
            raise
        except ReplyError as error:
            # Ollama answers 404 for a missing model too, so any of these may be the one that explains.
            refusals.append(str(error))
        else:
            routes[:] = [route]
            return result
    raise ReplyError("; ".join(dict.fromkeys(refusals)))


def _in_input_order(items: Any) -> list[Any]:
    if not any("index" in item for item in items):
        return list(items)
    by_index = {item["index"]: item for item in items}
    return [by_index[index] for index in range(len(items))]


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
