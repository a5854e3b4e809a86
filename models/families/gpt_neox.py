"""GPT-NeoX and Pythia: rotary positions on a part of each head, and attention beside the MLP rather than before it."""

from typing import ClassVar, Literal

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
    head_size,
)
from tokenwalk.models.families.family import Family, Tensor
from tokenwalk.models.families.rotary import RotaryConfig, Share


class GptNeoXConfig(RotaryConfig, kw_only=True):
    num_hidden_layers: Size
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    vocab_size: Size
    max_position_embeddings: Context = 2048
    layer_norm_eps: Positive = 1e-5
    tie_word_embeddings: Flag = False
    use_parallel_residual: Flag = True
    attention_bias: Flag = True
    hidden_act: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast"] = "gelu"
    rotary_emb_base: Positive = 10000.0
    rotary_pct: Share = 0.25

    implemented: ClassVar[Implemented] = {"architectures": (["GPTNeoXForCausalLM"],)}

    def shape(self) -> Shape:
        return Shape(
            layers=self.num_hidden_layers,
            width=self.hidden_size,
            inner=self.intermediate_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_attention_heads,
            head_size=head_size(self.hidden_size, self.num_attention_heads),
            vocabulary=self.vocab_size,
            context=min(self.max_position_embeddings, LONGEST_CONTEXT),
            epsilon=self.layer_norm_eps,
            tied=bool(self.tie_word_embeddings),
        )

    def speeds(self) -> NDArray[np.float64]:
        share = self.rope.partial_rotary_factor or self.rotary_pct
        channels = int(self.shape().head_size * share)
        if channels % 2 or not channels:
            raise Unsupported("rotary_pct or partial_rotary_factor", share)
        return self.rope.speeds(self.rotary_emb_base, channels)


class GptNeoX(Family[GptNeoXConfig]):
    config_type = GptNeoXConfig
    prefix, embedding, last_norm = "gpt_neox.", "embed_in.weight", "final_layer_norm"
    heads = ("embed_out.weight", "lm_head.weight")
    centre_head = True  # Pythia's logits all lie near 1,000

    def begin(self, embedded: str, table: Tensor) -> str:
        self.qkv_products: list[str] = []
        return embedded

    def block(self, x: str, layer: int) -> str:
        op, name, width, inner = self.graph.op, f"layers.{layer}", self.shape.width, self.shape.inner
        attended = op("Add", x, self.attention(self.norm(x, f"{name}.input_layernorm"), layer))
        normed = self.norm(x if self.config.use_parallel_residual else attended, f"{name}.post_attention_layernorm")
        gelu = "Gelu" if self.config.hidden_act == "gelu" else "FastGelu"
        wide = op(gelu, self.linear(normed, f"{name}.mlp.dense_h_to_4h", width, inner))
        return op("Add", attended, self.linear(wide, f"{name}.mlp.dense_4h_to_h", inner, width))

    def attention(self, x: str, layer: int) -> str:
        graph, name, width = self.graph, f"layers.{layer}.attention", self.shape.width
        qkv = graph.op("MatMul", x, self.regroup(self.matrix(f"{name}.query_key_value", width, 3 * width)))
        self.qkv_products.append(qkv)
        if biased := bool(self.config.attention_bias):
            qkv = graph.op("Add", qkv, self.regroup(self.weights.take(f"{name}.query_key_value.bias", 3 * width)))
        qk, v = graph.split(qkv, 2 * width, width)
        qkv = graph.op("Concat", graph.rotate(qk, self.config.speeds()), v, axis=2)
        return self.linear(graph.attend(qkv, layer), f"{name}.dense", width, width, bias=biased)

    def delicate(self) -> list[str]:
        return self.qkv_products  # rounding them doubles Pythia-70m's divergence from fp32

    def regroup(self, fused: Tensor) -> Tensor:
        """From each head's query, key and value together, to all queries, all keys and all values."""
        return fused.reshape(-1, self.shape.heads, 3, self.shape.head_size).swapaxes(1, 2).reshape(fused.shape)
