"""Downloads, from a Hub on the loopback interface."""

import errno
import logging
import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import constants, file_download

from tests.models.fake_hub import digest_of
from tests.models.running import assert_runs_right, files_in
from tests.support.tiny_models import edit_json, tiny_gpt2
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.files.cache import CacheEntry
from tokenwalk.models.files.checkpoint import vocabulary_of
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.load import Choice, load_model, load_vocabulary
from tokenwalk.models.model import Stopped, silent

REMOTE = Choice("owner/tiny", threads=1)


@pytest.fixture
def tiny(tmp_path):
    return tiny_gpt2(tmp_path / "tiny", vocab_size=20_000)  # 4 MB


def test_a_model_is_downloaded_once_and_later_starts_need_no_network(hub, tiny, cache):
    assert_runs_right(tiny, load_model(REMOTE))
    assert sorted(hub.sent) == ["config.json", "model.safetensors", "tokenizer.json"]
    assert not [name for name in files_in(cache) if "downloads" in name]
    hub.paths.clear()
    assert_runs_right(tiny, load_model(REMOTE))
    assert load_model(replace(REMOTE, precision="int8")).identity.revision == hub.commit
    assert hub.paths == []


def test_a_vocabulary_needs_no_weights_and_they_come_later_from_the_same_revision(hub):
    load_vocabulary(REMOTE)
    assert "model.safetensors" not in hub.sent
    first, hub.commit = hub.commit, "b" * 40
    assert load_model(REMOTE).identity.revision == first
    assert hub.paths[-1] == f"/owner/tiny/resolve/{first}/model.safetensors"


def test_gpt2_comes_from_its_pinned_revision(hub):
    load_vocabulary(Choice("gpt2"))
    assert "/{}/resolve/{}/config.json".format(*PINNED["gpt2"]) in hub.paths


def test_a_download_reports_its_bytes_as_they_come(hub, tiny):
    reports = []
    load_model(REMOTE, lambda *report, **__: reports.append(report))
    size = (tiny.folder / "model.safetensors").stat().st_size
    steps = [(done, total) for what, done, total in reports if what.endswith("model.safetensors")]
    assert len(set(steps)) >= 4
    assert steps == sorted(steps)
    assert steps[-1] == (size, size)


def test_a_stop_ends_a_download_as_a_stop_and_the_next_start_works(hub, tiny, cache):
    def progress(what, done, total, **_):
        if what.endswith("model.safetensors") and done:
            raise Stopped

    with pytest.raises(Stopped):
        load_model(REMOTE, progress)
    assert not [name for name in files_in(cache) if name.endswith((".incomplete", ".safetensors"))]
    assert_runs_right(tiny, load_model(REMOTE))


@pytest.mark.parametrize(
    "changes",
    [{"model_type": "bert"}, {"auto_map": {"AutoModel": "a.B"}}, {"quantization_config": {"bits": 4}}],
    ids=str,
)
def test_a_refusal_needs_only_the_config_and_leaves_nothing(hub, tiny, cache, changes):
    edit_json(tiny.folder / "config.json", **changes)
    with pytest.raises(InputError, match=r"bert|auto_map|quantization_config"):
        load_model(REMOTE)
    assert (hub.sent, files_in(cache)) == (["config.json"], [])


def test_pickles_are_not_downloaded(hub, tiny):
    (tiny.folder / "model.safetensors").rename(tiny.folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="never pickles"):
        load_model(REMOTE)
    assert "pytorch_model.bin" not in hub.sent


def test_a_damaged_download_is_not_kept_for_the_next_start(hub, tiny):
    weights = tiny.folder / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(bytes(len(whole)))
    with pytest.raises(InputError, match="damaged"):
        load_model(REMOTE)
    weights.write_bytes(whole)
    assert_runs_right(tiny, load_model(REMOTE))


@pytest.mark.parametrize(
    ("status", "exit_status", "advice"),
    [(401, 2, "HF_TOKEN"), (404, 2, "Check the name"), (429, 1, "again later"), (503, 1, "again later")],
)
def test_a_hub_that_refuses_is_explained(hub, cache, status, exit_status, advice):
    hub.status = status
    with pytest.raises(TokenwalkError, match=f"HTTP {status}.*{advice}") as failure:
        load_model(REMOTE)
    assert (failure.value.status, files_in(cache)) == (exit_status, [])


def test_a_first_start_without_network_says_what_to_do_without_retrying(hub, cache, monkeypatch):
    hub.close()
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    with pytest.raises(TokenwalkError, match=r"first start needs the network.*their folder as model") as failure:
        load_model(Choice("gpt2"))
    assert (failure.value.status, pauses, files_in(cache)) == (1, [], [])


def test_a_full_disk_is_not_blamed_on_the_network(hub, monkeypatch):
    def write(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(file_download, "http_get", write)
    with pytest.raises(TokenwalkError, match=r"No space left.*TOKENWALK_CACHE_DIR"):
        load_model(REMOTE)


def test_a_first_start_writes_nothing_to_the_terminal(hub):
    script = (
        "import shutil, types; shutil.disk_usage = lambda path: types.SimpleNamespace(free=0);"  # the library warns
        "from tokenwalk.models.load import *; load_model(Choice('owner/tiny', 'int8')).vocabulary.encode('a')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "model.safetensors" in hub.sent


def test_a_download_leaves_the_settings_of_the_process_as_they_were(hub, monkeypatch):
    def settings():
        log = logging.getLogger("huggingface_hub")
        return log.level, list(warnings.filters), constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    before = settings()
    load_vocabulary(REMOTE)
    assert hub.sent
    assert settings() == before


def test_a_revision_is_a_model_of_its_own(hub, tiny):
    hub.branches["step1000"] = "c" * 40
    early = load_model(replace(REMOTE, name="owner/tiny@step1000"))
    assert hub.paths[-1] == f"/owner/tiny/resolve/{'c' * 40}/model.safetensors"
    assert (early.identity.name, early.identity.revision) == ("owner/tiny@step1000", "c" * 40)
    assert load_model(REMOTE).identity.revision == hub.commit
    with pytest.raises(InputError, match="no such branch, tag or commit"):
        load_model(Choice("owner/tiny@step7"))


def in_their_cache(tiny, repository, commit):
    """The model as transformers leaves it in Hugging Face's cache. Gives the snapshot's folder."""
    root = Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--"))
    for folder in ("blobs", "refs", f"snapshots/{commit}"):
        (root / folder).mkdir(parents=True)
    (root / "refs" / "main").write_text(commit)
    for file in tiny.folder.iterdir():
        (root / "snapshots" / commit / file.name).symlink_to(shutil.copy(file, root / "blobs" / digest_of(file)))
    return root / "snapshots" / commit


@pytest.mark.parametrize(
    ("name", "repository"), [("owner/tiny", "owner/tiny"), ("gpt2", "openai-community/gpt2"), ("gpt2", "gpt2")]
)
def test_a_model_in_hugging_faces_cache_runs_offline(hub, tiny, monkeypatch, name, repository):
    snapshot = in_their_cache(tiny, repository, PINNED["gpt2"][1])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model = load_model(replace(REMOTE, name=name))
    assert_runs_right(tiny, model)
    assert (hub.paths, model.identity.revision) == ([], snapshot.name)
    assert (snapshot / "model.safetensors").exists()


@pytest.mark.parametrize("commit", ["a" * 40, "d" * 40])
def test_only_what_that_cache_lacks_or_has_cut_short_is_downloaded(hub, tiny, commit):
    os.truncate(in_their_cache(tiny, "owner/tiny", commit) / "tokenizer.json", 10)
    assert_runs_right(tiny, load_model(REMOTE))
    assert hub.sent == ["tokenizer.json"]


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_file_that_that_cache_lacks_offline_is_blamed_on_the_network(hub, tiny, monkeypatch, name):
    (in_their_cache(tiny, "owner/tiny", hub.commit) / name).unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TokenwalkError, match=r"cannot download .*\(HF_HUB_OFFLINE is set\)"):
        load_model(REMOTE)


@pytest.mark.parametrize("name", ["fp32/weights.bin", "fp32/model.onnx", "vocabulary/vocabulary.json"])
def test_a_damaged_cache_says_so_offline_and_is_mended_online_at_its_revision(hub, tiny, monkeypatch, name):
    first = load_model(REMOTE).identity
    path = CacheEntry(REMOTE.name).folder / name
    status = path.stat()
    path.write_bytes(b"\xff" * (status.st_size // 2 if name.endswith(".bin") else status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TokenwalkError, match=r"cached copy of owner/tiny .* is damaged.* Connect and start again"):
        load_model(REMOTE)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    hub.commit = "b" * 40
    assert_runs_right(tiny, mended := load_model(REMOTE))
    assert mended.identity == first


@pytest.mark.parametrize(("memory", "advice"), [(4e9, "precision int8 needs 1.7 GB"), (1e9, "Run it on llama-server")])
def test_a_model_too_large_for_the_memory_is_refused_before_its_weights(hub, tiny, monkeypatch, memory, advice):
    edit_json(tiny.folder / "config.json", n_layer=48, n_embd=1600, n_head=25)
    monkeypatch.setattr("tokenwalk.models.onnx.local.usable_memory", lambda: memory)
    with pytest.raises(
        InputError, match=rf"1.5 billion weights, which need 6.0 GB .* {memory / 1e9} GB here. {advice}"
    ):
        load_model(REMOTE)
    assert "model.safetensors" not in hub.sent
    assert len(load_vocabulary(REMOTE)) == 20_000


@pytest.mark.parametrize(("config", "size"), [('{"text_config": {"vocab_size": 270}}', 270), ("{}", 264)])
def test_a_server_can_have_the_vocabulary_of_a_family_that_does_not_run_here(hub, tiny, config, size):
    (tiny.folder / "config.json").write_text(config)
    for _ in range(2):
        vocabulary = vocabulary_of("owner/tiny", silent)
        assert (len(vocabulary), vocabulary.encode(" the cat")) == (size, (258, 261))
    assert sorted(hub.sent) == ["config.json", "tokenizer.json"]


def test_a_chat_models_default_sampler_is_fetched_once_and_its_lack_is_known(hub, tiny, cache):
    (tiny.folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
    (tiny.folder / "generation_config.json").write_text('{"temperature": 0.7, "do_sample": true}')
    assert load_model(REMOTE).can.default_sampler.settings == {"temperature": 0.7}
    hub.close()
    assert load_model(REMOTE).can.default_sampler.settings == {"temperature": 0.7}
    shutil.rmtree(CacheEntry(REMOTE.name).folder / "sampler")  # as in a cache that an earlier release filled
    assert load_model(REMOTE).can.default_sampler.settings is None
