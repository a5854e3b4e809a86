import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import tokenwalk
from tests.support.conversations import CONVERSATIONS, TEMPLATE
from tests.support.fake_server import Reply, Request
from tests.support.fake_vllm import FakeVllm
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Passage, score
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop
from tokenwalk.models.servers import vllm

RECORDED = {
    case["case"]: case
    for case in map(json.loads, (Path(__file__).parents[1] / "fixtures/vllm-replies.jsonl").read_text().splitlines())
}
ONCE_UPON_A = (7454, 2402, 257)


@pytest.fixture(scope="module")
def local():
    return load_model(Choice("gpt2", threads=1))


@pytest.fixture
def server(local):
    with FakeVllm(model=local) as server:
        yield server


def connected(server, **choice):
    model = load_model(Choice(server.url, **choice))
    server.requests.clear()
    return model


def scores(model, ids, first=1):
    return list(score(Predictor(model), [Passage(ids, first, 0)], Sampler()))


def assert_within(ours, theirs, key=""):
    """The stand-in leaves out fields, but no token, and what it does say is what vLLM said."""
    if isinstance(ours, dict):
        assert key not in ("top_logprobs", "prompt_logprobs") or ours.keys() == theirs.keys()
        for name, value in ours.items():
            assert_within(value, theirs[name], name)
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_within(*pair, key)
    else:
        assert ours == (approx(theirs, abs=1e-3) if isinstance(ours, float) else theirs)


@pytest.mark.parametrize("name", sorted(RECORDED.keys() - {"as users save it"}))
def test_the_stand_in_answers_as_vllm_did(local, name):
    case = RECORDED[name]
    stand_in = FakeVllm(model=local, key="secret" if name == "a wrong key" else None)
    reply = stand_in.answer(Request(case["path"], {}, case["request"]))
    assert reply.status == case["status"] and reply.body
    assert_within(reply.body, case["reply"])


def test_vllms_own_replies_are_read(server):
    server.max_logprobs = 3
    model = connected(server)
    server.fault = lambda request: Reply(200, RECORDED["a batch"]["reply"])
    first, second = model.predict([Query((7454,)), Query((7454, 2402))], Stop())
    assert (first.logits[262], second.logits[257]) == approx((-2.83734, -0.93787), abs=1e-5)
    server.fault = lambda request: Reply(200, RECORDED["prompt logprobs"]["reply"])
    upon, a = scores(model, ONCE_UPON_A)
    assert (upon.figures[:2], a.figures[:2]) == (approx((-8.05328, 286), abs=1e-5), approx((-0.93787, 1), abs=1e-5))


@pytest.mark.parametrize("cap", [20, 500])
def test_siblings_go_in_one_request_with_as_many_logprobs_as_are_allowed(server, local, cap):
    server.max_logprobs = cap
    model, texts = connected(server), [(*ONCE_UPON_A, token) for token in (640, 1728, 564)]
    for theirs, ours in zip(Predictor(model).after_each(texts), Predictor(local).after_each(texts), strict=True):
        top = theirs.top(1000)
        assert len(top) == cap == model.can.top
        assert theirs.logprobs()[top] == approx(np.sort(ours.logprobs())[: -cap - 1 : -1], abs=1e-3)
        assert theirs.unseen == approx(1 - np.exp(ours.logprobs()[top]).sum(), abs=1e-4)
    assert [body["prompt"] for body in server.completions] == [list(map(list, texts))]


def test_a_text_is_scored_in_one_request_with_true_ranks(server, local):
    model = connected(server)
    ids = local.vocabulary.encode("The lighthouse keeper isn’t in 日本 today. " * 3)
    theirs, ours = scores(model, ids), scores(local, ids)
    assert len(ids) > model.batch and len(server.completions) == 1
    assert [each.figures.logprob for each in theirs] == approx([each.figures.logprob for each in ours], abs=1e-3)
    assert [each.figures.rank for each in theirs] == approx([each.figures.rank for each in ours], rel=1e-3)
    assert [each.removed_by for each in theirs] == ["top-k" if each.figures.rank > 20 else None for each in ours]


def test_the_methods_give_the_local_results(server):
    def figures(model):
        scored = model.score(" lighthouse keeper", after="The").rows()
        ranked = model.rank("Once upon a", [" time", " certain lighthouse"]).rows()
        walks = model.complete("The dog", seed=1, top_k=5, n=2, max_tokens=3).rows()
        return [each["logprob"] for each in scored + ranked + walks]

    assert figures(tokenwalk.load(f"{server.url}/v1")) == approx(figures(tokenwalk.load("gpt2", threads=1)), abs=1e-3)
    assert sum("prompt_logprobs" in body for body in server.completions) == 2


def test_a_long_text_gets_fewer_alternatives_and_a_request_for_each_window(server, monkeypatch):
    monkeypatch.setattr(vllm, "MOST_LOGPROBS", 50)
    server.n_ctx = 11
    model = connected(server)
    assert all(each.figures.rank for each in scores(model, tuple(range(300, 317))))
    assert [(len(*body["prompt"]), body["prompt_logprobs"]) for body in server.completions] == [(9, 4)] * 3


def test_nothing_is_unknown_with_the_whole_vocabulary(server, local):
    server.max_logprobs = -1
    model = connected(server)
    assert not model.can.partial
    assert scores(model, ONCE_UPON_A[:2])[0].figures == approx(scores(local, ONCE_UPON_A[:2])[0].figures, abs=1e-3)


@pytest.mark.parametrize("root", ["{folder}", "models/gpt2", "~", "toy", "../gpt2"])
def test_a_path_that_the_server_names_is_never_read(server, tmp_path, monkeypatch, root):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models/gpt2").mkdir(parents=True)
    server.root = root.format(folder=tmp_path)
    with pytest.raises(InputError, match=r"loaded its model from the path .* give tokenizer"):
        load_model(Choice(server.url))
    model = load_model(Choice(server.url, tokenizer="gpt2"))
    assert load_model(Choice.of(model.identity, None)).identity == model.identity


def test_a_vocabulary_that_the_server_does_not_share_is_refused(server):
    server.fault = lambda request: Reply(200, {"tokens": [1, 2]}) if request.path == "/tokenize" else None
    with pytest.raises(InputError, match="does not tokenise as openai-community/gpt2 does"):
        load_model(Choice(server.url))


@pytest.mark.parametrize("shift", [-100, 10])
def test_logits_in_place_of_logprobs_are_refused(server, shift):
    def shifted(request):
        reply = server.answer(request)
        for choice in reply.body.get("choices", []):
            (top,) = choice["logprobs"]["top_logprobs"]
            top |= {name: logprob + shift for name, logprob in top.items()}
        return reply

    server.fault = shifted
    with pytest.raises(TokenwalkError, match="no logprobs of a distribution"):
        load_model(Choice(server.url))


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_conversation_is_written_by_the_servers_template(server, local, monkeypatch, name):
    monkeypatch.setattr(vllm, "vocabulary_of", lambda *_: replace(local.vocabulary, chat_template=lambda chat: "own"))
    server.template = TEMPLATE
    chat, expected = CONVERSATIONS[name]
    assert connected(server).vocabulary.encode_chat(chat) == local.vocabulary.encode(expected)
