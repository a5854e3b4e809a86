"""Qwen2 and Qwen2.5: Llama, with a bias on the queries, keys and values."""

from typing import ClassVar, Literal

import numpy as np

from tokenwalk.models.families.config import Context, Implemented
from tokenwalk.models.families.family import Tensor
from tokenwalk.models.families.llama import Llama, LlamaConfig


class Qwen2Config(LlamaConfig, kw_only=True):
    max_position_embeddings: Context = 32768
    layer_types: tuple[Literal["full_attention"], ...] = ()

    implemented: ClassVar[Implemented] = {
        "architectures": (["Qwen2ForCausalLM"],),
        "hidden_act": ("silu", "swish"),
        "partial_rotary_factor": (1,),
        "use_sliding_window": (False,),  # without it, `sliding_window` means nothing
    }


class Qwen2(Llama):
    config_type = Qwen2Config

    def qkv_bias(self, widths: dict[str, int]) -> Tensor:
        return np.hstack([self.weights.take(f"{part}.bias", width) for part, width in widths.items()])
