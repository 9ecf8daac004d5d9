"""The http stages, against mock servers on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from klodmem.stages._http import HttpEmbedder, HttpReranker
from klodmem.stages._runner import RateLimitError


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(
            {"path": self.path, "body": body, "key": self.headers["Authorization"]}
        )
        route = self.server.routes.get(self.path, lambda body: (404, "no such page"))
        status, reply = route(body)
        self.send_response(status)
        if 300 <= status < 400:
            self.send_header("Location", reply)
        if status == 429 and reply.isdigit():
            self.send_header("Retry-After", reply)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(routes):
        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.routes, server.requests = routes, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


# The mocks answer with each text's length, and out of order wherever the protocol allows it.
def ollama(body):
    return 200, {"embeddings": [[len(text), 1] for text in body["input"]]}


def openai(body):
    data = [{"index": i, "embedding": [len(text), 1]} for i, text in enumerate(body["input"])]
    return 200, {"data": data[::-1]}


def cohere(body):
    results = [
        {"index": i, "relevance_score": len(text)} for i, text in enumerate(body["documents"])
    ]
    return 200, {"results": results[::-1]}


def tei(body):
    if "texts" not in body:
        return 422, "missing field `texts`"
    return 200, [{"index": i, "score": len(text)} for i, text in enumerate(body["texts"])][::-1]


def embed(url, texts=("a", "bcd"), **options):
    return HttpEmbedder({"url": url, "model": "m", **options}).embed(texts, kind="document")


@pytest.mark.parametrize(
    ("given", "path", "route"),
    [
        ("", "/api/embed", ollama),
        ("/", "/v1/embeddings", openai),
        ("/api", "/api/embed", ollama),
        ("/api/embed", "/api/embed", ollama),
        ("/api/embeddings", "/api/embed", ollama),
        ("/v1/", "/v1/embeddings", openai),
        ("/v1/embeddings", "/v1/embeddings", openai),
        ("/behind/proxy", "/behind/proxy/api/embed", ollama),
        ("/x/embeddings?api-version=1", "/x/embeddings?api-version=1", openai),
    ],
)
def test_embedder_finds_the_endpoint(serve, given, path, route):
    assert embed(serve({path: route}).url + given) == [[1, 1], [3, 1]]


def test_url_needs_no_scheme(serve):
    assert embed(serve({"/api/embed": ollama}).url.removeprefix("http://")) == [[1, 1], [3, 1]]


def test_batches_keep_their_order_and_the_endpoint_is_found_once(serve):
    server = serve({"/v1/embeddings": openai})
    assert embed(server.url, ["x" * n for n in range(1, 71)]) == [[n, 1] for n in range(1, 71)]
    paths = [request["path"] for request in server.requests]
    assert paths == ["/api/embed"] + 3 * ["/v1/embeddings"]


def test_nothing_is_sent_until_there_is_a_text(serve):
    server = serve({})
    assert embed(server.url, []) == []
    assert HttpReranker({"url": server.url}).score("q", []) == []
    assert server.requests == []


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, ["search_query: x", "search_document: x"]),
        ({"model": "nomic-embed-text:v1.5", "query_prefix": ""}, ["x", "search_document: x"]),
        ({"model": "other"}, ["x", "x"]),
        ({"model": "e5", "query_prefix": "q: ", "document_prefix": "d: "}, ["q: x", "d: x"]),
    ],
)
def test_prefixes(serve, options, sent):
    server = serve({"/api/embed": ollama})
    embedder = HttpEmbedder({"url": server.url, **options})
    embedder.embed(["x"], kind="query")
    embedder.embed(["x"], kind="document")
    assert [request["body"]["input"][0] for request in server.requests] == sent


def test_texts_that_servers_reject_are_mended(serve):
    server = serve({"/api/embed": ollama})
    embed(server.url, ["", "a\ud83d", "日本語"])
    assert server.requests[0]["body"] == {"model": "m", "input": [" ", "a?", "日本語"]}


def test_fingerprint_follows_what_decides_the_vectors():
    changes = [
        {},
        {"model": "m"},
        {"query_prefix": "q"},
        {"document_prefix": "d"},
        {"url": "127.0.0.1:1"},
    ]
    assert len({HttpEmbedder(options).fingerprint for options in changes}) == len(changes)
    same = [
        {},
        {"timeout": 5},
        {"api_key_env": "KEY"},
        {"url": "http://127.0.0.1:11434/v1/embeddings"},
    ]
    assert len({HttpEmbedder(options).fingerprint for options in same}) == 1


def test_only_a_measured_model_has_its_own_floor():
    assert HttpEmbedder({"model": "all-MiniLM-L6-v2"}).min_similarity == 0.2
    assert not hasattr(HttpEmbedder({"model": "other"}), "min_similarity")


def limited(route, field, limit):
    refusal = (
        500,
        {"error": {"message": "input is too large to process. increase the physical batch size"}},
    )
    return lambda body: refusal if max(map(len, body[field])) > limit else route(body)


def test_only_the_text_that_is_too_long_is_shortened(serve):
    server = serve({"/v1/embeddings": limited(openai, "input", 1000)})
    assert embed(server.url, ["a" * 900, "b" * 1200, "c"]) == [[900, 1], [800, 1], [1, 1]]


def test_reranker_shortens_passages_to_fit(serve):
    server = serve({"/rerank": limited(cohere, "documents", 600)})
    assert HttpReranker({"url": server.url}).score("q", ["a" * 1000, "b"]) == [500, 1]


def test_shortening_gives_up(serve):
    server = serve(
        {"/api/embed": limited(ollama, "input", 0), "/rerank": limited(cohere, "documents", 0)}
    )
    with pytest.raises(RuntimeError, match="too large"):
        embed(server.url, ["a" * 1000])
    with pytest.raises(RuntimeError, match="too large"):
        HttpReranker({"url": server.url}).score("q", ["a" * 1000])


@pytest.mark.parametrize(
    ("given", "path", "route"),
    [
        ("", "/rerank", cohere),
        ("", "/v1/rerank", cohere),
        ("/v2", "/v2/rerank", cohere),
        ("/v1/rerank", "/v1/rerank", cohere),
        ("", "/rerank", tei),
    ],
)
def test_reranker_finds_the_endpoint_and_dialect(serve, given, path, route):
    server = serve({path: route})
    reranker = HttpReranker({"url": server.url + given, "model": "m"})
    assert reranker.score("q", ["x" * n for n in range(1, 41)]) == list(range(1, 41))
    assert server.requests[-1]["body"].items() >= {"query": "q", "model": "m"}.items()


@pytest.mark.parametrize(
    "reply",
    [
        "<html>",
        "null",
        {"embeddings": [[1]], "results": [{"index": 0, "score": 1}]},
        {"embeddings": [[1], [1, 2]], "results": [{"index": 0, "score": 1}] * 2},
        {"embeddings": [[], []], "results": [{"index": 0}, {"index": 1}]},
        {"embeddings": [["1"], ["2"]], "results": [1, 2]},
        {"embeddings": [[1], [float("nan")]], "results": [{"score": 1}, {"score": float("nan")}]},
    ],
)
def test_a_malformed_reply_is_an_error(serve, reply):
    server = serve(dict.fromkeys(["/api/embed", "/rerank"], lambda body: (200, reply)))
    with pytest.raises(RuntimeError, match="check url"):
        embed(server.url)
    with pytest.raises(RuntimeError, match="check url"):
        HttpReranker({"url": server.url}).score("q", ["a", "b"])


def test_the_servers_own_explanation_is_shown(serve):
    server = serve(
        {"/api/embed": lambda body: (404, {"error": "model not found, try pulling it first"})}
    )
    with pytest.raises(RuntimeError, match="try pulling it first"):
        embed(server.url)


def test_a_server_that_is_down():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=r"127\.0\.0\.1"):
            embed(f"127.0.0.1:{reserved.getsockname()[1]}", timeout=2)


def test_a_server_that_never_answers():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(ConnectionError, match="raise timeout"),
    ):
        embed(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)


def test_redirects_are_not_followed(serve):
    other = serve({"/api/embed": ollama})
    server = serve({"/api/embed": lambda body: (307, f"{other.url}/api/embed")})
    with pytest.raises(RuntimeError, match="redirect"):
        embed(server.url)
    assert other.requests == []


def test_proxy_variables_are_ignored(serve, monkeypatch):
    proxy = serve({})
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert embed(serve({"/api/embed": ollama}).url) == [[1, 1], [3, 1]]
    assert proxy.requests == []


def test_the_key_is_sent_and_kept_out_of_errors(serve, monkeypatch):
    server = serve({"/api/embed": lambda body: (401, "bad key hunter2")})
    monkeypatch.delenv("EMBED_KEY", raising=False)
    with pytest.raises(RuntimeError, match="api_key_env"):
        embed(server.url, api_key_env="EMBED_KEY")
    monkeypatch.setenv("EMBED_KEY", "hunter2\n")
    with pytest.raises(RuntimeError, match=r"401: bad key \[key\]"):
        embed(server.url, api_key_env="EMBED_KEY")
    assert server.requests[0]["key"] == "Bearer hunter2"


@pytest.mark.parametrize("stage", [HttpEmbedder, HttpReranker])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modle": "m"}, "'modle'.*accepts model, url"),
        ({"model": 3}, "model must be a string"),
        ({"timeout": 0}, "timeout must be a number"),
        ({"timeout": True}, "timeout must be a number"),
        ({"url": ""}, "url must be an http"),
        ({"url": "ftp://127.0.0.1"}, "url must be an http"),
        ({"url": "127.0.0.1:port"}, "url must be an http"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "use api_key_env"),
        ({"api_key_env": "sk-hunter2"}, "name of an environment variable"),
    ],
)
def test_bad_options_are_refused(stage, options, message):
    with pytest.raises(ValueError, match=message) as refusal:
        stage({"cache_dir": "unused", **options})
    assert "hunter2" not in str(refusal.value)


def test_no_request_is_sent_during_a_pause_that_the_server_asked_for(serve):
    server = serve({"/api/embed": lambda body: (429, "600")})
    embedder = HttpEmbedder({"url": server.url})
    for _ in range(2):
        with pytest.raises(RateLimitError, match="pause of"):
            embedder.embed(["a"], kind="query")
    assert len(server.requests) == 1


@pytest.mark.slow
def test_index_waits_out_a_pause_and_goes_on(home, serve):
    server = serve(
        {"/api/embed": lambda body: (429, "1") if len(server.requests) == 1 else ollama(body)}
    )
    home.configure(f'[[embedders]]\nname = "http"\nurl = "{server.url}"')
    home.session().user("quokka")
    home.run("index")
    assert len(server.requests) == 2
    assert home.json("status")["stages"][0]["backlog"] == 0
