"""Every combination of several values of some settings."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.errors import InputError

MOST = 256  # combinations
Axis = tuple[str, Sequence[Any]]  # a setting, and its values as typed or as Python has them


class Variant(NamedTuple):
    label: str  # as "temperature 0.7, top-p 0.9"; empty if nothing varies
    sampler: Sampler
    varied: dict[str, Any]  # by keyword; a value that is no number is its text


def parse_axis(text: str) -> Axis:
    name, equals, values = text.partition("=")
    if not (equals and name.strip() and values.strip()):
        raise InputError(f"write a setting and its values, as temperature=0.5,1, not {text!r:.40}")
    if re.fullmatch(r"(\s*0,\d+\b[;,]?){2,}", values):
        raise InputError(f"write {values:.40} with decimal points, and commas between the values")
    spaces_count = re.search("regex|ban.text", name, re.I)
    return name, [value if spaces_count else value.strip() for value in values.split(",")]


def grid(base: Sampler, axes: Sequence[Axis]) -> list[Variant]:
    """The last axis changes fastest."""
    names = [name.strip().lstrip("-").lower().replace("_", "-") for name, _ in axes]
    if len(set(names)) < len(names):
        raise InputError("a setting is named twice")
    if not 0 < math.prod(len(values) for _, values in axes) <= MOST:
        raise InputError(f"there must be from 1 to {MOST} combinations")
    found = []
    for values in itertools.product(*(values for _, values in axes)):
        sampler = base
        for name, value in zip(names, values, strict=True):
            typed = isinstance(value, str)
            sampler = (
                sampler.with_text(name, value) if typed else sampler_from({name.replace("-", "_"): value}, sampler)
            )
        given = dict(zip(names, values, strict=True))
        label = ", ".join(f"{name} {value}" for name, value in given.items())
        varied = {name.replace("-", "_"): _number_or_text(value) for name, value in given.items()}
        found.append(Variant(label, sampler, varied))
    return found


def _number_or_text(value: object) -> float | str:
    try:
        return float(str(value))
    except ValueError:
        return str(value)
