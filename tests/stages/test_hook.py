"""The way in which klodmem runs stages, tested with a plug-in that misbehaves on request."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import eventually, refs

EMBEDDER = '[[embedders]]\nname = "topics"\nlog = "log.txt"\n'
pytestmark = pytest.mark.usefixtures("plugins")


def logged(home):
    return (home.path / "log.txt").read_text().splitlines()


def vector_count(home):
    with closing(sqlite3.connect(home.index)) as db:
        return db.execute("SELECT count(*) FROM vectors").fetchone()[0]


@pytest.mark.parametrize("has_numpy", [True, False])
def test_a_passage_with_no_shared_word_is_found_and_an_unrelated_one_is_not(
    home, plugins, has_numpy, numpy_works
):
    if has_numpy and not numpy_works:
        pytest.skip("numpy cannot be imported here")
    if not has_numpy:
        (plugins / "numpy.py").write_text("raise ImportError")
    home.configure(EMBEDDER)
    ref = home.session().user("the automobile stalls")
    other = home.session("other").claude("an automobile again")
    home.session().user("the broth is cold")
    home.memory("pets", "a puppy")
    home.run("index")
    reply = home.json("search", "car")
    assert {(hit["ref"], hit["by_meaning"]) for hit in reply["hits"]} == {
        (ref, True),
        (other, True),
    }
    assert "by meaning" in reply["match"]
    assert home.found("car", "--project", "app") == home.found("car", "--role", "user") == [ref]
    assert [hit["name"] for hit in home.json("search", "dog")["hits"]] == ["pets"]
    assert home.found("zebra") == home.found("car", "--keyword-only") == []


def test_keywords_lead_for_a_short_exact_query(home):
    home.configure(EMBEDDER)
    by_meaning = home.session().user("automobile")
    exact = home.session().user("car and dog and soup")
    home.run("index")
    assert home.found("car") == [exact, by_meaning]


def test_several_embedders_and_the_floor(home):
    second = '[[embedders]]\nname = "topics"\nlabel = "second"\nfingerprint = "b"'
    home.configure(f"{EMBEDDER}min_similarity = 0.9\n{second}")
    ref = home.session().user("automobile puppy")
    assert [stage["backlog"] for stage in home.json("status")["stages"]] == [1, 1]
    home.run("index")
    assert [(s["label"], s["state"], s["backlog"]) for s in home.json("status")["stages"]] == [
        ("topics", "ready", 0),
        ("second", "ready", 0),
    ]
    assert home.found("car") == [ref]
    home.configure(EMBEDDER + "min_similarity = 0.9")
    home.run("index")
    assert (home.found("car"), vector_count(home)) == ([], 1)


def test_backfill_order_redaction_and_reuse(home):
    home.configure(EMBEDDER)
    old, new = home.session(days=-9), home.session()
    old.user("old, password=swordfish9")
    new.call("Bash", command="a call")
    new.user("new")
    home.memory_file("n.md", "note")
    home.run("index")
    expected = ["prepare", "n ", "n note", "new", "old, password=[REDACTED]", "Bash a call"]
    assert [line.removeprefix("document ") for line in logged(home)] == expected
    new.fork().user("later")
    home.run("search", "dog password=swordfish9", status=(0, 1))
    home.run("index")
    assert logged(home)[len(expected) :] == [
        "query dog password=[REDACTED]",
        "prepare",
        "document later",
    ]


def test_vectors_go_with_their_text(home):
    home.configure(EMBEDDER)
    deleted, ignored = home.session(), home.session("secret")
    forgotten = home.session().user("automobile one")
    deleted.user("automobile two")
    ignored.user("automobile three")
    home.run("index")
    counts = [vector_count(home)]
    for command in (["forget", forgotten, "--yes"], ["ignore", "secret", "--yes"]):
        home.run(*command)
        counts.append(vector_count(home))
    deleted.path.unlink()
    assert home.found("car") == []
    home.run("index")
    assert [*counts, vector_count(home)] == [3, 2, 1, 0]


@pytest.mark.slow
def test_only_the_indexing_server_embeds_and_never_prepares(home, serve):
    home.configure(EMBEDDER)
    s = home.session()
    servers = serve(), serve()
    ref = s.user("automobile")
    for server in servers:
        eventually(lambda server=server: refs(server.history("car")) == [ref])
    assert [line for line in logged(home) if not line.startswith("query")] == [
        "document automobile"
    ]


def test_a_reranker_reorders(home):
    plain = home.session().user("quokka")
    best = home.session().user("the best of many a quokka " + "word " * 200)
    assert home.found("quokka") == [plain, best]
    home.configure('[reranker]\nname = "topics"')
    assert home.found("quokka") == [best, plain]


@pytest.mark.parametrize(
    "fault", ["missing", "loading", "exit", "slow", "raising", "shape", "nan", "none"]
)
@pytest.mark.slow
def test_a_faulty_stage_is_skipped_and_named(home, serve, fault):
    keys = f'name = "{"absent" if fault == "missing" else "topics"}"\nfault = "{fault}"\n'
    home.configure(f'[[embedders]]\nlabel = "first"\n{keys}[reranker]\nlabel = "second"\n{keys}')
    s = home.session()
    s.user("a car")
    server = serve()
    server.history("car")
    s.user("a fresh car")
    reply = server.history("car")
    assert len(refs(reply)) == 2
    assert "Skipped the embedder first" in reply
    assert "Skipped the reranker second" in reply
    server.process.stdin.close()
    assert server.process.wait(timeout=10) == 0


def test_what_a_stage_prints_stays_out_of_the_replies(home, serve):
    home.configure(EMBEDDER + 'fault = "noisy"')
    ref = home.session().user("automobile")
    assert home.json("index")["passages"] == 1
    assert home.found("car") == refs(serve().history("car")) == [ref]


def test_eval_compares_the_four_searches(home):
    home.configure(EMBEDDER + '[reranker]\nname = "topics"')
    s = home.session()
    s.user("automobile")
    path = home.write(
        "q.jsonl", json.dumps({"query": "car", "gold": [f"-code-app/{s.path.name}:1"]})
    )
    scores = {
        mode: groups["all"]["hit@1"]["value"]
        for mode, groups in home.json("eval", path)["scores"].items()
    }
    assert scores == {"keyword": 0, "vector": 1, "fused": 1, "reranked": 1}


def test_the_plug_in_in_the_docs(home, plugins):
    page = (
        (Path(__file__).parents[2] / "docs/internals/stages.md")
        .read_text(encoding="utf-8")
        .partition("## Writing one")[2]
    )
    project, code, settings = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:3]
    home.write("plugin/pyproject.toml", project)
    home.write("plugin/klodmem_trigrams.py", code)
    install = [
        "install",
        "--no-index",
        "--no-build-isolation",
        "--no-deps",
        "--target",
        plugins,
        "./plugin",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    home.configure(settings)
    ref = home.session().user("hyperparameters")
    home.run("index")
    assert home.found("parameter", "--keyword-only") == []
    assert home.found("parameter") == [ref]


@pytest.mark.models
def test_the_shipped_stages_with_their_real_models(home, serve):
    home.configure('[[embedders]]\nname = "onnx"\n[reranker]\nname = "cross-encoder"')
    ref = home.session().claude("The automobile refused to start because its battery was flat.")
    home.session().claude("Simmer the broth with ginger for two hours.")
    assert any("klodmem index" in notice for notice in home.json("search", "car")["notices"])
    home.run("index")
    assert home.found("dead car engine trouble") == [ref]
    assert home.found("kubernetes ingress certificate") == []
    server = serve()
    eventually(lambda: refs(server.history("dead car engine trouble")) == [ref])
    archive_root = home.archive.relative_to(home.path).parts[0]
    assert {path.name for path in home.path.iterdir()} == {".claude", archive_root}


def test_a_text_that_the_embedder_always_fails_on_is_skipped_and_counted(home):
    home.configure(EMBEDDER + 'fault = "poison"')
    s = home.session()
    written = [s.user(f"automobile {number}") for number in range(3)]
    s.user("poison")
    written.append(s.user("a last automobile"))
    home.run("index")
    (stage,) = home.json("status")["stages"]
    assert (stage["backlog"], stage["skipped"], vector_count(home)) == (0, 1, len(written))
