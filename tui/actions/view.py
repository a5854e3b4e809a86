"""Actions that change what is shown, and leave the tree and the cursor as they are."""

import math
from collections.abc import Callable

from tokenwalk.engine.text.numbers import NOTATIONS
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.panes.colouring import COLOURINGS


def pane(direction: int) -> Callable[[Explorer], None]:
    def focus(ui: Explorer) -> None:
        ui.focus = ui.panes[(ui.panes.index(ui.focus) + direction) % len(ui.panes)]

    return focus


def zoom(ui: Explorer) -> None:
    ui.zoomed = not ui.zoomed


def dismiss(ui: Explorer) -> None:
    if ui.notes.anchor:
        ui.notes.anchor = None
    elif ui.here.filter:
        ui.here.filter, ui.here.highlight = None, 0
    elif ui.zoomed or ui.focus is not ui.panes.candidates:
        ui.zoomed, ui.focus, ui.here.spot = False, ui.panes.candidates, None
    else:
        ui.notes.scene, ui.notes.put_away = None, ui.notes.scene or ui.notes.put_away


def notation(ui: Explorer) -> None:
    ui.notation = NOTATIONS[(NOTATIONS.index(ui.notation) + 1) % len(NOTATIONS)]
    ui.say(f"Notation: {ui.notation}. One chance in ten is {ui.show(math.log(0.1))}.")


def colouring(ui: Explorer) -> None:
    names = [name for name in COLOURINGS if name != "forced" or ui.tree.sampler.constraints or name == ui.colouring]
    ui.colouring = names[(names.index(ui.colouring) + 1) % len(names)]
    ui.say(f"Colouring: {COLOURINGS[ui.colouring]}.")


def sort(ui: Explorer) -> None:
    ui.by_sampler, ui.here.highlight = not ui.by_sampler, 0
    ui.say("Sorted by the sampler, with its running sum." if ui.by_sampler else "Sorted by the model.")


ACTIONS = (
    Action("next-pane", "tab", "to the next pane", pane(1), "nothing"),
    Action("previous-pane", "shift+tab", "to the previous pane", pane(-1), "nothing"),
    Action("zoom", "Z", "zoom the pane; the Tree becomes a map", zoom, "nothing"),
    Action("dismiss", "escape", "end a selection, a filter, the zoom or a scene", dismiss, "nothing"),
    Action("notation", "%", "cycle percent, decimal, 1 in N, logprob, bits", notation, "nothing"),
    Action("colouring", "C", "cycle probability, rank, entropy, tokens, removed, words, none", colouring, "nothing"),
    Action("sort", "t", "sort candidates by the model or by the sampler", sort, "nothing"),
)
