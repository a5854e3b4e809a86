"""A walk's diagram in characters. A heavy line was walked, a light one was not, and a dotted one cannot be drawn."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tokenwalk.engine.tree.diagram import Diagram
from tokenwalk.engine.tree.junctions import Arm, Junction
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.panes.branches import CURSOR
from tokenwalk.tui.panes.weights import band, brightness, verdict_style
from tokenwalk.tui.terminal.cells import cell_len
from tokenwalk.tui.terminal.rows import Row

# By whether the stem goes up and down from there.
_CROSSING = {(True, True): "┿", (True, False): "┷", (False, True): "┯", (False, False): "━"}
_LIGHT_CROSSING = {(True, True): "┼", (True, False): "┴", (False, True): "┬", (False, False): "─"}
_DEAD_END = {(True, True): "┥", (True, False): "┙", (False, True): "┑", (False, False): "╸"}
_WALKED = {(True, True): "┝", (True, False): "┕", (False, True): "┍"}
_UNTAKEN = {(True, True): "├", (True, False): "╰", (False, True): "╭"}


class Strokes:
    """`chosen` is the highlighted token of the fan at the cursor, which is shown in the style `highlight`."""

    def __init__(self, diagram: Diagram, cursor: Node, chosen: int, highlight: str) -> None:
        self._cursor, self._chosen, self._highlight = cursor, chosen, highlight
        self._band = diagram.band
        self._parts: defaultdict[int, list[tuple[int, Row]]] = defaultdict(list)  # by row, with their columns
        first = diagram.junctions[0] if diagram.junctions else None
        has_cursor = first is None or first.fork is cursor
        lead = [(diagram.lead, "" if diagram.lead_nodes else "faint"), _gap(has_cursor)]
        self._parts[diagram.row].append((0, [*lead, (_star(diagram.lead_nodes) or "━" * bool(first), "accent")]))
        for junction in diagram.junctions:
            self._junction(junction)

    def rows(self, height: int) -> list[Row]:
        return [_joined(sorted(self._parts[y], key=lambda part: part[0])) for y in range(height)]

    def _junction(self, junction: Junction) -> None:
        x, row, stem = (
            junction.x,
            junction.row,
            "" if junction.fork is self._cursor and not junction.traffic else "faint",
        )
        arms = {arm.row: arm for arm in (*junction.above, *junction.below)}
        top, bottom = min([row, *arms]), max([row, *arms])
        for y in range(top, bottom + 1):
            ways = (y > top, y < bottom)
            if y == row and junction.through:
                joint = (_CROSSING if junction.on_spine or not junction.traffic else _LIGHT_CROSSING)[ways]
                parts = [(joint, _line_style(junction)), *self._arm(junction, junction.through, stem)]
            elif y == row:
                parts = [(_DEAD_END[ways], "accent")]
            elif arm := arms.get(y):
                joint = (_WALKED if arm.kind == "branch" and not junction.traffic else _UNTAKEN)[ways]
                parts = [(joint, stem), *self._arm(junction, arm, stem)]
            else:
                parts = [("│", stem)]
            self._parts[y].append((x, parts))

    def _arm(self, junction: Junction, arm: Arm, stem: str) -> Row:
        is_through, is_here = arm is junction.through, junction.fork is self._cursor
        is_spine, is_removed = is_through and junction.on_spine, arm.logprob == -math.inf
        stroke = "━" if arm.kind == "branch" else "┄" if is_removed or arm.kind == "others" else "─"
        line = _line_style(junction) if arm.kind == "branch" else stem
        if arm.kind == "ghost" and not junction.traffic and not is_removed and not is_here and arm.figure:  # most arms
            length = junction.indent - 3 - len(arm.figure)
            return [(stroke * length, stem), (f" {arm.figure} {arm.label}", brightness(arm.logprob, quiet=True))]
        thick = band(arm.traffic, self._band, junction.line) if arm.traffic else []
        length = junction.indent - 2 - len(arm.figure) - bool(arm.figure) - sum(len(text) for text, _ in thick)
        if junction.traffic and arm.kind == "branch" and not is_spine:
            stroke, line = "─", "faint"

        style = figure_style = self._text_style(junction, arm)
        if is_spine or (arm.kind == "branch" and not junction.traffic):
            figure_style = "warning" if is_removed else "accent"
        elif is_removed:
            figure_style = "faint"
        if is_here and arm.token == self._chosen and arm.kind != "others":
            label_style = f"{'' if is_removed else style} {self._highlight}".replace("faint", "").strip()
        else:
            label_style = style
        parts = [*thick, (stroke * length, line), (f" {arm.figure} " if arm.figure else " ", figure_style)]
        parts += [(arm.label, label_style), (arm.rest, style.replace("strike", "").strip())]

        last = arm.nodes[-1] if arm.nodes else arm.node
        star = _star([arm.node, *arm.nodes] if arm.node else [])
        if arm.until or last is self._cursor or (star and is_spine):
            used = junction.x + junction.indent + cell_len(arm.label + arm.rest) + 1 + len(star)
            parts += [_gap(last is self._cursor), (star, "accent"), (stroke * (arm.until - used), line)]
        return parts

    def _text_style(self, junction: Junction, arm: Arm) -> str:
        if arm is junction.through and junction.on_spine:
            is_behind = junction.fork.depth < self._cursor.depth
            return (
                f"{verdict_style(arm.traffic).replace('faint', '')} {'bold' * (is_behind or bool(arm.traffic))}".strip()
            )
        if arm.kind == "branch":
            return verdict_style(arm.traffic)
        if arm.kind == "others":
            return "faint"
        if arm.logprob == -math.inf:
            return "faint strike"
        return brightness(arm.logprob, quiet=junction.fork is not self._cursor or junction.traffic is not None)


def _line_style(junction: Junction) -> str:
    return "accent" if junction.on_spine or not junction.traffic else "faint"


def _star(nodes: Sequence[Node]) -> str:
    return "★" * any(node.bookmark is not None and not node.scenes for node in nodes)


def _gap(has_cursor: bool) -> tuple[str, str]:
    return (CURSOR, "accent bold") if has_cursor else (" ", "")


def _joined(parts: list[tuple[int, Row]]) -> Row:
    """One row of the parts at their columns. Blanks take the style before them, since each change costs bytes."""
    row: Row = []
    x, text, style = 0, "", ""
    for column, spans in parts:
        for more, wanted in [(" " * (column - x), ""), *spans]:
            is_marked = "reverse" in style or "strike" in style or "underline" in style
            if wanted != style and more and (is_marked or not more.isspace() or len(more) > 24):
                row.append((text, style))
                text, style = "", wanted
            text += more
            x += cell_len(more)
    return [*row, (text, style)]
