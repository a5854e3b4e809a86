"""The current branch, from the first token through the cursor to its tip."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tokenwalk.engine.inference.scoring import Total
from tokenwalk.engine.prefix import BLOCK, Prefix, PrefixBlock
from tokenwalk.engine.text.tokens import decoder
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.runs import Runs


class CurrentLine:
    """Its ids and sums are kept by the block, so that a key costs no more on a long line than on a short one."""

    def __init__(self, root: Node, runs: Runs) -> None:
        self.root, self._runs = root, runs
        self.nodes: list[Node] = []  # the node of depth d is at index d - 1
        self.ids: list[int] = []
        self._blocks: list[PrefixBlock] = []
        self._scored = 0  # a depth down to which every node is known to be scored
        # By a block's number and its last node, so that those of other branches are there when the cursor returns.
        self._sums: defaultdict[int, dict[Node, float | None]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, node: Node) -> bool:
        return node.depth <= len(self.nodes) and self.at(node.depth) is node

    def at(self, depth: int) -> Node:
        return self.nodes[depth - 1] if depth else self.root

    @property
    def tip(self) -> Node:
        return self.at(len(self.nodes))

    def prefix(self, node: Node) -> Prefix:
        """The ids down to any node of the tree. It costs only what lies off this line."""
        off = []
        while node not in self:
            assert node.parent
            off.append(node.token)
            node = node.parent
        whole = node.depth - node.depth % BLOCK
        self._blocks += (
            PrefixBlock(self.ids[at : at + BLOCK]) for at in range(len(self._blocks) * BLOCK, whole, BLOCK)
        )
        return Prefix(tuple(self._blocks[: whole // BLOCK]), (*self.ids[whole : node.depth], *reversed(off)))

    def characters(self, pieces: Mapping[int, bytes]) -> int:
        def step(so_far: tuple[int, bytes], ids: Iterable[int]) -> tuple[int, bytes]:
            stream = decoder()
            text = stream.decode(so_far[1] + b"".join(map(pieces.__getitem__, ids)))
            return so_far[0] + len(text), stream.getstate()[0]

        count, unfinished = self.prefix(self.tip).fold("characters", (0, b""), step)
        return count + bool(unfinished)

    def follow(self, depth: int) -> None:
        """Keep the line down to `depth`, and go on from there by the remembered children."""
        del self.nodes[depth:], self.ids[depth:], self._blocks[depth // BLOCK :]
        self._scored = min(self._scored, depth)
        while node := self.tip.next:
            run = self._runs.of(node).nodes
            self.nodes += run[node.depth - run[0].depth :]
        self.ids += [node.token for node in self.nodes[depth:]]

    def rescored(self, node: Node) -> None:
        self._sums.pop((node.depth - 1) // BLOCK, None)

    def forget_figures(self) -> None:
        self._sums.clear()
        self._scored = 0

    def total(self, after: int, through: int) -> Total:
        """The summed logprob of the tokens deeper than `after`, down to `through`. A first token does not count."""
        after = min(max(after, 1), through)
        whole, at = 0.0, after
        while at < through:
            number, end = at // BLOCK, min(at - at % BLOCK + BLOCK, through)
            if end - at < BLOCK:
                part = _sum(self.nodes[at:end])
            elif (last := self.nodes[end - 1]) in self._sums[number]:
                part = self._sums[number][last]
            else:
                part = self._sums[number][last] = _sum(self.nodes[at:end])
            if part is None:
                return Total(None, through - after)
            whole, at = whole + part, end
        return Total(whole, through - after)

    def first_unscored(self, after: int, through: int | None = None) -> Node | None:
        """The first node deeper than `after`, down to `through` or the tip, that the model has not scored yet."""
        nodes, start = self.nodes, max(after, self._scored)
        end = len(nodes) if through is None else min(through, len(nodes))
        found = next((index for index in range(start, end) if not nodes[index].scored), end)
        if start == self._scored:
            self._scored = max(found, start)
        return nodes[found] if found < end else None


def _sum(nodes: list[Node]) -> float | None:
    known = [node.logprob for node in nodes if node.logprob is not None]
    return sum(known) if len(known) == len(nodes) else None
