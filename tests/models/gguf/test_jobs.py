"""The commands on a GGUF file."""

import gguf
import pytest

from tests.models.gguf.test_runtime import load
from tests.support.gguf_writer import sentencepiece_gguf, tiny_gguf
from tokenwalk.models.servers.gguf import Metadata

pytestmark = pytest.mark.gguf


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_the_commands_run_and_agree_on_a_logprob(shell, tmp_path, architecture):
    shell.models["gpt2"] = load(sentencepiece_gguf(tmp_path / "tiny.gguf", architecture, scale=0.2))
    listed = shell.json("next", "a", "--top", 269)["candidates"]
    assert len(listed) == 269
    logprob = next(each["logprob"] for each in listed if each["text"] == "<b>")
    assert shell.json("score", "a<b>")["tokens"][-1]["logprob"] == pytest.approx(logprob, abs=0.01)
    (tmp_path / "texts.csv").write_text("text\na b\n")
    for command in (
        ("complete", "a", "--chat", "--n", 70, "--max-tokens", 4),
        ("complete", "a", "--regex", "[ab]{3}"),
        ("odds", "a", "--match", "a", "--n", 20, "--max-tokens", 4),
        ("blame", "a", "bab", "--match", "a", "--n", 8, "--max-tokens", 4),
        ("why", "One. Two. Three.", "b"),
        ("search", "a", "--max-tokens", 2),
        ("rank", "a", "b", "ab"),
        ("diff", "a", "b"),
        ("surprisal", "texts.csv"),
        ("tokens", "a"),
    ):
        result = shell(*command)
        assert result.status == 0 and result.out, (command, result.err)
    assert "needs a local ONNX model" in shell.refusal("next", "a", "--layers")


def test_a_conversation_takes_the_files_own_sampler(shell, tmp_path):
    shell.models["gpt2"] = load(sentencepiece_gguf(tmp_path / "tiny.gguf", top_k=3))
    assert [shell.json("next", "a", *flags)["kept"] for flags in (["--chat"], [])] == [3, 269]


@pytest.mark.parametrize(("pre", "warnings"), [("", 1), ("default", 0), ("gpt-2", 0)])
@pytest.mark.parametrize("command", ["tokens", "next"])
def test_a_bpe_file_without_a_pre_tokenizer_is_warned_of(shell, tmp_path, command, pre, warnings):
    kinds = [gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * 3
    facts = Metadata("gpt2", ["</s>", "Ġ", "a", "Ġa"], kinds, 0, bos_token_id=0, merges=["Ġ a"], pre=pre)
    status, _, err = shell(command, "a a", "--model", tiny_gguf(tmp_path / "old.gguf", facts))
    assert status == 0 and err.count("old.gguf has no tokenizer.ggml.pre") == warnings


def test_a_conversation_never_draws_the_tokens_that_the_file_suppresses(shell, tmp_path):
    shell.models["gpt2"] = load(sentencepiece_gguf(tmp_path / "plain.gguf"))
    best = shell.json("next", "a", "--chat")["candidates"][0]
    shell.models["gpt2"] = load(sentencepiece_gguf(tmp_path / "tiny.gguf", suppressed=(best["id"],)))
    first = shell.json("next", "a", "--chat")["candidates"][0]
    assert (first["id"], first["logprob"]) == (best["id"], best["logprob"]) and first["sampler_probability"] < 1e-20
