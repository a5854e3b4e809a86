"""The options of the sampler, and of the length of walks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from tokenwalk.engine import limits
from tokenwalk.engine.inputs.sources import Schema, Warn
from tokenwalk.engine.options.prompt import KeepOption, PromptOptions
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.declaration import Stage
from tokenwalk.models.errors import Option


@dataclass(frozen=True, kw_only=True)
class ConstraintOptions(PromptOptions):
    regex: str | None = None
    schema: Schema | None = None

    def settings(self, warn: Warn) -> dict[str, Any]:
        return {name: value for name in _SETTINGS if (value := getattr(self, name, None)) is not None}


@dataclass(frozen=True, kw_only=True)
class SamplerOptions(ConstraintOptions):
    """The stages declare these settings' flags, help and ranges. They are named here for type checkers."""

    ban_text: str | Sequence[str] | None = None
    logit_bias: Mapping[int, float] | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    dry_multiplier: float | None = None
    dry_base: float | None = None
    dry_allowed_length: int | None = None
    dry_penalty_last_n: int | None = None
    no_repeat_ngram: int | None = None
    temperature: float | None = None
    dynatemp_range: float | None = None
    dynatemp_exp: float | None = None
    top_n_sigma: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    typical_p: float | None = None
    xtc_probability: float | None = None
    xtc_threshold: float | None = None
    seed: int | None = None
    preset: str | None = None
    order: str | Sequence[str] | None = None
    stages: Sequence[Stage] | None = None  # a user's own
    stage_settings: Mapping[str, float] = field(default_factory=dict)  # and theirs

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """An unknown keyword may be a setting of a user's own stage, so it is left for the sampler to refuse."""
        unknown = {name: keywords.pop(name) for name in keywords.keys() - {each.name for each in fields(cls)}}
        return cls(*arguments, stage_settings=unknown, **keywords)

    def settings(self, warn: Warn) -> dict[str, Any]:
        return super().settings(warn) | dict(self.stage_settings)


_SETTINGS = {each.name for each in fields(SamplerOptions)} - {each.name for each in fields(PromptOptions)}
_SETTINGS = (_SETTINGS - {"stage_settings"}) | {"max_tokens"}


@dataclass(frozen=True, kw_only=True)
class WalkOptions(SamplerOptions, KeepOption):
    max_tokens: int | None = option(
        None, f"the length of each walk (default {limits.DEFAULT_LENGTH})", limits.LENGTH, label="tokens"
    )
    stop: str | Sequence[str] | None = option((), "end a walk at this text", placeholder="S", label="stop")

    def settings(self, warn: Warn) -> dict[str, Any]:
        if escape := re.search(r"\\[ntr]", "\0".join(self.stop or ())):
            hint = f" holds a backslash and a letter, not what {escape[0]} stands for; in a shell, write $'{escape[0]}'"
            warn(Option("stop"), hint)
        return super().settings(warn) | ({"stop": self.stop} if self.stop else {})
