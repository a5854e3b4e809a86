import math

import numpy as np
import pytest
from pytest import approx

from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.inference.predictor import CACHED, Predictor, window_start
from tokenwalk.engine.inference.scoring import FIRST_TOKEN, Passage, score
from tokenwalk.engine.inference.walks import GREEDY, Walk, draw_walks
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.model import Stop, Stopped

PROMPT = (256, 257, 258)


def walked(model, count, length, sampler, prompt=PROMPT, **options):
    walks = [Walk(stream) for stream in range(count)]
    list(draw_walks(Predictor(model), Text(prompt, len(prompt)), sampler, walks, length, **options))
    return walks


def test_a_seed_gives_the_same_walks_whatever_their_number():
    sampler = Sampler(seed=1).with_value("frequency-penalty", 0.5)
    many = [walk.tokens for walk in walked(TableModel(ending=True), 20, 6, sampler)]
    assert len(set(map(tuple, many))) > 15
    for count in (1, 8, 9):
        assert [walk.tokens for walk in walked(TableModel(ending=True), count, 6, sampler)] == many[:count]


def test_walks_share_their_passes():
    model = TableModel()
    walked(model, 8, 5, Sampler())
    assert len(model.asked) == 5


def test_end_of_text_ends_a_walk_and_is_not_in_its_text():
    model = TableModel(vocabulary_of([b"a", b"<end>"]), table={(0,): [1, 0], (0, 0): [0, 1]})
    (walk,) = walked(model, 1, 9, GREEDY, (0,))
    assert (walk.tokens, walk.data, walk.finish) == ([0, 1], b"a", "stop")
    assert walk.total.logprob == approx(2 * math.log(math.e / (1 + math.e)))


def test_the_earliest_stop_string_cuts_the_text_even_across_tokens():
    model = TableModel(vocabulary_of([b"abc", b"<end>"]))
    (walk,) = walked(model, 1, 9, GREEDY, (0,), stops=["cabc", "bca"])
    assert (walk.tokens, walk.data, walk.finish) == ([0, 0], b"a", "stop")


def test_a_stop_ends_the_work_before_another_pass():
    model, stop = TableModel(), Stop()
    passes = draw_walks(Predictor(model).until(stop), Text(PROMPT, 3), Sampler(), [Walk(0)], 9)
    next(passes)
    stop.set()
    with pytest.raises(Stopped):
        next(passes)
    assert len(model.asked) == 1


def test_the_oldest_tokens_drop_out_half_a_context_at_a_time():
    starts = {index: window_start(index, 1024) for index in (0, 1024, 1025, 1536, 1537)}
    assert starts == {0: 0, 1024: 0, 1025: 512, 1536: 512, 1537: 1024}


@pytest.mark.parametrize("context", [2, 7, 8, 64])
@pytest.mark.parametrize("rows", [1, 5, 256])
def test_stepping_and_scoring_agree_past_the_context(context, rows):
    model = TableModel(context=context)
    (walk,) = walked(model, 1, 70, Sampler(seed=3))
    ids = PROMPT + tuple(walk.tokens)
    scores = list(score(Predictor(model), [Passage(ids, 0, 0), Passage(ids, 60, 0)], Sampler(), rows=rows))
    assert scores[0] is FIRST_TOKEN
    assert [each.figures for each in scores[3:]] == [each.figures for each in walk.scores + walk.scores[57:]]
    assert max(sum(query.rows for query in queries) for queries in model.asked) <= rows


@pytest.mark.parametrize("length", [1024, 1025])
def test_gpt2_steps_and_scores_alike_at_the_edge_of_its_context(gpt2, length):
    ids = tuple(range(300, 300 + 37 * (length + 1), 37))
    ids = tuple(token % 50_000 for token in ids)
    stepped = Predictor(gpt2).after(ids[:-1]).logprob(ids[-1])
    (scored,) = score(Predictor(gpt2), [Passage(ids, length, 0)], Sampler())
    assert scored.figures.logprob == approx(stepped, abs=1e-3)


def test_the_cache_answers_again_and_stays_bounded():
    model = TableModel()
    predictor = Predictor(model)
    assert predictor.after(PROMPT) is predictor.after(list(PROMPT))
    assert len(model.asked) == 1
    for token in range(CACHED):
        predictor.after((token,))
    assert predictor.cached(PROMPT) is None


def test_an_empty_text_starts_from_end_of_text():
    model = TableModel()
    assert np.array_equal(Predictor(model).after(()).logits, model.logits((model.vocabulary.end,)))


class Zipf(TableModel):
    """A long tail in a large vocabulary, in steps of an eighth so that there are ties."""

    def logits(self, ids):
        raw = np.random.Philox(key=sum(ids) + len(ids)).random_raw(len(self.vocabulary))
        return (np.round(-7 * np.log((raw >> np.uint64(40)) + 1.0)) / 8 + 8).astype(np.float32)


# What the first release drew: the start of the first walk, and the sum of the ids of all eight.
RECORDED = [
    ({}, [2458, 2811, 6408], 343981),
    ({"temperature": 0}, [2458, 1972, 7234], 327240),
    ({"temperature": 0.7, "top-p": 0.9, "repetition-penalty": 1.3}, [2458, 2811, 6142], 331119),
    ({"top-k": 5}, [2458, 2811, 6408], 346799),
    ({"top-k": 300, "temperature": 3}, [3181, 4190, 783], 352000),
    ({"top-p": 0.3}, [2458, 2811, 6142], 295612),
    ({"min-p": 0.02, "presence-penalty": -2}, [2458, 2811, 6408], 344993),
    ({"typical-p": 0.4}, [3181, 4190, 783], 359649),
    ({"logit-bias": {"7": 9}, "frequency-penalty": 0.8, "preset": "vllm"}, [7, 2401, 1121], 280210),
    (
        {"preset": "llama.cpp", "top-k": 40, "typical-p": 0.9, "top-p": 0.8, "min-p": 0.05, "temperature": 1.5},
        [2458, 2811, 6142],
        310209,
    ),
    (
        {"top-k": 3, "logit-bias": {"7": 9}, "top-p": 0.5, "order": ["top-p", "top-k", "logit-bias"]},
        [2458, 2811, 6142],
        347951,
    ),
]


@pytest.mark.parametrize(("form", "start", "checksum"), RECORDED)
def test_a_seed_draws_what_it_always_has(form, start, checksum):
    model = Zipf(vocabulary_of([b"%d " % token for token in range(9000)]))
    walks = walked(model, 8, 10, Sampler(seed=11).updated(form), (7, 8))
    assert (walks[0].tokens[:3], sum(sum(walk.tokens) for walk in walks)) == (start, checksum)


def test_short_walks_go_together_however_long_they_might_be():
    model = TableModel(vocabulary_of([b"a", b"b", b"<end>"]), ending=True)
    model.logits = lambda ids: np.array([1, 1, 0 if len(ids) < 9 else 99], np.float32)
    walked(model, 8, 100_000, Sampler(), (0,))
    assert len(model.asked) <= 9


def test_long_walks_keep_within_the_models_room_and_stay_the_same():
    roomy, tight = TableModel(), TableModel()
    tight.room = 60
    expected = [walk.tokens for walk in walked(roomy, 11, 25, Sampler(seed=2))]
    assert [walk.tokens for walk in walked(tight, 11, 25, Sampler(seed=2))] == expected
    assert max(sum(len(query.ids) - len(PROMPT) for query in queries) for queries in tight.asked) <= 60
    assert len(tight.asked) < 11 * 25 / (60 // 25)
