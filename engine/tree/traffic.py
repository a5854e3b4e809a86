"""How much of many walks went through a node, and how much of that passed or failed the tree's checks."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tokenwalk.engine.inference.ledger import Split
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.text.vocabulary import Ids

FEW = 0.03  # a branch with less than this share of the walks is shown quietly, and without its own forks
_WELL_KNOWN = 0.95  # of the weight under a node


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


class WeighedTraffic:
    """Counted walks, split into pass and fail by the exact weights under a node, where nearly all of those are known.

    `splits` are by the tokens after `start`, parents first.
    """

    def __init__(self, start: Node, splits: Mapping[Ids, Split]) -> None:
        self._start, self._undrawn = start, dict[Node, Traffic]()
        nodes, self._passing = {Ids(): start}, dict[Node, float]()
        for tokens, (passing, failing) in splits.items():
            if tokens and (parent := nodes.get(tokens[:-1])) and (node := parent.child(tokens[-1])):
                nodes[tokens] = node
                if passing + failing >= _WELL_KNOWN:
                    self._passing[node] = round(passing / (passing + failing), 2)  # so that a trace earns no mark

    def add_undrawn(self, end: Node, walks: Traffic) -> None:
        """Give a reply that no walk drew the walks that it is expected to have."""
        while end.parent and not end.walks and end is not self._start:
            self._undrawn[end], end = walks, end.parent

    def __call__(self, node: Node) -> Traffic:
        counted = counted_traffic(node)
        if not node.walks and node in self._undrawn:
            return self._undrawn[node]
        if (passing := self._passing.get(node)) is None:
            return counted
        return Traffic(counted.total * passing, counted.total * (1 - passing))
