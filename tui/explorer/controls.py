"""The sampler's controls, and adjusting the chosen one from whichever view shows it.

A control is a parameter's name, or one of `ADD`, "preset" and "seed".
"""

from dataclasses import replace

from tokenwalk.engine.limits import SEED
from tokenwalk.engine.sampling.parameters import Number, Parameter
from tokenwalk.engine.sampling.presets import PRESETS
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import BIAS
from tokenwalk.tui.explorer.state import Explorer

ADD = "add"
_ALWAYS_SHOWN = ("temperature", "top-k", "top-p")  # which nearly everyone tries first


def groups(sampler: Sampler) -> list[list[Parameter]]:
    """Each parameter that switches something on, followed by those that tune it, in the order in which they run."""
    stages, found = sampler.stages, list[list[Parameter]]()
    for stage in (stages[name] for name in dict.fromkeys([*sampler.order, *stages]) if name in stages):
        for each in stage.parameters:
            if stage.can_switch(each):
                found.append([])
            found[-1].append(each)
    return found


def in_use(sampler: Sampler, group: list[Parameter]) -> bool:
    return group[0].name in _ALWAYS_SHOWN or sampler.value(group[0].name) != group[0].default


def controls(ui: Explorer) -> list[str]:
    """Those of the stages in use. The chosen one stays while it is off."""
    sampler = ui.tree.sampler
    shown = (
        group for group in groups(sampler) if in_use(sampler, group) or any(each.name == ui.control for each in group)
    )
    return [*(each.name for group in shown for each in group), ADD, "preset", "seed"]


def stage_of(sampler: Sampler, control: str) -> str | None:
    return found[0].name if control not in (ADD, "preset", "seed") and (found := sampler.find(control)) else None


def bias_advice(ui: Explorer) -> str:
    return f"In Next token, {ui.keymap.name('ban')} bans the highlighted token and {ui.keymap.name('boost')} boosts it."


def adjust(ui: Explorer, direction: int) -> None:
    sampler, name = ui.tree.sampler, ui.control
    if name == "seed":
        ui.set_sampler(replace(sampler, seed=int(min(max(sampler.seed + direction, 0), SEED.high))))
    elif name == "preset":
        presets = list(PRESETS)
        ui.set_sampler(sampler.with_preset(presets[(presets.index(sampler.preset) + direction) % len(presets)]))
    elif name != ADD and isinstance(parameter := sampler.parameter(name), Number):
        value = sampler.value(name)
        notches = [notch for notch in parameter.notches[::direction] if (notch - value) * direction > 0]
        ui.set_sampler(sampler.with_value(name, notches[0] if notches else value))
    elif name == BIAS:
        ui.say(bias_advice(ui))
    else:
        what = "lists the other stages" if name == ADD else f"types the {name}"
        ui.say(f"In the Sampler, {ui.keymap.name('take')} {what}.")


def switch_off(ui: Explorer) -> None:
    """A parameter that only tunes its stage goes back to its default."""
    sampler, name = ui.tree.sampler, ui.control
    if name == "preset":
        ui.set_sampler(sampler.with_preset("default"))
    elif stage_of(sampler, name):
        ui.set_sampler(sampler.reset(name))


def reorder(ui: Explorer, direction: int) -> None:
    """Change places with the next stage that is shown."""
    sampler = ui.tree.sampler
    shown = list(dict.fromkeys(filter(None, (stage_of(sampler, name) for name in controls(ui)))))
    if (stage := stage_of(sampler, ui.control)) and 0 <= (to := shown.index(stage) + direction) < len(shown):
        ui.set_sampler(sampler.with_order([shown[to], stage][::direction]))
