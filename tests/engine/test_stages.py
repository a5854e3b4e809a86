import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.engine.strategies import LOGITS, SIZE, samplers, values_of
from tests.engine.traces import chances, logits_of, trace_of
from tokenwalk.engine.sampling import stages
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES, softmax

FOOD = logits_of(0.43, 0.35, 0.16, 0.04, 0.015, 0.005)
COUNTS = np.array([2, 1, 0])


def survivors(logits):
    return np.flatnonzero(logits > -np.inf).tolist()


def test_top_k_renormalises_the_survivors():
    assert softmax(stages.top_k(FOOD, 3)) == approx([0.46, 0.37, 0.17, 0, 0, 0], abs=5e-3)


def test_top_k_keeps_exactly_k_and_ties_go_to_the_lower_id():
    assert survivors(stages.top_k(np.array([1.0, 2, 1, 1]), 3)) == [0, 1, 2]
    assert survivors(stages.top_k(FOOD, 999_999)) == [0, 1, 2, 3, 4, 5]


def test_top_p_keeps_the_shortest_run_that_reaches_p():
    assert softmax(stages.top_p(FOOD, 0.75)) == approx([0.55, 0.45, 0, 0, 0, 0], abs=5e-3)
    assert survivors(stages.top_p(FOOD, 0.79)) == [0, 1, 2]


@pytest.mark.parametrize("shift", [0, 0.1, 3.3, -7.7, 12.5])
def test_top_p_on_the_boundary_keeps_two_whatever_the_rounding(shift):
    trace = trace_of(logits_of(0.5, 0.25, 0.125, 0.125) + shift, {"top-p": 0.75})
    assert trace.kept == 2


@pytest.mark.parametrize(
    "form", [{"top-p": 0}, {"top-p": 1e-9}, {"temperature": 0}, {"temperature": 1e-40}, {"min-p": 1}]
)
def test_extreme_settings_leave_the_top_token(form):
    assert chances(trace_of(FOOD[::-1], form)) == [0, 0, 0, 0, 0, 1]


def test_min_p_keeps_those_with_a_share_of_the_best():
    assert survivors(stages.min_p(FOOD, 0.1)) == [0, 1, 2]
    assert survivors(stages.min_p(logits_of(0.5, 0.25, 0.125, 0.125), 0.5)) == [0, 1]


def test_typical_p_can_remove_the_top_token():
    # The entropy is 1.24 nats, and the surprisals are 0.84, 1.05, 1.83 and more.
    assert survivors(stages.typical_p(FOOD, 0.3)) == [1]
    assert survivors(stages.typical_p(FOOD, 0.9)) == [0, 1, 2]


def test_temperature_one_half_squares_the_probabilities():
    assert softmax(stages.temperature(logits_of(0.75, 0.25), 0.5)) == approx([0.9, 0.1])


def test_presence_comes_off_the_logit_once_and_frequency_for_each_use():
    assert stages.presence_penalty(np.ones(3), 0.5, COUNTS).tolist() == [0.5, 0.5, 1]
    assert stages.frequency_penalty(np.ones(3), 0.5, COUNTS).tolist() == [0, 0.5, 1]


def test_the_repetition_penalty_divides_positive_logits_and_multiplies_negative_ones():
    assert stages.repetition_penalty(np.array([4.0, -4, 4]), 2, COUNTS).tolist() == [2, -8, 4]


def test_a_bias_adds_to_its_token_alone():
    assert stages.logit_bias(np.zeros(3), {2: -5, 0: 1.5}).tolist() == [1.5, 0, -5]


def assert_is_a_distribution(trace):
    for column in trace.columns:
        assert not np.isnan(column.logprobs).any()
        assert np.exp(column.logprobs).sum() == approx(1)
        assert column.kept >= 1
        assert 0 <= column.entropy <= np.log2(SIZE) + 1e-9
    kept = [column.kept for column in trace.columns]
    assert kept == sorted(kept, reverse=True)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", STAGES)
@given(logits=LOGITS, data=st.data())
def test_each_stage_leaves_a_distribution_at_any_allowed_setting(name, logits, data):
    value = data.draw(values_of(name))
    trace = trace_of(logits, {name: {"1": value} if name == BIAS else value}, text=(0, 0, 1))
    assert_is_a_distribution(trace)
    assert trace.columns[0].logits.tolist() == logits


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=250)
@given(LOGITS, samplers(), st.lists(st.integers(0, SIZE - 1)))
def test_any_stages_in_any_order_leave_a_distribution(logits, sampler, text):
    trace = trace_of(logits, sampler.saved(), text=text)
    assert_is_a_distribution(trace)
    assert [trace.removed_by(token) is None for token in range(SIZE)] == list(trace.final.logits > -np.inf)


@pytest.mark.parametrize("name", [name for name in STAGES if name != BIAS])
def test_every_notch_is_allowed_and_one_of_them_is_off(name):
    notches = STAGES[name].notches
    assert list(notches) == sorted(set(notches))
    assert [value for value in notches if not Sampler().with_value(name, value).active] == [STAGES[name].off]


def test_the_trace_names_the_stage_that_removed_each_token():
    trace = trace_of(FOOD, {"top-k": 4, "top-p": 0.75})
    assert [trace.removed_by(token) for token in range(6)] == [None, None, "top-p", "top-p", "top-k", "top-k"]
    assert [trace.mass_kept(column) for column in trace.columns] == approx([1, 0.98, 0.78])
