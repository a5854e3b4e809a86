"""`rank` with a right answer: on a table of cases, or by `expected`."""

import math

import pytest
from pytest import approx

import tokenwalk

EATING = "Aurore likes eating"
CHOICES = ["snail", "bread"]


@pytest.fixture(scope="module")
def toy():
    return tokenwalk.load("toy")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("row", "phrases", "expected"),
    [
        ({"a": "snail", "b": "bread", "answer": "B"}, ["{{a}}", "{{b}}"], None),
        ({"a": "snail", "b": "bread", "c": "", "gold": 1}, ["{{a}}", "{{b}}", "{{c}}"], None),
        ({"endings": CHOICES, "label": 1}, ["{{endings}}"], None),
        ({"endings": "snail, bread", "label": "1"}, ["{{endings}}"], None),
        ({"options": {"A": "snail", "B": "bread"}, "key": "B"}, ["{{options}}"], "{{key}}"),
        ({"wrong": ["snail"], "right": "bread"}, ["{{wrong}}", "{{right}}"], "{{right}}"),
        ({"choices": "snail,bread", "expected": "bread"}, [], None),
        ({"choices": "snail\nbread"}, [], 1),
        ({"expected_output": "Bread"}, CHOICES, None),
    ],
)
def test_choices_and_answers_in_any_column(toy, row, phrases, expected):
    clean = toy.rank(cases=[{"prompt": EATING, "choices": CHOICES, "answer": 1}])
    ranking = toy.rank("{{ctx}}", phrases, cases=[{"ctx": EATING} | row], expected=expected)
    assert ranking.cases == clean.cases and ranking.accuracy == 1


def test_a_choice_that_is_listed_twice_is_right_in_either_place(toy):
    rows = [{"prompt": EATING, "choices": ["bread", "snail", "bread"], "answer": answer} for answer in (0, 1, 2)]
    assert [(case.correct, case.correct_norm) for case in toy.rank(cases=rows).cases] == [
        (True, True),
        (False, False),
        (True, True),
    ]


def test_the_right_choice_of_one_prompt(toy, shell):
    assert [toy.rank(EATING, CHOICES, expected=each).accuracy for each in ("bread", "A", 1)] == [1, 0, 1]
    assert (
        'wrong: "snail" is not the likeliest'
        in shell("rank", EATING, *CHOICES, "--expected", "A", "--model", "toy").out
    )
    assert "not an index" in shell.refusal("rank", EATING, *CHOICES, "--expected", "cheese", "--model", "toy")


def test_it_is_said_how_little_the_choices_hold(toy, shell):
    bread, snail = (each.logprob for each in toy.rank(EATING, CHOICES).results)
    ranking = toy.rank(EATING, [*CHOICES, "bread with"])  # which adds nothing to "bread"
    assert ranking.probability == approx(math.exp(bread) + math.exp(snail))
    assert "hold only" not in shell("rank", EATING, *CHOICES, "--model", "toy").out
    assert "these phrases hold only" in shell("rank", EATING, "snail", "shark", "--model", "toy").out
    rows = [{"prompt": EATING, "choices": choices, "answer": 0} for choices in (CHOICES, ["snail", "shark"])]
    assert "in 1 case the choices hold under 5%" in list(toy.rank(cases=rows).report())[-1]


def test_columns_that_rank_does_not_use_are_named(toy):
    row = {"prompt": EATING, "choices": CHOICES, "answer": 1, "label": "food", "temperature": 0.5, "match": "a"}
    with pytest.warns(tokenwalk.TokenwalkWarning, match='columns "label", "temperature", "match"'):
        toy.rank(cases=[row])
