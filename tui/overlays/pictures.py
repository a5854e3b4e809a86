"""The pictures of the export view that show the cursor's place, and not the whole tree."""

from collections.abc import Callable
from contextlib import suppress

from tokenwalk.engine.inference.scoring import Passage, Score, score
from tokenwalk.engine.limits import DEFAULT_TOP
from tokenwalk.engine.pictures.bars import bars
from tokenwalk.engine.pictures.strip import MOST_TOKENS, Mark, facts, strip
from tokenwalk.engine.pictures.walk import diagram_of, walk_picture
from tokenwalk.engine.sampling.grid import split_axes, variants_of
from tokenwalk.engine.tree.fan import Fan
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.explorer.fans import fans_for_a_frame, fetch_fans
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.panes.span import selected

PICTURES = {
    "bars": "a picture of the next token, under one or more settings",
    "strip": "a picture of the branch or the span, token by token",
}


async def draw_picture(ui: Explorer, kind: str, then: Callable[[str], None]) -> None:
    """`then` gets the SVG, unless the user gives up first."""

    async def vary(typed: str) -> None:
        base = ui.tree.sampler
        variants = [(each.label, each.sampler(base)) for each in variants_of(split_axes(typed), base, ui.say)]
        await ui.session.ready()
        for _, sampler in variants:
            ui.session.check(sampler)
        distribution = (await ui.await_candidates()).trace.distribution
        then(bars(ui.tree.model, distribution, ui.text(), variants, DEFAULT_TOP).svg())

    if kind == "bars":
        ui.open(
            LineEntry("Settings to compare", vary, advice="As temperature=0.5,1.5. Empty for the sampler as it is.")
        )
    else:
        then(await _strip(ui))


async def draw_walk(ui: Explorer) -> str:
    """The Tree pane's picture. Without the model, or if a key stops it, it has the fans that are known."""
    tree, fans, traffic_of = ui.tree, dict[Node, Fan | None](), ui.notes.traffic_of

    def fan_after(node: Node) -> Fan | None:
        if fans.get(node) is None:
            fans[node] = fans_for_a_frame(ui)(node)  # kept here, since the screen forgets those that it does not show
        return fans[node]

    async def fetch() -> None:
        while await fetch_fans(
            ui, [node for node in diagram_of(tree, fan_after, (), traffic_of).forks if not fan_after(node)]
        ):
            pass

    if ui.session.predictor:
        with suppress(TokenwalkError):
            await ui.stoppable("Finding alternatives", fetch())
    return walk_picture(tree, fans=fan_after if ui.session.predictor else None, traffic_of=traffic_of)


async def _strip(ui: Explorer) -> str:
    """Without the model, or if a key stops it, the strip has the figures that the tree has."""
    tree, scores = ui.tree, list[Score]()
    first, end = span if (span := selected(ui)) and span[0] < span[1] else (0, len(tree.line))
    nodes, sampler = tree.line.nodes[first : min(end, first + MOST_TOKENS)], tree.sampler
    if not nodes:
        raise InputError("There is no text to draw yet.")
    passage = Passage(tree.line.prefix(nodes[-1]), first, nodes[-1].prompt_length)

    def take(each: Score) -> None:
        tree.note(nodes[len(scores)], each.figures)
        scores.append(each)

    if ui.session.predictor:
        work = ui.runner.stream(lambda model: score(model, [passage], sampler, rows=64), take)
        with suppress(TokenwalkError):
            await ui.stoppable("Scoring", work)
    removed = {node for node, each in zip(nodes, scores, strict=False) if each.removed_by and node.origin != "prompt"}
    marks = [Mark(tree.pieces[node.token], node.logprob, node in removed, node.depth == 1) for node in nodes]
    before = tree.spell(tree.line.nodes[max(first - 40, 0) : first])
    return strip(marks, end - first, facts(tree.model, sampler, before))
