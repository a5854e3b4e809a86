"""Loom's JSON: nested nodes of text. Neither direction recurses, so any depth works."""

import json
from typing import Any

from tokenwalk.engine.storage.records import text_at, typed
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.transfer import stretches
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError

_Place = tuple["_Place | None", str]  # a linked path through the file, spelled out only for an error


def write(tree: Tree) -> str:
    single = len(tree.root.children) == 1
    parts = ['{"root": ' if single else '{"root": {"id": "0", "text": "", "children": [']
    open_nodes = [tree.root]
    for parent, nodes, text in stretches(tree):
        while open_nodes[-1] is not parent:
            open_nodes.pop()
            parts.append("]}")
        comma = "" if nodes[0] is parent.children[0] else ","
        parts.append(f'{comma}\n{{"id": "{nodes[-1].id}", "text": {json.dumps(text)}, "children": [')
        open_nodes.append(nodes[-1])
    return "".join(parts) + "]}" * (len(open_nodes) - single) + "}\n"


def nodes_of(document: Any, most_nodes: int) -> list[tuple[int, str]]:
    """Each node's parent (as an index, or -1) and text, parents first. It needs no vocabulary."""
    pending: list[tuple[Any, int, _Place]]
    if isinstance(document, list):
        pending = [(node, -1, (None, f"[{i}]")) for i, node in reversed(list(enumerate(document)))]
    elif isinstance(document, dict) and ("root" in document or "text" in document):
        pending = [(document["root"], -1, (None, "root")) if "root" in document else (document, -1, (None, "node"))]
    else:
        raise InputError('it is neither a tokenwalk tree nor a Loom tree, which has a "root" or a "text"')
    nodes: list[tuple[int, str]] = []
    while pending:
        node, parent, place = pending.pop()
        try:
            text = text_at(typed(node, dict, "").get("text"), ".text")
            children = [] if node.get("children") is None else typed(node["children"], list, ".children")
        except InputError as error:
            raise InputError(f"{_spell(place)}{error}") from None
        pending += [(child, len(nodes), (place, f".children[{i}]")) for i, child in enumerate(children)][::-1]
        nodes.append((parent, text))
        if len(nodes) + len(pending) > most_nodes:
            raise InputError(f"it has over {most_nodes:,} nodes")
    return nodes


def grow(tree: Tree, nodes: list[tuple[int, str]], most_nodes: int) -> None:
    """Fill an empty tree. Each node's text is tokenised by itself, as if typed there."""
    assert tree.vocabulary
    ends: list[Node] = []
    for parent, text in nodes:
        after = ends[parent] if parent >= 0 else tree.root
        encode = tree.vocabulary.encode if after.parent or not text else tree.vocabulary.encode_opening
        tokens = encode(text)
        if tree.size + len(tokens) > most_nodes:
            raise InputError(f"its text makes over {most_nodes:,} nodes")
        ends.append(tree.extend(after, tokens, "typed" if after.parent else "prompt"))
        tree.settle()  # an import is not undone, so keep no history of it
    tree.move(tree.line.tip)


def _spell(place: _Place | None) -> str:
    steps = []
    while place:
        place, step = place
        steps.append(step)
    steps.reverse()
    return "".join(steps if len(steps) <= 8 else [*steps[:3], f" … {len(steps) - 6} levels … ", *steps[-3:]])
