"""Made-up models, whose figures can be checked by hand."""

import math

import pytest
from pytest import approx

import tokenwalk

EATING = "Aurore likes eating"


@pytest.fixture
def table(tmp_path):
    def load(source):
        (tmp_path / "made.toml").write_bytes(source.encode())
        return tokenwalk.load(tmp_path / "made.toml")

    return load


def chances(model, text, **sampler):
    return {
        each.text: each.sampler_probability for each in model.next(text, **sampler).candidates if not each.removed_by
    }


def test_the_toy_gives_the_figures_that_sampling_is_taught_with():
    toy = tokenwalk.load("toy")
    assert list(chances(toy, EATING).values()) == approx([0.43, 0.35, 0.16, 0.04, 0.015, 0.005])
    assert list(chances(toy, EATING, top_k=3).values()) == approx([0.457, 0.372, 0.170], abs=5e-4)
    assert list(chances(toy, EATING, top_p=0.75).values()) == approx([0.551, 0.449], abs=5e-4)
    assert toy.complete(EATING, temperature=0).choices[0].text == " bread with butter."
    assert toy.search(EATING, max_tokens=9, n=1).results[0].text == " cheese."
    assert toy.complete(f"{EATING} pizza", temperature=0, max_tokens=6).choices[0].text == " and more pizza" * 2


def test_the_longest_ending_is_used_and_where_none_fits_the_text_ends(table):
    model = table('[a]\nb = 1\nc = "300%"\n["b a"]\n"." = 7\n')
    assert chances(model, "c a") == approx({" c": 0.75, " b": 0.25})
    assert (chances(model, "b  a"), chances(model, "a c")) == ({".": 1}, {"<end>": 1})
    assert chances(table('\ufeff[""]\r\nx = 1\r\n[y]\r\ny = 1'), "y x") == {" x": 1}


def test_probability_0_is_a_figure():
    toy = tokenwalk.load("toy")
    step, score = toy.next(EATING + " cheese", top=0), toy.score(EATING + " jam").to_dict()
    assert len(step.candidates) == 2 and step.entropy_bits == approx(-0.8 * math.log2(0.8) - 0.2 * math.log2(0.2))
    assert (score["tokens"][-1]["logprob"], score["tokens"][-1]["impossible"], score["impossible"]) == (
        None,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "has no table"),
        ("bread = 1", "bread stands before any table"),
        ("[a]\nb: 1", r"line 2.*b: 1"),
        ("[a]\nb = 0,5", "line 2"),
        ("[a]\nb = -1", r'\["a"\]: "b" must have a number of 0 or more'),
        ("[a]\nb = nan", "must have a number"),
        ("[a]\nb = 0", "finite sum above 0"),
        ('[a]\n"ice cream" = 1', '"ice cream" is 2 tokens'),
        ('[a]\nb = 1\n" b" = 1', "is there twice"),
        ('[a]\nb = 1\n[" a"]\nb = 1', "same ending"),
        ("[a.b]\nc = 1", "put the name in quotes"),
        pytest.param("#" * 5_000_001, "limit of 5 MB", id="too large"),
    ],
)
def test_a_mistake_is_named_with_its_place(table, source, message):
    with pytest.raises(tokenwalk.InputError, match=f"made.toml.*{message}"):
        table(source)


def test_an_unknown_word_is_refused_by_name():
    with pytest.raises(tokenwalk.InputError, match='never names "aurore", only "Aurore"'):
        tokenwalk.load("toy").next("aurore likes")
