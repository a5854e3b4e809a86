"""`open_tree`: a saved tree, read without its model."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenwalk.engine.inference.scoring import total
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.engine.pictures.walk import walk_picture
from tokenwalk.engine.results.result import ModelResult, Scored, flat, scored, unlisted
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.formats.files import render
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.text.tokens import token_text
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SavedNode(Scored):
    id: int
    parent: int  # 0 for a text's first token
    token: int
    text: str
    bytes: bytes
    origin: str
    rank: int | None
    bookmark: str | None


@dataclass(frozen=True, kw_only=True)
class SavedBranch(Scored):
    node: int  # the id of its last
    text: str


@dataclass(frozen=True, kw_only=True)
class Bookmark(SavedBranch):
    label: str


@dataclass(frozen=True, kw_only=True)
class SavedTree(ModelResult):
    """A tree as it was when it was opened. Texts are spelled when they are first asked for."""

    name: str
    cursor: int  # a node's id
    _tree: Tree = unlisted()

    @cached_property
    def nodes(self) -> tuple[SavedNode, ...]:
        """Every token in reading order, so that a parent comes before its children."""
        return tuple(
            SavedNode(
                id=node.id,
                parent=node.parent.id,
                token=node.token,
                text=token_text(self._tree.pieces[node.token]),
                bytes=self._tree.pieces[node.token],
                origin=node.origin,
                **scored(node.logprob),
                rank=node.rank,
                bookmark=node.bookmark,
            )
            for node in self._by_id.values()
            if node.parent
        )

    @cached_property
    def branches(self) -> tuple[SavedBranch, ...]:
        """The whole text of each path to a tip, with its summed logprob."""
        return tuple(
            SavedBranch(**self._path(node)) for node in self._by_id.values() if node.parent and not node.children
        )

    @cached_property
    def bookmarks(self) -> tuple[Bookmark, ...]:
        """The text up to each bookmark, with its label."""
        marked = ((node, node.bookmark) for node in self._by_id.values())
        return tuple(Bookmark(**self._path(node), label=label) for node, label in marked if label is not None)

    def text(self, node: int | None = None) -> str:
        """The text up to the node with this id, or up to the cursor."""
        if node is not None and node not in self._by_id:
            raise InputError(f"node must be the id of a node of {self.name}, not {node!r:.40}")
        return str(self._path(self._by_id[self.cursor if node is None else node])["text"])

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `tokenwalk export` prints."""
        return json.loads(render(self._tree, self.name, "json"))  # type: ignore[no-any-return]

    def to_svg(self) -> str:
        """The tree as a map, as `tokenwalk export --format svg` draws it."""
        return walk_picture(self._tree)

    def rows(self) -> list[dict[str, Any]]:
        """One for each node."""
        return flat(self.nodes)

    @cached_property
    def _by_id(self) -> dict[int, Node]:
        return {node.id: node for node in self._tree.root.subtree()}

    def _path(self, end: Node) -> dict[str, Any]:
        path = end.path()
        written = (node for node in path if node.token not in self._tree.ends or 1 < node.depth < len(path))
        logprob = total(node.logprob for node in path[1:]).logprob
        return {"node": end.id, "text": self._tree.spell(written).decode(errors="replace"), **scored(logprob)}


def open_tree(name: str) -> SavedTree:
    """Read the saved tree of this name, as `tokenwalk trees` lists it.

    It needs no model and no network, changes nothing on disk, and works while the app has the tree open.
    The result has `nodes`, `branches`, `bookmarks` and `text(node)`.

    Raises `InputError` if there is no such tree, and `TokenwalkError` if its file cannot be read.
    """
    tree = sqlite.read(Library().existing(text_of(name, "name")))[0]
    return SavedTree(
        model=tree.model.name, precision=tree.model.precision, name=name, cursor=tree.cursor.id, _tree=tree
    )
