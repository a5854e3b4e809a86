"""The tree as a map from left to right, on a grid. The screen and the pictures paint this same layout."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.outline import Likely, untaken
from tokenwalk.engine.tree.runs import Run
from tokenwalk.engine.tree.tree import Tree

_UNKNOWN, _GHOSTLY = 5.0, 3.0  # in the contest for rows: the surprisal of a token without one, and a ghost's handicap
_NOTHING = 1e-4  # a rest below this is rounding


@dataclass(eq=False)
class Cell:
    kind: Literal["branch", "ghost", "rest"]
    column: int
    logprob: float | None  # at the fork; the rest's is that of every token that has no cell there
    run: Run | None = None  # a branch's
    token: int = -1  # a ghost's
    current: bool = False  # on the current branch
    hidden: int = 0  # for a branch, those that fork from its end and have no cell; for the rest, those among it
    row: int = 0
    children: list[Cell] = field(default_factory=list)  # likeliest first; the first is in this cell's own row


def start_of(tree: Tree, columns: int) -> Run:
    """The run from which the cursor's is at most in the last of this many columns."""
    run = tree.runs.of(tree.cursor)
    while run.head.parent and (columns := columns - 1) > 0:
        run = tree.runs.of(run.head.parent)
    return run


def lay_out(tree: Tree, start: Run, rows: int, columns: int, likely: Likely = lambda _: ()) -> list[Cell]:
    """The cells from `start` on that fit, parents first: the current branch, and then the likeliest paths."""
    root = Cell("branch", 0, start.head.logprob, start, current=start.head in tree.line)
    heap: list[tuple[float, int, Cell, float, Node | tuple[int, float]]] = []
    order, room = count(), rows - 1

    def offer(parent: Cell, cost: float, child: Node) -> None:
        own = 0.0 if child in tree.line else cost + (_UNKNOWN if child.logprob is None else -child.logprob)
        heapq.heappush(heap, (own if own else -1.0, next(order), parent, own, child))

    def open_up(cell: Cell, cost: float) -> None:
        assert cell.run
        end = cell.run.end
        cell.hidden = len(end.children)
        if end.children and cell.column + 1 < columns and tree.runs.is_open(end):
            onward = [end.next] if cell.current and end.next else []
            for child in dict.fromkeys([*onward, *tree.runs.ranked(end)[:rows]]):
                offer(cell, cost, child)
            for ghost in untaken(end, likely):
                heapq.heappush(heap, (cost - ghost[1] + _GHOSTLY, next(order), cell, 0.0, ghost))

    open_up(root, 0.0)
    while heap and room > 0:  # a fork's first child shares its parent's row, and takes one for the rest instead
        _, _, parent, cost, child = heapq.heappop(heap)
        if isinstance(child, Node):
            cell = Cell("branch", parent.column + 1, child.logprob, tree.runs.of(child), current=child in tree.line)
            parent.hidden -= 1
            open_up(cell, cost)
        elif parent.children:
            cell = Cell("ghost", parent.column + 1, child[1], token=child[0])
        else:
            continue
        parent.children.append(cell)
        room -= 1
    return _placed(tree, root)


def _placed(tree: Tree, root: Cell) -> list[Cell]:
    cells, pending, row = [], [root], 0
    while pending:
        cell = pending.pop()
        cell.row = row
        cells.append(cell)
        if cell.children:
            cell.children.sort(key=lambda child: _precedence(tree, child))
            known = [math.exp(child.logprob) for child in cell.children if child.logprob is not None]
            rest = 1 - math.fsum(known) if len(known) == len(cell.children) else None
            if cell.hidden or (rest or 0) > _NOTHING:
                logprob = None if rest is None else math.log(rest) if rest > 0 else -math.inf
                cell.children.append(Cell("rest", cell.column + 1, logprob, hidden=cell.hidden))
            cell.hidden = 0
            pending += reversed(cell.children)
        else:
            row += 1
    return cells


def _precedence(tree: Tree, cell: Cell) -> tuple[float, int]:
    return math.inf if cell.logprob is None else -cell.logprob, tree.runs.place(cell.run.head) if cell.run else 0
