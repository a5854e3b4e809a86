"""Actions that move the cursor or change the view, and leave the tree as it is."""

import math
from collections.abc import Callable

from tokenwalk.engine.text.numbers import NOTATIONS
from tokenwalk.engine.tree import navigation
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.panes.colouring import COLOURINGS

Handler = Callable[[Explorer], None]


def within_pane(rows: int = 0, pages: int = 0) -> Handler:
    return lambda ui: ui.focus.move(ui, rows + pages * ui.focus.page)


def _go(ui: Explorer, node: Node | None, otherwise: str) -> None:
    if node is None:
        ui.say(otherwise)
    else:
        ui.tree.move(node)


def back(ui: Explorer) -> None:
    _go(ui, ui.tree.cursor.parent, "This is the start of the text.")


def forward(ui: Explorer) -> None:
    _go(ui, ui.tree.cursor.next, f"This is the tip: {ui.keymap.name('take')} or {ui.keymap.name('draw')} adds a token.")


def start(ui: Explorer) -> None:
    ui.tree.move(ui.tree.root)


def tip(ui: Explorer) -> None:
    ui.tree.move(ui.tree.line.tip)


def _side(direction: int) -> str:
    return "after" if direction > 0 else "before"


def fork(direction: int) -> Handler:
    message = f"There is no fork {_side(direction)} the cursor."
    return lambda ui: _go(ui, navigation.along(ui.tree, direction, navigation.is_fork), message)


def sibling(direction: int) -> Handler:
    return lambda ui: _go(ui, navigation.sibling(ui.tree, direction), "There is no other branch here.")


def surprise(direction: int) -> Handler:
    def jump(ui: Explorer) -> None:
        if ui.colouring == "removed":
            verdicts = ui.notes.verdicts
            node, kind = (
                navigation.along(ui.tree, direction, lambda node: bool(verdicts.get(node))),
                "marked as removed",
            )
        else:
            node, kind = navigation.along(ui.tree, direction, navigation.is_surprising), "known to be under 1%"
        _go(ui, node, f"No token {_side(direction)} the cursor is {kind}.")

    return jump


def find(ui: Explorer) -> None:
    def submit(query: str) -> None:
        ui.query = query
        match(1)(ui)

    ui.open(LineEntry("Find text in the tree", submit, advice="Case counts only if the text has a capital."))


def match(direction: int) -> Handler:
    def jump(ui: Explorer) -> None:
        if not ui.query:
            ui.say(f"{ui.keymap.name('find')} finds text first.")
        elif found := navigation.find(ui.tree, ui.query):
            index = navigation.nearest(ui.tree, found, direction)
            ui.tree.move(found[index])
            ui.say(f'Match {index + 1:,} of {len(found):,} for "{ui.query}"; {ui.keymap.name("next-match")} goes on.')
        else:
            ui.say(f'"{ui.query}" is nowhere in the tree.')

    return jump


def pane(direction: int) -> Handler:
    def focus(ui: Explorer) -> None:
        panes = [ui.prompt_pane, ui.tree_pane, ui.candidates_pane, ui.sampler_pane]
        ui.focus = panes[(panes.index(ui.focus) + direction) % len(panes)]

    return focus


def zoom(ui: Explorer) -> None:
    ui.zoomed = not ui.zoomed


def select(ui: Explorer) -> None:
    ui.notes.anchor = None if ui.notes.anchor else ui.tree.cursor


def dismiss(ui: Explorer) -> None:
    if ui.notes.anchor:
        ui.notes.anchor = None
    elif ui.here.filter:
        ui.here.filter, ui.here.highlight = None, 0
    else:
        ui.zoomed, ui.focus = False, ui.candidates_pane


def notation(ui: Explorer) -> None:
    ui.notation = NOTATIONS[(NOTATIONS.index(ui.notation) + 1) % len(NOTATIONS)]
    ui.say(f"Notation: {ui.notation}. One chance in ten is {ui.show(math.log(0.1))}.")


def colouring(ui: Explorer) -> None:
    names = list(COLOURINGS)
    ui.colouring = names[(names.index(ui.colouring) + 1) % len(names)]
    ui.say(f"Colouring: {COLOURINGS[ui.colouring]}.")


def sort(ui: Explorer) -> None:
    ui.by_sampler, ui.here.highlight = not ui.by_sampler, 0
    ui.say("Sorted by the sampler, with its running sum." if ui.by_sampler else "Sorted by the model.")
