"""Putting a new wording of the current branch into the tree, and saying what came of it."""

import asyncio

from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree import rewording
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.rewording import Change
from tokenwalk.tui.explorer.state import Explorer


async def apply_change(ui: Explorer, change: Change, label: str) -> dict[Node, Node]:
    """Return the copy of each token that came along."""
    ui.tree.begin(label)
    twins: dict[Node, Node] = {}
    with ui.session.keeping_the_prompt():
        for twins in rewording.apply(ui.tree, change):  # noqa: B007
            ui.progressed("")
            await asyncio.sleep(0)
    return twins


async def apply_edit(ui: Explorer, change: Change) -> dict[Node, Node]:
    is_marked = any(node.bookmark is not None and not node.scenes for node in change.old)
    twins = await apply_change(ui, change, "edit")
    along = len(change.tokens) - change.changed
    said = [f"Edited; the {counted(along, 'token')} after it came along." if along else "Edited."]
    said.append("The old wording stays as a branch" + (", and keeps its bookmark." if is_marked else "."))
    if ui.notes.scene and scenes_of(ui.tree)[ui.notes.scene.index][0] not in ui.tree.line:
        ui.put_scene_away()  # its note is about the old wording
        said.append(f"{ui.keymap.name('change-scene')} moves the scene to this one.")
    ui.say(" ".join(said))
    return twins
