"""The `diff` job on the app's models: at one place, and along the current branch under a second model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.runner.handle import Handle, Loaded
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.load import Choice
from tokenwalk.tui.explorer.state import Explorer

if TYPE_CHECKING:  # the job is imported when it is first run, since every frame reads this module
    from tokenwalk.engine.jobs.diff.job import Places
    from tokenwalk.engine.jobs.diff.result import Diff, ReplyToken

Second = tuple[Choice, Predictor]
_CANDIDATES = 200


@dataclass
class _Readings:
    second: Second | None = None
    tokens: dict[Node, ReplyToken] = field(default_factory=dict)


def second_model(ui: Explorer) -> Second | None:
    """The model last compared with, unless the tree has since moved to that one, or to another vocabulary."""
    first, second = ui.session.predictor, ui.second_model
    if first is None or second is None or second[1].model.identity == first.model.identity:
        return None
    return second if second[1].vocabulary.digest == first.vocabulary.digest else None


def readings(ui: Explorer) -> dict[Node, ReplyToken]:
    """The tokens that both models have read so far. They last as long as the tree's notes, and the second model."""
    kept: _Readings = ui.notes.overlays.setdefault(_Readings, _Readings())
    if kept.second is not (second := second_model(ui)):
        kept.second, kept.tokens = second, {}
    return kept.tokens


async def diff(ui: Explorer, places: Places, second: Second | None) -> Diff:
    """Run the job on the model's thread. Without a `second` model, the tree's own is both sides."""
    from tokenwalk.engine.jobs.diff.job import DiffJob
    from tokenwalk.engine.runner.job import wait

    first, choice = ui.session.predictor, ui.session.choice
    assert first

    def run(predictor: Predictor) -> Diff:
        handle = Handle(choice, warn=_ignore, predictor=first.until(predictor.stop))
        other = Loaded(Handle(second[0], warn=_ignore, predictor=predictor)) if second else None
        return wait(DiffJob(model_b=other, top=_CANDIDATES).run_on(handle, places), _ignore)

    return await ui.runner.run(run, second[1] if second else None)


def _ignore(*news: object) -> None:
    """The screen shows a missing figure as unknown."""


async def read_some(ui: Explorer, first: int, last: int) -> bool:
    """Have both models read the next few unread tokens of the current branch between these depths. False if none is."""
    line, known, second = ui.tree.line, readings(ui), second_model(ui)
    nodes = line.nodes[max(first - 1, 1) : last]  # a first token has no distribution
    start = next((index for index, node in enumerate(nodes) if node not in known), None)
    if second is None or start is None:
        return False
    from tokenwalk.engine.jobs.diff.job import Places

    nodes = nodes[start : start + second[1].model.batch]
    before = line.prefix(line.at(nodes[0].depth - 1))
    result = await diff(ui, Places(before, before, tuple(node.token for node in nodes)), second)
    known.update(zip(nodes, result.cases[0].tokens, strict=True))
    ui.host.repaint(urgent=False)
    return True
