"""Actions that move the cursor."""

from collections.abc import Callable

from tokenwalk.engine.tree import navigation
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.explorer.views import FAR
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.overlays.matches import Matches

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
        match(1, listing=True)(ui)

    ui.open(LineEntry("Find text in the tree", submit, advice="Case counts only if the text has a capital."))


def match(direction: int, *, listing: bool = False) -> Handler:
    def jump(ui: Explorer) -> None:
        if not ui.query:
            ui.say(f"{ui.keymap.name('find')} finds text first.")
        elif found := navigation.find(ui.tree, ui.query):
            if listing and len(found) > 1:
                ui.open(Matches(ui.tree, found))
                return
            index = navigation.nearest(ui.tree, found, direction)
            elsewhere = "" if found[index] in ui.tree.line else ", on another branch"
            ui.tree.move(found[index])
            ui.say(f'Match {index + 1:,} of {len(found):,} for "{ui.query}"{elsewhere}.')
        else:
            ui.say(f'"{ui.query}" is nowhere in the tree.')

    return jump


ACTIONS = (
    Action("up", "up k", "up in the pane", within_pane(-1)),
    Action("down", "down j", "down in the pane", within_pane(1)),
    Action("page-up", "pageup", "a page up", within_pane(pages=-1)),
    Action("page-down", "pagedown", "a page down", within_pane(pages=1)),
    Action("top", "g home", "to the top of the pane", within_pane(-FAR)),
    Action("bottom", "G end", "to the bottom of the pane", within_pane(FAR)),
    Action("back", "left h", "back one token", back),
    Action("forward", "right l", "forward along the branch", forward),
    Action("start", "^", "to the start of the text", start),
    Action("tip", "$", "to the tip of the branch", tip),
    Action("previous-fork", "[", "to the previous fork", fork(-1)),
    Action("next-fork", "]", "to the next fork", fork(1)),
    Action("previous-sibling", "K", "to the previous sibling branch", sibling(-1)),
    Action("next-sibling", "J", "to the next sibling branch", sibling(1)),
    Action("previous-surprise", "{", "to the previous surprising token (under 1%)", surprise(-1)),
    Action("next-surprise", "}", "to the next surprising token", surprise(1)),
    Action("find", "f", "find text anywhere in the tree, and list the matches", find, opens=True),
    Action("next-match", "n", "to the next match", match(1)),
    Action("previous-match", "N", "to the previous match", match(-1)),
)
