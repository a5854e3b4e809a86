"""A tree as stretches of whole text, for whatever does not share its tokens."""

from collections.abc import Iterator
from typing import NamedTuple

from tokenwalk.engine.text.tokens import unfinished
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree


class Stretch(NamedTuple):
    """An unbranched stretch of the tree as whole characters. A character split by a fork goes to each branch."""

    parent: Node  # the last node of the stretch before
    nodes: list[Node]
    text: str


def stretches(tree: Tree, breaks: frozenset[Node] = frozenset()) -> Iterator[Stretch]:
    """In reading order. One also ends with the prompt, at a bookmark, and at each of `breaks`."""
    pending = [(tree.root, child, b"") for child in reversed(tree.root.children)]
    while pending:
        parent, node, carried = pending.pop()
        nodes = [node]
        while len(node.children) == 1 and node.bookmark is None and node not in breaks:
            if node.origin == "prompt" != node.children[0].origin:
                break
            node = node.children[0]
            nodes.append(node)
        data = carried + tree.spell(nodes)
        rest = unfinished(data) if node.children else b""
        yield Stretch(parent, nodes, data[: len(data) - len(rest)].decode(errors="replace"))
        pending += [(node, child, rest) for child in reversed(node.children)]
