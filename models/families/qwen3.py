"""Qwen3: Llama, with an RMS norm on each head of the queries and keys."""

from typing import ClassVar

import numpy as np

from tokenwalk.models.families.config import Implemented, Size
from tokenwalk.models.families.llama import Llama
from tokenwalk.models.families.qwen2 import Qwen2Config


class Qwen3Config(Qwen2Config, kw_only=True):
    head_dim: Size = 128

    implemented: ClassVar[Implemented] = {
        **Qwen2Config.implemented,
        "architectures": (["Qwen3ForCausalLM"],),
        "attention_bias": (False,),
    }


class Qwen3(Llama):
    config_type = Qwen3Config

    def before_rotation(self, qk: str, name: str) -> str:
        op, shape, size = self.graph.op, self.shape, self.shape.head_size
        q, k = (self.weights.take(f"{name}.{part}_norm.weight", size) for part in "qk")
        by_head = op("Reshape", qk, np.array([1, -1, size]))
        normed = op("SimplifiedLayerNormalization", by_head, np.ones(size, np.float32), epsilon=shape.epsilon)
        gains = np.hstack([q] * shape.heads + [k] * shape.kv_heads)
        return op("Mul", op("Reshape", normed, np.array([1, -1, len(gains)])), gains)
