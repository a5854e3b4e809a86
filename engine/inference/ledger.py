"""The opened part of a case's tree, with the exact weight that passes and fails under each node.

A node's weight is the chance that a walk reaches it. To open a node is to learn its fork. Its heavy children are then
judged: those with a verdict are leaves, and the others wait to be opened. Its light children stay open as one lump.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.inference.forks import DEEPEST, KeptFork
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan, Walk
from tokenwalk.engine.stats.weights import TreeWeights
from tokenwalk.models.text.vocabulary import Ids

Verdicts = Callable[[Sequence[Walk]], list[bool | None]]  # of walks, whether they have ended or not

_JUDGED_SHARE = 1 / 500  # of the open weight. A lighter child is not worth a call of the checks.


class Split(NamedTuple):
    """The shares of the walks through one node that are known to pass, and to fail. The rest is not known."""

    passing: float
    failing: float


@dataclass(eq=False)
class LedgerNode:
    walk: Walk  # the reply so far
    weight: float
    parent: "LedgerNode | None" = None
    verdict: bool | None = None
    fork: KeptFork | None = None  # once it is opened
    children: dict[int, "LedgerNode"] = field(default_factory=dict)  # those that are judged, likeliest first
    unjudged: float = 0.0  # the weight of its other children
    decided: float = 0.0  # the weight of its children that are leaves
    passing: float = 0.0  # the weight under it that is known to pass
    failing: float = 0.0

    @property
    def tokens(self) -> Ids:
        return tuple(self.walk.tokens)

    @property
    def is_leaf(self) -> bool:
        return self.verdict is not None or self.walk.finish is not None


def extended(walk: Walk, token: int, predictor: Predictor) -> Walk:
    """A copy of the walk with one more token, ended by the rules of any walk."""
    plan = walk.plan
    longer = Walk(walk.stream, walk.tokens.copy(), data=walk.data.copy(), plan=plan)
    longer.add(token, predictor.vocabulary, plan.length, plan.stops)
    longer.end_if_full(predictor)
    return longer


class Ledger:
    def __init__(self, predictor: Predictor, plan: Plan, verdicts: Verdicts) -> None:
        self._predictor, self._verdicts = predictor, verdicts
        self.root = LedgerNode(plan.walk(0), 1.0)
        self.opened: list[LedgerNode] = []  # in order
        self.failures: list[LedgerNode] = []  # the failing leaves
        self.open = 1.0  # the weight that has no verdict, and may yet get one
        self._undecided = 0.0
        self._waiting: list[tuple[float, Ids, LedgerNode]] = []  # a heap of the nodes to open, heaviest first
        self._too_deep: list[LedgerNode] = []
        self._to_judge: list[tuple[float, Ids, LedgerNode]] = []  # a heap of opened nodes, by their next child's weight
        self.root.walk.end_if_full(predictor)
        self._judge([self.root])

    @property
    def weights(self) -> TreeWeights:
        return TreeWeights(self.root.passing, self.root.failing, self._undecided, self.open)

    @property
    def heaviest(self) -> float:
        """The weight of the next node to open, or 0 if there is none."""
        return -self._waiting[0][0] if self._waiting else 0.0

    def next_nodes(self, most: int, least_weight: float) -> list[LedgerNode]:
        """The heaviest nodes that wait to be opened."""
        return [node for _, _, node in heapq.nsmallest(most, self._waiting) if node.weight >= least_weight]

    def open_next(self, forks: Sequence[KeptFork]) -> None:
        """Open the heaviest nodes, given their forks, and judge the children that are heavy enough by now."""
        for fork in forks:
            _, _, node = heapq.heappop(self._waiting)
            if len(fork.tokens):
                node.fork = fork
                self.opened.append(node)
                self._note_unjudged(node)
            else:
                node.walk.finish = "blocked"
                self._close(node)
        while children := self._heavy_children():
            self._judge(children)
        self.open = max(self.open, 0.0) if self._waiting else math.fsum(weight for _, weight in self.open_parts())

    def _heavy_children(self) -> list[LedgerNode]:
        least = min(self.open * _JUDGED_SHARE, self.heaviest or 1.0)
        children = []
        while self._to_judge and -self._to_judge[0][0] >= least:
            negative_weight, _, node = heapq.heappop(self._to_judge)
            assert node.fork
            token = int(node.fork.tokens[len(node.children)])
            node.children[token] = LedgerNode(extended(node.walk, token, self._predictor), -negative_weight, node)
            children.append(node.children[token])
            self._note_unjudged(node)
        return children

    def _note_unjudged(self, node: LedgerNode) -> None:
        assert node.fork
        chances = node.fork.chances[len(node.children) :]
        node.unjudged = node.weight * (float(chances.sum()) + node.fork.rest)
        if len(chances) and chances[0]:
            heapq.heappush(self._to_judge, (-node.weight * float(chances[0]), node.tokens, node))

    def _judge(self, nodes: list[LedgerNode]) -> None:
        for node, verdict in zip(nodes, self._verdicts([node.walk for node in nodes]), strict=True):
            node.verdict = verdict
            if node.is_leaf:
                self._close(node)
            elif len(node.walk.tokens) >= DEEPEST:
                self._too_deep.append(node)
            else:
                heapq.heappush(self._waiting, (-node.weight, node.tokens, node))

    def _close(self, leaf: LedgerNode) -> None:
        self.open -= leaf.weight
        if leaf.parent:
            leaf.parent.decided += leaf.weight
        if leaf.verdict is None:
            self._undecided += leaf.weight
            return
        if not leaf.verdict:
            self.failures.append(leaf)
        node: LedgerNode | None = leaf
        while node:
            node.passing += leaf.weight if leaf.verdict else 0
            node.failing += 0 if leaf.verdict else leaf.weight
            node = node.parent

    def open_parts(self) -> list[tuple[LedgerNode, float]]:
        """Where the open weight lies: in whole nodes that wait, and in the unjudged children of opened ones."""
        parts = [(node, node.weight) for _, _, node in self._waiting]
        parts += [(node, node.weight) for node in self._too_deep]
        parts += [(node, node.unjudged) for node in self.opened]
        return sorted((part for part in parts if part[1]), key=lambda part: part[0].tokens)

    def is_open(self, tokens: Sequence[int]) -> bool:
        """Whether a walk with these tokens lies in the open weight."""
        return not self.last_node(tokens).is_leaf

    def last_node(self, tokens: Sequence[int]) -> LedgerNode:
        """The last judged node that a walk with these tokens comes to."""
        node = self.root
        for token in tokens:
            if token not in node.children:
                break
            node = node.children[token]
        return node

    def rows_to_decide(self) -> float:
        """Roughly how many rows of the model a walk from the open weight takes, going by the last nodes opened."""
        latest = self.opened[len(self.opened) // 2 :]
        decided = math.fsum(node.decided for node in latest)
        rows = math.fsum(node.weight for node in latest) / decided if decided else math.inf
        return min(max(rows, 1.0), max(self.root.walk.plan.length, 1))

    def splits(self) -> Iterator[tuple[Ids, Split]]:
        """Each judged node that has some verdict under it, after its parent."""
        for node in (self.root, *(child for each in self.opened for child in each.children.values())):
            if node.passing or node.failing:
                yield node.tokens, Split(min(node.passing / node.weight, 1.0), min(node.failing / node.weight, 1.0))

    def sway(self, open_share: float) -> tuple[float, float]:
        """How far down and up the model's noise may move the rate, if `open_share` of the open weight passes."""

        def rate(node: LedgerNode) -> float:
            return (node.passing + open_share * (node.weight - node.passing - node.failing)) / node.weight

        moves = [(0.0, 0.0)]
        for node in self.opened:
            assert node.fork
            if not node.fork.swayed:
                continue
            chances, own, down, up = node.fork.by_token(), rate(node), 0.0, 0.0
            for swayed in node.fork.swayed:
                others = swayed.by_token()
                move = sum(
                    (others.get(token, 0.0) - chances[token]) * (rate(child) - own)
                    for token, child in node.children.items()
                )
                # Tokens that the sampler removed may come in, and nothing is known of their replies.
                admitted = 0.0 if node.fork.rest else sum(others[token] for token in others.keys() - chances.keys())
                down, up = max(down, admitted * own - move), max(up, admitted * (1 - own) + move)
            moves.append((node.weight * down, node.weight * up))
        down, up = np.linalg.norm(moves, axis=0).tolist()
        return min(down, 1.0), min(up, 1.0)
