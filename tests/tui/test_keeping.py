"""Saving, resuming and sharing trees from inside the app."""

import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from tests.engine.trees import tree_of
from tests.support import running_app
from tests.support.fake_server import FakeServer
from tests.support.table_model import TableModel, vocabulary_of
from tests.support.terminal import ENTER, Terminal
from tests.tui.driving import explore, until
from tokenwalk.engine.storage import recovery, sqlite
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.model import silent
from tokenwalk.models.servers.kinds import connect

NAME = "once-upon-a"


def names():
    return [listing.name for listing in Library().listings()]


async def test_a_resumed_tree_is_the_same_tree_and_draws_on_as_it_would_have():
    work = ["space", "space", "left", "down", "enter", "m", *"here", "enter", "-", "[", "z", "space", "space"]
    async with explore() as user:
        await user.keys(*work, "r", "space")
        expected = user.tree.ids()
    Library().delete(NAME)
    async with explore() as user:
        await user.keys(*work)
        saved = native.write(user.tree)
    async with explore(tree=NAME) as user:
        assert native.write(user.tree) == saved
        await user.keys("r", "space")
        assert user.tree.ids() == expected
        await user.keys("M")
        assert "★ here" in user.screen
        await user.keys("enter")
        assert user.tree.cursor.bookmark == "here"


async def test_looking_around_leaves_no_file():
    async with explore() as user:
        await user.keys("down", "left", "%", "2", "C", "2", "tab")
    assert not Library().folder.exists()


async def test_a_tree_can_be_read_while_its_model_loads():
    async with explore() as user:
        await user.keys("i", *" time", "enter")
    go = threading.Event()
    async with explore(lambda *_: go.wait() and TableModel(), tree=NAME) as user:
        user.post("left")
        await user.see("Once upon a▌ time")
        go.set()
        await user.see("→·time")


async def test_another_model_gets_a_copy_with_figures_of_its_own():
    other = TableModel(name="some/other")
    async with explore(others=[other]) as user:
        await user.keys("enter")
        ids, logprob = user.tree.ids(), user.tree.cursor.logprob
        await user.keys("L", *"some/other", "enter")
        await user.keys("left", "right")
        assert "other fp32" in user.screen and user.tree.ids() == ids
        assert user.tree.cursor.logprob == user.ui.session.predictor.after(ids[:-1]).logprob(ids[-1]) != logprob
        await user.keys("space")
    assert names() == [f"{NAME}-other", NAME]
    assert sqlite.read(Library().path(NAME))[0].cursor.logprob == logprob


async def test_switching_to_another_vocabulary_keeps_the_text_and_a_failed_switch_changes_nothing():
    letters = TableModel(vocabulary_of([bytes([byte]) for byte in range(256)] + [b"<end>"]), name="some/letters")
    async with explore(others=[letters]) as user:
        await user.keys("i", *" time", "enter", "L", *"no/such", "enter")
        assert "there is no model" in user.screen and user.tree.model.name == "table"
        await user.keys("ctrl+u", *"some/letters", "enter")
        assert user.text == "Once upon a time" and user.tree.cursor.depth == 16


async def test_the_picker_starts_renames_opens_and_deletes():
    async with explore() as user:
        await user.keys("enter", "o", "r", "ctrl+u", *"first", "enter", "n", "enter", "space", "space", "o")
        await user.see("(open)")
        assert names() == [NAME, "first"]
        await user.keys("down", "enter")
        assert user.tree.size == 4
        await user.keys("o", "d", "n")
        assert len(names()) == 2
        await user.keys("d", "y")
        assert names() == ["first"] and f"{NAME} (deleted)" in user.screen
        await user.keys("G", "enter")
        assert (user.tree.size, sorted(names())) == (5, ["first", NAME])
        await user.keys("o", "down", "d", "y", "G", "d", "y")
        assert "for good" in user.screen and "(deleted)" not in user.screen


async def test_a_full_disk_warns_for_good_and_export_still_works(monkeypatch, tmp_path):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(sqlite, "create", full)
    monkeypatch.chdir(tmp_path)
    async with explore() as user:
        await user.keys("enter")
        await user.see("NOT SAVED")
        await user.keys("space", "O", "enter", "enter")
        assert "disk is full" in user.screen
        assert json.loads(Path(f"{NAME}.json").read_text())["size"] == 5
        await user.keys("q")
        assert "The tree is not saved" in user.screen
        monkeypatch.setenv("HOME", str(tmp_path))
        user.ui.session.document.release()
        assert json.loads(next(tmp_path.glob("tokenwalk-*.json")).read_text())["size"] == 5


async def test_export_asks_before_replacing_and_import_opens_the_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path(f"{NAME}.json")
    path.write_text("mine")
    async with explore() as user:
        await user.keys("enter", "O", "enter", "enter", "n")
        assert path.read_text() == "mine"
        await user.keys("enter", "enter", "Y", "O", *["down"] * 3, "enter", "enter")
        assert "data-tip" in Path(f"{NAME}.html").read_text()
        await user.keys("space", "I", *path.name, "enter")
        assert user.tree.size == 4
    assert sorted(names()) == [NAME, f"{NAME}-2"]


async def test_copying_also_writes_a_file():
    async with explore() as user:
        await user.keys("v", "left", "left", "Y")
        assert user.app.clipboard == " upon a" == (Library().folder.parent / "clipboard.txt").read_text()


async def test_under_a_server_unknown_figures_are_marked_and_its_death_loses_nothing():
    with FakeServer() as server:
        async with explore(connect(server.url, None, lambda *_: None), text="hello") as user:
            assert "unseen" in user.screen and "entropy ?" in user.screen and "top-k 100 (listed)" in user.screen
            await user.keys("space", ":", *"add-stage", "enter", "r", "r", "r", "enter")
            assert "needs raw logits" in user.screen
            await user.keys("q")
            size = user.tree.size
            server.stop()
            await user.keys("escape", "G", "enter", "space", "space")
            await until(lambda: user.ui.trouble)
            await user.see("R tries again")
            assert user.tree.size == size + 1
            server.start()
            await user.keys("R", "space")
            assert user.tree.size == size + 2


async def test_an_unsaved_tree_is_left_only_once_a_copy_of_it_is_somewhere(monkeypatch, tmp_path):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(sqlite, "create", full)
    async with explore() as user:
        with monkeypatch.context() as nowhere:
            nowhere.setattr("tokenwalk.engine.storage.document.rescue", lambda *_: None)
            await user.keys("enter", "o", "n")
        assert "could not be saved anywhere" in user.screen and user.tree.size == 4
        monkeypatch.setenv("HOME", str(tmp_path))
        await user.keys("o", "n")
        [copy] = tmp_path.glob("tokenwalk-*.json")
        assert user.tree.size == 3 and json.loads(copy.read_text())["size"] == 4
        assert str(copy) in user.ui.session.document.rescued[0]


async def test_an_edit_that_moves_the_prompt_s_end_is_saved_and_undone():
    async with explore() as user:
        await user.keys("space", "left", "left", "e", *" the", "enter", "$")
        assert user.text.startswith("Once upon the a") and "1 new token" in user.screen
        await user.keys("u")
        assert user.tree.line.tip.prompt_length == 3
        await user.keys("U")
    assert sqlite.read(Library().path(NAME))[0].line.tip.prompt_length == 4


async def test_three_stray_keys_and_a_quit_are_undone_after_a_restart():
    async with explore() as user:
        await user.keys("space", "m", *"here", "enter", "space", "r")
        before = user.tree.size
        await user.keys("^", "right", "right", "d")
    async with explore(tree=NAME) as user:
        assert user.tree.size == 1
        await user.keys("u", "M")
        assert user.tree.size == before and "★ here" in user.screen


async def test_an_imported_tree_is_read_at_once_and_its_model_used_only_after_a_yes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = TableModel(name="some/other")
    Path("in.json").write_text(native.write(tree_of("Once", " upon the cat", model=other)))
    async with explore(others=[other]) as user:
        await user.keys("I", *"in.json", "enter")
        assert "Use its model some/other?" in user.screen
        await user.keys("n", "left", "space")
        assert "the▌ cat" in user.screen and "until you agree" in user.screen
        await user.keys("o", "n", "enter", "space")
        assert user.tree.model.name == "table"
        await user.keys("o", "G", "enter", "space")
        assert (user.tree.size, other.asked) == (4, [])
        await user.keys("R", "y", "space")
        assert user.tree.cursor.origin == "drawn"
    async with explore(others=[other]) as user:
        await user.keys("o", "enter", "space")
        assert user.tree.cursor.depth == 5 and user.tree.model == other.identity


async def test_no_key_waits_for_a_file_that_another_program_holds(monkeypatch):
    monkeypatch.setattr(sqlite, "_WRITERS_WAIT", 60)
    async with explore() as user:
        await user.keys("enter")
        await until(lambda: user.ui.session.autosave.on_disk)
        with closing(sqlite3.connect(Library().path(NAME))) as other:
            cursor = other.execute("SELECT * FROM nodes")
            await user.keys("space", "o", "down")
            assert "Reading…" in user.screen
            await user.keys("q", "space")
            assert user.tree.size == 6 and cursor.fetchall()
    assert Library().listings()[0].nodes == 6


async def test_a_long_prompt_enters_between_frames_and_is_one_step_to_undo(monkeypatch):
    monkeypatch.setattr("tokenwalk.tui.explorer.session._SLICE", 2)
    async with explore(lambda *_: TableModel(), text=" cat" * 600) as user:
        await user.see("Adding tokens")
        assert 0 < user.tree.size < 600
        await until(lambda: user.tree.cursor.depth == 600)
        await user.ui.session.new_prompt((1, 2, 3, 4, 5))
        assert (user.tree.undo(), user.tree.size, user.tree.undo()) == ("new prompt", 600, None)
    assert Library().listings()[0].nodes == 600


def test_resuming_passes_a_damaged_file_offers_a_rescue_copy_and_asks_no_server_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with FakeServer() as server:
        model = connect(server.url, None, silent)
        save_new(Library(), native.read(native.write(tree_of("hello", model=model))), "theirs")
        recovery.rescue(Library(), tree_of("Once upon the cat"), "mine")
        Library().path("broken").write_text("rubbish")
        server.requests.clear()
        with Terminal(running_app.explore("--resume"), (160, 48)) as terminal:
            for text in ("hello", "broken is newer", "mine that could not be saved was rescued", "until you agree"):
                terminal.wait_for(text)
            terminal.send("o")
            terminal.wait_for("mine (rescued)")
            terminal.send(ENTER)
            terminal.wait_for("Once upon the cat")
        assert server.requests == []
