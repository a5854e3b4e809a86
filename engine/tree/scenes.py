"""Changing a tree's scenes. Each is named by its index in the order in which they are played."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node, Scene
from tokenwalk.engine.tree.tree import Tree


def insert(tree: Tree, index: int, node: Node, scene: Scene) -> None:
    if node.bookmark == "" and not node.scenes:  # an empty label would now pass for the scene's own, and go with it
        tree.set(node, "bookmark", "bookmark")
    scenes = scenes_of(tree)
    scenes.insert(index, (node, scene))
    _store(tree, scenes)


def change(tree: Tree, index: int, node: Node, scene: Scene) -> None:
    scenes = scenes_of(tree)
    scenes[index] = (node, scene)
    _store(tree, scenes)


def remove(tree: Tree, index: int) -> None:
    scenes = scenes_of(tree)
    del scenes[index]
    _store(tree, scenes)


def move(tree: Tree, index: int, to: int) -> None:
    scenes = scenes_of(tree)
    scenes.insert(to, scenes.pop(index))
    _store(tree, scenes)


def foreign_branches(tree: Tree, place: Node) -> set[Node]:
    """The first nodes of the branches that lead away from a scene's place to other scenes.

    A branch that several counted walks took is none of them, since the count would be wrong without it.
    """
    own, heads = {tree.root, *place.path()}, set[Node]()
    for node, _ in scenes_of(tree):
        while node not in own and node.parent:
            if node.parent in own and node.walks < 2 and not node.passed + node.failed:
                heads.add(node)
            node = node.parent
    return heads


def shown_length(tree: Tree, hidden: Collection[Node]) -> int:
    """How many tokens of the current branch come before any of these."""
    return min((node.depth - 1 for node in hidden if node in tree.line), default=len(tree.line))


def _store(tree: Tree, scenes: list[tuple[Node, Scene]]) -> None:
    """Make these the tree's scenes, in this order. A node with a scene has a bookmark, if only an empty one."""
    by_node = defaultdict[Node, list[Scene]](list, {node: [] for node, _ in scenes_of(tree)})
    for number, (node, scene) in enumerate(scenes, 1):
        by_node[node].append(replace(scene, number=number))
    for node, own in by_node.items():
        tree.set(node, "scenes", tuple(own))
        tree.set(node, "bookmark", node.bookmark or ("" if own else None))
