"""GPT-2: learned positions, LayerNorm, and a bias on every product."""

from typing import ClassVar

from tokenwalk.models.errors import InputError
from tokenwalk.models.families.config import (
    LONGEST_CONTEXT,
    Context,
    FamilyConfig,
    Flag,
    Implemented,
    Positive,
    Shape,
    Size,
    head_size,
)
from tokenwalk.models.families.family import Family, Tensor


class Gpt2Config(FamilyConfig, kw_only=True):
    n_layer: Size = 12
    n_embd: Size = 768
    n_inner: Size | None = None
    n_head: Size = 12
    vocab_size: Size = 50257
    n_positions: Context = 1024
    layer_norm_epsilon: Positive = 1e-5
    tie_word_embeddings: Flag = True

    implemented: ClassVar[Implemented] = {
        "architectures": (["GPT2LMHeadModel"], ["GPT2Model"]),
        "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
        "scale_attn_weights": (True,),
        "scale_attn_by_inverse_layer_idx": (False,),
        "add_cross_attention": (False,),
    }

    def shape(self) -> Shape:
        return Shape(
            layers=self.n_layer,
            width=self.n_embd,
            inner=self.n_inner or 4 * self.n_embd,
            heads=self.n_head,
            kv_heads=self.n_head,
            head_size=head_size(self.n_embd, self.n_head),
            vocabulary=self.vocab_size,
            context=min(self.n_positions, LONGEST_CONTEXT),
            epsilon=self.layer_norm_epsilon,
            tied=bool(self.tie_word_embeddings),
        )


class Gpt2(Family[Gpt2Config]):
    config_type = Gpt2Config
    prefix, embedding, last_norm = "transformer.", "wte.weight", "ln_f"

    def begin(self, embedded: str, table: Tensor) -> str:
        places = self.weights.take("wpe.weight", -1, self.shape.width)
        if len(places) < self.shape.context:
            raise InputError(
                f"wpe.weight of {self.weights.name} has the shape {places.shape}, "
                "too short for n_positions in its config.json"
            )
        return self.graph.op("Add", embedded, self.graph.op("Gather", places, self.graph.positions))

    def block(self, x: str, layer: int) -> str:
        op, name, width, inner = self.graph.op, f"h.{layer}", self.shape.width, self.shape.inner
        qkv = self.linear(self.norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn", width, 3 * width)
        x = op("Add", x, self.linear(self.graph.attend(qkv, layer), f"{name}.attn.c_proj", width, width))
        wide = op("FastGelu", self.linear(self.norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc", width, inner))
        return op("Add", x, self.linear(wide, f"{name}.mlp.c_proj", inner, width))

    def matrix(self, name: str, inputs: int, outputs: int) -> Tensor:
        return self.weights.take(f"{name}.weight", inputs, outputs)  # the other families store it transposed
