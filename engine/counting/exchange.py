"""The requests of many draws to one server: how many are announced, which failures end the run, and what was used."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from tokenwalk.engine.counting.server import ServerDraw, ServerWalk
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.servers.api import NO_SUCH_ROUTE, Api
from tokenwalk.models.servers.refusals import Refusal
from tokenwalk.models.servers.sending import Answer, Request, Sender

MOST_FAILURES_OF_CASE = 8  # requests, with no reply to any, after which a case's other walks are not asked for
MOST_FAILURES = 48  # requests in a row, after which the run ends
MOST_THOUGHTS = 8  # replies that spend their length on thought, before any has answered, after which the run ends

Walks = list[tuple[ServerDraw, ServerWalk]]


class Exchange:
    def __init__(
        self, predictor: Predictor, wanted: Iterable[tuple[ServerDraw, Sequence[int]]], spending: Spending
    ) -> None:
        """Refuse the work if it is more than `spending` allows, and otherwise say how much it is."""
        self._api, self._wanted, self._spending = cast(Api, predictor.model), list(wanted), spending
        self._sender = Sender(self._api, spending.in_flight, predictor.stop, predictor.warn)
        self._planned = sum(draw.requests_for(len(streams)) for draw, streams in self._wanted)
        self._sent_before = spending.requests
        spending.approve(self._planned)
        if self._planned and not self._wanted[0][0].case.place:  # the app's form says it
            predictor.warn(self._announcement())
        self._asked: dict[Request, tuple[ServerDraw, Sequence[int]]] = {}  # those that have no answer yet
        self._unasked: Walks = []  # of cases that were given up
        self._answered: set[ServerDraw] = set()
        self._failures = Counter[ServerDraw]()
        self._errors: dict[ServerDraw, TokenwalkError] = {}  # each draw's first
        self._failures_in_a_row = self._thoughts = 0
        self._has_any_answer = False  # whether a reply has had more than thoughts

    @property
    def pause(self) -> float:
        """The seconds for which the server has asked us to wait."""
        return self._sender.pause

    def _announcement(self) -> str:
        walks = sum(len(streams) for _, streams in self._wanted)
        more = f" (up to {walks:,} if it ignores n)" if walks > self._planned else ""
        pace = f", {min(self._spending.in_flight, walks)} at a time" if walks > 1 else ""
        return f"sending {counted(self._planned, 'request')} to {self._api.identity.name}{more}{pace}"

    def walks(self) -> Iterator[Walks]:
        """Yield the replies as they come, and none now and then.

        A request that failed gives a blocked walk, unless all have: that is an error.
        """
        try:
            for answer in self._sender.answers(self._requests()):
                self._spending.requests = self._sent_before + self._sender.sent
                walks, self._unasked = self._unasked, []
                yield walks + (self._walks_in(answer) if answer else [])
        except Refusal as refusal:
            if refusal.code in NO_SUCH_ROUTE and any("prompt" in request.body for request in self._asked):
                advice = ". It may take only conversations: ", Option("chat"), " sends the text as a user's turn"
                raise TokenwalkError(*refusal.args, *advice) from None
            raise
        if self._errors and not self._answered:
            raise next(iter(self._errors.values()))
        yield self._unasked

    def _requests(self) -> Iterator[Request]:
        for draw, streams in self._wanted:
            for at in range(0, len(streams), draw.choices):
                if self._failures[draw] >= MOST_FAILURES_OF_CASE and draw not in self._answered:
                    self._unasked += [(draw, draw.failed(stream, self._errors[draw])) for stream in streams[at:]]
                    break
                yield self._request(draw, streams[at : at + draw.choices])

    def _request(self, draw: ServerDraw, streams: Sequence[int]) -> Request:
        request = draw.request(streams)
        self._asked[request] = draw, streams
        return request

    def _walks_in(self, answer: Answer) -> Walks:
        draw, streams = self._asked.pop(answer.request)
        try:
            if isinstance(answer.result, TokenwalkError):
                raise answer.result.with_traceback(None)
            walks = draw.walks_in(answer.result, streams)
        except InputError:
            raise
        except TokenwalkError as error:
            self._note_failure(draw, error)
            return [(draw, draw.failed(stream, error)) for stream in streams]
        self._answered.add(draw)
        self._failures_in_a_row = 0
        self._spending.prompt_tokens += walks[0].prompt_tokens
        self._spending.completion_tokens += walks[0].drawn_tokens
        self._note_thoughts(walks)
        self._ask_again(draw, streams[len(walks) :])
        return [(draw, walk) for walk in walks]

    def _note_failure(self, draw: ServerDraw, error: TokenwalkError) -> None:
        self._errors.setdefault(draw, error)
        self._failures[draw] += 1
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MOST_FAILURES:
            summary = f"{MOST_FAILURES} requests in a row failed, so no more were sent: "
            self._sender.end(TokenwalkError(summary, *error.args))

    def _note_thoughts(self, walks: list[ServerWalk]) -> None:
        self._thoughts += sum(walk.is_all_thought for walk in walks)
        self._has_any_answer |= any(walk.finish != "blocked" for walk in walks)
        if self._thoughts >= MOST_THOUGHTS and not self._has_any_answer:
            length = counted(walks[0].plan.length, "token")
            cause = f"every reply so far spent its whole length of {length} on thought, so no more were sent; raise "
            self._sender.end(TokenwalkError(cause, Option("max_tokens")))

    def _ask_again(self, draw: ServerDraw, streams: Sequence[int]) -> None:
        """Many servers ignore `n`, so the replies that did not come are asked for one by one."""
        for stream in streams:
            self._sender.add(self._request(draw, [stream]))
        self._planned += len(streams)
        if self._sent_before + self._planned > self._spending.max_requests:
            cause = "the server ignores n, so the run needs more requests than ", Option("max_requests"), " allows"
            self._sender.end(TokenwalkError(*cause))
