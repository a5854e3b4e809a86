import math

from pytest import approx

from tests.support.table_model import TableModel


def test_exact_search_proves_results_that_score_as_it_says(shell):
    shell.models["gpt2"] = TableModel(ending=True)
    result = shell.json("search", "Once", "--max-tokens", 3, "--n", 12)
    logprobs = [each["logprob"] for each in result["results"]]
    assert (result["proved"], result["bound"], len(logprobs)) == (True, None, 12)
    assert logprobs == sorted(logprobs, reverse=True)
    assert result["mass"] == approx(sum(map(math.exp, logprobs)))
    assert {len(each["token_ids"]) < 3 for each in result["results"]} == {True, False}
    for each in result["results"]:
        assert len(each["token_ids"]) == 3 or each["token_ids"][-1] == 266
        assert "<|" not in each["text"]
        assert shell.json("score", "--ids", each["token_ids"], "--after", "Once")["logprob"] == approx(each["logprob"])


def test_a_small_budget_or_beams_prove_nothing(shell):
    result = shell.json("search", "Once", "--max-tokens", 6, "--budget", 3)
    assert (result["proved"], result["nodes"], len(result["results"])) == (False, 3, 5)
    assert result["bound"] > result["results"][-1]["logprob"]
    assert "beam search, so not proved" in shell("search", "Once", "--max-tokens", 2, "--beams", 2).out


def test_beam_search_agrees_with_transformers(real):
    arguments = ("I enjoy walking with my cute dog", "--beams", 5, "--n", 1, "--max-tokens", 43)
    (best,) = real.json("search", *arguments)["results"]
    assert best["text"].startswith(", but I'm not sure if I'll ever be able to walk with him again.\n\nI'm not sure")
    assert best["logprob"] == approx(-38.53081, abs=5e-3)


def test_the_likeliest_text_that_fits_is_not_the_greedy_one(real):
    arguments = ("I live in", "--regex", " (New Delhi|London|Paris)[.]")
    found = real.json("search", *arguments, "--n", 3)
    assert [each["text"] for each in found["results"]] == [" London.", " Paris.", " New Delhi."]
    assert found["proved"]
    assert real.json("complete", *arguments, "--temperature", 0)["choices"][0]["text"] == " New Delhi."


def test_a_search_says_when_nothing_fits(shell):
    assert "proved that nothing fits" in shell("search", "Once", "--regex", "xyz", "--max-tokens", 3).out
    assert "--regex cannot be used: unclosed group" in shell.refusal("search", "Once", "--regex", "(")
