"""A stand-in for llama-server on a loopback port, with its quirks and with faults that a test switches on.

with FakeServer() as server:
    model = load_model(Choice(server.url))
    server.fault = refuse(429, times=2)
"""

import json
import re
import socket
import ssl
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

PIECES = [*(bytes([byte]) for byte in range(256)), b" the", b" cat", b"\xe2\x80", b"<b>", b"<|turn|>", b"<|end|>"]
THE, CAT, HALF, BOLD, TURN, END = range(256, 262)  # the last two are special, and both end a text


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]  # names in lower case
    body: Any


@dataclass(frozen=True)
class Reply:
    status: int  # 0 closes the connection without a word
    body: Any = b""  # bytes, or a value for JSON
    headers: Mapping[str, str] = field(default_factory=dict)


Fault = Callable[[Request], Reply | None]  # None lets the request be answered as usual; it may also block


def refuse(status: int, message: str = "no", *, times: int | None = None, **headers: str) -> Fault:
    """Answer with an error, every time or only the first `times`. Status 0 hangs up."""
    left = iter(range(times or 1 << 60))
    reply = Reply(status, {"error": {"message": message}}, {k.replace("_", "-"): v for k, v in headers.items()})
    return lambda request: None if next(left, None) is None else reply


class Hang:
    """The fault of holding every request until `released` is set, which leaving its `with` block does."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.released = threading.Event()

    def __call__(self, request: Request) -> None:
        self.reached.set()
        self.released.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.released.set()


def logprobs(ids: Sequence[int]) -> NDArray[np.float64]:
    """The true distribution after `ids`. Half a character is likeliest after " the", and the end after " cat"."""
    logits = np.random.default_rng(zlib.crc32(repr(list(ids)).encode())).normal(0, 1.5, len(PIECES))
    if favourite := {THE: HALF, CAT: END}.get(ids[-1]):
        logits[favourite] = logits.max() + 1
    return logits - np.logaddexp.reduce(logits)


@dataclass
class FakeServer:
    key: str | None = None
    name: str = "fake.gguf"
    n_ctx: int = 256
    slots: int = 4
    grammar: str = ""  # as with --grammar, which a request can replace and cannot lift
    params: dict[str, Any] = field(default_factory=dict)  # its default sampler
    certificate: str | None = None  # a PEM file, with its key, to serve HTTPS with
    fault: Fault | None = None
    port: int = 0
    requests: list[Request] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"{'https' if self.certificate else 'http'}://127.0.0.1:{self.port}"

    @property
    def prompts(self) -> list[tuple[int, ...]]:
        return [tuple(request.body["prompt"]) for request in self.requests if request.path == "/completion"]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """After `stop`, this comes back on the same port."""
        self._listener = _Listener(self)
        self.port = self._listener.server_port
        threading.Thread(target=self._listener.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self) -> None:
        """Die as a process does, cutting open connections."""
        self._listener.shutdown()
        self._listener.server_close()
        for connection in self._listener.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, request: Request) -> Reply:
        """The reply without a fault."""
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            return Reply(401, {"error": {"message": "Invalid API Key"}})
        match request.path:
            case "/props":
                sizes = {
                    "default_generation_settings": {"n_ctx": self.n_ctx, "params": self.params},
                    "total_slots": self.slots,
                }
                return Reply(200, sizes | {"model_path": self.name, "eos_token": "<|end|>", "chat_template": "…"})
            case "/v1/models":
                meta = {"n_vocab": len(PIECES), "n_params": 1, "size": 4}
                return Reply(200, {"data": [{"id": self.name, "owned_by": "llamacpp", "meta": meta}]})
            case "/tokenize":
                return Reply(200, {"tokens": _tokenize(request.body)})
            case "/apply-template":
                return Reply(200, {"prompt": request.body["messages"][0]["content"] + "<|turn|>"})
            case "/v1/chat/completions":
                return Reply(
                    200, {"model": self.name, "choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}
                )
            case "/completion":
                return self._complete(request.body)
        return Reply(404)

    def _complete(self, body: dict[str, Any]) -> Reply:
        if len(body["prompt"]) >= self.n_ctx:
            return Reply(400, {"error": {"message": "request exceeds the available context size"}})
        banned = [token for token, bias in body.get("logit_bias", []) if bias is False]
        banned += [TURN, END] if body.get("ignore_eos") else []
        if (body.get("grammar") or self.grammar) and {TURN, END} & set(banned):
            said = "Failed to initialize samplers: EOG tokens cannot be banned when a grammar is set"
            return Reply(400, {"error": {"message": said}})
        raw = logprobs(body["prompt"])
        biased = raw.copy()
        for token, bias in body.get("logit_bias", []):
            biased[token] += bias
        banned = [{"token": token, "bias": None} for token in banned]
        reply: dict[str, Any] = {"model": self.name, "generation_settings": {"logit_bias": banned}}
        if isinstance(_piece(int(biased.argmax())), str):
            top = [{"id": int(token), "logprob": raw[token]} for token in np.argsort(-raw)[: body.get("n_probs", 0)]]
            reply["completion_probabilities"] = [{"top_logprobs": top}]
        return Reply(200, reply)


def _piece(token: int) -> str | list[int]:
    try:
        return PIECES[token].decode()
    except UnicodeDecodeError:
        return list(PIECES[token])


def _tokenize(body: dict[str, Any]) -> list[Any]:
    known = PIECES if body.get("parse_special", True) else PIECES[:TURN]
    longest = re.compile(b"|".join(map(re.escape, reversed(known))))
    ids = []
    for part in body["content"] if isinstance(body["content"], list) else [body["content"]]:
        ids += [part] if isinstance(part, int) else map(PIECES.index, longest.findall(part.encode()))
    return [{"id": token, "piece": _piece(token)} for token in ids] if body.get("with_pieces") else ids


class _Listener(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, fake: FakeServer) -> None:
        self.fake = fake
        self.connections: list[socket.socket] = []
        super().__init__(("127.0.0.1", fake.port), _Handler)
        if fake.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(fake.certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        self.server.connections.append(self.connection)
        with suppress(ConnectionError):  # clients give up on purpose here
            super().handle()

    def do_POST(self) -> None:
        fake = self.server.fake
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, json.loads(sent or "null"))
        fake.requests.append(request)
        fault = fake.fault
        reply = (fault and fault(request)) or fake.answer(request)
        if reply.status == 0:
            self.close_connection = True
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(content)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the tests' output clean."""
