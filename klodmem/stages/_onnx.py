"""The `onnx` stage: a local embedder on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from klodmem.stages._model_files import ONNX_FILES, ModelFiles, require_extra
from klodmem.stages._options import Options, fingerprint, prefixes, similarity_floor

if TYPE_CHECKING:
    from klodmem.stages._transformer import Output, Transformer

_KEYS = ("model", "file", "pooling", "query_prefix", "document_prefix", "max_tokens", "threads")
_POOLINGS = ("mean", "cls", "lasttoken")
# Part of the fingerprint: raise it when a change to this package's code changes the vectors.
_VECTOR_VERSION = 1


class OnnxEmbedder:
    """Embeds with a sentence-embedding model from the Hugging Face hub or a folder."""

    def __init__(self, options: Mapping[str, object]) -> None:
        checked = Options(options, _KEYS)
        self._files = ModelFiles(checked, "Xenova/all-MiniLM-L6-v2", ONNX_FILES)
        self._chosen_pooling = checked.choice("pooling", _POOLINGS)
        self._prefixes = prefixes(checked, self._files.name)
        self._max_tokens = checked.integer("max_tokens", 256, minimum=16)
        self._threads = checked.integer("threads", 0, minimum=0)
        floor = similarity_floor(self._files.name)
        if floor:
            self.min_similarity = floor
        require_extra("onnx")

    def prepare(self) -> None:
        """Download the model, unless it is here."""
        self._files.download()

    @cached_property
    def fingerprint(self) -> str:
        """A string that changes whenever the vectors would."""
        digest = self._files.digest()
        return fingerprint(
            "onnx", _VECTOR_VERSION, digest, self._pooling, self._prefixes, self._max_tokens
        )

    def embed(
        self, texts: Sequence[str], *, kind: Literal["query", "document"]
    ) -> list[list[float]]:
        """Return one vector for each text."""
        prefixed = [self._prefixes[kind] + text for text in texts]
        inputs = self._model.tokenizer.encode_texts(prefixed)
        return [self._pool(output).tolist() for output in self._model.run(inputs)]

    def _pool(self, output: "Output") -> Any:
        """Reduce a text's vectors, one for each token, to a single one."""
        if output.ndim != 2:
            return output  # the graph does its own pooling
        if self._pooling == "mean":
            return output.mean(axis=0)
        if self._pooling == "cls":
            return output[0]
        return output[-1]

    @cached_property
    def _pooling(self) -> str:
        """The pooling that the user chose, or else the one that the model declares."""
        if self._chosen_pooling:
            return self._chosen_pooling
        mode = _declared_pooling(self._files.settings("1_Pooling/config.json"))
        if mode not in _POOLINGS:
            supported = ", ".join(_POOLINGS)
            raise ValueError(
                f"the model asks for {mode} pooling, and only {supported} are supported"
            )
        return mode

    @cached_property
    def _model(self) -> "Transformer":
        """The loaded model. Its module needs the extra, so it is imported only here."""
        from klodmem.stages._transformer import Transformer

        return Transformer(self._files, self._files.weights(), self._max_tokens, self._threads)


def _declared_pooling(settings: dict[str, Any]) -> str:
    """Return the pooling that a model's settings ask for. Several modes are joined by "+".

    sentence-transformers has written it as a name, as a list, and as a switch for each mode.
    """
    declared = settings.get("pooling_mode")
    if isinstance(declared, str) and declared:
        return declared
    modes = list(declared or [])
    if not modes:
        for key, is_on in settings.items():
            if key.startswith("pooling_mode_") and is_on:
                modes.append(key.split("_")[2])  # as in pooling_mode_cls_token
    return "+".join(modes) or "mean"
