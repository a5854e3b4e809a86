import sys

import numpy as np
import pytest
from openai.types import Completion
from pytest import approx

from tests.support.table_model import TableModel

GREEDY = ("--temperature", 0)


def scripted(shell, data, *, end=False):
    """Make the model answer "x" with these bytes, one token each."""
    tokens = [*data, *[266] * end]
    table = {(ord("x"), *tokens[:index]): 30 * np.eye(267)[token] for index, token in enumerate(tokens)}
    shell.models["gpt2"] = TableModel(table=table)
    return ("x", "--max-tokens", len(tokens) + end, *GREEDY)


def test_a_greedy_completion_agrees_with_transformers_and_is_openais_shape(real):
    result = real.json("complete", "The dog", *GREEDY, "--max-tokens", 4, "--logprobs", 2)
    (choice,) = Completion.model_validate(result, strict=True).choices
    assert (choice.text, choice.token_ids, choice.finish_reason) == (" was found in a", [373, 1043, 287, 257], "length")
    assert choice.logprob == approx(-7.578436, abs=1e-3) == sum(choice.logprobs.token_logprobs)
    assert (choice.logprobs.tokens, choice.logprobs.text_offset) == ([" was", " found", " in", " a"], [7, 11, 17, 20])
    assert [len(top) for top in choice.logprobs.top_logprobs] == [2] * 4
    assert result["usage"] == {"prompt_tokens": 2, "completion_tokens": 4, "total_tokens": 6}


def test_penalties_count_the_walk_as_in_transformers(real):
    arguments = ("I enjoy walking with my cute dog", *GREEDY, "--max-tokens", 24, "--frequency-penalty", 0.8)
    expected = ", but I'm not sure if I'll ever be able to walk with him again.\n\nI've been doing\n"
    assert real("complete", *arguments).out == expected


def test_two_halves_of_characters_are_two_keys(real):
    logprobs = real.json("complete", "🙂", *GREEDY, "--max-tokens", 1, "--logprobs", 1000)["choices"][0]["logprobs"]
    assert len(logprobs["top_logprobs"][0]) == 1000
    assert {"bytes:\\xe2\\x80", "bytes:\\xf0\\x9f"} <= logprobs["top_logprobs"][0].keys()


def test_echo_puts_the_prompt_first_and_its_first_logprob_is_null(shell):
    result = shell.json("complete", "Once upon", "--max-tokens", 1, "--echo", "--logprobs", 0)
    (choice,) = result["choices"]
    assert choice["text"] == "".join(choice["logprobs"]["tokens"]) and choice["text"].startswith("Once upon")
    assert choice["logprobs"]["token_logprobs"] == [
        None,
        shell.json("score", "Once upon")["logprob"],
        choice["logprob"],
    ]
    assert choice["logprobs"]["text_offset"] == [0, 4, 9]
    choice["logprobs"]["token_logprobs"][0] = 0.0
    Completion.model_validate(result, strict=True)


def test_no_tokens_and_no_prompt_are_both_fine(shell):
    assert shell("complete", "Once", "--max-tokens", 0, "--echo", "--n", 2).out.count("Once\n") == 2
    result = shell.json("complete", "", "--echo")
    assert result["usage"] == {"prompt_tokens": 1, "completion_tokens": 16, "total_tokens": 17}
    assert "<|" not in result["choices"][0]["text"]


def test_a_random_seed_is_reported_and_gives_the_same_walks_again(shell):
    first = shell.json("complete", "a", "--n", 8)
    assert shell.json("complete", "a", "--seed", first["seed"])["choices"] == first["choices"][:1]
    _, out, err = shell("complete", "a")
    assert shell("complete", "a", "--seed", err.split()[-1]) == (0, out, "")


@pytest.mark.parametrize("rank_by", ["sum", "mean"])
def test_best_of_ranks_the_very_walks_that_n_prints(shell, rank_by):
    shell.models["gpt2"] = TableModel(ending=True)
    walks = shell.json("complete", "a", "--seed", 1, "--n", 20)["choices"]
    walks.sort(key=lambda walk: -walk["logprob"] / (len(walk["token_ids"]) if rank_by == "mean" else 1))
    best = shell.json("complete", "a", "--seed", 1, "--n", 3, "--best-of", 20, "--rank-by", rank_by)
    assert best["choices"] == [walk | {"index": index} for index, walk in enumerate(walks[:3])]


def test_end_of_text_counts_but_is_not_in_the_text(shell):
    result = shell.json("complete", *scripted(shell, b"hi", end=True))
    (choice,) = result["choices"]
    assert (choice["text"], choice["token_ids"], choice["finish_reason"]) == ("hi", [104, 105, 266], "stop")
    assert result["usage"]["completion_tokens"] == 3


@pytest.mark.parametrize(
    ("data", "stops", "text", "drawn"),
    [
        ("a🙂b".encode(), [], "a🙂b", 6),
        ("a🙂".encode()[:-1], [], "a\ufffd", 4),
        (b"one. two", [". t"], "one", 6),
        (b"aaab", ["aab", "zzzzzz"], "a", 4),
        (b"one.", [". t"], "one.", 4),
        ("é’x".encode(), ["’"], "é", 5),
    ],
)
def test_streamed_text_is_the_text_of_the_json(shell, data, stops, text, drawn):
    arguments = (*scripted(shell, data), *(f"--stop={stop}" for stop in stops))
    (choice,) = shell.json("complete", *arguments)["choices"]
    assert (choice["text"], len(choice["token_ids"])) == (text, drawn)
    assert shell("complete", *arguments).out == text + "\n"


def test_text_is_printed_before_the_next_pass(shell):
    arguments, printed = scripted(shell, b"abc"), []
    model = shell.models["gpt2"]
    predict = model.predict
    model.predict = lambda *query: printed.append(shell.capsys.readouterr().out) or predict(*query)
    shell("complete", *arguments)
    assert printed == ["", "a", "b"]


def test_many_walks_are_printed_in_order(shell):
    arguments = ("a", "--seed", 1, "--n", 11, "--max-tokens", 4, "--top-k", 9)
    texts = [choice["text"] for choice in shell.json("complete", *arguments)["choices"]]
    assert shell("complete", *arguments).out.splitlines()[1::2] == texts


def test_an_escape_reaches_a_pipe_but_not_a_terminal(shell, monkeypatch):
    arguments = scripted(shell, b"\x1b]0;x\x07")
    assert shell("complete", *arguments).out == "\x1b]0;x\x07\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert shell("complete", *arguments).out == "\\x1b]0;x\\x07\n"
