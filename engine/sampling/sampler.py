"""A sampler's settings: a value for each stage, their order, and the seed."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tokenwalk.engine.limits import SEED, Range, plain
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.models.errors import InputError


@dataclass(frozen=True)
class Preset:
    """How another sampler orders its stages, and which tokens its penalties count. It never sets a value."""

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


TOKEN_ID = Range(0, 2**31 - 1, whole=True)


def random_seed() -> int:
    return secrets.randbelow(1_000_000)  # short enough to read off the screen


@dataclass(frozen=True)
class Sampler:
    values: tuple[tuple[str, float], ...] = ()  # only the stages that are on
    biases: tuple[tuple[int, float], ...] = ()
    preset: str = "default"
    order: tuple[str, ...] = PRESETS["default"].order
    seed: int = 0

    def value(self, stage: str) -> float:
        return dict(self.values).get(stage, STAGES[stage].off)

    def bias(self, token: int) -> float:
        return dict(self.biases).get(token, 0.0)

    @property
    def active(self) -> list[str]:
        """The stages that are on, in the order in which they run."""
        on = dict(self.values)
        return [stage for stage in self.order if stage in on or (stage == BIAS and self.biases)]

    def with_value(self, stage: str, value: float) -> Self:
        values = dict(self.values) | {stage: STAGES[stage].allowed.check(value, stage)}
        return replace(self, values=tuple(sorted(item for item in values.items() if item[1] != STAGES[item[0]].off)))

    def with_bias(self, token: int, bias: float) -> Self:
        biases = dict(self.biases) | {token: STAGES[BIAS].allowed.check(bias, BIAS)}
        return replace(self, biases=tuple(sorted(item for item in biases.items() if item[1])))

    def without(self, stage: str) -> Self:
        return replace(self, biases=()) if stage == BIAS else self.with_value(stage, STAGES[stage].off)

    def with_preset(self, name: str) -> Self:
        if name not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {name!r:.40}")
        return replace(self, preset=name, order=PRESETS[name].order)

    def with_order(self, stages: Sequence[str]) -> Self:
        """The named stages take each other's places, in this order. The others stay where they are."""
        for index, stage in enumerate(stages):
            if stage not in self.order:
                raise InputError(f"order names {stage!r:.40}, which is not one of {', '.join(STAGES)}")
            if stage in stages[:index]:
                raise InputError(f"order names {stage} twice")
        named = iter(stages)
        return replace(self, order=tuple(next(named) if stage in stages else stage for stage in self.order))

    def describe(self, stage: str) -> str:
        return f"{BIAS} on {len(self.biases)}" if stage == BIAS else f"{stage} {plain(self.value(stage))}"

    def flags(self) -> str:
        """The command-line flags that give these settings."""
        words = [] if self.preset == "default" else [f"--preset {self.preset}"]
        words += [f"--{self.describe(stage)}" for stage in self.active if stage != BIAS]
        words += [f"--{BIAS} {token}={plain(bias)}" for token, bias in self.biases]
        if self.active != self.with_preset(self.preset).active:
            words.append(f"--order {','.join(self.active)}")
        return " ".join([*words, f"--seed {self.seed}"])

    def saved(self) -> dict[str, Any]:
        """The settings as saved files and the config file have them. Defaults are left out."""
        form: dict[str, Any] = {"seed": self.seed, **dict(self.values)}
        if self.biases:
            form[BIAS] = {str(token): bias for token, bias in self.biases}
        if self.preset != "default":
            form["preset"] = self.preset
        if self.order != PRESETS[self.preset].order:
            form["order"] = list(self.order)
        return form

    def updated(self, form: object) -> Self:
        """These settings, changed by those in a saved form. An error starts with the key at fault."""
        if not isinstance(form, dict):
            raise InputError("settings must be a table of names and values")
        sampler = self.with_preset(str(form["preset"])) if "preset" in form else self
        for key, value in form.items():
            if key == "seed":
                sampler = replace(sampler, seed=int(SEED.check(value, key)))
            elif key == "order":
                if not isinstance(value, list):
                    raise InputError("order must be a list of stages")
                sampler = sampler.with_order(value)
            elif key == BIAS:
                if not isinstance(value, dict):
                    raise InputError(f"{BIAS} must be a table of token ids and values")
                for token, bias in value.items():
                    sampler = sampler.with_bias(int(TOKEN_ID.parse(token, f"{BIAS} id")), bias)
            elif key in STAGES:
                sampler = sampler.with_value(key, value)
            elif key != "preset":
                raise InputError(f"{key:.40} is not a setting; there are {', '.join(STAGES)}, preset, order and seed")
        return sampler
