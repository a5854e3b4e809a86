"""The tree as unbranched runs of tokens, worked out only where someone looks."""

from bisect import bisect_left
from collections.abc import Callable

from tokenwalk.engine.tree.node import Node


class Run:
    """It ends at a fork, a fold or a leaf."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.stale = False
        self.bookmarked = any(node.bookmark is not None for node in nodes)
        self._summed = 0  # how many nodes `_sum` covers
        self._sum = 0.0

    @property
    def logprob(self) -> float | None:
        while self._summed < len(self.nodes):
            node = self.nodes[self._summed]
            if node.logprob is None and node.depth > 1:
                return None
            self._sum += node.logprob or 0.0
            self._summed += 1
        return self._sum if self.nodes[-1].depth > 1 else None

    def first_unscored(self) -> Node | None:
        if self.logprob is not None:
            return None
        return next((node for node in self.nodes[self._summed :] if not node.scored), None)


def _continues(node: Node) -> bool:
    return len(node.children) == 1 and not node.folded


def sibling_index(node: Node) -> int:
    assert node.parent
    return bisect_left(node.parent.children, node.id, key=lambda child: child.id)


class Runs:
    def __init__(self, is_open: Callable[[Node], bool]) -> None:
        self.is_open = is_open  # whether the children of a run's last node are shown
        self._runs: dict[Node, Run] = {}

    def of(self, node: Node) -> Run:
        run = self._runs.get(node)
        if run is None or run.stale:
            while node.parent and _continues(node.parent):
                node = node.parent
            nodes = [node]
            while _continues(node):
                node = node.children[0]
                nodes.append(node)
            run = Run(nodes)
            self._runs.update(dict.fromkeys(nodes, run))
        return run

    def reshaped(self, node: Node) -> None:
        """The node's children or its fold have changed."""
        run = self._runs.get(node)
        if run and not run.stale and run.nodes[-1] is node and _continues(node) and not node.children[0].children:
            self.forget(node.children[0])
            run.nodes.append(node.children[0])  # a step at the tip, which must not cost the length of the run
            run.bookmarked |= node.children[0].bookmark is not None
            self._runs[node.children[0]] = run
            return
        for affected in (node, *node.children[:1]):
            self.forget(affected)

    def forget(self, node: Node) -> None:
        if run := self._runs.pop(node, None):
            run.stale = True

    def below(self, run: Run) -> tuple[Run, int] | None:
        """The next run in reading order, and how many levels deeper it is."""
        end = run.nodes[-1]
        if end.children and self.is_open(end):
            return self.of(end.children[0]), 1
        levels = 0
        while fork := run.nodes[0].parent:
            if fork.children[-1] is not run.nodes[0]:
                return self.of(fork.children[sibling_index(run.nodes[0]) + 1]), levels
            run, levels = self.of(fork), levels - 1
        return None

    def above(self, run: Run) -> tuple[Run, int] | None:
        fork = run.nodes[0].parent
        if fork is None:
            return None
        if (index := sibling_index(run.nodes[0])) == 0:
            return self.of(fork), -1
        return self.last_under(self.of(fork.children[index - 1]))

    def last_under(self, run: Run) -> tuple[Run, int]:
        levels = 0
        while (end := run.nodes[-1]).children and self.is_open(end):
            run, levels = self.of(end.children[-1]), levels + 1
        return run, levels
