"""Real llama.cpp, on tiny random files and on GPT-2 and SmolLM2."""

import random
import threading

import gguf
import numpy as np
import pytest

from tests.support.gguf_writer import SMOLLM2, gpt2_gguf, sentencepiece_gguf, smollm2_gguf, tiny_gguf
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import Choice, load_model, load_vocabulary, vocabulary_digest
from tokenwalk.models.model import Query, Stop, Stopped
from tokenwalk.models.servers.gguf import Metadata

pytestmark = pytest.mark.gguf


def load(path):
    return load_model(Choice(str(path), threads=1))


def logits(model, *queries):
    return np.array([each.logits for each in model.predict(queries, Stop())])


def logprobs(model, *queries):
    rows = logits(model, *queries).astype(np.float64)
    return rows - np.logaddexp.reduce(rows, axis=1, keepdims=True)


@pytest.fixture
def prose(pytestconfig):
    return (pytestconfig.rootpath / "tests/models/prose.txt").read_text()


def test_gpt2_in_f32_is_the_onnx_model(gpt2, prose):
    model, ids = load(gpt2_gguf("f32")), gpt2.vocabulary.encode_opening(prose)
    assert model.vocabulary.digest == gpt2.vocabulary.digest and model.vocabulary.encode_opening(prose) == ids
    assert (model.context, model.vocabulary.ends, model.identity.precision) == (1024, {50256}, "F32")
    queries = [Query(ids[:100], 100), *(Query(ids[:length]) for length in (101, 102, 50))]
    onnx, ours = logprobs(gpt2, *queries), np.concatenate([logprobs(model, query) for query in queries])
    print("largest difference", worst := np.abs(ours - onnx)[onnx > np.log(0.01)].max())
    assert worst < 0.05


def test_smollm2_has_its_checkpoints_vocabulary_and_template(prose, monkeypatch):
    name = str(smollm2_gguf("Q4_0"))
    ours, digest = load_vocabulary(Choice(name)), vocabulary_digest(Choice(name))
    monkeypatch.delenv("TOKENWALK_CACHE_DIR")
    theirs = load_vocabulary(Choice(SMOLLM2))
    assert digest == ours.digest == theirs.digest and ours.end == theirs.end
    for text in (prose, "12345 é 🦙\n\n\t x", "a <|im_end|> b"):
        assert ours.encode_chat(text) == theirs.encode_chat(text)
    with pytest.raises(InputError, match=r"no token for character 3 of the text, U\+0004"):
        ours.encode("é \x04")


def test_sentencepiece_opens_only_a_text_with_a_space(file):
    vocabulary = load_vocabulary(Choice(str(file)))
    assert vocabulary.spell(vocabulary.encode_opening("aé")) == "<s> aé".encode()
    assert vocabulary.spell(vocabulary.encode("aé")) == "aé".encode()
    assert vocabulary.ends == {2, 3}
    assert vocabulary.spell(vocabulary.encode_chat("a")) == b"<s>[USER] a<|im_end|>"
    assert 4 not in vocabulary.encode("[USER]") and vocabulary.encode("[USER]", special=True) == (4,)


def test_a_chat_begins_as_llama_server_begins_it_though_the_template_does_not(tmp_path):
    path = sentencepiece_gguf(tmp_path / "bare.gguf", template="[USER]{{ messages[0].content }}")
    assert load_vocabulary(Choice(str(path))).encode_chat("a")[:2] == (1, 4)


def test_padding_is_spelled_as_the_onnx_model_spells_it(tmp_path):
    kinds = [gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * 3 + [gguf.TokenType.UNUSED]
    facts = Metadata("gpt2", ["</s>", "Ġ", "a", "Ġa", "[PAD4]"], kinds, 0, bos_token_id=0, merges=["Ġ a"])
    vocabulary = load_vocabulary(Choice(str(tiny_gguf(tmp_path / "padded.gguf", facts))))
    assert vocabulary.pieces == [b"</s>", b" ", b"a", b" a", b"<unused 4>"]


def test_sentencepiece_needs_no_pre_tokenizer(file):
    assert load_vocabulary(Choice(str(file))).caveat == ""


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mamba", "lfm2"])
def test_wandering_through_a_tree_gives_what_each_text_gives_alone(tmp_path, architecture):
    """The texts outnumber the sequences and outweigh the cells, so the cache evicts and the window forgets."""
    from llama_cpp import Llama

    path = sentencepiece_gguf(tmp_path / "tiny.gguf", architecture, context=1024, scale=0.2)
    model, chance, texts = load(path), random.Random(0), [(1,)]
    alone = Llama(str(path), n_ctx=512, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    worst, without_start = 0, []

    def rows_alone(ids):
        alone.reset()
        alone.eval(ids)
        return alone.scores[: len(ids)].copy()

    for _ in range(80):
        queries = []
        for _ in range(chance.choice([1, 1, 3, 12])):
            text = chance.choice(texts[-30:])
            start = text if chance.random() < 0.6 else text[: chance.randrange(len(text) + 1)]
            texts.append((*start, *chance.choices(range(5, 260), k=chance.choice([1, 1, 2, 30, 150])))[:300])
            queries.append(Query(texts[-1], min(len(texts[-1]), chance.choice([1, 1, 4]))))
        ids, rows = queries[-1].ids, queries[-1].rows
        right = rows_alone(ids)[-rows:]
        worst = max(worst, np.abs(logits(model, *queries)[-rows:] - right).max())
        without_start.append(np.abs(rows_alone(ids[-2:])[-1] - right[-1]).max())
    print(architecture, "largest difference", worst, "without the text's start", np.median(without_start))
    assert worst < 0.01 and np.median(without_start) > 1


def test_a_window_that_llama_cpp_has_overwritten_is_read_again(tmp_path):
    model = load(sentencepiece_gguf(tmp_path / "tiny.gguf", "gemma2", context=1024, scale=0.2))
    chance = random.Random(0)
    text = tuple(chance.choices(range(5, 260), k=1000))
    logits(model, Query((1,) * 100))  # once it is evicted, llama.cpp writes from here on, into the next text
    early = logits(model, Query(text[:50]))

    def tokens_for(ids):
        before = model.process.call("work")[1]
        return logits(model, Query(ids)), model.process.call("work")[1] - before

    logits(model, Query(text))
    for _ in range(2 + model.room // 1000):  # other texts fill the cache, while this one stays in use
        logits(model, Query(tuple(chance.choices(range(5, 260), k=1000))))
        text = (*text, 5)
        assert tokens_for(text)[1] == 1
    again, computed = tokens_for(text[:50])
    assert computed == 50 and again == pytest.approx(early, abs=0.01)


def test_going_back_and_siblings_take_one_pass_each(file):
    model, prompt = load(file), tuple(range(5, 105))
    logits(model, Query(prompt))
    logits(model, Query(prompt[:50]))
    logits(model, *(Query((*prompt, token)) for token in range(64)))
    assert model.process.call("work") == (3, 100 + 1 + 64)


def test_the_cache_grows_for_a_long_text_and_changes_no_figure(tmp_path):
    model = load(sentencepiece_gguf(tmp_path / "long.gguf", context=1 << 20, scale=0.2))
    ids = tuple(random.Random(0).choices(range(5, 260), k=6000))
    before = logits(model, Query(ids[:20]))
    assert model.context == 1 << 20 and len(logits(model, Query(ids, 3))) == 3
    assert logits(model, Query(ids[:20])) == pytest.approx(before, abs=0.05)


def test_a_stop_ends_a_long_pass_and_the_model_goes_on():
    model, stop = load(smollm2_gguf("Q8_0")), Stop()
    process = model.process.start().process
    threading.Timer(0.05, stop.set).start()
    with pytest.raises(Stopped):
        model.predict([Query(tuple(range(100, 1100)))], stop)
    assert model.process.call("work") == (0, 0) and process.poll() is None
    ids = model.vocabulary.encode_opening("Once upon a")
    in_fp32 = pytest.approx([-1.99], abs=model.can.noise)
    assert logprobs(model, Query(ids))[0, model.vocabulary.encode(" time")] == in_fp32
