"""Pruned branches, deleted trees and rescue copies."""

import os
import time
from dataclasses import replace

import pytest

from tests.engine.disks import full_disk
from tests.engine.trees import MODEL, leaves, rich_tree, state, tree_of, write
from tokenwalk.engine.storage import recovery, sqlite
from tokenwalk.engine.storage.autosave import Autosave, save_new
from tokenwalk.engine.storage.document import Document
from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.storage.records import KEPT_DAYS
from tokenwalk.models.errors import TokenwalkError

DAY = 86_400


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Library()


def opened(library):
    autosave = Autosave.open(library, "tree")
    autosave.tree.bind(autosave.tree.model, MODEL.vocabulary)
    return autosave


def prune(tree, text):
    tree.begin("prune")
    tree.prune(next(node for node in tree.root.subtree() if tree.spell(node.path()).decode() == text))


def nodes_of(tree):
    """As exported, with the cursor in one place."""
    tree.move(tree.line.at(3).children[-1].next)
    return native.write(tree)


def test_after_a_restart_undo_brings_pruned_branches_back_latest_first(library):
    save_new(library, rich_tree(), "tree")
    autosave, seen = opened(library), []
    for text in ("Once upon a time there", "Once upon a cat", "Once upon"):
        seen.append(leaves(autosave.tree))
        prune(autosave.tree, text)
    autosave.close()
    assert library.listings()[0].nodes == 1
    assert native.write(autosave.tree).count('"parent"') == 1
    while seen:
        autosave = opened(library)
        assert (autosave.tree.undo(), leaves(autosave.tree)) == ("prune", seen.pop())
        autosave.close()
    tree = opened(library).tree
    assert tree.undo() is None
    assert nodes_of(tree) == nodes_of(rich_tree())


def test_a_branch_that_grew_where_a_pruned_one_was_is_merged_with_it(library):
    tree = tree_of("Once", " upon a cat", " upon a dog")
    tree.set(tree.cursor.parent, "bookmark", "old")
    tree.use_stream(tree.cursor.parent, 4)
    prune(tree, "Once upon a dog")
    prune(tree, "Once upon")
    write(tree, " upon a dog and")
    tree.set(tree.line.at(3), "bookmark", "new")
    save_new(library, tree, "tree")
    autosave = opened(library)
    tree = autosave.tree
    assert [tree.undo(), tree.undo(), tree.undo()] == ["prune", "prune", None]
    assert leaves(tree) == ["Once upon a cat", "Once upon a dog and"]
    assert (tree.line.at(3).bookmark, tree.line.at(3).draws) == ("old / new", 5)
    assert [tree.redo(), tree.redo(), leaves(tree)] == ["prune", "prune", ["Once upon a dog and"]]
    autosave.close()
    assert len(opened(library).tree.pruned) == 2


def later(monkeypatch, days):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + days * DAY)


@pytest.mark.parametrize(("days", "kept"), [(KEPT_DAYS - 1, True), (KEPT_DAYS + 1, False)])
def test_pruned_branches_and_deleted_trees_are_kept_for_a_time(library, monkeypatch, days, kept):
    tree = tree_of("Once", " upon a", " the")
    prune(tree, "Once upon")
    save_new(library, tree, "tree")
    library.delete(save_new(library, tree_of("x"), "other"))
    later(monkeypatch, days)
    opened(library).close()
    assert len(recovery.copies(library)) == len(list(library.folder.glob("other*"))) == kept
    monkeypatch.undo()
    assert bool(sqlite.read(library.path("tree"))[0].pruned) == kept


def test_purging_leaves_no_trace_of_a_pruned_branch_and_keeps_the_rest(library):
    tree = tree_of("Once", " upon a", " the")
    tree.set(tree.line.at(1).children[0], "bookmark", "secret")
    prune(tree, "Once upon")
    path = library.path(save_new(library, tree, "tree"))
    listings, autosave = library.listings(), opened(library)
    with pytest.raises(TokenwalkError, match="open in another"):
        recovery.purge(library, "tree")
    autosave.close()
    assert [b"secret" in path.read_bytes(), b" upon" in path.read_bytes()] == [True, True]
    assert recovery.purge(library, "tree") == 2
    assert [b"secret" in path.read_bytes(), b" upon" in path.read_bytes()] == [False, False]
    again = opened(library).tree
    assert (state(again), again.undo(), library.listings()) == (state(tree), None, listings)


@pytest.mark.parametrize("name", ["tree", "a.b/c.1", "é" * 100], ids=len)
def test_deleted_trees_come_back_latest_first_and_replace_none(library, name):
    for text in ("first", "second"):
        library.delete(save_new(library, tree_of(text), name))
    assert library.listings() == []
    copies = recovery.copies(library)
    assert [copy[:2] for copy in copies] == [(name, "deleted")] * 2
    names = [recovery.restore(library, copy) for copy in copies]
    assert [leaves(sqlite.read(library.path(each))[0]) for each in names] == [["second"], ["first"]]
    assert names[0] == name and recovery.copies(library) == []


def test_a_rescue_copy_is_found_from_anywhere_until_it_is_restored(library, tmp_path, monkeypatch):
    save_new(library, tree_of("Once"), "tree")
    document = Document(opened(library))
    write(document.tree, " upon")
    monkeypatch.setenv("HOME", str(tmp_path / "gone"))
    monkeypatch.chdir(tmp_path)
    with full_disk(2_000):
        document.release()
    monkeypatch.chdir("/")
    [copy] = recovery.copies(library)
    assert copy[:2] == ("tree", "rescued") and str(copy.path) in document.rescued[0]
    assert os.stat(copy.path).st_mode & 0o077 == 0
    assert recovery.copies(Library(tmp_path)) == []
    assert recovery.restore(library, copy) == "tree-2"
    assert [leaves(sqlite.read(library.path(name))[0]) for name in ("tree", "tree-2")] == [["Once"], ["Once upon"]]
    assert recovery.copies(library) == [] and not list(library.folder.glob("*.json"))


@pytest.mark.parametrize(
    ("trusted", "change", "expected"),
    [(True, {}, True), (False, {}, False), (True, {"name": "other"}, False), (True, {"tokenizer": "a/b"}, False)],
)
def test_a_rescue_copy_has_the_trust_of_its_original_for_the_same_model(library, trusted, change, expected):
    tree = tree_of("Once")
    tree.trusted = trusted
    save_new(library, tree, "tree")
    tree.model = replace(tree.model, **change)
    recovery.rescue(library, tree, "tree")
    recovery.rescue(library, tree, "never saved")
    names = {copy.name: recovery.restore(library, copy) for copy in recovery.copies(library)}
    found = {old: sqlite.read_header(library.path(new)).trusted for old, new in names.items()}
    assert found == {"tree": expected, "never saved": False}
