"""Finding the layers of a Llama model that int8 would spoil.

A text's first token gets a few enormous activations from one MLP, and later MLPs take them away again. Rounding those
MLPs leaves a remainder that drowns the prediction after that token.
"""

import numpy as np

from tokenwalk.models.families.config import Shape
from tokenwalk.models.families.family import Tensor


class FirstTokens:
    """Takes a sample of tokens through the layers, each as a text's first, where attention has only itself to see."""

    def __init__(self, embedding: Tensor, shape: Shape) -> None:
        self._x = embedding[np.linspace(0, len(embedding) - 1, 16).astype(int)]  # [tokens, width]
        self._shape = shape
        self._peaks: list[float] = []

    def attend(self, gain: Tensor, value: Tensor, bias: Tensor | int, output: Tensor) -> None:
        shape, count = self._shape, len(self._x)
        values = (self._norm(gain) @ value + bias).reshape(count, shape.kv_heads, shape.head_size)
        self._x = self._x + values.repeat(shape.heads // shape.kv_heads, axis=1).reshape(count, -1) @ output

    def mlp(self, gain: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> None:
        normed = self._norm(gain)
        gated = normed @ gate
        added = (gated * (1 + np.tanh(gated / 2)) / 2 * (normed @ up)) @ down
        self._x = self._x + added
        self._peaks.append(float(np.median(np.abs(added).max(axis=1))))

    def enormous_layers(self) -> list[int]:
        floor = max(max(self._peaks) / 10, 50 * float(np.median(self._peaks)))
        return [layer for layer, peak in enumerate(self._peaks) if peak > floor]

    def _norm(self, gain: Tensor) -> Tensor:
        return self._x / np.sqrt((self._x**2).mean(axis=1, keepdims=True) + self._shape.epsilon) * gain  # type: ignore[no-any-return]
