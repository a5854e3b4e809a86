"""How much of many walks went through a node, and how much of that passed or failed the tree's checks."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tokenwalk.engine.tree.node import Node

FEW = 0.03  # a branch with less than this share of the walks is shown quietly, and without its own forks


class Traffic(NamedTuple):
    """Counts of walks, or shares of them. Only their proportions are drawn."""

    passed: float = 0.0
    failed: float = 0.0
    unjudged: float = 0.0

    @property
    def total(self) -> float:
        return self.passed + self.failed + self.unjudged

    @property
    def judged(self) -> float:
        return self.passed + self.failed

    def share_of(self, whole: float) -> "Traffic":
        return Traffic(self.passed / whole, self.failed / whole, self.unjudged / whole)


TrafficOf = Callable[[Node], Traffic]


def counted_traffic(node: Node) -> Traffic:
    return Traffic(node.passed, node.failed, max(node.walks - node.passed - node.failed, 0))


def summed(parts: Iterable[Traffic]) -> Traffic:
    return Traffic(*map(sum, zip(*parts, strict=True)))
