"""Actions that change what is shown, and leave the tree and the cursor as they are."""

import math
from collections.abc import Callable

from tokenwalk.engine.text.numbers import NOTATIONS, chance
from tokenwalk.tui.actions.sampler import offer_writers_sampler
from tokenwalk.tui.explorer.comparing import second_model
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.menu import Menu
from tokenwalk.tui.panes.colouring import COLOURINGS


def pane(direction: int) -> Callable[[Explorer], None]:
    def focus(ui: Explorer) -> None:
        ui.focus = ui.panes[(ui.panes.index(ui.focus) + direction) % len(ui.panes)]
        ui.here.spot = None

    return focus


def zoom(ui: Explorer) -> None:
    ui.zoomed, ui.here.spot = not ui.zoomed, None
    if ui.telling_story:
        story(ui)


def story(ui: Explorer) -> None:
    ui.focus, ui.zoomed = ui.panes.prompt, True
    offer_writers_sampler(ui)


def dismiss(ui: Explorer) -> None:
    if ui.notes.anchor and not ui.zoomed:
        ui.notes.anchor = None
    elif ui.here.filter and not ui.zoomed:
        ui.here.filter, ui.here.highlight = None, 0
    elif ui.zoomed or ui.focus is not ui.panes.candidates:
        ui.zoomed, ui.focus, ui.here.spot = False, ui.panes.candidates, None
    else:
        ui.put_scene_away()


def notation(ui: Explorer) -> None:
    if isinstance(ui.overlay, Menu):
        ui.close(ui.overlay)
    examples = {name: f"one chance in ten is {chance(math.log(0.1), name)}" for name in NOTATIONS}
    about = (
        "Every probability on the screen is written in this way. A logprob is its natural log: 0 is certain, and "
        "lower is rarer. Bits say how surprising it is: each halving of the chance adds one."
    )
    ui.open(Menu("Notation", examples, ui.notation, lambda name: setattr(ui, "notation", name), about))


def colouring(ui: Explorer) -> None:
    usable = {"forced": bool(ui.tree.sampler.constraints), "KL": second_model(ui) is not None, ui.colouring: True}
    choices = {name: meaning for name, meaning in COLOURINGS.items() if usable.get(name, True)}
    about = "What the colours of the text mean. The legend is in the Prompt's upper edge."
    ui.open(Menu("Colouring", choices, ui.colouring, lambda name: setattr(ui, "colouring", name), about))


def sort(ui: Explorer) -> None:
    ui.by_sampler, ui.here.highlight = not ui.by_sampler, 0
    ui.say("Sorted by the sampler, with its running sum." if ui.by_sampler else "Sorted by the model.")


ACTIONS = (
    Action("next-pane", "tab", "to the next pane", pane(1), "nothing"),
    Action("previous-pane", "shift+tab", "to the previous pane", pane(-1), "nothing"),
    Action(
        "zoom",
        "Z",
        "zoom the pane: the Prompt to a story, the Tree to an outline, Next token to every figure",
        zoom,
        "nothing",
    ),
    Action("story", "", "read and write the text as a story: large, plain and in paragraphs", story, "nothing"),
    Action("dismiss", "escape", "go back: end a view, the zoom, a selection, a filter or a scene", dismiss, "nothing"),
    Action(
        "notation", "%", "choose the notation: percent, decimal, 1 in N, logprob, bits", notation, "nothing", opens=True
    ),
    Action(
        "colouring",
        "C",
        "colour the text by probability, rank, entropy, token, word…",
        colouring,
        "nothing",
        opens=True,
    ),
    Action("sort", "t", "sort candidates by the model or by the sampler", sort, "nothing"),
)
