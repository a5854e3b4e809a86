"""Loom's JSON: nested nodes of text. Neither direction recurses, so any depth works."""

import json
from typing import Any, NamedTuple

import msgspec

from tokenwalk.engine.inputs.files import MB, Warn
from tokenwalk.engine.storage.records import STRIDE, misfit
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.transfer import stretches
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import ProgressCallback

MOST_NODES = 1_000_000
MOST_TEXT = 20 * MB
_Place = tuple["_Place | None", str]  # a linked path through the file, spelled out only for an error


class _Node(msgspec.Struct):
    text: str
    children: list[Any] | None = None
    # A fault in any of these costs only a bookmark or the cursor.
    id: Any = None
    tags: Any = None
    chapter_id: Any = None
    bookmark: Any = None  # from before Loom had tags


# What is read, and what only serves Loom's own window.
_KNOWN = {*_Node.__struct_fields__, "root", "chapters", "selected_node_id", "parent_id", "mutable", "open", "visited"}


class LoomNode(NamedTuple):
    """A Loom node, before any vocabulary has seen it."""

    parent: int  # an index among the entries, or -1
    text: str
    bookmark: str | None
    selected: bool


def write(tree: Tree) -> str:
    chapters = {}

    def opening(node: Node, text: str) -> str:
        id = str(node.id)
        fields: dict[str, Any] = {"id": id, "text": text, "mutable": node.parent is not None}
        if node.bookmark is not None:
            fields["tags"] = ["bookmark"]
        if node.bookmark:  # Loom's bookmarks have no labels, but its chapters have titles
            fields["chapter_id"] = chapter = f"chapter-{id}"
            chapters[chapter] = {"id": chapter, "root_id": id, "title": node.bookmark}
        return json.dumps(fields)[:-1] + ', "children": ['

    root = tree.root
    single = len(root.children) == 1 and root.bookmark is None and tree.cursor is not root
    parts, open_nodes = ['{"root": ', "" if single else opening(root, "")], [root]
    for parent, nodes, text in stretches(tree, frozenset({tree.cursor})):
        while open_nodes[-1] is not parent:
            open_nodes.pop()
            parts.append("]}")
        parts += ["\n" if nodes[0] is parent.children[0] else ",\n", opening(nodes[-1], text)]
        open_nodes.append(nodes[-1])
    parts.append("]}" * (len(open_nodes) - single))
    return "".join(parts) + f',\n"chapters": {json.dumps(chapters)}, "selected_node_id": "{tree.cursor.id}"}}\n'


def caveats(tree: Tree) -> list[str]:
    scenes = size = nodes = 0
    for node in tree.root.subtree():
        scenes += len(node.scenes)
        size += len(tree.pieces.get(node.token, b""))
        nodes += len(node.children) if len(node.children) > 1 else node.bookmark is not None
    found = ["Loom has no place for scenes, so their notes and settings are left out"] if scenes else []
    if size > MOST_TEXT or nodes >= MOST_NODES:
        found.append("this tree is too large to be imported from Loom's format; our JSON has room for it")
    return found


def read(document: Any, warn: Warn) -> list[LoomNode]:
    """The nodes, parents first."""
    pending: list[tuple[Any, int, _Place]]
    about = document if isinstance(document, dict) and "root" in document else {}
    if isinstance(document, list):
        pending = [(node, -1, (None, f"[{i}]")) for i, node in reversed(list(enumerate(document[: MOST_NODES + 1])))]
    elif about or (isinstance(document, dict) and "text" in document):
        pending = [(about["root"], -1, (None, "root")) if about else (document, -1, (None, "node"))]
    else:
        raise InputError(
            'it is no response, and neither a tokenwalk tree nor a Loom tree, which has a "root" or a "text"'
        )
    entries: list[LoomNode] = []
    size, left_out = 0, _unknown(about)
    while pending:
        fields, parent, place = pending.pop()
        try:
            node = msgspec.convert(fields, _Node)
            size += len(node.text.encode())
        except msgspec.ValidationError as error:
            raise misfit(error, _spell(place)) from None
        except UnicodeEncodeError as error:
            raise InputError(f"{_spell(place)}.text has half a character at position {error.start}") from None
        children = node.children or []
        if len(entries) + len(pending) + len(children) >= MOST_NODES:
            raise InputError(f"it has over {MOST_NODES:,} nodes")
        if size > MOST_TEXT:
            raise InputError(f"it has over {MOST_TEXT // MB} MB of text")
        pending += [(child, len(entries), (place, f".children[{i}]")) for i, child in enumerate(children)][::-1]
        tags = [tag for tag in node.tags if isinstance(tag, str)] if isinstance(node.tags, list) else []
        left_out |= _unknown(fields) | {f"the tag {tag}": None for tag in tags if tag != "bookmark"}
        label = _title(about, node.chapter_id) or ("" if "bookmark" in tags or node.bookmark is True else None)
        entries.append(
            LoomNode(parent, node.text, label, node.id is not None and node.id == about.get("selected_node_id"))
        )
    if left_out:
        names = ", ".join(f"{name:.30}" for name in list(left_out)[:12]) + ", …" * (len(left_out) > 12)
        warn(f"text, bookmarks, chapters and the cursor are imported, but not: {names}")
    return entries


def _unknown(fields: dict[str, Any]) -> dict[str, None]:
    return {name: None for name, value in fields.items() if value and name not in _KNOWN}


def _title(about: dict[str, Any], chapter: Any) -> str | None:
    try:
        return str(about["chapters"][chapter]["title"]).encode(errors="replace").decode()
    except (LookupError, TypeError):
        return None


def grow(tree: Tree, entries: list[LoomNode], progress: ProgressCallback) -> None:
    """Fill an empty tree. Each node's text is tokenised by itself, as if typed there."""
    assert tree.vocabulary
    ends: list[Node] = []
    cursor, done, total = None, 0, sum(len(entry.text) for entry in entries)
    for parent, text, label, selected in entries:
        end = ends[parent] if parent >= 0 else tree.root
        encode = tree.vocabulary.encode if end.parent or not text else tree.vocabulary.encode_opening
        tokens, origin = encode(text), "typed" if end.parent else "prompt"
        for start in range(0, len(tokens), STRIDE):
            progress("Adding text", done + len(text) * start // len(tokens), total)
            end = tree.extend(end, tokens[start : start + STRIDE], origin)
        if label is not None:
            tree.add_bookmark(end, label)
        cursor, done = end if selected else cursor, done + len(text)
        ends.append(end)
        tree.settle()  # an import is not undone, so keep no history of it
    tree.move(cursor or tree.line.tip)


def _spell(place: _Place | None) -> str:
    steps = []
    while place:
        place, step = place
        steps.append(step)
    steps.reverse()
    return "".join(steps if len(steps) <= 8 else [*steps[:3], f" … {len(steps) - 6} levels … ", *steps[-3:]])
