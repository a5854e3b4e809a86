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
        assert user.text == "Once the dog" and tip.parent.bookmark is None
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


async def test_declined_sentences_never_become_the_end_of_the_text():
    async with explore(toy(), text=EATING) as user:
        await user.keys("S")
        await user.keys("escape", "Y")
        assert user.app.clipboard == f" {EATING}"
        await user.keys("u")
        assert len(leaves(user.tree)) > 1


async def test_the_story_is_plain_scrolls_without_the_cursor_and_stays_under_sentences():
    paragraphs = [f"{number} the cat was there and the dog was there" * 3 for number in range(30)]
    async with explore(TableModel(context=4096), text="\n\n".join(paragraphs)) as user:
        await user.command("story")
        cursor = user.tree.cursor
        assert "29 the cat" in user.screen and "↵" not in user.screen and user.style_of("29 the cat") == ""
        await user.keys("pageup", "pageup", "up")
        assert "29 the cat" not in user.screen and "▌" not in user.screen
        await user.keys("g")
        assert user.screen.split("\n")[2].startswith("┃ 0 the cat") and user.tree.cursor is cursor
        await user.keys("down", "down", "down")
        assert user.screen.split("\n")[2].startswith("┃ 1 the cat")
        await user.keys("S")
        assert all(text in user.screen for text in ("Story", "Continuations", "28 the cat", "29 the cat"))
        await user.keys("enter")
        assert "Story" in user.screen and "▌" in user.screen


async def test_a_text_that_is_being_typed_outlives_a_hang_up():
    async with explore() as user:
        await user.keys("i", *"not lost")
        user.app.leave()
        (path,) = user.ui.session.library.folder.parent.glob("unfinished-*.txt")
        assert path.read_text() == "not lost" and path.stat().st_mode & 0o077 == 0
        assert str(path) in user.ui.session.document.rescued[0]


async def test_drawing_on_ends_at_the_tree_s_stop_or_length():
    async with explore(TableModel(context=512)) as user:
        user.tree.max_tokens = 5
        await user.keys("c")
        assert user.tree.cursor.depth == 8 and "up to the length of 5" in user.screen
        user.tree.stops = ("cat",)
        await user.keys("c")
        assert user.text.endswith("cat") and "up to the stop 'cat'" in user.screen


async def test_sentences_that_nobody_took_do_not_end_the_story_however_the_list_is_left():
    async with explore(toy(), text="Aurore likes eating") as user:
        await user.keys("S")
        await user.command("export")
        assert len(user.tree.line) == 3
