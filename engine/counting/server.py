"""Walks that a server draws whole. A `Question` is what one case asks of it, and each reply comes back as a walk."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import msgspec

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.counting import requests as bodies
from tokenwalk.engine.counting.responses import Drawn, Response, drawn_in
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Score, Total
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.inputs.messages import read_request
from tokenwalk.engine.results.branches import Branches
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage.formats.steps import Step
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree import planting
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, Option, TokenwalkError, spelled
from tokenwalk.models.recording import Known, Paths, RecordedModel, Recording
from tokenwalk.models.servers.api import TOP, Api
from tokenwalk.models.servers.sending import Request, Sender
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.labelled import END, Pieces, conversation, encode_labelled
from tokenwalk.models.text.outgoing import outgoing_request

UNKNOWN = Figures(None, None, None)
_SEEDS = 2**31 - 1  # every API takes a seed below this
_SPECIAL = re.compile(rb"|<.+>")  # how servers name an end token


@dataclass
class Reply(Walk):
    """A walk that a server drew. Its tokens have ids of our own, and an end token only if the server showed one."""

    prompt_tokens: int = 0  # as the server counts them
    drawn_tokens: int = 0
    lacks_reply: bool = False

    @property
    def total(self) -> Total:
        return super().total if self.scores else Total(None, 0)


class ServerDraw:
    """What one case asks of a server. Making it refuses a case that cannot be sent."""

    by_server = True

    def __init__(
        self,
        predictor: Predictor,
        case: Case,
        *,
        whole_turn: bool,
        keeps_tokens: bool,
        top: int | None = None,
    ) -> None:
        """`top` asks for logprobs, with so many candidates in each place."""
        api = cast(Api, predictor.model)
        self.case, self._api, self._warn, self._keeps_tokens = case, api, predictor.warn, keeps_tokens
        self.pieces, self._paths = (api.pieces, api.paths) if case.place else (Pieces(), Paths([]))
        self._chat, request = self._asked(predictor)
        self._top = TOP if case.place else top
        self._model = api.served(request.get("model"))
        self._prefill = self._continued(request)
        is_chat = self._chat is not None
        text, first = (case.place.text, case.place.first_stream) if case.place else (Text((), 0, case.id), 0)
        self.start = Start(
            text, is_chat, self._prefill, "", bool(request.get("tools") or request.get("functions")), first
        )
        if case.place and not is_chat:
            self.start = case.place
        usual = limits.TURN_LENGTH if whole_turn and is_chat else limits.DEFAULT_LENGTH
        self.plan = case.plan(self.start, usual, top=top or 0)
        own = Case().with_settings(self._chat.settings if self._chat else {})
        self._outgoing = bodies.outgoing(
            api.kind,
            request,
            bodies.Wanted(own.sampler, own.stops, own.max_tokens),
            bodies.Wanted(
                _app_sampler(case.sampler, own.sampler) if case.place else case.sampler, case.stops, self.plan.length
            ),
            case.given,
            self._top,
            self._warn,
        )
        asked = request.get("n")
        is_openai = self._outgoing.path in (bodies.CHAT, bodies.TEXT)
        self.choices = asked if isinstance(asked, int) and asked > 1 and is_openai else 1  # in one request
        is_neutral = self._outgoing.body.get("temperature") == 1 or "temperature" in self._outgoing.wishes
        if api.kind == "SGLang" and self._top is not None and not is_neutral:
            self._warn("SGLang's logprobs are from after temperature, so they are the model's own only at 1")

    def _asked(self, predictor: Predictor) -> tuple[Chat | None, dict[str, Any]]:
        """Return the conversation, if the case is one, and its request."""
        prompt, place = self.case.prompt, self.case.place
        if place:
            ids = tuple(place.text.ids)
            if request := conversation(self.pieces.by_id, ids):
                return read_request(request), request
            return None, {"prompt": predictor.vocabulary.spell(ids).decode(errors="replace")}
        for name, is_given in {"ids": prompt.ids is not None, "bos": prompt.bos, "keep": bool(predictor.keep)}.items():
            if is_given:
                raise InputError(Option(name), " needs the model's tokens, and this server draws whole replies")
        if prompt.text != prompt.text.encode(errors="replace").decode():
            raise InputError("the text has a byte that is not UTF-8")
        chat = prompt.conversation() if prompt.chat else None
        return chat, outgoing_request(chat) if chat else {"prompt": prompt.text}

    def _continued(self, request: dict[str, Any]) -> str:
        """Return the start of the reply that the request holds, if the server is known to go on from it."""
        if not (self._chat and self._chat.open):
            return ""
        if self._api.kind == "vLLM" and request.keys() <= {"messages"}:
            request |= {"continue_final_message": True, "add_generation_prompt": False}
        if self._api.kind in ("llama-server", "Ollama") or request.get("continue_final_message"):
            return str(self._chat.messages[-1]["content"])
        self._warn(
            "the last turn is the assistant's, and this server may start a new reply instead of going on with it"
        )
        return ""

    @cached_property
    def _prompt(self) -> Sequence[int]:
        if self.case.place:
            return self.case.place.text.ids
        ids = (
            encode_labelled(self._chat, self.pieces.encode) if self._chat else self.pieces.encode(self.case.prompt.text)
        )
        return ids or (END,)

    @cached_property
    def _place(self) -> int:
        """The index of the place after the prompt."""
        index = -1
        for token in self._prompt:
            index = self._paths.after(index, token)
        return index

    def branches(self) -> Branches:
        case = self.case
        kept = {"sampler": case.sampler.without("logit-bias"), "checks": case.checks, "stops": case.stops}
        chat = self._chat and replace(self._chat, request=None, refusal="")
        recording = Recording(self.pieces.by_id, self._paths.places, chat)
        tree_fields = kept | {"max_tokens": case.max_tokens or None, "case": case.id}
        return _Recorded(tree_fields, self.pieces.by_id, self._prompt, name=self._model, recording=recording)

    @property
    def answered_by(self) -> dict[str, Any]:
        return {"drawn_by": "server"}

    def branch(self, walk: Walk, passes: bool | None = None) -> planting.Branch:
        tokens, figures = list(walk.tokens), [score.figures for score in walk.scores]
        if walk.finish == "stop" and tokens[-1:] != [END]:
            tokens, figures = [*tokens, END], [*figures, UNKNOWN]
        return planting.Branch(tuple(tokens), figures, walk.stream, passes)

    def steps(self, walk: Walk) -> list[planting.Step]:
        branch = self.branch(walk)
        return [planting.Step(walk.stream, *each) for each in zip(branch.tokens, branch.figures, strict=True)]

    def lacks_reply(self, walk: Walk) -> bool:
        return isinstance(walk, Reply) and walk.lacks_reply

    def request(self, streams: Sequence[int]) -> Request:
        path, body, wishes = self._outgoing
        body = body | {"model": self._model} | ({"n": len(streams)} if len(streams) > 1 else {})
        seed = {"seed": self._seed(streams[0])}
        if path in (bodies.OLLAMA_CHAT, bodies.OLLAMA_TEXT):
            return Request(path, body | {"options": body["options"] | seed}, wishes)
        return Request(path, body, wishes | {"seed": [seed, {}]})

    def _seed(self, stream: int) -> int:
        """Each request needs its own, or a server that obeys it would give one reply many times."""
        seed, id = self.case.sampler.seed, self.start.text.case
        if id is None and not stream:
            return seed
        return int.from_bytes(hashlib.sha256(repr((seed, id, stream)).encode()).digest()[:8]) % _SEEDS

    def failed(self, stream: int, error: TokenwalkError) -> Reply:
        return Reply(
            stream,
            finish="blocked",
            lacks_reply=True,
            obstacle=spelled(error, lambda name: "--" + name.replace("_", "-")),
            plan=self.plan,
        )

    def replies(self, path: str, document: dict[str, Any], streams: Sequence[int]) -> list[Reply]:
        """Return a walk for each choice that came, up to one for each stream. Raise an error if none came."""
        transport = self._api.transport
        try:
            response = msgspec.convert(document, Response)
        except msgspec.ValidationError as error:
            raise transport.malformed(path, str(error)) from None
        if not response.choices:
            said = response.error.get("message") if isinstance(response.error, dict) else response.error
            raise TokenwalkError(f"{transport.url} answered without a reply{transport.quote(str(said or ''))}")
        echoed = self._prefill if self._api.kind == "llama-server" else ""
        drawn = drawn_in(response, self._warn, from_ollama=self._api.kind == "Ollama", prefill=echoed)
        replies = [self._reply(stream, each) for stream, each in zip(streams, drawn, strict=False)]
        if usage := response.usage:
            first = replies[0]
            first.prompt_tokens, first.drawn_tokens = usage.prompt_tokens or 0, usage.completion_tokens or 0
            is_short = len(response.choices) == 1 and 0 < first.drawn_tokens < self.plan.length
            first.full = first.finish == "length" and is_short
        return replies

    def _reply(self, stream: int, drawn: Drawn) -> Reply:
        reply = Reply(stream, data=bytearray(drawn.text.encode()), finish=drawn.finish, plan=self.plan)
        if drawn.finish not in ("stop", "length"):
            reply.finish, reply.obstacle = "blocked", f"the server broke the reply off, for {drawn.finish}"
        if self._top is not None and drawn.text and not drawn.has_logprobs:
            self._warn(f"{self._api.transport.url} gave replies without logprobs, so those have no figures")
        if self._keeps_tokens:
            last = drawn.steps[-1].token.piece if drawn.steps else b"text"
            is_hidden = not last or not drawn.text.encode().endswith(last)
            self._record(
                reply, drawn.steps, ends=drawn.finish == "stop" and is_hidden and bool(_SPECIAL.fullmatch(last))
            )
        return reply

    def _record(self, reply: Reply, steps: list[Step], *, ends: bool) -> None:
        """Give the reply its tokens, and note each one's candidates. Where replies share a place, the first's stand."""
        index, end = self._place, steps[-1].token if ends else None
        for number, (drawn, known) in enumerate(steps, 1):
            ids = {each: END if each == end else self.pieces.id(*each) for each in (drawn, *known)}
            token = ids[drawn] if drawn != end or number == len(steps) else self.pieces.id(*drawn)
            logprob, rank = known.get(drawn, (None, None))
            likeliest = sorted(((ids[each], its[0]) for each, its in known.items()), key=lambda each: -each[1])
            reply.tokens.append(token)
            reply.scores.append(Score(Figures(logprob, rank, None), None, tuple(likeliest[: self.plan.top])))
            candidates = self._paths.places[index].candidates
            if not candidates:
                candidates += [Known(ids[each], *its) for each, its in known.items()]
            elif logprob is not None and all(each.token != token for each in candidates):
                candidates.append(Known(token, logprob, None))
            index = self._paths.after(index, token)


def _app_sampler(sampler: Sampler, requested: Sampler) -> Sampler:
    """The app cannot hold the settings that need the model's own ids or logits, so the request's stand."""
    if set(sampler.biases) - set(requested.biases):
        raise InputError("a logit bias cannot be sent, since this server does not tell its tokens' ids")
    kept = {name: value for name, value in requested.saved().items() if name in ("logit-bias", "repetition-penalty")}
    return sampler.without("logit-bias").updated(kept)


@dataclass(frozen=True)
class _Recorded(Branches):
    """Replies are saved as an imported response is, so that their tree needs no server."""

    name: str = ""
    recording: Recording = field(default_factory=lambda: Recording([b""], []))

    def tree(self) -> Tree:
        model = RecordedModel(self.name, self.recording.source())
        own = {"model": model.identity, "digest": model.vocabulary.digest, "ends": model.vocabulary.ends}
        return Branches(self.tree_fields | own, self.pieces, self.prompt, self.items).tree()


def ask_server(
    predictor: Predictor, wanted: Iterable[tuple[ServerDraw, Sequence[int]]], spending: Spending
) -> Iterator[tuple[list[tuple[ServerDraw, Reply]], float]]:
    """Yield the replies as they come, and none now and then, with the pause that the server has asked for."""
    transport, work = cast(Api, predictor.model).transport, list(wanted)
    count, walks = sum(-(-len(streams) // draw.choices) for draw, streams in work), sum(len(s) for _, s in work)
    spending.approve(count)
    if count and not work[0][0].case.place:  # the app's form says it
        more = f" (up to {walks:,} if it ignores n)" if walks > count else ""
        pace = f", {min(spending.in_flight, walks)} at a time" if walks > 1 else ""
        predictor.warn(f"sending {counted(count, 'request')} to {transport.url}{more}{pace}")
    sender = Sender(transport, spending.in_flight, predictor.stop, predictor.warn)
    sent: dict[Request, tuple[ServerDraw, Sequence[int]]] = {}

    def noted(draw: ServerDraw, streams: Sequence[int]) -> Request:
        sent[request := draw.request(streams)] = draw, streams
        spending.requests += 1
        return request

    def answers() -> Iterator[Any]:
        try:
            yield from sender.answers(
                noted(draw, streams[at : at + draw.choices])
                for draw, streams in work
                for at in range(0, len(streams), draw.choices)
            )
        except TokenwalkError as error:
            if getattr(error, "code", None) in (404, 405) and any(each.path == bodies.TEXT for each in sent):
                advice = ". It may take only conversations: ", Option("chat"), " sends the text as a user's turn"
                raise TokenwalkError(*error.args, *advice) from None
            raise

    first_error, has_replies = None, False
    for answer in answers():
        if answer is None:
            yield [], sender.pause
            continue
        request, result = answer
        draw, streams = sent.pop(request)
        try:
            if isinstance(result, TokenwalkError):
                raise result.with_traceback(None)
            replies, has_replies = draw.replies(request.path, result, streams), True
        except InputError:
            raise
        except TokenwalkError as error:
            replies, first_error = [draw.failed(stream, error) for stream in streams], first_error or error
        spending.prompt_tokens += replies[0].prompt_tokens
        spending.completion_tokens += replies[0].drawn_tokens
        for stream in streams[len(replies) :]:  # many servers ignore `n`
            sender.add(noted(draw, [stream]))
        yield [(draw, reply) for reply in replies], sender.pause
    if first_error and not has_replies:
        raise first_error
