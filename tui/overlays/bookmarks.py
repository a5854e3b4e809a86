"""The list of marked places: the scenes in the order in which they are played, and then the bookmarks."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tokenwalk.engine.tree import scenes
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node, Scene
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing, text_before
from tokenwalk.tui.overlays.composer import ask_for_note
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.terminal.rows import Box, Row, fit


class _Place(NamedTuple):
    node: Node
    scene: Scene | None = None


class Bookmarks(Listing):
    about = (
        "The scenes, numbered in the order of the talk, and then the bookmarks, each with the text before it. "
        "A scene keeps a place, the sampler, the view and a note. An edit of the text never changes one."
    )

    def __init__(self, play: Callable[[int], None]) -> None:
        """`play` shows the scene with this index."""
        self._play = play
        self._found: tuple[Tree, list[_Place]] | None = None

    def opened(self, ui: Explorer) -> None:
        self.index = ui.notes.scene.index if ui.notes.scene else 0

    def _places(self, ui: Explorer) -> list[_Place]:
        """Those of the open tree, which turns into a copy if another model finishes loading."""
        tree = ui.tree
        if self._found is None or self._found[0] is not tree:
            marked = (
                node for node in tree.root.subtree() if node.bookmark or (node.bookmark == "" and not node.scenes)
            )
            bookmarks = sorted(marked, key=lambda node: node not in tree.line)
            self._found = (tree, [*(_Place(*each) for each in scenes_of(tree)), *map(_Place, bookmarks)])
        return self._found[1]

    def _chosen(self, ui: Explorer) -> _Place | None:
        places = self._places(ui)
        return places[self.index] if self.index < len(places) else None

    def count(self, ui: Explorer) -> int:
        return len(self._places(ui))

    def highlighted(self, ui: Explorer) -> Node | None:
        return place.node if (place := self._chosen(ui)) else None

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        size = width // 2

        def row(index: int) -> Row:
            node, scene = self._places(ui)[index]
            name = f"{index + 1:>2} {scene.title or scene.note}" if scene else f" ★ {node.bookmark}"
            lead = "" if scene or node in ui.tree.line else "other branch: "
            text = text_before(ui, node, width - size - 4 - len(lead))
            return [*fit([(name, "bold")], size), ("  " + lead, "faint"), (text, "")]

        key = ui.keymap.name
        none = [(f"None yet: {key('bookmark')} sets a bookmark, and {key('scene')} makes a scene.", "faint")]
        return Box("Scenes and bookmarks", self.listed(ui, [] if self.count(ui) else [none], row, width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        if (place := self._chosen(ui)) is None:
            return []
        if place.scene is None:
            return [("enter", "go there"), ("r", "rename"), ("d", "delete"), ("u", "undo")]
        order = [("<", "up"), (">", "down")]
        return [("enter", "show"), ("r", "rename"), ("e", "note"), ("d", "delete"), *order, ("u", "undo")]

    async def refresh(self, ui: Explorer) -> None:
        if self._found and any(not scene and node.bookmark is None for node, scene in self._found[1]):
            self._changed(ui)  # the key for bookmarks has removed one
            ui.host.repaint()

    async def key(self, ui: Explorer, key: Key) -> None:
        place, tree = self._chosen(ui), ui.tree
        if key.name == "u" or ui.keymap.id_of(key.name) == "redo":
            await ui.perform(ui.keymap.actions["undo" if key.name == "u" else "redo"])
        elif place is None or key.name not in dict(self.keys(ui)) or key.name == "enter":
            await super().key(ui, key)
            return
        elif key.name == "r":
            name = place.scene.title if place.scene else place.node.bookmark
            ui.open(LineEntry("Name", lambda text: self._rewrite(ui, title=text.strip()), name or ""))
        elif key.name == "e" and place.scene:
            ask_for_note(ui, place.scene.note, lambda note: self._rewrite(ui, note=note))
        elif place.scene is None:
            tree.begin("bookmark")
            tree.set(place.node, "bookmark", "" if place.node.scenes else None)
        elif key.name == "d":
            tree.begin("scene removal")
            scenes.remove(tree, self.index)
        else:
            to = self.index + (1 if key.name == ">" else -1)
            if 0 <= to < self.count(ui) and self._places(ui)[to].scene:
                tree.begin("scene order")
                scenes.move(tree, self.index, to)
                self.index = to
        self._changed(ui)

    def _rewrite(self, ui: Explorer, *, title: str | None = None, note: str | None = None) -> None:
        if (place := self._chosen(ui)) is None:
            return
        ui.tree.begin("renaming")
        if scene := place.scene:
            new = replace(
                scene, title=scene.title if title is None else title, note=scene.note if note is None else note
            )
            scenes.change(ui.tree, self.index, scenes_of(ui.tree)[self.index][0], new)
            if ui.notes.scene and ui.notes.scene.index == self.index:
                ui.notes.scene = replace(ui.notes.scene, scene=new)
        else:
            ui.tree.set(place.node, "bookmark", title)
        self._changed(ui)

    def _changed(self, ui: Explorer) -> None:
        self._found = None
        ui.follow_scene()
        self.move(ui, 0)

    async def choose(self, ui: Explorer) -> None:
        if (place := self._chosen(ui)) and place.scene:
            self._play(self.index)
        elif place:
            self.go_to(ui, place.node)
