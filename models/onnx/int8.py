"""The int8 graph, rewritten from the fp32 one.

Weights and activations are scaled in blocks of 32, so a token's scale does not depend on its batch.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from tokenwalk.models.files.cache import Facts
from tokenwalk.models.model import ProgressCallback
from tokenwalk.models.onnx.graph import GRAPH_FILE, WEIGHTS_FILE, Graph

_BLOCK = 32


def quantize(fp32: Path, folder: Path, facts: Facts, label: str, progress: ProgressCallback) -> None:
    """`facts` are the export's, and name what stays in float.

    The channels with the largest gain in the last norm would drown the others of their block, so the head multiplies
    them apart. So it does, where the family asks, with the part that its rows have in common.
    """
    loudest = facts["loudest_channels"]
    source = onnx.load(fp32 / GRAPH_FILE, load_external_data=False).graph
    constants = {tensor.name: tensor for tensor in source.initializer}
    graph = Graph(folder, prefix="q")
    graph.proto.input.extend(source.input)
    graph.proto.initializer.extend(constants.pop(each.name) for each in source.input if each.name in constants)
    graph.proto.output.extend(source.output)
    copied: dict[str, str] = {}
    split: tuple[str, str] | None = None

    def read(name: str) -> NDArray[Any]:
        tensor = constants[name]
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            count, offset = int(np.prod(tensor.dims)), int(place["offset"])
            return np.fromfile(fp32 / WEIGHTS_FILE, np.float32, count, offset=offset).reshape(tuple(tensor.dims))
        return numpy_helper.to_array(tensor).copy()

    for index, node in enumerate(source.node):
        progress(label, index, len(source.node), once=True)
        if node.op_type == "MatMul" and node.output[0] not in facts["delicate_products"]:
            _multiply(graph, node.input[0], read(node.input[1]).T, node.output[0])
        elif node.op_type == "Gemm":  # a slice of the head
            matrix = read(node.input[1])
            if split is None:
                mask = np.ones(matrix.shape[1], np.float32)
                mask[loudest] = 0
                split = (
                    graph.op("Mul", node.input[0], mask),
                    graph.op("Gather", node.input[0], np.array(loudest), axis=1),
                )
            common = matrix.mean(axis=0) * facts["centre_head"]
            matrix -= common
            exact = graph.op("MatMul", split[1], matrix[:, loudest].T)
            if common.any():
                exact = graph.op("Add", exact, graph.op("MatMul", node.input[0], common[:, None]))
            matrix[:, loudest] = 0
            graph.ops("Add", (_multiply(graph, split[0], matrix, None), exact), [node.output[0]])
        else:
            for name in node.input:
                if name in constants and name not in copied:
                    copied[name] = graph.constant(read(name))
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            inputs = tuple(copied.get(name, name) for name in node.input)
            graph.ops(node.op_type, inputs, list(node.output), **attributes)
    graph.save()


def _multiply(graph: Graph, x: str, matrix: NDArray[np.float32], output: str | None) -> str:
    outputs, inputs = matrix.shape
    blocks = np.pad(matrix, ((0, 0), (0, -inputs % _BLOCK))).reshape(outputs, -1, _BLOCK)
    scales = np.abs(blocks).max(axis=2) / np.float32(127)
    levels = np.rint(blocks / np.where(scales > 0, scales, 1)[..., None]) + 128
    attributes = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
    return graph.ops("MatMulNBits", (x, levels.astype(np.uint8), scales), [output], **attributes)[0]
