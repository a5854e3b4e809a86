"""The current branch, from the first token through the cursor to its tip."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence

from tokenwalk.engine.analysis.scoring import Total
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.runs import Runs

LONG = 200  # tokens of a branch, beyond which what was worked out for it is kept when the cursor leaves
_Sums = list[tuple[float, int, int]]  # by depth: the known logprobs' sum, how many are unknown, how many unscored


class Line:
    """Kept up to date piece by piece, so that a key costs no more on a long line than on a short one."""

    def __init__(self, root: Node, runs: Runs) -> None:
        self.root, self._runs = root, runs
        self.nodes: list[Node] = []  # the node of depth d is at index d - 1
        self.ids: list[int] = []
        self._sums: _Sums = [(0.0, 0, 0)]
        self._left: deque[tuple[list[Node], _Sums]] = deque(maxlen=8)

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, node: Node) -> bool:
        return node.depth <= len(self.nodes) and self.at(node.depth) is node

    def at(self, depth: int) -> Node:
        return self.nodes[depth - 1] if depth else self.root

    @property
    def tip(self) -> Node:
        return self.at(len(self.nodes))

    def shared_with(self, nodes: Sequence[Node]) -> int:
        """How many nodes an earlier line has in common with this one. Two lines never meet again once they part."""
        return bisect_left(range(min(len(nodes), len(self))), True, key=lambda i: nodes[i] is not self.nodes[i])

    def follow(self, depth: int) -> None:
        """Keep the line down to `depth`, and go on from there by the remembered children."""
        if len(self._sums) > depth + LONG:
            self._left.append((self.nodes[:], self._sums[:]))
        del self.nodes[depth:], self.ids[depth:], self._sums[depth + 1 :]
        while node := self.tip.next:
            run = self._runs.of(node).nodes
            self.nodes += run[node.depth - run[0].depth :]
        self.ids += [node.token for node in self.nodes[depth:]]
        for nodes, sums in self._left:
            self._sums += sums[len(self._sums) : self.shared_with(nodes) + 1]

    def rescored(self, node: Node) -> None:
        if node in self:
            del self._sums[node.depth :]
        for nodes, sums in self._left:
            if node.depth <= len(nodes) and nodes[node.depth - 1] is node:
                del sums[node.depth :]

    def total(self, after: int, through: int) -> Total:
        """The summed logprob of the tokens deeper than `after`, down to `through`. A first token does not count."""
        after = min(max(after, 1), through)
        (before, unknown_before, _), (whole, unknown, _) = self._sum(after), self._sum(through)
        return Total(whole - before if unknown == unknown_before else None, through - after)

    def first_unscored(self, after: int) -> Node | None:
        """The first node deeper than `after` that the model has not scored yet."""
        known = self._sum(after)[2]
        if self._sum(len(self))[2] == known:
            return None
        return self.at(bisect_left(self._sums, known + 1, key=lambda sums: sums[2]))

    def _sum(self, depth: int) -> tuple[float, int, int]:
        whole, unknown, unscored = self._sums[-1]
        for node in self.nodes[len(self._sums) - 1 : depth]:
            whole += node.logprob or 0.0
            unknown += node.logprob is None
            unscored += not node.scored
            self._sums.append((whole, unknown, unscored))
        return self._sums[depth]
