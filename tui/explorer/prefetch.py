"""What the model does while the user thinks, most urgent first. Any key cancels it, and it always ends."""

import asyncio
from contextlib import suppress

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Passage, score
from tokenwalk.engine.inference.walks import Walk, draw_walks, greedy_under
from tokenwalk.engine.sampling.candidates import Candidates
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import Unknown
from tokenwalk.tui.explorer.comparing import read_some
from tokenwalk.tui.explorer.fans import fetch_fans
from tokenwalk.tui.explorer.state import Explorer

_PAINTING = 0.008  # seconds left to send a frame, before the model takes the cores
_RESTING = 0.25  # seconds on one candidate before its preview is worth working out
_AWAY = 12  # such rests before the rest of a long text is scored, which makes the model forget the cursor's window
_PREVIEW = 5  # tokens


async def work(ui: Explorer) -> None:
    predictor = ui.session.predictor
    if predictor is None:
        return
    try:
        if ui.overlay:
            await ui.overlay.refresh(ui)
        candidates = await _answer_here(ui)
        await asyncio.sleep(0.001)  # the frame that is due is composed first, however long that takes
        await asyncio.sleep(_PAINTING)
        if candidates:
            await _prefetch(ui, predictor, candidates)
        while await fetch_fans(ui, ui.in_view.forks) or await _score_in_view(ui):
            ui.host.look()  # new figures can bring other tokens into view
        if candidates and not ui.overlay and not candidates.trace.distribution.borrowed:
            with suppress(Unknown):
                await _preview(ui, candidates)
        if ui.tree.line.first_unscored(0) and len(ui.tree.line) > predictor.model.context:
            await asyncio.sleep(_AWAY * _RESTING)
        while not predictor.model.can.costly and (node := ui.tree.line.first_unscored(0)):
            await _score_from(ui, node, len(ui.tree.line))
    except TokenwalkError as error:
        ui.trouble = str(error)
        ui.host.repaint()
    except Exception as error:
        ui.host.fault(error)


async def _answer_here(ui: Explorer) -> Candidates | None:
    try:
        news = ui.candidates() is None or ui.trouble is not None
        candidates = await ui.await_candidates()
    except Unknown:  # the pane says why, and trying again would not help
        ui.host.repaint()
        return None
    for child in ui.tree.cursor.children:
        if not child.scored:
            ui.tree.note(child, candidates.trace.distribution.figures(child.token))
            news = True
    if news:
        ui.session.autosave.sync()
        ui.host.repaint()
    return candidates


async def _prefetch(ui: Explorer, predictor: Predictor, candidates: Candidates) -> None:
    """One batch with every place that the next key is likely to lead to."""
    tree, trace, ids = ui.tree, candidates.trace, ui.ids()
    tokens = [None if trace.blocked else trace.draw(ui.start().draws), ui.highlighted(candidates)]
    back = []
    if not predictor.model.can.costly:
        tokens += [*trace.distribution.top(4), tree.cursor.next.token if tree.cursor.next else None]
        back = [ids.upto(len(ids) - steps) for steps in (1, 2) if steps <= len(ids)]
    texts = [ids.plus(token) for token in dict.fromkeys(tokens) if token is not None] + back
    if missing := [text for text in texts if not predictor.cached(text)]:
        await ui.runner.fetch(missing)


async def _score_in_view(ui: Explorer) -> bool:
    """Work out a few of the figures that are missing on the screen. False if none is."""
    line, (first, last) = ui.tree.line, ui.in_view.depths
    last = min(last, len(line))
    forced = ui.colouring == "forced" and bool(ui.tree.sampler.constraints)
    if forced or ui.colouring == "removed":
        start = min(first - 1, ui.tree.cursor.prompt_length) if forced else first - 1  # its legend covers the walk
        if node := next((node for node in line.nodes[max(start, 1) : last] if node not in ui.notes.verdicts), None):
            await _score_from(ui, node, last, judging=True)
            return True
    if ui.colouring == "KL" and await read_some(ui, first, last):
        return True
    if ui.notes.anchor and ui.notes.anchor in line:
        first, last = min(first, ui.notes.anchor.depth), max(last, ui.notes.anchor.depth)
    if node := line.first_unscored(max(first - 1, 0), last):
        await _score_from(ui, node, last)
        return True
    local = ui.session.predictor and not ui.session.predictor.model.can.costly
    for run in ui.in_view.runs if local else []:
        if not run.stale and run.nodes[-1] not in line and (node := run.first_unscored()):
            await _score_from(ui, node, run.nodes[-1].depth)
            return True
    return False


async def _score_from(ui: Explorer, node: Node, last_depth: int, *, judging: bool = False) -> None:
    tree, predictor = ui.tree, ui.session.predictor
    assert predictor
    nodes = [node]
    while len(nodes) < predictor.model.batch and nodes[-1].depth < last_depth and (onward := nodes[-1].next):
        nodes.append(onward)
    end = nodes[-1]
    passage = Passage(tree.line.prefix(end), node.depth - 1, end.prompt_length)
    sampler = tree.sampler if judging else Sampler()
    scores = await ui.runner.run(lambda predictor: list(score(predictor, [passage], sampler)))
    for scored, each in zip(nodes, scores, strict=True):
        tree.note(scored, each.figures)
        if judging:
            ui.notes.verdicts[scored], ui.notes.allowed[scored] = each.removed_by, each.allowed
    ui.session.autosave.sync()
    ui.host.repaint(urgent=False)


async def _preview(ui: Explorer, candidates: Candidates) -> None:
    token, here = ui.highlighted(candidates), ui.here
    if token is None or token in here.previews or token in ui.vocabulary.ends:
        return
    await asyncio.sleep(_RESTING)
    text, walk, greedy = Text(ui.ids().plus(token), ui.text().prompt_length), Walk(0), greedy_under(ui.tree.sampler)
    await ui.runner.run(lambda predictor: list(draw_walks(predictor, text, greedy, [walk], _PREVIEW)))
    here.previews[token] = ui.vocabulary.spell([token, *walk.tokens])
    ui.host.repaint()
