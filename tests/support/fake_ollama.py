"""A stand-in for Ollama 0.30 and later, written from its source: it names candidates as llama-server's texts do."""

import codecs
from dataclasses import dataclass, field

import numpy as np

from tests.support.fake_server import FakeServer, Reply, Request

END, CONTROL, SPACE, HALF_EMOJI, LEAD, A, B = range(7)
NAMES = ["<|end|>", "<|turn|>", "Ġ", "ĠðŁ", "âĢ", "a", "b", "ab"]
PIECES = [b"", b"", b" ", b" \xf0\x9f", b"\xe2\x80", b"a", b"b", b"ab"]  # a control token has no text


@dataclass
class FakeOllama(FakeServer):
    likeliest: list[int] = field(default_factory=list)  # after any text; each has half the probability of the last
    version: str = "0.30.0"
    digest: str = "1"
    parameters: str = ""  # its Modelfile's
    steered: bool = True  # whether its random numbers are llama.cpp's

    @property
    def generations(self):
        return [request.body for request in self.requests if request.path == "/api/generate"]

    def answer(self, request: Request) -> Reply:
        model = {"id": self.name, "name": self.name, "digest": self.digest, "context_length": self.n_ctx}
        match request.path:
            case "/api/version":
                return Reply(200, {"version": self.version})
            case "/v1/models" | "/api/tags" | "/api/ps":
                return Reply(200, {"data": [model], "models": [model]})
            case "/api/show":
                facts = {"model": "gpt2", "pre": "gpt-2", "tokens": NAMES, "merges": ["a b"], "eos_token_id": END}
                facts["token_type"] = [3, 3] + [1] * 6
                return Reply(
                    200,
                    {
                        "model_info": {f"tokenizer.ggml.{key}": value for key, value in facts.items()},
                        "parameters": self.parameters,
                    },
                )
            case "/api/generate":
                return Reply(200, self._generate(request.body))
            case "/api/chat" if not request.body.get("_debug_render_only"):
                return Reply(200, {"model": self.name, "message": {"content": "Yes."}, "done": True})
            case "/api/chat":
                return Reply(200, {"_debug_info": {"rendered_template": repr(request.body["messages"])}})
        return Reply(404)

    def _generate(self, body):
        order = list(dict.fromkeys([*self.likeliest, *reversed(range(len(PIECES)))]))
        listed = [
            {"token": codecs.utf_8_decode(PIECES[token], "replace", False)[0], "logprob": rank * np.log(0.5)}
            for rank, token in enumerate(order, 1)
        ]
        options, index = body["options"], 0
        if options["temperature"] and self.steered:
            index = int(np.random.RandomState(options["seed"]).randint(2**32, size=2)[1] / 2**32 * options["top_k"])
        token = A if "format" in body else order[index]
        reply = {"prompt_eval_count": 1, "done_reason": "stop" if token == END else "length"}
        if token > LEAD or token == SPACE:
            reply["logprobs"] = [listed[order.index(token)] | {"top_logprobs": listed}]
        return reply
