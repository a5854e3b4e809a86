"""A user's own stages: made from a plain function, and found among the installed packages."""

import inspect
import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, overload

import numpy as np

from tokenwalk.engine.distribution import Floats
from tokenwalk.engine.limits import Range
from tokenwalk.engine.sampling.declaration import Faulty, Stage
from tokenwalk.engine.sampling.parameters import Number, steps
from tokenwalk.engine.sampling.stages import STAGES
from tokenwalk.models.errors import InputError, TokenwalkWarning

GROUP = "tokenwalk.stages"
NAME = re.compile(r"[a-z][a-z0-9-]{0,63}")
Function = Callable[..., Any]

# What stands beside a stage's names, as a flag, a keyword or a control.
_OPTIONS = (
    "add after baseline best-of bos by cases chat echo encoding file for force grammar help ids in-flight job json "
    "jsonl keep layers logprobs match match-json match-schema max-tokens messages min-pass model n not-match order "
    "output precision preset project prompt rank-by rather-than reply resume run seed served server-draws special "
    "stage-settings stages stop stride summary system target text threads tokenizer top tree vary verbatim "
    "check expected max-requests tolerance "
)
_ROUND_NUMBERS = (0, *(float(f"{digit}e{power}") for power in range(-4, 3) for digit in (1, 2, 5)))


@overload
def stage(function: Function, /) -> Stage: ...
@overload
def stage(**values: Sequence[float]) -> Callable[[Function], Stage]: ...
def stage(function: Function | None = None, /, **values: Sequence[float]) -> Stage | Callable[[Function], Stage]:
    """Make a sampler stage of a function from logits to logits, in which -inf removes a token.

    The function takes the logits of the whole vocabulary, then numbers with defaults, and `context` if it needs the
    text so far. The first number has the stage's name as its flag and keyword, and its default is "off". The first
    line of the docstring is the stage's help.

    A keyword here limits the number of that name: `(low, high)`, or all the values that its control steps through.
    """
    return partial(_declare, values=values) if function is None else _declare(function, values)


def _declare(function: Function, values: dict[str, Sequence[float]]) -> Stage:
    name = function.__name__.replace("_", "-").lower()
    arguments = list(inspect.signature(function).parameters.values())[1:]
    numbers = {each.name: each.default for each in arguments if each.name != "context"}
    if not numbers or not all(type(default) in (int, float) for default in numbers.values()):
        raise InputError(f"the stage {name} must take the logits and then one or more numbers, each with a default")
    if unknown := values.keys() - numbers.keys():
        raise InputError(f"the stage {name} has no parameter {min(unknown)}")
    help = (inspect.getdoc(function) or "a stage of your own").partition("\n")[0].rstrip(".")
    parameters = []
    for index, (key, default) in enumerate(numbers.items()):
        flag = f"{name}-{key.replace('_', '-').lower()}" if index else name
        if not NAME.fullmatch(flag):
            raise InputError(f"{flag!r} cannot be a flag: name the stage with ASCII letters, digits and _")
        whole = next(each.annotation for each in arguments if each.name == key) in (int, "int")
        parameters.append(_number(flag, default, f"{key} of {name}" if index else help, values.get(key), whole))

    def apply(logits: Floats, *given: Any) -> Floats:
        keywords = dict(zip([*numbers, "context"], given, strict=False))
        return _guarded(name, logits, partial(function, **keywords))

    apply.__doc__ = help
    return Stage(name, apply, tuple(parameters), "context" if len(numbers) < len(arguments) else "ids")


def _number(name: str, default: float, help: str, values: Sequence[float] | None, whole: bool) -> Number:
    allowed = Range(min(values), max(values), whole) if values else Range(-math.inf, whole=whole)
    if values and len(values) == 2 and 0 < allowed.high - allowed.low < math.inf:
        values = steps(allowed.low, allowed.high, (allowed.high - allowed.low) / 20)
    elif not values or len(values) == 2:
        values = _ROUND_NUMBERS
    notches = {round(value) if whole else value for value in values if allowed.low <= value <= allowed.high}
    return Number(
        name, allowed.check(default, f"the default of {name}"), help, allowed, tuple(sorted({default, *notches}))
    )


def _guarded(name: str, logits: Floats, function: Callable[[Floats], Any]) -> Floats:
    """The function's result, if it is logits. It gets a copy, and cannot bring back a token that was removed."""
    try:
        result = np.asarray(function(logits.copy()))
    except (Exception, SystemExit) as error:
        raise Faulty(f"the stage {name} raised {error!r:.200}") from error
    if result.shape != logits.shape or result.dtype.kind not in "fi":
        raise Faulty(f"the stage {name} returned {result.dtype} of shape {result.shape}, not {len(logits):,} logits")
    result = np.where(logits > -np.inf, result.astype(np.float64), -np.inf)
    if not result.max() < np.inf:
        raise Faulty(f"the stage {name} returned {'NaN' if np.isnan(result).any() else 'infinity'}")
    return np.where(result > -np.inf, result.clip(-1e100, 1e100), -np.inf)  # so that no later stage overflows


def check_distinct(new: Stage, others: dict[str, Stage]) -> None:
    taken = {*_OPTIONS.split(), *others, *(each.name for other in others.values() for each in other.parameters)}
    if clash := taken.intersection(each.name for each in new.parameters):
        raise InputError(f"the stage {new.name} needs another name, since {min(clash)} is an option already")


@cache
def installed() -> dict[str, Stage]:
    """The stages that packages offer. One that cannot be loaded is named and left out."""
    from importlib.metadata import entry_points

    found: dict[str, Stage] = {}
    for entry in entry_points(group=GROUP):
        try:
            if not isinstance(offered := entry.load(), Stage):
                raise InputError("it lacks the decorator @tokenwalk.stage")
            check_distinct(offered, STAGES | found)
            found[offered.name] = offered
        except (Exception, SystemExit) as error:
            warnings.warn(TokenwalkWarning(f"the stage {entry.value} is left out: {error}"), stacklevel=1)
    return found
