"""A walk as a diagram on a grid: a spine of text, with each step's alternatives fanned above and below it.

The screen and the SVG paint this same layout. Only what is near the cursor is read, so its cost does not depend on
the tree's size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tokenwalk.engine.tree.junctions import Junction, Survey
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.sides import Side
from tokenwalk.engine.tree.spine import Spine


class Diagram(NamedTuple):
    lead: str  # the text before the first junction, from column 0
    lead_nodes: Sequence[Node]
    row: int  # the spine's
    junctions: list[Junction]  # those of the spine from left to right, and then those of side branches
    band: int  # cells that all of many walks would fill
    start: Node  # to be passed to the next frame
    forks: list[Node]  # the nodes whose fans it would show


def lay_out(
    survey: Survey,
    width: int,
    height: int,
    *,
    start: Node | None = None,
    chosen: int = -1,
    is_chat: bool = False,
    is_still: bool = False,
) -> Diagram:
    """`chosen` is a token that the fan at the cursor must show. A still picture leaves no room for steps to come."""
    spine = Spine(survey, width, start, chosen, is_chat=is_chat, is_still=is_still)
    above = (height - 1) * 9 // 20  # more tokens are less likely than the one drawn than likelier
    for junction in spine.junctions:
        if junction.through is None:
            _centre(junction, above, height - 1 - above, chosen)
    upper, lower = (Side(survey, spine, width, height - 1, chosen, upward=upward) for upward in (True, False))
    if any(len(junction.fork.children) > 1 for junction in spine.junctions):
        needs = upper.rows_wanted(), lower.rows_wanted()
        if sum(needs) < height and any(junction.traffic for junction in spine.junctions):
            above = needs[0] + (height - 1 - sum(needs)) // 2  # there are few fans, so the branches are centred
        above = _shared(height - 1, above, *needs)
    branching = upper.settle(above) + lower.settle(height - 1 - above)
    for junction in (junctions := [*spine.junctions, *branching]):
        junction.row += above
        for arm in junction.arms:
            arm.row += above
    forks = [*spine.forks, *(junction.fork for junction in branching)]
    return Diagram(spine.lead, spine.lead_nodes, above, junctions, survey.band, spine.start, forks)


def _centre(tip: Junction, above: int, below: int, chosen: int) -> None:
    """Nothing has been drawn at the tip, so its fan opens evenly around the spine's empty row."""
    listed = tip.below[: max(above + below - 1, 1)]
    if chosen in (arm.token for arm in tip.below[len(listed) :]):
        listed[-1] = next(arm for arm in tip.below if arm.token == chosen)
    half = min(above, math.ceil(len(listed) / 2))
    tip.above, tip.below = listed[:half], listed[half:]


def _shared(rows: int, usual: int, upper: int, lower: int) -> int:
    """The rows above the spine: the `usual` number, unless one side's branches need what the other's do not."""
    if upper + lower > rows:
        return min(max(round(rows * upper / (upper + lower)), min(upper, usual, 2)), rows - min(lower, 2, rows - usual))
    return min(max(usual, upper), rows - lower)
