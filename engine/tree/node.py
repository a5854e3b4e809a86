"""One token in the tree."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.text.vocabulary import Ids

_MANY = 16  # children, beyond which they are indexed by token
Count = Annotated[int, Meta(ge=0, le=2**53)]


@dataclass(frozen=True)
class Scene:
    """What to say and show at a bookmark."""

    note: str
    sampler: Sampler
    view: Mapping[str, str] = field(default_factory=dict, hash=False)
    number: int = 1  # scenes are played in the order of their numbers
    title: str = ""


class Marks(Struct, kw_only=True, eq=False):
    """The fields of a node that are saved just as they are. One more line here is one more saved, exported field."""

    logprob: Annotated[float, Meta(ge=-1e9, le=0)] | None = None  # in a live node, -inf if the token is impossible
    rank: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    entropy: Annotated[float, Meta(ge=0, le=64)] | None = None
    draws: Count = 0  # how many streams have been used here
    folded: bool = False
    bookmark: str | None = None  # its label, which may be empty
    walks: Count = 0  # how many went through here
    passed: Count = 0  # of those that a check judged
    failed: Count = 0


class Node(Marks):
    """Read freely; change only through `Tree`, so that the change is saved and can be undone."""

    id: int  # a child's is larger than its parent's; the root's is 0
    parent: Node | None
    token: int
    origin: str  # "prompt", "typed", "picked", "searched", "drawn", or "carried" along by an edit before it
    sampler: Sampler | None = None  # the settings that drew it
    scenes: tuple[Scene, ...] = ()
    remembered: Node | None = None  # the child last visited, if not the first
    children: list[Node] = []  # by id
    attached: bool = True  # false once pruned or undone
    depth: int = 0
    prompt_length: int = 0
    scored: bool = False
    _by_token: dict[int, Node] | None = None

    def __post_init__(self) -> None:
        self.depth = self.parent.depth + 1 if self.parent else 0
        self.scored = self.depth <= 1  # a text's first token has no figures, and a server may have none to give
        self.measure_prompt()

    def __repr__(self) -> str:
        return f"Node(id={self.id}, token={self.token}, depth={self.depth})"

    def measure_prompt(self) -> None:
        """The prompt ends with the last token of that origin on the way here."""
        self.prompt_length = self.parent.prompt_length if self.parent and self.origin != "prompt" else self.depth

    @property
    def next(self) -> Node | None:
        """Where going forward leads."""
        return self.remembered or (self.children[0] if self.children else None)

    def child(self, token: int) -> Node | None:
        if len(self.children) <= _MANY:
            return next((child for child in self.children if child.token == token), None)
        if self._by_token is None:
            self._by_token = {child.token: child for child in self.children}
        return self._by_token.get(token)

    def link(self, child: Node) -> None:
        self.children.insert(bisect_left(self.children, child.id, key=lambda each: each.id), child)
        if self._by_token is not None:
            self._by_token[child.token] = child

    def unlink(self, child: Node) -> None:
        del self.children[bisect_left(self.children, child.id, key=lambda each: each.id)]
        if self._by_token is not None:
            del self._by_token[child.token]

    def path(self) -> list[Node]:
        """The nodes from the text's first token to this one."""
        nodes, node = [], self
        while node.parent:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    def ids(self) -> Ids:
        return tuple(node.token for node in self.path())

    def subtree(self) -> Iterator[Node]:
        """This node and all below it, in reading order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)
