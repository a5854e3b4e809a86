"""Adjusting the sampler's chosen control, from whichever view shows it."""

from dataclasses import replace

from tokenwalk.engine.limits import SEED
from tokenwalk.engine.sampling.sampler import PRESETS, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.tui.explorer.state import Explorer

_BIAS_ADVICE = "In Next token, {} bans the highlighted token and {} boosts it."


def controls(sampler: Sampler) -> list[str]:
    return [*sampler.order, "preset", "seed"]


def adjust(ui: Explorer, direction: int) -> None:
    sampler, name = ui.tree.sampler, ui.control
    if name == "seed":
        ui.set_sampler(replace(sampler, seed=int(min(max(sampler.seed + direction, 0), SEED.high))))
    elif name == "preset":
        presets = list(PRESETS)
        ui.set_sampler(sampler.with_preset(presets[(presets.index(sampler.preset) + direction) % len(presets)]))
    elif name == BIAS:
        ui.say(_BIAS_ADVICE.format(ui.keymap.name("ban"), ui.keymap.name("boost")))
    else:
        value = sampler.value(name)
        notches = [notch for notch in STAGES[name].notches[::direction] if (notch - value) * direction > 0]
        ui.set_sampler(sampler.with_value(name, notches[0] if notches else value))


def switch_off(ui: Explorer) -> None:
    sampler, name = ui.tree.sampler, ui.control
    if name == "preset":
        ui.set_sampler(sampler.with_preset("default"))
    elif name in STAGES:
        ui.set_sampler(sampler.without(name))


def reorder(ui: Explorer, direction: int) -> None:
    sampler = ui.tree.sampler
    if ui.control in sampler.order and 0 <= (to := sampler.order.index(ui.control) + direction) < len(STAGES):
        ui.set_sampler(sampler.with_order([sampler.order[to], ui.control][::direction]))
