import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty model cache in place of the shared one."""
    monkeypatch.setenv("TOKENWALK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
