"""The window past the context, and the memory that distributions take."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.table_model import TableModel, vocabulary_of, words_and_bytes
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.errors import InputError

IDS = tuple(range(1, 11))


def assert_read_from(windows, model, **options):
    found = [each.logits for each in Predictor(model).read([(IDS, 1)], **options)]
    np.testing.assert_array_equal(found, [model.logits(tuple(map(int, window))) for window in windows.split()])


@pytest.mark.parametrize(
    ("stride", "windows"),
    [
        (None, "1 12 123 1234 345 3456 567 5678 789"),
        (1, "1 12 123 1234 2345 3456 4567 5678 6789"),
        (3, "1 12 123 1234 45 456 4567 78 789"),
        (4, "1 12 123 1234 5 56 567 5678 9"),
    ],
)
def test_the_window_moves_by_the_stride(stride, windows):
    assert_read_from(windows, TableModel(context=4), stride=stride)


@pytest.mark.parametrize("stride", [0, -1, 5])
def test_a_stride_beyond_the_context_is_refused(stride):
    with pytest.raises(InputError, match="stride must be from 1 to the model's context of 4"):
        next(Predictor(TableModel(context=4)).read([(IDS, 1)], stride=stride))


def test_every_window_starts_with_the_token_that_the_tokenizer_opened_the_text_with():
    model = TableModel(replace(words_and_bytes(), beginning=1), context=4)
    assert_read_from("1 12 123 1234 145 1456 167 1678 189", model)
    assert Predictor(model).window(IDS[:9]) == (1, 8, 9)
    assert Predictor(model).window(IDS[1:]) == (8, 9, 10)


def test_a_larger_vocabulary_gets_fewer_distributions_in_memory():
    row = np.zeros(1 << 18, np.float32)
    model = TableModel(vocabulary_of([b"a"] * len(row)), context=100)
    model.logits = lambda ids: row
    predictor = Predictor(model)
    assert sum(1 for _ in predictor.read([((0,) * 80, 1)])) == 79
    assert [query.rows for (query,) in model.asked] == [64, 15]
    predictor.after_each([(token,) for token in range(30)])
    assert sum(predictor.cached((token,)) is not None for token in range(30)) == 24
