"""The options that give checks: one for each kind."""

from dataclasses import dataclass
from typing import Any, TypeVar

from tokenwalk.engine import limits
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.kinds import keywords, rule_of
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import several
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import Option

T = TypeVar("T")


def _with_an_option_for_each_kind(options: type[T]) -> type[T]:
    for name, kind in keywords().items():
        rule = rule_of(kind)
        help = rule.help if kind == rule.kind else rule.opposite_help
        if rule.placeholder:
            declared = option(() if rule.repeats else None, help, placeholder=rule.placeholder, kind="other")
        else:
            declared = option(False, help)
        options.__annotations__[name] = Any
        setattr(options, name, declared)
    return options


@dataclass(frozen=True, kw_only=True)
@_with_an_option_for_each_kind
class CheckOptions(WalkOptions):
    """A walk must pass every check that is given."""

    max_tokens: int | None = option(
        None,
        f"the length of each walk (default {limits.DEFAULT_LENGTH}; in a chat, to the end of the turn)",
        limits.LENGTH,
        label="tokens",
    )

    def checks(self, warn: Warn) -> tuple[Check, ...]:
        found = [Check.read(kind, value, warn) for name, kind in keywords().items() for value in self._values(name)]
        Judge([check for check in found if "{{" not in check.text])  # refuses a bad one; the others await their rows
        return tuple(found)

    def _values(self, name: str) -> list[Any]:
        flag, value = self.flags()[name], getattr(self, name)
        if flag.repeats:
            return several(value)
        return [] if value is flag.default else [value]


def _check_options() -> tuple[str, ...]:
    *others, last = map(Option, keywords())
    separated = [part for name in others for part in (name, ", ")]
    return (*separated[:-1], " or ", last)


CHECK_OPTIONS = _check_options()  # for a message
