"""The Compare view, its picker and the colouring by KL."""

import re

import pytest
from pytest import approx

from tests.support.table_model import TableModel, vocabulary_of
from tests.tui.driving import explore
from tokenwalk.engine.distribution import kl_bits
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.overlays.compare import Compare

CHOOSE = ("=", *"some/other", "enter")


@pytest.fixture(autouse=True)
def other(monkeypatch):
    """The cache holds a model with the same vocabulary, one with another, and one that is damaged."""
    models = [TableModel(name="some/other"), TableModel(vocabulary_of([b"x", b"."]), name="some/stranger")]
    digests = {model.identity.name: model.vocabulary.digest for model in models}

    def vocabulary_digest(choice):
        if choice.name not in digests:
            raise InputError("it is damaged")
        return digests[choice.name]

    names = [*digests, "some/damaged"]
    monkeypatch.setattr("tokenwalk.tui.overlays.models.cached_names", lambda: names)
    monkeypatch.setattr("tokenwalk.tui.overlays.models.is_cached", names.__contains__)
    monkeypatch.setattr("tokenwalk.tui.overlays.comparable.vocabulary_digest", vocabulary_digest)
    return models


def shown_kl(user):
    return float(re.search(r"‖B\) (\S+)", user.screen)[1])


async def test_the_picker_offers_only_what_can_be_compared(other):
    async with explore(others=other) as user:
        await user.keys("=")
        assert "some/other" in user.screen
        assert not any(name in user.screen for name in ("stranger", "damaged", "distilgpt2", "toy"))
        await user.keys(*"some/stranger", "enter")
        assert "different vocabularies" in user.screen and user.ui.second_model is None


async def test_a_model_is_never_compared_with_itself(other):
    async with explore(TableModel(name="some/own"), others=other) as user:
        await user.keys("=", "escape")
        assert not user.ui.overlays
        await user.keys("=", *"some/own", "enter")
        assert "is the model in use" in user.screen and "KL" not in user.screen
        await user.keys("escape", *CHOOSE, "=", "escape")
        assert isinstance(user.ui.overlay, Compare) and "B some/other" in user.screen


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
async def test_the_comparison_follows_the_cursor(other, size):
    a, b = Predictor(TableModel()), Predictor(other[0])
    async with explore(others=other, size=size) as user:
        await user.keys(*CHOOSE)
        for keys, depth in (((), 3), (("left",), 2), (("$", " "), 4), (("left", "down", "enter"), 4)):
            await user.keys(*keys)
            ids = user.tree.ids()
            assert len(ids) == depth and shown_kl(user) == approx(kl_bits(a.after(ids), b.after(ids)), abs=1e-3)
            assert "Prompt" in user.screen and "Tree" in user.screen
        await user.keys("left", "t")
        assert f"> {a.vocabulary.pieces[a.after(user.tree.ids()).top(1)[0]].decode().replace(' ', '·')}" in user.screen


async def test_a_key_leads_to_the_next_place_where_the_models_prefer_different_tokens(other):
    model, text = TableModel(), "Once upon a time there was"
    ids = model.vocabulary.encode(text)
    other[0].table = {ids[:end]: model.logits(ids[:end]) for end in range(1, 7)}
    other[0].table[ids[:4]] = -model.logits(ids[:4])
    async with explore(model, text=text, others=other) as user:
        await user.keys(*CHOOSE, "{")
        assert user.tree.cursor.depth == 4 and shown_kl(user) > 1
        await user.keys("^", "}")
        assert user.tree.cursor.depth == 4
        await user.keys("}")
        assert user.tree.cursor.depth == 4 and "same token everywhere after" in user.screen

        await user.keys("$", "C", "end", "enter", "escape")
        assert "KL: <0.01 bits" in user.screen
        assert (user.style_of(" there"), user.style_of(" time")) == ("b4", "b0")


async def test_the_colouring_by_kl_is_offered_only_with_a_second_model_and_ends_with_it(other):
    async with explore(others=other) as user:
        await user.keys("C")
        assert "KL" not in user.screen
        await user.keys("escape", *CHOOSE, "C", "end", "enter", "escape", "L", *"some/other", "enter")
        assert user.tree.model.name == "some/other" and "KL: = chooses a second model" in user.screen


async def test_a_second_model_that_fails_says_so_and_is_tried_again(other):
    def fail(queries, stop):
        raise TokenwalkError("the server has gone")

    async with explore(others=other) as user:
        other[0].predict = fail
        await user.keys(*CHOOSE)
        assert "the server has gone" in user.screen
        del other[0].predict
        await user.keys("left")
        assert shown_kl(user) > 0
