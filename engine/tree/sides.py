"""The rows on one side of a diagram's spine.

A side branch goes on along its own row, outside every later fan that it passes, so no two lines cross. Where the rows
do not hold everything, the branches with the most walks stay, and the fans under them shrink.
"""

import heapq
import math
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import count

from tokenwalk.engine.tree.junctions import OTHERS, Arm, Junction, Survey
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.spine import GAP, Spine
from tokenwalk.engine.tree.traffic import FEW

_TALLEST = 6  # arms on one side of a fan, away from the cursor
_NARROWEST = 4  # cells of a label, without which a junction at the right edge is left out
_RARE = 0.1  # of the walks at a fork. A branch with a verdict that so few get is shown before heavier ones.
_ALWAYS = math.inf  # a priority. A branch's is from 1 to 2, and that of a ghost under 1 unless it is its fan's first.


@dataclass
class _Lane:
    """What follows a side branch's first token on its row."""

    nodes: list[Node]
    ends: list[int]  # for the label and then each of those nodes, the cells from the label's start to its end
    splits: list[tuple[int, Junction]] = field(default_factory=list)  # each before the node of that index


class Side:
    def __init__(self, survey: Survey, spine: Spine, width: int, most: int, chosen: int, *, upward: bool) -> None:
        """`most` is the number of rows that it could get."""
        self._survey, self._spine, self._width, self._upward = survey, spine, width, upward
        self._cursor, self._chosen = survey.tree.cursor, chosen
        self._lanes: dict[Arm, _Lane] = {}
        self._priority: dict[Arm, float] = {}
        self._arms: dict[Junction, list[Arm]] = {}  # from the spine outward
        self._sky: list[int] = []  # by column, the outermost row in use
        self._ceilings: list[int] = []  # by column, the last row that a fan may have under the lanes
        self._kept: set[Arm] = set()
        for junction in spine.junctions:
            self._list_fan(junction)
        self._follow_branches(most)
        self._ranked = sorted(self._priority, key=self._priority.__getitem__, reverse=True)

    def rows_wanted(self) -> int:
        """For its branches, with the least of each fan."""
        return self._place({arm for arm in self._ranked if self._priority[arm] >= 1})

    def settle(self, rows: int) -> list[Junction]:
        """Give each arm that fits its row, counted from the spine's, and drop the others. Return the lanes' forks."""
        if self._lanes:
            sizes = range(1, len(self._ranked) + 1)
            fitting = bisect_left(sizes, True, key=lambda size: self._place(set(self._ranked[:size])) > rows)
            self._place(set(self._ranked[:fitting]))
        self._ceilings, splits = [rows] * (self._width + 1), list[Junction]()
        for junction in self._spine.junctions:  # from the left, so that every lane over a fan is known by then
            arms = [arm for arm in self._arms[junction] if arm in self._kept]
            if not any(arm in self._lanes for arm in arms):
                arms = self._filled(junction, self._ceilings[junction.x])
            for arm in arms:
                if arm in self._lanes:
                    self._write_lane(junction, arm, splits)
            self._hand_over(junction, arms)
        return splits

    # What could be drawn, and how much each arm matters

    def _list_fan(self, junction: Junction) -> None:
        arms = junction.above[::-1] if self._upward else [*junction.below, junction.others]
        is_cursors = junction.fork is self._cursor
        ghosts = [arm for arm in (junction.above if self._upward else junction.below) if arm.kind == "ghost"]
        for rank, arm in enumerate(ghosts if is_cursors else ghosts[:_TALLEST]):
            firsts = ((1.9, 1.2) if is_cursors else (1.05,)) if junction.traffic is None else ()
            self._priority[arm] = firsts[rank] if rank < len(firsts) else 0.9 - rank / 100 + 0.05 * is_cursors
        for arm in arms:
            if arm.kind == "branch":
                self._priority[arm] = 1 + self._weight(junction, arm)
            if is_cursors and arm.token == self._chosen and arm.kind != "others":
                self._priority[arm] = _ALWAYS
        if not self._upward and self._survey.sum_up_others(junction, [junction.through] if junction.through else []):
            self._priority[junction.others] = self._others_priority(junction)
        self._arms[junction] = [arm for arm in arms if arm in self._priority]

    def _weight(self, junction: Junction, arm: Arm) -> float:
        """From 0 to 1: a branch's share of many walks, or else how near it is to the cursor, and how new."""
        assert arm.node
        if arm.traffic is not None and junction.traffic is not None:
            kinds = zip(arm.traffic[:2], junction.traffic[:2], strict=True)
            has_rare_verdict = any(own > 0 and in_all < _RARE * junction.traffic.total for own, in_all in kinds)
            return min(arm.traffic.total + arm.traffic.failed / 4 + 0.2 * has_rare_verdict, 0.99)
        newest = junction.fork.children[-3:]
        return 0.3 + 0.3 / (1 + abs(junction.fork.depth - self._cursor.depth)) + 0.1 * (arm.node in newest)

    def _others_priority(self, junction: Junction) -> float:
        """Where many walks part, the row is needed as soon as the heaviest few leave much of them out."""
        if junction.traffic is None:
            return 1.01 if len(junction.fork.children) < 4 else 1.8
        shares = sorted((arm.traffic.total for arm in junction.arms if arm.traffic), reverse=True)
        left_out = junction.traffic.total - sum(shares[:3])
        return 1 + left_out if left_out > 1e-9 else 0.5

    def _follow_branches(self, most: int) -> None:
        """Give the weightiest branches their lanes, and list the forks along those."""
        order = count()
        waiting = [
            (-self._priority[arm], next(order), junction, arm)
            for junction, arms in self._arms.items()
            for arm in arms
            if arm.node and arm.node.children
        ]
        heapq.heapify(waiting)
        while waiting and len(self._lanes) <= most:
            priority, _, junction, arm = heapq.heappop(waiting)
            lane = self._lanes[arm] = self._lane(junction, arm)
            for _, split in lane.splits:
                for each in self._arms[split]:
                    share = each.traffic.total + each.traffic.failed / 4 if each.traffic else 0.02
                    self._priority[each] = min(1 + share, -priority - 1e-6, 1.99)
                    heapq.heappush(waiting, (-self._priority[each], next(order), split, each))
        for _, _, junction, arm in waiting:  # there could be no row for them
            del self._priority[arm]
            self._arms[junction].remove(arm)

    def _lane(self, junction: Junction, arm: Arm) -> _Lane:
        survey, node = self._survey, arm.node
        assert node
        room = self._width - junction.x - junction.indent
        if junction.traffic is None and junction.fork is not self._cursor:
            room = min(room, max(self._width // 3, 30))
        lane = _Lane([], [survey.lettering.width(arm.label)])
        is_folded = not survey.tree.runs.is_open(junction.fork)
        while lane.ends[-1] <= room and len(lane.nodes) <= room and not is_folded:
            if (onward := survey.main_child(node)) is None:
                break
            if len(node.children) > 1 and not node.folded and self._has_enough(node, arm):
                split = survey.junction(node, onward, self._spine.whole, ghosts=None)
                split.on_spine, split.x = False, junction.x + junction.indent + lane.ends[-1]
                others = (*split.above, *split.below)
                self._arms[split] = [each for each in others if each.traffic is None or each.traffic.total >= FEW]
                lane.splits.append((len(lane.nodes), split))
            lane.nodes.append(node := onward)
            lane.ends.append(lane.ends[-1] + survey.lettering.width(survey.lettering.prose(survey.tree.spell([node]))))
        return lane

    def _has_enough(self, fork: Node, arm: Arm) -> bool:
        """Whether enough of many walks reach a fork on the arm's row for it to be shown."""
        return arm.traffic is None or self._survey.traffic_of(fork).total >= FEW * self._spine.whole

    # Rows

    def _place(self, kept: set[Arm]) -> int:
        """Place these arms, from the right to the left, and return the number of rows that they take."""
        self._kept, self._sky = kept, [0] * (self._width + 1)
        for junction in reversed(self._spine.junctions):
            self._stack(junction)
        return max(self._sky)

    def _stack(self, junction: Junction) -> None:
        sky, x = self._sky, junction.x
        for arm in self._arms[junction]:
            if arm not in self._kept:
                continue
            splits, end = self._extent(junction, arm) if arm in self._lanes else ([], junction.end)
            arm.row = 1 + max(sky[x:end])
            sky[x:end] = [arm.row] * (end - x)
            for _, split in reversed(splits):
                self._stack(split)

    def _extent(self, junction: Junction, arm: Arm) -> tuple[list[tuple[int, Junction]], int]:
        """The junctions that a lane shows, which get their columns, and the column after its end."""
        lane, shown, x = self._lanes[arm], [], junction.x + junction.indent
        for index, split in lane.splits:
            split.x = x + lane.ends[index] + GAP - 1
            if split.x + split.indent + _NARROWEST <= self._width and not self._kept.isdisjoint(self._arms[split]):
                shown.append((index, split))
                x += GAP - 1 + split.indent
        return shown, min(x + lane.ends[-1] + 2, self._width + 1)

    def _filled(self, junction: Junction, rows: int) -> list[Arm]:
        """As much of a fan without lanes as its rows hold."""
        arms = [arm for arm in self._arms[junction] if arm not in self._lanes]
        if len(arms) > rows:
            by_priority = sorted(arms, key=self._priority.__getitem__, reverse=True)
            arms = [arm for arm in arms if arm in by_priority[:rows]]
        for row, arm in enumerate(arms, 1):
            arm.row = row
        return arms

    def _write_lane(self, junction: Junction, arm: Arm, splits: list[Junction]) -> None:
        """Share the lane's text among the arms on its row, and add its junctions to `splits`."""
        lane, (shown, end), first, row = self._lanes[arm], self._extent(junction, arm), 0, arm.row
        self._ceilings[junction.x : end] = [min(each, row - 1) for each in self._ceilings[junction.x : end]]
        for index, split in shown:
            self._write(junction, arm, lane.nodes[first:index], split.x - GAP + 1)
            assert split.through
            arm.until, junction, arm, first = split.x, split, split.through, index + 1
            others = [each for each in self._arms[split] if each in self._kept]
            for each in others:
                self._write_lane(split, each, splits)
            split.above, split.below = [], []
            self._hand_over(split, others)
            split.row = arm.row = -row if self._upward else row
            splits.append(split)
        goes_on = bool((lane.nodes[-1] if lane.nodes else arm.node or junction.fork).children)
        self._write(junction, arm, lane.nodes[first:], min(end - 1, self._width), "…" * goes_on)

    def _write(self, junction: Junction, arm: Arm, nodes: list[Node], end: int, ending: str = "") -> None:
        lettering, room = self._survey.lettering, end - junction.x - junction.indent
        self._survey.go_on(arm, lettering.passage(self._survey.tree, nodes))
        arm.nodes, arm.label = nodes, lettering.cut(arm.label, room)
        arm.rest = lettering.cut(arm.rest + ending, room - lettering.width(arm.label))

    def _hand_over(self, junction: Junction, arms: list[Arm]) -> None:
        """Make these the junction's arms on this side. The upper side is settled first."""
        if self._upward:
            for arm in arms:
                arm.row = -arm.row
            junction.above = arms[::-1]
            return
        others = junction.others
        junction.below = [arm for arm in arms if arm is not others]
        if others in arms and self._survey.sum_up_others(junction, junction.arms):
            if junction.x + junction.indent + len(others.label) >= junction.end:
                others.label = others.label.removeprefix(f"{OTHERS} ")
            junction.below.append(others)
