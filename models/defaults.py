"""The sampler that a model gets where a request sets none, as each kind of file and server tells it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

GENERATION_CONFIG = "generation_config.json"

_COMMON = ("temperature", "top_k", "top_p", "min_p")
_PENALTIES = ("repeat_penalty", "presence_penalty", "frequency_penalty", "repeat_last_n")
_LLAMA_SERVER_KEYS = (
    *(*_COMMON, *_PENALTIES, "typical_p", "top_n_sigma", "dynatemp_range", "dynatemp_exponent"),
    *("xtc_probability", "xtc_threshold", "mirostat", "samplers"),
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"),
)
_OLLAMA = {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "repeat_last_n": 64}
_GGUF_PREFIX = "general.sampling."
_GGUF_KEYS = {key: key for key in (*_COMMON[1:], "xtc_probability", "xtc_threshold", "mirostat")} | {
    "temp": "temperature",
    "penalty_repeat": "repeat_penalty",
    "penalty_last_n": "repeat_last_n",
}


@dataclass(frozen=True)
class DefaultSampler:
    source: str  # where the settings were found, as the user is told
    settings: Mapping[str, Any] | None  # under the keys of a request; None if the source cannot be read
    has_order: bool = True  # whether the source is one program's, and so also fixes the order of the stages


def of_generation_config(config: Mapping[str, Any]) -> DefaultSampler:
    """Take the keys that vLLM applies. Like vLLM, this ignores `do_sample`."""
    return DefaultSampler(GENERATION_CONFIG, _picked(config, (*_COMMON, "repetition_penalty")), has_order=False)


def of_llama_server(params: Mapping[str, Any]) -> DefaultSampler:
    return DefaultSampler("llama-server's /props", _picked(params, _LLAMA_SERVER_KEYS))


def of_ollama(parameters: Mapping[str, Any]) -> DefaultSampler:
    """A model's own parameters go over Ollama's defaults."""
    return DefaultSampler("Ollama's parameters", _OLLAMA | _picked(parameters, (*_COMMON, *_PENALTIES, "typical_p")))


def of_gguf(metadata: Mapping[str, str], suppressed: Sequence[int] = ()) -> DefaultSampler:
    """`metadata` has each value as the text that llama.cpp prints. llama.cpp never draws the `suppressed` tokens."""
    settings = _picked({key: metadata.get(_GGUF_PREFIX + name) for name, key in _GGUF_KEYS.items()})
    if sequence := metadata.get(_GGUF_PREFIX + "sequence"):
        settings["samplers"] = [name.strip() for name in sequence.split(";")]
    if suppressed:
        settings["logit_bias"] = [[token, False] for token in suppressed]
    llamas_window = {"repeat_last_n": 64} if settings else {}  # this key also says that the order is llama.cpp's
    return DefaultSampler("the GGUF file", llamas_window | settings)


def _picked(values: Mapping[str, Any], keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    return {key: _plain(values[key]) for key in keys or values if values.get(key) is not None}


def _plain(value: Any) -> Any:
    """Return a number as it was typed: 0.8 for the float32 0.800000011920929, and for the text "0.800000"."""
    with suppress(ValueError):
        if isinstance(value, float | str):
            number = float(f"{float(value):.7g}")
            return int(number) if number.is_integer() else number if abs(number) < 1e308 else str(value)
    return value
