"""Walks that a server draws whole: what one case asks of it, and each reply as a walk."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.cases.defaults import with_default_sampler
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.counting.requests import Outgoing, Wanted
from tokenwalk.engine.counting.responses import FinishReason, Written, decoded, unscored, written
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Score, Total
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.inputs.messages import read_request
from tokenwalk.engine.results.branches import Branches
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage.formats.steps import RecordedStep
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree import planting
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.models.errors import InputError, Option, TokenwalkError, flag, spelled
from tokenwalk.models.recording import Known, Paths, RecordedModel, Recording
from tokenwalk.models.servers.api import TOP, Api
from tokenwalk.models.servers.refusals import HIDDEN_KEY
from tokenwalk.models.servers.sending import Request
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.labelled import END, Pieces, conversation, encode_labelled
from tokenwalk.models.text.outgoing import outgoing_request

UNKNOWN = Figures(None, None, None)
_SEEDS = 2**31 - 1  # every API takes a seed below this
_SPECIAL = re.compile(rb"|<.+>")  # how servers name an end token
_LONGEST_NAME = 200  # characters of a model's name in a response


@dataclass
class ServerWalk(Walk):
    """A walk that a server drew. Its tokens have ids of our own, and an end token only if the server showed one."""

    prompt_tokens: int = 0  # as the server counts them; the first walk of a response has those of all its walks
    drawn_tokens: int = 0
    lacks_reply: bool = False  # the request or the server failed
    is_all_thought: bool = False  # it reached its length before any answer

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
        usual_length: int,
        *,
        whole_turn: bool,
        keeps_tokens: bool,
        top: int | None,
    ) -> None:
        self._api, self._warn = api, warn = cast(Api, predictor.model), predictor.warn
        self._whole_turn, self._keeps_tokens, self._top = whole_turn, keeps_tokens, TOP if case.place else top
        self.pieces, self._paths = (api.pieces, api.paths) if case.place else (Pieces(), Paths([]))
        self._chat, request = self._asked(case, predictor)
        self._model, self._answering_models = api.served(request.get("model")), set[str]()
        self._prefill, request = self._continued(request)
        self._default_sampler = api.default_sampler(self._model)
        self.case = with_default_sampler(case, api, warn, self._default_sampler)
        self.start = self._start(request)
        self.plan = self.case.plan(self.start, usual_length, top=top or 0)
        self._outgoing = self._request_for(case, request)
        asked = request.get("n")
        self.choices = asked if isinstance(asked, int) and asked > 1 and api.dialect.takes_n else 1  # in one request
        self._constraints = _judge_of_constraints(case.sampler, self._prefill)

    def _start(self, request: dict[str, Any]) -> Start:
        place = self.case.place
        if place and self._chat is None:
            return place._replace(served=True)
        text, first = (place.text, place.first_stream) if place else (Text((), 0, self.case.id), 0)
        has_tools = bool(request.get("tools") or request.get("functions"))
        prompt = place.prompt if place else ""
        return Start(text, self._chat is not None, self._prefill, "", has_tools, first, served=True, prompt=prompt)

    def _request_for(self, case: Case, request: dict[str, Any]) -> Outgoing:
        """`case` is without the server's defaults, which the server applies itself."""
        dialect, own = self._api.dialect, Case().with_settings(self._chat.settings if self._chat else {})
        outgoing = Outgoing(self._api, request, Wanted(own.sampler, own.stops, own.max_tokens), self._warn)
        sampler = _app_sampler(case.sampler, own.sampler) if case.place else case.sampler
        # The app shows a whole sampler, which has the server's defaults already if the server tells them.
        is_shown = bool(case.place and self._default_sampler)
        outgoing.set_sampler(sampler, case.given, is_complete=self._chat is None or is_shown)
        outgoing.set_stops(case.stops)
        outgoing.set_length(self.plan.length)
        if self._top is not None:
            outgoing.ask_for_logprobs(self._top)
            if dialect.logprobs_follow_temperature and sampler.value("temperature") != 1:
                self._warn(f"{dialect.name}'s logprobs are from after temperature, so are the model's own only at 1")
        if self._chat:
            dialect.check(self._chat)
        dialect.addressed(outgoing.body, "")  # refuses what the server would ignore
        return outgoing

    def _asked(self, case: Case, predictor: Predictor) -> tuple[Chat | None, dict[str, Any]]:
        """Return the conversation, if the case is one, and its request."""
        prompt, place = case.prompt, case.place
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

    def _continued(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return the start of the reply, if the server is known to go on from it, and the request that makes it."""
        if not (self._chat and self._chat.open):
            return "", request
        if continuing := self._api.dialect.continuing(request):
            return str(self._chat.messages[-1]["content"]), continuing
        self._warn(
            "the last turn is the assistant's, and this server may start a new reply instead of going on with it"
        )
        return "", request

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
        named = ", ".join(sorted(self._answering_models))
        return answered_by("server", self._api.dialect.name, self._model, self._default_sampler, named)

    def branch(self, walk: Walk, passes: bool | None = None) -> planting.Branch:
        tokens, figures = list(walk.tokens), [score.figures for score in walk.scores]
        if walk.finish == "stop" and tokens[-1:] != [END]:
            tokens, figures = [*tokens, END], [*figures, UNKNOWN]
        return planting.Branch(tuple(tokens), figures, walk.stream, passes)

    def steps(self, walk: Walk) -> list[planting.Step]:
        branch = self.branch(walk)
        return [planting.Step(walk.stream, *each) for each in zip(branch.tokens, branch.figures, strict=True)]

    def lacks_reply(self, walk: Walk) -> bool:
        return isinstance(walk, ServerWalk) and walk.lacks_reply

    def requests_for(self, walks: int) -> int:
        return -(-walks // self.choices)

    def request(self, streams: Sequence[int]) -> Request:
        body = self._outgoing.body | {"model": self._model} | ({"n": len(streams)} if len(streams) > 1 else {})
        return Request(body, self._outgoing.optional | {"seed": [{"seed": self._seed(streams[0])}, {}]})

    def _seed(self, stream: int) -> int:
        """Each request needs its own, or a server that obeys it would give one reply many times."""
        seed, id = self.case.sampler.seed, self.start.text.case
        if id is None and not stream:
            return seed
        return int.from_bytes(hashlib.sha256(repr((seed, id, stream)).encode()).digest()[:8]) % _SEEDS

    def failed(self, stream: int, error: TokenwalkError) -> ServerWalk:
        cause = spelled(error, flag)
        return ServerWalk(stream, finish="blocked", obstacle=cause, plan=self.plan, lacks_reply=True)

    def walks_in(self, document: dict[str, Any], streams: Sequence[int]) -> list[ServerWalk]:
        """Return a walk for each choice of a response, up to one for each stream. Raise an error if there is none."""
        transport = self._api.transport
        try:
            response = decoded(document, self._warn)
        except InputError as error:
            fault = transport.quote(str(error))
            raise TokenwalkError(f"{transport.url} gave a reply that cannot be read{fault}") from None
        if not response.choices:
            raise TokenwalkError(f"{transport.url} answered without a reply{transport.quote(response.error)}")
        if name := "".join(filter(str.isprintable, transport.without_key(response.model)))[-_LONGEST_NAME:]:
            self._answering_models.add(name)
        repeated = self._prefill if self._api.dialect.repeats_prefill else ""
        replies = (written(choice, response, self._warn, repeated) for choice in response.choices.values())
        walks = [self._walk(stream, self._without_key(reply)) for stream, reply in zip(streams, replies, strict=False)]
        first = walks[0]
        first.prompt_tokens = max(response.prompt_tokens or 0, 0)
        first.drawn_tokens = max(response.completion_tokens or 0, 0)
        is_short = len(response.choices) == 1 and 0 < first.drawn_tokens < self.plan.length
        first.full = first.finish == "length" and is_short
        return walks

    def _without_key(self, reply: Written) -> Written:
        """Hide the API key if the server repeats it. The reply then loses its tokens, which would spell the key."""
        hide = self._api.transport.without_key
        drawn = b"".join(step.token.piece for step in reply.steps)
        listed = b"\n".join(token.piece for step in reply.steps for token in step.known)
        text, tokens = hide(reply.text), (drawn + listed).decode(errors="replace")
        if text == reply.text and hide(tokens) == tokens:
            return reply
        self._warn(f"{self._api.identity.name} repeated the API key in a reply, where it is replaced by {HIDDEN_KEY}")
        return reply._replace(text=text, steps=unscored(text))

    def _walk(self, stream: int, reply: Written) -> ServerWalk:
        walk = ServerWalk(stream, data=bytearray(reply.text.encode()), plan=self.plan)
        self._finish(walk, reply)
        if self._constraints:
            self._check_fit(walk)
        if self._top is not None and reply.text and not reply.has_logprobs:
            self._warn(f"{self._api.transport.url} gave replies without logprobs, so those have no figures")
        if self._keeps_tokens:
            last = reply.steps[-1].token.piece if reply.steps else b"text"
            is_hidden = not last or not reply.text.encode().endswith(last)
            self._record(walk, reply.steps, ends=walk.finish == "stop" and is_hidden and bool(_SPECIAL.fullmatch(last)))
        return walk

    def _finish(self, walk: ServerWalk, reply: Written) -> None:
        """Say how the walk ended. One that is not the model's whole answer is blocked, so that no check judges it."""
        cause, length = self._api.transport.quote(reply.cause), self.plan.length
        # The first few tokens of a thought are all that `complete` may have been asked for.
        wants_answer = self._chat is not None and length > 0 and (self._whole_turn or not reply.text)
        if reply.ending is FinishReason.ERROR:
            walk.finish, walk.obstacle, walk.lacks_reply = "blocked", f"the server failed in the reply{cause}", True
        elif reply.ending is FinishReason.BROKEN_OFF:
            walk.finish, walk.obstacle = "blocked", f"the server broke the reply off{cause}"
        elif reply.ending is FinishReason.LENGTH and wants_answer and not reply.has_answer:
            walk.finish, walk.is_all_thought = "blocked", True
            walk.obstacle = f"the whole length of {counted(length, 'token')} went on thought; raise --max-tokens"
        elif reply.ending is FinishReason.STOP and self._chat and not self._chat.open and not reply.has_answer:
            # Its call may have been dropped, or its content be of a kind that is not read. It must pass no check.
            walk.finish, walk.obstacle = "blocked", "the server's reply has neither an answer nor a tool call"
        else:
            walk.finish = "stop" if reply.ending is FinishReason.STOP else "length"

    def _check_fit(self, walk: ServerWalk) -> None:
        """A server may ignore a constraint, or take it only as a hint."""
        assert self._constraints
        walk.fits = walk.finish == "stop" and bool(self._constraints(walk.text))
        if walk.finish == "stop" and not walk.fits:
            self._warn(f"a reply does not fit the {self.case.sampler.constraints[0]}: the server does not enforce it")

    def _record(self, walk: ServerWalk, steps: list[RecordedStep], *, ends: bool) -> None:
        """Give the reply its tokens, and note each one's candidates. Where replies share a place, the first's stand."""
        index, end = self._place, steps[-1].token if ends else None
        for number, (drawn, known) in enumerate(steps, 1):
            ids = {each: END if each == end else self.pieces.id(*each) for each in (drawn, *known)}
            token = ids[drawn] if drawn != end or number == len(steps) else self.pieces.id(*drawn)
            logprob, rank = known.get(drawn, (None, None))
            likeliest = sorted(((ids[each], its[0]) for each, its in known.items()), key=lambda each: -each[1])
            walk.tokens.append(token)
            walk.scores.append(Score(Figures(logprob, rank, None), None, tuple(likeliest[: self.plan.top])))
            candidates = self._paths.places[index].candidates
            if not candidates:
                candidates += [Known(ids[each], *its) for each, its in known.items()]
            elif logprob is not None and all(each.token != token for each in candidates):
                candidates.append(Known(token, logprob, None))
            index = self._paths.after(index, token)


def answered_by(drawn_by: str, server: str, served: str, default: DefaultSampler | None, named: str) -> dict[str, Any]:
    """Return what a run records of the server that answered it. `named` is the model as the responses name it."""
    sampler = dict(default.settings or {}) if default and server else {}
    facts = {"drawn_by": drawn_by, "server": server, "served": served, "model": named, "server_sampler": sampler}
    return {key: value for key, value in facts.items() if value}


def _judge_of_constraints(sampler: Sampler, prefill: str) -> Judge | None:
    saved = sampler.saved()
    checks = [Check("match-schema", json.dumps(saved["schema"]))] if "schema" in sampler.constraints else []
    checks += [Check("match", rf"\A(?:{saved['regex']})\Z")] if "regex" in sampler.constraints else []
    try:
        return Judge(checks, prefill) if checks else None
    except InputError:  # the server may know a syntax that Python does not; whether a reply fits is then unknown
        return None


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
