"""A tree meets a model that it was not made with, or settings that the model cannot use."""

import threading

from tests.support.fake_server import FakeServer
from tests.support.table_model import TableModel
from tests.tui.driving import explore
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.servers.kinds import connect
from tokenwalk.tui.commands.output import shell_word

NAME = "once-upon-a"


async def saved_tree():
    async with explore() as user:
        await user.keys("enter", "m", *"here", "enter", "space")


async def test_a_tree_without_figures_gets_none_of_the_model_before():
    other = TableModel(name="some/other")
    async with explore(text="Once", others=[other]) as user:
        await user.keys("L", *"some/other", "enter", "enter")
        first, second = user.tree.ids()
        assert user.tree.cursor.logprob == user.ui.session.predictor.after([first]).logprob(second)


async def test_a_bias_for_no_token_is_dropped_and_the_tree_keeps_its_name():
    await saved_tree()
    autosave = Autosave.open(Library(), NAME)
    autosave.tree.set(autosave.tree, "sampler", autosave.tree.sampler.with_bias(64000, -5).with_bias(1, 2))
    autosave.close()
    async with explore(tree=NAME) as user:
        assert "id 64000 is dropped" in user.screen and user.ui.session.autosave.name == NAME
    assert sqlite.read(Library().path(NAME))[0].sampler.biases == ((1, 2),)


async def test_a_bad_prompt_leaves_a_saved_tree_usable():
    await saved_tree()
    async with explore() as user:
        await user.ui.session.open(Autosave.open(Library(), NAME), Prompt("hi", chat=True))
        await user.keys("left")
        assert "prompt is left out" in user.screen and user.tree.cursor.bookmark == "here"


async def test_overlays_follow_the_tree_into_the_copy_that_a_loading_model_brings():
    await saved_tree()
    for before, after, label in ((["M"], ["enter"], "here"), (["m", *"new"], ["enter"], "new")):
        go = threading.Event()
        async with explore(lambda *_, go=go: go.wait() and TableModel(name="some/other"), tree=NAME) as user:
            user.post(*before)
            await user.see("Scenes and bookmarks" if before == ["M"] else "Bookmark")
            go.set()
            await user.settle()
            await user.keys(*after)
            assert user.tree.model.name == "some/other" and user.tree.cursor.bookmark == label


async def test_undo_and_new_trees_bring_no_penalty_that_a_server_cannot_use():
    with FakeServer() as server:
        async with explore(text="Once", others=[connect(server.url, None, lambda *_: None)]) as user:
            user.ui.new_sampler = penalised = user.tree.sampler.with_value("repetition-penalty", 1.2)
            await user.keys("L", *server.url, "enter", "o", "n")
            assert "repetition" in user.screen
            await user.keys("enter")
            user.tree.set(user.tree, "sampler", penalised)
            await user.keys("u", "U", "space")
            assert user.tree.sampler.active == [] and user.tree.cursor.origin == "drawn"


def test_the_command_that_resumes_holds_no_escape():
    assert shell_word("a\x1b]0\x07") == r"$'a\x1b\x5d0\x07'"
