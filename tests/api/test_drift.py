"""`diff --cases` and `diff --along`."""

import json
import math
import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.support.fake_server import FakeServer
from tests.support.table_model import TableModel, chat_model, vocabulary_of
from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.jobs.diff import readings
from tokenwalk.engine.jobs.diff.drift import divergence
from tokenwalk.models.model import Prediction
from tokenwalk.models.text.chat import chat_template

B = ("--model-b", "distilgpt2")
TABLE = '["I"]\nlike = 1\n["I like"]\ntea = {}\ncoffee = {}\n["tea"]\n"." = 1\n["coffee"]\n"." = 1\n'


@pytest.fixture
def cases(tmp_path):
    rows = [{"id": "once", "prompt": "Once"}, {"prompt": " the cat"}, {"prompt": "Once upon", "reply": "a time"}]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return ("--cases", tmp_path / "cases.jsonl")


def tables(tmp_path, *weights):
    for name, pair in zip("ab", weights, strict=True):
        (tmp_path / f"{name}.toml").write_text(TABLE.format(*pair))
    return ("--model", tmp_path / "a.toml", "--model-b", tmp_path / "b.toml")


def test_each_token_has_the_figures_of_its_own_place(shell, cases):
    result = shell.json("diff", *cases, *B, "--max-tokens", 4)
    assert [case["id"] for case in result["cases"]] == ["once", "2", "3"]
    kls, agreeing = [], []
    for case, prompt in zip(result["cases"], ["Once", " the cat", "Once upon"], strict=True):
        ids = shell.models["gpt2"].vocabulary.encode(prompt)
        for token in case["tokens"]:
            a, b = (shell.models[name].logits(ids).astype(float) for name in ("gpt2", "distilgpt2"))
            a, b = a - np.logaddexp.reduce(a), b - np.logaddexp.reduce(b)
            kls.append((np.exp(a) * (a - b)).sum() / math.log(2))
            agreeing.append(a.argmax() == b.argmax())
            expected = [a[token["id"]], b[token["id"]], kls[-1], b.argmax()]
            assert [token[key] for key in ("logprob_a", "logprob_b", "kl_bits", "top_b")] == approx(expected, abs=1e-5)
            ids += (token["id"],)
    assert len(kls) == 10 and (result["mean_kl_bits"], result["same_top"]) == approx((np.mean(kls), np.mean(agreeing)))
    assert result["cases"][2]["reply"] == " a time" and all(case["same_prompt"] for case in result["cases"])


@pytest.mark.parametrize("stop", [(), ("--stop", "a")])
def test_both_replies_are_the_greedy_ones(shell, stop):
    (case,) = shell.json("diff", "Once", "--along", *B, *stop)["cases"]
    for key, model in (("reply", "gpt2"), ("reply_b", "distilgpt2")):
        greedy = shell.json("complete", "Once", "--temperature", 0, "--model", model, *stop)["choices"][0]
        assert case[key] == greedy["text"]


def test_the_report_marks_the_place_and_the_end_of_the_text_counts(shell, tmp_path):
    models = tables(tmp_path, (3, 1), (1, 3))
    result = shell.json("diff", "I", "--along", *models)
    (case,) = result["cases"]
    assert (case["first_difference"], case["reply"], case["reply_b"]) == (1, " like tea.", " like coffee.")
    assert (result["mean_kl_bits"], result["same_top"]) == approx((math.log2(3) / 2 / 4, 3 / 4))
    lines = [" ".join(line.split()) for line in shell("diff", "I", "--along", *models).out.splitlines()]
    assert lines[0] == "Both models were given the same ids."
    assert {'1 " like" A " tea.<end>"', 'B " coffee.<end>"', '1 " like" ·tea 75.0% 25.0% 0.792 ·coffee'} <= set(lines)


def test_a_token_that_b_rules_out_makes_the_kl_infinite(shell, tmp_path):
    result = shell.json("diff", "I", "--along", *tables(tmp_path, (3, 1), (0, 1)))
    assert (result["mean_kl_bits"], result["kl_infinite"]) == (None, True)
    assert result["cases"][0]["tokens"][1]["impossible_b"]


def test_a_model_does_not_differ_from_itself(shell, cases):
    result = shell.json("diff", "Once", "--along", "--model-b", "gpt2")
    assert (result["mean_kl_bits"], result["same_top"], result["cases"][0]["first_difference"]) == (0, 1, None)
    assert "give --model-b" in shell.refusal("diff", *cases)


def test_another_template_is_shown_before_anything_else(shell):
    a, b = chat_model(), chat_model()
    source = "system\nBe a dog<|end|>{% for m in messages %}{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}assistant\n"
    b.vocabulary = replace(b.vocabulary, chat_template=chat_template(source, {}))
    shell.models |= {"gpt2": a, "distilgpt2": b}
    result = shell.json("diff", "--chat", "Once", "--along", *B, "--max-tokens", 3)
    (case,) = result["cases"]
    assert not case["same_prompt"] and result["mean_kl_bits"] > 0.1  # though the weights are the same
    first, in_a, in_b, *_ = shell("diff", "--chat", "Once", "--along", *B, "--max-tokens", 3).out.splitlines()
    assert "different ids" in first and f"at token {case['prompt_difference']['index']}" in first
    assert in_a.startswith('  A has " cat<|end|>') and in_b.startswith('  B has " dog<|end|>')
    shell.models["distilgpt2"].vocabulary = replace(b.vocabulary, chat_template=None)
    assert "distilgpt2 has no chat template" in shell.refusal("diff", "--chat", "Once", "--along", *B)


def test_a_request_s_length_applies_and_its_temperature_does_not(shell, tmp_path):
    shell.models["gpt2"] = shell.models["distilgpt2"] = chat_model()
    request = {"messages": [{"role": "user", "content": "Once"}], "max_tokens": 2, "temperature": 2}
    (tmp_path / "request.json").write_text(json.dumps(request))
    (case,) = shell.json("diff", "--along", "--messages", tmp_path / "request.json", *B)["cases"]
    assert len(case["tokens"]) == 2 and case["first_difference"] is None
    assert shell.json("diff", "--along", "--messages", tmp_path / "request.json", " a", *B)["cases"][0]["reply"] == " a"


class Restless(TableModel):
    """Its logits change in a long pass, as llama.cpp's do."""

    def predict(self, queries, stop):
        scale = 1 if sum(query.rows for query in queries) < 64 else 1.2
        return [Prediction(each.logits * scale) for each in super().predict(queries, stop)]


def test_the_noise_floor_is_what_the_shape_of_a_batch_changes(shell):
    assert shell.json("diff", "Once", "--along", *B)["noise"] == {"tokens": 16, "mean_kl_bits": 0, "same_top": 1}
    shell.models |= {"gpt2": TableModel(name="gpt2", context=128), "distilgpt2": Restless(name="gpt2", context=128)}
    short = shell.json("diff", "Once", "--along", *B)
    assert short["mean_kl_bits"] == 0 and short["noise"]["mean_kl_bits"] > 0.001
    assert "about as little as from itself" in shell("diff", "Once", "--along", *B, "--max-tokens", 64).out


def test_rounds_change_no_figure_and_one_model_is_loaded_at_a_time(shell, cases, monkeypatch):
    whole, alive, loads = shell.json("diff", *cases, *B), weakref.WeakSet(), []

    def load(choice, progress):
        assert not alive
        loads.append(choice.name)
        alive.add(model := TableModel(name=choice.name))
        return model

    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_model", load)
    monkeypatch.setattr(readings, "ROUND_BYTES", 7 * 4 * len(shell.models["gpt2"].vocabulary))
    assert shell.json("diff", *cases, *B) | {"noise": None} == whole | {"noise": None}
    assert loads == ["gpt2", "distilgpt2"] * 5  # 34 tokens, 7 in a round


@pytest.mark.slow
def test_memory_does_not_grow_with_the_vocabulary_times_the_tokens(shell):
    vocabulary = vocabulary_of([b"a", b" b", *(b"%d" % number for number in range(20_000)), b"."])
    logits = np.random.default_rng(1).normal(size=len(vocabulary)).astype(np.float32)
    for name in ("gpt2", "distilgpt2"):
        shell.models[name] = model = TableModel(vocabulary, context=4096, name=name)
        model.logits = lambda ids: logits.copy()

    def peak(tokens):
        tracemalloc.start()
        shell.json("diff", "a", " b" * tokens, "--along", *B)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(700) - peak(300) < 400 * logits.nbytes / 10


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.floats(0, 4))
def test_the_bound_from_top_lists_never_exceeds_the_kl(seed, top_a, top_b, distance):
    random = np.random.default_rng(seed)
    first = random.normal(size=12) * 3
    whole = [Distribution(Prediction(np.float32(x))) for x in (first, first + random.normal(size=12) * distance)]

    def listed(distribution, top):
        logprobs = np.full(12, -np.inf, np.float32)
        logprobs[distribution.top(top)] = distribution.logprobs()[distribution.top(top)]
        return Distribution(Prediction(logprobs, max(1 - float(np.exp(logprobs).sum()), 0)))

    exact = divergence(*whole).bits
    for a, b in ((listed(whole[0], top_a), listed(whole[1], top_b)), (whole[0], listed(whole[1], top_b))):
        assert not divergence(a, b).exact and 0 <= divergence(a, b).bits <= exact + 1e-4
    assert divergence(listed(whole[0], 12), listed(whole[1], 12)).bits == approx(exact, abs=1e-3)


def test_a_token_that_only_a_lists_counts_toward_the_bound():
    a = Distribution(Prediction(np.float32([math.log(0.9), math.log(0.05), -np.inf, -np.inf]), 0.05))
    b = Distribution(Prediction(np.float32([-np.inf, math.log(0.5), math.log(0.45), -np.inf]), 0.05))
    assert divergence(a, b).bits > 2.5  # 90% in A, and at most 5% in B


def test_a_server_s_kl_is_a_bound(shell):
    with FakeServer() as a, FakeServer() as b:
        result = shell.json("diff", " the", "--along", "--max-tokens", 2, "--model", a.url, "--model-b", b.url)
    assert (result["mean_kl_bits"], result["same_top"]) == (None, 1) and result["mean_kl_bits_at_least"] < 1e-6
    assert all(each["kl_bits"] is None and each["kl_bits_at_least"] < 1e-6 for each in result["cases"][0]["tokens"])


def test_bad_input_is_refused_by_its_cause(shell, cases, tmp_path):
    assert "goes with --along or --cases" in shell.refusal("diff", "a", "b", "--max-tokens", 3)
    assert "column `reply`" in shell.refusal("diff", "a", "b", *cases, *B)
    assert "--served-b applies" in shell.refusal("diff", *cases, *B, "--served-b", "x")
    (tmp_path / "odd.jsonl").write_text('{"prompt": "Once", "reply": ["a"]}')
    assert "line 1: reply must be a string" in shell.refusal("diff", "--cases", tmp_path / "odd.jsonl", *B)
    shell.models["distilgpt2"] = TableModel(name="distilgpt2", context=8)
    assert "line 1: under distilgpt2 the prompt and its reply have 17" in shell.refusal("diff", *cases, *B)
    assert shell.json("diff", *cases, *B, "--keep", 1)["mean_kl_bits"] > 0
    shell.models["distilgpt2"] = TableModel(vocabulary_of([b"x", b"."]))
    shell.models["gpt2"].asked.clear()
    assert "different vocabularies" in shell.refusal("diff", *cases, *B) and not shell.models["gpt2"].asked
