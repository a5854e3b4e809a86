"""Impossible tokens, cancelled work and unexpected errors, none of which may end the app."""

import asyncio
import threading

import pytest

from tests.tui.driving import explore, toy
from tokenwalk.tui.panes.tree import TreePane


def broken(*_):
    raise KeyError("planted")


async def test_an_impossible_token_is_shown_as_that_in_every_view():
    async with explore(toy(), text="Aurore likes eating bread with butter.", size=(160, 48)) as user:
        await user.keys("e", *["left"] * 13, "ctrl+w", *"pizza", "ctrl+r")
        assert user.row("> ·with").split()[3:7] == ["50.0%", "impossible", "ruled", "out"]
        await user.keys("enter")
        assert "impossible" in user.row("·with  from the prompt")
        for keys, row in [
            (["left"], "→·with"),
            (["v", "right"], "sum  "),
            (["escape", "left", "enter", "shift+tab", "Z"], " or with butter."),
        ]:
            await user.keys(*keys)
            assert "impossible" in user.row(row) and "inf" not in user.screen and "nan" not in user.screen


async def test_a_cancelled_job_delivers_nothing():
    taken, produced = [], threading.Event()

    def items(_):
        yield from range(5)
        produced.set()

    async with explore() as user:
        task = asyncio.create_task(user.ui.runner.stream(items, taken.append))
        await asyncio.sleep(0)
        assert produced.wait(10)  # without a turn of the loop, so all five wait to be delivered
        task.cancel()
        await asyncio.wait([task])
        assert taken == []


async def test_taking_a_sentence_early_and_undoing_it_leaves_nothing_behind():
    async with explore(toy(), text="Aurore likes eating") as user:
        for turns in range(40):
            user.post("S")
            for _ in range(turns):
                await asyncio.sleep(0.0002)
            await user.keys("enter", "u")
            assert user.tree.size == 3


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("tokenwalk.tui.actions.walk._step", "an action"),
        ("tokenwalk.tui.explorer.prefetch._prefetch", "idle work"),
        ("tokenwalk.tui.panes.candidates._summary", "a view"),
        ("tokenwalk.tui.screen.status.header", "the frame"),
    ],
)
async def test_the_app_outlives_an_unexpected_error_and_a_test_does_not(monkeypatch, target, name):
    async with explore() as user:
        with monkeypatch.context() as patch, pytest.raises(KeyError):
            patch.setattr(target, broken)
            await user.keys("enter")
        assert "Unexpected error in tokenwalk: KeyError('planted')" in user.screen and user.app.error is None
        assert name == "the frame" or "Once upon a" in user.screen
        user.app.faults.clear()
        size = user.tree.size
        await user.keys("enter")
        assert user.tree.size == size + 1 and "Unexpected" not in user.screen


async def test_for_debugging_an_unexpected_error_ends_the_app(monkeypatch):
    monkeypatch.setenv("TOKENWALK_DEBUG", "1")
    async with explore() as user:
        monkeypatch.setattr(TreePane, "draw", broken)
        await user.painted()
        assert isinstance(user.app.error, KeyError)
