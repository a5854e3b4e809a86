import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenwalk.engine.inference.scoring import total
from tokenwalk.engine.text.numbers import BY_PROBABILITY, BY_RANK, NOTATIONS, magnitude, show, show_all


def test_one_in_ten_in_every_notation():
    assert show_all(math.log(0.1)) == ["10.0%", "0.100", "1 in 10", "logprob -2.30", "3.32 bits"]


def test_a_product_of_probabilities_is_a_sum_of_logprobs():
    whole = total(map(math.log, (0.1892, 0.0001, 0.4550, 0.9982, 0.8535))).logprob
    assert (show(whole, "decimal"), show(whole, "logprob")) == ("7.33e-6", "-11.82")


def test_two_thousand_tokens_are_not_zero():
    whole = total([math.log(0.05)] * 2000)
    assert show(whole.logprob, "percent") == "e^-5991"
    assert show_all(whole.logprob) == [
        "<0.00001%",
        "8.71e-2603",
        "1 in 1.15e2602",
        "logprob -5991.46",
        "8643.86 bits",
    ]
    assert whole.perplexity == pytest.approx(20)


@pytest.mark.parametrize(
    ("probability", "percent", "decimal"),
    [(1, "100%", "1"), (0.99999, ">99.9%", ">0.999"), (1e-4, "0.0100%", "0.000100"), (9.999e-8, "1.00e-5%", "1.00e-7")],
)
def test_rounding_never_claims_certainty_or_ten_as_a_first_digit(probability, percent, decimal):
    assert [show(math.log(probability), notation) for notation in NOTATIONS[:2]] == [percent, decimal]


@given(st.floats(-1e6, -1e-3))
def test_a_decimal_reads_back_to_three_figures(logprob):
    digits, _, exponent = show(logprob, "decimal").partition("e")
    assert math.log(float(digits)) + int(exponent or 0) * math.log(10) == pytest.approx(logprob, abs=0.0051)


@given(st.floats(-1e300, 0))
def test_every_logprob_fits_a_column(logprob):
    assert all(len(show(logprob, notation)) <= 20 and "nan" not in show(logprob, notation) for notation in NOTATIONS)


def test_impossible_and_unknown_are_told_apart():
    assert show_all(-math.inf) == ["impossible"] and show(-math.inf, "percent") == "0%"
    assert {show(None, notation) for notation in NOTATIONS} == {"?"}
    assert total([-1.0, None]).logprob is None


def test_magnitudes_are_grouped_until_they_need_an_exponent():
    assert [magnitude(math.log(value)) for value in (1, 2.346, 12_345, 999_999.9)] == ["1", "2.35", "12,345", "1.00e6"]


def test_a_class_includes_the_limit_that_its_legend_names():
    assert [BY_RANK.of(rank) for rank in (1, 2, 10, 11, 1000, 1001)] == [0, 1, 1, 2, 3, 4]
    assert [BY_PROBABILITY.of(-math.log(p)) for p in (0.5, 0.49, 0.001, 0.0009)] == [0, 1, 3, 4]
