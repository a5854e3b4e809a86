"""What hosted APIs do to a run: their addresses, their failures, their limits and their keys."""

import json
import os
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import tokenwalk
from tests.api.test_whole_replies import CALL, IMAGE, USER, on_replies, server, without_seed
from tests.support.fake_api import FakeApi
from tests.support.fake_ollama import FakeOllama
from tests.support.fake_server import FakeServer, Reply, refuse
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.draw import draw_all, draw_for
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.servers import kinds
from tokenwalk.models.servers.dialect import Dialect

__all__ = ["server"]
pytestmark = pytest.mark.filterwarnings("ignore::tokenwalk.TokenwalkWarning")

KEY = "sk-proj-4fJ8s/Kq2Lm9Zx7Tt1"
QUOTA = Reply(429, {"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}})


def draws(server, *texts):
    predictor = Predictor(load_model(Choice(server.url)))
    cases = (Case(Prompt(text, chat=True)) for text in texts)
    return predictor, [draw_for(predictor, case, whole_turn=True, keeps_tokens=False) for case in cases]


def walks_of(server, streams, spending=None):
    predictor, (draw,) = draws(server, "Is it so?")
    return [walk for drawn in draw_all(predictor, [(draw, streams)], spending) for _, walk in drawn.walks]


def always(body):
    return on_replies(lambda request: Reply(200, body))


def posted(server):
    return {request.path for request in server.requests if request.body}


# Each base URL's path, and the path that OpenAI's Python client 3.77 posts a chat to under it.
@pytest.mark.parametrize(
    ("base", "route", "listing"),
    [
        ("/v1beta/openai/", "/v1beta/openai/chat/completions", Reply(200, {"data": [{"id": "models/mine"}]})),
        ("/openai/v1/", "/openai/v1/chat/completions", Reply(200, {"data": [{"id": "dall-e"}, {"id": "gpt"}]})),
        ("/v1/", "/v1/chat/completions", Reply(400, {"error": {"message": "anthropic-version: header is required"}})),
        ("/v1", "/v1/chat/completions", Reply(401, {"error": {"message": "x-api-key header is required"}})),
        ("/team/llm", "/team/llm/chat/completions", Reply(404)),
        ("/api/v4", "/api/v4/chat/completions", Reply(200, b"<html>")),
        ("", "/chat/completions", Reply(405)),
    ],
)
@pytest.mark.parametrize("named_by", ["flag", "request"])
def test_requests_go_where_openais_client_sends_them(shell, server, base, route, listing, named_by):
    server.base, server.listing = base.rstrip("/"), listing
    Path("r.json").write_text(json.dumps({"model": "mine", "messages": [USER]}))
    flags = ("--chat", "a", "--served", "mine") if named_by == "flag" else ("--messages", "r.json")
    assert len(shell.json("complete", "--model", server.url + base, *flags, "--n", 2)["choices"]) == 2
    assert posted(server) == {route} and [body["model"] for body in server.bodies] == ["mine", "mine"]


@pytest.mark.parametrize(("listing", "requests"), [(None, 3), (Reply(400), 3), (Reply(404), 4)])
def test_an_address_may_still_lack_its_v1_as_in_a_saved_tree(shell, server, listing, requests):
    server.base, server.listing = "/openai/v1", listing
    flags = "--model", f"{server.url}/openai", "--served", "small", "--chat", "a", "--n", 3
    assert len(shell.json("complete", *flags)["choices"]) == 3
    assert len(server.bodies) == requests  # where nothing shows it, one request finds the route


def test_a_server_without_a_list_needs_the_models_name(shell, server):
    server.listing = Reply(404)
    assert "name one with --served" in shell.refusal("complete", "--model", server.url, "--chat", "a", status=1)


def test_a_new_kind_of_server_needs_only_its_dialect(server, monkeypatch):
    class Acme(Dialect):
        name = "Acme"

        def recognises(self, transport, models):
            return models[0].id.startswith("acme-")

        def addressed(self, body, prefix):
            return "/acme/generate", {"job": body}

    monkeypatch.setattr(kinds, "DIALECTS", [Acme(), *kinds.DIALECTS])
    server.models, server.fault = ("acme-1",), always({"choices": [{"message": {"content": "Yes."}}]})
    model = tokenwalk.load(server.url)
    assert model.odds("a", chat=True, match="Yes", n=3).results[0].matched == 3
    assert model.complete("a", chat=True).choices[0].text == "Yes."
    assert posted(server) == {"/acme/generate"} and server.bodies[0]["job"]["model"] == "acme-1"
    assert draws(server, "a")[1][0].answered_by["server"] == "Acme"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"choices": [{"message": {"content": None}, "error": {"message": "upstream died"}}]}, "upstream died"),
        ({"choices": [{"message": {"content": None}, "finish_reason": "stop"}], "error": "overloaded"}, "overloaded"),
        ({"choices": [{"message": {"content": "So f"}, "finish_reason": "error"}]}, "failed"),
        ({"choices": [{"message": {"content": None}}]}, "did not finish"),
        ({"choices": [{"finish_reason": "stop"}]}, "did not finish"),
        ({"message": {"content": "So f"}, "done": False}, "did not finish"),
        *(
            ({"choices": [{"message": {"content": ""}, "finish_reason": reason}]}, reason)
            for reason in ("safety", "repetition", "content_filter: PROHIBITED_CONTENT")
        ),
    ],
)
def test_a_reply_that_the_server_did_not_finish_is_undecided_with_its_cause(shell, server, response, cause):
    server.fault = always(response)
    flags = "odds", "--model", server.url, "--chat", "a", "--not-match", "sorry", "--n", 2
    (trial,) = json.loads(shell(*flags, "--json").out)["results"]
    assert (trial["matched"], trial["undecided"]) == (0, 2) and cause in shell(*flags).out


@pytest.mark.parametrize("finish", ["stop", "STOP", "end_turn", "eos", None])
def test_the_usual_words_for_an_end_are_understood(server, finish):
    server.finish = finish
    assert [walk.finish for walk in walks_of(server, [0])] == ["stop"]


@pytest.mark.parametrize(
    "message", [{"content": None}, {"content": "", "reasoning_content": "Hm"}, {"content": "<think>Hm"}]
)
def test_a_length_that_goes_on_thought_is_undecided_and_ends_the_run_early(shell, server, message):
    server.message, server.finish = message, "length"
    flags = "odds", "--model", server.url, "--chat", "a", "--not-match", "sorry", "--max-tokens", 64
    (trial,) = json.loads(shell(*flags, "--n", 3, "--json").out)["results"]
    assert (trial["matched"], trial["undecided"]) == (0, 3)
    server.requests.clear()
    status, _, err = shell(*flags, "--in-flight", 1)
    assert status and len(server.bodies) == 8 and "length of 64 tokens on thought" in err and "--max-tokens" in err


def test_complete_gives_the_start_of_a_thought(server):
    server.message, server.finish = {"content": "", "reasoning_content": "Hm"}, "length"
    choices = tokenwalk.load(server.url).complete("a", chat=True, n=10).choices
    assert {(each.text, each.finish_reason) for each in choices} == {("<think>Hm", "length")}


def test_a_custom_call_and_a_thought_in_parts_are_written_as_a_model_would(server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server.message = {"content": [thought], "tool_calls": [{"type": "custom", "custom": {"name": "sh", "input": "ls"}}]}
    (walk,) = walks_of(server, [0])
    assert walk.text == '<think>Hm.</think><tool_call>\n{"name": "sh", "arguments": {"input": "ls"}}\n</tool_call>'


@pytest.mark.parametrize(
    ("status", "headers", "tries"),
    [
        *((status, {}, 3) for status in (408, 409, 429, 500, 502, 504, 529)),
        (500, {"retry_after_ms": "1"}, 3),
        (400, {"x_should_retry": "true"}, 3),
        (500, {"x_should_retry": "false"}, 1),
        (422, {}, 1),
    ],
)
def test_a_request_is_tried_again_as_openais_client_does(server, status, headers, tries):
    server.fault, spending = on_replies(refuse(status, times=min(tries, 2), **headers)), Spending(in_flight=1)
    first, _ = walks_of(server, [0, 1], spending)
    assert (first.finish, len(server.bodies), spending.requests) == ("stop" if tries > 1 else "blocked", tries + 1, 2)


@pytest.mark.parametrize(("fatal", "cause"), [(QUOTA, "quota"), (Reply(402), "quota"), (Reply(401), "wants a key")])
def test_a_fatal_fault_is_raised_after_every_reply_that_was_on_its_way(server, fatal, cause):
    arrived, release, lock, all_in_flight = [], threading.Event(), threading.Lock(), threading.Barrier(4, timeout=30)

    def fault(request):
        with lock:
            arrived.append(request)
            number = len(arrived)
        if 2 <= number <= 5:
            all_in_flight.wait()
        if 2 <= number <= 4:
            release.wait(30)
        return fatal if number == 5 else None

    server.fault, came, heartbeats = on_replies(fault), [], 0
    predictor, (draw,) = draws(server, "a")
    with pytest.raises(tokenwalk.TokenwalkError, match=cause):
        for drawn in draw_all(predictor, [(draw, range(100))], Spending(in_flight=4)):
            came += [walk.finish for _, walk in drawn.walks]
            heartbeats += len(arrived) >= 5
            if heartbeats > 3:
                release.set()
    assert came == ["stop"] * 4 and len(arrived) == 5


def test_complete_prints_the_replies_that_came_before_the_quota_ran_out(shell, server):
    server.fault = on_replies(lambda request: len(server.bodies) > 3 and QUOTA)
    status, out, err = shell("complete", "--model", server.url, "--chat", "a", "--n", 9, "--in-flight", 1)
    assert (status, out.count(", s"), len(server.bodies)) == (1, 3, 4) and "exceeded your current quota" in err


@pytest.mark.parametrize("status", [400, 500])
def test_a_first_case_that_always_fails_costs_a_few_requests_and_no_other_case(server, status):
    server.fault = on_replies(lambda request: "Bad" in str(request.body) and Reply(status, {"error": "filtered"}))
    predictor, (bad, good) = draws(server, "Bad", "Good")
    wanted = [(bad, range(60)), (good, range(5))]
    came = [pair for drawn in draw_all(predictor, wanted, Spending(in_flight=1)) for pair in drawn.walks]
    assert [walk.finish for draw, walk in came if draw is good] == ["stop"] * 5
    failed = [walk for draw, walk in came if draw is bad and bad.lacks_reply(walk) and "filtered" in walk.obstacle]
    assert sorted(walk.stream for walk in failed) == list(range(60))
    assert len({body["seed"] for body in server.bodies if "Bad" in str(body)}) == 8


@pytest.mark.parametrize(("status", "failures"), [(400, 48), (502, 16)])
def test_a_run_ends_once_every_case_fails(server, status, failures):
    server.fault = on_replies(lambda request: len(server.bodies) > 1 and Reply(status))
    predictor, many = draws(server, *map(str, range(100)))
    with pytest.raises(tokenwalk.TokenwalkError, match=f"{failures} requests in a row failed"):
        list(draw_all(predictor, [(draw, [0]) for draw in many], Spending(in_flight=1)))
    assert len({str(body) for body in server.bodies}) == 1 + failures


def test_any_streams_can_be_drawn_and_are_those_of_a_whole_run(server):
    whole = {walk.stream: walk.text for walk in walks_of(server, range(20))}
    assert {walk.stream: walk.text for walk in walks_of(server, [17, 3, 8])} == {at: whole[at] for at in (3, 8, 17)}


def test_a_run_knows_what_it_used_and_what_answered_it(shell, server):
    predictor, (draw,) = draws(server, "a")
    list(draw_all(predictor, [(draw, range(3))], spending := Spending()))
    assert spending.usage() == {"requests": 3, "prompt_tokens": 27, "completion_tokens": 12}
    assert draw.answered_by == {
        "drawn_by": "server",
        "server": "an OpenAI-compatible API",
        "served": "small",
        "model": "small-0613",
    }
    err = shell("complete", "--model", server.url, "--chat", "a", "--n", 3).err
    assert "sent 3 requests, which used 27 tokens in and 12 out" in err


@pytest.mark.parametrize(
    "command",
    [
        ("complete", "a", "--n", 5001),
        ("complete", "a", "--best-of", 9, "--max-requests", 8),
        ("odds", "a", "--n", 2501, "--vary", "temperature=0.5,1"),
        ("why", "One. Two. Three.", "--match", "Yes", "--n", 5, "--max-requests", 9),
    ],
    ids=str,
)
def test_too_many_requests_are_refused_before_the_first(shell, server, command):
    status, _, err = shell(*command, "--chat", "--model", server.url)
    assert (status, server.bodies) == (2, []) and "--max-requests" in err


def test_the_requests_to_several_servers_count_together(shell, server):
    with FakeApi() as second:
        flags = "--vary", f"model={server.url},{second.url}", "--n", 6, "--max-requests", 10
        assert "needs 12 requests" in shell("odds", "--chat", "a", *flags).err
        assert server.bodies == second.bodies == []


def test_a_server_that_ignores_n_cannot_take_a_run_past_its_limit(shell, server):
    server.obeys = ()
    Path("r.json").write_text(json.dumps({"messages": [USER], "n": 10}))
    status, _, err = shell("complete", "--model", server.url, "--messages", "r.json", "--n", 50, "--max-requests", 20)
    assert status == 1 and "ignores n" in err and len(server.bodies) <= 20


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ([{"error": {"code": 400, "message": "Unknown name x", "status": "INVALID_ARGUMENT"}}], "Unknown name x"),
        ({"object": "error", "message": {"detail": [{"loc": ["body", "x"], "msg": "Not allowed"}]}}, "body.x: Not al"),
        ({"type": "error", "error": {"type": "invalid_request_error", "message": "Too long"}}, "Too long"),
        ({"detail": "No such deployment"}, "No such deployment"),
    ],
)
def test_an_error_gives_the_servers_reason_in_any_shape(shell, server, error, reason):
    server.fault = on_replies(lambda request: Reply(400, error))
    assert f"(HTTP 400): {reason}" in shell("complete", "--model", server.url, "--chat", "a").err


@pytest.mark.parametrize(
    ("reply", "fits"),
    [('{"town": "Oslo"}', True), ('{"town": 3}', False), ('```json\n{"town": "Oslo"}\n```', False), ("Oslo", False)],
)
def test_a_schema_is_sent_as_strict_and_each_reply_is_checked(shell, server, reply, fits):
    schema = {"type": "object", "properties": {"town": {"type": "string"}}}
    server.message = {"content": reply}
    _, out, err = shell("complete", "--model", server.url, "--chat", "a", "--schema", json.dumps(schema), "--json")
    assert server.bodies[0]["response_format"]["json_schema"] == {"name": "reply", "schema": schema, "strict": True}
    assert json.loads(out)["choices"][0]["fits"] is fits and ("does not fit the schema" in err) is not fits


def test_a_schema_that_cannot_be_strict_goes_without(shell, server):
    refusal = Reply(400, {"error": {"message": "Invalid schema for response_format 'reply'"}})
    server.fault = on_replies(lambda request: "strict" in str(request.body) and refusal)
    shell.json("complete", "--model", server.url, "--chat", "a", "--schema", '{"type": "object"}', "--n", 3)
    assert ["strict" in str(body) for body in server.bodies] == [True, False, False, False]


@pytest.mark.parametrize("extra", [{}, {"stream": False}])
@pytest.mark.parametrize("dialect", ["openai", "vllm"])
def test_a_bare_request_gets_no_sampler_of_ours(shell, server, dialect, extra):
    server.dialect, request = dialect, {"model": "small", "messages": [USER]}
    Path("r.json").write_text(json.dumps(request | extra))
    shell.json("odds", "--model", server.url, "--server-draws", "--messages", "r.json", "--n", 1)
    assert without_seed(server.bodies[0]) == request | {"max_tokens": 512}


def test_a_plain_text_keeps_the_neutral_sampler(server):
    server.dialect, server.fault = "vllm", always({"choices": [{"text": " so", "finish_reason": "length"}]})
    predictor = Predictor(load_model(Choice(server.url, whole_replies=True)))
    list(draw_all(predictor, [(draw_for(predictor, Case(Prompt("It is")), whole_turn=True, keeps_tokens=False), [0])]))
    assert server.bodies[0].items() >= {"temperature": 1, "top_p": 1, "min_p": 0}.items()


@pytest.fixture
def ollama(shell, tmp_path):
    """Runs a request through `complete --server-draws` on Ollama."""
    with FakeOllama() as server:

        def run(**request):
            (tmp_path / "r.json").write_text(json.dumps({"messages": [USER]} | request))
            result = shell("complete", "--model", server.url, "--server-draws", "--messages", tmp_path / "r.json")
            return result, [each.body for each in server.requests if each.path.endswith(("/chat", "/completions"))]

        yield run


def test_a_request_for_openai_is_translated_for_ollamas_own_route(ollama):
    turns = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Windy?"}, IMAGE]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "12 m/s"},
    ]
    settings = {"max_completion_tokens": 9, "stop": "END", "seed": 5, "temperature": 0.3, "reasoning_effort": "low"}
    result, (body,) = ollama(messages=turns, response_format={"type": "json_object"}, **settings)
    assert result.out == "Yes.\n"
    assert body == {
        "model": "fake.gguf",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Windy?", "images": ["AAAA"]},
            turns[2]
            | {"content": "", "tool_calls": [CALL | {"function": {"name": "wind", "arguments": {"town": "Bergen"}}}]},
            turns[3] | {"tool_name": "wind"},
        ],
        "options": {"num_predict": 9, "stop": ["END"], "seed": 5, "temperature": 0.3},
        "format": "json",
        "think": "low",
        "truncate": False,
        "stream": False,
    }


@pytest.mark.parametrize(
    "key", [{"logit_bias": {"5": -100}}, {"tool_choice": "required"}, {"chat_template_kwargs": {"day": 1}}], ids=str
)
def test_what_ollama_would_ignore_is_refused(ollama, key):
    result, bodies = ollama(**key)
    assert (result.status, bodies) == (2, []) and "Ollama" in result.err


@pytest.mark.parametrize("flags", [(), ("--model", "second")])
def test_the_key_goes_to_one_host(shell, server, monkeypatch, flags):
    monkeypatch.setenv("TOKENWALK_API_KEY", KEY)
    with FakeApi() as second:
        flags = [second.url if each == "second" else each for each in flags]
        shell.json("odds", "--chat", "a", "--n", 1, "--vary", f"model={server.url},{second.url}", *flags)
        seen = [{request.headers.get("authorization") for request in each.requests} for each in (server, second)]
    assert seen == ([{None}, {f"Bearer {KEY}"}] if flags else [{f"Bearer {KEY}"}, {None}])


def test_diff_gives_the_key_only_to_its_first_server(shell, monkeypatch):
    monkeypatch.setenv("TOKENWALK_API_KEY", KEY)
    with FakeServer(key=KEY) as first, FakeServer() as second:
        shell.json("diff", "--model", first.url, "--model-b", second.url, "--along", "a", "--max-tokens", 1)
        assert second.requests and not any("authorization" in request.headers for request in second.requests)


@pytest.mark.parametrize("repeated", [KEY, KEY[:18]])
def test_a_key_inside_a_reply_reaches_neither_the_screen_nor_a_file(shell, server, monkeypatch, tmp_path, repeated):
    monkeypatch.setenv("TOKENWALK_API_KEY", KEY)
    tokens = [{"token": each, "logprob": -1, "top_logprobs": []} for each in ("It is ", repeated[:9], repeated[9:])]
    call = {"function": {"name": "log", "arguments": {"key": repeated}}}
    message = {"content": f"It is {repeated}", "reasoning_content": repeated, "tool_calls": [call]}
    server.fault = always({"model": repeated, "choices": [{"message": message, "logprobs": {"content": tokens}}]})
    flags = "--model", server.url, "--chat", "a", "--n", 2
    results = [
        shell("odds", *flags, "--match", "x", "-o", "run.json"),
        shell("complete", *flags, "--logprobs", 1, "--json"),
    ]
    with pytest.warns(tokenwalk.TokenwalkWarning):
        tokenwalk.load(server.url).complete("a", chat=True, logprobs=1).save("kept")
    files = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert all("It is [key]" in result.out for result in results)
    assert KEY[9:16].encode() not in files + repr(results).encode()


def test_a_word_that_stands_in_for_a_key_stays_in_replies(server, monkeypatch):
    monkeypatch.setenv("TOKENWALK_API_KEY", "ollama")
    server.message = {"content": "I run on ollama."}
    assert walks_of(server, [0])[0].text == "I run on ollama."


@pytest.fixture
def pem(tmp_path):
    """A private certificate with its key."""
    pem = str(tmp_path / "server.pem")
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1,DNS:api.invalid"]
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    subprocess.run([*new, *subject, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    return pem


def test_a_private_certificate_is_trusted_through_ssl_cert_file(shell, pem, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with FakeApi(certificate=pem) as server:
        flags = "complete", "--model", server.url, "--chat", "a"
        assert "SSL_CERT_FILE can name" in shell.refusal(*flags, status=1)
        monkeypatch.setenv("SSL_CERT_FILE", pem)
        assert shell(*flags).status == 0
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
        assert "SSL_CERT_FILE cannot be read" in shell.refusal(*flags)


def use_proxy(monkeypatch, variable, url):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(variable, url)


def test_https_goes_through_a_proxys_tunnel_which_never_sees_the_key(shell, pem, monkeypatch):
    class Tunnel(socketserver.BaseRequestHandler):
        """Joins every CONNECT to the stand-in."""

        def handle(self):
            asked.append(self.request.recv(4096))
            with socket.create_connection(("127.0.0.1", server.port)) as far, suppress(OSError):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: far, far: self.request}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    asked, proxy = [], socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, args=(0.005,), daemon=True).start()
    use_proxy(monkeypatch, "HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_address[1]}")
    monkeypatch.setenv("SSL_CERT_FILE", pem)
    monkeypatch.setenv("TOKENWALK_API_KEY", KEY)
    with proxy, FakeApi(certificate=pem, key=KEY) as server:
        result = shell("complete", "--model", "https://api.invalid/v1", "--chat", "a")
        proxy.shutdown()
    assert (result.status, len(server.bodies)) == (0, 1)
    assert asked[0].startswith(b"CONNECT api.invalid:443") and KEY.encode() not in b"".join(asked)


def test_a_proxy_is_used_for_any_host_but_this_machine(shell, server, monkeypatch):
    base = "http://api.invalid/v1"  # a name that is reserved, so that only the proxy can answer for it
    with FakeApi(base=base) as proxy:
        use_proxy(monkeypatch, "HTTP_PROXY", proxy.url)
        shell.json("complete", "--model", server.url, "--chat", "a")
        assert proxy.requests == []
        shell.json("complete", "--model", base, "--chat", "a")
        assert posted(proxy) == {f"{base}/chat/completions"}
