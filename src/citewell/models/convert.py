"""Conversion of BERT-family safetensors to an ONNX graph that takes one unpadded sequence.

The output's bytes are part of a model's fingerprint, so node order and names change only with FORMAT_VERSION.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from citewell.core.errors import CitewellError

MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators
MIN_EXTERNAL_TENSOR_BYTES = 2**22


def convert_to_onnx(source: Path, target: Path, *, is_classifier: bool, int8: bool) -> None:
    """Write a graph that outputs each token's vector or, for a classifier, the logit."""
    config = json.loads((source / "config.json").read_text("utf-8"))
    model_type = config.get("model_type")
    position_type = config.get("position_embedding_type", "absolute")
    if model_type not in MODEL_TYPES or config.get("hidden_act") != "gelu" or position_type != "absolute":
        raise CitewellError(
            f"it has no ONNX file, and only plain {', '.join(MODEL_TYPES)} can be converted, not {model_type}"
        )
    weights = {
        name.removeprefix("bert.").removeprefix("roberta."): tensor
        for name, tensor in load_file(source / "model.safetensors").items()
    }
    builder = _GraphBuilder(weights, config, int8=int8)
    hidden = builder.add_embeddings()
    layer_count = config["num_hidden_layers"]
    for index in range(layer_count):
        first_token_only = is_classifier and index == layer_count - 1
        hidden = builder.add_layer(hidden, f"encoder.layer.{index}", first_token_only=first_token_only)
    builder.save_graph(builder.add_classifier(hidden) if is_classifier else hidden, target)


def _quantize_rows(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the symmetric int8 matrix and each row's scale."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / 127
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


class _GraphBuilder:
    """Each `add_` method appends to the graph and returns the name of its output."""

    def __init__(self, weights: dict[str, NDArray[Any]], config: dict[str, Any], *, int8: bool) -> None:
        self._weights, self._config, self._int8 = weights, config, int8
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_embeddings(self) -> str:
        table, scales = _quantize_rows(self._get_weight("embeddings.word_embeddings.weight"))
        rows = self._add_node("Cast", self._add_node("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        words = self._add_node("Mul", rows, self._add_node("Gather", scales[:, None], "input_ids"))
        # RoBERTa's positions start after its padding id.
        first_position = 0 if self._config["model_type"] == "bert" else self._config["pad_token_id"] + 1
        position_table = self._get_weight("embeddings.position_embeddings.weight")[first_position:]
        token_count = self._add_node("Shape", "input_ids", start=1)
        positions = self._add_node("Slice", position_table, np.array([0]), token_count)
        types = self._add_node("Gather", self._get_weight("embeddings.token_type_embeddings.weight"), "token_type_ids")
        return self._add_layer_norm(words, self._add_node("Add", types, positions), "embeddings")

    def add_layer(self, hidden: str, name: str, *, first_token_only: bool) -> str:
        keys = self._add_dense(hidden, f"{name}.attention.self.key")
        values = self._add_dense(hidden, f"{name}.attention.self.value")
        if first_token_only:
            hidden = self._add_node("Gather", hidden, np.array([0]), axis=1)
        queries = self._add_dense(hidden, f"{name}.attention.self.query")
        head_count = self._config["num_attention_heads"]
        context = self._add_node(
            "MultiHeadAttention", queries, keys, values, num_heads=head_count, domain=CONTRIB_DOMAIN
        )
        attention_output = self._add_dense(context, f"{name}.attention.output.dense")
        hidden = self._add_layer_norm(attention_output, hidden, f"{name}.attention.output")
        intermediate = self._add_dense(hidden, f"{name}.intermediate.dense")
        activation = self._add_node("Gelu", intermediate, domain=CONTRIB_DOMAIN)
        return self._add_layer_norm(self._add_dense(activation, f"{name}.output.dense"), hidden, f"{name}.output")

    def add_classifier(self, hidden: str) -> str:
        is_bert = self._config["model_type"] == "bert"
        pooler, head = ("pooler.dense", "classifier") if is_bert else ("classifier.dense", "classifier.out_proj")
        return self._add_dense(self._add_node("Tanh", self._add_dense(hidden, pooler)), head)

    def save_graph(self, output: str, target: Path) -> None:
        input_names = ("input_ids", "token_type_ids")
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in input_names]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        # ONNX Runtime memory-maps an external file, so only the vocabulary rows in use become resident.
        onnx.save(
            helper.make_model(graph, opset_imports=opsets, ir_version=8),
            target,
            save_as_external_data=True,
            location=f"{target.name}_data",
            size_threshold=MIN_EXTERNAL_TENSOR_BYTES,
        )

    def _get_weight(self, name: str) -> NDArray[np.float32]:
        if name not in self._weights:
            raise CitewellError(f"its weights lack {name}")
        return np.asarray(self._weights[name], np.float32)

    def _add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output], **attributes))
        return output

    def _add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def _add_dense(self, hidden: str, name: str) -> str:
        weight, bias = self._get_weight(f"{name}.weight"), self._get_weight(f"{name}.bias")
        if not self._int8:
            return self._add_node("Add", self._add_node("MatMul", hidden, weight.T), bias)
        matrix, scales = _quantize_rows(weight)
        return self._add_node("DynamicQuantizeMatMul", hidden, matrix.T, scales, "", bias, domain=CONTRIB_DOMAIN)

    def _add_layer_norm(self, hidden: str, residual: str, name: str) -> str:
        gain, bias = self._get_weight(f"{name}.LayerNorm.weight"), self._get_weight(f"{name}.LayerNorm.bias")
        total = self._add_node("Add", hidden, residual)
        return self._add_node("LayerNormalization", total, gain, bias, epsilon=self._config["layer_norm_eps"])
