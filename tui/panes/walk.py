"""The Tree pane's usual view: the walk as a spine of text, with each step's alternatives fanned around it."""

import math
from dataclasses import replace
from itertools import accumulate

from tokenwalk.engine.tree.diagram import Diagram, lay_out
from tokenwalk.engine.tree.junctions import Arm, Junction, Survey, in_order
from tokenwalk.engine.tree.lettering import REMOVED, Lettering
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.outline import Spot
from tokenwalk.engine.tree.traffic import summed
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.fans import fans_for_a_frame, is_redrawn
from tokenwalk.tui.explorer.state import Explorer, View
from tokenwalk.tui.explorer.views import Preview
from tokenwalk.tui.panes.branches import STAYING, path_foot
from tokenwalk.tui.panes.strokes import Strokes
from tokenwalk.tui.panes.weights import band_legend
from tokenwalk.tui.terminal.capabilities import ascii_only
from tokenwalk.tui.terminal.cells import cell_len, head
from tokenwalk.tui.terminal.rows import Box, Row, tail

_PREVIEWED = 2000  # tokens of a side branch


class WalkView(View):
    about = (
        "Tree: the walk runs from left to right along the heavy line. At each step, the tokens that were likelier to "
        "be drawn stand above it and the others below, each with its chance of being drawn. × marks one that the "
        "sampler removed, and …ing goes on with a word. Near-certain steps join into plain text. A branch that you "
        "have left goes on along its own row; +3 counts those that have no room.\n"
        "After many walks, a band as long as its share leads to each branch: █ pass the check, and ▒ fail it."
    )

    def __init__(self) -> None:
        self._diagram: Diagram | None = None
        self._width = 0
        self._drawn: tuple[object, Box] | None = None  # the last box, with its inputs

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        """Many frames change only another pane, and these get the last box again."""
        chosen = _chosen(ui)
        if self._drawn is None or self._drawn[0] != self._inputs(ui, width, height, chosen):
            box = self._draw(ui, width, height, chosen)
            self._drawn = (self._inputs(ui, width, height, chosen), box)
        assert self._diagram
        ui.in_view.forks = self._diagram.forks
        return self._drawn[1]

    def _inputs(self, ui: Explorer, width: int, height: int, chosen: int) -> object:
        """All that the box depends on."""
        tree, notes = ui.tree, ui.notes
        fans = [notes.forks.get(fork) for fork in self._diagram.forks] if self._diagram else []
        place = (tree, tree.changes, tree.cursor, tree.line.tip, tree.sampler, tree.model, len(ui.turns()))
        view = (width, height, chosen, ui.notation, ui.focus, frozenset(ui.foreign_branches()))
        return place, view, fans, notes.traffic_of, notes.counted_with

    def _draw(self, ui: Explorer, width: int, height: int, chosen: int) -> Box:
        tree = ui.tree
        lettering = Lettering(cell_len, head, tail, ui.notation, ascii_only())
        brackets = is_redrawn(ui) and bool(tree.sampler.active)
        band, hidden = min(max(width // 9, 8), 16), ui.foreign_branches()
        survey = Survey(tree, lettering, fans_for_a_frame(ui), height, band, ui.notes.traffic_of, brackets, hidden)
        start = self._diagram.start if self._diagram and width == self._width else None
        diagram = lay_out(survey, width, height, start=start, chosen=chosen, is_chat=bool(ui.turns()))
        self._diagram, self._width, self.page = diagram, width, height
        highlight = "reverse" if ui.focus is ui.panes.tree else "underline"
        rows, legend = Strokes(diagram, tree.cursor, chosen, highlight).rows(height), _legend(ui, diagram)
        if _has_old_bands(ui, diagram):
            rows = [[(text, _without_verdict(style)) for text, style in row] for row in rows]
            legend = [("the bands are from an earlier sampler", "warning")]
        return Box("Tree", rows, legend, _foot(ui, chosen))

    def move(self, ui: Explorer, rows: int) -> None:
        """Through the fan at the cursor, from top to bottom."""
        tree, fork, chosen = ui.tree, ui.tree.cursor, _chosen(ui)
        fan, child = fans_for_a_frame(ui)(fork), fork.child(chosen)
        ranked, place, reach = tree.runs.ranked(fork), tree.runs.place(child) if child else 0, min(abs(rows), self.page)
        nearby = [*ranked[: self.page], *ranked[max(place - reach, 0) : place + reach + 1], *ranked[-1:]]
        known = [*(fan.likeliest if fan else ()), *(each.token for each in nearby), *[chosen] * (chosen >= 0)]
        if tokens := in_order(fork, fan, known):
            index = tokens.index(chosen) + rows if chosen >= 0 else 0
            _highlight(ui, tokens[max(min(index, len(tokens) - 1), 0)])

    def preview(self, ui: Explorer) -> Preview | None:
        if (spot := ui.here.spot) is None or not spot.node.attached or spot.node is ui.tree.cursor.next:
            return None
        if spot.kind == "ghost":
            return Preview(spot.node, ui.vocabulary.pieces[spot.token])
        nodes = [spot.node]
        while (onward := nodes[-1].next) and len(nodes) < _PREVIEWED:
            nodes.append(onward)
        return Preview(ui.tree.cursor, ui.tree.spell(nodes))

    def takes(self, ui: Explorer, id: str | None) -> bool:
        """Enter and → step onto the highlighted token. Any other key that acts on the tree acts on its branch."""
        tree, spot = ui.tree, ui.here.spot
        if id in ("take", "forward") and (chosen := _chosen(ui)) >= 0 and (spot or tree.cursor.next):
            _step_onto(ui, tree.cursor, chosen)
            return True
        if spot is None or id is None or id in (*STAYING, "back", "zoom", "next-pane", "previous-pane"):
            return False
        if spot.kind == "branch" and spot.node.attached and id not in ("less", "more", "off", "ban", "boost"):
            tree.move(spot.node)
        elif id == "prune":
            ui.say("Nobody took that token, so there is nothing to prune.")
            return True
        return False

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        """Go to the token under the pointer, and take it if nobody has."""
        if (diagram := self._diagram) is None:
            return None
        reached = [(each, arm) for each in diagram.junctions for arm in each.arms if arm.row == y and each.x <= x]
        if reached:
            _click_arm(ui, *max(reached, key=lambda pair: pair[0].x), x)
        elif y == diagram.row and diagram.lead_nodes and (end := diagram.lead_nodes[-1]).attached:
            ui.tree.move(end)
        return None


def _chosen(ui: Explorer) -> int:
    """The highlighted token of the fan at the cursor, or -1. It is Next token's, unless the Tree has the keys."""
    cursor, spot = ui.tree.cursor, ui.here.spot
    if ui.job or (ui.overlay and ui.overlay.place != "bottom"):
        return -1
    if ui.focus is ui.panes.tree and spot and spot.node.attached:
        return spot.token if spot.kind == "ghost" else spot.node.token
    if ui.focus is ui.panes.tree and cursor.next:
        return cursor.next.token
    candidates = ui.candidates() if cursor.parent else None
    token = ui.highlighted(candidates) if candidates else None
    return -1 if token is None else token


def _highlight(ui: Explorer, token: int) -> None:
    """Next token follows, so that a key such as `b` means the same token in both."""
    fork, candidates = ui.tree.cursor, ui.candidates()
    ui.here.spot = Spot("branch", child) if (child := fork.child(token)) else Spot("ghost", fork, token)
    if candidates and fork.parent and (index := candidates.index(token)) is not None:
        ui.here.highlight = index


def _step_onto(ui: Explorer, fork: Node, token: int) -> None:
    tree = ui.tree
    tree.begin("take")
    node = tree.add(fork, token, "picked")
    if not node.scored and (known := ui.notes.forks.get(fork)) and known.fan:
        tree.note(node, known.fan.distribution.figures(token))
    tree.move(node)


def _click_arm(ui: Explorer, junction: Junction, arm: Arm, x: int) -> None:
    offset = x - junction.x - junction.indent - cell_len(arm.label)
    if not junction.fork.attached or offset > cell_len(arm.rest):
        return
    if arm.kind == "others":
        ui.tree.move(junction.fork)
        ui.focus = ui.panes.candidates
    elif offset < 0 or not arm.nodes:
        _step_onto(ui, junction.fork, arm.token)
    elif arm.nodes[-1].attached:
        ends = accumulate(cell_len(ui.tree.pieces[node.token].decode(errors="ignore")) for node in arm.nodes)
        ui.tree.move(arm.nodes[min(sum(end <= offset for end in ends), len(arm.nodes) - 1)])


def _has_old_bands(ui: Explorer, diagram: Diagram) -> bool:
    """Whether the walks in view were drawn with other settings. In a tree just opened, only its nodes can tell."""
    walked = [arm.node for junction in diagram.junctions if junction.traffic for arm in junction.arms if arm.node]
    samplers = [ui.notes.counted_with] if ui.notes.counted_with else [node.sampler for node in walked if node.sampler]
    present = replace(ui.tree.sampler.as_run(), seed=0)
    return bool(walked and samplers) and all(replace(each.as_run(), seed=0) != present for each in samplers)


def _without_verdict(style: str) -> str:
    return " ".join("faint" if name in ("pass", "fail") else name for name in style.split())


def _legend(ui: Explorer, diagram: Diagram) -> Row:
    """Only what the picture uses."""
    junctions, notes = diagram.junctions, []
    if any(arm.logprob == -math.inf for junction in junctions for arm in junction.arms):
        notes.append(f"{REMOVED} removed")
    if any(junction.is_models and junction.figures for junction in junctions):
        notes.append("(the model's chance)")
    busy = [junction.traffic for junction in junctions if junction.traffic]
    if not busy and any(junction.figures and not junction.is_models for junction in junctions):
        notes.insert(0, "chance of being drawn" if is_redrawn(ui) else "the model's chance")
    bands = band_legend(summed(busy)) if busy else []
    return [*bands, ("  " * bool(bands) + " · ".join(notes), "faint")] if notes else bands


def _foot(ui: Explorer, chosen: int) -> Row:
    """With the keys here: how the highlighted branch's walks fared, or else the chance of the path."""
    node = ui.tree.cursor.child(chosen)
    if ui.focus is not ui.panes.tree:
        return []
    if node and (judged := node.passed + node.failed):
        return [(f"{node.passed:,} of {judged:,} walks this way pass", "")]
    if node and node.walks > 1:
        return [(f"{node.walks:,} walks went this way", "")]
    return path_foot(ui, ui.tree.cursor)
