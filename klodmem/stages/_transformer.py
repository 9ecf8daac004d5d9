"""Running a tokenizer and an ONNX transformer on the CPU. This module needs the extras."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray

from klodmem.stages._model_files import ModelFiles, import_quietly

Output = NDArray[np.float32]

# Short texts gain from sharing a run. Larger batches than this only fall out of the CPU's cache.
_BATCH_TOKENS = 512
_LOG_ERRORS_ONLY = 3


class Encoding(NamedTuple):
    """One input of a model."""

    ids: list[int]
    types: list[int]  # for each token, which text of a pair it belongs to


class Tokenizer:
    """Turns texts into a model's input, in the same way with tokenizers 0.2x and 1.x.

    The library's own truncation and padding are not used, since their API changed in 1.0.
    """

    def __init__(self, definition: dict[str, Any], max_tokens: int) -> None:
        # A tokenizer.json may carry its own settings; the default embedder's pads and cuts to 128.
        definition = definition | {"padding": None, "truncation": None}
        self._tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(definition))
        if hasattr(self._tokenizer, "compile"):  # since 1.0
            self._tokenizer = self._tokenizer.compile()
        self._max_tokens = max_tokens

    def encode_texts(self, texts: Sequence[str]) -> list[Encoding]:
        """Encode each text by itself, cut to fit."""
        # A sample shows where this model wants its special tokens.
        sample = self._tokenizer.encode("a")
        before, after = _around(sample.ids, self._ids("a"))
        room = self._max_tokens - len(before) - len(after)
        encodings = []
        for text in texts:
            ids = before + self._ids(text)[:room] + after
            encodings.append(Encoding(ids, types=[0] * len(ids)))
        return encodings

    def encode_pairs(self, query: str, texts: Sequence[str]) -> list[Encoding]:
        """Encode the query together with each text, cut to fit."""
        sample = self._tokenizer.encode_batch([("a", "b")])[0]
        before, rest = _around(sample.ids, self._ids("a"))
        between, after = _around(rest, self._ids("b"))
        query_type, text_type = sample.type_ids[0], sample.type_ids[-1]
        room = self._max_tokens - len(before) - len(between) - len(after)
        # However long the query is, the text keeps two thirds of the room.
        query_ids = self._ids(query)[: room // 3]
        first = before + query_ids + between
        encodings = []
        for text in texts:
            second = self._ids(text)[: room - len(query_ids)] + after
            types = [query_type] * len(first) + [text_type] * len(second)
            encodings.append(Encoding(first + second, types))
        return encodings

    def _ids(self, text: str) -> list[int]:
        """Return the ids of a text's tokens, with no special tokens."""
        # The library raises on a lone surrogate, which JSON transcripts can hold.
        text = text.encode(errors="replace").decode()
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)


def _around(ids: list[int], middle: list[int]) -> tuple[list[int], list[int]]:
    """Find the special tokens that a model puts around a text, from an encoded sample.

    They are the ids before and after `middle`, which is that sample without special tokens.
    """
    for start in range(len(ids)):
        end = start + len(middle)
        if ids[start:end] == middle:
            return ids[:start], ids[end:]
    raise ValueError("this model's tokenizer.json is not supported; choose another model")


class Transformer:
    """A loaded ONNX model, with its tokenizer."""

    def __init__(self, files: ModelFiles, graph: Path, max_tokens: int, threads: int) -> None:
        limit = min(
            max_tokens,
            files.settings("config.json").get("max_position_embeddings") or max_tokens,
            files.settings("tokenizer_config.json").get("model_max_length") or max_tokens,
        )
        self.tokenizer = Tokenizer(files.settings("tokenizer.json"), int(limit))
        self._session = _open_session(graph, threads)
        self._input_types = {
            node.name: np.int32 if "int32" in node.type else np.int64
            for node in self._session.get_inputs()
        }
        outputs = [node.name for node in self._session.get_outputs()]
        # Where an export includes the model's own pooling, that is the output to trust.
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def run(self, encodings: list[Encoding]) -> list[Output]:
        """Return the model's output for each encoding, without padding."""
        lengths = [len(encoding.ids) for encoding in encodings]
        outputs: dict[int, Output] = {}
        for batch in _batches(lengths):
            inputs = self._padded([encodings[index] for index in batch])
            results = self._session.run([self._output], inputs)[0]
            for index, result in zip(batch, results, strict=True):
                has_row_per_token = result.ndim == 2
                outputs[index] = result[: lengths[index]] if has_row_per_token else result
        return [outputs[index] for index in range(len(encodings))]

    def _padded(self, encodings: list[Encoding]) -> dict[str, NDArray[Any]]:
        """Return the model's inputs for a batch, whose first encoding is the longest."""
        shape = (len(encodings), max(1, len(encodings[0].ids)))
        ids = np.zeros(shape, np.int64)
        types = np.zeros(shape, np.int64)
        mask = np.zeros(shape, np.int64)
        for row, encoding in enumerate(encodings):
            length = len(encoding.ids)
            ids[row, :length] = encoding.ids
            types[row, :length] = encoding.types
            mask[row, :length] = 1
        known = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        inputs: dict[str, NDArray[Any]] = {}
        for name, integer_type in self._input_types.items():
            if name not in known:
                raise ValueError(f"this model needs the input {name}; choose a BERT-like encoder")
            inputs[name] = known[name].astype(integer_type, copy=False)
        return inputs


def _open_session(graph: Path, threads: int) -> Any:
    """Load a graph into ONNX Runtime."""
    runtime = import_quietly("onnxruntime")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = _LOG_ERRORS_ONLY
    # The server idles for hours beside the user's own work, so waiting threads must sleep.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return runtime.InferenceSession(str(graph), settings, providers=["CPUExecutionProvider"])
    except Exception as error:  # the runtime's errors share no narrower base
        message = f"cannot load {graph} ({error}); remove it and run `klodmem index`"
        raise RuntimeError(message) from error


def _batches(lengths: list[int]) -> list[list[int]]:
    """Group the indexes of inputs into batches, longest first, so that little is padding."""
    waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batches = []
    while waiting:
        longest = max(1, lengths[waiting[0]])
        size = max(1, _BATCH_TOKENS // longest)
        batches.append(waiting[:size])
        waiting = waiting[size:]
    return batches
