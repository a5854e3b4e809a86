"""The outline's rows."""

import math
import random

import pytest

from tests.engine.trees import tree_of
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.tree.outline import Outline


def grown(seed, size=120):
    chance, tree = random.Random(seed), tree_of("Once")
    nodes = [tree.cursor]
    for _ in range(size):
        nodes.append(node := tree.add(chance.choice(nodes[-12:]), chance.randrange(97, 105), "picked"))
        tree.note(node, Figures(math.log(chance.uniform(0.01, 0.12)), 1, 1.0))
    tree.move(chance.choice(nodes))
    return tree


@pytest.mark.parametrize("seed", range(8))
def test_the_trunk_is_straight_and_the_other_branches_hang_at_their_fork_likeliest_first(seed):
    tree = grown(seed)
    rows = Outline(tree, 99, {}).around(tree.runs.of(tree.cursor), 999)
    trunk = [node for row in rows if not row.lasts for node in tree.runs.of(row.spot.node).nodes]
    assert trunk == [tree.root, *tree.line.nodes]
    for fork in trunk:
        sides = [row for row in rows if row.lasts and row.spot.node.parent is fork]
        assert {row.spot.node for row in sides} == set(fork.children) - {fork.next}
        assert [row.logprob for row in sides] == sorted((row.logprob for row in sides), reverse=True)
        assert all(row.hidden == len(tree.runs.of(row.spot.node).end.children) for row in sides)


def test_spare_rows_go_to_folded_branches_and_then_to_ghosts_and_a_wide_fork_is_counted():
    tree = tree_of("Once", "ab", "ac", "d")

    def kinds(height, widest=9):
        outline = Outline(tree, widest, {})
        outline.fill(height, 3, lambda _: [(97, -1.0), (120, -2.0)])
        return [(row.spot.kind, row.hidden) for row in outline.around(tree.runs.of(tree.cursor), height)]

    assert kinds(3) == [("branch", 0), ("branch", 0), ("branch", 2)]
    assert kinds(5) == [("branch", 0)] * 5
    assert kinds(6).count(("ghost", 0)) == 1
    tree = tree_of("Once", *"abcdefgh")
    assert kinds(5, widest=2)[-2:] == [("branch", 0), ("more", 5)]
