"""Runs a tokenizer and an ONNX transformer on the CPU. Imported on first use, as it needs the extras."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from klodmem.stages._extras import import_quietly
from klodmem.stages._model_files import ModelFiles
from klodmem.stages._tokens import Row, Tokenizer

# Short texts gain from sharing a run. Larger batches than this only fall out of the CPU's cache.
_BATCH_TOKENS = 512


class Transformer:
    def __init__(self, files: ModelFiles, graph: Path, max_tokens: int, threads: int) -> None:
        limit = min(
            max_tokens,
            files.settings("config.json").get("max_position_embeddings") or max_tokens,
            files.settings("tokenizer_config.json").get("model_max_length") or max_tokens,
        )
        self.tokenizer = Tokenizer(files.settings("tokenizer.json"), int(limit))

        runtime = import_quietly("onnxruntime")
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = threads
        settings.log_severity_level = 3
        # The server idles for hours beside the user's own work; waiting threads must sleep.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = runtime.InferenceSession(
                str(graph), settings, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # the runtime's errors share no narrower base
            raise RuntimeError(
                f"cannot load {graph} ({error}); remove it and run `klodmem index`"
            ) from error
        self._inputs = {
            node.name: np.int32 if "int32" in node.type else np.int64
            for node in self._session.get_inputs()
        }
        outputs = [node.name for node in self._session.get_outputs()]
        # Where an export includes the model's own pooling, that is the output to trust.
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def run(self, rows: list[Row]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield each row's position and its output without padding, in no fixed order."""
        # Longest first, so that a batch holds rows of like length and little padding.
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index].ids))
        while order:
            size = max(1, _BATCH_TOKENS // max(1, len(rows[order[0]].ids)))
            batch, order = order[:size], order[size:]
            (outputs,) = self._session.run(
                [self._output], self._padded([rows[index] for index in batch])
            )
            for index, output in zip(batch, outputs, strict=True):
                yield index, output[: len(rows[index].ids)] if output.ndim == 2 else output

    def _padded(self, rows: list[Row]) -> dict[str, NDArray[np.integer]]:
        ids, types, mask = np.zeros((3, len(rows), max(1, len(rows[0].ids))), np.int64)
        for line, row in enumerate(rows):
            length = len(row.ids)
            ids[line, :length], types[line, :length], mask[line, :length] = row.ids, row.types, 1
        known = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        if unknown := self._inputs.keys() - known.keys():
            raise ValueError(
                f"this model needs the input {min(unknown)}; choose a BERT-like encoder"
            )
        return {name: known[name].astype(kind, copy=False) for name, kind in self._inputs.items()}
