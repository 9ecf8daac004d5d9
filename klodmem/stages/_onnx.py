"""The `onnx` stage: a local embedder on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from klodmem.stages import _embedding, _extras
from klodmem.stages._model_files import ONNX_FILES, ModelFiles
from klodmem.stages._options import Options

if TYPE_CHECKING:
    from ._transformer import Transformer

# Part of the fingerprint: raise it when a change to this package's code changes the vectors.
_VECTOR_VERSION = 1
_POOLINGS = ("mean", "cls", "lasttoken")


class OnnxEmbedder:
    """Embeds with a sentence-embedding model from the Hugging Face hub or a folder."""

    def __init__(self, options: Mapping[str, object]) -> None:
        keys = Options(
            options,
            "model",
            "file",
            "pooling",
            "query_prefix",
            "document_prefix",
            "max_tokens",
            "threads",
        )
        self._files = ModelFiles(keys, "Xenova/all-MiniLM-L6-v2", ONNX_FILES)
        self._chosen_pooling = keys.choice("pooling", _POOLINGS)
        self._prefixes = _embedding.prefixes(keys, self._files.name)
        self._max_tokens = keys.integer("max_tokens", 256, minimum=16)
        self._threads = keys.integer("threads", 0, minimum=0)
        if floor := _embedding.similarity_floor(self._files.name):
            self.min_similarity = floor
        _extras.require("onnx")

    def prepare(self) -> None:
        self._files.download()

    @cached_property
    def fingerprint(self) -> str:
        return _embedding.fingerprint(
            "onnx",
            _VECTOR_VERSION,
            self._files.digest(),
            self._pooling,
            self._prefixes,
            self._max_tokens,
        )

    def embed(
        self, texts: Sequence[str], *, kind: Literal["query", "document"]
    ) -> list[list[float]]:
        model = self._model
        rows = model.tokenizer.singles([self._prefixes[kind] + text for text in texts])
        vectors: list[list[float]] = [[] for _ in texts]
        for index, output in model.run(rows):
            if output.ndim == 2:
                output = (
                    output.mean(axis=0)
                    if self._pooling == "mean"
                    else output[0 if self._pooling == "cls" else -1]
                )
            vectors[index] = output.tolist()
        return vectors

    @cached_property
    def _pooling(self) -> str:
        if self._chosen_pooling:
            return self._chosen_pooling
        # sentence-transformers has written it both as a switch for each mode and as one name.
        settings = self._files.settings("1_Pooling/config.json")
        switched = [
            key.split("_")[2]
            for key, is_on in settings.items()
            if key.startswith("pooling_mode_") and is_on
        ]
        declared = settings.get("pooling_mode") or switched or "mean"
        mode = declared if isinstance(declared, str) else "+".join(declared)
        if mode not in _POOLINGS:
            raise ValueError(
                f"the model asks for {mode} pooling, and only {', '.join(_POOLINGS)} are supported"
            )
        return mode

    @cached_property
    def _model(self) -> "Transformer":
        from ._transformer import Transformer

        return Transformer(self._files, self._files.weights(), self._max_tokens, self._threads)
