"""A sampler from Python's keywords, which are the command line's flags with underscores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tokenwalk.engine.limits import SEED
from tokenwalk.engine.sampling.sampler import TOKEN_ID, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.models.errors import InputError, Option


def sampler_from(keywords: Mapping[str, Any], base: Sampler | None = None) -> Sampler:
    """`base`, changed by the keywords that are not None. Any that is not a setting is refused."""
    sampler = base or Sampler()
    for name, value in sorted(keywords.items(), key=lambda item: item[0] != "preset"):  # a preset resets the order
        option, stage = Option(name), name.replace("_", "-")
        if name not in ("preset", "order", "seed") and (stage not in STAGES or "-" in name):
            raise InputError(option, " is not an option here")
        if value is None:
            continue
        if name in ("preset", "order"):
            sampler = _arranged(sampler, option, value)
        elif name == "seed":
            sampler = replace(sampler, seed=int(SEED.check(value, option)))
        elif stage != BIAS:
            sampler = sampler.with_value(stage, STAGES[stage].allowed.check(value, option))
        elif isinstance(value, Mapping):
            for token, bias in value.items():
                sampler = sampler.with_bias(
                    int(TOKEN_ID.parse(str(token), option)), STAGES[BIAS].allowed.check(bias, option)
                )
        else:
            raise InputError(option, " must map token ids to values, as {640: -5}")
    return sampler


def _arranged(sampler: Sampler, option: Option, value: object) -> Sampler:
    try:
        if option == "preset":
            return sampler.with_preset(str(value))
        names = value if isinstance(value, Sequence) and not isinstance(value, str) else str(value).split(",")
        return sampler.with_order([str(name).strip().replace("_", "-") for name in names])
    except InputError as error:
        raise InputError(option, str(error).removeprefix(option)) from None
