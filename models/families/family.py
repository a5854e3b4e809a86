"""What a family is, and the layers that families are made of. A value in the graph is known by its name."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokenwalk.models.families.config import FamilyConfig

if TYPE_CHECKING:
    from tokenwalk.models.files.weights import Tensors

Tensor = NDArray[np.float32]
C = TypeVar("C", bound=FamilyConfig)


class Decoder(Protocol):
    """The graph that a family adds its layers to."""

    positions: str

    def op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """An ONNX operator. Arrays among the inputs become constants."""

    def split(self, x: str, *widths: int) -> list[str]: ...

    def rotate(self, x: str, speeds: NDArray[np.float64]) -> str:
        """Turn the first channels of each head by the token's position."""

    def attend(self, qkv: str, layer: int) -> str:
        """Each token's attention to its ancestors, from all query heads, then all key heads, then all value heads."""


class Family(ABC, Generic[C]):
    version: ClassVar[int] = 1  # raise it when the export changes, and this family's are rebuilt
    config_type: type[C]

    # Tensors are named without the prefix that a whole model gives its body.
    prefix: ClassVar[str]
    embedding: ClassVar[str]
    heads: ClassVar[tuple[str, ...]] = ("lm_head.weight",)  # the names that the output matrix goes by
    last_norm: ClassVar[str]
    mlp_matrices: ClassVar[int] = 2
    centre_head: ClassVar[bool] = False  # under int8, for a head whose rows are mostly alike

    def __init__(self, config: C, graph: Decoder, weights: "Tensors") -> None:
        self.config, self.shape, self.graph, self.weights = config, config.shape(), graph, weights

    def begin(self, embedded: str, table: Tensor) -> str:
        """What the first block gets. `table` is every token's embedding."""
        return embedded

    @abstractmethod
    def block(self, x: str, layer: int) -> str: ...

    def delicate(self) -> list[str]:
        """The products that must stay in float under int8."""
        return []

    def norm(self, x: str, name: str) -> str:
        bias = self.weights.take(f"{name}.bias", self.shape.width)
        return self.graph.op("LayerNormalization", x, self.gain(name), bias, epsilon=self.shape.epsilon)

    def gain(self, norm: str) -> Tensor:
        return self.weights.take(f"{norm}.weight", self.shape.width)

    def matrix(self, name: str, inputs: int, outputs: int) -> Tensor:  # [inputs, outputs]
        return self.weights.take(f"{name}.weight", outputs, inputs).T

    def linear(self, x: str, name: str, inputs: int, outputs: int, *, bias: bool = True) -> str:
        product = self.graph.op("MatMul", x, self.matrix(name, inputs, outputs))
        return self.graph.op("Add", product, self.weights.take(f"{name}.bias", outputs)) if bias else product
