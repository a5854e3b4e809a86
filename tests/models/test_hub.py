"""Downloads, from a Hub on the loopback interface."""

import errno
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from huggingface_hub import constants, file_download

from tests.models.fake_hub import FakeHub
from tests.models.running import assert_runs_right, files_in
from tests.support.tiny_models import edit_json, tiny_gpt2
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.load import Choice, load_model, load_vocabulary
from tokenwalk.models.model import Stopped

REMOTE = Choice("owner/tiny", threads=1)


@pytest.fixture
def tiny(tmp_path):
    return tiny_gpt2(tmp_path / "tiny", vocab_size=20_000)  # 4 MB


@pytest.fixture
def hub(tiny, tmp_path, cache, monkeypatch):
    hub = FakeHub(tiny.folder)
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    # The library has read the environment already.
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    yield hub
    hub.close()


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
