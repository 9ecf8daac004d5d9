"""The `cross-encoder` stage: a local reranker on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from klodmem.stages._model_files import ONNX_FILES, ModelFiles, require_extra
from klodmem.stages._options import Options

if TYPE_CHECKING:
    from klodmem.stages._transformer import Output, Transformer

_KEYS = ("model", "file", "max_tokens", "threads")
_DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
# Part of a converted graph's file name: raise it when _bert_graph would write a different graph.
_GRAPH_VERSION = 1


class CrossEncoder:
    """Scores with a cross-encoder from the Hugging Face hub or a folder."""

    def __init__(self, options: Mapping[str, object]) -> None:
        checked = Options(options, _KEYS)
        candidates = [*ONNX_FILES, "model.safetensors"]
        if checked.text("model", _DEFAULT_MODEL) == _DEFAULT_MODEL:
            # Its own ONNX export has 32 bits, and is too slow for a server's time limit.
            candidates = ["model.safetensors"]
        self._files = ModelFiles(checked, _DEFAULT_MODEL, candidates)
        self._max_tokens = checked.integer("max_tokens", 256, minimum=16)
        self._threads = checked.integer("threads", 0, minimum=0)
        require_extra("rerank")

    def prepare(self) -> None:
        """Download the model, and convert it to ONNX if it comes as safetensors."""
        self._files.download()
        graph = self._graph_path()
        if not graph.is_file():
            from klodmem.stages._bert_graph import convert  # needs the extra

            convert(self._files.weights(), self._files.settings("config.json"), graph)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return one score for each text."""
        scores = []
        # One at a time: an 8-bit model scales by the whole batch, so passages in one batch would
        # sway each other's scores.
        for pair in self._model.tokenizer.encode_pairs(query, texts):
            logits = self._model.run([pair])[0]
            scores.append(self._score_of(logits))
        return scores

    def _score_of(self, logits: "Output") -> float:
        """Turn the model's output for one pair into a score."""
        if logits.ndim > 1 or logits.size > 2:
            raise ValueError(
                f"{self._files.name} does not give one score for a pair; choose a cross-encoder"
            )
        if logits.size == 2:
            irrelevant, relevant = logits
            return float(relevant - irrelevant)
        return float(logits.item())

    def _graph_path(self) -> Path:
        """Return the model's own ONNX file, or else where its converted graph belongs."""
        weights = self._files.weights()
        if weights.suffix == ".onnx":
            return weights
        name = f"{self._files.digest()[:16]}-{_GRAPH_VERSION}.onnx"
        return self._files.cache / "converted" / name

    @cached_property
    def _model(self) -> "Transformer":
        """The loaded model. Its module needs the extra, so it is imported only here."""
        from klodmem.stages._transformer import Transformer

        graph = self._graph_path()
        if not graph.is_file():
            message = f"the model {self._files.name} is not converted yet; run `klodmem index`"
            raise FileNotFoundError(message)
        return Transformer(self._files, graph, self._max_tokens, self._threads)
