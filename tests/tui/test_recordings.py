"""A recorded response in the app, from its file to a live model."""

import json
from pathlib import Path

import pytest

from tests.engine.test_responses import OPENAI, drawn, read
from tests.support.fake_server import TURN, FakeServer
from tests.tui.driving import explore
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.load import Choice, load_model


def loader(choice, progress):
    return load_model(choice if choice.source else Choice("toy"), progress)


def loader_of(name):
    """As a start with `--tree` does, this takes the tree's own model in place of the default."""
    own = Choice.of(sqlite.read(Library().path(name))[0].model, None)
    return lambda choice, progress: load_model(own if choice.name == "table" else choice, progress)


@pytest.fixture
def name():
    request = json.dumps({"messages": [{"role": "user", "content": "Well?"}]})
    return save_new(Library(), read(OPENAI["chat"], request=request), "recorded")


async def test_a_response_is_imported_and_read_without_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text(OPENAI["chat stream"])
    async with explore(loader, text="") as user:
        await user.keys("I", *"in.txt", "enter")
        assert "gpt-4o recorded" in user.screen and "17.0% unseen" in user.screen
        await user.keys("down", "enter")
        assert "Nothing is known here" in user.screen and "L goes on" in user.screen
        assert (user.tree.cursor.logprob, user.tree.cursor.rank) == (-1.5, 2)


async def test_walks_end_where_the_recording_does(name):
    async with explore(loader_of(name), tree=name) as user:
        await user.keys("w", "enter")
        await user.settle()
        added = [node for node in user.tree.root.subtree() if node.origin == "drawn"]
        assert len(added) > 4 and all(node.token != node.parent.token for node in added)


async def test_a_live_model_goes_on_in_a_copy_with_its_own_template(name):
    with FakeServer() as server:
        async with explore(loader_of(name), tree=name) as user:
            await user.keys("L", *server.url, "enter")
            assert user.tree.ids() == (*b"Well?", TURN) and user.ui.session.autosave.name != name
            assert user.tree.spell(user.tree.line.nodes).decode().endswith("Yes —so")


def test_an_export_holds_the_recording():
    tree = read(OPENAI["chat"])
    again = native.read(native.write(tree))
    assert drawn(again) == drawn(tree) and load_model(Choice.of(again.model, None)).identity == tree.model
