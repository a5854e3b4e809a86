"""GPT-2 and Llama as ONNX graphs over one key/value pool, built without torch.

A pass takes n tokens, each with its own position and its own row of `visible`, so they need not form a line:

    embedded  [1, n, width]      the tokens' embeddings, looked up by the caller so that the table stays on disk
    positions [1, n]
    visible   [1, 1, n, total]   0 where a token may attend to a slot, very negative elsewhere
    last, total                  the slots in use after this pass, less one and whole
    wanted    [rows]             the tokens whose logits are computed
    keys.L, values.L             the pool, updated in place

It gives `logits.0`, `logits.1` and so on: slices of the vocabulary, [rows, slice] each.
"""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from tokenwalk.models.families.architecture import Architecture
from tokenwalk.models.files.cache import Facts
from tokenwalk.models.files.source import Source
from tokenwalk.models.files.weights import Tensor, Weights
from tokenwalk.models.model import Progress
from tokenwalk.models.onnx.graph import Graph
from tokenwalk.models.onnx.outliers import FirstTokens
from tokenwalk.models.onnx.pool import LONGEST_PASS

# The runtime holds a matrix twice while it repacks it. A head in slices keeps that peak small.
_HEAD_SLICE = 4096


def export(source: Source, shape: Architecture, folder: Path, progress: Progress) -> Facts:
    graph, weights = Graph(folder), Weights(source)
    weights.check(shape)
    family = (_Gpt2 if shape.family == "gpt2" else _Llama)(graph, weights, shape)
    hidden = family.begin(graph.input("embedded", TensorProto.FLOAT, 1, "n", shape.width))
    for layer in range(shape.layers):
        progress(f"Exporting {source.name} to ONNX", layer, shape.layers + 1, once=True)
        hidden = family.block(hidden, layer)
    progress(f"Exporting {source.name} to ONNX", shape.layers, shape.layers + 1, once=True)
    hidden = graph.op("Squeeze", hidden, np.array([0]))
    hidden = family.norm(graph.op("Gather", hidden, graph.input("wanted", TensorProto.INT64, "rows")), family.last_norm)

    head = weights.take(family.embedding, shape.vocabulary, shape.width)
    embedding_offset = head_offset = graph.store(head)
    if not shape.tied:
        head = weights.take("lm_head.weight", shape.vocabulary, shape.width)
        head_offset = graph.store(head)
    for index, first in enumerate(range(0, shape.vocabulary, _HEAD_SLICE)):
        rows = head[first : first + _HEAD_SLICE]
        matrix = graph.constant(rows, head_offset + head[:first].nbytes)
        graph.ops("Gemm", (hidden, matrix), [graph.output(f"logits.{index}", "rows", len(rows))], transB=1)
    graph.save()
    return {
        "revision": source.revision,
        "embedding_offset": embedding_offset,
        "loudest_channels": np.argsort(-np.abs(family.gain(family.last_norm)), kind="stable")[:32].tolist(),
        "delicate_products": family.delicate(),
    }


class _Family:
    def __init__(self, graph: Graph, weights: Weights, shape: Architecture) -> None:
        self.graph, self.weights, self.shape = graph, weights, shape
        self.positions = graph.input("positions", TensorProto.INT64, 1, "n")
        graph.input("visible", TensorProto.FLOAT, 1, 1, "n", "total")
        graph.input("last", TensorProto.INT32, 1)
        graph.input("total", TensorProto.INT32)

    def gain(self, norm: str) -> Tensor:
        return self.weights.take(f"{norm}.weight", self.shape.width)

    def delicate(self) -> list[str]:
        """The products that must stay in float under int8."""
        return []

    def attend(self, qkv: str, layer: int) -> str:
        graph, shape = self.graph, self.shape
        pool = (1, shape.kv_heads, "slots", shape.head_size)
        past = [graph.input(f"{kind}.{layer}", TensorProto.FLOAT, *pool) for kind in ("keys", "values")]
        present = [graph.output(f"{name}.after", *pool) for name in past]
        inputs = (qkv, "", "", *past, "last", "total", "", "", "", "visible")
        heads = {"num_heads": shape.heads, "kv_num_heads": shape.kv_heads}
        return graph.ops("GroupQueryAttention", inputs, [None, *present], **heads)[0]


class _Gpt2(_Family):
    embedding, last_norm = "wte.weight", "ln_f"

    def begin(self, embedded: str) -> str:
        table = self.weights.take("wpe.weight", -1, self.shape.width)
        return self.graph.op("Add", embedded, self.graph.op("Gather", table, self.positions))

    def block(self, x: str, layer: int) -> str:
        op, name, width, inner = self.graph.op, f"h.{layer}", self.shape.width, self.shape.inner
        qkv = self.linear(self.norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn", width, 3 * width)
        x = op("Add", x, self.linear(self.attend(qkv, layer), f"{name}.attn.c_proj", width, width))
        wide = op("FastGelu", self.linear(self.norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc", width, inner))
        return op("Add", x, self.linear(wide, f"{name}.mlp.c_proj", inner, width))

    def linear(self, x: str, name: str, inputs: int, outputs: int) -> str:
        product = self.graph.op("MatMul", x, self.weights.take(f"{name}.weight", inputs, outputs))
        return self.graph.op("Add", product, self.weights.take(f"{name}.bias", outputs))

    def norm(self, x: str, name: str) -> str:
        bias = self.weights.take(f"{name}.bias", self.shape.width)
        return self.graph.op("LayerNormalization", x, self.gain(name), bias, epsilon=self.shape.epsilon)


class _Llama(_Family):
    embedding, last_norm = "embed_tokens.weight", "norm"

    def begin(self, embedded: str) -> str:
        shape = self.shape
        speeds = float(shape.rope_theta) ** -(np.arange(0, shape.head_size, 2) / shape.head_size)
        angles = np.outer(np.arange(max(shape.context, LONGEST_PASS)), speeds)  # the operator wants a row per token
        self.rotation = [self.graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
        self.sample = FirstTokens(self.weights.take(self.embedding, shape.vocabulary, shape.width), shape)
        self.mlp_products: list[list[str]] = []
        return embedded

    def block(self, x: str, layer: int) -> str:
        graph, shape, name = self.graph, self.shape, f"layers.{layer}"
        op, width = graph.op, shape.width
        q, kv = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
        parts = [self.matrix(f"{name}.self_attn.{p}_proj", width, n) for p, n in (("q", q), ("k", kv), ("v", kv))]
        output = self.matrix(f"{name}.self_attn.o_proj", q, width)
        qkv = op("MatMul", self.norm(x, f"{name}.input_layernorm"), np.hstack(parts))
        qk, v = graph.ops("Split", (qkv, np.array([q + kv, kv])), [None, None], axis=2)
        qk = op("RotaryEmbedding", qk, self.positions, *self.rotation)
        x = op("Add", x, op("MatMul", self.attend(op("Concat", qk, v, axis=2), layer), output))
        self.sample.attend(self.gain(f"{name}.input_layernorm"), parts[2], output)

        gate, up = (self.matrix(f"{name}.mlp.{part}_proj", width, shape.inner) for part in ("gate", "up"))
        down = self.matrix(f"{name}.mlp.down_proj", shape.inner, width)
        normed = self.norm(x, f"{name}.post_attention_layernorm")
        products = [op("MatMul", normed, gate), op("MatMul", normed, up)]
        gated = op("Mul", op("QuickGelu", products[0], alpha=1.0), products[1])  # with alpha 1 this is SiLU
        products.append(op("MatMul", gated, down))
        self.mlp_products.append(products)
        self.sample.mlp(self.gain(f"{name}.post_attention_layernorm"), gate, up, down)
        return op("Add", x, products[2])

    def delicate(self) -> list[str]:
        return [product for layer in self.sample.enormous_layers() for product in self.mlp_products[layer]]

    def matrix(self, name: str, inputs: int, outputs: int) -> Tensor:
        return self.weights.take(f"{name}.weight", outputs, inputs).T

    def norm(self, x: str, name: str) -> str:
        return self.graph.op("SimplifiedLayerNormalization", x, self.gain(name), epsilon=self.shape.epsilon)  # RMS norm
