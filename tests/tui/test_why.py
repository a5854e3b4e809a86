"""Asking why in the app."""

import pytest

from tests.support.reader_model import ReaderModel
from tests.tui.driving import explore, toy, until
from tokenwalk.engine.inputs.prompt import Prompt

TEXT = "It is big. " * 6 + "It is grey. It purrs. It is old. It is a"


def styles_in_prompt(user, word):
    return {style for row in user.app.canvas.rows[2:5] for text, style in row if word in text}


async def test_a_candidate_s_cause_is_coloured_opened_into_words_and_tried_as_a_branch():
    async with explore(ReaderModel(), text=TEXT) as user:
        old = user.tree.cursor
        await user.keys("y")
        assert "84.4%" in user.row("Why ·cat?") and "9 other sentences change little" in user.screen
        assert user.row("> It purrs.").split()[4:6] == ["the", "cause"] and "0.0245%" in user.row("> It purrs.")
        assert styles_in_prompt(user, "purrs") == {"b4 underline"} and styles_in_prompt(user, "old") == {""}
        await user.keys("right")
        assert "0.0245%" in user.row("> purrs.")
        await user.keys("left", "enter")
        assert user.text == TEXT.replace(" It purrs.", "") and old.attached and not user.ui.overlay
        assert user.tree.cursor.prompt_length == user.tree.cursor.depth and "0.0245%" in user.row("→·cat ")
        await user.keys("u")
        assert user.tree.cursor is old


async def test_the_token_before_the_cursor_and_a_span_are_explained():
    async with explore(ReaderModel(), text="It purrs the and cat") as user:
        await user.keys("shift+tab", "y")
        assert "Why ·cat?" in user.screen and "the cause" in user.row("> purrs")
        await user.keys("escape", "tab", "v", "left", "left", "y")
        assert 'Why "and cat"?' in user.screen
        await user.keys("escape", "v", "v", "^", "y")
        assert "nothing to delete" in user.screen and not user.ui.overlay


async def test_from_blame_the_deciding_token_is_set_against_the_one_that_would_have_saved_it():
    prompt = Prompt("It purrs. It is old.", chat=True, system="Be brief. It barks.")
    async with explore(ReaderModel(chat=True), text=prompt) as user:
        await user.keys("i", *" dog", "enter", "W", *"cat", "enter", "+")
        await user.keys("y")
        assert "88.1% of the two" in user.row("Why ·dog rather than ·cat?") and "the cause" in user.row("> barks.")
        await user.keys("escape")
        assert "Blame" in user.screen
        await user.keys("y", "enter")
        assert user.text == "system\nBe brief. It<|end|>user\nIt purrs. It is old.<|end|>assistant\n"
        assert not user.ui.overlays


async def test_any_key_stops_the_work_and_keeps_what_was_measured():
    class Stalling(ReaderModel):
        def predict(self, queries, stop):
            if b"grey. It is old" in self.vocabulary.spell(queries[0].ids):
                self.gate.clear()
            return super().predict(queries, stop)

    async with explore(model := Stalling(), text=TEXT) as user:
        user.post("y")
        await until(lambda: not model.gate.is_set() and user.ui.overlay.result)
        user.post("x")
        await until(lambda: not user.ui.job)
        model.gate.set()
        await user.settle()
        assert "Stopped early" in user.screen and styles_in_prompt(user, "purrs") == {"faint"}


async def test_a_model_without_layers_says_so_and_a_table_s_impossible_token_is_shown():
    async with explore(toy(), text="Aurore likes eating") as user:
        await user.keys("y")
        assert "impossible" in user.row("> Aurore") and "Tab layers" not in user.screen
        await user.keys("tab")
        assert "needs a local ONNX model" in user.screen


async def test_the_layers_tab_ends_with_the_model_s_own_prediction(gpt2):
    async with explore(gpt2) as user:
        await user.keys("down")
        token, chance = user.row("> 2").split()[3:5]
        await user.keys("y", "tab")
        assert f"How {token} forms" in user.screen and "rough reading" in user.screen
        assert user.row("┃ > ").split()[-2] == "2" and float(user.row("┃ > ").split()[-3][:-1]) == pytest.approx(
            float(chance[:-1]), abs=0.01
        )


async def test_a_long_prompt_opens_from_paragraphs_to_the_sentences_of_a_fact_stated_twice():
    filler = " It is big old grey." * 12
    text = f"It purrs.{filler}\n\nIt is old.{filler}\n\nIt is big.{filler} Now it purrs.\n\nIt is grey.{filler} It is a"
    async with explore(ReaderModel(), text=text, size=(120, 48)) as user:
        await user.keys("y")
        assert user.ui.overlay.result.cause.parts == (0, 2) and "→ sentences" in user.screen
        await user.keys("right")
        assert "the cause" in user.row("> It purrs. + Now it purrs.") and "← paragraphs" in user.screen


async def test_an_unlucky_draw_is_said_to_be_one_above_the_parts():
    async with explore(ReaderModel(), text=TEXT) as user:
        await user.keys("down", "y")
        assert '" the" is an unlucky draw: the model finds " cat" 7.4 times' in user.screen
