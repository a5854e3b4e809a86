"""The current branch from left to right: which stretch of it is in view, and which of its steps fan out."""

import heapq
import math
from collections.abc import Sequence
from functools import cached_property

from tokenwalk.engine.tree.junctions import OTHERS, Junction, Survey
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.scenes import shown_length
from tokenwalk.engine.tree.traffic import Traffic

GAP = 3  # cells from the end of a row's text to its next junction
_NEAR_CERTAIN = math.log(0.95)
_AT_THE_CURSOR = math.log(0.001)  # the faintest token that the cursor's own fan lists
_BEHIND, _AHEAD = 200, 120  # tokens around the cursor, in which the forks of many walks are compared
_NEAR = 16  # tokens from the cursor. Further off, the model's chance alone says whether a step is certain.
_ROOMY = 100  # cells. With fewer, the picture moves at every step, since none can be left free.
_USUAL_STEP = 14  # cells
_LEAD = 60  # tokens before the first step, which is more than there is room for


class Spine:
    """`start` is the node after which the last frame began. It stays while it can, so that the picture holds still."""

    def __init__(
        self, survey: Survey, width: int, start: Node | None, chosen: int, *, is_chat: bool, is_still: bool
    ) -> None:
        self._survey, self._width, self._chosen, self._is_chat = survey, width, chosen, is_chat
        self._tree, self._lettering = survey.tree, survey.lettering
        self._spare = 0 if is_still or width < _ROOMY else width // 6  # cells after the tip, for the next steps
        self._tip = shown_length(self._tree, survey.hidden)
        self._steps: dict[int, Junction | None] = {}  # by the fork's depth
        self.lead = ""  # the text before the first junction
        self.lead_nodes: Sequence[Node] = ()
        self.junctions: list[Junction] = []
        self.forks: list[Node] = []  # every node in view after which a fan is wanted
        self.start = start or self._tree.root
        is_short = self._tree.cursor.depth - self._floor <= width // _USUAL_STEP
        is_whole = is_short and self._stays(self._tree.line.at(self._floor))
        if not (is_whole or (start and self._stays(start))):
            self._lay(self._fresh_start())

    # Many walks

    @cached_property
    def _traffic(self) -> dict[int, Traffic]:
        """By depth, after each node near the cursor that many walks have gone on from."""
        line, depth = self._tree.line, self._tree.cursor.depth
        nearby = line.nodes[max(depth - _BEHIND, 0) : depth + _AHEAD]
        busy = (node for node in nearby if len(node.children) > 1 or (node.children and node.children[0].walks))
        return {node.depth: traffic for node in busy if (traffic := self._survey.traffic_after(node))}

    @cached_property
    def whole(self) -> float:
        """The traffic of all the walks."""
        return max((traffic.total for traffic in self._traffic.values()), default=1.0)

    @cached_property
    def _telling(self) -> set[int]:
        """The depths of the forks where most walks part, or where passing parts from failing."""
        line, cursor = self._tree.line, self._tree.cursor.depth

        def weight(depth: int) -> float:
            before, after = self._traffic[depth], self._survey.traffic_of(line.at(depth + 1))
            expected = before.failed * after.judged / before.judged if before.judged else 0
            parting = before.total - after.total
            sheds_all_failure = before.failed > 0 and after.failed == 0
            if not before.judged:
                return parting
            return parting / 8 + abs(after.failed - expected) + sheds_all_failure * self.whole / 4

        forks = [depth for depth in self._traffic if len(line.at(depth).children) > 1]
        most = max(self._width // (self._survey.band + 24), 1)
        behind = heapq.nlargest(most, (depth for depth in forks if depth < cursor), key=weight)
        return {*behind, *heapq.nlargest(most, (depth for depth in forks if depth > cursor), key=weight)}

    # Steps

    def _step(self, depth: int) -> Junction | None:
        """The junction after the node at this depth; None if the next token just joins the text."""
        if depth not in self._steps:
            self._steps[depth] = self._junction(self._tree.line.at(depth))
        return self._steps[depth]

    def _junction(self, fork: Node) -> Junction | None:
        survey, cursor, onward = self._survey, self._tree.cursor, self._survey.onward(fork)
        if fork is cursor:
            if onward is None and fork.token in self._tree.ends:
                return None
            return survey.junction(fork, onward, self.whole, ghosts=_AT_THE_CURSOR, chosen=self._chosen)
        if onward is None:
            return None
        if fork.depth in self._traffic:
            return survey.junction(fork, onward, self.whole, ghosts=None) if fork.depth in self._telling else None
        if len(survey.branches(fork)) == 1:
            was_just_drawn = onward is cursor and not survey.onward(cursor) and cursor.token not in self._tree.ends
            if onward.origin == "prompt" or fork.parent is None or (self._is_certain(onward) and not was_just_drawn):
                return None
        return survey.junction(fork, onward, self.whole)

    def _is_certain(self, node: Node) -> bool:
        """Whether the model and the sampler both left next to no choice, or nothing is known of the choice."""
        assert node.parent
        fan = self._survey.fans(node.parent) if self._is_near(node.parent) else None
        if fan is None:
            return node.logprob is None or node.logprob >= _NEAR_CERTAIN
        chances = (fan.logprob(node.token), fan.distribution.logprob(node.token))
        return all(logprob is not None and logprob >= _NEAR_CERTAIN for logprob in chances)

    def _is_near(self, fork: Node) -> bool:
        return abs(fork.depth - self._tree.cursor.depth) <= _NEAR

    def _column(self, junction: Junction, rest: str) -> int:
        """The cells from this junction to the next. A side branch's text may go further, past the later fans."""
        width = self._lettering.width
        widest = max((width(arm.label) for arm in (*junction.above, *junction.below)), default=0)
        own = width(junction.through.label + rest) + GAP - 1 if junction.through else 0
        others = len(OTHERS) + (len(f" +{count:,}") if (count := len(junction.fork.children) - 1) else 0)
        return junction.indent + max(own, 1 + max(widest, others))

    def _joined(self, nodes: Sequence[Node]) -> str:
        text = self._lettering.passage(self._tree, nodes)
        is_busy = bool(nodes) and nodes[0].depth - 1 in self._traffic
        return self._lettering.abbreviated(text, max(self._width // (4 if is_busy else 3), 14))

    # The stretch in view

    @cached_property
    def _floor(self) -> int:
        """The depth before which no step is shown: the prompt's end, or a plain prompt's last fork."""
        tree = self._tree
        end = tree.line.at(tree.cursor.prompt_length)
        fork = tree.runs.of(end).head.parent
        if fork is None or self._is_chat or len(self._survey.branches(fork)) < 2:
            return end.depth
        return fork.depth if end.depth - fork.depth <= _LEAD else end.depth

    def _lead(self, depth: int) -> tuple[str, Sequence[Node]]:
        tree = self._tree
        hides_prompt = self._is_chat and tree.line.at(depth).origin != "prompt"
        first = tree.line.at(depth).prompt_length if hides_prompt else 0
        if self._is_chat and depth == tree.line.tip.prompt_length:
            return "reply", ()
        nodes = tree.line.nodes[max(depth - _LEAD, first) : depth]
        text = self._lettering.passage(tree, nodes).lstrip(" ")
        text = "…" + text if nodes and nodes[0].depth > first + 1 else text
        room = max(self._width // (5 if depth == self._floor else 8), 14)
        return self._lettering.ending(text, room) or "start", nodes

    def _stays(self, start: Node) -> bool:
        tree, floor = self._tree, self._floor
        if start not in tree.line or not floor <= start.depth <= max(tree.cursor.depth - 1, floor):
            return False
        if tree.cursor.depth - start.depth > self._width or (self._begins_many_walks and start is not tree.cursor):
            return False
        end = self._lay(start.depth)
        has_room_to_spare = start.depth > floor and end < self._width * 2 // 3
        return self._cursor_end <= self._width and not has_room_to_spare

    @property
    def _begins_many_walks(self) -> bool:
        depth = self._tree.cursor.depth
        return depth in self._traffic and depth - 1 not in self._traffic

    def _fresh_start(self) -> int:
        """Go back from the cursor as far as leaves room for the steps that follow it."""
        line, cursor = self._tree.line, self._tree.cursor.depth
        if self._begins_many_walks:
            return cursor
        spare = min(self._spare + _USUAL_STEP * (self._tip - cursor), self._width // 3)
        own, start, last = self._step(cursor), cursor, cursor
        used = self._column(own, "") if own else 0
        for depth in range(cursor - 1, max(self._floor, cursor - self._width) - 1, -1):
            if junction := self._step(depth):
                used += self._column(junction, self._joined(line.nodes[depth + 1 : last]))
                needed = used + self._lettering.width(self._lead(depth)[0]) + GAP
                if needed > self._width - (0 if start == cursor or depth == self._floor else spare):
                    return start
                start = last = depth
        return self._floor if cursor - self._width <= self._floor and start == cursor else start

    def _lay(self, start: int) -> int:
        """Lay the spine out from this depth on, and return the column at which it ends."""
        line, cursor = self._tree.line, self._tree.cursor.depth
        self.start, self.junctions, self.forks = line.at(start), [], []
        self._cursor_end = self._width + 1  # the column at which the cursor's junction ends
        depth = self._next_junction(start)
        self.lead, self.lead_nodes = self._lead(depth)
        x = self._lettering.width(self.lead) + GAP - 1
        while x < self._width and (junction := self._step(depth)):
            junction.x = x
            self.junctions.append(junction)
            following = self._next_junction(depth + 1) if junction.through else depth
            if arm := junction.through:
                arm.nodes = line.nodes[depth + 1 : following]
                self._survey.go_on(arm, self._joined(arm.nodes))
            if depth == cursor:
                self._cursor_end = x + self._column(junction, "")
            x += self._column(junction, arm.rest if arm else "")
            junction.end = min(x, self._width + 1)
            if arm is None:
                break
            arm.until, depth = x if self._step(following) else 0, following
        if depth == cursor and self._step(depth) is None:  # the text has ended
            self._cursor_end = x
        return x

    def _next_junction(self, depth: int) -> int:
        """The depth of the first junction from this one on; or of the tip, or of the last token that could show."""
        line = self._tree.line
        last = min(self._tip, max(depth, self._tree.cursor.depth) + _AHEAD)
        while True:
            fork = line.at(depth)
            joins_anyway = depth in self._traffic or not fork.next or fork.next.origin == "prompt"
            if (junction := self._step(depth)) or (self._is_near(fork) and not joins_anyway):
                self.forks.append(fork)
            if junction or depth >= last:
                return depth
            depth += 1
