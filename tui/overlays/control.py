"""The keys that the chosen control of the sampler takes: arrows adjust it, and digits type its value."""

from tokenwalk.engine.limits import SEED
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.tui.explorer.controls import adjust
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import LineEntry


def takes(ui: Explorer, key: Key) -> bool:
    id = ui.keymap.id_of(key.name)
    if id in ("back", "forward"):
        adjust(ui, -1 if id == "back" else 1)
    elif id == "take" or (id is None and key.name in "0123456789.,"):
        _type(ui, "" if id else key.name)
    else:
        return False
    return True


def _type(ui: Explorer, start: str) -> None:
    name = ui.control
    if name in (BIAS, "preset"):
        adjust(ui, 1)
        return
    allowed = SEED if name == "seed" else STAGES[name].allowed

    def submit(text: str) -> None:
        ui.set_sampler(ui.tree.sampler.updated({name: allowed.parse(text, name)}))

    ui.open(LineEntry(name, submit, start, advice=f"Type {allowed}."))
