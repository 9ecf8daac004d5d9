"""The `http` stages: an embedder and a reranker that ask a model server. They need no extra."""

import http.client
import json
import math
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import SplitResult, urlsplit

from klodmem.stages._options import Options, fingerprint, prefixes, similarity_floor
from klodmem.stages._runner import RateLimitError

Route = TypeVar("Route")
Result = TypeVar("Result")

_EMBEDDER_KEYS = ("model", "url", "query_prefix", "document_prefix", "api_key_env", "timeout")
_RERANKER_KEYS = ("model", "url", "api_key_env", "timeout")
_BATCH = 32  # the most texts that Text Embeddings Inference (TEI) takes by default
_MAX_CHARS = 4000  # only a pasted query is longer, and its start is enough
_MIN_CHARS = 100  # a server that refuses this little has some other fault
_PRINTABLE_ASCII = "[!-~]+"
# Servers have no status code for this: llama.cpp answers 500 or 400, and others 400 or 413.
_TOO_LONG = (
    r"too (large|long)|larger than|exceeds? .*(context|length)|maximum context|less than \d+ tok"
)
# What picking apart a JSON reply raises if the reply has another shape.
_MALFORMED = (KeyError, TypeError, ValueError)


class ReplyError(RuntimeError):
    """The server answered, but not with what was asked for."""


class TooLongError(ReplyError):
    """The server refused the input for its size."""


class HttpEmbedder:
    """Embeds with Ollama's /api/embed or an OpenAI-compatible /v1/embeddings."""

    def __init__(self, options: Mapping[str, object]) -> None:
        checked = Options(options, _EMBEDDER_KEYS)
        self._model = checked.text("model", "nomic-embed-text")
        self._prefixes = prefixes(checked, self._model)
        self._server = ModelServer(checked, "http://127.0.0.1:11434")
        self._paths = _embedding_paths(self._server.path)
        floor = similarity_floor(self._model)
        if floor:
            self.min_similarity = floor
        # Some servers ignore the model's name, so the address helps to identify the vectors.
        # The endpoint is left out, since all of a server's endpoints give the same ones.
        root = re.sub(r"(/api|/v\d+)?(/embed|/embeddings)?$", "", self._server.path)
        address = self._server.origin + root
        self.fingerprint = fingerprint("http", address, self._model, self._prefixes)

    def embed(
        self, texts: Sequence[str], *, kind: Literal["query", "document"]
    ) -> list[list[float]]:
        """Return one vector for each text."""
        prefixed = [self._prefixes[kind] + text[:_MAX_CHARS] for text in texts]
        vectors = []
        for batch in _batches(prefixed):
            vectors += self._embed_to_fit(batch)
        return vectors

    def _embed_to_fit(self, texts: list[str]) -> list[list[float]]:
        """Embed a batch. If the server refuses it for one long text, shorten only that text."""
        try:
            return _first_working(self._paths, lambda path: self._request(path, texts))
        except TooLongError:
            if len(texts) > 1:
                half = len(texts) // 2
                return self._embed_to_fit(texts[:half]) + self._embed_to_fit(texts[half:])
            text = texts[0]
            if len(text) <= _MIN_CHARS:
                raise
            two_thirds = text[: len(text) * 2 // 3]
            return self._embed_to_fit([two_thirds])

    def _request(self, path: str, texts: list[str]) -> list[list[float]]:
        """Ask one endpoint for the vectors."""
        reply = self._server.post(path, {"model": self._model, "input": texts})
        vectors = _vectors_in(reply)
        lengths = set(map(len, vectors))
        if len(vectors) != len(texts) or len(lengths) != 1 or 0 in lengths:
            url = self._server.origin + path
            raise ReplyError(f"{url} did not return one vector for each text; check url")
        return vectors


class RerankRoute(NamedTuple):
    """One way to ask a server for scores."""

    path: str
    field: str  # the name of the passages in the request


class HttpReranker:
    """Scores with the /rerank endpoint of llama.cpp, Jina, Cohere or TEI."""

    def __init__(self, options: Mapping[str, object]) -> None:
        checked = Options(options, _RERANKER_KEYS)
        self._model = checked.text("model")
        self._server = ModelServer(checked, "http://127.0.0.1:8080")
        # TEI calls the passages "texts". A strict server refuses unknown fields, so the two names
        # are tried one after the other.
        self._routes = [
            RerankRoute(path, field)
            for field in ("documents", "texts")
            for path in _rerank_paths(self._server.path)
        ]

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return one score for each text."""
        scores = []
        for batch in _batches([text[:_MAX_CHARS] for text in texts]):
            scores += self._score_to_fit(query[:_MAX_CHARS], batch)
        return scores

    def _score_to_fit(self, query: str, texts: list[str]) -> list[float]:
        """Score a batch. While the server finds it too long, halve the limit on every text."""
        try:
            return _first_working(self._routes, lambda route: self._request(route, query, texts))
        except TooLongError:
            # A search is waiting, so there is no time to look for the one text at fault.
            longest = max(map(len, [query, *texts]))
            if longest <= _MIN_CHARS:
                raise
            limit = longest // 2
            return self._score_to_fit(query[:limit], [text[:limit] for text in texts])

    def _request(self, route: RerankRoute, query: str, texts: list[str]) -> list[float]:
        """Ask one endpoint for the scores."""
        body: dict[str, object] = {"query": query, route.field: texts}
        if route.field == "texts":
            body["truncate"] = True
        if self._model:
            body["model"] = self._model
        scores = _scores_in(self._server.post(route.path, body))
        if len(scores) != len(texts):
            url = self._server.origin + route.path
            raise ReplyError(f"{url} did not return one score for each text; check url")
        return scores


class ModelServer:
    """The server that the options `url`, `api_key_env` and `timeout` describe.

    This uses http.client because it neither reads proxy variables nor follows redirects:
    transcript text goes to the host in `url` and to no other.
    """

    def __init__(self, options: Options, default_url: str) -> None:
        self._url = _checked_url(options, default_url)
        self.origin = f"{self._url.scheme}://{self._url.netloc}"
        self.path = self._url.path.rstrip("/")
        self._paused_until = 0.0
        self._timeout = options.seconds("timeout", 60)
        self._key_variable = options.text("api_key_env")
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self._key_variable):
            # The message leaves out the value, since the likely mistake is a pasted key.
            raise ValueError(
                "api_key_env must be the name of an environment variable, not the key itself"
            )

    def post(self, path: str, body: dict[str, object]) -> Any:
        """Send JSON, and return the decoded reply.

        Raise ReplyError for a refusal, RateLimitError during a pause that the server asked for,
        and ConnectionError if there is no reply.
        """
        self._raise_if_paused()
        key = self._key()
        response, text = self._exchange(path, body, key)
        if response.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            pause = _seconds_in(response.getheader("Retry-After", ""))
            self._paused_until = time.monotonic() + pause
            self._raise_if_paused()
        url = self.origin + path
        if response.status != HTTPStatus.OK:
            explanation = text.replace(key, "[key]") if key else text
            raise _refusal(url, response.status, explanation)
        try:
            return json.loads(text)
        except ValueError:
            raise ReplyError(f"{url} did not answer with JSON; check url") from None

    def _exchange(
        self, path: str, body: dict[str, object], key: str
    ) -> tuple[http.client.HTTPResponse, str]:
        """Make one request, and return the response with its text."""
        headers = {"Content-Type": "application/json", "User-Agent": "klodmem"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        # A lone surrogate becomes "?". For its \u escape, strict parsers would reject the batch.
        payload = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        target = f"{path}?{self._url.query}" if self._url.query else path
        url = self.origin + path
        connection = self._connection()
        try:
            connection.request("POST", target, payload, headers)
            response = connection.getresponse()
            return response, response.read().decode(errors="replace")
        except TimeoutError as error:
            message = f"{url} did not answer in {self._timeout:g} s; raise timeout"
            raise ConnectionError(message) from error
        except (OSError, http.client.HTTPException) as error:
            message = f"cannot reach {url} ({error}); start the server or correct url"
            raise ConnectionError(message) from error
        finally:
            connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        """Return a new connection, which opens at its first request."""
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(self._url.netloc, timeout=self._timeout)
        return http.client.HTTPConnection(self._url.netloc, timeout=self._timeout)

    def _raise_if_paused(self) -> None:
        """Raise RateLimitError while a pause that the server asked for lasts."""
        seconds = self._paused_until - time.monotonic()
        if seconds > 0:
            message = f"{self.origin} has asked for a pause of {seconds:.0f} s"
            raise RateLimitError(message, seconds)

    def _key(self) -> str:
        """Return the bearer token, or "" if none is configured."""
        if not self._key_variable:
            return ""
        key = os.environ.get(self._key_variable, "").strip()
        if not re.fullmatch(_PRINTABLE_ASCII, key):
            raise RuntimeError(
                "the environment variable that api_key_env names is not set to a usable key"
            )
        return key


def _checked_url(options: Options, default: str) -> SplitResult:
    """Parse the option `url`. Raise ValueError unless it is an http or https address."""
    url = options.text("url", default).strip()
    invalid = options.error("url", f"an http or https address such as {default}")
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        _ = parts.port  # reading the port is what checks it
    except ValueError:
        raise invalid from None
    if "@" in parts.netloc:
        raise ValueError("url must not hold a user name or password; use api_key_env")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise invalid
    if not re.fullmatch(_PRINTABLE_ASCII, url):
        raise invalid
    return parts


def _refusal(url: str, status: int, explanation: str) -> ReplyError:
    """Return the error for a response with any status but 200."""
    if 300 <= status < 400:
        return ReplyError(
            f"{url} answered with a redirect, which is not followed; set url to its target"
        )
    explanation = " ".join(explanation.split())
    message = f"{url} answered {status}: {explanation[:200]}"
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return TooLongError(message)
    if status != HTTPStatus.TOO_MANY_REQUESTS and re.search(_TOO_LONG, explanation):
        return TooLongError(message)
    return ReplyError(message)


def _seconds_in(retry_after: str) -> float:
    """Read a Retry-After header, which holds seconds or a date. Return 0 if it is neither."""
    with suppress(ValueError):
        return max(int(retry_after), 1)
    with suppress(ValueError):
        until = parsedate_to_datetime(retry_after).timestamp()
        return max(until - time.time(), 1)
    return 0


def _batches(texts: list[str]) -> list[list[str]]:
    """Split texts into batches. An empty text becomes a space, since OpenAI would refuse it."""
    texts = [text or " " for text in texts]
    return [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]


def _embedding_paths(path: str) -> list[str]:
    """Return the embedding endpoints to try, given the path in the option `url`."""
    if path.endswith("/api/embeddings"):
        # In Ollama this is the older endpoint, which takes one text at a time.
        newer = path.removesuffix("/embeddings") + "/embed"
        return [newer, path]
    if path.endswith(("/embed", "/embeddings")):
        return [path]
    if path.endswith("/api"):
        return [f"{path}/embed", f"{path}/v1/embeddings"]
    if re.search(r"/v\d+(beta)?(/openai)?$", path):  # the root of an OpenAI-compatible API
        return [f"{path}/embeddings"]
    return [f"{path}/api/embed", f"{path}/v1/embeddings"]


def _rerank_paths(path: str) -> list[str]:
    """Return the reranking endpoints to try, given the path in the option `url`."""
    if path.endswith(("/rerank", "/reranking")):
        return [path]
    if re.search(r"/v\d+$", path):
        return [f"{path}/rerank"]
    return [f"{path}/rerank", f"{path}/v1/rerank"]


def _first_working(routes: list[Route], request: Callable[[Route], Result]) -> Result:
    """Try each route in turn. Once one has worked, remove the others from the list."""
    refusals = []
    for route in routes:
        try:
            result = request(route)
        except TooLongError:
            raise
        except ReplyError as error:
            # Ollama answers 404 for a missing model too, so any refusal may be the telling one.
            refusals.append(str(error))
        else:
            routes[:] = [route]
            return result
    raise ReplyError("; ".join(dict.fromkeys(refusals)))


def _vectors_in(reply: Any) -> list[list[float]]:
    """Return the vectors in a reply of Ollama's or OpenAI's form, or [] for any other."""
    try:
        if "embeddings" in reply:
            rows = reply["embeddings"]
        else:
            rows = [item["embedding"] for item in _in_input_order(reply["data"])]
        return [list(map(_finite, row)) for row in rows]
    except _MALFORMED:
        return []


def _scores_in(reply: Any) -> list[float]:
    """Return the scores in a reply of TEI's or Cohere's form, or [] for any other."""
    try:
        items = reply if isinstance(reply, list) else reply["results"]
        scores = []
        for item in _in_input_order(items):
            field = "score" if "score" in item else "relevance_score"
            scores.append(_finite(item[field]))
    except _MALFORMED:
        return []
    return scores


def _in_input_order(items: Any) -> list[Any]:
    """Sort the items of a reply by their "index", if they have one."""
    if not any("index" in item for item in items):
        return list(items)
    by_index = {item["index"]: item for item in items}
    return [by_index[index] for index in range(len(items))]


def _finite(value: float) -> float:
    """Return a number as a float. Raise ValueError for NaN and infinity."""
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
