"""Llama 1 to 3.2 and SmolLM: rotary positions, RMS norms, grouped queries, a gated MLP and no biases."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from tokenwalk.models.families.config import (
    LONGEST_CONTEXT,
    Context,
    Flag,
    Implemented,
    Positive,
    Shape,
    Size,
    Unsupported,
)
from tokenwalk.models.families.family import Family, Tensor
from tokenwalk.models.families.outliers import FirstTokens
from tokenwalk.models.families.rotary import RotaryConfig


class LlamaConfig(RotaryConfig, kw_only=True):
    num_hidden_layers: Size
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    vocab_size: Size
    max_position_embeddings: Context = 2048
    rms_norm_eps: Positive = 1e-6
    tie_word_embeddings: Flag = False
    rope_theta: Positive = 10000.0

    implemented: ClassVar[Implemented] = {
        "architectures": (["LlamaForCausalLM"], ["LLaMAForCausalLM"]),
        "hidden_act": ("silu", "swish"),
        "attention_bias": (False,),
        "mlp_bias": (False,),
        "rope_interleaved": (False,),
        "partial_rotary_factor": (1,),
        "sliding_window": (),
    }

    def shape(self) -> Shape:
        return Shape(
            layers=self.num_hidden_layers,
            width=self.hidden_size,
            inner=self.intermediate_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads or self.num_attention_heads,
            head_size=self.head_dim or self.hidden_size // self.num_attention_heads,
            vocabulary=self.vocab_size,
            context=min(self.max_position_embeddings, LONGEST_CONTEXT),
            epsilon=self.rms_norm_eps,
            tied=bool(self.tie_word_embeddings),
        )

    def speeds(self) -> NDArray[np.float64]:
        if self.rope.partial_rotary_factor not in (None, 1):
            raise Unsupported("partial_rotary_factor in rope_parameters", self.rope.partial_rotary_factor)
        return self.rope.speeds(self.rope_theta, self.shape().head_size)


class Llama(Family[LlamaConfig]):
    config_type: type[LlamaConfig] = LlamaConfig
    prefix, embedding, last_norm = "model.", "embed_tokens.weight", "norm"
    mlp_matrices = 3

    def begin(self, embedded: str, table: Tensor) -> str:
        self.sample = FirstTokens(table, self.shape)
        self.mlp_products: list[list[str]] = []
        return embedded

    def block(self, x: str, layer: int) -> str:
        x = self.graph.op("Add", x, self.attention(x, layer))
        return self.graph.op("Add", x, self.mlp(x, f"layers.{layer}"))

    def attention(self, x: str, layer: int) -> str:
        graph, shape, name = self.graph, self.shape, f"layers.{layer}.self_attn"
        q, kv = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
        widths = {f"{name}.q_proj": q, f"{name}.k_proj": kv, f"{name}.v_proj": kv}
        parts, bias = [self.matrix(part, shape.width, width) for part, width in widths.items()], self.qkv_bias(widths)
        output, norm = self.matrix(f"{name}.o_proj", q, shape.width), f"layers.{layer}.input_layernorm"
        self.sample.attend(self.gain(norm), parts[2], 0 if bias is None else bias[-kv:], output)

        qkv = graph.op("MatMul", self.norm(x, norm), np.hstack(parts))
        qk, v = graph.split(qkv if bias is None else graph.op("Add", qkv, bias), q + kv, kv)
        qk = graph.rotate(self.before_rotation(qk, name), self.config.speeds())
        return graph.op("MatMul", graph.attend(graph.op("Concat", qk, v, axis=2), layer), output)

    def qkv_bias(self, widths: dict[str, int]) -> Tensor | None:
        return None

    def before_rotation(self, qk: str, name: str) -> str:
        return qk

    def mlp(self, x: str, name: str) -> str:
        op, shape, norm = self.graph.op, self.shape, f"{name}.post_attention_layernorm"
        gate, up = (self.matrix(f"{name}.mlp.{part}_proj", shape.width, shape.inner) for part in ("gate", "up"))
        down = self.matrix(f"{name}.mlp.down_proj", shape.inner, shape.width)
        self.sample.mlp(self.gain(norm), gate, up, down)

        normed = self.norm(x, norm)
        products = [op("MatMul", normed, gate), op("MatMul", normed, up)]
        gated = op("Mul", op("QuickGelu", products[0], alpha=1.0), products[1])  # with alpha 1 this is SiLU
        products.append(op("MatMul", gated, down))
        self.mlp_products.append(products)
        return products[2]

    def delicate(self) -> list[str]:
        return [product for layer in self.sample.enormous_layers() for product in self.mlp_products[layer]]

    def norm(self, x: str, name: str) -> str:
        return self.graph.op("SimplifiedLayerNormalization", x, self.gain(name), epsilon=self.shape.epsilon)  # RMS norm
