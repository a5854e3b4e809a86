"""The tree as rows: the current branch is a straight trunk, and the others hang under the run that they replace.

Only the rows around one place are ever worked out, so their cost does not depend on the tree's size.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.runs import Run
from tokenwalk.engine.tree.tree import Tree

Likely = Callable[[Node], Sequence[tuple[int, float]]]  # a fork's likeliest tokens with their logprobs, if known
_MOST_GHOSTS = 2  # at one fork


class Spot(NamedTuple):
    """What a row stands for."""

    kind: Literal["branch", "ghost", "more"]
    node: Node  # a branch's first node, or else the fork
    token: int = -1  # a ghost's


class OutlineEntry(NamedTuple):
    spot: Spot
    lasts: tuple[bool, ...] = ()  # for each step in from the trunk, whether it is the last at its fork
    logprob: float | None = None  # at the fork
    first: bool = False  # whether it leads the branches of an unfolded row, and so is no alternative to the row above
    hidden: int = 0  # the branches that are folded under it, or that a "more" stands for


def untaken(fork: Node, likely: Likely) -> list[tuple[int, float]]:
    return [(token, logprob) for token, logprob in likely(fork) if not fork.child(token)][:_MOST_GHOSTS]


def likeliest_runs(tree: Tree, run: Run, tokens: int) -> list[Run]:
    """The run and those that follow it by the likeliest branch at each fork, until they have this many tokens."""
    runs = [run]
    while runs[-1].end.children and runs[-1].end.depth - run.head.depth < tokens:
        runs.append(tree.runs.of(tree.runs.ranked(runs[-1].end)[0]))
    return runs


class Outline:
    def __init__(self, tree: Tree, widest: int, opened: Mapping[Node, int]) -> None:
        """A fork shows at most `widest` other branches, or as many as `opened` has for it."""
        self._tree, self._widest, self._opened = tree, widest, opened
        self._unfolded: set[Node] = set()
        self._ghosts: dict[Node, list[tuple[int, float]]] = {}

    def around(self, run: Run, reach: int) -> list[OutlineEntry]:
        """At least `reach` rows on each side of this run of the trunk, where there are that many."""
        tree, rows = self._tree, self._stretch(run)
        first, least = run, len(rows) + reach
        while (fork := first.head.parent) and len(rows) < least:
            first = tree.runs.of(fork)
            rows[:0] = self._stretch(first)
        least = len(rows) + reach
        while (onward := run.end.next) and tree.runs.is_open(run.end) and len(rows) < least:
            run = tree.runs.of(onward)
            rows += self._stretch(run)
        return rows

    def fill(self, height: int, deepest: int, likely: Likely) -> None:
        """If all the rows fit, spend the rest on unfolding branches near the cursor, and then on ghosts."""
        tree = self._tree
        rows = self.around(tree.runs.of(tree.cursor), height)
        room = height - len(rows)
        near = sorted(rows, key=lambda row: abs(row.spot.node.depth - tree.cursor.depth)) if room > 0 else []
        forks = list(dict.fromkeys(row.spot.node.parent for row in near if row.spot.kind == "branch" and row.lasts))
        waiting = deque((row.spot.node, 1) for row in near if row.spot.kind == "branch" and row.lasts)
        while waiting:
            head, level = waiting.popleft()
            end = tree.runs.of(head).end
            count = min(len(end.children), self._limit(end) + 1)
            if 0 < count <= room and level < deepest and not end.folded:
                self._unfolded.add(end)
                room -= count
                waiting += ((child, level + 1) for child in tree.runs.ranked(end)[: self._limit(end)])
        for count in range(1, _MOST_GHOSTS + 1):
            for fork in forks:
                if fork and room > 0 and len(ghosts := untaken(fork, likely)) >= count:
                    self._ghosts[fork], room = ghosts[:count], room - 1

    def _limit(self, fork: Node) -> int:
        return self._opened.get(fork, self._widest)

    def _stretch(self, run: Run) -> list[OutlineEntry]:
        """A run of the trunk, and then its alternatives."""
        head, folded = run.head, not self._tree.runs.is_open(run.end)
        sides = self._sides(head.parent, head, ()) if head.parent else []
        return [
            OutlineEntry(Spot("branch", head), (), head.logprob, hidden=len(run.end.children) if folded else 0),
            *sides,
        ]

    def _sides(self, fork: Node, trunk: Node | None, lasts: tuple[bool, ...]) -> list[OutlineEntry]:
        runs, limit = self._tree.runs, self._limit(fork)
        others = len(fork.children) - bool(trunk)
        shown = [child for child in runs.ranked(fork)[: limit + 2] if child is not trunk]
        shown = shown if others <= limit + 1 else shown[:limit]  # "1 more" would take the row of that one
        entries = [OutlineEntry(Spot("branch", child), (), child.logprob) for child in shown]
        for token, logprob in self._ghosts.get(fork, ()):
            at = sum(entry.logprob is not None and entry.logprob >= logprob for entry in entries)
            entries.insert(at, OutlineEntry(Spot("ghost", fork, token), (), logprob))
        if others > len(shown):
            entries.append(OutlineEntry(Spot("more", fork), hidden=others - len(shown)))
        rows = []
        for entry in entries:
            entry = entry._replace(lasts=(*lasts, entry is entries[-1]), first=not trunk and entry is entries[0])
            end = runs.of(entry.spot.node).end if entry.spot.kind == "branch" else None
            if end and end in self._unfolded:
                rows += [entry, *self._sides(end, None, entry.lasts)]
            else:
                rows.append(entry._replace(hidden=len(end.children)) if end else entry)
        return rows
