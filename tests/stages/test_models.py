"""The local stages. Tests marked `models` download the default models; the rest need no extra."""

import json
import math
import os
import shutil
import subprocess
import sys

import pytest

from klodmem.stages import _model_files
from klodmem.stages._cross_encoder import CrossEncoder
from klodmem.stages._onnx import OnnxEmbedder

# The example on the cross-encoder's model card, with the scores printed there.
QUESTION = "How many people live in Berlin?"
PASSAGES = [
    "Berlin had a population of 3,520,031 registered inhabitants "
    "in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
]
# The tolerance is for the converted graph's 8-bit weights.
CARD_SCORES = pytest.approx([8.607138, -4.320078], abs=0.3)
AWKWARD = ["", " ", "\x00", "a\ud83d", "日本語 🙂", "[SEP]", "x" * 32_000, "word " * 6_400]

both_stages = pytest.mark.parametrize("stage", [OnnxEmbedder, CrossEncoder])


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Both models, prepared by a process of its own whose home folder is the cache's sibling."""
    root = tmp_path_factory.mktemp("models")
    (root / "home").mkdir()
    script = (
        "import sys\n"
        "from klodmem.stages._cross_encoder import CrossEncoder\n"
        "from klodmem.stages._onnx import OnnxEmbedder\n"
        "options = {'cache_dir': sys.argv[1]}\n"
        "stages = [OnnxEmbedder(options), CrossEncoder(options)]\n"
        "for stage in stages: stage.prepare()\n"
        "stages[1].score('a', ['b'])\n"
    )
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("XDG_", "HF_HOME"))
    }
    env |= dict.fromkeys(["HOME", "USERPROFILE"], str(root / "home"))
    subprocess.run([sys.executable, "-c", script, root / "cache"], env=env, check=True)
    return root / "cache"


def make(stage, cache, **options):
    return stage({"cache_dir": str(cache), **options})


def copy_of(cache, pattern, target):
    return shutil.copytree(next((cache / "models").glob(pattern)), target)


def vector(embedder, text, kind="document"):
    return embedder.embed([text], kind=kind)[0]


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


@both_stages
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modle": "m"}, "'modle'.*accepts model, file"),
        ({"model": "./here"}, "model must be a hub name.*full path"),
        ({"file": "../model.onnx"}, "file must be an ONNX file"),
        ({"max_tokens": "256"}, "max_tokens must be a whole number"),
        ({"threads": -1}, "threads must be a whole number"),
    ],
)
def test_bad_options_are_refused(stage, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        make(stage, tmp_path, **options)


def test_unknown_pooling_is_refused(tmp_path):
    with pytest.raises(ValueError, match="pooling must be 'mean' or 'cls' or 'lasttoken'"):
        make(OnnxEmbedder, tmp_path, pooling="max")


@both_stages
def test_a_missing_extra_says_what_to_install(stage, tmp_path, monkeypatch):
    monkeypatch.setattr(
        _model_files, "find_spec", lambda name: None if name == "onnxruntime" else object()
    )
    with pytest.raises(ImportError, match="`pipx inject klodmem onnxruntime`"):
        make(stage, tmp_path)


@pytest.mark.models
def test_the_default_reranker_is_never_the_hubs_32_bit_export(tmp_path):
    offered = ["tokenizer.json", "onnx/model.onnx", "model.safetensors"]
    files = make(CrossEncoder, tmp_path)._files
    assert files.files_to_fetch(offered) == ["tokenizer.json", "model.safetensors"]


@pytest.mark.models
def test_only_prepare_downloads(tmp_path):
    embedder = make(OnnxEmbedder, tmp_path / "cache")
    reranker = make(CrossEncoder, tmp_path / "cache")
    for use in (
        lambda: embedder.fingerprint,
        lambda: vector(embedder, "a"),
        lambda: reranker.score("a", ["b"]),
    ):
        with pytest.raises(FileNotFoundError, match="klodmem index"):
            use()
    assert not (tmp_path / "cache").exists()


@pytest.mark.models
def test_nothing_is_written_to_the_home_folder(cache):
    assert list((cache.parent / "home").iterdir()) == []


@pytest.mark.models
def test_a_prepared_model_needs_no_hub(cache, monkeypatch):
    embedder, reranker = make(OnnxEmbedder, cache), make(CrossEncoder, cache)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    embedder.prepare()
    reranker.prepare()
    assert len(vector(embedder, "a")) == 384
    assert reranker.score(QUESTION, PASSAGES) == CARD_SCORES


@pytest.mark.models
def test_the_floor_separates_a_paraphrase_from_another_topic(cache):
    embedder = make(OnnxEmbedder, cache)
    query = vector(embedder, "why can't users sign in", "query")
    related = vector(embedder, "Login fails because the session token expires too early.")
    unrelated = vector(embedder, "The chart legend overlaps the axis on narrow screens.")
    assert cosine(query, unrelated) < embedder.min_similarity < cosine(query, related)


@pytest.mark.models
def test_a_vector_does_not_depend_on_its_batch(cache):
    embedder = make(OnnxEmbedder, cache)
    texts = [*PASSAGES, *AWKWARD, QUESTION]
    for text, batched in zip(texts, embedder.embed(texts, kind="document"), strict=True):
        assert batched == pytest.approx(vector(embedder, text), abs=1e-4)
    assert embedder.embed([], kind="document") == []


@pytest.mark.models
@pytest.mark.parametrize(("max_tokens", "room"), [(256, 254), (9999, 510)])
def test_texts_are_cut_at_max_tokens_or_the_models_limit(cache, max_tokens, room):
    embedder = make(OnnxEmbedder, cache, max_tokens=max_tokens)
    nearly_full, full = "a " * (room - 1), "a " * room
    assert vector(embedder, nearly_full + "cat") != vector(embedder, nearly_full + "dog")
    assert vector(embedder, full + "cat") == vector(embedder, full + "dog")


@pytest.mark.models
def test_prefixes_go_with_their_kind(cache):
    plain = make(OnnxEmbedder, cache)
    prefixed = make(OnnxEmbedder, cache, query_prefix="q: ", document_prefix="d: ")
    assert vector(prefixed, "x", "query") == vector(plain, "q: x")
    assert vector(prefixed, "x", "document") == vector(plain, "d: x")


@pytest.mark.models
def test_fingerprint_follows_the_options(cache):
    changes = [
        {},
        {"pooling": "cls"},
        {"max_tokens": 64},
        {"query_prefix": "q"},
        {"document_prefix": "d"},
    ]
    fingerprints = {make(OnnxEmbedder, cache, **options).fingerprint for options in changes}
    assert len(fingerprints) == len(changes)
    assert make(OnnxEmbedder, cache, threads=1).fingerprint == make(OnnxEmbedder, cache).fingerprint


@pytest.mark.models
def test_a_folder_is_known_by_its_contents(cache, tmp_path):
    folder = copy_of(cache, "Xenova*", tmp_path / "model")
    default = make(OnnxEmbedder, cache)
    assert make(OnnxEmbedder, cache, model=str(folder)).fingerprint == default.fingerprint

    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    declared = make(OnnxEmbedder, cache, model=str(folder))
    chosen = make(OnnxEmbedder, cache, pooling="cls")
    assert vector(declared, "x") == vector(chosen, "x")
    assert vector(declared, "x") != vector(default, "x")

    earlier = {default.fingerprint, declared.fingerprint}
    (folder / "onnx/model.onnx").write_bytes(b"damaged")
    damaged = make(OnnxEmbedder, cache, model=str(folder))
    assert len(earlier | {damaged.fingerprint}) == 3
    with pytest.raises(RuntimeError, match="cannot load"):
        vector(damaged, "x")


@pytest.mark.models
def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"needs tokenizer\.json"):
        vector(make(OnnxEmbedder, tmp_path, model=str(tmp_path)), "x")


@pytest.mark.models
def test_reranker_takes_awkward_input(cache):
    reranker = make(CrossEncoder, cache)
    for query in ("", "a\ud83d", "word " * 6_400):
        scores = reranker.score(query, AWKWARD)
        assert len(scores) == len(AWKWARD)
        assert all(map(math.isfinite, scores))
    assert reranker.score(QUESTION, []) == []


@pytest.mark.models
def test_a_score_does_not_depend_on_the_other_passages(cache):
    reranker = make(CrossEncoder, cache)
    one_by_one = [reranker.score(QUESTION, [text])[0] for text in PASSAGES]
    assert reranker.score(QUESTION, PASSAGES) == one_by_one


@pytest.mark.models
def test_a_long_query_leaves_room_for_the_passage(cache):
    answer, other = make(CrossEncoder, cache).score(f"{QUESTION} " * 1000, PASSAGES)
    assert answer > other + 1


@pytest.mark.models
def test_reranker_converts_a_safetensors_folder_and_prefers_an_onnx_file(cache, tmp_path):
    hub = _model_files.import_quietly("huggingface_hub")
    folder = copy_of(cache, "cross-encoder*", tmp_path / "model")
    shutil.rmtree(folder / "onnx", ignore_errors=True)
    if not (folder / "model.safetensors").exists():
        hub.hf_hub_download(
            "cross-encoder/ms-marco-MiniLM-L6-v2", "model.safetensors", local_dir=folder
        )
    reranker = make(CrossEncoder, tmp_path / "first", model=str(folder))
    with pytest.raises(FileNotFoundError, match="klodmem index"):
        reranker.score(QUESTION, PASSAGES)
    reranker.prepare()
    assert reranker.score(QUESTION, PASSAGES) == CARD_SCORES

    (graph,) = (tmp_path / "first/converted").iterdir()
    shutil.copy(graph, folder / "model.onnx")
    unprepared = make(CrossEncoder, tmp_path / "second", model=str(folder))
    assert unprepared.score(QUESTION, PASSAGES) == CARD_SCORES


@pytest.mark.models
def test_reranker_refuses_what_it_cannot_convert(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "xlm-roberta"}))
    (tmp_path / "tokenizer.json").touch()
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ValueError, match="has an ONNX file"):
        make(CrossEncoder, tmp_path / "cache", model=str(tmp_path)).prepare()


@pytest.mark.models
def test_reranker_refuses_an_embedding_model(cache):
    with pytest.raises(ValueError, match="choose a cross-encoder"):
        make(CrossEncoder, cache, model="Xenova/all-MiniLM-L6-v2").score("a", ["b"])


@pytest.mark.parametrize(
    ("declared", "pooling"),
    [
        ({}, "mean"),
        ({"pooling_mode": "cls"}, "cls"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "cls"),
        ({"pooling_mode_lasttoken": True}, "lasttoken"),
        ({"pooling_mode": "max"}, None),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, None),
    ],
)
@pytest.mark.models
def test_pooling_is_as_the_model_says_or_refused(cache, tmp_path, declared, pooling):
    folder = shutil.copytree(next(cache.glob("models/Xenova--*")), tmp_path / "model")
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(declared))

    def pooled(**options):
        return vector(make(OnnxEmbedder, cache, model=str(folder), **options), "a quokka")

    if pooling is None:
        with pytest.raises(ValueError, match="pooling"):
            pooled()
    else:
        alike = [mode for mode in ("mean", "cls", "lasttoken") if pooled(pooling=mode) == pooled()]
        assert alike == [pooling]
