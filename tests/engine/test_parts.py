"""Splitting a prompt, deleting its parts, and the search for a cause."""

import random

import pytest

from tests.support.table_model import words_and_bytes
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.why.causes import find_cause, most_experiments
from tokenwalk.engine.jobs.why.parts import UNITS, PromptPart, TextPrompt, TokenPrompt, merged, split
from tokenwalk.engine.runner.job import wait


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("Dr. Lee left. It rained.\n\n- a\n- b\n", "sentence", ["Dr. Lee left.", " It rained.", "\n\n- a", "\n- b\n"]),
        ("  the store,  John ", "word", ["  the", " store,", "  John "]),
        ("猫が好き。犬も。", "sentence", ["猫が好き。", "犬も。"]),
        ("a " * 700 + "end. Next", "sentence", ["a " * 700 + "end.", " Next"]),
    ],
    ids=range(4),
)
def test_parts_own_the_blanks_before_them(text, unit, expected):
    assert [part.text for part in split(PromptPart(text, None, 0), unit)] == expected


def test_parts_tile_any_text_and_a_deletion_leaves_the_same_text_from_tokens_as_from_words():
    chance, vocabulary = random.Random(1), words_and_bytes()
    bits = ["Once", " upon", " a", " cat", ". ", ".", "\n", "  ", " The", "é", "猫", "!"]
    for _ in range(300):
        text = "".join(chance.choices(bits, k=chance.randint(0, 14))) + "x"
        written, tokenised = TextPrompt(Prompt(text)), TokenPrompt(vocabulary, vocabulary.encode(text))
        parts = merged(split(written.wholes[0], chance.choice(UNITS)), chance.randint(1, 12))
        assert "".join(part.text for part in parts) == text
        assert all(part.text.strip() and text[part.offset : part.end] == part.text for part in parts)
        gone = [part for part in parts if chance.random() < 0.4]
        left = "".join(part.text for part in parts if part not in gone)
        left = left.lstrip() if parts[0] in gone else left
        assert written.prompt(gone).text == left == vocabulary.spell(tokenised.prompt(gone).ids).decode()


def test_drawn_tokens_away_from_a_deletion_stay_as_they_were_drawn():
    vocabulary = words_and_bytes()
    drawn = tuple(b" cat")  # byte by byte, as no tokenizer would
    source = TokenPrompt(vocabulary, (*vocabulary.encode("Once upon a"), *drawn))
    upon = split(source.wholes[0], "word")[1]
    assert source.prompt([upon]).ids == (*vocabulary.encode("Once a"), *drawn)


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        (lambda kept: 9 * (3 in kept), {3}),
        (lambda kept: 9 * bool({2, 7} & kept) + 0.8 * (5 in kept), {2, 7}),
        (lambda kept: 9 * bool({1, 4, 8} & kept), {1, 4, 8}),
        (lambda kept: max(9 * (2 in kept), 8 * (7 in kept) - 6 * (3 in kept)), {2, 7}),
        (lambda kept: max(12 * (3 in kept), 6.5 * (11 in kept) * (len(kept) > 1)), {3}),
        (lambda kept: 9 * ({2, 7} <= kept), {2}),
        (lambda kept: 0.05 * len(kept), None),
        (lambda kept: len(kept), None),
    ],
    ids=[
        "once",
        "twice",
        "thrice",
        "twice, once less clearly",
        "once, and a question hints",
        "two are needed",
        "nothing matters",
        "everything matters a little",
    ],
)
def test_the_cause_is_the_smallest_set_that_accounts_for_the_figure(figure, expected):
    parts, tried = range(12), set()

    def measure(deletions):
        tried.update(deletions)
        yield
        return [figure(set(parts)) - figure(set(parts) - each) for each in deletions]

    assert wait(find_cause(parts, measure), lambda _: None) == expected
    assert len(tried) <= len(parts) + most_experiments(len(parts))
