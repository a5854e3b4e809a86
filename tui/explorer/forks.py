"""What the model and the sampler say at the forks in view, for the Tree pane's figures and ghosts."""

import math

from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.state import Explorer, Fork

_GHOSTLY = math.log(0.01)  # a candidate below this is no ghost
_MOST_CHILDREN = 2000  # that are scored at one turn
_MOST_FORKS = 500  # that are remembered


async def judge_fork(ui: Explorer) -> bool:
    """Ask about one fork that is not up to date. False if there is none. A server is asked only for the text's own."""
    tree, forks, predictor = ui.tree, ui.notes.forks, ui.session.predictor
    assert predictor
    sampler = tree.sampler

    def due(node: Node) -> bool:
        known = forks.get(node)
        if known and known.sampler == sampler and known.state == _state(node):
            return False
        return node.attached and (not predictor.model.can.costly or bool(predictor.cached(tree.line.prefix(node))))

    if (fork := next(filter(due, dict.fromkeys(ui.in_view.forks)), None)) is None:
        return False
    ids, state = tree.line.prefix(fork), _state(fork)
    unscored = [child for child in fork.children if not child.scored][:_MOST_CHILDREN]
    tokens = [child.token for child in fork.children]

    def ask(model: Predictor) -> tuple[Fork, list[Figures]]:
        (distribution,) = model.after_each([ids])
        top = ((token, distribution.logprob(token)) for token in distribution.top(12))
        likely = [(token, logprob) for token, logprob in top if logprob is not None and logprob >= _GHOSTLY]
        chances = {}
        if sampler.active and distribution.seen:
            trace = Trace(distribution, sampler, Text(ids, max(fork.prompt_length, 1)))
            chances = {token: trace.logprob(token) for token in (*tokens, *dict(likely))}
        return Fork(sampler, state, likely, chances), [distribution.figures(child.token) for child in unscored]

    known, figures = await ui.runner.run(ask)
    for child, each in zip(unscored, figures, strict=True):
        tree.note(child, each)
    if len(unscored) < _MOST_CHILDREN:
        if len(forks) > _MOST_FORKS:
            forks.clear()
        forks[fork] = known
    ui.session.autosave.sync()
    ui.host.repaint(urgent=False)
    return True


def _state(fork: Node) -> tuple[int, int]:
    return len(fork.children), fork.children[-1].id if fork.children else 0
