"""The main screen: stepping, branching and the sampler, by keyboard and mouse."""

import re
import threading

import pytest
from rich.cells import cell_len

from tests.support.table_model import TableModel
from tests.tui.driving import explore, until
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk, draw_walks
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.terminal.rows import fit, token_cell


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
async def test_the_first_walk(gpt2, size):
    async with explore(gpt2, size=size) as user:
        assert all(title in user.screen for title in ("Prompt", "Tree", "Next token", "Sampler", "q quit"))
        assert "natural log" not in user.screen and "Enter take" in user.screen
        assert user.row("> 1").split()[3:5] == ["·time", "17.7%"]
        assert "entropy 8.5 bits" in user.screen and "kept" not in user.screen
        assert "context 3/1,024" in user.screen

        await user.press("enter", "space", "space", "left", "left", "left")
        assert "→·time" in user.screen
        await user.press("down", "enter")
        assert user.text == "Once upon a certain"
        assert user.screen.index("18% time") < user.screen.index("% certain▌")

        await user.press("s", "down", "down", "0", ".", "2", "enter")
        assert user.ui.candidates().trace.kept < 5 and "top-p ░" in user.screen


async def test_the_sketch_of_the_design_shows_its_figures(gpt2):
    async with explore(
        gpt2, text="Once upon a time, there was a", size=(120, 40), temperature=0.7, top_k=7, top_p=0.9
    ) as user:
        assert "41.0%" in user.row("> 1")
        await user.press("Z")
        assert "·man: 4.42% = 0.0442 = 1 in 23 = logprob -3.12" in user.screen and " 582 " in user.row("> 1")
        assert "top-p" in user.row("·small") and "top-k" in user.row("·very")
        assert "5 of 50,257 kept" in user.screen
        await user.press("t")
        assert "68.2%" in user.row("·great")
        await user.press("t", "G")
        assert ">50257" in user.screen


async def test_the_branch_s_next_token_shows_even_far_down_the_list(gpt2):
    async with explore(gpt2, text="Once upon a SolidGoldMagikarp") as user:
        await user.press("left")
        rank = user.tree.line.tip.rank
        assert rank > 10_000 and str(rank) in user.row("→·Sol")


async def test_every_token_of_gpt2_draws_safely_and_unlike_any_other(gpt2):
    for width in (12, 32):
        cells = [fit([(token_cell(piece, id, width), "")], width) for id, piece in enumerate(gpt2.vocabulary.pieces)]
        texts = ["".join(text for text, _ in cell) for cell in cells]
        assert len(set(texts)) == 50257
        assert all(text.isprintable() and text.strip() and cell_len(text) == width for text in texts)


async def test_markup_escapes_and_split_characters_stay_text(gpt2):
    async with explore(gpt2, text="[/\x1b]0;x\x07🙂") as user:
        assert "[/\\x1b]0;x\\x07🙂▌" in user.screen
        await user.press("left")
        assert "→\\x99\\x82" in user.screen and user.tree.line.ids[-2:] == [8582, 25081]


async def test_typed_text_is_tokenised_apart_from_what_it_follows(gpt2):
    async with explore(gpt2, text="a\n\n") as user:
        await user.press("i", "b", "enter")
        assert user.tree.ids() == (64, 628, 65)


async def test_a_sampler_change_runs_no_pass_for_the_place_on_screen():
    model = TableModel()
    async with explore(model) as user:
        model.gate.clear()
        user.post("s", "down", "3", "enter")
        await user.see("3 of 267 kept")
        model.gate.set()


async def test_a_decimal_comma_is_asked_to_be_a_point_and_loses_nothing():
    async with explore() as user:
        await user.press("s", "0", ",", "7", "enter")
        assert "decimal point" in user.screen and "0,7▌" in user.screen
        await user.press("backspace", "backspace", ".", "7", "enter")
        assert user.tree.sampler.value("temperature") == 0.7


async def test_keys_pressed_ahead_apply_in_order_and_nothing_stale_shows():
    keys = ["enter", "down", "enter", "space", "left", "i", *" cat", "enter", "space", "-", "space"]
    async with explore() as user:
        for key in keys:
            await user.keys(key)
        expected = user.tree.ids()
    model = TableModel()
    async with explore(model) as user:
        user.ui.session.predictor.forget()
        model.gate.clear()
        user.post(*keys)
        await user.see("more pressed ahead")
        assert user.tree.cursor.depth == 4 and "Working…" in user.screen and "entropy" not in user.screen
        model.gate.set()
        await user.settle()
        assert user.tree.ids() == expected


async def test_a_model_that_hangs_can_be_given_up_on(monkeypatch):
    monkeypatch.setattr("tokenwalk.tui.screen.input.PATIENCE", 0)
    model = TableModel()
    async with explore(model) as user:
        user.ui.session.predictor.forget()
        model.gate.clear()
        user.post("enter", "space", "space")
        await user.see("Working…")
        user.post("?")
        await user.see("draw a token at random")
        user.post("q", "escape")
        await user.see("Stopped waiting")
        model.gate.set()
        await user.settle()
        assert user.tree.cursor.depth == 4


async def test_the_screen_is_up_while_the_model_loads_and_a_failure_can_be_retried():
    go, tries = threading.Event(), []

    def load(choice, progress):
        tries.append(choice)
        progress("Downloading table", 250_000_000, 500_000_000)
        go.wait()
        if len(tries) == 1:
            raise TokenwalkError("the network is down")
        return TableModel()

    async with explore(load) as user:
        await user.see("250 of 500 MB")
        go.set()
        await user.see("the network is down")
        await user.keys("R", "enter")
        assert user.tree.cursor.depth == 4


async def test_drawing_again_is_a_new_draw_and_reuses_a_child():
    async with explore() as user:
        await user.keys(*["space", "left"] * 12)
        assert user.tree.cursor.draws == 12 and 1 < len(user.tree.cursor.children) < 12
    async with explore(temperature=0) as user:
        await user.keys("space", "left", "space")
        assert "reused" in user.screen and user.tree.size == 4


async def test_drawing_gives_the_first_walk_of_the_same_seed():
    model, walk = TableModel(), Walk(0)
    async with explore(model) as user:
        prompt = user.tree.ids()
        await user.keys(*["space"] * 6)
        list(draw_walks(Predictor(model), Text(prompt, 3), user.tree.sampler, [walk], 6))
        assert user.tree.ids() == prompt + tuple(walk.tokens)


async def test_continuing_stops_at_a_key_that_does_nothing_else_and_is_one_undo_step():
    async with explore() as user:
        user.post("c")
        await until(lambda: user.tree.size > 80)
        await user.keys("d")
        size = user.tree.size
        assert size > 80 and user.tree.cursor.depth == size
        assert user.style_of("▌") and f"context {user.tree.cursor.depth}" not in user.screen  # past the context of 64
        await user.keys("u")
        assert user.tree.size == 3
        await user.keys("U")
        assert user.tree.cursor.depth == size


async def test_continuing_stops_at_end_of_text():
    async with explore(TableModel(ending=True)) as user:
        await user.keys("c")
        assert user.text.endswith("<|endoftext|>") and "up to end-of-text" in user.screen


async def test_what_the_model_no_longer_sees_is_faint():
    async with explore(TableModel(context=4), text="Once upon a time there") as user:
        assert user.style_of(" upon") == "faint" and "context 4/4, 1 no longer seen" in user.screen


async def test_redrawing_makes_a_sibling_of_the_same_length():
    async with explore() as user:
        await user.keys(*["space"] * 5)
        first = user.tree.ids()
        await user.keys("r")
        second = user.tree.ids()
        assert len(second) == len(first) and second != first
        await user.keys("K", "$")
        assert user.tree.ids() == first
        await user.keys("[")
        assert len(user.tree.cursor.children) == 2


async def test_editing_the_prompt_keeps_the_old_branch_and_a_paste_never_commits():
    async with explore() as user:
        await user.keys("enter", "e", *["ctrl+w", "backspace"] * 2)
        await user.paste(" the\r\ncat\r")
        assert "·the│↵│c│a│t│↵" in user.screen and user.tree.size == 4
        await user.keys("escape", "e", "ctrl+j", "enter")
        assert user.text == "Once upon the\ncat\n\n"
        assert re.search(r"[┕┝┍]━+ (\S+% )?a ", user.screen)
        await user.keys("^", "right", "right")
        assert user.tree.cursor.logprob < 0 and "from the prompt at rank" in user.screen


async def test_the_start_offers_what_an_empty_prompt_does():
    async with explore() as user:
        await user.keys("^", "enter")
        assert user.tree.ids()[0] == user.ui.vocabulary.end and user.tree.cursor.rank == 1


async def test_the_outline_moves_folds_and_prunes():
    async with explore() as user:
        await user.keys("enter", "left", "down", "enter", "shift+tab", "Z", "down")
        assert user.tree.cursor.rank == 2
        await user.keys("enter")
        assert user.tree.cursor.rank == 1
        await user.keys("z")
        assert "+1" in user.row("● Once") and " or " not in user.screen
        await user.keys("z", "G", "d")
        assert user.tree.size == 4
        await user.keys("u")
        assert user.tree.size == 5 and user.tree.cursor.rank == 1


async def test_the_mouse_highlights_takes_and_moves():
    async with explore() as user:
        for _ in range(2):
            await user.pilot.click(offset=(40, user.screen.split("\n").index(user.row(" 3  "))))
            await user.settle()
        assert user.tree.cursor.rank == 3
        await user.pilot.click(offset=(3, 2))
        await user.settle()
        assert user.text == "Once"
        await user.pilot.click(offset=(user.row("? help").index("? help"), 23))
        await user.settle()
        assert "Help" in user.screen


async def test_help_lists_every_action_and_the_palette_runs_one():
    async with explore(size=(120, 140)) as user:
        await user.press("?")
        assert all(action.help in user.screen for group in ACTIONS.values() for action in group)
        await user.press("q", ":", *"zoom", "enter")
        assert "Next token" in user.screen and "Prompt" not in user.screen


async def test_no_key_has_two_meanings():
    keys = [key for group in ACTIONS.values() for action in group for key in action.keys.split()]
    assert len(keys) == len(set(keys))


async def test_likely_next_places_are_fetched_ahead_and_a_preview_adds_nothing():
    async with explore() as user:
        assert "leads to" in user.screen and user.tree.size == 3 and Library().listings() == []
        waits = user.ui.runner.waits
        for keys in (["space"], ["down"] * 3 + ["enter"], ["left"], ["left"], ["left"], ["enter"]):
            await user.keys(*keys)
        assert user.ui.runner.waits == waits
