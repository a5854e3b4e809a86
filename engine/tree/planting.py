"""Putting into a tree the walks and continuations that a job has found."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.text.vocabulary import Ids


class Step(NamedTuple):
    """One token that a walk has drawn."""

    stream: int
    token: int
    figures: Figures


class Branch(NamedTuple):
    """A whole continuation. One without a stream was found by a search."""

    tokens: Ids
    figures: Sequence[Figures] = ()
    stream: int | None = None
    passes: bool | None = None


class Planter:
    """Grows branches from one node, and counts the walks that pass and fail along them."""

    def __init__(self, tree: Tree, start: Node, sampler: Sampler) -> None:
        self.tree, self.start, self.sampler = tree, start, sampler
        self.ends: dict[int, Node] = {}  # by stream

    def grow(self, step: Step) -> None:
        parent = self.ends.get(step.stream, self.start)
        self.ends[step.stream] = self.tree.add_drawn(parent, step.token, step.figures, self.sampler, step.stream)

    def judge(self, stream: int, passes: bool) -> None:
        self._count(stream, "passed" if passes else "failed", 1)

    def plant(self, branch: Branch) -> None:
        if branch.stream is None:
            node = self.tree.extend(self.start, branch.tokens, "searched")
            for figures in reversed(branch.figures):
                self.tree.note(node, figures)
                node = node.parent or node
            return
        for token, figures in zip(branch.tokens, branch.figures, strict=True):
            self.grow(Step(branch.stream, token, figures))
        if branch.passes is not None:
            self.judge(branch.stream, branch.passes)

    def uncount(self) -> None:
        """Take these walks out of the tree's counts, before their streams are drawn again."""
        for stream, end in self.ends.items():
            if end.attached:
                self._count(stream, "walks", -1)

    def _count(self, stream: int, name: str, change: int) -> None:
        node = self.ends.get(stream, self.start)
        while node is not self.start and node.parent:
            self.tree.set(node, name, max(getattr(node, name) + change, 0))
            node = node.parent


def likeliest_tip(node: Node) -> Node:
    """Where going on by the most walked child leads, or among equals by the likeliest."""
    while node.children:
        node = max(node.children, key=lambda child: (child.walks, child.logprob or 0))
    return node


def forget_verdicts(tree: Tree, start: Node) -> None:
    """Reset the pass and fail counts below `start`."""
    for node in islice(start.subtree(), 1, None):
        tree.set(node, "passed", 0)
        tree.set(node, "failed", 0)


def adopt_checks(tree: Tree, checks: tuple[Check, ...]) -> None:
    """Give the tree these checks. What passed or failed under others is forgotten."""
    if checks != tree.checks:
        forget_verdicts(tree, tree.root)
        tree.set(tree, "checks", checks)
