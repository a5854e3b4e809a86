"""Copying a text that is too long for a link."""

import pytest

from tests.tui.driving import explore
from tokenwalk.engine.storage.library import Library
from tokenwalk.tui.explorer.clipboard import to_clipboard


@pytest.mark.parametrize(("ssh", "length", "sent"), [("x", 100_000, True), ("x", 100_001, False), ("", 100_001, True)])
async def test_over_ssh_a_long_text_goes_only_to_the_file(monkeypatch, ssh, length, sent):
    monkeypatch.setenv("SSH_CONNECTION", ssh)
    monkeypatch.delenv("TMUX", raising=False)
    text = "é" * length
    async with explore() as user:
        await to_clipboard(user.ui, text, "the text")
        assert (user.app.clipboard == text) == user.ui.message.startswith("Copied") == sent
        assert (Library().folder.parent / "clipboard.txt").read_text() == text
