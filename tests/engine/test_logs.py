import json
import math
import tracemalloc

import pytest
from pytest import approx

from tests.engine.test_responses import GEMINI, LIVE, OPENAI, VLLM, WRAPPED, drawn, entry, warned
from tokenwalk.engine.storage.formats import logs, replies, steps
from tokenwalk.models.errors import InputError
from tokenwalk.models.recording import conversation
from tokenwalk.models.text.chat import Chat


def choice(tokens, index=0):
    entries = [entry(token, logprob, (token, logprob), ("else", -5.0)) for token, logprob in tokens]
    message = {"content": "".join(token for token, _ in tokens)}
    return {"index": index, "finish_reason": "stop", "message": message, "logprobs": {"content": entries}}


def reply(*tokens):
    return {"model": "m", "choices": [choice(tokens)]}


def asking(text, **settings):
    return {"messages": [{"role": "user", "content": text}], **settings}


SURE = reply(("Paris", -0.01), (".", -0.02))
UNSURE = reply(("It", -0.1), (" is", -0.1), (" Zürich", -3.0), (".", -0.1))
WORDY = reply(*[(" la", -1.0)] * 6)  # its sum is the lowest, and no token of it is
THREE = (SURE, UNSURE, WORDY)
FORMS = {
    "plain": lambda response: response,
    "pair": lambda response: {"request": asking("Well?"), "response": response},
    "pair with more keys": lambda response: {"request": asking("Well?"), "response": response, "output": "Hi"},
    "pair of texts": lambda response: {"request": json.dumps(asking("Well?")), "response": json.dumps(response)},
    "pair with a list": lambda response: {"request": asking("Well?"), "response": [response]},
    "batch": lambda response: {"custom_id": "q", "response": {"status_code": 200, "body": response}, "error": None},
}


def write_log(path, *lines, encoding="utf-8", end="\n"):
    texts = (line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines)
    path.write_bytes("".join(text + end for text in texts).encode(encoding))
    return path


@pytest.fixture
def saved(tmp_path):
    return lambda *lines, **how: write_log(tmp_path / "log.jsonl", *lines, **how)


def listed(path, encoding=None):
    assert logs.is_log(path, encoding)
    responses = logs.read_log(path, encoding).responses
    return [(each.line, each.lowest.decode(), each.lowest_logprob, each.logprob) for each in responses]


ORDER = [(2, " Zürich", -3.0, approx(-3.3)), (3, " la", -1.0, -6.0), (1, ".", -0.02, approx(-0.03))]


@pytest.mark.parametrize("form", FORMS)
def test_responses_are_listed_by_their_least_likely_token_and_open_before_it(saved, form):
    path = saved(*map(FORMS[form], THREE))
    assert listed(path) == ORDER
    tree = logs.import_line(path, 2, pytest.fail)
    assert (tree.pieces[tree.cursor.next.token].decode(), tree.cursor.next.logprob) == (" Zürich", -3.0)
    assert conversation(tree.model) == (Chat.of(("user", "Well?")) if "pair" in form else None)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_log_is_read_as_people_save_it(saved, encoding, end):
    assert listed(saved(*THREE, encoding=encoding, end=end)) == ORDER


def test_a_line_in_another_encoding_is_named_until_that_is_given(saved):
    path = saved(*THREE, encoding="cp1252")
    ((cause, lines),) = logs.read_log(path).skipped.items()
    assert "encoding" in cause and list(lines) == [2] and listed(path, "cp1252") == ORDER


def test_bad_lines_are_named_and_the_rest_go_on(saved):
    failed = {"custom_id": "q", "response": None, "error": {"message": "Too long"}}
    bare = {"choices": [{"message": {"content": "Hi"}}]}
    chunk = {"choices": [{"delta": {"content": "Hi"}}]}
    path = saved("Log of Monday", SURE, "", failed, bare, UNSURE, chunk, "[1]", json.dumps(WORDY)[:-9])
    assert [line for line, *_ in listed(path)] == [6, 2]
    skipped = {line: cause for cause, lines in logs.read_log(path).skipped.items() for line in lines}
    causes = {1: "not JSON", 4: "Too long", 5: "no logprobs", 7: "chunk", 8: "no response", 9: "not JSON"}
    assert skipped.keys() == causes.keys() and all(causes[line] in skipped[line] for line in causes)
    for line, told in {3: "is empty", 4: "line 4 .*Too long", 10: "its last is 9"}.items():
        with pytest.raises(InputError, match=told):
            logs.import_line(path, line, pytest.fail)
    with pytest.raises(InputError, match=r'no response .* on line 1, .*"logprobs": true'):
        logs.read_log(saved(bare, bare))


ONE_RESPONSE = OPENAI | LIVE | VLLM | {name: json.dumps(each) for name, each in WRAPPED.items()}


def test_one_response_or_one_stream_is_no_log(saved):
    assert [name for name, text in ONE_RESPONSE.items() if logs.is_log(saved(text), None)] == []
    assert not logs.is_log(saved(LIVE["ollama stream"], LIVE["ollama stream"]), None)


def test_the_list_has_the_figures_of_the_tree_for_every_servers_response():
    compared = 0
    for text in ONE_RESPONSE.values():
        try:
            warned(text)
        except InputError:
            continue
        response = replies.read_response(text)
        for each in response.choices.values() if response else ():
            quick = steps.drawn_logprobs(each, cuts_names=response.cuts_names)
            full = steps.choice_steps(each, lambda _: None, cuts_names=response.cuts_names)
            expected = [(token.piece, known.get(token, [None])[0]) for token, known in full]
            assert [(piece, None if value == -math.inf else value) for piece, value in quick] == expected
            compared += 1
    assert compared > 25


def test_a_token_too_unlikely_to_have_a_logprob_comes_first(saved):
    assert listed(saved(UNSURE, reply(("a", -0.1), ("b", -9999.0))))[0] == (2, "b", -math.inf, None)


def test_the_choice_with_the_least_likely_token_is_the_one_opened(saved):
    two = {"choices": [choice([("a", -0.5), ("b", -0.1)]), choice([("a", -0.5), ("c", -4.0), ("d", -0.1)], 1)]}
    path = saved(SURE, two)
    tree = logs.import_line(path, 2, pytest.fail)
    assert listed(path)[0] == (2, "c", -4.0, approx(-4.6))
    assert (tree.spell(tree.cursor.path()), tree.spell(tree.line.nodes)) == (b"a", b"acd")


def test_an_echoed_prompt_is_not_ranked(saved):
    logprobs = {"tokens": ["A", " rare", " cat"], "token_logprobs": [None, -9.0, -1.0]}
    echo = {"choices": [{"text": "A rare cat", "finish_reason": "length", "logprobs": logprobs}]}
    path = saved(echo | {"usage": {"prompt_tokens": 2}}, SURE)
    tree = logs.import_line(path, 1, lambda _: None)
    assert listed(path)[0] == (1, " cat", -1.0, -1.0) and tree.spell(tree.cursor.path()) == b"A rare"


def test_a_logged_request_gives_what_can_be_used_of_it(saved):
    contents = [{"role": "user", "parts": [{"text": "Hi"}]}]
    path = saved(
        {"request": asking("Hi", top_p=0.5), "response": SURE},
        {"request": {"contents": contents, "generationConfig": {"topP": 0.5}}, "response": GEMINI},
        {"request": asking("Hi", top_p=0.5, mirostat=2), "response": SURE},
        {"request": {"url": "/v1"}, "response": SURE},
    )
    said = []
    trees = [logs.import_line(path, line, said.append) for line in (1, 2, 3, 4)]
    assert [tree.spell(tree.line.nodes).startswith(b"user:\nHi\n") for tree in trees] == [True, True, True, False]
    assert [tree.sampler.saved().get("top-p") for tree in trees] == [0.5, 0.5, None, None]
    assert len(said) == 2 and "mirostat" in said[0] and "request is left out" in said[1] and drawn(trees[3])


def test_a_line_that_changed_since_it_was_listed_is_not_opened(saved):
    log = logs.read_log(saved(*THREE))
    assert log.is_current(log.path) and not log.is_current(saved(UNSURE, SURE))
    with pytest.raises(InputError, match="has changed"):
        logs.import_line(log.path, 2, pytest.fail, listed=log.responses[0])


def test_the_limits(saved, monkeypatch):
    monkeypatch.setattr(logs, "LONGEST_LINE", len(json.dumps(UNSURE)))
    log = logs.read_log(path := saved(SURE, WORDY, UNSURE))
    assert [each.line for each in log.responses] == [3, 1] and "over the limit" in next(iter(log.skipped))
    monkeypatch.setattr(logs, "LARGEST_LOG", 100)
    with pytest.raises(InputError, match="over the limit"):
        logs.is_log(path, None)


def test_memory_follows_the_list_and_not_the_file(saved):
    path = saved(*[{"request": asking("Long. " * 2000), "response": SURE}] * 500)
    tracemalloc.start()
    try:
        assert len(logs.read_log(path).responses) == 500
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


def test_one_response_and_a_cut_line_are_a_log(saved):
    path = saved(SURE, '{"request": {"mo')
    assert len(listed(path)) == 1 and [list(lines) for lines in logs.read_log(path).skipped.values()] == [[2]]


@pytest.mark.parametrize(
    "beside",
    [
        asking("Well?", model_parameters={"temperature": 0.2}, call_type="completion"),
        asking("Well?", temperature=0.2),
        {"input": "Well?", "params": {"temperature": 0.2}},
        {"request_body": json.dumps(asking("Well?", temperature=0.2))},
    ],
)
def test_a_gateway_s_record_gives_its_prompt_and_settings(tmp_path, beside):
    write_log(tmp_path / "log.jsonl", *[beside | {"response": response} for response in THREE])
    tree = logs.import_line(tmp_path / "log.jsonl", 2, pytest.fail)
    assert conversation(tree.model).messages == Chat.of(("user", "Well?")).messages
    assert tree.sampler.value("temperature") == 0.2


@pytest.mark.parametrize("beside", [{"inputs": {"q": "Well?"}}, {"kwargs": asking("Well?")}, {"user_query": "Well?"}])
def test_a_request_in_an_unknown_layout_is_refused_unless_the_prompt_is_given(tmp_path, beside):
    write_log(tmp_path / "log.jsonl", *[beside | {"response": response} for response in THREE])
    with pytest.raises(InputError, match=f"its request seems to be in '{next(iter(beside))}'"):
        logs.import_line(tmp_path / "log.jsonl", 2, pytest.fail)
    assert b"Well?" in logs.import_line(tmp_path / "log.jsonl", 2, pytest.fail, prompt="Well?").pieces.values()
