import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.engine.strategies import LOGITS, PARAMETERS, SIZE, forms_of, samplers
from tests.engine.traces import chances, logits_of, trace_of
from tests.support.table_model import vocabulary_of
from tokenwalk.engine.sampling import stages
from tokenwalk.engine.sampling.candidates import Candidates
from tokenwalk.engine.sampling.parameters import Number
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES, softmax
from tokenwalk.engine.sampling.trace import curve_of

FOOD = logits_of(0.43, 0.35, 0.16, 0.04, 0.015, 0.005)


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


def lowered(logits, form, text=(0, 0, 1), **options):
    return trace_of(logits, form, text=text, **options).final.logits.tolist()


def test_presence_comes_off_the_logit_once_and_frequency_for_each_use():
    assert lowered([1, 1, 1], {"presence-penalty": 0.5}) == [0.5, 0.5, 1]
    assert lowered([1, 1, 1], {"frequency-penalty": 0.5}) == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("preset", "counts"), [("default", [3000, 2000]), ("vllm", [500, 2000]), ("llama.cpp", [0, 64])]
)
def test_penalties_count_a_long_text(preset, counts):
    form, text = {"frequency-penalty": -1, "preset": preset}, [0] * 3000 + [1] * 2000
    assert lowered([0, 0], form, text, prompt_length=2500) == counts


def test_the_repetition_penalty_divides_positive_logits_and_multiplies_negative_ones():
    assert lowered([4, -4, 4], {"repetition-penalty": 2}) == [2, -8, 4]


def test_a_bias_adds_to_its_token_alone():
    assert lowered([0, 0, 0], {BIAS: {"2": -5, "0": 1.5}}) == [1.5, 0, -5]


def test_top_n_sigma_measures_only_the_tokens_that_are_left():
    logits = np.array([4.0, 2, 0, -2, -4, -np.inf])  # the deviation is 2.83
    assert [survivors(stages.top_n_sigma(logits, n)) for n in (0.7, 0.75, 1.5)] == [[0], [0, 1], [0, 1, 2]]


def test_a_dynamic_temperature_follows_the_entropy():
    assert stages.temperature(np.array([3.0, 3, -np.inf]), 1, 0.5).tolist() == [2, 2, -np.inf]
    unsure = logits_of(0.75, 0.25)  # 0.811 of the most entropy that two tokens can have
    assert stages.temperature(unsure, 1, 0.5) == approx(unsure / (0.5 + 0.8113), rel=1e-4)
    assert stages.temperature(unsure, 0.2, 0.5, 2) == approx(unsure / (0.7 * 0.8113**2), rel=1e-4)


def test_xtc_keeps_the_least_likely_of_the_top_choices():
    assert [survivors(stages.xtc(FOOD, threshold))[:2] for threshold in (0.1, 0.35, 0.4)] == [[2, 3], [1, 2], [0, 1]]


def test_later_stages_run_on_both_sides_of_xtcs_coin():
    form = {"xtc-probability": 0.25, "xtc-threshold": 0.3, "temperature": 0.5, "preset": "llama.cpp"}
    trace = trace_of(logits_of(0.6, 0.3, 0.1), form)
    assert chances(trace) == approx(0.25 * np.array([0, 0.9, 0.1]) + 0.75 * np.array([36, 9, 1]) / 46)
    assert trace.removed_by(0) is None
    assert trace_of(logits_of(0.6, 0.3, 0.1), form | {"xtc-probability": 1}).removed_by(0) == "xtc"


LETTERS = vocabulary_of([b"a", b"b", b"c", b":", b"<end>"])
TEXTS = st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, 3]), max_size=30)


def plain_dry(text, token, window):
    """The longest ending of the text that came earlier before the token, by trying them all."""
    text = text if window < 0 else text[max(len(text) - window, 0) :]
    endings = [text[-n:] for n in range(1, len(text)) if 3 not in text[-n:] and token != 3]
    earlier = (end for end in endings for at in range(len(text)) if text[at : at + len(end) + 1] == [*end, token])
    return max(map(len, earlier), default=0)


@settings(max_examples=200)
@given(TEXTS, st.integers(1, 3), st.sampled_from([-1, -1, 0, 5, 12]))
def test_dry_grows_with_the_passage_that_a_token_would_repeat(text, allowed, window):
    form = {"dry-multiplier": 0.5, "dry-base": 2, "dry-allowed-length": allowed, "dry-penalty-last-n": window}
    lengths = [plain_dry(text, token, window) for token in range(5)]
    trace = trace_of([0] * 5, form, text=text, vocabulary=LETTERS)
    assert trace.final.logits.tolist() == [-0.5 * 2.0 ** (n - allowed) * (n >= allowed) for n in lengths]
    shown = [Candidates(trace).repeated(token) for token in range(5)]
    assert shown == [LETTERS.spell([*text[-n:], token]) if n >= allowed else None for token, n in enumerate(lengths)]


def test_dry_removes_nothing_however_long_the_passage():
    assert trace_of([0] * 5, {"dry-multiplier": 1}, text=[0] * 5000, vocabulary=LETTERS).final.kept == 5


@given(TEXTS, st.integers(1, 4))
def test_no_repeat_ngram_removes_what_would_complete_one_again(text, n):
    had = {tuple(text[at : at + n]) for at in range(len(text) - n + 1)}
    trace = trace_of([0] * 5, {"no-repeat-ngram": n}, text=text)
    assert survivors(trace.final.logits) == [token for token in range(5) if (*text, token)[-n:] not in had]


PIECES = vocabulary_of([b"a", b"b", b"ab", b"ba", b"bab", b"\xc3", b"\xa9a", b"<ab>"])


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 6), max_size=4), st.lists(st.text("abé", min_size=1, max_size=4), min_size=1, max_size=2)
)
def test_a_text_is_banned_however_it_is_split(text, banned):
    before = PIECES.spell(text)

    def completes(piece):
        return any(each.encode() in (before + piece)[max(len(before) - len(each.encode()) + 1, 0) :] for each in banned)

    trace = trace_of([0] * 8, {"ban-text": banned}, text=text, vocabulary=PIECES)
    assert survivors(trace.final.logits) == [*(token for token in range(7) if not completes(PIECES.pieces[token])), 7]


def assert_is_a_distribution(trace):
    for column in trace.columns:
        assert not np.isnan(column.logprobs).any()
        assert np.exp(column.logprobs).sum() == approx(1 if column.kept else 0)
        assert 0 <= column.entropy <= np.log2(SIZE) + 1e-9
        assert 0 <= trace.mass_kept(column) <= 1
    kept = [column.kept for column in trace.columns]
    assert kept == sorted(kept, reverse=True)
    assert bool(trace.blocked) == (kept[-1] == 0)
    assert not trace.blocked or trace.columns[kept.index(0)].stage in ("regex", "schema", "ban-text", "no-repeat-ngram")
    assert len(curve_of(trace, 20).points) == 20


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", STAGES)
@settings(max_examples=30)
@given(logits=LOGITS, data=st.data())
def test_each_stage_leaves_a_distribution_at_any_allowed_setting(name, logits, data):
    form = {each.name: data.draw(forms_of(each)) for each in STAGES[name].parameters}
    trace = trace_of(logits, form, text=(0, 0, 1, 0, 0))
    assert_is_a_distribution(trace)
    assert trace.columns[0].logits.tolist() == logits


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=200)
@given(LOGITS, samplers(), st.lists(st.integers(0, SIZE - 1)))
def test_any_stages_in_any_order_leave_a_distribution(logits, sampler, text):
    trace = trace_of(logits, sampler.saved(), text=text, prompt_length=len(text))
    assert_is_a_distribution(trace)
    removed = [logit > -np.inf and left == -np.inf for logit, left in zip(logits, trace.final.logits, strict=True)]
    assert [trace.removed_by(token) is not None for token in range(SIZE)] == removed
    assert trace.blocked or trace.draw(0) in trace.final


@pytest.mark.parametrize("number", [each for each in PARAMETERS if isinstance(each, Number)], ids=lambda n: n.name)
def test_every_notch_is_allowed_and_one_of_them_is_the_default(number):
    assert list(number.notches) == sorted(set(number.notches))
    assert [value for value in number.notches if not Sampler().with_value(number.name, value).values] == [
        number.default
    ]


def test_a_token_of_probability_0_is_neither_kept_nor_removed():
    trace = trace_of(logits_of(0.75, 0, 0.25), {BIAS: {"1": 100}, "top-k": 2})
    assert (trace.kept, trace.removed_by(1), chances(trace)) == (2, None, approx([0.75, 0, 0.25]))


def test_the_trace_names_the_stage_that_removed_each_token():
    trace = trace_of(FOOD, {"top-k": 4, "top-p": 0.75})
    assert [trace.removed_by(token) for token in range(6)] == [None, None, "top-p", "top-p", "top-k", "top-k"]
    assert [trace.mass_kept(column) for column in trace.columns] == approx([1, 0.98, 0.78])
