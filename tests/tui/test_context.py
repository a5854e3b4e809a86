"""A text that is longer than the model's context."""

import pytest

from tests.support.table_model import TableModel
from tests.tui.driving import explore
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.library import Library

CONTEXT = 16


def figures(tree):
    return [node.logprob for node in tree.line.nodes[1:]]


def figures_under(keep, model, tree):
    predictor = Predictor(model).keeping(keep)
    return pytest.approx([predictor.after(node.parent.ids()).logprob(node.token) for node in tree.line.nodes[1:]])


@pytest.mark.parametrize(("text", "keep"), [("Once upon a", 3), ("Once upon a time there was a cat", 4)])
async def test_a_new_tree_keeps_its_opening_and_says_when_the_context_is_passed(text, keep):
    async with explore(model := TableModel(context=CONTEXT), text=text) as user:
        await user.keys(*" " * (CONTEXT - user.tree.size))
        assert "Past the context" not in user.screen and "‖" not in user.screen
        await user.keys(" ")
        hidden = user.ui.hidden()
        assert user.tree.keep == hidden.start == keep and "‖" in user.screen
        assert f"{len(hidden)} no longer seen" in user.screen and "Past the context" in user.screen
        window = (*user.tree.ids()[:keep], *user.tree.ids()[hidden.stop :])
        assert window in [query.ids for queries in model.asked for query in queries]
        await user.command("story")
        styles = [style for text, style in user.app.canvas.rows[2][2:-2] if text.strip()]
        assert styles[:3] == ["", "accent bold", "faint"] and "grey: the model no longer sees it" in user.screen


async def test_a_prompt_that_is_typed_or_edited_is_the_one_that_is_kept():
    async with explore(text=None) as user:
        await user.keys(*"Once upon a time there", "enter")
        assert user.tree.keep == 5
        await user.keys("e", *" was", "enter")
        assert user.tree.keep == 6
        await user.keys("u")
        assert user.tree.keep == 5


async def test_figures_made_under_another_mark_never_mix_with_new_ones():
    async with explore(model := TableModel(context=CONTEXT)) as user:
        tree = user.tree
        await user.keys(*" " * 30, "left", "left", "down", "enter", "enter", "left", "d")
        (pruned,) = tree.pruned
        assert figures(tree) == figures_under(3, model, tree) and pruned.scored
        await user.keys("^", *["right"] * 6)
        await user.command("keep")
        assert figures(tree) == figures_under(6, model, tree) != figures_under(3, model, tree)
        assert tree.line.total(0, len(tree.line)).logprob == pytest.approx(sum(figures(tree)))
        user.ui.session.autosave.flush()
        saved = sqlite.read(Library().path(user.ui.session.autosave.name))[0]
        assert saved.keep == 6 and [node.logprob for node in saved.pruned] == [None]
        await user.keys("u")
        assert tree.keep == 3 and figures(tree) == figures_under(3, model, tree)


async def test_a_saved_tree_keeps_its_mark_and_its_figures():
    async with explore(model := TableModel(context=CONTEXT)) as user:
        await user.keys("^")
        await user.command("keep")  # as every tree of an older format has it
        await user.keys("$", *" " * 20)
    async with explore(model, tree="once-upon-a") as user:
        await user.keys(*" " * 5)
        assert user.tree.keep == 0 and figures(user.tree) == figures_under(0, model, user.tree)
        assert "Past the context" in user.screen
        await user.command("keep")
        assert "context is 16 tokens" in user.screen and user.tree.keep == 0


async def test_the_opening_shrinks_for_a_model_with_a_smaller_context():
    small = TableModel(context=8, name="some/small")
    async with explore(text="Once upon a time there was a cat and a dog", others=[small]) as user:
        await user.keys("L", *"some/small", "enter")
        assert user.tree.keep == 2 and figures(user.tree) == figures_under(2, small, user.tree)
