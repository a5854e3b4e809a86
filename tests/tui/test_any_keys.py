"""Whatever is pressed, at whatever size, the screen stays whole and safe and the saved tree is the one in memory."""

import asyncio
import random
import threading
import time

import pytest

from tests.support.table_model import TableModel, chat_model
from tests.tui.driving import explore, toy, until
from tests.tui.test_view_rules import WAYS
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.formats import native
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.explorer.events import Click, Key, Paste
from tokenwalk.tui.panes.flow import Flow
from tokenwalk.tui.terminal.cells import cell_len

# These reach outside the test: they start a program, end the app, or name a file or a model.
OUTSIDE = {"editor", "quit", "export", "palette"}
KEYS = [key for group in ACTIONS.values() for each in group if each.id not in OUTSIDE for key in each.keys.split()]
KEYS += ["enter", "space", "left", "escape", "down", "tab"] * 6 + ["ctrl+r", "ctrl+j", "backspace", "1", "0", "."]
TEXTS = ["🙂 It’s", "\x1b]0;title\x07[/bold]", "a\r\nb\n\n", " " * 90, "漢字" * 50, "\u202eabc\u200d", " the cat"]
TEXTS += ["मुझे यह किताब पसंद है" * 3]
SIZES = [(80, 24), (120, 40), (60, 20), (200, 60), (61, 33), (30, 8)]


def check_screen(user, width, height):
    rows = user.app.keyboard.layout.compose(width, height)
    assert len(rows) == height
    for row in rows:
        text = "".join(span for span, _ in row)
        assert text.isprintable() and cell_len(text) == width, text


def check_wrapping(user):
    kept = user.ui.panes.prompt._laid_out(user.ui)
    fresh = Flow(user.tree, kept.width, as_tokens=kept.as_tokens, plain=kept.plain)
    fresh.update(kept._tags, kept._replaced)
    if kept._start not in user.tree.line:
        return
    fresh._start_after(kept._start)
    for flow in (kept, fresh):
        flow._extend(len(user.tree.line), 0)
    assert kept.rows == fresh.rows
    assert all(sum(cell_len(piece.text) for piece in row) <= kept.width for row in kept.rows)


@pytest.mark.parametrize("seed", range(6))
async def test_random_keys_break_nothing(seed):
    chance = random.Random(seed)
    async with explore(TableModel(ending=True, context=16)) as user:
        keyboard, size = user.app.keyboard, SIZES[0]
        for _ in range(400):
            roll = chance.random()
            if roll < 0.05:
                keyboard.post(Paste(chance.choice(TEXTS)))
            elif roll < 0.12:
                y = chance.randrange(size[1] - 1)  # not the footer, which can quit
                keyboard.post(Click(chance.randrange(size[0]), y, chance.choice([0, 0, 1, -1])))
            elif roll < 0.16:
                size = chance.choice(SIZES)
            else:
                keyboard.post(Key(chance.choice(KEYS)))
            await until(lambda: keyboard._task is None or user.ui.job or user.error)
            if roll > 0.9:
                await until(lambda: keyboard.at_rest or user.ui.job or user.error)
            if user.error:
                raise user.error
            check_screen(user, *size)
            check_wrapping(user)
        await check_saved(user)


async def check_saved(user):
    def rested():
        if user.ui.job:
            user.post("escape")
        return user.app.keyboard.at_rest or user.error

    await until(rested)
    await user.settle()
    autosave = user.ui.session.autosave
    autosave.flush()
    if autosave.on_disk:
        assert native.write(sqlite.read(autosave.library.path(autosave.name))[0]) == native.write(user.tree)


SETTINGS = {
    "impossible tokens": lambda: (toy(), "Aurore likes eating"),
    "past the context": lambda: (TableModel(ending=True, context=12), "Once upon a"),
    "a chat": lambda: (chat_model(), Prompt("The cat", chat=True)),
}
IN_VIEWS = ["enter", "escape", "down", "up", "tab", "space", *"?mWyrdetu<>+=%Sq", "ctrl+r"]


async def keys_during_a_pass(user, working, free):
    """One pass is held, so that these keys meet a busy model however fast the machine is."""
    free.clear()
    try:
        user.post(*["down"] * 5, "enter")  # a candidate that was not computed ahead
        await until(lambda: working)
        user.post("down", "space", "up", "?", "escape")
        await asyncio.sleep(0.01)
    finally:
        free.set()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
@pytest.mark.parametrize("setting", SETTINGS)
async def test_keys_that_arrive_in_every_view_while_the_model_works_break_nothing(setting, seed, monkeypatch):
    chance, (model, text) = random.Random(f"{setting} {seed}"), SETTINGS[setting]()
    predict, working, free = model.predict, [], threading.Event()
    free.set()

    def slowly(queries, stop):
        working.append(True)
        free.wait(30)
        time.sleep(0.002)
        working.pop()
        return predict(queries, stop)

    monkeypatch.setattr(model, "predict", slowly)
    monkeypatch.setattr("tokenwalk.engine.storage.formats.files.write_file", lambda *_, **__: None)  # to any path
    monkeypatch.setenv("EDITOR", "true")
    commands = [[":", *action.id, "enter"] for group in ACTIONS.values() for action in group]
    ways = [*WAYS.values(), *chance.sample(commands, 15)]
    chance.shuffle(ways)
    async with explore(model, text=text, others=[TableModel(name="distilgpt2")]) as user:
        monkeypatch.setattr(user.app, "leave", lambda: None)
        user.tree.checks = (Check("match", "c"),)
        await keys_during_a_pass(user, working, free)
        for way in ways:
            user.post("escape", "escape", *way)
            for _ in range(6):
                await asyncio.sleep(chance.choice([0, 0.001, 0.004]))
                user.post(chance.choice(IN_VIEWS if chance.random() < 0.6 else KEYS))
            check_screen(user, *chance.choice(SIZES))
            await until(lambda: user.app.keyboard._task is None or user.ui.job or user.error)
            if user.error:
                raise user.error
        await check_saved(user)
