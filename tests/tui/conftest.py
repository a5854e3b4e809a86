import pytest


@pytest.fixture(autouse=True)
def no_resting(monkeypatch):
    """The pauses before idle work would only make tests wait."""
    monkeypatch.setattr("tokenwalk.tui.explorer.prefetch._RESTING", 0)
    monkeypatch.setattr("tokenwalk.tui.explorer.prefetch._PAINTING", 0.002)
