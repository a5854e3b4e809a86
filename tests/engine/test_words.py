import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.support.table_model import TableModel
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.surprisal.logprobs import TextReader
from tokenwalk.engine.text.words import word_starts, words


def test_blanks_go_with_the_next_word_and_punctuation_with_its_own():
    assert word_starts([b"A", b"b", b",", b" ", b" c", b".\n", b"d", b"\n"]) == [0, 3, 6, 7]
    assert word_starts([]) == []


def test_a_token_that_spans_two_words_belongs_to_the_first():
    found = words([b"out of", b" the", b" w", b"ay t", b"o"])
    assert [(list(word.tokens), word.aligned) for word in found] == [
        ([0], True),
        ([], False),
        ([1], True),
        ([2, 3], True),
        ([4], False),
    ]


@given(st.text("ab.é猫 \n\u00a0\u3000", min_size=1).map(str.strip).filter(bool), st.sets(st.integers(1, 40)))
def test_however_a_text_is_cut_each_token_is_in_one_of_its_words(text, cuts):
    data = text.encode()
    starts = [0, *sorted(cut for cut in cuts if cut < len(data))]
    pieces = [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    found = words(pieces)
    assert len(found) == len(text.split())
    assert [index for word in found for index in word.tokens] == list(range(len(pieces)))


@given(st.lists(st.tuples(st.lists(st.sampled_from([32, 97, 98]), min_size=2, max_size=7), st.integers(0, 2))))
def test_texts_read_together_score_as_they_do_alone(texts):
    texts = [(tuple(ids), first) for ids, first in texts]
    reader = TextReader(Predictor(TableModel(context=4)), None, correcting=True)
    for text, together in zip(texts, reader.read(texts, lambda _: None), strict=True):
        alone = reader.read([text], lambda _: None)[0]
        assert [place.logprob for place in together] == [place.logprob for place in alone]
        assert all(
            ours.boundary == own.boundary for ours, own in zip(together, alone, strict=True) if own.boundary is not None
        )


def test_a_shared_beginning_is_computed_once():
    model = TableModel()
    texts = [((1, 2, 3, 4, last), 1) for last in range(50)] + [((1, 2, 9, 9), 1)]
    TextReader(Predictor(model), None, correcting=False).read(texts, lambda _: None)
    assert sum(query.rows for queries in model.asked for query in queries) == 5


def test_the_chance_of_a_word_s_end_does_not_underflow():
    model = TableModel(table={(97,): np.where(np.arange(267) == 98, 0, -500)})
    (place,) = TextReader(Predictor(model), None, correcting=True).read([((97,), 1)], lambda _: None)[0]
    assert place.boundary == approx(-500 + math.log(11))  # a space, nine words and end-of-text
