"""A stand-in for OpenAI-compatible APIs on a loopback port, with the ways in which they differ.

with FakeApi(dialect="together") as server:
    tokenwalk.load(server.url).complete("Hello", chat=True)
"""

import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tests.support.fake_server import FakeServer, Reply, Request

_MOST_TOP = {"openai": 20, "together": 20, "vllm": 20, "mlx": 11, "fireworks": 5}
_OWNERS = {"sglang": "sglang", "vllm": "vllm", "openrouter": None}
_WITHOUT_LOGPROBS = ("lmstudio", "openrouter")


@dataclass
class FakeApi(FakeServer):
    """Each reply is "Yes, sure." or "No, sorry.", by the chance that `yes` gives for the request."""

    dialect: str = "openai"
    base: str = "/v1"  # the path of its base URL
    listing: Reply | None = None  # its answer to /models, if that is not the list of `models`
    models: tuple[str, ...] = ("small",)
    yes: Callable[[dict[str, Any]], float] = lambda body: 0.75
    message: dict[str, Any] | None = None  # the reply to give instead
    finish: str = "stop"
    obeys: tuple[str, ...] = ("n", "seed")
    seconds: float = 0  # that a reply takes
    most_at_once: int = 0
    _at_once: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def bodies(self) -> list[dict[str, Any]]:
        return [request.body for request in self.requests if request.body]

    def answer(self, request: Request) -> Reply:
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            return _error(401, "Incorrect API key")
        if request.path == f"{self.base}/models" and self.listing:
            return self.listing
        if request.path == f"{self.base}/models":
            listed = [{"id": name, "owned_by": _OWNERS.get(self.dialect, "someone")} for name in self.models]
            return Reply(200, listed if self.dialect == "together" else {"data": listed})
        if self.dialect == "ollama" and request.path == "/api/version":
            return Reply(200, {"version": "0.24.0"})
        if self.dialect == "ollama" and request.path == "/api/chat":
            return Reply(200, {"message": self._choice(request.body, self._random)["message"], "done": True})
        if request.path != f"{self.base}/chat/completions":
            return Reply(200, {"error": "Unexpected endpoint"}) if self.dialect == "lmstudio" else Reply(404)
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.seconds)
        with self._lock:
            self._at_once -= 1
        return self._refusal(request.body) or self._completion(request.body)

    def _refusal(self, body: dict[str, Any]) -> Reply | None:
        if self.dialect == "reasoning" and "max_tokens" in body:
            return _error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
        if self.dialect == "reasoning" and "logprobs" in body:
            return _error(403, "You are not allowed to request logprobs from this model")
        if self.dialect == "strict" and "seed" in body:
            return Reply(422, {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]})
        if self.dialect == "together" and body.get("logprobs") is True:
            return _error(400, "logprobs must be an integer")
        if body.get("top_logprobs", 0) > _MOST_TOP.get(self.dialect, math.inf):
            return _error(400, "top_logprobs is too large")
        return None

    def _completion(self, body: dict[str, Any]) -> Reply:
        draws = random.Random(body["seed"]) if "seed" in body and "seed" in self.obeys else self._random
        count = body.get("n", 1) if "n" in self.obeys else 1
        choices = [{"index": index} | self._choice(body, draws) for index in range(count)]
        return Reply(
            200,
            {
                "model": f"{body['model']}-0613",
                "choices": choices,
                "usage": {"prompt_tokens": 9, "completion_tokens": 4 * count},
            },
        )

    def _choice(self, body: dict[str, Any], draws: random.Random) -> dict[str, Any]:
        if self.message:
            return {"message": self.message, "finish_reason": self.finish, "logprobs": None}
        yes = self.yes(body)
        tokens = ["Yes", ",", " sure", "."] if draws.random() < yes else ["No", ",", " sorry", "."]
        firsts = {token: math.log(share) for token, share in (("Yes", yes), ("No", 1 - yes)) if share}
        lists = [firsts, *({token: math.log(0.5), " well": math.log(0.25)} for token in tokens[1:])]
        has_logprobs = body.get("logprobs") and self.dialect not in _WITHOUT_LOGPROBS
        logprobs = self._logprobs(tokens, lists) if has_logprobs else None
        return {"message": {"content": "".join(tokens)}, "finish_reason": self.finish, "logprobs": logprobs}

    def _logprobs(self, tokens: list[str], lists: list[dict[str, float]]) -> dict[str, Any]:
        if self.dialect == "together":
            own = [top[token] for token, top in zip(tokens, lists, strict=True)]
            return {"tokens": tokens, "token_logprobs": own, "top_logprobs": lists}
        entries = []
        for token, top in zip(tokens, lists, strict=True):
            order = sorted(top, key=lambda each: (self.dialect == "vllm" and each != token, -top[each]))
            spell = (lambda text: text.replace(" ", "Ġ")) if self.dialect == "mlx" else str
            listed = [{"token": spell(each), "logprob": top[each]} for each in order]
            own = listed[0] if self.dialect == "mlx" else {"token": token, "logprob": top[token]}
            entries.append(own | {"top_logprobs": listed})
        return {"content": entries}


def _error(status: int, message: str) -> Reply:
    return Reply(status, {"error": {"message": message}})
