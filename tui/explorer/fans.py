"""The fans that the Tree shows: made at once from what the model has already said, and otherwise asked for."""

import time

from tokenwalk.engine.distribution import Distribution, Figures
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.sampling.declaration import Faulty
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.tree.fan import Fan, Fans
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.recording import RECORDED
from tokenwalk.tui.explorer.state import Explorer, ForkFigures

_FRAME = 0.03  # seconds that one frame may spend on running the sampler; further fans follow as idle work
_MOST_CHILDREN = 2000  # that are scored at one turn
_SPARE = 12  # fans that are kept although they are out of view; each holds a whole distribution
_AT_ONCE = 16  # fans that are asked for in one batch


def is_redrawn(ui: Explorer) -> bool:
    """Whether our sampler draws this tree's tokens. A recording's were drawn elsewhere, as are an API's."""
    predictor = ui.session.predictor
    return ui.tree.model.precision != RECORDED and not (predictor and predictor.model.can.whole_replies)


def fans_for_a_frame(ui: Explorer) -> Fans:
    """It never waits for the model."""
    forks, sampler, deadline = ui.notes.forks, ui.tree.sampler, time.monotonic() + _FRAME

    def fan_after(node: Node) -> Fan | None:
        known = forks.get(node)
        if known and (known.sampler is sampler or known.sampler == sampler):
            return known.fan
        if node is ui.tree.cursor and node.parent and (candidates := ui.candidates()):
            trace = candidates.trace
            forks[node] = ForkFigures(sampler, Fan(trace.distribution, trace.final if _has_stages(ui) else None))
        elif time.monotonic() < deadline and (distribution := _distribution(ui, node)):
            forks[node] = ForkFigures(sampler, _fan(ui, node, distribution))
        else:
            return None
        return forks[node].fan

    return fan_after


def _has_stages(ui: Explorer) -> bool:
    """A server's list of its top tokens is a stage too."""
    predictor = ui.session.predictor
    return is_redrawn(ui) and bool(ui.tree.sampler.active or (predictor and predictor.model.can.top))


def _distribution(ui: Explorer, node: Node) -> Distribution | None:
    predictor, known = ui.session.predictor, ui.notes.forks.get(node)
    if predictor is None or node.parent is None:
        return None
    return known.fan.distribution if known and known.fan else predictor.cached(ui.tree.line.prefix(node))


def _fan(ui: Explorer, node: Node, distribution: Distribution) -> Fan | None:
    if not distribution.seen:
        return None
    if not is_redrawn(ui):
        return Fan(distribution)
    try:
        return Fan.under(ui.tree.sampler, distribution, Text(ui.tree.line.prefix(node), max(node.prompt_length, 1)))
    except Faulty:  # the explorer switches the stage off, and says so
        return None


def forget_fans_out_of_view(ui: Explorer) -> None:
    forks, in_view = ui.notes.forks, set(ui.in_view.forks)
    for node in [node for node in forks if node not in in_view][:-_SPARE]:
        del forks[node]


async def fetch_fans(ui: Explorer, forks: list[Node]) -> bool:
    """Work out some of these forks' fans, and their children's figures. False if none is missing.

    A server is never asked for the sake of a fan.
    """
    tree, known, predictor = ui.tree, ui.notes.forks, ui.session.predictor
    assert predictor
    sampler = tree.sampler

    def is_due(node: Node) -> bool:
        is_known = node in known and known[node].sampler == sampler
        if not (node.attached and node.parent) or (is_known and all(child.scored for child in node.children)):
            return False
        return not predictor.model.can.costly or _distribution(ui, node) is not None

    due = [node for node in dict.fromkeys(forks) if is_due(node)][:_AT_ONCE]
    if not due:
        return False
    held = {node: _distribution(ui, node) for node in due}
    missing = {node: tree.line.prefix(node) for node in due if held[node] is None}
    unscored = {node: [child for child in node.children if not child.scored][:_MOST_CHILDREN] for node in due}

    def ask(model: Predictor) -> list[tuple[Distribution, list[Figures]]]:
        fetched = dict(zip(missing, model.after_each(list(missing.values())), strict=True))
        distributions = [held[node] or fetched[node] for node in due]
        return [
            (distribution, [distribution.figures(child.token) for child in unscored[node]])
            for node, distribution in zip(due, distributions, strict=True)
        ]

    for node, (distribution, figures) in zip(due, await ui.runner.run(ask), strict=True):
        for child, each in zip(unscored[node], figures, strict=True):
            tree.note(child, each)
        known[node] = ForkFigures(sampler, _fan(ui, node, distribution))
    ui.session.autosave.sync()
    ui.host.repaint(urgent=False)
    return True
