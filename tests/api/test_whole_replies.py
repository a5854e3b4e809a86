"""`complete`, `odds` and `why` on servers that draw whole replies."""

import json
import math
import time
import warnings
from email.utils import formatdate
from pathlib import Path

import pytest
from pytest import approx

import tokenwalk
from tests.support.fake_api import FakeApi
from tests.support.fake_server import Reply, refuse
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop
from tokenwalk.models.servers import sending

pytestmark = pytest.mark.filterwarnings("ignore:sending")

USER = {"role": "user", "content": "Is it so?"}
WIND = {"type": "function", "function": {"name": "wind", "parameters": {"type": "object"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "wind", "arguments": '{"town": "Bergen"}'}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
REQUEST = {
    "model": "large",
    "messages": [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "name": "ann", "content": [{"type": "text", "text": "Where? Is it windy?"}, IMAGE]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "12 m/s"},
    ],
    "tools": [WIND],
    "tool_choice": "required",
    "max_completion_tokens": 50,
    "top_p": 0.5,
    "stop": "END",
    "vendorKey": {"a": 1},
}


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sending, "RETRY_PAUSES", (0.001, 0.001))
    monkeypatch.setattr(sending, "BUSY_PAUSES", (0.001, 0.001))
    with FakeApi() as server:
        yield server


@pytest.fixture
def ask(shell, server):
    """A command's JSON for one question."""
    return lambda command, *flags: shell.json(command, "--model", server.url, "--chat", "Is it so?", *flags)


def on_replies(fault):
    return lambda request: fault(request) if request.body else None


def without_seed(body):
    return {key: value for key, value in body.items() if key != "seed"}


def test_odds_says_how_many_requests_it_sends_and_gives_no_certain_bounds(shell, server):
    flags = "odds", "--model", f"{server.url}/v1", "--chat", "Is it so?", "--match", "Yes", "--n", 40, "--seed", 1
    status, out, err = shell(*flags)
    assert status == 0 and f"sending 40 requests to {server.url}, 8 at a time" in err
    assert len(server.bodies) == len({body["seed"] for body in server.bodies}) == 40
    assert without_seed(server.bodies[0]) == {
        "model": "small",
        "messages": [USER],
        "max_tokens": 512,
    }
    (trial,) = shell.json(*flags)["results"]
    assert f"{trial['matched']} of 40 pass" in out and "must be" not in out
    assert 20 < trial["matched"] < 40 and trial["server_drew"] and not trial.keys() & {"at_least", "at_most"}


def test_the_count_is_said_before_the_first_request(server):
    warnings.simplefilter("error", tokenwalk.TokenwalkWarning)
    with pytest.raises(tokenwalk.TokenwalkWarning, match="sending 6 requests"):
        tokenwalk.load(server.url).odds("Hi", chat=True, n=3, vary={"temperature": [0, 1]})
    assert server.bodies == []


@pytest.mark.parametrize("source", ["messages", "cases", "batch", "python"])
def test_a_request_goes_as_it_is(shell, server, tmp_path, source):
    server.models, sent = ("small", "large"), dict(REQUEST)
    if source in ("cases", "batch"):
        del sent["vendorKey"]  # a row's other keys are its columns
    row = {"custom_id": "a", "url": "/v1/chat/completions", "body": sent} if source == "batch" else sent
    (tmp_path / "r.json").write_text(json.dumps(row | ({"id": "a", "topic": "wind"} if source == "cases" else {})))
    if source == "python":
        tokenwalk.load(server.url).odds(messages=sent, n=1)
    else:
        shell.json(
            "odds", "--model", server.url, "--messages" if source == "messages" else "--cases", "r.json", "--n", 1
        )
    assert list(map(without_seed, server.bodies)) == [sent]


@pytest.mark.parametrize("flag", ["--messages", "--cases"])
def test_a_model_that_is_stepped_still_refuses_what_only_a_server_can_honour(shell, server, tmp_path, flag):
    (tmp_path / "r.json").write_text(json.dumps({"messages": [USER], "tool_choice": "required"}))
    told = shell.refusal("odds", flag, "r.json")
    assert "r.json" in told and "tool_choice is 'required'" in told


def test_flags_and_variants_win_even_where_they_give_our_defaults(shell, server, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps({"messages": [USER], "max_completion_tokens": 9, "seed": 7}))
    flags = (
        "--messages",
        "r.json",
        "--top-p",
        1,
        "--max-tokens",
        5,
        "--vary",
        "temperature=1,0.5",
        "--system",
        "Be kind.",
    )
    shell.json("odds", "--model", server.url, *flags, "--n", 1, "--in-flight", 1)
    messages = [{"role": "system", "content": "Be kind."}, USER]
    shared = {"model": "small", "messages": messages, "top_p": 1, "max_completion_tokens": 5, "seed": 7}
    assert server.bodies == [shared | {"temperature": 1}, shared | {"temperature": 0.5}]


def test_a_setting_that_cannot_be_sent_is_refused_before_any_request(shell, server):
    assert "dry-multiplier cannot be sent" in shell.refusal(
        "odds", "--model", server.url, "--chat", "a", "--dry-multiplier", 1
    )
    assert "--ids needs" in shell.refusal("complete", "--model", server.url, "--ids", "1,2")
    assert "--server-draws needs the URL" in shell.refusal("odds", "a", "--server-draws")
    server.models = ("small", "large")
    assert "--served one of: 'small', 'large'" in shell.refusal("odds", "--model", server.url, "--chat", "a")
    assert server.bodies == []


@pytest.mark.parametrize(
    ("arguments", "finish", "passes"),
    [
        ('{"town": "Bergen"}', "tool_calls", True),
        ({"town": "</tool_call>"}, "stop", True),
        ('{"city": "Bergen"}', "tool_calls", False),
        ('{"town": "Bergen"', "tool_calls", False),
        ('{"town": "Ber', "length", None),
    ],
)
def test_a_tool_call_is_judged_as_a_tool_call_element(server, arguments, finish, passes):
    call = {"function": {"name": "wind", "arguments": arguments}}
    server.message, server.finish = {"content": None, "reasoning_content": "Hm.", "tool_calls": [call]}, finish
    schema = {"properties": {"name": {"const": "wind"}, "arguments": {"required": ["town"]}}, "required": ["name"]}
    run = tokenwalk.load(server.url).odds(messages={"messages": [USER], "tools": [WIND]}, match_schema=schema, n=1)
    (outcome,) = run.results[0].outcomes
    assert outcome.matches is passes and outcome.text.startswith('<think>Hm.</think><tool_call>\n{"name": "wind"')


def test_a_reply_that_our_length_or_a_filter_cut_is_undecided(ask, server):
    server.finish = "length"
    assert ask("odds", "--match", "never", "--n", 2)["results"][0]["undecided"] == 2
    assert ask("odds", "--match", "never", "--n", 2, "--max-tokens", 4)["results"][0]["undecided"] == 0
    server.finish = "content_filter"
    assert ask("odds", "--match", ".", "--n", 2)["results"][0]["undecided"] == 2


@pytest.mark.parametrize(("obeys", "requests"), [(("n",), 3), ((), 10)])
def test_the_choices_that_come_back_are_counted(shell, server, tmp_path, obeys, requests):
    server.obeys = obeys
    (tmp_path / "r.json").write_text(json.dumps({"messages": [USER], "n": 4}))
    _, out, err = shell("odds", "--model", server.url, "--messages", "r.json", "--n", 10, "--match", ",")
    assert "10 of 10 pass" in out and len(server.bodies) == requests
    assert "sending 3 requests" in err and "up to 10 if it ignores n" in err


def test_the_stated_number_of_requests_is_in_flight(ask, server):
    server.seconds = 0.1
    ask("odds", "--n", 10, "--in-flight", 3)
    assert server.most_at_once == 3


@pytest.mark.parametrize("failure", [Reply(500), Reply(400), Reply(200, {"choices": []}), Reply(200, b"{"), Reply(503)])
def test_a_failed_request_is_undecided(ask, server, failure):
    server.fault = on_replies(lambda request: failure if request.body["seed"] % 4 == 0 else None)
    (trial,) = ask("odds", "--not-match", "never", "--n", 20, "--seed", 4)["results"]
    failed = len({body["seed"] for body in server.bodies if body["seed"] % 4 == 0})
    assert failed > 1 and (trial["undecided"], trial["blocked"], trial["matched"]) == (failed, failed, 20 - failed)


@pytest.mark.parametrize("as_date", [False, True])
def test_no_request_goes_out_before_retry_after(ask, server, as_date):
    arrivals, resume = [], math.ceil(time.time() + 0.5)

    def limit(request):
        arrivals.append(time.time())
        asked = formatdate(resume, usegmt=True) if as_date else "0.3"
        return Reply(429, {}, {"Retry-After": asked}) if len(arrivals) == 2 else None

    server.fault = on_replies(limit)
    assert ask("odds", "--match", ",", "--n", 4, "--in-flight", 1)["results"][0]["matched"] == 4
    assert len(arrivals) == 5 and arrivals[2] >= (resume - 0.01 if as_date else arrivals[1] + 0.3)


def test_nothing_more_is_sent_to_a_server_that_asks_for_hours(shell, server):
    server.fault = on_replies(lambda request: len(server.bodies) > 2 and Reply(429, {}, {"Retry-After": "7200"}))
    status, _, err = shell("odds", "--model", server.url, "--chat", "a", "--match", ",", "--in-flight", 1)
    assert (status, len(server.bodies)) == (1, 3) and "try again in 7200 s" in err


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (404, 1), (400, 8), (500, 8 * 3), (502, 8 * 3)])
@pytest.mark.parametrize("command", ["odds", "complete"])
def test_a_run_without_one_reply_is_an_error(shell, server, command, status, requests):
    server.fault = on_replies(refuse(status))
    result = shell(command, "--model", server.url, "--chat", "a", "--n", 30, "--in-flight", 1)
    assert (result.status, result.out, len(server.bodies)) == (1, "", requests) and f"HTTP {status}" in result.err


def test_a_plain_text_on_a_server_that_only_chats_gets_the_way_out(shell, server):
    assert "--chat sends the text as a user's turn" in shell("complete", "--model", server.url, "Once").err


def test_the_key_goes_to_the_named_server_and_is_never_shown(shell, server, monkeypatch):
    server.key = "sk-very-secret"
    monkeypatch.setenv("TOKENWALK_API_KEY", server.key)
    echo = Reply(200, {"error": {"message": f"bad {server.key}"}})
    server.fault = on_replies(lambda request: echo if len(server.bodies) == 2 else None)
    result = shell("odds", "--model", server.url, "--chat", "a", "--match", ",", "--n", 3, "-o", "run.json")
    assert "2 of 3 pass" in result.out and "secret" not in result.out + result.err + Path("run.json").read_text()
    with pytest.raises(tokenwalk.TokenwalkError, match="wants a key"):
        load_model(Choice(server.url, named=False))


@pytest.mark.parametrize("dialect", ["openai", "together", "fireworks", "sglang", "vllm", "strict"])
def test_logprobs_come_in_each_dialect(ask, server, dialect):
    server.dialect, server.yes = dialect, lambda body: 1
    result = ask("complete", "--logprobs", 10, "--n", 2, "--server-draws")
    assert result["usage"] == {"prompt_tokens": 9, "completion_tokens": 8, "total_tokens": 17}
    for choice in result["choices"]:
        assert (choice["text"], choice["token_ids"]) == ("Yes, sure.", []) and choice["logprob"] == approx(
            math.log(1 / 8)
        )
        assert choice["logprobs"]["tokens"] == ["Yes", ",", " sure", "."]
        assert choice["logprobs"]["top_logprobs"][2] == approx({" sure": math.log(0.5), " well": math.log(0.25)})


@pytest.mark.parametrize("dialect", ["openrouter", "lmstudio", "reasoning"])
def test_replies_without_logprobs_have_no_figures(shell, server, dialect):
    server.dialect, server.yes = dialect, lambda body: 1
    flags = "complete", "--model", server.url, "--chat", "a"
    _, out, err = shell(*flags, "--logprobs", 3, "--json")
    (choice,) = json.loads(out)["choices"]
    assert (choice["text"], choice["logprob"], choice["logprobs"]) == ("Yes, sure.", None, None)
    assert "without logprobs" in err and shell(*flags, "--logprobs", 3).out == "Yes, sure.\n"
    assert "--best-of ranks by logprob" in shell(*flags, "--best-of", 2).err


def test_mlx_gives_no_figure_to_a_token_that_it_did_not_draw(ask, server):
    server.dialect = "mlx"
    choices = ask("complete", "--logprobs", 3, "--n", 12, "--seed", 1)["choices"]
    logprobs = {each["text"]: each["logprob"] for each in choices}
    assert logprobs == {"Yes, sure.": approx(math.log(0.75 / 8)), "No, sorry.": None}


def test_a_drawn_token_that_was_added_to_its_list_has_no_rank(server):
    listed = [{"token": "A", "logprob": -1}, {"token": "My", "logprob": -5}]
    choice = {"message": {"content": "My"}, "logprobs": {"content": [listed[1] | {"top_logprobs": listed}]}}
    server.fault = on_replies(lambda request: Reply(200, {"choices": [choice]}))
    name = tokenwalk.load(server.url).complete("a", chat=True, logprobs=1).save("added")
    (node,) = sqlite.read(Library().path(name))[0].cursor.children
    assert (node.logprob, node.rank) == (-5, None)


def test_sglangs_logprobs_are_said_to_be_from_after_temperature(shell, server):
    server.dialect = "sglang"
    flags = "complete", "--model", server.url, "--chat", "a", "--logprobs", 1
    assert "after temperature" in shell(*flags, "--temperature", 0.5).err and "after" not in shell(*flags).err


def test_server_draws_speaks_to_vllm_and_ollama_in_their_own_words(ask, shell, server, tmp_path):
    server.dialect = "vllm"
    ask("complete", "--server-draws", "--regex", "Y.*", "--top-k", 3)
    assert server.bodies[-1].items() >= {"structured_outputs": {"regex": "Y.*"}, "top_k": 3}.items()
    server.dialect = "ollama"
    request = {
        "model": "small",
        "messages": [USER],
        "format": "json",
        "options": {"top_k": 3, "num_ctx": 99, "seed": 5},
    }
    (tmp_path / "r.json").write_text(json.dumps(request))
    shell.json("complete", "--model", server.url, "--server-draws", "--messages", "r.json")
    assert server.requests[-1].path == "/api/chat"
    assert server.bodies[-1] == request | {
        "options": request["options"] | {"num_predict": 16},
        "stream": False,
        "truncate": False,
    }


def test_saved_replies_keep_their_candidates_and_need_no_server(server):
    name = tokenwalk.load(server.url).complete("Is it so?", chat=True, n=12, logprobs=2, seed=1).save("replies")
    tree = sqlite.read(Library().path(name))[0]
    firsts = {tree.pieces[node.token]: (node.rank, node.logprob) for node in tree.cursor.children}
    assert firsts == {b"Yes": (1, approx(math.log(0.75))), b"No": (2, approx(math.log(0.25)))}
    (prediction,) = load_model(Choice.of(tree.model, None)).predict([Query(tree.ids())], Stop())
    assert len(prediction.placed) == 2 and sum(node.walks for node in tree.cursor.children) == 12


def test_the_gate_compares_unpaired_walks_with_a_baseline(shell, server, tmp_path):
    (tmp_path / "cases.csv").write_text("id,prompt,match\nsky,Is it blue?,Yes\nsea,Is it wet?,Yes\n")
    flags = "odds", "--model", server.url, "--chat", "--cases", "cases.csv"
    server.obeys, server.yes = (), lambda body: 0.9
    assert shell(*flags, "--n", 20, "-o", "before.json", "--in-flight", 1).status == 0
    same = shell.json(*flags, "--baseline", "before.json", "--in-flight", 1)["results"][0]["comparison"]
    assert (same["verdict"], same["gained"], same["lost"]) == ("undecided", None, None)
    server.yes = lambda body: 0.1 if "wet" in body["messages"][0]["content"] else 0.9
    status, out, err = shell(*flags, "--baseline", "before.json", "-o", "run.xml", "-o", "run.csv", "--in-flight", 1)
    assert status == 3 and "worse than the baseline in sea" in err
    assert 'sea passed with "Yes, sure." and now fails with "No, sorry."' in out


def test_why_finds_the_sentence_that_moves_a_pass_rate(shell, server, tmp_path):
    server.models, server.yes = ("large",), lambda body: 1 if "windy" in json.dumps(body["messages"]) else 0
    request = {"messages": [{"role": "user", "content": "Hello there. Is it windy?"}], "tools": [WIND], "top_p": 0.5}
    (tmp_path / "r.json").write_text(json.dumps(request))
    result = shell.json("why", "--model", server.url, "--messages", "r.json", "--match", "Yes", "--n", 10)
    worse = [part["text"] for part in result["parts"] if part["comparison"]["verdict"] == "worse"]
    assert worse == [" Is it windy?"] and result["start"]["matched"] == 10
    assert all(body["top_p"] == 0.5 for body in server.bodies) and any("tools" not in body for body in server.bodies)


@pytest.mark.parametrize(
    "command",
    [
        ["tokens", "a b"],
        ["next", "a"],
        ["next", "--chat", "a"],
        ["next", "--ids", "1"],
        ["score", "a b"],
        ["surprisal", "texts.csv"],
        ["search", "a"],
        ["rank", "a", "b", "c"],
        ["diff", "a", "b"],
        ["blame", "--chat", "a", "--match", "b"],
        ["why", "a", "b"],
    ],
    ids=" ".join,
)
def test_every_other_job_is_refused(shell, server, command):
    Path("texts.csv").write_text("text\nThe cat sat.\n")
    status, out, err = shell(*command, "--model", server.url)
    assert (status, out, server.bodies) == (2, "", []) and "only draws whole replies" in err


def test_why_takes_server_draws(ask, server):
    server.dialect = "vllm"
    assert ask("why", "--match", ",", "--n", 2, "--server-draws")["start"]["matched"] == 2


def test_a_gate_cannot_tell_if_a_case_got_no_reply(server):
    model, cases = tokenwalk.load(server.url), [{"prompt": "One?"}, {"prompt": "Two?"}]
    server.fault = on_replies(lambda request: Reply(500, {"error": "down"}) if "Two" in str(request.body) else None)
    with pytest.warns(tokenwalk.TokenwalkWarning):
        run = model.odds(cases=cases, chat=True, match="Yes", n=3, min_pass=0, seed=1)
    assert run.status == 4 and "no walk has a verdict in 2" in run.failures[0]


def test_a_refusal_that_quotes_one_request_changes_no_other(server):
    server.fault = on_replies(
        lambda request: Reply(422, {"input": request.body}) if "Bad" in str(request.body) else None
    )
    cases = [{"prompt": prompt} for prompt in ("Bad", "One?", "Bad again", "Two?")]
    tokenwalk.load(server.url).odds(cases=cases, chat=True, match="Yes", n=2, in_flight=1)
    good = [body for body in server.bodies if "Bad" not in str(body)]
    assert len(good) == 4 and all({"seed", "max_tokens"} <= body.keys() for body in good)


def test_requests_stop_where_all_are_refused(shell, server):
    server.fault = on_replies(lambda request: Reply(400, {"error": "bad tools"}))
    status, _, err = shell("odds", "--model", server.url, "--chat", "Is it so?", "--match", "Yes", "--in-flight", 1)
    assert status and "bad tools" in err and len(server.bodies) == 8


def test_diff_says_that_such_a_server_has_no_tokens(shell, server):
    assert "only draws whole replies" in shell.refusal(
        "diff", "--model", "toy", "--model-b", server.url, "--along", "Aurore"
    )
