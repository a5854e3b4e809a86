import pytest

from tests.engine.trees import MODEL, empty_tree, leaves, rich_tree, tree_of
from tests.support.table_model import END, TableModel, vocabulary_of
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.tree.transfer import carry, fits

SIBLING = TableModel(name="sibling")
STRANGER = TableModel(vocabulary_of([b"ce", *(bytes([byte]) for byte in range(256)), END]), name="stranger")


def fits_model(tree, model):
    return fits(tree, model.identity, model.vocabulary)


def test_a_tree_fits_a_model_only_if_its_ids_and_any_figures_are_that_models():
    assert [fits_model(rich_tree(), model) for model in (MODEL, SIBLING, STRANGER)] == [True, False, False]
    assert [fits_model(tree_of("Once upon"), model) for model in (SIBLING, STRANGER)] == [True, False]
    assert fits_model(empty_tree(), STRANGER)


def test_what_undo_could_bring_back_must_fit_too():
    tree = tree_of("Once upon")
    tree.note(tree.cursor, Figures(-1.0, 1, 1.0))
    tree.prune(tree.cursor)
    assert not fits_model(tree, SIBLING)
    tree.prune(tree.cursor)
    assert not fits_model(tree, STRANGER)
    assert carry(tree, STRANGER.identity, STRANGER.vocabulary).size == 0


@pytest.mark.parametrize("model", [SIBLING, STRANGER], ids=["same tokens", "other tokens"])
def test_a_carried_tree_keeps_its_text_bookmarks_and_cursor_and_no_figure(model):
    def marks(tree):
        return {tree.spell(node.path()): node.bookmark for node in tree.root.subtree() if node.bookmark is not None}

    tree = rich_tree()
    tree.set(tree.root, "bookmark", "start")
    copy = carry(tree, model.identity, model.vocabulary)
    assert (leaves(copy), marks(copy)) == (leaves(tree), marks(tree))
    assert model.vocabulary.spell(copy.ids()) == b"Once upon a dog"
    assert model.vocabulary.spell(copy.line.ids) == b"Once upon a dog the"
    assert model.vocabulary.spell(copy.ids()[: copy.cursor.prompt_length]) == b"Once upon a"
    assert {(node.logprob, node.sampler) for node in copy.root.subtree()} == {(None, None)}
    assert bool(copy.sampler.biases) == (model is SIBLING)
    assert fits_model(copy, model) and copy.undo() is None


def test_a_character_split_by_a_fork_reaches_both_branches_whole():
    copy = carry(tree_of("It", "’s", "…"), STRANGER.identity, STRANGER.vocabulary)
    assert leaves(copy) == ["It’s", "It…"]


def test_end_of_text_stays_one_token():
    tree = tree_of("a")
    tree.move(tree.add(tree.cursor, MODEL.vocabulary.end, "drawn"))
    assert carry(tree, STRANGER.identity, STRANGER.vocabulary).ids() == (98, STRANGER.vocabulary.end)
