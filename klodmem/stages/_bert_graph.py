"""Writes an ONNX graph for a BERT classifier that comes as safetensors only, without PyTorch."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

# The domain of ONNX Runtime's fused operators, which are faster than the same sums spelled out.
_FUSED = "com.microsoft"
# The graph takes one pair at a time, so there is no padding to mask.
_INPUTS = ("input_ids", "token_type_ids")


def convert(weights: Path, config: dict[str, Any], target: Path) -> None:
    """Write the graph atomically, so that a running server never loads half of it."""
    advice = "choose a BERT cross-encoder, or a model that has an ONNX file"
    kind = (
        config.get("model_type"),
        config.get("hidden_act"),
        config.get("position_embedding_type", "absolute"),
    )
    if kind != ("bert", "gelu", "absolute"):
        raise ValueError(
            f"cannot convert {weights}: its config.json is not that of a plain BERT; {advice}"
        )
    try:
        model = _Bert(load_file(weights), config).build()
    except KeyError as error:
        raise ValueError(f"cannot convert {weights}: it has no {error}; {advice}") from None
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(model.SerializeToString())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class _Bert:
    """BertForSequenceClassification. Each method adds nodes and returns the name of their output."""

    def __init__(self, weights: dict[str, NDArray[Any]], config: dict[str, Any]) -> None:
        self._weights = weights
        self._config = config
        self._epsilon = config.get("layer_norm_eps", 1e-12)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def build(self) -> ModelProto:
        hidden = self._embeddings()
        layers = self._config["num_hidden_layers"]
        for number in range(layers):
            # The classifier reads only the first token, so the last layer need not compute the others.
            wanted = (
                self._node("Gather", hidden, self._constant(np.zeros(1, np.int64)), axis=1)
                if number == layers - 1
                else hidden
            )
            hidden = self._layer(f"bert.encoder.layer.{number}", wanted, hidden)
        first = self._node("Flatten", hidden)
        logits = self._linear(
            "classifier", self._node("Tanh", self._linear("bert.pooler.dense", first))
        )
        graph = helper.make_graph(
            self._nodes,
            "bert",
            [
                helper.make_tensor_value_info(name, TensorProto.INT32, [1, "tokens"])
                for name in _INPUTS
            ],
            [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, "labels"])],
            self._constants,
        )
        # Fixed versions, because the onnx package's newest can be ahead of the installed runtime.
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _embeddings(self) -> str:
        words, positions, types = (
            self._weight(f"bert.embeddings.{table}_embeddings.weight")
            for table in ("word", "position", "token_type")
        )
        length = self._node("Shape", "input_ids", start=1)
        used_positions = self._node(
            "Slice", positions, self._constant(np.zeros(1, np.int64)), length
        )
        tokens = self._node("Add", self._node("Gather", words, "input_ids"), used_positions)
        return self._add_and_norm(
            "bert.embeddings", tokens, self._node("Gather", types, "token_type_ids")
        )

    def _layer(self, name: str, wanted: str, context: str) -> str:
        attended = self._node(
            "MultiHeadAttention",
            self._linear8(f"{name}.attention.self.query", wanted),
            self._linear8(f"{name}.attention.self.key", context),
            self._linear8(f"{name}.attention.self.value", context),
            num_heads=self._config["num_attention_heads"],
            domain=_FUSED,
        )
        projected = self._linear8(f"{name}.attention.output.dense", attended)
        hidden = self._add_and_norm(f"{name}.attention.output", projected, wanted)
        wide = self._node(
            "Gelu", self._linear8(f"{name}.intermediate.dense", hidden), domain=_FUSED
        )
        return self._add_and_norm(
            f"{name}.output", self._linear8(f"{name}.output.dense", wide), hidden
        )

    def _linear8(self, name: str, value: str) -> str:
        """A linear layer in 8-bit integers, which keeps a rerank within the server's time limit."""
        matrix = self._weights[f"{name}.weight"].astype(np.float32).T
        # Weights stop at 64: with larger ones, the 16-bit sums of x86 CPUs without VNNI saturate.
        scales = np.maximum(np.abs(matrix).max(axis=0) / 64, 1e-12).astype(np.float32)
        integers = self._constant(np.round(matrix / scales).astype(np.int8))
        inputs = value, integers, self._constant(scales), "", self._weight(f"{name}.bias")
        return self._node("DynamicQuantizeMatMul", *inputs, domain=_FUSED)

    def _linear(self, name: str, value: str) -> str:
        matrix = self._constant(self._weights[f"{name}.weight"].astype(np.float32).T)
        return self._node("Add", self._node("MatMul", value, matrix), self._weight(f"{name}.bias"))

    def _add_and_norm(self, name: str, left: str, right: str) -> str:
        scale, bias = (
            self._weight(f"{name}.LayerNorm.weight"),
            self._weight(f"{name}.LayerNorm.bias"),
        )
        return self._node(
            "LayerNormalization", self._node("Add", left, right), scale, bias, epsilon=self._epsilon
        )

    def _weight(self, name: str) -> str:
        return self._constant(self._weights[name].astype(np.float32))

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name
