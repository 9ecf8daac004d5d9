"""Writing an ONNX graph for a BERT classifier that comes only as safetensors, without PyTorch."""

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
# With larger 8-bit weights, the 16-bit sums of x86 CPUs without VNNI saturate.
_LARGEST_WEIGHT = 64
_ADVICE = "choose a BERT cross-encoder, or a model that has an ONNX file"


def convert(weights: Path, config: dict[str, Any], target: Path) -> None:
    """Write a model's graph, atomically so that a running server never loads half of it."""
    is_plain_bert = (
        config.get("model_type") == "bert"
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )
    if not is_plain_bert:
        raise ValueError(
            f"cannot convert {weights}: its config.json is not that of a plain BERT; {_ADVICE}"
        )
    try:
        model = _GraphBuilder(load_file(weights), config).build()
    except KeyError as missing:  # a weight or a setting
        raise ValueError(f"cannot convert {weights}: it has no {missing}; {_ADVICE}") from None
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(model.SerializeToString())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class _GraphBuilder:
    """Builds the graph of BertForSequenceClassification.

    Values in a graph go by name. Each private method adds nodes, and returns their output's name.
    """

    def __init__(self, weights: dict[str, NDArray[Any]], config: dict[str, Any]) -> None:
        self._weights = weights
        self._config = config
        self._epsilon = config.get("layer_norm_eps", 1e-12)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def build(self) -> ModelProto:
        """Return the whole model."""
        first_token = self._node("Flatten", self._encoder())
        pooled = self._node("Tanh", self._linear("bert.pooler.dense", first_token))
        logits = self._linear("classifier", pooled)
        describe = helper.make_tensor_value_info
        inputs = [describe(name, TensorProto.INT32, [1, "tokens"]) for name in _INPUTS]
        outputs = [describe(logits, TensorProto.FLOAT, [1, "labels"])]
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        # Fixed versions, because the onnx package's newest can be ahead of the installed runtime.
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _encoder(self) -> str:
        """Add all layers. The last computes only the first token, which the classifier reads."""
        hidden = self._embeddings()
        last = self._config["num_hidden_layers"] - 1
        for number in range(last):
            hidden = self._layer(number, tokens=hidden, context=hidden)
        first_token = self._node("Gather", hidden, self._zero(), axis=1)
        return self._layer(last, tokens=first_token, context=hidden)

    def _embeddings(self) -> str:
        """Add the sum of each token's word, position and type embeddings."""
        word_table = self._weight("bert.embeddings.word_embeddings.weight")
        position_table = self._weight("bert.embeddings.position_embeddings.weight")
        type_table = self._weight("bert.embeddings.token_type_embeddings.weight")
        length = self._node("Shape", "input_ids", start=1)
        positions = self._node("Slice", position_table, self._zero(), length)
        words = self._node("Gather", word_table, "input_ids")
        placed_words = self._node("Add", words, positions)
        types = self._node("Gather", type_table, "token_type_ids")
        return self._add_and_norm("bert.embeddings", placed_words, types)

    def _layer(self, number: int, tokens: str, context: str) -> str:
        """Add one layer, in which `tokens` attend to `context`."""
        name = f"bert.encoder.layer.{number}"
        query = self._quantized_linear(f"{name}.attention.self.query", tokens)
        key = self._quantized_linear(f"{name}.attention.self.key", context)
        value = self._quantized_linear(f"{name}.attention.self.value", context)
        heads = self._config["num_attention_heads"]
        attended = self._node(
            "MultiHeadAttention", query, key, value, num_heads=heads, domain=_FUSED
        )
        projected = self._quantized_linear(f"{name}.attention.output.dense", attended)
        hidden = self._add_and_norm(f"{name}.attention.output", projected, tokens)
        widened = self._quantized_linear(f"{name}.intermediate.dense", hidden)
        activated = self._node("Gelu", widened, domain=_FUSED)
        narrowed = self._quantized_linear(f"{name}.output.dense", activated)
        return self._add_and_norm(f"{name}.output", narrowed, hidden)

    def _quantized_linear(self, name: str, value: str) -> str:
        """Add a linear layer in 8-bit integers, which keeps a rerank within the time limit."""
        matrix = self._matrix(name)
        # Each column has its own scale. The floor keeps a column of zeros from dividing by zero.
        largest = np.abs(matrix).max(axis=0)
        scales = np.maximum(largest / _LARGEST_WEIGHT, 1e-12).astype(np.float32)
        integers = np.round(matrix / scales).astype(np.int8)
        no_zero_point = ""
        return self._node(
            "DynamicQuantizeMatMul",
            value,
            self._constant(integers),
            self._constant(scales),
            no_zero_point,
            self._weight(f"{name}.bias"),
            domain=_FUSED,
        )

    def _linear(self, name: str, value: str) -> str:
        """Add a linear layer in 32-bit floats."""
        product = self._node("MatMul", value, self._constant(self._matrix(name)))
        return self._node("Add", product, self._weight(f"{name}.bias"))

    def _add_and_norm(self, name: str, left: str, right: str) -> str:
        """Add a sum, followed by layer normalization."""
        scale = self._weight(f"{name}.LayerNorm.weight")
        bias = self._weight(f"{name}.LayerNorm.bias")
        total = self._node("Add", left, right)
        return self._node("LayerNormalization", total, scale, bias, epsilon=self._epsilon)

    def _matrix(self, name: str) -> NDArray[np.float32]:
        """Return a linear layer's weights with a column for each output, as ONNX wants them."""
        return self._weights[f"{name}.weight"].astype(np.float32).T

    def _weight(self, name: str) -> str:
        return self._constant(self._weights[name].astype(np.float32))

    def _zero(self) -> str:
        return self._constant(np.zeros(1, np.int64))

    def _constant(self, array: NDArray[Any]) -> str:
        """Add an array to the graph, and return its name."""
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add an operation to the graph, and return the name of its output."""
        name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name
