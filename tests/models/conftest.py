import pytest
from huggingface_hub import constants

from tests.models.fake_hub import FakeHub


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty model cache in place of the shared one."""
    monkeypatch.setenv("TOKENWALK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(tiny, tmp_path, cache, monkeypatch):
    """It serves the test's `tiny`."""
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
