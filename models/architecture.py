"""What a config.json asks for, refusing by name whatever the exporter does not implement."""

from dataclasses import dataclass
from typing import Any

from tokenwalk.models.errors import InputError

LONGEST_CONTEXT = 8192  # attention reads the whole pool on every pass, so a CPU gains nothing from more

# For each family, the options that change the arithmetic and the values that we implement. Absent is always fine.
_IMPLEMENTED: dict[str, dict[str, tuple[object, ...]]] = {
    "gpt2": {
        "architectures": (["GPT2LMHeadModel"], ["GPT2Model"]),
        "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
        "scale_attn_weights": (True,),
        "scale_attn_by_inverse_layer_idx": (False,),
        "add_cross_attention": (False,),
    },
    "llama": {
        "architectures": (["LlamaForCausalLM"], ["LLaMAForCausalLM"]),
        "hidden_act": ("silu", "swish"),
        "attention_bias": (False,),
        "mlp_bias": (False,),
        "rope_interleaved": (False,),
        "partial_rotary_factor": (1,),
        "sliding_window": (),
    },
}
_NEVER: dict[str, tuple[object, ...]] = {"quantization_config": (), "auto_map": (), "pruned_heads": ({},)}


@dataclass(frozen=True)
class Architecture:
    family: str
    layers: int
    width: int
    inner: int  # the width inside the MLP
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int
    epsilon: float
    tied: bool
    rope_theta: float = 0.0


def read_architecture(config: dict[str, Any], name: str) -> Architecture:
    if not config:
        raise InputError(f"{name} has no config.json")
    family = config.get("model_type")
    if not isinstance(family, str) or family not in _IMPLEMENTED:
        raise InputError(f"{name} has the architecture {family!r}; only {' and '.join(_IMPLEMENTED)} run locally")
    for option, allowed in (_IMPLEMENTED[family] | _NEVER).items():
        if config.get(option) is not None and config[option] not in allowed:
            raise _not_implemented(name, option, config[option])

    def positive(option: str, default: float | None = None, kinds: tuple[type, ...] = (int,)) -> Any:
        value = default if config.get(option) is None else config[option]
        if type(value) not in kinds or not value > 0:  # type: ignore[operator]
            raise InputError(f"{option} in the config.json of {name} must be a positive number, not {value!r}")
        return value

    if family == "gpt2":
        width, heads = positive("n_embd", 768), positive("n_head", 12)
        shape = Architecture(
            family=family,
            layers=positive("n_layer", 12),
            width=width,
            inner=positive("n_inner", 4 * width),
            heads=heads,
            kv_heads=heads,
            head_size=width // heads,
            vocabulary=positive("vocab_size", 50257),
            context=min(positive("n_positions", 1024), LONGEST_CONTEXT),
            epsilon=positive("layer_norm_epsilon", 1e-5, (float,)),
            tied=bool(config.get("tie_word_embeddings", True)),
        )
    else:
        config = config | _rotary_options(config, name)
        width, heads = positive("hidden_size"), positive("num_attention_heads")
        shape = Architecture(
            family=family,
            layers=positive("num_hidden_layers"),
            width=width,
            inner=positive("intermediate_size"),
            heads=heads,
            kv_heads=positive("num_key_value_heads", heads),
            head_size=positive("head_dim", width // heads),
            vocabulary=positive("vocab_size"),
            context=min(positive("max_position_embeddings", 2048), LONGEST_CONTEXT),
            epsilon=positive("rms_norm_eps", 1e-6, (float,)),
            tied=bool(config.get("tie_word_embeddings", False)),
            rope_theta=positive("rope_theta", 10000, (int, float)),
        )
    if shape.head_size % 8 or not shape.head_size or shape.heads % shape.kv_heads:
        raise _not_implemented(name, "attention heads", f"{shape.heads}/{shape.kv_heads} of size {shape.head_size}")
    return shape


def _rotary_options(config: dict[str, Any], name: str) -> dict[str, Any]:
    """Plain rotary positions only. Newer configs nest `rope_theta` in `rope_parameters`."""
    found = {}
    for option in ("rope_scaling", "rope_parameters"):
        rope = config.get(option) or {}
        plain = {"rope_type": "default", "type": "default", "partial_rotary_factor": 1}
        if not isinstance(rope, dict) or any(key != "rope_theta" and plain.get(key) != rope[key] for key in rope):
            raise _not_implemented(name, option, rope)
        if "rope_theta" in rope:
            found["rope_theta"] = rope["rope_theta"]
    return found


def _not_implemented(name: str, option: str, value: object) -> InputError:
    return InputError(
        f"{name} sets {option} to {value!r:.160}, which tokenwalk does not implement. "
        "Run the model on llama-server and pass --model http://HOST:PORT."
    )
