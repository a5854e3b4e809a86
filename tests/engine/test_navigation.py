import pytest

from tests.engine.trees import tree_of, write
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.tree import navigation


def text_to(tree, node):
    return tree.spell(node.path()).decode()


@pytest.mark.parametrize(
    ("query", "ends"),
    [
        ("on a", ["Once upon a"]),
        ("a cat", ["Once upon a cat"]),
        ("cat", ["Once upon a cat", "Once upon a dog’s CAT"]),
        ("CAT", ["Once upon a dog’s CAT"]),
        ("g’", ["Once upon a dog’"]),
        ("cat dog", []),
    ],
)
def test_text_is_found_across_tokens_forks_and_split_characters(query, ends):
    tree = tree_of("Once upon a", " cat", " dog’s CAT")
    assert [text_to(tree, node) for node in navigation.find(tree, query)] == ends


def test_the_nearest_match_goes_round_at_the_ends():
    tree = tree_of("x", "a", "ba", "ca")
    found = navigation.find(tree, "a")
    assert (navigation.nearest(tree, found, 1), navigation.nearest(tree, found, -1)) == (0, 1)


def test_siblings_go_round_at_the_last_fork():
    tree = tree_of("x", "aa", "bb", "cc")
    assert [text_to(tree, navigation.sibling(tree, direction)) for direction in (1, -1)] == ["xa", "xb"]
    assert navigation.sibling(tree_of("xyz"), 1) is None


def test_forks_and_surprises_are_found_along_the_line():
    tree = tree_of("xy", "a", "bcd")
    for node, logprob in zip(tree.line.nodes[1:], (-0.1, -9.0, None, -1.0), strict=True):
        tree.note(node, Figures(logprob, None, None))
    assert navigation.along(tree, -1, navigation.is_fork).depth == 2
    assert navigation.along(tree, -1, navigation.is_surprising).depth == 4
    tree.move(tree.root)
    assert navigation.along(tree, 1, navigation.is_surprising).depth == 3
    assert navigation.along(tree, -1, navigation.is_fork) is None


def test_the_last_run_is_the_one_recorded_or_else_the_draws_before_the_cursor():
    tree = tree_of("xy")
    write(tree, "abc", origin="drawn")
    assert navigation.last_run(tree) == (tree.line.at(2), 3)
    tree.set(tree, "last_run", (tree.cursor.id, 1))
    assert navigation.last_run(tree) == (tree.line.at(4), 1)
