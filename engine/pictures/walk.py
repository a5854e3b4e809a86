"""The tree as the app shows it: the walk as a spine of text, with each step's alternatives fanned around it."""

import math
from collections.abc import Collection

from tokenwalk.engine.pictures.svg import ACCENT, GREY, INK, MUTED, Font, Sheet, named, settings
from tokenwalk.engine.text.turns import turns_of
from tokenwalk.engine.tree.diagram import Diagram, lay_out
from tokenwalk.engine.tree.fan import Fans
from tokenwalk.engine.tree.junctions import Arm, Junction, Survey
from tokenwalk.engine.tree.lettering import REMOVED, Lettering
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.scenes import foreign_branches
from tokenwalk.engine.tree.traffic import FEW, TrafficOf, counted_traffic
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.recording import RECORDED

COLUMNS, ROWS = 150, 25  # of the grid
PASS, FAIL = "#1b7f3b", "#f08a7e"  # they differ in lightness too
_FAILING = "#b3261e"  # for text
_TEXT = Font(14, mono=True)
_CELL, _LINE = _TEXT.width("x"), 24
_BAND, _BAND_HEIGHT = 14, 14  # cells that all of many walks would fill, and pixels
_BEND = 0.9 * _CELL  # the radius with which an arm leaves its stem


def _cells(text: str) -> int:
    return math.ceil(_TEXT.width(text) / _CELL - 1e-6)


def _head(text: str, cells: int) -> str:
    return text if _cells(text) <= cells else _TEXT.cut(text, (cells + 1) * _CELL).removesuffix("…")


_LETTERING = Lettering(_cells, _head, lambda text, cells: _TEXT.cut(text, cells * _CELL + 1e-6, keep_end=True))


def diagram_of(
    tree: Tree, fans: Fans | None, hidden: Collection[Node] = (), traffic_of: TrafficOf = counted_traffic
) -> Diagram:
    brackets = bool(fans and tree.sampler.active) and tree.model.precision != RECORDED
    survey = Survey(tree, _LETTERING, fans or (lambda _: None), ROWS, _BAND, traffic_of, brackets, hidden)
    return lay_out(survey, COLUMNS, ROWS, is_chat=bool(turns_of(tree.vocabulary, tree.line.ids)), is_still=True)


def walk_picture(
    tree: Tree, scene_at: Node | None = None, fans: Fans | None = None, traffic_of: TrafficOf = counted_traffic
) -> str:
    """The walk around the tree's cursor, or a scene's place. Without `fans` it has only the tree's branches."""
    tree, hidden = tree.seen_from(scene_at or tree.cursor), foreign_branches(tree, scene_at) if scene_at else ()
    diagram, sheet = diagram_of(tree, fans, hidden, traffic_of), Sheet()
    top = min([diagram.row, *(arm.row for junction in diagram.junctions for arm in junction.arms)])

    def middle(row: int) -> float:
        return (row - top + 0.5) * _LINE

    sheet.text(0, middle(diagram.row), diagram.lead, Font(14, MUTED, mono=True))
    if diagram.junctions and diagram.junctions[0].arms:
        start, end = (_cells(diagram.lead) + 0.5) * _CELL, diagram.junctions[0].x * _CELL
        sheet.line([(start, middle(diagram.row)), (end, middle(diagram.row))], ACCENT, 3)
    for junction in diagram.junctions:
        for arm in sorted(junction.arms, key=lambda arm: (arm is junction.through, arm.kind == "branch")):
            _line(sheet, junction, arm, middle(junction.row), middle(arm.row))
            _write(sheet, junction, arm, middle(arm.row))
    return sheet.svg("The walk through the tree", _notes(tree, diagram, fans))


def _line(sheet: Sheet, junction: Junction, arm: Arm, fork_y: float, y: float) -> None:
    """From the junction to the arm's figure, and from the end of its text to the next junction."""
    is_spine = arm is junction.through and junction.on_spine
    colour, thickness = (ACCENT, 3) if is_spine else (MUTED, 1.8) if arm.kind == "branch" else (GREY, 1)
    x, end = junction.x * _CELL, (junction.x + junction.indent - len(arm.figure) - bool(arm.figure) - 0.5) * _CELL
    is_dashed = arm.kind == "others" or arm.logprob == -math.inf
    sheet.elbow((x, fork_y), (end, y), _BEND, colour, thickness, dashed=is_dashed)
    left = x + _BEND
    for share, fill in zip(arm.traffic or (), (PASS, FAIL, ACCENT), strict=False):
        if share:
            length = max(min(share * _BAND, junction.line) * _CELL, 1.5)
            sheet.box(left, y - _BAND_HEIGHT / 2, length, _BAND_HEIGHT, fill)
            left += length
    if arm.until:
        after = (junction.x + junction.indent + _cells(arm.label + arm.rest) + 0.5) * _CELL
        sheet.line([(after, y), (arm.until * _CELL, y)], colour, thickness)


def _write(sheet: Sheet, junction: Junction, arm: Arm, y: float) -> None:
    is_spine, traffic = arm is junction.through and junction.on_spine, arm.traffic
    is_likely = arm.kind == "ghost" and (arm.logprob or 0) >= math.log(0.1)
    colour = INK if arm.kind == "branch" or is_likely else MUTED
    if traffic and traffic.total < FEW and not is_spine:
        colour = MUTED
    elif traffic and arm.kind == "branch" and bool(traffic.passed) != bool(traffic.failed):
        colour = PASS if traffic.passed else _FAILING
    x = (junction.x + junction.indent) * _CELL
    if arm.figure:
        sheet.text(x - _CELL, y, arm.figure, Font(13, ACCENT if is_spine else MUTED, mono=True), "end")
    sheet.text(x, y, arm.label + arm.rest, Font(14, colour, mono=True, bold=is_spine))
    if arm.logprob == -math.inf and arm.kind == "ghost":
        sheet.line([(x, y), (x + _TEXT.width(arm.label), y)], MUTED, 0.8)


def _notes(tree: Tree, diagram: Diagram, fans: Fans | None) -> list[str]:
    junctions = diagram.junctions
    arms = [arm for junction in junctions for arm in junction.arms]
    shown = {*diagram.lead_nodes, *(node for arm in arms for node in (arm.node, *arm.nodes) if node)}
    is_recorded = tree.model.precision == RECORDED
    used = list(dict.fromkeys(node.sampler for node in sorted(shown, key=lambda node: node.id) if node.sampler))
    described = [f"{settings(sampler)}, seed {sampler.seed}" for sampler in used[:3] or [tree.sampler]]
    drawn = "; ".join(described) + f"; and {len(used) - 3:,} more" * (len(used) > 3)
    how = f"{'Drawn with' if used else 'Sampler'}: {drawn}."
    if not used and is_recorded:
        how = "The response does not tell the settings that drew it."
    figure = "the model's probability of its token"
    if fans and tree.sampler.active and not is_recorded:
        figure = f"its token's chance of being drawn with {settings(tree.sampler)}"
    notes = [f"Model: {named(tree.model)}. {how}", f"The current branch is the heavy line. A figure is {figure}."]
    if any(junction.is_models and junction.figures for junction in junctions):
        notes[-1] += " One in brackets is the model's."
    if any(arm.figure == REMOVED for arm in arms):
        notes[-1] += f" {REMOVED} marks a token that cannot be drawn."
    if busy := [junction.traffic for junction in junctions if junction.traffic]:
        verdicts = ": dark green passes the check, and pale red fails it" * any(each.judged for each in busy)
        notes.append(f"A band is as long as its share of the walks{verdicts}.")
    if marks := [node for node in shown if node.bookmark]:
        places = (f"{node.bookmark} at {_LETTERING.prose(tree.spell([node])).strip()}" for node in marks[:8])
        notes.append(f"Bookmarks: {'; '.join(sorted(places))}.")
    before = diagram.lead_nodes[0].depth - 1 if diagram.lead_nodes else diagram.start.depth
    if (covered := len(shown) + before) < tree.size:
        notes.append(f"The picture reaches {covered:,} of the tree's {tree.size:,} tokens.")
    return notes
