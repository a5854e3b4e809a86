"""The steps of a walk as junctions, each with an arm for every way on that may be worth drawing."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from tokenwalk.engine.text.tokens import label, unfinished
from tokenwalk.engine.tree.fan import Fan, Fans
from tokenwalk.engine.tree.lettering import Lettering, bytes_before
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.traffic import Traffic, TrafficOf, counted_traffic, summed
from tokenwalk.engine.tree.tree import Tree

MANY_WALKS = 6  # from which a step shows how they divide
OTHERS = "others"
_LONGEST_LABEL = 14  # cells, for a token that nobody took
_FAINTEST = math.log(0.01)  # away from the cursor, a token below this is left to "others"
_WALKS = attrgetter("walks")
_FEWEST = 3  # tokens that a fan lists, however unlikely


@dataclass(eq=False, slots=True)
class Arm:
    """A "branch" is in the tree, a "ghost" is a token that nobody took, and "others" sums those without an arm."""

    kind: Literal["branch", "ghost", "others"]
    token: int
    logprob: float | None  # of being drawn
    figure: str
    label: str
    node: Node | None = None  # a branch's
    traffic: Traffic | None = None  # as shares of all the walks, at a step that many have taken
    # Where it is drawn:
    row: int = 0
    nodes: Sequence[Node] = ()  # the tokens that follow its own without a junction
    rest: str = ""  # their text
    until: int = 0  # the column of the next junction on its row, if there is one


@dataclass(eq=False, slots=True)
class Junction:
    """From its column on come an arm's line, its figure, a space and its label."""

    fork: Node
    through: Arm | None  # the arm that stays on the junction's row; none at the tip
    above: list[Arm]  # likeliest first
    below: list[Arm]
    traffic: Traffic | None
    line: int  # cells for an arm's line, which many walks thicken
    figures: int  # cells for the widest figure
    is_models: bool  # whether the figures are the model's chances, since the sampler's are not known
    x: int = 0
    end: int = 0  # on the spine, the column after its fan
    row: int = 0
    on_spine: bool = True
    others: Arm = field(default_factory=lambda: Arm("others", -1, None, "", OTHERS))

    @property
    def indent(self) -> int:
        """Cells from its column to the labels."""
        return 2 + self.line + self.figures + bool(self.figures)

    @property
    def arms(self) -> list[Arm]:
        return [*self.above, *([self.through] if self.through else []), *self.below]


@dataclass(frozen=True)
class Survey:
    """Reads junctions off a tree."""

    tree: Tree
    lettering: Lettering
    fans: Fans
    rows: int  # the most arms that could be drawn at a junction
    band: int  # cells that all of many walks fill
    traffic_of: TrafficOf = counted_traffic
    brackets: bool = False  # whether a figure that is only the model's must be told from the sampler's
    hidden: Collection[Node] = ()  # the first nodes of branches that are drawn as if nobody had taken them
    _sums: dict[Node, Traffic] = field(default_factory=dict, init=False)

    def branches(self, fork: Node) -> list[Node]:
        return [child for child in fork.children if child not in self.hidden] if self.hidden else fork.children

    def onward(self, fork: Node) -> Node | None:
        """Where the fork's own row goes on."""
        return None if (node := fork.next) in self.hidden else node

    def traffic_after(self, fork: Node) -> Traffic | None:
        """None unless many walks have gone on from here, or a check has judged some."""
        if (traffic := self._sums.get(fork)) is None:
            traffic = self._sums[fork] = summed(map(self.traffic_of, fork.children))
        return traffic if traffic.judged or traffic.total >= MANY_WALKS else None

    def main_child(self, fork: Node) -> Node | None:
        """Where a side branch's row goes on: with the most walks, or else as it was left."""
        if len(fork.children) > 1 and (busiest := max(fork.children, key=_WALKS)).walks > 1:
            return busiest
        return self.onward(fork)

    def junction(
        self, fork: Node, through: Node | None, whole: float, *, ghosts: float | None = _FAINTEST, chosen: int = -1
    ) -> Junction:
        """`whole` is the traffic of all walks. Ghosts are listed down to the logprob `ghosts`, and `chosen` always."""
        fan, traffic = self.fans(fork), self.traffic_after(fork)
        tokens = [child.token for child in self._children(fork, by_traffic=bool(traffic))]
        tokens += [through.token] if through else []
        tokens += [chosen] if chosen >= 0 else []
        if fan and ghosts is not None:
            tokens += [token for rank, token in enumerate(fan.likeliest) if _is_listed(fan, token, rank, ghosts)]
        before, is_models = bytes_before(self.tree, fork), fan is None and self.brackets
        taken = {child.token: child for child in fork.children} if len(fork.children) <= self.rows else None
        arms = [
            self._arm(fork, token, fan, before) if taken is None or token in taken else self._ghost(token, fan, before)
            for token in in_order(fork, fan, tokens)
        ]
        self._tell_apart(arms)
        for arm in arms:
            if traffic and arm.node:
                arm.traffic = self.traffic_of(arm.node).share_of(whole)
            if is_models and arm.figure:
                arm.figure = f"({arm.figure})"
        figures = max((len(arm.figure) for arm in arms), default=0)
        at = next((index for index, arm in enumerate(arms) if arm.node is through), 0) if through else 0
        return Junction(
            fork,
            arms[at] if through else None,
            arms[:at],
            arms[at + bool(through) :],
            traffic.share_of(whole) if traffic else None,
            self._room_for_bands(arms, traffic.total / whole) if traffic else 1,
            max(figures, len(self.lettering.figure(-0.5)) + 2 * is_models) if figures else 0,
            is_models,
        )

    def _room_for_bands(self, arms: list[Arm], reaching: float) -> int:
        """For the heaviest arm, or for "others" if only the two heaviest are shown; and for a mark of each kind."""
        heaviest = heapq.nlargest(2, (arm.traffic.total for arm in arms if arm.traffic))
        return max(math.ceil(self.band * max([*heaviest, reaching - sum(heaviest)])), len(Traffic._fields))

    def go_on(self, arm: Arm, rest: str) -> None:
        """Give a branch the text after its token. A character that the token only begins goes into its label, whole."""
        assert arm.node
        before, piece = bytes_before(self.tree, arm.node.parent), self._piece(arm.token)
        if rest and (begun := unfinished(before + piece)):
            whole = piece[: max(len(piece) - len(begun), 0)]
            arm.label, rest = (self.lettering.token(before, whole) if whole.strip() else "") + rest[0], rest[1:]
        arm.rest = rest

    def sum_up_others(self, junction: Junction, shown: Sequence[Arm]) -> bool:
        """Make `junction.others` stand for all that is not `shown`. False if nothing is left."""
        others, logprobs = junction.others, [arm.logprob for arm in shown]
        hidden = len(self.branches(junction.fork)) - sum(arm.kind == "branch" for arm in shown)
        rest = 0.0 if None in logprobs else 1 - sum(math.exp(each) for each in logprobs if each is not None)
        fan = self.fans(junction.fork)
        others.logprob, others.figure = None, ""
        if rest > 1e-9 and not (fan and fan.drawn and not fan.drawn.kept):
            others.logprob, figure = math.log(rest), self.lettering.figure(math.log(rest))
            others.figure = f"({figure})" if junction.is_models else figure
            others.figure = others.figure if len(others.figure) <= junction.figures + 1 else ""  # in the line's cell
        others.label = f"{OTHERS} +{hidden:,}" if hidden else OTHERS
        if junction.traffic:
            drawn = summed(arm.traffic for arm in shown if arm.traffic)
            others.traffic = Traffic(*(max(round(a - b, 9), 0) for a, b in zip(junction.traffic, drawn, strict=True)))
        return bool(hidden or (others.figure and rest >= 0.005))

    def _children(self, fork: Node, *, by_traffic: bool) -> list[Node]:
        if len(fork.children) <= self.rows:
            return self.branches(fork)
        if by_traffic:
            return heapq.nlargest(self.rows, fork.children, key=_WALKS)
        return [*self.tree.runs.ranked(fork)[: self.rows], *fork.children[-2:]]  # the newest were just left

    def _piece(self, token: int) -> bytes:
        vocabulary = self.tree.vocabulary
        return self.tree.pieces[token] if token in self.tree.pieces or not vocabulary else vocabulary.pieces[token]

    def _arm(self, fork: Node, token: int, fan: Fan | None, before: bytes) -> Arm:
        node, lettering = fork.child(token), self.lettering
        node, logprob = None if node in self.hidden else node, _logprob(fork, fan, token)
        text = lettering.cut(lettering.token(before, self._piece(token)), _LONGEST_LABEL * (2 if node else 1))
        return Arm("branch" if node else "ghost", token, logprob, lettering.figure(logprob), text, node)

    def _ghost(self, token: int, fan: Fan | None, before: bytes) -> Arm:
        """Most arms are ghosts, and read the same from frame to frame, so their fan keeps the spelling."""
        lettering, spelled = self.lettering, fan.spelled if fan else {}
        if (known := spelled.get(key := (token, lettering.notation, lettering.width))) is None:
            logprob = fan.logprob(token) if fan else None
            text = lettering.cut(lettering.token(before, self._piece(token)), _LONGEST_LABEL)
            known = spelled[key] = (logprob, lettering.figure(logprob), text)
        return Arm("ghost", token, *known)

    def _tell_apart(self, arms: list[Arm]) -> None:
        """Tokens that differ only by a leading space are spelled with it."""
        if len({arm.label for arm in arms}) == len(arms):
            return
        uses = Counter(arm.label for arm in arms)
        for arm in (arm for arm in arms if uses[arm.label] > 1):
            whole = label(self._piece(arm.token), ascii_only=self.lettering.ascii_only)
            arm.label = self.lettering.abbreviated(whole, _LONGEST_LABEL)


def _is_listed(fan: Fan, token: int, rank: int, faintest: float) -> bool:
    logprob = fan.logprob(token)
    return rank < _FEWEST or logprob == -math.inf or (logprob is not None and logprob >= faintest)


def _logprob(fork: Node, fan: Fan | None, token: int) -> float | None:
    if fan:
        return fan.logprob(token)
    return child.logprob if (child := fork.child(token)) else None


def in_order(fork: Node, fan: Fan | None, tokens: Sequence[int]) -> list[int]:
    """As a fan has them from top to bottom: the likeliest first, then the removed, then those of unknown chance."""

    def place(token: int) -> tuple[bool, float, float]:
        logprob = _logprob(fork, fan, token)
        in_model = fan.distribution.logprob(token) if fan and logprob == -math.inf else 0.0
        return logprob is None, -(logprob or 0), math.inf if in_model is None else -in_model

    return sorted(dict.fromkeys(tokens), key=place)
