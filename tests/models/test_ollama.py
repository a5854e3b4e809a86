import re
import warnings

import httpx2
import numpy as np
import pytest

import tokenwalk
from tests.support.conversations import CONVERSATIONS
from tests.support.gguf_writer import sentencepiece_gguf
from tests.support.ollama_server import SMOLLM2, ollama_server, smollm2
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.storage.formats import responses
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop
from tokenwalk.models.servers.ollama import NO_TEXT, RETOKENISED, UNSPELLED
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.rendering import rendered

pytestmark = pytest.mark.server

TOLERANCE = 0.25
PROSE = "Once upon a time, there was a little girl who lived in a village near the forest."
ANSWERED = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello! How can I help you today?"
GO_TEMPLATE = (
    "{{ range .Messages }}[{{ .Role }}]{{ .ToolName }}{{ .Content }}"
    "{{ range .ToolCalls }}{{ .Function.Name }}{{ .Function.Arguments }}{{ end }}[end]{{ end }}"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tiny = sentencepiece_gguf(tmp_path_factory.mktemp("gguf") / "tiny.gguf")
    smol = f'FROM {smollm2(tmp_path_factory.mktemp("smol"))}\nPARAMETER num_ctx 256\nPARAMETER stop "."'
    with ollama_server({"smol": smol, "tiny": f'FROM {tiny}\nTEMPLATE """{GO_TEMPLATE}"""'}) as server:
        yield server


@pytest.fixture(scope="module")
def remote(server):
    return Predictor(load_model(Choice(f"{server.url}/v1", served="smol")))


@pytest.fixture(scope="module")
def local():
    return Predictor(load_model(Choice(SMOLLM2, threads=1)))


def assert_agree(remote, local, ids):
    """The largest difference in logprob."""
    theirs, ours = remote.after(ids), local.after(ids)
    assert not theirs.borrowed
    difference = max(abs(theirs.logprob(token) - ours.logprob(token)) for token in theirs.top(20))
    assert difference < TOLERANCE
    assert theirs.unseen == pytest.approx(1 - np.exp(ours.logprobs()[theirs.top(20)]).sum(), abs=0.03)
    return difference


def test_several_models_are_listed(server):
    with pytest.raises(InputError, match=r"has 2 models. Give served one of: .*'smol:latest'"):
        load_model(Choice(server.url))


def test_the_vocabulary_is_smollm2s(server, remote, local):
    for name in ("digest", "ends", "beginning", "specials"):
        assert getattr(remote.vocabulary, name) == getattr(local.vocabulary, name)
    assert load_model(Choice.of(remote.model.identity, None)).identity == remote.model.identity
    with pytest.raises(InputError, match="gpt2 has not the vocabulary"):
        load_model(Choice(server.url, served="smol", tokenizer="gpt2"))


def test_logprobs_agree_with_the_local_engine(remote, local):
    """`pytest -s` shows the differences."""
    differences = []
    for text in (PROSE, "def fibonacci(n):\n    if n < 2:\n        return n\n", ANSWERED):
        ids = remote.vocabulary.encode(text, special=True)
        followed = [ids[:end] for end in range(1, len(ids) + 1) if not remote.after(ids[:end]).borrowed]
        assert len(followed) >= len(ids) - 2
        differences += [assert_agree(remote, local, each) for each in followed]
    print(f"{len(differences)} positions: largest {max(differences):.3f}, median {np.median(differences):.3f}")


def test_the_likeliest_token_may_be_the_end(remote, local):
    ids = local.vocabulary.encode(ANSWERED, special=True)
    assert_agree(remote, local, ids)
    assert remote.after(ids).top(1) == [local.vocabulary.end]


def test_parts_of_characters_are_left_out_and_keep_their_ranks(remote, local):
    ids = local.vocabulary.encode("日本語 日本語 日本語 日本語")
    assert_agree(remote, local, ids)
    theirs, ours = remote.after(ids), local.after(ids)
    part, whole = ours.top(2)
    assert "\ufffd" in local.vocabulary.pieces[part].decode(errors="replace")
    assert (theirs.caveat, theirs.logprob(part), theirs.top(1), theirs.rank(whole)) == (UNSPELLED, None, [whole], 2)
    inside = remote.after((*ids, part))
    assert (inside.seen, inside.caveat) == (0, NO_TEXT)


@pytest.mark.parametrize("parts", [("Once up", "on a"), ("Once", " t", "he"), ("Once u", "pon"), ("<|im_end|>",)])
def test_other_tokens_than_its_own_get_no_figures(remote, parts):
    ids = sum((remote.vocabulary.encode(part) for part in parts), ())
    after = remote.after(ids)
    assert (after.caveat, after.figures(after.top(1)[0])) == (RETOKENISED, (None, None, None))


def test_other_tokens_of_the_same_number_get_no_figures(remote):
    own = remote.vocabulary.encode("abababa")
    others = (remote.vocabulary.encode("abababa"[:cut]) + remote.vocabulary.encode("abababa"[cut:]) for cut in range(7))
    assert remote.after(next(ids for ids in others if ids != own and len(ids) == len(own))).borrowed


def test_commands_warn_and_give_null(server, remote):
    model = tokenwalk.load(server.url, served="smol")
    ids = remote.vocabulary.encode("Once up") + remote.vocabulary.encode("on a")
    with pytest.warns(match="other tokens"):
        step = model.next(ids=ids).to_dict()
    assert {(each["logprob"], each["rank"]) for each in step["candidates"]} == {(None, None)}
    assert step["unseen_mass"] is None
    with pytest.warns(match="other tokens"):
        (choice,) = model.complete(ids=ids, max_tokens=2, seed=1).choices
    assert (len(choice.token_ids), choice.logprob) == (2, None)
    with warnings.catch_warnings(action="ignore"):
        assert model.score("Say 日本語").logprob is None


def test_a_long_text_is_never_cut_by_the_server(remote, local):
    ids = local.vocabulary.encode(" ".join([PROSE] * 20))
    assert remote.model.context == 254
    assert_agree(remote, local, ids[:254])
    with pytest.raises(TokenwalkError, match="exceeds the context length"):
        remote.model.predict([Query(ids)], Stop())


def test_a_conversation_is_written_by_the_servers_template(remote, local):
    chat = Chat.of(("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Go"), ("assistant", "I"))
    assert remote.vocabulary.encode_chat(chat) == local.vocabulary.encode_chat(chat)
    assert_agree(remote, local, remote.vocabulary.encode_chat(chat))


def test_a_tool_call_and_its_answer_reach_the_template(server):
    template = load_model(Choice(server.url, served="tiny")).vocabulary.chat_template
    written = rendered(template, CONVERSATIONS["tool call"][0])
    assert written == '<s>[user]Tide?[end][assistant]tide{"port":"Brest"}[end][tool]tide2 m[end]'


@pytest.mark.parametrize("text", ["a a", " aa <b>é", "[USER]a<|im_end|> a"])
def test_sentencepiece_is_followed(server, text):
    tiny = Predictor(load_model(Choice(server.url, served="tiny")))
    ids = tiny.vocabulary.encode_opening(text, special=True)
    assert ids[0] == 1 and tiny.after(ids).seen and not tiny.after(ids).borrowed
    assert tiny.after(ids[1:]).borrowed


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/api/generate", "/api/chat", "/v1/chat/completions"])
def test_its_responses_import(server, path, stream):
    ask = "1. 日本\n2. 日本\n3. 日本\n4."
    body = {"model": "smol", "prompt": ask, "raw": True, "messages": [{"role": "user", "content": ask}]}
    options = {"num_predict": 5, "temperature": 0, "stop": ["@"]}
    body |= {"logprobs": True, "top_logprobs": 3, "options": options}
    body |= {"max_tokens": 5, "temperature": 0, "stop": ["@"]}  # /v1 does not read `options`
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=120) as client:
        reply = client.post(path, json=body | {"stream": stream}).text
    tree = responses.read(reply, pytest.fail)
    sent = {float(each) for each in re.findall(r'"logprob":([^,}]+)', reply)}
    assert len(tree.line) > 1 and {node.logprob for node in tree.line.nodes[1:]} <= sent
    assert path != "/api/generate" or tree.spell(tree.line.nodes).decode() == " 日本\n"


@pytest.mark.filterwarnings("ignore::tokenwalk.TokenwalkWarning")
def test_ollama_draws_a_request_that_is_written_for_openai(server):
    smol, tiny = (tokenwalk.load(server.url, served=name) for name in ("smol", "tiny"))
    question = [{"role": "user", "content": "What is the capital of France?"}]
    request = {"messages": question, "temperature": 0, "max_completion_tokens": 3}
    stepped, drawn = (smol.complete(messages=request, server_draws=each) for each in (False, True))
    assert drawn.choices[0].text == stepped.choices[0].text == "The capital of"
    assert (drawn.choices[0].finish_reason, drawn.usage) == ("length", stepped.usage)

    old_turns = [{"role": role, "content": "la " * 30} for role in ("user", "assistant")] * 6
    with pytest.raises(TokenwalkError, match="context"):  # where it would drop the old turns in silence
        smol.complete(messages=request | {"messages": old_turns + question}, server_draws=True)

    call = {"id": "c1", "type": "function", "function": {"name": "wind", "arguments": '{"town": "Bergen"}'}}
    answer = {"role": "tool", "tool_call_id": "c1", "content": "12 m/s"}
    called = request | {"messages": [*question, {"role": "assistant", "content": None, "tool_calls": [call]}, answer]}
    stepped, drawn = (tiny.complete(messages=called, max_tokens=1, server_draws=each) for each in (False, True))
    assert drawn.usage.prompt_tokens == stepped.usage.prompt_tokens

    (run,) = smol.odds(messages=question, n=1, max_tokens=1, server_draws=True).results
    assert run.answered_by["server_sampler"].items() >= {"temperature": 0.8, "top_k": 40, "top_p": 0.9}.items()
