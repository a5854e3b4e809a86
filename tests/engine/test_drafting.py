"""Drafts, wide batches and threads change how fast walks come, never which."""

import threading

import numpy as np
import pytest
from pytest import approx

from tests.engine.test_walks import PROMPT, RECORDED, Zipf, walked
from tests.support.drafts import prepare_drafts
from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine import drafting
from tokenwalk.engine.analysis.walks import Walk, draw_walks
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.plugins import stage
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Capabilities, Stop, Stopped


class Drafting(TableModel):
    """Its drafts come from logits that are off by `error`. On its clock a pass takes 1, and a drafted token `price`."""

    threads, can_draft = 2, True

    def __init__(self, error=0.0, price=0.1, **options):
        super().__init__(**options)
        self.error, self.price, self.drafts, self.prepared = error, price, 0, []

    def perf_counter(self):
        return len(self.asked) + self.drafts * self.price

    def focus(self):
        pass

    def prepare_drafts(self, *, build):
        self.prepared.append(build)

    def draft(self, ids, count, choose, stop):
        tokens = []
        for _ in range(count):
            self.drafts += 1
            noise = np.random.default_rng(self.drafts).normal(size=len(self.vocabulary)) * self.error
            if (token := choose(self.logits((*ids, *tokens)) + noise.astype(np.float32))) is None:
                break
            tokens.append(token)
        return tokens


@pytest.fixture
def drafter(monkeypatch):
    def make(*arguments, **options):
        monkeypatch.setattr(drafting, "time", model := Drafting(*arguments, **options))
        return model

    return make


@pytest.mark.parametrize("error", [0, 0.3, 30])
@pytest.mark.parametrize("context", [16, 1000])
@pytest.mark.parametrize("form", [{}, {"top-p": 0.8, "frequency-penalty": 0.3}, {"regex": "[a-z ]{150}"}])
def test_drafts_good_or_bad_change_no_token_and_no_figure(drafter, error, context, form):
    sampler, model = Sampler(seed=4).updated(form), drafter(error, context=context)
    assert walked(model, 1, 90, sampler) == walked(TableModel(context=context), 1, 90, sampler)
    assert model.drafts


def test_right_drafts_share_a_pass_among_eight_tokens(drafter):
    model = drafter(context=1000)
    walked(model, 1, 1 + 8 + 20 * 8, Sampler())
    assert len(model.asked) == 1 + 8 + 20


@pytest.mark.parametrize(("error", "price"), [(30, 0.5), (0, 1.1)])
def test_drafts_that_do_not_pay_are_paused(drafter, error, price):
    model = drafter(error, price, context=1000)
    walked(model, 1, 260, Sampler())
    assert 8 * drafting.DRAFTED < model.drafts <= 2 * 8 * drafting.DRAFTED  # tried again after one pause


@pytest.mark.parametrize(("length", "prepared"), [(100, []), (170, [False]), (300, [False] * 3 + [True] * 2)])
def test_int8_is_prepared_only_for_a_walk_long_enough_to_gain(drafter, length, prepared):
    model = drafter()
    model.can_draft = False
    walked(model, 1, length, Sampler())
    assert model.prepared == prepared


def test_a_stage_of_the_user_s_sees_no_draft(drafter):
    @stage(amount=(0, 10))
    def lift_first(logits, amount=0.0):
        logits[0] += amount
        return logits

    model = drafter(context=1000)
    walked(model, 1, 200, sampler_from({"stages": [lift_first], "lift_first": 0.1}))
    assert (model.drafts, model.prepared) == (0, [])


def test_a_stop_ends_a_walk_whose_next_steps_are_drafted_already(drafter):
    model, stop = drafter(), Stop()
    steps = draw_walks(Predictor(model).until(stop), Text(PROMPT, 3), Sampler(), [Walk(0)], 50)
    while not model.drafts:
        next(steps)
    stop.set()
    with pytest.raises(Stopped):
        next(steps)


@pytest.mark.parametrize(("form", "start", "checksum"), RECORDED)
def test_two_threads_draw_what_the_first_release_did(monkeypatch, form, start, checksum):
    monkeypatch.setattr("tokenwalk.engine.predictor._WORTH_SHARING", 1)
    model = Drafting(vocabulary=vocabulary_of([b"%d " % token for token in range(9000)]))
    model.logits = Zipf(model.vocabulary).logits
    walks = walked(model, 8, 10, Sampler(seed=11).updated(form), (7, 8))
    assert (walks[0].tokens[:3], sum(sum(walk.tokens) for walk in walks)) == (start, checksum)


def test_an_error_on_another_core_reaches_the_caller():
    both = threading.Barrier(2, timeout=10)

    def work(item):
        if item < 2:
            both.wait()
        if threading.current_thread().name.startswith("sampler"):
            raise KeyError(item)

    with pytest.raises(KeyError):
        Predictor(Drafting()).across_cores(work, range(1000))


def test_long_walks_go_to_a_server_together():
    model = TableModel(context=1000)
    model.can, model.room = Capabilities(costly=True), 60
    walked(model, 8, 40, Sampler())
    assert len(model.asked) == 40


def test_gpt2_walks_alike_with_int8_drafts_and_keeps_nothing_of_them(gpt2, monkeypatch):
    sampler, prompt = Sampler(seed=5).with_bias(50256, -100), tuple(gpt2.vocabulary.encode("Once upon a"))
    (plain,) = walked(load_model(Choice("gpt2")), 1, 41, sampler, prompt)
    gpt2 = load_model(Choice("gpt2"))
    prepare_drafts(gpt2)
    verified, predict = [], gpt2.predict
    monkeypatch.setattr(gpt2, "predict", lambda queries, stop: verified.append(queries) or predict(queries, stop))
    (drafted,) = walked(gpt2, 1, 41, sampler, prompt)
    assert drafted.tokens == plain.tokens
    assert len(verified) < 20
    logprobs = [[score.figures.logprob for score in walk.scores] for walk in (drafted, plain)]
    assert logprobs[0] == approx(logprobs[1], abs=5e-4)  # int8's own are off by a hundred times this
