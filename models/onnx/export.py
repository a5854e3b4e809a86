"""A model as an ONNX graph over one key/value pool, built without torch.

A pass takes n tokens, each with its own position and its own row of `visible`, so they need not form a line. For
attention alone they are sorted into the pool's lanes, and each lane is padded to the same number of places:

    embedded  [1, n, width]      the tokens' embeddings, looked up by the caller so that the table stays on disk
    positions [1, n]
    by_lane   [lanes, places, 2] the index in [1, n] of the token at each place
    by_token  [1, n, 2]          the lane and place of each token
    counts    [lanes]            the places that are not padding
    visible   [lanes, 1, places, total]  0 where a token may attend to a slot, very negative elsewhere
    last      [lanes]            the last slot in use after this pass
    total                        the most slots that a lane then has
    wanted    [rows]             the tokens whose logits are computed
    lens      [rows]             optional: the tokens whose logits are also computed after each earlier block
    keys.L, values.L             the pool, updated in place

It gives `logits.0`, `logits.1` and so on: slices of the vocabulary, [rows, slice] each. The rows for `lens`
come first, block by block.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from tokenwalk.models.families.config import FamilyConfig, Shape
from tokenwalk.models.families.family import Family
from tokenwalk.models.files.cache import Facts
from tokenwalk.models.files.source import Source
from tokenwalk.models.files.weights import INDEX_FILE, SINGLE_FILE, Tensors
from tokenwalk.models.model import ProgressCallback
from tokenwalk.models.onnx.graph import Graph
from tokenwalk.models.onnx.pool import LONGEST_PASS

# The runtime holds a matrix twice while it repacks it. A head in slices keeps that peak small.
_HEAD_SLICE = 4096


def export(
    source: Source, kind: type[Family[Any]], config: FamilyConfig, folder: Path, progress: ProgressCallback
) -> Facts:
    shape, label = config.shape(), f"Exporting {source.name} to ONNX"
    graph, weights = _Decoder(folder, shape), Tensors(source, kind.prefix)
    family = kind(config, graph, weights)

    head_name = next((name for name in kind.heads if name in weights), kind.embedding if shape.tied else kind.heads[0])
    table_name = head_name if shape.tied and kind.embedding not in weights else kind.embedding
    table = weights.take(table_name, shape.vocabulary, shape.width)
    embedding_offset = graph.store(table)
    hidden = family.begin(graph.input("embedded", TensorProto.FLOAT, 1, "n", shape.width), table)
    lens, wanted = graph.optional_input("lens", np.empty(0, np.int64)), graph.input("wanted", TensorProto.INT64, "rows")
    states = []  # [1, rows, width] each. In an ordinary pass, all but the last have no rows.
    for layer in range(shape.layers):
        progress(label, layer, shape.layers + 1, once=True)
        hidden = family.block(hidden, layer)
        states.append(graph.op("Gather", hidden, wanted if layer == shape.layers - 1 else lens, axis=1))
    progress(label, shape.layers, shape.layers + 1, once=True)
    hidden = family.norm(graph.op("Squeeze", graph.op("Concat", *states, axis=1), np.array([0])), kind.last_norm)

    head = table if head_name == table_name else weights.take(head_name, shape.vocabulary, shape.width)
    weights.check_all_taken()
    own_head = not np.array_equal(head, table)  # a stored head counts even where the config says that it is tied
    head_offset = graph.store(head) if own_head else embedding_offset
    for index, first in enumerate(range(0, shape.vocabulary, _HEAD_SLICE)):
        rows = head[first : first + _HEAD_SLICE]
        matrix = graph.constant(rows, head_offset + head[:first].nbytes)
        graph.ops("Gemm", (hidden, matrix), [graph.output(f"logits.{index}", "results", len(rows))], transB=1)
    graph.save()
    return {
        "revision": source.revision,
        "version": kind.version,
        # Saved trees may hold logprobs from an export that passed over such a head, or read the shards.
        "misread_before": (shape.tied and own_head) or (source.has(SINGLE_FILE) and source.has(INDEX_FILE)),
        "embedding_offset": embedding_offset,
        "loudest_channels": np.argsort(-np.abs(family.gain(kind.last_norm)), kind="stable")[:32].tolist(),
        "centre_head": kind.centre_head,
        "delicate_products": family.delicate(),
    }


class _Decoder(Graph):
    """The layers that know where a token is: in its text, and in the pool."""

    def __init__(self, folder: Path, shape: Shape) -> None:
        super().__init__(folder)
        self._shape = shape
        self._waves: dict[bytes, list[str]] = {}  # by their speeds, so that layers share them
        self.positions = self.input("positions", TensorProto.INT64, 1, "n")
        self.input("by_lane", TensorProto.INT64, "lanes", "places", 2)
        self.input("by_token", TensorProto.INT64, 1, "n", 2)
        self.input("counts", TensorProto.INT32, "lanes")
        self.input("visible", TensorProto.FLOAT, "lanes", 1, "places", "total")
        self.input("last", TensorProto.INT32, "lanes")
        self.input("total", TensorProto.INT32)

    def split(self, x: str, *widths: int) -> list[str]:
        return self.ops("Split", (x, np.array(widths)), [None] * len(widths), axis=2)

    def rotate(self, x: str, speeds: NDArray[np.float64]) -> str:
        shape, key = self._shape, speeds.tobytes()
        if key not in self._waves:
            angles = np.outer(np.arange(max(shape.context, LONGEST_PASS)), speeds)  # the operator wants a row per token
            self._waves[key] = [self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
        sizes = {"num_heads": shape.heads + shape.kv_heads, "rotary_embedding_dim": 2 * len(speeds)}
        return self.op("RotaryEmbedding", x, self.positions, *self._waves[key], **sizes)

    def attend(self, qkv: str, layer: int) -> str:
        shape = self._shape
        pool = ("lanes", shape.kv_heads, "slots", shape.head_size)
        past = [self.input(f"{kind}.{layer}", TensorProto.FLOAT, *pool) for kind in ("keys", "values")]
        present = [self.output(f"{name}.after", *pool) for name in past]
        by_lane = self.op("GatherND", qkv, "by_lane")
        inputs = (by_lane, "", "", *past, "last", "total", *[""] * 3, "visible", *[""] * 5, "counts")  # "" is unused
        heads = {"num_heads": shape.heads, "kv_num_heads": shape.kv_heads}
        return self.op("GatherND", self.ops("GroupQueryAttention", inputs, [None, *present], **heads)[0], "by_token")
