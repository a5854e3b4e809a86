"""Whole replies from real servers: llama-cpp-python's, which can only draw, and llama-server when it is asked to."""

import subprocess
import sys

import pytest
from pytest import approx

import tokenwalk
from tests.support.gguf_writer import smollm2_gguf
from tests.support.llama_server import Running, becomes_ready, free_port, llama_server

pytestmark = pytest.mark.filterwarnings("ignore:sending")

QUESTION = "What is the capital of France?"
ASKED = {"chat": True, "max_tokens": 7}


@pytest.fixture(scope="module")
def python_server():
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --n_threads 1 --n_threads_batch 1 --n_ctx 256 --verbose false"
    command = [sys.executable, "-m", "llama_cpp.server", "--model", str(smollm2_gguf("Q8_0")), *options.split()]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = Running(port, subprocess.Popen(command, env={}, start_new_session=True, **quiet))
    try:
        assert becomes_ready(server, "/v1/models")
        yield tokenwalk.load(server.url)
    finally:
        server.kill()


@pytest.mark.gguf
def test_a_reply_has_the_figures_that_the_file_has_here(python_server):
    asked = ASKED | {"temperature": 0, "logprobs": 2}
    (theirs,) = python_server.complete(QUESTION, **asked).choices
    (ours,) = tokenwalk.load(smollm2_gguf("Q8_0"), threads=1).complete(QUESTION, **asked).choices
    assert theirs.text == ours.text == "The capital of France is Paris."
    assert theirs.logprobs.token_logprobs == approx(ours.logprobs.token_logprobs, abs=0.15)


@pytest.mark.gguf
def test_a_suite_is_drawn_again_by_its_seed_and_a_case_that_the_server_refuses_is_undecided(python_server):
    cases = [
        {"id": "paris", "prompt": "Once upon a", "match": "."},
        {"id": "long", "prompt": "la " * 300, "match": "."},
    ]
    runs = [python_server.odds(cases=cases, n=4, max_tokens=4, seed=1).results[0] for _ in range(2)]
    short, long = runs[0].cases
    assert (short.matched, long.undecided) == (4, 4) and short.distinct > 1
    assert short.by_stream() == runs[1].cases[0].by_stream()
    with pytest.raises(tokenwalk.TokenwalkError, match="only draws whole replies"):
        python_server.next(QUESTION)


@pytest.mark.server
def test_llama_server_draws_the_reply_that_stepping_gives():
    with llama_server(smollm2_gguf("Q8_0"), "--threads", "1", "--ctx-size", "1024", "--parallel", "4") as server:
        model, asked = tokenwalk.load(server.url), ASKED | {"temperature": 0, "logprobs": 2}
        stepped, drawn = (model.complete(QUESTION, server_draws=each, **asked).choices[0] for each in (False, True))
        assert drawn.text == stepped.text and drawn.logprobs.tokens == stepped.logprobs.tokens
        assert drawn.logprobs.token_logprobs == approx(stepped.logprobs.token_logprobs, abs=0.15)

        opened = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "The capital of France is"}]
        assert model.complete(messages=opened, temperature=0, server_draws=True).choices[0].text.startswith(" Paris")

        vary, asked = {"temperature": [0, 100]}, ASKED | {"top_k": 0, "top_p": 1, "min_p": 0}
        cold, hot = model.odds(QUESTION, match="Paris", n=8, seed=1, vary=vary, server_draws=True, **asked).results
        assert (cold.matched, cold.at_least, hot.comparison.verdict) == (8, None, "worse")


@pytest.mark.server
def test_a_conversation_gets_the_servers_own_sampler_on_both_routes():
    with llama_server(smollm2_gguf("f16"), "--threads", "1", "--ctx-size", "512", "--top-k", "2") as server:
        model, asked = tokenwalk.load(server.url), {"chat": True, "max_tokens": 1, "n": 24, "seed": 1}
        runs = [model.odds("Tell a story.", server_draws=each, **asked).results[0] for each in (False, True)]
    expected = {"seed": 1, "temperature": 0.8, "top-k": 2, "top-p": 0.95, "min-p": 0.05, "preset": "llama.cpp"}
    assert [run.sampler for run in runs] == [expected] * 2
    assert {each.text for each in runs[0].outcomes} == {each.text for each in runs[1].outcomes}
