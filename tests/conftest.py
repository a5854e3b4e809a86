import random
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the user's trees or config. The model cache is shared, so GPT-2 is downloaded once."""
    (tmp_path / "config.toml").write_text("[sampler]\nseed = 1\n")  # for an app that runs in another process
    monkeypatch.setenv("TOKENWALK_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("TOKENWALK_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    for name in ("TOKENWALK_API_KEY", "TOKENWALK_DEBUG", "NO_COLOR", "TMUX", "VISUAL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def repeatable_seeds(monkeypatch):
    """Where a test gives no seed, tokenwalk picks the same ones each time."""
    monkeypatch.setattr(
        "tokenwalk.engine.sampling.sampler.secrets", SimpleNamespace(randbelow=random.Random(0).randrange)
    )


@pytest.fixture(scope="session")
def gpt2():
    from tokenwalk.models.load import Choice, load_model

    return load_model(Choice("gpt2"))


@pytest.fixture(scope="session")
def program():
    """The installed `tokenwalk`."""
    return str(Path(sys.executable).with_name("tokenwalk"))
