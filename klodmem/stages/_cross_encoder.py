"""The `cross-encoder` stage: a local reranker on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from klodmem.stages import _extras
from klodmem.stages._model_files import ONNX_FILES, ModelFiles
from klodmem.stages._options import Options

if TYPE_CHECKING:
    from ._transformer import Transformer

_DEFAULT = "cross-encoder/ms-marco-MiniLM-L6-v2"
# Part of a converted graph's file name: raise it when _bert_graph would write a different graph.
_GRAPH_VERSION = 1


class CrossEncoder:
    """Scores with a cross-encoder from the Hugging Face hub or a folder."""

    def __init__(self, options: Mapping[str, object]) -> None:
        keys = Options(options, "model", "file", "max_tokens", "threads")
        # The default model's own ONNX export has 32 bits, and is too slow for a server's time limit.
        exports = () if keys.text("model", _DEFAULT) == _DEFAULT else ONNX_FILES
        self._files = ModelFiles(keys, _DEFAULT, (*exports, "model.safetensors"))
        self._max_tokens = keys.integer("max_tokens", 256, minimum=16)
        self._threads = keys.integer("threads", 0, minimum=0)
        _extras.require("rerank")

    def prepare(self) -> None:
        self._files.download()
        graph = self._graph()
        if not graph.is_file():
            from ._bert_graph import convert

            convert(self._files.weights(), self._files.settings("config.json"), graph)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        model = self._model
        scores = []
        # One at a time: an 8-bit model scales by the whole batch, so passages would sway each other's scores.
        for row in model.tokenizer.pairs(query, list(texts)):
            ((_, logits),) = model.run([row])
            if logits.ndim > 1 or logits.size > 2:
                raise ValueError(
                    f"{self._files.name} does not give one score for a pair; choose a cross-encoder"
                )
            # Two logits stand for "irrelevant" and "relevant".
            scores.append(float(logits[1] - logits[0]) if logits.size == 2 else logits.item())
        return scores

    def _graph(self) -> Path:
        weights = self._files.weights()
        if weights.suffix == ".onnx":
            return weights
        return (
            self._files.cache / "converted" / f"{self._files.digest()[:16]}-{_GRAPH_VERSION}.onnx"
        )

    @cached_property
    def _model(self) -> "Transformer":
        from ._transformer import Transformer

        graph = self._graph()
        if not graph.is_file():
            raise FileNotFoundError(
                f"the model {self._files.name} is not converted yet; run `klodmem index`"
            )
        return Transformer(self._files, graph, self._max_tokens, self._threads)
