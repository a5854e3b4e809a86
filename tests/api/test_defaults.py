"""With default settings, a job answers the question that was asked."""

import json

import numpy as np
import pytest
from pytest import approx

import tokenwalk
from tests.support.table_model import TableModel, chat_model
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.stats.rates import Rate

EATING = "Aurore likes eating"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
USER = {"role": "user", "content": "The cat"}


@pytest.fixture(scope="module")
def toy():
    return tokenwalk.load("toy")


@pytest.fixture
def chat(shell):
    shell.models["gpt2"] = chat_model(context=1024)
    return tokenwalk.load()


def test_a_chat_s_walks_go_to_the_end_of_the_turn_and_those_that_we_cut_are_undecided(chat, monkeypatch):
    endless = {"chat": True, "n": 1, "regex": "a+b{600}", "seed": 1}
    looping = chat.odds("The cat", match="c", **endless).results[0]
    assert (looping.max_tokens, looping.cut, looping.outcomes[0].reason) == (512, 1, "loops")
    monkeypatch.setattr("tokenwalk.engine.limits.TURN_LENGTH", 3)  # too short to show a loop
    trial = chat.odds("The cat", match="c", **endless).results[0]
    assert (trial.max_tokens, trial.cut, trial.undecided, trial.matched) == (3, 1, 1, 0)
    assert (trial.low, trial.high, trial.at_least, trial.at_most) == (0, 1, 0, 1)
    assert chat.odds("The cat", not_match="c", **endless).results[0].undecided == 1
    assert chat.odds("The cat", match="a", **endless).results[0].matched == 1
    assert chat.odds("The cat", not_match="a", **endless).results[0].rate.failed == 1


def test_a_length_that_was_asked_for_is_part_of_the_question(chat, shell):
    trial = chat.odds("The cat", chat=True, n=3, regex="a{600}", match="c", max_tokens=4).results[0]
    assert (trial.cut, trial.undecided, trial.matched, trial.at_most) == (3, 0, 0, approx(0, abs=1e-6))
    table = shell("odds", "Once", "--regex", "a{600}", "--match", "c", "--n", 2).out
    assert "2 walks stopped at the length of 16 tokens" in table


def test_a_blocked_walk_is_undecided_and_its_cause_is_named(shell):
    arguments = ("odds", EATING, "--model", "toy", "--regex", " bread with soup", "--match", "soup", "--n", 5)
    trial = shell.json(*arguments)["results"][0]
    assert (trial["blocked"], trial["undecided"], trial["at_least"], trial["at_most"]) == (5, 5, 0, 1)
    assert "5 undecided, since they were blocked: regex allows none" in shell(*arguments).out


def test_the_estimate_and_its_interval_stay_within_the_certain_bounds():
    assert str(Rate(3, 60, 0, 0.064, 0.99)) == "6% (6-14%)"
    assert str(Rate(10, 10, 0, 1, 1)) == "exactly 100%"
    assert str(Rate(2, 10, 3)) == "20% to 50% (6-76%)"


def test_a_walk_must_pass_every_check(toy):
    assert toy.odds(EATING, match=["ZZZZ", "."], n=9).results[0].matched == 0
    both = toy.odds(EATING, match="bread", not_match="butter", seed=1).results[0]
    assert both.matched == sum(o.count for o in both.outcomes if "bread" in o.text and "butter" not in o.text) > 0


def test_a_check_judges_the_answer_and_looks_inside_a_tool_call():
    judge = Judge([Check("match", "^56"), Check("not-match", "54")])
    assert judge("<think>54? No.</think>\n\n56") and judge("56") and judge("<think>56") is False
    assert Judge([Check("match", "^56")], prefill="<think>")("54</think> 56")
    call = Judge([Check("match-schema", '{"properties": {"name": {"const": "wind"}}}')], tools=True)
    assert call('Let me look.\n<tool_call>\n{"name": "wind"}\n</tool_call>') and not call('<tool_call>{"name": "rain"}')


def test_a_request_s_settings_apply_and_flags_win(chat):
    request = {"messages": [USER], "temperature": 0.3, "seed": 5, "max_tokens": 7, "stop": ["e"]}
    flags = {"temperature": 0.3, "seed": 5, "max_tokens": 7, "stop": "e"}
    assert chat.odds(messages=request, n=9) == chat.odds(messages=[USER], n=9, **flags)
    assert chat.complete(messages=request, n=3).choices == chat.complete(messages=[USER], n=3, **flags).choices
    assert chat.odds(messages=request, n=1, temperature=2).results[0].sampler == {"seed": 5, "temperature": 2}
    with pytest.raises(tokenwalk.InputError, match="the request's top_p must be"):
        chat.next(messages=request | {"top_p": 3})


@pytest.mark.parametrize("command", [["next"], ["complete"], ["search"], ["odds"], ["rank", " cat"], ["diff", "a"]])
def test_a_prompt_longer_than_the_context_is_refused_unless_its_opening_is_kept(shell, command):
    shell.models["gpt2"] = TableModel(context=16)
    arguments = [command[0], "Once" + " a" * 20, *command[1:]]
    assert "context is 16" in shell.refusal(*arguments) and shell(*arguments, "--keep", 2).status == 0


def test_a_walk_that_fills_the_context_ends_and_is_undecided(shell):
    shell.models["gpt2"] = TableModel(context=8)
    trial = shell.json("odds", "Once upon a", "--match", "ZZZ", "--n", 4, "--ban-text", "Z")["results"][0]
    assert trial["undecided"] == trial["cut"] == 4


def test_a_file_s_lookalikes_are_named_and_its_encoding_can_be_given(shell, tmp_path):
    (tmp_path / "p.txt").write_text("It’s\n\n", "cp1251")
    status, out, err = shell("tokens", "--file", tmp_path / "p.txt", "--encoding", "cp1251", "--json")
    assert b"".join(bytes(each["bytes"]) for each in json.loads(out)["tokens"]).decode() == "It’s"
    assert status == 0 and "U+2019" in err and "not UTF-8" not in err


def test_a_step_has_the_whole_distribution(toy):
    step = toy.next(EATING, top=1)
    assert np.exp(step.logprobs).sum() == approx(1) and step.logprobs[step.candidates[0].id] == approx(np.log(0.43))


def test_results_are_saved_as_trees(toy):
    drawn, odds = toy.complete(EATING, n=5, seed=1), toy.odds(EATING, match="bread", n=20, seed=1)
    found = toy.search(EATING, n=2)
    for name, result, texts in (
        ("a", drawn, drawn.choices),
        ("b", odds, odds.results[0].outcomes),
        ("c", found, found.results),
    ):
        assert result.save(name) == name
        assert {each.text for each in tokenwalk.open_tree(name).branches} == {f" {EATING}{each.text}" for each in texts}
    forks = [node for node in tokenwalk.open_tree("b").to_dict()["nodes"] if node.get("parent") == 3]
    assert sum(node.get("passed", 0) for node in forks) == odds.results[0].matched
    with pytest.raises(tokenwalk.InputError, match="named 'a' already"):
        drawn.save("a")


@pytest.mark.large
def test_a_real_chat_is_judged_by_its_whole_turn():
    smol = tokenwalk.load(SMOL)
    sum_, sky = ("What is 7 + 8? Think step by step.", r"\b15\b"), ("Why is the sky blue?", "^(?!.*nitrogen)")
    trials = [smol.odds(text, chat=True, match=match, temperature=0, n=2).results[0] for text, match in (sum_, sky)]
    assert [(trial.at_least, trial.at_most) for trial in trials] == [(1, 1), (0, 0)]


def test_a_phrase_after_a_real_prompt(gpt2, shell):
    shell.models["gpt2"] = gpt2
    best = tokenwalk.load().rank("The children went outside to", ["play", "eat"]).results[0]
    assert (best.text, best.logprob) == (" play", approx(-2.16, abs=0.01))
