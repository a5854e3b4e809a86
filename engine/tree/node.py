"""One token in the tree."""

from __future__ import annotations

from collections.abc import Iterator

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.text.vocabulary import Ids

ORIGINS = ("prompt", "typed", "picked", "searched", "drawn")


class Node:
    """Read freely; change only through `Tree`, so that the change is saved and can be undone."""

    __slots__ = (
        "attached",
        "bookmark",
        "children",
        "depth",
        "draws",
        "entropy",
        "folded",
        "id",
        "logprob",
        "origin",
        "parent",
        "prompt_length",
        "rank",
        "remembered",
        "sampler",
        "scored",
        "token",
    )

    def __init__(self, id: int, parent: Node | None, token: int, origin: str, sampler: Sampler | None = None) -> None:
        self.id = id  # a child's is larger than its parent's; the root's is 0
        self.parent = parent
        self.attached = True  # false once pruned or undone
        self.token = token
        self.origin = origin
        self.sampler = sampler  # the settings that drew it
        self.depth: int = parent.depth + 1 if parent else 0
        self.measure_prompt()
        self.children: list[Node] = []  # by id
        self.remembered: Node | None = None  # the child last visited, if not the first
        self.logprob: float | None = None
        self.rank: int | None = None
        self.entropy: float | None = None
        self.scored = self.depth <= 1  # a text's first token has no figures, and a server may have none to give
        self.draws = 0  # how many streams have been used here
        self.folded = False
        self.bookmark: str | None = None  # its label, which may be empty

    def measure_prompt(self) -> None:
        """The prompt ends with the last token of that origin on the way here."""
        self.prompt_length: int = self.parent.prompt_length if self.parent and self.origin != "prompt" else self.depth

    @property
    def next(self) -> Node | None:
        """Where going forward leads."""
        return self.remembered or (self.children[0] if self.children else None)

    def child(self, token: int) -> Node | None:
        return next((child for child in self.children if child.token == token), None)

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
