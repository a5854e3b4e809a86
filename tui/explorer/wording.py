"""Putting a new wording of the current branch into the tree, and saying what came of it."""

import asyncio

from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree import rewording
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.rewording import Rewording
from tokenwalk.models.text.vocabulary import Ids
from tokenwalk.tui.explorer.state import Explorer


async def apply_change(ui: Explorer, change: Rewording, label: str) -> dict[Node, Node]:
    """Return the copy of each token that came along."""
    ui.tree.begin(label)
    twins: dict[Node, Node] = {}
    with ui.session.keeping_the_prompt():
        for twins in rewording.apply(ui.tree, change):  # noqa: B007
            ui.progressed("")
            await asyncio.sleep(0)
    return twins


async def apply_edit(ui: Explorer, change: Rewording) -> dict[Node, Node]:
    twins = await apply_change(ui, change, "edit")
    along = len(change.tokens) - change.changed
    what = f"Edited; the {counted(along, 'token')} after it came along." if along else "Edited."
    _finish(ui, what, change.old, ui.tree.line.at(change.kept.depth + len(change.tokens)))
    return twins


async def replace_prompt(ui: Explorer, ids: Ids) -> None:
    """Go to a new prompt, to which nothing of the old text comes along."""
    old = ui.tree.line.nodes[:]
    await ui.session.new_prompt(ids)
    _finish(ui, "This is a new prompt.", old, ui.tree.cursor)


def _finish(ui: Explorer, what: str, old: list[Node], end: Node) -> None:
    """`old` are the nodes of the old wording, and `end` is the last of the new one."""
    tree, notes = ui.tree, ui.notes
    scene_place = scenes_of(tree)[notes.scene.index][0] if notes.scene else None
    is_marked = any(node.bookmark is not None and not node.scenes for node in old)
    if end.parent and (rest := end.next) and rest.origin == "prompt" and rest in old:
        said = [what, _cut_prompt(ui, rest)]
    else:
        said = [what, "The old wording stays as a branch" + (", and keeps its bookmark." if is_marked else ".")]
    if scene_place and (scene_place not in tree.line or scene_place.depth > end.depth):
        ui.put_scene_away()  # its note is about the old wording
        ui.notes.reworded = True
        said.append(f"{ui.keymap.name('change-scene')} moves the scene to this one.")
    ui.say(" ".join(said))


def _cut_prompt(ui: Explorer, rest: Node) -> str:
    """The new prompt is the start of the old one, whose `rest` would otherwise stay a part of it."""
    tree = ui.tree
    if all(node.bookmark is None for node in rest.subtree()):
        tree.prune(rest)
        return f"The rest of the old one is pruned; {ui.keymap.name('undo')} brings it back."
    for node in [node for node in rest.subtree() if node.origin == "prompt"][::-1]:
        tree.set(node, "origin", "typed")
    return "The rest of the old one has a bookmark, so it stays after the cursor, as typed text."
