"""The shortcut for bulk walks ends where the stages' own trace does."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.engine.strategies import samplers
from tests.engine.traces import distribution_of
from tests.support.table_model import vocabulary_of
from tokenwalk.engine.sampling.presets import PRESETS
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.shortcut import Shortcut
from tokenwalk.engine.sampling.trace import Text, Trace

SIZE = 5000
VOCABULARY = vocabulary_of([b"%d " % token for token in range(SIZE)])
SERVED = st.fixed_dictionaries(
    {},
    optional={
        "logit-bias": st.dictionaries(st.integers(0, 9).map(str), st.floats(-100, 100), max_size=2),
        "repetition-penalty": st.floats(0.5, 2),
        "presence-penalty": st.floats(-2, 2),
        "frequency-penalty": st.floats(-2, 2),
        "temperature": st.floats(0.05, 20),
        "top-p": st.floats(0, 1) | st.sampled_from([0.9, 0.95, 0.999]),
        "preset": st.sampled_from([name for name in PRESETS if name != "llama.cpp"]),
    },
)
CUTS = st.fixed_dictionaries(
    {"top-k": st.sampled_from([1, 2, 20, 40, SIZE + 1]), "preset": st.sampled_from(["default", "llama.cpp"])},
    optional={"min-p": st.sampled_from([0.05, 0.5]), "typical-p": st.sampled_from([0.3, 0.9])},
)


@st.composite
def distributions(draw):
    """A long tail, steep or flat, around 0 or GPT-2's -100, and at times with ties or with tokens ruled out."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    logits = random.exponential(draw(st.sampled_from([0.1, 1, 2, 8])), SIZE) + draw(st.sampled_from([0, -100]))
    logits = np.round(logits * 8) / 8 if draw(st.booleans()) else logits
    logits[1:][random.random(SIZE - 1) < draw(st.sampled_from([0, 0.5]))] = -np.inf
    return distribution_of(logits, vocabulary=VOCABULARY)


def both(distribution, sampler):
    text = Text((*distribution.top(4), 3, 3), 2)
    trace = Trace(distribution, sampler, text)
    return text, trace, Shortcut(sampler).final(distribution, trace.context)


def assert_alike(text, trace, final):
    # A float32 may put the one token on top-p's boundary to its other side.
    assert np.abs(np.exp(final.logprobs) - np.exp(trace.final.logprobs)).sum() < 1e-3
    assert final.kept == approx(trace.final.kept, abs=1) or trace.sampler.value("top-p") > 0.999
    for stream in range(5):
        token = text.draw(final, trace.sampler.seed, stream)
        assert token == trace.draw(stream)
        assert final.logprob(token) == approx(trace.logprob(token), abs=1e-3)


@settings(max_examples=150)
@given(distributions(), SERVED)
def test_it_keeps_and_draws_what_the_trace_does(distribution, form):
    assert_alike(*both(distribution, Sampler().updated(form)))


@settings(max_examples=100)
@given(distributions(), SERVED, st.sampled_from([0.8, 0.9, 0.95]))
def test_a_lone_draw_that_skips_the_cut_is_the_trace_s_draw(distribution, form, mass):
    sampler = Sampler().updated(form | {"top-p": mass})
    text, trace, _ = both(distribution, sampler)
    for stream in range(10):
        draw = partial(text.draw, seed=sampler.seed, stream=stream)
        assert draw(Shortcut(sampler).final(distribution, trace.context, draw)) == trace.draw(stream)


@settings(max_examples=100)
@given(distributions(), SERVED, CUTS)
def test_top_k_and_the_cuts_after_it_keep_what_the_trace_does(distribution, form, cuts):
    assert_alike(*both(distribution, Sampler().updated(form | cuts)))


@settings(max_examples=100)
@given(distributions(), samplers().filter(lambda sampler: not sampler.constraints))
def test_any_other_sampler_is_served_rightly_or_not_at_all(distribution, sampler):
    text, trace, final = both(distribution, sampler)
    if final is not None:
        assert_alike(text, trace, final)


@pytest.mark.parametrize(
    "form",
    [
        {"temperature": 0},
        {"min-p": 0.1},
        {"top-k": 5, "xtc-probability": 0.5},
        {"dynatemp-range": 0.5},
        {"temperature": 2, "top-p": 0.5, "preset": "llama.cpp"},
    ],
)
def test_it_leaves_these_to_the_trace(form):
    assert both(distribution_of(np.zeros(SIZE), vocabulary=VOCABULARY), Sampler().updated(form))[2] is None
