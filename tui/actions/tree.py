"""Actions on the tree as a whole: folding, pruning, marking, and its files."""

from functools import partial

from tokenwalk.engine.storage.formats.plain import branch_text
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.errors import InputError
from tokenwalk.tui.actions.scenes import show_scene
from tokenwalk.tui.explorer.clipboard import to_clipboard
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.bookmarks import Bookmarks
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.overlays.export import CopyMenu, Export, export
from tokenwalk.tui.overlays.importing import ask_to_import
from tokenwalk.tui.overlays.offers import Offer, offers_of, offers_of_a_chat
from tokenwalk.tui.overlays.trees import Trees
from tokenwalk.tui.panes.span import selected
from tokenwalk.tui.terminal.rows import token_label


def prune(ui: Explorer) -> None:
    tree, node = ui.tree, ui.tree.cursor
    if ui.focus is ui.panes.tree and ui.zoomed:
        node = tree.runs.of(node).nodes[0]  # the outline's row
    if node.parent is None or (node.depth == 1 and len(tree.root.children) == 1):
        ui.say("That would remove the whole tree. Move to the branch to prune.")
        return
    size, name = tree.size, token_label(tree.pieces[node.token])
    tree.prune(node)
    ui.follow_scene()
    scenes = sum(len(each.scenes) for each in node.subtree())
    what = counted(size - tree.size, "token") + (f" and {counted(scenes, 'scene')}" if scenes else "")
    ui.say(f"Pruned {what} from {name} on; {ui.keymap.name('undo')} undoes it.")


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
    tree, node = ui.tree, ui.target

    def submit(text: str) -> None:
        removing = node.bookmark is not None and not text and not node.scenes
        place = node if ui.tree is tree else ui.tree.cursor  # a model may have brought a copy meanwhile
        ui.tree.set(place, "bookmark", None if removing else text)
        ui.say("Bookmark removed." if removing else f"Bookmarked; {ui.keymap.name('bookmarks')} lists them.")

    advice = "A label is optional." if node.bookmark is None or node.scenes else "An empty label removes the bookmark."
    ui.open(LineEntry("Bookmark", submit, node.bookmark or "", advice=advice))


def list_bookmarks(ui: Explorer) -> None:
    ui.open(Bookmarks(lambda index: show_scene(ui, index)))


def undo(ui: Explorer) -> None:
    label = ui.tree.undo()
    ui.session.conform()
    ui.follow_scene()
    if label == "scene":  # the place and the sampler are no longer the scene's
        ui.put_scene_away()
    ui.say("There is nothing to undo." if label is None else f"Undid: {label}. {ui.keymap.name('redo')} redoes it.")


def redo(ui: Explorer) -> None:
    label = ui.tree.redo()
    ui.session.conform()
    ui.follow_scene()
    ui.say("There is nothing to redo." if label is None else f"Redid: {label}.")


async def copy(ui: Explorer) -> None:
    """The open view's result or row; or else the Sampler's flags, the span, the system turn or the branch."""
    tree, view = ui.tree, ui.overlays[-1] if ui.overlays else None
    if isinstance(view, Export):
        raise InputError("Choose one of these with Enter.")
    row = view.highlighted(ui) if view else None
    text = partial(branch_text, tree.seen_from(row) if row and row.attached else tree)
    system = next((turn for turn in ui.turns()[:1] if turn.role == "system"), None)
    if view and (result := await view.shown_result(ui)):
        of_the_row = [Offer("text", "the highlighted row's whole text", ".txt", text)] if row else []
        ui.open(CopyMenu([*offers_of(result), *of_the_row, *offers_of_a_chat(ui)], "result"))
    elif ui.focus is ui.panes.sampler and not view:
        await ui.perform(ui.keymap.actions["copy-flags"])
    elif not view and (span := selected(ui)):
        await to_clipboard(ui, tree.spell(tree.line.nodes[span[0] : span[1]]).decode(errors="replace"), "the span")
    elif not view and system and system.after < tree.cursor.depth <= system.through:
        await to_clipboard(ui, system.text, "the system turn")
    else:
        await to_clipboard(ui, text(), "the text")


ACTIONS = (
    Action("undo", "u", "undo; after a restart, bring back pruned branches", undo),
    Action("redo", "U", "redo", redo),
    Action("fold", "z", "fold or unfold the branches here", fold),
    Action("prune", "d", "prune the last token and all after it; in Tree, the highlighted branch", prune),
    Action("bookmark", "m", "bookmark and label this place", bookmark, opens=True),
    Action("bookmarks", "M", "list the scenes and bookmarks, to reorder, rename or delete", list_bookmarks, opens=True),
    Action("copy", "Y", "copy a view's result, the text or the span; in the Sampler, its flags", copy),
    Action(
        "trees",
        "o",
        "open, start, rename, delete or restore trees",
        lambda ui: ui.open(Trees(ui)),
        "nothing",
        opens=True,
    ),
    Action("export", "O", "export a view's result, or the tree as JSON, text, HTML or a picture", export, opens=True),
    Action(
        "import", "I", "import our JSON, Loom's, a recorded response or a log", ask_to_import, "nothing", opens=True
    ),
)
