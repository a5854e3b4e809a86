"""How other samplers order their stages, and which tokens their penalties count. A preset never sets a value."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    order: tuple[str, ...]
    help: str
    generated_only: frozenset[str] = frozenset()  # the penalties that do not count the prompt
    last: int | None = None  # penalties count only this many tokens


_FIRST = ("logit-bias", "repetition-penalty", "presence-penalty", "frequency-penalty")
_USUAL = (*_FIRST, "temperature", "top-k", "top-p", "min-p", "typical-p")

PRESETS = {
    "default": Preset(_USUAL, "penalties count the whole text"),
    "transformers": Preset(_USUAL, "penalties count the whole text"),
    "vllm": Preset(
        (*_FIRST, "temperature", "min-p", "top-k", "top-p", "typical-p"),
        "two penalties skip the prompt",
        generated_only=frozenset({"presence-penalty", "frequency-penalty"}),
    ),
    "llama.cpp": Preset(
        (*_FIRST, "top-k", "typical-p", "top-p", "min-p", "temperature"),
        "penalties count the last 64",
        last=64,
    ),
}
