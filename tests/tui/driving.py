"""Running the app under Textual's Pilot, and reading its screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from tests.support.table_model import TableModel
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.document import new_autosave
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import Choice, load_model
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.app import TokenwalkApp
from tokenwalk.tui.config import Config
from tokenwalk.tui.explorer.events import Key, Paste
from tokenwalk.tui.explorer.runner import Runner
from tokenwalk.tui.explorer.session import OPENING, Session
from tokenwalk.tui.explorer.state import Keymap

_users = []  # those whose app is running


async def until(condition, seconds=60, what="the condition"):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "\n".join([f"waited in vain for {what}:", *(user.screen for user in _users)])
        await asyncio.sleep(0.002)


def toy():
    return load_model(Choice("toy"))


class User:
    def __init__(self, app):
        self.app, self.pilot, self.ui = app, None, app.ui

    @property
    def tree(self):
        return self.ui.tree

    @property
    def text(self):
        """Up to the cursor."""
        return self.tree.spell(self.tree.cursor.path()).decode(errors="replace")

    @property
    def screen(self):
        return "\n".join("".join(text for text, _ in row) for row in self.app.canvas.rows)

    @property
    def error(self):
        """What ended the app, or an unexpected error that it has outlived. Either fails the test."""
        return self.app.error or next(iter(self.app.faults.values()), None)

    def row(self, text):
        return next(line for line in self.screen.split("\n") if text in line)

    def style_of(self, text):
        return next(style for row in self.app.canvas.rows for span, style in row if text in span)

    def post(self, *keys):
        """Press keys all at once, without waiting for anything."""
        for key in keys:
            self.app.keyboard.post(Key("space" if key == " " else key))

    async def settle(self):
        await until(lambda: self.app.keyboard.at_rest or self.error, what="the app to rest")
        await self.painted()
        if self.error:
            raise self.error

    async def painted(self):
        self.app.repaint()
        await asyncio.sleep(0.003)
        await asyncio.sleep(0)

    async def see(self, text):
        await until(lambda: text in self.screen, what=repr(text))

    async def press(self, *keys):
        """As a terminal sends them, through Textual."""
        await self.pilot.press(*keys)
        await self.settle()

    async def keys(self, *keys):
        """Quicker than `press`, for long sequences."""
        self.post(*keys)
        await self.settle()

    async def command(self, name):
        await self.keys(":", *name, "enter")

    async def paste(self, text):
        self.app.keyboard.post(Paste(text))
        await self.settle()


@asynccontextmanager
async def explore(model=None, *, text="Once upon a", size=(80, 24), tree=None, others=(), keys=None, **settings):
    """`model` is a model, or a function that loads one. `others` can be switched to by name."""
    model = model or TableModel()
    known = {each.identity.name: each for each in others}

    def load(choice, progress):
        if choice.source:
            return load_model(choice)
        if choice.name in known:
            return known[choice.name]
        if callable(model):
            return model(choice, progress)
        if choice.name != model.identity.name:
            raise InputError(f"there is no model {choice.name}")
        return model

    choice = Choice("table" if callable(model) else model.identity.name)
    sampler = Sampler(seed=1).updated({name.replace("_", "-"): value for name, value in settings.items()})
    autosave = Autosave.open(Library(), tree) if tree else new_autosave(Library(), choice, sampler)
    prompt = Prompt(text) if isinstance(text, str) else text or OPENING
    session = Session(autosave, choice, None if tree else prompt, Runner(load))
    app = TokenwalkApp(session, Config(), Keymap(ACTIONS, keys or {}))
    _users.append(user := User(app))
    try:
        async with app.run_test(size=size) as user.pilot:
            if not callable(model):
                await user.settle()
            yield user
            for fault in app.faults.values():
                raise fault
    finally:
        _users.remove(user)
        session.autosave.close()
