"""A text longer than the context is refused, unless `keep` lets the window slide."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.table_model import TableModel, words_and_bytes
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.search import beam_search, exact_search
from tokenwalk.engine.inference.walks import GREEDY, Walk, draw_walks
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.errors import InputError, Option

IDS = tuple(range(1, 11))


def keeping(keep, context=6, **options):
    return Predictor(TableModel(context=context, **options)).keeping(keep)


@pytest.mark.parametrize(
    "ask", [lambda p: p.after(IDS), lambda p: p.after_each([IDS[:2], IDS]), lambda p: next(p.read([(IDS, 1)]))]
)
def test_a_text_longer_than_the_context_is_refused_with_both_lengths(ask):
    predictor = keeping(None)
    with pytest.raises(InputError, match="has 10 tokens, and the model's context is 6") as refusal:
        ask(predictor)
    assert [part for part in refusal.value.args if isinstance(part, Option)] == ["keep"]
    assert predictor.model.asked == []


def test_a_text_that_just_fits_is_read_whole():
    predictor = keeping(None)
    assert predictor.window(IDS[:6]) == IDS[:6]
    assert len(list(predictor.read([(IDS[:7], 1)]))) == 6
    assert predictor.cached(IDS[:7]) is None


def test_the_first_tokens_stay_while_the_window_slides():
    predictor = keeping(2)
    windows = ["".join(map(str, predictor.window(IDS[:length]))) for length in range(6, 10)]
    assert windows == ["123456", "12567", "125678", "12789"]
    assert [predictor.hidden(length) for length in (6, 7, 9)] == [range(0), range(2, 4), range(2, 6)]


@pytest.mark.parametrize("beginning", [None, 1])
@pytest.mark.parametrize("keep", range(6))
def test_reading_and_stepping_see_the_same_windows(keep, beginning):
    predictor, ids = keeping(keep, vocabulary=replace(words_and_bytes(), beginning=beginning)), Prefix.of(range(1, 30))
    stepped = [predictor.after(ids.upto(length)).logits for length in range(1, len(ids))]
    np.testing.assert_array_equal([each.logits for each in predictor.read([(ids, 1)], rows=5)], stepped)
    assert predictor.window(ids)[:keep] == ids[:keep]


@pytest.mark.parametrize("keep", [-1, 6])
def test_keep_must_leave_room_to_slide(keep):
    with pytest.raises(InputError, match="keep must be from 0 to 5"):
        keeping(keep)


def test_a_stride_cannot_skip_tokens_after_those_kept():
    with pytest.raises(InputError, match="context of 6, less keep"):
        next(keeping(2).read([(IDS, 1)], stride=5))


@pytest.mark.parametrize(
    ("keep", "length", "given", "drawn", "full"),
    [(None, 9, 0, 4, True), (None, 4, 0, 4, False), (None, 9, 4, 4, True), (0, 9, 0, 9, False)],
)
def test_a_walk_that_fills_the_context_ends_there(keep, length, given, drawn, full):
    walk = Walk(0, [7] * given)
    list(draw_walks(keeping(keep), Text(IDS[:3], 3), GREEDY, [walk], length))
    assert (len(walk.tokens), walk.finish, walk.full) == (drawn, "length", full)


@pytest.mark.parametrize("search", [beam_search, exact_search])
def test_a_search_that_would_pass_the_context_is_refused(search):
    assert list(search(keeping(None), IDS[:5], 2, 1, 4))[-1].results
    with pytest.raises(InputError, match="a continuation of 3 have 8 tokens, and the model's context is 6"):
        next(search(keeping(None), IDS[:5], 3, 1, 4))
