"""Where a file comes from, and what happens when it or llama.cpp fails."""

import gc
import hashlib
import json
import os
import signal

import gguf
import numpy as np
import pytest
from huggingface_hub import constants

from tests.models.gguf.test_runtime import load, logits
from tests.support.gguf_writer import sentencepiece_gguf
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.gguf.process import Process
from tokenwalk.models.load import Choice, vocabulary_digest
from tokenwalk.models.model import Query

pytestmark = pytest.mark.gguf
QUERY = Query((1, 9, 10))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"<!DOCTYPE html>", "is not a GGUF file: it starts with b'<!DOCTYPE"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (lambda data: data[:2000], "cut short, damaged or unsupported"),
        (lambda data: data[:-2000], "not within the file bounds"),
        (lambda data: data.replace(b"llama", b"\x1b[2Ja", 1), "unknown model architecture: ' [2Ja'"),
        (lambda data: data[:-4096] + np.full(1024, np.nan, np.float32).tobytes(), "its weights are damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error_and_no_log(file, capfd, damage, cause):
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(TokenwalkError) as caught:
        load(file)
    assert cause in str(caught.value) and str(file) in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_a_file_that_makes_llama_cpp_abort_is_an_error(file, capfd):
    reader = gguf.GGUFReader(file, "r+")
    reader.fields["llama.block_count"].parts[-1][0] = 100_000
    reader.data.flush()
    with pytest.raises(TokenwalkError, match=r"llama.cpp crashed on .*tiny.gguf: .*GGML_ASSERT.*\(Aborted\)"):
        load(file)
    assert capfd.readouterr() == ("", "")


def test_an_embedding_model_is_refused(file):
    with pytest.raises(InputError, match="it predicts no next token"):
        load(sentencepiece_gguf(file, causal=False))


def test_a_split_model_is_one_model_and_needs_every_part(file, tmp_path):
    sentencepiece_gguf(tmp_path / "split.gguf", scale=0.2, tensors_per_file=6)
    first, second = sorted(tmp_path.glob("split-*"))
    model = load(first)
    assert (logits(model, QUERY) == logits(load(file), QUERY)).all()
    assert model.identity.revision == hashlib.sha256(first.read_bytes() + second.read_bytes()).hexdigest()
    second.unlink()
    with pytest.raises(InputError, match=r"split-00002-of-00002.gguf: No such file"):
        load(first)


def test_a_file_larger_than_memory_is_refused_with_the_figures(file):
    os.truncate(file, 4 * 10**12)
    with pytest.raises(InputError, match=r"needs 4,000.0 GB of memory, and there are"):
        load(file)


def test_after_a_crash_the_next_call_starts_llama_cpp_again(file):
    model = load(file)
    before, child = logits(model, QUERY), model.process.start().process
    child.send_signal(signal.SIGSTOP)
    with pytest.raises(TokenwalkError, match="killed, as happens when memory runs out"):
        model.process.call("answer", [QUERY], waiting=child.kill)
    assert (logits(model, QUERY) == before).all()


def test_an_interrupted_call_leaves_no_answer_for_the_next(file):
    def interrupt():
        raise KeyboardInterrupt

    model = load(file)
    before = logits(model, QUERY)
    model.process.start().process.send_signal(signal.SIGSTOP)
    with pytest.raises(KeyboardInterrupt):
        model.process.call("answer", [Query((1, 2))], waiting=interrupt)
    assert (logits(model, QUERY) == before).all()


def test_a_model_that_is_let_go_ends_its_process(file):
    model = load(file)
    child = model.process.start().process
    del model
    gc.collect()
    assert child.poll() is not None


def test_a_model_is_known_by_its_files_hash_and_refuses_to_go_on_with_another(file):
    model = load(file)
    assert model.identity.revision == hashlib.sha256(file.read_bytes()).hexdigest()
    sentencepiece_gguf(file, seed=1)
    with pytest.raises(TokenwalkError, match="has changed since it was loaded"):
        logits(model, QUERY)
    assert load(file).identity.revision == hashlib.sha256(file.read_bytes()).hexdigest() != model.identity.revision


def test_a_vocabularys_digest_is_worked_out_once(file, monkeypatch):
    digest = load(file).vocabulary.digest
    monkeypatch.delattr(Process, "call")
    assert vocabulary_digest(Choice(str(file))) == digest


def test_ollamas_model_runs_with_a_warning_and_its_store_is_only_read(shell, file, pull, tmp_path):
    def store():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "ollama").rglob("*")}

    pull(
        "registry.ollama.ai/library/tiny/latest",
        model=file.read_bytes(),
        template=b"{{ .Prompt }}",
        params=b'{"top_k": 3}',
    )
    before = store()
    status, out, err = shell("next", "a", "--chat", "--model", "ollama:tiny", "--json")
    assert status == 0 and err.count("Ollama would use its own template") == 1
    ollamas = "--preset", "llama.cpp", "--temperature", 0.8, "--top-p", 0.9, "--top-k", 3
    assert json.loads(out)["candidates"] == shell.json("next", "a", "--chat", "--model", file, *ollamas)["candidates"]
    assert shell("models", "remove", "ollama:tiny").status == 0
    assert store() == before


class TestHub:
    @pytest.fixture
    def tiny(self, tmp_path):
        class Repository:
            folder = tmp_path / "repository"

        Repository.folder.mkdir()
        for seed, name in enumerate(("a.gguf", "b.gguf")):
            sentencepiece_gguf(Repository.folder / name, seed=seed)
        return Repository

    def test_only_the_named_file_is_downloaded_and_later_starts_are_offline(self, shell, hub, tiny, monkeypatch):
        first = load("owner/tiny/b.gguf").identity
        assert first.revision == hashlib.sha256((tiny.folder / "b.gguf").read_bytes()).hexdigest()
        assert hub.sent == ["b.gguf"]
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert load("owner/tiny/b.gguf").identity == first
        assert first.name in shell("models").out and first.name not in shell("models", "remove", first.name).out

    def test_a_wrong_name_gets_the_right_ones(self, hub):
        with pytest.raises(InputError, match=r"has no file c.gguf. Its GGUF files: [ab].gguf, [ab].gguf"):
            load("owner/tiny/c.gguf")

    def test_a_file_larger_than_memory_is_not_downloaded(self, hub, monkeypatch):
        monkeypatch.setattr("tokenwalk.models.gguf.file.usable_memory", lambda: 1000)
        with pytest.raises(InputError, match="GB of memory"):
            load("owner/tiny/a.gguf")
        assert not hub.sent
