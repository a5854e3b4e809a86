"""Scenes: bookmarks that keep the sampler, the view and a note, so that a tree can be played as a talk."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.text.numbers import NOTATIONS
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node, Scene
from tokenwalk.engine.tree.scenes import change, foreign_branches, insert, remove
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.cache import is_cached
from tokenwalk.tui.explorer.state import Action, Explorer, Showing
from tokenwalk.tui.lessons import LESSONS, lesson
from tokenwalk.tui.overlays.composer import ask_for_note
from tokenwalk.tui.overlays.entry import Confirm
from tokenwalk.tui.overlays.pipeline import Pipeline
from tokenwalk.tui.panes.colouring import COLOURINGS

_OF_AN_OPEN_VIEW = ("overlay", "method", "drawn", "field", "pinned")


async def _step(ui: Explorer, direction: int) -> None:
    scenes, current = scenes_of(ui.tree), ui.notes.scene or ui.notes.put_away
    if not scenes:
        raise InputError(f"This tree has no scenes; {ui.keymap.name('scene')} makes one of this place.")
    at = 0 if current is None else current.index + direction
    if 0 <= at < len(scenes):
        show_scene(ui, at)
    elif at > 0 and (then := scenes[-1][1].view.get("then")) in LESSONS:
        await _offer(ui, then)
    else:
        show_scene(ui, max(min(at, len(scenes) - 1), 0))
        ui.say(f"This is the {'last' if direction > 0 else 'first'} scene.")


async def _offer(ui: Explorer, name: str) -> None:
    tree = lesson(name)

    async def begin() -> None:
        ui.close_views()
        await ui.session.open(Autosave(ui.session.library, tree, f"learn-{name}"))
        show_scene(ui, 0)

    if is_cached(tree.model.name):
        await begin()
    else:
        ui.open(Confirm("The second part downloads GPT-2, 550 MB, from huggingface.co. Go on?", begin))


def show_scene(ui: Explorer, index: int, *, join: bool = False) -> None:
    """Show a scene. Its draws start afresh, so that the same keys give the same walks each time that it is played."""
    tree, scenes = ui.tree, scenes_of(ui.tree)
    node, scene = scenes[index]
    ui.close_views()
    tree.begin("scene", join=join)
    tree.move(tree.runs.of(node).end)
    tree.move(node)
    tree.set(tree, "sampler", scene.sampler)
    for each in tree.root.subtree():
        tree.set(each, "draws", 0)
    tree.set(tree, "last_run", None)
    ui.session.conform()
    ui.notes.overlays.clear()
    ui.notes.anchor, ui.here.filter, ui.here.highlight, ui.here.spot = None, None, 0, None
    ui.notes.put_away, ui.notes.scene = None, Showing(index, len(scenes), scene)
    ui.notes.foreign, ui.notes.reworded = foreign_branches(tree, node), False
    _restore(ui, scene.view)


def _view_of(ui: Explorer) -> dict[str, str]:
    return {
        "pane": ui.panes._fields[ui.panes.index(ui.focus)],
        "zoom": "on" if ui.zoomed else "off",
        "notation": ui.notation,
        "colouring": ui.colouring,
        "sort": "sampler" if ui.by_sampler else "model",
        "control": ui.control,
    } | (ui.overlays[-1].scene_view(ui) if ui.overlays else {})


def _open_view(view: Mapping[str, str]) -> dict[str, str]:
    """The part of a scene's view that opens a view over the panes."""
    return {key: value for key, value in view.items() if key.split(" ")[0] in _OF_AN_OPEN_VIEW}


def _promise(ui: Explorer, view: Mapping[str, str]) -> str:
    """What a scene will keep of the screen."""
    is_lost = ui.overlays and "overlay" not in view
    return "this place and sampler, but cannot keep the open view" if is_lost else "this place, sampler and view"


def _restore(ui: Explorer, view: Mapping[str, str]) -> None:
    """A file may hold anything here, and what is not known has its usual value."""

    def one_of(key: str, allowed: Iterable[str]) -> str:
        names = list(allowed)
        return view[key] if view.get(key) in names else names[0]

    ui.focus = getattr(ui.panes, one_of("pane", ["candidates", *ui.panes._fields]))
    ui.zoomed, ui.by_sampler = view.get("zoom") == "on", view.get("sort") == "sampler"
    ui.notation, ui.colouring = one_of("notation", NOTATIONS), one_of("colouring", COLOURINGS)
    known = (control := view.get("control", "")) in ("preset", "seed") or ui.tree.sampler.find(control)
    ui.control = control if known else "temperature"
    if view.get("overlay") == "pipeline":
        ui.open(Pipeline())
    elif view.get("overlay") == "walks":
        from tokenwalk.tui.overlays.walks import Walks

        ui.open(ui.notes.overlays.setdefault(Walks, Walks(view)))
    elif view.get("overlay") == "compare" and (pinned := _node_at(ui, view.get("pinned", ""))):
        from tokenwalk.tui.overlays.compare import Compare

        ui.notes.pinned = pinned
        ui.open(Compare())


def _node_at(ui: Explorer, ids: str) -> Node | None:
    node: Node | None = ui.tree.root
    for token in ids.split():
        node = node.child(int(token)) if node and token.isdecimal() and len(token) < 12 else None
    return node


def add_scene(ui: Explorer) -> None:
    view = _view_of(ui)
    promise, place = _promise(ui, view), ui.tree.cursor
    ui.close_views()

    def commit(note: str) -> None:
        tree, showing = ui.tree, ui.notes.scene or ui.notes.put_away
        index = showing.index + 1 if showing else len(scenes_of(tree))
        tree.begin("scene")
        insert(tree, index, place, Scene(note, tree.sampler, view))
        show_scene(ui, index, join=True)

    ask_for_note(ui, "", commit, f"It keeps {promise}.")


def change_scene(ui: Explorer) -> None:
    if (showing := ui.notes.scene or ui.notes.put_away) is None:
        raise InputError(f"No scene is in view; {ui.keymap.name('next-scene')} goes to one.")
    old, view, place = showing.scene, _view_of(ui), scenes_of(ui.tree)[showing.index][0]
    what = "sampler and view"
    if ui.notes.reworded or place not in ui.tree.line:
        what, place = "wording, sampler and view", ui.tree.cursor
        view = view if "overlay" in view else _open_view(old.view) | view  # the edit has closed it
    ui.close_views()

    def commit(note: str) -> None:
        ui.tree.begin("scene")
        if note:
            kept = {key: value for key, value in old.view.items() if key in ("hide", "then")}
            change(ui.tree, showing.index, place, replace(old, note=note, sampler=ui.tree.sampler, view=kept | view))
            show_scene(ui, showing.index, join=True)
        else:
            remove(ui.tree, showing.index)
            ui.follow_scene()
            ui.say(f"The scene is removed; {ui.keymap.name('undo')} brings it back.")

    ask_for_note(ui, old.note, commit, f"It takes the present {what}. An empty note removes the scene.")


ACTIONS = (
    Action("next-scene", ")", "to the next scene", lambda ui: _step(ui, 1)),
    Action("previous-scene", "(", "to the previous scene", lambda ui: _step(ui, -1)),
    Action("scene", "", "make a scene of this place, sampler and view, with a note", add_scene, opens=True),
    Action(
        "change-scene",
        "",
        "change or remove the scene last shown, or move it to an edited prompt",
        change_scene,
        opens=True,
    ),
)
