"""A writer's job: the first minute, whole sentences, editing anywhere, and finding."""

import pytest

from tests.engine.trees import leaves
from tests.support.table_model import TableModel
from tests.tui.driving import explore, toy, until

EATING = "Aurore likes eating"


async def test_typing_replaces_the_example_and_leaves_no_branch():
    async with explore(text=None) as user:
        assert "┏━ Prompt" in user.screen and "Once upon a▌" in user.screen and "typing" in user.screen
        assert "tokenwalk learn" in user.screen
        await user.keys(*"quid", "enter")
        assert (leaves(user.tree), user.tree.pruned) == (["quid"], {}) and "typing" not in user.screen
    async with explore(text=None) as user:
        await user.keys("enter", "enter")
        assert user.text.startswith("Once upon a") and user.tree.cursor.depth == 4


async def test_two_keys_write_a_sentence_and_the_others_stay_as_branches():
    async with explore(toy(), text=EATING) as user:
        await user.keys("S")
        count = user.ui.overlay.count(user.ui)
        await user.keys("down")
        previewed = user.row(f"│  {EATING} ").strip("│ ")
        await user.keys("enter")
        assert user.text.strip() == previewed and len(leaves(user.tree)) == count > 1
        await user.keys("[", "^", "right", "right", "right", "S", "S")
        assert user.tree.cursor.draws == 12


async def test_a_continuation_ends_with_its_sentence(gpt2):
    async with explore(gpt2, text="He went to see", top_k=2) as user:
        await user.keys("S", "enter")
        assert user.text.rstrip('"')[-1] in ".!?" and ". " not in user.text


async def test_the_length_of_continuations_is_kept_with_the_tree():
    async with explore(TableModel(context=512)) as user:
        await user.keys("S", "tab", "tab", "3", "enter", "enter")
        assert user.tree.cursor.depth == 6
    async with explore(tree="once-upon-a") as user:
        await user.keys("S", "enter")
        assert user.tree.cursor.depth == 9


async def test_an_edit_is_scored_again_and_one_key_undoes_it():
    async with explore(text="Once the cat was there") as user:
        await user.keys("left", "m", "enter", "left", "e", *["backspace"] * 3, *"dog", "enter")
        tip, predictor = user.tree.line.tip, user.ui.session.predictor
        assert user.text == "Once the dog" and tip.parent.bookmark == ""
        assert tip.logprob == pytest.approx(predictor.after(tip.parent.ids()).logprob(tip.token))
        await user.keys("u")
        assert leaves(user.tree) == ["Once the cat was there"]


async def test_matches_are_listed_in_their_context():
    async with explore(text="Once the cat was there and the dog was a cat") as user:
        await user.keys("f", *"was", "enter")
        assert "the cat was there" in user.row("> ") and "the dog was a cat" in user.screen
        await user.keys("down", "enter")
        assert user.text.endswith("dog was")


async def test_a_model_is_chosen_from_a_list(gpt2):
    async with explore(text="", others=[toy()]) as user:
        await user.keys("L")
        assert "cached" in user.row(" gpt2") and "made up" in user.row("toy")
        await user.keys(*"to", "down", "enter")
        assert user.tree.model.name == "toy"


async def test_the_start_token_is_switched_on_and_off():
    async with explore() as user:
        await user.command("bos")
        assert user.tree.line.ids == [266, 256, 257, 258] and user.tree.cursor.prompt_length == 4
        await user.command("bos")
        assert user.tree.ids() == (256, 257, 258)


async def test_finding_stays_in_the_new_wording_and_closing_goes_back():
    async with explore(text="Once the cat was there") as user:
        await user.keys("^", "right", "e", *" a", "enter", "f", *"was", "enter")
        assert user.text == "Once a the cat was" and "other branch" in user.screen
        await user.keys("down", "q", "$")
        assert user.text == "Once a the cat was there"


async def test_unfinished_continuations_stay_and_taking_none_keeps_the_branch():
    async with explore(TableModel(context=512)) as user:
        await user.keys("enter", "left")
        tip = user.tree.line.tip
        user.post("S")
        await until(lambda: user.ui.overlay and all(walk.tokens for walk in user.ui.overlay._walks))
        await user.keys("down", "escape")
        assert sum(child.walks for child in user.tree.cursor.children) == 4 and tip in user.tree.line
