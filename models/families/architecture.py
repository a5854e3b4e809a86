"""What a config.json asks for, refusing by name whatever the exporter does not implement."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tokenwalk.models.errors import InputError, Option

LONGEST_CONTEXT = 8192  # attention reads the whole pool on every pass, so a CPU gains nothing from more
_LARGEST_SIZE = 1 << 21  # of any dimension, the vocabulary included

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
    if family is None:
        raise InputError(f"the config.json of {name} has no model_type")
    if not isinstance(family, str) or family not in _IMPLEMENTED:
        raise InputError(f"{name} has the architecture {family!r}; only {' and '.join(_IMPLEMENTED)} run locally")
    for option, allowed in (_IMPLEMENTED[family] | _NEVER).items():
        if config.get(option) is not None and config[option] not in allowed:
            raise _not_implemented(name, option, config[option])

    def read(option: str, default: object, wanted: str, fits: Callable[[Any], bool]) -> Any:
        value = default if config.get(option) is None else config[option]
        if not fits(value):
            found = "but is missing" if value is None else f"not {value!r:.40}"
            raise InputError(f"{option} in the config.json of {name} must be {wanted}, {found}")
        return value

    def size(option: str, default: int | None = None, least: int = 1) -> Any:
        wanted = f"a whole number from {least} to {_LARGEST_SIZE:,}"
        return read(option, default, wanted, lambda value: type(value) is int and least <= value <= _LARGEST_SIZE)

    def real(option: str, default: float) -> float:
        return float(read(option, default, "a positive number", lambda x: type(x) in (int, float) and 0 < x < 1e38))

    def flag(option: str, default: bool) -> bool:
        return bool(read(option, default, "true or false", lambda value: value in (True, False)))

    if family == "gpt2":
        width, heads = size("n_embd", 768), size("n_head", 12)
        if width % heads:
            raise InputError(f"n_embd in the config.json of {name} does not divide among its {heads} attention heads")
        shape = Architecture(
            family=family,
            layers=size("n_layer", 12),
            width=width,
            inner=size("n_inner", 4 * width),
            heads=heads,
            kv_heads=heads,
            head_size=width // heads,
            vocabulary=size("vocab_size", 50257),
            context=min(size("n_positions", 1024, least=2), LONGEST_CONTEXT),
            epsilon=real("layer_norm_epsilon", 1e-5),
            tied=flag("tie_word_embeddings", True),
        )
    else:
        config = config | _rotary_options(config, name)
        width, heads = size("hidden_size"), size("num_attention_heads")
        shape = Architecture(
            family=family,
            layers=size("num_hidden_layers"),
            width=width,
            inner=size("intermediate_size"),
            heads=heads,
            kv_heads=size("num_key_value_heads", heads),
            head_size=size("head_dim", width // heads),
            vocabulary=size("vocab_size"),
            context=min(size("max_position_embeddings", 2048, least=2), LONGEST_CONTEXT),
            epsilon=real("rms_norm_eps", 1e-6),
            tied=flag("tie_word_embeddings", False),
            rope_theta=real("rope_theta", 10000),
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
        "Run the model on llama-server and pass ",
        Option("model"),
        " http://HOST:PORT.",
    )
