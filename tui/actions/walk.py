"""Actions that change the tree: taking, drawing, pruning, marking, and taking any of it back."""

import asyncio

from tokenwalk.engine.sampling.draw import draw as draw_token
from tokenwalk.engine.sampling.trace import Trace
from tokenwalk.engine.tree import navigation
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.terminal.rows import token_label


def _step(ui: Explorer, trace: Trace, token: int, origin: str) -> Node:
    tree, parent = ui.tree, ui.start(grow=True)
    if parent.child(token):
        how = "Drew" if origin == "drawn" else "Took"
        ui.say(f"{how} {token_label(tree.pieces[token])}, which is in the tree already: its branch is reused.")
    else:
        ui.say("")
    node = tree.add(parent, token, origin, tree.sampler if origin == "drawn" else None)
    tree.note(node, trace.distribution.figures(token))
    tree.move(node)
    return node


async def take(ui: Explorer) -> None:
    candidates = await ui.await_candidates()
    if (token := ui.highlighted(candidates)) is None:
        ui.say("No token matches the filter.")
    else:
        _step(ui, candidates.trace, token, "picked")


async def _draw_one(ui: Explorer, length: int) -> Node:
    """Draw the next token of a run that has `length` so far."""
    trace, tree = (await ui.await_candidates()).trace, ui.tree
    parent = ui.start(grow=True)
    token = draw_token(trace.final.logits, tree.sampler.seed, ui.ids(), parent.draws)
    tree.use_stream(parent, parent.draws)
    node = _step(ui, trace, token, "drawn")
    tree.set(tree, "last_run", (node.id, length + 1))
    return node


def _check_not_healing(ui: Explorer) -> None:
    if ui.here.filter and ui.here.filter.healing:
        take, dismiss = ui.keymap.name("take"), ui.keymap.name("dismiss")
        raise InputError(f"A draw is from all tokens. {take} takes one of these; {dismiss} shows all.")


async def draw(ui: Explorer) -> None:
    _check_not_healing(ui)
    tree = ui.tree
    going_on = tree.last_run is not None and tree.last_run[0] == tree.cursor.id
    tree.begin("draw", join=going_on)
    await _draw_one(ui, tree.last_run[1] if going_on and tree.last_run else 0)


async def _draw_run(ui: Explorer, most: int | None) -> None:
    drawn = 0

    async def run() -> None:
        nonlocal drawn
        while drawn != most:
            node = await _draw_one(ui, drawn)
            drawn += 1
            if node.token in ui.vocabulary.ends or (most is None and ui.take_stop_key()):
                return
            ui.progressed(f"Drawing: {drawn:,} tokens")
            await asyncio.sleep(0)

    size = ui.tree.size
    await ui.stoppable("Drawing", run())
    ended = drawn and ui.tree.cursor.token in ui.vocabulary.ends
    reused = ", all in the tree already: the branch is reused" if drawn and ui.tree.size == size else ""
    ui.say(f"Drew {drawn:,} token{'s' * (drawn != 1)}{reused}" + (", up to end-of-text." if ended else "."))


async def keep_drawing(ui: Explorer) -> None:
    _check_not_healing(ui)
    await _draw_run(ui, None)


async def redraw(ui: Explorer) -> None:
    start, length = navigation.last_run(ui.tree)
    if not length:
        ui.say("The token before the cursor was not drawn, so there is no run to redraw.")
        return
    ui.tree.move(start)
    await _draw_run(ui, length)


def prune(ui: Explorer) -> None:
    tree, node = ui.tree, ui.tree.cursor
    if ui.focus is ui.tree_pane:
        node = tree.runs.of(node).nodes[0]  # the row, which is what the pane points at
    if node.parent is None or (node.depth == 1 and len(tree.root.children) == 1):
        ui.say("That would remove the whole tree. Move to the branch to prune.")
        return
    size, name = tree.size, token_label(tree.pieces[node.token])
    tree.prune(node)
    count = size - tree.size
    ui.say(f"Pruned {count:,} token{'s' * (count != 1)} from {name} on; {ui.keymap.name('undo')} undoes it.")


def fold(ui: Explorer) -> None:
    tree = ui.tree
    run = tree.runs.of(tree.cursor)
    end = run.nodes[-1] if run.nodes[-1].children else run.nodes[0].parent
    if end is None:
        ui.say("There are no branches to fold.")
        return
    if tree.cursor.depth > end.depth:
        tree.move(end)
        tree.set(end, "folded", True)
    else:
        tree.set(end, "folded", not end.folded)


def bookmark(ui: Explorer) -> None:
    node = ui.tree.cursor

    def submit(text: str) -> None:
        removing = node.bookmark is not None and not text
        ui.tree.set(ui.tree.cursor, "bookmark", None if removing else text)  # a model may have brought a copy meanwhile
        ui.say("Bookmark removed." if removing else f"Bookmarked; {ui.keymap.name('bookmarks')} lists them.")

    advice = "A label is optional." if node.bookmark is None else "An empty label removes the bookmark."
    ui.open(LineEntry("Bookmark", submit, node.bookmark or "", advice=advice))


def undo(ui: Explorer) -> None:
    label = ui.tree.undo()
    ui.session.conform()
    ui.say("There is nothing to undo." if label is None else f"Undid: {label}. {ui.keymap.name('redo')} redoes it.")


def redo(ui: Explorer) -> None:
    label = ui.tree.redo()
    ui.session.conform()
    ui.say("There is nothing to redo." if label is None else f"Redid: {label}.")
