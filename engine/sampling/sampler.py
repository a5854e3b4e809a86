"""A sampler's settings: the values of its stages' parameters, their order, and the seed."""

import secrets
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from tokenwalk.engine.limits import SEED
from tokenwalk.engine.sampling.declaration import Stage
from tokenwalk.engine.sampling.grammar import CONSTRAINTS, grammar
from tokenwalk.engine.sampling.parameters import Number, Parameter
from tokenwalk.engine.sampling.plugins import NAME, check_distinct, installed
from tokenwalk.engine.sampling.presets import PRESETS as PRESETS
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.models.errors import InputError

_PARAMETERS = {each.name: (stage, each) for stage in STAGES.values() for each in stage.parameters}


def random_seed() -> int:
    return secrets.randbelow(1_000_000)  # short enough to read off the screen


@dataclass(frozen=True)
class Sampler:
    values: tuple[tuple[str, Any], ...] = ()  # by parameter; only those that differ from their defaults
    preset: str = "default"
    order: tuple[str, ...] = PRESETS["default"].order  # a user's own stage joins its end once it is used
    seed: int = 0
    own: tuple[Stage, ...] = ()  # stages that were passed in Python, not installed
    # The user's stages that have failed under these settings, and how, so that the app can switch them off.
    faults: dict[str, str] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def stages(self) -> dict[str, Stage]:
        """All that can be switched on."""
        return STAGES | installed() | {stage.name: stage for stage in self.own}

    def stage(self, name: str) -> Stage:
        return STAGES.get(name) or self.stages[name]

    def find(self, name: str) -> tuple[Stage, Parameter] | None:
        """The parameter of this name, with its stage."""
        if name in _PARAMETERS:
            return _PARAMETERS[name]
        stages = self.stages.values()
        return next(((stage, each) for stage in stages for each in stage.parameters if each.name == name), None)

    def parameter(self, name: str) -> Parameter:
        if found := self.find(name):
            return found[1]
        names = ", ".join(each.name for stage in self.stages.values() for each in stage.parameters)
        raise InputError(f"{name:.40} is not a setting; there are {names}, preset, order and seed")

    def value(self, name: str) -> Any:
        return self._by_name.get(name, self.parameter(name).default)

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        return dict(self.values)

    def arguments(self, stage: str) -> list[Any]:
        return [self.value(each.name) for each in self.stage(stage).parameters]

    @property
    def biases(self) -> tuple[tuple[int, float], ...]:
        return self.value(BIAS)  # type: ignore[no-any-return]

    def bias(self, token: int) -> float:
        return dict(self.biases).get(token, 0.0)

    @property
    def is_greedy(self) -> bool:
        """Whether the temperature is 0. A top-k of 1 does not count, since many servers ignore it."""
        return not (self.value("temperature") or self.value("dynatemp-range"))

    @cached_property
    def active(self) -> list[str]:
        """The stages that are on, in the order in which they run."""
        found = filter(None, (self.find(name) for name, _ in self.values))
        on = {stage.name for stage, parameter in found if stage.can_switch(parameter)}
        return [name for name in self.order if name in on]

    @property
    def constraints(self) -> list[str]:
        return [name for name in self.active if name in CONSTRAINTS]

    @property
    def missing(self) -> list[str]:
        """The settings of stages that are not installed. They are kept, and do nothing."""
        return [name for name, _ in self.values if not self.find(name)]

    def as_run(self) -> Self:
        """These settings less the `missing` ones, so that no draw is recorded under a stage that did not run."""
        if not self.missing:
            return self
        values = tuple((name, value) for name, value in self.values if self.find(name))
        return replace(self, values=values, order=tuple(name for name in self.order if name in self.stages))

    def with_stages(self, stages: Iterable[Stage]) -> Self:
        """Make a user's stages known. One of them takes the place of an installed stage of its name."""
        own: dict[str, Stage] = {}
        for stage in dict.fromkeys((*self.own, *stages)):
            check_distinct(stage, STAGES | own)
            own[stage.name] = stage
        return replace(self, own=tuple(own.values()))

    def with_value(self, name: str, form: object) -> Self:
        """Set a parameter, given as a saved form has it. One that repeats, such as a bias, is added to."""
        return self._with(name, self.parameter(name).read(form, self.value(name)))

    def with_text(self, name: str, text: str) -> Self:
        """Change any one setting, given as it is typed. An error starts with its name."""
        if name == "seed":
            return replace(self, seed=int(SEED.parse(text, name)))
        if name == "preset":
            return self.with_preset(text.strip())
        if name == "order":
            return self.with_order([stage.strip() for stage in text.split(",")])
        return self.updated({name: self.parameter(name).parse(text)})

    def with_bias(self, token: int, bias: float) -> Self:
        return self.with_value(BIAS, {token: bias})

    def reset(self, name: str) -> Self:
        return self._with(name, self.parameter(name).default)

    def without(self, stage: str) -> Self:
        sampler = self
        for each in self.stage(stage).parameters:
            sampler = sampler.reset(each.name)
        return sampler

    def _with(self, name: str, value: object) -> Self:
        values = {key: old for key, old in self.values if key != name}
        if value != self.parameter(name).default:
            values[name] = value
        return replace(self, values=tuple(sorted(values.items())))._in_order(self.order)

    def _in_order(self, order: Sequence[str]) -> Self:
        """Equal settings have one order: a user's stage is in it only if it has a value or has been moved."""
        used = self._used()
        order = [*order, *(name for name in used if name not in order)]
        while order[-1] not in STAGES and order[-1] not in used and order[-1] in self.stages:
            order.pop()
        return replace(self, order=tuple(order))

    def _used(self) -> list[str]:
        """The user's stages that have a value."""
        return sorted({found[0].name for name, _ in self.values if (found := self.find(name))} - STAGES.keys())

    def with_preset(self, name: str) -> Self:
        if name not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {name!r:.40}")
        return replace(self, preset=name)._in_order(PRESETS[name].order)

    def with_order(self, stages: Sequence[str]) -> Self:
        """The named stages take each other's places, in this order. The others stay where they are."""
        for index, stage in enumerate(stages):
            if stage not in self.order and stage not in list(self.stages):
                raise InputError(f"order names {stage!r:.40}, which is not one of {', '.join(self.stages)}")
            if stage in stages[:index]:
                raise InputError(f"order names {stage} twice")
        named = iter(stages)
        places = dict.fromkeys((*self.order, *stages))
        return self._in_order([next(named) if stage in stages else stage for stage in places])

    def describe(self, stage: str) -> str:
        first, *others = self.stage(stage).parameters
        words = [stage, first.show(self.value(first.name))]
        for each in others:
            if (value := self.value(each.name)) != each.default:
                words += [each.name.removeprefix(f"{stage}-"), each.show(value)]
        return " ".join(words)

    def flags(self) -> str:
        """The command-line flags that give these settings."""
        words = [] if self.preset == "default" else [f"--preset {self.preset}"]
        for stage in sorted(self.active, key=BIAS.__eq__):  # the biases, which can be many, come last
            for each in self.stage(stage).parameters:
                for text in each.typed(self.value(each.name)) if each.name in self._by_name else []:
                    joint = "=" if text.startswith("-") and not isinstance(each, Number) else " "
                    words.append(f"--{each.name}{joint}{shlex.quote(text)}")
        if self.active != self.with_preset(self.preset).active:
            words.append(f"--order {','.join(self.active)}")
        return " ".join([*words, f"--seed {self.seed}"])

    def saved(self) -> dict[str, Any]:
        """The settings as saved files and the config file have them. Defaults are left out."""
        form: dict[str, Any] = {"seed": self.seed}
        for name, value in self.values:
            form[name] = found[1].form(value) if (found := self.find(name)) else value
        if self.preset != "default":
            form["preset"] = self.preset
        if self.order != self.with_preset(self.preset).order:
            form["order"] = list(self.order)
        return form

    def updated(self, form: object) -> Self:
        """These settings, changed by those in a saved form. An error starts with the key at fault."""
        sampler = self._updated(form)
        for name in sampler.constraints:
            grammar(name, sampler.value(name))
        return sampler

    def _updated(self, form: object) -> Self:
        if not isinstance(form, dict):
            raise InputError("settings must be a table of names and values")
        sampler = self.with_preset(str(form["preset"])) if "preset" in form else self
        for key in sorted(form.keys() - {"preset", "order", "seed"}):
            sampler = sampler.with_value(key, form[key])
        if "order" in form:
            if not isinstance(form["order"], list):
                raise InputError("order must be a list of stages")
            sampler = sampler.with_order(form["order"])
        return replace(sampler, seed=int(SEED.check(form["seed"], "seed"))) if "seed" in form else sampler

    @classmethod
    def restored(cls, form: object) -> Self:
        """From a saved tree. What it says of a user's stage is kept as it is, since that may be gone or changed."""
        if not isinstance(form, dict):
            return cls()._updated(form)

        def foreign(name: object) -> bool:
            ours = (*STAGES, *_PARAMETERS, "preset", "order", "seed")
            return isinstance(name, str) and name not in ours and bool(NAME.fullmatch(name))

        kept = {key: value for key, value in form.items() if foreign(key) and type(value) in (int, float)}
        sampler = cls()._updated({key: value for key, value in form.items() if key not in kept and key != "order"})
        sampler = replace(sampler, values=tuple(sorted([*sampler.values, *kept.items()])))
        order = form.get("order", [])
        places = dict.fromkeys([*sampler.order, *filter(foreign, order if isinstance(order, list) else [])])
        return replace(sampler, order=tuple(places))._updated({"order": order})
