"""The colouring and the span by word."""

import pytest

from tests.tui.driving import explore
from tokenwalk.tui.panes.words import word_at, word_style


async def test_a_span_takes_whole_words_and_sums_their_bits(gpt2):
    """The figures are those that minicons publishes, in bits: "hasn't" is two tokens."""
    async with explore(gpt2, text="The sketch of those trucks hasn't") as user:
        user.ui.colouring = "words"
        await user.keys("v", "left")
        assert user.row("word  ").split()[1:3] == ["word", "hasn't"] and "12.53 = 12.53 bits" in user.screen
        await user.keys("^")
        assert user.row("word  ").split()[2:-1] == ["sketch", "of", "those", "trucks", "hasn't"]
        terms = [float(term) for term in user.row("bits  ").split()[2:13:2]]
        assert terms == pytest.approx([15.697, 3.623, 9.613, 12.929, 12.525, 54.387], abs=0.011)
        assert [word_style(user.tree, node) for node in user.tree.line.nodes] == ["", "b4", "b1", "b2", *["b3"] * 3]


async def test_words_are_the_same_anywhere_in_a_long_line_and_end_of_text_stands_alone():
    async with explore(text="xyz" + " quux" * 160) as user:
        tree = user.tree
        assert {word_at(tree, depth) for depth in range(1, 804)} == {(0, 3), *((at, at + 5) for at in range(3, 803, 5))}
        tree.move(tree.extend(tree.cursor, [user.ui.vocabulary.end, 65, 66], "typed"))
        assert [word_at(tree, depth) for depth in (803, 804, 805)] == [(798, 803), (803, 804), (804, 806)]
        user.ui.colouring = "words"
        await user.keys("v", "^")
        assert user.row("bits  ").count(" + … = ") == 1
