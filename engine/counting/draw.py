"""Drawing the walks of a case, in the same way whether tokenwalk steps the model or a server draws whole replies."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, cast

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.cases.defaults import with_default_sampler
from tokenwalk.engine.counting.exchange import Exchange
from tokenwalk.engine.counting.server import ServerDraw, answered_by
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan, Rider, Walk, draw_planned
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.results.branches import Branches, branch_of, steps_of
from tokenwalk.engine.results.report import Activity
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.engine.text.spacing import spacing_warnings
from tokenwalk.engine.tree.planting import Branch, Step


class Draw(Protocol):
    """One case on one model. `draw_for` makes it, and `draw_all` gives its walks."""

    case: Case  # with the default sampler of whatever serves it
    start: Start
    plan: Plan
    by_server: bool  # if so, its walks come whole and unpaired, and their chances are unknown

    @property
    def answered_by(self) -> dict[str, Any]:
        """What drew the walks, as JSON. It is complete once they have come."""

    def branches(self) -> Branches:
        """Return an empty set of branches that grow from the prompt."""

    def branch(self, walk: Walk, passes: bool | None = None) -> Branch:
        """Return an ended walk as a branch of a tree."""

    def steps(self, walk: Walk) -> list[Step]:
        """Return the tokens that a walk has gained, when `draw_all` has just yielded it."""

    def lacks_reply(self, walk: Walk) -> bool:
        """Whether the walk stands for a request that failed, so that asking again may still bring it."""

    def requests_for(self, walks: int) -> int:
        """Return how many requests for whole replies so many walks take."""


class Drawn(NamedTuple):
    """News of the walks that are being drawn. While a server is awaited, it comes without any."""

    walks: list[tuple[Draw, Walk]]  # those that grew or ended
    pause: float = 0  # the seconds for which the server has asked us to wait

    @property
    def state(self) -> str:
        return Activity("Drawing", f"waiting {self.pause:.0f} s, as the server asks") if self.pause >= 1 else "Drawing"

    def steps(self) -> list[Step]:
        return [step for draw, walk in self.walks for step in draw.steps(walk)]


def draw_for(predictor: Predictor, case: Case, *, whole_turn: bool, keeps_tokens: bool, top: int | None = None) -> Draw:
    """Prepare a case for drawing, or refuse it if the model cannot run it.

    With `whole_turn`, a conversation that sets no length is drawn to the end of the turn. Without `keeps_tokens`, a
    server's walks have only their text. `top` asks for logprobs, with so many candidates in each place.
    """
    is_chat = case.place.is_chat if case.place else case.prompt.chat
    length = limits.TURN_LENGTH if whole_turn and is_chat else limits.DEFAULT_LENGTH
    with naming(case.origin):
        if predictor.model.can.whole_replies:
            return ServerDraw(predictor, case, length, whole_turn=whole_turn, keeps_tokens=keeps_tokens, top=top)
        return SteppedDraw(predictor, case, length, top or 0)


def draw_all(
    predictor: Predictor,
    wanted: Iterable[tuple[Draw, Sequence[int]]],
    spending: Spending | None = None,
    rider: Rider | None = None,
) -> Iterator[Drawn]:
    """Draw these streams of each draw, and yield the walks as they grow.

    A stepped model takes from `wanted` only as it has room. A server's requests are all counted before the first goes.
    If a fault ends the work, it is raised only after every reply that came has been yielded.
    """
    if predictor.model.can.whole_replies:
        served = cast(Iterable[tuple[ServerDraw, Sequence[int]]], wanted)
        exchange = Exchange(predictor, served, spending or Spending())
        yield from (Drawn(list(walks), exchange.pause) for walks in exchange.walks())
        return
    live: dict[int, Draw] = {}  # by the id of each walk that has not ended

    def walks() -> Iterator[Walk]:
        for draw, streams in wanted:
            for walk in map(draw.plan.walk, streams):
                live[id(walk)] = draw
                yield walk

    for grown in draw_planned(predictor, walks(), rider):
        yield Drawn([(live.pop(id(walk)) if walk.finish else live[id(walk)], walk) for walk in grown])


def tokens_done(draw: Draw, walk: Walk) -> int:
    """Return the progress that a walk has just made, in tokens. One that ends early skips the rest of its length."""
    if draw.by_server:
        return draw.plan.length
    return 1 + (draw.plan.length - len(walk.tokens) if walk.finish else 0)


class SteppedDraw:
    """A case whose tokens tokenwalk draws itself, from the logits of a local model or the logprobs of a server."""

    by_server = False

    def __init__(self, predictor: Predictor, case: Case, usual_length: int, top: int) -> None:
        vocabulary, prompt = predictor.vocabulary, case.prompt
        case = with_default_sampler(case, predictor.model, predictor.warn)
        check_sampler(case.sampler, predictor.model)
        self._predictor, self.case, self.start = predictor, case, case.start(vocabulary)
        self.plan = case.plan(self.start, usual_length, top=top)
        predictor.window(self.start.text.ids)  # refuses a prompt that is too long
        if case.origin and not prompt.chat and not prompt.special and vocabulary.chat_template:
            predictor.warn(
                "this is a chat model, but a case's plain text is continued as it is; --chat makes it a user's turn"
            )
        for fault in spacing_warnings(vocabulary, self.start.text.ids):
            predictor.warn(fault)

    @property
    def answered_by(self) -> dict[str, Any]:
        can = self._predictor.model.can
        return answered_by("tokenwalk", can.server, can.served, can.default_sampler, can.served)

    def branches(self) -> Branches:
        return Branches.after(self._predictor, self.case, self.start)

    def branch(self, walk: Walk, passes: bool | None = None) -> Branch:
        return branch_of(walk, passes)

    def steps(self, walk: Walk) -> list[Step]:
        return steps_of([walk])

    def lacks_reply(self, walk: Walk) -> bool:
        return False

    def requests_for(self, walks: int) -> int:
        return 0
